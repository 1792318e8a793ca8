"""What IR nodes mean, in Python integers and NumPy floats. It shares no arithmetic with the compiler."""

import operator

import numpy as np

from transpiler.ir import op
from transpiler.ir.types import BOOL, INDEX

_COMPARE = {op.EQ: operator.eq, op.NE: operator.ne, op.LT: operator.lt, op.LE: operator.le}
_ON_INTEGERS = {
    op.ADD: operator.add,
    op.SUB: operator.sub,
    op.MUL: operator.mul,
    op.DIV: lambda a, b: b and (a - a % abs(b)) // b,
    op.MOD: lambda a, b: b and a % abs(b),
    op.MIN: lambda *values: min(values),
    op.MAX: lambda *values: max(values),
    op.AND: operator.and_,
    op.OR: operator.or_,
    op.XOR: operator.xor,
    op.NOT: operator.invert,
    op.SHL: operator.lshift,
    op.SHR: operator.rshift,
    op.ABS: abs,
    op.NEG: operator.neg,
}
_ON_FLOATS = {
    op.ADD: np.add,
    op.SUB: np.subtract,
    op.MUL: np.multiply,
    op.DIV: np.divide,
    op.MIN: lambda a, b: a if a < b else b,
    op.MAX: lambda a, b: a if a > b else b,
    op.NEG: np.negative,
    op.ABS: np.abs,
    op.SQRT: np.sqrt,
    op.FLOOR: np.floor,
    op.CEIL: np.ceil,
    op.ROUND: np.rint,
    op.TRUNC: np.trunc,
}


class Unspecified(Exception):
    """A float was cast to an integer that cannot hold it, or a NaN's bits were read."""


def wrap(dtype, value):
    if dtype is INDEX:
        return value
    value %= 1 << dtype.bits
    return value - (1 << dtype.bits) if dtype.signed and value >> (dtype.bits - 1) else value


def _cast(dtype, source, value):
    if dtype.is_float:
        # A long double holds any 64-bit integer, so this rounds once.
        return np.dtype(dtype.name).type(value if source.is_float else np.longdouble(value))
    if source.is_float and not (np.isfinite(value) and wrap(dtype, int(value)) == int(value)):
        raise Unspecified
    return wrap(dtype, int(value))


def operate(name, dtype, source, values):
    """The result, of type `dtype`, of an operation whose first operand has type `source`."""
    with np.errstate(all="ignore"):
        if name == op.SELECT:
            return values[1] if values[0] else values[2]
        if name in _COMPARE:
            return int(_COMPARE[name](*values))
        if name == op.CAST:
            return _cast(dtype, source, values[0])
        if name == op.REINTERPRET:
            if values[0] != values[0]:
                raise Unspecified
            result = np.array(values[0], source.name).view(dtype.name)[()]
            return result if dtype.is_float else int(result)
        if dtype.is_float:
            return _ON_FLOATS[name](*values)
        if dtype is BOOL and name == op.NOT:
            return 1 - values[0]
        return wrap(dtype, _ON_INTEGERS[name](*values))


def evaluate(node, values):
    """`values` gives those of the variables, and gains that of every node below `node`."""
    if node not in values:
        args = [evaluate(arg, values) for arg in node.args]
        if node.is_const:
            values[node] = (
                np.dtype(node.type.name).type(node.value) if node.type.is_float else int(node.value)
            )
        elif node.op == op.LINEAR:
            values[node] = node.value[0] + sum(map(operator.mul, node.value[1], args))
        else:
            values[node] = operate(node.op, node.type, node.args[0].type, args)
    return values[node]


def same(a, b):
    """NaNs are alike, and the two zeros are not."""
    return (a != a and b != b) or (a == b and (a != 0 or np.signbit(a) == np.signbit(b)))
