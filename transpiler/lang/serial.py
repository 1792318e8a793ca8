"""A program as a table of plain data, and back. Reading one makes only the classes that are listed here."""

import copyreg
import dataclasses
import enum
import functools
import os
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from .. import target
from ..errors import Location
from ..ir import stmt, types
from ..ir.cfunction import WORLD, CFunction
from ..ir.node import Node, Variable, constant, make
from ..ir.traverse import postorder
from ..ir.types import DType
from ..program import function, parameter, pipeline, schedule, snapshot
from .buffer import Buffer
from .variables import PLACEHOLDER, implicit_variables

# Stored files hold these names and those of the classes' fields. A new field needs a default.
CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(
            Variable,
            pipeline.Program,
            parameter.ScalarParameter,
            parameter.BufferParameter,
            parameter.Dimension,
        ),
        *(function.Function, function.Definition, function.Specialization, function.ReductionDomain),
        *(
            function.ExternDefinition,
            function.Requirement,
            schedule.FunctionSchedule,
            schedule.DimensionSchedule,
        ),
        *(
            schedule.StageSchedule,
            schedule.Axis,
            schedule.Split,
            schedule.Fuse,
            schedule.Loop,
            schedule.Level,
        ),
        *(schedule.Placed, schedule.Prefetch, schedule.Fusion),
        *(snapshot.Snapshot, snapshot.AutomaticChange),
    )
}
_ENUMS: dict[str, type[enum.Enum]] = {
    cls.__name__: cls
    for cls in (
        *(
            stmt.LoopKind,
            stmt.Partition,
            stmt.GpuLevel,
            schedule.TailStrategy,
            schedule.MemoryType,
            schedule.LoopAlignStrategy,
        ),
        *(target.TargetArch, target.TargetOS, target.TargetFeature, target.DeviceAPI),
    )
}
_SHARED = [
    WORLD,
    schedule.OUTERMOST,
    schedule.AROUND_REDUCTION,
    PLACEHOLDER,
    *implicit_variables(parameter.MAX_DIMENSIONS),
]
_VARIABLE_FIELDS = ("name", "type", "lo", "hi", "owner", "source", "sticky")


def _listed_class(item: Any) -> type:
    """A subclass is stored as the class that it extends."""
    return next(cls for cls in type(item).__mro__ if cls in CLASSES.values())


@functools.cache
def _field_names(cls: type) -> Sequence[str]:
    return _VARIABLE_FIELDS if cls is Variable else [field.name for field in dataclasses.fields(cls)]


class Encoder:
    """`table` is JSON. It refers to `objects` and `buffers` by their positions.

    With `bound` it also holds the buffers that ImageParams have been set to.
    """

    def __init__(self, root: Any, bound: bool) -> None:
        self.objects: list[Any] = []
        self.buffers: list[Buffer] = []
        self._numbers: dict[int, int] = {}
        self._nodes: dict[Node, int] = {}
        self._rows: list[Any] = []
        encoded, described = self._value(root), []
        for item in self.objects:
            fields = {name: getattr(item, name) for name in _field_names(_listed_class(item))}
            if isinstance(item, parameter.BufferParameter) and not bound and not item.is_literal:
                fields["buffer"] = None
            described.append(
                [_listed_class(item).__name__, {name: self._value(value) for name, value in fields.items()}]
            )
        self.table = {"root": encoded, "objects": described, "nodes": self._rows}

    def _listed(self, item: Any, among: list[Any]) -> int:
        if self._numbers.setdefault(id(item), len(among)) == len(among):
            among.append(item)
        return self._numbers[id(item)]

    def _value(self, item: Any) -> Any:
        match item:
            case enum.Enum():
                return ["enum", type(item).__name__, item.name]
            case None | bool() | int():
                return item
            case str():
                return str(item)  # A Directive is stored as its text.
            case float():
                return ["float", item.hex()]
            case DType():
                return ["type", item.kind, item.bits, item.name]
            case Location():
                return ["place", os.path.basename(item.file), item.line]
            case list() | tuple():
                return [type(item).__name__, *map(self._value, item)]
            case dict():
                return ["dict", *(self._value(pair) for pair in item.items())]
            case CFunction():
                return ["c", *(self._value(getattr(item, name)) for name in _field_names(CFunction))]
            case Buffer():
                return ["buffer", self._listed(item, self.buffers)]
            case Variable() if item in _SHARED:
                return ["shared", item.name]
            case Node() if not isinstance(item, Variable):
                for node in postorder([item], lambda n: n not in self._nodes and not isinstance(n, Variable)):
                    row = [node.op, *map(self._value, (node.type, node.value, *node.args))]
                    self._nodes[node] = len(self._rows)
                    self._rows.append(row)
                return ["node", self._nodes[item]]
        return ["object", self._listed(item, self.objects)]


