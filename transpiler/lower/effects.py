"""`print` and `require`, taken out of expressions and made into statements."""

from collections.abc import Callable

from ..errors import Location
from ..ir import build, op
from ..ir.node import Node
from ..ir.stmt import Body, Check, ErrorCode, Failure, Print, when
from ..ir.traverse import Rewriter
from ..ir.types import F32


def printable(node: Node) -> Node:
    return build.cast(F32, node) if build.is_half(node.type) else node


def effect_lifter(found: Callable[[Node], object]) -> Rewriter:
    """Replaces each effect by its value, and reports it once."""

    def lift(node: Node) -> Node:
        if node.op not in (op.PRINT, op.REQUIRE):
            return node
        found(node)
        return node.args[0]

    return Rewriter(lift)


def effect_statements(effect: Node, place: str, at: Location | None) -> Body:
    condition, *shown = map(printable, effect.args[1:])
    if effect.op == op.PRINT:
        return when(condition, [Print(effect.value, tuple(shown))])
    pieces = (f"A requirement failed in {place}: {effect.value[0]}", *effect.value[1:])
    return [Check(condition, Failure(ErrorCode.requirement_failed, pieces, location=at), tuple(shown))]
