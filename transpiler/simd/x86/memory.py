"""Loads and stores of lanes that lie at constant distances. None touches memory outside its window."""

from collections.abc import Sequence

from ...ir import build, index, op
from ...ir.node import Node, make
from ...ir.stmt import Stmt, VectorAccess, VectorStore
from ...ir.types import I32, DType
from ..isa import Pick, Window
from ..shuffles import ZEROED, Byte, cover, is_run
from .registers import (
    Level,
    as_integers,
    broadcast,
    call,
    constant,
    integers,
    joined,
    low_part,
    prefix,
    register,
    retyped,
    same,
    splat,
    suffix,
    whole,
)
from .resize import extended
from .shuffles import BLOCK, across_register, within_blocks

_MOST_WINDOWS = 4


def read(window: Window, offset: int, size: int) -> Node:
    """`size` bytes, in the low part of a register if they do not fill one."""
    if size >= BLOCK:
        kind = register(window.element, size * 8)
        cast = "" if window.element.is_float else "(const void *)" if size == 64 else f"(const {kind.name} *)"
        access = VectorAccess(f"{prefix(size * 8)}_loadu_{whole(kind)}({cast}{{}})", size)
    elif size == 8:
        kind, access = integers(128), VectorAccess("_mm_loadl_epi64((const __m128i *){})", 8)
    else:
        kind, access = integers(128), VectorAccess("_mm_cvtsi32_si128(tp_load32({}))", 4)
    return make(op.VECTOR_LOAD, kind, (window.pointer, index.shifted(window.base, offset)), access)


def _write(window: Window, offset: int, size: int, value: Node) -> Stmt:
    if size >= BLOCK:
        kind = register(window.element, size * 8)
        cast = "" if window.element.is_float else "(void *)" if size == 64 else f"({kind.name} *)"
        value, access = (
            retyped(value, kind),
            VectorAccess(f"{prefix(size * 8)}_storeu_{whole(kind)}({cast}{{}}, {{}})", size),
        )
    elif size == 8:
        value, access = as_integers(value), VectorAccess("_mm_storel_epi64((__m128i *){}, {})", 8)
    else:
        value, access = as_integers(value), VectorAccess("tp_store32({}, _mm_cvtsi128_si32({}))", 4)
    return VectorStore(window.pointer, index.shifted(window.base, offset), value, access)


def _read_size(window: Window, most: int) -> int:
    return min(1 << ((window.most - window.least + 1) * window.element.bytes).bit_length() - 1, most)


