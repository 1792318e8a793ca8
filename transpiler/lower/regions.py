"""Bounds inference: the region of each Func that is needed inside each loop, worked out consumer first."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ..analysis.intervals import Box, Interval, Intervals, hull, narrowed
from ..analysis.prove import most_elements
from ..errors import HalideError, Location
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, ErrorCode, Let, check
from ..ir.traverse import substitution
from ..ir.types import INDEX
from ..program.schedule import Split, TailStrategy
from .buffers import BufferArgument, contains, interval_text
from .externs import query_extern
from .graph import Producer, Source, StageBody
from .inline import Inliner
from .scopes import Instance, Region, Scope

_LARGEST_UNNAMED = 4


def _merge(regions: list[Region]) -> Region:
    return regions[0] if len(regions) == 1 else [hull(list(ends)) for ends in zip(*regions, strict=True)]


def _merge_where(regions: dict[Node, Region]) -> Region:
    """Each region counts only where its condition holds. Where none does, the result is empty."""
    far = index.number(index.COORDINATE_LIMIT), index.number(-index.COORDINATE_LIMIT)

    def unless(condition: Node, region: Region, otherwise: Interval) -> Region:
        return [
            (build.select(condition, lo, otherwise[0]), build.select(condition, hi, otherwise[1]))
            for lo, hi in region
        ]

    merged = _merge([unless(condition, region, far) for condition, region in regions.items()])
    return unless(build.any_of(regions), merged, (index.ZERO, index.number(-1)))


def reads_if(user: Instance, source: Source) -> Node:
    """The condition on the pipeline's arguments under which the user reads the source."""
    own = build.TRUE if user.body is None or _always_reads(user, source) else user.body.runs_if
    return build.all_of((own, user.realization.runs_if))


def _always_reads(user: Instance, source: Source) -> bool:
    """Whether every specialization of the user's stage reads the source at the same places."""
    if user.body is None or user.body.runs_if is build.TRUE:
        return True
    places = []
    for body in user.realization.producer.stages[user.body.stage].variants():
        same_names = substitution({v: user.body.variables.get(own, v) for own, v in body.variables.items()})
        places.append({tuple(map(same_names, call.args)) for call in body.reads.get(source, ())})
    return all(found == places[0] for found in places)


def _sites(intervals: Intervals, sites: Iterable[tuple[Node, ...]]) -> list[Region]:
    return [[intervals(x) for x in site] for site in dict.fromkeys(sites)]


def _round_up(extent: Node, modulus: Node) -> Node:
    return index.mul(index.div(index.combine(((extent, 1), (modulus, 1)), -1), modulus), modulus)


