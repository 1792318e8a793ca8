"""One stage's loops over a box: their bounds, their tails, and the box that remains inside each."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from ..analysis.intervals import Box, Interval, narrowed
from ..analysis.prove import at_most, slack, solve
from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import LoopKind
from ..ir.traverse import substitution
from ..ir.types import INDEX
from ..program.schedule import Axis, Fuse, Loop, Split, TailStrategy
from .graph import StageBody
from .memory import saturating_product

_FIXED = (LoopKind.VECTORIZED, LoopKind.UNROLLED)


class Surroundings(Protocol):
    observed: bool  # traces or prints show the order of evaluation, so it must be the schedule's own

    def factor(self, split: Split) -> Node: ...
    def most_elements(self, lo: Node, hi: Node) -> int | None: ...


@dataclass(eq=False)
class PlannedLoop:
    """`conditions` must hold for an iteration to do anything."""

    source: Loop
    variable: Variable
    lo: Node
    hi: Node
    most: int | None
    width: int
    conditions: list[Node] = field(default_factory=list)
    guarded: bool = False
    is_tile: bool = False


@dataclass
class _Span:
    lo: Node
    hi: Node
    is_whole: bool


class LoopPlan:
    """`is_level` says whether something else is attached to a loop, which must then stay as it is."""

    def __init__(
        self,
        body: StageBody,
        box: Box,
        around: Surroundings,
        is_level: Callable[[Loop], bool],
        is_on_gpu: bool,
    ) -> None:
        schedule = body.definition.schedule
        self.body, self._around, self._is_on_gpu = body, around, is_on_gpu
        self._steps = list(schedule.transforms)
        self._order = schedule.loops[::-1]
        self._merged: dict[Axis, tuple[int, bool]] = {}
        self._roots = {body.variables[v]: axis for v, axis in schedule.roots.items()}
        self._keep_one_vector_loop()
        if not around.observed and not is_on_gpu:
            self._merge_vector_split(is_level)
        self._ranges: dict[Axis, Interval] = {axis: box[v] for v, axis in self._roots.items()}
        self._shifted: set[Split] = set()
        self._inexact: set[Split] = set()
        self._find_ranges(any(map(is_level, self._order)))
        self.loops: list[PlannedLoop] = []
        self.conditions: list[Node] = []  # for the whole stage
        self._values: dict[Axis, Node] = {}
        self._make_loops()
        self.values = {v: self._values[axis] for v, axis in self._roots.items()}
        guards = [
            build.le(self._values[s.old], self._ranges[s.old][1]) for s in self._steps if s in self._inexact
        ]
        for guard in guards:
            self._attach(guard, restricts_loads=False)
        for condition in map(substitution(self.values), body.domain_conditions):
            self._attach(condition, restricts_loads=True)
        for loop in self.loops:
            trimmed = (
                around.most_elements(loop.lo, loop.hi) if loop.source.kind is not LoopKind.SERIAL else None
            )
            loop.most = loop.most if trimmed is None else min(trimmed, loop.most or trimmed)

    def _keep_one_vector_loop(self) -> None:
        """The innermost over pure variables, if there is one. The others are unrolled."""
        vectors = [i for i, loop in enumerate(self._order) if loop.kind is LoopKind.VECTORIZED]
        vectors.sort(key=lambda i: not self._order[i].axis.digits)
        for i in vectors[:-1]:
            self._order[i] = replace(self._order[i], kind=LoopKind.UNROLLED, location=None)

    def _split_into(self, inner: Axis) -> Split | None:
        return next((s for s in self._steps if isinstance(s, Split) and s.inner is inner), None)

    def _merge_vector_split(self, is_level: Callable[[Loop], bool]) -> None:
        """Undoes the split that made a vector loop, so that the back end may cover the whole row."""
        at = next((i for i, loop in enumerate(self._order) if loop.kind is LoopKind.VECTORIZED), None)
        split = None if at is None else self._split_into(self._order[at].axis)
        if at is None or split is None or not (factor := self._around.factor(split)).is_const:
            return
        undone, width, parts = [split], factor.value, [split.outer]
        again = next((s for s in self._steps if isinstance(s, Split) and s.old is split.outer), None)
        if again and (repeats := self._around.factor(again)).is_const:
            undone, width, parts = [split, again], width * repeats.value, [again.outer, again.inner]
        places = [i for part in parts for i, loop in enumerate(self._order[:at]) if loop.axis is part]
        if len(places) < len(parts) or places != sorted(places):
            return
        crossed = self._order[places[0] : at]
        if any(is_level(loop) or loop.kind is LoopKind.PARALLEL for loop in crossed):
            return
        if again and self._order[places[1]].kind is not LoopKind.UNROLLED:
            return
        # Lanes that move outward past a reduction keep its order only if they are independent of it.
        if split.old.digits and any(loop.axis.digits and loop.axis not in parts for loop in crossed):
            return
        vector, outermost = self._order[at], self._order[places[0]]
        if any(loop.axis not in parts for loop in crossed) and is_level(vector):
            return
        name = outermost.variable if vector.variable.owner else vector.variable
        merged = replace(vector, axis=split.old, variable=vector.variable if is_level(vector) else name)
        self._order = [
            merged if i == places[0] else loop
            for i, loop in enumerate(self._order)
            if i not in (*places[1:], at)
        ]
        self._steps = [step for step in self._steps if step not in undone]
        self._merged[split.old] = width, outermost.kind is LoopKind.UNROLLED

    def _find_ranges(self, has_levels: bool) -> None:
        for step in self._steps:
            if isinstance(step, Fuse):
                counts = [
                    index.maximum(index.extent(*self._ranges[a]), index.ZERO)
                    for a in (step.inner, step.outer)
                ]
                self._ranges[step.fused] = index.ZERO, index.shifted(saturating_product(*counts), -1)
                continue
            lo, hi = self._ranges[step.old]
            factor = self._around.factor(step)
            self._ranges[step.outer] = index.ZERO, index.div(index.sub(hi, lo), factor)
            self._ranges[step.inner] = index.ZERO, index.shifted(factor, -1)
            if index.mod(index.extent(lo, hi), factor) is not index.ZERO:
                self._inexact.add(step)
                if self._shifts_inwards(step, factor, has_levels):
                    self._shifted.add(step)

    def _shifts_inwards(self, split: Split, factor: Node, has_levels: bool) -> bool:
        if self.body.stage or split.tail not in (TailStrategy.Auto, TailStrategy.ShiftInwards):
            return False
        if self._around.observed:
            return True
        if self._is_on_gpu:  # A thread past the end costs nothing, but a whole vector is worth keeping.
            return any(loop.axis is split.inner and loop.kind in _FIXED for loop in self._order)
        # Repeating work pays only where it keeps a vector, an unrolled loop or a small tile whole.
        whole = any(
            loop.kind in _FIXED and set(loop.axis.roots) & set(split.old.roots) for loop in self._order
        )
        return whole or (has_levels and factor.hi <= 8)

    def _base(self, split: Split, outer: Node) -> Node:
        lo, hi = self._ranges[split.old]
        factor = self._around.factor(split)
        base = index.add(lo, index.mul(outer, factor))
        if split in self._shifted:
            base = index.clamp(base, lo, index.combine(((hi, 1), (factor, -1)), 1))
            for atom in index.decompose(base)[1]:
                atom.called(f"{split.old.roots[0].name}_start")
        return base

    def _fused_extent(self, fuse: Fuse) -> Node:
        return index.maximum(index.extent(*self._ranges[fuse.inner]), index.ONE)

    def _make_loops(self) -> None:
        owner, values = next(iter(self._roots)).owner if self._roots else "", self._values
        for loop in self._order:
            lo, hi = self._ranges[loop.axis]
            name = loop.variable.name
            if loop.variable.owner:
                name = loop.variable.owner + "i"
            elif loop.axis not in self._roots.values() and loop.variable in loop.axis.roots:
                name += "o"
            variable = Variable(name, INDEX, (lo.lo, max(lo.lo, hi.hi)), owner)
            values[loop.axis] = variable
            self.loops.append(PlannedLoop(loop, variable, lo, hi, self._around.most_elements(lo, hi), 0))
        for step in self._steps[::-1]:
            if isinstance(step, Split):
                values[step.old] = index.add(self._base(step, values[step.outer]), values[step.inner])
            else:
                fused, extent = values[step.fused], self._fused_extent(step)
                values[step.inner] = index.add(self._ranges[step.inner][0], index.mod(fused, extent))
                values[step.outer] = index.add(self._ranges[step.outer][0], index.div(fused, extent))
        for position, planned in enumerate(self.loops):
            planned.width, is_unrolled = self._merged.get(planned.source.axis, (planned.most or 0, False))
            planned.is_tile = planned.most is not None and (is_unrolled or planned.most <= planned.width)
            self._run_over_coordinate(position, planned)

    def _run_over_coordinate(self, position: int, planned: PlannedLoop) -> None:
        """Has the loop that completes a coordinate count in that coordinate, as a person would write it."""
        inner = {loop.variable for loop in self.loops[position + 1 :]}
        for root, axis in self._roots.items():
            parts = index.separate(self._values[axis], planned.variable)
            if parts and parts[0] == 1 and inner.isdisjoint(parts[1].free):
                planned.lo, planned.hi = index.add(planned.lo, parts[1]), index.add(planned.hi, parts[1])
                bounds = max(planned.lo.lo, root.lo), min(planned.hi.hi, root.hi + (planned.most or 1 << 32))
                variable = Variable(root.name, INDEX, (bounds[0], max(bounds)), root.owner)
                change = substitution({planned.variable: index.sub(variable, parts[1])})
                self._values.update({a: change(value) for a, value in self._values.items()})
                planned.variable = variable
                planned.hi.called(f"{root.name}_end")
                return

    def _attach(self, condition: Node, restricts_loads: bool) -> None:
        if condition is build.TRUE:
            return
        loop = next((loop for loop in self.loops[::-1] if loop.variable in condition.free), None)
        if loop is None:
            self.conditions.append(condition)
            return
        margin = slack(condition)
        limits = None if margin is None else solve(margin, loop.variable)
        # A GPU's thread keeps to its coordinate, which it would not if the loop's start moved.
        if limits is None or (loop.source.gpu_level and limits[0] is not None):
            loop.conditions.append(condition)
            return
        loop.guarded |= restricts_loads
        if limits[0] is not None and not at_most(limits[0], loop.lo):
            loop.lo = index.maximum(loop.lo, limits[0])
        if limits[1] is not None and not at_most(loop.hi, limits[1]):
            loop.hi = index.minimum(loop.hi, limits[1])

    def box(self, entered: int) -> tuple[dict[Variable, Interval], list[Node]]:
        """What remains inside the first `entered` loops, and conditions for there to be anything."""
        spans: dict[Axis, _Span] = {}
        for position, loop in enumerate(self.loops):
            axis, value = loop.source.axis, self._values[loop.source.axis]
            spans[axis] = (
                _Span(value, value, False) if position < entered else _Span(*self._ranges[axis], True)
            )
        conditions = []
        for step in self._steps[::-1]:
            if isinstance(step, Fuse):
                spans[step.inner], spans[step.outer] = self._unfuse(step, spans[step.fused])
                continue
            outer, inner = spans[step.outer], spans[step.inner]
            if outer.is_whole and inner.is_whole:
                spans[step.old] = _Span(*self._ranges[step.old], True)
                continue
            lo, hi = (
                index.add(self._base(step, outer.lo), inner.lo),
                index.add(self._base(step, outer.hi), inner.hi),
            )
            if step in self._inexact and lo is not hi:
                hi = index.minimum(hi, self._ranges[step.old][1])
            if step in self._inexact and not inner.is_whole:
                conditions.append(build.le(lo, self._ranges[step.old][1]))
            spans[step.old] = _Span(lo, hi, False)
        box = {v: (spans[axis].lo, spans[axis].hi) for v, axis in self._roots.items()}
        if not self.body.domain_conditions:
            return box, conditions
        result = narrowed(box, self.body.domain_condition)
        conditions += [build.le(*result[v]) for v in box if result[v] != box[v]]
        return {v: ends if ends[0] is ends[1] else result[v] for v, ends in box.items()}, conditions

    def _unfuse(self, fuse: Fuse, fused: _Span) -> tuple[_Span, _Span]:
        whole_inner = _Span(*self._ranges[fuse.inner], True)
        if fused.is_whole:
            return whole_inner, _Span(*self._ranges[fuse.outer], True)
        extent, first = self._fused_extent(fuse), self._ranges[fuse.outer][0]
        outer = _Span(
            index.add(first, index.div(fused.lo, extent)),
            index.add(first, index.div(fused.hi, extent)),
            False,
        )
        if fused.lo is not fused.hi:
            return whole_inner, outer
        inner = index.add(whole_inner.lo, index.mod(fused.lo, extent))
        return _Span(inner, inner, False), outer

    def nominal_range(self, loop: PlannedLoop) -> Interval:
        """The loop's range as the schedule has it, before tails and conditions trim it."""
        return self._ranges[loop.source.axis]
