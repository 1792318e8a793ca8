"""Gathers the bytes that a register needs from other registers."""

from collections.abc import Sequence
from functools import reduce

from ...ir import build
from ...ir.node import Node
from ...ir.types import F32, I8, dtype
from ..shuffles import ZEROED, Byte, by_zipping, sources_of
from .registers import as_integers, constant, prefix, register, retyped, same, whole

BLOCK = 16


def _common_block(blocks: Sequence[Sequence[Byte]]) -> list[Byte] | None:
    """The pattern that all the blocks follow, if there is one."""
    options = [{byte for byte in column if byte is not None} for column in zip(*blocks, strict=True)]
    return (
        None
        if any(len(found) > 1 or ZEROED in found for found in options)
        else [next(iter(f), None) for f in options]
    )


def _unpack(a: Node, b: Node, size: int, half: int) -> Node:
    return same(f"unpack{'hi' if half else 'lo'}_epi{size * 8}", a, b)


def _by_dwords(wanted: list[Byte]) -> Node | None:
    """One instruction takes two dwords from each of two registers."""
    picks = []
    for start in range(0, BLOCK, 4):
        first = wanted[start]
        if (
            not isinstance(first, tuple)
            or first[1] % 4
            or wanted[start : start + 4] != [(first[0], first[1] + i) for i in range(4)]
        ):
            return None
        picks.append((first[0], first[1] // 4))
    control = sum(place << 2 * i for i, (_, place) in enumerate(picks))
    a, b = picks[0][0], picks[2][0]
    if picks[1][0] is not a or picks[3][0] is not b:
        return None
    if a is b:
        return same("shuffle_epi32", a, control)
    floats = register(F32, a.type.bits)
    return as_integers(same("shuffle_ps", retyped(a, floats), retyped(b, floats), control))


def _by_transposing(wanted: list[Byte]) -> Node | None:
    """One channel of four or more. Each source is sorted by channel, in steps that all channels share."""
    sources = sources_of(wanted)
    for size in (1, 2) if len(sources) >= 4 else ():
        bits = sources[0].type.bits
        order = sorted(range(BLOCK), key=lambda place: place // size % len(sources))
        control = constant(I8, order * (bits // 128), bits, "by_channel")
        sorted_by_channel = {source: same("shuffle_epi8", source, control) for source in sources}
        moved = [(sorted_by_channel[b[0]], order.index(b[1])) if isinstance(b, tuple) else b for b in wanted]
        if (found := by_zipping(moved, _unpack, (8, 4, 2))) is not None:
            return found
    return None


def within_blocks(blocks: Sequence[Sequence[Byte]]) -> Node:
    """Each 16 bytes of the result come from the same 16 bytes of the sources."""
    common = _common_block(blocks)
    if common is not None:
        found = by_zipping(common, _unpack, (8, 4, 2, 1)) or _by_dwords(common) or _by_transposing(common)
        if found is not None:
            return found
    wanted = [byte for block in blocks for byte in block]
    parts = []
    for source in sources_of(wanted):
        control = [byte[1] if isinstance(byte, tuple) and byte[0] is source else -1 for byte in wanted]
        parts.append(same("shuffle_epi8", source, constant(I8, control, source.type.bits, "pick")))
    return reduce(lambda a, b: same(f"or_{whole(a.type)}", a, b), parts)


def across_register(wanted: Sequence[Byte]) -> Node:
    """With AVX-512 any byte may come from anywhere in two registers."""
    size = next(size for size in (8, 4, 2, 1) if _moves_in_units(wanted, size))
    units, sources = wanted[::size], sources_of(wanted)
    lanes, count, kind = dtype("int", size * 8), len(units), sources[0].type
    if len(sources) == 1 and all(unit in (None, (sources[0], i * size)) for i, unit in enumerate(units)):
        return sources[0]
    keep = sum((unit != ZEROED) << i for i, unit in enumerate(units))
    masked = f"maskz_{{}}_epi{lanes.bits}({keep:#x}, " if ZEROED in units else f"{{}}_epi{lanes.bits}("
    result: Node | None = None
    for start in range(0, len(sources), 2):
        pair = sources[start : start + 2]
        mine = [
            (pair.index(u[0]) * count + u[1] // size) if isinstance(u, tuple) and u[0] in pair else None
            for u in units
        ]
        control = constant(lanes, [place or 0 for place in mine], kind.bits, "pick")
        name, args = (
            ("permutexvar", (control, *pair))
            if len(pair) == 1
            else ("permutex2var", (pair[0], control, pair[1]))
        )
        part = build.intrinsic(
            f"{prefix(kind.bits)}_" + masked.format(name) + ", ".join(["{}"] * len(args)) + ")", kind, *args
        )
        mask = sum((place is not None) << i for i, place in enumerate(mine))
        result = (
            part
            if result is None
            else build.intrinsic(
                f"{prefix(kind.bits)}_mask_blend_epi{lanes.bits}({mask:#x}, {{}}, {{}})", kind, result, part
            )
        )
    assert result is not None
    return result


def _moves_in_units(wanted: Sequence[Byte], size: int) -> bool:
    for start in range(0, len(wanted), size):
        first = wanted[start]
        if isinstance(first, tuple):
            if first[1] % size or list(wanted[start : start + size]) != [
                (first[0], first[1] + i) for i in range(size)
            ]:
                return False
        elif any(byte != first for byte in wanted[start : start + size]):
            return False
    return True
