"""A thread has no lanes, so a vector loop is written out, and neighbouring loads and stores are joined."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from ..analysis.prove import Prover, at_least_zero, split_slack
from ..ir import build, index, op
from ..ir.node import Node, make
from ..ir.stmt import (
    Assign,
    Body,
    For,
    LoopKind,
    Partition,
    Stmt,
    Store,
    VectorAccess,
    VectorStore,
    base_pointer,
    walk,
    when,
)
from ..ir.traverse import Rewriter, find
from ..ir.types import DType, c_name, opaque
from ..lower.assume import assuming
from ..lower.partition import find_interior
from ..lower.unroll import instantiate, operations
from .dialects import Dialect

_MOST_BYTES = 16
# Past these a loop is not bound by its loads, and writing it out would only take long to compile.
_FEW_LANES, _MOST_OPERATIONS = 4, 3000
_SHORT_NAMES = {8: "char", 16: "short", 32: "int", 64: "long"}


def lanes_by_array(body: Body) -> dict[str, int]:
    """How many elements the schedule wants written at once. Passes copy an array, but keep its name."""
    loops = (stmt for stmt in walk(body) if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED)
    return {
        base_pointer(store.pointer).name: loop.most or 1
        for loop in loops
        for store in walk(loop.body)
        if isinstance(store, Store)
    }


def written_out(body: Body) -> Body:
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(body=written_out)
        result += _lanes(stmt) if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED else [stmt]
    return result


def _lanes(loop: For) -> Body:
    """Loads lie side by side only where no boundary condition moves them."""
    rolled = replace(loop, kind=LoopKind.SERIAL, partition=Partition.Never)
    if loop.most is None or (loop.most > _FEW_LANES and loop.most * operations(loop.body) > _MOST_OPERATIONS):
        return [rolled]
    interior = find_interior(loop)
    if interior.lo is loop.lo and interior.hi is loop.hi:
        return [replace(loop, kind=LoopKind.UNROLLED)]
    last = index.shifted(loop.lo, loop.most - 1)
    margins = (*split_slack(index.sub(loop.lo, interior.lo)), *split_slack(index.sub(interior.hi, last)))
    is_inside = build.all_of(at_least_zero(m) for m in margins if Prover().lower(m) < 0).called("is_inside")
    whole = replace(loop, kind=LoopKind.UNROLLED, hi=last, body=interior.body)
    return when(is_inside, assuming([whole], is_inside), instantiate([rolled], {}))


def _chunks(offsets: Iterable[int], most: int) -> list[range]:
    """Runs of a power of two of them. They start at multiples of that if they can, to be aligned."""
    given = set(offsets)

    def starting_at(phase: int) -> list[range]:
        left, found = set(given), []
        for count in (n for n in (16, 8, 4, 2) if n <= most):
            for run in (
                range(start, start + count) for start in sorted(left) if (start - phase) % count == 0
            ):
                if left.issuperset(run):
                    left -= set(run)
                    found.append(run)
        return found

    return max(starting_at(0), starting_at(min(given)), key=lambda runs: len(runs[0]) if runs else 0)


class Vectors:
    """`private` arrays are in registers, where there is nothing to join."""

    def __init__(self, dialect: Dialect, lanes: dict[str, int], private: set[Node]) -> None:
        self._dialect, self._lanes, self._private = dialect, lanes, private

    def _spelled(self, template: str, element: DType, count: int) -> str:
        short = (
            c_name(element) if element.is_float else "u" * (not element.signed) + _SHORT_NAMES[element.bits]
        )
        return template.format(T=c_name(element), n=count, short=short)

    def _type(self, element: DType, count: int) -> DType:
        return opaque(self._spelled(self._dialect.vector, element, count), element.bits * count)

    def _access(self, template: str, element: DType, count: int) -> VectorAccess:
        return VectorAccess(self._spelled(template, element, count), element.bytes * count)

    def _run_of(self, stmt: Stmt) -> tuple[object, ...] | None:
        """What it has in common with the statements that it may be joined with."""
        if type(stmt) is Store and base_pointer(stmt.pointer).name in self._lanes:
            return base_pointer(stmt.pointer).name, stmt.pointer, index.split_offset(stmt.offset)[0]
        return (
            (stmt.variable.name,) if isinstance(stmt, Assign) and stmt.variable.name in self._lanes else None
        )

    def body(self, body: Body) -> Body:
        result: Body = []
        for key, group in groupby(body, self._run_of):
            run = [*group]
            if key is None:
                result += (stmt.changed(body=self.body) for stmt in run)
            else:
                result += self._joined(run, self._lanes[str(key[0])])
        return result

    def _joined(self, run: Body, lanes: int) -> Body:
        stores = {index.split_offset(s.offset)[1]: s for s in run if isinstance(s, Store)}
        for store in stores.values():
            own = (
                load for load in find([store.value, store.offset], op.LOAD) if load.args[0] is store.pointer
            )
            if len(stores) < len(run) or any(load.args[1] is not store.offset for load in own):
                return run
        read = self._reader([stmt.value for stmt in run if isinstance(stmt, (Store, Assign))], lanes)
        if not stores or (first := stores[min(stores)]).pointer in self._private:
            return [stmt.changed(read) for stmt in run]
        element, result = first.value.type, list[Stmt]()
        for chunk in _chunks(stores, min(lanes, _MOST_BYTES // element.bytes)):
            at, count = stores[chunk[0]].offset, len(chunk)
            pack = self._spelled(self._dialect.pack, element, count) + f"({', '.join(['{}'] * count)})"
            value = build.intrinsic(
                pack, self._type(element, count), *(read(stores.pop(i).value) for i in chunk)
            )
            result.append(
                VectorStore(first.pointer, at, value, self._access(self._dialect.store, element, count))
            )
        return result + [store.changed(read) for store in stores.values()]

    def _reader(self, values: list[Node], lanes: int) -> Rewriter:
        rows: dict[tuple[Node, Node, DType], dict[int, Node]] = {}
        for load in find(values, op.LOAD):
            base, offset = index.split_offset(load.args[1])
            if load.args[0] not in self._private and not find([base], op.LOAD):
                rows.setdefault((load.args[0], base, load.type), {})[offset] = load
        replacements: dict[Node, Node] = {}
        for (_, _, element), loads in rows.items():
            for chunk in _chunks(loads, min(lanes, _MOST_BYTES // element.bytes)):
                access = self._access(self._dialect.load, element, len(chunk))
                vector = make(op.VECTOR_LOAD, self._type(element, len(chunk)), loads[chunk[0]].args, access)
                for number, load in enumerate(loads[i] for i in chunk):
                    template = build.View("{}." + self._dialect.lane.format(number=number))
                    lane = build.intrinsic(template, element, vector)
                    replacements[load] = lane if element.is_float else build.assume(lane, load.lo, load.hi)
        return Rewriter(replacements=replacements)
