"""Aligns loads and stores where addresses are known, and carries loaded blocks to the next iteration."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

from ...analysis.alignment import Alignments
from ...ir import build, index, op
from ...ir.node import Node, Variable, make
from ...ir.stmt import (
    Assign,
    Body,
    For,
    If,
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
from ...ir.traverse import Rewriter, postorder, substitution
from ...lower.layout import Layout
from ...lower.naming import describe
from .registers import call, is_call

_ALIGNED_LOAD = "tp_load_aligned({})"
_MOST_CARRIED = 20
_LANEWISE = re.compile(r"Q6_Vu?([bhw])_v(min|max|add|sub|avg|absdiff)_Vu?\1Vu?\1(_sat|_rnd)?\(")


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

    def body(self, body: Body, known: Node = build.TRUE) -> Body:
        """`known` is the condition just around it."""
        result: Body = []
        loads = Rewriter(self._load)
        for stmt in body:
            self._alignments.note(stmt)
            stmt = stmt.changed(
                loads,
                partial(
                    self.body,
                    known=stmt.condition if isinstance(stmt, If) and not stmt.otherwise else build.TRUE,
                ),
            )
            is_whole = isinstance(stmt, VectorStore) and stmt.access.bytes == self._width
            if isinstance(stmt, VectorStore) and is_whole and self._skew(stmt.pointer, stmt.offset) == 0:
                stmt.access = replace(stmt.access, template="tp_store_aligned({}, {})")
            result += _with_carries(stmt, known) if isinstance(stmt, For) else [stmt]
        return result


def _with_carries(loop: For, known: Node) -> Body:
    if loop.kind is not LoopKind.SERIAL or loop.skip or any(stmt.BODIES for stmt in loop.body):
        return [loop]
    shifted_last = rewrite(loop.body, _shifting_last(expressions_in(loop.body), loop.variable))
    return _carrying(loop, shifted_last, known) or _carrying(loop, loop.body, known) or [loop]


def _carrying(loop: For, body: Body, known: Node) -> Body | None:
    """What one iteration computes last from its blocks, the next would compute first."""
    x, changing = loop.variable, declared_by(loop.body) | written_by(loop.body)
    nodes = postorder(expressions_in(body), lambda node: x in node.free)
    later, blocks = substitution({x: index.shifted(x, loop.step)}), dict[Node, None]()
    for node in nodes:
        is_load = node.op == op.VECTOR_LOAD and node.value.template == _ALIGNED_LOAD
        is_made = _is_lanewise(node) and all(arg in blocks or x not in arg.free for arg in node.args)
        if (is_load or is_made) and changing.isdisjoint(node.free):
            blocks[node] = None
    known_before = {block for block in blocks if later(block) in blocks and later(block) is not block}
    wanted = {arg for node in nodes if node not in known_before for arg in node.args}
    carried = [block for block in blocks if block in known_before and block in wanted]
    if not carried or len(carried) > _MOST_CARRIED:
        return None
    held = {
        block: Variable(f"{describe(block).removesuffix('_value')}_block", block.type) for block in carried
    }
    use_held, first = Rewriter(replacements={**held}), substitution({x: loop.lo})
    fresh = [Variable(f"{variable.name}_next", variable.type) for variable in held.values()]
    ahead: Body = [Let(new, use_held(later(block))) for new, block in zip(fresh, held, strict=True)]
    starts: Body = [Let(variable, first(block), mutable=True) for block, variable in held.items()]
    body = [*ahead, *rewrite(body, use_held), *map(Assign, held.values(), fresh, strict=True)]
    runs = build.le(loop.lo, loop.hi)
    return when(build.TRUE if runs is known else runs, [*starts, replace(loop, body=body)])


def _is_lanewise(node: Node) -> bool:
    return node.op == op.INTRINSIC and bool(_LANEWISE.match(node.value))


def _shifting_last(roots: list[Node], x: Variable) -> Rewriter:
    """What is computed at several skews, as a stencil's columns are, is computed on blocks and shifted."""
    forms: dict[Node, tuple[tuple[Node, ...], str]] = {}  # the high and the low block, and their shift
    nodes = postorder(roots, lambda node: x in node.free)
    for node in nodes:
        moving = [arg for arg in node.args if x in arg.free]
        if is_call(node, "V_valign") and len(node.args) == 2:
            forms[node] = node.args, node.value
        elif _is_lanewise(node) and all(arg in forms for arg in moving):
            [shift, *others] = {forms[arg][1] for arg in moving}
            size = {"b": 1, "h": 2, "w": 4}[node.value.partition("(")[0].split("_")[1][-1]]
            is_even = all(
                is_call(arg, "V_vzero") or "vsplat" in str(arg.value) for arg in node.args if arg not in forms
            )
            if not others and is_even and int(re.findall(r"\d+", shift)[-1]) % size == 0:
                high, low = (
                    build.rebuild(
                        node, tuple([forms[arg][0][side] if arg in forms else arg for arg in node.args])
                    )
                    for side in (0, 1)
                )
                forms[node] = (high, low), shift
    skews = Counter(low for (_, low), _ in forms.values()) + Counter(nodes)
    return Rewriter(
        replacements={
            node: build.intrinsic(shift, node.type, high, low).called(node.hint)
            for node, ((high, low), shift) in forms.items()
            if skews[low] > 1
        }
    )


def align_accesses(body: Body, alignments: Alignments, bits: int) -> Body:
    return _Aligner(alignments, bits).body(body)
