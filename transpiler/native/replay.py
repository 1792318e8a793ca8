"""Records a call, so that C can make the next one like it without Python's help. See runtime_c/replay.c."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..emit import runtime
from ..ir.types import F32, F64, I64
from ..program.parameter import MAX_DIMENSIONS, Parameter, ScalarParameter
from . import process
from .jit import Variant, from_cache, package_key
from .process import ffi
from .toolchain import LIBRARY, find_compiler

DIFFERENT = 1
_ARRAY, _INTEGER, _REAL = range(3)
_MOST_ARGUMENTS, _MOST_DIMENSION_BYTES = 32, 1024
_ALIGNED, _WRITEABLE = 0x100, 0x400  # NumPy's flags


class Recording(NamedTuple):
    """`replay(words, id(args))` makes the call. `kept` is all that the words point to."""

    replay: Callable[[Any, int], int]
    words: Any
    variant: Variant
    kept: object


@functools.cache
def _replay() -> Callable[[Any, int], int]:
    compiler = find_compiler()
    replay: Callable[[Any, int], int] = from_cache(
        package_key("replay", compiler.identity),
        lambda work: compiler.build_library(runtime.read(runtime.REPLAY_FILE), (), False, work),
        lambda entry: process.load_for_good(entry / LIBRARY, "int(*)(int64_t *, intptr_t)", "tp_replay"),
    )
    return replay


def _expectation(parameter: Parameter, value: Any, is_output: bool) -> list[int] | None:
    dtype, padding = parameter.dtype, [0] * MAX_DIMENSIONS
    if not isinstance(parameter, ScalarParameter):
        if type(value) is not np.ndarray or not value.size:
            return None
        flags = _ALIGNED | _WRITEABLE * is_output
        shape, strides = ([*part, *padding][:MAX_DIMENSIONS] for part in (value.shape, value.strides))
        return [_ARRAY, id(np.ndarray), 0, 0, 0, id(value.dtype), flags, value.ndim, *shape, *strides]
    if type(value) is float and dtype in (F32, F64):
        return [_REAL, id(float), dtype.bytes, 0, 0, 0, 0, 0, *padding, *padding]
    if type(value) in (int, bool) and not dtype.is_float:
        limits = int(dtype.lo), int(min(dtype.hi, I64.hi))
        return [_INTEGER, id(type(value)), dtype.bytes, *limits, 0, 0, 0, *padding, *padding]
    return None


def record(
    variant: Variant, dimensions: bytes, parameters: Sequence[Parameter], args: Sequence[Any], outputs: int
) -> Recording | None:
    """None unless all the arguments are plain arrays and numbers."""
    if (
        sys.implementation.name != "cpython"
        or len(args) > _MOST_ARGUMENTS
        or len(dimensions) > _MOST_DIMENSION_BYTES
    ):
        return None
    held = ffi.from_buffer(dimensions)
    entry, address = (int(ffi.cast("intptr_t", pointer)) for pointer in (variant.entry, held))
    words = [entry, object.__basicsize__, address, len(dimensions), len(args)]
    for position, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
        if (expected := _expectation(parameter, value, position >= len(args) - outputs)) is None:
            return None
        words += expected
    dtypes = [value.dtype for value in args if type(value) is np.ndarray]
    return Recording(_replay(), ffi.new("int64_t[]", words), variant, (held, dtypes))
