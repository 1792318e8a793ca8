"""The fast_* functions: float32 only, with no slow path and no care for special values."""

from ...ir import op
from ...ir.term import Term, where
from ...ir.types import F32
from ..definition import MATH_FUNCTIONS, Arithmetic, MathFunction
from . import coefficients
from .exponential import LN2_PARTS
from .floats import (
    LN2,
    LOG2_E,
    PI,
    exponent_bias,
    polynomial,
    power_of_two,
    rounder,
    split_constant,
    subtract_multiple,
)
from .logarithm import decompose, log_by_polynomial
from .trigonometric import cosine, sine

# By fusing.
_PI_PARTS = {True: [float(PI)], False: split_constant(PI, 8)}
_LN2_PARTS = {True: [float(LN2)], False: LN2_PARTS[32]}


def _fast_sin(arithmetic: Arithmetic, x: Term) -> Term:
    return sine(arithmetic, x, _PI_PARTS[arithmetic.fused])


def _fast_cos(arithmetic: Arithmetic, x: Term) -> Term:
    return cosine(arithmetic, x, _PI_PARTS[arithmetic.fused])


def _fast_exp(arithmetic: Arithmetic, x: Term) -> Term:
    # Rounding n down makes 2**n infinite or 0 just where the result leaves the normal floats.
    bounded = x.min(89).max(-88)
    n = (bounded * LOG2_E).apply(op.FLOOR)
    r = subtract_multiple(arithmetic, bounded, n, _LN2_PARTS[arithmetic.fused])
    scale = power_of_two(n + (rounder(F32) + exponent_bias(F32)))
    return polynomial(arithmetic, r, (1, *coefficients.FAST_EXP[32])) * scale


def _fast_log(arithmetic: Arithmetic, x: Term) -> Term:
    return log_by_polynomial(arithmetic, *decompose(x), coefficients.FAST_LOG[32])


def _fast_pow(arithmetic: Arithmetic, x: Term, y: Term) -> Term:
    return where(x.eq(0), 0, _fast_exp(arithmetic, y * _fast_log(arithmetic, x)))


MATH_FUNCTIONS["fast_sin", 32] = MathFunction(_fast_sin)
MATH_FUNCTIONS["fast_cos", 32] = MathFunction(_fast_cos)
MATH_FUNCTIONS["fast_exp", 32] = MathFunction(_fast_exp)
MATH_FUNCTIONS["fast_log", 32] = MathFunction(_fast_log)
MATH_FUNCTIONS["fast_pow", 32] = MathFunction(_fast_pow)
