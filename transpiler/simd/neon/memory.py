"""Loads, stores and look-ups on NEON. None touches memory outside its window."""

from collections.abc import Sequence
from functools import partial

from ...ir import build, index, op
from ...ir.node import Node, make
from ...ir.stmt import Stmt, VectorAccess, VectorStore
from ...ir.types import I32, U8, DType, dtype
from ..isa import Permute, Pick, Window
from ..shuffles import (
    Byte,
    by_unzipping,
    by_zipping,
    cover,
    is_run,
    loaded_bytes,
    sources_of,
    stored_bytes,
    unchanged,
)
from .registers import (
    as_lanes,
    broadcast,
    bundled,
    call,
    constant,
    halves,
    joined,
    member,
    named,
    quad,
    register,
    resized,
    suffix,
    tuple_type,
)

_MOST_READS = 8
_ABSENT = 0xFF  # a position that no table has


def _access(window: Window, offset: int, kind: DType, template: str, size: int) -> Node:
    place = window.pointer, index.shifted(window.base, offset)
    return make(op.VECTOR_LOAD, kind, place, VectorAccess(template, size))


def _stored_type(window: Window) -> DType:
    """The window may be read as unsigned, but its pointer keeps its type."""
    name = window.pointer.type.name.removeprefix("const ")
    return (
        window.element
        if window.element.is_float
        else dtype(name.partition(str(window.element.bits))[0], window.element.bits)
    )


def read(window: Window, offset: int, size: int) -> Node:
    """4, 8 or 16 bytes."""
    lanes = _stored_type(window)
    if size == 4:
        return _access(window, offset, register(I32, 64), "vdup_n_s32(tp_load32({}))", 4)
    return _access(
        window, offset, register(lanes, size * 8), f"vld1{quad(size * 8)}_{suffix(lanes)}({{}})", size
    )


