"""Constructors that simplify as they build. Every rule keeps the exact value, floats' included."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from . import index, op
from .arithmetic import ON_FLOATS, ON_INTEGERS, round_to
from .node import Node, constant, make
from .types import BF16, BOOL, F32, I32, INDEX, TEXT, DType, Number


def const(dtype: DType, value: Number) -> Node:
    """The value, wrapped or rounded into the type."""
    if dtype.is_float:
        return constant(dtype, round_to(dtype, value))
    return constant(dtype, dtype.wrap(int(value)))


def represents(dtype: DType, value: Number) -> bool:
    if dtype.is_float:
        return value != value or round_to(dtype, value) == value
    return dtype.lo <= value <= dtype.hi and value == int(value)


TRUE, FALSE = const(BOOL, 1), const(BOOL, 0)


def is_half(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits == 16


def cast(dtype: DType, a: Node) -> Node:
    """Integers wrap (a bool is the lowest bit), floats round, and a float truncates to an integer."""
    source = a.type
    if source is dtype:
        return a
    if dtype is BOOL:
        whole = cast(I32, a) if source.is_float or source is INDEX else a
        return binary(op.NE, binary(op.AND, whole, const(whole.type, 1)), const(whole.type, 0))
    if a.is_const:
        if source.is_float and not dtype.is_float:
            return const(dtype, min(max(a.value, dtype.lo), dtype.hi) if math.isfinite(a.value) else 0)
        return const(dtype, a.value)
    if is_half(source) and dtype is not F32:
        return cast(dtype, cast(F32, a))
    if a.op == op.CAST and _cast_is_redundant(dtype, a):
        return cast(dtype, a.args[0])
    return make(op.CAST, dtype, (a,))


def _cast_is_redundant(outer: DType, middle: Node) -> bool:
    inner = middle.args[0]
    if inner.type.is_float:
        return middle.type.is_float and middle.type.bits > inner.type.bits and not is_half(inner.type)
    if middle.type.is_float:
        exact = middle.type.bits >= 32 and max(-inner.lo, inner.hi) <= 1 << 24
        return exact and (outer.is_float or inner.fits(outer))
    return inner.fits(middle.type) or (outer.is_integer and outer.bits <= middle.type.bits)


def reinterpret(dtype: DType, a: Node) -> Node:
    if not dtype.is_float and not a.type.is_float:
        return cast(dtype, a)
    if a.type is dtype:
        return a
    if a.op == op.REINTERPRET:
        return reinterpret(dtype, a.args[0])
    if a.is_const and BF16 not in (dtype, a.type):
        value = np.array(a.value, a.type.name).view(dtype.name).item()
        if value == value:  # A NaN's payload would not survive as a Python float.
            return const(dtype, value)
    return make(op.REINTERPRET, dtype, (a,))


def apply(name: str, *args: Node, dtype: DType | None = None, value: Any = None) -> Node:
    """Any operation whose operands all have one type, which by default is the result's too."""
    source = args[0].type
    dtype = dtype or source
    if is_half(source):
        widened = [cast(F32, arg) for arg in args]
        return cast(dtype, apply(name, *widened, dtype=F32 if dtype is source else dtype, value=value))
    function = (ON_FLOATS if source.is_float else ON_INTEGERS).get(name)
    if function and all(arg.op == op.CONST for arg in args):
        return const(dtype, function(*[arg.value for arg in args]))
    return make(name, dtype, args, value)


_INDEX_OPERATIONS: dict[str, Callable[[Node, Node], Node]] = {
    op.ADD: index.add,
    op.SUB: index.sub,
    op.MUL: index.mul,
    op.DIV: index.div,
    op.MOD: index.mod,
    op.MIN: index.minimum,
    op.MAX: index.maximum,
}
_ON_BOOLS = {op.ADD: op.XOR, op.SUB: op.XOR, op.MUL: op.AND, op.DIV: op.AND, op.MIN: op.AND, op.MAX: op.OR}
_COMMUTATIVE = frozenset((op.ADD, op.MUL, op.MIN, op.MAX, op.AND, op.OR, op.XOR))


