"""The loop nest as a tree: which Func is computed and stored in which loop."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..analysis.intervals import Interval
from ..ir.node import Node
from ..ir.stmt import Body, GpuLevel
from ..program.schedule import Fusion
from .buffers import BufferArgument
from .graph import Producer, Source, StageBody
from .layout import Layout
from .loops import LoopPlan, PlannedLoop

Region = list[Interval]


@dataclass(eq=False)
class Scope:
    """The root, or the inside of the first `entered` loops of a stage."""

    parent: Scope | None = None
    owner: Instance | None = None
    entered: int = 0
    depth: int = 0
    conditions: list[Node] = field(default_factory=list)  # without which it has nothing to do
    declarations: Body = field(default_factory=list)
    actions: Body = field(default_factory=list)  # these come before anything is computed
    computed: list[Realization] = field(default_factory=list)  # consumers first

    @property
    def loop(self) -> PlannedLoop | None:
        return self.owner.plan.loops[self.entered - 1] if self.owner and self.entered else None

    @property
    def gpu_level(self) -> GpuLevel | None:
        """What runs each visit to it, if that is not what runs the scope around it."""
        if self.loop:
            return self.loop.source.gpu_level
        body = self.owner.body if self.owner else None
        return GpuLevel.THREAD if body and body.definition.schedule.single_thread else None

    @cached_property
    def is_on_gpu(self) -> bool:
        return self.gpu_level is not None or (self.parent is not None and self.parent.is_on_gpu)

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def encloses(self, other: Scope) -> bool:
        return (
            self.parent is None or next((s for s in other.outward() if s.depth <= self.depth), None) is self
        )


@dataclass(eq=False)
class Instance:
    """One stage of one realization. An extern stage has no body and no loops."""

    realization: Realization
    body: StageBody | None
    plan: LoopPlan = field(init=False)
    fusion: Fusion | None = None
    scopes: list[Scope] = field(default_factory=list)
    sources: dict[Producer, Realization] = field(default_factory=dict)

    @property
    def innermost(self) -> Scope:
        return self.scopes[-1]

    def layouts(self, source: Source) -> list[Layout]:
        return [source.layout] if isinstance(source, BufferArgument) else self.sources[source].layouts


@dataclass(eq=False)
class Realization:
    """One place where a Func is computed. Each visit computes `region`, and must then hold `needed`."""

    producer: Producer
    scope: Scope
    users: list[Instance]
    needed: Region
    region: Region
    declared_store: Scope
    store: Scope
    runs_if: Node  # false where no specialization that is taken reads it
    conditions: list[Node] = field(default_factory=list)
    folds: dict[int, Node] = field(default_factory=dict)
    instances: list[Instance] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    allocation: Body = field(default_factory=list)
