"""Simplifies statements under a condition."""

from collections.abc import Callable

from ..analysis.prove import Prover, slacks
from ..ir import build, op
from ..ir.node import Node
from ..ir.stmt import Body, rewrite
from ..ir.traverse import Rewriter


def simplifier_under(condition: Node) -> Callable[[Node], Node]:
    """Simplifies expressions for where the condition holds."""
    known: dict[Node, Node] = {}
    for part in build.conjuncts(condition):
        known[part] = build.TRUE
        known[build.logical_not(part)] = build.FALSE
        if part.op == op.EQ and part.args[1].is_const and not part.args[0].type.is_float:
            known[part.args[0]] = part.args[1]
    known.pop(build.TRUE, None)
    known.pop(build.FALSE, None)
    replace, decide = (
        Rewriter(replacements=known, touching=condition.free),
        Prover(slacks(condition)).simplifier(),
    )
    return lambda node: decide(replace(node))


def assuming(body: Body, condition: Node) -> Body:
    return rewrite(body, simplifier_under(condition))
