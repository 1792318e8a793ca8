"""Python values as the C entry point takes them."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir import build
from ..ir.arithmetic import round_to
from ..ir.types import BF16, BOOL, F16, F32, F64, DType, Number
from ..program.parameter import ScalarParameter

Array = np.ndarray[Any, Any]

DIMENSION = struct.Struct("iiiI")  # a halide_dimension_t
_MOST_FIXED_STRIDE = 4
_FORMATS = {BOOL: "?", F16: "e", BF16: "H", F32: "f", F64: "d"}


def scalar_value(parameter: ScalarParameter, value: Any) -> Number:
    """The value as the parameter's type holds it."""
    dtype = parameter.dtype
    if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:
        value = value.item()
    if dtype.is_float and isinstance(value, (int, float)):
        return round_to(dtype, value)
    if not isinstance(value, (int, float)) or not build.represents(dtype, value):
        raise HalideError(
            f"Param {parameter.name} has type {dtype}, which cannot hold {value!r:.80}.",
            "pass a number in that type's range, or declare the Param with another type.",
        )
    return int(value)


def scalar_format(dtype: DType) -> str:
    """The struct format of an eight-byte slot."""
    letter = _FORMATS.get(dtype) or "bhiq"[dtype.bytes.bit_length() - 1]
    return (letter if dtype.signed or dtype in _FORMATS else letter.upper()) + "x" * (8 - dtype.bytes)


def scalar_bits(dtype: DType, value: Number) -> Number:
    return int(np.float32(value).view(np.uint32)) >> 16 if dtype is BF16 else value


def element_strides(array: Array) -> list[int]:
    """In the order of the buffer's dimensions. With a lone element in dimension 0, that counts as dense."""
    strides = [stride // array.itemsize for stride in array.strides[::-1]]
    if strides and (array.shape[-1] <= 1 or array.size == 0):
        strides[0] = 1
    return strides


def fixed_stride(stride: int) -> int | None:
    """Small strides are built into the code, where they allow whole-vector loads."""
    return stride if 0 < abs(stride) <= _MOST_FIXED_STRIDE else None


def pack_dimensions(mins: Sequence[int], extents: Sequence[int], strides: Sequence[int]) -> bytes:
    return b"".join(DIMENSION.pack(*dim, 0) for dim in zip(mins, extents, strides, strict=True))
