"""What indexing a Func or a buffer gives, and what assigning to a Func means."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, Variable, sweep
from ..ir.types import I32
from ..program.define import add_definition
from ..program.function import Function, is_pure_variable, read_buffer
from ..program.names import name_or_new
from ..program.parameter import BufferParameter
from .expr import Expr, ExprLike, Operators, beside, integer, matched, to_node, wrap
from .variables import PLACEHOLDER, RDom, implicit_count, implicit_variables
lazy from .buffer import Buffer


def coordinates(key: Any, name: str, rank: int | None) -> tuple[Node, ...]:
    """An index as int32 nodes, with `hl._` standing for as many implicit variables as fill `rank`."""
    parts = key if isinstance(key, (tuple, list, RDom)) else (key,)
    args = [integer(part, f"Coordinate {i} of {name}") for i, part in enumerate(parts)]
    if args.count(PLACEHOLDER) > 1:
        raise HalideError(f"hl._ may stand only once among the coordinates of {name}.", "name the others.")
    if rank is not None and PLACEHOLDER in args:
        at = args.index(PLACEHOLDER)
        args[at : at + 1] = implicit_variables(max(rank - len(args) + 1, 0))
    return tuple(args)


def _call_arguments(key: Any, name: str, rank: int) -> tuple[Node, ...]:
    args = coordinates(key, name, rank)
    if len(args) != rank:
        raise HalideError(
            f"{name} has {rank} dimensions, but is indexed with {len(args)}.",
            "give one coordinate for each dimension.",
        )
    return args


def call_parameter(parameter: BufferParameter, key: Any) -> Expr:
    return wrap(read_buffer(parameter, _call_arguments(key, parameter.name, parameter.rank)))


def parameter_of(buffer: Buffer) -> BufferParameter:
    if not buffer.defined():
        raise HalideError(
            "An undefined Buffer cannot be read.", "make it from an array, or with a type and sizes."
        )
    if buffer.parameter is None or buffer.parameter.rank != buffer.dimensions():
        sweep(getattr(buffer.array, "nbytes", 0))
        buffer.parameter = BufferParameter(
            buffer.name(), buffer.dtype, buffer.dimensions(), True, buffer=buffer
        )
    parameter: BufferParameter = buffer.parameter
    return parameter


def call_buffer(buffer: Buffer, key: Any) -> Expr:
    return call_parameter(parameter_of(buffer), key)


def _undefined(function: Function) -> HalideError:
    return HalideError(
        f"Func {function.name} is used before it has a definition.", "define it before using it."
    )


class _FirstUpdate(Operators):
    """`f[x] += e` before `f` has a definition, which assignment then starts from the operator's identity."""

    def __init__(self, target: FuncRef, name: str, value: ExprLike) -> None:
        self.target, self.name, self.value = target, name, value

    def _node(self) -> Node:
        raise _undefined(self.target.function)


def _or_first_update(name: str, method: Callable[..., Expr]) -> Any:
    return lambda self, other: (
        method(self, other) if self.function.dtypes else _FirstUpdate(self, name, other)
    )


class FuncRef(Operators):
    """A Func at some coordinates. If the Func gives a tuple, index or unpack this."""

    __slots__ = ("args", "function")

    def __init__(self, function: Function, key: Any) -> None:
        self.function = function
        rank = function.rank
        self.args = (
            coordinates(key, function.name, None)
            if rank is None
            else _call_arguments(key, function.name, rank)
        )

    def size(self) -> int:
        """The number of values in the tuple, or 1."""
        if self.function.dtypes is None:
            raise _undefined(self.function)
        return len(self.function.dtypes)

    __len__ = size

    def _node(self) -> Node:
        if self.size() != 1:
            raise HalideError(
                f"Func {self.function.name} gives a tuple of {self.size()} values, but one is needed here.",
                f"pick an element, as in {self.function.name}[x, y][0].",
            )
        return self.function.call(self.args)

    def __getitem__(self, element: int) -> FuncTupleElementRef:
        if not isinstance(element, int) or not 0 <= element < self.size():
            raise HalideError(
                f"Func {self.function.name} gives {self.size()} values, so has no element {element!r}.",
                "number the elements with Python ints from 0; to choose one at run time use hl.mux.",
            )
        return FuncTupleElementRef(self, element)

    def __setitem__(self, element: int, value: object) -> NoReturn:
        raise HalideError(
            f"One element of Func {self.function.name} cannot be assigned to.",
            "assign the whole tuple, with hl.undef(type) for the elements that stay as they are.",
        )

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return (self[i] for i in range(self.size()))

    __add__ = _or_first_update(op.ADD, Operators.__add__)
    __sub__ = _or_first_update(op.SUB, Operators.__sub__)
    __mul__ = _or_first_update(op.MUL, Operators.__mul__)
    __truediv__ = _or_first_update(op.DIV, Operators.__truediv__)


