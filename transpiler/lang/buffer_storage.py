"""The NumPy arrays behind Buffers: making them, checking the user's, and converting elements."""

import ctypes
import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..errors import HalideError
from ..ir.types import BF16, BOOL, DType
from .types import FROM_NUMPY, numpy_dtype

Array = np.ndarray[Any, np.dtype[Any]]

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
_ALIGNMENT = 64
# Up to here, aligning costs more time than it saves.
_SMALL_BYTES = 4096
# NumPy asks for huge pages from twice this size, and gets them only for whole, aligned ones.
_HUGE_PAGE = 2 << 20


# Halide raises the built-in exceptions for these mistakes, and programs may catch them.
class BufferIndexError(HalideError, IndexError):
    """A coordinate outside a Buffer."""


class BufferValueError(HalideError, ValueError):
    """The wrong number of coordinates, or an unusable size, order or value."""


class BufferTypeError(HalideError, TypeError):
    """An argument of the wrong kind."""


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise BufferTypeError(f"The {what} must be an integer, not {value!r}.") from None


def integers(values: Any, what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise BufferTypeError(f"The {what} must be a list of integers, not {values!r}.") from None


def check_extents(extents: tuple[int, ...]) -> None:
    """Refuse extents that a dense buffer cannot have, innermost first."""
    if not all(0 <= extent <= INT32_MAX for extent in extents):
        raise BufferValueError(
            f"A Buffer cannot have extents {list(extents)}.", f"keep each between 0 and {INT32_MAX}."
        )
    stride = math.prod(extent or 1 for extent in extents[:-1])
    if stride > INT32_MAX:
        raise BufferValueError(
            f"A Buffer with extents {list(extents)} needs a stride of {stride}, which is beyond int32.",
            "process the data in pieces.",
        )


def allocate_array(dtype: DType, extents: Iterable[SupportsIndex], zeroed: bool = False) -> Array:
    """A dense array whose axes are `extents` reversed; uninitialised unless `zeroed`."""
    sizes = integers(extents, "sizes")
    size = dtype.bytes
    for extent in sizes:
        size *= extent if extent > 0 else 0
    make = np.zeros if zeroed else np.empty
    try:
        if 0 < size <= _SMALL_BYTES:
            return make(sizes[::-1], numpy_dtype(dtype))
        if not 0 < size <= INT32_MAX:
            check_extents(sizes)
        # Empty arrays come this way too, because np.empty would give them strides of 0.
        alignment = _HUGE_PAGE if size >= 2 * _HUGE_PAGE else _ALIGNMENT
        raw = make(size + alignment, np.uint8)
        offset = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % alignment
        return np.ndarray(sizes[::-1], numpy_dtype(dtype), raw, offset)
    except HalideError:
        raise
    except (MemoryError, ValueError) as error:
        raise HalideError(
            f"Cannot allocate {size} bytes for a {dtype} Buffer with extents {list(sizes)}: {error}",
            "check the sizes, or process the data in pieces.",
        ) from None


def is_on_cuda(obj: Any) -> bool:
    """Whether it is another library's array in a GPU's memory."""
    if type(obj) is np.ndarray or not hasattr(obj, "__dlpack_device__") or hasattr(obj, "home"):
        return False
    try:
        return obj.__dlpack_device__()[0] in (DLPACK_CUDA, _DLPACK_MANAGED)
    except BufferError, RuntimeError, TypeError, ValueError:
        return False  # It is then refused as any other array would be.


def foreign_array(obj: Any) -> Array:
    """A plain ndarray over the memory of any object that exports it."""
    kind = type(obj).__name__
    if isinstance(obj, np.ndarray | np.generic):
        # Only subclasses can be masked, and naming np.ma imports it.
        if type(obj) is not np.ndarray and isinstance(obj, np.ma.MaskedArray):
            raise BufferTypeError(
                "A masked array cannot be a Buffer: its mask would be ignored.",
                "pass array.filled(value) or array.data.",
            )
        return np.asarray(obj)
    if getattr(obj, "mode", None) in ("P", "PA") and hasattr(obj, "has_transparency_data"):
        obj = obj.convert("RGBA" if obj.has_transparency_data else "RGB")  # Pillow would give the indices.
    try:
        try:
            return np.asarray(memoryview(obj))
        except TypeError:
            pass
        if hasattr(obj, "__array_interface__") or hasattr(obj, "__array__"):
            return foreign_array(np.asanyarray(obj))
        if hasattr(obj, "__dlpack__"):
            return np.from_dlpack(obj)
    except HalideError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BufferTypeError(f"Cannot view this {kind} as an array: {error}") from error
    raise BufferTypeError(
        f"Expected a Buffer or an array, not a value of type {kind}.",
        "convert it with np.array(values, dtype)." if isinstance(obj, list | tuple) else "",
    )


def check_layout(array: Array) -> tuple[Array, DType]:
    """The array and its type, if `halide_buffer_t` can describe it."""
    dtype = FROM_NUMPY.get(array.dtype)
    if dtype is None:
        if not array.dtype.isnative and array.dtype.newbyteorder("=") in FROM_NUMPY:
            raise BufferTypeError(
                f"The array's byte order ({array.dtype.str}) is not this machine's.",
                "convert it with array.astype(array.dtype.newbyteorder('=')).",
            )
        raise BufferTypeError(
            f"A Buffer cannot hold elements of dtype {array.dtype}.",
            "use bool, an 8- to 64-bit integer, float16, float32 or float64.",
        )
    size = dtype.bytes
    strides = list(array.strides)
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        if extent > INT32_MAX:
            raise BufferValueError(
                f"Axis {axis} of the array has extent {extent}, which is beyond int32.",
                "reshape it to more dimensions, or process it in pieces.",
            )
        if stride % size == 0 and abs(stride) <= INT32_MAX * size:
            continue
        if extent <= 1 or array.size == 0:
            strides[axis] = size  # Never stepped along, so any stride will do.
            continue
        fault = f"not a multiple of the item size, {size}" if stride % size else "beyond int32 in elements"
        raise BufferValueError(
            f"Axis {axis} of the array has a stride of {stride} bytes, which is {fault}.",
            "pass array.copy().",
        )
    if not array.flags.aligned:
        raise BufferValueError(
            f"The array's data is misaligned for {dtype} elements of {size} bytes.", "pass array.copy()."
        )
    return (array if tuple(strides) == array.strides else as_strided(array, strides=strides)), dtype


def encode(dtype: DType, value: object) -> Any:
    """A number as the array stores it. Integers must fit; floats round to nearest."""
    if isinstance(value, np.bool_) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise BufferTypeError(
            f"An element of a {dtype} Buffer must be a number, not {value!r}.",
            "to compute elements from an Expr, define a Func and realize it.",
        )
    if dtype is BOOL:
        return bool(value)
    if not dtype.is_float:
        if not isinstance(value, numbers.Integral) or not dtype.lo <= int(value) <= dtype.hi:
            raise BufferValueError(
                f"A {dtype} Buffer cannot hold {value!r}.", f"use an integer from {dtype.lo} to {dtype.hi}."
            )
        return numpy_dtype(dtype).type(int(value))
    try:
        number = float(value)
    except OverflowError:
        number = -math.inf if value < 0 else math.inf
    with np.errstate(over="ignore", under="ignore"):
        if dtype is not BF16:
            return numpy_dtype(dtype).type(number)
        if abs(number) < 2.0**128:
            # Round once, to 8 bits; going through float32 would round twice.
            unit = 2.0 ** (max(math.frexp(number)[1], -125) - 8)
            number = math.copysign(round(number / unit) * unit, number)
        return np.uint16(int(np.float32(number).view(np.uint32)) >> 16)


def decode(dtype: DType, stored: Any) -> Any:
    """Stored elements as the values that they stand for."""
    if dtype is BF16:
        return (np.asarray(stored, np.uint32) << np.uint32(16)).view(np.float32)
    return stored
