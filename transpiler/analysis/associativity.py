"""Proves that an update is `state = combine(state, incoming)` for an associative `combine`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, postorder, substitution
from ..ir.types import DType


@dataclass(frozen=True)
class Contest:
    """The `elements` that are replaced together, when `replaces` says that a new key beats the kept one."""

    key: int
    elements: frozenset[int]
    replaces: Node
    keeps_greatest: bool
    ties_keep: bool


@dataclass(frozen=True)
class Monoid:
    """`combined` gives each element of the new state from the variables `left` and `right`."""

    left: tuple[Variable, ...]
    right: tuple[Variable, ...]
    combined: tuple[Node, ...]
    identities: tuple[Node, ...]
    incoming: tuple[Node, ...]
    contests: tuple[Contest, ...]  # those in which it matters which of two equal keys wins

    @property
    def commutative(self) -> bool:
        return not self.contests

    def combine(self, a: Sequence[Node], b: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(map(self.binding(a, b), self.combined))

    def binding(self, a: Sequence[Node], b: Sequence[Node]) -> Rewriter:
        return substitution(dict(zip((*self.left, *self.right), (*a, *b), strict=True)))


_IDENTITIES: dict[str, Callable[[DType], float]] = {
    op.ADD: lambda t: 0,
    op.MUL: lambda t: 1,
    op.MIN: lambda t: t.hi,
    op.MAX: lambda t: t.lo,
    op.AND: lambda t: -1,
    op.OR: lambda t: 0,
    op.XOR: lambda t: 0,
    "saturating_add": lambda t: 0,
}

# For one element: its combining expression, identity and incoming value.
_Element = tuple[Node, Node, Node]


def find_monoid(values: Sequence[Node], state: Sequence[Node], reads: Sequence[Node]) -> Monoid | None:
    """`state` reads each element of the updated site, and `reads` are all the update's reads of its Func."""
    if not set(reads) <= set(state):
        return None
    left = tuple(Variable("a", node.type) for node in state)
    right = tuple(Variable("b", node.type) for node in state)
    hide = Rewriter(replacements=dict(zip(state, left, strict=True)))
    values = [hide(value) for value in values]
    elements: dict[int, _Element] = {}
    contests = []
    for i, value in enumerate(values):
        if element := _single(value, left[i], right[i], frozenset(left)):
            elements[i] = element
    for key in range(len(values)):
        if found := _best_so_far(values, key, left, right):
            contest, followers = found
            contests += [contest] * (len(followers) > 1)
            elements |= followers
    if len(values) == 2 and not elements:
        elements = _complex_product(values, left, right)
    if len(elements) < len(values):
        return None
    combined, identities, incoming = zip(*(elements[i] for i in range(len(values))), strict=True)
    return Monoid(left, right, combined, identities, incoming, tuple(contests))


def _single(value: Node, own: Variable, other: Variable, state: frozenset[Variable]) -> _Element | None:
    """An element that is combined with one operator, wherever in a chain of it the old value stands."""
    if value is own:
        unused = build.const(value.type, 0)
        return own, unused, unused
    for name, absorbing in ((op.MIN, value.type.lo), (op.MAX, value.type.hi), (op.AND, 0), (op.OR, -1)):
        # All that simplification leaves of min(old, 0) on an unsigned type, say.
        if value.equals(absorbing) and not value.type.is_float:
            return (
                build.binary(name, own, other),
                build.const(value.type, _IDENTITIES[name](value.type)),
                value,
            )
    name = op.ADD if value.op == op.SUB else value.op
    if value.op == op.SELECT and state.isdisjoint(value.args[0].free):
        for kept in (1, 2):
            if value.args[kept] is own and (inner := _single(value.args[3 - kept], own, other, state)):
                branches = (inner[1], inner[2]) if kept == 1 else (inner[2], inner[1])
                return inner[0], inner[1], build.select(value.args[0], *branches)
    if name not in _IDENTITIES or (name == "saturating_add" and value.type.signed):
        return None
    identity = build.const(value.type, _IDENTITIES[name](value.type))
    path = [value]
    while (node := path[-1]) is not own:
        inside = [i for i, arg in enumerate(node.args) if not state.isdisjoint(arg.free)]
        subtracts = name == op.ADD and node.op == op.SUB and inside == [0]
        if len(inside) != 1 or not (node.op == name or subtracts):
            return None
        path.append(node.args[inside[0]])
    first = path[-2]
    rest = first.args[1 - first.args.index(own)]
    incoming = Rewriter(replacements={first: build.negate(rest) if first.op == op.SUB else rest})(value)
    operator = build.apply if name == "saturating_add" else build.binary
    return operator(name, own, other), identity, incoming


