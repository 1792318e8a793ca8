"""asin, acos, atan and atan2."""

import math

from ...ir import op
from ...ir.term import Term, where
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .floats import flip_sign, polynomial, register, sign_bit


def _odd_series(arithmetic: Arithmetic, x: Term, square: Term, series: dict[int, tuple[float, ...]]) -> Term:
    return arithmetic.mul_add(x * square, polynomial(arithmetic, square, series[x.type.bits]), x)


def _reduced_arcsine(arithmetic: Arithmetic, x: Term) -> tuple[Term, Term]:
    """Whether |x| is small, and asin|x| if it is, or else acos|x| / 2 = asin(sqrt((1 - |x|) / 2))."""
    is_small = abs(x) <= 0.5
    square = where(is_small, x * x, arithmetic.mul_add(abs(x), -0.5, 0.5))
    sine = where(is_small, abs(x), square.apply(op.SQRT))
    return is_small, _odd_series(arithmetic, sine, square, coefficients.ASIN)


def _asin(arithmetic: Arithmetic, x: Term) -> Term:
    is_small, angle = _reduced_arcsine(arithmetic, x)
    return flip_sign(where(is_small, angle, arithmetic.mul_add(angle, -2, math.pi / 2)), sign_bit(x))


def _acos(arithmetic: Arithmetic, x: Term) -> Term:
    is_small, angle = _reduced_arcsine(arithmetic, x)
    signed = flip_sign(angle, sign_bit(x))
    from_an_end = arithmetic.mul_add(signed, 2, where(x < 0, x.like(math.pi), 0))
    return where(is_small, math.pi / 2 - signed, from_an_end)


def _first_quadrant_angle(arithmetic: Arithmetic, slope: Term, is_steep: Term) -> Term:
    """atan(slope), or atan(1 / slope) where `is_steep`, for a slope in [0, 1]."""
    angle = _odd_series(arithmetic, slope, slope * slope, coefficients.ATAN)
    return where(is_steep, math.pi / 2 - angle, angle)


def _atan(arithmetic: Arithmetic, x: Term) -> Term:
    is_steep = abs(x) > 1
    slope = where(is_steep, 1 / abs(x), abs(x))
    return flip_sign(_first_quadrant_angle(arithmetic, slope, is_steep), sign_bit(x))


def _atan2(arithmetic: Arithmetic, y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    quotient = where(is_steep, run, rise) / where(is_steep, rise, run)
    # C99 takes 0 / 0 as 0 here, and infinity / infinity as 1.
    slope = where(rise.eq(run), where(run.eq(0), run, 1), quotient)
    angle = _first_quadrant_angle(arithmetic, slope, is_steep)
    return flip_sign(where(sign_bit(x).ne(0), math.pi - angle, angle), sign_bit(y))


register("asin", MathFunction(_asin))
register("acos", MathFunction(_acos))
register("atan", MathFunction(_atan))
register("atan2", MathFunction(_atan2))
