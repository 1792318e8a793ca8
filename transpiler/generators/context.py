"""What a generator is built for."""

from contextvars import ContextVar, Token

from ..errors import HalideError
from ..lang.results import AutoschedulerParams
from ..target import Target


class GeneratorContext:
    """Generators are made, or called, inside `with GeneratorContext(target):`."""

    def __init__(self, target: Target, autoscheduler_params: AutoschedulerParams | None = None) -> None:
        self._target, self._autoscheduler = Target(target), autoscheduler_params or AutoschedulerParams()
        self._tokens: list[Token[GeneratorContext | None]] = []

    def target(self) -> Target:
        """The target that generators are built for."""
        return Target(self._target)

    def autoscheduler_params(self) -> AutoschedulerParams:
        """The autoscheduler that was asked for, if any, and its settings."""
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
    """The context of the innermost `with GeneratorContext(...)`."""
    context = _active.get()
    if context is None:
        raise HalideError(
            "There is no active GeneratorContext.", "do this inside `with hl.GeneratorContext(target):`."
        )
    return context
