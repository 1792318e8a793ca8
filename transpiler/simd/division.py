"""Integer division in lanes: as a multiplication and shifts, or a bit at a time."""

from ..ir import build
from ..ir.node import Node
from ..ir.term import Term, where
from ..ir.types import U8, U16, U32
from .isa import DOUBLING_MUL_HIGH


def divide(value: Node, divisor: int, doubles: bool) -> Node:
    """The Euclidean quotient. `doubles` says that DOUBLING_MUL_HIGH is there for lanes this wide."""
    x, dtype = Term(value), value.type
    if divisor < 0:
        return build.negate(divide(value, -divisor, doubles))
    if value.lo >= 0:
        return _unsigned(x.to(dtype.unsigned), divisor, doubles).to(dtype).node
    # A negative value's complement is not negative, and its quotient is the complement of the one wanted.
    sign = x >> dtype.bits - 1
    magnitude = Term(build.assume((x ^ sign).node, 0, max(value.hi, -value.lo - 1)))
    return (_unsigned(magnitude.to(dtype.unsigned), divisor, doubles).to(dtype) ^ sign).node


def _unsigned(x: Term, divisor: int, doubles: bool) -> Term:
    bits, most = x.type.bits, int(x.node.hi)
    if divisor.bit_count() == 1:
        return x >> divisor.bit_length() - 1
    if most < divisor:
        return x.like(0)
    doubles &= most >> bits - 1 == 0
    for shift in range(bits - doubles if bits <= 16 else 1, bits + divisor.bit_length()):
        multiplier = -(-(1 << shift) // divisor)
        # Rounding the multiplier up adds an error, which must stay below one step of the quotient.
        if (multiplier * divisor - (1 << shift)) * most >= 1 << shift:
            continue
        if doubles and shift >= bits - 1 and multiplier >> bits - 1 == 0:
            high = x.to(x.type.as_signed).apply(DOUBLING_MUL_HIGH, multiplier)
            return Term(build.assume(high.node, 0, most)).to(x.type) >> shift - bits + 1
        if shift < bits and multiplier * most >> bits == 0:
            return x * multiplier >> shift
        if shift >= bits and multiplier >> bits == 0:
            return x.apply("mul_high", multiplier) >> shift - bits
    # The multiplier needs one more bit than a lane has; its top bit is added back without overflow.
    shift = divisor.bit_length()
    high = x.apply("mul_high", -(-(1 << bits + shift) // divisor) - (1 << bits))
    return (x - high >> 1) + high >> shift - 1


def _by_scalar(x: Term, divisor: Term) -> Term:
    """As the last way above, with the multiplier worked out at run time, once for all lanes."""
    bits, divisor = x.type.bits, divisor.max(1)
    shift, wide = bits - (divisor - 1).apply("count_leading_zeros"), divisor.to(x.type.wider)
    excess = (wide.like(1) << shift.to(wide.type)) - wide
    high = x.apply("mul_high", Term(((excess << bits) / wide + 1).to(x.type).node.called("multiplier")))
    rest = Term(build.assume((x - high).node, 0, x.node.hi)) >> shift.min(1)
    return Term(build.assume((rest + high).node, 0, x.node.hi)) >> shift.max(1) - 1


def _by_bits(x: Term, divisor: Term) -> Term:
    result = x.like(0)
    for bit in range(int(x.node.hi).bit_length())[::-1]:
        is_less = x >> bit < divisor
        x, result = where(is_less, x, x - (divisor << bit)), where(is_less, result, result | 1 << bit)
    return result


def without_division(node: Node, is_scalar: bool) -> Node | None:
    """A quotient by a divisor that is not a constant. `is_scalar` says that all lanes have the same one."""
    a, b = map(Term, node.args)
    most = max(a.node.hi, -a.node.lo - 1)
    lanes = next((each for each in (U8, U16, U32)[is_scalar:] if most <= each.hi), None)
    if lanes is None:
        return None
    sign, size = a >> a.type.bits - 1 if a.node.lo < 0 else a.like(0), abs(b)
    top = Term(build.assume((a ^ sign).node, 0, most)).to(lanes)
    result = (_by_scalar if is_scalar else _by_bits)(top, size.to(lanes))
    result = where(size > lanes.hi, 0, result) if size.node.hi > lanes.hi else result
    result = where(b.eq(0), 0, result.to(a.type) ^ sign)
    return (where(b < 0, -result, result) if b.node.lo < 0 else result).node
