"""Aligns loads and stores where addresses are known, and carries loaded blocks to the next iteration."""

from __future__ import annotations

from dataclasses import replace

from ...analysis.alignment import Alignments
from ...ir import build, index, op
from ...ir.node import Node, Variable, make
from ...ir.stmt import (
    Assign,
    Body,
    For,
    Let,
    LoopKind,
    VectorAccess,
    VectorStore,
    base_pointer,
    declared_by,
    expressions_in,
    rewrite,
    when,
    written_by,
)
from ...ir.traverse import Rewriter, find, substitution
from ...lower.layout import Layout
from .registers import call

_ALIGNED_LOAD = "tp_load_aligned({})"
_MOST_CARRIED = 16


class _Aligner:
    def __init__(self, alignments: Alignments, bits: int) -> None:
        self._alignments, self._width = alignments, bits // 8

    def _skew(self, pointer: Node, offset: Node) -> int | None:
        """How many bytes past the start of a block the element is."""
        if not isinstance(pointer, Variable) or not isinstance(pointer.source, Layout):
            return None
        return self._alignments.remainder(pointer, offset, pointer.source.element.bytes, self._width)

    def _load(self, node: Node) -> Node:
        if node.op != op.VECTOR_LOAD or not node.type.is_register or node.value.template == _ALIGNED_LOAD:
            return node
        if (skew := self._skew(*node.args)) is None:
            return node
        size, access = (
            base_pointer(node.args[0]).source.element.bytes,
            VectorAccess(_ALIGNED_LOAD, self._width),
        )
        low, high = (
            make(
                op.VECTOR_LOAD,
                node.type,
                (node.args[0], index.shifted(node.args[1], (at - skew) // size)),
                access,
            )
            for at in (0, self._width)
        )
        if skew + node.value.bytes <= self._width:
            return call("V_vror_VR", low, skew) if skew else low
        return call("V_valign_VVR", high, low, skew)

    def body(self, body: Body) -> Body:
        result: Body = []
        loads = Rewriter(self._load)
        for stmt in body:
            self._alignments.note(stmt)
            stmt = stmt.changed(loads, self.body)
            is_whole = isinstance(stmt, VectorStore) and stmt.access.bytes == self._width
            if isinstance(stmt, VectorStore) and is_whole and self._skew(stmt.pointer, stmt.offset) == 0:
                stmt.access = replace(stmt.access, template="tp_store_aligned({}, {})")
            result += self._carrying(stmt) if isinstance(stmt, For) else [stmt]
        return result

    def _carrying(self, loop: For) -> Body:
        """What one iteration loads last, the next would load first."""
        if loop.kind is not LoopKind.SERIAL or loop.skip or any(stmt.BODIES for stmt in loop.body):
            return [loop]
        x, changing = loop.variable, declared_by(loop.body) | written_by(loop.body)
        blocks = [
            load
            for load in find(expressions_in(loop.body), op.VECTOR_LOAD)
            if load.value.template == _ALIGNED_LOAD and x in load.free and changing.isdisjoint(load.free)
        ]
        later = substitution({x: index.shifted(x, loop.step)})
        carried = [block for block in blocks if later(block) in blocks and later(block) is not block]
        if not carried or len(carried) > _MOST_CARRIED:
            return [loop]
        held = {block: Variable(f"{base_pointer(block).name}_block", block.type) for block in carried}
        use_held, first = Rewriter(replacements={**held}), substitution({x: loop.lo})
        # Each variable is read before it is replaced.
        order = sorted(carried, key=lambda block: -self._steps_left(block, held, later))
        moves: Body = [Assign(held[block], use_held(later(block))) for block in order]
        starts: Body = [Let(variable, first(block), mutable=True) for block, variable in held.items()]
        return when(
            build.le(loop.lo, loop.hi), [*starts, replace(loop, body=rewrite(loop.body, use_held) + moves)]
        )

    @staticmethod
    def _steps_left(block: Node, held: dict[Node, Variable], later: Rewriter) -> int:
        steps = 0
        while block in held:
            block, steps = later(block), steps + 1
        return steps


def align_accesses(body: Body, alignments: Alignments, bits: int) -> Body:
    return _Aligner(alignments, bits).body(body)
