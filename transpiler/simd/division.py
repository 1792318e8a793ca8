"""Division by a constant, as a multiplication and shifts."""

from __future__ import annotations

from ..ir import build
from ..ir.node import Node
from ..ir.term import Term


def divide(value: Node, divisor: int) -> Node:
    """The Euclidean quotient."""
    x, dtype = Term(value), value.type
    if divisor < 0:
        return build.negate(divide(value, -divisor))
    if value.lo >= 0:
        return _unsigned(x.to(dtype.unsigned), divisor).to(dtype).node
    # A negative value's complement is not negative, and its quotient is the complement of the one wanted.
    sign = x >> dtype.bits - 1
    magnitude = Term(build.assume((x ^ sign).node, 0, max(value.hi, -value.lo - 1)))
    return (_unsigned(magnitude.to(dtype.unsigned), divisor).to(dtype) ^ sign).node


def _unsigned(x: Term, divisor: int) -> Term:
    bits, most = x.type.bits, int(x.node.hi)
    if divisor.bit_count() == 1:
        return x >> divisor.bit_length() - 1
    if most < divisor:
        return x.like(0)
    for shift in range(bits if bits <= 16 else 1, bits + divisor.bit_length()):
        multiplier = -(-(1 << shift) // divisor)
        # Rounding the multiplier up adds an error, which must stay below one step of the quotient.
        if (multiplier * divisor - (1 << shift)) * most >= 1 << shift:
            continue
        if shift < bits and multiplier * most >> bits == 0:
            return x * multiplier >> shift
        if shift >= bits and multiplier >> bits == 0:
            return x.apply("mul_high", multiplier) >> shift - bits
    # The multiplier needs one more bit than a lane has; its top bit is added back without overflow.
    shift = divisor.bit_length()
    high = x.apply("mul_high", -(-(1 << bits + shift) // divisor) - (1 << bits))
    return (x - high >> 1) + high >> shift - 1
