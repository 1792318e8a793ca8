"""Casts, choices and the other functions that work on every type."""

import builtins
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..errors import HalideError
from ..ir import build, op, types
from ..ir.arithmetic import FLOAT_FORMATS
from ..ir.node import Node, make
from ..ir.term import Term, where
from ..ir.types import F32, F64, I32, DType
from ..program.function import BUNDLE
from .calls import FuncRef, is_tuple
from .expr import Expr, ExprLike, as_condition, common_type, integer, loose_operands, matched, to_node, wrap
from .spelling import spread
from .types import Type, value_type


def _exact(value: ExprLike) -> Node:
    """A Python float is converted once, straight to the type that is asked for."""
    return build.const(F64, value) if type(value) is float else to_node(value)


def cast(type: Type, value: ExprLike) -> Expr:
    """Converts a value. Integers wrap, and a float is truncated toward zero."""
    return wrap(build.cast(value_type(type), _exact(value)))


def saturated(dtype: DType, value: Term) -> Term:
    source = value.type
    if dtype.is_float:
        return value.to(dtype)
    if not source.is_float:
        return value.min(builtins.min(dtype.hi, source.hi)).max(builtins.max(dtype.lo, source.lo)).to(dtype)
    value = value.to(F32) if build.is_half(source) else value
    if build.represents(value.type, dtype.hi):
        return value.min(dtype.hi).max(dtype.lo).to(dtype)
    # The type's greatest value would round up and out of range, so take the float below it.
    below = (dtype.hi + 1) * (1 - math.ldexp(1, -FLOAT_FORMATS[value.type][0]))
    return where(value > below, dtype.hi, value.min(below).max(dtype.lo).to(dtype))


def saturating_cast(type: Type, value: ExprLike) -> Expr:
    """Converts a value to the nearest that the type holds."""
    return wrap(saturated(value_type(type), Term(_exact(value))).node)


def _caster(dtype: DType) -> Callable[[ExprLike], Expr]:
    def convert(value: ExprLike) -> Expr:
        return wrap(build.cast(dtype, _exact(value)))

    convert.__doc__ = f"Casts to {dtype}."
    return convert


def _saturating_caster(dtype: DType) -> Callable[[ExprLike], Expr]:
    def convert(value: ExprLike) -> Expr:
        return wrap(saturated(dtype, Term(_exact(value))).node)

    convert.__doc__ = f"Converts to the nearest {dtype}."
    return convert


_INTEGERS = (types.I8, types.I16, types.I32, types.I64, types.U8, types.U16, types.U32, types.U64)
i8, i16, i32, i64, u8, u16, u32, u64, f32, f64 = map(_caster, (*_INTEGERS, F32, F64))
i8_sat, i16_sat, i32_sat, i64_sat, u8_sat, u16_sat, u32_sat, u64_sat = map(_saturating_caster, _INTEGERS)


def reinterpret(type: Type, value: ExprLike) -> Expr:
    """The same bits as another type of the same width."""
    dtype, node = value_type(type), to_node(value)
    if dtype.bits != node.type.bits:
        raise HalideError(
            f"reinterpret cannot turn {node.type} into {dtype}: their widths differ.",
            "use hl.cast to convert.",
        )
    return wrap(build.reinterpret(dtype, node))


def _extremum(name: str, values: tuple[ExprLike, ...]) -> Expr:
    if len(values) < 2:
        raise HalideError(f"{name} needs at least two values.", f"for a reduction use hl.{name}imum.")

    def pick(b: Node, a: Node) -> Node:
        # A constant goes second, where it also replaces a NaN.
        return build.binary(name, *sorted(matched(a, b), key=lambda node: node.is_const))

    return wrap(reduce(pick, loose_operands(*values)[::-1]))


def min(*values: ExprLike) -> Expr:
    """The least of the values."""
    return _extremum(op.MIN, values)


def max(*values: ExprLike) -> Expr:
    """The greatest of the values."""
    return _extremum(op.MAX, values)


def clamp(value: ExprLike, lo: ExprLike, hi: ExprLike) -> Expr:
    """The value kept between two bounds, which its type must be able to hold."""
    node, *bounds = loose_operands(value, lo, hi)
    for bound in bounds:
        if not _converts_exactly(bound, node.type):
            raise HalideError(
                f"clamp: the bound {bound!r} ({bound.type}) does not fit the value's type, {node.type}.",
                "cast the value or the bound so that they agree.",
            )
    return wrap(build.clamp(node, *(build.cast(node.type, bound) for bound in bounds)))


def _converts_exactly(node: Node, dtype: DType) -> bool:
    if node.is_const:
        return dtype.is_float or build.represents(dtype, node.value)
    if node.type.is_float:
        return dtype is node.type or (dtype.is_float and dtype.bits > node.type.bits)
    return node.fits(dtype) and (
        not dtype.is_float or builtins.max(-node.lo, node.hi) <= 1 << FLOAT_FORMATS[dtype][0]
    )


