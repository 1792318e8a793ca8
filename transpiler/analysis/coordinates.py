"""Turns the int32 arithmetic that users write on coordinates into exact algebra.

Overflow of an int32 gives an unspecified value, so the exact one serves. Bounds are then inferred from
the very expressions that run, and no overflow can lead outside a buffer.
"""

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.types import I32, INDEX

_EXACT = frozenset((op.ADD, op.SUB, op.MUL, op.DIV, op.MOD, op.MIN, op.MAX))
_LARGEST = 1 << 48


class ToIndex:
    """Converts integer expressions to INDEX, remembering the results."""

    def __init__(self) -> None:
        self._done: dict[Node, Node] = {}
        self._positional: dict[Node, bool] = {}

    def __call__(self, node: Node) -> Node:
        result = self._done.get(node)
        if result is None:
            result = self._convert(node)
            if node.args and max(-result.lo, result.hi) > _LARGEST:
                result = index.saturate(result)
            self._done[node] = result
        return result

    def _convert(self, node: Node) -> Node:
        name, args = node.op, node.args
        if node.type is not I32:
            return build.cast(INDEX, node)
        if name == op.CAST and args[0].type is INDEX:
            return args[0]
        if name in _EXACT:
            a, b = self(args[0]), self(args[1])
            if name == op.MUL and max(-a.lo, a.hi) * max(-b.lo, b.hi) >= 1 << 62:
                a, b = index.saturate(a), index.saturate(b)
            return build.binary(name, a, b)
        if name in (op.SHL, op.SHR) and args[1].is_const and args[1].value < 15 + 16 * (name == op.SHR):
            return (index.mul if name == op.SHL else index.div)(
                self(args[0]), index.number(1 << args[1].value)
            )
        if name == op.AND and args[1].is_const and args[1].value > 0 and (args[1].value + 1).bit_count() == 1:
            return index.mod(self(args[0]), index.number(args[1].value + 1))
        if name == op.SELECT:
            return build.select(args[0], self(args[1]), self(args[2]), node.value)
        if name == op.PROMISE:
            return make(name, INDEX, tuple([self(arg) for arg in args]))
        return build.cast(INDEX, node)

    def comparison(self, node: Node) -> Node:
        """A comparison of positions as exact algebra, which loop bounds can then absorb."""
        if (
            node.op in op.COMPARISONS
            and node.args[0].type is I32
            and all(map(self._is_positional, node.args))
        ):
            return build.binary(node.op, self(node.args[0]), self(node.args[1]))
        return node

    def _is_positional(self, node: Node) -> bool:
        """Whether it is made of coordinates and parameters alone, and is linear in each."""
        if node not in self._positional:
            if node.op in (op.MUL, op.DIV, op.MOD):
                result = node.args[1].is_const and self._is_positional(node.args[0])
            elif node.op in _EXACT:
                result = self._is_positional(node.args[0]) and self._is_positional(node.args[1])
            else:
                inner = node.args[0] if node.op == op.CAST else node
                result = (
                    inner.is_const
                    or inner.type is INDEX
                    or (isinstance(inner, Variable) and inner.type.is_integer)
                )
            self._positional[node] = result
        return self._positional[node]
