"""Keeps each directive as the user wrote it, to be shown in the emitted C."""

import enum
import functools
from collections.abc import Callable
from typing import Any

from .expr import Operators

Log = Callable[[Any], list[str]]


class Directive(str):
    """Its text, with the call itself, which is made again when an automatic schedule is replaced."""

    call: tuple[str, tuple[Any, ...], dict[str, Any]]

    def give_to(self, subject: Any) -> None:
        method, args, named = self.call
        getattr(subject, method)(*args, **named)


def _spelled(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if callable(name := getattr(value, "name", None)):
        return str(name()).replace("$", ".")
    if level := getattr(value, "level", None):
        return (
            f"{level.function}, {level.variable!r}"
            if level.function
            else "root"
            if level.is_root
            else "inline"
        )
    if isinstance(value, Operators):
        return repr(value._node()) if getattr(value, "defined", lambda: True)() else "Expr()"
    return str(value) if isinstance(value, (int, float, str)) or hasattr(value, "item") else "..."


def _recorded(method: Callable[..., Any], log: Log) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Any, *args: Any, **named: Any) -> Any:
        before = len(log(self))
        result = method(self, *args, **named)
        written = [*map(_spelled, args), *(f"{key}={_spelled(value)}" for key, value in named.items())]
        directive = Directive(f"{method.__name__}({', '.join(written)})")
        directive.call = method.__name__, args, named
        # This replaces what it logged by way of other directives.
        log(self)[before:] = [directive]
        return result

    return call


def records[Class: type](methods: str, log: Log) -> Callable[[Class], Class]:
    """Has these methods of a class add themselves to the list that `log` gives for the object."""

    def decorate(cls: Class) -> Class:
        for name in methods.split():
            setattr(cls, name, _recorded(getattr(cls, name), log))
        return cls

    return decorate
