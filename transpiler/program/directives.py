"""The directives that rearrange one stage's loops, and the checks that they keep its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..analysis.associativity import Monoid, find_monoid
from ..analysis.dependence import is_independent
from ..errors import HalideError, user_location
from ..ir import op
from ..ir.node import Node, Variable
from ..ir.stmt import GpuLevel, LoopKind, Partition
from ..ir.traverse import find
from ..ir.types import I32
from ..target import DeviceAPI
from . import revision
from .define import free_variables
from .devices import GPU_APIS
from .function import BUNDLE, Definition, Function, Specialization, calls_to
from .names import name_or_new
from .schedule import OUTERMOST, Axis, Fuse, Loop, Split, StageSchedule, TailStrategy

_DIRECTIVE_FOR = {
    LoopKind.PARALLEL: "parallel",
    LoopKind.VECTORIZED: "vectorize",
    LoopKind.UNROLLED: "unroll",
}

_AGAIN = "To schedule afresh, call reset_schedule() first."


def require_invariant(node: Node, what: str) -> None:
    """Refuses an expression that is not known before the pipeline's loops start."""
    funcs = [call.value[0] for call in find([node], op.CALL) if isinstance(call.value[0], Function)]
    if used := [variable.name for variable in free_variables([node])] + [func.name for func in funcs]:
        raise HalideError(
            f"{what} cannot depend on {used[0]}.", "use only constants, Params and the sizes of buffers."
        )


