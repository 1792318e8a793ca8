"""The arguments of a pipeline. A field with compare=False does not affect the compiled code."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import Location, user_location
from ..ir.node import Node, Variable
from ..ir.types import I32, DType, Number

MAX_DIMENSIONS = 16


@dataclass(eq=False)
class ScalarParameter:
    name: str = field(compare=False)
    dtype: DType
    least: Node | None = None
    most: Node | None = None
    value: Number | None = field(default=None, compare=False)
    estimate: Node | None = field(default=None, compare=False)
    default: Node | None = field(default=None, compare=False)
    location: Location = field(default_factory=user_location, compare=False)
    variable: Variable = field(init=False)

    def __post_init__(self) -> None:
        self.variable = Variable(self.name, self.dtype, source=self)


@dataclass(eq=False)
class Dimension:
    """`constraints` maps one of the three variables to the value that it must have, or to None for any."""

    min: Variable
    extent: Variable
    stride: Variable
    constraints: dict[Variable, Node | None] = field(default_factory=dict)
    estimate: tuple[Node, Node] | None = field(default=None, compare=False)
    location: Location | None = field(default=None, compare=False)


@dataclass(eq=False)
class BufferParameter:
    """An ImageParam, a Buffer that an expression reads (`is_literal`), or one output of a Func."""

    name: str = field(compare=False)
    dtype: DType
    rank: int
    is_literal: bool = False
    host_alignment: int = 0
    trace_loads: bool = False
    wrappers: dict[Any, Any] = field(default_factory=dict)  # as in a Func's schedule
    buffer: Any = field(default=None, compare=False)  # the bound Buffer
    location: Location = field(default_factory=user_location, compare=False)
    dims: list[Dimension] = field(init=False)

    def __post_init__(self) -> None:
        self.dims = [self._dimension(d) for d in range(self.rank)]

    def _dimension(self, d: int) -> Dimension:
        least, extent, stride = (
            Variable(f"{self.name}.{part}.{d}", I32, source=self) for part in ("min", "extent", "stride")
        )
        return Dimension(least, extent, stride)

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.dtype.lo, self.dtype.hi


Parameter = ScalarParameter | BufferParameter


def is_parameter(variable: Variable) -> bool:
    return isinstance(variable.source, Parameter)
