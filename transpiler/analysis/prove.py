"""Proofs about coordinates. A failed proof costs speed, never correctness."""

from collections.abc import Callable, Iterable

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, find
from ..ir.types import INDEX, Number

_STEPS = 400


def slack(condition: Node) -> Node | None:
    """An expression that is at least 0 exactly when the comparison of coordinates holds."""
    if condition.op in (op.LE, op.LT) and condition.args[0].type is INDEX:
        return index.combine(((condition.args[1], 1), (condition.args[0], -1)), -(condition.op == op.LT))
    return None


def slacks(condition: Node) -> list[Node]:
    """Expressions that are at least 0 wherever the condition holds."""
    found = []
    for part in build.conjuncts(condition):
        if part.op == op.EQ and part.args[0].type is INDEX:
            found += [index.sub(*part.args), index.sub(*part.args[::-1])]
        elif (margin := slack(part)) is not None:
            found.append(margin)
    return found


def _options(node: Node, atom: Node) -> list[Node]:
    """`node` with each operand of its min or max atom in that atom's place."""
    offset, terms = index.decompose(node)
    scale = terms.pop(atom)
    rest = index.compose(offset, terms)
    return [index.combine(((rest, 1), (option, scale))) for option in atom.args]


def _takes_least(atom: Node, scale: int) -> bool:
    return atom.op == (op.MIN if scale > 0 else op.MAX)


def split_slack(node: Node) -> list[Node]:
    """Simpler expressions that are all at least 0 exactly when this one is."""
    for atom, scale in index.decompose(node)[1].items():
        if _takes_least(atom, scale) and node.size < 60:
            return [part for option in _options(node, atom) for part in split_slack(option)]
    return [node]


class Prover:
    """Bounds expressions by cases, given some that are known to be at least 0."""

    def __init__(self, facts: Iterable[Node] = ()) -> None:
        self.facts = [part for fact in facts for part in split_slack(fact)]
        self._known: dict[Node, Number] = {}
        self._steps = 0

    def lower(self, node: Node) -> Number:
        self._steps = _STEPS
        return self._lower(node)

    def upper(self, node: Node) -> Number:
        return -self.lower(index.scaled(node, -1))

    def at_most(self, a: Node, b: Node) -> bool:
        difference = index.sub(b, a)
        return difference.lo >= 0 or (difference.hi >= 0 and self.lower(difference) >= 0)

    def _lower(self, node: Node) -> Number:
        if node.is_const or self._steps <= 0:
            return node.lo
        if node not in self._known:
            self._steps -= 1
            best = max([node.lo] + [index.sub(node, f).lo for f in self.facts if f.free <= node.free])
            self._known[node] = max(best, self._by_cases(node))
        return self._known[node]

    def _by_cases(self, node: Node) -> Number:
        offset, terms = index.decompose(node)
        for atom, scale in terms.items():
            if _takes_least(atom, scale):
                return min([self._lower(option) for option in _options(node, atom)])
        divisions = [atom for atom in terms if atom.op == op.DIV and atom.args[1].is_const]
        extrema = [atom for atom in terms if atom.op in (op.MIN, op.MAX)]
        if divisions:
            # d * (e / d) lies between e - d + 1 and e.
            atom = divisions[0]
            scale, divisor = terms.pop(atom), atom.args[1].value
            numerator = index.shifted(atom.args[0], 1 - divisor if scale > 0 else 0)
            whole = index.combine(((index.compose(offset, terms), divisor), (numerator, scale)))
            return -(-self._lower(whole) // int(divisor))
        if extrema:
            atom = max(extrema, key=lambda candidate: candidate.depth)
            return max([self._lower(option) for option in _options(node, atom)])
        return node.lo

    def simplifier(self) -> Rewriter:
        """Rewrites the minima, maxima and comparisons that the facts decide."""
        return Rewriter(self._decide, touching=frozenset().union(*(fact.free for fact in self.facts)))

    def _decide(self, node: Node) -> Node:
        if node.type is INDEX and node.op in (op.MIN, op.MAX):
            options = list(node.args)
            for loser in node.args:
                pairs = [(o, loser) if node.op == op.MIN else (loser, o) for o in options if o is not loser]
                if any(self.at_most(*pair) for pair in pairs):
                    options.remove(loser)
            return index.extremum(node.op, options)
        if (margin := slack(node)) is not None:
            if self.lower(margin) >= 0:
                return build.TRUE
            if self.upper(margin) < 0:
                return build.FALSE
        return node


def at_most(a: Node, b: Node) -> bool:
    return Prover().at_most(a, b)


def most_elements(lo: Node, hi: Node) -> int | None:
    """A constant that the extent of [lo, hi] never exceeds, if it has one that says anything."""
    extent = index.extent(lo, hi)
    most = Prover().upper(extent)
    return max(int(most), 0) if most <= 1 << 16 or extent.is_const else None


def _greatest(node: Node, is_known: Callable[[Node], bool]) -> Node | None:
    """A bound from above that is made of known parts."""
    steps = _STEPS

    def bound(part: Node) -> Node | None:
        nonlocal steps
        unknown = {atom: scale for atom, scale in index.decompose(part)[1].items() if not is_known(atom)}
        extrema = [atom for atom in unknown if atom.op in (op.MIN, op.MAX)]
        if not extrema or (steps := steps - 1) < 0:
            return None if unknown else part
        widening = [atom for atom in extrema if not _takes_least(atom, unknown[atom])]
        options = _options(part, max(widening or extrema, key=lambda atom: atom.depth))
        found = [each for each in map(bound, options) if each is not None]
        if widening:
            return index.maximum(*found) if len(found) == len(options) else None
        return index.minimum(*found) if found else None

    return bound(node)


def steady_extent(
    lo: Node, hi: Node, most: int | None, are_steady: Callable[[frozenset[Variable]], bool]
) -> Node | None:
    """A bound on the extent of [lo, hi] that only steady variables affect, such as a tile's size.

    The constant `most` serves unless Params give a closer one.
    """

    def is_known(node: Node) -> bool:
        return are_steady(node.free) and not find([node], op.CALL, op.LOAD)

    extent = index.extent(lo, hi)
    found = _greatest(extent, lambda node: is_known(node) and all(v.type is not INDEX for v in node.free))
    if most is not None:
        return index.number(most) if found is None else index.minimum(found, index.number(most))
    return found or _greatest(extent, is_known)


def at_least_zero(margin: Node) -> Node:
    """The condition `margin >= 0`, with each term on the side where it is added."""
    offset, terms = index.decompose(margin)
    left = index.compose(max(-offset, 0), {atom: -scale for atom, scale in terms.items() if scale < 0})
    return build.le(left, index.add(margin, left))


def solve(margin: Node, variable: Variable) -> tuple[Node | None, Node | None] | None:
    """The least and greatest value of the variable for which `margin >= 0`, None standing for no limit.

    Gives None if the values are not a range that it can work out.
    """
    offset, terms = index.decompose(margin)
    varying = [atom for atom in terms if variable in atom.free]
    if len(varying) != 1:
        return None
    atom = varying[0]
    scale = terms.pop(atom)
    rest = index.compose(offset, terms)
    # atom >= limit for a positive scale, and atom <= limit for a negative one.
    limit = index.div(rest, index.number(-scale))
    if atom is variable:
        return (limit, None) if scale > 0 else (None, limit)
    if atom.op == op.DIV and atom.args[1].is_const:
        divisor = atom.args[1].value
        beyond = index.combine(((atom.args[0], 1), (limit, -divisor)))
        return solve(beyond if scale > 0 else index.combine(((beyond, -1),), divisor - 1), variable)
    return None
