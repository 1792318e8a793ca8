"""Right shifts of sums and products, which instructions can do without holding the wide value."""

from typing import NamedTuple

from ..ir import build, op
from ..ir.node import Node, make
from ..ir.ranges import uncast, wraps
from ..ir.term import Term, where
from ..ir.types import I16, I64, U32, DType
from .isa import DOUBLING_MUL_HIGH, ROUNDING_MUL_HIGH, ROUNDING_SHR
from .lanes import holding
lazy from .narrow import Narrower


class Shift(NamedTuple):
    """`core + rounding >> places`, where the sum is `value` and does not wrap."""

    value: Node
    core: Node
    rounding: int
    places: int

    @staticmethod
    def of(node: Node) -> Shift | None:
        """A division by a power of two counts as one."""
        if node.op not in (op.SHR, op.DIV) or not node.args[1].is_const or (by := node.args[1].value) <= 0:
            return None
        if node.op == op.DIV and by.bit_count() != 1:
            return None
        return Shift.by(node.args[0], by if node.op == op.SHR else by.bit_length() - 1)

    @staticmethod
    def by(value: Node, places: int) -> Shift:
        value = uncast(value)
        if value.op == op.ADD and value.args[1].is_const and not wraps(value):
            return Shift(value, uncast(value.args[0]), value.args[1].value, places)
        return Shift(value, value, 0, places)

    @property
    def is_nearest(self) -> bool:
        return 2 * self.rounding == 1 << self.places


class Shifter:
    """Each result is a narrowed node, in whichever type computes it best."""

    def __init__(self, narrower: Narrower) -> None:
        self._narrower, self._isa, self._to = narrower, narrower.isa, narrower.to

    def exact(self, shift: Shift) -> Node:
        value, core, rounding, places = shift
        common, lanes = self._narrower.holding(value), self._narrower.holding(core)
        is_mean = core.op == op.ADD and places == 1 and rounding in (0, 1) and not wraps(core)
        if is_mean and (half := self._narrower.holding(*core.args)).bits < common.bits:
            name = "rounding_halving_add" if rounding else "halving_add"
            return build.apply(name, *(self._to(arg, half) for arg in core.args))
        if found := self._of_product(shift) or self._rounded_twice(shift):
            return found
        if shift.is_nearest and places < lanes.bits and (self._rounds(lanes) or lanes.bits < common.bits):
            return self._nearest(self._to(core, lanes), places)
        if places >= common.bits:
            return self._to(where(Term(value) < 0, Term(build.const(I16, -1)), 0).node, I16)
        return build.binary(op.SHR, self._to(value, common), build.const(common, places))

    def _rounds(self, lanes: DType) -> bool:
        return self._isa.rounds_shifts and lanes.bits > 8 and self._isa.has_lanes(lanes)

    def _nearest(self, value: Node, places: int) -> Node:
        if self._rounds(value.type):
            return make(ROUNDING_SHR, value.type, (value, build.const(value.type, places)))
        twice = Term(value) >> places - 1
        if self._narrower.has("rounding_halving_add", value.type):
            return twice.apply("rounding_halving_add", 0).node
        return (twice - (twice >> 1)).node

    def _rounded_twice(self, shift: Shift) -> Node | None:
        """`t + (t >> n) >> n`, which divides by 2**n - 1, where t has had half of 2**n added."""
        if not self._isa.rounds_for_free or shift.value.op != op.ADD or wraps(shift.value):
            return None
        lanes, parts = holding(shift.value), [*map(uncast, shift.value.args)]
        for total, other in (parts, parts[::-1]):
            inner = Shift.of(other)
            if inner and inner.value is total and inner.is_nearest and inner.places == shift.places:
                if inner.core.lo < 0 or shift.places >= lanes.bits or not self._rounds(lanes):
                    return None
                core = self._to(inner.core, lanes)
                return self._nearest(build.add(core, self._nearest(core, shift.places)), shift.places)
        return None

    def _factors(self, shift: Shift) -> tuple[Term, Term] | None:
        """Those of a product that needs lanes twice as wide as theirs."""
        core = shift.core
        if core.op != op.MUL or wraps(core) or not self._narrower.varies(core):
            return None
        half = self._narrower.holding(*core.args)
        half = half.with_bits(max(half.bits, 16))
        if self._narrower.holding(shift.value).bits != 2 * half.bits or shift.places >= 2 * half.bits:
            return None
        return Term(self._to(core.args[0], half)), Term(self._to(core.args[1], half))

    def _doubled(self, shift: Shift, a: Term, b: Term) -> Term | None:
        """The product of two fractions. The least of them squared is too large, and may saturate or wrap."""
        name = ROUNDING_MUL_HIGH if shift.rounding else DOUBLING_MUL_HIGH
        fits = a.type.signed and shift.places == a.type.bits - 1 and (shift.is_nearest or not shift.rounding)
        return a.apply(name, b) if fits and self._narrower.has(name, a.type) else None

    def _of_product(self, shift: Shift) -> Node | None:
        if (factors := self._factors(shift)) is None:
            return None
        (a, b), half = factors, factors[0].type
        if shift.places >= half.bits and not shift.rounding:
            return (a.apply("mul_high", b) >> shift.places - half.bits).node
        if shift.places > half.bits and shift.is_nearest:
            return self._nearest(a.apply("mul_high", b).node, shift.places - half.bits)
        if not half.holds(int(shift.value.lo) >> shift.places, int(shift.value.hi) >> shift.places):
            return None
        return doubled.node if (doubled := self._doubled(shift, a, b)) is not None else self.low_word(shift)

    def _words(self, shift: Shift) -> tuple[Term, Term] | None:
        """Without 64-bit lanes: the high word of a product, and the low word of it once it is shifted."""
        is_usable = not self._isa.has_lanes(I64) and shift.places <= 32 and 0 <= shift.rounding <= U32.hi
        if not is_usable or (factors := self._factors(shift)) is None or factors[0].type.bits != 32:
            return None
        a, b = factors
        high, low = a.apply("mul_high", b), a.to(U32) * b.to(U32) + shift.rounding
        high = where(low < shift.rounding, high + 1, high) if shift.rounding else high
        if shift.places == 32:
            return high, high
        return high, (high.to(U32) << 32 - shift.places | low >> shift.places).to(a.type)

    def low_word(self, shift: Shift) -> Node | None:
        """The result wrapped to 32 bits, where it has to be computed in words."""
        words = self._words(shift) if shift.places else None
        return words and words[1].node

    def saturated(self, shift: Shift, lo: int, hi: int) -> Node | None:
        """A product's result, kept within its factors' type, provided that this holds `lo` and `hi`."""
        if (factors := self._factors(shift)) is None or not (half := factors[0].type).holds(lo, hi):
            return None
        if (doubled := self._doubled(shift, *factors)) is not None:
            may_wrap = not self._isa.saturates_products and int(shift.value.hi) >> shift.places > half.hi
            return (where(doubled.eq(half.lo), half.hi, doubled) if may_wrap else doubled).node
        if not 0 < shift.places < 32 or (words := self._words(shift)) is None:
            return None
        high, low = words
        low = where(high > int(half.hi) >> 32 - shift.places, half.hi, low)
        return where(high < int(half.lo) >> 32 - shift.places, half.lo, low).node
