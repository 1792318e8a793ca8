"""Plans for a GPU: each stage at the root is a kernel, and its producers are inline, shared or in registers.

A Group's `tile` and `strip` are its threads along the lanes and the rows. A member at Place.STRIP is computed
for each block in shared memory, and one at Place.BLOCK for each thread in registers.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..analysis.intervals import Box, Interval, Intervals, hull
from ..analysis.prove import most_elements
from ..ir import index, op
from ..ir.node import Variable
from ..ir.traverse import find
from ..lower.graph import Producer, StageBody
from ..lower.tracing import Tracer
from ..program.devices import gpu_api
from ..program.directives import StageEditor
from ..target import DeviceAPI
from .machine import Machine
from .plan import FEW, Block, Choices, Func, Group, Place, Stage, Use, extent, points
from .planner import Planner
from .shapes import Shapes, is_across, is_elementwise
from .survey import Survey, element_bits, has_own_loops, slope, step_of

# In the Machine's cycles, for one thread. A GPU does some ten operations in the time that it moves a byte.
_BYTE, _LAUNCH, _BARRIER = 4, 2e7, 4
WARP = 32
_MOST_SHARED_BYTES = 24 << 10  # OpenCL promises 32 KiB.
_BUSY_THREADS = 1 << 16  # Fewer leave a large GPU idle.
_LONG_REDUCTION, _MOST_SERIAL_POINTS = 32, 4096


@dataclass(eq=False)
class Share:
    """How many values along the lanes and the rows each thread computes of a member."""

    lane: int | None
    row: int | None
    columns: int
    rows: int


class GpuShapes(Shapes):
    """A stage with no group, and that is no member's, stays on the host."""

    def __init__(self, survey: Survey, *rest: Any) -> None:
        super().__init__(survey, *rest)
        self.boxes: dict[Stage, Box] = {}  # what one block runs over, in terms of its first point
        self.shares: dict[Func, Share] = {}
        self.shared_bytes: dict[Group, int] = {}
        self.atomic: set[Stage] = set()
        self._most_threads = 512 if gpu_api(survey.target) is DeviceAPI.CUDA else 256
        self._needs_host = cache(self._cannot_move)

    def _cannot_move(self, producer: Producer) -> bool:
        """Whether it, or anything that may be computed in its loops, does what only the host can."""
        function, tracer = producer.function, Tracer(self._survey.target)
        roots = [node for body in producer.bodies() for node in (*body.expressions(), *body.effects)]
        calls_c = any(not call.value.name.startswith("tp_") for call in find(roots, op.EXTERN))
        has_handles = any(v.type.kind == "handle" for node in roots for v in node.free)
        if calls_c or has_handles or find(roots, op.PRINT) or function.extern or tracer.traces_any(producer):
            return True
        for source in producer.sources():
            if tracer.traces_any(source):
                return True
            if isinstance(source, Producer) and source is not producer and not source.buffers:
                own = source.function
                is_outside = own.schedule.compute.level.is_root or own.extern
                is_arranged = (
                    any(map(has_own_loops, own.stages)) or own.schedule.debug_file or own.schedule.memoized
                )
                if not is_outside and (is_arranged or self._needs_host(source)):
                    return True
        return False

    def wants_lanes_along_reduction(self, func: Func) -> bool:
        return False

    def turn_transposed_reads(self, funcs: list[Func]) -> None:
        """A square tile keeps both directions in cache."""

    def unroll_rows(self) -> None:
        """Only a block in registers has several rows to a thread."""

    def give_loops(self, func: Func, uses: list[Use], key: str) -> None:
        producer, function, regions = func.producer, func.producer.function, self._regions
        host = uses[0].stage.group if func.place in (Place.STRIP, Place.BLOCK) else None
        region = self.block_region(uses) if host and func.place is Place.STRIP else None
        if host:
            func.host = host
            host.block = self.block_for(func, uses) if func.place is Place.BLOCK else host.block
            host.anchor.lanes = host.block.lanes if host.block else host.anchor.lanes
            host.members.append(func)
        if host and region:
            self._share(func, host, region)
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
            func.stages.append(stage)
            if host and region:
                stage.group, self.boxes[stage] = host, {v: region[d] for d, v in body.pure.items()}
            elif is_free and not host and not self._needs_host(producer):
                stage.group = self._kernel(stage, f"{key}.{body.stage}")
            regions.note_stage(stage)
        if function.extern:
            self._note_extern_inputs(func)

    def _kernel(self, stage: Stage, key: str) -> Group | None:
        body, box = stage.body, stage.box
        editor = StageEditor(stage.func.producer.function, body.stage, body.definition)
        ordered = editor.ordered_reductions()
        free = [*body.pure.values(), *(r for i, r in enumerate(body.reductions) if i not in ordered)]
        width = points(box[v] for v in free)
        is_deep = bool(ordered) and stage.count > _MOST_SERIAL_POINTS >= width
        if is_deep and self._may_reorder(stage.func, body) and self._spreads_reduction(stage, editor):
            return Group(stage, None, 1, 8 * WARP, True, is_factored=stage not in self.atomic)
        stage.channels = [v for v in body.pure.values() if v in stage.fixed and 1 < extent(box[v]) <= FEW][:1]
        wide = [v for v in free if v not in stage.channels]
        long = [v for v in wide if extent(box[v]) > FEW] or [
            v for v in wide if extent(box[v]) > 1 or v not in stage.fixed
        ]
        if not long:
            return Group(stage, None, 1, 0, False) if stage.count <= _MOST_SERIAL_POINTS else None
        stage.lane, row = long[0], next(iter(long[1:]), None)
        sites = [(source, call.args) for source, calls in body.reads.items() for call in calls]
        is_turned = row is not None and any(is_across(site, stage.lane, row) for _, site in sites)
        usual = 1
        if stage.lane is body.pure.get(0) or (stage.channels and stage.lane is body.pure.get(1)):
            is_dense = all(step_of(*site, stage.lane) is not None for site in sites)
            most = 128 // max(element_bits(stage.func.producer), 16) // (2 if stage.channels else 1)
            is_large = extent(box[stage.lane]) >= WARP * most and width >= _BUSY_THREADS * most
            usual = 1 << max(most, 1).bit_length() - 1 if is_dense and is_large and not body.reductions else 1
        stage.lanes = self._choices.pick(
            f"{key} lanes", usual, [1, 2, 4, 8] if stage.lane in body.pure.values() else [1]
        )
        shapes = (
            [(256, 1), (128, 1), (64, 1)]
            if row is None
            else [(WARP, 8), (WARP, 4), (16, 16), (16, 8), (64, 4)]
        )
        best = (
            2 * (width < _BUSY_THREADS)
            if row is None
            else 2
            if is_turned or extent(box[stage.lane]) <= 16
            else 0
        )
        columns, rows = shapes[self._choices.pick(f"{key} tile", best, [*range(len(shapes))])]
        spans = {stage.lane: columns * stage.lanes} | ({row: rows} if row else {})
        self.boxes[stage] = {
            v: (v, index.shifted(v, spans.get(v, 1) - 1)) for v in free if v not in stage.channels
        }
        return Group(stage, row, rows, columns, True)

    def _spreads_reduction(self, stage: Stage, editor: StageEditor) -> bool:
        """A scatter is made atomic. Any other reduction keeps a partial result for each thread."""
        body, monoid = stage.body, editor.monoid()
        assert monoid is not None
        if all(x.free.isdisjoint(body.reductions) for write in body.writes for x in write.site):
            return monoid.commutative or bool(monoid.contests)
        if monoid.commutative and len(stage.func.producer.dtypes) == 1:
            self.atomic.add(stage)
        return stage in self.atomic

    def block_region(self, uses: list[Use]) -> list[Interval] | None:
        """What one block reads, if that has a size that no argument changes."""
        found = []
        for use in uses:
            if use.stage not in self.boxes or find(use.site, op.CALL):
                return None
            box = dict(self.boxes[use.stage])
            for variable in {*use.stage.box, *use.reductions} - box.keys():
                if variable not in use.stage.fixed | self._regions.fixed_reductions:
                    if any(variable in x.free for x in use.site):
                        return None
                    continue
                lo, hi = use.stage.box.get(variable) or self._regions.reductions[variable]
                box[variable] = index.number(lo), index.number(hi)
            found.append([*map(Intervals(box), use.site)])
        region = [hull([*ends]) for ends in zip(*found, strict=True)]
        return region if all(most_elements(*ends) is not None for ends in region) else None

    def _share(self, func: Func, host: Group, region: list[Interval]) -> None:
        """A block has as many threads as its largest member, so each takes enough to keep those few."""
        sizes = [most_elements(*ends) or 1 for ends in region]
        self.shared_bytes[host] = (
            self.shared_bytes.get(host, 0) + math.prod(sizes) * element_bits(func.producer) // 8
        )
        lane, row = [*(d for d, size in enumerate(sizes) if size > FEW), None, None][:2]
        across = host.tile + host.tile // 8
        columns = 1 if lane is None else max(-(-sizes[lane] // across), 1)
        down = self._most_threads // across if host.row else 1
        rows = 1 if row is None else -(-sizes[row] // min(max(down, 1), 2 * host.strip))
        self.shares[func] = Share(lane, row, columns, rows)

    def block_for(self, func: Func, uses: list[Use], key: str = "") -> Block | None:
        """A long reduction shares its loads among a few columns and rows of its one consumer."""
        producer, stage = func.producer, uses[0].stage
        group, lane = stage.group, stage.lane
        terms = sum(points(self._regions.reductions[r] for r in body.reductions) for body in producer.stages)
        if len(uses) > 1 or not group or group.anchor is not stage or group.members or uses[0].reductions:
            return None
        if (
            not lane
            or not group.row
            or stage.body.reductions
            or stage.channels
            or stage.count < 16 * _BUSY_THREADS // 4
        ):
            return None
        if terms < _LONG_REDUCTION or not all(is_elementwise(producer, body) for body in producer.stages):
            return None
        slopes = [(slope(x, lane), slope(x, group.row)) for x in uses[0].site]
        if sorted(slopes, key=lambda pair: pair != (0, 0))[-2:] not in ([(1, 0), (0, 1)], [(0, 1), (1, 0)]):
            return None
        if slopes.count((0, 0)) != len(slopes) - 2:
            return None
        return Block(4, 4, group.row, 4, [slopes.index((1, 0)), slopes.index((0, 1))])


class GpuPlanner(Planner):
    """Without `shares`, nothing is put in shared memory."""

    def __init__(self, survey: Survey, choices: Choices, reassociate: bool, shares: bool) -> None:
        self._shares = shares
        super().__init__(survey, Machine(None, 1, 255, 0, 0), choices, reassociate, 0, GpuShapes)

    @property
    def shapes(self) -> GpuShapes:
        assert isinstance(self._shapes, GpuShapes)
        return self._shapes

    def _each(self, func: Func) -> float:
        """The cycles for one element."""

        def terms(body: StageBody) -> int:
            return points(self.regions.reductions[r] for r in body.reductions)

        return sum(terms(body) * self._work(body, None).total for body in func.producer.stages)

    def _costs(self, func: Func, uses: list[Use]) -> dict[Place, float]:
        producer, costs, each = func.producer, dict[Place, float](), self._each(func)
        may_be_stored = self._may_be_stored(func, uses)
        if not may_be_stored or self._may_be_inline(func, uses):
            costs[Place.INLINE] = each * sum(map(self._evaluations, uses))
        if not may_be_stored:
            return costs
        reading = sum(map(self._evaluations, uses)) * self._machine.load(32, 1)
        moving = (1 + len(producer.stages)) * _BYTE * element_bits(producer) / 8
        costs[Place.ROOT] = points(func.region) * (each + moving) + reading + _LAUNCH * len(producer.stages)
        groups = {use.stage.group for use in uses}
        group = groups.pop() if len(groups) == 1 else None
        if group is None or any(dim.extent or dim.modulus for dim in producer.function.schedule.dims):
            return costs
        if self.shapes.block_for(func, uses):
            costs[Place.BLOCK] = min(costs.values()) / 2
        is_plain = all(is_elementwise(producer, body) for body in producer.stages) and not group.block
        region = self.shapes.block_region(uses) if self._shares and is_plain else None
        if region and group.anchor in self.shapes.boxes:
            size = math.prod(most_elements(*ends) or 1 for ends in region)
            box = self.shapes.boxes[group.anchor]
            blocks = math.prod(-(-extent(group.anchor.box[v]) // (most_elements(*box[v]) or 1)) for v in box)
            if (
                self.shapes.shared_bytes.get(group, 0) + size * element_bits(producer) // 8
                <= _MOST_SHARED_BYTES
            ):
                waiting = _BARRIER * group.tile * group.strip * len(producer.stages)
                costs[Place.STRIP] = blocks * (size * (each + 1) + waiting) + reading
        return costs

    def _evaluations(self, use: Use) -> float:
        stage = use.stage
        channels = points(stage.box[channel] for channel in stage.channels)
        return stage.count / max(channels, 1) * points(self.regions.reductions[r] for r in use.reductions)

    def _may_be_inline(self, func: Func, uses: list[Use]) -> bool:
        """A thread does a reduction of its own as well as a kernel would, if there are threads enough."""
        producer = func.producer
        if len(producer.stages) == 1:
            return super()._may_be_inline(func, uses)
        places = {(use.stage, tuple(x for x in use.site if not x.is_const)) for use in uses}
        is_once = len(places) == len({use.stage for use in uses})
        is_wide = points(func.region) > _MOST_SERIAL_POINTS or self._each(func) < _MOST_SERIAL_POINTS
        return is_once and is_wide and all(is_elementwise(producer, body) for body in producer.stages)


def free_reductions(stage: Stage) -> list[Variable]:
    """Those whose iterations are independent."""
    body = stage.body
    ordered = StageEditor(stage.func.producer.function, body.stage, body.definition).ordered_reductions()
    return [r for i, r in enumerate(body.reductions) if i not in ordered]
