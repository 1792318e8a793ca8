"""sinh, cosh, tanh and their inverses."""

import math

from ...ir import op
from ...ir.term import Term, where
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .exponential import exp_anywhere, reduce_by_ln2
from .floats import (
    LN2,
    LOG2_E,
    exponent_bias,
    flip_sign,
    polynomial,
    power_of_two,
    precision,
    register,
    rounder,
    sign_bit,
)
from .logarithm import log1p


def _by_addition_formula(arithmetic: Arithmetic, x: Term, odd: bool) -> Term:
    """sinh|x| if `odd`, else cosh(x), from those of n * ln(2), which are sums of powers of two, and of r."""
    offset = rounder(x.type) + exponent_bias(x.type) - 1
    biased, r = reduce_by_ln2(arithmetic, abs(x), offset)
    rising, falling = power_of_two(biased), power_of_two(2 * offset - biased)
    same, other = (rising - falling, rising + falling) if odd else (rising + falling, rising - falling)
    square = r * r
    sinh = arithmetic.mul_add(r * square, polynomial(arithmetic, square, coefficients.SINH[x.type.bits]), r)
    cosh_excess = square * polynomial(arithmetic, square, coefficients.COSH[x.type.bits])
    return same + arithmetic.mul_add(other, sinh, same * cosh_excess)


def _sinh(arithmetic: Arithmetic, x: Term) -> Term:
    return flip_sign(_by_addition_formula(arithmetic, x, odd=True), sign_bit(x))


def _cosh(arithmetic: Arithmetic, x: Term) -> Term:
    return _by_addition_formula(arithmetic, x, odd=False)


def _is_huge(arithmetic: Arithmetic, x: Term) -> Term:
    """Whether 2**(-n - 1) may be subnormal."""
    return ~(abs(x) <= math.floor((exponent_bias(x.type) - 2) * LN2))


def _huge_cosh(arithmetic: Arithmetic, x: Term) -> Term:
    return exp_anywhere(arithmetic, abs(x), halved=True)


def _huge_sinh(arithmetic: Arithmetic, x: Term) -> Term:
    return flip_sign(_huge_cosh(arithmetic, x), sign_bit(x))


def _tanh(arithmetic: Arithmetic, x: Term) -> Term:
    """With |x| = n * ln(2) / 2 + r and b = r / (exp(2 * r) - 1), this is q / (q + 2 * b), where
    q = (2**n - 1) * (b + r) + r. That neither cancels near 0 nor passes 1.
    """
    mul_add = arithmetic.mul_add
    saturated = abs(x).min(float((precision(x.type) + 4) * LN2 / 2))
    offset = rounder(x.type) + exponent_bias(x.type)
    biased = mul_add(saturated, 2 * LOG2_E, offset)
    # The result flattens faster than the error of a one-part ln(2) grows.
    r = mul_add(biased - offset, float(-LN2 / 2), saturated)
    series = polynomial(arithmetic, r * r, [term / 2 for term in coefficients.COTH[x.type.bits]])
    b = mul_add(r, mul_add(r, series, -0.5), 0.5)
    q = mul_add(power_of_two(biased) - 1, b + r, r)
    quotient = q / mul_add(b, 2, q)
    # tanh never exceeds its argument, so this only brings back a NaN.
    return flip_sign(quotient.min(abs(x)), sign_bit(x))


def _is_large(x: Term) -> Term:
    """Whether adding 1 is lost on x, so that x + sqrt(x * x ± 1), which might overflow, is 2 * x."""
    return x > 2.0 ** (precision(x.type) + 1)


def _asinh(arithmetic: Arithmetic, x: Term) -> Term:
    size, square = abs(x), x * x
    excess = size + square / ((square + 1).apply(op.SQRT) + 1)
    result = log1p(arithmetic, where(_is_large(size), size, excess), doubled=_is_large(size))
    return where(size < math.inf, flip_sign(result, sign_bit(x)), x)


def _acosh(arithmetic: Arithmetic, x: Term) -> Term:
    above = x - 1
    excess = above + arithmetic.mul_add(above, above, above + above).apply(op.SQRT)
    result = log1p(arithmetic, where(_is_large(x), x, excess), doubled=_is_large(x))
    return where(x < 1, math.nan, where(x < math.inf, result, x))


def _atanh(arithmetic: Arithmetic, x: Term) -> Term:
    size = abs(x)
    inside = log1p(arithmetic, (size + size) / (1 - size)) * 0.5
    return flip_sign(where(size < 1, inside, where(size.eq(1), x.like(math.inf), math.nan)), sign_bit(x))


register("sinh", MathFunction(_sinh, _is_huge, _huge_sinh))
register("cosh", MathFunction(_cosh, _is_huge, _huge_cosh))
register("tanh", MathFunction(_tanh))
register("asinh", MathFunction(_asinh))
register("acosh", MathFunction(_acosh))
register("atanh", MathFunction(_atanh))
