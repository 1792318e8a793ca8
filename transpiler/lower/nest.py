"""Places each Func in its consumers' loops, consumer first, and refuses places that cannot work."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from ..errors import HalideError
from ..ir import build
from ..ir.node import Variable
from ..ir.stmt import LoopKind
from ..program.function import Function
from ..program.schedule import AROUND_REDUCTION, OUTERMOST, Fusion, Level, Loop, Placed
from .graph import Producer, StageBody
from .inline import Inliner
from .kernels import check_nesting
from .loops import LoopPlan
from .regions import Regions, reads_if
from .scopes import Instance, Realization, Scope
from .storage import lay_out
from .value_ranges import narrow_storage
from .windows import Windows

MAX_LOOP_DEPTH = 200


def _loop_named(body: StageBody, level: Level) -> Loop | None:
    schedule = body.definition.schedule
    if level.variable is AROUND_REDUCTION and level.stage == body.stage:
        outside = takewhile(
            lambda loop: not loop.axis.digits and loop.kind is not LoopKind.VECTORIZED, schedule.loops[::-1]
        )
        return [None, *outside][-1]
    position = schedule.find(level.variable) if level.variable and level.stage in (-1, body.stage) else None
    return None if position is None else schedule.loops[position]


def level_scope(instance: Instance, level: Level) -> Scope | None:
    """The instance's scope that the level names."""
    if instance.realization.producer.function is not level.function:
        return None
    if level.variable is OUTERMOST:
        return (
            instance.scopes[0] if instance.body is None or level.stage in (-1, instance.body.stage) else None
        )
    loop = _loop_named(instance.body, level) if instance.body else None
    if level.variable is AROUND_REDUCTION and loop is None:
        return level_scope(instance, replace(level, variable=OUTERMOST))
    return next(
        (s for s in instance.scopes if loop and s.loop and s.loop.source.variable is loop.variable), None
    )


def _describe(level: Level) -> str:
    return f"{level.function}, {level.variable!r}"