class FuncTupleElementRef(Operators):
    """One element of a tuple-valued Func at some coordinates."""

    __slots__ = ("_element", "_reference")

    def __init__(self, reference: FuncRef, element: int) -> None:
        self._reference, self._element = reference, element

    def _node(self) -> Node:
        return self._reference.function.call(self._reference.args, self._element)

    def index(self) -> int:
        """Its position in the tuple."""
        return self._element


class Tuple(tuple[Expr, ...]):
    """Several values, as a tuple-valued Func gives them."""

    def __new__(cls, values: Any) -> Tuple:
        return super().__new__(cls, map(Expr, values))


def is_tuple(value: object) -> bool:
    return isinstance(value, (tuple, list)) or (isinstance(value, FuncRef) and value.size() > 1)


def assign(function: Function, key: Any, value: Any) -> None:
    """`function[key] = value`."""
    args = coordinates(key, function.name, function.rank)
    if isinstance(value, _FirstUpdate):
        _assign_first_update(function, args, value)
        return
    parts = list(value) if is_tuple(value) else [value]
    if not parts:
        raise HalideError(f"Func {function.name} cannot be defined as an empty tuple.", "give it a value.")
    declared = (
        function.dtypes if function.dtypes and len(function.dtypes) == len(parts) else [I32] * len(parts)
    )
    values = tuple(beside(part, dtype) for part, dtype in zip(parts, declared, strict=True))
    if not function.defined and function.dtypes and (start := _start_of_typed(function, args, values)):
        _define_everywhere(function, args, start)
    add_definition(function, _with_implicit(args, values), values)


def _with_implicit(args: tuple[Node, ...], values: tuple[Node, ...]) -> tuple[Node, ...]:
    if PLACEHOLDER not in args:
        return args
    at = args.index(PLACEHOLDER)
    return (*args[:at], *implicit_variables(implicit_count(list(values))), *args[at + 1 :])


def _identity(name: str, like: Node) -> Node:
    return build.const(like.type, name in (op.MUL, op.DIV))


def _start_of_typed(function: Function, args: tuple[Node, ...], values: tuple[Node, ...]) -> Node | None:
    value = values[0]
    arithmetic = len(values) == 1 and value.op in (op.ADD, op.SUB, op.MUL, op.DIV)
    return _identity(value.op, value) if arithmetic and value.args[0] is function.call(args) else None


def _define_everywhere(function: Function, args: tuple[Node, ...], value: Node) -> None:
    pure = tuple(arg if is_pure_variable(arg) else Variable(name_or_new(None, "v"), I32) for arg in args)
    add_definition(function, pure, (value,))


def _assign_first_update(function: Function, args: tuple[Node, ...], update: _FirstUpdate) -> None:
    if update.target.function is not function:
        raise _undefined(update.target.function)
    incoming = to_node(update.value)
    args = _with_implicit(args, (incoming,))
    _define_everywhere(function, args, _identity(update.name, incoming))
    old = function.call(_with_implicit(update.target.args, (incoming,)))
    add_definition(function, args, (build.binary(update.name, *matched(old, incoming)),))
