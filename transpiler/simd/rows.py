"""Covers a vectorised loop's range: whole vectors over its interior, and scalar code for what is left."""

from collections.abc import Iterator
from dataclasses import replace

from ..analysis.alignment import Alignments
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, Comment, For, Let, LoopKind, Partition, declared_by, rewrite, when
from ..ir.traverse import substitution
from ..ir.types import INDEX
from ..lower.partition import Interior, edges, either_side, find_interior
from ..lower.threads import work_of
from ..lower.unroll import instantiate, operations
from .candidates import Candidate, Row
from .functions import VectorFunctions
from .isa import InstructionSet, Unvectorizable
from .report import LoopReport, instructions_in
from .streams import Streams
from .tails import first_lanes

_LEAST_LANES = 4
_LEAST_SLID = 4  # vectors in a row
_MOST_REGISTERS = 8  # for one value
_MOST_COPIES = 16  # of a vector body, written out one after another
_LONGEST_UNDIVIDED, _MOST_DIVISIONS = 64, 3  # of a loop across images that lie side by side
_LARGEST_VECTOR_EDGE = 300  # operations; beyond it, gathering at the edges takes too much code
_MOST_LANE_LOOPS = 48  # in a body that gains nothing from vectors
_LARGEST_REPEATED = 4000  # operations, in a body that gets a second version for short rows
_WORTH_VECTORIZING = 0.6  # the most that a loop may cost a lane and an operation, if no directive asked


def _floor_power(value: int) -> int:
    return 1 << max(value, 1).bit_length() - 1


def _scalar(body: Body) -> Body:
    changed = [stmt.changed(body=_scalar) for stmt in body]
    return [
        replace(s, kind=LoopKind.SERIAL, partition=Partition.Never) if isinstance(s, For) else s
        for s in changed
    ]


def _most_iterations(loop: For) -> int:
    extent = index.extent(loop.lo, loop.hi)
    return extent.value if extent.is_const else loop.most or 1 << 30


def _by_image(loop: For, divisions: int = _MOST_DIVISIONS) -> Iterator[tuple[For, Interior]]:
    """A loop for each of the images that lie side by side in a row, with its interior."""
    interior = find_interior(loop)
    may_divide = divisions and _most_iterations(loop) > _LONGEST_UNDIVIDED
    if may_divide and (halves := either_side(loop, interior.crossing)):
        for half in halves:
            yield from _by_image(half, divisions - 1)
    else:
        yield loop, interior


