"""C's conversions and operators on nodes, in the forms that the back end knows best."""

from collections.abc import Callable

from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.term import Term
from ..ir.traverse import Rewriter, find, postorder
from ..ir.types import BOOL, I32, I64, U32, DType
from .model import Unliftable, has_data, is_invariant
from .polynomial import Polynomial

_OPERATORS = {"+": op.ADD, "-": op.SUB, "*": op.MUL, "&": op.AND, "|": op.OR, "^": op.XOR}
COMPARISONS = {"<": op.LT, "<=": op.LE, "==": op.EQ, "!=": op.NE, ">": op.LT, ">=": op.LE}
_LARGEST_PATTERN = 40


def is_true(node: Node) -> Node:
    inner = widened_from(node)
    return inner if inner.type is BOOL else build.binary(op.NE, inner, build.const(inner.type, 0))


def widened_from(node: Node) -> Node:
    """An integer without the casts that keep its value."""
    while (
        node.op == op.CAST
        and node.type.is_integer
        and not node.args[0].type.is_float
        and node.args[0].fits(node.type)
    ):
        node = node.args[0]
    return node


def convert(node: Node, dtype: DType) -> Node:
    if dtype is BOOL:
        return is_true(node)
    if node.type.is_float and not dtype.is_float and (dtype.bits < 32 or dtype is U32):
        node = build.cast(I64 if dtype is U32 else I32, node)  # Out of range, compilers wrap.
    if (
        node.op in (op.ADD, op.SUB)
        and node.type.is_integer
        and dtype.is_integer
        and dtype.bits <= node.type.bits
    ):
        total = node.args[0].args[0] if node.args[0].op == op.CAST else None
        if isinstance(total, Variable) and total.type is dtype and total.owner:
            return build.binary(
                node.op, total, build.cast(dtype, node.args[1])
            )  # This shows a sum to be one.
    return build.cast(dtype, node)


def promoted(dtype: DType) -> DType:
    return I32 if not dtype.is_float and dtype.bits < 32 else dtype


def balanced(a: Node, b: Node) -> tuple[Node, Node]:
    """After the usual arithmetic conversions."""
    dtype = max(promoted(a.type), promoted(b.type), key=lambda t: (t.is_float, t.bits, not t.signed))
    return build.cast(dtype, a), build.cast(dtype, b)


def _narrowed(a: Node, b: Node) -> tuple[Node, Node]:
    """Both in the type that one was widened from, if that holds them."""
    x, y = widened_from(a), widened_from(b)
    dtype = max((n.type for n in (x, y) if not n.is_const), key=lambda t: t.bits, default=a.type)
    return (
        (build.cast(dtype, x), build.cast(dtype, y))
        if dtype.is_integer and x.fits(dtype) and y.fits(dtype)
        else (a, b)
    )


def compare(name: str, a: Node, b: Node) -> Node:
    return build.binary(name, *(_narrowed(a, b) if has_data(a) or has_data(b) else (a, b)))


def _quotient(a: Node, b: Node) -> Node:
    if a.type.is_float or (a.lo >= 0 and b.lo >= 0):
        return build.div(a, b)
    if not (b.is_const and b.value):
        return build.apply("div_round_to_zero", a, b)
    if b.value == a.type.lo:
        return build.apply("div_round_to_zero", a, b)
    # Rounding down is rounding to zero, once what is negative has been moved up.
    x, size = Term(a), int(abs(b.value))
    if a.type is I32 and not has_data(a) and not Polynomial.of(a).divided(b.value)[1]:
        return Polynomial.of(a).divided(b.value)[0].node()
    if has_data(a):
        moved = x + ((x >> a.type.bits - 1) & size - 1)
    else:
        moved = Term(build.select((x < 0).node, (x + (size - 1)).node, a, usually=False))
    return (moved / size if b.value > 0 else -(moved / size)).node


