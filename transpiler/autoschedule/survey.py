"""The algorithm as the planner sees it: what each Func costs, and what may be done with it."""

from collections import Counter
from collections.abc import Sequence

from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.stmt import LoopKind
from ..ir.traverse import find, postorder
from ..ir.types import INDEX
from ..lower.arguments import Arguments
from ..lower.graph import Producer, Source, StageBody
from ..lower.inline import Inliner, realization_order
from ..lower.platform import Platform
from ..program.fingerprint import Fingerprint
from ..program.function import Definition, Function
from ..program.pipeline import Program
from ..program.wrappers import callee
from ..target import Target
from .estimates import Estimates
from .machine import Machine, lane_bits


def has_own_loops(definition: Definition) -> bool:
    """Whether the user has arranged them."""
    schedule = definition.schedule
    is_marked = any(loop.kind is not LoopKind.SERIAL for loop in schedule.loops)
    return bool(schedule.directives or schedule.transforms or is_marked or definition.specializations)


def _callees(function: Function) -> list[Function]:
    return [f for source in function.sources() if isinstance(f := callee(source, function), Function)]


def _must_stay_inline(functions: list[Function], outputs: Sequence[Function]) -> set[Function]:
    """Storing these would change the program's effects, or what it is known to read."""
    pinned: set[Function] = set()
    in_coordinates: set[Function] = set()
    reads_data = dict.fromkeys(functions, False)
    for function in functions[::-1]:
        roots = [node for stage in function.stages for node in stage.expressions()]
        places = [arg for call in find(roots, op.CALL) for arg in call.args]
        places += [node for stage in function.stages for node in (*stage.args, stage.predicate)]
        in_coordinates.update(
            c.value[0] for c in find(roots if function in in_coordinates else places, op.CALL)
        )
        schedule = function.schedule
        has_effects = bool(find(roots, op.PRINT, op.REQUIRE, op.UNDEF)) or any(
            not c.value.pure for c in find(roots, op.EXTERN)
        )
        is_checked = any(dim.fold or dim.storage_extent or dim.extent for dim in schedule.dims)
        is_traced = (
            schedule.trace_stores
            or schedule.trace_loads
            or schedule.trace_realizations
            or schedule.debug_file
        )
        if (
            has_effects
            or is_traced
            or "compute_inline()" in schedule.directives
            or (is_checked and len(function.stages) == 1)
        ):
            pinned.add(function)
    for function in functions:
        # A value that follows its own coordinates tells bounds inference more than its range would.
        values = function.stages[0].values if function.stages else ()
        outside_calls = postorder(values, lambda node: node.op != op.CALL)
        sources = [call.value[0] for call in find(values, op.CALL)]
        reads_data[function] = not any(node in function.args for node in outside_calls) and all(
            reads_data.get(s, True) for s in sources
        )
        if function in in_coordinates and len(function.stages) == 1 and not reads_data[function]:
            pinned.add(function)
    return pinned - set(outputs)


class Survey:
    """`producers` has each Func that has, or might get, storage. The others are inlined into them."""

    def __init__(
        self, program: Program, target: Target, sizes: Sequence[int] | None, has_budget: bool = False
    ) -> None:
        self.outputs, self.target, self.has_budget = program.outputs, target, has_budget
        self.functions = realization_order(program.outputs)
        self.parameters = Fingerprint([program]).parameters
        self.hosts: set[Function] = set()  # those at whose loops the user has placed something
        self.kept_inline = _must_stay_inline(self.functions, program.outputs) | self._around_users_levels()
        self.arguments = Arguments(self.parameters, self.parameters, program.outputs, Platform(target))
        self.estimates = Estimates(self.arguments, sizes)
        self.inliner = Inliner(program.outputs, self.arguments, target, self._may_be_stored)
        self.producers = list(self.inliner.producers.values())
        self.readers = Counter(
            source
            for producer in self.producers
            for body in producer.bodies()
            for source, calls in body.reads.items()
            for _ in {call.args for call in calls if source is not producer}
        )
        self.narrowest: dict[
            Source, int
        ] = {}  # the fewest bits among its values and those that it comes from
        for producer in self.producers:
            read = (self.narrowest.get(source) or element_bits(source) for source in producer.sources())
            self.narrowest[producer] = min(element_bits(producer), *read, 64)

    def needs_storage(self, function: Function) -> bool:
        """Whether the program cannot be compiled with it inline."""
        schedule = function.schedule
        is_passed = any(f.extern and function in _callees(f) for f in self._externs)
        is_arranged = len(function.stages) == 1 and has_own_loops(function.stages[0])
        is_host = function in self.hosts and len(function.stages) == 1
        return bool(
            function.extern
            or is_passed
            or is_arranged
            or is_host
            or schedule.memoized
            or schedule.store
            or schedule.hoist
        )

    def _may_be_stored(self, function: Function) -> bool:
        return function not in self.kept_inline or self.needs_storage(function)

    def _around_users_levels(self) -> set[Function]:
        """What lies between a Func and the loop that the user put it in must stay inside that loop."""
        self._externs = [function for function in self.functions if function.extern]
        inside: dict[Function, set[Function]] = {}
        for function in self.functions:
            schedule = function.schedule
            levels = [placed.level for placed in (schedule.compute, schedule.store, schedule.hoist) if placed]
            fusions = [stage.schedule.fusion.level for stage in function.stages if stage.schedule.fusion]
            own = {level.function for level in levels if level.function}
            self.hosts |= own | {level.function for level in fusions if level.function}
            below = set[Function]().union(*(inside[source] for source in _callees(function)))
            inside[function] = (own | below) - {function}
        return {f for f, hosts in inside.items() if hosts and f.schedule.compute.level.is_inline} - self.hosts