class Vectorizer:
    def __init__(self, isa: InstructionSet, streams: Streams, alignments: Alignments) -> None:
        self.isa, self._streams, self._alignments = isa, streams, alignments
        self.functions = VectorFunctions(isa)
        self.reports: list[LoopReport] = []
        self._stages: dict[str, str] = {}  # of each Func, the one that was begun last

    def body(self, body: Body) -> Body:
        result: Body = []
        for stmt in body:
            if isinstance(stmt, Comment):
                self._stages[stmt.func] = stmt.text
            if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
                for loop, interior in _by_image(stmt):
                    result += self._reported(loop, interior)
            else:
                result.append(stmt.changed(body=self.body))
        return result

    def _reported(self, loop: For, interior: Interior) -> Body:
        x = loop.variable
        report = LoopReport(self._stages.get(x.owner, x.owner), x.name)
        self.reports.append(report)
        try:
            candidates, period = self._candidates(loop, interior)
            best = candidates[0]
            report.lanes, report.scalar = best.lanes, best.fallbacks
            report.instructions = instructions_in((best.sliding or best).body, x)
            return self._loop(loop, interior, candidates, period)
        except Unvectorizable as reason:
            report.scalar = [f"the loop over {x.name}, since {reason}"]
        said = () if loop.is_unasked else tuple(report.scalar)
        return [replace(loop, body=self.body(loop.body), kind=LoopKind.SERIAL, scalar=said)]

    def _candidates(self, loop: For, interior: Interior) -> tuple[list[Candidate], int]:
        """The interior's vector bodies, widest first, and the multiple at which each must start."""
        most = _most_iterations(loop)
        if most < _LEAST_LANES:
            raise Unvectorizable(f"it has fewer than {_LEAST_LANES} iterations")
        if not (loop.independent or loop.is_wavefront or loop.commutes):
            raise Unvectorizable("its iterations depend on one another")
        row = Row.of(loop, interior.body, self.functions)
        lane_counts = self._lane_counts(loop, most, row.widths)
        is_aligned = index.mod(interior.lo, index.number(row.period)) is index.ZERO
        period = (
            row.period if row.period <= lane_counts[0] and (is_aligned or most >= 2 * lane_counts[0]) else 1
        )
        best = row.cheapest(lane_counts[0], period)
        scalar_cost = work_of(row.body) * best.lanes
        if loop.is_unasked and best.cost > scalar_cost * _WORTH_VECTORIZING:
            raise Unvectorizable("no directive asks for vectors, and they would not pay")
        if best.lane_loops > _MOST_LANE_LOOPS and best.cost > scalar_cost:
            raise Unvectorizable(f"over {_MOST_LANE_LOOPS} of its operations would run lane by lane")
        is_long = loop.most is None and not loop.is_unasked and not index.extent(loop.lo, loop.hi).is_const
        if is_long and best.cost <= self.isa.light_body and not best.before:
            best, lane_counts = row.cheapest(2 * best.lanes, period), [2 * best.lanes, lane_counts[-1]]
        candidates = [row.with_sliding(best, self._alignments) if most >= _LEAST_SLID * best.lanes else best]
        if operations(best.body) <= _LARGEST_REPEATED:
            candidates += [row.cheapest(lanes, period) for lanes in lane_counts[1:] if lanes >= period]
        return candidates, period

    def _loop(self, loop: For, interior: Interior, candidates: list[Candidate], period: int) -> Body:
        best, extent = candidates[0], index.extent(loop.lo, loop.hi)
        name, step = loop.variable.name, index.number(period)
        first = index.mul(index.div(index.shifted(interior.lo, period - 1), step), step).called(
            f"{name}_first"
        )
        last = index.shifted(index.mul(index.div(index.shifted(interior.hi, 1), step), step), -1)
        scalar = replace(loop, body=_scalar(loop.body))
        if self.isa.prefetches and loop.most is None and not extent.is_const:
            steady = (best.sliding or best).body
            steady[:0] = self._streams.prefetches(steady, loop.variable, best.lanes)
        result: Body = []
        done = index.shifted(first, -1)
        for candidate in candidates:
            start = index.shifted(done, 1)
            whole = None if result or not self.isa.predicates_tails else _with_tail(loop, best, first, last)
            enough, vectors, covered = whole or _cover(loop, candidate, start, last, self.isa)
            # Without a loop of their own, nothing else keeps the vectors' loads under the test.
            guarded = loop.guarded or bool(candidate.conditions) or loop.variable not in declared_by(vectors)
            guarded |= bool(candidate.sliding)
            # Then vectors are refused only for a row that is empty, or that fails a condition.
            is_final = (
                bool(whole)
                or index.mod(index.extent(start, last), index.number(candidate.lanes)) is index.ZERO
            )
            if not result and (is_final or len(candidates) == 1) and first is loop.lo and covered is loop.hi:
                rest = [] if is_final and not candidate.conditions else edges(scalar, first, done)
                return when(enough, vectors, rest, guarded=guarded)
            result += when(enough, instantiate(vectors, {}) if result else vectors, guarded=guarded)
            done = build.select(enough, covered, done).called(f"{name}_done")
            if is_final:
                break
        is_long = _most_iterations(loop) > _LONGEST_UNDIVIDED
        has_long_edges = interior.has_wide_edge and first is not loop.lo and is_long
        if has_long_edges and loop.independent and operations(loop.body) <= _LARGEST_VECTOR_EDGE:
            return result + self._vector_edges(loop, first, done)
        return result + edges(scalar, first, done)

    def _vector_edges(self, loop: For, first: Node, done: Node) -> Body:
        """What lies before `first` and after `done`, with the boundary conditions applied in lanes."""
        side = Variable("side", INDEX, (0, 1))
        is_left = build.eq(side, index.ZERO)
        lo = build.select(is_left, loop.lo, index.maximum(loop.lo, index.shifted(done, 1)))
        hi = build.select(is_left, index.minimum(loop.hi, index.shifted(first, -1)), loop.hi)
        edge = replace(loop, lo=lo, hi=hi, partition=Partition.Never, is_tile=False)
        return [
            For(side, index.ZERO, index.ONE, self.body(instantiate([edge], {})), partition=Partition.Never)
        ]

    def _lane_counts(self, loop: For, most: int, widths: set[int]) -> list[int]:
        """The lanes that suit the registers, then for short rows any fewer that the schedule asked for."""
        isa = self.isa
        asked = max(
            min(_floor_power(loop.width), isa.most_bits * _MOST_REGISTERS // max(widths)), _LEAST_LANES
        )
        lanes = min(
            max(asked, min(isa.preferred_bits // min(widths), isa.most_unasked_lanes)), _floor_power(most)
        )
        if not index.extent(loop.lo, loop.hi).is_const:
            # A tile is nearly always as long as it can be.
            return [lanes, asked] if asked < lanes and loop.most is None and not loop.is_unasked else [lanes]
        # A tile is covered exactly if well-filled registers can do that.
        exact = most & -most
        fills = exact * max(widths) * 2 >= isa.most_bits or not loop.repeatable
        return [
            min(lanes, exact) if fills and exact >= _LEAST_LANES and most <= exact * _MOST_COPIES else lanes
        ]


def _started(x: Variable, candidate: Candidate, first: Node) -> tuple[Body, Body]:
    """What goes before consecutive vectors, of which there is at least one, and their body."""
    if candidate.sliding is None:
        return [], candidate.body
    return rewrite(candidate.sliding.before, substitution({x: first})), candidate.sliding.body


def _whole_vectors(x: Variable, candidate: Candidate, first: Node, last: Node) -> Body:
    (start, body), final = _started(x, candidate, first), index.shifted(last, 1 - candidate.lanes)
    loop = For(x, first, final, body, step=candidate.lanes, partition=Partition.Never)
    return when(build.le(first, final), [*start, loop], guarded=True) if start else [loop]


def _with_tail(loop: For, candidate: Candidate, first: Node, last: Node) -> tuple[Node, Body, Node] | None:
    """As `_cover`, with the last few lanes done under a predicate."""
    x, lanes, count = loop.variable, candidate.lanes, index.extent(first, last)
    spare = index.mod(count, index.number(lanes)).called(f"{x.name}_left")
    if candidate.before or spare is index.ZERO or (count.is_const and loop.repeatable):
        return None
    if (tail := first_lanes(candidate.body, x, lanes, spare)) is None:
        return None
    rest = when(build.lt(index.ZERO, spare), instantiate(tail, {x: index.sub(index.shifted(last, 1), spare)}))
    return (
        build.all_of((build.le(first, last), *candidate.conditions)).called("has_work"),
        [*_whole_vectors(x, candidate, first, last), *rest],
        last,
    )


def _counted(x: Variable, candidate: Candidate, first: Node, last: Node, overlaps: bool) -> Body:
    """With `overlaps`, the loop is entered again for a last vector that ends with the row."""
    lanes, count = index.number(candidate.lanes), index.extent(first, last)
    start, end = first, index.shifted(index.div(count, lanes), -1)
    again = Variable("again", INDEX, (0, 1))
    if overlaps:
        start = build.select(build.eq(again, index.ZERO), first, index.shifted(last, 1 - candidate.lanes))
        end = build.select(build.eq(again, index.ZERO), end, index.ZERO)
    step = Variable("step", INDEX, (0, max(end.hi, 0)), x.owner)
    position = build.assume(index.add(start.called(f"{x.name}_start"), index.mul(step, lanes)), x.lo, x.hi)
    before, body = _started(x, candidate, start)
    steps = [*before, For(step, index.ZERO, end, [Let(x, position), *body], partition=Partition.Never)]
    repeats = index.minimum(index.mod(count, lanes), index.ONE)
    return [For(again, index.ZERO, repeats, steps, partition=Partition.Never)] if overlaps else steps


def _cover(
    loop: For, candidate: Candidate, first: Node, last: Node, isa: InstructionSet
) -> tuple[Node, Body, Node]:
    """Whether a vector fits from `first` to `last`, the vectors if so, and the last value that they cover."""
    x, lanes = loop.variable, candidate.lanes
    count, final = index.extent(first, last), index.shifted(last, 1 - lanes)
    spare = index.mod(count, index.number(lanes))
    overlaps = loop.repeatable and spare is not index.ZERO
    vectors: Body
    if count.is_const and count.value <= lanes * (_MOST_COPIES if loop.is_tile else 1):
        starts = [
            min(i, count.value - lanes) for i in range(0, count.value - (0 if overlaps else lanes - 1), lanes)
        ]
        vectors = [stmt for i in starts for stmt in instantiate(candidate.body, {x: index.shifted(first, i)})]
    elif count.hi < 2 * lanes and not overlaps:
        vectors = instantiate(candidate.body, {x: first})
    elif isa.counts_steps:
        vectors = _counted(x, candidate, first, last, overlaps)
    elif overlaps and (isa.needs_restrict or candidate.sliding):
        # Only a plain loop can slide, or have its iterations overlapped by the compiler.
        again = when(build.lt(index.ZERO, spare), instantiate(candidate.body, {x: final}))
        vectors = _whole_vectors(x, candidate, first, last) + again
    elif overlaps:
        # The last vector is moved back to end with the row, and repeats a few lanes.
        counter = Variable(f"{x.name}_next", INDEX, (x.lo, x.hi), x.owner)
        moved: Body = [Let(x, make(op.MIN, INDEX, (counter, final))), *candidate.body]
        vectors = [For(counter, first, last, moved, step=lanes, partition=Partition.Never)]
    else:
        vectors = _whole_vectors(x, candidate, first, last)
    enough = build.all_of((build.le(first, final), *candidate.conditions)).called("fits_vector")
    return (
        enough,
        [*candidate.before, *vectors, *candidate.after],
        last if overlaps else index.sub(last, spare),
    )
