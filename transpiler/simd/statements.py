"""A loop body, run for all lanes at once."""

from ..analysis.dependence import reads_only_itself
from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Assign,
    Body,
    Comment,
    For,
    If,
    Let,
    LoopKind,
    Stmt,
    Store,
    base_pointer,
    expressions_in,
    walk,
)
from ..ir.traverse import find, postorder
from ..ir.types import INDEX
from .isa import Window
from .lane_loops import LaneLoop
from .narrow import Narrower
from .report import scattered
from .select import Selector


def varying_in(body: Body, variable: Variable) -> set[Variable] | None:
    """The variables that differ between lanes, or None if the lanes would not all take the same path."""
    varying = {variable} | {s.variable for s in walk(body) if isinstance(s, Let) and s.mutable}
    for stmt in walk(body):
        if isinstance(stmt, Let) and not varying.isdisjoint(stmt.value.free):
            varying.add(stmt.variable)
    for stmt in walk(body):
        varies = any(not varying.isdisjoint(node.free) for node in stmt.expressions())
        if type(stmt) is Store:
            fine = not varying.isdisjoint(stmt.offset.free)
        elif isinstance(stmt, (Let, Assign)):
            fine = (stmt.variable.type is not INDEX or stmt.variable not in varying) and (
                isinstance(stmt, Let) or stmt.variable in varying
            )
        else:
            fine = (
                isinstance(stmt, (For, If, Comment))
                and not varies
                and getattr(stmt, "kind", None) is not LoopKind.PARALLEL
            )
        if not fine:
            return None
    calls = (node for node in postorder(expressions_in(body)) if node.op == op.EXTERN)
    return varying if all(call.value.pure for call in calls) else None


def narrowed(body: Body, narrower: Narrower) -> Body:
    result: Body = []
    for stmt in body:
        if isinstance(stmt, Store):
            result.append(
                Store(
                    stmt.pointer, narrower.addresses.offset(stmt.pointer, stmt.offset), narrower(stmt.value)
                )
            )
        else:
            result.append(stmt.changed(narrower, lambda inner: narrowed(inner, narrower)))
    return result


def _store_run(body: Body, start: int) -> list[Store]:
    """The stores from `start` on that are independent of each other, so that they may be interleaved."""
    run: list[Store] = []
    for stmt in body[start:]:
        if not isinstance(stmt, Store):
            break
        earlier = [store for store in run if store.pointer is stmt.pointer]
        apart = all((gap := index.sub(store.offset, stmt.offset)).is_const and gap.value for store in earlier)
        if run and not (apart and reads_only_itself(stmt, {base_pointer(store.pointer) for store in run})):
            break
        run.append(stmt)
        if not reads_only_itself(stmt, {base_pointer(stmt.pointer)}):
            break
    return run


class VectorBody:
    def __init__(self, selector: Selector) -> None:
        self._select = selector

    def __call__(self, body: Body) -> Body:
        result: Body = []
        position = 0
        while position < len(body):
            run = _store_run(body, position)
            result += self._stores(run) if run else self._statement(body[position])
            position += len(run) or 1
        return result

    def _begin(self, roots: list[Node]) -> Body:
        self._select.begin(roots)
        self._select.statements = []
        return self._select.statements

    def _statement(self, stmt: Stmt) -> Body:
        select = self._select
        if not isinstance(stmt, (Let, Assign)) or not select.varies(stmt.variable):
            changed = stmt.changed(body=self)
            if isinstance(changed, For):
                changed.kind = LoopKind.SERIAL
            return [changed]
        body, name = self._begin([stmt.value]), stmt.variable.name
        values = select(stmt.value, 8)
        if isinstance(stmt, Let):
            held = [Variable(name, value.type) for value in values]
            select.variables[stmt.variable] = [*held]
            return body + [Let(v, value, stmt.mutable) for v, value in zip(held, values, strict=True)]
        targets = [v for v in select.variables[stmt.variable] if isinstance(v, Variable)]
        # Each register is computed from the old values of them all.
        if any(not value.free.isdisjoint(targets[:i]) for i, value in enumerate(values)):
            fresh = [Variable(f"{name}_next", value.type) for value in values]
            body += map(Let, fresh, values, strict=True)
            values = [*fresh]
        return [*body, *map(select.assign, targets, values, strict=True)]

    def _stores(self, run: list[Store]) -> Body:
        body = self._begin([node for store in run for node in (store.offset, store.value)])
        groups: dict[Node, list[Store]] = {}
        for store in run:
            groups.setdefault(store.pointer, []).append(store)
        writes: Body = []
        for group in groups.values():
            for part in self._dense_parts(group):
                writes += self._dense(part) or self._scattered(part)
        return body + writes

    def _dense_parts(self, group: list[Store]) -> list[list[Store]]:
        """Splits stores to one array into those that together fill a range, as the channels of a row do."""
        patterns = {store: self._select.patterns(store.offset) for store in group}
        if any(pattern is None for pattern in patterns.values()):
            return [group]
        offsets = {store: pattern[1] for store, pattern in patterns.items() if pattern}
        ways = max(abs(offsets[group[0]][1] - offsets[group[0]][0]), 1)
        ordered = sorted(group, key=lambda store: offsets[store][0])
        return [ordered[i : i + ways] for i in range(0, len(ordered), ways)]

    def _dense(self, stores: list[Store]) -> Body | None:
        select, element = self._select, stores[0].value.type
        layout = select.arrangement.layout(element.bits)
        picks: dict[int, tuple[int, int]] = {}
        for number, store in enumerate(stores):
            if (pattern := select.patterns(store.offset)) is None:
                return None
            base, offsets = pattern
            for register, held in enumerate(layout):
                picks |= {
                    offsets[lane]: (number * len(layout) + register, slot) for slot, lane in enumerate(held)
                }
        least, most = min(picks), max(picks)
        if not most - least + 1 == len(picks) == len(stores) * select.arrangement.lanes:
            return None
        sources = [register for store in stores for register in select(store.value)]
        pointer, order = base_pointer(stores[0].pointer), [picks[i] for i in sorted(picks)]
        # Where one register holds old values that another's store replaces or needs, all are read first.
        loads = [{n for n in find([source], op.VECTOR_LOAD) if pointer in n.free} for source in sources]
        overwrites = len(set[Node]().union(*loads)) < sum(map(len, loads)) or (
            order != sorted(order) and any(pointer in source.free for source in sources)
        )
        return select.store(Window(stores[0].pointer, base, element, least, most), sources, order, overwrites)

    def _scattered(self, stores: list[Store]) -> Body:
        select = self._select
        loop = LaneLoop(select, scattered("writing", stores[0].pointer))
        values = [
            loop.spilled(store.value) if select.varies(store.value) else store.value for store in stores
        ]
        offsets = loop.scalars([store.offset for store in stores])
        return [
            loop.run([Store(s.pointer, *parts) for s, *parts in zip(stores, offsets, values, strict=True)])
        ]
