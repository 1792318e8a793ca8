"""The ways to run a loop body in lanes, and which of them costs least."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..analysis.alignment import Alignments
from ..ir import op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, For, Stmt, Store, base_pointer, declared_by, expressions_in, walk
from ..ir.traverse import find, postorder, use_counts
from ..ir.types import BOOL, F32, INDEX, dtype
from .functions import VectorFunctions
from .isa import PAIR_SUM, QUAD_SUMS, SUM_ACROSS, WEIGHTED_SUM, Split, Unvectorizable
from .lanes import Arrangement, Patterns, period_of
from .narrow import Narrower
from .reductions import Reduction, find_reduction
from .report import computed_in
from .select import Selector
from .slides import sliding
from .statements import VectorBody, narrowed, varying_in

_LANE_COST = 2  # against 1 for an instruction


@dataclass
class Candidate:
    """`body` does `lanes` iterations, provided that the conditions hold."""

    lanes: int
    before: Body
    body: Body
    after: Body
    conditions: list[Node]
    cost: float
    lane_loops: int
    fallbacks: list[str]
    sliding: Candidate | None = None  # a cheaper one for consecutive vectors, whose `before` is for the first


class Row:
    """`widths` are those of the body's values in bits, once they are narrowed."""

    def __init__(
        self,
        loop: For,
        body: Body,
        reduction: Reduction | None,
        varying: set[Variable],
        functions: VectorFunctions,
        start: Sequence[Stmt] = (),
    ) -> None:
        self._start = [*start]
        self.body, self._loop, variable = body, replace(loop, body=body), loop.variable
        self._variable, self._reduction, self._varying = variable, reduction, varying
        self._functions, self._isa = functions, functions.isa
        self._uses, self._inner = use_counts(expressions_in([*start, *body])), declared_by(body)
        self.period = period_of(expressions_in(body), variable)
        trial, *_ = self._narrowed(
            Patterns(variable, max(4, self._isa.least_bits // 32), self.period, varying), pairs=False
        )
        nodes = postorder(expressions_in(trial), lambda node: not varying.isdisjoint(node.free))
        nodes += [stmt.value for stmt in walk(trial) if isinstance(stmt, Store)]
        self.widths = {node.type.bits for node in nodes if node.type not in (BOOL, INDEX)} or {32}
        if not self._isa.has_lanes(F32) and (real := next((n for n in nodes if n.type.is_float), None)):
            raise Unvectorizable(f"{self._isa.name} has no {real.type} lanes")
        self.widths = {bits for bits in self.widths if self._isa.has_lanes(dtype("int", bits))} or {32}

    @staticmethod
    def of(loop: For, body: Body, functions: VectorFunctions) -> Row:
        is_free = loop.independent or loop.is_wavefront
        reduction = None if is_free else find_reduction(body, loop.variable)
        if reduction is None and not is_free:
            raise Unvectorizable("its iterations depend on one another")
        before, body = (reduction.before, reduction.body) if reduction else ([], body)
        varying = varying_in([*before, *body], loop.variable)
        if varying is None:
            raise Unvectorizable("its lanes would not all take the same path")
        return Row(loop, body, reduction, varying, functions)

    def with_sliding(self, plain: Candidate, alignments: Alignments) -> Candidate:
        isa, x = self._isa, self._variable
        if self._reduction or not self._loop.independent or self.period > 1:
            return plain
        # Aligned blocks are carried and shifted by the instruction set's own pass, which gains by regrouping.
        arrays = {base_pointer(load) for load in find(expressions_in(self.body), op.LOAD) if x in load.free}
        has_blocks = isa.block_bytes > 0 and all(alignments.of_pointer(a) >= isa.block_bytes for a in arrays)
        if (found := sliding(self.body, x, isa, has_blocks)) is None:
            return plain
        with suppress(Unvectorizable):
            varying = {x, *declared_by(found.start + found.body)}
            row = Row(self._loop, found.body, None, varying, self._functions, found.start)
            slid = row.cheapest(plain.lanes, 1)
            is_cheaper = round(slid.cost / plain.cost, 3) <= (1 if has_blocks else isa.worth_sliding)
            if is_cheaper and not slid.lane_loops and not slid.conditions:
                return replace(plain, sliding=slid)
        return plain

    def _narrowed(self, patterns: Patterns, pairs: bool) -> tuple[Body, Body, list[Node]]:
        narrower = Narrower(self._isa, patterns, self._uses, self._loop, self._inner, pairs)
        body = self._reduction.narrowed(narrower) if self._reduction else narrowed(self.body, narrower)
        before = self._reduction.before if self._reduction else narrowed(self._start, narrower)
        return body, before, narrower.addresses.conditions

    def cheapest(self, lanes: int, period: int) -> Candidate:
        """Tries each way of dealing lanes to wider registers, with and without sums of products."""
        isa, reduction, narrowest = self._isa, self._reduction, min(self.widths)
        patterns = Patterns(self._variable, lanes, period, self._varying)
        deals = any(
            narrowest <= bits < max(self.widths) and lanes * bits >= isa.most_bits for bits in (8, 16)
        )
        candidates: list[Candidate] = []
        for pairs in (False, True) if narrowest < 32 or isa.sums_products else (False,):
            body, start, conditions = self._narrowed(patterns, pairs)
            if pairs and not find(expressions_in(body), PAIR_SUM, WEIGHTED_SUM, SUM_ACROSS, *QUAD_SUMS):
                break
            for split in isa.splits if deals else (Split.HALVES,):
                selector = Selector(Arrangement(isa, lanes, narrowest, split), patterns, self._functions)
                before = VectorBody(selector)(start)
                vector = VectorBody(selector)(body)
                cost = self._cost(vector) + selector.lane_loops * lanes * _LANE_COST
                after = reduction.finish(selector) if reduction else []
                candidates.append(
                    Candidate(
                        lanes,
                        before,
                        vector,
                        after,
                        conditions,
                        cost,
                        selector.lane_loops,
                        [*selector.fallbacks],
                    )
                )
        return min(candidates, key=lambda candidate: candidate.cost)

    def _cost(self, body: Body) -> float:
        return sum(map(self._isa.weight, computed_in(body, self._variable)))
