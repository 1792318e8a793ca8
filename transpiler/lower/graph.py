"""The pipeline after inlining: the Funcs that get storage, and what each of their stages does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..analysis.intervals import Interval, Intervals, hull
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import LoopKind
from ..ir.traverse import find, postorder
from ..ir.types import DType, Number
from ..program.function import Definition, Function
from .buffers import BufferArgument


@dataclass(eq=False)
class Write:
    """Stores one element of the Func's tuple where the condition holds."""

    site: tuple[Node, ...]
    element: int
    value: Node
    condition: Node = build.TRUE


@dataclass(eq=False)
class StageBody:
    """A definition over exact coordinates. `branches` are its specializations, which are tried first."""

    definition: Definition
    stage: int
    variables: dict[Variable, Variable]  # the coordinate for each of the user's variables
    pure: dict[int, Variable]
    reductions: dict[Variable, Interval]
    domain_conditions: list[Node]  # on coordinates alone, so they may trim loops and bounds
    data_condition: Node
    writes: list[Write]
    effects: list[Node]
    branches: list[tuple[Node, StageBody]] = field(default_factory=list)
    runs_if: Node = build.TRUE

    @property
    def domain_condition(self) -> Node:
        return build.all_of(self.domain_conditions)

    def expressions(self) -> list[Node]:
        stored = [node for write in self.writes for node in (*write.site, write.value, write.condition)]
        return [*stored, self.data_condition, *self.effects]

    @cached_property
    def reads(self) -> dict[Source, list[Node]]:
        found: dict[Source, list[Node]] = {}
        for call in find(self.expressions(), op.CALL):
            found.setdefault(call.value[0], []).append(call)
        return found

    @cached_property
    def erratic(self) -> list[Variable]:
        """The coordinates with which some site that it reads does not simply rise or fall."""
        found: set[Variable] = set()
        for node in postorder([x for calls in self.reads.values() for call in calls for x in call.args]):
            is_steady = node.op in (op.LINEAR, op.MIN, op.MAX) or (
                node.op == op.DIV and node.args[1].is_const
            )
            uses = Counter(v for arg in node.args for v in arg.free)
            found.update(v for v, count in uses.items() if count > 1 or not is_steady)
        return [v for v in self.variables.values() if v in found]

    def variants(self) -> Iterator[StageBody]:
        for _, branch in self.branches:
            yield from branch.variants()
        if self.definition.otherwise_fail is None:
            yield self

    @property
    def lane_variables(self) -> set[Variable]:
        """The coordinates that change from one SIMD lane to the next."""
        loops = self.definition.schedule.loops
        return {
            self.variables[v] for loop in loops if loop.kind is LoopKind.VECTORIZED for v in loop.axis.roots
        }


@dataclass(eq=False)
class Producer:
    function: Function
    stages: list[StageBody] = field(default_factory=list)
    extern_arguments: list[Node | Source] = field(default_factory=list)
    buffers: list[BufferArgument] = field(default_factory=list)  # if it is an output
    ranges: list[tuple[Number, Number]] = field(init=False)
    stored_types: list[DType] = field(init=False)

    def __post_init__(self) -> None:
        self.dtypes = [output.dtype for output in self.function.outputs]
        self.ranges = [(dtype.lo, dtype.hi) for dtype in self.dtypes]
        self.stored_types = list(self.dtypes)
        self._bounds: dict[int, Interval | None] = {}

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def rank(self) -> int:
        return len(self.function.args)

    def bodies(self) -> list[StageBody]:
        return [body for stage in self.stages for body in stage.variants()]

    def sources(self) -> list[Source]:
        found = [source for body in self.bodies() for source in body.reads]
        found += [argument for argument in self.extern_arguments if not isinstance(argument, Node)]
        return [source for source in dict.fromkeys(found) if source is not self]

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.ranges[element]

    def value_bounds(self, element: int) -> Interval | None:
        """Bounds in terms of the pipeline's arguments, for a Func whose values are used as coordinates."""
        if element not in self._bounds:
            found = []
            bodies = self.bodies() if len(self.stages) == 1 else []
            for body in bodies:
                box = {v: (index.number(int(v.lo)), index.number(int(v.hi))) for v in body.variables.values()}
                found += [
                    Intervals(box)(w.value)
                    for w in body.writes
                    if w.element == element and w.condition is build.TRUE
                ]
            self._bounds[element] = hull(found) if found and len(found) == len(bodies) else None
        return self._bounds[element]


Source = Producer | BufferArgument