class Shuffler:
    """AArch64 has whole-register forms of what ARMv7 does by halves or in pairs."""

    def __init__(self, is_64: bool) -> None:
        self._is_64 = is_64

    def _two_way(self, name: str, a: Node, b: Node, size: int, which: int) -> Node:
        lanes, bits = dtype("uint", size * 8), a.type.bits
        if size == 8:
            return joined(halves(a, lanes)[which], halves(b, lanes)[which], lanes)
        if self._is_64:
            return call(f"{name}{which + 1}", lanes, a, b)
        both = named(
            f"v{name}{quad(bits)}_{suffix(lanes)}",
            tuple_type(lanes, bits, 2),
            as_lanes(a, lanes),
            as_lanes(b, lanes),
        )
        return member(both, which, lanes, bits)

    def look_up(self, table: Sequence[Node], positions: Node) -> Node:
        """Bytes of a table in registers. A position beyond it gives 0."""
        bits, positions = positions.type.bits, as_lanes(positions, U8)
        if not self._is_64 and bits == 128:
            low, high = (self.look_up(table, half) for half in halves(positions, U8))
            return joined(low, high, U8)
        parts = [as_lanes(r, U8) for r in table] if self._is_64 else [h for r in table for h in halves(r, U8)]
        result: list[Node] = []
        for start in range(0, len(parts), 4):
            four, size = parts[start : start + 4], parts[0].type.bits // 8
            at = (
                call("sub", U8, positions, broadcast(build.const(U8, start * size), bits))
                if start
                else positions
            )
            name = f"v{'q' * self._is_64}tb{'x' if result else 'l'}{len(four)}{quad(bits)}_u8"
            result = [
                named(name, positions.type, *result, bundled(four, U8) if len(four) > 1 else four[0], at)
            ]
        return result[0]

    def __call__(self, wanted: list[Byte]) -> Node | None:
        """8 or 16 bytes, from registers of one size."""
        sources = sources_of(wanted)
        width = sources[0].type.bits // 8
        if len(wanted) < width:
            whole = self([*wanted, *[None] * (width - len(wanted))])
            return whole and resized(whole, U8, len(wanted) * 8)
        sizes = [size for size in (8, 4, 2, 1) if size < width]
        if len(wanted) == width and (
            found := unchanged(wanted)
            or self._rotated(wanted, sources)
            or by_zipping(
                wanted, partial(self._two_way, "zip"), sizes, 1 if self._is_64 and len(sources) <= 2 else 4
            )
            or by_unzipping(wanted, partial(self._two_way, "uzp"), sizes[-3:], 1)
        ):
            return found
        if len(sources) > _MOST_READS * 2:
            return None
        table = [resized(source, U8, 128) for source in sources] if self._is_64 else sources
        step = table[0].type.bits // 8
        places = [sources.index(b[0]) * step + b[1] if isinstance(b, tuple) else _ABSENT for b in wanted]
        return self.look_up(table, constant(U8, places, len(wanted) * 8, "pick"))

    @staticmethod
    def _rotated(wanted: list[Byte], sources: list[Node]) -> Node | None:
        """The end of one register, and then the start of another."""
        first, width = wanted[0], len(wanted)
        if not isinstance(first, tuple) or len(sources) > 2:
            return None
        both = [(source, i) for source in (sources[0], sources[-1]) for i in range(width)][first[1] :]
        is_rotation = all(byte in (None, own) for byte, own in zip(wanted, both, strict=False))
        return call("ext", U8, sources[0], sources[-1], first[1]) if is_rotation else None

    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None:
        element, count = window.element, bits // window.element.bits
        size, span = len(offsets) * element.bytes, (window.most - window.least + 1) * element.bytes
        if len(set(offsets)) == 1:
            return broadcast(
                build.load(window.pointer, index.shifted(window.base, offsets[0]), element), bits
            )
        if is_run(offsets) and size in (4, 8, 16):
            return self._run(window, offsets[0], size, bits)
        if len(offsets) == count and (channel := self._channel(window, offsets, bits)):
            return channel
        size = min(1 << span.bit_length() - 1, 16)
        if (
            size < max(4, element.bytes)
            or len(starts := cover(window, offsets, size // element.bytes)) > _MOST_READS
        ):
            return None
        reads = {start: read(window, start, size) for start in starts}
        wanted = loaded_bytes(offsets, reads, size // element.bytes, element.bytes)
        return self([*wanted, *[None] * (bits // 8 - len(wanted))])

    def _run(self, window: Window, offset: int, size: int, bits: int) -> Node:
        count, lanes = size // window.element.bytes, _stored_type(window)
        start = offset - (offset - window.least) % count
        # ARMv7's loads take no offset, so there it pays to share them.
        if not self._is_64 and size * 8 == bits and start != offset and start + 2 * count <= window.most + 1:
            return call(
                "ext", lanes, read(window, start, size), read(window, start + count, size), offset - start
            )
        return resized(read(window, offset, size), lanes, bits)

    def _channel(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None:
        """One of two, three or four that are interleaved."""
        lanes, ways = _stored_type(window), offsets[1] - offsets[0]
        if not 2 <= ways <= 4 or not is_run(offsets, ways) or (lanes.bits == 64 and not self._is_64):
            return None
        start = min(offsets[0] - (offsets[0] - window.least) % ways, window.most + 1 - ways * len(offsets))
        if start < window.least or offsets[0] - start >= ways:
            return None
        template = f"vld{ways}{quad(bits)}_{suffix(lanes)}({{}})"
        every = _access(window, start, tuple_type(lanes, bits, ways), template, ways * bits // 8)
        return member(every, offsets[0] - start, lanes, bits)

    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        lanes, bits = _stored_type(window), sources[0].type.bits
        count, result, done = bits // lanes.bits, list[Stmt](), 0
        while done < len(picks):
            ways = self._ways(picks[done:], count) if lanes.bits < 64 or self._is_64 else 1
            size = (
                ways * bits // 8
                if ways > 1
                else min(bits // 8, 1 << ((len(picks) - done) * lanes.bytes).bit_length() - 1)
            )
            if ways > 1:
                value = bundled([sources[r] for r, _ in picks[done : done + ways]], lanes)
                template = f"vst{ways}{quad(bits)}_{suffix(lanes)}({{}}, {{}})"
            else:
                wanted = stored_bytes(sources, picks[done : done + size // lanes.bytes], lanes.bytes)
                if (shuffled := self([*wanted, *[None] * (8 - size)])) is None:
                    return None
                value = as_lanes(shuffled, I32 if size == 4 else lanes)
                template = (
                    "tp_store32({}, vget_lane_s32({}, 0))"
                    if size == 4
                    else f"vst1{quad(size * 8)}_{suffix(lanes)}({{}}, {{}})"
                )
            place = index.shifted(window.base, window.least + done)
            result.append(VectorStore(window.pointer, place, value, VectorAccess(template, size)))
            done += size // lanes.bytes
        return result

    @staticmethod
    def _ways(picks: Sequence[Pick], count: int) -> int:
        """How many whole registers the first picks interleave."""
        for ways in (2, 3, 4):
            if list(picks[: ways * count]) == [(r, slot) for slot in range(count) for r, _ in picks[:ways]]:
                return ways
        return 1

    def permute(self, element: DType, bits: int, length: int) -> Permute:
        def emit(table: Sequence[Node], at: Node) -> Node:
            lanes, size = element.unsigned, element.bytes
            if size > 1:
                # Each byte of an element has a position of its own.
                scale, steps = (
                    int.from_bytes(bytes(each), "little") for each in ([size] * size, range(size))
                )
                operands = (broadcast(build.const(lanes, number), bits) for number in (scale, steps))
                at = call("add", lanes, call("mul", lanes, at, next(operands)), next(operands))
            return self.look_up(table, at)

        return Permute(length, False, emit, table_bits=128)
