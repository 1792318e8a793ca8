"""The functions of math.h and stdlib.h, with exactly the results that C gives them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..ir import build, op
from ..ir.cfunction import CFunction
from ..ir.node import Node
from ..ir.term import Term, where
from ..ir.types import F32, F64, I32, I64, DType
from ..ops.definition import MATH_FUNCTIONS
from .arithmetic import convert, magnitude

_PLAIN = {
    "sqrt": op.SQRT,
    "floor": op.FLOOR,
    "ceil": op.CEIL,
    "trunc": op.TRUNC,
    "rint": op.ROUND,
    "nearbyint": op.ROUND,
}
_CALLED = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh erf"
_CALLED_WITH_TWO = "pow atan2 hypot fmod"


def _with_sign(size: Term, sign: Term) -> Term:
    bits = size.type.unsigned
    return (abs(size).bits_as(bits) | (sign.bits_as(bits) & 1 << bits.bits - 1)).bits_as(size.type)


def _rounded_away(x: Term) -> Term:
    """The float just below a half keeps the one just below that from rounding up."""
    half = np.nextafter(np.array(0.5, x.type.name), np.array(0, x.type.name)).item()
    return (x + (half if x.node.lo > 0 else _with_sign(x.like(half), x))).apply(op.TRUNC)


def _ignoring_nan(name: str) -> Callable[[Term, Term], Term]:
    def formula(a: Term, b: Term) -> Term:
        result = Term(build.binary(name, a.node, b.node))
        return result if math.isfinite(b.node.lo) and math.isfinite(b.node.hi) else where(b.ne(b), a, result)

    return formula


_FORMULAS: dict[str, tuple[int, Callable[..., Term]]] = {
    **{name: (1, lambda x, own=own: x.apply(own)) for name, own in _PLAIN.items()},
    **{"fabs": (1, abs), "round": (1, _rounded_away), "copysign": (2, _with_sign)},
    **{"fmin": (2, _ignoring_nan(op.MIN)), "fmax": (2, _ignoring_nan(op.MAX))},
    "fma": (3, lambda a, b, c: a.apply(op.FMA, b, c)),
}


def is_known(name: str) -> bool:
    others = "inf huge_val abs labs llabs isnan expect lrint lround llrint llround"
    others += " nan isfinite isinf isinf_sign"
    stems, name = (
        {*_FORMULAS, *f"{_CALLED} {_CALLED_WITH_TWO} {others}".split()},
        name.removeprefix("__builtin_"),
    )
    return name in stems or name.removesuffix("f") in stems


def call(name: str, args: Sequence[Node], long: DType, approximates: bool) -> Node | None:
    """None for an unknown function. Any whose rounding C leaves open is called, unless approximated."""
    name = name.removeprefix("__builtin_")
    if name in ("inf", "inff", "huge_val", "huge_valf"):
        return build.const(F32 if name.endswith(("ff", "lf")) else F64, math.inf)
    if len(args) == 1 and (whole := {"abs": I32, "labs": long, "llabs": I64}.get(name)):
        return magnitude(convert(args[0], whole))
    if name == "isnan" and len(args) == 1:
        return build.binary(op.NE, args[0], args[0])
    if name in ("isfinite", "isinf", "isinf_sign") and len(args) == 1 and args[0].type.is_float:
        x = Term(args[0])
        if name == "isfinite":
            return (abs(x) < math.inf).node
        above, below = (build.cast(I32, build.eq(x.node, x.like(end).node)) for end in (math.inf, -math.inf))
        return build.sub(above, below)
    if name == "expect" and len(args) == 2:
        return convert(args[0], long)
    stem, dtype = (name[:-1], F32) if name.endswith("f") and name != "erf" else (name, F64)
    floats = [build.cast(dtype, arg) for arg in args]
    if stem in ("lrint", "lround", "llrint", "llround") and len(args) == 1:
        return build.cast(
            I64 if stem[1] == "l" else long, _FORMULAS[stem.lstrip("l")][1](Term(floats[0])).node
        )
    if stem in _FORMULAS and len(args) == _FORMULAS[stem][0]:
        return _FORMULAS[stem][1](*map(Term, floats)).node
    if stem not in (_CALLED if len(args) == 1 else _CALLED_WITH_TWO * (len(args) == 2)).split():
        return None
    if stem == "pow" and floats[1].equals(2):
        return build.mul(floats[0], floats[0])  # as C compilers do
    if approximates and (stem, dtype.bits) in MATH_FUNCTIONS:
        return build.apply(stem, *floats, value=False)
    return CFunction(name, dtype, (dtype,) * len(args))(*floats)
