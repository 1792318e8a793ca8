"""Decides the loops of each stage: lanes, channels, strips, tiles and blocks."""

import math
from collections.abc import Sequence

from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.traverse import find
from ..lower.graph import Producer, Source, StageBody
from ..program.directives import StageEditor
from ..target import TargetFeature
from .machine import Machine
from .plan import FEW, Block, Choices, Func, Group, Place, Range, Stage, Use, extent, points
from .regions import Regions
from .survey import Survey, arithmetic, element_bits, has_own_loops, slope, step_of, widths

ROW, LATER_ROW, STRIP = "row", "later row", "strip"
_LEAST_LANES = 8
_LEAST_SHARED_CYCLES = 10_000
_TALL_STENCIL = 5
_LONG_REDUCTION = 64


def _floor_power(value: float) -> int:
    return 1 << max(int(value), 1).bit_length() - 1


def lane_dimension(region: list[Range]) -> int | None:
    extents = [*map(extent, region)]
    return next(
        (d for least in (_LEAST_LANES, FEW + 1) for d, count in enumerate(extents) if count >= least), None
    )


def is_elementwise(producer: Producer, body: StageBody) -> bool:
    """Whether each element's updates involve no other element."""
    own = tuple(body.pure.get(d) for d in range(producer.rank))
    return None not in own and all(call.args == own for call in body.reads.get(producer, ()))


def is_across(site: Sequence[Node], lane: Variable, row: Variable) -> bool:
    """Whether the lanes run down an array's columns, and the rows along its rows."""
    parts = [[index.separate(x, variable) for variable in (lane, row)] for x in site]
    scales = [[part and abs(part[0]) for part in pair] for pair in parts]
    return scales == [[0, 1], [1, 0], *[[0, 0]] * (len(site) - 2)]


