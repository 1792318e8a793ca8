"""Turns the tree of scopes into statements over flat memory."""

from ..analysis.dependence import is_wavefront
from ..analysis.prove import Prover
from ..errors import HalideError
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Body,
    Comment,
    ErrorCode,
    For,
    Let,
    LoopKind,
    Offload,
    check,
    on_one_thread,
    rewrite,
    when,
)
from ..ir.traverse import find, substitution
from ..program.directives import StageEditor
from ..program.schedule import Level, LoopAlignStrategy
from ..target import TargetArch
from .assume import assuming
from .buffers import BufferArgument
from .caching import memoized, written_to_file
from .captions import Captions
from .externs import call_extern
from .fusion import Group, productions
from .graph import Source, StageBody
from .kernels import spread_of
from .layout import Layout
from .logging import log_production
from .loops import PlannedLoop
from .nest import Nest, level_scope
from .points import Points, flattener
from .prefetch import prefetches
from .profile import Profiler
from .scopes import Instance, Realization, Scope
from .tracing import Tracer


class Generator:
    def __init__(
        self,
        nest: Nest,
        tracer: Tracer,
        has_vectors: bool,
        profiler: Profiler | None,
        points: type[Points] = Points,
    ) -> None:
        self._platform, self._profiler = nest.regions.inliner.arguments.platform, profiler
        self._captions = None if self._platform.is_jit else Captions(nest.producers)
        self._has_vectors = has_vectors
        self._nest, self._tracer, self._regions = nest, tracer, nest.regions
        self._points = points(tracer, nest.regions.observed)
        self._stored: dict[Scope, list[Realization]] = {}
        for realization in nest.realizations:
            self._stored.setdefault(realization.declared_store, []).append(realization)
            if realization.store is not realization.scope:
                realization.store.declarations += realization.allocation
        self._at_root = {realization.producer: realization for realization in nest.root.computed}

    def root_layouts(self, source: Source) -> list[Layout]:
        return [source.layout] if isinstance(source, BufferArgument) else self._at_root[source].layouts

    def body(self) -> Body:
        # Bounds may read inputs and Funcs at the root, so those reads are flattened last.
        return rewrite(self._scope(self._nest.root, []), flattener(self.root_layouts))

    def _scope(self, scope: Scope, rest: Body) -> Body:
        declarations, before, after = self._contents(scope, declare_early=False)
        return when(self._condition(scope), [*declarations, *before, *rest, *after])

    @staticmethod
    def _condition(scope: Scope) -> Node:
        owner, loop = scope.owner, scope.loop
        if owner is None or owner.body is None:
            return build.TRUE
        own = loop.conditions if loop else owner.plan.conditions
        return build.all_of((*own, *(c for c in scope.conditions if not _is_implied(c, scope))))

    def _contents(self, scope: Scope, declare_early: bool) -> tuple[Body, Body, Body]:
        """A scope's declarations, and what it does before and after its inner loop."""
        declarations, before = list(scope.declarations), list(scope.actions)
        after: Body = []
        trace = self._tracer.event
        for realization in self._stored.get(scope, ()):
            if self._tracer.traces(realization.producer, "realizations"):
                region = (
                    realization.needed
                    if realization.scope is scope
                    else self._regions.touched(realization.producer, scope)
                )
                before += trace("Begin realization", realization.producer, region)
                after[:0] = trace("End realization", realization.producer, region)
        for together, groups in productions(scope):
            for realization in together:
                if realization.store is scope:
                    (declarations if declare_early else before).extend(realization.allocation)
                before += trace("Produce", realization.producer, realization.region)
            before += self._logged(together) if self._platform.logs and scope is self._nest.root else []
            production = self._production(together, groups)
            profiler = None if scope.is_on_gpu else self._profiler
            before += profiler.around(together[0], production) if profiler else production
            for realization in together:
                before += trace("End produce", realization.producer, realization.region)
                before += written_to_file(realization)
                if realization.users:
                    before += trace("Consume", realization.producer, realization.region)
                    after[:0] = trace("End consume", realization.producer, realization.region)
        if scope.owner and scope.owner.body:
            before += prefetches(scope, self._regions, self._is_on_dsp(scope))
        return declarations, before, after

    def _logged(self, together: list[Realization]) -> Body:
        body: Body = []
        for realization in together:
            inside = (
                other.producer.name
                for other in self._nest.realizations[::-1]
                if any(scope.owner in realization.instances for scope in other.scope.outward())
            )
            body += when(realization.runs_if, log_production(realization, list(dict.fromkeys(inside))))
        return body

    def _caption(self, instances: list[Instance]) -> Comment:
        stages = [(i.realization.producer, i.body) for i in instances]
        names = [producer.function.stage_name(stage.stage if stage else 0) for producer, stage in stages]
        captions = self._captions
        details = [line for p, stage in stages if stage and captions for line in captions(p, stage)]
        return Comment(", with ".join(names), tuple(details), stages[0][0].name)

    def _production(self, together: list[Realization], groups: list[Group]) -> Body:
        if len(together) > 1:
            return [stmt for shared, instances in groups for stmt in self._fused_group(shared, instances)]
        [realization] = together
        producer = realization.producer
        instances = {instance.body: instance for instance in realization.instances}
        if producer.function.extern:
            instance = instances[None]
            call = call_extern(producer, realization.region, instance.layouts)
            body = [self._caption([instance]), *self._scope(instance.scopes[0], call)]
        else:
            body = [
                stmt
                for stage in producer.stages
                for stmt in self._stage(stage, instances, producer.function.stage_name(stage.stage))
            ]
        if producer.function.schedule.memoized:
            body = memoized(realization, body, self._nest.realizations.index(realization))
        return when(realization.runs_if, when(build.all_of(realization.conditions), body, guarded=False))

    def _stage(self, stage: StageBody, instances: dict[StageBody | None, Instance], name: str) -> Body:
        definition = stage.definition
        if definition.otherwise_fail is not None:
            text = f"No specialization of {name} applies: {definition.otherwise_fail}"
            body = check(build.FALSE, ErrorCode.specialize_fail, text, at=definition.location)
        elif stage.writes or stage.effects:
            instance = instances[stage]
            loops = self._scope(instance.scopes[0], self._loops(instance, 0))
            if definition.schedule.single_thread:
                loops = [
                    on_one_thread(loops, instance.realization.producer.name, definition.schedule.device_at)
                ]
            body = [self._caption([instance]), *self._placed(instance.scopes[0], loops)]
        else:
            body = []
        for condition, branch in stage.branches[::-1]:
            taken = assuming(self._stage(branch, instances, name), condition)
            body = when(condition, taken, assuming(body, build.logical_not(condition)))
        return body

    def _loops(self, instance: Instance, entered: int) -> Body:
        """What is inside the first `entered` loops, apart from the Funcs that are computed there."""
        if entered == len(instance.plan.loops):
            return self._points.body(instance, trace_stores=True)
        loop, scope = instance.plan.loops[entered], instance.scopes[entered + 1]
        plain: Body = [self._for(instance, loop, self._scope(scope, self._loops(instance, entered + 1)))]
        if loop.source.kind is LoopKind.VECTORIZED and scope is instance.innermost:
            plain = self._traced_vector(instance, loop, plain)
        return self._placed(scope, plain)

    def _placed(self, scope: Scope, body: Body) -> Body:
        """The statements that run the scope, on the DSP if a directive moves them there."""
        if not scope.owner or self._offloaded_scope(scope.owner) is not scope:
            return body
        if scope.parent and self._is_on_dsp(scope.parent):
            return body
        placed, caption = scope.owner.plan.body.definition.schedule.offloaded, self._caption([scope.owner])
        return [Offload([caption, *body], caption, placed.location if placed else None)]

    def _is_on_dsp(self, scope: Scope) -> bool:
        if not self._platform.has_dsp:
            return self._platform.target.arch is TargetArch.Hexagon
        return any(s.owner and _named_scope(s.owner) is s for s in scope.outward())

    def _shared_on_host(self, scope: Scope) -> PlannedLoop | None:
        """Each call copies whole arrays back, so two at once would undo each other's work."""
        outside = [] if scope.parent is None or self._is_on_dsp(scope.parent) else scope.parent.outward()
        return next(
            (
                s.loop
                for s in outside
                if s.loop and s.loop.source.kind in (LoopKind.PARALLEL, LoopKind.VECTORIZED)
            ),
            None,
        )

    def _offloaded_scope(self, instance: Instance) -> Scope | None:
        placed = instance.body.definition.schedule.offloaded if instance.body else None
        target, function = self._platform.target, instance.realization.producer.function
        if placed is None or target.arch is TargetArch.Hexagon:
            return None
        scope = _named_scope(instance)
        if not self._platform.has_dsp:
            problem, fix = f"the target {target} has no DSP", "add the feature hvx to it."
        elif scope is None:
            problem, fix = "a later directive changed the loop that it names", "call hexagon last."
        elif (shared := self._shared_on_host(scope)) is not None:
            problem = (
                f"it is inside the {shared.source.kind.value} loop {shared.source.variable.name} on the host"
            )
            fix = "offload that loop too."
        elif instance.fusion or any(
            len(together) > 1 and instance.realization in together
            for together, _ in productions(instance.realization.scope)
        ):
            problem, fix = "it shares loops with another stage", "drop compute_with."
        else:
            return scope
        raise HalideError(f"hexagon on {function.name}: {problem}.", fix, placed.location)

    def _for(self, instance: Instance, loop: PlannedLoop, body: Body) -> For:
        stage, source = instance.body, loop.source
        assert stage is not None
        kind = source.kind
        if (kind is LoopKind.VECTORIZED and self._regions.observed) or (
            kind is LoopKind.UNROLLED and loop.most is None
        ):
            kind = LoopKind.SERIAL
        schedule = stage.definition.schedule
        editor = StageEditor(instance.realization.producer.function, stage.stage, stage.definition)
        racing_allowed = schedule.allow_races and not schedule.atomic and kind is LoopKind.PARALLEL
        unobserved = not self._regions.observed and not self._holds_window(instance, loop)
        is_unasked = unobserved and self._suits_vectors(instance, loop)
        kind = LoopKind.VECTORIZED if is_unasked else kind
        independent = unobserved and (racing_allowed or not editor.is_ordered(source.axis))
        may_be_wavefront = unobserved and not independent and kind is LoopKind.VECTORIZED
        return For(
            loop.variable,
            loop.lo,
            loop.hi,
            body,
            kind,
            most=loop.most,
            width=0 if is_unasked else loop.width,
            is_tile=loop.is_tile and not is_unasked,
            is_unasked=is_unasked,
            independent=independent,
            is_wavefront=may_be_wavefront and _is_wavefront(instance, loop),
            commutes=schedule.atomic,
            repeatable=unobserved and stage.stage == 0,
            guarded=loop.guarded,
            partition=source.partition,
            location=source.location,
            spread=spread_of(instance, loop),
        )

    def _suits_vectors(self, instance: Instance, loop: PlannedLoop) -> bool:
        """Whether it is the innermost pure loop of a stage whose schedule says nothing of vectors."""
        loops = instance.plan.loops
        pure = [
            candidate
            for candidate in loops
            if not candidate.source.axis.digits and candidate.source.kind is not LoopKind.UNROLLED
        ]
        if not self._has_vectors or not pure or loop is not pure[-1] or loop.source.location:
            return False
        if instance.innermost.is_on_gpu:
            return False
        if instance.body is None or find((x for write in instance.body.writes for x in write.site), op.CALL):
            return False
        if any(
            scope.loop and scope.loop.source.kind is LoopKind.VECTORIZED
            for scope in instance.innermost.outward()
        ):
            return False
        inside = [r for scope in instance.scopes[loops.index(loop) + 1 :] for r in scope.computed]
        is_inline = [
            r.producer.function.schedule.compute.level.is_inline and not r.producer.buffers
            for r in (instance.realization, *inside)
        ]
        return not is_inline[0] and all(is_inline[1:])

    @staticmethod
    def _holds_window(instance: Instance, loop: PlannedLoop) -> bool:
        return any(scope.actions for scope in instance.scopes[instance.plan.loops.index(loop) + 1 :])

    def _traced_vector(self, instance: Instance, loop: PlannedLoop, plain: Body) -> Body:
        """A whole vector's stores are traced as one event."""
        stage, producer, scope = instance.body, instance.realization.producer, instance.innermost
        assert stage is not None
        if not self._tracer.traces(producer, "stores") or not loop.most or stage.stage or loop.conditions:
            return plain
        if any(write.condition is not build.TRUE for write in stage.writes):
            return plain
        body: Body = [
            self._for(instance, loop, self._scope(scope, self._points.body(instance, trace_stores=False)))
        ]
        at = substitution(instance.plan.values)
        lanes = [substitution({loop.variable: index.shifted(loop.lo, lane)}) for lane in range(loop.most)]
        for write in stage.writes:
            sites = [[lane(at(x)) for x in write.site] for lane in lanes]
            values = [instance.realization.layouts[write.element].load(site) for site in sites]
            body += self._tracer.access("Store", producer.name, write.element, sites, values)
        return when(build.le(index.number(loop.most), index.extent(loop.lo, loop.hi)), body, plain)

    def _fused_group(self, shared: int, instances: list[Instance]) -> Body:
        for instance in instances:
            self._offloaded_scope(instance)
        guards = [build.all_of((i.realization.runs_if, *i.realization.conditions)) for i in instances]
        return [self._caption(instances), *self._fused(instances, guards, shared, 0)]

    def _fused(self, instances: list[Instance], guards: list[Node], shared: int, entered: int) -> Body:
        """The inside of `entered` shared loops. A stage takes part only where its guard holds."""
        body: Body = []
        closing: Body = []
        guards = [
            build.all_of((g, self._condition(i.scopes[entered])))
            for i, g in zip(instances, guards, strict=True)
        ]
        for instance, guard in zip(instances, guards, strict=True):
            declarations, before, after = self._contents(instance.scopes[entered], declare_early=True)
            body += [
                *declarations,
                *when(guard, before + (self._loops(instance, entered) if entered == shared else [])),
            ]
            closing += when(guard, after)
        if entered == shared:
            return body + closing
        loops = [instance.plan.loops[entered] for instance in instances]
        shifts = [
            _alignment(instance, loop, loops[0]) for instance, loop in zip(instances, loops, strict=True)
        ]
        lo = index.minimum(*(index.sub(loop.lo, shift) for loop, shift in zip(loops, shifts, strict=True)))
        hi = index.maximum(*(index.sub(loop.hi, shift) for loop, shift in zip(loops, shifts, strict=True)))
        variable = Variable(
            loops[0].variable.name, loops[0].variable.type, (lo.lo, max(lo.lo, hi.hi)), "fused"
        )
        own: Body = []
        for i, (loop, shift) in enumerate(zip(loops, shifts, strict=True)):
            value = index.add(variable, shift)
            own.append(Let(loop.variable, value))
            inside = [build.le(loop.lo, value)] * (index.sub(loop.lo, shift) is not lo)
            inside += [build.le(value, loop.hi)] * (index.sub(loop.hi, shift) is not hi)
            guards[i] = build.all_of((guards[i], *inside))
        inner = self._fused(instances, guards, shared, entered + 1)
        inner = rewrite(inner, substitution({let.variable: let.value for let in own if isinstance(let, Let)}))
        parts = [self._for(instance, loop, []) for instance, loop in zip(instances, loops, strict=True)]
        most = self._regions.most_elements(lo, hi)
        kind = LoopKind.SERIAL if parts[0].kind is LoopKind.UNROLLED and most is None else parts[0].kind
        independent = all(part.independent for part in parts)
        fused = For(
            variable,
            lo,
            hi,
            inner,
            kind,
            most=most,
            width=parts[0].width,
            independent=independent,
            commutes=all(part.independent or part.commutes for part in parts),
            guarded=True,
            location=parts[0].location,
            spread=max(
                (part.spread for part in parts if part.spread), key=lambda s: s.axis or 0, default=None
            ),
        )
        return [*body, fused, *closing]


