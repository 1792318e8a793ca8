"""What the compiler made of a pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..emit.module import Module


class Explanation:
    """`loops` has a report for each loop that was to be vectorised. Printing it gives them all."""

    def __init__(self, module: Module) -> None:
        routines = [module, *module.kernels]
        self._named = [(r.isa.name, loop) for r in routines if r.isa for loop in r.vector_loops]
        self.loops = [loop for _, loop in self._named]
        self._target = module.platform.target

    def __repr__(self) -> str:
        lines = [f"For {self._target}:" if self.loops else f"For {self._target}, all loops are scalar."]
        blocks = []
        for isa, loop in self._named:
            block = [
                f"{loop.stage}, over {loop.variable}: "
                + (f"{loop.lanes} lanes of {isa}" if loop.lanes else "scalar")
            ]
            block += [
                "    " + ", ".join(f"{n} {name}" for name, n in loop.instructions.most_common())
            ] * bool(loop.instructions)
            blocks.append("\n".join([*block, *(f"    Scalar: {reason}." for reason in loop.scalar)]))
        return "\n".join([*lines, *dict.fromkeys(blocks)])
