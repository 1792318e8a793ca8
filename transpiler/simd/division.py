"""Division by a constant, as a multiplication and shifts."""

from ..ir import build
from ..ir.node import Node
from ..ir.term import Term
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