def blank(name: str) -> Any:
    return object.__new__(CLASSES[name])


class _NotYet(Exception):
    """A node is asked for before the Funcs that it may call have their types."""


class _Decoder:
    def __init__(self, objects: Sequence[Any], buffers: Sequence[Buffer]) -> None:
        self._objects, self._buffers = objects, buffers
        self.nodes: list[Node] | None = None

    def __call__(self, item: Any) -> Any:
        match item:
            case None | bool() | int() | str():
                return item
            case ["object", int(number)]:
                return self._objects[number]
            case ["node", int(number)]:
                if self.nodes is None:
                    raise _NotYet
                return self.nodes[number]
            case ["list" | "tuple" | "dict" as kind, *items]:
                return {"list": list, "tuple": tuple, "dict": dict}[kind](map(self, items))
            case ["type", str(kind), int(bits), str(name)]:
                return types.opaque(name) if kind == "opaque" else types.dtype(kind, bits)
            case ["enum", kind, name]:
                return _ENUMS[kind][name]
            case ["float", text]:
                return float.fromhex(text)
            case ["place", str(file), int(line)]:
                return Location(file, line)
            case ["c", *fields]:
                return CFunction(*map(self, fields))
            case ["buffer", int(number)]:
                return self._buffers[number]
            case ["shared", name]:
                return {variable.name: variable for variable in _SHARED}[name]
        raise ValueError(f"it holds {item!r:.60}")


def _fill_variable(variable: Variable, fields: dict[str, Any]) -> None:
    Variable.__init__(
        variable,
        fields["name"],
        fields["type"],
        (fields["lo"], fields["hi"]),
        fields["owner"],
        fields["source"],
    )
    variable.sticky = fields["sticky"]


def _defaults(cls: type) -> Iterable[tuple[str, Any]]:
    for field in dataclasses.fields(cls):
        if field.default is not dataclasses.MISSING:
            yield field.name, field.default
        elif field.default_factory is not dataclasses.MISSING:
            yield field.name, field.default_factory()


def decode(table: Any, objects: Sequence[Any] | None, buffers: Sequence[Buffer]) -> Any:
    """`objects` are blank ones to fill. Any that are filled already are left as they are."""
    objects = [blank(name) for name, _ in table["objects"]] if objects is None else objects
    value, waiting = _Decoder(objects, buffers), []
    for item, (_, fields) in zip(objects, table["objects"], strict=True):
        if isinstance(item, Variable):
            if not hasattr(item, "name"):
                _fill_variable(item, {name: value(field) for name, field in fields.items()})
        elif not vars(item):
            if not fields.keys() <= set(_field_names(_listed_class(item))):
                raise ValueError(f"a {type(item).__name__} has unknown fields")
            vars(item).update(
                (name, default) for name, default in _defaults(type(item)) if name not in fields
            )
            for name, field in fields.items():
                try:
                    vars(item)[name] = value(field)
                except _NotYet:
                    waiting.append((item, name, field))
    value.nodes = []
    for name, *parts in table["nodes"]:
        dtype, held, *args = map(value, parts)
        value.nodes.append(constant(dtype, held) if name == "const" else make(name, dtype, tuple(args), held))
    for item, name, field in waiting:
        vars(item)[name] = value(field)
    for item in objects:
        if isinstance(item, parameter.BufferParameter) and item.is_literal and item.buffer.parameter is None:
            item.buffer.parameter = item
    return value(table["root"])


def copied[T](root: T) -> T:
    """It shares only its Buffers with the original."""
    encoder = Encoder(root, bound=True)
    result: T = decode(encoder.table, None, encoder.buffers)
    return result


class _Shell:
    """Stands for an object in a pickle. Tables that share it fill in one object, so identity is kept."""

    def __init__(self, item: Any) -> None:
        self._item = item

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, (_listed_class(self._item).__name__,)


_shells: weakref.WeakValueDictionary[int, _Shell] = weakref.WeakValueDictionary()


def _reduced(root: Any) -> tuple[Any, ...]:
    """A table is flat, where pickle alone would recurse as deep as the pipeline goes."""
    encoder = Encoder(root, bound=True)
    shells = [_shells.setdefault(id(item), _Shell(item)) for item in encoder.objects]
    return decode, (encoder.table, shells, encoder.buffers)


# Those that the public classes hold.
for _class in (
    *(Node, Variable, pipeline.Program, parameter.ScalarParameter, parameter.BufferParameter),
    *(parameter.Dimension, function.Function, function.Definition, function.ReductionDomain, schedule.Level),
):
    copyreg.pickle(_class, _reduced)