def _best_so_far(
    values: Sequence[Node], key: int, left: tuple[Variable, ...], right: tuple[Variable, ...]
) -> tuple[Contest, dict[int, _Element]] | None:
    """Elements that are replaced together when a new key beats the kept one, as in argmax."""
    state, kept = frozenset(left), left[key]
    for test in postorder(values):
        if test.op not in (op.LT, op.LE) or kept not in test.args:
            continue
        new = test.args[1 - test.args.index(kept)]
        if not state.isdisjoint(new.free):
            continue
        for replace_when in (True, False):
            keeps_greatest = (test.args[0] is kept) == replace_when
            general = build.binary(test.op, *(right[key] if arg is new else arg for arg in test.args))
            found: dict[int, _Element] = {}
            for i, value in enumerate(values):
                if (
                    value.op == op.SELECT
                    and value.args[0] is test
                    and value.args[1 + replace_when] is left[i]
                ):
                    incoming = value.args[2 - replace_when]
                elif (
                    i == key
                    and value.op == (op.MAX if keeps_greatest else op.MIN)
                    and {*value.args} == {kept, new}
                ):
                    incoming = new
                else:
                    continue
                if state.isdisjoint(incoming.free):
                    branches = (right[i], left[i]) if replace_when else (left[i], right[i])
                    worst = kept.type.lo if keeps_greatest else kept.type.hi
                    identity = build.const(value.type, worst if i == key else 0)
                    found[i] = build.select(general, *branches), identity, incoming
            # If ties replaced, an identity that ties would overwrite a real element.
            ties_keep = (test.op == op.LT) == replace_when
            worst = kept.type.lo if keeps_greatest else kept.type.hi
            if (
                key in found
                and found[key][2] is new
                and (ties_keep or len(found) == 1 or _avoids(new, worst))
            ):
                replaces = general if replace_when else build.logical_not(general)
                return Contest(key, frozenset(found), replaces, keeps_greatest, ties_keep), found
    return None


def _avoids(node: Node, value: float) -> bool:
    return node.type.is_float or not node.lo <= value <= node.hi


def _complex_product(
    values: Sequence[Node], left: tuple[Variable, ...], right: tuple[Variable, ...]
) -> dict[int, _Element]:
    def factors(value: Node, name: str) -> dict[Node, Node]:
        products = value.args if value.op == name and all(arg.op == op.MUL for arg in value.args) else ()
        return {p.args[i]: p.args[1 - i] for p in products for i in (0, 1) if p.args[i] in left}

    real, imaginary = factors(values[0], op.SUB), factors(values[1], op.ADD)
    a, b = left
    if list(real) != [a, b] or imaginary != {a: real[b], b: real[a]}:
        return {}
    if not all(frozenset(left).isdisjoint(part.free) for part in real.values()):
        return {}
    c, d = right
    return {
        0: (build.sub(build.mul(a, c), build.mul(b, d)), build.const(a.type, 1), real[a]),
        1: (build.add(build.mul(a, d), build.mul(b, c)), build.const(a.type, 0), real[b]),
    }
