"""The lane-wise operations of SSE4.1, AVX2 and AVX-512."""

from collections.abc import Callable
from dataclasses import dataclass

from ...ir import build, op
from ...ir.node import Node
from ...ir.types import F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType
from ..isa import INVERT_MASK, PAIR_SUM, QUAD_SUM, ROUNDING_MUL_HIGH, Split
from .registers import (
    Level,
    as_integers,
    broadcast,
    call,
    from_bits,
    integers,
    is_call,
    mask_register,
    retyped,
    same,
    splat,
    suffix,
    to_bits,
    whole,
)
from .resize import widen

Emit = Callable[..., Node]  # takes the lane type, then the registers

FLOATS = (F32, F64)
BYTES, WORDS, DWORDS, QWORDS = (I8, U8), (I16, U16), (I32, U32), (I64, U64)
INTEGERS = (*BYTES, *WORDS, *DWORDS, *QWORDS)


@dataclass(frozen=True)
class Row:
    """`emit` is a function, or an intrinsic's name with {s} for the lanes' suffix or {u} for it with sign."""

    name: str
    types: tuple[DType, ...]
    emit: str | Emit
    level: Level = Level.SSE41
    widths: tuple[int, ...] = (128, 256, 512)
    extension: str = ""

    def __call__(self, lanes: DType, *registers: Node) -> Node:
        if isinstance(self.emit, str):
            return same(self.emit.format(s=suffix(lanes), u=suffix(lanes, signedness=True)), *registers)
        return self.emit(lanes, *registers)


def _bitwise(name: str, symbol: str) -> Emit:
    def emit(lanes: DType, a: Node, b: Node) -> Node:
        if all(is_call(x, f"movm_epi{lanes.bits}(") for x in (a, b)):
            kind = a.args[0].type
            return from_bits(
                build.intrinsic(f"({kind.name})({{}} {symbol} {{}})", kind, a.args[0], b.args[0]), lanes.bits
            )
        return same(f"{name}_{whole(a.type)}", a, b)

    return emit


def _invert_mask(lanes: DType, mask: Node) -> Node:
    if mask.type.bits == 512:
        bits = to_bits(mask, lanes.bits)
        return from_bits(build.intrinsic(f"({bits.type.name})~{{}}", bits.type, bits), lanes.bits)
    # Not an xor with ones: given AVX-512, gcc 12 drops that from the mask of a blend.
    return same("cmpeq_epi8", mask, splat(8, 0, mask.type.bits))


def _rounding(mode: str) -> Emit:
    def emit(lanes: DType, a: Node) -> Node:
        name = "roundscale" if a.type.bits == 512 else "round"
        return build.intrinsic(
            f"{same(f'{name}_{suffix(lanes)}', a).value[:-1]}, _MM_FROUND_TO_{mode} | _MM_FROUND_NO_EXC)",
            a.type,
            a,
        )

    return emit


