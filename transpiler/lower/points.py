"""What a stage does at one point: its effects, then its stores."""

from collections.abc import Callable

from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.stmt import (
    AtomicAdd,
    Body,
    Exclusive,
    Let,
    LoopKind,
    Store,
    rewrite,
    when,
)
from ..ir.traverse import Rewriter, find
from ..ir.types import BOOL
from ..program.directives import StageEditor
from .effects import effect_statements
from .graph import Source, Write
from .layout import Layout
from .scopes import Instance
from .tracing import Tracer


def flattener(
    layouts: Callable[[Source], list[Layout]], values: dict[Variable, Node] | None = None
) -> Rewriter:
    """Rewrites reads of Funcs and inputs as loads."""

    def flatten(node: Node) -> Node:
        if node.op == op.CALL:
            layout: Layout = layouts(node.value[0])[node.value[1]]
            return layout.load(node.args)
        return node.args[0] if node.op == op.PROMISE else node

    return Rewriter(flatten, values)


class Points:
    def __init__(self, tracer: Tracer, observed: bool) -> None:
        self._tracer, self._observed = tracer, observed

    def body(self, instance: Instance, trace_stores: bool) -> Body:
        stage, realization = instance.body, instance.realization
        assert stage is not None
        flat, producer = flattener(instance.layouts, instance.plan.values), realization.producer
        body: Body = []
        for source, calls in stage.reads.items():
            for call in calls if self._tracer.traces(source, "loads") else ():
                body += self._tracer.access(
                    "Load", source.name, call.value[1], [[*map(flat, call.args)]], [flat(call)]
                )
        for effect in stage.effects:
            body += rewrite(effect_statements(effect, producer.name, stage.definition.location), flat)
        writes = [
            Write(tuple(map(flat, w.site)), w.element, flat(w.value), flat(w.condition)) for w in stage.writes
        ]
        condition = flat(stage.data_condition)
        if stage.stage and stage.lane_variables and not self._observed and self._may_blend(instance):
            # Writing the old value back lets a vector go on where only some lanes are updated.
            for write in writes:
                old = realization.layouts[write.element].load(write.site)
                write.value = build.select(build.all_of((condition, write.condition)), write.value, old)
                write.condition = build.TRUE
            condition = build.TRUE
        traced = trace_stores and self._tracer.traces(producer, "stores")
        body += self._stores(instance, writes, traced)
        return when(condition, body)

    def _may_blend(self, instance: Instance) -> bool:
        stage = instance.body
        # A promise may keep an access in bounds only where the condition holds.
        if stage is None or stage.effects or find(stage.expressions(), op.EXTERN, op.PROMISE):
            return False
        return not self._is_contended(instance) and not stage.definition.schedule.allow_races

    def _stores(self, instance: Instance, writes: list[Write], traced: bool) -> Body:
        stage, realization = instance.body, instance.realization
        assert stage is not None
        layouts, name = realization.layouts, realization.producer.name
        pointers = {layout.pointer for layout in layouts}
        contended = self._is_contended(instance)
        if contended and len(writes) == 1 and not traced and (added := _increment(writes[0], layouts[0])):
            return when(
                writes[0].condition, [AtomicAdd(layouts[0].pointer, layouts[0].offset(writes[0].site), added)]
            )
        body: Body = []
        saved: dict[Node, Node] = {}

        def held(node: Node, hint: str) -> Node:
            """All of a point's values are read before any is stored."""
            if (len(writes) > 1 or traced) and not pointers.isdisjoint(node.free) and node not in saved:
                saved[node] = variable = Variable(f"{name}_{hint}", node.type, (node.lo, node.hi))
                body.append(Let(variable, node))
            return saved.get(node, node)

        stores: Body = []
        for write in writes:
            layout, site = layouts[write.element], [held(x, "at") for x in write.site]
            store: Body = [
                Store(layout.pointer, layout.offset(site), held(layout.encode(write.value), "new"))
            ]
            if traced:
                store += self._tracer.access("Store", name, write.element, [site], [layout.load(site)])
            stores += when(held(write.condition, "defined"), store)
        return [Exclusive(body + stores)] if contended else body + stores

    @staticmethod
    def _is_contended(instance: Instance) -> bool:
        stage = instance.body
        if stage is None or not stage.definition.schedule.atomic:
            return False
        editor = StageEditor(instance.realization.producer.function, stage.stage, stage.definition)
        loops = [loop.source for loop in instance.plan.loops]
        return any(loop.kind is LoopKind.PARALLEL and editor.is_ordered(loop.axis) for loop in loops)


def _increment(write: Write, layout: Layout) -> Node | None:
    """What is added to the element, if the write does nothing else."""
    value, old = write.value, layout.load(write.site)
    if value.op != op.ADD or old not in value.args or value.type is BOOL or old.op != op.LOAD:
        return None
    added = value.args[value.args[0] is old]
    return (
        None
        if layout.pointer in added.free
        or any(find([x], op.LOAD) and layout.pointer in x.free for x in write.site)
        else added
    )
