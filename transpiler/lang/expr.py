"""`Expr`, its operators, and the rules that give operands a common type."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node
from ..ir.term import Term, where
from ..ir.types import BOOL, F32, F64, HANDLE, I32, I64, U64, DType, dtype
from .types import FROM_NUMPY, Type, public_type

ExprLike = Any  # an Expr, a number, or anything else that has Operators


def _operator(function: Callable[[Any, Any], Node]) -> tuple[Callable[..., Expr], Callable[..., Expr]]:
    return (lambda a, b: wrap(function(a, b))), (lambda a, b: wrap(function(b, a)))


def _arithmetic(name: str) -> Callable[[Any, Any], Node]:
    return lambda a, b: build.binary(name, *matched(*operands(a, b)))


def _floor_divide(a: ExprLike, b: ExprLike) -> Node:
    quotient = build.div(*matched(*operands(a, b)))
    return build.apply(op.FLOOR, quotient) if quotient.type.is_float else quotient


def _bitwise(name: str) -> Callable[[Any, Any], Node]:
    def apply(a: ExprLike, b: ExprLike) -> Node:
        x, y = operands(a, b, wide_literals=True)
        if x.type.is_float or y.type.is_float or x.type.signed != y.type.signed:
            raise HalideError(
                f"Bitwise {name} needs two signed or two unsigned integers, or two bools, "
                f"not {x.type} and {y.type}.",
                "cast one side. Between comparisons add parentheses: (x > 0) & (x < 9).",
            )
        return build.binary(name, *matched(x, y))

    return apply


def shift(name: str, value: Term, count: Term) -> Term:
    """A shift by a count of any integer type. A negative one shifts the other way."""
    other, bits = op.SHR if name == op.SHL else op.SHL, value.type.bits
    if count.node.lo < 0:
        forward, backward = count.max(0), abs(count.min(0))
        return where(count < 0, shift(other, value, backward), shift(name, value, forward))
    if count.node.lo >= bits:
        return value >> bits - 1 if name == op.SHR and value.type.signed else value & 0
    return Term(build.binary(name, value.node, (count.to(value.type) & bits - 1).node))


def shift_operands(a: ExprLike, b: ExprLike) -> tuple[Term, Term]:
    value, count = to_node(a), to_node(b)
    if not value.type.is_integer or not (count.type.is_integer or count.type is BOOL):
        raise HalideError(f"A shift needs integers, not {value.type} and {count.type}.", "cast them first.")
    if count.type is BOOL:
        count = build.cast(value.type, count)
    if type(b) is not int and count.type.bits > value.type.bits:
        value = build.cast(value.type.with_bits(count.type.bits), value)
    return Term(value), Term(count)


def _shift(name: str) -> Callable[[Any, Any], Node]:
    def apply(a: ExprLike, b: ExprLike) -> Node:
        value, count = to_node(a), to_node(b)
        if not (value.type.is_float and count.type.is_integer):
            return shift(name, *shift_operands(a, b)).node
        two = build.const(value.type, 2)
        scale = power(wrap(two), wrap(count))
        return build.mul(value, scale) if name == op.SHL else build.div(value, scale)

    return apply


def as_float(node: Node) -> Node:
    return node if node.type.is_float else build.cast(F32, node)


def power(a: ExprLike, b: ExprLike) -> Node:
    base, exponent = loose_operands(a, b)
    if not (exponent.is_const and exponent.type.signed):
        base = as_float(base)
        return build.apply("pow", base, build.cast(base.type, exponent), value=False)
    result, square, remaining = build.const(base.type, 1), base, abs(exponent.value)
    if not remaining:
        return build.select(build.TRUE, result, base)
    while remaining:
        if remaining & 1:
            result = build.mul(result, square)
        square, remaining = build.mul(square, square), remaining >> 1
    return build.div(build.const(base.type, 1), result) if exponent.value < 0 else result


class Operators:
    """What all things that stand for a value can do."""

    __slots__ = ()
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def _node(self) -> Node:
        raise NotImplementedError

    __add__, __radd__ = _operator(_arithmetic(op.ADD))
    __sub__, __rsub__ = _operator(_arithmetic(op.SUB))
    __mul__, __rmul__ = _operator(_arithmetic(op.MUL))
    __truediv__, __rtruediv__ = _operator(_arithmetic(op.DIV))
    __floordiv__, __rfloordiv__ = _operator(_floor_divide)
    __mod__, __rmod__ = _operator(_arithmetic(op.MOD))
    __pow__, __rpow__ = _operator(power)
    __and__, __rand__ = _operator(_bitwise(op.AND))
    __or__, __ror__ = _operator(_bitwise(op.OR))
    __xor__, __rxor__ = _operator(_bitwise(op.XOR))
    __lshift__, __rlshift__ = _operator(_shift(op.SHL))
    __rshift__, __rrshift__ = _operator(_shift(op.SHR))
    __lt__, __gt__ = _operator(_arithmetic(op.LT))
    __le__, __ge__ = _operator(_arithmetic(op.LE))

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return wrap(_arithmetic(op.EQ)(self, other)) if is_value(other) else NotImplemented

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return wrap(_arithmetic(op.NE)(self, other)) if is_value(other) else NotImplemented

    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return wrap(build.negate(self._node()))

    def __pos__(self) -> Expr:
        return wrap(self._node())

    def __abs__(self) -> Expr:
        return wrap(build.absolute(self._node()))

    def __index__(self) -> NoReturn:
        raise ExprAsNumberError(
            f"{self._node()!r} has no Python value until the pipeline runs.",
            "use hl.cast, hl.sqrt and so on instead of int(), float() and the math module; an RDom instead "
            "of range(); and hl.mux or a Buffer instead of indexing a list.",
        )

    def __round__(self, digits: object = None) -> NoReturn:
        raise ExprAsNumberError(f"Python's round() cannot round {self._node()!r}.", "use hl.round.")

    def __invert__(self) -> Expr:
        node = self._node()
        if node.type.is_float:
            raise HalideError(f"~ needs an integer or a bool, not {node.type}.", "cast or compare it first.")
        return wrap(build.logical_not(node))

    def logical_not(self) -> Expr:
        """The opposite of a condition."""
        return wrap(build.logical_not(as_condition(self, "logical_not")))


class ExprAsBoolError(HalideError, ValueError):
    """Python asked whether an Expr is true."""


class ExprAsNumberError(HalideError, TypeError):
    """Python asked for the number that an Expr stands for."""


class Indexed:
    """A Func or an ImageParam, which has a value only at coordinates."""

    __iter__ = None  # Python would otherwise index it with 0, 1, 2 and so on for ever.

    def name(self) -> str:
        raise NotImplementedError

    def _needs_coordinates(self, *args: object) -> NoReturn:
        raise HalideError(
            f"{type(self).__name__} {self.name()} has values only at coordinates.",
            f"index it with square brackets, as in {self.name()}[x, y].",
        )

    __call__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_coordinates
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _needs_coordinates
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _needs_coordinates


class Expr(Operators):
    """A scalar expression. `Expr()` is undefined, and `Expr(value)` converts a number, Var or call."""

    __slots__ = ("node",)

    def __init__(self, value: ExprLike = None) -> None:
        self.node: Node | None = None if value is None else to_node(value)

    def _node(self) -> Node:
        if self.node is None:
            raise HalideError("An undefined Expr was used as a value.", "give hl.Expr() a value.")
        return self.node

    def defined(self) -> bool:
        """False only for `Expr()`."""
        return self.node is not None

    def type(self) -> Type:
        """The type of its value."""
        return public_type(self._node().type)

    def __bool__(self) -> bool:
        raise ExprAsBoolError(
            f"The Expr {self.node!r} has no truth value until the pipeline runs.",
            "use hl.select instead of if; &, | and ~ instead of and, or and not; hl.min and hl.max "
            "instead of the built-ins; and (a < x) & (x < b) instead of a < x < b.",
        )

    def __repr__(self) -> str:
        if self.node is None:
            return "<undefined transpiler.Expr>"
        return f"<transpiler.Expr of type {self.node.type}: {self.node!r}>"


def wrap(node: Node | None) -> Expr:
    result = Expr.__new__(Expr)
    result.node = node
    return result


def is_value(candidate: object) -> bool:
    return isinstance(candidate, (Operators, int, float, np.generic))


def to_node(value: ExprLike) -> Node:
    """A Python int is an int32 if it fits, and a Python float a float32."""
    if isinstance(value, Operators):
        return value._node()
    if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0 and value.dtype in FROM_NUMPY:
        return build.const(FROM_NUMPY[value.dtype], value.item())
    if isinstance(value, bool):
        return build.const(BOOL, value)
    if isinstance(value, int):
        for candidate in (I32, I64, U64):
            if candidate.lo <= value <= candidate.hi:
                return build.const(candidate, value)
        raise HalideError(f"The constant {value} does not fit in 64 bits.", "write it as a float.")
    if isinstance(value, float):
        return build.const(F32, value)
    kind = type(value).__name__
    fixes = {
        "Func": "call it with coordinates, as in f[x, y].",
        "ImageParam": "index it with coordinates, as in image[x, y].",
        "Buffer": "index it with coordinates, as in buffer[x, y].",
        "ndarray": "wrap it in hl.Buffer and index that with coordinates.",
        "tuple": "take one element of it.",
        "Tuple": "take one element of it.",
        "list": "pick from it with hl.mux, or make a Buffer of it.",
        "slice": "use a Var to cover a whole dimension, or an RDom for a part of it.",
        "NoneType": "check that the Python function that makes this value returns it.",
    }
    raise HalideError(f"Expected an Expr or a number, but got a {kind}.", fixes.get(kind, ""))


def optional_node(value: ExprLike) -> Node | None:
    return None if value is None or (isinstance(value, Expr) and not value.defined()) else to_node(value)


def beside(value: ExprLike, other: DType) -> Node:
    """The value as a node. A Python float beside a float64 keeps its precision."""
    return build.const(F64, value) if other is F64 and type(value) is float else to_node(value)


def loose_operands(*values: ExprLike) -> list[Node]:
    nodes = [to_node(value) for value in values]
    return [beside(value, F64) for value in values] if any(node.type is F64 for node in nodes) else nodes


def operands(a: ExprLike, b: ExprLike, wide_literals: bool = False) -> list[Node]:
    """The operands of an operator, where a Python int that fits an int32 takes the other one's type."""
    nodes = loose_operands(a, b)
    for i, value in enumerate((a, b)):
        other = nodes[1 - i].type
        if type(value) not in (int, bool) or other.is_float:
            continue
        if other.lo <= value <= other.hi and (wide_literals or nodes[i].type.bits <= 32):
            nodes[i] = build.const(other, value)
        elif nodes[i].type is I32:
            raise HalideError(
                f"The constant {value} does not fit {other}, the type of the other operand.",
                "cast that operand to a wider type first, as in hl.i32(...).",
            )
    return nodes


def common_type(a: DType, b: DType) -> DType:
    if HANDLE in (a, b):
        raise HalideError("A handle has no arithmetic.", "pass it on to a C function.")
    if a.is_float or b.is_float:
        return a if not b.is_float or (a.is_float and a.bits > b.bits) else b
    return dtype("int" if a.signed or b.signed else "uint", max(a.bits, b.bits))


def matched(a: Node, b: Node) -> tuple[Node, Node]:
    common = common_type(a.type, b.type)
    return build.cast(common, a), build.cast(common, b)


def as_condition(value: ExprLike, user: str) -> Node:
    node = to_node(value)
    if node.type is not BOOL:
        raise HalideError(
            f"{user} needs a bool condition, but {node!r} has type {node.type}.",
            "compare it, as in value != 0.",
        )
    return node


def integer(value: ExprLike, what: str) -> Node:
    """An int32, for a size or a position."""
    node = to_node(value)
    if node.type.is_float or not (
        I32.holds(node.type.lo, node.type.hi) or (node.is_const and node.fits(I32))
    ):
        raise HalideError(
            f"{what} must be an int32 or narrower, but {node!r} has type {node.type}.",
            "convert it with hl.i32(...).",
        )
    return build.cast(I32, node)