def slope(node: Node, variable: Variable) -> float | None:
    """How far a coordinate moves as the variable does, away from the borders. None if it may jump."""
    if variable not in node.free:
        return 0
    if node is variable:
        return 1
    if node.op == op.LINEAR:
        parts = [slope(arg, variable) for arg in node.args]
        return (
            None
            if None in parts
            else sum(k * (part or 0) for k, part in zip(node.value[1], parts, strict=True))
        )
    if (
        node.op in (op.DIV, op.MOD)
        and node.args[1].is_const
        and (inner := slope(node.args[0], variable)) is not None
    ):
        return inner / node.args[1].value if node.op == op.DIV and node.args[1].value else 0
    if node.op == op.SELECT and node.value is not None:
        return slope(node.args[1 if node.value else 2], variable)
    moving = [arg for arg in node.args if variable in arg.free]
    return (
        slope(moving[0], variable) if node.op in (op.MIN, op.MAX, op.PROMISE) and len(moving) == 1 else None
    )


def element_bits(source: Source) -> int:
    if not isinstance(source, Producer):
        return max(source.parameter.dtype.bits, 8)
    return sum(
        lane_bits(Variable("", t, bounds)) for t, bounds in zip(source.dtypes, source.ranges, strict=True)
    )


def step_of(source: Source, site: Sequence[Node], lane: Variable | None) -> float | None:
    """The distance in memory from one lane's element to the next one's, or None if that is far or varies."""
    slopes = [slope(x, lane) if lane else 0 for x in site]
    moving = [(d, each) for d, each in enumerate(slopes) if each != 0]
    if len(moving) != 1 or moving[0][1] is None:
        return None if moving else 0
    d, each = moving[0]
    if d == 0 or each is None:
        return each
    stride = index.ZERO if isinstance(source, Producer) else source.layout.strides[d]
    # A few channels before the lanes are shuffled apart, or are stored apart.
    is_interleaved = (
        d == 1 and len(site) > 2 and (stride.is_const or not site[0].free or site[0].hi - site[0].lo < 4)
    )
    return each * (stride.value or 1 if stride.is_const else 3) if is_interleaved else None


def _is_boundary_test(node: Node) -> bool:
    """The interior of a loop is free of these."""
    while node.op in (op.AND, op.OR, op.NOT):
        node = node.args[0]
    return node.op in op.COMPARISONS and node.args[0].type is INDEX


def arithmetic(body: StageBody, machine: Machine, lane: Variable | None) -> float:
    """The cost of one point, without its loads."""
    roots = [node for write in body.writes for node in (*write.site, write.value)]
    nodes = postorder(
        [*roots, body.data_condition], lambda n: (lane is None or lane in n.free) and not _is_boundary_test(n)
    )
    work = (
        n
        for n in nodes
        if n.args and n.type is not INDEX and n.op != op.CALL and (n.op != op.SELECT or n.value is None)
    )
    return sum(map(machine.operation, work))


def widths(body: StageBody) -> list[tuple[Node, int]]:
    """Each value that depends on the coordinates, and its bits."""
    own = frozenset(body.variables.values())
    nodes = postorder(
        (write.value for write in body.writes), lambda n: n.type is not INDEX and not own.isdisjoint(n.free)
    )
    return [(node, lane_bits(node)) for node in (*nodes, *(write.value for write in body.writes))]
