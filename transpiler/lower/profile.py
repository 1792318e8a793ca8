"""The feature `profile`: each call prints the time and the memory that each Func took.

A Func's total is the sum of the times at which it stopped, less those at which it started. So threads need
share nothing but the totals, which are on the caller's stack.
"""

from dataclasses import dataclass, replace
from functools import reduce

from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, AtomicAdd, Body, For, Let, LoopKind, Placement, Print, Stmt, Store, message
from ..ir.types import F32, HANDLE, I64, pointer_to
from .graph import Producer
from .layout import Layout
from .scopes import Realization

_CLOCK = CFunction("halide_current_time_ns", I64, (HANDLE,), pure=False)


@dataclass(eq=False)
class _Mark(Stmt):
    """The start of a Func's production, or with None the end of the innermost one."""

    producer: Producer | None


def _is_worth_timing(realization: Realization) -> bool:
    """A Func computed a point or a vector at a time takes less than reading the clock does."""
    scope = realization.scope
    loops = [s.loop.source.kind for s in scope.outward() if s.loop]
    return LoopKind.VECTORIZED not in loops and not (loops and scope.owner and scope is scope.owner.innermost)


class Profiler:
    def __init__(self, realizations: list[Realization], user_context: Node) -> None:
        self._realizations, self._user_context = realizations[::-1], user_context
        self._slots: dict[Producer, int] = {}
        self._times = Variable("nanoseconds", pointer_to(I64))

    def around(self, realization: Realization, body: Body) -> Body:
        if not _is_worth_timing(realization):
            return body
        self._slots.setdefault(realization.producer, len(self._slots))
        return [_Mark(realization.producer), *body, _Mark(None)]

    def _switch(self, stopped: Producer | None, started: Producer | None) -> Body:
        now = Variable("now", I64)
        changes = [(p, t) for p, t in ((stopped, now), (started, build.negate(now))) if p is not None]
        adds = [AtomicAdd(self._times, index.number(self._slots[p]), t) for p, t in changes]
        return [Let(now, _CLOCK(self._user_context)), *adds] if adds else []

    def _timed(self, body: Body, running: Producer | None) -> Body:
        stack, result = [running], list[Stmt]()
        for stmt in body:
            current = stack[-1]
            if isinstance(stmt, _Mark):
                stack = [*stack, stmt.producer] if stmt.producer else stack[:-1]
                result += self._switch(current, stack[-1])
            elif isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL:
                # Each thread counts its own iterations.
                start, stop = self._switch(None, current), self._switch(current, None)
                loop = replace(stmt, body=[*start, *self._timed(stmt.body, current), *stop])
                result += [*self._switch(current, None), loop, *self._switch(None, current)]
            else:
                result.append(stmt.changed(body=lambda inner: self._timed(inner, stack[-1])))  # noqa: B023
        return result

    def timed(self, body: Body) -> Body:
        """Turns the marks into readings of the clock."""
        count = len(self._slots)
        zeros = [Store(self._times, index.number(i), build.const(I64, 0)) for i in range(count)]
        return [
            Allocate(self._times, I64, (index.number(count),), Placement.STACK),
            *zeros,
            *self._timed(body, None),
        ]

    def report(self, name: str, sizes: dict[Layout, Node], scratch: Node) -> Body:
        """`sizes` are in bytes, over all threads."""
        times = {p: build.load(self._times, index.number(slot), I64) for p, slot in self._slots.items()}
        total = reduce(build.add, times.values(), build.const(I64, 0))
        peaks: dict[Producer, Node] = {}
        for realization in self._realizations:
            size = index.combine((sizes.get(layout, index.ZERO), 1) for layout in realization.layouts)
            peaks[realization.producer] = index.maximum(size, peaks.get(realization.producer, index.ZERO))
        lines = [
            message(f"{name}: ", _milliseconds(total), " ms over all threads, ", scratch, " bytes of scratch")
        ]
        for producer, peak in peaks.items():
            taken: list[str | Node] = ["timed with its consumer"]
            if time := times.get(producer):
                share = build.div(build.mul(time, build.const(I64, 100)), total)
                taken = [_milliseconds(time), " ms (", share, "%)"]
            lines.append(message(f"  {producer.name}: ", *taken, ", peak ", peak, " bytes"))
        return [Print(*line) for line in lines]


def _milliseconds(nanoseconds: Node) -> Node:
    return build.apply(op.MUL, build.cast(F32, nanoseconds), build.const(F32, 1e-6))
