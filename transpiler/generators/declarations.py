"""What a generator declares. An instance has values, Params, ImageParams and Funcs in their places."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..errors import HalideError
from ..ir.types import HANDLE, VALUE_TYPES
from ..lang.spelling import as_list
from ..lang.types import Type, public_type, value_type
from ..program.parameter import MAX_DIMENSIONS

_TYPES = {dtype.name: public_type(dtype) for dtype in (*VALUE_TYPES, HANDLE)}


class ArgInfoDirection(enum.Enum):
    """Whether a generator's argument is an input or an output."""

    Input = 0
    Output = 1


class ArgInfoKind(enum.Enum):
    """Whether a generator's argument is a scalar, a Func or a buffer."""

    Scalar = 0
    Function = 1
    Buffer = 2


@dataclass
class ArgInfo:
    """One input or output of a generator. No types, or -1 dimensions, stand for any."""

    name: str = ""
    dir: ArgInfoDirection = ArgInfoDirection.Input
    kind: ArgInfoKind = ArgInfoKind.Scalar
    types: list[Type] = field(default_factory=list)
    dimensions: int = -1


def parse_type(name: str, value: object) -> Type:
    found = value if isinstance(value, Type) else _TYPES.get(str(value).strip())
    if found is None:
        raise HalideError(
            f"{name} is {value!r:.80}, which is not a type.", f"use one of {', '.join(_TYPES)}."
        )
    return found


def parse_number(name: str, value: object, kind: type[int] | type[float]) -> Any:
    try:
        number = kind(value)  # type: ignore[call-overload, arg-type]
        if not isinstance(value, bool) and (isinstance(value, str) or kind is float or number == value):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise HalideError(
        f"{name} is {value!r:.80}, which is not {'a whole' if kind is int else 'a'} number.", "correct it."
    )


class GeneratorParam:
    """A setting that is fixed when the pipeline is built: a bool, an int, a float, a str or a Type."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def parsed(self, name: str, value: object) -> Any:
        """The value, which may come as text, with the default's type."""
        default = self.value
        if isinstance(default, bool):
            truth = {"true": True, "false": False, "1": True, "0": False}.get(str(value).lower())
            if truth is None:
                raise HalideError(f"{name} is {value!r:.80}, which is not a bool.", "write true or false.")
            return truth
        if isinstance(default, (int, float)):
            return parse_number(name, value, float if isinstance(default, float) else int)
        return parse_type(name, value) if isinstance(default, Type) else value


class Port:
    """An input or an output. NAME.type and NAME.dim give what it leaves as None."""

    direction: ClassVar[ArgInfoDirection]
    kind: ClassVar[ArgInfoKind]

    def __init__(self, types: Type | Sequence[Type] | None, dimensions: int | None) -> None:
        self._types = [] if types is None else [public_type(value_type(each)) for each in as_list(types)]
        self._dimensions = (
            -1 if dimensions is None else parse_number("The number of dimensions", dimensions, int)
        )

    def described(self, name: str, settings: dict[str, Any]) -> ArgInfo:
        """Takes what it uses out of `settings`."""
        info = ArgInfo(name, self.direction, self.kind, self._types, self._dimensions)
        if (given := settings.pop(f"{name}.type", None)) is not None:
            listed = given.split(",") if isinstance(given, str) else as_list(given)
            info.types = [parse_type(f"{name}.type", each) for each in listed]
        if (given := settings.pop(f"{name}.dim", None)) is not None:
            info.dimensions = parse_number(f"{name}.dim", given, int)
        if self._types not in ([], info.types) or self._dimensions not in (-1, info.dimensions):
            raise HalideError(
                f"The generator fixes the type or dimensions of {name}, so they cannot be set otherwise.",
                "declare them as None to leave them open.",
            )
        if not -1 <= info.dimensions <= MAX_DIMENSIONS:
            raise HalideError(f"{name} has {info.dimensions} dimensions.", f"give it 0 to {MAX_DIMENSIONS}.")
        if self.direction is ArgInfoDirection.Input and len(info.types) > 1:
            raise HalideError(f"The input {name} has {len(info.types)} types.", "give it one.")
        return info


class InputBuffer(Port):
    """Is an ImageParam in `generate`."""

    direction, kind = ArgInfoDirection.Input, ArgInfoKind.Buffer

    def __init__(self, type: Type | None, dimensions: int | None) -> None:
        super().__init__(type, dimensions)


class InputScalar(Port):
    """Is a Param in `generate`."""

    direction, kind = ArgInfoDirection.Input, ArgInfoKind.Scalar

    def __init__(self, type: Type | None) -> None:
        super().__init__(type, 0)


class OutputBuffer(Port):
    """Is a Func in `generate`, which must define it."""

    direction, kind = ArgInfoDirection.Output, ArgInfoKind.Buffer


class OutputScalar(OutputBuffer):
    """An output with no dimensions, which is defined as `g.name[()] = value`."""

    def __init__(self, types: Type | Sequence[Type] | None) -> None:
        super().__init__(types, 0)
