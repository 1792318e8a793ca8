"""What an automatic schedule changed in a Func, so that the next one can take its place."""

from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any

from .schedule import FunctionSchedule
lazy from .function import Definition, Function

_LOGS = ("directives", "trace_tags")


@dataclass(eq=False)
class Snapshot:
    """A Func's schedule, and its definitions too, since `rfactor` changes those."""

    schedule: FunctionSchedule
    definitions: list[Definition]

    @staticmethod
    def of(function: Function) -> Snapshot:
        own = function.schedule
        logs = {name: copy(getattr(own, name)) for name in _LOGS}
        return Snapshot(
            replace(own, dims=[*map(copy, own.dims)], **logs), [stage.copied() for stage in function.stages]
        )


@dataclass(eq=False)
class AutomaticChange:
    """`before` is None for a Func that the schedule made."""

    before: Snapshot | None
    after: Snapshot


def _loops(definition: Definition) -> tuple[Any, ...]:
    schedule = definition.schedule
    return schedule.loops, schedule.directives


def _structure(definition: Definition) -> tuple[Any, ...]:
    branches = [
        (s.condition, _structure(s.definition), _loops(s.definition)) for s in definition.specializations
    ]
    return definition.values, definition.domain, branches, definition.otherwise_fail


def has_same_structure(a: Definition, b: Definition) -> bool:
    """Whether they differ at most by directives on their own loops."""
    return _structure(a) == _structure(b)


def is_same_stage(a: Definition, b: Definition) -> bool:
    return has_same_structure(a, b) and _loops(a) == _loops(b)


def restore_stage(stage: Definition, saved: Definition) -> None:
    """In place, since the user may hold a Stage for it."""
    if not is_same_stage(stage, saved):
        vars(stage).update(vars(saved.copied()))


def _revert_fields(now: Any, before: Any, after: Any) -> None:
    for name in (field.name for field in fields(now)):
        own, old, new = (getattr(each, name) for each in (now, before, after))
        if name == "dims":
            for versions in zip(own, old, new, strict=True):
                _revert_fields(*versions)
        elif name in _LOGS:
            setattr(now, name, old + own[len(new) :])
        elif own == new:
            setattr(now, name, old)


def revert_placement(function: Function) -> None:
    """Undoes the automatic schedule's directives on the Func as a whole, bar those overridden since."""
    if (change := function.automatic) and change.before:
        _revert_fields(function.schedule, change.before.schedule, change.after.schedule)


def revert_factoring(function: Function) -> None:
    """Undoes the automatic schedule's `rfactor`s, unless the user has factored the result."""
    if (change := function.automatic) and change.before:
        for stage, old, new in zip(
            function.stages, change.before.definitions, change.after.definitions, strict=False
        ):
            if stage.values == new.values:
                restore_stage(stage, old)
