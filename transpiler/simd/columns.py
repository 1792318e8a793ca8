"""Finds what a stencil computes at several columns, and regroups its sums so that there is more of that."""

import math
from collections import Counter
from functools import reduce
from typing import NamedTuple

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.traverse import postorder, use_counts

_COLUMNS = 32  # Loads that lie further apart are taken to be of different rows.
_CHAINS = (op.MIN, op.MAX, op.AND, op.OR)


class Place(NamedTuple):
    """Expressions of one shape differ only in that the loop's variable is moved on to their columns."""

    shape: int
    column: int


class Places:
    """An expression has none if it uses the variable other than to load, or one that is `changing`."""

    def __init__(self, x: Variable, changing: set[Variable]) -> None:
        self._x, self._changing = x, changing
        self._shapes: dict[object, int] = {}
        self._known: dict[Node, Place | None] = {}

    def moves(self, node: Node) -> bool:
        return self._x in node.free and not node.type.name.endswith("*")

    def __call__(self, root: Node) -> Place | None:
        for node in postorder([root], lambda n: self.moves(n) and n not in self._known):
            is_plain = self._changing.isdisjoint(node.free) and node.op != op.EXTERN and not node.sticky
            self._known[node] = self._find(node) if is_plain else None
        return self._known.get(root)

    def _place(self, shape: object, column: int) -> Place:
        return Place(self._shapes.setdefault(shape, len(self._shapes)), column)

    def _find(self, node: Node) -> Place | None:
        if node.op == op.LOAD:
            parts = index.separate(node.args[1], self._x)
            if parts is None or parts[0] <= 0:
                return None
            base, offset = index.split_offset(node.args[1])
            pixel, channel = divmod(offset, parts[0])
            row, column = divmod(pixel + _COLUMNS // 2, _COLUMNS)
            return self._place((node.args[0], node.type, base, row, channel), column)
        moving = [arg for arg in node.args if self._x in arg.free]
        places = {arg: place for arg in moving if (place := self._known.get(arg))}
        if not moving or len(places) < len(set(moving)):
            return None
        first = min(place.column for place in places.values())
        operands = [(places[a].shape, places[a].column - first) if a in places else a for a in node.args]
        return self._place((node.op, node.type, node.value, *operands), first)


def _family(node: Node) -> str | None:
    """The operation, among those that may be regrouped, of which the node is a step."""
    if not node.type.is_integer:
        return None
    is_linear = node.op in (op.ADD, op.SUB) or (node.op in (op.MUL, op.SHL) and node.args[1].is_const)
    return op.ADD if is_linear else node.op if node.op in _CHAINS else None


def _terms(root: Node, inner: set[Node]) -> Counter[Node]:
    """The operands of a chain, each with its weight."""
    terms, pending = Counter[Node](), [(root, 1)]
    while pending:
        node, weight = pending.pop()
        if node is not root and node not in inner:
            terms[node] += weight
        elif node.op in (op.MUL, op.SHL):
            factor = node.args[1].value
            pending.append((node.args[0], weight * (factor if node.op == op.MUL else 1 << factor)))
        else:
            pending += [(node.args[1], -weight if node.op == op.SUB else weight), (node.args[0], weight)]
    return terms


def _joined(name: str, terms: list[tuple[Node, int]]) -> Node:
    if name != op.ADD:
        return reduce(lambda a, b: build.binary(name, a, b), (term for term, _ in terms))
    total = build.const(terms[0][0].type, 0)
    for term, weight in sorted(terms, key=lambda each: (each[0].is_const, each[1] < 0)):
        scaled = build.mul(term, build.const(term.type, abs(weight)))
        total = build.binary(op.SUB if weight < 0 else op.ADD, total, scaled)
    return total


def _by_column(name: str, terms: list[tuple[Node, int]], places: Places) -> Node | None:
    """The same chain with each column joined first, if some columns are multiples of one another."""
    columns: dict[int, list[tuple[int, Node, int]]] = {}
    rest = []
    for term, weight in terms:
        if weight and (place := places(term)):
            columns.setdefault(place.column, []).append((place.shape, term, weight))
        elif weight:
            rest.append((term, weight))
    alike: dict[object, list[tuple[list[tuple[Node, int]], int]]] = {}
    for column in columns.values():
        column.sort(key=lambda each: each[0])
        scale = math.gcd(*(weight for *_, weight in column)) * (1 if column[0][2] > 0 else -1)
        profile = tuple((shape, weight // scale) for shape, _, weight in column)
        alike.setdefault(profile, []).append(([(term, w // scale) for _, term, w in column], scale))
    shared = []
    for group in alike.values():
        if len(group) > 1 and len(group[0][0]) > 1:
            shared += [(_joined(name, own), scale) for own, scale in group]
        else:
            rest += [(term, weight * scale) for own, scale in group for term, weight in own]
    return _joined(name, shared + rest) if shared else None


def regrouped(roots: list[Node], places: Places) -> dict[Node, Node]:
    """What each root becomes."""
    nodes, uses = postorder(roots, places.moves), use_counts(roots)
    inner = {
        arg
        for node in nodes
        for arg in (node.args if _family(node) else ())
        if uses[arg] == 1 and places.moves(arg) and _family(arg) == _family(node)
    }
    made: dict[Node, Node] = {}
    for node in nodes:
        made[node] = build.rebuild(node, tuple([made.get(arg, arg) for arg in node.args]))
        if (
            node not in inner
            and not node.sticky
            and (name := _family(node))
            and not inner.isdisjoint(node.args)
        ):
            terms = [(made.get(term, term), weight) for term, weight in _terms(node, inner).items()]
            if chain := _by_column(name, terms, places):
                made[node] = build.assume(chain, node.lo, node.hi)
    return {root: made.get(root, root) for root in roots}
