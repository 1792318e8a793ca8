"""How each operation is spelled and what it computes.

Integer operations are stated on unbounded integers; the result is then fitted to its type.
"""

import operator
from typing import NamedTuple

import numpy as np

from . import scalars
from .case import Invalid


def require(condition, why):
    if not np.all(condition):
        raise Invalid(why)


def wrap(values, t):
    if values.dtype == object:
        values = (values & (1 << 64) - 1).astype(np.uint64)
    if t == "bool":
        values = values & 1
    return values.astype(scalars.dtype(t))


def fit(values, t):
    if t in scalars.NO_OVERFLOW:
        low, high = scalars.limits(t)
        require((values >= low) & (values <= high), "signed overflow")
    return wrap(values, t)


def saturate(values, t):
    low, high = scalars.limits(t)
    return wrap(np.minimum(np.maximum(values, low), high), t)


def _modulo(a, b):
    return np.where(b == 0, 0, a % np.where(b == 0, 1, abs(b)))


def _divide(a, b):
    return np.where(b == 0, 0, (a - _modulo(a, b)) // np.where(b == 0, 1, b))


def _shift_right(a, amount):
    return (a >> np.maximum(amount, 0)) << np.maximum(-amount, 0)


def _shift_left(a, amount):
    return _shift_right(a, -amount)


def _rounding_shift_right(a, amount):
    return _shift_right(a + ((1 << np.maximum(amount, 0)) >> 1), amount)


def _lerp(a, b, weight, types):
    one = (1 << scalars.bits(types[0])) - 1
    weight = weight * one // scalars.limits(types[2])[1]
    return (a * (one - weight) + b * weight + one // 2) // one


def _count_bits(count):
    def counted(a, types):
        width = scalars.bits(types[0])
        return np.frompyfunc(lambda v: count(f"{int(v) % (1 << width):0{width}b}"), 1, 1)(a)

    return counted


def _ordered(pick):
    def picked(a, b):
        require(~np.isnan(a) & ~np.isnan(b), "NaN in min or max")
        require((a != b) | (np.signbit(a) == np.signbit(b)), "min or max of opposite zeros")
        return pick(a, b)

    return picked


_float_min, _float_max = _ordered(np.minimum), _ordered(np.maximum)


def _mux(index, *choices):
    return np.select([index == i for i in range(len(choices))], choices, choices[-1])


class Operation(NamedTuple):
    on_integers: object = None
    on_floats: object = None
    symbol: str | None = None  # a Python operator; without one it is spelled hl.<name>(...)
    fit: object = fit
    needs_types: bool = False  # `on_integers` also takes the operands' types
    shifts: bool = False  # the last operand is a shift amount


def _arithmetic(function, symbol):
    return Operation(function, function, symbol)


TABLE = {
    "add": _arithmetic(operator.add, "+"),
    "sub": _arithmetic(operator.sub, "-"),
    "mul": _arithmetic(operator.mul, "*"),
    "div": Operation(_divide, operator.truediv, "/"),
    "mod": Operation(_modulo, symbol="%"),
    "neg": Operation(operator.neg, symbol="-"),
    "lt": _arithmetic(operator.lt, "<"),
    "le": _arithmetic(operator.le, "<="),
    "gt": _arithmetic(operator.gt, ">"),
    "ge": _arithmetic(operator.ge, ">="),
    "eq": _arithmetic(operator.eq, "=="),
    "ne": _arithmetic(operator.ne, "!="),
    "and": Operation(operator.and_, symbol="&"),
    "or": Operation(operator.or_, symbol="|"),
    "xor": Operation(operator.xor, symbol="^"),
    "not": Operation(operator.invert, symbol="~"),
    "shl": Operation(_shift_left, symbol="<<", shifts=True),
    "shr": Operation(_shift_right, symbol=">>", shifts=True),
    "logical_not": Operation(lambda a: 1 - a),
    "min": Operation(np.minimum, _float_min),
    "max": Operation(np.maximum, _float_max),
    "clamp": Operation(
        lambda a, low, high: np.maximum(np.minimum(a, high), low),
        lambda a, low, high: _float_max(_float_min(a, high), low),
    ),
    "select": Operation(np.where, np.where),
    "mux": Operation(_mux, _mux),
    "abs": Operation(abs, abs),
    "absd": Operation(lambda a, b: abs(a - b)),
    "lerp": Operation(_lerp, needs_types=True),
    "popcount": Operation(_count_bits(lambda digits: digits.count("1")), needs_types=True),
    "count_leading_zeros": Operation(_count_bits(lambda digits: (digits + "1").index("1")), needs_types=True),
    "count_trailing_zeros": Operation(
        _count_bits(lambda digits: (digits[::-1] + "1").index("1")), needs_types=True
    ),
    "widening_add": Operation(operator.add),
    "widening_sub": Operation(operator.sub),
    "widening_mul": Operation(operator.mul),
    "widening_shift_left": Operation(_shift_left, shifts=True),
    "widening_shift_right": Operation(_shift_right, shifts=True),
    "widen_right_add": Operation(operator.add),
    "widen_right_sub": Operation(operator.sub),
    "widen_right_mul": Operation(operator.mul),
    "saturating_add": Operation(operator.add, fit=saturate),
    "saturating_sub": Operation(operator.sub, fit=saturate),
    "halving_add": Operation(lambda a, b: (a + b) >> 1),
    "halving_sub": Operation(lambda a, b: (a - b) >> 1),
    "rounding_halving_add": Operation(lambda a, b: (a + b + 1) >> 1),
    "rounding_shift_right": Operation(_rounding_shift_right, shifts=True),
    "rounding_shift_left": Operation(lambda a, amount: _rounding_shift_right(a, -amount), shifts=True),
    "mul_shift_right": Operation(lambda a, b, amount: (a * b) >> amount, fit=saturate),
    "rounding_mul_shift_right": Operation(
        lambda a, b, amount: _rounding_shift_right(a * b, amount), fit=saturate
    ),
    "sqrt": Operation(on_floats=np.sqrt),
    "floor": Operation(on_floats=np.floor),
    "ceil": Operation(on_floats=np.ceil),
    "round": Operation(on_floats=np.rint),
    "trunc": Operation(on_floats=np.trunc),
}


def compute(op, t, types, operands, strict):
    """The values of an operation with result type `t`. Raises Invalid where any is unspecified."""
    on_floats = any(operand in scalars.FLOATS for operand in (t, *types))
    if on_floats and not strict:
        operands = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in operands]
    with np.errstate(all="ignore"):
        if op in ("cast", "saturating_cast"):
            result = _convert(operands[0], t, saturating=op == "saturating_cast")
        elif on_floats:
            result = TABLE[op].on_floats(*operands)
        else:
            return _on_integers(op, t, types, operands)
        if t in scalars.FLOATS and not strict:
            # Small multiples of 1/256 stay exact however they are fused or reassociated.
            require((abs(result) < 1 << 15) & (result * 256 % 1 == 0), "inexact without strict_float")
            result = result + 0.0  # the sign of a zero is not kept
        return result.astype(scalars.dtype(t))


def _on_integers(op, t, types, operands):
    row = TABLE[op]
    widest = max(map(scalars.bits, (t, *types)))
    grows = row.shifts or "mul" in op or op == "lerp"
    exact = object if widest == 64 or (widest == 32 and grows) else np.int64
    operands = [a.astype(exact) for a in operands]
    if row.shifts:
        require(abs(operands[-1]) < scalars.bits(types[0]), "shift by the width or more")
    if op == "clamp":
        require(operands[1] <= operands[2], "empty clamp")
    extra = (types,) if row.needs_types else ()
    return row.fit(row.on_integers(*operands, *extra), t)


def _convert(values, t, saturating):
    if t in scalars.FLOATS:
        return values.astype(scalars.dtype(t))
    if values.dtype.kind != "f":
        return saturate(values.astype(object), t) if saturating else wrap(values, t)
    require(~np.isnan(values), "NaN cast to an integer")
    whole = np.frompyfunc(int, 1, 1)(np.clip(values, -(2.0**65), 2.0**65))
    low, high = scalars.limits(t)
    require(saturating or (whole >= low) & (whole <= high), "float out of an integer's range")
    return saturate(whole, t)