def for_either_sign(value: Node) -> Node:
    """A position that is divided is taken to be positive only in a coordinate, where loads gain by it."""

    def unmarked(node: Node) -> Node:
        is_rounding = node.op == op.SELECT and node.value is False and node.args[0].op == op.LT
        return (
            build.select(node.args[0], node.args[1], node.args[2])
            if is_rounding and node.args[1].op == op.ADD and not has_data(node)
            else node
        )

    return Rewriter(unmarked, {call: call for call in find([value], op.CALL)})(value)


def binary(symbol: str, a: Node, b: Node) -> Node:
    if symbol in ("%", "<<", ">>", "&", "|", "^") and (a.type.is_float or b.type.is_float):
        raise Unliftable(f"{symbol} is applied to a float")
    if symbol in ("<<", ">>"):
        a = build.cast(promoted(a.type), a)
        count = build.binary(op.AND, build.cast(a.type, b), build.const(a.type, a.type.bits - 1))
        return build.binary(op.SHL if symbol == "<<" else op.SHR, a, count)
    a, b = balanced(a, b)
    if symbol == "/":
        return _quotient(a, b)
    if symbol == "%":
        return build.binary(op.MOD, a, b) if a.lo >= 0 else build.sub(a, build.mul(_quotient(a, b), b))
    return build.binary(_OPERATORS[symbol], a, b)


def added_to(old: Node, value: Node) -> Node | None:
    """The term, if the integer `value` is `old` plus a term that does not depend on it."""
    if not old.type.is_integer:
        return None
    times: dict[Node, int | None] = {}
    for node in postorder([value]):
        parts = [times[arg] for arg in node.args]
        if node is old or all(part == 0 for part in parts):
            times[node] = int(node is old)
        elif (
            None in parts
            or node.op not in (op.CAST, op.ADD, op.SUB)
            or not node.type.is_integer
            or node.type.bits < old.type.bits
        ):
            times[node] = None
        else:
            times[node] = sum(
                k * (part or 0) for k, part in zip((1, 1 if node.op == op.ADD else -1), parts, strict=False)
            )
    return Rewriter(replacements={old: build.const(old.type, 0)})(value) if times[value] == 1 else None


def magnitude(node: Node) -> Node:
    if (
        node.op == op.SUB
        and not node.type.is_float
        and (pair := _narrowed(*node.args))[0].type.bits < node.type.bits
    ):
        return build.cast(node.type, build.apply("absd", *pair, dtype=pair[0].type.unsigned))
    if node.type.is_float or has_data(node):
        return build.cast(node.type, build.absolute(node))
    return build.binary(op.MAX, node, build.negate(node))


def _is_same(a: Node, b: Node) -> bool:
    return widened_from(a) is widened_from(b) or (
        a.is_const and b.is_const and a.value == b.value and not a.type.is_float
    )


