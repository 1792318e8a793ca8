"""Coordinates that vary across lanes, as int32 arithmetic."""

from collections.abc import Callable

from ..ir import build, index, op
from ..ir.node import Node
from ..ir.types import I32, INDEX


class _Inexact(Exception):
    pass


class Positions:
    """With `ensure_fit` it is exact, as an address must be: it refuses where an int32 may overflow."""

    def __init__(
        self, is_leaf: Callable[[Node], bool], ensure_fit: Callable[[Node], bool] | None = None
    ) -> None:
        self._is_leaf, self._ensure_fit = is_leaf, ensure_fit
        self._known: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node | None:
        try:
            return self._wrapped(node)
        except _Inexact:
            return None

    def _wrapped(self, node: Node) -> Node:
        """The value modulo 2**32."""
        if node not in self._known:
            if self._is_leaf(node) or node.op in (op.CAST, op.VAR):
                result = build.cast(I32, node)
            elif node.op == op.LINEAR:
                result = self._sum(node)
            elif node.op == op.MUL:
                result = build.mul(*map(self._wrapped, node.args))
            elif node.op == op.SELECT:
                result = build.select(node.args[0], self._wrapped(node.args[1]), self._wrapped(node.args[2]))
            else:
                self._require_fit(node)
                result = self._saturated(node)
            self._known[node] = build.assume(result, node.lo, node.hi) if node.fits(I32) else result
        return self._known[node]

    def _sum(self, node: Node) -> Node:
        offset, terms = index.decompose(node)
        simple = index.compose(offset, {atom: scale for atom, scale in terms.items() if self._is_leaf(atom)})
        total = build.cast(I32, simple)
        for atom, scale in terms.items():
            if not self._is_leaf(atom):
                total = build.add(build.mul(self._wrapped(atom), build.const(I32, scale)), total)
        return total

    def _require_fit(self, *nodes: Node) -> None:
        if self._ensure_fit and not all(node.fits(I32) or self._ensure_fit(node) for node in nodes):
            raise _Inexact

    def _saturated(self, node: Node) -> Node:
        """The nearest int32, which commutes with min and max."""
        if node.op in (op.MIN, op.MAX) and not self._is_leaf(node):
            result, *others = sorted(map(self._saturated, node.args), key=lambda n: -n.size)
            for other in others:
                result = build.binary(node.op, result, other)
            return result
        if node.op in (op.DIV, op.MOD) and not self._is_leaf(node):
            self._require_fit(*node.args)
            return build.binary(node.op, *map(self._wrapped, node.args))
        if node.fits(I32):
            return self._wrapped(node)
        if self._is_leaf(index.saturate(node)):
            return build.cast(I32, index.saturate(node))
        base, offset = index.split_offset(node)
        if self._ensure_fit and base.fits(I32) and abs(offset) <= I32.hi:
            limit = build.const(I32, (I32.hi if offset > 0 else I32.lo) - offset)
            return build.add(
                build.binary(op.MIN if offset > 0 else op.MAX, self._wrapped(base), limit),
                build.const(I32, offset),
            )
        self._require_fit(node)
        assert node.type is INDEX
        return self._wrapped(node)
