"""Keeps the host's and the device's copy of each array in step, and makes launches into calls.

Each array that a kernel uses has a buffer, whose flags say at run time which side is ahead. A copy is
asked for wherever the other side may be, and does nothing if it is not.
"""

from collections.abc import Iterable
from functools import reduce

from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Body,
    Comment,
    Describe,
    ErrorCode,
    Evaluate,
    Let,
    Stmt,
    base_pointer,
    check,
    check_status,
    expressions_in,
    free_in,
    is_writable_pointer,
    walk,
    written_by,
)
from ..ir.traverse import find
from ..ir.types import BOOL, DESCRIPTOR, I32, POINTER, TEXT, opaque
from ..lower.buffers import BufferArgument
from ..lower.memory import saturating_product
from ..lower.platform import Platform
from .kernels import Launch
from .offsets import check_size

GPU_CALL = Variable("gpu", opaque("tp_gpu_call *"))
_WHY = build.intrinsic("{}->why", TEXT, GPU_CALL)
_NULL = build.intrinsic("NULL", POINTER)


def _call(name: str, result: Node | None, *args: Node) -> Node:
    return CFunction(name, result.type if result else I32, tuple(a.type for a in args), pure=False)(*args)


def _checked(name: str, args: Iterable[Node], failure: str, launch: Launch | None = None) -> Body:
    status, at = Variable("status", I32), launch.loop.location if launch else None
    return check_status(status, _call(name, None, GPU_CALL, *args), f"{failure}: ", _WHY, at=at)


def _has_launch(stmt: Stmt) -> bool:
    return any(isinstance(inner, Launch) for inner in walk([stmt]))


