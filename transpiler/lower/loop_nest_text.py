"""The text of `print_loop_nest`."""

from collections.abc import Iterator

from ..ir import index
from .fusion import productions
from .nest import Nest
from .scopes import Instance, Realization, Scope


def loop_nest_text(nest: Nest) -> str:
    stored: dict[Scope, list[Realization]] = {}
    for realization in nest.realizations[::-1]:
        if realization.declared_store is not realization.scope:
            stored.setdefault(realization.declared_store, []).append(realization)

    def indented(lines: Iterator[str], by: int = 1) -> Iterator[str]:
        return ("  " * by + line for line in lines)

    def inside(scope: Scope, rest: Iterator[str]) -> Iterator[str]:
        depth = 0
        for name in dict.fromkeys(realization.producer for realization in stored.get(scope, ())):
            yield "  " * depth + f"store {name.name}:"
            depth += 1
        for together, stages in productions(scope):
            for position, realization in enumerate(together):
                yield "  " * (depth + position) + f"produce {realization.producer.name}:"
            for shared, instances in stages:
                yield from indented(loops(instances, shared, 0), depth + len(together))
            for realization in together:
                if realization.users:
                    yield "  " * depth + f"consume {realization.producer.name}:"
                    depth += 1
        yield from indented(rest, depth)

    def loops(instances: list[Instance], shared: int, entered: int) -> Iterator[str]:
        lines = further(instances, shared, entered)
        for instance in instances[::-1]:
            lines = inside(instance.scopes[entered], lines)
        return lines

    def further(instances: list[Instance], shared: int, entered: int) -> Iterator[str]:
        first = instances[0]
        if len(instances) > 1 and entered == shared:
            for instance in instances:
                yield from further([instance], 0, entered)
        elif entered + 1 == len(first.scopes):
            yield f"{first.realization.producer.name}(...) = ..."
        else:
            loop = first.plan.loops[entered]
            lo, hi = first.plan.nominal_range(loop)
            if lo is index.ZERO and len(loop.source.label.split(".")) > 1 and not hi.is_const and loop.most:
                hi = index.number(loop.most - 1)
            if lo is hi:
                yield from loops(instances, shared, entered + 1)
                return
            bounds = f" in [{lo.value}, {hi.value}]" if lo.is_const and hi.is_const else ""
            if loop.source.gpu_level and first.body:
                bounds += f"<{first.body.definition.schedule.device.name}>"
            yield f"{loop.source.kind_name} {'fused.' * (len(instances) > 1)}{loop.source.label}{bounds}:"
            yield from indented(loops(instances, shared, entered + 1))

    return "".join(line + "\n" for line in inside(nest.root, iter(())))
