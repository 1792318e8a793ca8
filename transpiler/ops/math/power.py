"""pow, as exp(y * log|x|).

The exponential magnifies the logarithm's error by up to the largest exponent, so the logarithm is carried
as the sum of two floats.
"""

import math
from fractions import Fraction

from ...ir import op
from ...ir.term import Term, where
from ...ir.types import F32
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .exponential import (
    LN2_PARTS,
    extreme_exponent,
    full_offset,
    greatest_quick_exponent,
    quick_offset,
    scale_in_two_steps,
    scaled_exp,
    vanishing_exponent,
)
from .floats import (
    LOG2_E,
    bits,
    cancelling_mul_add,
    flip_sign,
    polynomial,
    precision,
    register,
    split_constant,
)
from .logarithm import decompose, decompose_anywhere, is_positive_normal


def _log_in_two_parts(arithmetic: Arithmetic, e: Term, f: Term, unit: float) -> tuple[Term, Term]:
    """The logarithm and its error, from log(1 + f) = 2 * atanh(s / 2) with s = f / (1 + f / 2)."""
    ln2_high, ln2_low = (part * unit for part in LN2_PARTS[f.type.bits])
    half = f * 0.5
    s = f / (half + 1)
    # The division's remainder, over 1 + s / 2, is what rounding s took from the logarithm.
    remainder = cancelling_mul_add(arithmetic, s, -half, f - s)
    whole, small = e * ln2_high, arithmetic.mul_add(e, ln2_low, remainder)
    add_series = _add_float32_series if f.type is F32 else _add_float64_series
    return add_series(arithmetic, whole, small, s, remainder)


def _add_float32_series(
    arithmetic: Arithmetic, whole: Term, small: Term, s: Term, remainder: Term
) -> tuple[Term, Term]:
    mul_add = arithmetic.mul_add
    square = s * s
    lost = remainder * mul_add(s, 1 / 4, -1 / 2)
    if arithmetic.fused:
        excess = mul_add(square, polynomial(arithmetic, square, coefficients.POW_LOG[32]), lost)
        high = mul_add(s, excess, whole + s)
        return high, mul_add(s, excess, (whole - high) + s) + small
    # Keeping the cubic term apart from the smaller ones makes up for the extra roundings.
    leading, *higher = coefficients.POW_LOG[32]
    cubic = s * square * leading
    rest = s * (square * square * polynomial(arithmetic, square, higher) + lost) + small
    high = (whole + s) + (cubic + rest)
    return high, (((whole - high) + s) + cubic) + rest


def _add_float64_series(
    arithmetic: Arithmetic, whole: Term, small: Term, s: Term, remainder: Term
) -> tuple[Term, Term]:
    """The wider exponent range needs the cubic term, s**3 / 12, in two parts as well."""
    mul_add = arithmetic.mul_add
    twelfth, twelfth_rest = split_constant(Fraction(1, 12), precision(s.type))
    square = s * s
    cube = square * s
    cube_rest = mul_add(
        cancelling_mul_add(arithmetic, s, s, -square), s, cancelling_mul_add(arithmetic, square, s, -cube)
    )
    lost = remainder * polynomial(arithmetic, s, (-1 / 2, 1 / 4, -1 / 8, 1 / 16))
    series = mul_add(square, polynomial(arithmetic, square, coefficients.POW_LOG[64]), twelfth_rest)
    rest = mul_add(cube, series, mul_add(cube_rest, twelfth, mul_add(s, lost, small)))
    high = mul_add(cube, twelfth, whole + s) + rest
    return high, cancelling_mul_add(arithmetic, cube, twelfth, (whole - high) + s) + rest


def _reduce_product(arithmetic: Arithmetic, y: Term, high: Term, low: Term, n: Term) -> Term:
    """y * (high + low) - n * ln(2)."""
    ln2_high, ln2_low = LN2_PARTS[y.type.bits]
    leading = cancelling_mul_add(arithmetic, y, high, n * -ln2_high)
    return arithmetic.mul_add(n, -ln2_low, arithmetic.mul_add(y, low, leading))


def _biased_exponent(arithmetic: Arithmetic, x: Term, y: Term, log: Term, offset: float) -> Term:
    return arithmetic.mul_add(where(x.eq(0), -math.inf, log), y * LOG2_E, offset)


def _with_sign(magnitude: Term, x: Term, y: Term) -> Term:
    """Most of the work is on y alone, so it leaves the loop when y is uniform."""
    is_whole, half = y.apply(op.ROUND).eq(y), y * 0.5
    is_odd = is_whole & half.apply(op.ROUND).ne(half)
    sign_mask = where(is_odd, bits(x.like(-0.0)), 0)
    least_base = where(is_whole, -math.inf, x.like(0))
    return where(x < least_base, math.nan, flip_sign(magnitude, bits(x) & sign_mask))


def _pow(arithmetic: Arithmetic, x: Term, y: Term) -> Term:
    high, low = _log_in_two_parts(arithmetic, *decompose(abs(x)))
    offset = quick_offset(x.type)
    biased = _biased_exponent(arithmetic, x, y, high, offset).max(offset + vanishing_exponent(x.type))
    # Where the result vanishes r may be hugely negative or NaN, and its polynomial must stay finite.
    r = _reduce_product(arithmetic, y, high, low, biased - offset).max(-1)
    return _with_sign(scaled_exp(arithmetic, biased, r, coefficients.POW_EXP[x.type.bits]), x, y)


def _is_unusual(arithmetic: Arithmetic, x: Term, y: Term) -> Term:
    high, _ = _log_in_two_parts(arithmetic, *decompose(abs(x)))
    offset = quick_offset(x.type)
    in_reach = _biased_exponent(arithmetic, x, y, high, offset) <= offset + greatest_quick_exponent(x.type)
    return ~(in_reach & (is_positive_normal(abs(x)) | x.eq(0)))


def _pow_anywhere(arithmetic: Arithmetic, x: Term, y: Term) -> Term:
    base = abs(x)
    is_finite = base < math.inf
    high, low = _log_in_two_parts(arithmetic, *decompose_anywhere(base))
    offset, extreme = full_offset(x.type), extreme_exponent(x.type)
    unbounded = _biased_exponent(arithmetic, x, y, where(is_finite, high, base), offset)
    biased = unbounded.min(offset + extreme).max(offset - extreme)
    r = _reduce_product(arithmetic, y, high, low, biased - offset).min(1).max(-1)
    near_one = polynomial(arithmetic, r, (1, *coefficients.POW_EXP[x.type.bits]))
    magnitude = where(base.eq(1), 1, scale_in_two_steps(near_one, biased))
    # Like -0, -infinity may be raised to any power.
    signed = _with_sign(magnitude, where(x.eq(-math.inf), -0.0, x), y)
    result = where(x.eq(x) & y.eq(y), signed, math.nan)
    return where(x.eq(1) | y.eq(0), 1, result)


register("pow", MathFunction(_pow, _is_unusual, _pow_anywhere))
