"""A definition in the plain form that is differentiated, and a Func's values between its updates."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..analysis.dependence import is_independent
from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, find
from ..program.define import add_definition
from ..program.function import BUNDLE, Function, calls_to
from .accumulate import compute_root
from .reach import Loops, Reach, Region, Site, inlined, interval_of, is_unbounded


@dataclass
class Write:
    site: Site
    values: tuple[Node, ...]


@dataclass
class Step:
    """At each point of the loops where the predicate holds, reads all that it needs, then writes in turn.

    The predicate does not read the Func. `bypassed` are the Funcs whose definitions replaced calls to them.
    """

    function: Function
    pure: dict[int, Variable]
    reductions: list[Variable]
    loops: Loops
    predicate: Node
    writes: list[Write]
    reach: Reach
    bypassed: list[Function] = field(default_factory=list)

    def expressions(self) -> list[Node]:
        return [node for write in self.writes for node in (*write.site, *write.values)]

    def own_reads(self) -> list[Node]:
        return calls_to(self.function, self.expressions())

    def has_independent_points(self) -> bool:
        """Whether no point of the loops writes what another one reads or writes."""
        reads = self.own_reads()
        sites = [call.args for call in reads]
        return len(self.writes) == 1 and all(
            is_independent(r, self.reductions, self.writes[0].site, sites, frozenset(reads))
            for r in self.reductions
        )

    def rewrite_values(self, change: Callable[[Node], Node]) -> None:
        self.writes = [Write(write.site, tuple(map(change, write.values))) for write in self.writes]


def _quiet(node: Node) -> Node:
    """A derivative neither prints nor checks again."""
    return node.args[0] if node.op in (op.PRINT, op.REQUIRE) else node


def _undef_as_zero(node: Node) -> Node:
    return build.const(node.type, 0) if node.op == op.UNDEF else _quiet(node)


def _undef_as(old: Node, value: Node) -> Node:
    if value.op == op.SELECT and find(value.args[1:], op.UNDEF):
        condition, a, b = value.args
        return build.select(condition, _undef_as(old, a), _undef_as(old, b))
    return old if value.op == op.UNDEF else value


def _alternative(position: int) -> Rewriter:
    return Rewriter(lambda node: node.args[position] if node.op == BUNDLE else _quiet(node))


def step_of(function: Function, stage: int, region: Region) -> Step:
    """The stage, as far as it is computed to give the region."""
    definition = function.stages[stage]
    domain, pure = definition.domain, definition.pure_variables
    reductions = domain.variables if domain else []
    loops = {
        r: interval_of(*ends) for r, ends in zip(reductions, domain.ranges if domain else [], strict=True)
    }
    loops |= {variable: region[d] for d, variable in pure.items()}

    bundles = find(definition.expressions(), BUNDLE)
    picks = [_alternative(i) for i in range(len(bundles[0].args) if bundles else 1)]
    conditions = build.conjuncts(picks[-1](definition.predicate))
    on_itself = [condition for condition in conditions if calls_to(function, [condition])]
    predicate = build.all_of(condition for condition in conditions if condition not in on_itself)
    writes = []
    for pick in picks if stage else [Rewriter(_undef_as_zero)]:
        site, values = tuple(map(pick, definition.args)), []
        for element, value in enumerate(definition.values):
            old = function.call(site, element)
            new = _undef_as(old, pick(value))
            values.append(build.select(build.all_of(on_itself), new, old) if on_itself else new)
        writes.append(Write(site, tuple(values)))

    step = Step(function, pure, reductions, loops, predicate, writes, Reach(loops, predicate))
    if find([*step.expressions(), predicate], op.UNDEF):
        raise HalideError(
            f"{function.stage_name(stage)} cannot be differentiated: it computes with hl.undef.",
            "use undef only as a whole value or as a branch of the outermost selects.",
            definition.location,
        )
    _bypass_unbounded(step)
    return step


def _bypass_unbounded(step: Step) -> None:
    """A boundary condition may be read anywhere. No adjoint can cover that, so look through it."""

    def is_read_anywhere(call: Node) -> bool:
        source = call.value[0]
        is_pure = isinstance(source, Function) and len(source.stages) == 1
        return is_pure and call.type.is_float and is_unbounded(step.reach(call.args))

    while calls := list(filter(is_read_anywhere, find(step.expressions(), op.CALL))):
        before = [write.values for write in step.writes]
        step.bypassed += [call.value[0] for call in calls]
        step.rewrite_values(Rewriter(None, {call: Rewriter(_undef_as_zero)(inlined(call)) for call in calls}))
        if before == [write.values for write in step.writes]:
            break


def redirect(old: Function, new: Function) -> Rewriter:
    def rule(node: Node) -> Node:
        is_call = node.op == op.CALL and node.value[0] is old
        return new.call(node.args, node.value[1]) if is_call else _quiet(node)

    return Rewriter(rule)


class History:
    """Copies of a Func that stop short of an update, since the Func itself gives only its final values."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._copies: list[Function] = []

    def before(self, stage: int) -> Function:
        function, copies = self._function, self._copies
        while len(copies) < stage:
            definition = function.stages[len(copies)]
            copy = Function(f"{function.name}_before_update{len(copies)}")
            if copies:
                earlier = tuple(copies[-1].call(function.args, i) for i in range(len(function.outputs)))
                add_definition(copy, function.args, earlier)
                compute_root(copy)
            change = redirect(function, copy) if copies else Rewriter(_undef_as_zero)
            args, values = (tuple(map(change, nodes)) for nodes in (definition.args, definition.values))
            add_definition(copy, args, values, definition.domain, change(definition.predicate))
            copies.append(copy)
        return copies[stage - 1]
