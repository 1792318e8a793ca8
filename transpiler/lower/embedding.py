"""An entry for a pipeline inside a user's C file: plain pointers and numbers, and no descriptions."""

from dataclasses import dataclass, field

from ..analysis.intervals import Interval
from ..errors import HalideError
from ..ir import build, index
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, Check, Evaluate, Let, Placement, Return, rewrite, when
from ..ir.types import BOOL, I32, INDEX, POINTER, U8
from ..program.parameter import BufferParameter
from .arguments import Arguments
from .memory import SCRATCH
from .nest import Nest
from .platform import Platform

MOST_STACK_BYTES = 4096
# It has done nothing, and the caller is to run the original loops.
DECLINED: Body = [Return(build.const(I32, 1))]
_MALLOC = CFunction("tp_borrow", SCRATCH, (INDEX,), pure=False)
_FREE = CFunction("tp_give_back", POINTER, (SCRATCH,), pure=False)
_ALIGNED = CFunction("tp_aligned", SCRATCH, (POINTER, I32))


@dataclass
class Binding:
    """`dims` has a min, a max and a stride each. `reach` and `is_sparse` are as in a Layout."""

    pointer: Node
    dims: list[tuple[Node, Node, Node]]
    reach: Interval | None = None
    is_sparse: bool = False


@dataclass
class Embedding:
    """The function takes `pointers` and then the Params. `checks` run first, and `last` last."""

    pointers: list[Variable] = field(default_factory=list)
    checks: Body = field(default_factory=list)
    buffers: dict[BufferParameter, Binding] = field(default_factory=dict)
    last: Body = field(default_factory=list)

    def bind(self, arguments: Arguments) -> None:
        for buffer in arguments.described:
            bound = self.buffers[buffer.parameter]
            buffer.layout.is_sparse = bound.is_sparse
            if bound.reach:
                buffer.layout.reach = (
                    arguments.substitute(bound.reach[0]),
                    arguments.substitute(bound.reach[1]),
                )

    def statements(self, nest: Nest, arguments: Arguments) -> Body:
        body = [*self.checks]
        for buffer in arguments.described:
            bound = self.buffers[buffer.parameter]
            body.append(Let(buffer.layout.pointer, bound.pointer))
            for variables, values in zip(buffer.actual, bound.dims, strict=True):
                body += map(Let, variables, values, strict=True)
        bounds = (*nest.regions.inliner.early_reads, *nest.regions.definitions)
        return [*rewrite(body, arguments.substitute), *(s for s in bounds if not isinstance(s, Check))]


def own_memory(scratch: Variable, size: Node, platform: Platform) -> tuple[Body, Body]:
    """The statements that find the working memory, and those that give it back."""
    block, needed = Variable("memory", SCRATCH), index.shifted(size, platform.alignment)
    start = Let(scratch, _ALIGNED(block, build.const(I32, platform.alignment)))
    if not platform.is_bare:
        failed = build.intrinsic("!{}", BOOL, block)
        return [Let(block, _MALLOC(needed)), *when(failed, DECLINED), start], [Evaluate(_FREE(block))]
    if size.hi > MOST_STACK_BYTES:
        raise HalideError(
            f"it needs more than {MOST_STACK_BYTES} bytes of working memory, and the target has no heap"
        )
    return [Allocate(block, U8, (index.number(int(needed.hi)),), Placement.STACK), start], []
