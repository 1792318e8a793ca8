"""A kernel cannot return an error, so it notes the first in memory, and the host looks after it has run."""

from dataclasses import replace

from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, Check, ErrorCode, If, Let, Store, walk, when
from ..ir.types import BOOL, I64, U32, DType
from ..lower.layout import Layout
from .atomics import swap


def _array(name: str, dtype: DType, count: int) -> Layout:
    size = index.number(count)
    return Layout(name, dtype, dtype, [index.ZERO], [index.shifted(size, -1)], [index.ONE], capacity=size)


def _as_word(value: Node) -> Node:
    return build.cast(I64, build.reinterpret(value.type.unsigned, value) if value.type.is_float else value)


def _of_word(word: Node, dtype: DType) -> Node:
    if dtype is BOOL:
        return build.lt(build.const(I64, 0), word)
    return (
        build.reinterpret(dtype, build.cast(dtype.unsigned, word))
        if dtype.is_float
        else build.cast(dtype, word)
    )


class Failures:
    """`before` and `after` go around the launch."""

    def __init__(self, body: Body) -> None:
        checks = [stmt for stmt in walk(body) if isinstance(stmt, Check)]
        self._number = _array("failure", U32, 1)
        self._shown = _array("failure_values", I64, max((len(check.shown) for check in checks), default=0))
        self.before: Body = []
        self.after: Body = []
        for layout in (self._number, self._shown) if checks else ():
            self.before.append(Allocate(layout.pointer, layout.element, (layout.capacity or index.ONE,)))
        self.before += [Store(self._number.pointer, index.ZERO, build.const(U32, 0))] * bool(checks)

    def noted(self, body: Body) -> Body:
        result: Body = []
        for position, stmt in enumerate(body):
            if not isinstance(stmt, Check):
                result.append(stmt.changed(body=self.noted))
                continue
            result += when(build.logical_not(stmt.condition), self._note(stmt))
            # Any other failure is one of bounds, past which the rest would stray.
            if stmt.failure.code is not ErrorCode.requirement_failed:
                return result + when(stmt.condition, self.noted(body[position + 1 :]))
        return result

    def _note(self, check: Check) -> Body:
        number, none = build.const(U32, len(self.after) + 1), build.const(U32, 0)
        places = [index.number(i) for i in range(len(check.shown))]
        pairs = [*zip(places, check.shown, strict=True)]
        shown = tuple(_of_word(self._shown.load([at]), value.type) for at, value in pairs)
        passed = build.logical_not(build.eq(self._number.load([index.ZERO]), number))
        self.after.append(replace(check, condition=passed, shown=shown))
        earlier = Variable("earlier_failure", U32)
        stores: Body = [Store(self._shown.pointer, at, _as_word(value)) for at, value in pairs]
        return [Let(earlier, swap(self._number.pointer, none, number)), If(build.eq(earlier, none), stores)]
