"""An array that is only read, as an ImageParam with a dimension for each stride that its offsets show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..analysis.intervals import Interval, hull
from ..ir import build, index
from ..ir.node import Node
from ..ir.types import I32
from ..lang.buffer import Buffer
from ..lang.calls import parameter_of
from ..program.parameter import BufferParameter
from .bounds import Bounds, either
from .model import Memory, Read, Unliftable, has_data
from .polynomial import Polynomial

SHORT_STRIDE = 16  # A constant stride up to this is one between channels or samples, and not between rows.
MOST_TABLE_ENTRIES = 1 << 20
ONE = Polynomial.of(1)


def in_order(stride: Polynomial) -> tuple[int, int]:
    """Of two strides that depend on the arguments, either may be the greater. That is checked."""
    return len(stride.leading), abs(stride.content)


def digits(offset: Polynomial, strides: Sequence[Polynomial]) -> list[Polynomial]:
    """The coordinates along strides that rise from 1."""
    found = []
    for stride in strides[:0:-1]:
        coordinate, offset = offset.divided(stride)
        if stride.is_const:
            size = stride.constant
            carried = (offset.constant + size // 2 * (size > SHORT_STRIDE)) // size
            coordinate, offset = coordinate + carried, offset - carried * size
        found.append(coordinate)
    return [offset, *found[::-1]]


def _strides(offsets: Iterable[Polynomial]) -> list[Polynomial]:
    offsets = [*offsets]
    scales = [
        scale
        for offset in offsets
        for factors, scale in offset.split()[0].items()
        if not any(map(has_data, factors)) or not scale.is_const
    ]
    found = [ONE]
    for size in sorted({abs(scale.constant) for scale in scales if scale.is_const}):
        if size > SHORT_STRIDE * found[-1].constant and size % found[-1].constant == 0:
            found.append(Polynomial.of(size))
    bare = dict.fromkeys(scale.divided(scale.content)[0] for scale in scales if not scale.is_const)
    for stride in sorted(bare, key=in_order):
        rows = (
            digits(offset, [ONE, *sorted(bare, key=in_order)])[1 + sorted(bare, key=in_order).index(stride)]
            for offset in offsets
        )
        found.append(stride * max(int(np.gcd.reduce([row.content for row in rows])), 1))
    return found


def guarded_site(
    bounds: Bounds, memory: Memory, site: list[Polynomial], guard: Node, at: int
) -> tuple[list[Node], list[Interval]]:
    """Coordinates that are right where the guard holds and safe where it does not, and their spans."""
    domain = bounds.domain(guard, may_split=not memory.length)
    if memory.length and len(site) == 1:
        lo, hi = bounds.span(site[0])
        last = index.number(memory.length - 1)
        is_inside = (
            bounds.simplified(build.all_of((build.le(index.ZERO, lo), build.le(hi, last)))) is build.TRUE
        )
        if is_inside or (guard is build.TRUE and not has_data(site[0].node()) and not memory.values):
            return [site[0].node()], [(lo, hi)]
        return [build.clamp(site[0].node(), build.const(I32, 0), bounds.int32(last))], [(index.ZERO, last)]
    bounds.require_some(domain, at)
    limiting = {condition for coordinate in site for condition in bounds.limits_of(coordinate, domain)}
    if any(condition not in limiting and not has_data(condition) for condition in domain.others):
        reason = f"a condition on positions decides how much of {memory.name} is touched"
        bounds.require(bounds.holds_at_ends(site, domain), reason, at)
    coordinates, spans = [], []
    for coordinate in site:
        (least, most), (lo, hi), node = (
            bounds.span(coordinate),
            bounds.span(coordinate, domain),
            coordinate.node(),
        )
        if has_data(node) and index.extent(lo, hi).lo > MOST_TABLE_ENTRIES:
            raise Unliftable(f"an index into {memory.name} comes from the data, and has no known bounds", at)
        bounds.require(build.le(lo, hi) if limiting else build.TRUE, "part of it never runs", at)
        if not has_data(node) and not bounds.is_tight([coordinate]):
            node = bounds.confined(node, domain)  # The span's own ends may never be reached.
        node = node if hi is most else build.binary("min", node, bounds.int32(hi))
        coordinates.append(node if lo is least else build.binary("max", node, bounds.int32(lo)))
        spans.append((lo, hi))
    return coordinates, spans


@dataclass
class Input:
    """`sites` has the coordinates of each read."""

    parameter: BufferParameter
    strides: list[Node]
    box: list[Interval]
    is_sparse: bool
    sites: dict[Node, list[Node]] = field(default_factory=dict)

    @property
    def reach(self) -> Interval:
        lo, hi = (
            index.combine(
                (index.mul(span[end], stride), 1) for span, stride in zip(self.box, self.strides, strict=True)
            )
            for end in (0, 1)
        )
        return lo, hi


def input_for(bounds: Bounds, memory: Memory, calls: list[Node]) -> Input:
    reads: dict[Node, list[Node]] = {}
    for call in calls:
        reads.setdefault(call.args[0], []).append(call)
    offsets = {node: Polynomial.of(node) for node in reads}
    is_guarded = any(call.args[1] is not build.TRUE for call in calls)
    is_table = memory.values or (
        memory.length and (any(map(has_data, offsets)) or (is_guarded and memory.length < 4096))
    )
    strides = [ONE] if is_table else _strides(offsets.values())
    sites, boxes, is_tight = dict[Node, list[Node]](), [], True
    for node, own in reads.items():
        read: Read = own[0].value[0]
        site = digits(offsets[node], strides)
        coordinates, box = guarded_site(bounds, memory, site, either(call.args[1] for call in own), read.at)
        sites |= dict.fromkeys(own, coordinates)
        boxes.append(box)
        is_tight &= bounds.is_tight(site)
    whole = [hull([*spans]) for spans in zip(*boxes, strict=True)]
    whole = [(bounds.simplified(lo), bounds.simplified(hi)) for lo, hi in whole]
    is_tight &= all(any([s[end] for s in box] == [s[end] for s in whole] for box in boxes) for end in (0, 1))
    if memory.values:
        table = np.array([value.value for value in memory.values], read.dtype.name)
        return Input(parameter_of(Buffer(table, memory.name)), [index.ONE], whole, False, sites)
    parameter = BufferParameter(memory.name, read.dtype, len(strides))
    for dim in parameter.dims:
        dim.constraints[dim.min] = build.const(I32, 0)
    parameter.dims[0].constraints[parameter.dims[0].stride] = build.const(I32, 1)
    for end in (end for span in whole for end in span if max(-end.lo, end.hi) > 1 << 34):
        bounds.limited(end)
    steps = [bounds.limited(bounds.exact(stride), f"{memory.name}_stride", 0) for stride in strides]
    return Input(parameter, steps, whole, not is_tight, sites)
