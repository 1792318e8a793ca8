"""A Func's definitions. A field with compare=False does not affect the compiled code."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace

from ..errors import Location, user_location
from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import LoopKind
from ..ir.traverse import find
from ..ir.types import I32, DType, Number
from .parameter import BufferParameter
from .schedule import Axis, DimensionSchedule, FunctionSchedule, Loop, MemoryType, StageSchedule
from .snapshot import AutomaticChange, revert_factoring, revert_placement

# Operands are alternatives: the update is made once with the first of each, once with the second, and so on.
BUNDLE = "bundle"


@dataclass(eq=False)
class ReductionDomain:
    name: str = field(compare=False)
    variables: list[Variable] = field(default_factory=list)
    ranges: list[tuple[Node, Node]] = field(default_factory=list)  # min and extent
    predicate: Node = field(default=build.TRUE, compare=False)  # each definition keeps its own copy
    frozen: bool = field(default=False, compare=False)
    location: Location = field(default_factory=user_location, compare=False)

    def add(self, name: str, least: Node, extent: Node) -> Variable:
        most = max(least.lo, least.hi + extent.hi - 1)
        variable = Variable(name, I32, (least.lo, min(most, I32.hi)), source=self)
        variable.sticky = True
        self.variables.append(variable)
        self.ranges.append((least, extent))
        return variable


def is_pure_variable(node: Node) -> bool:
    return isinstance(node, Variable) and node.source is None


@dataclass(eq=False)
class Specialization:
    condition: Node
    definition: Definition


@dataclass(eq=False)
class Definition:
    """`function(args) = values`, at each point of the domain where the predicate holds."""

    args: tuple[Node, ...]
    values: tuple[Node, ...]
    domain: ReductionDomain | None = None
    predicate: Node = build.TRUE
    schedule: StageSchedule = field(init=False)
    specializations: list[Specialization] = field(default_factory=list)
    otherwise_fail: str | None = None
    location: Location = field(default_factory=user_location, compare=False)

    def __post_init__(self) -> None:
        reductions = self.domain.variables if self.domain else []
        roots = {r: Axis((r,), ((i,),)) for i, r in enumerate(reductions)}
        roots |= {v: Axis((v,)) for v in self.pure_variables.values()}
        loops = [Loop(axis, v, v.name.partition("$")[0] if v.source else v.name) for v, axis in roots.items()]
        self.schedule = StageSchedule(roots, loops)

    @property
    def pure_variables(self) -> dict[int, Variable]:
        """The bare Vars on the left, by position."""
        return {d: v for d, v in enumerate(self.args) if isinstance(v, Variable) and v.source is None}

    def expressions(self) -> list[Node]:
        return [*self.args, *self.values, self.predicate]

    def branches(self) -> Iterator[Definition]:
        for specialization in self.specializations:
            yield from specialization.definition.branches()
        yield self

    def __copy__(self) -> Definition:
        """Without this, `copy` would go the way of a pickle, and be deep."""
        result = Definition.__new__(Definition)
        vars(result).update(vars(self))
        return result

    def copied(self, change: Callable[[Node], Node] = lambda node: node) -> Definition:
        """A copy, to be scheduled apart from this one."""
        result = copy(self)
        result.args = tuple(map(change, self.args))
        result.values = tuple(map(change, self.values))
        result.predicate = change(self.predicate)
        old = self.schedule
        result.schedule = replace(
            old,
            loops=list(old.loops),
            transforms=list(old.transforms),
            prefetches=list(old.prefetches),
            directives=list(old.directives),
        )
        result.specializations = [
            Specialization(s.condition, s.definition.copied(change)) for s in self.specializations
        ]
        return result


@dataclass(eq=False)
class ExternDefinition:
    """A C function that fills the Func. `source` holds its text, if the user gave it."""

    symbol: str
    arguments: list[Node | Function | BufferParameter]
    source: str = ""


@dataclass(eq=False)
class Requirement:
    """A condition on the pipeline's arguments, and the message for when it fails."""

    condition: Node
    pieces: tuple[str, ...]
    shown: tuple[Node, ...]
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class Function:
    name: str = field(compare=False)
    dtypes: tuple[DType, ...] | None = None
    rank: int | None = None
    args: tuple[Variable, ...] = ()
    stages: list[Definition] = field(default_factory=list)
    extern: ExternDefinition | None = None
    schedule: FunctionSchedule = field(default_factory=FunctionSchedule)
    outputs: list[BufferParameter] = field(default_factory=list)  # used when it ends a pipeline
    # What a consumer calls in this Func's place. None stands for every other consumer.
    wrappers: dict[Function | None, Function] = field(default_factory=dict)
    stands_for: Function | BufferParameter | None = None  # what it wraps or is a clone of
    requirements: list[Requirement] = field(default_factory=list)  # of any pipeline that it is part of
    made_by: str = field(default="", compare=False)  # the call that stands for its definition, if any
    schedule_file: str = field(default="", compare=False)  # the text of its pipeline's automatic schedule
    automatic: AutomaticChange | None = field(default=None, compare=False)
    frozen: bool = field(default=False, compare=False)
    location: Location = field(default_factory=user_location, compare=False)

    def __repr__(self) -> str:
        return self.name

    @property
    def defined(self) -> bool:
        return bool(self.stages or self.extern)

    def declare(self, dtypes: tuple[DType, ...], rank: int) -> None:
        self.dtypes, self.rank = dtypes, rank
        self.schedule.dims = [DimensionSchedule() for _ in range(rank)]
        self.schedule.storage_order = list(range(rank))
        self.outputs = [
            BufferParameter(self.name + (f".{i}" if len(dtypes) > 1 else ""), dtype, rank)
            for i, dtype in enumerate(dtypes)
        ]

    def drop_threads(self) -> None:
        for stage in self.stages:
            for loops in (branch.schedule.loops for branch in stage.branches()):
                loops[:] = [
                    loop.made_serial() if loop.kind is LoopKind.PARALLEL and not loop.gpu_level else loop
                    for loop in loops
                ]

    def drop_gpu(self) -> None:
        """Leaves the loops in the same order, on the host."""
        for schedule in (branch.schedule for stage in self.stages for branch in stage.branches()):
            schedule.loops[:] = [loop.made_serial() if loop.gpu_level else loop for loop in schedule.loops]
            schedule.single_thread = False
        if self.schedule.memory is MemoryType.GPUShared:
            self.schedule.memory = MemoryType.Auto

    def reset_schedule(self) -> None:
        """Estimates stay, and so do bounds, which say what is computed."""
        revert_placement(self)
        revert_factoring(self)
        dims = [
            DimensionSchedule(dim.min, dim.extent, estimate=dim.estimate, location=dim.location)
            for dim in self.schedule.dims
        ]
        bounds = [text for text in self.schedule.directives if text.startswith(("bound(", "bound_extent("))]
        self.schedule = FunctionSchedule(
            dims=dims, storage_order=[*range(len(dims))], directives=[*dict.fromkeys(bounds[::-1])][::-1]
        )
        self.wrappers, self.schedule_file, self.automatic = {}, "", None
        for stage in self.stages:
            stage.__post_init__()
            stage.specializations, stage.otherwise_fail = [], None

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.outputs[element].value_range(0)

    def call(self, args: tuple[Node, ...], element: int = 0) -> Node:
        return make(op.CALL, self.outputs[element].dtype, args, (self, element))

    def stage_name(self, stage: int) -> str:
        return f"{self.name}.update({stage - 1})" if stage else self.name

    def sources(self) -> list[Function | BufferParameter]:
        """What its definitions read, itself aside."""
        roots = [e for stage in self.stages for branch in stage.branches() for e in branch.expressions()]
        arguments = self.extern.arguments if self.extern else []
        roots += [argument for argument in arguments if isinstance(argument, Node)]
        found = [call.value[0] for call in find(roots, op.CALL)]
        found += [argument for argument in arguments if not isinstance(argument, Node)]
        return [source for source in dict.fromkeys(found) if source is not self]


def read_buffer(parameter: BufferParameter, args: tuple[Node, ...]) -> Node:
    return make(op.CALL, parameter.dtype, args, (parameter, 0))


def calls_to(function: Function, roots: list[Node]) -> list[Node]:
    return [call for call in find(roots, op.CALL) if call.value[0] is function]