class Transfers:
    def __init__(self, body: Body, buffers: Iterable[BufferArgument], platform: Platform) -> None:
        self._platform, self._arguments = platform, {buffer.layout.pointer: buffer for buffer in buffers}
        launches = [stmt for stmt in walk(body) if isinstance(stmt, Launch)]
        self._on_device = {base_pointer(array) for launch in launches for array in launch.arrays}
        self._buffers = {p: b.descriptor for p, b in self._arguments.items() if b.embedded is None}
        # What stands for an array in a call of C.
        self._views = {s.variable: base_pointer(s.pointer) for s in walk(body) if isinstance(s, Describe)}
        self._views |= {descriptor: pointer for pointer, descriptor in self._buffers.items()}
        self._buffers |= {
            array: Variable(f"{array.name}_buffer", DESCRIPTOR)
            for array in self._on_device - self._buffers.keys()
        }
        self._on_host = self._touched(
            [stmt.changed(body=lambda _: []) for stmt in walk(body) if not isinstance(stmt, Launch)]
        )

    def _touched(self, body: Body) -> set[Variable]:
        """The arrays with buffers whose host memory the statements use."""
        used = frozenset().union(*(node.free for node in expressions_in(body)))
        return {self._views.get(variable, variable) for variable in used} & self._buffers.keys()

    def _to_host(self, arrays: Iterable[Variable]) -> Body:
        return [
            stmt
            for array in _in_order(arrays)
            for stmt in _checked(
                "tp_to_host", (self._buffers[array], array), f"Cannot copy {array.name} to the host"
            )
        ]

    def in_checks(self, checks: Body) -> Body:
        """Bounds may depend on an input's values."""
        result: Body = []
        pending = set(self._buffers) & self._arguments.keys()
        for stmt in checks:
            loaded = {base_pointer(load.args[0]) for load in find(expressions_in([stmt]), op.LOAD)} & pending
            result += [*self._to_host(loaded), stmt]
            pending -= loaded
        return result

    def whole(self, body: Body, overwritten: set[BufferArgument]) -> Body:
        """An input never changes, so the host asks for it once."""
        used = _in_order(self._on_device & self._arguments.keys()) * self._platform.limits_gpu_sizes
        start = [
            *(stmt for array in used for stmt in check_size(array)),
            Comment("Where the buffers' values are."),
        ]
        inputs = set[Variable]()
        for pointer, argument in self._arguments.items():
            if argument.embedded is not None and pointer in self._on_device:
                size = index.number(argument.embedded.size * argument.layout.element.bytes)
                start += [*self._temporary(pointer, size), self._flag("tp_set_host_dirty", pointer)]
                self._on_host.add(pointer)
            elif argument in overwritten:
                start.append(self._flag("tp_discard", pointer))
            elif pointer in self._on_device:
                start.append(self._flag("tp_keep", pointer))
            inputs |= {pointer} if not argument.is_output else set()
        described = {pointer for pointer in inputs if self._arguments[pointer].embedded is None}
        return [*start, *self._to_host(described & self._on_host), *self._body(body, frozenset(inputs))]

    def _flag(self, function: str, array: Variable) -> Stmt:
        return Evaluate(_call(function, None, self._buffers[array]))

    def _temporary(self, array: Variable, size: Node) -> Body:
        buffer = self._buffers[array]
        return [
            *check_size(array) * self._platform.limits_gpu_sizes,
            Let(buffer, _call("tp_gpu_temporary", buffer, GPU_CALL, size)),
            *check(
                build.logical_not(build.intrinsic("!{}", BOOL, buffer)),
                ErrorCode.out_of_memory,
                f"No memory for {array.name}.",
            ),
        ]

    def _body(self, body: Body, inputs: frozenset[Variable]) -> Body:
        result: Body = []
        current, marked = set(inputs), set[Variable]()  # on the host, since the last launch
        own = {stmt.pointer for stmt in body if isinstance(stmt, Allocate)} & self._on_device
        last = {array: i for i, stmt in enumerate(body) for array in own & self._with_views(stmt)}
        for position, stmt in enumerate(body):
            if isinstance(stmt, Allocate) and stmt.pointer in own:
                size = index.scaled(reduce(saturating_product, stmt.extents, index.ONE), stmt.element.bytes)
                result += [stmt] * (stmt.pointer in self._on_host) + self._temporary(stmt.pointer, size)
            elif isinstance(stmt, Launch):
                result += self._launch(stmt)
            elif _has_launch(stmt):
                result += self._to_host(self._touched([stmt.changed(body=lambda _: [])]) - current)
                result.append(stmt.changed(body=lambda inner: self._body(inner, inputs)))
            else:
                touched = self._touched([stmt])
                written = {self._views.get(v, v) for v in written_by([stmt])} & touched - inputs
                lead = [result.pop()] if result and isinstance(result[-1], Comment) else []
                result += [*lead, *self._to_host(touched - current)]
                result += (
                    self._flag("tp_set_host_dirty", a)
                    for a in _in_order(written - marked)
                    if is_writable_pointer(a)
                )
                result.append(stmt)
                current, marked = current | touched, marked | written
            if _has_launch(stmt):
                current, marked = set(inputs), set()
            for array in _in_order(a for a in own if last.get(a) == position):
                result.append(Evaluate(_call("tp_gpu_release", None, GPU_CALL, self._buffers[array])))
        return result

    def _with_views(self, stmt: Stmt) -> set[Variable]:
        return {self._views.get(variable, variable) for variable in free_in([stmt])}

    def _launch(self, launch: Launch) -> Body:
        body: Body = []
        args = list(launch.shape)
        for array in map(base_pointer, launch.arrays):
            buffer, is_argument = self._buffers[array], array in self._arguments
            host = array if is_argument or array in self._on_host else _NULL
            body += _checked("tp_to_device", (buffer, host), f"Cannot put {array.name} on the GPU", launch)
            args += [buffer, _call("tp_device_offset", index.ZERO, buffer)][: 1 + (array in launch.shifted)]
        failure = f"Cannot run {launch.kernel.stage.text} on the GPU"
        body += _checked(launch.kernel.launcher, (*args, *launch.scalars), failure, launch)
        # A profile's clock is the host's.
        return body + _checked("tp_gpu_wait", (), failure, launch) * self._platform.profiles


def _in_order(arrays: Iterable[Variable]) -> list[Variable]:
    return sorted(arrays, key=lambda array: array.name)
