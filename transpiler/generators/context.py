"""What a generator is built for."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar, Token

from ..errors import HalideError
from ..target import Target


class AutoschedulerParams:
    """The name of an autoscheduler, empty for none, and its settings."""

    def __init__(self, name: str = "", extra: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {key: str(value) for key, value in (extra or {}).items()}

    def __repr__(self) -> str:
        return f"<transpiler.AutoschedulerParams {self.name!r} {self.extra}>"


class GeneratorContext:
    """Generators are made, or called, inside `with GeneratorContext(target):`."""

    def __init__(self, target: Target, autoscheduler_params: AutoschedulerParams | None = None) -> None:
        self._target, self._autoscheduler = Target(target), autoscheduler_params or AutoschedulerParams()
        self._tokens: list[Token[GeneratorContext | None]] = []

    def target(self) -> Target:
        return Target(self._target)

    def autoscheduler_params(self) -> AutoschedulerParams:
        return self._autoscheduler

    def __enter__(self) -> GeneratorContext:
        self._tokens.append(_active.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _active.reset(self._tokens.pop())

    def __repr__(self) -> str:
        return f"<transpiler.GeneratorContext target({self._target})>"


_active: ContextVar[GeneratorContext | None] = ContextVar("generator_context", default=None)


def active_generator_context() -> GeneratorContext:
    context = _active.get()
    if context is None:
        raise HalideError(
            "There is no active GeneratorContext.", "do this inside `with hl.GeneratorContext(target):`."
        )
    return context
