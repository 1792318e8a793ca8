"""The shape of each realization's storage."""

from functools import reduce
from itertools import pairwise

from ..analysis.prove import steady_extent
from ..errors import HalideError
from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, ErrorCode, Let, Placement, check
from ..ir.types import INDEX, stored_as
from ..program.schedule import MemoryType
from .layout import Layout
from .memory import saturating_product
from .regions import Regions
from .scopes import Realization

_MOST_FIXED_EXTENT = 1100
_PLACEMENTS = {
    MemoryType.Auto: Placement.AUTO,
    MemoryType.Heap: Placement.SCRATCH,
    MemoryType.GPUShared: Placement.SHARED,
}


def _aligned(extent: Node, multiple: Node) -> Node:
    return index.mul(index.div(index.combine(((extent, 1), (multiple, 1)), -1), multiple), multiple)


def _steady(lo: Node, hi: Node, most: int | None, regions: Regions) -> Node | None:
    """A GPU has little memory for each of very many tiles, so a bound that Params decide is worth having."""
    return steady_extent(
        regions.however_slid(lo), regions.however_slid(hi), most, lambda free: not any(v.owner for v in free)
    )


def lay_out(realization: Realization, regions: Regions) -> None:
    producer, store = realization.producer, realization.store
    function, schedule = producer.function, producer.function.schedule
    own = store is realization.scope
    stored = regions.stage_boxes(producer, realization.needed)[1] if own else regions.touched(producer, store)
    whole = regions.touched(producer, regions.root)
    if len(producer.stages) > 1 and whole != regions.region(producer, regions.root):
        whole = regions.named(f"{producer.name}_stored", whole, function.location)
    # Aligned rows pay in a working set that stays in cache. In a whole image they would only add memory.
    line = regions.inliner.arguments.platform.alignment
    pads_rows = (
        store is not regions.root and line > 8 and any(body.lane_variables for body in producer.bodies())
    ) and not store.is_on_gpu
    if schedule.memory is MemoryType.GPUShared and not store.is_on_gpu:
        raise HalideError(
            f"store_in: {producer.name} is not computed inside a GPU's block, so it has no shared memory.",
            "compute it at a gpu_blocks loop.",
            function.location,
        )

    # A dimension's capacity is the most that its extent ever is; the memory is reserved before any loop runs.
    extents: list[Node] = []
    capacities: list[Node] = []
    for d, (dim, (lo, hi)) in enumerate(zip(schedule.dims, stored, strict=True)):
        extent, most = index.maximum(index.extent(lo, hi), index.ZERO), regions.most_elements(lo, hi)
        capacity = index.maximum(index.extent(*whole[d]), index.ZERO).called(f"{producer.name}_extent{d}")
        if d in realization.folds:
            extent = capacity = realization.folds[d]
        elif store.is_on_gpu and (steady := _steady(lo, hi, most, regions)) and not steady.is_const:
            capacity = index.minimum(capacity, index.maximum(steady, index.ZERO))
        elif extent.is_const or (most is not None and most <= _MOST_FIXED_EXTENT):
            extent = capacity = extent if extent.is_const else index.number(most or 0)
        elif most is not None:
            capacity = index.minimum(capacity, index.number(most))
        if dim.storage_extent is not None and d not in realization.folds:
            given = regions.positive(dim.storage_extent, "A storage bound", dim.location)
            needed = index.extent(lo, hi)
            realization.allocation += check(
                build.le(needed, given),
                ErrorCode.storage_bound_too_small,
                *(
                    f"bound_storage allows {producer.name} ",
                    given,
                    f" values along {function.args[d].name}, ",
                ),
                *("but ", needed, " are needed."),
                fix="raise the bound.",
                at=dim.location,
            )
            extent = capacity = given
        multiple = index.ONE
        if dim.storage_alignment is not None:
            multiple = regions.positive(dim.storage_alignment, "A storage alignment", dim.location)
        elif pads_rows and producer.rank > 1 and d == schedule.storage_order[0] and extent.hi > line:
            multiple = index.number(line // min(stored_as(t).bytes for t in producer.stored_types))
        extents.append(_aligned(extent, multiple))
        capacities.append(_aligned(capacity, multiple))

    if schedule.memory is MemoryType.Register and not all(capacity.is_const for capacity in capacities):
        raise HalideError(
            f"store_in: the size of {producer.name} is not a constant, so it cannot be kept in registers.",
            "compute it inside a tile of fixed size, or bound() it.",
            function.location,
        )
    strides: list[Node] = [index.ONE] * producer.rank
    order = schedule.storage_order
    for inner, d in pairwise(order):
        strides[d] = saturating_product(strides[inner], extents[inner])
        if not strides[d].is_const:
            variable = Variable(f"{producer.name}_stride{d}", INDEX, (0, min(strides[d].hi, 1 << 48)))
            realization.allocation.append(Let(variable, strides[d]))
            strides[d] = variable
    mins = [index.ZERO if d in realization.folds else lo for d, (lo, _) in enumerate(stored)]
    maxes = [
        index.shifted(realization.folds[d], -1) if d in realization.folds else hi
        for d, (_, hi) in enumerate(stored)
    ]
    for element, dtype in enumerate(producer.dtypes):
        name = producer.name + (f"_{element}" if len(producer.dtypes) > 1 else "")
        layout = Layout(
            name, dtype, producer.stored_types[element], mins, maxes, strides, folds=realization.folds
        )
        layout.known, layout.capacity = (
            producer.ranges[element],
            reduce(saturating_product, capacities, index.ONE),
        )
        realization.layouts.append(layout)
        placement = _PLACEMENTS.get(schedule.memory, Placement.STACK)
        realization.allocation.append(
            Allocate(layout.pointer, layout.element, tuple(capacities), placement, function.location)
        )
