"""Constant bounds of an operation, from those of its operands. They hold even where integers wrap."""

import math
from collections.abc import Callable
from itertools import permutations, product
from typing import Any, Protocol

from . import op
from .arithmetic import ON_FLOATS, ON_INTEGERS, euclidean_div, round_to
from .types import BOOL, DType, Number
lazy from .node import Node

Range = tuple[Any, Any]


class Bounded(Protocol):
    @property
    def lo(self) -> Number: ...
    @property
    def hi(self) -> Number: ...


_SAME_AS_FIRST = frozenset((op.LIKELY, op.STRICT))
_ANY_FLOAT = (-math.inf, math.inf)


def value_range(name: str, dtype: DType, args: tuple[Node, ...], value: Any) -> Range:
    if name == op.SELECT:
        return min(args[1].lo, args[2].lo), max(args[1].hi, args[2].hi)
    if name in _SAME_AS_FIRST:
        return args[0].lo, args[0].hi
    if name == op.CALL:
        known: Range = value[0].value_range(value[1])
        return known
    if name in (op.LOAD, op.ASSUME):
        return value or (dtype.lo, dtype.hi)
    if dtype.is_float:
        return _float_range(name, dtype, args)
    lo, hi = unwrapped_range(name, dtype, args, value)
    if dtype.lo <= lo and hi <= dtype.hi:
        return lo, hi
    if dtype.is_integer and hi - lo < dtype.hi - dtype.lo and not args[0].type.is_float:
        lo, hi = dtype.wrap(lo), dtype.wrap(hi)
        if lo <= hi:
            return lo, hi
    return dtype.lo, dtype.hi


def unwrapped_range(name: str, dtype: DType, args: tuple[Node, ...], value: Any = None) -> Range:
    """The bounds of an integer operation if it had unlimited width."""
    if name == op.LINEAR:
        lo = hi = value[0]
        for scale, arg in zip(value[1], args, strict=True):
            lo += scale * (arg.lo if scale > 0 else arg.hi)
            hi += scale * (arg.hi if scale > 0 else arg.lo)
        return lo, hi
    if name == op.ADD and (blend := _blend(uncast(args[0]), uncast(args[1]))):
        return blend
    return range_from_bounds(name, dtype, *args)


def range_from_bounds(name: str, dtype: DType, *args: Bounded) -> Range:
    """The same, from nothing but the operands' bounds."""
    rule = _INTEGER_RULES.get(name)
    return rule(dtype, *args) if rule else (dtype.lo, dtype.hi)


def wraps(node: Node) -> bool:
    """Whether the operation's exact result may not fit its type."""
    return not node.type.holds(*unwrapped_range(node.op, node.type, node.args, node.value))


def uncast(node: Node) -> Node:
    """An integer without the casts that keep its value."""
    while node.op == op.CAST and node.args[0].type.is_integer and node.args[0].fits(node.type):
        node = node.args[0]
    return node


def _complements(weight: Node, rest: Node) -> Number | None:
    """What two weights add up to, if neither is negative and the second is a constant less the first."""
    weight, rest = uncast(weight), uncast(rest)
    if rest.op not in (op.SUB, op.NOT) or uncast(rest.args[-1]) is not weight or min(weight.lo, rest.lo) < 0:
        return None
    if rest.op == op.NOT:
        return rest.type.hi
    return rest.args[0].lo if rest.args[0].is_const and not wraps(rest) else None


def _blend(a: Node, b: Node) -> Range | None:
    """A sum of the form `p * w + q * (whole - w)` lies between its ends."""
    if a.op == b.op == op.MUL and not wraps(a) and not wraps(b):
        for (p, w), (q, v) in product(permutations(a.args), permutations(b.args)):
            if whole := _complements(w, v) or _complements(v, w):
                return max(a.lo + b.lo, min(p.lo, q.lo) * whole), min(a.hi + b.hi, max(p.hi, q.hi) * whole)
    return None


