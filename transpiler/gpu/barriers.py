"""Has one thread do the work that no loop shares out, and makes a block's threads wait for each other."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from ..ir.node import Variable
from ..ir.stmt import (
    Allocate,
    Barrier,
    Body,
    Comment,
    For,
    GpuLevel,
    Stmt,
    declared_by,
    expressions_in,
    free_in,
    on_one_thread,
    written_by,
)
from .grid import Grid, has_spread, is_leaf, is_spread


def with_sole_writers(body: Body, shared: set[Variable], outside: set[Variable]) -> Body:
    """Every thread keeps its own variables up to date, but only one may write what they have in common."""

    def kind(stmt: Stmt) -> bool | None:
        """Whether it writes what outlives the kernel, or None if it is not for one thread."""
        written = written_by([stmt])
        own = written - shared - outside - declared_by([stmt])
        if written.isdisjoint(shared | outside) or own or has_spread([stmt]):
            return None
        return not written.isdisjoint(outside)

    result: Body = []
    for writes_outside, group in groupby(body, kind):
        if writes_outside is not None:
            result.append(on_one_thread([*group]))
        else:
            result += (
                stmt if is_leaf(stmt) else stmt.changed(body=lambda b: with_sole_writers(b, shared, outside))
                for stmt in group
            )
    return result


class _Accesses(NamedTuple):
    touched: frozenset[Variable] = frozenset()
    written: frozenset[Variable] = frozenset()

    def joined(self, other: _Accesses) -> _Accesses:
        return _Accesses(self.touched | other.touched, self.written | other.written)

    def races(self, other: _Accesses) -> bool:
        return bool(self.written & other.touched or self.touched & other.written)


class Barriers:
    """`common` are the arrays that a block's threads share. A new one may reuse a dead one's memory."""

    def __init__(self, grid: Grid, common: set[Variable], outside: set[Variable]) -> None:
        self._grid, self._common, self._outside = grid, common | outside, outside

    def _accesses(self, body: Body) -> _Accesses:
        touched = frozenset().union(*(node.free for node in expressions_in(body)))
        return _Accesses(touched & self._common, frozenset(written_by(body) & self._common))

    def place(self, body: Body) -> Body:
        return self._place(body, _Accesses(), frozenset(self._outside))[0]

    def _place(self, body: Body, pending: _Accesses, live: frozenset[Variable]) -> tuple[Body, _Accesses]:
        """Takes and returns what has been accessed since the last barrier."""
        result: Body = []
        own = {stmt.pointer for stmt in body if isinstance(stmt, Allocate)}
        for position, stmt in enumerate(body):
            rest = [s for s in body[position:] if not isinstance(s, Allocate)]
            kept = live | (free_in(rest) & own - declared_by(body[position:]))
            accesses = self._accesses([stmt])
            allocates = any(array in self._common for array in declared_by([stmt]))
            if pending.races(accesses) or (allocates and not pending.touched <= kept):
                result.insert(len(result) - (bool(result) and isinstance(result[-1], Comment)), Barrier())
                pending = _Accesses()
            if is_spread(stmt, GpuLevel.THREAD) or not stmt.BODIES:
                pending = pending.joined(accesses)
            else:
                stmt, after = self._inside(stmt, kept)
                pending = pending.joined(after)
            result.append(stmt)
        return result, pending

    def _inside(self, stmt: Stmt, live: frozenset[Variable]) -> tuple[Stmt, _Accesses]:
        repeats = isinstance(stmt, For) and not (stmt.spread and self._grid.bound(stmt))
        left = _Accesses()

        def place(body: Body) -> Body:
            nonlocal left
            placed, after = self._place(body, _Accesses(), live)
            if repeats and (after.races(self._accesses(body)) or not after.touched <= live):
                placed, after = [*placed, Barrier()], _Accesses()
            left = left.joined(after)
            return placed

        return stmt.changed(body=place), left
