"""exp, as 2**n * exp(r) with x = n * ln(2) + r."""

import math
from collections.abc import Sequence

from ...ir.term import Term, where
from ...ir.types import DType
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .floats import (
    LN2,
    LOG2_E,
    bits,
    exponent_bias,
    fraction_bits,
    polynomial,
    power_of_two,
    precision,
    register,
    rounder,
    split_constant,
    subtract_multiple,
)

# The first part is short enough for its product with any exponent to be exact.
LN2_PARTS = {32: split_constant(LN2, 16), 64: split_constant(LN2, 42)}


def reduce_by_ln2(arithmetic: Arithmetic, x: Term, offset: float) -> tuple[Term, Term]:
    """n + offset and r. The offset is `rounder` plus the bias that the exponent field is to have."""
    biased = arithmetic.mul_add(x, LOG2_E, offset)
    return biased, subtract_multiple(arithmetic, x, biased - offset, LN2_PARTS[x.type.bits])


def vanishing_exponent(dtype: DType) -> int:
    """The greatest n for which 2**n * exp(r) always rounds to 0."""
    return -exponent_bias(dtype) - precision(dtype)


def greatest_quick_exponent(dtype: DType) -> int:
    return exponent_bias(dtype) - precision(dtype)


def quick_offset(dtype: DType) -> float:
    return rounder(dtype) - vanishing_exponent(dtype)


def scaled_exp(arithmetic: Arithmetic, biased: Term, r: Term, series: Sequence[float]) -> Term:
    """2**n * exp(r) from n + `quick_offset`, for n from the vanishing to the greatest quick exponent.

    The power of two is too large by 2**precision and the polynomial too small by as much, so one
    multiplication reaches the subnormals and 0. The price is the top of the range.
    """
    shrunk = [math.ldexp(coefficient, -precision(r.type)) for coefficient in (1, *series)]
    return polynomial(arithmetic, r, shrunk) * power_of_two(biased)


def extreme_exponent(dtype: DType) -> int:
    """2**n times a value near 1 overflows at this n, and vanishes at its negative."""
    return 4 - vanishing_exponent(dtype)


def full_offset(dtype: DType) -> float:
    return rounder(dtype) + 2 * exponent_bias(dtype)


def scale_in_two_steps(x: Term, biased: Term) -> Term:
    """x * 2**n from n + `full_offset`, for n between the extreme exponents."""
    first = bits(biased) >> 1
    low, high = ((half << fraction_bits(x.type)).bits_as(x.type) for half in (first, bits(biased) - first))
    return x * low * high


def exp_anywhere(arithmetic: Arithmetic, x: Term, halved: bool = False) -> Term:
    """exp(x), or half of it, over the whole domain."""
    limit = float(extreme_exponent(x.type) * LN2)
    biased, r = reduce_by_ln2(arithmetic, x.min(limit).max(-limit), full_offset(x.type))
    near_one = polynomial(arithmetic, r, (1, *coefficients.EXP[x.type.bits]))
    return where(x.eq(x), scale_in_two_steps(near_one, biased - 1 if halved else biased), x)


def exp_below_overflow(arithmetic: Arithmetic, x: Term) -> Term:
    floor = float(vanishing_exponent(x.type) * LN2)
    biased, r = reduce_by_ln2(arithmetic, x.max(floor), quick_offset(x.type))
    return scaled_exp(arithmetic, biased, r, coefficients.EXP[x.type.bits])


def _is_huge(arithmetic: Arithmetic, x: Term) -> Term:
    return ~(x <= math.floor(greatest_quick_exponent(x.type) * LN2))


register("exp", MathFunction(exp_below_overflow, _is_huge, exp_anywhere))
