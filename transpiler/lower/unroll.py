"""Unrolls loops. One whose extent is full everywhere but at an edge is unrolled under a test for that."""

import math
from dataclasses import replace

from ..analysis.prove import Prover, at_least_zero, solve, split_slack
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
    Store,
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
_MOST_TOTALS = 64
# A short loop inside a vector loop is unrolled unasked, so that its terms meet in one expression.
_MOST_UNASKED_OPERATIONS = 1500
MOST_UNASKED_ITERATIONS = 32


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

    def _untested(self, body: Body, with_vectors: bool) -> list[Node]:
        """What must be at least 0 for the loops inside to be full, as far as that can be tested out here."""
        if any(isinstance(stmt, For) and stmt.spread for stmt in walk(body)):
            return []  # Each thread of a GPU makes its own tests.
        inner = declared_by(body)
        fixed = [s for s in walk(body) if isinstance(s, For) and _wants_fixed_extent(s, with_vectors)]
        margins = dict.fromkeys(margin for loop in fixed for margin in _shortfalls(loop))
        return [margin for margin in margins if inner.isdisjoint(margin.free) and margin not in self._tested]

    def _both(
        self, body: Body, margins: list[Node], loops: frozenset[Variable], in_vector: bool
    ) -> tuple[Body, Body]:
        """The body for where the loops are full, and for elsewhere."""
        full = build.all_of(map(at_least_zero, margins))
        self._tested.update(margins)
        fast = self.body(assuming(_filled(body, set(margins)), full), loops, in_vector)
        # A test that no loop affects fails only for images smaller than a tile.
        slow = self.body(
            _rolled(instantiate(body, {}), keep_vectors=not loops.isdisjoint(full.free)), loops, in_vector
        )
        self._tested.difference_update(margins)
        return fast, slow

    def _versions(
        self, body: Body, loops: frozenset[Variable], in_vector: bool, is_tile: bool
    ) -> Body | None:
        if not (margins := self._untested(body, with_vectors=is_tile)):
            return None
        full = build.all_of(map(at_least_zero, margins)).called("is_whole_tile")
        return when(full, *self._both(body, margins, loops, in_vector))

    def _peeled(self, loop: For, loops: frozenset[Variable], in_vector: bool) -> Body | None:
        """A reduction's full steps get a loop of their own, which can keep its totals in registers."""
        limits = {m: solve(m, loop.variable) for m in self._untested(loop.body, with_vectors=True)}
        ends = {margin: found[1] for margin, found in limits.items() if found and found[1]}
        if not ends:
            return None
        fast, slow = self._both(loop.body, list(ends), loops | {loop.variable}, in_vector)
        last = index.minimum(loop.hi, *ends.values())
        rest = replace(loop, lo=index.maximum(loop.lo, index.shifted(last, 1)), body=slow)
        whole = replace(loop, hi=last, body=fast, guarded=True)
        return [_around_totals(whole) or whole, *instantiate([rest], {})]

    def _loop(self, loop: For, loops: frozenset[Variable], in_vector: bool) -> Body:
        extent = index.extent(loop.lo, loop.hi)
        if extent.is_const and extent.value <= 1:
            once = instantiate(loop.body, {loop.variable: loop.lo})
            return self.body(once, loops, in_vector) if extent.value == 1 else []
        if loop.kind is LoopKind.UNROLLED:
            swapped = _inside_vector(loop) if extent.is_const else None
            return self._loop(swapped, loops, in_vector) if swapped else self._copies(loop, loops, in_vector)
        is_reduction = loop.kind is LoopKind.SERIAL and not loop.independent and loop.step == 1
        if is_reduction and (swapped := _around_totals(loop)):
            return self._loop(swapped, loops, in_vector)
        updates_tile = is_reduction and all(
            _wants_fixed_extent(s, True) for s in walk(loop.body) if isinstance(s, For)
        )
        if updates_tile and (
            both := self._versions([loop], loops, in_vector, True) or self._peeled(loop, loops, in_vector)
        ):
            return both
        inside = in_vector or loop.kind is LoopKind.VECTORIZED
        loop = replace(loop, body=self.body(loop.body, loops | {loop.variable}, inside))
        if in_vector and loop.kind is LoopKind.SERIAL and loop.step == 1 and _is_short(loop):
            return self._copies(loop, loops, in_vector)
        return [loop]

    def _copies(self, loop: For, loops: frozenset[Variable], in_vector: bool) -> Body:
        extent = index.extent(loop.lo, loop.hi)
        count = extent.value if extent.is_const else loop.most or 0
        if count > MAX_UNROLLED_OPERATIONS:
            raise _too_large(loop)
        copies: Body = []
        for i in range(count):
            value = index.shifted(loop.lo, i)
            copy = self.body(instantiate(loop.body, {loop.variable: value}), loops, in_vector)
            if i == 0 and count * operations(copy) > MAX_UNROLLED_OPERATIONS:
                raise _too_large(loop)
            copies += when(build.le(value, loop.hi), copy)
        return copies


