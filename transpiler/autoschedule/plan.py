"""What the planner decides, before it is written as directives."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ir.node import Node, Variable
from ..lower.graph import Producer, Source, StageBody

Range = tuple[int, int]  # the first and the last value
Choice = int | str
FEW = 4  # the most values of a dimension that counts as channels


def extent(span: Range) -> int:
    return max(span[1] - span[0] + 1, 0)


def points(spans: Iterable[Range]) -> int:
    return math.prod(map(extent, spans))


class Offer(NamedTuple):
    """The other outcomes that a decision could have, and how much work it bears on."""

    others: list[Choice]
    weight: float


class Choices:
    """The decisions that a tuner may overrule. `weight` is that of those now being made."""

    def __init__(self, overrides: Mapping[str, Choice]) -> None:
        self._overrides = overrides
        self.offered: dict[str, Offer] = {}
        self.weight = 1.0

    def pick[T: Choice](self, key: str, default: T, options: Sequence[T]) -> T:
        chosen = next((option for option in options if option == self._overrides.get(key)), default)
        self.offered[key] = Offer(
            [_plain(option) for option in dict.fromkeys(options) if option != chosen], self.weight
        )
        return chosen


def _plain(choice: Choice) -> Choice:
    return choice if isinstance(choice, int) else str(choice)


class Place(enum.StrEnum):
    INLINE = "inline"
    BLOCK = "block"  # in registers, for each block of its one consumer
    ROW = "row"  # for each row of its group, and kept for the later rows of the strip
    STRIP = "strip"
    ROOT = "root"
    KEPT = "kept"  # where the user put it


@dataclass(eq=False)
class Stage:
    """A stage that gets loops. `fixed` are the variables whose ranges do not depend on the arguments."""

    func: Func
    body: StageBody
    box: dict[Variable, Range]
    fixed: set[Variable]
    is_free: bool  # whether the user has left its loops alone
    lane: Variable | None = None
    lanes: int = 1
    channels: list[Variable] = field(default_factory=list)  # unrolled inside the lanes
    group: Group | None = None
    # The boxes for one row of the group, for a later row, and for a strip.
    parts: dict[str, dict[Variable, Range]] = field(default_factory=dict)
    factors_lanes: bool = False  # whether each lane keeps a partial result of the reduction

    @property
    def count(self) -> int:
        return points(self.box.values())


@dataclass(eq=False)
class Block:
    """`columns` values in vectors of `lanes`, by `rows` values of `second`, done at once."""

    lanes: int
    columns: int
    second: Variable
    rows: int
    dimensions: list[int] = field(default_factory=list)  # those two, in the Func that is computed by blocks
    turned: list[tuple[Source, Producer]] = field(default_factory=list)  # what is read across, and its reader


@dataclass(eq=False)
class Group:
    """A stage at the root and the Funcs that are computed in its loops.

    It runs in strips of `strip` values of `row`, and in tiles of `tile` lanes if that is not 0.
    """

    anchor: Stage
    row: Variable | None
    strip: int
    tile: int
    is_parallel: bool
    is_factored: bool = False  # whether each strip keeps a partial result of the reduction
    block: Block | None = None
    unrolled_rows: int = 1
    members: list[Func] = field(default_factory=list)


@dataclass(eq=False)
class Func:
    producer: Producer
    place: Place = Place.INLINE
    region: list[Range] = field(default_factory=list)
    fixed: list[bool] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    host: Group | None = None
    slides: bool = False
    lane_dimension: int | None = None


@dataclass(frozen=True)
class Use:
    """A place where a Func is read, in the coordinates of the stage that inlining has put the read in."""

    stage: Stage
    site: tuple[Node, ...]
    reductions: tuple[Variable, ...] = ()  # of the inline Funcs on the way
    reader: Producer | None = field(default=None, compare=False)