@dataclass
class StageEditor:
    function: Function
    stage: int
    definition: Definition

    @property
    def name(self) -> str:
        return self.function.stage_name(self.stage)

    def edit(self) -> StageSchedule:
        revision.advance()
        return self.definition.schedule

    def position(self, variable: Variable, directive: str) -> int:
        schedule = self.definition.schedule
        found = schedule.find(variable)
        if found is None:
            names = ", ".join(loop.variable.name for loop in schedule.loops) or "none"
            raise HalideError(
                f"{directive}: {self.name} has no loop over {variable.name}. "
                f"Its loops, innermost first: {names}.",
                "name one of those. A split or a fuse replaces the variables that it is given. " + _AGAIN,
            )
        return found

    def _require_new(self, variable: Variable, directive: str, replaced: Sequence[int]) -> None:
        for i, loop in enumerate(self.definition.schedule.loops):
            if loop.variable is variable and i not in replaced:
                raise HalideError(
                    f"{directive}: {self.name} already has a loop over {variable.name}.",
                    "use a new Var. " + _AGAIN,
                )

    def split(
        self, old: Variable, outer: Variable, inner: Variable, factor: Node, tail: TailStrategy
    ) -> None:
        at = self.position(old, "split")
        self._require_new(outer, "split", [at])
        self._require_new(inner, "split", [at])
        if outer is inner:
            raise HalideError(
                f"split: the outer and inner loops of {self.name} are both {inner.name}.", "use two Vars."
            )
        require_invariant(factor, f"split: the factor for {old.name} of {self.name}")
        if factor.hi < 1:
            raise HalideError(
                f"split: the factor for {old.name} of {self.name} is {factor!r}.", "use a positive factor."
            )
        loop = self.definition.schedule.loops[at]
        digits = loop.axis.digits
        overruns = (TailStrategy.RoundUp, TailStrategy.RoundUpAndBlend, TailStrategy.ShiftInwardsAndBlend)
        if (self.stage and tail is TailStrategy.ShiftInwards) or (digits and tail in overruns):
            raise HalideError(
                f"split: TailStrategy.{tail.name} on {old.name} would change the result of {self.name}.",
                "use TailStrategy.GuardWithIf, which is the default for an update.",
            )
        low = Axis(loop.axis.roots, (*digits[:-1], (*digits[-1], 0)) if digits else ())
        high = Axis(loop.axis.roots, ((*digits[-1], 1),) if digits else ())
        schedule = self.edit()
        schedule.transforms.append(Split(loop.axis, high, low, factor, tail))
        schedule.loops[at : at + 1] = [
            replace(loop, axis=axis, variable=v, label=f"{loop.label}.{v.name}")
            for axis, v in ((low, inner), (high, outer))
        ]

    def split_off(self, old: Variable, factor: Node, tail: TailStrategy, kind: LoopKind) -> Variable:
        """Splits a loop for a directive, and returns the new inner variable. The outer keeps its name."""
        loop = self.definition.schedule.loops[self.position(old, _DIRECTIVE_FOR[kind])]
        if kind is not LoopKind.UNROLLED:
            self._require_no_race(loop, _DIRECTIVE_FOR[kind])
        inner = Variable(name_or_new(None, "v"), I32, owner=old.name)
        self.split(old, old, inner, factor, tail)
        return inner

    def fuse(self, inner: Variable, outer: Variable, fused: Variable) -> None:
        low, high = self.position(inner, "fuse"), self.position(outer, "fuse")
        if low == high:
            raise HalideError(
                f"fuse: both loops of {self.name} are {inner.name}.", "name two different loops."
            )
        self._require_new(fused, "fuse", [low, high])
        loops = list(self.definition.schedule.loops)
        a, b = loops[low], loops[high]
        axis = Axis(tuple(dict.fromkeys(a.axis.roots + b.axis.roots)), a.axis.digits + b.axis.digits)
        loops[low] = replace(a, axis=axis, variable=fused, label=f"{a.label}.{fused.name}")
        if a.kind in (LoopKind.PARALLEL, LoopKind.VECTORIZED):
            self._require_no_race(loops[low], "fuse")
        del loops[high]
        self._arrange(loops, "fuse")
        self.edit().transforms.append(Fuse(a.axis, b.axis, axis))

    def rename(self, old: Variable, new: Variable) -> None:
        at = self.position(old, "rename")
        self._require_new(new, "rename", [at])
        loops = self.edit().loops
        loops[at] = replace(loops[at], variable=new, label=f"{loops[at].label}.{new.name}")

    def reorder(self, variables: Sequence[Variable]) -> None:
        if variables and variables[-1] is OUTERMOST:
            variables = variables[:-1]
        positions = [self.position(variable, "reorder") for variable in variables]
        if len(set(positions)) < len(positions):
            raise HalideError(f"reorder: a loop of {self.name} is named twice.", "name each loop once.")
        old = self.definition.schedule.loops
        loops = list(old)
        for slot, source in zip(sorted(positions), positions, strict=True):
            loops[slot] = old[source]
        self._arrange(loops, "reorder")

    def _arrange(self, loops: list[Loop], directive: str) -> None:
        digits = [digit for loop in loops for digit in loop.axis.digits]
        if digits != sorted(digits):
            ordered = self.ordered_reductions()
            digits = [digit for digit in digits if digit[0] in ordered]
        if digits != sorted(digits):
            if not self._commutes():
                raise HalideError(
                    f"{directive}: this reorders the reduction in {self.name}, and so changes its result.",
                    "keep the reduction variables in their order; pure Vars may go anywhere.",
                )
            self.note_reassociation()
        self.edit().loops = loops

    def note_reassociation(self) -> None:
        schedule = self.edit()
        schedule.reassociated, schedule.reassociated_at = True, user_location()

    def set_kind(self, variable: Variable, kind: LoopKind) -> None:
        if variable is OUTERMOST:
            return  # It has one iteration.
        directive = _DIRECTIVE_FOR.get(kind, "serial")
        at = self.position(variable, directive)
        loops = self.edit().loops
        if kind in (LoopKind.PARALLEL, LoopKind.VECTORIZED):
            self._require_no_race(loops[at], directive)
        loops[at] = replace(loops[at], kind=kind, location=user_location(), gpu_level=None)

    def use_device(self, api: DeviceAPI, directive: str) -> StageSchedule:
        current = self.definition.schedule
        allowed = (current.device,) if current.uses_gpu and current.device in GPU_APIS else GPU_APIS
        if api not in (*allowed, DeviceAPI.Default_GPU):
            raise HalideError(
                f"{directive}: {self.name} cannot run on DeviceAPI.{api.name}.",
                f"use {' or '.join(f'DeviceAPI.{each.name}' for each in allowed)}, or leave it out.",
            )
        schedule = self.edit()
        schedule.device = current.device if api is DeviceAPI.Default_GPU and current.uses_gpu else api
        schedule.device_at = user_location()
        return schedule

    def spread(self, variables: Sequence[Variable], level: GpuLevel, api: DeviceAPI, directive: str) -> None:
        positions = [self.position(v, directive) for v in variables if v is not OUTERMOST]
        for at in positions:
            self._require_no_race(self.definition.schedule.loops[at], directive)
        loops = self.use_device(api, directive).loops
        for at in positions:
            loops[at] = replace(loops[at], kind=LoopKind.PARALLEL, location=user_location(), gpu_level=level)

    def _require_no_race(self, loop: Loop, directive: str) -> None:
        schedule = self.definition.schedule
        if not loop.axis.digits or not self.is_ordered(loop.axis):
            return
        if schedule.atomic:
            self.note_reassociation()
        elif not schedule.allow_races:
            raise HalideError(
                f"{directive}: iterations of {loop.variable.name} in {self.name} may touch the same element, "
                "so they would race.",
                "use rfactor() to give each its own partial result, or call atomic() first.",
            )

    def set_partition(self, variable: Variable, policy: Partition) -> None:
        at = self.position(variable, "partition")
        loops = self.edit().loops
        loops[at] = replace(loops[at], partition=policy)

    def make_atomic(self, trusted: bool) -> None:
        if self.stage and not trusted and self.ordered_reductions() and not self._commutes():
            raise HalideError(
                f"atomic: the result of {self.name} may depend on the order of its updates.",
                "write it with one associative, commutative operator such as + or max, "
                "or pass override_associativity_test=True.",
            )
        self.edit().atomic = True

    def specialize(self, condition: Node) -> StageEditor:
        definition = self.definition
        require_invariant(condition, f"specialize: the condition for {self.name}")
        existing = next((s for s in definition.specializations if s.condition is condition), None)
        if existing is None:
            if definition.otherwise_fail is not None:
                raise HalideError(
                    f"specialize: {self.name} already ends in specialize_fail.", "call that last."
                )
            branch = definition.copied()
            branch.specializations = []
            branch.schedule.directives.append(f"specialize({condition!r})")
            existing = Specialization(condition, branch)
            definition.specializations.append(existing)
            revision.advance()
        return StageEditor(self.function, self.stage, existing.definition)

    def monoid(self) -> Monoid | None:
        definition = self.definition
        reads = calls_to(self.function, list(definition.values))
        if calls_to(self.function, [*definition.args, definition.predicate]) or find(definition.args, BUNDLE):
            return None
        state = [self.function.call(definition.args, i) for i in range(len(definition.values))]
        return find_monoid(definition.values, state, reads)

    def _commutes(self) -> bool:
        """Whether the updates may come in any order: all store one value, or their operator commutes."""
        definition = self.definition
        varies = any(v.source is definition.domain for v in free_variables(definition.values))
        roots = definition.expressions()
        if not varies and not calls_to(self.function, roots) and not find(roots, BUNDLE, op.EXTERN):
            return True
        monoid = self.monoid()
        return monoid is not None and monoid.commutative

    def ordered_reductions(self) -> set[int]:
        """The positions of the reduction variables whose iterations depend on one another."""
        definition = self.definition
        variables = definition.domain.variables if definition.domain else []
        own = calls_to(self.function, definition.expressions())
        changing = frozenset((*own, *find(definition.args, BUNDLE)))
        return {
            i
            for i, variable in enumerate(variables)
            if not is_independent(variable, variables, definition.args, [call.args for call in own], changing)
        }

    def is_ordered(self, axis: Axis) -> bool:
        domain = self.definition.domain
        if not axis.digits or domain is None:
            return False
        return any(domain.variables[i] in axis.roots for i in self.ordered_reductions())
