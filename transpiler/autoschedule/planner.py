"""Decides where each Func is computed, consumer first, by the cost of each place that it could have."""

from functools import cache
from statistics import fmean
from typing import NamedTuple

from ..ir.node import Variable
from ..lower.graph import Producer, StageBody
from ..lower.unroll import MOST_UNASKED_ITERATIONS
from .machine import Machine
from .plan import Choices, Func, Group, Place, Range, Use, extent, points
from .regions import Regions
from .shapes import LATER_ROW, ROW, STRIP, Shapes, is_across, is_elementwise, lane_dimension
from .survey import Survey, arithmetic, element_bits, has_own_loops, slope, step_of

_ROW_OVERHEAD, _STAGE_OVERHEAD, _LAUNCH_OVERHEAD = 5, 25, 1500
_TURNING_GAIN = 0.7  # for each element that is read by squares instead of lane by lane
_MOST_INLINE_SITES = 100


class _Work(NamedTuple):
    """The cycles of a point apart from its loads, those of its loads, and how many of them there are."""

    arithmetic: float
    loads: float
    reads: int

    @property
    def total(self) -> float:
        return self.arithmetic + self.loads


class Planner:
    """`funcs` is the plan, with producers first."""

    def __init__(
        self,
        survey: Survey,
        machine: Machine,
        choices: Choices,
        reassociate: bool,
        tile: int,
        shapes: type[Shapes] = Shapes,
    ) -> None:
        self._survey, self._machine, self._choices = survey, machine, choices
        self.regions = Regions(survey.estimates, survey.has_budget)
        self._keys = {function: f"{i}" for i, function in enumerate(survey.functions)}
        self._shapes = shapes(survey, machine, choices, self.regions, reassociate, tile)
        self._work, self._borders = cache(self._measure), cache(self._measure_borders)
        for producer in survey.producers:
            for body in producer.bodies():
                self.regions.note_reductions(body)
        live = (p for p in survey.producers[::-1] if p.buffers or p in self.regions.uses)
        self.funcs = [self._plan(producer) for producer in live][::-1]
        self._shapes.turn_transposed_reads(self.funcs)
        self._shapes.unroll_rows()

    def _measure(self, body: StageBody, lane: Variable | None) -> _Work:
        """It includes each Func that only this stage reads, and at one place: that will be inlined."""
        cycles, loads, count = arithmetic(body, self._machine, lane), 0.0, 0
        for source, calls in body.reads.items():
            for site in (
                dict.fromkeys(call.args for call in calls)
                if body not in getattr(source, "stages", ())
                else ()
            ):
                step = step_of(source, site, lane)
                if isinstance(source, Producer) and self._is_absorbed(source) and step:
                    along = next(d for d, x in enumerate(site) if lane in x.free)
                    for inner in source.stages:
                        more = self._work(inner, inner.pure[along])
                        terms = points(self.regions.reductions[r] for r in inner.reductions)
                        cycles, loads = cycles + terms * more.arithmetic, loads + terms * more.loads
                        count += terms * more.reads
                else:
                    loads, count = loads + self._machine.load(element_bits(source), step), count + (step != 0)
        return _Work(cycles, loads, count)

    def _is_absorbed(self, producer: Producer) -> bool:
        return (
            self._survey.readers[producer] == 1
            and bool(producer.stages)
            and all(is_elementwise(producer, body) for body in producer.stages)
        )

    def _region(self, func: Func, uses: list[Use]) -> None:
        producer, regions = func.producer, self.regions
        if producer.buffers:
            ends = producer.buffers[0].region
            func.region = [regions.numbers(lo, hi) for lo, hi in ends]
            func.fixed = [lo.is_const and hi.is_const for lo, hi in ends]
            return
        func.region = regions.needed(uses)
        func.fixed = [all(regions.is_fixed(use, d) for use in uses) for d in range(producer.rank)]
        for d, dim in enumerate(producer.function.schedule.dims):
            if dim.min is not None and dim.extent is not None and dim.min.is_const and dim.extent.is_const:
                func.region[d], func.fixed[d] = (dim.min.value, dim.min.value + dim.extent.value - 1), True

    def _plan(self, producer: Producer) -> Func:
        func, function = Func(producer), producer.function
        uses, key = [*self.regions.uses.get(producer, ())], self._keys[function]
        self._region(func, uses)
        func.lane_dimension = lane_dimension(func.region)
        self._choices.weight = (
            1 + min(max(points(func.region), *map(self.regions.evaluations, uses), 0), 1 << 24) ** 0.5
        )
        level = function.schedule.compute.level
        if producer.buffers or level.is_root:
            func.place = Place.ROOT
        elif not level.is_inline or function.extern:
            func.place = Place.KEPT
        elif self._survey.needs_storage(function) or function in self._survey.hosts:
            func.place = (
                Place.KEPT if len(function.stages) > 1 and not function.schedule.memoized else Place.ROOT
            )
        elif function in self._survey.kept_inline or any(map(has_own_loops, function.stages)):
            func.place = Place.INLINE
        else:
            costs = self._costs(func, uses)
            func.place = self._choices.pick(f"{key} place", min(costs, key=costs.__getitem__), [*costs])
        if func.place is Place.INLINE:
            self.regions.note_inlined(producer)
        else:
            self._shapes.give_loops(func, uses, key)
        return func

    def _cycles(self, func: Func, region: list[Range]) -> float:
        """For computing the region."""
        total, along = 0.0, func.lane_dimension
        for body in func.producer.stages:
            spans = [*(region[d] for d in body.pure), *(self.regions.reductions[r] for r in body.reductions)]
            lane = None if along is None else body.pure.get(along)
            row = extent(region[along]) if lane and along is not None else 1
            # A row that is shorter than a vector takes as long as a whole one.
            waste = max(self._machine.lanes(func.producer.dtypes[0], 32) / max(row, 1), 1)
            waste = 1 if points(spans[len(body.pure) :]) > _MOST_INLINE_SITES and len(region) == 1 else waste
            borders = 0 if along is None else self._borders(body, along, region[along])
            total += points(spans) * (self._work(body, lane).total * waste + borders)
        rows = points(span for d, span in enumerate(region) if d != along)
        return total + (_STAGE_OVERHEAD + _ROW_OVERHEAD * rows) * len(func.producer.stages)

    def _inline_cycles(self, func: Func, uses: list[Use]) -> float:
        total, producer = 0.0, func.producer
        for use in uses:
            step = step_of(producer, use.site, use.stage.lane)
            along = next((d for d, x in enumerate(use.site) if use.stage.lane in x.free), None)
            for body in producer.stages:
                work = self._work(body, None if along is None else body.pure.get(along))
                loads = (
                    work.loads
                    if step in (0, 1)
                    else max(work.loads, work.reads * self._machine.load(32, step))
                )
                loads *= self._unshared(body, use)
                terms = points(self.regions.reductions[r] for r in body.reductions)
                borders = self._borders(body, along, func.region[along]) if along is not None and step else 0
                total += self.regions.evaluations(use) * terms * (work.arithmetic + loads + borders)
        return total

    def _unshared(self, body: StageBody, use: Use) -> float:
        """The share of its loads that is left, since a short reduction's terms do those in common once."""
        terms = points(self.regions.reductions[r] for r in use.reductions)
        if terms > MOST_UNASKED_ITERATIONS or not self.regions.fixed_reductions.issuperset(use.reductions):
            return 1
        moving = {v for d, v in body.pure.items() if not use.site[d].free.isdisjoint(use.reductions)}
        calls = [call for calls in body.reads.values() for call in calls]
        return fmean([1 / max(terms, 1) if moving.isdisjoint(call.free) else 1 for call in calls] or [1])

    def _measure_borders(self, body: StageBody, along: int, span: Range) -> float:
        """The ends of a row are scalar code. This is their cost, shared among all its points."""
        share = self.regions.overhang(body, along, span) / max(extent(span), 1)
        return share * self._machine.load(32, None) if self._machine.isa else 0

    def _may_be_inline(self, func: Func, uses: list[Use]) -> bool:
        producer = func.producer
        if len(producer.stages) == 1:
            return len(uses) <= _MOST_INLINE_SITES
        # A long reduction that shares no lanes with its consumer is better off with loops of its own.
        terms = sum(points(self.regions.reductions[r] for r in body.reductions) for body in producer.stages)
        if terms > _MOST_INLINE_SITES and not all(
            any(use.stage.lane in x.free for x in use.site) for use in uses
        ):
            return False
        if self._shapes.wants_lanes_along_reduction(func):
            return False
        # If it is read at several places, a whole box of it is computed at each point.
        places = {(use.stage, tuple(x for x in use.site if not x.is_const)) for use in uses}
        is_once = len(places) == len({use.stage for use in uses})
        return is_once and all(is_elementwise(producer, body) for body in producer.stages)

    def _may_be_stored(self, func: Func, uses: list[Use]) -> bool:
        """The box around a Func's uses must not make it read more than they would."""
        for body in func.producer.stages[:1] if len(func.producer.stages) == 1 else ():
            for source, calls in body.reads.items():
                for x in (x for call in calls for x in call.args if not isinstance(source, Producer)):
                    slopes = [slope(x, variable) for variable in body.pure.values() if variable in x.free]
                    if (len(slopes) > 1 or None in slopes) and not self.regions.is_confined(
                        x, body.pure.values()
                    ):
                        return False
        return points(func.region) < 1 << 36 and all(map(self.regions.is_bounded, uses))

    def _costs(self, func: Func, uses: list[Use]) -> dict[Place, float]:
        machine, producer, costs = self._machine, func.producer, dict[Place, float]()
        may_be_stored = self._may_be_stored(func, uses)
        if not may_be_stored or self._may_be_inline(func, uses):
            costs[Place.INLINE] = self._inline_cycles(func, uses)
        if not may_be_stored:
            return costs
        bits = element_bits(producer)
        reading = sum(
            self.regions.evaluations(u) * machine.load(bits, step_of(producer, u.site, u.stage.lane))
            for u in uses
        )

        def stored(region: list[Range], times: float, held: list[Range]) -> float:
            moving = (
                points(region) * len(producer.stages) * machine.storing(bits // 8, points(held) * bits / 8)
            )
            return times * (self._cycles(func, region) + moving) + reading

        costs[Place.ROOT] = stored(func.region, 1, func.region) + _LAUNCH_OVERHEAD
        if producer.rank == 2 and len(producer.stages) == 1 and machine.isa:
            [body] = producer.stages
            sites = {call.args for calls in body.reads.values() for call in calls}
            turned = sum(is_across(site, body.pure[0], body.pure[1]) for site in sites)
            costs[Place.ROOT] -= _TURNING_GAIN * turned * points(func.region)
        groups = {use.stage.group for use in uses}
        group = groups.pop() if len(groups) == 1 else None
        if group is None or any(dim.extent or dim.modulus for dim in producer.function.schedule.dims):
            return costs
        if self._shapes.block_for(func, uses):
            # The model does not count the loads that a block saves, which are most of them.
            costs[Place.BLOCK] = min(costs.values()) / 2
        row, later, strip = (self.regions.needed(uses, part) for part in (ROW, LATER_ROW, STRIP))
        strips = _strips(group)
        if group.is_parallel or group.tile:
            costs[Place.STRIP] = stored(strip, strips, strip)
        if group.row and not (group.block and group.block.second is group.row):
            moving = [d for d in range(producer.rank) if row[d] != later[d]]
            slides = len(moving) == 1 and all(moving[0] in body.pure for body in producer.stages)
            func.slides = slides and extent(strip[moving[0]]) < extent(row[moving[0]]) * group.strip
            costs[Place.ROW] = (
                stored(strip, strips, row) if slides else stored(row, strips * group.strip, row)
            )
            if slides and moving[0] == func.lane_dimension:
                costs[Place.ROW] = stored(row, strips * group.strip, row)
            # A member that is as cheap as at the root still gains, since its group stays in cache.
            costs[Place.ROW] *= 0.98
        return costs


def _strips(group: Group) -> float:
    anchor = group.anchor
    return anchor.count / max(points(anchor.parts[STRIP].values()), 1)