def _corners(function: Callable[[Any, Any], Any], a: Node, b: Node) -> Range:
    results = [function(x, y) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return min(results), max(results)


def _cast(dtype: DType, a: Node) -> Range:
    if not a.type.is_float:
        return a.lo, a.hi
    return (int(a.lo), int(a.hi)) if _finite(a) else _ANY_FLOAT


def _div(dtype: DType, a: Node, b: Node) -> Range:
    if b.lo > 0 or b.hi < 0:
        return _corners(euclidean_div, a, b)
    if b.lo >= 0:
        return min(a.lo, 0), max(a.hi, 0)
    return -_magnitude(a), _magnitude(a)


def _mod(dtype: DType, a: Node, b: Node) -> Range:
    limit = max(_magnitude(b) - 1, 0)
    return 0, min(limit, a.hi) if a.lo >= 0 else limit


def _magnitude(a: Node) -> Any:
    return max(-a.lo, a.hi)


def _abs(lo: Number, hi: Number) -> Range:
    return max(lo, -hi, 0), max(-lo, hi)


def _and(dtype: DType, a: Node, b: Node) -> Range:
    limits = [x.hi for x in (a, b) if x.lo >= 0]
    return (0, min(limits)) if limits else _any_bits(dtype, a, b)


def _any_bits(dtype: DType, a: Node, b: Node) -> Range:
    span = 1 << int(max(a.hi, b.hi, -a.lo - 1, -b.lo - 1)).bit_length()
    return (0 if a.lo >= 0 and b.lo >= 0 else -span), span - 1


def _shift(name: str) -> Callable[..., Range]:
    def rule(dtype: DType, a: Node, b: Node) -> Range:
        return _corners(lambda x, y: ON_INTEGERS[name](x, min(max(y, 0), dtype.bits)), a, b)

    return rule


def _ordered(strict: bool) -> Callable[..., Range]:
    def rule(dtype: DType, a: Node, b: Node) -> Range:
        if (a.hi < b.lo if strict else a.hi <= b.lo) and _finite(a) and _finite(b):
            return 1, 1
        return (0, 0) if (a.lo >= b.hi if strict else a.lo > b.hi) else (0, 1)

    return rule


def _saturated(dtype: DType, lo: Number, hi: Number) -> Range:
    return min(max(lo, dtype.lo), dtype.hi), min(max(hi, dtype.lo), dtype.hi)


def _bit_count(dtype: DType, a: Node) -> Range:
    return 0, dtype.bits


_INTEGER_RULES: dict[str, Callable[..., Range]] = {
    op.CAST: _cast,
    op.PROMISE: lambda t, a, lo, hi: (a.lo, a.hi),
    op.ADD: lambda t, a, b: (a.lo + b.lo, a.hi + b.hi),
    op.SUB: lambda t, a, b: (a.lo - b.hi, a.hi - b.lo),
    op.MUL: lambda t, a, b: (
        tuple(x * x for x in _abs(a.lo, a.hi)) if a is b else _corners(ON_INTEGERS[op.MUL], a, b)
    ),
    op.DIV: _div,
    op.MOD: _mod,
    op.QUOTIENT: lambda t, a, b: (0, a.hi) if a.lo >= 0 and b.lo >= 0 else (-_magnitude(a), _magnitude(a)),
    op.MIN: lambda t, *args: (min([a.lo for a in args]), min([a.hi for a in args])),
    op.MAX: lambda t, *args: (max([a.lo for a in args]), max([a.hi for a in args])),
    op.LT: _ordered(strict=True),
    op.LE: _ordered(strict=False),
    op.EQ: lambda t, a, b: (0, 0) if a.hi < b.lo or b.hi < a.lo else (0, 1),
    op.NE: lambda t, a, b: (1, 1) if a.hi < b.lo or b.hi < a.lo else (0, 1),
    op.AND: _and,
    op.OR: _any_bits,
    op.XOR: _any_bits,
    op.NOT: lambda t, a: (0, 1) if t is BOOL else (-a.hi - 1, -a.lo - 1),
    op.SHL: _shift(op.SHL),
    op.SHR: _shift(op.SHR),
    op.ABS: lambda t, a: _abs(a.lo, a.hi),
    "absd": lambda t, a, b: _abs(a.lo - b.hi, a.hi - b.lo),
    "saturating_add": lambda t, a, b: _saturated(t, a.lo + b.lo, a.hi + b.hi),
    "saturating_sub": lambda t, a, b: _saturated(t, a.lo - b.hi, a.hi - b.lo),
    "halving_add": lambda t, a, b: ((a.lo + b.lo) >> 1, (a.hi + b.hi) >> 1),
    "rounding_halving_add": lambda t, a, b: ((a.lo + b.lo + 1) >> 1, (a.hi + b.hi + 1) >> 1),
    "mul_high": lambda t, a, b: _corners(lambda x, y: x * y >> t.bits, a, b),
    "popcount": _bit_count,
    "count_leading_zeros": _bit_count,
    "count_trailing_zeros": _bit_count,
}


def _finite(a: Node) -> bool:
    return -math.inf < a.lo and a.hi < math.inf


def _float_range(name: str, dtype: DType, args: tuple[Node, ...]) -> Range:
    # Rounding keeps order, so an operation's bounds are that operation on its operands' bounds.
    if name in (op.MIN, op.MAX):
        a, b = args
        pick = min if name == op.MIN else max
        if not _finite(b):
            return min(a.lo, b.lo), max(a.hi, b.hi)
        if not _finite(a):
            return (min(a.lo, b.lo), b.hi) if name == op.MIN else (b.lo, max(a.hi, b.hi))
        return pick(a.lo, b.lo), pick(a.hi, b.hi)
    if not args or not all(map(_finite, args)):
        return _ANY_FLOAT
    a = args[0]
    if name in (op.ADD, op.SUB, op.MUL) or (name == op.DIV and (args[1].lo > 0 or args[1].hi < 0)):
        lo, hi = _corners(ON_FLOATS[name], a, args[1])
    elif name == op.FMA:
        results = [
            ON_FLOATS[name](x, y, z)
            for x in (a.lo, a.hi)
            for y in (args[1].lo, args[1].hi)
            for z in (args[2].lo, args[2].hi)
        ]
        lo, hi = min(results), max(results)
    elif name in op.ROUNDINGS or (name == op.SQRT and a.lo >= 0):
        lo, hi = ON_FLOATS[name](a.lo), ON_FLOATS[name](a.hi)
    elif name == op.CAST:
        lo, hi = (x if abs(x) > 1 << 53 else float(x) for x in (a.lo, a.hi))
    elif name == op.NEG:
        lo, hi = -a.hi, -a.lo
    elif name == op.ABS:
        lo, hi = map(float, _abs(a.lo, a.hi))
    elif name in ("sin", "cos", "tanh"):
        lo, hi = -1.0, 1.0
    else:
        return _ANY_FLOAT
    return round_to(dtype, lo), round_to(dtype, hi)
