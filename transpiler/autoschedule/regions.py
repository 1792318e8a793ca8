"""The regions of Funcs in numbers, for the estimated arguments."""

from collections.abc import Iterable
from itertools import product

from ..analysis.intervals import Intervals
from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.traverse import find, postorder, substitution
from ..lower.graph import Producer, Source, StageBody
from .estimates import Estimates
from .plan import Range, Stage, Use, extent, points
from .survey import slope

WHOLE = "whole"
_MOST_USES = 400
_FAR = 1 << 28
_MOST_SCALE = 64
_KEEP_PROPORTION = (op.ADD, op.SUB, op.NEG, op.LINEAR, op.CAST, op.ASSUME, op.MIN, op.MAX, *op.ROUNDINGS)


class Regions:
    """`uses` holds the reads of each Func by the consumers that have been planned so far."""

    def __init__(self, estimates: Estimates, has_budget: bool) -> None:
        self.uses: dict[Source, dict[Use, None]] = {}
        self.reductions: dict[Variable, Range] = {}
        self.fixed_reductions: set[Variable] = set()
        self._estimates, self._has_budget = estimates, has_budget
        self._intervals: dict[tuple[Stage, str], Intervals] = {}
        self._inline: dict[Stage, set[Variable]] = {}

    def numbers(self, lo: Node, hi: Node) -> Range:
        """Where the data decides, a bound is as far out as it can be."""
        return int(max(self._estimates(lo).lo, -2 * _FAR)), int(min(self._estimates(hi).hi, 2 * _FAR))

    def note_reductions(self, body: StageBody) -> None:
        for variable, (lo, hi) in body.reductions.items():
            first, last = self.numbers(lo, hi)
            self.reductions[variable] = (first, last) if last - first < _FAR else (0, 255)
            if index.extent(lo, hi).is_const:
                self.fixed_reductions.add(variable)

    def _add(self, source: Source, use: Use) -> None:
        known = self.uses.setdefault(source, {})
        if len(known) < _MOST_USES:
            known.setdefault(use)

    def note_stage(self, stage: Stage) -> None:
        """Channels are unrolled, so a read is noted for each."""
        producer, spans = stage.func.producer, [stage.box[channel] for channel in stage.channels]
        for values in product(*(range(lo, hi + 1) for lo, hi in spans)):
            at = substitution(dict(zip(stage.channels, map(index.number, values), strict=True)))
            for source, calls in stage.body.reads.items():
                for call in calls if source is not producer else ():
                    self._add(source, Use(stage, tuple(map(at, call.args)), (), producer))

    def note_inlined(self, producer: Producer) -> None:
        for use, body in product(self.uses[producer], producer.bodies()):
            at = substitution({variable: use.site[d] for d, variable in body.pure.items()})
            self._inline.setdefault(use.stage, set()).update(body.reductions)
            for source, calls in body.reads.items():
                for call in calls if source is not producer else ():
                    self._add(
                        source,
                        Use(
                            use.stage,
                            tuple(map(at, call.args)),
                            (*use.reductions, *body.reductions),
                            producer,
                        ),
                    )

    def evaluations(self, use: Use) -> float:
        """What is the same in all lanes is computed once a row."""
        stage, spans = use.stage, [self.reductions[variable] for variable in use.reductions]
        count = stage.count / max(points(stage.box[channel] for channel in stage.channels), 1) * points(spans)
        if stage.lane and not spans and not any(stage.lane in x.free for x in use.site):
            return count / max(extent(stage.box[stage.lane]) / stage.lanes, 1)
        return count

    def _over(self, stage: Stage, part: str) -> Intervals:
        inline = self._inline.get(stage, set())
        known = self._intervals.get((stage, part))
        if known is None or len(known.box) < len(stage.box) + len(inline):
            box = {v: self.reductions[v] for v in inline} | (
                stage.box if part == WHOLE else stage.parts[part]
            )
            known = Intervals({v: (index.number(lo), index.number(hi)) for v, (lo, hi) in box.items()})
            self._intervals[stage, part] = known
        return known

    def needed(self, uses: Iterable[Use], part: str = WHOLE) -> list[Range]:
        pairs = [
            {(use.stage, x) for use, x in zip(uses, column, strict=True)}
            for column in zip(*(use.site for use in uses), strict=True)
        ]
        spans = [[self.numbers(*self._over(stage, part)(x)) for stage, x in column] for column in pairs]
        return [(min(lo for lo, _ in column), max(hi for _, hi in column)) for column in spans]

    def overhang(self, body: StageBody, along: int, span: Range) -> int:
        """How many of the span's values in that dimension fall outside a boundary condition's bounds."""
        lane = body.pure.get(along)
        if lane is None:
            return 0
        over = Intervals({lane: (index.number(span[0]), index.number(span[1]))})
        sites = {x for calls in body.reads.values() for call in calls for x in call.args}
        clamps = (
            x
            for x in find(sites, op.MIN, op.MAX)
            if slope(x, lane) == 1 and x.free.isdisjoint({*body.variables.values()} - {lane})
        )
        return extent(span) - min((extent(self.numbers(*over(x))) for x in clamps), default=extent(span))

    def is_fixed(self, use: Use, d: int) -> bool:
        """Whether what is read along the dimension is the same for any arguments."""
        x = use.site[d]
        return x.hi - x.lo < 1 << 16 or x.free <= use.stage.fixed | self.fixed_reductions

    def is_confined(self, x: Node, loops: Iterable[Variable]) -> bool:
        """Whether the coordinate is held to a constant range, or to a buffer's."""
        anywhere = {variable: (index.number(-_FAR), index.number(_FAR)) for variable in loops}
        lo, hi = map(self._estimates.of_buffers, Intervals(anywhere)(x))
        return hi.hi - lo.lo < _FAR // 16

    def is_bounded(self, use: Use) -> bool:
        """Whether the region stays in proportion to the consumer's or an input's, for any sizes."""
        loops = [*use.stage.box, *use.reductions]
        jumps = (x for x in use.site if find([x], op.CALL) or any(slope(x, v) is None for v in loops))
        return all(self.is_confined(x, loops) or self._is_resampled(x, use, frozenset(loops)) for x in jumps)

    def _is_resampled(self, x: Node, use: Use, loops: frozenset[Variable]) -> bool:
        """Whether it scales the loops by factors that no data decides, and whose likely values are modest."""

        def is_scaled(node: Node) -> bool:
            moving = [not loops.isdisjoint(arg.free) for arg in node.args]
            if node.op in (op.MUL, op.FMA, op.DIV):
                return not (moving[1] and (moving[0] or node.op == op.DIV))
            return node.op in _KEEP_PROPORTION or not any(moving)

        # A budget must hold for any factor.
        if self._has_budget or find([x], op.CALL) or not all(map(is_scaled, postorder([x]))):
            return False
        longest = max(extent(use.stage.box.get(v) or self.reductions[v]) for v in loops & x.free)
        return extent(self.numbers(*self._over(use.stage, WHOLE)(x))) <= _MOST_SCALE * longest
