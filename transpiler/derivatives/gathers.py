"""Turns "add this to that site, at each point of these loops" into a definition over the sites.

Where a coordinate can be solved for a loop variable, the definition gathers along that dimension, which can
then be vectorised or run in parallel. Elsewhere it scatters, and the loop becomes part of an RDom.
"""

from dataclasses import dataclass, field

from ..analysis.intervals import Interval
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.term import Term
from ..ir.traverse import substitution
from ..ir.types import I32
from ..program.function import ReductionDomain
from .reach import Loops, Site

# A gather also visits sites that no point touches. Past these it would mostly do that.
_LARGEST_STRIDE = 8
_LARGEST_OFFSET_RANGE = 64


@dataclass
class Contribution:
    """`values` are by tuple element."""

    site: Site
    values: dict[int, Node]
    loops: Loops
    predicate: Node = build.TRUE


@dataclass
class Placed:
    """A contribution in terms of the receiving Func's Vars, and of an RDom if it needs one."""

    site: Site
    values: dict[int, Node]
    domain: ReductionDomain | None
    condition: Node
    is_pure: bool


def inside(value: Node, ends: Interval) -> Node:
    lo, hi = (build.cast(I32, end) for end in ends)
    return build.all_of((build.le(lo, value), build.le(value, hi)))


def clamped(value: Node, ends: Interval) -> Node:
    return build.clamp(value, *(build.cast(I32, end) for end in ends))


def domain_over(loops: Loops) -> tuple[ReductionDomain | None, dict[Variable, Node]]:
    """A new RDom that visits the points of the loops in their order, and its RVar for each."""
    domain = ReductionDomain("r")
    variables: dict[Variable, Node] = {
        variable: domain.add(
            f"r${'xyzw'[i] if i < 4 else i}", build.cast(I32, lo), build.cast(I32, index.extent(lo, hi))
        )
        for i, (variable, (lo, hi)) in enumerate(loops.items())
    }
    return domain if loops else None, variables


def _scaling(node: Node) -> tuple[str, int] | None:
    """MUL or DIV and a constant, if the node scales its first operand."""
    if node.op in (op.MUL, op.DIV, op.SHL, op.SHR) and node.args[1].is_const:
        amount = node.args[1].value
        if node.op in (op.SHL, op.SHR):
            return op.MUL if node.op == op.SHL else op.DIV, 1 << amount
        if amount > 0 or (amount < 0 and node.op == op.MUL):
            return node.op, amount
    return None


def _moves_slowly(offset: Node, loops: Loops) -> bool:
    if offset.op == op.VAR or offset.free.isdisjoint(loops) or offset.hi - offset.lo <= _LARGEST_OFFSET_RANGE:
        return True
    if scaling := _scaling(offset):
        return (scaling[0] == op.DIV or abs(scaling[1]) <= _LARGEST_STRIDE) and _moves_slowly(
            offset.args[0], loops
        )
    return offset.op in (op.ADD, op.SUB) and all(_moves_slowly(arg, loops) for arg in offset.args)


@dataclass
class _Solution:
    """A variable's values that give a coordinate: one at each point of `loops` that meets `conditions`."""

    value: Term
    conditions: list[Node] = field(default_factory=list)
    loops: Loops = field(default_factory=dict)


def _solve(coordinate: Node, variable: Variable, wanted: Node, loops: Loops) -> _Solution | None:
    solution, stride = _Solution(Term(wanted)), 1
    while coordinate is not variable:
        sides = [i for i, arg in enumerate(coordinate.args) if variable in arg.free]
        if coordinate.type is not I32 or len(sides) != 1:
            return None
        if coordinate.op in (op.ADD, op.SUB):
            offset = Term(coordinate.args[1 - sides[0]])
            if not _moves_slowly(offset.node, loops):
                return None
            if coordinate.op == op.ADD:
                solution.value -= offset
            else:
                solution.value = offset - solution.value if sides[0] else solution.value + offset
        elif (scaling := _scaling(coordinate)) is None:
            return None
        elif scaling[0] == op.MUL:
            stride *= abs(scaling[1])
            solution.conditions.append((solution.value % scaling[1]).eq(0).node)
            solution.value /= scaling[1]
        else:
            remainder = Variable("remainder", I32, (0, scaling[1] - 1))
            solution.loops[remainder] = index.ZERO, index.number(scaling[1] - 1)
            solution.value = solution.value * scaling[1] + Term(remainder)
        coordinate = coordinate.args[sides[0]]
    return solution if stride <= _LARGEST_STRIDE else None


def _preference(variable: Variable, ends: Interval) -> tuple[float, bool]:
    """The longest loop is best removed. Among those of unknown length, a Var's is likely the longest."""
    return -min(index.extent(*ends).hi, 1 << 20), variable.source is not None


def place(contribution: Contribution, args: tuple[Variable, ...]) -> Placed:
    loops, predicate = dict(contribution.loops), contribution.predicate
    # The receiver's Vars may be among the loops' too, so others stand in for them until the end.
    stand_ins = [Variable(arg.name, I32) for arg in args]
    nodes = [*contribution.site, *contribution.values.values()]
    conditions: list[Node] = []
    for d, wanted in enumerate(stand_ins):
        # A predicate may be all that keeps a read in bounds, and it does that only for its own variables.
        candidates = [v for v in loops if v in nodes[d].free and v not in predicate.free]
        for variable in sorted(candidates, key=lambda v: _preference(v, loops[v])):
            if solution := _solve(nodes[d], variable, wanted, loops):
                ends, value = loops.pop(variable), solution.value.node
                loops = solution.loops | loops
                bind = substitution({variable: clamped(value, ends)})
                conditions = [*map(bind, conditions), *solution.conditions, inside(value, ends)]
                nodes = [wanted if i == d else bind(node) for i, node in enumerate(nodes)]
                break
    domain, reductions = domain_over(loops)
    rename = substitution(reductions | dict(zip(stand_ins, args, strict=True)))
    site = tuple(map(rename, nodes[: len(args)]))
    return Placed(
        site,
        dict(zip(contribution.values, map(rename, nodes[len(args) :]), strict=True)),
        domain,
        rename(build.all_of((*conditions, predicate))),
        is_pure=domain is None and site == args and predicate is build.TRUE,
    )
