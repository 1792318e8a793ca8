"""Each automatic schedule takes the place of the last, as if that had never been applied."""

import contextlib
from collections.abc import Iterator

from ..errors import HalideError
from ..lang.recording import Directive
from ..lang.stage import Stage
from ..lower.inline import realization_order
from ..program import revision
from ..program.directives import StageEditor
from ..program.fingerprint import Fingerprint
from ..program.function import Definition, Function
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from ..program.schedule import AROUND_REDUCTION, OUTERMOST, Level
from ..program.snapshot import (
    AutomaticChange,
    Snapshot,
    has_same_structure,
    is_same_stage,
    restore_stage,
    revert_placement,
)
from ..program.wrappers import Source


def _builds_on_it(name: str) -> HalideError:
    return HalideError(
        f"The automatic schedule cannot be replaced: a later directive on {name} builds on it.",
        "call reset_schedule() first, and give your own directives again.",
    )


def _sources(program: Program) -> list[Source]:
    reached = Fingerprint([program])
    return [*reached.functions, *(p for p in reached.parameters if isinstance(p, BufferParameter))]


def _revert_stage(function: Function, number: int, before: Definition, after: Definition) -> None:
    """The user's later directives are given again, to the loops as they were."""
    stage, name = function.stages[number], function.stage_name(number)
    if is_same_stage(before, after):
        return
    later = stage.schedule.directives[len(after.schedule.directives) :]
    if not has_same_structure(stage, after):
        raise _builds_on_it(name)
    restore_stage(stage, before)
    for directive in later:
        if not isinstance(directive, Directive):  # A stored pipeline has only their text.
            raise _builds_on_it(name)
        try:
            directive.give_to(Stage(StageEditor(function, number, stage)))
        except HalideError:
            raise _builds_on_it(name) from None


def _levels(function: Function) -> list[Level]:
    own = function.schedule
    placed = (own.compute, own.store, own.hoist, *(stage.schedule.fusion for stage in function.stages))
    return [each.level for each in placed if each]


def _exists(level: Level, functions: list[Function]) -> bool:
    if level.function not in functions or level.function is None or level.variable is None:
        return False
    branches = (branch for stage in level.function.stages for branch in stage.branches())
    return level.variable in (OUTERMOST, AROUND_REDUCTION) or any(
        branch.schedule.find(level.variable) is not None for branch in branches
    )


def _revert(program: Program) -> None:
    functions, made = realization_order(program.outputs), set[Function]()
    hosted = {level for f in functions for level in _levels(f) if _exists(level, functions)}
    for function in functions:
        if not (change := function.automatic):
            continue
        if change.before:
            revert_placement(function)
            for number, pair in enumerate(
                zip(change.before.definitions, change.after.definitions, strict=True)
            ):
                _revert_stage(function, number, *pair)
            function.automatic, function.schedule_file = None, ""
        elif function.schedule.directives == change.after.schedule.directives and all(
            map(is_same_stage, function.stages, change.after.definitions, strict=False)
        ):
            made.add(function)
        else:
            raise _builds_on_it(function.name)
    for source in _sources(program):
        source.wrappers = {reader: own for reader, own in source.wrappers.items() if own not in made}
    functions = realization_order(program.outputs)
    for function in functions:
        if any(level in hosted and not _exists(level, functions) for level in _levels(function)):
            raise _builds_on_it(function.name)


@contextlib.contextmanager
def replacing_automatic(program: Program) -> Iterator[None]:
    """Takes the automatic schedule off, and notes the one that the block applies. A failure undoes both."""
    saved = [(f, Snapshot.of(f), f.automatic, f.schedule_file) for f in realization_order(program.outputs)]
    wrappers = {source: dict(source.wrappers) for source in _sources(program)}
    try:
        _revert(program)
        revision.advance()
        before = {function: Snapshot.of(function) for function in realization_order(program.outputs)}
        existing = {*before, *_sources(program)}
        yield
        for function in realization_order(program.outputs):
            if function in before or function not in existing:
                function.automatic = AutomaticChange(before.get(function), Snapshot.of(function))
    except BaseException:
        for function, snapshot, change, text in saved:
            function.schedule, function.automatic, function.schedule_file = snapshot.schedule, change, text
            for stage, old in zip(function.stages, snapshot.definitions, strict=True):
                restore_stage(stage, old)
        for source, own in wrappers.items():
            source.wrappers = own
        revision.advance()
        raise
