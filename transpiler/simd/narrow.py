"""Rewrites integer arithmetic to run in the narrowest lanes that keep its value.

Sums and products may wrap, since only their low bits are asked for. Whatever needs whole values, such as a
division or a comparison, gets lanes that hold its operands.
"""

from collections import Counter

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.ranges import uncast, wraps
from ..ir.stmt import For
from ..ir.term import Term
from ..ir.types import BOOL, F32, F64, I32, INDEX, U32, DType, dtype
from .addresses import Addresses
from .division import divide, without_division
from .isa import DOUBLING_MUL_HIGH, SATURATING_NARROW, InstructionSet
from .lanes import Patterns, holding
from .positions import Positions
from .shifts import Shift, Shifter
from .sums import Sum

_BITWISE = (op.AND, op.OR, op.XOR, op.NOT)
_FIXED_WIDTH = ("absd", "halving_add", "rounding_halving_add", op.ABS)


def _as_signed_shift(node: Node, result: DType) -> Node | None:
    """A negative value that C has made unsigned has the same low bits after either kind of shift."""
    if node.op not in (op.SHR, op.DIV) or node.type.signed or not node.args[1].is_const:
        return None
    value, by = node.args[0], node.args[1].value
    count = by if node.op == op.SHR else by.bit_length() - 1
    if (
        value.op != op.CAST
        or (node.op == op.DIV and by.bit_count() != 1)
        or result.bits + count > node.type.bits
    ):
        return None
    inner = value.args[0]
    if not inner.type.is_integer or inner.lo >= 0 or inner.type.bits > node.type.bits:
        return None
    return build.binary(op.SHR, inner, build.const(inner.type, min(count, inner.type.bits - 1)))


def _is_field(node: Node, bits: int) -> bool:
    """Whether it is only bits picked from loaded words this wide, which narrowing would pack and unpack."""
    if node.op == op.LOAD:
        return node.type.is_integer and holding(node).bits >= bits
    if node.op in (op.SHR, op.AND) and node.args[1].is_const:
        return _is_field(node.args[0], bits)
    return node.op in (op.OR, op.XOR) and node.size < 64 and all(_is_field(arg, bits) for arg in node.args)


