"""sin, cos and tan. Each takes a multiple of pi or pi / 2 from its argument and works on the remainder r."""

import math
from collections.abc import Callable, Sequence

from ...ir import build
from ...ir.cfunction import CFunction
from ...ir.node import make
from ...ir.term import Term, where
from ...ir.types import F32, F64, I32
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .floats import (
    PI,
    bits,
    flip_sign,
    fraction_bits,
    polynomial,
    register,
    rounder,
    sign_bit,
    split_constant,
    subtract_multiple,
)

_FOLD_ANGLE = CFunction("tp_fold_angle", F64, (F64, I32))

# By width and fusing. Without FMA a part must be short enough for its multiples to be exact. The parts
# are positive, which keeps the sign of -0.
_PI_PARTS = {
    (32, True): split_constant(PI, 24, 24),
    (32, False): split_constant(PI, 9, 9, 9, 9),
    (64, True): split_constant(PI, 53, 53),
    (64, False): split_constant(PI, 30, 30, 30),
}
# The greatest arguments that those parts reduce accurately.
_SINE_LIMITS = {(32, True): 2.0**22, (32, False): 50_000.0, (64, True): 2.0**36, (64, False): 2.0**23}
_TANGENT_LIMITS = {**_SINE_LIMITS, (32, True): 2.0**20}


def _parity(biased: Term) -> Term:
    """The lowest bit of a sum made with `rounder`, as a sign bit."""
    return bits(biased) << (biased.type.bits - 1)


def _negative_size(x: Term) -> Term:
    """-|x| in one operation."""
    return (bits(x) | bits(x.like(-0.0))).bits_as(x.type)


def _near_sine(arithmetic: Arithmetic, r: Term) -> Term:
    """sin(r), for |r| up to a little over pi / 2."""
    square = r * r
    # Adding 0 makes the cube of -0 positive, so that its negative multiple leaves the sum at -0.
    cube = arithmetic.mul_add(r, square, 0)
    sine = arithmetic.mul_add(cube, polynomial(arithmetic, square, coefficients.SIN[r.type.bits]), r)
    # The float32 coefficients are tuned so that no argument rounds past 1.
    return sine if r.type is F32 else sine.min(1).max(-1)


def sine(arithmetic: Arithmetic, x: Term, pi_parts: Sequence[float]) -> Term:
    """sin(n * pi + r) is sin(r), negated for an odd n."""
    biased = arithmetic.mul_add(x, float(1 / PI), rounder(x.type))
    r = subtract_multiple(arithmetic, x, biased - rounder(x.type), pi_parts)
    return flip_sign(_near_sine(arithmetic, r), _parity(biased))


def cosine(arithmetic: Arithmetic, x: Term, pi_parts: Sequence[float]) -> Term:
    """cos((n + 1/2) * pi - r) is sin(r), negated for an odd n."""
    # Floats are whole from this one up, but the half just below it exists.
    least_whole = 2.0 ** fraction_bits(x.type)
    biased = arithmetic.mul_add(_negative_size(x), float(-1 / PI), least_whole - 0.5).max(least_whole)
    r = subtract_multiple(arithmetic, _negative_size(x), (least_whole - 0.5) - biased, pi_parts)
    return flip_sign(_near_sine(arithmetic, r), _parity(biased))


def _near_tangent(arithmetic: Arithmetic, r: Term, inverted: Term) -> Term:
    """tan(r), or its reciprocal, for |r| up to a little over pi / 4."""
    ratio = polynomial(arithmetic, r * r, (1, *coefficients.COT[r.type.bits]))
    return where(inverted, ratio, r) / where(inverted, r, ratio)


def _pi_parts(arithmetic: Arithmetic, x: Term) -> list[float]:
    return _PI_PARTS[x.type.bits, arithmetic.fused]


def _sin(arithmetic: Arithmetic, x: Term) -> Term:
    return sine(arithmetic, x, _pi_parts(arithmetic, x))


def _cos(arithmetic: Arithmetic, x: Term) -> Term:
    return cosine(arithmetic, x, _pi_parts(arithmetic, x))


def _tan(arithmetic: Arithmetic, x: Term) -> Term:
    """tan(n * pi / 2 + r) is tan(r), or -1 / tan(r) for an odd n."""
    biased = arithmetic.mul_add(x, float(2 / PI), rounder(x.type))
    half_pi_parts = [part / 2 for part in _pi_parts(arithmetic, x)]
    r = subtract_multiple(arithmetic, x, biased - rounder(x.type), half_pi_parts)
    return flip_sign(_near_tangent(arithmetic, r, _parity(biased).ne(0)), _parity(biased))


def _is_beyond_sine(arithmetic: Arithmetic, x: Term) -> Term:
    return ~(_negative_size(x) >= -_SINE_LIMITS[x.type.bits, arithmetic.fused])


def _is_beyond_tangent(arithmetic: Arithmetic, x: Term) -> Term:
    return ~(abs(x) <= _TANGENT_LIMITS[x.type.bits, arithmetic.fused])


def _fold(x: Term, quarter_turns: int) -> Term:
    """The angle within pi / 2 of 0 that has the sine of x + quarter_turns * pi / 2."""
    return Term(_FOLD_ANGLE(x.to(F64).node, build.const(I32, quarter_turns))).to(x.type)


def _huge_sin(arithmetic: Arithmetic, x: Term) -> Term:
    return where(abs(x) < math.inf, _near_sine(arithmetic, _fold(x, 0)), math.nan)


def _huge_cos(arithmetic: Arithmetic, x: Term) -> Term:
    return where(abs(x) < math.inf, _near_sine(arithmetic, _fold(x, 1)), math.nan)


def _huge_tan(arithmetic: Arithmetic, x: Term) -> Term:
    # The two angles are complementary, and have the signs of the sine and the cosine.
    for_sine, for_cosine = _fold(x, 0), _fold(x, 1)
    is_steep = abs(for_cosine) < abs(for_sine)
    tangent = _near_tangent(arithmetic, where(is_steep, for_cosine, for_sine), is_steep)
    return flip_sign(tangent, sign_bit(where(is_steep, for_sine, for_cosine)))


def _beyond(name: str, huge: Callable[[Arithmetic, Term], Term]) -> Callable[[Arithmetic, Term], Term]:
    """The float32 limit is low enough to be met in practice, so float64 vectors take over from it."""

    def careful(arithmetic: Arithmetic, x: Term) -> Term:
        if x.type is F64:
            return huge(arithmetic, x)
        return Term(make(name, F64, (x.to(F64).node,), arithmetic.fused)).to(F32)

    return careful


register("sin", MathFunction(_sin, _is_beyond_sine, _beyond("sin", _huge_sin)))
register("cos", MathFunction(_cos, _is_beyond_sine, _beyond("cos", _huge_cos)))
register("tan", MathFunction(_tan, _is_beyond_tangent, _beyond("tan", _huge_tan)))