def binary(name: str, a: Node, b: Node) -> Node:
    dtype = a.type
    assert dtype is b.type, f"{name} of {dtype} and {b.type}"
    if name in op.COMPARISONS:
        return _compare(name, a, b)
    if dtype is INDEX:
        return _INDEX_OPERATIONS[name](a, b)
    if dtype is BOOL:
        if name == op.MOD:
            return binary(op.AND, binary(op.AND, a, b), FALSE)
        name = _ON_BOOLS.get(name, name)
    commutes = name in _COMMUTATIVE and not (dtype.is_float and name in (op.MIN, op.MAX))
    if a.op == op.CONST and commutes and b.op != op.CONST:
        a, b = b, a
    if dtype.is_float and name == op.MOD:
        return sub(a, mul(b, apply(op.FLOOR, div(a, b))))
    if (a.op != op.CONST or b.op != op.CONST) and not (a.sticky or b.sticky):
        simpler = _simplify_float(name, a, b) if dtype.is_float else _simplify_integer(name, a, b)
        if simpler is not None:
            return simpler
    return apply(name, a, b)


def _simplify_float(name: str, a: Node, b: Node) -> Node | None:
    if name in (op.MUL, op.DIV) and b.equals(1):
        return a
    if (
        name == op.DIV
        and b.is_const
        and abs(math.frexp(b.value)[0]) == 0.5
        and math.isfinite(1 / b.value)
        and represents(b.type, 1 / b.value)
    ):
        return mul(a, const(b.type, 1 / b.value))
    are_apart = (a.hi < b.lo or b.hi < a.lo) and all(map(math.isfinite, (a.lo, a.hi, b.lo, b.hi)))
    if name in (op.MIN, op.MAX) and are_apart:
        return a if (a.hi < b.lo) == (name == op.MIN) else b
    return None


def _simplify_integer(name: str, a: Node, b: Node) -> Node | None:
    dtype = a.type
    if name in (op.MIN, op.MAX):
        if a is b or a.hi <= b.lo:
            return a if name == op.MIN else b
        if b.hi <= a.lo:
            return b if name == op.MIN else a
    if a is b and name in (op.SUB, op.XOR, op.AND, op.OR):
        return a if name in (op.AND, op.OR) else const(dtype, 0)
    if dtype is BOOL and name == op.AND and _exclude_each_other(a, b):
        return FALSE
    if dtype is BOOL and name == op.OR and _exclude_each_other(logical_not(a), logical_not(b)):
        return TRUE
    if name == op.ADD and dtype is not BOOL and b.op == op.SUB and b.args[0].equals(0):
        return sub(a, b.args[1])
    if b.op != op.CONST:
        return None
    number = b.value
    if number == 0 and name in (op.ADD, op.SUB, op.OR, op.XOR, op.SHL, op.SHR):
        return a
    if number == 0 and name in (op.DIV, op.MOD):
        return b
    if number == 1 and name in (op.MUL, op.DIV):
        return a
    if name == op.MOD and a.lo >= 0 and a.hi < abs(number):
        return a
    if name == op.AND and (
        number == dtype.wrap(-1) or (number & (number + 1) == 0 and 0 <= a.lo <= a.hi <= number)
    ):
        return a
    if name == op.OR and number == dtype.wrap(-1):
        return b
    if len(a.args) == 2 and a.args[1].op == op.CONST:
        if name in (op.ADD, op.SUB) and a.op in (op.ADD, op.SUB):
            total = (number if name == op.ADD else -number) + a.args[1].value * (1 if a.op == op.ADD else -1)
            return binary(op.ADD if total > 0 else op.SUB, a.args[0], const(dtype, abs(total)))
        if name == a.op and name in _COMMUTATIVE:
            return binary(name, a.args[0], apply(name, a.args[1], b))
    return None