class Shapes:
    """`tile` is the width of tiles that a memory budget asks for, or 0."""

    def __init__(
        self,
        survey: Survey,
        machine: Machine,
        choices: Choices,
        regions: Regions,
        reassociate: bool,
        tile: int,
    ) -> None:
        self._survey, self._machine, self._choices, self._regions = survey, machine, choices, regions
        self._reassociate, self._tile = reassociate, tile
        self._may_unroll: dict[Group, str] = {}

    def give_loops(self, func: Func, uses: list[Use], key: str) -> None:
        producer, function, regions = func.producer, func.producer.function, self._regions
        is_member = func.place in (Place.ROW, Place.STRIP, Place.BLOCK)
        if is_member and (host := uses[0].stage.group):
            func.host = host
            host.members.append(func)
            host.block = self.block_for(func, uses, key) if func.place is Place.BLOCK else host.block
        needed = {part: regions.needed(uses, part) for part in (ROW, LATER_ROW, STRIP) if is_member}
        if func.place is Place.STRIP:
            needed[ROW] = needed[LATER_ROW] = needed[STRIP]
        for body in producer.bodies():
            reductions = {r: regions.reductions[r] for r in body.reductions}
            fixed = {
                v for d, v in body.pure.items() if func.fixed[d]
            } | regions.fixed_reductions & reductions.keys()
            is_free = func.place is not Place.KEPT and function not in self._survey.hosts
            is_free &= not has_own_loops(function.stages[body.stage]) and bool(body.writes)
            stage = Stage(
                func, body, {v: func.region[d] for d, v in body.pure.items()} | reductions, fixed, is_free
            )
            stage.parts = {
                part: {v: region[d] for d, v in body.pure.items()} | reductions
                for part, region in needed.items()
            }
            func.stages.append(stage)
            self._choose_lanes(stage, f"{key}.{body.stage}")
            # What a strip's member reads is needed before any row, and a block's inside the block.
            if is_member:
                stage.group = func.host if func.place is Place.ROW else None
            elif is_free:
                stage.group = self._group(stage, f"{key}.{body.stage}")
            regions.note_stage(stage)
        if function.extern:
            self._note_extern_inputs(func)

    def _note_extern_inputs(self, func: Func) -> None:
        """What the C function reads is not known, so it is taken to be like what it writes."""
        for source in func.producer.sources():
            spans = [*func.region, *[(0, 0)] * source.rank][: source.rank]
            box = {index.coordinate("unknown"): span for span in spans}
            body = source.stages[0] if isinstance(source, Producer) and source.stages else None
            if body is not None:
                self._regions.uses.setdefault(source, {})[
                    Use(Stage(func, body, box, set(), False), tuple(box))
                ] = None

    def _contiguous_reduction(self, func: Func, body: StageBody) -> Variable | None:
        """A long one along which the terms lie in memory, while the Func's own rows run across them."""
        inner = next(iter(body.reductions), None)
        if inner is None or extent(self._regions.reductions[inner]) < _LONG_REDUCTION // 2:
            return None
        if any(inner in x.free for write in body.writes for x in write.site):
            return None
        lane = None if func.lane_dimension is None else body.pure.get(func.lane_dimension)
        sites = [
            (s, call.args) for s, calls in body.reads.items() for call in calls if s is not func.producer
        ]
        is_crossed = lane is None or all(step_of(*site, lane) != 1 for site in sites)
        return inner if is_crossed and any(step_of(*site, inner) == 1 for site in sites) else None

    def wants_lanes_along_reduction(self, func: Func) -> bool:
        return self._machine.isa is not None and any(
            self._contiguous_reduction(func, body) and self._may_reorder(func, body)
            for body in func.producer.stages
        )

    def _may_reorder(self, func: Func, body: StageBody) -> bool:
        """Whether the terms of its reduction may be taken in another order."""
        editor = StageEditor(func.producer.function, body.stage, body.definition)
        monoid = (
            editor.monoid() if body.reductions and not body.effects and editor.ordered_reductions() else None
        )
        if monoid is None or len(monoid.contests) > 1 or find(body.definition.expressions(), op.UNDEF):
            return False
        rounds = any(
            v.type.is_float and v.op not in (op.MIN, op.MAX, op.SELECT) for v in body.definition.values
        )
        is_strict = self._survey.target.has_feature(TargetFeature.StrictFloat)
        return self._reassociate or not (
            rounds or (is_strict and any(v.type.is_float for v in body.definition.values))
        )

    def _choose_lanes(self, stage: Stage, key: str) -> None:
        body, func, box, machine = stage.body, stage.func, stage.box, self._machine
        channels = [v for v in body.pure.values() if v in stage.fixed and 1 < extent(box[v]) <= FEW]
        # Stores that are interleaved make whole vectors only together.
        most_interleaved = _LEAST_LANES - 1 if body.pure.get(0) in stage.fixed else FEW
        if (
            func.producer.buffers
            and func.lane_dimension
            and 0 in body.pure
            and 1 < extent(func.region[0]) <= most_interleaved
        ):
            channels = [*dict.fromkeys([body.pure[0], *channels])]
        stage.channels = (
            channels[: 1 + (points(box[v] for v in channels[:2]) <= FEW)] if stage.is_free else []
        )
        lane = None if func.lane_dimension is None else body.pure.get(func.lane_dimension)
        written = [x for write in body.writes for x in write.site]
        if inner := self._contiguous_reduction(func, body):
            stage.factors_lanes = stage.is_free and self._may_reorder(func, body)
            lane = inner if stage.factors_lanes else None
        if lane and any(slope(x, lane) is None for x in written):
            lane = None
        values = widths(body)
        narrowest, widest = (pick((bits for _, bits in values), default=32) for pick in (min, max))
        narrowest = min(narrowest, self._survey.narrowest[func.producer]) if widest <= 16 else narrowest
        # Whole registers of channels are the cheapest to shuffle, unless the values are floats.
        is_shuffled = (
            stage.channels and func.lane_dimension and not any(node.type.is_float for node, _ in values)
        )
        # A total takes in a whole register of narrow terms at a time.
        is_total = stage.factors_lanes and len(func.producer.dtypes) == 1
        widest = narrowest if is_shuffled or is_total else widest
        lanes = min(
            (
                machine.lanes(node.type, max(narrowest, widest // 2))
                for node, _ in values
                if node.type.is_float or node.type.is_integer
            ),
            default=1,
        )
        most = _floor_power(extent((stage.parts.get(ROW) or box)[lane])) if lane else 0
        if lane is None or lanes == 1 or most < FEW:
            stage.lane, stage.factors_lanes = lane if lane in body.pure.values() else None, False
            return
        # Each step of a scan or a reduction waits for the last, so two vectors go side by side.
        is_chained = stage.factors_lanes and narrowest == widest and not is_total
        lanes *= 1 + (is_chained or any(not x.free.isdisjoint(body.reductions) for x in written))
        options = [n for n in (lanes // 2, lanes, lanes * 2) if FEW <= n <= most] or [most]
        stage.lane = lane
        stage.lanes = (
            self._choices.pick(f"{key} lanes", max(min(lanes, most), FEW), options)
            if stage.is_free
            else lanes
        )

    def _group(self, stage: Stage, key: str) -> Group:
        body, box, machine, pick = stage.body, stage.box, self._machine, self._choices.pick
        outer = [v for v in body.pure.values() if v is not stage.lane and v not in stage.channels]
        enough, counts = 4 * machine.threads, {v: extent(box[v]) for v in outer}
        long = [v for v in outer if counts[v] >= max(enough, 16)] or sorted(outer, key=counts.__getitem__)
        row = long[-1] if long else None
        cycles = stage.count * (arithmetic(body, machine, stage.lane) + 0.05)
        may_grow = bool(body.reads or stage.func.producer.buffers) and not stage.fixed >= box.keys()
        is_parallel = machine.threads > 1 and (cycles > _LEAST_SHARED_CYCLES or may_grow)
        across = extent(box[stage.lane]) if stage.lane and stage.lane in body.pure.values() else 0
        is_factored, terms = False, points(box[r] for r in body.reductions)
        if (row is None or extent(box[row]) < enough) and terms > max(
            _LONG_REDUCTION, points(stage.func.region) / 8
        ):
            bands = [r for r in body.reductions if extent(box[r]) >= enough]
            if bands and across <= 4096 and not self._tile and self._may_reorder(stage.func, body):
                row, is_factored = bands[-1], is_parallel and stage.count > 1 << 15
                is_parallel = is_factored
        count = extent(box[row]) if row else 0
        strip, tile = 1, self._tile if across > self._tile or stage.lane not in stage.fixed else 0
        if row is not None:
            # A row of a one-dimensional reduction is a single term.
            longest = 32 if stage.count // max(count, 1) >= 64 else 8192
            strips = machine.threads * math.ceil(count / machine.threads / longest)
            strip = max(math.ceil(count / strips) if is_parallel and count else count, 1)
        if is_parallel and not is_factored and count < machine.threads * 2 and across:
            tile = tile or min(max(_floor_power(across / enough), 4 * stage.lanes), 8192)
        elif is_parallel and row is not None:
            strip = pick(
                f"{key} strip",
                strip,
                [n for n in (strip // 4, strip // 2, strip, strip * 2, strip * 4) if 0 < n <= max(count, 1)],
            )
        if across >= 1024 and not is_factored and not tile:
            tile = pick(f"{key} tile", 0, [0, 256, 512, 1024])
        group = Group(
            stage,
            row,
            strip,
            tile if across else 0,
            is_parallel and (row is not None or bool(tile)),
            is_factored,
        )
        if (
            row in body.pure.values()
            and len(outer) == 1
            and body.stage == 0
            and stage.lanes > 1
            and count >= 8
        ):
            self._may_unroll[group] = key
        group.block = (
            self._reused_block(stage, [(body, {})], key)
            if is_elementwise(stage.func.producer, body) and not is_factored
            else None
        )
        for part, offset, rows in (
            (ROW, 0, 1),
            (LATER_ROW, max(min(count // 4, 8), 1), 1),
            (STRIP, 0, min(strip, count)),
        ):
            stage.parts[part] = dict(box)
            if row is not None:
                first = box[row][0] + (count - rows) // 2 + offset
                stage.parts[part][row] = first, first + rows - 1
            if group.tile and stage.lane:
                first = box[stage.lane][0] + max(across - group.tile, 0) // 2
                stage.parts[part][stage.lane] = first, first + min(group.tile, across) - 1
        return group

    def unroll_rows(self) -> None:
        """Two rows of a tall stencil share most of their loads. This waits until inlining is decided."""
        is_roomy = self._machine.registers >= 32 and self._machine.thrift == 1
        for group, key in self._may_unroll.items():
            heights = [1]
            for uses in self._regions.uses.values():
                own = [use for use in uses if use.stage is group.anchor]
                spans = zip(
                    self._regions.needed(own, ROW), zip(*(use.site for use in own), strict=True), strict=True
                )
                heights += [
                    extent(s) for s, xs in spans if all(slope(x, group.row) == 1 for x in xs if group.row)
                ]
            is_tall = _TALL_STENCIL <= max(heights) < 32 and not group.anchor.channels
            group.unrolled_rows = self._choices.pick(
                f"{key} rows", 2 if is_roomy and is_tall else 1, [1, 2, 4]
            )

    def _reused_block(
        self, stage: Stage, bodies: list[tuple[StageBody, dict[Variable, Variable]]], key: str
    ) -> Block | None:
        """For a reduction in which one factor is shared along the lanes and another across a second variable.

        Each body comes with its own name for each of the stage's variables.
        """
        lane = stage.lane
        if lane is None or lane not in stage.body.pure.values() or stage.lanes == 1 or stage.channels:
            return None
        for body, own in bodies:
            if points(self._regions.reductions[r] for r in body.reductions) < _LONG_REDUCTION // 4 or (
                own and lane not in own
            ):
                continue
            frees = [
                call.free
                for calls in body.reads.values()
                for call in calls
                if not call.free.isdisjoint(body.reductions)
            ]
            along = own.get(lane, lane)
            for second in (
                v
                for v in stage.body.pure.values()
                if v is not lane and extent(stage.box[v]) >= FEW and (v in own or not own)
            ):
                other = own.get(second, second)
                if any(along in f and other not in f for f in frees) and any(
                    other in f and along not in f for f in frees
                ):
                    lanes = self._machine.lanes(body.writes[0].value.type)
                    vectors = max(extent(stage.box[lane]) // lanes, 1)
                    count = next(
                        n
                        for n in (4, 3, 2, 1)
                        if n <= vectors
                        and (vectors % n == 0 or vectors > 8)
                        and n * 4 < self._machine.registers
                    )
                    most = (self._machine.registers - count - 2) // count
                    rows = min(most, 8 if count < 4 else 6, extent(stage.box[second]))
                    if key:
                        rows = self._choices.pick(
                            f"{key} block", rows, [n for n in (2, 4, 5, 6, 8) if n <= most]
                        )
                    return Block(lanes, count * lanes, second, rows) if lanes > 1 else None
        return None

    def block_for(self, func: Func, uses: list[Use], key: str = "") -> Block | None:
        """If it is such a reduction, and the one stage that reads it can be blocked to match."""
        use, producer = uses[0], func.producer
        group, site = use.stage.group, [index.split_offset(x)[0] for x in use.site]
        if (
            len(uses) > 1
            or use.reductions
            or group is None
            or group.anchor is not use.stage
            or use.stage.body.stage
        ):
            return None
        is_plain = len(set(site)) == len(site) and all(x in use.stage.box for x in site)
        if (
            not is_plain
            or group.block
            or group.members[: -1 if key else None]
            or not all(is_elementwise(producer, body) for body in producer.stages)
        ):
            return None
        bodies = [
            (b, {x: b.pure[d] for d, x in enumerate(site) if isinstance(x, Variable)})
            for b in producer.stages[1:]
        ]
        if block := self._reused_block(use.stage, bodies, key):
            block.dimensions = [site.index(v) for v in (use.stage.lane, block.second) if v]
        return block

    def turn_transposed_reads(self, funcs: list[Func]) -> None:
        """Where an array is read across its rows, a square is loaded along them and turned in registers."""
        stored: set[Source] = {func.producer for func in funcs if func.place is not Place.INLINE}
        rows = {func.host for func in funcs if func.place is Place.ROW}
        for source, uses in self._regions.uses.items():
            is_stored = not isinstance(source, Producer) or source in stored or source.function.made_by
            for use in uses if is_stored and source.rank >= 2 else ():
                stage, group = use.stage, use.stage.group
                if (
                    not (group and group.anchor is stage and group.row and stage.lane and use.reader)
                    or group in rows
                ):
                    continue
                others = [other for other in uses if other.reader is use.reader]
                is_direct = source in (
                    c.value[0] for b in use.reader.stages for c in find(b.expressions(), op.CALL)
                )
                is_single = (
                    all(other.stage is stage for other in others) and len(others) == 1 and not use.reductions
                )
                is_plain = stage.lanes > 1 and not stage.channels and not stage.body.stage
                if (
                    is_across(use.site, stage.lane, group.row)
                    and is_direct
                    and is_single
                    and is_plain
                    and (group.block is None or group.block.turned)
                ):
                    size = 16 if element_bits(source) == 8 else 8
                    group.block = group.block or Block(size, size, group.row, size)
                    group.block.turned.append((source, use.reader))