def same_type(user: str, *values: ExprLike) -> list[Node]:
    """The values, which must have one type apart from Python ints and int32 constants."""
    nodes = loose_operands(*values)
    typed = [
        node.type
        for value, node in zip(values, nodes, strict=True)
        if type(value) is not int and not (node.is_const and node.type is I32)
    ] or [reduce(common_type, (node.type for node in nodes))]
    if other := next((dtype for dtype in typed if dtype is not typed[0]), None):
        raise HalideError(
            f"{user}: the values have different types, {typed[0]} and {other}.", "cast them to one type."
        )
    return [build.cast(typed[0], node) for node in nodes]


def select(*args: Any) -> Any:
    """`select(condition, value, condition, value, ..., otherwise)`, on single values or on tuples."""
    if len(args) < 3 or len(args) % 2 == 0:
        raise HalideError(
            f"select got {len(args)} arguments.", "give pairs of a condition and a value, then a last value."
        )
    values = (*args[1::2], args[-1])
    if any(map(is_tuple, args)):
        sizes = {len(arg) if is_tuple(arg) else 1 for arg in (*values, *filter(is_tuple, args))}
        if len(sizes) > 1:
            raise HalideError(
                "select: the tuples have different lengths.", "give every value the same elements."
            )
        return tuple(select(*(arg[i] if is_tuple(arg) else arg for arg in args)) for i in range(sizes.pop()))
    *nodes, result = same_type("select", *values)
    for test, node in zip(args[-3::-2], nodes[::-1], strict=True):
        result = build.select(as_condition(test, "select"), node, result)
    return wrap(result)


def at_least_one(user: str, args: tuple[Any, ...]) -> list[Any]:
    values = list(args[0]) if len(args) == 1 and isinstance(args[0], FuncRef) else spread(args)
    if not values:
        raise HalideError(f"{user} needs at least one value.", "pass a list of Exprs.")
    return values


def mux(position: ExprLike, *choices: Any) -> Any:
    """The value at a position in the list, or the last if the position is out of range."""
    values = at_least_one("mux", choices)
    which = to_node(position)
    tests = [wrap(build.eq(*matched(which, build.const(I32, i)))) for i in range(len(values) - 1 or 1)]
    return select(*(part for pair in zip(tests, values, strict=False) for part in pair), values[-1])


def abs(value: ExprLike) -> Expr:
    """The magnitude. That of an integer is unsigned, so it never overflows."""
    return wrap(build.absolute(to_node(value)))


def absd(a: ExprLike, b: ExprLike) -> Expr:
    """The distance between two values, unsigned for integers."""
    x, y = matched(*loose_operands(a, b))
    if x.type.is_float:
        return wrap(build.absolute(build.sub(x, y)))
    if x.type is types.BOOL:
        return wrap(build.binary(op.XOR, x, y))
    return wrap(build.apply("absd", x, y, dtype=x.type.unsigned))


def logical_not(value: ExprLike) -> Expr:
    """The opposite of a condition."""
    return wrap(build.logical_not(as_condition(value, "logical_not")))


def _marked(mark: str, value: ExprLike) -> Expr:
    node = to_node(value)
    return wrap(node if node.is_const and mark == op.STRICT else make(mark, node.type, (node,)))


def likely(value: ExprLike) -> Expr:
    """Marks the branch of a select that holds away from an image's borders."""
    return _marked(op.LIKELY, value)


likely_if_innermost = likely


def strict_float(value: ExprLike) -> Expr:
    """Computes the expression as written: no fused multiply-add, and no multiplying by a reciprocal."""
    return _marked(op.STRICT, value)


def undef(type: Type) -> Expr:
    """A value that is not stored: the element keeps what it held."""
    return wrap(make(op.UNDEF, value_type(type), ()))


def unsafe_promise_clamped(value: ExprLike, lo: ExprLike, hi: ExprLike) -> Expr:
    """Tells bounds inference, unchecked, that the value lies in [lo, hi]. If not, memory is corrupted."""
    node = to_node(value)
    bounds = (build.cast(node.type, to_node(bound)) for bound in (lo, hi))
    return wrap(make(op.PROMISE, node.type, (node, *bounds)))


def memoize_tag(result: ExprLike, *cache_key: ExprLike) -> Expr:
    """The result itself: a memoized Func is always keyed by all the Params that it depends on."""
    return Expr(result)


def _bundle(nodes: list[Node]) -> Expr:
    return wrap(make(BUNDLE, nodes[0].type, tuple(nodes)))


def gather(*values: Any) -> Expr:
    """The values of an update that stores to several places at once; all are read before any is stored."""
    return _bundle(same_type("gather", *at_least_one("gather", values)))


def scatter(*positions: Any) -> Expr:
    """The coordinates of an update that stores to several places at once."""
    return _bundle([integer(position, "A coordinate") for position in at_least_one("scatter", positions)])
