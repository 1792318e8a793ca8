"""Picking lanes by computed positions on x86. Its gather instructions are the last choice."""

from collections.abc import Sequence
from functools import partial, reduce

from ...ir import build
from ...ir.node import Node
from ...ir.types import F32, I32, DType
from ..isa import NearbyGather, Permute, Window
from .memory import read
from .registers import Level, as_integers, call, halves, low_part, register, retyped, same, splat, suffix


def permute(element: DType, bits: int, level: Level) -> Permute | None:
    count, name = bits // element.bits, suffix(element)
    if level is Level.AVX512:
        return Permute(
            2 * count, True, lambda table, at: same(f"permutex2var_{name}", table[0], at, table[1])
        )
    if element.bits == 8:
        return Permute(16, False, lambda table, at: same("shuffle_epi8", table[0], at))
    if element.bits == 32 and bits == 256:
        return Permute(8, True, lambda table, at: same(f"permutevar8x32_{name}", table[0], at))
    return None


def longest_table(element: DType, level: Level) -> int:
    """Each piece of a table costs two instructions, where a loop costs about three a lane."""
    found = permute(element, level, level) if element.bits < 64 else None
    return 0 if found is None else found.length * min(level // element.bits // 2, 16)


def _nearby(window: Window, distance: Node) -> Node:
    element, bits = window.element, distance.type.bits
    size, count = element.bytes, bits // element.bits
    low, high = (read(window, start, bits // 8) for start in (0, count))
    if bits == 512 and size == 4:
        return same(f"permutex2var_{suffix(element)}", low, distance, high)
    if bits == 512:
        lowest = sum(1 << i for i in range(0, count, 4 // size))
        return build.intrinsic(
            f"_mm512_maskz_permutex2var_{suffix(element)}({lowest:#x}, {{}}, {{}}, {{}})",
            low.type,
            low,
            distance,
            high,
        )
    # The dword that holds the element is picked, and the element then shifted out of it.
    dword = distance if size == 4 else same("srli_epi32", distance, 3 - size)
    floats = register(F32, bits)
    picks = [same("permutevar8x32_ps", retyped(part, floats), dword) for part in (low, high)]
    picked = same("blendv_ps", *picks, retyped(same("slli_epi32", dword, 28), floats))
    if size == 4:
        return retyped(picked, register(element, bits))
    shift = same("and_si256", same("slli_epi32", distance, 2 + size), splat(32, 31, bits))
    return same(
        "and_si256", same("srlv_epi32", as_integers(picked), shift), splat(32, int(element.unsigned.hi), bits)
    )


def gather(start: Node, offsets: Node, scale: int, element: DType) -> Node | None:
    if offsets.type.bits != 512 or element.bits < 32:
        return None
    return call(f"i{element.bits}gather_{suffix(element)}", register(element, 512), offsets, start, scale)


def gather_nearby(element: DType, bits: int) -> NearbyGather | None:
    return None if bits == 128 else NearbyGather(2 * bits // element.bits, _nearby)


def first_lane(value: Node) -> Node:
    return call("cvtsi128_si32", I32, low_part(value, 128), bits=128)


def fold_lanes(name: str, registers: Sequence[Node]) -> Node:
    combine = partial(same, f"{name}_epi32")
    value = reduce(combine, registers)
    while value.type.bits > 128:
        value = combine(*halves(value))
    for order in (0x4E, 0xB1):
        value = combine(value, same("shuffle_epi32", value, order))
    return first_lane(value)
