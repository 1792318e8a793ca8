"""Whether the iterations of a reduction variable can touch one another's elements."""

import math

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Store
from ..ir.traverse import Rewriter, postorder
from ..ir.types import I32, INDEX
from . import coordinates

Site = tuple[Node, ...]


def is_independent(
    variable: Variable, reductions: list[Variable], written: Site, read: list[Site], loads: frozenset[Node]
) -> bool:
    """Whether different values of `variable` write different sites, and read none that another writes.

    `loads` are the subexpressions whose value may change while the update runs.
    """
    exact: dict[Node, Node] = {r: Variable(r.name, INDEX, (r.lo, r.hi)) for r in reductions}
    as_coordinates = Rewriter(replacements={r: build.cast(I32, e) for r, e in exact.items()})
    to_index = coordinates.ToIndex()
    moving = frozenset(exact.values())

    def convert(site: Site) -> list[Node]:
        return [to_index(as_coordinates(arg)) for arg in site]

    stored = convert(written)
    steady = [loads.isdisjoint(postorder([arg])) for arg in written]
    telling = [d for d, arg in enumerate(stored) if steady[d] and _determines(arg, exact[variable], moving)]
    return bool(telling) and all(
        any(other[d] is stored[d] for d in telling)
        or any(
            steady[d] and _never_equal(a, b, moving)
            for d, (a, b) in enumerate(zip(stored, other, strict=True))
        )
        for other in map(convert, read)
    )


def is_wavefront(variable: Variable, written: Site, read: list[Site]) -> bool:
    """Whether one run of the innermost loop reads only its own sites, and rows that it does not write."""
    if not any((parts := index.separate(x, variable)) and parts[0] for x in written):
        return False
    return all(
        site == written
        or any(
            variable not in a.free and (gap := index.sub(a, b)).is_const and gap.value
            for a, b in zip(written, site, strict=True)
        )
        for site in read
    )


def reads_only_itself(store: Store, pointers: set[Variable]) -> bool:
    """Whether the store reads nothing in these arrays but its own element. A gather may read anywhere."""
    nodes = postorder([store.offset, store.value], lambda n: not pointers.isdisjoint(n.free))
    reads = (node for node in nodes if not pointers.isdisjoint(node.args))
    return all(read.op == op.LOAD and read.args == (store.pointer, store.offset) for read in reads)


def _split(arg: Node, moving: frozenset[Node]) -> tuple[index.Terms, Node] | None:
    """The scale of each reduction variable, and the rest, if the coordinate is linear in them."""
    offset, terms = index.decompose(arg)
    scales = {atom: terms.pop(atom) for atom in list(terms) if atom in moving}
    rest = index.compose(offset, terms)
    return (scales, rest) if moving.isdisjoint(rest.free) else None


def _determines(arg: Node, variable: Node, moving: frozenset[Node]) -> bool:
    """Whether the variables are digits of the coordinate, as in r.x + 10 * r.y with r.x below 10."""
    parts = _split(arg, moving)
    if parts is None or variable not in parts[0]:
        return False
    reach: float = 0
    for atom, scale in sorted(parts[0].items(), key=lambda term: abs(term[1])):
        if abs(scale) <= reach:
            return False
        reach += abs(scale) * (atom.hi - atom.lo)
    return True


def _never_equal(a: Node, b: Node, moving: frozenset[Node]) -> bool:
    first, second = _split(a, moving), _split(b, moving)
    if first is None or second is None or not (gap := index.sub(second[1], first[1])).is_const:
        return a.hi < b.lo or b.hi < a.lo
    x, y = index.compose(0, first[0]), index.compose(gap.value, second[0])
    step = math.gcd(*first[0].values(), *second[0].values())
    return x.hi < y.lo or y.hi < x.lo or (step > 0 and gap.value % step != 0)
