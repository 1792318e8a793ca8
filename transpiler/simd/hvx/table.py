"""The lane-wise operations of HVX, from v62 on."""

from collections.abc import Callable
from dataclasses import dataclass

from ...ir import build, op
from ...ir.node import Node
from ...ir.types import I8, I16, I32, U8, U16, U32, DType
from ..isa import (
    DOUBLING_MUL_HIGH,
    INVERT_MASK,
    QUAD_SUM,
    ROUNDING_MUL_HIGH,
    ROUNDING_SHR,
    SIGNED_QUAD_SUM,
    UNSIGNED_QUAD_SUM,
)
from .registers import (
    broadcast,
    call,
    from_predicate,
    halves,
    is_call,
    is_predicate,
    letters,
    packed,
    size_letter,
    splat_of,
    to_predicate,
)

Emit = Callable[..., Node]  # takes the lane type, then the registers

BYTES, HALVES, WORDS = (I8, U8), (I16, U16), (I32, U32)
INTEGERS = (*BYTES, *HALVES, *WORDS)


@dataclass(frozen=True)
class Row:
    """`emit` is a function, or an intrinsic's name with {s} for the lanes' size or {t} for it with sign."""

    name: str
    types: tuple[DType, ...]
    emit: str | Emit
    version: int = 62

    def __call__(self, lanes: DType, *registers: Node) -> Node:
        if isinstance(self.emit, str):
            return call(self.emit.format(s=size_letter(lanes), t=letters(lanes)), *registers)
        return self.emit(lanes, *registers)


def _add_or_subtract(name: str) -> Emit:
    def emit(lanes: DType, a: Node, b: Node) -> Node:
        s = size_letter(lanes)
        for half, start in enumerate(("V_lo_W", "V_hi_W")):
            if is_call(a, start) and is_call(b, start):
                return halves(call(f"W{s}_v{name}_W{s}W{s}", a.args[0], b.args[0]))[half]
        for total, term in ((a, b), (b, a)) if name == "add" else ():
            if is_call(term, f"V{s}_vmpyi_V{s}R", "Vw_vasl_VwR" if s == "w" else "-"):
                verb, operands = term.value.split("(")[0].split("_")[2:]
                return call(f"V{s}_{verb}acc_V{s}{operands}", total, *term.args)
        return call(f"V{s}_v{name}_V{s}V{s}", a, b)

    return emit


def _multiply(lanes: DType, a: Node, b: Node) -> Node:
    s = size_letter(lanes)
    if lanes.bits == 8:
        return call("Vb_vshuffe_VbVb", *halves(call("Wuh_vmpy_VubVub", a, b))[::-1])
    for value, factor in ((a, splat_of(b, lanes)), (b, splat_of(a, lanes))):
        # Words by a byte take one multiplier, and by a halfword both.
        for kind in (I8,) if lanes.bits == 16 else (I8, U8, I16):
            if factor is not None and factor.fits(kind):
                return call(f"V{s}_vmpyi_V{s}R{letters(kind)}", value, packed([factor], kind.bits))
    if lanes.bits == 16:
        return call("Vh_vmpyi_VhVh", a, b)
    return call("Vw_vmpyieacc_VwVwVuh", call("Vw_vmpyieo_VhVh", a, b), a, b)


def _multiply_high(lanes: DType, a: Node, b: Node) -> Node:
    if lanes.bits < 32:
        t, s = letters(lanes), size_letter(lanes)
        return call(
            f"V{s}_vshuffo_V{s}V{s}", *halves(call(f"W{letters(lanes.wider)}_vmpy_V{t}V{t}", a, b))[::-1]
        )
    high = halves(call("W_vmpyoacc_WVwVh", call("W_vmpye_VwVuh", a, b), a, b))[1]
    for x, y in () if lanes.signed else ((a, b), (b, a)):
        high = call("Vw_vadd_VwVw", high, call("V_vand_VV", call("Vw_vasr_VwR", x, 31), y))
    return high


def _doubling_multiply_high(lanes: DType, a: Node, b: Node) -> Node:
    if (factor := splat_of(b, lanes)) is not None:
        return call("Vh_vmpy_VhRh_s1_sat", a, packed([factor], 16))
    return call("Vh_vasr_VwVwR_sat", *halves(call("Ww_vmpy_VhVh", a, b))[::-1], 15)


def _fractions(rounding: str) -> Emit:
    name = f"Vw_vmpyoacc_VwVwVh_s1{rounding}_sat_shift"
    return lambda lanes, a, b: call(name, call("Vw_vmpye_VwVuh", a, b), a, b)


def _dot(result: str, weights: str) -> Emit:
    """By a scalar it takes one multiplier, and by a vector both."""

    def emit(lanes: DType, total: Node, a: Node, b: Node) -> Node:
        a, b = (b, a) if weights == "ub" and splat_of(a, I32) else (a, b)
        scalar = splat_of(b, I32)
        return call(
            f"V{result}_vrmpyacc_V{result}Vub{'R' if scalar else 'V'}{weights}", total, a, scalar or b
        )

    return emit


def _count_bits(lanes: DType, a: Node) -> Node:
    if lanes.bits == 8:
        even, odd = (call("Vh_vpopcount_Vh", half) for half in halves(call("Wuh_vzxt_Vub", a)))
        return call("Vb_vshuffe_VbVb", odd, even)
    return call("Vw_vdmpy_VhRb", call("Vh_vpopcount_Vh", a), packed([build.const(U8, 1)], 8))


