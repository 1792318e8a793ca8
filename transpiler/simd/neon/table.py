"""The lane-wise operations of NEON."""

from collections.abc import Callable
from dataclasses import dataclass

from ...ir import build, op
from ...ir.node import Node
from ...ir.types import F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType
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
    as_lanes,
    broadcast,
    call,
    halves,
    is_call,
    joined,
    named,
    plain,
    quad,
    register,
    suffix,
)

Emit = Callable[..., Node]  # takes the lane type, then the registers

FLOATS, SIGNED = (F32, F64), (I8, I16, I32)
NARROW = (*SIGNED, U8, U16, U32)
INTEGERS = (*NARROW, I64, U64)
A64, DOT = "aarch64", "dotprod"


@dataclass(frozen=True)
class Row:
    """`emit` is a function, or an intrinsic's name without its v and its type."""

    name: str
    types: tuple[DType, ...]
    emit: str | Emit
    extension: str = ""

    def __call__(self, lanes: DType, *registers: Node) -> Node:
        return (
            call(self.emit, lanes, *registers) if isinstance(self.emit, str) else self.emit(lanes, *registers)
        )


def _compare(name: str) -> Emit:
    return lambda lanes, a, b: call(name, lanes, a, b, result=lanes.unsigned)


def _select(lanes: DType, mask: Node, a: Node, b: Node) -> Node:
    if is_call(plain(mask), "vmvn"):
        mask, a, b = plain(mask).args[0], b, a
    operands = as_lanes(mask, lanes.unsigned), as_lanes(a, lanes), as_lanes(b, lanes)
    return named(f"vbsl{quad(a.type.bits)}_{suffix(lanes)}", operands[1].type, *operands)


def _choose(test: str) -> Emit:
    """Not vmin or vmax, which give a NaN where the language gives the second operand."""
    return lambda lanes, a, b: _select(lanes, _compare(test)(lanes, a, b), a, b)


def _bitwise(name: str) -> Emit:
    """It takes the lanes that an operand already has, which spares masks their reinterpretation."""

    def emit(lanes: DType, *registers: Node) -> Node:
        own = lanes.unsigned if plain(registers[0]).type.name.startswith(lanes.unsigned.name) else lanes
        return call(name, U32 if name == "mvn" and lanes.bits == 64 else own, *registers)

    return emit


def _shift_by_lanes(lanes: DType, a: Node, count: Node) -> Node:
    a = as_lanes(a, lanes)
    return named(f"vshl{quad(a.type.bits)}_{suffix(lanes)}", a.type, a, as_lanes(count, lanes.as_signed))


def _shift_right_by_lanes(lanes: DType, a: Node, count: Node) -> Node:
    zero = broadcast(build.const(lanes.as_signed, 0), a.type.bits)
    return _shift_by_lanes(lanes, a, call("sub", lanes.as_signed, zero, count))


def _products(lanes: DType, a: Node, b: Node) -> list[Node]:
    pairs = zip(halves(a, lanes), halves(b, lanes), strict=True)
    return [named(f"vmull_{suffix(lanes)}", register(lanes.wider, 128), *pair) for pair in pairs]


def _multiply_high(lanes: DType, a: Node, b: Node) -> Node:
    name, kind = f"vshrn_n_{suffix(lanes.wider)}", register(lanes, 64)
    parts = [named(name, kind, product, lanes.bits) for product in _products(lanes, a, b)]
    return joined(parts[0], parts[1], lanes) if len(parts) == 2 else parts[0]


def _multiply_high_by_unzipping(lanes: DType, a: Node, b: Node) -> Node:
    return call("uzp2", lanes, *_products(lanes, a, b)) if a.type.bits == 128 else _multiply_high(lanes, a, b)


def add_pairs(value: Node, lanes: DType, wide: DType) -> Node:
    """Each lane of `wide` is the sum of the narrow lanes in its place."""
    while lanes.bits < wide.bits:
        value, lanes = call("paddl", lanes, value, result=lanes.wider), lanes.wider
    return value


def _dot(kind: DType) -> Emit:
    def emit(lanes: DType, total: Node, a: Node, b: Node) -> Node:
        total = as_lanes(total, kind.with_bits(32))
        return named(
            f"vdotq_{suffix(kind.with_bits(32))}", total.type, total, as_lanes(a, kind), as_lanes(b, kind)
        )

    return emit


