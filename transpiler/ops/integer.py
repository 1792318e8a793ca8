"""Integer operations that C lacks. No formula needs a type wider than its operands', unless it says so."""

from ..ir import op
from ..ir.term import Term, where
from ..ir.types import U64
from .definition import expansion


@expansion
def absd(a: Term, b: Term) -> Term:
    unsigned = a.type.unsigned
    return a.max(b).to(unsigned) - a.min(b).to(unsigned)


@expansion
def saturating_add(a: Term, b: Term) -> Term:
    if not a.type.signed:
        return a + b.min(~a)
    return a.max(a.type.lo - b.min(0)).min(a.type.hi - b.max(0)) + b


@expansion
def saturating_sub(a: Term, b: Term) -> Term:
    if not a.type.signed:
        return a.max(b) - b
    return a.max(b.max(0) + a.type.lo).min(b.min(0) + a.type.hi) - b


@expansion
def halving_add(a: Term, b: Term) -> Term:
    return (a & b) + ((a ^ b) >> 1)


@expansion
def rounding_halving_add(a: Term, b: Term) -> Term:
    return (a | b) - ((a ^ b) >> 1)


@expansion
def halving_sub(a: Term, b: Term) -> Term:
    return (a >> 1) - (b >> 1) - (~a & b & 1)


@expansion
def mul_high(a: Term, b: Term) -> Term:
    """The upper half of the double-width product. Below 64 bits it widens."""
    dtype = a.type
    if dtype.bits < 64:
        return (a.to(dtype.wider) * b.to(dtype.wider) >> dtype.bits).to(dtype)
    x, y = a.to(U64), b.to(U64)
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & 0xFFFFFFFF)
    high = (x_high * y_high + (first >> 32) + (second >> 32)).to(dtype)
    return high - (a >> 63 & b) - (b >> 63 & a) if dtype.signed else high


@expansion
def popcount(a: Term) -> Term:
    x = a.to(a.type.unsigned)
    ones = int(x.type.hi)
    x = x - (x >> 1 & ones // 3)
    x = (x & ones // 5) + (x >> 2 & ones // 5)
    x = x + (x >> 4) & ones // 17
    return (x * (ones // 255) >> x.type.bits - 8).to(a.type)


@expansion
def count_leading_zeros(a: Term) -> Term:
    x = a.to(a.type.unsigned)
    for step in range(x.type.bits.bit_length() - 1):
        x = x | x >> (1 << step)
    return (~x).apply("popcount").to(a.type)


@expansion
def count_trailing_zeros(a: Term) -> Term:
    return (~a & a - 1).apply("popcount")


def _safe_divisor(b: Term) -> tuple[Term, Term]:
    """Whether C's division could trap on this divisor, and a divisor on which it cannot."""
    traps = b.eq(0) | b.eq(-1) if b.type.signed else b.eq(0)
    return traps, where(traps, 1, b)


@expansion
def div_round_to_zero(a: Term, b: Term) -> Term:
    traps, divisor = _safe_divisor(b)
    return where(traps, a * b, a.apply(op.QUOTIENT, divisor))


@expansion
def div(a: Term, b: Term) -> Term:
    traps, divisor = _safe_divisor(b)
    quotient = a.apply(op.QUOTIENT, divisor)
    if a.type.signed:
        quotient = where(a - quotient * divisor < 0, where(b < 0, quotient + 1, quotient - 1), quotient)
    return where(traps, a * b, quotient)


@expansion
def mod(a: Term, b: Term) -> Term:
    return where(b.eq(0), 0, a - a / b * b)
