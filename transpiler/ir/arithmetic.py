"""What the primitive operations do to numbers. Constant folding and range analysis both ask here."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from . import op
from .types import BF16, F16, F32, F64, DType, Number

# Bits of precision, and the exponents of the least normal value and of the first that overflows.
FLOAT_FORMATS = {F16: (11, -14, 16), BF16: (8, -126, 128), F32: (24, -126, 128), F64: (53, -1022, 1024)}


def round_to(dtype: DType, value: Number | Fraction) -> float:
    """The nearest value of a float type, ties to even."""
    precision, least, overflow = FLOAT_FORMATS[dtype]
    if isinstance(value, float):
        if dtype is F64 or value == 0 or not math.isfinite(value):
            return value
        exponent = math.frexp(value)[1]
        step = max(exponent - 1, least) - precision + 1
        steps = round(math.ldexp(value, -step))
    else:
        exact = Fraction(value)
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        exponent += abs(exact) >= Fraction(2) ** exponent
        step = max(exponent - 1, least) - precision + 1
        steps = round(exact / Fraction(2) ** step)
    magnitude = math.inf if steps.bit_length() + step > overflow else math.ldexp(abs(steps), step)
    return -magnitude if value < 0 else magnitude


def euclidean_div(a: int, b: int) -> int:
    return 0 if b == 0 else a // b if b > 0 else -(a // -b)


def euclidean_mod(a: int, b: int) -> int:
    return 0 if b == 0 else a % abs(b)


def float_div(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def _rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(function(a), a) if math.isfinite(a) else a


def _fma(a: float, b: float, c: float) -> float | Fraction:
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    return Fraction(a) * Fraction(b) + Fraction(c) or a * b + c


_EITHER: dict[str, Callable[..., Any]] = {
    op.ADD: operator.add,
    op.SUB: operator.sub,
    op.MUL: operator.mul,
    op.ABS: abs,
    op.MIN: lambda a, b: a if a < b else b,
    op.MAX: lambda a, b: a if a > b else b,
    op.EQ: operator.eq,
    op.NE: operator.ne,
    op.LT: operator.lt,
    op.LE: operator.le,
}

# Results are exact here; the caller wraps or rounds them.
ON_INTEGERS: dict[str, Callable[..., Any]] = _EITHER | {
    op.DIV: euclidean_div,
    op.MOD: euclidean_mod,
    op.QUOTIENT: lambda a, b: int(Fraction(a, b or 1)),
    op.AND: operator.and_,
    op.OR: operator.or_,
    op.XOR: operator.xor,
    op.NOT: operator.invert,
    op.SHL: operator.lshift,
    op.SHR: operator.rshift,
}

ON_FLOATS: dict[str, Callable[..., Any]] = _EITHER | {
    op.DIV: float_div,
    op.NEG: operator.neg,
    op.FMA: _fma,
    op.SQRT: lambda a: math.sqrt(a) if a >= 0 else math.nan,
    op.FLOOR: _rounding(math.floor),
    op.CEIL: _rounding(math.ceil),
    op.ROUND: _rounding(round),
    op.TRUNC: _rounding(math.trunc),
}
