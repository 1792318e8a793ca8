"""What the vectoriser asks of an instruction set. An answer of None sends it to a more general way."""

import abc
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..ir import op
from ..ir.node import Node, make
from ..ir.stmt import Body, Stmt, VectorAccess
from ..ir.types import I32, DType, Number
lazy from ..analysis.alignment import Alignments
lazy from .select import Registers, Selector

# Operations that exist only for lanes.
INVERT_MASK = "invert_mask"
SATURATING_NARROW = "saturating_narrow"  # to half the width
ROUNDING_SHR = "rounding_shr"  # by a constant, to the nearest and without overflow
ROUNDING_MUL_HIGH = "rounding_mul_high"  # as the next, to the nearest
DOUBLING_MUL_HIGH = "doubling_mul_high"  # a * b >> bits - 1, on signed lanes
PAIR_SUM = "pair_sum"  # a * wa + b * wb from (a, wa, b, wb), in lanes twice as wide
WEIGHTED_SUM = "weighted_sum"  # start + a * wa + ... from (start, a, wa, ...), where start is twice as wide
QUAD_SUM = "quad_sum"  # an int32 plus the dot product of the next four, uint8, with the last four, int8
SIGNED_QUAD_SUM, UNSIGNED_QUAD_SUM = "signed_quad_sum", "unsigned_quad_sum"  # with all eight of one type
QUAD_SUMS: tuple[str, ...] = (QUAD_SUM, SIGNED_QUAD_SUM, UNSIGNED_QUAD_SUM)
# A total plus narrower values, or the products of two such, of which any may go to any lane.
SUM_ACROSS = "sum_across"
# The last n lanes of one vector, and then the first of another. The node holds n, modulo the lanes.
SLIDE = "slide"


class Unvectorizable(Exception):
    """The loop must stay scalar, for the reason that this holds."""


class Split(enum.Enum):
    """How the lanes of one register are dealt to the two that hold them at twice the width."""

    HALVES = enum.auto()
    HALVES_OF_BLOCKS = enum.auto()  # the halves of each 128 bits
    EVEN_ODD = enum.auto()


class Narrowing(enum.Enum):
    EXACT = enum.auto()  # the values fit
    SATURATE = enum.auto()
    WRAP = enum.auto()


@dataclass(frozen=True)
class Window:
    """Elements near `pointer[base]`. Any from offset `least` to `most` may be read."""

    pointer: Node
    base: Node
    element: DType
    least: int
    most: int


class Permute(NamedTuple):
    """Picks each lane from a table of `length` entries in registers.

    These have `table_bits` each, or else are like the result, and a short table repeats to fill one.
    """

    length: int
    ignores_high_bits: bool
    emit: Callable[[Sequence[Node], Node], Node]
    table_bits: int = 0


class NearbyGather(NamedTuple):
    """Reads a window of `length` elements, and picks from it into 32-bit lanes."""

    length: int
    emit: Callable[[Window, Node], Node]


# The register and the slot that a lane comes from.
Pick = tuple[int, int]
# A value and its weight.
Weighted = tuple[Node, Node]


