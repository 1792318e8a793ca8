"""How HVX's intrinsics are spelled: by the types of their results and operands."""

from collections.abc import Sequence

from ...ir import build, op
from ...ir.node import Node
from ...ir.term import Term
from ...ir.types import I32, U32, DType, Number, register_type


def vector(bits: int) -> DType:
    return register_type("HVX_Vector", bits)


def letters(lanes: DType) -> str:
    """b, h or w, with a u before it if unsigned."""
    return "u" * (not lanes.signed) + size_letter(lanes)


def size_letter(lanes: DType) -> str:
    return {8: "b", 16: "h", 32: "w"}[lanes.bits]


def call(name: str, *args: Node | int, bits: int = 0) -> Node:
    """`Q6_name(args)`. The first letter says whether it gives a vector, a pair, a predicate or a scalar."""
    operands = [arg for arg in args if isinstance(arg, Node)]
    first = next((arg.type for arg in operands if arg.type.is_register), None)
    bits = bits or (first.bits // (2 if "Pair" in first.name else 1) if first else 0)
    kinds = {
        "V": vector(bits),
        "W": register_type("HVX_VectorPair", 2 * bits),
        "Q": register_type("HVX_VectorPred", bits),
        "R": I32,
    }
    holes = ", ".join("{}" if isinstance(arg, Node) else str(arg) for arg in args)
    spell = build.View if name in ("V_lo_W", "V_hi_W") else str
    return build.intrinsic(spell(f"Q6_{name}({holes})"), kinds[name[0]], *operands)


def is_call(node: Node, *starts: str) -> bool:
    return node.op == op.INTRINSIC and node.value.removeprefix("Q6_").startswith(starts)


def halves(pair: Node) -> list[Node]:
    if is_call(pair, "W_vcombine"):
        return [*pair.args[::-1]]
    return [call(f"V_{half}_W", pair) for half in ("lo", "hi")]


def paired(low: Node, high: Node) -> Node:
    if is_call(low, "V_lo_W") and is_call(high, "V_hi_W") and low.args == high.args:
        return low.args[0]
    return call("W_vcombine_VV", high, low)


def packed(values: Sequence[Node], bits: int) -> Node:
    """A scalar whose slots of this many bits take the values in turn."""
    word = Term(build.const(U32, 0))
    for slot, value in enumerate(values):
        word |= (Term(value).to(U32) & (1 << bits) - 1) << slot * bits
    word *= sum(1 << start for start in range(0, 32, bits * len(values)))
    if word.node.is_const and word.node.value <= I32.hi:
        return build.intrinsic(f"{word.node.value:#010x}", I32)
    return word.to(I32).node.called("weights")


def broadcast(value: Node, bits: int) -> Node:
    if value.equals(0):
        return call("V_vzero", bits=bits)
    name = "V" if value.type.bits == 32 else f"V{size_letter(value.type)}"
    return call(f"{name}_vsplat_R", build.cast(I32, value), bits=bits)


def splat_of(value: Node, lanes: DType) -> Node | None:
    """The scalar that is in every lane, if that is how the register was made."""
    is_splat = is_call(value, "V_vsplat" if lanes.bits == 32 else f"V{size_letter(lanes)}_vsplat")
    return build.cast(lanes.as_signed, value.args[0]) if is_splat else None


def constant(lanes: DType, values: Sequence[Number], bits: int, hint: str = "steps") -> Node:
    """Integer lanes. Slots past the values hold 0."""
    numbers = [lanes.unsigned.wrap(int(value)) for value in values]
    if len(set(numbers)) == 1:
        return broadcast(build.const(lanes, numbers[0]), bits)
    listed = ", ".join(f"{n}{'u' * (n >> 31)}" for n in numbers)
    result = build.intrinsic(f"((HVX_Vector)(tp_{lanes.unsigned.name}s){{{{{listed}}}}})", vector(bits))
    result.hint = result.hint or hint
    return result


def from_predicate(predicate: Node) -> Node:
    """Other code sees a mask as whole lanes, and the round trip cancels."""
    return call("V_vand_QR", predicate, -1)


def is_predicate(mask: Node) -> bool:
    return is_call(mask, "V_vand_QR({}, -1)")


def to_predicate(mask: Node) -> Node:
    return mask.args[0] if is_predicate(mask) else call("Q_vand_VR", mask, -1)
