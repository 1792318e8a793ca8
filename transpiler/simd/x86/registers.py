"""How x86 intrinsics and their register types are spelled."""

import enum
from collections.abc import Sequence

from ...ir import build, op
from ...ir.node import Node
from ...ir.types import F32, F64, I32, I64, DType, Number, dtype, opaque, register_type


class Level(enum.IntEnum):
    """Its value is the width of its registers. AVX512 is F, BW, DQ, VL and VBMI."""

    SSE41 = 128
    AVX2 = 256
    AVX512 = 512


def register(lanes: DType, bits: int) -> DType:
    return register_type(f"__m{bits}{ {F32: '', F64: 'd'}.get(lanes, 'i') }".replace(" ", ""), bits)


def integers(bits: int) -> DType:
    return register(I32, bits)


def prefix(bits: int) -> str:
    return "_mm" if bits == 128 else f"_mm{bits}"


def whole(kind: DType) -> str:
    """The suffix of an intrinsic on a whole register."""
    return {"i": f"si{kind.bits}", "d": "pd"}.get(kind.name[-1], "ps")


def suffix(lanes: DType, signedness: bool = False) -> str:
    if lanes.is_float:
        return "ps" if lanes is F32 else "pd"
    return f"ep{'u' if signedness and not lanes.signed else 'i'}{lanes.bits}"


def call(name: str, result: DType, *args: Node | int, bits: int = 0) -> Node:
    """`_mm*_name(args)`, with the prefix for the result's width unless `bits` says otherwise."""
    holes = ", ".join("{}" if isinstance(arg, Node) else str(arg) for arg in args)
    operands = [arg for arg in args if isinstance(arg, Node)]
    text = f"{prefix(bits or result.bits)}_{name}({holes})"
    return build.intrinsic(build.View(text) if name.startswith("cast") else text, result, *operands)


def same(name: str, *args: Node | int) -> Node:
    """An intrinsic whose result has the type of its first operand."""
    assert isinstance(args[0], Node)
    return call(name, args[0].type, *args)


def is_call(node: Node, start: str) -> bool:
    return node.op == op.INTRINSIC and node.value.partition("_")[2].partition("_")[2].startswith(start)


def retyped(value: Node, kind: DType) -> Node:
    """The same bits as another kind of register of the same width."""
    if is_call(value, "cast") and value.args[0].type.bits == kind.bits:
        value = value.args[0]
    return value if value.type is kind else call(f"cast{whole(value.type)}_{whole(kind)}", kind, value)


def as_integers(value: Node) -> Node:
    return retyped(value, integers(value.type.bits))


def _resized(kind: DType, bits: int) -> DType:
    return register_type(kind.name.replace(str(kind.bits), str(bits)), bits)


def low_part(value: Node, bits: int) -> Node:
    """The low bits of a wider register, or a narrower one as the low bits of a wider."""
    source = value.type
    if source.bits == bits:
        return value
    letters = whole(source).rstrip("0123456789")
    return call(
        f"cast{letters}{source.bits}_{letters}{bits}",
        _resized(source, bits),
        value,
        bits=max(bits, source.bits),
    )


def halves(value: Node) -> list[Node]:
    """The two halves of a register. Those of 128 bits each come in the low half of one."""
    kind, bits = value.type, value.type.bits
    if bits == 128:
        return [value, retyped(same("srli_si128", as_integers(value), 8), kind)]
    name = "extracti128_si256" if bits == 256 else "extracti64x4_epi64"
    high = call(name, integers(bits // 2), as_integers(value), 1, bits=bits)
    return [low_part(value, bits // 2), retyped(high, _resized(kind, bits // 2))]


def joined(low: Node, high: Node) -> Node:
    """The inverse of `halves`."""
    kind, bits = low.type, low.type.bits * 2
    name = "inserti128_si256" if bits == 256 else "inserti64x4"
    return retyped(same(name, low_part(as_integers(low), bits), as_integers(high), 1), _resized(kind, bits))


def _scalar(lanes: DType, value: Node) -> Node:
    return value if lanes.is_float else build.cast(lanes.as_signed, value)


def broadcast(value: Node, bits: int) -> Node:
    lanes, kind = value.type, register(value.type, bits)
    if value.is_const and str(value.value) in ("0", "0.0"):
        return call(f"setzero_{whole(kind)}", kind)
    return call(
        f"set1_{suffix(lanes)}" + "x" * (lanes.bits == 64 and lanes.is_integer and bits < 512),
        kind,
        _scalar(lanes, value),
    )


def splat(lane_bits: int, value: int, bits: int) -> Node:
    return broadcast(build.const(dtype("int", lane_bits), value), bits)


def constant(lanes: DType, values: Sequence[Number], bits: int, hint: str = "") -> Node:
    """Integer lanes. Slots past the values hold 0."""
    signed, count = lanes.as_signed, bits // lanes.bits
    numbers = [signed.wrap(int(value)) for value in values]
    if len(set(numbers)) == 1:
        return splat(lanes.bits, numbers[0], bits)
    numbers += [0] * (count - len(numbers))
    if signed is I64 or bits == 512:
        result = call(
            f"set_{suffix(lanes)}" + "x" * (signed is I64 and bits < 512), integers(bits), *numbers[::-1]
        )
    else:
        result = call(f"setr_{suffix(lanes)}", integers(bits), *numbers)
    result.hint = result.hint or hint or "steps"
    return result


def from_lanes(values: Sequence[Node], bits: int) -> Node | None:
    lanes = values[0].type
    if len(values) * lanes.bits != bits or lanes.bits == 64:
        return None
    if lanes.bits == 32:
        return call(f"setr_{suffix(lanes)}", register(lanes, bits), *(_scalar(lanes, v) for v in values))
    if bits > 128:
        half = len(values) // 2
        low, high = (from_lanes(part, bits // 2) for part in (values[:half], values[half:]))
        return low and high and joined(low, high)
    # Given them all at once, gcc loads every one before it places any, and runs out of registers.
    result = call("cvtsi32_si128", integers(128), values[0])
    for slot, value in enumerate(values[1:], 1):
        result = same(f"insert_{suffix(lanes)}", result, value, slot)
    return result


def mask_register(lanes: int) -> DType:
    return opaque(f"__mmask{max(lanes, 8)}", max(lanes, 8))


def from_bits(mask: Node, lane_bits: int) -> Node:
    """AVX-512 compares into a bit a lane. Other code sees whole lanes, and the round trip cancels."""
    return call(f"movm_epi{lane_bits}", integers(512), mask)


def to_bits(mask: Node, lane_bits: int) -> Node:
    if is_call(mask, f"movm_epi{lane_bits}("):
        return mask.args[0]
    return call(f"movepi{lane_bits}_mask", mask_register(512 // lane_bits), mask, bits=512)