class Narrower:
    """`inner` are the variables that `loop` declares, and `pairs` allows instructions that add products."""

    def __init__(
        self,
        isa: InstructionSet,
        patterns: Patterns,
        uses: Counter[Node],
        loop: For,
        inner: set[Variable],
        pairs: bool,
    ) -> None:
        self.isa, self.patterns, self.uses, self.pairs = isa, patterns, uses, pairs
        self.addresses = Addresses(self, loop, inner)
        self._known: dict[tuple[Node, DType], Node] = {}
        self._shifter = Shifter(self)
        self._loose = Positions(self.is_simple)

    def varies(self, node: Node) -> bool:
        return not self.patterns.varying.isdisjoint(node.free)

    def is_simple(self, node: Node) -> bool:
        return not self.varies(node) or self.patterns(node) is not None

    def has(self, name: str, lanes: DType) -> bool:
        return self.isa.operation(name, lanes, self.isa.least_bits) is not None

    def holding(self, *nodes: Node) -> DType:
        return holding(*nodes, prefer_signed=self.isa.prefers_signed and holding(*nodes).bits > 8)

    def narrowest(self, node: Node) -> Node:
        return self.to(node, holding(node))

    def __call__(self, node: Node) -> Node:
        return self.to(node, node.type)

    def to(self, node: Node, result: DType) -> Node:
        """The node's value, wrapped into `result`."""
        if not self.varies(node):
            return build.cast(result, node)
        key = (node, result)
        if key not in self._known:
            if not node.type.is_integer:
                narrowed = self._other(node)
            else:
                needed = holding(node)
                if needed.bits < result.bits and not _is_field(node, result.bits):
                    narrowed = build.cast(result, self.to(node, needed))
                else:
                    narrowed = self._integer(node, result)
                if node.fits(result):
                    narrowed = build.assume(narrowed, node.lo, node.hi)
            self._known[key] = narrowed.called(node.hint)
        return self._known[key]

    def _other(self, node: Node) -> Node:
        """A float, a bool, or a coordinate."""
        if node.op == op.LOAD:
            return self.addresses.load(node)
        if node.type is INDEX:
            return node
        if node.op in op.COMPARISONS and node.args[0].type is INDEX:
            if self.is_simple(index.sub(*node.args)):
                return node
            return self(build.binary(node.op, *(self._loose(arg) or arg for arg in node.args)))
        if node.op in op.COMPARISONS and node.args[0].type.is_integer:
            common = holding(*node.args, prefer_signed=True)
            return make(node.op, BOOL, tuple([self.to(arg, common) for arg in node.args]))
        if node.op == op.SELECT and node.type.is_float and node.args[0].op == op.LT:
            # A float minimum or maximum is this very choice, and takes half as long.
            test, chosen = node.args[0].args, node.args[1:]
            if test in (chosen, chosen[::-1]):
                return make(op.MIN if test == chosen else op.MAX, node.type, tuple(map(self, chosen)))
        if node.op == op.CAST and not node.args[0].type.is_float:
            inner = node.args[0]
            if inner.type is INDEX:
                inner = self._loose(inner) or inner
            if inner.type is BOOL or inner.fits(I32):
                return make(op.CAST, node.type, (self.to(build.cast(I32, inner), I32),))
        return build.rebuild(node, tuple([self(arg) for arg in node.args]))

    def _integer(self, node: Node, result: DType) -> Node:
        """Here `result` is no wider than the node's value needs, or than the words that it is picked from."""
        name, args = node.op, node.args
        if name == op.LOAD:
            return build.cast(result, self.addresses.load(node))
        if name in (op.CAST, op.ASSUME):
            return self._cast(node, result)
        if name in (op.ADD, op.SUB, op.MUL) or (name == op.SHL and args[1].is_const):
            return Sum(self, node, result).build()
        if name in _BITWISE:
            return self._bitwise(node, result)
        if name == op.SELECT:
            return build.select(self(args[0]), self.to(args[1], result), self.to(args[2], result))
        if signed := _as_signed_shift(node, result):
            return self.to(signed, result)
        if name == op.DIV and not args[1].is_const and (quotient := self._without_division(node)):
            return self.to(quotient, result)
        shift = Shift.of(node) if result.bits <= 32 < holding(node).bits else None
        if shift and (word := self._shifter.low_word(shift)):
            return build.cast(result, word)
        exact = build.cast(node.type, self._whole(node)) if wraps(node) else self._whole(node)
        return build.cast(result, build.assume(exact, node.lo, node.hi) if node.fits(exact.type) else exact)

    def _bitwise(self, node: Node, result: DType) -> Node:
        parts = [self.to(arg, result) for arg in node.args]
        return build.logical_not(parts[0]) if node.op == op.NOT else build.binary(node.op, *parts)

    def _cast(self, node: Node, result: DType) -> Node:
        inner = node.args[0]
        if inner.type is INDEX:
            lanes = None if self.is_simple(inner) else self._loose(inner)
            if node.type.bits == 64 and lanes is not None:
                return build.cast(result, node)
            return build.cast(result, inner) if lanes is None else self.to(lanes, result)
        if inner.type.is_integer:
            return self.to(inner, result)
        if inner.type is BOOL:
            return make(op.CAST, result, (self(inner),))
        if not node.fits(I32):
            return build.cast(result, make(op.CAST, node.type, (self(inner),)))
        whole = make(op.CAST, I32, (self(inner),))
        return build.cast(result, whole if whole.fits(node.type) else self._saturate(whole, node.type))

    @staticmethod
    def _saturate(value: Node, result: DType) -> Node:
        while value.type.bits > result.bits:
            half = dtype(
                result.kind if value.type.bits == 2 * result.bits else value.type.kind, value.type.bits // 2
            )
            value = make(SATURATING_NARROW, half, (value,))
        return value

    def _whole(self, node: Node) -> Node:
        """The node's exact value, in whichever type computes it best."""
        name, args = node.op, node.args
        if name in (op.MIN, op.MAX):
            return self._clamp(node)
        if shift := Shift.of(node):
            return self._shifter.exact(shift)
        if name == op.MOD and args[1].is_const and abs(args[1].value).bit_count() == 1:
            return self.to(
                build.binary(op.AND, args[0], build.const(node.type, abs(args[1].value) - 1)), holding(node)
            )
        if name in (op.DIV, op.MOD):
            return self._divide(node)
        if name == op.ABS and (inner := uncast(args[0])).op == op.SUB and not wraps(inner):
            name, args = "absd", inner.args
        if name in _FIXED_WIDTH:
            common = self.holding(*args) if name != op.ABS else holding(*args).as_signed
            parts = [self.to(arg, common) for arg in args]
            return build.apply(name, *parts, dtype=common.unsigned if name in ("absd", op.ABS) else common)
        return build.rebuild(node, tuple([self(arg) for arg in args]))

    def _without_division(self, node: Node) -> Node | None:
        is_scalar = not self.varies(node.args[1])
        return without_division(node, is_scalar) if is_scalar or not self.has(op.DIV, F32) else None

    def _divide(self, node: Node) -> Node:
        a, b = node.args
        if node.op == op.MOD:
            quotient = build.div(a, b)
            remainder = build.sub(a, build.mul(quotient, b))
            if b.lo <= 0 <= b.hi:
                remainder = build.select(build.eq(b, build.const(b.type, 0)), b, remainder)
            return (
                self._integer(remainder, holding(node))
                if remainder.args
                else build.cast(holding(node), remainder)
            )
        common = holding(a, b, node)
        if b.is_const:
            common = common if common.bits >= 16 else common.wider
            half, is_slow = common.bits // 2, self.isa.rounds_shifts or common.bits > 16
            if is_slow and b.value == (1 << half) - 1 and 0 <= a.lo <= a.hi < b.value << half:
                total = Term(a if a.type.bits > common.bits else build.cast(common.unsigned, a)) + 1
                return self._shifter.exact(Shift.by((total + (total >> half)).node, half))
            return divide(self.to(a, common), b.value, self.has(DOUBLING_MUL_HIGH, common.as_signed))
        # A float with enough bits rounds no quotient of these across a whole number.
        real = F32 if max(-a.lo, a.hi, -b.lo, b.hi) < 1 << 23 else F64
        whole = next((t for t in (I32, U32) if a.fits(t) and b.fits(t)), None)
        if whole is None or not self.has(op.DIV, real):
            return build.rebuild(node, (self(a), self(b)))
        top, bottom = (self(build.cast(real, build.cast(whole, x))) for x in (a, b))
        zero, one = build.const(real, 0), build.const(real, 1)
        magnitude = bottom if b.lo >= 0 else build.absolute(bottom)
        quotient = build.apply(
            op.FLOOR, build.div(top, build.binary(op.MAX, magnitude, one) if b.lo < 1 else magnitude)
        )
        if b.lo <= 0 <= b.hi:
            quotient = build.select(build.eq(bottom, zero), zero, quotient)
        quotient = make(op.CAST, whole, (quotient,))
        if b.lo >= 0:
            return quotient
        # The sign goes on in integers, since the least int32 over -1 does not convert from a float.
        quotient = quotient if node.fits(whole) else build.cast(node.type, quotient)
        return build.select(self(build.lt(b, build.const(b.type, 0))), build.negate(quotient), quotient)

    def _clamp(self, node: Node) -> Node:
        inner, limits = node, []
        while (
            inner.op in (op.MIN, op.MAX)
            and inner.args[1].is_const
            and (inner is node or self.uses[inner] <= 1)
        ):
            limits.append((inner.op, inner.args[1].value))
            inner = uncast(inner.args[0])
        narrow, shift = holding(node), Shift.of(inner) if limits else None
        if shift and (product := self._shifter.saturated(shift, int(node.lo), int(node.hi))):
            return self._within(self._saturate(product, narrow), inner, node)
        is_sum = inner.op in (op.ADD, op.SUB) and not wraps(inner) and all(a.fits(narrow) for a in inner.args)
        if not limits or holding(inner).bits <= narrow.bits or (holding(inner).bits == 64 and not is_sum):
            common = self.holding(*node.args)
            return build.binary(node.op, *(self.to(arg, common) for arg in node.args))
        # Saturating first leaves any tighter limits to narrow lanes.
        if is_sum:
            value = build.apply(f"saturating_{inner.op}", *(self.to(arg, narrow) for arg in inner.args))
        else:
            wide = holding(inner, prefer_signed=narrow.signed or not self.isa.saturates_unsigned)
            value = self._saturate(self.to(inner, wide), narrow)
        return self._within(value, inner, node)

    @staticmethod
    def _within(value: Node, inner: Node, clamp: Node) -> Node:
        """`value` is `inner`, saturated."""
        value = build.assume(value, max(inner.lo, value.type.lo), min(inner.hi, value.type.hi))
        return build.clamp(value, build.const(value.type, clamp.lo), build.const(value.type, clamp.hi))