def _mixed_dot(lanes: DType, total: Node, unsigned: Node, signed: Node) -> Node:
    """Each unsigned value is a signed one less -128, and what that leaves depends on the weights alone."""
    least, zero = broadcast(build.const(I8, -128), 128), broadcast(build.const(I32, 0), 128)
    corrected = call("sub", I32, total, _dot(I8)(I32, zero, least, signed))
    return _dot(I8)(I32, corrected, call("eor", I8, unsigned, least), signed)


def _dot_by_pairs(kind: DType) -> Emit:
    def emit(lanes: DType, total: Node, a: Node, b: Node) -> Node:
        wide, whole = kind.wider, kind.with_bits(32)
        low, high = (add_pairs(product, wide, whole) for product in _products(kind, a, b))
        return call("add", whole, total, call("padd", whole, low, high))

    return emit


ROWS = [
    Row(op.ADD, (*INTEGERS, *FLOATS), "add"),
    Row(op.SUB, (*INTEGERS, *FLOATS), "sub"),
    Row(op.MUL, (*NARROW, *FLOATS), "mul"),
    Row(op.DIV, FLOATS, "div", A64),
    Row(op.SQRT, FLOATS, "sqrt", A64),
    Row(op.FMA, FLOATS, lambda lanes, a, b, c: call("fma", lanes, c, a, b), A64),
    Row("negated_fma", FLOATS, lambda lanes, a, b, c: call("fms", lanes, c, a, b), A64),
    Row(op.NEG, FLOATS, "neg"),
    Row(op.ABS, (*SIGNED, *FLOATS), "abs"),
    Row(op.ABS, (I64,), "abs", A64),
    Row(op.MIN, NARROW, "min"),
    Row(op.MAX, NARROW, "max"),
    Row(op.MIN, FLOATS, _choose("clt")),
    Row(op.MAX, FLOATS, _choose("cgt")),
    Row(op.FLOOR, FLOATS, "rndm", A64),
    Row(op.CEIL, FLOATS, "rndp", A64),
    Row(op.ROUND, FLOATS, "rndn", A64),
    Row(op.TRUNC, FLOATS, "rnd", A64),
    Row(op.AND, INTEGERS, _bitwise("and")),
    Row(op.OR, INTEGERS, _bitwise("orr")),
    Row(op.XOR, INTEGERS, _bitwise("eor")),
    *(Row(name, INTEGERS, _bitwise("mvn")) for name in (op.NOT, INVERT_MASK)),
    Row(op.SHL, INTEGERS, _shift_by_lanes),
    Row(op.SHR, INTEGERS, _shift_right_by_lanes),
    Row(op.SELECT, (*INTEGERS, *FLOATS), _select),
    *(
        row
        for name, word in ((op.EQ, "ceq"), (op.LT, "clt"), (op.LE, "cle"))
        for row in (Row(name, (*NARROW, *FLOATS), _compare(word)), Row(name, (I64, U64), _compare(word), A64))
    ),
    Row("saturating_add", INTEGERS, "qadd"),
    Row("saturating_sub", INTEGERS, "qsub"),
    Row("halving_add", NARROW, "hadd"),
    Row("halving_sub", NARROW, "hsub"),
    Row("rounding_halving_add", NARROW, "rhadd"),
    Row("absd", NARROW, "abd"),
    Row("mul_high", NARROW, _multiply_high_by_unzipping, A64),
    Row("mul_high", NARROW, _multiply_high),
    Row(DOUBLING_MUL_HIGH, (I16, I32), "qdmulh"),
    Row(ROUNDING_MUL_HIGH, (I16, I32), "qrdmulh"),
    Row("popcount", INTEGERS, lambda lanes, a: add_pairs(call("cnt", U8, a), U8, lanes)),
    Row("count_leading_zeros", NARROW, "clz"),
    Row(QUAD_SUM, (I32,), _mixed_dot, DOT),
    Row(SIGNED_QUAD_SUM, (I32,), _dot(I8), DOT),
    Row(UNSIGNED_QUAD_SUM, (I32,), _dot(U8), DOT),
    Row(SIGNED_QUAD_SUM, (I32,), _dot_by_pairs(I8), A64),
    Row(UNSIGNED_QUAD_SUM, (I32,), _dot_by_pairs(U8), A64),
]


def shift(name: str, lanes: DType, value: Node, count: Node) -> Node:
    if count.is_const:
        return call(
            {op.SHL: "shl_n", op.SHR: "shr_n", ROUNDING_SHR: "rshr_n"}[name], lanes, value, count.value
        )
    steps = build.cast(lanes.as_signed, count)
    return _shift_by_lanes(
        lanes, value, broadcast(steps if name == op.SHL else build.negate(steps), value.type.bits)
    )