def _bitwise(name: str) -> Emit:
    def emit(lanes: DType, a: Node, b: Node) -> Node:
        if is_predicate(a) and is_predicate(b):
            return from_predicate(call(f"Q_{name}_QQ", a.args[0], b.args[0]))
        return call(f"V_v{name}_VV", a, b)

    return emit


def _invert(lanes: DType, a: Node) -> Node:
    return from_predicate(call("Q_not_Q", a.args[0])) if is_predicate(a) else call("V_vnot_V", a)


def _select(lanes: DType, mask: Node, a: Node, b: Node) -> Node:
    predicate = to_predicate(mask)
    if is_call(predicate, "Q_not_Q"):
        predicate, a, b = predicate.args[0], b, a
    return call("V_vmux_QVV", predicate, a, b)


def _equal(lanes: DType, a: Node, b: Node) -> Node:
    return from_predicate(call("Q_vcmp_eq_V{0}V{0}".format(size_letter(lanes)), a, b))


def _less(lanes: DType, a: Node, b: Node) -> Node:
    return from_predicate(call("Q_vcmp_gt_V{0}V{0}".format(letters(lanes)), b, a))


ROWS = [
    Row(op.ADD, INTEGERS, _add_or_subtract("add")),
    Row(op.SUB, INTEGERS, _add_or_subtract("sub")),
    Row(op.MUL, INTEGERS, _multiply),
    Row(op.MIN, (*BYTES, *HALVES, I32), "V{t}_vmin_V{t}V{t}"),
    Row(op.MAX, (*BYTES, *HALVES, I32), "V{t}_vmax_V{t}V{t}"),
    Row(op.ABS, (I16, I32), "V{s}_vabs_V{s}"),
    Row(op.ABS, (I8,), "Vb_vabs_Vb", 65),
    *(Row(name, INTEGERS, _bitwise(name)) for name in (op.AND, op.OR, op.XOR)),
    *(Row(name, INTEGERS, _invert) for name in (op.NOT, INVERT_MASK)),
    Row(op.SHL, (*HALVES, *WORDS), "V{s}_vasl_V{s}V{s}"),
    Row(op.SHR, (I16, I32), "V{s}_vasr_V{s}V{s}"),
    Row(op.SHR, (U16, U32), "V{s}_vlsr_V{s}V{s}"),
    Row(op.SELECT, INTEGERS, _select),
    Row(op.EQ, INTEGERS, _equal),
    Row(op.LT, INTEGERS, _less),
    Row("saturating_add", INTEGERS, "V{t}_vadd_V{t}V{t}_sat"),
    Row("saturating_sub", INTEGERS, "V{t}_vsub_V{t}V{t}_sat"),
    Row("halving_add", (U8, *HALVES, I32), "V{t}_vavg_V{t}V{t}"),
    Row("halving_add", (I8, U32), "V{t}_vavg_V{t}V{t}", 65),
    Row("rounding_halving_add", (U8, *HALVES, I32), "V{t}_vavg_V{t}V{t}_rnd"),
    Row("rounding_halving_add", (I8, U32), "V{t}_vavg_V{t}V{t}_rnd", 65),
    Row("halving_sub", (U8, I16, I32), "V{s}_vnavg_V{t}V{t}"),
    Row("absd", (U8, *HALVES, I32), "Vu{s}_vabsdiff_V{t}V{t}"),
    Row("mul_high", INTEGERS, _multiply_high),
    Row(DOUBLING_MUL_HIGH, (I16,), _doubling_multiply_high),
    Row(ROUNDING_MUL_HIGH, (I16,), "Vh_vmpy_VhVh_s1_rnd_sat"),
    Row(DOUBLING_MUL_HIGH, (I32,), _fractions("")),
    Row(ROUNDING_MUL_HIGH, (I32,), _fractions("_rnd")),
    Row("popcount", (*BYTES, *WORDS), _count_bits),
    Row("popcount", HALVES, "Vh_vpopcount_Vh"),
    Row("count_leading_zeros", (*HALVES, *WORDS), "Vu{s}_vcl0_Vu{s}"),
    Row(QUAD_SUM, (I32,), _dot("w", "b")),
    Row(SIGNED_QUAD_SUM, (I32,), "Vw_vrmpyacc_VwVbVb"),
    Row(UNSIGNED_QUAD_SUM, (I32,), _dot("uw", "ub")),
]


def shift(name: str, lanes: DType, value: Node, count: Node) -> Node | None:
    s, steps = size_letter(lanes), build.cast(I32, count)
    if name == ROUNDING_SHR:
        # Halving last, with its rounding, cannot overflow.
        before = shift(op.SHR, lanes, value, build.const(I32, count.value - 1)) if count.value > 1 else value
        assert before is not None
        zero, t = broadcast(build.const(lanes, 0), value.type.bits), letters(lanes)
        if lanes is U32:
            return call("Vw_vsub_VwVw", before, call("Vuw_vlsr_VuwR", before, 1))
        return call(f"V{t}_vavg_V{t}V{t}_rnd", before, zero)
    if name == op.SHR and not lanes.signed:
        return call(f"Vu{s}_vlsr_Vu{s}R", value, steps)
    if name == op.SHL and lanes.bits == 8 and count.is_const:
        kept = broadcast(build.const(U8, 255 >> count.value), value.type.bits)
        return call("Vh_vasl_VhR", call("V_vand_VV", value, kept), steps)
    return None if lanes.bits == 8 else call(f"V{s}_vas{'l' if name == op.SHL else 'r'}_V{s}R", value, steps)
