"""C functions that expressions call."""

from dataclasses import dataclass

from . import op
from .node import Node, Variable, make
from .types import POINTER, DType

# An operand of every call that may have effects. Lowering treats it as memory that is always changing.
WORLD = Variable("world", POINTER)


@dataclass(frozen=True)
class CFunction:
    """One whose name starts with tp_ is ours. Any other is defined in `source`, or else is linked in."""

    name: str
    result: DType
    parameters: tuple[DType, ...]
    source: str = ""
    pure: bool = True

    def __call__(self, *args: Node) -> Node:
        return make(op.EXTERN, self.result, args if self.pure else (*args, WORLD), self)
