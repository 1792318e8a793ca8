"""The directives that arrange one stage's loops, and `LoopLevel`."""

from collections.abc import Sequence
from typing import Any, Self

from ..errors import HalideError
from ..ir.node import Variable
from ..ir.stmt import LoopKind, Partition
from ..program import revision
from ..program.directives import StageEditor, require_invariant
from ..program.function import Function
from ..program.rfactor import rfactor
from ..program.schedule import (
    OUTERMOST,
    Fusion,
    Level,
    LoopAlignStrategy,
    Placed,
    Prefetch,
    PrefetchBoundStrategy,
    TailStrategy,
)
from .expr import ExprLike, as_condition, integer
from .gpu_directives import GpuDirectives
from .params import ImageParam
from .recording import records
from .spelling import also_named, in_order, member, pairs, spread
from .variables import loop_variable
lazy from .func import Func

AnyVar = Any  # a Var, an RVar or a one-dimensional RDom


def function_of(func: object, user: str) -> Function:
    function = getattr(func, "function", None)
    if not isinstance(function, Function) or not isinstance(func, Scheduling):
        raise HalideError(
            f"{user} needs a Func, but got a {type(func).__name__}.",
            "pass the Func itself, without coordinates.",
        )
    return function


class LoopLevel:
    """A place in the loop nest: `LoopLevel(func, var[, stage])`, `root()` or `inlined()`. `set` moves it."""

    def __init__(self, func: Func | None = None, var: AnyVar = None, stage_index: int = -1) -> None:
        self.level = (
            Level()
            if func is None
            else Level(function_of(func, "LoopLevel"), loop_variable(var), stage_index)
        )

    @staticmethod
    def root() -> LoopLevel:
        """The level outside all loops."""
        result = LoopLevel()
        result.level.is_root = True
        return result

    @staticmethod
    def inlined() -> LoopLevel:
        """The level of a Func that is computed where it is used."""
        return LoopLevel()

    def stage_index(self) -> int:
        """The stage that it is in, from 0 for the first definition, or -1 for any."""
        return self.level.stage

    def set(self, other: LoopLevel) -> None:
        """Moves this level, and so all that was scheduled at it."""
        if not isinstance(other, LoopLevel):
            raise HalideError(f"Expected a LoopLevel, but got {other!r:.80}.", "write hl.LoopLevel(f, x).")
        vars(self.level).update(vars(other.level))
        revision.advance()


def _stage_directives(stage: Scheduling) -> list[str]:
    return stage._editor().definition.schedule.directives


