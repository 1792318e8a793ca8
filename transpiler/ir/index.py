"""Exact algebra on coordinates, kept as `constant + sum of scale * atom`."""

import math
from collections.abc import Iterable
from operator import attrgetter

from . import op
from .node import Node, Variable, constant, make
from .types import I32, INDEX

Terms = dict[Node, int]

# No coordinate is further from 0 than this: the emitted code checks it for every region.
COORDINATE_LIMIT = 1 << 33

_BY_KEY = attrgetter("key")
_LARGEST_COMPARED = 60


def number(value: int) -> Node:
    return constant(INDEX, value)


ZERO, ONE = number(0), number(1)


def coordinate(name: str, owner: str = "", lo: Node | None = None, hi: Node | None = None) -> Variable:
    """A new variable that lies between two expressions."""
    least = max(lo.lo, -COORDINATE_LIMIT) if lo else -COORDINATE_LIMIT
    most = min(hi.hi, COORDINATE_LIMIT) if hi else COORDINATE_LIMIT
    return Variable(name, INDEX, (least, max(least, most)), owner)


def decompose(node: Node) -> tuple[int, Terms]:
    if node.op == op.LINEAR:
        return node.value[0], dict(zip(node.args, node.value[1], strict=True))
    if node.op == op.CONST:
        return node.value, {}
    return 0, {node: 1}


def compose(offset: int, terms: Terms) -> Node:
    atoms = [atom for atom, scale in terms.items() if scale]
    if not atoms:
        return constant(INDEX, offset)
    if len(atoms) > 1:
        atoms.sort(key=_BY_KEY)
    elif offset == 0 and terms[atoms[0]] == 1:
        return atoms[0]
    return make(op.LINEAR, INDEX, tuple(atoms), (offset, tuple([terms[atom] for atom in atoms])))


def combine(parts: Iterable[tuple[Node, int]], offset: int = 0) -> Node:
    """`offset` plus each expression times its scale."""
    terms: Terms = {}
    for node, scale in parts:
        if node.op == op.LINEAR:
            offset += scale * node.value[0]
            for atom, inner in zip(node.args, node.value[1], strict=True):
                terms[atom] = terms.get(atom, 0) + scale * inner
        elif node.op == op.CONST:
            offset += scale * node.value
        else:
            terms[node] = terms.get(node, 0) + scale
    return compose(offset, terms)


def add(a: Node, b: Node) -> Node:
    return combine(((a, 1), (b, 1)))


def sub(a: Node, b: Node) -> Node:
    return combine(((a, 1), (b, -1)))


def shifted(a: Node, offset: int) -> Node:
    return combine(((a, 1),), offset) if offset else a


def scaled(a: Node, scale: int) -> Node:
    return combine(((a, scale),))


def extent(lo: Node, hi: Node) -> Node:
    return combine(((hi, 1), (lo, -1)), 1)


def last(lo: Node, count: Node) -> Node:
    return combine(((lo, 1), (count, 1)), -1)


def split_offset(node: Node) -> tuple[Node, int]:
    """The expression without its constant, and that constant."""
    if node.op == op.CONST:
        return ZERO, node.value
    if node.op == op.LINEAR and node.value[0]:
        return shifted(node, -node.value[0]), node.value[0]
    return node, 0


def separate(node: Node, variable: Variable) -> tuple[int, Node] | None:
    """`(scale, rest)` if the expression is `scale * variable + rest` and `rest` is free of the variable."""
    offset, terms = decompose(node)
    scale = terms.pop(variable, 0)
    if any(variable in atom.free for atom in terms):
        return None
    return scale, compose(offset, terms)


def mul(a: Node, b: Node) -> Node:
    if a.is_const:
        return scaled(b, a.value)
    if b.is_const:
        return scaled(a, b.value)
    return make(op.MUL, INDEX, (a, b))


