"""What became of each vectorised loop, for `explain` and for comments in the C."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, VectorStore, base_pointer, declared_by, expressions_in, walk
from ..ir.traverse import postorder
from ..ir.types import INDEX

_OPERATIONS = {
    **{op.DIV: "division", op.QUOTIENT: "division", op.MOD: "remainder", op.MUL: "multiplication"},
    **{op.SHL: "shift", op.SHR: "shift", op.SQRT: "square root", "mul_high": "high multiplication"},
    **dict.fromkeys(op.COMPARISONS, "comparison"),
}


@dataclass(eq=False)
class LoopReport:
    """`lanes` is 0 if the loop stayed scalar. `scalar` says what did, and why."""

    stage: str
    variable: str
    lanes: int = 0
    instructions: Counter[str] = field(default_factory=Counter)
    scalar: list[str] = field(default_factory=list)


def computed_in(body: Body, variable: Variable) -> list[Node]:
    """The intrinsics and vector loads that cannot leave the loop."""
    moving = declared_by(body) | {variable}
    nodes = postorder(expressions_in(body), lambda node: not moving.isdisjoint(node.free))
    return [n for n in nodes if n.op in (op.INTRINSIC, op.VECTOR_LOAD) and not build.is_view(n)]


def instructions_in(body: Body, variable: Variable) -> Counter[str]:
    texts = [n.value if n.op == op.INTRINSIC else n.value.template for n in computed_in(body, variable)]
    texts += [stmt.access.template for stmt in walk(body) if isinstance(stmt, VectorStore)]
    return Counter(call[1] for text in texts if (call := re.match(r"(\w+)\(", text)))


def scattered(verb: str, pointer: Node) -> str:
    return f"{verb} {base_pointer(pointer).name}, since its lanes lie apart, or at computed places"


def lacking(isa: str, node: Node) -> str:
    """What is done lane by lane, and why."""
    if node.op == op.LOAD:
        return scattered("reading", node.args[0])
    if node.op == op.EXTERN:
        return f"calling {node.value.name}, since it is scalar C"
    source = node.args[-1].type
    if source is INDEX:
        return "computing a coordinate, since it may need more than 32 bits"
    name = f"conversion to {node.type}" if node.op == op.CAST else _OPERATIONS.get(node.op, node.op)
    return f"the {name} of {source}, since {isa} has no instruction for it"
