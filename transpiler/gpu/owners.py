"""Moves a block's array to registers if each element belongs to one thread, as a tile's accumulators do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from ..ir import index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import (
    Allocate,
    AtomicAdd,
    Body,
    Exclusive,
    For,
    Placement,
    Spread,
    Store,
    rewrite,
    walk,
    written_by,
)
from ..ir.traverse import Rewriter, find, substitution
from ..ir.types import INDEX
from .grid import THREADS
from .spaces import MOST_PRIVATE_BYTES

# For each axis of the block, the distance between its threads' elements and the number of those threads.
_Digits = dict[Spread, tuple[int, int]]


def _accesses(body: Body, array: Variable, loops: tuple[For, ...]) -> Iterator[tuple[Node, tuple[For, ...]]]:
    """Each offset, and the loops around it."""
    for stmt in body:
        loads = (load for load in find(stmt.expressions(), op.LOAD) if load.args[0] is array)
        yield from ((load.args[1], loops) for load in loads)
        if isinstance(stmt, Store) and stmt.pointer is array:
            yield stmt.offset, loops
        for inner in stmt.bodies():
            yield from _accesses(inner, array, (*loops, stmt) if isinstance(stmt, For) else loops)


def _own_offset(offset: Node, loops: tuple[For, ...]) -> tuple[_Digits, Node] | None:
    """Where the threads are in the offset, and what remains of it when they are taken out."""
    counters: dict[Variable, Node] = {}
    digits: _Digits = {}
    for loop in loops[::-1]:
        if loop.most is None or loop.step != 1:
            continue
        counter = Variable(loop.variable.name, INDEX, (0, loop.most - 1))
        offset = substitution({loop.variable: index.add(loop.lo, counter)})(offset)
        if loop.spread not in THREADS:
            counters[counter] = index.sub(loop.variable, loop.lo)
        elif loop.spread and (parts := index.separate(offset, counter)) and parts[0] > 0:
            digits[loop.spread], offset = (parts[0], loop.most), parts[1]
        else:
            return None
    if (
        not digits
        or len(digits) < sum(loop.spread in THREADS for loop in loops)
        or not offset.free <= counters.keys()
    ):
        return None
    above = None
    for stride, count in sorted(digits.values(), reverse=True):
        step, span = index.number(stride), index.number(stride * count)
        low = index.mod(offset, span)
        if low.hi >= stride or (above is not None and above % (stride * count)):
            return None
        offset, above = index.add(index.mul(index.div(offset, span), step), low), stride
    return digits, substitution(counters)(offset)


def _moved(allocation: Allocate, rest: Body) -> Body | None:
    array, offsets, layouts = allocation.pointer, dict[Node, Node](), list[_Digits]()
    if any(isinstance(s, (AtomicAdd, Exclusive)) and array in written_by([s]) for s in walk(rest)):
        return None
    for offset, loops in _accesses(rest, array, ()):
        found = _own_offset(offset, loops)
        if found is None or offsets.setdefault(offset, found[1]) is not found[1]:
            return None
        layouts.append(found[0])
    count = reduce(index.mul, allocation.extents, index.ONE)
    if not layouts or not count.is_const or any(digits != layouts[0] for digits in layouts):
        return None
    size = count.value
    for stride, threads in sorted(layouts[0].values(), reverse=True):
        size = -(-size // (stride * threads)) * stride
    if size * allocation.element.bytes > MOST_PRIVATE_BYTES:
        return None
    loads = find([node for stmt in walk(rest) for node in stmt.expressions()], op.LOAD)
    own = {n: make(n.op, n.type, (array, offsets[n.args[1]]), n.value) for n in loads if n.args[0] is array}
    stores = [stmt.offset for stmt in walk(rest) if isinstance(stmt, Store) and stmt.pointer is array]
    rest = rewrite(rest, Rewriter(replacements=own, touching=array.free))
    moved = [stmt for stmt in walk(rest) if isinstance(stmt, Store) and stmt.pointer is array]
    if len(moved) != len(stores):
        return None
    for store, offset in zip(moved, stores, strict=True):
        store.offset = offsets[offset]
    return [
        replace(allocation, extents=(index.number(size),), placement=Placement.STACK, is_private=True),
        *rest,
    ]


def with_owned_arrays(body: Body) -> Body:
    """A block's other arrays go to shared memory."""
    result: Body = []
    for stmt in body[::-1]:
        if isinstance(stmt, Allocate) and stmt.placement is Placement.AUTO:
            result = _moved(stmt, result) or [replace(stmt, placement=Placement.SHARED), *result]
        else:
            result.insert(0, stmt.changed(body=with_owned_arrays))
    return result
