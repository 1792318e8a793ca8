"""Turns loops over blocks and threads into the code that one thread runs."""

from dataclasses import replace

from ..analysis.prove import Prover, split_slack, steady_extent
from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Body,
    For,
    GpuLevel,
    If,
    Let,
    LoopKind,
    Spread,
    Stmt,
    declared_by,
    rewrite,
    walk,
    when,
    written_by,
)
from ..ir.traverse import substitution
from ..ir.types import INDEX
from ..lower.kernels import AXES

BLOCKS, THREADS = ([Spread(level, axis) for axis in range(len(AXES))] for level in GpuLevel)
_MOST_POSITIONS = {GpuLevel.BLOCK: (1 << 31) - 1, GpuLevel.THREAD: 1 << 16}
# How many share a loop whose length the host cannot bound.
_GUESSES = dict(zip((*BLOCKS, *THREADS), (64, 16, 4, 32, 4, 2), strict=True))


def is_spread(stmt: Stmt, level: GpuLevel | None = None) -> bool:
    return isinstance(stmt, For) and stmt.spread is not None and level in (None, stmt.spread.level)


def has_spread(body: Body, level: GpuLevel | None = None) -> bool:
    return any(is_spread(stmt, level) for stmt in walk(body))


def is_leaf(stmt: Stmt) -> bool:
    """Whether it is a thread loop with no other inside."""
    return isinstance(stmt, For) and is_spread(stmt, GpuLevel.THREAD) and not has_spread(stmt.body)


class Grid:
    """`sizes` counts the blocks and the threads along each axis, in terms that the host knows.

    `outside` are the arrays that outlive the kernel.
    """

    def __init__(self, body: Body, outside: set[Variable]) -> None:
        self._inner, self._outside = declared_by(body) | outside, outside
        self._counts: dict[Spread, list[Node]] = {spread: [] for spread in (*BLOCKS, *THREADS)}
        self._measure(body, frozenset())
        self.sizes = {
            spread: index.maximum(*counts or [index.ONE]) for spread, counts in self._counts.items()
        }
        loops = (stmt for stmt in walk(body) if isinstance(stmt, For) and stmt.spread in BLOCKS)
        names = {loop.spread: loop.variable.name for loop in loops if loop.lo is index.ZERO}
        self.positions = {
            spread: Variable(
                names.get(spread) or f"{spread.level.value.removeprefix('gpu_')}_{AXES[spread.axis or 0]}",
                INDEX,
                (0, max(min(size.hi, _MOST_POSITIONS[spread.level]) - 1, 0)),
            )
            for spread, size in self.sizes.items()
        }

    def _bound(self, loop: For) -> Node | None:
        """On the loop's extent."""
        extent = index.extent(loop.lo, loop.hi)
        if loop.spread in BLOCKS and self._inner.isdisjoint(extent.free):
            return extent
        bound = steady_extent(loop.lo, loop.hi, loop.most, self._inner.isdisjoint)
        says_nothing = bound and bound is not extent and bound.lo > _MOST_POSITIONS[GpuLevel.THREAD]
        return None if says_nothing else bound

    def _idle(self, leaf: For, entered: frozenset[Spread]) -> list[Spread]:
        """The axes along which only the first may run the loop. Each block needs its own producers."""
        axes = THREADS if self._outside.isdisjoint(written_by(leaf.body)) else BLOCKS + THREADS
        return [spread for spread in axes if spread not in entered]

    def _measure(self, body: Body, entered: frozenset[Spread]) -> None:
        """A loop with no bound is given a step, by which each of that many goes through it."""
        for stmt in body:
            inside = entered
            if isinstance(stmt, For) and stmt.spread:
                inside |= {stmt.spread}
                if stmt.spread.axis is not None:
                    bound = self._bound(stmt)
                    stmt.step = 1 if bound else _GUESSES[stmt.spread]
                    self._counts[stmt.spread].append(bound or index.number(stmt.step))
                for spread in self._idle(stmt, inside) if is_leaf(stmt) else ():
                    self._counts[spread].append(index.ONE)
            for part in stmt.bodies():
                self._measure(part, inside)

    def position(self, spread: Spread) -> Node:
        return self.positions[spread] if self.sizes[spread].hi > 1 else index.ZERO

    def thread_rank(self) -> Node:
        """Within its block."""
        rank = index.ZERO
        for spread in THREADS[::-1]:
            rank = index.add(index.mul(rank, self.sizes[spread]), self.position(spread))
        return rank

    def for_one(self, level: GpuLevel, body: Body, entered: frozenset[Spread] = frozenset()) -> Body:
        """The code of one block, or of one thread."""
        result: Body = []
        for stmt in body:
            if not isinstance(stmt, For) or not stmt.spread:
                result.append(stmt.changed(body=lambda inner: self.for_one(level, inner, entered)))
                continue
            inside = entered | {stmt.spread}
            idle = [spread for spread in self._idle(stmt, inside) if spread.level is level] * is_leaf(stmt)
            loop = replace(stmt, body=self.for_one(level, stmt.body, inside))
            share: Body = self._share(loop, stmt.spread) if stmt.spread.level is level else [loop]
            result += when(build.all_of(build.eq(self.position(s), index.ZERO) for s in idle), share)
        return result

    def _share(self, loop: For, spread: Spread) -> Body:
        """The iterations that are this block's or thread's."""
        if spread.axis is None:
            return loop.body
        position, variable = self.position(spread), loop.variable
        value = index.add(loop.lo, position)
        if loop.step > 1:
            rest = replace(loop, lo=value, kind=LoopKind.SERIAL, spread=None, guarded=True)
            return when(build.lt(position, index.number(loop.step)), [rest])
        prover = Prover([index.sub(index.shifted(self.sizes[spread], -1), position)])
        margins = (margin for margin in split_slack(index.sub(loop.hi, value)) if prover.lower(margin) < 0)
        test = build.all_of(build.le(position, index.add(margin, position)) for margin in margins)
        # Once it is tested it is known to lie in the loop's range, which may then fit an int32.
        least = max(variable.lo, loop.lo.lo)
        own = Variable(
            variable.name, INDEX, (least, max(least, min(variable.hi, loop.hi.hi))), variable.owner
        )
        head: Body = [] if loop.lo is index.ZERO else [Let(own, value)]
        body = rewrite(loop.body, substitution({variable: own if head else position}))
        inner = body[0] if len(body) == 1 else None
        is_test = isinstance(inner, If) and not inner.otherwise
        if (
            isinstance(inner, If)
            and is_test
            and all(v.type is INDEX and v is not own for v in inner.condition.free)
        ):
            test, body = build.all_of((test, inner.condition)), inner.then
        return when(test, head + body)
