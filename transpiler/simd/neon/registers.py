"""How NEON's intrinsics and register types are spelled. A register is retyped wherever it is used."""

from collections.abc import Sequence
from functools import cache

from ...ir import build, op
from ...ir.node import Node
from ...ir.types import DType, Number, dtype, register_type


def register(lanes: DType, bits: int) -> DType:
    return register_type(f"{lanes.name}x{bits // lanes.bits}_t", bits)


@cache
def lanes_of(kind: DType) -> DType:
    name = kind.name.partition("x")[0]
    word = name.rstrip("0123456789")
    return dtype(word, int(name[len(word) :]))


def suffix(lanes: DType) -> str:
    return f"{'s' if lanes.signed else lanes.kind[0]}{lanes.bits}"


def quad(bits: int) -> str:
    return "q" * (bits == 128)


def named(name: str, result: DType, *args: Node | int) -> Node:
    """The intrinsic with exactly this name."""
    holes = ", ".join("{}" if isinstance(arg, Node) else str(arg) for arg in args)
    spell = build.View if name.startswith(("vreinterpret", "vget_low", "vget_high")) else str
    return build.intrinsic(spell(f"{name}({holes})"), result, *(arg for arg in args if isinstance(arg, Node)))


def is_call(node: Node, *starts: str) -> bool:
    return node.op == op.INTRINSIC and node.value.startswith(starts)


def plain(value: Node) -> Node:
    """Without any reinterpretation."""
    return value.args[0] if is_call(value, "vreinterpret") else value


def as_lanes(value: Node, lanes: DType) -> Node:
    value, bits = plain(value), value.type.bits
    source = lanes_of(value.type)
    if source is lanes:
        return value
    if is_call(value, "vdup") and source.bits == lanes.bits and source.is_integer and lanes.is_integer:
        return broadcast(build.cast(lanes, value.args[0]), bits)
    return named(f"vreinterpret{quad(bits)}_{suffix(lanes)}_{suffix(source)}", register(lanes, bits), value)


def call(name: str, lanes: DType, *args: Node | int, result: DType | None = None) -> Node:
    """`vname[q]_suffix` on registers of these lanes. A name such as `shr_n` gets its q before the n."""
    first = args[0]
    assert isinstance(first, Node)
    stem, bar, rest = name.partition("_")
    operands = [as_lanes(a, lanes) if isinstance(a, Node) and a.type.is_register else a for a in args]
    spelled = f"v{stem}{quad(first.type.bits)}{bar}{rest}_{suffix(lanes)}"
    return named(spelled, register(result or lanes, first.type.bits), *operands)


def broadcast(value: Node, bits: int) -> Node:
    return named(f"vdup{quad(bits)}_n_{suffix(value.type)}", register(value.type, bits), value)


def constant(lanes: DType, values: Sequence[Number], bits: int, hint: str = "steps") -> Node:
    """Integer lanes. Slots past the values hold 0."""
    numbers = [lanes.wrap(int(value)) for value in values]
    if len(set(numbers)) == 1:
        return broadcast(build.const(lanes, numbers[0]), bits)
    # Unsigned, so that no literal is too negative for C.
    kind, numbers = register(lanes.unsigned, bits), [lanes.unsigned.wrap(number) for number in numbers]
    listed = ", ".join(
        f"{n}{'u' * (n >> 31 > 0)}" for n in numbers + [0] * (bits // lanes.bits - len(numbers))
    )
    result = build.intrinsic(f"(({kind.name}){{{{{listed}}}}})", kind)
    result.hint = result.hint or hint
    return result


def halves(value: Node, lanes: DType) -> list[Node]:
    """As registers of 64 bits. One that is no larger stays whole."""
    value = as_lanes(value, lanes)
    if value.type.bits == 64:
        return [value]
    if is_call(plain(value), "vcombine"):
        return [as_lanes(half, lanes) for half in plain(value).args]
    if is_call(value, "vdup"):
        return [broadcast(value.args[0], 64)] * 2
    return [named(f"vget_{half}_{suffix(lanes)}", register(lanes, 64), value) for half in ("low", "high")]


def joined(low: Node, high: Node, lanes: DType) -> Node:
    return named(
        f"vcombine_{suffix(lanes)}", register(lanes, 128), as_lanes(low, lanes), as_lanes(high, lanes)
    )


def resized(value: Node, lanes: DType, bits: int) -> Node:
    """With the same first lanes."""
    if value.type.bits == bits:
        return as_lanes(value, lanes)
    return halves(value, lanes)[0] if bits == 64 else joined(value, value, lanes)


def tuple_type(lanes: DType, bits: int, count: int) -> DType:
    return register_type(f"{lanes.name}x{bits // lanes.bits}x{count}_t", bits * count)


def bundled(registers: Sequence[Node], lanes: DType) -> Node:
    """As the struct that interleaving stores and look-ups take. They may be macros, hence the brackets."""
    kind = tuple_type(lanes, registers[0].type.bits, len(registers))
    holes = ", ".join(["{}"] * len(registers))
    return build.intrinsic(
        f"(({kind.name}){{{{{{{{{holes}}}}}}}}})", kind, *(as_lanes(r, lanes) for r in registers)
    )


def member(bundle: Node, position: int, lanes: DType, bits: int) -> Node:
    return build.intrinsic(build.View(f"{{}}.val[{position}]"), register(lanes, bits), bundle)