def _is_wavefront(instance: Instance, loop: PlannedLoop) -> bool:
    stage, at = instance.plan.body, substitution(instance.plan.values)
    written = {tuple(map(at, write.site)) for write in stage.writes}
    if len(written) != 1 or loop is not instance.plan.loops[-1]:
        return False
    read = [tuple(map(at, call.args)) for call in stage.reads.get(instance.realization.producer, ())]
    return is_wavefront(loop.variable, written.pop(), read)


def _named_scope(instance: Instance) -> Scope | None:
    """The one that `hexagon` names."""
    placed = instance.body.definition.schedule.offloaded if instance.body else None
    function = instance.realization.producer.function
    return level_scope(instance, Level(function, placed.level.variable)) if placed else None


def _alignment(instance: Instance, loop: PlannedLoop, leader: PlannedLoop) -> Node:
    """How far a stage's loop variable is ahead of the shared one."""
    fusion = instance.fusion
    options = fusion.alignments if fusion else {}
    named = [a for v, a in options.items() if v is not None and v.name == loop.source.variable.name]
    strategy = named[0] if named else options.get(None)
    if strategy is LoopAlignStrategy.AlignStart:
        return index.sub(loop.lo, leader.lo)
    return index.sub(loop.hi, leader.hi) if strategy is LoopAlignStrategy.AlignEnd else index.ZERO


def _is_implied(condition: Node, scope: Scope) -> bool:
    """Whether the bounds of the stage's loops so far already ensure the condition."""
    loops = scope.owner.plan.loops[: scope.entered] if scope.owner else []
    facts = [
        margin
        for loop in loops
        for margin in (index.sub(loop.variable, loop.lo), index.sub(loop.hi, loop.variable))
    ]
    return Prover(facts).simplifier()(condition) is build.TRUE
