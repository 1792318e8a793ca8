"""Which lanes of a logical vector lie in which slots of which registers, at each width."""

from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.traverse import postorder, substitute
from ..ir.types import INDEX, DType, narrowest_integer
from .isa import InstructionSet, Split

_BLOCK_BITS = 128


def holding(*nodes: Node, prefer_signed: bool = False) -> DType:
    lo, hi = min(node.lo for node in nodes), max(node.hi for node in nodes)
    found = narrowest_integer(lo, hi)
    assert found is not None
    return found.as_signed if prefer_signed and found.as_signed.holds(lo, hi) else found


class Arrangement:
    """Lanes are in order at `ordered_bits` and below. Each doubling above deals them by `split`."""

    def __init__(self, isa: InstructionSet, lanes: int, ordered_bits: int, split: Split) -> None:
        self.isa, self.lanes, self._ordered_bits, self._split = isa, lanes, ordered_bits, split
        self._layouts: dict[int, list[list[int]]] = {}

    def register_bits(self, bits: int) -> int:
        return min(max(self.lanes * bits, self.isa.least_bits), self.isa.most_bits)

    def split(self, bits: int) -> Split | None:
        """How a register of lanes this wide becomes two when they widen, or None if it stays one."""
        if self.lanes * bits < self.isa.most_bits:
            return None
        return self._split if self._ordered_bits <= bits < 32 else Split.HALVES

    def layout(self, bits: int) -> list[list[int]]:
        """The lanes in each register. A lone register may be only partly filled."""
        if bits not in self._layouts:
            split = self.split(bits // 2) if bits > 8 else None
            if split is None:
                count = self.register_bits(bits) // bits
                self._layouts[bits] = [
                    [*range(i, min(i + count, self.lanes))] for i in range(0, self.lanes, count)
                ]
            else:
                halves = (deal(lanes, split, _BLOCK_BITS * 2 // bits) for lanes in self.layout(bits // 2))
                self._layouts[bits] = [half for both in halves for half in both]
        return self._layouts[bits]


def deal(lanes: list[int], split: Split, per_block: int) -> tuple[list[int], list[int]]:
    if split is Split.EVEN_ODD:
        return lanes[::2], lanes[1::2]
    size = (per_block if split is Split.HALVES_OF_BLOCKS else len(lanes)) // 2
    return [x for i, x in enumerate(lanes) if i // size % 2 == 0], [
        x for i, x in enumerate(lanes) if i // size % 2
    ]


def period_of(roots: list[Node], variable: Variable) -> int:
    """A power of two from whose multiples the divisions of the variable follow a fixed pattern."""
    period = 1
    for node in postorder(roots, lambda n: variable in n.free):
        if node.type is INDEX and node.op in (op.DIV, op.MOD) and node.args[1].is_const:
            parts, divisor = index.separate(node.args[0], variable), node.args[1].value
            if parts and parts[1].is_const and divisor.bit_count() == 1:
                period = max(period, divisor)
    return period


class Patterns:
    """Coordinates that differ from lane to lane by constants. The first lane is at a multiple of `period`."""

    def __init__(self, variable: Variable, lanes: int, period: int, varying: set[Variable]) -> None:
        self.variable, self.lanes, self.varying = variable, lanes, varying
        step = index.number(period)
        self._first = index.mul(index.div(variable, step), step)
        self._known: dict[Node, tuple[Node, list[int]] | None] = {}

    def __call__(self, node: Node) -> tuple[Node, list[int]] | None:
        """A scalar without a constant term, and what each lane adds to it."""
        if node not in self._known:
            self._known[node] = self._find(node) if node.free & self.varying <= {self.variable} else None
        return self._known[node]

    def _find(self, node: Node) -> tuple[Node, list[int]] | None:
        if parts := index.separate(node, self.variable):
            base, first = index.split_offset(node)
            return base, [first + parts[0] * lane for lane in range(self.lanes)]
        moving = postorder([node], lambda n: self.variable in n.free)
        if any(n.op not in (op.VAR, op.LINEAR, op.DIV, op.MOD) for n in moving):
            return None
        bases, offsets = set(), []
        for lane in range(self.lanes):
            base, offset = index.split_offset(
                substitute(node, {self.variable: index.shifted(self._first, lane)})
            )
            bases.add(base)
            offsets.append(offset)
            if len(bases) > 1:
                return None
        return bases.pop(), offsets