def _wants_fixed_extent(loop: For, with_vectors: bool) -> bool:
    return loop.kind is LoopKind.UNROLLED or (
        with_vectors and loop.kind is LoopKind.VECTORIZED and loop.is_tile
    )


def _is_short(loop: For) -> bool:
    extent = index.extent(loop.lo, loop.hi)
    if not extent.is_const or extent.value > MOST_UNASKED_ITERATIONS:
        return False
    is_flat = not any(isinstance(stmt, For) for stmt in walk(loop.body))
    return is_flat and extent.value * operations(loop.body) <= _MOST_UNASKED_OPERATIONS


def _filled(body: Body, margins: set[Node]) -> Body:
    """Gives their full extent to the loops that have it once the margins are at least 0."""
    result = [stmt.changed(body=lambda inner: _filled(inner, margins)) for stmt in body]
    for loop in result:
        if (
            isinstance(loop, For)
            and loop.most
            and _wants_fixed_extent(loop, True)
            and margins.issuperset(_shortfalls(loop))
        ):
            extent = index.extent(loop.lo, loop.hi)
            loop.hi = loop.hi if extent.is_const else index.shifted(loop.lo, loop.most - 1)
    return result


def _inside_vector(loop: For) -> For | None:
    """Copies of a vector loop share their loads, and their stores can interleave, once they are one loop."""
    inner = loop.body[0] if len(loop.body) == 1 else None
    if (
        isinstance(inner, For)
        and inner.kind is LoopKind.UNROLLED
        and index.extent(inner.lo, inner.hi).is_const
    ):
        inner = _inside_vector(inner)
    if not isinstance(inner, For) or inner.kind is not LoopKind.VECTORIZED or not inner.independent:
        return None
    if loop.variable in inner.lo.free | inner.hi.free:
        return None
    return replace(inner, body=[replace(loop, body=inner.body)])


def _around_totals(loop: For) -> For | None:
    """A short vector of totals that lie apart goes round the reduction, and so stays in registers."""
    inner = loop.body[0] if loop.body and not loop.spread else None
    if not isinstance(inner, For) or not (extent := index.extent(inner.lo, inner.hi)).is_const:
        return None
    are_scattered = all(
        type(stmt) is Store
        and loop.variable not in stmt.offset.free
        and (index.separate(stmt.offset, inner.variable) or (0,))[0] != 1
        for stmt in inner.body
    )
    return _inside_vector(loop) if are_scattered and extent.value <= _MOST_TOTALS else None


def _too_large(loop: For) -> HalideError:
    return HalideError(
        f"unroll: writing out the loop over {loop.variable.name} of {loop.variable.owner} "
        f"would take more than {MAX_UNROLLED_OPERATIONS:,} operations.",
        "unroll by a smaller factor.",
        loop.location,
    )
