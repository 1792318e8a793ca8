"""The generators of this process, by name."""

import re
from collections.abc import Callable as Function
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import HalideError, user_location
from ..lang.running import Callable
from ..target import Target
from .context import GeneratorContext
from .generator import Generator
lazy from .command import run_as_script


class _Entry(NamedTuple):
    cls: type[Generator]
    settings: Mapping[str, Any]  # those that an alias fixes
    file: str


_entries: dict[str, _Entry] = {}


def _register(name: str, entry: _Entry) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise HalideError(f"{name!r:.80} cannot be the name of a generator.", "use letters, digits and _.")
    old, new = _entries.get(name, entry).cls, entry.cls
    # The same class again is a cell or a file that has been run again.
    if (old.__module__, old.__qualname__) != (new.__module__, new.__qualname__):
        raise HalideError(
            f"The generator name {name} is already used by {old.__qualname__}.", "choose another."
        )
    _entries[name] = entry


def generator(name: Any = "") -> Any:
    """Makes a class a Generator, under this name or its own: `@hl.generator(name="blur")`."""

    def decorate(cls: type) -> type[Generator]:
        if not isinstance(cls, type):
            raise HalideError(f"@hl.generator needs a class, not a {type(cls).__name__}.", "put it on one.")
        own_init = cls.__init__  # type: ignore[misc]

        def start(self: Generator, generator_params: Mapping[str, Any] | None = None) -> None:
            Generator.__init__(self, generator_params)
            if own_init is not object.__init__:
                own_init(self)

        body = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__doc__": cls.__doc__}
        made = (
            cls
            if issubclass(cls, Generator)
            else type(cls.__name__, (cls, Generator), body | {"__init__": start})
        )
        _register(
            name if name and not isinstance(name, type) else cls.__name__,
            _Entry(made, {}, user_location().file),
        )
        return made

    return decorate(name) if isinstance(name, type) else decorate


def alias(**aliases: Mapping[str, Any]) -> Function[[type], type]:
    """Above `@hl.generator`, gives it further names, each with its own generator parameters."""

    def decorate(cls: type) -> type:
        if not isinstance(cls, type) or not issubclass(cls, Generator):
            raise HalideError("@hl.alias needs a generator.", "put it above @hl.generator.")
        for name, settings in aliases.items():
            if not isinstance(settings, Mapping):
                raise HalideError(
                    f"The alias {name} needs a dict.", f'write it as in {name}={{"radius": 2}}.'
                )
            _register(name, _Entry(cls, dict(settings), user_location().file))
        return cls

    return decorate


def registered_names() -> list[str]:
    return list(_entries)


def source_of(name: str) -> str:
    """The file that defines the generator."""
    return _entries[name].file if name in _entries else ""


def instantiate(name: str, context: GeneratorContext, settings: Mapping[str, Any]) -> Generator:
    if name not in _entries:
        raise HalideError(
            f"There is no generator named {name}.", f"choose among {', '.join(_entries) or 'none'}."
        )
    with context:
        return _entries[name].cls(generator_params={**_entries[name].settings, **settings})


def create_callable_from_generator(
    target: Target | GeneratorContext | None = None,
    name: str = "",
    generator_params: Mapping[str, Any] | None = None,
    *,
    context: GeneratorContext | None = None,
) -> Callable:
    """Compiles the generator of this name in the JIT."""
    context = context or (
        target if isinstance(target, GeneratorContext) else GeneratorContext(Target(target))
    )
    return instantiate(name, context, generator_params or {}).compile_to_callable()


def main(argv: Sequence[str] | None = None) -> None:
    """Runs Halide's generator command line on the generators that this program has defined."""
    run_as_script(argv)