class Nest:
    def __init__(self, inliner: Inliner, observed: bool) -> None:
        self.regions = Regions(inliner, observed)
        self.root = self.regions.root
        self._inliner = inliner
        self._windows = Windows(self.regions)
        self._levels: defaultdict[Function | None, list[Level]] = defaultdict(list)
        self.realizations: list[Realization] = []
        self.producers = self._live(list(inliner.producers.values()))
        self._unread = set(inliner.producers) - {producer.function for producer in self.producers}
        for producer in self.producers:
            self._note_levels(producer)
        for producer in self.producers[::-1]:
            self._place(producer)

    @staticmethod
    def _live(producers: list[Producer]) -> list[Producer]:
        """Simplification may have removed every read of a Func."""
        live = {producer for producer in producers if producer.buffers}
        for producer in producers[::-1]:
            if producer in live:
                live.update(source for source in producer.sources() if isinstance(source, Producer))
        return [producer for producer in producers if producer in live]

    def _note_levels(self, producer: Producer) -> None:
        function = producer.function
        placed = (function.schedule.compute, function.schedule.store, function.schedule.hoist)
        levels = [p.level for p in placed if p]
        for body in producer.bodies():
            schedule = body.definition.schedule
            levels += [
                Level(function, v, body.stage) for p in schedule.prefetches for v in (p.at, p.ahead_in)
            ]
            if schedule.offloaded:
                levels.append(Level(function, schedule.offloaded.level.variable, body.stage))
            if fusion := schedule.fusion:
                levels += [fusion.level, Level(function, fusion.level.variable, body.stage)]
        for level in levels:
            self._levels[level.function].append(level)

    def _place(self, producer: Producer) -> None:
        regions, schedule = self.regions, producer.function.schedule
        users = regions.users[producer]
        sites: dict[Scope, list[Instance]] = {}
        if producer.buffers:
            self._refuse_placed_output(producer)
        if (
            producer.buffers
            or schedule.compute.level.is_root
            or (producer.function.extern and schedule.compute.level.is_inline)
        ):
            sites[self.root] = users
        else:
            for user in users:
                inline = schedule.compute.level.is_inline
                scope = (
                    user.innermost
                    if inline
                    else self._enclosing(producer, "compute_at", schedule.compute, user.innermost)
                )
                sites.setdefault(scope, []).append(user)
        regions.sites[producer] = list(sites)
        regions.region(producer, self.root)
        is_private = not producer.buffers and not schedule.debug_file and all(user.body for user in users)
        if is_private and not any(body.definition.schedule.atomic for body in producer.bodies()):
            narrow_storage(producer)
        for scope, site_users in sites.items():
            self._realize(producer, scope, site_users)

    @staticmethod
    def _refuse_placed_output(producer: Producer) -> None:
        schedule = producer.function.schedule
        for placed in (schedule.compute, schedule.store):
            if placed and placed.level.function is not None:
                raise HalideError(
                    f"Func {producer.name} is an output, so it cannot be at {_describe(placed.level)}.",
                    "drop the directive: an output is computed at the root, into the caller's buffer.",
                    placed.location,
                )

    def _enclosing(self, producer: Producer, directive: str, placed: Placed, inner: Scope) -> Scope:
        level = placed.level
        if level.is_root:
            return self.root
        for scope in inner.outward():
            if scope.owner and level_scope(scope.owner, level) is scope:
                return scope
        raise HalideError(
            f"{producer.name}.{directive}({_describe(level)}): "
            + self._why_not(producer, directive, level, inner),
            self._fix(directive, inner),
            placed.location,
        )

    def _why_not(self, producer: Producer, directive: str, level: Level, inner: Scope) -> str:
        host = self._inliner.producers.get(level.function) if level.function else None
        if level.function not in self._inliner.functions:
            return f"{level.function} is not part of this pipeline."
        if host is None:
            return f"{level.function} is computed inline, so it has no loops."
        if level.variable is not OUTERMOST and not any(_loop_named(body, level) for body in host.bodies()):
            return f"{level.function} has no loop over {level.variable!r}."
        if directive != "compute_at":
            return f"{producer.name} is computed outside that loop."
        user = inner.owner.realization.producer.name if inner.owner else "a Func"
        return f"{user} uses {producer.name} outside that loop."

    @staticmethod
    def _fix(directive: str, inner: Scope) -> str:
        loops = [
            f"({s.owner.realization.producer.name}, {s.loop.source.variable!r})"
            for s in inner.outward()
            if s.owner and s.loop
        ]
        return (
            f"use {directive.replace('_at', '')}_root()"
            + f", or one of these loops: {', '.join(loops)}" * bool(loops)
            + "."
        )

    def _realize(self, producer: Producer, scope: Scope, users: list[Instance]) -> None:
        regions, schedule = self.regions, producer.function.schedule
        if scope is self.root:
            needed = regions.region(producer, scope)
        else:
            required = regions.required(producer, scope, users, exact_reads=schedule.compute.level.is_inline)
            needed = regions.adjusted(producer, required, scope)
        store = scope
        if schedule.store and not schedule.store.level.is_inline and not producer.buffers:
            store = self._enclosing(producer, "store_at", schedule.store, scope)
        if schedule.hoist and not schedule.hoist.level.is_inline:
            self._enclosing(producer, "hoist_storage", schedule.hoist, store)
        wanted = [
            build.TRUE if user.scopes[0].encloses(scope) else reads_if(user, producer) for user in users
        ]
        runs_if = build.TRUE if producer.buffers else build.any_of(wanted)
        realization = Realization(producer, scope, users, needed, list(needed), store, scope, runs_if)
        scope.computed.append(realization)
        self.realizations.append(realization)
        for user in users:
            user.sources[producer] = realization
        if producer.buffers:
            realization.layouts = [buffer.layout for buffer in producer.buffers]
        else:
            self._windows.slide(realization)
            lay_out(realization, regions)
        boxes, _ = regions.stage_boxes(producer, realization.region)
        for body in producer.bodies() if producer.stages else [None]:
            instance = Instance(realization, body, sources={producer: realization})
            realization.instances.append(instance)
            if body is not None:
                is_level, is_on_gpu = self._is_level(producer, body), body.definition.schedule.uses_gpu
                instance.plan = LoopPlan(body, boxes[body], regions, is_level, is_on_gpu or scope.is_on_gpu)
                instance.fusion = self._live_fusion(producer, body.definition.schedule.fusion)
            self._add_scopes(instance)
            check_nesting(instance)
            for source in body.reads if body else producer.sources():
                if source is not producer:
                    regions.users[source].append(instance)

    def _live_fusion(self, producer: Producer, fusion: Fusion | None) -> Fusion | None:
        """Simplification may have removed every read of the other Func, even as that read was written."""
        other = fusion.level.function if fusion else None
        if fusion and other and other not in self._inliner.functions:
            warnings.warn(
                f"{fusion.location}: {producer.name} shares loops with {other.name}, which is unused.",
                stacklevel=1,
            )
            return None
        return None if other in self._unread else fusion

    def _is_level(self, producer: Producer, body: StageBody) -> Callable[[Loop], bool]:
        loops = [_loop_named(body, level) for level in self._levels[producer.function]]
        pinned: set[Variable] = {loop.variable for loop in loops if loop}
        return lambda loop: loop.variable in pinned

    def _add_scopes(self, instance: Instance) -> None:
        parent, producer = instance.realization.scope, instance.realization.producer
        for entered in range(len(instance.plan.loops) + 1 if instance.body else 1):
            parent = Scope(parent, instance, entered, parent.depth + 1)
            instance.scopes.append(parent)
            if loop := parent.loop:
                self._windows.note_loop(loop.variable, loop.lo, loop.hi)
                name = loop.source.variable.name
                if loop.source.kind is LoopKind.UNROLLED and loop.most is None and loop.source.location:
                    raise HalideError(
                        f"unroll: the loop {name} of {producer.name} has no constant bound on its extent.",
                        f"give a factor, as in unroll({name}, 4), or bound() the dimension.",
                        loop.source.location,
                    )
        if parent.depth > MAX_LOOP_DEPTH:
            raise HalideError(
                f"The loops of {producer.name} are nested more than {MAX_LOOP_DEPTH} deep.",
                "compute some Funcs at the root.",
                producer.function.schedule.compute.location,
            )
