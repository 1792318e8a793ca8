"""What the vectoriser asks of an instruction set. An answer of None sends it to a more general way."""

from __future__ import annotations

import abc
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..ir.node import Node
from ..ir.stmt import Stmt
from ..ir.types import DType, Number

# Operations that exist only for lanes.
INVERT_MASK = "invert_mask"
SATURATING_NARROW = "saturating_narrow"  # to half the width
ROUNDING_MUL_HIGH = "rounding_mul_high"  # (a * b + 2**14) >> 15 on int16
PAIR_SUM = "pair_sum"  # a * wa + b * wb from (a, wa, b, wb), in lanes twice as wide
QUAD_SUM = "quad_sum"  # an int32 plus the dot product of the next four, uint8, with the last four, int8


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
    """Picks each lane from a table of `length` entries in registers. A short table repeats to fill one."""

    length: int
    ignores_high_bits: bool
    emit: Callable[[Sequence[Node], Node], Node]


class NearbyGather(NamedTuple):
    """Reads a window of `length` elements, and picks from it into 32-bit lanes."""

    length: int
    emit: Callable[[Window, Node], Node]


# The register and the slot that a lane comes from.
Pick = tuple[int, int]


class InstructionSet(abc.ABC):
    headers: tuple[str, ...]
    features: tuple[str, ...]  # as the compilers' target attribute spells them
    least_bits: int
    most_bits: int
    splits: tuple[Split, ...]
    prefetches = False  # whether loops over large buffers are known to gain by it

    @abc.abstractmethod
    def register(self, dtype: DType, bits: int) -> DType: ...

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

    @abc.abstractmethod
    def from_lanes(self, values: Sequence[Node], bits: int) -> Node | None:
        """A register of these scalars, where that beats storing them to an array and loading that."""

    @abc.abstractmethod
    def reinterpret(self, value: Node, dtype: DType) -> Node: ...

    @abc.abstractmethod
    def any_lane(self, mask: Node, lane_bits: int) -> Node: ...

    @abc.abstractmethod
    def convert(self, source: DType, result: DType, bits: int) -> Callable[[Node], Node] | None:
        """Between an integer and a float of the same width."""

    @abc.abstractmethod
    def widen(self, value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
        """To lanes twice as wide: two registers by `split`, or without one a single register of `bits`."""

    @abc.abstractmethod
    def narrow(
        self, values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing
    ) -> Node:
        """The inverse of `widen`."""

    @abc.abstractmethod
    def pair_types(self, bits: int) -> tuple[DType, DType] | None:
        """The types of the values and weights for a PAIR_SUM into lanes of this width."""

    @abc.abstractmethod
    def zip(self, a: Node, b: Node, dtype: DType, split: Split | None, bits: int) -> list[Node] | None:
        """The lanes of two registers in adjacent pairs, dealt as `widen` deals them."""

    @abc.abstractmethod
    def load(self, window: Window, offsets: Sequence[int], bits: int) -> Node | None: ...

    @abc.abstractmethod
    def load_widened(self, window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
        """A load into wider lanes, where that is cheaper than loading and widening."""

    @abc.abstractmethod
    def store(self, window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
        """Fills the whole window."""

    @abc.abstractmethod
    def load_dword(self, pointer: Node, offset: Node) -> Node:
        """Four bytes as a scalar, the first lowest."""

    @abc.abstractmethod
    def permute(self, element: DType, bits: int) -> Permute | None: ...

    @abc.abstractmethod
    def longest_table(self, element: DType) -> int:
        """The most entries for which permuting the whole table beats loading lane by lane."""

    @abc.abstractmethod
    def gather_nearby(self, element: DType, bits: int) -> NearbyGather | None: ...

    @abc.abstractmethod
    def first_lane(self, value: Node) -> Node:
        """Of int32 lanes."""

    @abc.abstractmethod
    def fold_lanes(self, name: str, registers: Sequence[Node]) -> Node:
        """The least or the greatest of all the int32 lanes."""