def _values_allowed(test: Node) -> tuple[Node, Number, Number] | None:
    """The integer that a condition compares with a constant, and the range in which that passes."""
    if test.op not in (op.LT, op.LE, op.EQ) or test.args[0].type.is_float:
        return None
    (a, b), gap = test.args, test.op == op.LT
    if b.is_const:
        return a, b.value if test.op == op.EQ else a.lo, b.value - gap
    return (b, a.value + gap, b.hi) if a.is_const and test.op != op.EQ else None


def _exclude_each_other(a: Node, b: Node) -> bool:
    if a.op in op.COMPARISONS and b.op in op.COMPARISONS and {*a.args} == {*b.args} and logical_not(a) is b:
        return True
    first, second = _values_allowed(a), _values_allowed(b)
    if first is None or second is None or first[0] is not second[0]:
        return False
    return max(first[1], second[1]) > min(first[2], second[2])


def _compare(name: str, a: Node, b: Node) -> Node:
    if a.type is INDEX:
        difference = index.sub(b, a)
        decided = make(name, BOOL, (index.ZERO, difference))
        if difference.is_const:
            return const(BOOL, ON_INTEGERS[name](0, difference.value))
        if decided.is_const:
            return decided
    elif a is b and not a.type.is_float and not a.sticky:
        return const(BOOL, name in (op.EQ, op.LE))
    elif name in (op.EQ, op.NE) and a.is_const and not b.is_const:
        return _compare(name, b, a)
    elif name in (op.EQ, op.NE) and b.is_const and a.type is BOOL:
        return a if (name == op.EQ) == bool(b.value) else logical_not(a)
    elif name in (op.EQ, op.NE) and b.is_const and not a.sticky and _never_equals(a, b.value):
        return const(BOOL, name == op.NE)
    return apply(name, a, b, dtype=BOOL)


def _never_equals(node: Node, value: Any) -> bool:
    """Whether a test for the value is one that C compilers warn can never hold."""
    if node.op == op.CAST and node.type.is_float and node.args[0].type.is_float:
        return node.args[0].type.bits < node.type.bits and const(node.args[0].type, value).value != value
    return _mask_rules_out(node, value)


def _mask_rules_out(node: Node, value: int) -> bool:
    """Whether a constant forces one of the node's bits to differ from the value's."""
    while (
        node.op in (op.CAST, op.ASSUME)
        and node.type.is_integer
        and node.args[0].type.is_integer
        and node.args[0].fits(node.type)
    ):
        node = node.args[0]
    if node.op not in (op.AND, op.OR) or not node.args[1].is_const:
        return False
    mask = node.args[1].value
    return bool(mask & ~value if node.op == op.OR else value & ~mask)


def logical_not(a: Node) -> Node:
    """The complement of a bool or of each bit of an integer."""
    if a.op == op.NOT:
        return a.args[0]
    if a.op in (op.EQ, op.NE):
        return binary(op.NE if a.op == op.EQ else op.EQ, *a.args)
    if a.op in (op.LT, op.LE) and not a.args[0].type.is_float:
        return binary(op.LE if a.op == op.LT else op.LT, a.args[1], a.args[0])
    return apply(op.NOT, a)


def negate(a: Node) -> Node:
    if not a.type.is_float:
        return sub(const(a.type, 0), a)
    return a.args[0] if a.op == op.NEG else apply(op.NEG, a)


def absolute(a: Node) -> Node:
    if a.type.is_float:
        return apply(op.ABS, a)
    return cast(a.type.unsigned, a) if a.lo >= 0 else apply(op.ABS, a, dtype=a.type.unsigned)


def select(condition: Node, a: Node, b: Node, usually: bool | None = None) -> Node:
    assert a.type is b.type, f"select of {a.type} and {b.type}"
    if a.op == op.LIKELY or b.op == op.LIKELY:
        usually = a.op == op.LIKELY
        a, b = (branch.args[0] if branch.op == op.LIKELY else branch for branch in (a, b))
    if (condition.is_const or a is b) and not (condition.sticky or a.sticky or b.sticky):
        return a if condition is TRUE else b
    if condition.op == op.NOT:
        return select(condition.args[0], b, a, None if usually is None else not usually)
    if a is TRUE and b is FALSE:
        return condition
    return make(op.SELECT, a.type, (condition, a, b), usually)