def _compare_into_bits(name: str) -> Emit:
    def emit(lanes: DType, a: Node, b: Node) -> Node:
        kind = mask_register(512 // lanes.bits)
        return from_bits(
            call(f"cmp{name}_{suffix(lanes, signedness=True)}_mask", kind, a, b, bits=512), lanes.bits
        )

    return emit


def _compare_floats(name: str, predicate: str) -> Emit:
    def emit(lanes: DType, a: Node, b: Node) -> Node:
        bits, s = a.type.bits, suffix(lanes)
        if bits == 128:
            return as_integers(same(f"cmp{name}_{s}", a, b))
        if bits == 256:
            return as_integers(build.intrinsic(f"_mm256_cmp_{s}({{}}, {{}}, {predicate})", a.type, a, b))
        mask = build.intrinsic(
            f"_mm512_cmp_{s}_mask({{}}, {{}}, {predicate})", mask_register(512 // lanes.bits), a, b
        )
        return from_bits(mask, lanes.bits)

    return emit


def _select(lanes: DType, mask: Node, a: Node, b: Node) -> Node:
    if a.type.bits == 512:
        return call(f"mask_blend_{suffix(lanes)}", a.type, to_bits(mask, lanes.bits), b, a)
    mask = retyped(mask, a.type)
    if is_call(b, "setzero"):
        return same(f"and_{whole(a.type)}", mask, a)
    if is_call(a, "setzero"):
        return same(f"andnot_{whole(a.type)}", mask, b)
    return same(f"blendv_{suffix(lanes) if lanes.is_float else 'epi8'}", b, a, mask)


def _multiply_bytes(lanes: DType, a: Node, b: Node) -> Node:
    si, low_bytes = whole(a.type), splat(16, 0xFF, a.type.bits)
    even = same(f"and_{si}", same("mullo_epi16", a, b), low_bytes)
    odd = same("mullo_epi16", same("srli_epi16", a, 8), same(f"andnot_{si}", low_bytes, b))
    return same(f"or_{si}", even, odd)


def _multiply_qwords(lanes: DType, a: Node, b: Node) -> Node:
    crossed = [same("mul_epu32", same("srli_epi64", x, 32), y) for x, y in ((a, b), (b, a))]
    return same("add_epi64", same("mul_epu32", a, b), same("slli_epi64", same("add_epi64", *crossed), 32))


def blend_odd_dwords(even: Node, odd: Node) -> Node:
    if even.type.bits == 512:
        return build.intrinsic("_mm512_mask_blend_epi32(0xAAAA, {}, {})", even.type, even, odd)
    return (
        same("blend_epi16", even, odd, 0xCC)
        if even.type.bits == 128
        else same("blend_epi32", even, odd, 0xAA)
    )


def _multiply_high_dwords(lanes: DType, a: Node, b: Node) -> Node:
    name = f"mul_{suffix(lanes, signedness=True)}"
    odd = same(name, same("srli_epi64", a, 32), b if is_call(b, "set1") else same("srli_epi64", b, 32))
    return blend_odd_dwords(same("srli_epi64", same(name, a, b), 32), odd)


def _distance(lanes: DType, a: Node, b: Node) -> Node:
    name = f"subs_epu{lanes.bits}"
    return same(f"or_{whole(a.type)}", same(name, a, b), same(name, b, a))


def _quad_sum(lanes: DType, total: Node, unsigned: Node, signed: Node) -> Node:
    bits = total.type.bits
    words = widen(unsigned, U8, U16, Split.EVEN_ODD, bits), widen(signed, I8, I16, Split.EVEN_ODD, bits)
    even, odd = (same("madd_epi16", *pair) for pair in zip(*words, strict=True))
    return same("add_epi32", total, same("add_epi32", even, odd))


ADDED_ACROSS = ((U8, 16), (U8, 32), (U8, 64), (I16, 32))


def add_across(source: DType, result: DType, total: Node, value: Node) -> Node:
    bits = value.type.bits
    sums = (
        same("sad_epu8", value, splat(8, 0, bits))
        if source is U8
        else same("madd_epi16", value, splat(16, 1, bits))
    )
    return same(f"add_{suffix(result)}", total, sums)


_NARROW = (128, 256)
ROWS = [
    Row(op.ADD, (*INTEGERS, *FLOATS), "add_{s}"),
    Row(op.SUB, (*INTEGERS, *FLOATS), "sub_{s}"),
    Row(op.MUL, FLOATS, "mul_{s}"),
    Row(op.MUL, (*WORDS, *DWORDS), "mullo_{s}"),
    Row(op.MUL, BYTES, _multiply_bytes),
    Row(op.MUL, QWORDS, "mullo_{s}", Level.AVX512),
    Row(op.MUL, QWORDS, _multiply_qwords),
    Row(op.DIV, FLOATS, "div_{s}"),
    Row(op.SQRT, FLOATS, "sqrt_{s}"),
    Row(op.FMA, FLOATS, "fmadd_{s}", extension="fma"),
    Row("fms", FLOATS, "fmsub_{s}", extension="fma"),
    Row("negated_fma", FLOATS, "fnmadd_{s}", extension="fma"),
    Row("negated_fms", FLOATS, "fnmsub_{s}", extension="fma"),
    *(Row(name, (*BYTES, *WORDS, *DWORDS, *FLOATS), name + "_{u}") for name in (op.MIN, op.MAX)),
    *(Row(name, QWORDS, name + "_{u}", Level.AVX512) for name in (op.MIN, op.MAX)),
    Row(op.ABS, (I8, I16, I32), "abs_{s}"),
    Row(op.ABS, (I64,), "abs_{s}", Level.AVX512),
    Row(op.FLOOR, FLOATS, _rounding("NEG_INF")),
    Row(op.CEIL, FLOATS, _rounding("POS_INF")),
    Row(op.ROUND, FLOATS, _rounding("NEAREST_INT")),
    Row(op.TRUNC, FLOATS, _rounding("ZERO")),
    Row(op.AND, INTEGERS, _bitwise("and", "&")),
    Row(op.OR, INTEGERS, _bitwise("or", "|")),
    Row(op.XOR, INTEGERS, _bitwise("xor", "^")),
    Row(op.SHL, (*DWORDS, *QWORDS), "sllv_{s}", Level.AVX2),
    Row(op.SHL, WORDS, "sllv_{s}", Level.AVX512),
    Row(op.SHR, (U32, U64), "srlv_{s}", Level.AVX2),
    Row(op.SHR, (U16,), "srlv_{s}", Level.AVX512),
    Row(op.SHR, (I32,), "srav_{s}", Level.AVX2),
    Row(op.SHR, (I16, I64), "srav_{s}", Level.AVX512),
    Row(INVERT_MASK, INTEGERS, _invert_mask),
    Row(op.SELECT, (*INTEGERS, *FLOATS), _select),
    Row(op.EQ, INTEGERS, "cmpeq_{s}", widths=_NARROW),
    Row(op.LT, (I8, I16, I32), lambda lanes, a, b: same(f"cmpgt_{suffix(lanes)}", b, a), widths=_NARROW),
    Row(op.LT, (I64,), lambda lanes, a, b: same("cmpgt_epi64", b, a), Level.AVX2, _NARROW),
    *(
        Row(name, INTEGERS, _compare_into_bits(word), widths=(512,))
        for name, word in ((op.EQ, "eq"), (op.NE, "neq"), (op.LT, "lt"), (op.LE, "le"))
    ),
    Row(op.EQ, FLOATS, _compare_floats("eq", "_CMP_EQ_OQ")),
    Row(op.NE, FLOATS, _compare_floats("neq", "_CMP_NEQ_UQ")),
    Row(op.LT, FLOATS, _compare_floats("lt", "_CMP_LT_OQ")),
    Row(op.LE, FLOATS, _compare_floats("le", "_CMP_LE_OQ")),
    Row("saturating_add", (*BYTES, *WORDS), "adds_{u}"),
    Row("saturating_sub", (*BYTES, *WORDS), "subs_{u}"),
    Row("rounding_halving_add", (U8, U16), "avg_{u}"),
    Row("absd", (U8, U16), _distance),
    Row("mul_high", WORDS, "mulhi_{u}"),
    Row("mul_high", DWORDS, _multiply_high_dwords),
    Row(ROUNDING_MUL_HIGH, (I16,), "mulhrs_epi16"),
    Row(PAIR_SUM, (I16,), "maddubs_epi16"),
    Row(PAIR_SUM, (I32,), "madd_epi16"),
    Row(QUAD_SUM, (I32,), "dpbusd_epi32", extension="avx512vnni"),
    Row(QUAD_SUM, (I32,), _quad_sum),
]


def shift(name: str, lanes: DType, value: Node, count: Node, level: Level) -> Node | None:
    letters = "sll" if name == op.SHL else "sra" if lanes.signed else "srl"
    if letters == "sra" and (lanes.bits == 8 or (lanes.bits == 64 and level < Level.AVX512)):
        return None
    width = max(lanes.bits, 16)
    if count.is_const:
        shifted = same(f"{letters}i_epi{width}", value, count.value)
    else:
        shifted = same(
            f"{letters}_epi{width}", value, call("cvtsi32_si128", integers(128), build.cast(I32, count))
        )
    if lanes.bits > 8:
        return shifted
    # Bytes are shifted as words, and the bits that crossed from a neighbour are cleared.
    kept = build.binary(name, build.const(U8, 0xFF), build.cast(U8, count))
    return same(f"and_{whole(value.type)}", shifted, broadcast(kept, value.type.bits))
