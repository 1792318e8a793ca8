"""The several ways in which Halide's overloads let one call be written."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import HalideError


def also_named[**P, T](**aliases: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Accepts further keywords for a function's parameters, given as `alias="parameter"`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **named: P.kwargs) -> T:
            for alias in aliases.keys() & named.keys():
                named[aliases[alias]] = named.pop(alias)
            return function(*args, **named)

        return call

    return decorate


def in_order(user: str, named: dict[str, Any], keywords: str) -> tuple[Any, ...]:
    """Keyword arguments as positional ones, for a call whose overloads differ in length."""
    known = keywords.split()
    if unknown := [name for name in named if name not in known]:
        raise HalideError(f"{user} has no argument {unknown[0]}.", f"use one of {', '.join(known)}.")
    return tuple(named[name] for name in known if name in named)


def as_list(value: Any) -> list[Any]:
    """The items of a list or a tuple, or else the one value."""
    return list(value) if isinstance(value, (list, tuple)) else [value]


def spread(args: Sequence[Any]) -> list[Any]:
    """Items that may be passed one by one or as a list."""
    return as_list(args[0]) if len(args) == 1 else list(args)


def pairs(value: Any, what: str, example: str) -> list[tuple[Any, Any]]:
    if not isinstance(value, (list, tuple)) or any(len(as_list(pair)) != 2 for pair in value):
        raise HalideError(f"{what} must be a list of pairs.", f"write it as in {example}.")
    return [(first, second) for first, second in value]


def member[Enum: enum.Enum](kind: type[Enum], value: object) -> Enum:
    if not isinstance(value, kind):
        raise HalideError(
            f"Expected a {kind.__name__}, but got {value!r:.80}.",
            f"pass one such as hl.{kind.__name__}.{next(iter(kind)).name}, and check the arguments' order.",
        )
    return value