def add(a: Node, b: Node) -> Node:
    return binary(op.ADD, a, b)


def sub(a: Node, b: Node) -> Node:
    return binary(op.SUB, a, b)


def mul(a: Node, b: Node) -> Node:
    return binary(op.MUL, a, b)


def div(a: Node, b: Node) -> Node:
    return binary(op.DIV, a, b)


def lt(a: Node, b: Node) -> Node:
    return _compare(op.LT, a, b)


def le(a: Node, b: Node) -> Node:
    return _compare(op.LE, a, b)


def eq(a: Node, b: Node) -> Node:
    return _compare(op.EQ, a, b)


def clamp(a: Node, lo: Node, hi: Node) -> Node:
    return binary(op.MAX, binary(op.MIN, a, hi), lo)


def all_of(conditions: Iterable[Node]) -> Node:
    return reduce(lambda a, b: binary(op.AND, a, b), dict.fromkeys(conditions), TRUE)


def any_of(conditions: Iterable[Node]) -> Node:
    return reduce(lambda a, b: binary(op.OR, a, b), dict.fromkeys(conditions), FALSE)


def conjuncts(condition: Node) -> list[Node]:
    """Conditions that all hold exactly when this one does."""
    found, pending = [], [condition]
    while pending:
        node = pending.pop()
        if node.op == op.AND:
            pending += node.args[::-1]
        elif node.op == op.NOT and node.args[0].op == op.OR:
            pending += [logical_not(arg) for arg in node.args[0].args[::-1]]
        elif node is not TRUE:
            found.append(node)
    return found


def load(pointer: Node, offset: Node, dtype: DType, known: tuple[Number, Number] | None = None) -> Node:
    """A read of memory, whose value is known to lie in `known`."""
    return make(op.LOAD, dtype, (pointer, offset), known)


def address(pointer: Node, offset: Node) -> Node:
    return pointer if offset is index.ZERO else make(op.ADDRESS, pointer.type, (pointer, offset))


def assume(a: Node, lo: Number, hi: Number) -> Node:
    """The same value, which is known to lie in this range."""
    if lo <= a.lo and a.hi <= hi:
        return a
    return make(op.ASSUME, a.type, (a,), (max(lo, a.lo), min(hi, a.hi)))


def text(value: str) -> Node:
    return make(op.TEXT, TEXT, (), value)


def intrinsic(template: str, dtype: DType, *args: Node) -> Node:
    """C text, with a {} for each operand."""
    return make(op.INTRINSIC, dtype, args, template)


class View(str):
    """The text of an intrinsic that takes no instruction: it names a part of a register, or retypes it."""


def is_view(node: Node) -> bool:
    return isinstance(node.value, View)


_BINARY = op.COMPARISONS | _COMMUTATIVE | {op.SUB, op.DIV, op.MOD, op.SHL, op.SHR}
_UNARY = {op.NOT: logical_not, op.NEG: negate, op.ABS: absolute}


def rebuild(node: Node, args: tuple[Node, ...]) -> Node:
    """The same operation on other operands."""
    if args == node.args:
        return node
    name = node.op
    if name == op.LINEAR:
        return index.combine(zip(args, node.value[1], strict=True), node.value[0])
    if node.type is INDEX and name in (op.MIN, op.MAX):
        return index.extremum(name, args)
    if name in _BINARY:
        return binary(name, *args)
    if name == op.CAST:
        return cast(node.type, args[0])
    if name == op.SELECT:
        return select(args[0], args[1], args[2], node.value)
    if name == op.REINTERPRET:
        return reinterpret(node.type, args[0])
    if name in _UNARY:
        return _UNARY[name](args[0])
    if name in ON_FLOATS or name == op.QUOTIENT:
        return apply(name, *args)
    return make(name, node.type, args, node.value)