class InstructionSet(abc.ABC):
    name: str
    headers: tuple[str, ...]
    features: tuple[str, ...] = ()  # as the compilers' target attribute spells them
    flags: tuple[str, ...] = ()  # the same for their command lines
    least_bits: int
    most_bits: int
    preferred_bits: int  # how much of its narrowest values an iteration takes, unless more is asked
    most_unasked_lanes = 32  # a longer vector would leave too many rows to scalar code
    splits: tuple[Split, ...]
    prefetches = False  # whether loops over large buffers are known to gain by it
    sums_products = False  # whether it has WEIGHTED_SUM
    rounds_shifts = False  # whether it has ROUNDING_SHR
    rounds_for_free = False  # whether that costs no more than a plain shift
    saturates_products = False  # whether the least value squared saturates in ROUNDING_MUL_HIGH, or wraps
    saturates_unsigned = False  # whether unsigned lanes narrow as cheaply as signed ones
    prefers_signed = False  # whether more can be done with signed lanes, from 16 bits up
    counts_steps = False  # whether its addresses come cheaper in a loop that counts steps of one size
    slide_bits = 128
    worth_sliding = 0.9  # the most that a body which slides may cost, as a share of the plain one
    light_body = 0  # a vector body that costs no more than this is doubled, to halve the loop's own share
    stores_last = False  # whether all of a wide value's registers are computed before any is stored
    needs_restrict = False  # whether the C compiler must move loads past stores to keep it busy
    predicates_tails = False  # whether it can store a part of a vector
    widens_look_ups = False  # whether it has `look_up_halves`
    gathers_words = False  # whether a scalar load may be unaligned, and so take several elements
    gathers_pairs = False  # whether `gather` fills a whole register with 64-bit lanes
    block_bytes = 0  # a load may touch all of any aligned block of this size that holds its bytes

    def has_lanes(self, dtype: DType) -> bool:
        return True

    def weight(self, node: Node) -> float:
        """What it costs, against 1 for most instructions."""
        return 0.6 if node.op == op.VECTOR_LOAD else 1

    @abc.abstractmethod
    def register(self, dtype: DType, bits: int) -> DType: ...

    def retyped(self, value: Node, kind: DType) -> Node:
        """For a variable of this type, where C tells apart registers that the vectoriser does not."""
        return value

    @abc.abstractmethod
    def operation(self, name: str, dtype: DType, bits: int) -> Callable[..., Node] | None:
        """A lane-wise operation. Comparisons give, and select takes, masks as wide as the values."""

    @abc.abstractmethod
    def shift(self, name: str, dtype: DType, value: Node, count: Node) -> Node | None:
        """A shift of every lane by one scalar count."""

    @abc.abstractmethod
    def broadcast(self, value: Node, bits: int) -> Node: ...

    @abc.abstractmethod
    def constant(self, dtype: DType, values: Sequence[Number], bits: int) -> Node: ...

    def from_lanes(self, values: Sequence[Node], bits: int) -> Node | None:
        """A register of these scalars, where that beats storing them to an array and loading that."""
        return None

    @abc.abstractmethod
    def widen(self, value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
        """To lanes twice as wide: two registers by `split`, or without one a single register of `bits`."""

    @abc.abstractmethod
    def narrow(
        self, values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing
    ) -> Node:
        """The inverse of `widen`."""

    @abc.abstractmethod
    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None: ...

    def load_widened(self, window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
        """A load into wider lanes, where that is cheaper than loading and widening."""
        return None

    def load_dword(self, pointer: Node, offset: Node) -> Node:
        """Four bytes as a scalar, the first lowest."""
        return make(op.VECTOR_LOAD, I32, (pointer, offset), VectorAccess("tp_load32({})", 4))

    @abc.abstractmethod
    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        """Fills the whole window."""

    @abc.abstractmethod
    def fold_lanes(self, name: str, registers: Sequence[Node]) -> Node:
        """The sum, the least or the greatest of all the int32 lanes."""

    @abc.abstractmethod
    def slide(self, low: Node, high: Node, lanes: DType, skipped: int) -> Node:
        """In each block of `slide_bits`: what follows the first few lanes of `low`, filled up from `high`."""

    def slide_blocks(self, low: Node, high: Node, skipped: int) -> Node:
        """The same for whole registers, by whole blocks."""
        raise Unvectorizable(f"{self.name} has one block to a register")

    def finish(self, body: Body, alignments: Alignments) -> Body:
        """A last pass over the pipeline, once its loops are vectorised."""
        return body

    # Only for floats.

    def reinterpret(self, value: Node, dtype: DType) -> Node:
        return value

    def convert(self, source: DType, result: DType, bits: int) -> Callable[[Node], Node] | None:
        """Between an integer and a float of the same width."""
        return None

    def any_lane(self, mask: Node, lane_bits: int) -> Node:
        raise Unvectorizable(f"{self.name} cannot branch on its lanes")

    # Sums of products.

    def pair_types(self, bits: int) -> tuple[DType, DType] | None:
        """The types of the values and weights for a PAIR_SUM into lanes of this width."""
        return None

    def zip(self, a: Node, b: Node, dtype: DType, split: Split | None, bits: int) -> list[Node] | None:
        """The lanes of two registers in adjacent pairs, dealt as `widen` deals them."""
        return None

    def weighted_sum(
        self, select: Selector, start: Node, terms: list[Weighted]
    ) -> tuple[Registers, list[Weighted]]:
        """Gives the sum, and the terms that it has left out."""
        return select(start), terms

    def add_across(self, source: DType, result: DType) -> Callable[[Node, Node], Node] | None:
        """Adds a whole register of narrow lanes to one of totals."""
        return None

    # Loads at computed places.

    @abc.abstractmethod
    def permute(self, element: DType, bits: int, length: int) -> Permute | None:
        """`length` is that of the whole table."""

    @abc.abstractmethod
    def longest_table(self, element: DType) -> int:
        """The most entries for which permuting the whole table beats loading lane by lane."""

    def look_up_halves(self, table: Sequence[Node], length: int, at: Node, split: Split | None) -> list[Node]:
        """16-bit entries, at the positions in a register of bytes. They are dealt as `widen` deals them."""
        raise Unvectorizable(f"{self.name} cannot widen as it looks up")

    def gather(self, start: Node, offsets: Node, scale: int, element: DType) -> Node | None:
        """Reads at `scale` bytes times each signed lane, if an instruction does that better than a loop."""
        return None

    def gather_nearby(self, element: DType, bits: int) -> NearbyGather | None:
        return None

    def first_lane(self, value: Node) -> Node:
        """Of int32 lanes, for `gather_nearby`."""
        raise Unvectorizable(f"{self.name} cannot read one lane")
