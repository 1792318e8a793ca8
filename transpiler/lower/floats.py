"""The liberties taken with floats, and the lowering of 16-bit floats to their bits."""

import math
from collections.abc import Sequence

from ..ir import build, op
from ..ir.node import Node, make
from ..ir.traverse import Rewriter, postorder, use_counts
from ..ir.types import F32, U16
from ..ops.definition import MATH_FUNCTIONS
from ..ops.halves import narrow_to_half, widen_half


def relax(roots: Sequence[Node], fused: bool) -> list[Node]:
    """Multiplies by reciprocals of constants and, if `fused`, fuses multiplies with adds.

    It works on one definition before inlining, so that no schedule changes what is fused.
    """
    nodes = postorder(roots)
    if not any(node.type.is_float for node in nodes):
        return list(roots)
    strict = set(postorder([node for node in nodes if node.op == op.STRICT]))
    uses = use_counts(roots)
    done: dict[Node, Node] = {}

    def product(original: Node) -> tuple[Node, ...] | None:
        rewritten = done[original]
        usable = rewritten.op == op.MUL and original not in strict and uses[original] == 1
        return rewritten.args if usable else None

    for node in nodes:
        result = build.rebuild(node, tuple([done[arg] for arg in node.args]))
        if node.type.is_float and node not in strict and result.op == node.op:
            if (
                node.op == op.DIV
                and result.args[1].is_const
                and 1e-30 < abs(divisor := result.args[1].value) < 1e30
            ):
                result = build.mul(result.args[0], build.const(node.type, 1 / divisor))
            elif fused and node.op in (op.ADD, op.SUB):
                a, b = (done[arg] for arg in node.args)
                if factors := product(node.args[1]):
                    first = build.negate(factors[0]) if node.op == op.SUB else factors[0]
                    result = build.apply(op.FMA, first, factors[1], a)
                elif factors := product(node.args[0]):
                    result = build.apply(op.FMA, *factors, build.negate(b) if node.op == op.SUB else b)
            elif fused and (node.op, node.type.bits) in MATH_FUNCTIONS:
                result = make(node.op, node.type, result.args, True)
        done[node] = result
    return [done[root] for root in roots]


def _bits(node: Node) -> Node:
    if node.op == op.REINTERPRET:
        return _bits(node.args[0]) if build.is_half(node.args[0].type) else build.cast(U16, node.args[0])
    if node.op == op.SELECT:
        return build.select(node.args[0], _bits(node.args[1]), _bits(node.args[2]), node.value)
    if node.is_const and math.isnan(node.value):
        return build.const(U16, 0x7FC0 if node.type.kind == "bfloat" else 0x7E00)
    return narrow_to_half(node.type, build.const(F32, node.value) if node.is_const else node.args[0])


def _without_halves(node: Node) -> Node:
    if (
        node.op in (op.CAST, op.REINTERPRET)
        and build.is_half(node.args[0].type)
        and not build.is_half(node.type)
    ):
        bits = _bits(node.args[0])
        return widen_half(node.args[0].type, bits) if node.op == op.CAST else build.cast(node.type, bits)
    return node


def halves_as_bits() -> Rewriter:
    """A 16-bit float is only ever selected, converted or stored, so its bits can stand for it."""
    return Rewriter(_without_halves)
