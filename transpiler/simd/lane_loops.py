"""The last resort: C loops over the lanes, with small arrays to carry values in and out."""

from collections.abc import Sequence

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, For, Let, Partition, Placement, Store
from ..ir.traverse import Rewriter, substitution
from ..ir.types import BOOL, INDEX, DType, pointer_to, stored_as
from ..lower.naming import describe
from .isa import Unvectorizable, Window
lazy from .select import Registers, Selector

_MOST_WRITTEN_OUT = 96
_LOADS = (op.LOAD, op.VECTOR_LOAD)


def _without_casts(node: Node) -> Node:
    while node.op in (op.CAST, op.ASSUME):
        node = node.args[0]
    return node


class LaneLoop:
    """`reasons` tell the user why it is needed."""

    def __init__(self, selector: Selector, *reasons: str) -> None:
        selector.fallbacks |= dict.fromkeys(reasons)
        self._reasons = tuple(dict.fromkeys(reasons))
        self._select, self._count = selector, selector.arrangement.lanes
        self.lane = Variable("lane", INDEX, (0, self._count - 1))

    def _array(self, element: DType, name: str) -> Window:
        array = Variable(f"{name}_lanes", pointer_to(element))
        self._select.statements.append(
            Allocate(array, element, (index.number(self._count),), Placement.STACK)
        )
        return Window(array, index.ZERO, element, 0, self._count - 1)

    def spilled(self, node: Node) -> Node:
        """This lane's value of an expression that is computed as a vector."""
        select, stored = self._select, build.cast(stored_as(node.type), node)
        registers = select(stored)
        window = self._array(stored.type, describe(node))
        places = {
            lane: (r, slot)
            for r, held in enumerate(select.layout(stored.type))
            for slot, lane in enumerate(held)
        }
        stores = select.store(window, registers, [places[lane] for lane in range(self._count)])
        if stores is None:
            raise Unvectorizable(f"{select.isa.name} cannot put the lanes back in order")
        select.statements += stores
        value = build.load(window.pointer, self.lane, stored.type, (stored.lo, stored.hi))
        return build.lt(build.const(stored.type, 0), value) if node.type is BOOL else value

    def scalars(self, roots: Sequence[Node]) -> list[Node]:
        """The expressions for this lane. Their operands come from vectors, bar coordinates and loads."""
        select, variable = self._select, self._select.patterns.variable
        values: dict[Node, Node] = {variable: index.add(variable, self.lane)}
        pending, seen = list(roots), set[Node]()
        while pending:
            node = pending.pop()
            if node in seen or node is variable or not select.varies(node):
                continue
            seen.add(node)
            if (
                (node in roots and node.args)
                or node.type is INDEX
                or node.op == op.LOAD
                or not select.isa.has_lanes(node.type)
            ):
                pending += node.args
            else:
                values[node] = self.spilled(node)
        return list(map(Rewriter(replacements=values), roots))

    def run(self, body: Body) -> For:
        self._select.lane_loops += 1
        last = index.number(self._count - 1)
        return For(self.lane, index.ZERO, last, body, partition=Partition.Never, scalar=self._reasons)

    def _written_out(self, values: Sequence[Node]) -> list[Registers] | None:
        """Loads go straight into their lanes: a wide read of narrow writes would wait for them all."""
        select = self._select
        loads = [_without_casts(value) for value in values]
        if len(values) * self._count > _MOST_WRITTEN_OUT or any(load.op not in _LOADS for load in loads):
            return None
        at = [substitution({self.lane: index.number(lane)}) for lane in range(self._count)]
        found = [
            [
                select.isa.from_lanes([at[lane](value) for lane in held], select.register_bits(value.type))
                for held in select.layout(value.type)
            ]
            for value in values
        ]
        if any(None in registers for registers in found):
            return None
        # Named here, since a later store may change what they read.
        names = [
            [Variable(describe(v), r.type) for r in rs if r] for v, rs in zip(values, found, strict=True)
        ]
        for variables, registers in zip(names, found, strict=True):
            select.statements += [Let(v, r) for v, r in zip(variables, registers, strict=True) if r]
        return [[*variables] for variables in names]

    def collect(self, values: Sequence[Node], names: Sequence[str]) -> list[Registers]:
        """Runs the loop, and gives each scalar expression's lanes as registers."""
        select = self._select
        if (direct := self._written_out(values)) is not None:
            select.lane_loops += 1
            return direct
        windows = [self._array(value.type, name) for value, name in zip(values, names, strict=True)]
        select.statements.append(
            self.run([Store(w.pointer, self.lane, v) for w, v in zip(windows, values, strict=True)])
        )
        loads = [
            [select.isa.load(w, held, select.register_bits(w.element)) for held in select.layout(w.element)]
            for w in windows
        ]
        if any(None in registers for registers in loads):
            raise Unvectorizable(f"{select.isa.name} cannot deal the lanes to its registers")
        return [[load for load in registers if load] for registers in loads]
