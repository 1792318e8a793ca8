"""The comments that show each stage's definition and schedule above its loops."""

from ..ir import build, op
from ..ir.printer import expression_text
from ..ir.stmt import Body, Comment, For, Run, Stmt, walk
from ..program.function import Definition, Function
from ..program.wrappers import callee
from .graph import Producer, StageBody

_MOST_NODES = 150
_MOST_INLINED = 12


def definition_text(function: Function, definition: Definition) -> str:
    if function.made_by:
        return f"{function.name} = {function.made_by}"
    values, sign = definition.values, "="
    if len(values) == 1 and values[0].op == op.ADD and values[0].args[0] is function.call(definition.args):
        values, sign = values[0].args[1:], "+="
    site, shown = (
        ", ".join(expression_text(n, _MOST_NODES) for n in nodes) for nodes in (definition.args, values)
    )
    text = f"{function.name}[{site or '()'}] {sign} {shown}"
    if domain := definition.domain:
        for variable, (least, extent) in zip(domain.variables, domain.ranges, strict=True):
            text += f", for {extent!r} values of {variable!r} from {least!r}"
    tests = [expression_text(test, _MOST_NODES) for test in build.conjuncts(definition.predicate)]
    return text + f", where {' and '.join(tests)}" * bool(tests)


def schedule_text(function: Function, stage: int, definition: Definition) -> list[str]:
    """One line, or none if the stage has no directives."""
    directives = [*function.schedule.directives * (stage == 0), *definition.schedule.directives]
    return [".".join((function.stage_name(stage), *directives))] * bool(directives)


class Captions:
    """An inline Func is shown once, with the first stage that it is part of."""

    def __init__(self, producers: list[Producer]) -> None:
        self._shown = {producer.function for producer in producers}
        self._inlined = {producer: self._inlined_in(producer.function) for producer in producers}

    def _inlined_in(self, function: Function) -> list[Function]:
        found = [function]
        for reader in found:
            for source in (callee(source, reader) for source in reader.sources()):
                if isinstance(source, Function) and source not in self._shown and source.stages:
                    self._shown.add(source)
                    found.append(source)
        return found[1 : _MOST_INLINED + 1][::-1]

    def __call__(self, producer: Producer, stage: StageBody) -> tuple[str, ...]:
        function, definition = producer.function, stage.definition
        inlined = self._inlined[producer] if stage.stage == 0 else []
        lines = [definition_text(f, f.stages[0]) for f in inlined] + [definition_text(function, definition)]
        return (*lines, *schedule_text(function, stage.stage, definition))


def _first_owner(stmt: Stmt) -> str | None:
    first = next((s for s in walk([stmt]) if isinstance(s, (Comment, For, Run))), None)
    return first.variable.owner if isinstance(first, For) else None


def with_resumptions(body: Body, stages: tuple[Comment, ...] = ()) -> Body:
    """Names a stage again where its loops go on after those of a Func that it reads.

    `stages` are those whose loops enclose the body.
    """
    result: Body = []
    is_interrupted, own = False, stages
    for stmt in body:
        if isinstance(stmt, Comment) and stmt.func:
            is_interrupted, own = True, (*stages, stmt)
        elif is_interrupted and stages and _first_owner(stmt) == stages[-1].func:
            result.append(Comment(stages[-1].text, func=stages[-1].func))
            is_interrupted, own = False, stages
        is_interrupted |= any(isinstance(s, Comment) and s.func for s in walk([stmt]))
        result.append(stmt.changed(body=lambda inner: with_resumptions(inner, own)))  # noqa: B023
    return result
