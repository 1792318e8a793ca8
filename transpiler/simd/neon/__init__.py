"""NEON, on AArch64 and ARMv7."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from ...ir import build
from ...ir.node import Node
from ...ir.stmt import Stmt
from ...ir.types import BOOL, F32, F64, I32, U32, DType, Number
from ..isa import InstructionSet, Narrowing, Permute, Pick, Split, Weighted, Window
from . import registers, resize, table
from .memory import Shuffler
from .registers import as_lanes, call, halves, lanes_of, named, quad, suffix
lazy from ..select import Registers, Selector


class Neon(InstructionSet):
    name = "NEON"
    headers = ("arm_neon.h",)
    least_bits, most_bits, preferred_bits = 64, 128, 256
    splits = (Split.HALVES,)
    light_body = 32
    rounds_shifts = rounds_for_free = saturates_products = saturates_unsigned = True
    sums_products = counts_steps = gathers_words = True
    stores_last = True  # Stores then pair up, and clang 19 crashes on one between the halves of a product.

    def __init__(self, is_64: bool, has_dot: bool, is_strict: bool) -> None:
        self._is_64, self._shuffler = is_64, Shuffler(is_64)
        self.extensions = {"", *[table.A64] * is_64, *[table.DOT] * (has_dot and is_64)}
        self.features = ("arch=armv8.2-a+dotprod",) * (table.DOT in self.extensions)
        self.flags = (*(f"-m{feature}" for feature in self.features), *["-mfpu=neon"] * (not is_64))
        # ARMv7's vector unit flushes subnormal floats to zero.
        self._absent = () if is_64 else (F32, F64) if is_strict else (F64,)
        rows = (row for row in table.ROWS[::-1] if row.extension in self.extensions)
        self._rows = {(row.name, lanes): row for row in rows for lanes in row.types if self.has_lanes(lanes)}

    def has_lanes(self, dtype: DType) -> bool:
        return dtype not in self._absent

    def register(self, dtype: DType, bits: int) -> DType:
        return registers.register(dtype, bits)

    def retyped(self, value: Node, kind: DType) -> Node:
        return as_lanes(value, lanes_of(kind))

    def operation(self, name: str, dtype: DType, bits: int) -> Callable[..., Node] | None:
        row = self._rows.get((name, dtype))
        return None if row is None else partial(row, dtype)

    def shift(self, name: str, dtype: DType, value: Node, count: Node) -> Node | None:
        return table.shift(name, dtype, value, count)

    def broadcast(self, value: Node, bits: int) -> Node:
        return registers.broadcast(value, bits)

    def constant(self, dtype: DType, values: Sequence[Number], bits: int) -> Node:
        return registers.constant(dtype, values, bits)

    def from_lanes(self, values: Sequence[Node], bits: int) -> Node | None:
        result = registers.broadcast(values[0], bits)
        for slot, value in enumerate(values[1:], 1):
            result = named(f"vset{quad(bits)}_lane_{suffix(value.type)}", result.type, value, result, slot)
        return result

    def reinterpret(self, value: Node, dtype: DType) -> Node:
        return as_lanes(value, dtype)

    def any_lane(self, mask: Node, lane_bits: int) -> Node:
        return build.intrinsic("{} != 0", BOOL, self._fold("max", U32, mask))

    def convert(self, source: DType, result: DType, bits: int) -> Callable[[Node], Node] | None:
        name, kind = f"vcvtq_{suffix(result)}_{suffix(source)}", registers.register(result, bits)
        return lambda value: named(name, kind, as_lanes(value, source))

    def widen(self, value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
        return resize.widen(value, source, result, bits)

    def narrow(
        self, values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing
    ) -> Node:
        return resize.narrow(values, source, result, how)

    def weighted_sum(
        self, select: Selector, start: Node, terms: list[Weighted]
    ) -> tuple[Registers, list[Weighted]]:
        return resize.weighted_sum(select, start, terms)

    def add_across(self, source: DType, result: DType) -> Callable[[Node, Node], Node] | None:
        wide = source.with_bits(result.bits)
        half = wide.with_bits(wide.bits // 2)

        def emit(total: Node, value: Node) -> Node:
            if table.DOT in self.extensions and (source.bits, result.bits) == (8, 32):
                ones = registers.broadcast(build.const(source, 1), 128)
                return named(
                    f"vdotq_{suffix(wide)}",
                    self.register(wide, 128),
                    as_lanes(total, wide),
                    as_lanes(value, source),
                    ones,
                )
            pairs = as_lanes(table.add_pairs(value, source, half), half)
            return named(f"vpadalq_{suffix(half)}", self.register(wide, 128), as_lanes(total, wide), pairs)

        return emit

    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None:
        return self._shuffler.load(window, offsets, bits)

    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        return self._shuffler.store(window, sources, picks)

    def slide(self, low: Node, high: Node, lanes: DType, skipped: int) -> Node:
        return call("ext", lanes, low, high, skipped)

    def permute(self, element: DType, bits: int, length: int) -> Permute | None:
        return self._shuffler.permute(element, bits, length)

    def longest_table(self, element: DType) -> int:
        return 0 if element.bits == 64 else (256 if self._is_64 else 64) // element.bytes

    def _fold(self, name: str, lanes: DType, value: Node) -> Node:
        if self._is_64:
            return named(f"v{name}vq_{suffix(lanes)}", lanes, as_lanes(value, lanes))
        two = call(name, lanes, *halves(value, lanes))
        return named(f"vget_lane_{suffix(lanes)}", lanes, call(f"p{name}", lanes, two, two), 0)

    def fold_lanes(self, name: str, registers: Sequence[Node]) -> Node:
        return self._fold(name, I32, reduce(partial(call, name, I32), registers))