class Regions:
    """`definitions` name the bounds at the root, and `checks` are those that the schedule's promises need."""

    def __init__(self, inliner: Inliner, observed: bool) -> None:
        self.root = Scope()
        self.observed = observed
        self.inliner = inliner
        self.users: defaultdict[Source, list[Instance]] = defaultdict(list)
        self.sites: dict[Producer, list[Scope]] = {}  # where each is computed
        self.definitions: Body = []
        self.checks: Body = []
        self.window_starts: dict[Variable, Node] = {}  # each as its unslid place plus an unknown step
        self.window_limits: dict[Variable, Node] = {}  # each kept within its window
        self._regions: dict[tuple[Producer, Scope], Region] = {}
        self._boxes: dict[tuple[Producer, tuple[Interval, ...]], tuple[dict[StageBody, Box], Region]] = {}
        self._intervals: dict[tuple[Instance, Scope], Intervals] = {}
        self._queries: dict[tuple[Producer, Scope], dict[Source, Region]] = {}
        self._positive: dict[Node, Node] = {}

    def positive(self, node: Node, what: str, at: Location | None) -> Node:
        """A size from a schedule, which is checked when it is not a constant."""
        if node not in self._positive:
            value = self.inliner.invariant_index(node)
            self.checks += check(
                build.lt(index.ZERO, value),
                ErrorCode.split_factor_not_positive,
                f"{what} is ",
                value,
                ", not positive.",
                at=at,
            )
            self._positive[node] = index.maximum(value, index.ONE)
        return self._positive[node]

    def factor(self, split: Split) -> Node:
        return self.positive(split.factor, "A split factor", split.location)

    def however_slid(self, node: Node) -> Node:
        starts = {v: self.window_starts[v] for v in node.free if v in self.window_starts}
        return substitution(starts)(node) if starts else node

    def most_elements(self, lo: Node, hi: Node) -> int | None:
        return most_elements(self.however_slid(lo), self.however_slid(hi))

    def users_in(self, source: Source, scope: Scope) -> list[Instance]:
        return [user for user in self.users[source] if scope.encloses(user.innermost)]

    def required(
        self, source: Source, scope: Scope, users: list[Instance], exact_reads: bool = False
    ) -> Region:
        """All that the users read of the source during one visit to the scope."""
        regions: defaultdict[Node, list[Region]] = defaultdict(list)
        for user in users:
            if user.body is None:
                regions[user.realization.runs_if].append(
                    self._extern_inputs(user.realization.producer, scope)[source]
                )
                continue
            intervals = self._intervals_of(user, scope)
            if exact_reads:
                intervals = Intervals(intervals.box, intervals.condition, _is_ready(user))
            calls = user.body.reads[source]
            found = _sites(intervals, (call.args for call in calls))
            if scope is self.root:
                _refuse_unbounded(source, user, found)
            regions[build.TRUE if user.scopes[0].encloses(scope) else reads_if(user, source)] += found
        return _merge_where({condition: _merge(found) for condition, found in regions.items()})

    def _intervals_of(self, user: Instance, scope: Scope) -> Intervals:
        key = (user, scope)
        if key not in self._intervals:
            assert user.body is not None
            realization = user.realization
            box: Box
            if scope.owner is user:
                box, conditions = user.plan.box(scope.entered)
                scope.conditions += [c for c in conditions if c is not build.TRUE]
            elif realization.scope is scope:
                box = user.plan.box(0)[0]
                limits = {
                    v: self.window_limits[v]
                    for r in realization.region
                    for e in r
                    for v in e.free
                    if v in self.window_limits
                }
                within = substitution(limits)
                box = {v: (within(lo), within(hi)) for v, (lo, hi) in box.items()}
                # The scope runs even if this stage does not, so single points must be narrowed too.
                box = narrowed(box, user.body.domain_condition)
            else:
                boxes, _ = self.stage_boxes(realization.producer, self.region(realization.producer, scope))
                box = narrowed(boxes[user.body], user.body.domain_condition)
            self._intervals[key] = Intervals(
                self._with_outer_points(box, user, scope), user.body.domain_condition
            )
        return self._intervals[key]

    def _with_outer_points(self, box: Box, user: Instance, scope: Scope) -> Box:
        """A point gives `y % 3` tighter bounds than a range does, so a point outside must stay one inside."""
        assert user.body is not None
        ranges = [v for v in user.body.erratic if v in box and box[v][0] is not box[v][1]]
        if not ranges or scope.parent is None:
            return box
        outer = self._intervals_of(user, scope.parent).box
        return {**box, **{v: outer[v] for v in ranges if outer[v][0] is outer[v][1]}}

    def _extern_inputs(self, producer: Producer, scope: Scope) -> dict[Source, Region]:
        if (producer, scope) not in self._queries:
            body, regions = query_extern(producer, self.region(producer, scope))
            if scope is self.root:
                self.definitions += body
            else:
                # Whatever it answers, the storage of its inputs is sized for its answer at the root.
                scope.declarations += body
                outer = self._extern_inputs(producer, self.root)
                for source, region in regions.items():
                    pairs = zip(region, outer[source], strict=True)
                    regions[source] = [(index.maximum(a, c), index.minimum(b, d)) for (a, b), (c, d) in pairs]
            self._queries[producer, scope] = regions
        return self._queries[producer, scope]

    def region(self, producer: Producer, scope: Scope) -> Region:
        """All that is computed of the Func during one visit to the scope."""
        key = (producer, scope)
        if key not in self._regions:
            if producer.buffers:
                self._regions[key] = producer.buffers[0].region
            else:
                required = self.required(producer, scope, self.users_in(producer, scope))
                if scope is self.root:
                    required = self.named(producer.name, required, producer.function.location)
                self._regions[key] = self.adjusted(producer, required, scope)
        return self._regions[key]

    def named(self, name: str, region: Region, at: Location | None) -> Region:
        """Gives long bounds names, and checks those that could leave the range of coordinates."""

        def define(value: Node, suffix: str) -> Node:
            limit = index.COORDINATE_LIMIT
            self.definitions += check(
                build.all_of((build.le(index.number(-limit), value), build.le(value, index.number(limit)))),
                ErrorCode.buffer_extents_too_large,
                *(f"{name} is needed at coordinate ", value, ", which is too far from 0."),
                fix="clamp the coordinates at which it is read.",
                at=at,
            )
            if value.is_const or (
                value.size <= _LARGEST_UNNAMED and -limit <= value.lo and value.hi <= limit
            ):
                return value.called(f"{name}_{suffix}") if value.op != op.LINEAR else value
            variable = Variable(
                f"{name}_{suffix}", INDEX, (max(value.lo, -limit), min(max(value.hi, -limit), limit))
            )
            self.definitions.append(Let(variable, value))
            return variable

        result = []
        for d, (lo, hi) in enumerate(region):
            first, span = define(lo, f"min{d}"), index.sub(hi, lo)
            last = index.add(first, span) if span.is_const else define(hi, f"max{d}")
            most = None if span.is_const or last is hi else most_elements(lo, hi)
            result.append(
                (
                    first,
                    last
                    if most is None or most > 1024
                    else index.minimum(last, index.shifted(first, most - 1)),
                )
            )
        return result

    def adjusted(self, producer: Producer, required: Region, scope: Scope) -> Region:
        """The region after `bound`, `bound_extent`, `align_bounds` and `align_extent`."""
        function, result = producer.function, []
        # Past the root only growth that keeps inner regions inside outer ones is safe.
        may_grow = function.schedule.compute.level.is_root
        for variable, dim, (lo, hi) in zip(function.args, function.schedule.dims, required, strict=True):
            first, last = lo, hi
            if dim.min is not None:
                first = self.inliner.invariant_index(dim.min)
            if dim.extent is not None:
                last = index.last(first, self.inliner.invariant_index(dim.extent))
                if dim.min is None and not may_grow:
                    if scope in self.sites[producer]:
                        scope.actions += self._check_bound(
                            function.name, variable, (lo, hi), (first, last), dim.location
                        )
                        last = index.minimum(last, hi)
                    else:
                        last = hi
            if scope is self.root and (first, last) != (lo, hi):
                self.checks += self._check_bound(
                    function.name, variable, (lo, hi), (first, last), dim.location
                )
            if dim.modulus is not None and (dim.remainder is not None or may_grow):
                modulus = self.positive(dim.modulus, "An alignment", dim.location)
                if dim.remainder is None:
                    last = index.last(first, _round_up(index.extent(first, last), modulus))
                else:
                    remainder = self.inliner.invariant_index(dim.remainder)
                    first = index.add(
                        index.mul(index.div(index.sub(first, remainder), modulus), modulus), remainder
                    )
                    last = index.last(remainder, _round_up(index.extent(remainder, last), modulus))
            result.append((first, last))
        return result

    @staticmethod
    def _check_bound(
        name: str, variable: Variable, needed: Interval, given: Interval, at: Location | None
    ) -> Body:
        return check(
            contains([given], [needed]),
            ErrorCode.explicit_bounds_too_small,
            *(f"{name} is needed over {variable.name} in ", *interval_text([needed])),
            *(", but its schedule bounds that to ", *interval_text([given]), "."),
            fix="widen the bound, or drop it.",
            at=at,
        )

    def stage_boxes(self, producer: Producer, region: Region) -> tuple[dict[StageBody, Box], Region]:
        """The box that each stage runs over to give the region, and all that they touch of the Func."""
        key = (producer, tuple(region))
        if key not in self._boxes:
            boxes: dict[StageBody, Box] = {}
            written: list[Region] = []
            for stage in producer.stages[::-1]:
                earlier = [region]
                for body in stage.variants():
                    box = {
                        v: self._rounded(producer, body, v, region[d]) for d, v in body.pure.items()
                    } | body.reductions
                    boxes[body] = box
                    intervals = Intervals(narrowed(box, body.domain_condition), body.domain_condition)
                    own = body.reads.get(producer, [])
                    earlier += _sites(intervals, (call.args for call in own))
                    sites = _sites(intervals, (write.site for write in body.writes))
                    if any(_is_unbounded(ends) for site in (*sites, *earlier) for ends in site):
                        raise _unbounded(
                            f"{producer.function.stage_name(body.stage)} touches", producer, body
                        )
                    written += sites
                region = _merge(earlier)
            self._boxes[key] = boxes, _merge([region, *written])
        return self._boxes[key]

    def _rounded(self, producer: Producer, body: StageBody, variable: Variable, ends: Interval) -> Interval:
        """RoundUp computes past the end only for a compute_root Func. Elsewhere its tail is guarded."""
        if producer.buffers or not producer.function.schedule.compute.level.is_root:
            return ends
        schedule = body.definition.schedule
        axis = next(axis for v, axis in schedule.roots.items() if body.variables[v] is variable)
        for step in schedule.transforms:
            if isinstance(step, Split) and step.old is axis and step.tail is TailStrategy.RoundUp:
                return ends[0], index.last(ends[0], _round_up(index.extent(*ends), self.factor(step)))
        return ends

    def touched(self, producer: Producer, scope: Scope) -> Region:
        return self.stage_boxes(producer, self.region(producer, scope))[1]


def _is_ready(user: Instance) -> Callable[[Node], bool]:
    def is_ready(call: Node) -> bool:
        source = call.value[0]
        if isinstance(source, BufferArgument):
            return True
        return source is not user.realization.producer and source.function.schedule.compute.level.is_root

    return is_ready


def _is_unbounded(ends: Interval) -> bool:
    """Whether an end is merely the limit of a 32-bit type."""
    limit, span = (1 << 31) - 1, index.sub(ends[1], ends[0])
    return span.hi >= limit and any(end.is_const and abs(end.value) >= limit for end in ends)


def _unbounded(what: str, source: Source, body: StageBody) -> HalideError:
    return HalideError(
        f"{what} {source.name} at a coordinate that has no bounds.",
        "wrap the coordinate in hl.clamp(coordinate, least, most).",
        body.definition.location,
    )


def _refuse_unbounded(source: Source, user: Instance, regions: list[Region]) -> None:
    if user.body and any(_is_unbounded(ends) for region in regions for ends in region):
        raise _unbounded(f"{user.realization.producer.name} reads", source, user.body)
