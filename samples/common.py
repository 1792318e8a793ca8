"""Type names and layout helpers that the samples share.

Each builder takes the language module as `hl`, so one source runs on `transpiler` and on `halide`.
"""

from types import ModuleType
from typing import Any, TypeAlias

Language: TypeAlias = ModuleType

# These come from whichever module `hl` is, so the names document rather than check.
Expr: TypeAlias = Any
Func: TypeAlias = Any
Target: TypeAlias = Any

# The output, and the ImageParams and Params in calling order.
Built: TypeAlias = tuple[Func, list[Any]]


def declare_interleaved(buffer: Any, channels: int) -> None:
    """Promise that a [c, x, y] buffer's pixels are packed, so a row loads as dense vectors."""
    buffer.dim(0).set_bounds(0, channels).set_stride(1)
    buffer.dim(1).set_stride(channels)
