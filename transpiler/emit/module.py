"""A pipeline after all the passes: what the emitter is given."""

from collections.abc import Callable
from dataclasses import dataclass

from ..gpu.kernels import GpuKernel
from ..ir import index
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Subroutine
from ..lower.arguments import Arguments
from ..lower.buffers import BufferArgument
from ..lower.offload import Extracted
from ..lower.platform import Platform
from ..lower.scopes import Region
from ..program.parameter import BufferParameter
from ..simd.isa import InstructionSet
from ..simd.report import LoopReport

_MOST_OWN_STACK_BYTES = 16 << 10


@dataclass
class Routine:
    """A C function for one processor, with those that it calls."""

    name: str
    platform: Platform
    isa: InstructionSet | None
    parameters: list[Variable]
    body: Body
    subroutines: list[Subroutine]
    scratch_bytes: Node
    vector_loops: list[LoopReport]

    @property
    def uses_scratch(self) -> bool:
        return self.scratch_bytes is not index.ZERO


@dataclass
class Kernel(Routine):
    """What a host has the DSP run. `alignments` are those that it expects of its arrays."""

    extracted: Extracted
    alignments: dict[Variable, int]


@dataclass
class Module(Routine):
    """`spelled_out` puts `reads` and `scratch_bytes` in terms of the arguments."""

    arguments: Arguments
    reads: dict[BufferArgument, Region]
    spelled_out: Callable[[Node], Node]
    lane_dimensions: set[tuple[BufferParameter, int]]
    kernels: list[Kernel]
    gpu_kernels: list[GpuKernel]

    @property
    def scratch_bound(self) -> int | None:
        """The most working memory that any arguments need, if that says anything."""
        most = self.scratch_bytes.hi
        return int(most) + self.platform.alignment * self.uses_scratch if most < 1 << 27 else None

    @property
    def finds_own_memory(self) -> bool:
        """Without an OS nothing allocates, so only what suits the stack can be had."""
        bound = self.scratch_bound
        return not self.platform.is_bare or (bound is not None and bound <= _MOST_OWN_STACK_BYTES)


@dataclass
class Export:
    """A C function. With several variants, best first, it runs the first that the processor can."""

    name: str
    variants: list[Module]

    @property
    def targets(self) -> str:
        return ",".join(str(module.platform.target) for module in self.variants)

    @property
    def finds_own_memory(self) -> bool:
        return all(module.finds_own_memory for module in self.variants)
