"""Has one thread do the work that no loop shares out, and makes a block's threads wait for each other."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ..ir import build, index
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Assign,
    Barrier,
    Body,
    Comment,
    For,
    GpuLevel,
    If,
    Let,
    Stmt,
    declared_by,
    expressions_in,
    free_in,
    is_pointer,
    on_one_thread,
    walk,
    when,
    written_by,
)
from ..ir.types import BOOL
from .dialects import Dialect
from .grid import has_spread, is_leaf, is_spread


def with_sole_writers(body: Body, shared: set[Variable], outside: set[Variable]) -> Body:
    """Every thread keeps its own variables up to date, but only one may write what they have in common."""

    def kind(stmt: Stmt) -> bool | None:
        """Whether it writes what outlives the kernel, or None if it is not for one thread."""
        written = written_by([stmt])
        own = written - shared - outside - declared_by([stmt]) - {WORLD}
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


def _phases(body: Body) -> int:
    """How many times its threads may have to wait for each other, plus one."""
    return sum(
        1
        if is_spread(stmt, GpuLevel.THREAD)
        else sum(map(_phases, stmt.bodies())) * (1 + isinstance(stmt, For))
        for stmt in body
    )


def _reads_memory(stmt: Stmt) -> bool:
    return any(is_pointer(variable) for node in stmt.expressions() for variable in node.free)


def without_branches(body: Body, condition: Node = build.TRUE) -> Body:
    """Each test that would have a barrier inside is made again between the barriers instead."""
    result: Body = []
    for stmt in body:
        if isinstance(stmt, If) and _phases([stmt]) > 1:
            holds = Variable("is_taken", BOOL)
            result += without_branches([Let(holds, stmt.condition)], condition)
            result += without_branches(stmt.then, build.all_of((condition, holds)))
            result += without_branches(stmt.otherwise, build.all_of((condition, build.logical_not(holds))))
        elif isinstance(stmt, For) and _phases([stmt]) > 1 and not _reads_memory(stmt):
            last = build.select(condition, stmt.hi, index.shifted(stmt.lo, -1))
            result.append(replace(stmt, hi=last, body=without_branches(stmt.body), guarded=True))
        elif isinstance(stmt, Let) and _reads_memory(stmt) and condition is not build.TRUE:
            variable = stmt.variable
            result.append(
                Let(variable, build.const(variable.type, max(variable.lo, min(0, variable.hi))), True)
            )
            result.append(If(condition, [Assign(variable, stmt.value)]))
        else:
            result += [stmt] if isinstance(stmt, (Let, Allocate, Comment)) else when(condition, [stmt])
    return result


def _has_barrier(body: Body) -> bool:
    return any(isinstance(stmt, Barrier) for stmt in walk(body))


class _Accesses(NamedTuple):
    touched: frozenset[Variable] = frozenset()
    written: frozenset[Variable] = frozenset()

    def joined(self, other: _Accesses) -> _Accesses:
        return _Accesses(self.touched | other.touched, self.written | other.written)

    def races(self, other: _Accesses) -> bool:
        return bool(self.written & other.touched or self.touched & other.written)


class Barriers:
    """`common` are the arrays that a block's threads share. A new one may reuse a dead one's memory."""

    def __init__(self, common: set[Variable], outside: set[Variable], dialect: Dialect) -> None:
        self._shuns_branches = dialect.shuns_branches
        self._common, self._outside = common | outside, outside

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
        repeats = isinstance(stmt, For)
        left = _Accesses()

        def place(body: Body) -> Body:
            nonlocal left
            placed, after = self._place(body, _Accesses(), live)
            races = repeats and (after.races(self._accesses(body)) or not after.touched <= live)
            is_open = placed and not isinstance(placed[-1], Barrier) and _has_barrier(placed)
            if races or (is_open and self._shuns_branches):
                placed, after = [*placed, Barrier()], _Accesses()
            left = left.joined(after)
            return placed

        return stmt.changed(body=place), left