def _is_usual(condition: Node) -> bool | None:
    """What a test of positions gives in the middle of a large image."""
    if has_data(condition) or is_invariant(condition) or any(v.owner for v in condition.free):
        return None
    outcomes = set()
    for position in (400, 437, 611):
        values = {
            v: build.const(
                v.type, min(max(position, v.lo), (v.lo + v.hi) // 2) if v.source is None else _typical(v)
            )
            for v in condition.free
        }
        outcomes.add(Rewriter(replacements=values)(condition))
    return bool(outcomes.pop().lo) if len(outcomes) == 1 else None


def _typical(symbol: Variable) -> int:
    return symbol.source.estimate.value if symbol.source.estimate else 2


class Chooser:
    """Builds `?:`, as a minimum, a maximum or a magnitude where it is one. `require` takes a precondition."""

    def __init__(self, require: Callable[[Node], None]) -> None:
        self._require = require

    def __call__(self, condition: Node, a: Node, b: Node) -> Node:
        if condition.is_const or a is b:
            return a if condition is build.TRUE else b
        a, b = (x.args[i] if x.op == op.SELECT and x.args[0] is condition else x for i, x in ((1, a), (2, b)))
        if a.type is BOOL:
            if a.is_const or b.is_const:
                kept, test = (b, build.logical_not(condition)) if a.is_const else (a, condition)
                is_or = (a if a.is_const else b) is build.TRUE
                return build.any_of((build.logical_not(test), kept)) if is_or else build.all_of((test, kept))
        elif a.type.is_float:
            if condition.op == op.LT and {*condition.args} == {a, b}:
                return build.binary(op.MIN if condition.args[0] is a else op.MAX, a, b)
        elif found := self._on_integers(condition, a, b):
            return found
        return build.select(condition, a, b, _is_usual(condition))

    def _on_integers(self, condition: Node, a: Node, b: Node) -> Node | None:
        if condition.op in (op.LT, op.LE) and not condition.args[0].type.is_float:
            low, high = condition.args
            if (_is_same(low, a) and _is_same(high, b)) or (_is_same(low, b) and _is_same(high, a)):
                return build.cast(a.type, build.binary(op.MIN if _is_same(low, a) else op.MAX, low, high))
            if a.op == op.SUB and _is_same(a.args[0], high) and _is_same(a.args[1], low) and a.type.signed:
                is_swapped = b.op == op.SUB and b.args == a.args[::-1]
                if (is_swapped and low.type.bits < a.type.bits) or (high.equals(0) and _is_same(low, b)):
                    return magnitude(b)
            if b.op == op.SUB and _is_same(b.args[0], low) and _is_same(b.args[1], high) and a.type.signed:
                is_swapped = a.op == op.SUB and a.args == b.args[::-1]
                if low.equals(0) and (_is_same(high, a) or is_swapped):
                    return magnitude(a)
            for test, rare, usual in ((condition, a, b), (build.logical_not(condition), b, a)):
                if found := self._clamp(test, rare, usual):
                    return found
        if has_data(a) or has_data(b) or any(v.owner for v in a.free | b.free):
            for total, other, test in ((a, b, condition), (b, a, build.logical_not(condition))):
                if total.op in (op.ADD, op.SUB) and total.args[0] is other and not other.is_const:
                    return build.binary(total.op, other, self(test, total.args[1], build.const(a.type, 0)))
            x, y = _narrowed(a, b)
            if x.type is not a.type:
                return build.cast(a.type, self(condition, x, y))
        return None

    def _clamp(self, test: Node, rare: Node, usual: Node) -> Node | None:
        """`v > most ? f(most) : f(v)` is `f(min(v, most))`, and likewise at the other end."""
        if (
            not is_invariant(rare)
            or sum(n.op != op.CALL for n in postorder([usual], lambda n: n not in test.args))
            > _LARGEST_PATTERN
        ):
            return None
        low, high = test.args
        for limit, value, name, step in ((low, high, op.MIN, 1), (high, low, op.MAX, -1)):
            if (
                not is_invariant(limit)
                or is_invariant(value)
                or (value.type is not I32 and not limit.is_const)
            ):
                continue
            # Both the last value that passes and the first that fails may be the one that it stops at.
            for shift in (0, step if test.op == op.LT else -step):
                if limit.is_const and not build.represents(limit.type, limit.value + shift):
                    continue
                end = build.add(limit, build.const(limit.type, shift))
                if self._gives(Rewriter(replacements={value: end})(usual), rare):
                    return Rewriter(replacements={value: build.binary(name, value, end)})(usual)
        return None

    def _gives(self, found: Node, wanted: Node) -> bool:
        def equal(a: Node, b: Node) -> bool:
            return a is b or (
                a.type is b.type is I32 and is_invariant(a) and Polynomial.of(a) == Polynomial.of(b)
            )

        if found.op in (op.MIN, op.MAX) and is_invariant(found) and not equal(found, wanted):
            for own, other in (found.args, found.args[::-1]):
                if equal(own, wanted):  # The other end of a clamp, which is seldom the wrong way round.
                    self._require(build.le(own, other) if found.op == op.MIN else build.le(other, own))
                    return True
        return equal(found, wanted)
