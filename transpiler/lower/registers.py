"""Keeps values in variables, and so in registers, that would otherwise go through memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from ..analysis.dependence import reads_only_itself
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Assign,
    AtomicAdd,
    Body,
    Comment,
    Exclusive,
    For,
    Let,
    LoopKind,
    Stmt,
    Store,
    VectorStore,
    base_pointer,
    declared_by,
    expressions_in,
    free_in,
    is_pointer,
    rewrite,
    walk,
    when,
    written_by,
)
from ..ir.traverse import Rewriter, find, postorder, substitution
from ..ir.types import INDEX

_LOADS = (op.LOAD, op.VECTOR_LOAD)
_MOST_PROMOTED = 64


def keep_in_registers(body: Body) -> Body:
    body = [stmt.changed(body=keep_in_registers) if stmt.BODIES else stmt for stmt in body]
    body = _merge_stores(body)
    for position in range(len(body))[::-1]:
        allocation = body[position]
        if isinstance(allocation, Allocate) and all(extent.is_const for extent in allocation.extents):
            rest = _without_unreachable_accesses(allocation, body[position + 1 :])
            body[position:] = _promote(allocation, rest) or [allocation, *rest]
    return _forward(body)


def accumulate_in_lanes(body: Body, in_vector: bool = False) -> Body:
    """Inside a vector loop totals and scans become variables first, so that they may lie in any order."""
    result: Body = []
    for stmt in body:
        kind = stmt.kind if isinstance(stmt, For) else None
        stmt = stmt.changed(
            body=partial(accumulate_in_lanes, in_vector=in_vector or kind is LoopKind.VECTORIZED)
        )
        result += _carried(stmt) if in_vector else [stmt]
    return result


def carry_in_registers(body: Body) -> Body:
    """Spares a loop the loads of what its last iteration stored."""
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(body=carry_in_registers) if stmt.BODIES else stmt
        result += _carried(stmt)
    return result


def _carried(stmt: Stmt) -> Body:
    if isinstance(stmt, For) and stmt.kind is LoopKind.SERIAL and not stmt.skip:
        return _accumulate_outside(stmt) or _carry_forward(stmt) or [stmt]
    return [stmt]


class _Cells:
    """The places where a body accesses an array, if any two of them are the same or do not overlap."""

    def __init__(self, pointer: Variable, body: Body) -> None:
        self.pointer = pointer
        self.loads: list[Node] = []
        self.stores: list[Store] = []
        self.is_simple = True
        for stmt in walk(body):
            roots = stmt.expressions()
            if isinstance(stmt, Store) and stmt.pointer is pointer:
                self.stores.append(stmt)
                self.is_simple &= not isinstance(stmt, AtomicAdd)
                roots = roots[1:]
            self.is_simple &= pointer not in roots and not isinstance(stmt, Exclusive)
            for node in postorder(roots, lambda n: pointer in n.free):
                if pointer in node.args:
                    self.loads.append(node)
                    self.is_simple &= node.op in _LOADS
        if self.is_simple:
            self.is_simple = self._are_apart()

    def _accesses(self) -> Iterator[tuple[Node, Node, int]]:
        """The offset, value and size in bytes of each."""
        for load in self.loads:
            yield load.args[1], load, load.value.bytes if load.op == op.VECTOR_LOAD else load.type.bytes
        for store in self.stores:
            yield (
                store.offset,
                store.value,
                store.access.bytes if isinstance(store, VectorStore) else store.value.type.bytes,
            )

    def _are_apart(self) -> bool:
        accesses, layout = list(self._accesses()), self.pointer.source
        if layout is None:
            return False
        places = {at: layout.place(at) for at, _, _ in accesses}
        if len({(places[at].base, value.type, size) for at, value, size in accesses}) != 1:
            return False
        _, value, size = accesses[0]
        self.dtype, self.offsets = value.type, [*places]
        starts = sorted((place.rows, place.column) for place in places.values())
        apart = all(a[0] != b[0] or (b[1] - a[1]) * layout.element.bytes >= size for a, b in pairwise(starts))
        return apart and size == value.type.bytes and len(starts) <= _MOST_PROMOTED

    def variables(self) -> dict[Node, Variable]:
        known = (
            self.pointer.source.known
            if self.dtype is self.pointer.source.element and not self.dtype.is_float
            else None
        )
        known = known if known and self.dtype.holds(*known) else None
        return {offset: Variable(self.pointer.name, self.dtype, known) for offset in self.offsets}

    def replaced(self, body: Body, variables: dict[Node, Variable]) -> Body:
        def assign(inner: Body) -> Body:
            return [
                Assign(variables[stmt.offset], stmt.value)
                if isinstance(stmt, Store) and stmt.pointer is self.pointer
                else stmt.changed(body=assign)
                for stmt in inner
            ]

        reads: dict[Node, Node] = {load: variables[load.args[1]] for load in self.loads}
        return rewrite(assign(body), Rewriter(replacements=reads, touching=frozenset((self.pointer,))))


def _without_unreachable_accesses(allocation: Allocate, body: Body) -> Body:
    """A guarded copy of an unrolled body may name an element past the end, which C compilers warn of."""
    pointer, count = allocation.pointer, math.prod(extent.value for extent in allocation.extents)

    def is_outside(array: Node, offset: Node) -> bool:
        return array is pointer and offset.is_const and not 0 <= offset.value < count

    def pruned(inner: Body) -> Body:
        return [
            s.changed(body=pruned)
            for s in inner
            if not (isinstance(s, Store) and is_outside(s.pointer, s.offset))
        ]

    nodes = postorder(expressions_in(body), lambda node: pointer in node.free)
    zeros = {
        n: build.const(n.type, max(n.lo, min(0, n.hi)))
        for n in nodes
        if n.op == op.LOAD and is_outside(*n.args)
    }
    if not zeros and not any(isinstance(s, Store) and is_outside(s.pointer, s.offset) for s in walk(body)):
        return body
    return rewrite(pruned(body), Rewriter(replacements=zeros, touching=frozenset((pointer,))))


def _promote(allocation: Allocate, rest: Body) -> Body | None:
    """An array that is only ever accessed at fixed places becomes a variable for each."""
    cells = _Cells(allocation.pointer, rest)
    if not cells.is_simple or not all(offset.is_const for offset in cells.offsets):
        return None
    if any(
        isinstance(s, For) and s.kind is LoopKind.PARALLEL and allocation.pointer in free_in(s.body)
        for s in walk(rest)
    ):
        return None
    variables = cells.variables()
    undeclared = dict.fromkeys(variables.values())
    result: Body = []
    for stmt in cells.replaced(rest, variables):
        if isinstance(stmt, Assign) and stmt.variable in undeclared and stmt.variable not in stmt.value.free:
            del undeclared[stmt.variable]
            stmt = Let(stmt.variable, stmt.value, mutable=True)
        if undeclared:
            used = written_by([stmt]).union(*(node.free for node in expressions_in([stmt])))
            for variable in [v for v in undeclared if v in used]:
                del undeclared[variable]
                result.append(Let(variable, _zero(variable), mutable=True))
        result.append(stmt)
    return result


def _zero(variable: Variable) -> Node:
    if variable.type.kind == "opaque":
        return build.intrinsic("{{0}}", variable.type)
    return build.const(variable.type, max(variable.lo, min(0, variable.hi)))


def _accumulate_outside(loop: For) -> Body | None:
    """Elements that a loop updates over and over are loaded before it and stored after it."""
    inner = None
    before: Body = []
    after: Body = []
    for pointer in dict.fromkeys(base_pointer(s.pointer) for s in loop.body if isinstance(s, Store)):
        own = {s.offset: s for s in loop.body if isinstance(s, Store) and s.pointer is pointer}
        if any(loop.variable in offset.free for offset in own):
            continue
        inner = inner or declared_by([loop]) | written_by([loop])
        cells = _Cells(pointer, loop.body)
        reads = {load.args[1]: load for load in cells.loads} if cells.is_simple else {}
        if not reads or pointer in declared_by([loop]) or not set(cells.offsets) == set(own) == set(reads):
            continue
        if any(not inner.isdisjoint(offset.free) for offset in own):
            continue
        variables = cells.variables()
        before += [Let(variable, reads[offset], mutable=True) for offset, variable in variables.items()]
        after += [replace(own[offset], value=variable) for offset, variable in variables.items()]
        loop = replace(loop, body=cells.replaced(loop.body, variables))
    return when(build.le(loop.lo, loop.hi), [*before, loop, *after]) if before else None


def _carry_forward(loop: For) -> Body | None:
    """In a scan, each iteration reads what the one before it stored."""
    stores = [stmt for stmt in loop.body if isinstance(stmt, Store)]
    if not stores or len(stores) < len(loop.body) or len({store.pointer for store in stores}) > 1:
        return None
    pointer, variable = base_pointer(stores[0].pointer), loop.variable
    cells = _Cells(pointer, loop.body)
    if not cells.is_simple or len({store.offset for store in stores}) < len(stores):
        return None
    earlier = substitution({variable: index.shifted(variable, -loop.step)})
    reads = {load.args[1]: load for load in cells.loads}
    own = {store.offset for store in stores}
    carried = {s: reads[earlier(s.offset)] for s in stores if earlier(s.offset) in reads.keys() - own}
    if not carried or any(pointer in store.offset.free for store in stores):
        return None
    held = {load: Variable(f"{pointer.name}_previous", load.type) for load in carried.values()}
    use_held = Rewriter(replacements={**held}, touching=frozenset((pointer,)))
    body: Body = []
    after: Body = []
    for store in stores:
        value = use_held(store.value)
        if store in carried:
            new = Variable(pointer.name + "_new", value.type)
            body.append(Let(new, value))
            after.append(Assign(held[carried[store]], value := new))
        body.append(replace(store, value=value))
    first = substitution({variable: loop.lo})
    before: Body = [Let(kept, first(load), mutable=True) for load, kept in held.items()]
    return when(build.le(loop.lo, loop.hi), [*before, replace(loop, body=body + after)])


def _merge_stores(body: Body) -> Body:
    """Consecutive updates of one element become one store."""
    result: Body = []
    run: dict[Node, int] = {}  # where in the result each element of the current array was last stored
    for stmt in body:
        previous = result[-1] if result else None
        if type(stmt) is not Store or base_pointer(stmt.pointer) in stmt.offset.free:
            run = {}
        else:
            pointer = base_pointer(stmt.pointer)
            same_array = isinstance(previous, Store) and previous.pointer is stmt.pointer
            if not same_array or not all(index.sub(offset, stmt.offset).is_const for offset in list(run)[:1]):
                run = {}
            if not reads_only_itself(stmt, {pointer}):
                run = {}
            elif stmt.offset in run:
                earlier = result[run[stmt.offset]]
                assert isinstance(earlier, Store)
                own = [load for load in find([stmt.value], op.LOAD) if load.args[0] is pointer]
                value = Rewriter(
                    replacements=dict.fromkeys(own, earlier.value), touching=frozenset((pointer,))
                )(stmt.value)
                result[run[stmt.offset]] = replace(stmt, value=value)
                continue
            else:
                run[stmt.offset] = len(result)
        result.append(stmt)
    return result


def _is_forwarded_window(stmt: Stmt, forwarded: set[Variable]) -> bool:
    """A window's start is better substituted too, once the loop that it slid along has been unrolled."""
    return (
        isinstance(stmt, Let)
        and not stmt.mutable
        and stmt.variable.type is INDEX
        and not forwarded.isdisjoint(stmt.value.free)
        and not any(map(is_pointer, stmt.value.free))
    )


def _forward(body: Body) -> Body:
    """Replaces a variable that is assigned only in straight-line code by its values."""
    mutable = {stmt.variable for stmt in body if isinstance(stmt, Let) and stmt.mutable}
    if not mutable:
        return body
    nested = written_by([inner for stmt in body for part in stmt.bodies() for inner in part])
    changing = written_by(body)
    plain = mutable - nested
    while unsafe := {
        stmt.variable
        for stmt in body
        if isinstance(stmt, (Let, Assign))
        and stmt.variable in plain
        and not (stmt.value.free & changing) <= plain
    }:
        plain -= unsafe
    values: dict[Variable, Node] = {}
    result: Body = []
    for stmt in body:
        for changed in rewrite([stmt], substitution(values)) if values else [stmt]:
            if isinstance(changed, (Let, Assign)) and (
                changed.variable in plain or _is_forwarded_window(stmt, plain)
            ):
                values[changed.variable] = changed.value.called(changed.variable.name)
            else:
                result.append(changed)
    # A comment with nothing under it described the assignments.
    return [
        s
        for s, after in zip(result, [*result[1:], None], strict=True)
        if not (isinstance(s, Comment) and isinstance(after, Comment))
    ]
