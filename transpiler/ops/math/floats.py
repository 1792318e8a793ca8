"""What the formulas share: the layout of floats, polynomials, and arithmetic beyond one float's precision."""

import math
from collections.abc import Sequence
from fractions import Fraction

from ...ir.arithmetic import FLOAT_FORMATS
from ...ir.term import Operand, Term
from ...ir.types import DType
from ..definition import MATH_FUNCTIONS, Arithmetic, MathFunction

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
LOG2_E = float(1 / LN2)

_LONGEST_HORNER_CHAIN = 7


def register(name: str, function: MathFunction) -> None:
    """Define a function whose formulas serve both float32 and float64."""
    MATH_FUNCTIONS[name, 32] = MATH_FUNCTIONS[name, 64] = function


def precision(dtype: DType) -> int:
    return FLOAT_FORMATS[dtype][0]


def fraction_bits(dtype: DType) -> int:
    return precision(dtype) - 1


def exponent_bias(dtype: DType) -> int:
    return FLOAT_FORMATS[dtype][2] - 1


def least_normal(dtype: DType) -> float:
    return math.ldexp(1, 1 - exponent_bias(dtype))


def rounder(dtype: DType) -> float:
    """Adding this rounds a small float to an integer, which the low bits of the sum then hold."""
    return math.ldexp(1.5, fraction_bits(dtype))


def bits(x: Term) -> Term:
    return x.bits_as(x.type.unsigned)


def sign_bit(x: Term) -> Term:
    return bits(x) & (1 << (x.type.bits - 1))


def flip_sign(x: Term, sign: Term) -> Term:
    """`x`, negated where `sign`, an integer with no other bit set, has its top bit."""
    return (bits(x) ^ sign).bits_as(x.type)


def power_of_two(biased: Term) -> Term:
    """The power of two whose exponent field is in the low bits of `biased`, a sum made with `rounder`."""
    return (bits(biased) << fraction_bits(biased.type)).bits_as(biased.type)


def polynomial(arithmetic: Arithmetic, x: Term, coefficients: Sequence[float]) -> Term:
    """The polynomial with these coefficients, the constant first."""
    if len(coefficients) <= _LONGEST_HORNER_CHAIN:
        return polynomial_chain(arithmetic, x, coefficients)
    # Two chains halve the latency. The leading terms, which decide the error, stay in one.
    square = x * x
    even, odd = (polynomial_chain(arithmetic, square, coefficients[start::2]) for start in (2, 3))
    return _horner(arithmetic, x, coefficients[:2], arithmetic.mul_add(odd, x, even))


def polynomial_chain(arithmetic: Arithmetic, x: Term, coefficients: Sequence[float]) -> Term:
    """The same by Horner's rule alone, which takes the fewest operations."""
    return _horner(arithmetic, x, coefficients[:-1], x.like(coefficients[-1]))


def _horner(arithmetic: Arithmetic, x: Term, lower: Sequence[float], total: Term) -> Term:
    for coefficient in reversed(lower):
        total = arithmetic.mul_add(x, total, coefficient)
    return total


def split_constant(value: Fraction, *widths: int) -> list[float]:
    """Positive parts that sum to `value`: one of each width in bits, then the rest."""
    parts = []
    for width in widths:
        step = Fraction(2) ** (math.frexp(value)[1] - width)
        parts.append(float(value // step * step))
        value %= step
    return [*parts, float(value)]


def subtract_multiple(arithmetic: Arithmetic, x: Term, n: Term, parts: Sequence[float]) -> Term:
    """x - n * sum(parts), a part at a time, so that the steps which cancel are exact (Cody and Waite)."""
    for part in parts:
        x = arithmetic.mul_add(n, -part, x)
    return x


def cancelling_mul_add(arithmetic: Arithmetic, a: Term, b: Operand, c: Term) -> Term:
    """a * b + c, accurate even where the two nearly cancel."""
    if arithmetic.fused:
        return arithmetic.mul_add(a, b, c)
    b = a.like(b)
    a_high, b_high = _upper_half(a), _upper_half(b)
    return (a_high * b_high + c) + (a_high * (b - b_high) + (a - a_high) * b)


def _upper_half(x: Term) -> Term:
    """`x` cut to so few bits that the product of two such values is exact."""
    return (bits(x) & -(1 << (precision(x.type) + 1) // 2)).bits_as(x.type)
