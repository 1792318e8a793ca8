"""Unrolls loops. One whose extent is full everywhere but at an edge is unrolled under a test for that."""

from __future__ import annotations

import math
from dataclasses import replace

from ..analysis.prove import Prover, at_least_zero, split_slack
from ..errors import HalideError
from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Assign,
    Body,
    Describe,
    For,
    Let,
    LoopKind,
    Partition,
    Stmt,
    declared_by,
    expressions_in,
    rewrite,
    walk,
    when,
)
from ..ir.traverse import postorder, substitution
from .assume import assuming

MAX_UNROLLED_OPERATIONS = 200_000
_MOST_REGISTER_ELEMENTS = 512
# A short loop inside a vector loop is unrolled unasked, so that its terms meet in one expression.
_MOST_UNASKED_OPERATIONS = 1500
_MOST_UNASKED_ITERATIONS = 32


def instantiate(body: Body, values: dict[Variable, Node]) -> Body:
    """A copy of the body for these values, which declares variables of its own."""
    fresh = {v: Variable(v.name, v.type, (v.lo, v.hi), v.owner, v.source) for v in declared_by(body)}
    body = rewrite(body, substitution({**fresh, **values}))
    for stmt in walk(body) if fresh else ():
        if isinstance(stmt, (Let, Assign, For, Describe)):
            stmt.variable = fresh.get(stmt.variable, stmt.variable)
        elif isinstance(stmt, Allocate):
            stmt.pointer = fresh[stmt.pointer]
    return body


def operations(body: Body) -> int:
    return len(postorder(expressions_in(body)))


def unroll(body: Body) -> Body:
    return _Unroller().body(body, frozenset(), in_vector=False)


def _shortfalls(loop: For) -> list[Node]:
    """Expressions that are all at least 0 when the loop has its greatest extent."""
    extent = index.extent(loop.lo, loop.hi)
    if extent.is_const or loop.most is None:
        return []
    return [part for part in split_slack(index.shifted(extent, -loop.most)) if Prover().lower(part) < 0]


def _is_register_tile(stmt: Stmt) -> bool:
    if not isinstance(stmt, Allocate) or not all(extent.is_const for extent in stmt.extents):
        return False
    return 1 < math.prod(extent.value for extent in stmt.extents) <= _MOST_REGISTER_ELEMENTS


def _rolled(body: Body, keep_vectors: bool) -> Body:
    """The version for edges, which is kept small."""
    result = []
    for stmt in body:
        stmt = stmt.changed(body=lambda inner: _rolled(inner, keep_vectors))
        if isinstance(stmt, For) and not keep_vectors and stmt.kind is not LoopKind.PARALLEL:
            stmt = replace(stmt, kind=LoopKind.SERIAL, partition=Partition.Never)
        elif isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED and _shortfalls(stmt):
            stmt = replace(stmt, kind=LoopKind.SERIAL)
        result.append(stmt)
    return result


class _Unroller:
    def __init__(self) -> None:
        self._tested: set[Node] = set()

    def body(self, body: Body, loops: frozenset[Variable], in_vector: bool) -> Body:
        if (
            loops
            and any(map(_is_register_tile, body))
            and (versions := self._versions(body, loops, in_vector, True))
        ):
            return versions
        result: Body = []
        for stmt in body:
            if not isinstance(stmt, For):
                result.append(
                    stmt.changed(body=lambda inner: self.body(inner, loops, in_vector))
                    if stmt.BODIES
                    else stmt
                )
            elif stmt.kind in (LoopKind.UNROLLED, LoopKind.VECTORIZED):
                result += self._versions([stmt], loops, in_vector, False) or self._loop(
                    stmt, loops, in_vector
                )
            else:
                result += self._loop(stmt, loops, in_vector)
        return result

    def _versions(
        self, body: Body, loops: frozenset[Variable], in_vector: bool, is_tile: bool
    ) -> Body | None:
        """Tests once, out here, that the loops inside are full. A tile's vector loops count too."""
        inner = declared_by(body)
        margins = [
            margin
            for stmt in walk(body)
            if isinstance(stmt, For)
            and (
                stmt.kind is LoopKind.UNROLLED
                or (is_tile and stmt.kind is LoopKind.VECTORIZED and (stmt.most or 0) <= stmt.width)
            )
            for margin in _shortfalls(stmt)
            if inner.isdisjoint(margin.free) and margin not in self._tested
        ]
        if not margins:
            return None
        full = build.all_of(map(at_least_zero, margins))
        self._tested.update(margins)
        fast = self.body(assuming(body, full), loops, in_vector)
        # A test that no loop affects fails only for images smaller than a tile.
        slow = self.body(_rolled(body, keep_vectors=not loops.isdisjoint(full.free)), loops, in_vector)
        self._tested.difference_update(margins)
        return when(full, fast, slow, guarded=False)

    def _loop(self, loop: For, loops: frozenset[Variable], in_vector: bool) -> Body:
        extent = index.extent(loop.lo, loop.hi)
        if extent.is_const and extent.value <= 1:
            return (
                self.body(instantiate(loop.body, {loop.variable: loop.lo}), loops, in_vector)
                if extent.value == 1
                else []
            )
        inside = in_vector or loop.kind is LoopKind.VECTORIZED
        if loop.kind is LoopKind.UNROLLED:
            count = extent.value if extent.is_const else loop.most or 0
            if count * operations(loop.body) > MAX_UNROLLED_OPERATIONS:
                raise _too_large(loop)
            copies: Body = []
            for i in range(count):
                value = index.shifted(loop.lo, i)
                copy = self.body(instantiate(loop.body, {loop.variable: value}), loops, inside)
                if i == 0 and count * operations(copy) > MAX_UNROLLED_OPERATIONS:
                    raise _too_large(loop)
                copies += when(build.le(value, loop.hi), copy)
            return copies
        loop = replace(loop, body=self.body(loop.body, loops | {loop.variable}, inside))
        if in_vector and loop.kind is LoopKind.SERIAL and loop.step == 1 and extent.is_const:
            is_short = extent.value <= _MOST_UNASKED_ITERATIONS and not any(
                isinstance(s, For) for s in walk(loop.body)
            )
            if is_short and extent.value * operations(loop.body) <= _MOST_UNASKED_OPERATIONS:
                return self._loop(replace(loop, kind=LoopKind.UNROLLED), loops, in_vector)
        return [loop]


def _too_large(loop: For) -> HalideError:
    return HalideError(
        f"unroll: writing out the loop over {loop.variable.name} of {loop.variable.owner} "
        f"would take more than {MAX_UNROLLED_OPERATIONS:,} operations.",
        "unroll by a smaller factor.",
        loop.location,
    )