def _shuffled(
    window: Window, offsets: Sequence[int], slot_bytes: int, bits: int, most_reads: int
) -> Node | None:
    """Each element goes in the low bytes of a slot, and the rest of the slot is 0."""
    size = window.element.bytes
    per_block = len(offsets) if bits == 512 else BLOCK // slot_bytes
    span = _read_size(window, 64 if bits == 512 else BLOCK)
    blocks = [offsets[i : i + per_block] for i in range(0, len(offsets), per_block)]
    if bits == 512:
        span = min(span, max(1 << ((max(offsets) - min(offsets) + 1) * size - 1).bit_length(), BLOCK))
    if span < max(4, size):
        return None
    covers = [cover(window, block, span // size) for block in blocks]
    rounds = max(map(len, covers))
    if rounds > most_reads:
        return None
    sources = [
        _assemble(window, [starts[min(i, len(starts) - 1)] for starts in covers], span, bits)
        for i in range(rounds)
    ]
    wanted: list[list[Byte]] = []
    for block, starts in zip(blocks, covers, strict=True):
        wanted.append([])
        for x in block:
            which = next(i for i, start in enumerate(starts) if start <= x < start + span // size)
            wanted[-1] += [(sources[which], (x - starts[which]) * size + i) for i in range(size)]
            wanted[-1] += [ZEROED] * (slot_bytes - size)
        wanted[-1] += [None] * (-len(wanted[-1]) % BLOCK)
    return across_register(wanted[0]) if bits == 512 else within_blocks(wanted)


def _assemble(window: Window, starts: list[int], span: int, bits: int) -> Node:
    """A register with one read in each block."""
    if len(starts) == 2 and span == BLOCK and (starts[1] - starts[0]) * window.element.bytes == BLOCK:
        return as_integers(read(window, starts[0], 2 * BLOCK))
    parts = [as_integers(read(window, start, span)) for start in starts]
    if len(parts) == 1:
        return low_part(parts[0], bits)
    return call("broadcastsi128_si256", integers(256), parts[0]) if parts[0] is parts[1] else joined(*parts)


def load(window: Window, offsets: Sequence[int], bits: int) -> Node | None:
    element, kind = window.element, register(window.element, bits)
    if len(set(offsets)) == 1:
        return broadcast(build.load(window.pointer, index.shifted(window.base, offsets[0]), element), bits)
    if is_run(offsets):
        return retyped(read(window, offsets[0], len(offsets) * element.bytes), kind)
    if bits == 256 and element.bytes == 4 and max(offsets) - min(offsets) < 8:
        span = 16 if max(offsets) - min(offsets) < 4 else 32
        if _read_size(window, span) == span:
            [start] = cover(window, offsets, span // 4)
            control = constant(I32, [x - start for x in offsets], 256, "pick")
            return same(
                f"permutevar8x32_{suffix(element)}", low_part(read(window, start, span), 256), control
            )
    # The more lanes a register has, the more it costs to insert them one by one instead.
    most_reads = _MOST_WINDOWS * (2 if bits == 512 or element.bytes == 1 else 1)
    shuffled = _shuffled(window, offsets, element.bytes, bits, most_reads)
    return None if shuffled is None else retyped(shuffled, kind)


def load_widened(window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
    element, ratio = window.element, result.bits // window.element.bits
    if is_run(offsets):
        # gcc 12 crashes on some uses of an eightfold extension from memory.
        size = len(offsets) * element.bytes
        return (
            extended(read(window, offsets[0], size), element, result, bits)
            if size >= 4 and ratio < 8
            else None
        )
    if is_run(offsets, ratio):
        # The elements already lie in the right slots, at the bottom or the top.
        size, spare = len(offsets) * result.bytes, result.bits - element.bits
        has_room_below, has_room_above = (
            offsets[0] - ratio + 1 >= window.least,
            offsets[-1] + ratio - 1 <= window.most,
        )
        is_top = (offsets[0] - window.least) % ratio == ratio - 1
        if has_room_below and (result.bits < 64 if element.signed else is_top or not has_room_above):
            whole_slots = read(window, offsets[0] - ratio + 1, size)
            return same(f"sr{'a' if element.signed else 'l'}i_{suffix(result)}", whole_slots, spare)
        if has_room_above and not element.signed:
            whole_slots = read(window, offsets[0], size)
            return same(
                f"and_{whole(whole_slots.type)}", whole_slots, splat(result.bits, int(element.hi), bits)
            )
    return None if element.signed else _shuffled(window, offsets, result.bytes, bits, 2 if bits == 512 else 1)


def store(window: Window, sources: Sequence[Node], picks: Sequence[Pick], level: Level) -> list[Stmt] | None:
    size, width = window.element.bytes, sources[0].type.bits // 8
    wanted = [(as_integers(sources[r]), slot * size + i) for r, slot in picks for i in range(size)]
    # A transposition has too many sources for each register to pick from them all.
    is_free = width == 64 or (
        level is Level.AVX512 and width == 32 and len({r for r, _ in picks[: width // size]}) <= 4
    )
    if width == 32 and not is_free:
        registers = _across_blocks(wanted)
        if registers is None:
            return None
        pieces = [(i * width, width, value) for i, value in enumerate(registers)]
    else:
        pieces, start = [], 0
        while start < len(wanted):
            length = min(width, 1 << (len(wanted) - start).bit_length() - 1)
            part: list[Byte] = [*wanted[start : start + length], *[None] * (width - length)]
            pieces.append((start, length, across_register(part) if is_free else within_blocks([part])))
            start += length
    return [_write(window, window.least + start // size, length, value) for start, length, value in pieces]


def _across_blocks(wanted: list[tuple[Node, int]]) -> list[Node] | None:
    """AVX2 shuffles within blocks, so those are built where their bytes are and then moved whole."""
    blocks = [wanted[i : i + BLOCK] for i in range(0, len(wanted), BLOCK)]
    sides = [{place // BLOCK for _, place in block} for block in blocks]
    low, high = ([i for i, side in enumerate(sides) if side == {which}] for which in (0, 1))
    if not len(low) == len(high) == len(blocks) // 2:
        return None
    built: dict[int, tuple[Node, int]] = {}
    for pair in zip(low, high, strict=True):
        value = within_blocks([[(source, place % BLOCK) for source, place in blocks[i]] for i in pair])
        built |= {pair[0]: (value, 0), pair[1]: (value, 1)}
    result = []
    for i in range(0, len(blocks), 2):
        (a, side_a), (b, side_b) = built[i], built[i + 1]
        in_place = a is b and (side_a, side_b) == (0, 1)
        result.append(a if in_place else same("permute2x128_si256", a, b, side_a | side_b + 2 << 4))
    return result
