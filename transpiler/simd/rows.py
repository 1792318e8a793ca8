"""Covers a vectorised loop's range: whole vectors over its interior, and scalar code for what is left."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, For, Let, LoopKind, Partition, Store, declared_by, expressions_in, walk, when
from ..ir.traverse import find, postorder, use_counts
from ..ir.types import BOOL, INDEX
from ..lower.partition import Interior, edges, find_interior
from ..lower.unroll import instantiate, operations
from .functions import VectorFunctions
from .isa import PAIR_SUM, QUAD_SUM, InstructionSet, Split
from .lanes import Arrangement, Patterns, period_of
from .narrow import Narrower
from .reductions import Reduction, find_reduction
from .select import Selector
from .statements import VectorBody, narrowed, varying_in

_LEAST_LANES = 4
_MOST_REGISTERS = 8  # for one value
_MOST_COPIES = 16  # of a vector body, written out one after another
_LANE_LOOP_COST = 2  # a lane, against 1 for an instruction
_WORTH_VECTORIZING = 0.3  # the most that a loop may cost a lane and an operation, if no directive asked


@dataclass
class _Row:
    variable: Variable
    body: Body
    reduction: Reduction | None
    varying: set[Variable]
    uses: Counter[Node]
    inner: set[Variable]


@dataclass
class _Candidate:
    before: Body
    body: Body
    conditions: list[Node]
    selector: Selector
    cost: float


def _floor_power(value: int) -> int:
    return 1 << max(value, 1).bit_length() - 1


def _widths(body: Body, varying: set[Variable]) -> set[int]:
    nodes = postorder(expressions_in(body), lambda node: not varying.isdisjoint(node.free))
    stored = [stmt.value for stmt in walk(body) if isinstance(stmt, Store)]
    return {node.type.bits for node in (*nodes, *stored) if node.type not in (BOOL, INDEX)} or {32}


class Vectorizer:
    def __init__(self, isa: InstructionSet) -> None:
        self.isa = isa
        self.functions = VectorFunctions(isa)

    def body(self, body: Body) -> Body:
        result: Body = []
        for stmt in body:
            covered = self._loop(stmt) if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED else None
            if covered is None:
                stmt = stmt.changed(body=self.body)
                if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
                    stmt.kind = LoopKind.SERIAL
            result += [stmt] if covered is None else covered
        return result

    def _loop(self, loop: For) -> Body | None:
        extent = index.extent(loop.lo, loop.hi)
        most = extent.value if extent.is_const else loop.most or 1 << 30
        if most < _LEAST_LANES:
            return None
        interior = find_interior(loop)
        reduction = None if loop.independent else find_reduction(interior.body, loop.variable)
        body = reduction.body if reduction else interior.body
        varying = varying_in([*(reduction.before if reduction else []), *body], loop.variable)
        if varying is None or not (loop.independent or reduction):
            return None
        row = _Row(
            loop.variable, body, reduction, varying, use_counts(expressions_in(body)), declared_by(body)
        )
        period = period_of(expressions_in(body), loop.variable)
        trial = Narrower(
            self.isa, Patterns(loop.variable, _LEAST_LANES, period, varying), row.uses, row.inner, False
        )
        widths = _widths(narrowed(body, trial), varying)
        lanes = self._lanes(loop, most, widths)
        is_aligned = index.mod(interior.lo, index.number(period)) is index.ZERO
        if period > lanes or (most < 2 * lanes and not is_aligned):
            period = 1
        best = self._cheapest(row, Patterns(loop.variable, lanes, period, varying), widths)
        if loop.is_unasked and best.cost > operations(body) * lanes * _WORTH_VECTORIZING:
            return None
        return self._cover(loop, interior, best, reduction, lanes, period)

    def _lanes(self, loop: For, most: int, widths: set[int]) -> int:
        asked = min(_floor_power(loop.width), self.isa.most_bits * _MOST_REGISTERS // max(widths))
        lanes = min(max(asked, self.isa.usual_bits // min(widths), _LEAST_LANES), _floor_power(most))
        # A tile is covered exactly if whole registers can do that.
        exact = most & -most
        if index.extent(loop.lo, loop.hi).is_const and exact >= _LEAST_LANES:
            is_full = exact * max(widths) >= self.isa.usual_bits or not loop.repeatable
            return min(lanes, exact) if is_full and most <= exact * _MOST_COPIES else lanes
        return lanes

    def _cheapest(self, row: _Row, patterns: Patterns, widths: set[int]) -> _Candidate:
        """Tries each way of dealing lanes to wider registers, with and without paired multiplies."""
        lanes, narrowest = patterns.lanes, min(widths)
        deals = any(
            narrowest <= bits < max(widths) and lanes * bits >= self.isa.most_bits for bits in (8, 16)
        )
        candidates: list[_Candidate] = []
        for pairs in (False, True) if narrowest < 32 else (False,):
            narrower = Narrower(self.isa, patterns, row.uses, row.inner, pairs)
            narrow = narrowed(row.body, narrower)
            if pairs and not find(expressions_in(narrow), PAIR_SUM, QUAD_SUM):
                break
            for split in self.isa.splits if deals else (Split.HALVES,):
                selector = Selector(Arrangement(self.isa, lanes, narrowest, split), patterns, self.functions)
                before = VectorBody(selector)(row.reduction.before) if row.reduction else []
                vector = VectorBody(selector)(narrow)
                cost = _cost(vector, selector, row.variable)
                candidates.append(_Candidate(before, vector, narrower.addresses.conditions, selector, cost))
        return min(candidates, key=lambda candidate: candidate.cost)

    def _cover(
        self,
        loop: For,
        interior: Interior,
        best: _Candidate,
        reduction: Reduction | None,
        lanes: int,
        period: int,
    ) -> Body:
        x, step = loop.variable, index.number(period)
        first = index.mul(index.div(index.shifted(interior.lo, period - 1), step), step).called(
            f"{x.name}_first"
        )
        last = index.shifted(index.mul(index.div(index.shifted(interior.hi, 1), step), step), -1)
        count = index.extent(first, last)
        final = index.shifted(last, 1 - lanes)
        enough = build.all_of((build.le(first, final), *best.conditions)).called("fits_vector")
        overlaps = loop.repeatable and index.mod(count, index.number(lanes)) is not index.ZERO
        covered = (
            last if overlaps else index.last(first, index.sub(count, index.mod(count, index.number(lanes))))
        )
        if count.is_const and count.value <= lanes * (_MOST_COPIES if loop.is_tile else 1):
            starts = [
                min(i, count.value - lanes)
                for i in range(0, count.value - (0 if overlaps else lanes - 1), lanes)
            ]
            vectors = [s for i in starts for s in instantiate(best.body, {x: index.shifted(first, i)})]
        elif overlaps:
            # The last vector is moved back to end with the row, and repeats a few lanes.
            counter = Variable(f"{x.name}_next", INDEX, (x.lo, x.hi), x.owner)
            moved: Body = [Let(x, make(op.MIN, INDEX, (counter, final))), *best.body]
            vectors = [For(counter, first, last, moved, step=lanes, partition=Partition.Never)]
        else:
            vectors = [For(x, first, final, best.body, step=lanes, partition=Partition.Never)]
        if reduction:
            vectors = [*best.before, *vectors, *reduction.finish(best.selector)]
        scalar = replace(loop, body=self._scalar(loop.body))
        nothing = index.shifted(first, -1)
        if first is loop.lo and covered is loop.hi:
            return when(enough, vectors, edges(scalar, first, nothing), guarded=loop.guarded)
        done = build.select(enough, covered, nothing).called(f"{x.name}_done")
        return [*when(enough, vectors, guarded=loop.guarded), *edges(scalar, first, done)]

    def _scalar(self, body: Body) -> Body:
        changed = [stmt.changed(body=self._scalar) for stmt in body]
        return [
            replace(s, kind=LoopKind.SERIAL, partition=Partition.Never) if isinstance(s, For) else s
            for s in changed
        ]


def _cost(body: Body, selector: Selector, variable: Variable) -> float:
    moving = declared_by(body) | {variable}
    nodes = postorder(expressions_in(body), lambda node: not moving.isdisjoint(node.free))
    instructions = sum(node.op == op.INTRINSIC and "cast" not in node.value for node in nodes)
    loads = sum(node.op == op.VECTOR_LOAD for node in nodes)
    return instructions + loads * 0.6 + selector.lane_loops * selector.arrangement.lanes * _LANE_LOOP_COST
