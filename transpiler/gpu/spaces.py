"""Gives each of a kernel's arrays its kind of memory: a thread's own, a block's shared, or the device's."""

import math
from dataclasses import replace
from functools import reduce

from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, Exclusive, For, GpuLevel, Let, Placement, rewrite, walk
from ..ir.traverse import substitution
from ..lower.memory import MemoryPlan, saturating_product
from ..lower.platform import Platform
from .dialects import Dialect, Space
from .grid import THREADS, is_spread

# Of one array that is a thread's own. Beyond its registers this is the device's memory anyway.
MOST_PRIVATE_BYTES = 1024
_MOST_ASKED_PRIVATE_BYTES = 4096
SPACES = {Placement.SHARED: Space.SHARED, Placement.SCRATCH: Space.GLOBAL}


def _placement(allocation: Allocate, is_private: bool) -> Placement:
    asked = allocation.placement
    if asked in SPACES:
        return asked
    if not is_private:
        return Placement.AUTO  # until it is known whether threads share its elements
    most = _MOST_ASKED_PRIVATE_BYTES if asked is Placement.STACK else MOST_PRIVATE_BYTES
    is_fixed = all(extent.is_const for extent in allocation.extents)
    size = math.prod(extent.hi for extent in allocation.extents) * allocation.element.bytes
    return Placement.STACK if is_fixed and size <= most else Placement.SCRATCH


def with_placements(body: Body, is_private: bool) -> Body:
    """Inside a thread loop, or where a block has one thread, an array is a thread's own."""
    return [
        replace(stmt, placement=_placement(stmt, is_private), is_private=is_private)
        if isinstance(stmt, Allocate)
        else stmt.changed(
            body=lambda inner: with_placements(inner, is_private or is_spread(stmt, GpuLevel.THREAD))  # noqa: B023
        )
        for stmt in body
    ]


def has_threads(body: Body) -> bool:
    return any(isinstance(stmt, For) and stmt.spread in THREADS for stmt in walk(body))


def common_arrays(body: Body) -> set[Variable]:
    return {stmt.pointer for stmt in walk(body) if isinstance(stmt, Allocate) and not stmt.is_private}


def _count(allocation: Allocate) -> Node:
    return reduce(saturating_product, allocation.extents, index.ONE)


def with_spaces(body: Body, dialect: Dialect, outside: dict[Variable, Variable]) -> Body:
    """Has each pointer's type say where it points. `outside` gives that for the kernel's arguments."""
    typed = outside | {
        s.pointer: Variable(
            s.pointer.name, dialect.pointer(s.element, SPACES[s.placement]), source=s.pointer.source
        )
        for s in walk(body)
        if isinstance(s, Allocate) and s.placement in SPACES
    }
    body = rewrite(body, substitution(typed))
    for stmt in walk(body):
        if isinstance(stmt, Allocate):
            stmt.pointer = typed.get(stmt.pointer, stmt.pointer)
            if stmt.placement is Placement.STACK:
                stmt.extents = (index.maximum(_count(stmt), index.ONE),)
    return body


class _Pool(MemoryPlan):
    """Packs by their lifetimes the arrays of one placement."""

    def __init__(self, placement: Placement, typical: dict[Variable, Node], platform: Platform) -> None:
        super().__init__(index.ONE, typical, platform)
        self._placement = placement

    def _takes(self, allocation: Allocate) -> bool:
        return allocation.placement is self._placement

    def _fits_stack(self, allocation: Allocate, count: Node) -> bool:
        return False


def _with_slices(body: Body, placement: Placement, thread: Node, threads: Node, wholes: Body) -> Body:
    """Each thread's own array is a slice of one that is added to `wholes`."""
    result: Body = []
    for stmt in body:
        if isinstance(stmt, Allocate) and stmt.is_private and stmt.placement is placement:
            whole, count = Variable(f"{stmt.pointer.name}_all", stmt.pointer.type), _count(stmt)
            wholes.append(replace(stmt, pointer=whole, extents=(count, threads)))
            result.append(Let(stmt.pointer, build.address(whole, index.mul(thread, count))))
        else:
            result.append(stmt.changed(body=lambda b: _with_slices(b, placement, thread, threads, wholes)))
    return result


def in_pool(
    body: Body,
    placement: Placement,
    base: Node,
    thread: tuple[Node, Node],
    typical: dict[Variable, Node],
    platform: Platform,
) -> tuple[Body, Body, Node]:
    """The body with those arrays at or after `base`, what the host works out first, and a block's bytes.

    `thread` is this one's rank and the number of them.
    """
    wholes: Body = []
    body = _with_slices(body, placement, *thread, wholes)
    pool = _Pool(placement, typical, platform)
    # No barrier guards the slices, so they last for the whole kernel.
    body, size = pool.place([*wholes, Exclusive(body)], base)
    return [*body[:-1], *body[-1].bodies()[0]], pool.definitions, size
