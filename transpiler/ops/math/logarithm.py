"""log, as e * ln(2) + log(1 + f) with x = 2**e * (1 + f) and 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from collections.abc import Sequence

from ...ir.term import Term, where
from ...ir.types import F32, I32
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .exponential import LN2_PARTS
from .floats import LN2, bits, exponent_bias, fraction_bits, least_normal, polynomial, precision, register


def decompose(x: Term) -> tuple[Term, Term, float]:
    """e / unit, f and unit, for a positive normal x. The unit, a power of two, saves float32 a shift."""
    shift = fraction_bits(x.type)
    from_root = bits(x) - bits(x.like(math.sqrt(0.5)))
    exponent_field = from_root & -(1 << shift)
    f = (bits(x) - exponent_field).bits_as(x.type) - 1
    if x.type is F32:
        return exponent_field.to(I32).to(F32), f, 2.0**-shift
    # x86 cannot convert 64-bit integers before AVX-512, so the exponent is planted in a float's low bits.
    bias, carrier = exponent_bias(x.type), 2.0**shift
    planted = ((from_root + (bias << shift)) >> shift) | bits(x.like(carrier))
    return planted.bits_as(x.type) - (carrier + bias), f, 1.0


def decompose_anywhere(x: Term) -> tuple[Term, Term, float]:
    """The same, for subnormals too."""
    is_subnormal, lift = x < least_normal(x.type), precision(x.type)
    e, f, unit = decompose(where(is_subnormal, x * 2.0**lift, x))
    return where(is_subnormal, e - lift / unit, e), f, unit


def is_positive_normal(x: Term) -> Term:
    if x.type is F32:
        # Moving the normal floats to the bottom of the signed integers leaves one comparison.
        least, infinity = 0x00800000, 0x7F800000
        return (bits(x) + ((1 << 31) - least)).to(I32) < infinity - least - (1 << 31)
    return (x >= least_normal(x.type)) & (x < math.inf)


def log_by_polynomial(arithmetic: Arithmetic, e: Term, f: Term, unit: float, series: Sequence[float]) -> Term:
    near_one = arithmetic.mul_add(f * f, polynomial(arithmetic, f, series), f)
    return arithmetic.mul_add(e, float(LN2) * unit, near_one)


def _log_by_quotient(
    arithmetic: Arithmetic, e: Term, f: Term, unit: float, addend: Term | None = None
) -> Term:
    """log(1 + f) is 2 * atanh(s) with s = f / (2 + f). Writing 2 * s as f - s * f damps the error of s."""
    high, low = (part * unit for part in LN2_PARTS[f.type.bits])
    s = f / (f + 2)
    square = s * s
    series = polynomial(arithmetic, square, coefficients.ATANH[f.type.bits])
    small = e * low if addend is None else arithmetic.mul_add(e, low, addend)
    correction = arithmetic.mul_add(s, square * series - f, small)
    return arithmetic.mul_add(e, high, f + correction)


def log1p(arithmetic: Arithmetic, x: Term, doubled: Term | None = None) -> Term:
    """log(1 + x) for a finite x >= 0, or the log of twice as much where `doubled` holds."""
    rounded = x + 1
    e, f, unit = decompose(rounded)
    if doubled is not None:
        e = where(doubled, e + 1 / unit, e)
    return _log_by_quotient(arithmetic, e, f, unit, (x - (rounded - 1)) / rounded)


def _log_of_parts(arithmetic: Arithmetic, e: Term, f: Term, unit: float) -> Term:
    if f.type is F32:
        return log_by_polynomial(arithmetic, e, f, unit, coefficients.LOG[32])
    return _log_by_quotient(arithmetic, e, f, unit)


def _log(arithmetic: Arithmetic, x: Term) -> Term:
    return where(x.eq(0), -math.inf, _log_of_parts(arithmetic, *decompose(x)))


def _is_unusual(arithmetic: Arithmetic, x: Term) -> Term:
    return ~(is_positive_normal(x) | x.eq(0))


def _log_anywhere(arithmetic: Arithmetic, x: Term) -> Term:
    finite = where(x < math.inf, _log_of_parts(arithmetic, *decompose_anywhere(x)), x)
    return where(x < 0, math.nan, where(x.eq(0), -math.inf, finite))


register("log", MathFunction(_log, _is_unusual, _log_anywhere))
