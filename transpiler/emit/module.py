"""A pipeline after all the passes: what the emitter is given."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir import index
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Subroutine
from ..lower.arguments import Arguments, ScalarArgument
from ..program.parameter import BufferParameter
from ..simd.isa import InstructionSet
from ..target import Target


@dataclass
class Module:
    name: str
    target: Target
    isa: InstructionSet | None
    arguments: Arguments
    body: Body
    subroutines: list[Subroutine]
    scratch_bytes: Node
    lane_dimensions: set[tuple[BufferParameter, int]]
    is_jit: bool

    @property
    def parameters(self) -> list[Variable]:
        return [a.variable if isinstance(a, ScalarArgument) else a.descriptor for a in self.arguments.passed]

    @property
    def uses_scratch(self) -> bool:
        return self.scratch_bytes is not index.ZERO
