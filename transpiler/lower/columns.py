"""Reaches many rows of an array from a few pointers, since an offset for each row would be spilled."""

from functools import partial

from ..ir import build, index, op
from ..ir.node import Node, make
from ..ir.stmt import Body, For, Store, declared_by
from ..ir.traverse import Rewriter, find

_LEAST_ROWS = 8
_ROWS_A_POINTER = 4  # which x86 reaches with a stride and its triple
_SHORT_LOOP = 16
_Access = tuple[Node, ...]  # a pointer and an offset


def _stepped(accesses: list[_Access], loop: For) -> dict[_Access, _Access]:
    """Rows that a long loop stays in are left alone: their own pointers are computed just once."""
    is_short = loop.variable.hi - loop.variable.lo < _SHORT_LOOP
    moving = declared_by([loop]) | {loop.variable}
    columns: dict[tuple[Node, Node, Node], dict[int, Node]] = {}
    for pointer, offset in accesses:
        for atom, scale in index.decompose(offset)[1].items():
            if atom.op == op.MUL and (is_short or not moving.isdisjoint(atom.free)):
                (base, row), stride = index.split_offset(atom.args[0]), atom.args[1]
                common = index.combine(((offset, 1), (atom, -scale), (index.mul(base, stride), scale)))
                columns.setdefault((pointer, common, index.scaled(stride, scale)), {})[row] = offset
    found: dict[_Access, _Access] = {}
    for (pointer, _, stride), offsets in columns.items():
        rows = sorted(offsets)
        if len(rows) < _LEAST_ROWS or rows != [*range(rows[0], rows[-1] + 1, rows[1] - rows[0])]:
            continue
        step, start = index.scaled(stride, rows[1] - rows[0]), build.address(pointer, offsets[rows[0]])
        for i, row in enumerate(rows):
            if i and i % _ROWS_A_POINTER == 0:
                start = build.address(start, index.scaled(step, _ROWS_A_POINTER))
            found[pointer, offsets[row]] = start, index.scaled(step, i % _ROWS_A_POINTER)
    return found


def step_down_columns(body: Body, loop: For | None = None) -> Body:
    """Only a block's own statements share pointers, since only those are sure to run together."""
    roots = [node for stmt in body if not stmt.BODIES for node in stmt.expressions()]
    loads = find(roots, op.LOAD, op.VECTOR_LOAD)
    stores = [(stmt.pointer, stmt.offset) for stmt in body if isinstance(stmt, Store)]
    accesses = [*(load.args for load in loads), *stores]
    found = _stepped(accesses, loop) if loop and len(accesses) >= _LEAST_ROWS else {}
    moved = Rewriter(
        replacements={
            load: make(load.op, load.type, found[load.args], load.value).called(load.hint)
            for load in loads
            if load.args in found
        }
    )
    result: Body = []
    for stmt in body:
        if stmt.BODIES:
            inner = stmt if isinstance(stmt, For) else loop
            stmt = stmt.changed(body=partial(step_down_columns, loop=inner))
        elif found:
            place = found.get((stmt.pointer, stmt.offset)) if isinstance(stmt, Store) else None
            stmt = stmt.changed(moved)
            if place and isinstance(stmt, Store):
                stmt.pointer, stmt.offset = place
        result.append(stmt)
    return result
