"""Hexagon's vector extension, for integers of 8, 16 and 32 bits."""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from ...ir import build, op
from ...ir.node import Node
from ...ir.stmt import Body, Stmt
from ...ir.types import I16, I32, U8, U16, DType, Number
from ..isa import ROUNDING_SHR, InstructionSet, Narrowing, Permute, Pick, Split, Weighted, Window
from . import alignment, memory, products, registers, resize, table
from .registers import call, letters, packed
lazy from ...analysis.alignment import Alignments
lazy from ..select import Registers, Selector

# A packet has four instructions, of which only one can move bytes between lanes, as an unaligned load does.
_PERMUTES = re.compile(r"_v(l?align|ror|pack|unpack|deal|shuff_|r?delta|lut|[sz]xt)")
_PERMUTE_WEIGHT, _WEIGHT = 1.4, 0.7


class Hvx(InstructionSet):
    name = "HVX"
    headers = ("hexagon_types.h", "hvx_hexagon_protos.h")
    splits = (Split.EVEN_ODD, Split.HALVES)
    sums_products = rounds_shifts = needs_restrict = prefers_signed = predicates_tails = True
    widens_look_ups = saturates_products = True
    most_unasked_lanes = 128

    def __init__(self, version: int, length: int) -> None:
        """`length` is in bytes."""
        self.version, self.block_bytes = version, length
        self.least_bits = self.most_bits = self.preferred_bits = self.slide_bits = length * 8
        self._rows = {
            (row.name, lanes): row for row in table.ROWS if row.version <= version for lanes in row.types
        }
        self._shifts: dict[Node, resize.Shifted] = {}

    def has_lanes(self, dtype: DType) -> bool:
        return not dtype.is_float and (dtype.bits < 64 or not dtype.is_integer)

    def register(self, dtype: DType, bits: int) -> DType:
        return registers.vector(bits)

    def operation(self, name: str, dtype: DType, bits: int) -> Callable[..., Node] | None:
        row = self._rows.get((name, dtype))
        return None if row is None else partial(row, dtype)

    def shift(self, name: str, dtype: DType, value: Node, count: Node) -> Node | None:
        result = table.shift(name, dtype, value, count)
        if result is not None and name != op.SHL and count.is_const:
            self._shifts[result] = resize.Shifted(value, dtype, count.value, name == ROUNDING_SHR)
        return result

    def broadcast(self, value: Node, bits: int) -> Node:
        return registers.broadcast(value, bits)

    def constant(self, dtype: DType, values: Sequence[Number], bits: int) -> Node:
        return registers.constant(dtype, values, bits)

    def widen(self, value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
        return resize.widen(value, source, split)

    def narrow(
        self, values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing
    ) -> Node:
        return resize.narrow(values, source, result, split, how, self._shifts, self.version)

    def weighted_sum(
        self, select: Selector, start: Node, terms: list[Weighted]
    ) -> tuple[Registers, list[Weighted]]:
        return products.weighted_sum(select, start, terms)

    def add_across(self, source: DType, result: DType) -> Callable[[Node, Node], Node] | None:
        ones = packed([build.const(U8, 1)], 8)
        name = {(U8, 16): "Vh_vdmpyacc_Vh", (U8, 32): "Vw_vrmpyacc_Vw", (I16, 32): "Vw_vdmpyacc_Vw"}.get(
            (source, result.bits)
        )
        return (
            (lambda total, value: call(f"{name}V{letters(source)}Rb", total, value, ones)) if name else None
        )

    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None:
        return memory.load(window, offsets, bits)

    def load_widened(self, window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
        return memory.load_widened(window, offsets, result, bits)

    def weight(self, node: Node) -> float:
        return _PERMUTE_WEIGHT if node.op == op.VECTOR_LOAD or _PERMUTES.search(str(node.value)) else _WEIGHT

    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        return memory.store(window, sources, picks)

    def slide(self, low: Node, high: Node, lanes: DType, skipped: int) -> Node:
        return call("V_vlalign_VVR", high, low, self.block_bytes - skipped * lanes.bytes)

    def permute(self, element: DType, bits: int, length: int) -> Permute | None:
        return memory.permute(element, bits, length)

    def look_up_halves(self, table: Sequence[Node], length: int, at: Node, split: Split | None) -> list[Node]:
        at = at if split is Split.EVEN_ODD else call("Vb_vshuff_Vb", at)
        return registers.halves(memory.look_up(U16, table, length, at))[: 2 if split else 1]

    def longest_table(self, element: DType) -> int:
        return {8: 1024, 16: 512, 32: 256}.get(element.bits, 0)

    def fold_lanes(self, name: str, registers: Sequence[Node]) -> Node:
        combine = partial(call, f"Vw_v{name}_VwVw")
        value, distance = reduce(combine, registers), self.most_bits // 16
        while distance >= 4:
            value, distance = combine(value, call("V_vror_VR", value, distance)), distance // 2
        return build.intrinsic("tp_first_word({})", I32, value)

    def finish(self, body: Body, alignments: Alignments) -> Body:
        return alignment.align_accesses(body, alignments, self.most_bits)
