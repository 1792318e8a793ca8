"""Prefetching ahead of vector loops, for calls whose buffers do not fit in the last cache."""

from collections.abc import Sequence
from functools import reduce

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, Evaluate, Let, VectorAccess, VectorStore, declared_by, expressions_in, when
from ..ir.traverse import find
from ..ir.types import BOOL, POINTER
from ..lower.layout import Layout
from ..lower.memory import saturating_product

_CACHE_BYTES = 40 << 20
_MOST_STREAMS = 12


class Streams:
    """The processor's own prefetcher falls behind where a loop reads several rows and does much with them."""

    def __init__(self, buffers: Sequence[Layout]) -> None:
        self._layouts = {layout.pointer: layout for layout in buffers}
        self._is_large = Variable("exceeds_cache", BOOL)

    def definition(self) -> Let:
        sizes = [
            reduce(
                saturating_product,
                (
                    index.maximum(index.extent(*ends), index.ZERO)
                    for ends in zip(b.mins, b.maxes, strict=True)
                ),
                index.number(b.element.bytes),
            )
            for b in self._layouts.values()
        ]
        return Let(self._is_large, build.lt(index.number(_CACHE_BYTES), reduce(index.add, sizes, index.ZERO)))

    def prefetches(self, body: Body, x: Variable, lanes: int) -> Body:
        """For a loop body that does `lanes` values of `x`."""
        accesses = [load.args for load in find(expressions_in(body), op.VECTOR_LOAD)]
        accesses += [(stmt.pointer, stmt.offset) for stmt in body if isinstance(stmt, VectorStore)]
        inner, rows = declared_by(body), dict[tuple[Node, Node], Evaluate]()
        for pointer, offset in accesses:
            layout = self._layouts.get(pointer) if isinstance(pointer, Variable) else None
            parts = index.separate(offset, x)
            if layout and parts and 0 < parts[0] <= 4 and inner.isdisjoint(offset.free):
                size = parts[0] * lanes * layout.element.bytes
                access = VectorAccess(f"tp_prefetch_ahead({{}}, {size})", size)
                request = Evaluate(make(op.VECTOR_LOAD, POINTER, (pointer, offset), access))
                rows.setdefault((pointer, index.split_offset(offset)[0]), request)
        return when(self._is_large, [*rows.values()]) if len(rows) <= _MOST_STREAMS else []