def div(a: Node, b: Node) -> Node:
    if not b.is_const:
        return a if a is ZERO else make(op.DIV, INDEX, (a, b))
    divisor = b.value
    if divisor <= 0:
        return scaled(div(a, number(-divisor)), -1) if divisor else ZERO
    offset, terms = decompose(a)
    whole = [(atom, scale // divisor) for atom, scale in terms.items() if scale % divisor == 0]
    rest = {atom: scale for atom, scale in terms.items() if scale % divisor}
    if rest:
        whole.append((_div_remainder(offset % divisor, rest, divisor), 1))
    return combine(whole, offset // divisor)


def _div_remainder(offset: int, terms: Terms, divisor: int) -> Node:
    common = math.gcd(divisor, *terms.values())
    if common > 1:
        reduced = compose(offset // common, {atom: scale // common for atom, scale in terms.items()})
        return div(reduced, number(divisor // common))
    if len(terms) == 1:
        [(atom, scale)] = terms.items()
        if scale == 1 and atom.op == op.DIV and atom.args[1].is_const:
            inner = atom.args[1].value
            return div(shifted(atom.args[0], offset * inner), number(inner * divisor))
    return make(op.DIV, INDEX, (compose(offset, terms), number(divisor)))


def mod(a: Node, b: Node) -> Node:
    if not b.is_const:
        return a if a.lo >= 0 and a.hi < b.lo else make(op.MOD, INDEX, (a, b))
    modulus = abs(b.value)
    if modulus <= 1:
        return ZERO
    offset, terms = decompose(a)
    rest = compose(offset % modulus, {atom: scale for atom, scale in terms.items() if scale % modulus})
    if rest.lo // modulus == rest.hi // modulus:
        return shifted(rest, -int(rest.lo // modulus) * modulus)
    return make(op.MOD, INDEX, (rest, number(modulus)))


def rejoined(node: Node) -> Node:
    """Puts `a` for `a / d * d + a % d`, as in the address of a fused loop."""
    terms = decompose(node)[1]
    for atom, scale in terms.items():
        if atom.op == op.MOD and atom.args[1].is_const:
            quotient, step = div(*atom.args), scale * atom.args[1].value
            if terms.get(quotient) == step:
                return rejoined(
                    combine(((node, 1), (atom, -scale), (quotient, -step), (atom.args[0], scale)))
                )
    return node


def minimum(*args: Node) -> Node:
    return extremum(op.MIN, args)


def maximum(*args: Node) -> Node:
    return extremum(op.MAX, args)


def clamp(a: Node, lo: Node, hi: Node) -> Node:
    return maximum(minimum(a, hi), lo)


def saturate(a: Node) -> Node:
    """The nearest value that an int32 holds."""
    return clamp(a, number(int(I32.lo)), number(int(I32.hi)))


def alternatives(node: Node, kind: str) -> list[Node]:
    """The expressions of which `node` is the minimum, or the maximum."""
    if node.op == kind:
        return list(node.args)
    if node.op == op.LINEAR and len(node.args) == 1 and node.args[0].op == kind and node.value[1][0] > 0:
        return [combine(((arg, node.value[1][0]),), node.value[0]) for arg in node.args[0].args]
    return [node]


def extremum(kind: str, args: Iterable[Node]) -> Node:
    """The least (op.MIN) or greatest (op.MAX) of the expressions, without those that can never be it."""
    sign = 1 if kind == op.MIN else -1
    best: dict[Node, int] = {}
    args = list(dict.fromkeys(args))
    for arg in args:
        for option in alternatives(arg, kind):
            base, offset = split_offset(option)
            if base not in best or sign * offset < sign * best[base]:
                best[base] = offset
    options = [shifted(base, offset) for base, offset in best.items()]
    for option in list(options):
        if any(other is not option and _beats(kind, other, option) for other in options):
            options.remove(option)
    if len(options) == 1:
        return options[0]
    # An operand that is the answer keeps its form, so that it still cancels with itself.
    for arg in args:
        if arg.op != kind and {*alternatives(arg, kind)} == {*options}:
            return arg
    options.sort(key=_BY_KEY)
    # A constant kept outside lets min(a + 1, b + 1) - min(a, b) cancel.
    common = {split_offset(option)[1] for option in options}
    if len(common) == 1 and (offset := common.pop()):
        return shifted(extremum(kind, [shifted(option, -offset) for option in options]), offset)
    return make(kind, INDEX, tuple(options))


def _beats(kind: str, winner: Node, loser: Node) -> bool:
    return _plainly_at_most(*((winner, loser) if kind == op.MIN else (loser, winner)))


def _plainly_at_most(low: Node, high: Node) -> bool:
    """Looks only through minima and maxima, so it is cheap enough to ask of every pair."""
    if low.hi <= high.lo:
        return True
    if low.free.isdisjoint(high.free) or low.size + high.size > _LARGEST_COMPARED:
        return False
    if split_offset(low)[0] is split_offset(high)[0]:
        return split_offset(low)[1] <= split_offset(high)[1]
    if len(parts := alternatives(low, op.MAX)) > 1:
        return all(_plainly_at_most(part, high) for part in parts)
    if len(parts := alternatives(high, op.MIN)) > 1:
        return all(_plainly_at_most(low, part) for part in parts)
    lows, highs = alternatives(low, op.MIN), alternatives(high, op.MAX)
    if len(lows) + len(highs) > 2:
        pairs = [(low, b) for b in highs] if len(highs) > 1 else [(a, high) for a in lows]
        pairs += [(a, high) for a in lows] if len(highs) > 1 and len(lows) > 1 and high.size < 12 else []
        return any(_plainly_at_most(a, b) for a, b in pairs)
    if low.op == high.op == op.DIV and low.args[1] is high.args[1] and low.args[1].is_const:
        return _plainly_at_most(low.args[0], high.args[0])
    return sub(high, low).lo >= 0
