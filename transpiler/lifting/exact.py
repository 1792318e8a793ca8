"""C's integers, which may wrap, as exact coordinates. Each assumption that one does not is noted."""

from collections.abc import Callable

from ..ir import build, op
from ..ir.node import Node, make
from ..ir.traverse import postorder
from ..ir.types import BOOL, I32, U32, DType
from .model import has_data, is_invariant
from .polynomial import Polynomial

_LARGEST_SCALE = 1 << 29
_MOST_TERMS = 64
_ON_EXACT = (op.MIN, op.MAX, op.DIV, op.MOD, "div_round_to_zero")


class Exact:
    """`oblige` is told of each value that must lie in a type."""

    def __init__(self, oblige: Callable[[Polynomial | Node, DType], None]) -> None:
        self._oblige = oblige
        self._rings: dict[Node, tuple[Polynomial, bool]] = {}

    def __call__(self, node: Node) -> Polynomial:
        value, may_wrap = self.ring(node)
        if not may_wrap:
            return value
        # Arithmetic on data, as in a hash, is meant to wrap.
        if node.fits(I32) and (has_data(node) or node.type.bits < 32) and not _stays_in(value, node.type):
            is_counter = (
                not has_data(node)
                and not is_invariant(node)
                and node.op == op.CAST
                and node.args[0].depth < 3
            )
            if not is_counter or max(map(abs, value.terms.values()), default=0) > node.type.hi:
                return Polynomial.of(build.cast(I32, node))
        if not _stays_in(value, node.type):
            self._oblige(value, node.type)
        return value

    def ring(self, node: Node) -> tuple[Polynomial, bool]:
        """Its value modulo its type's size, and whether that may differ from its value."""
        if node not in self._rings:
            self._rings[node] = self._ring(node)
        return self._rings[node]

    def _ring(self, node: Node) -> tuple[Polynomial, bool]:
        dtype, args = node.type, node.args
        wraps = not dtype.signed or dtype.bits < 32
        if node.is_const:
            value = dtype.as_signed.wrap(node.value) if dtype.bits >= 32 else node.value
            return (
                (Polynomial.of(value), value != node.value)
                if abs(value) <= I32.hi
                else (self._factor(node), False)
            )
        if node.op == op.CAST and args[0].type.is_integer:
            if args[0].type.bits < dtype.bits:
                return self(args[0]), not args[0].fits(dtype)
            return self.ring(args[0])[0], True
        if node.op in (op.ADD, op.SUB, op.MUL) or (node.op == op.SHL and args[1].is_const):
            (a, a_wraps), (b, b_wraps) = map(self.ring, args)
            if len(a.terms) * len(b.terms) <= _MOST_TERMS:
                value = (
                    a + b
                    if node.op == op.ADD
                    else a - b
                    if node.op == op.SUB
                    else a * (b if node.op == op.MUL else 1 << b.constant)
                )
                if max(map(abs, value.terms.values()), default=0) <= _LARGEST_SCALE:
                    return value, wraps or a_wraps or b_wraps
        return self._factor(node), False

    def _factor(self, node: Node) -> Polynomial:
        args = node.args
        if node.op in _ON_EXACT and not (has_data(node) and node.fits(I32) and node.type is not I32):
            first, second = map(self, args)
            if node.op in (op.DIV, _ON_EXACT[-1]) and second and not first.divided(second)[1]:
                return first.divided(second)[0]
            a, b = first.node(), second.node()
            if node.op != _ON_EXACT[-1]:
                return Polynomial.of(build.binary(node.op, a, b))
            if has_data(a) or is_invariant(a) or not is_invariant(b) or b.is_const:
                return Polynomial.of(build.apply(node.op, a, b))
            # A position that is scaled by a ratio has bounds once it is known to round down.
            self._oblige(first, U32)
            self._oblige(second - 1, U32)
            return Polynomial.of(build.div(a, b))
        if (
            node.op == op.SHR
            and args[1].is_const
            and args[1].value < 31
            and not has_data(node)
            and _is_linear(self.ring(args[0])[0], args[0])
        ):
            return self._factor(
                make(op.DIV, node.type, (args[0], build.const(node.type, 1 << args[1].value)))
            )
        if node.op == op.SELECT:
            return Polynomial.of(
                build.select(args[0], self(args[1]).node(), self(args[2]).node(), node.value)
            )
        if not node.fits(I32):
            self._oblige(node, I32)
        return Polynomial([((build.cast(I32, node),), 1)])

    def comparison(self, name: str, a: Node, b: Node) -> Node | None:
        """The same in int32, if it compares a position with a limit in some other type."""
        moving, limit = (b, a) if is_invariant(a) else (a, b)
        if a.type is I32 or not a.type.is_integer or a.type.bits < 32 or has_data(a) or has_data(b):
            return None
        if is_invariant(moving) or not is_invariant(limit) or not _is_linear(self.ring(moving)[0], moving):
            return None
        if limit.is_const and not limit.fits(I32):
            return None
        position, bound = self.ring(moving)[0].node(), self(limit).node()
        test = build.binary(name, *((position, bound) if moving is a else (bound, position)))
        if a.type.signed or name in (op.EQ, op.NE):
            return test
        # A position below 0 has wrapped to beyond any limit.
        is_below = build.lt(position, build.const(I32, 0))
        return (
            build.all_of((build.logical_not(is_below), test))
            if moving is a
            else build.any_of((is_below, test))
        )


def _is_linear(value: Polynomial, node: Node) -> bool:
    is_plain = all(n.op not in (op.XOR, op.OR, op.NOT) and n.type is not BOOL for n in postorder([node]))
    return is_plain and all(
        len(factors) <= 1 and (not factors or abs(scale) < 1 << 10) for factors, scale in value.terms.items()
    )


def _stays_in(value: Polynomial, dtype: DType) -> bool:
    lo = hi = 0.0
    for factors, scale in value.terms.items():
        ends = [scale]
        for factor in factors:
            ends = [end * int(bound) for end in (min(ends), max(ends)) for bound in (factor.lo, factor.hi)]
        lo, hi = lo + min(ends), hi + max(ends)
    return dtype.holds(lo, hi)
