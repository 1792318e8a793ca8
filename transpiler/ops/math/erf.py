"""The error function: a polynomial below 1, and 1 - exp(a polynomial) from there."""

from ...ir.term import Term, where
from ..definition import Arithmetic, MathFunction
from . import coefficients
from .exponential import exp_below_overflow
from .floats import flip_sign, polynomial, register, sign_bit

# From here on the result rounds to 1.
_SATURATION = {32: 4.0, 64: 6.0}


def _erf(arithmetic: Arithmetic, x: Term) -> Term:
    size, width = abs(x), x.type.bits
    small = arithmetic.mul_add(size, polynomial(arithmetic, x * x, coefficients.ERF[width]), size)
    log_complement = polynomial(arithmetic, size.min(_SATURATION[width]) - 1, coefficients.LOG_ERFC[width])
    large = 1 - exp_below_overflow(arithmetic, log_complement)
    return flip_sign(where(size >= 1, large, small), sign_bit(x))


register("erf", MathFunction(_erf))
