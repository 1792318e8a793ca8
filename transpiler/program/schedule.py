"""What a schedule says: how each stage's loops are arranged, and where each Func is computed and stored."""

import enum
from dataclasses import dataclass, field, replace

from ..errors import Location, user_location
from ..ir.node import Node, Variable
from ..ir.stmt import GpuLevel, LoopKind, Partition
from ..ir.types import I32
from ..target import DeviceAPI
from .parameter import BufferParameter
lazy from .function import Function

OUTERMOST = Variable("__outermost", I32)
AROUND_REDUCTION = Variable("__around_reduction", I32)  # the level just outside a stage's reduction loops


class TailStrategy(enum.Enum):
    """What a split does when its factor does not divide the extent."""

    RoundUp = 0
    GuardWithIf = 1
    Predicate = 2
    PredicateLoads = 3
    PredicateStores = 4
    ShiftInwards = 5
    ShiftInwardsAndBlend = 6
    RoundUpAndBlend = 7
    Auto = 8


class MemoryType(enum.Enum):
    """Where a Func's storage lives."""

    Auto = 0
    Heap = 1
    Stack = 2
    Register = 3
    GPUShared = 4
    GPUTexture = 5
    LockedCache = 6
    VTCM = 7


class LoopAlignStrategy(enum.Enum):
    """How `compute_with` lines up two loops whose bounds differ."""

    AlignStart = 0
    AlignEnd = 1
    NoAlign = 2
    Auto = 3


class PrefetchBoundStrategy(enum.Enum):
    """What `prefetch` does at a buffer's edge. A prefetch never faults here, so they act alike."""

    Clamp = 0
    GuardWithIf = 1
    NonFaulting = 2


@dataclass(eq=False)
class Axis:
    """One of a stage's variables, or one that a split or a fuse made from `roots`.

    `digits` place a reduction axis in the order of the reduction: greater ones change more slowly.
    """

    roots: tuple[Variable, ...]
    digits: tuple[tuple[int, ...], ...] = ()


@dataclass(eq=False)
class Split:
    old: Axis
    outer: Axis
    inner: Axis
    factor: Node
    tail: TailStrategy
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class Fuse:
    inner: Axis
    outer: Axis
    fused: Axis


@dataclass(eq=False, frozen=True)
class Loop:
    axis: Axis
    variable: Variable  # what directives call it
    label: str = field(compare=False)
    kind: LoopKind = LoopKind.SERIAL
    partition: Partition = Partition.Auto
    location: Location | None = field(default=None, compare=False)
    gpu_level: GpuLevel | None = None  # of a parallel loop

    @property
    def kind_name(self) -> str:
        return self.gpu_level.value if self.gpu_level else self.kind.value

    def made_serial(self) -> Loop:
        return replace(self, kind=LoopKind.SERIAL, gpu_level=None)


@dataclass(eq=False)
class Level:
    """A loop of a Func, in one stage or in any (-1). With no Func it is the root, or else inline."""

    function: Function | None = None
    variable: Variable | None = None
    stage: int = -1
    is_root: bool = False

    @property
    def is_inline(self) -> bool:
        return self.function is None and not self.is_root


@dataclass(eq=False)
class Placed:
    """A level, and the directive that chose it."""

    level: Level
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class Prefetch:
    source: Function | BufferParameter
    at: Variable
    ahead_in: Variable
    offset: Node
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class Fusion:
    """`compute_with`: the loops from the outermost to `level` are shared with the stage that it names."""

    level: Level
    alignments: dict[Variable | None, LoopAlignStrategy]
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class StageSchedule:
    roots: dict[Variable, Axis]
    loops: list[Loop]  # innermost first
    transforms: list[Split | Fuse] = field(default_factory=list)
    atomic: bool = False
    allow_races: bool = False
    prefetches: list[Prefetch] = field(default_factory=list)
    fusion: Fusion | None = None
    offloaded: Placed | None = None  # the loop that runs on the DSP, with all inside it
    reassociated: bool = False  # a directive has changed the order of a reduction
    reassociated_at: Location | None = field(default=None, compare=False)
    directives: list[str] = field(default_factory=list, compare=False)  # as they were written
    single_thread: bool = False  # of a GPU
    device: DeviceAPI = DeviceAPI.Default_GPU
    device_at: Location | None = field(default=None, compare=False)

    @property
    def uses_gpu(self) -> bool:
        return self.single_thread or any(loop.gpu_level for loop in self.loops)

    def find(self, variable: Variable) -> int | None:
        """The position of the loop over this variable, or else over the only one with its name."""
        for matches in (
            [i for i, loop in enumerate(self.loops) if loop.variable is variable],
            [i for i, loop in enumerate(self.loops) if loop.variable.name == variable.name],
        ):
            if len(matches) == 1:
                return matches[0]
        return None


@dataclass(eq=False)
class DimensionSchedule:
    """The directives that apply to one dimension of a Func."""

    min: Node | None = None
    extent: Node | None = None
    modulus: Node | None = None
    remainder: Node | None = None  # None aligns the extent alone
    storage_alignment: Node | None = None
    storage_extent: Node | None = None
    fold: Node | None = None
    fold_forward: bool = True
    estimate: tuple[Node, Node] | None = field(default=None, compare=False)
    location: Location | None = field(default=None, compare=False)


@dataclass(eq=False)
class FunctionSchedule:
    compute: Placed = field(default_factory=lambda: Placed(Level()))
    store: Placed | None = None
    hoist: Placed | None = None
    dims: list[DimensionSchedule] = field(default_factory=list)
    storage_order: list[int] = field(default_factory=list)  # innermost first
    memory: MemoryType = MemoryType.Auto
    memoized: bool = False
    memoized_at: Location | None = field(default=None, compare=False)
    trace_loads: bool = False
    trace_stores: bool = False
    trace_realizations: bool = False
    trace_tags: list[str] = field(default_factory=list)
    debug_file: str | None = None
    debug_file_at: Location | None = field(default=None, compare=False)
    directives: list[str] = field(default_factory=list, compare=False)
