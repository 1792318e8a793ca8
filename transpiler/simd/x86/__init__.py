"""SSE4.1, AVX2 and AVX-512."""

from collections.abc import Callable, Sequence
from functools import partial

from ...ir import build
from ...ir.node import Node
from ...ir.stmt import Stmt
from ...ir.types import BOOL, I8, I16, I32, U8, DType, Number
from ..isa import InstructionSet, Narrowing, NearbyGather, Permute, Pick, Split, Window
from . import lookups, memory, registers, resize, table
from .registers import Level, call, suffix

_FEATURES = {
    Level.SSE41: ("sse4.1",),
    Level.AVX2: ("avx2",),
    Level.AVX512: ("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vbmi"),
}


def _on_integers(name: str, a: Node, b: Node, control: int) -> Node:
    """A shuffle of two registers of any lanes."""
    kind = registers.integers(a.type.bits)
    return registers.retyped(call(name, kind, *(registers.retyped(r, kind) for r in (a, b)), control), a.type)


class X86(InstructionSet):
    least_bits = 128
    worth_sliding = 0.8  # Fewer of its units shuffle than load.
    prefetches = gathers_words = True

    def __init__(self, level: Level, extensions: Sequence[str]) -> None:
        self.level, self.gathers_pairs = level, level is Level.AVX512
        self.features = (*_FEATURES[level], *extensions)
        self.headers = ("smmintrin.h" if self.features == _FEATURES[Level.SSE41] else "immintrin.h",)
        self.name = {Level.SSE41: "SSE4.1", Level.AVX2: "AVX2", Level.AVX512: "AVX-512"}[level]
        self.flags = tuple(f"-m{feature}" for feature in self.features)
        self.most_bits = self.preferred_bits = int(level)
        self.splits = (Split.HALVES, *[Split.HALVES_OF_BLOCKS] * (level > Level.SSE41), Split.EVEN_ODD)
        self._rows: dict[tuple[str, DType, int], table.Row] = {}
        for row in table.ROWS[::-1]:
            if row.level <= level and row.extension in ("", *extensions):
                self._rows |= {(row.name, lanes, bits): row for lanes in row.types for bits in row.widths}

    def register(self, dtype: DType, bits: int) -> DType:
        return registers.register(dtype, bits)

    def operation(self, name: str, dtype: DType, bits: int) -> Callable[..., Node] | None:
        row = self._rows.get((name, dtype, bits))
        return None if row is None else partial(row, dtype)

    def shift(self, name: str, dtype: DType, value: Node, count: Node) -> Node | None:
        return table.shift(name, dtype, value, count, self.level)

    def broadcast(self, value: Node, bits: int) -> Node:
        return registers.broadcast(value, bits)

    def constant(self, dtype: DType, values: Sequence[Number], bits: int) -> Node:
        return registers.constant(dtype, values, bits)

    def from_lanes(self, values: Sequence[Node], bits: int) -> Node | None:
        return registers.from_lanes(values, bits)

    def reinterpret(self, value: Node, dtype: DType) -> Node:
        return registers.retyped(value, registers.register(dtype, value.type.bits))

    def any_lane(self, mask: Node, lane_bits: int) -> Node:
        bits = mask.type.bits
        set_bits = (
            registers.to_bits(mask, lane_bits) if bits == 512 else call("movemask_epi8", I32, mask, bits=bits)
        )
        return build.intrinsic("{} != 0", BOOL, set_bits)

    def convert(self, source: DType, result: DType, bits: int) -> Callable[[Node], Node] | None:
        whole = result if source.is_float else source
        if whole is not I32 and self.level < Level.AVX512:
            return None
        name = (
            f"cvt{'t' * source.is_float}{suffix(source, signedness=True)}_{suffix(result, signedness=True)}"
        )
        return partial(call, name, registers.register(result, bits))

    def widen(self, value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
        return resize.widen(value, source, result, split, bits)

    def narrow(
        self, values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing
    ) -> Node:
        return resize.narrow(values, source, result, split, how)

    def pair_types(self, bits: int) -> tuple[DType, DType] | None:
        return {16: (U8, I8), 32: (I16, I16)}.get(bits)

    def zip(self, a: Node, b: Node, dtype: DType, split: Split | None, bits: int) -> list[Node] | None:
        if split is Split.HALVES_OF_BLOCKS or (bits == 128 and split is not Split.EVEN_ODD):
            return resize.unpack(a, b, dtype)[: 2 if split else 1]
        return None

    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None:
        return memory.load(window, offsets, bits)

    def load_widened(self, window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
        return memory.load_widened(window, offsets, result, bits)

    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        return memory.store(window, sources, picks, self.level)

    def add_across(self, source: DType, result: DType) -> Callable[[Node, Node], Node] | None:
        return (
            partial(table.add_across, source, result) if (source, result.bits) in table.ADDED_ACROSS else None
        )

    def slide(self, low: Node, high: Node, lanes: DType, skipped: int) -> Node:
        return _on_integers("alignr_epi8", high, low, skipped * lanes.bytes)

    def slide_blocks(self, low: Node, high: Node, skipped: int) -> Node:
        if low.type.bits == 256:
            return _on_integers("permute2x128_si256", low, high, 0x21)
        return _on_integers("alignr_epi64", high, low, 2 * skipped)

    def permute(self, element: DType, bits: int, length: int) -> Permute | None:
        return lookups.permute(element, bits, self.level)

    def longest_table(self, element: DType) -> int:
        return lookups.longest_table(element, self.level)

    def gather(self, start: Node, offsets: Node, scale: int, element: DType) -> Node | None:
        return lookups.gather(start, offsets, scale, element)

    def gather_nearby(self, element: DType, bits: int) -> NearbyGather | None:
        return lookups.gather_nearby(element, bits)

    def first_lane(self, value: Node) -> Node:
        return lookups.first_lane(value)

    def fold_lanes(self, name: str, registers: Sequence[Node]) -> Node:
        return lookups.fold_lanes(name, registers)
