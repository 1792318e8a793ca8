"""Gives a lane each run of iterations that updates one element, as in `f[r / 4] += g[r]`."""

from dataclasses import replace

from ..analysis.dependence import reads_only_itself
from ..ir import index, op
from ..ir.node import Variable
from ..ir.stmt import Body, For, LoopKind, Partition, Store, base_pointer
from ..ir.traverse import find
from ..ir.types import INDEX
from .unroll import instantiate

_LONGEST_RUN = 16


def runs_as_lanes(body: Body) -> Body:
    result: Body = []
    for stmt in body:
        runs = _by_runs(stmt) if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED else None
        result += runs or [stmt.changed(body=runs_as_lanes) if stmt.BODIES else stmt]
    return result


def _by_runs(loop: For) -> Body | None:
    x, store = loop.variable, loop.body[0] if len(loop.body) == 1 else None
    if loop.independent or type(store) is not Store:
        return None
    moving = [atom for atom in index.decompose(store.offset)[1] if x in atom.free]
    if len(moving) != 1 or moving[0].op != op.DIV:
        return None
    position, length = moving[0].args
    if position is not x or not length.is_const or length.value > _LONGEST_RUN:
        return None
    if not reads_only_itself(store, {base_pointer(store.pointer)}) or find([store.value], op.EXTERN):
        return None
    first = index.div(index.shifted(loop.lo, length.value - 1), length)
    after = index.div(index.shifted(loop.hi, 1), length)
    run = Variable(f"{x.name}_run", INDEX, (first.lo, max(first.lo, after.hi - 1)), x.owner)
    places = [index.shifted(index.mul(run, length), i) for i in range(length.value)]
    body = [stmt for place in places for stmt in instantiate(loop.body, {x: place})]
    lanes = replace(loop, variable=run, lo=first, hi=index.shifted(after, -1), body=body, most=None)
    lanes.is_wavefront, lanes.is_tile, lanes.guarded = True, False, True
    ends = replace(loop, kind=LoopKind.SERIAL, partition=Partition.Never, guarded=True)
    start, end = index.mul(first, length), index.mul(index.maximum(first, after), length)
    head = replace(ends, hi=index.minimum(loop.hi, index.shifted(start, -1)))
    return [head, lanes, *instantiate([replace(ends, lo=end)], {})]
