"""Functions on floats. An integer operand becomes a float32."""

import math
from collections.abc import Callable

from ..errors import HalideError
from ..ir import build, op
from ..ir.term import Term
from ..ir.types import F32, F64
from .expr import Expr, ExprLike, as_float, loose_operands, power, to_node, wrap


def _function(name: str, what: str) -> Callable[[ExprLike], Expr]:
    exact = name in op.ROUNDINGS or name == op.SQRT

    def function(x: ExprLike) -> Expr:
        # A math function's value says whether it may use fused multiply-adds.
        return wrap(build.apply(name, as_float(to_node(x)), value=None if exact else False))

    function.__name__, function.__doc__ = name, what
    return function


floor = _function(op.FLOOR, "The greatest whole number not above x, as a float.")
ceil = _function(op.CEIL, "The least whole number not below x, as a float.")
round = _function(op.ROUND, "The nearest whole number, ties to even, as a float.")
trunc = _function(op.TRUNC, "x rounded toward zero, as a float.")
sqrt = _function(op.SQRT, "The square root.")
exp = _function("exp", "e to the power x.")
log = _function("log", "The natural logarithm.")
sin = _function("sin", "The sine of an angle in radians.")
cos = _function("cos", "The cosine of an angle in radians.")
tan = _function("tan", "The tangent of an angle in radians.")
asin = _function("asin", "The inverse sine.")
acos = _function("acos", "The inverse cosine.")
atan = _function("atan", "The inverse tangent.")
sinh = _function("sinh", "The hyperbolic sine.")
cosh = _function("cosh", "The hyperbolic cosine.")
tanh = _function("tanh", "The hyperbolic tangent.")
asinh = _function("asinh", "The inverse hyperbolic sine.")
acosh = _function("acosh", "The inverse hyperbolic cosine.")
atanh = _function("atanh", "The inverse hyperbolic tangent.")
erf = _function("erf", "The error function.")


def pow(x: ExprLike, y: ExprLike) -> Expr:
    """x to the power y. With a constant integer y it multiplies, and keeps the type of x."""
    return wrap(power(x, y))


def atan2(y: ExprLike, x: ExprLike) -> Expr:
    """The angle of the point (x, y)."""
    first, second = loose_operands(y, x)
    first = as_float(first)
    return wrap(build.apply("atan2", first, build.cast(first.type, second), value=False))


def hypot(x: ExprLike, y: ExprLike) -> Expr:
    """The square root of x * x + y * y."""
    a, b = (wrap(node) for node in loose_operands(x, y))
    return sqrt(a * a + b * b)


def fract(x: ExprLike) -> Expr:
    """x without its whole part, and with its sign."""
    return Expr(x) - trunc(x)


def _float(x: ExprLike, user: str) -> Term:
    node = to_node(x)
    if not node.type.is_float:
        raise HalideError(f"{user} needs a float, not {node.type}.", "convert it with hl.f32(...).")
    return Term(node)


def is_nan(x: ExprLike) -> Expr:
    """Whether x is not a number."""
    value = _float(x, "is_nan")
    return wrap(value.ne(value).node)


def is_inf(x: ExprLike) -> Expr:
    """Whether x is infinite, with either sign."""
    return wrap(abs(_float(x, "is_inf")).eq(math.inf).node)


def is_finite(x: ExprLike) -> Expr:
    """Whether x is neither infinite nor NaN."""
    return wrap((abs(_float(x, "is_finite")) < math.inf).node)


def _fast(name: str, x: ExprLike) -> Expr:
    node = to_node(x)
    if node.type is F64:
        return wrap(build.apply(name.removeprefix("fast_"), node, value=False))
    return wrap(build.apply(name, build.cast(F32, node), value=False))


def fast_sin(x: ExprLike) -> Expr:
    """A cheaper, less accurate float32 sine."""
    return _fast("fast_sin", x)


def fast_cos(x: ExprLike) -> Expr:
    """A cheaper, less accurate float32 cosine."""
    return _fast("fast_cos", x)


def fast_exp(x: ExprLike) -> Expr:
    """A cheaper, less accurate float32 exponential."""
    return _fast("fast_exp", x)


def fast_log(x: ExprLike) -> Expr:
    """A cheaper, less accurate float32 logarithm."""
    return _fast("fast_log", x)


def fast_pow(x: ExprLike, y: ExprLike) -> Expr:
    """A cheaper, less accurate float32 power, for x of at least 0."""
    exponent = to_node(y)
    if exponent.is_const and exponent.type.signed:
        return pow(x, y)
    return wrap(build.apply("fast_pow", build.cast(F32, to_node(x)), build.cast(F32, exponent), value=False))


def fast_inverse(x: ExprLike) -> Expr:
    """1 / x. It is exact, since approximate reciprocals differ from one CPU to the next."""
    return wrap((1 / _float(x, "fast_inverse")).node)


def fast_inverse_sqrt(x: ExprLike) -> Expr:
    """1 / sqrt(x), as exact as `fast_inverse`."""
    return wrap((1 / _float(x, "fast_inverse_sqrt").apply(op.SQRT)).node)
