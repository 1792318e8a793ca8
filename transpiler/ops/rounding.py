"""Rounding a float to a whole number, for targets that have neither an instruction nor a library for it."""

from ..ir import op
from ..ir.term import Term, where
from .definition import expansion
from .math.floats import flip_sign, fraction_bits, sign_bit


@expansion
def trunc(x: Term) -> Term:
    magnitude = abs(x)
    whole = flip_sign(magnitude.to(x.type.as_signed).to(x.type), sign_bit(x))
    return where(magnitude < 2.0 ** fraction_bits(x.type), whole, x)


@expansion
def floor(x: Term) -> Term:
    whole = x.apply(op.TRUNC)
    return where(x < whole, whole - 1, whole)


@expansion
def ceil(x: Term) -> Term:
    whole = x.apply(op.TRUNC)
    return where(whole < x, whole + 1, whole)


@expansion
def round(x: Term) -> Term:
    """From this size on a float has no fraction, so the addition rounds to even."""
    magnitude, large = abs(x), 2.0 ** fraction_bits(x.type)
    return where(magnitude < large, flip_sign(magnitude + large - large, sign_bit(x)), x)
