"""C functions that expressions call."""

from __future__ import annotations

from dataclasses import dataclass

from . import op
from .node import Node, Variable, make
from .types import POINTER, DType

# An operand of every call that may have effects. Lowering treats it as memory that is always changing.
WORLD = Variable("world", POINTER)


@dataclass(frozen=True)
class CFunction:
    """Its definition is in `runtime`, a file of runtime_c, or in `source`, or else elsewhere."""

    name: str
    result: DType
    parameters: tuple[DType, ...]
    runtime: str = ""
    source: str = ""
    pure: bool = True

    def __call__(self, *args: Node) -> Node:
        return make(op.EXTERN, self.result, args if self.pure else (*args, WORLD), self)