@records(
    "split fuse rename reorder tile serial parallel vectorize unroll partition never_partition "
    "always_partition never_partition_all always_partition_all atomic allow_race_conditions prefetch "
    "compute_with hexagon gpu gpu_blocks gpu_threads gpu_lanes gpu_single_thread gpu_tile",
    _stage_directives,
)
class Scheduling(GpuDirectives):
    """What a Func, for its first stage, and a Stage have in common. Each directive returns the object."""

    def split(
        self,
        old: AnyVar,
        outer: AnyVar,
        inner: AnyVar,
        factor: ExprLike,
        tail: TailStrategy = TailStrategy.Auto,
    ) -> Self:
        """Replaces a loop by two, of which the inner has `factor` iterations."""
        old, outer, inner = map(loop_variable, (old, outer, inner))
        self._editor().split(old, outer, inner, integer(factor, "A split factor"), member(TailStrategy, tail))
        return self

    def fuse(self, inner: AnyVar, outer: AnyVar, fused: AnyVar) -> Self:
        """Replaces two loops by one."""
        self._editor().fuse(*map(loop_variable, (inner, outer, fused)))
        return self

    def rename(self, old_name: AnyVar, new_name: AnyVar) -> Self:
        """Has later directives know a loop by another variable."""
        self._editor().rename(loop_variable(old_name), loop_variable(new_name))
        return self

    def reorder(self, *variables: AnyVar, vars: Sequence[AnyVar] = ()) -> Self:
        """Nests the loops in this order, innermost first."""
        self._editor().reorder([loop_variable(variable) for variable in (*spread(variables), *vars)])
        return self

    def tile(self, *args: Any, tail: TailStrategy = TailStrategy.Auto, **named: Any) -> Self:
        """`tile(x, y, [xo, yo,] xi, yi, xfactor, yfactor)`, or the same with lists of any length."""
        if args and isinstance(args[-1], TailStrategy):
            args, tail = args[:-1], args[-1]
        args += in_order("tile", named, "x y xo yo xi yi xfactor yfactor previous outers inners factors")
        listed = all(isinstance(arg, (list, tuple)) for arg in args)
        groups = list(args) if listed else [args[i : i + 2] for i in range(0, len(args), 2)]
        if len(groups) not in (3, 4) or len({len(group) for group in groups}) != 1:
            raise HalideError(
                "tile got the wrong arguments.", "write tile(x, y, xo, yo, xi, yi, xfactor, yfactor)."
            )
        old, outer, inner, factors = groups[0], groups[-3], groups[-2], groups[-1]
        for split in zip(old, outer, inner, factors, strict=True):
            self.split(*split, tail=tail)
        return self.reorder(*inner, *outer)

    def serial(self, var: AnyVar) -> Self:
        """Runs the loop's iterations one by one. This is the default."""
        self._editor().set_kind(loop_variable(var), LoopKind.SERIAL)
        return self

    def _mark(self, kind: LoopKind, var: AnyVar, factor: ExprLike, tail: TailStrategy) -> Self:
        editor, variable = self._editor(), loop_variable(var)
        if factor is not None:
            inner = editor.split_off(
                variable, integer(factor, "A split factor"), member(TailStrategy, tail), kind
            )
            variable = variable if kind is LoopKind.PARALLEL else inner
        editor.set_kind(variable, kind)
        return self

    def parallel(
        self, var: AnyVar, task_size: ExprLike = None, tail: TailStrategy = TailStrategy.Auto
    ) -> Self:
        """Shares the loop's iterations among threads, `task_size` at a time."""
        return self._mark(LoopKind.PARALLEL, var, task_size, tail)

    def vectorize(self, var: AnyVar, factor: ExprLike = None, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Runs the loop, or `factor` iterations of it at a time, in SIMD lanes."""
        return self._mark(LoopKind.VECTORIZED, var, factor, tail)

    def unroll(self, var: AnyVar, factor: ExprLike = None, tail: TailStrategy = TailStrategy.Auto) -> Self:
        """Writes out the loop's body once for each iteration, or `factor` times."""
        return self._mark(LoopKind.UNROLLED, var, factor, tail)

    def partition(self, var: AnyVar, partition_policy: Partition) -> Self:
        """Says whether the loop's interior gets a copy of the body without boundary conditions."""
        self._editor().set_partition(loop_variable(var), member(Partition, partition_policy))
        return self

    def _partition_each(self, variables: Sequence[AnyVar], policy: Partition) -> Self:
        for variable in variables:
            self.partition(variable, policy)
        return self

    def never_partition(self, *variables: AnyVar, vars: Sequence[AnyVar] = ()) -> Self:
        """`partition` of these loops with `Partition.Never`."""
        return self._partition_each([*spread(variables), *vars], Partition.Never)

    def always_partition(self, *variables: AnyVar, vars: Sequence[AnyVar] = ()) -> Self:
        """`partition` of these loops with `Partition.Always`."""
        return self._partition_each([*spread(variables), *vars], Partition.Always)

    def _partition_all(self, policy: Partition) -> Self:
        editor = self._editor()
        for loop in editor.definition.schedule.loops:
            editor.set_partition(loop.variable, policy)
        return self

    def never_partition_all(self) -> Self:
        """`partition` of every loop with `Partition.Never`."""
        return self._partition_all(Partition.Never)

    def always_partition_all(self) -> Self:
        """`partition` of every loop with `Partition.Always`."""
        return self._partition_all(Partition.Always)

    def atomic(self, override_associativity_test: bool = False) -> Self:
        """Makes each update indivisible, so that a reduction may be parallel or vectorised."""
        self._editor().make_atomic(override_associativity_test)
        return self

    def allow_race_conditions(self) -> Self:
        """Permits parallel and vectorised loops that cannot be proved free of races."""
        self._editor().edit().allow_races = True
        return self

    def hexagon(self, x: AnyVar = None) -> Self:
        """Runs this stage, or its loop `x`, and all that is computed inside that on the Hexagon DSP."""
        editor, variable = self._editor(), OUTERMOST if x is None else loop_variable(x)
        if variable is not OUTERMOST:
            editor.position(variable, "hexagon")
        editor.edit().offloaded = Placed(Level(None, variable))
        return self

    def specialize(self, condition: ExprLike) -> Stage:
        """A copy of this stage, scheduled as it is so far, that runs instead when the condition holds."""
        return Stage(self._editor().specialize(as_condition(condition, "specialize")))

    def specialize_fail(self, message: str) -> None:
        """Fails with this message when no specialization applies."""
        self._editor().definition.otherwise_fail = str(message)
        revision.advance()

    @also_named(func="source", image="source", **{"from": "from_"})
    def prefetch(
        self,
        source: Func | ImageParam,
        at: AnyVar,
        from_: AnyVar,
        offset: ExprLike = 1,
        strategy: PrefetchBoundStrategy = PrefetchBoundStrategy.GuardWithIf,
    ) -> Self:
        """In the loop `at`, starts fetching what will be read `offset` iterations of `from_` later."""
        editor, loops = self._editor(), (loop_variable(at), loop_variable(from_))
        inner, outer = (editor.position(loop, "prefetch") for loop in loops)
        if outer < inner:
            raise HalideError(f"prefetch: the loop {loops[1].name} is inside {loops[0].name}.", "swap them.")
        member(PrefetchBoundStrategy, strategy)
        distance = integer(offset, "A prefetch offset")
        require_invariant(distance, "A prefetch offset")
        fetched = source.declared if isinstance(source, ImageParam) else function_of(source, "prefetch")
        editor.edit().prefetches.append(Prefetch(fetched, *loops, distance))
        return self

    @also_named(stage="other", loop_level="other")
    def compute_with(self, other: Scheduling | LoopLevel, *args: Any, **named: Any) -> Self:
        """Shares loops with another stage: `compute_with(stage, var[, align])` or `(level[, align])`."""
        rest = [*args, *in_order("compute_with", named, "var align")]
        if isinstance(other, LoopLevel):
            level = other.level
        elif isinstance(other, Scheduling) and rest:
            level = Level(other._editor().function, loop_variable(rest.pop(0)), other._editor().stage)
        else:
            raise HalideError(
                "compute_with needs a Func or a Stage and a Var, or else a LoopLevel.",
                "write it as in g.compute_with(f, y).",
            )
        align = rest[0] if rest else LoopAlignStrategy.Auto
        alignments: dict[Variable | None, LoopAlignStrategy] = {}
        if isinstance(align, LoopAlignStrategy):
            alignments[None] = align
        else:
            for var, strategy in pairs(align, "The alignments", "[(x, hl.LoopAlignStrategy.AlignStart)]"):
                alignments[loop_variable(var)] = member(LoopAlignStrategy, strategy)
        self._editor().edit().fusion = Fusion(level, alignments)
        return self


@records("rfactor", _stage_directives)
class Stage(Scheduling):
    """One definition of a Func, to be scheduled."""

    def __init__(self, source: StageEditor | Scheduling) -> None:
        self._stage = source if isinstance(source, StageEditor) else source._editor()

    def _editor(self) -> StageEditor:
        return self._stage

    def name(self) -> str:
        """Such as `f.update(0)`."""
        return self._stage.name

    def dump_argument_list(self) -> str:
        """The names of its loops, innermost first."""
        names = [loop.variable.name for loop in self._stage.definition.schedule.loops]
        return " ".join(("Vars:", *names, "__outermost")) + "\n"

    def unscheduled(self) -> None:
        """States that this stage keeps its default schedule on purpose."""

    @also_named(r="preserved")
    def rfactor(self, preserved: Any, v: AnyVar = None) -> Func:
        """Moves the reduction to a new Func that keeps a partial result for each value of the given RVars."""
        kept = pairs(preserved if v is None else [(preserved, v)], "What rfactor preserves", "[(r.y, u)]")
        return Func.of(rfactor(self._stage, [(loop_variable(r), loop_variable(var)) for r, var in kept]))
