"""The geometry of a Buffer: its dimensions, and the views that change them without copying."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy.lib.stride_tricks import as_strided

from ..errors import HalideError
from ..ir.types import DType, dtype
from .buffer_storage import (
    INT32_MAX,
    INT32_MIN,
    Array,
    BufferIndexError,
    BufferTypeError,
    BufferValueError,
    integer,
    integers,
)
from .residence import Residence

_making_residence = threading.Lock()
# The type of `Buffer()`, which no value can have.
UNDEFINED = dtype("handle", 0)


class Dim(NamedTuple):
    min: int
    extent: int
    stride: int


class BufferDimension:
    """One dimension of a Buffer, as it was when `dim()` was called."""

    __slots__ = ("_dim",)

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    def min(self) -> int:
        """The first coordinate."""
        return self._dim.min

    def max(self) -> int:
        """The last coordinate."""
        return self._dim.min + self._dim.extent - 1

    def extent(self) -> int:
        """The number of coordinates."""
        return self._dim.extent

    def stride(self) -> int:
        """The distance between neighbours, in elements."""
        return self._dim.stride

    def __repr__(self) -> str:
        return f"<transpiler.BufferDimension min={self.min()} extent={self.extent()} stride={self.stride()}>"


class BufferShape:
    """The half of `Buffer` that never reads an element."""

    __slots__ = ("_layout", "_name", "array", "dtype", "home", "is_foreign", "mins", "parameter")

    array: Array | None  # Axes are the dimensions reversed. None when there is no storage.
    mins: tuple[int, ...]
    dtype: DType
    parameter: Any  # How pipelines refer to this buffer, once one does.
    _name: str
    home: Residence | None  # None until anything else shares the memory, or a flag is set.
    is_foreign: bool  # Whether the memory came from the user.
    _layout: tuple[tuple[int, int], ...]  # Extents and strides; only valid while `array` is None.

    @classmethod
    def wrap(cls, array: Array | None, dtype: DType, mins: tuple[int, ...], name: str = "") -> Self:
        """A Buffer over an array that is known to be fit. Nothing is checked."""
        self = object.__new__(cls)
        self.array = array
        self.dtype = dtype
        self.mins = mins
        self._name = name
        self.parameter = None
        self.home, self.is_foreign = None, False
        return self

    def _residence(self) -> Residence:
        if self.home is None:
            with _making_residence:
                self.home = self.home or Residence(self.array, self.dtype, self.is_foreign)
        return self.home

    def defined(self) -> bool:
        """False only for `Buffer()`."""
        return self.dtype is not UNDEFINED

    def _require_defined(self) -> None:
        if self.dtype is UNDEFINED:
            raise HalideError(
                "This Buffer is undefined.", "make it with hl.Buffer(array) or hl.Buffer(type, sizes)."
            )

    def _label(self) -> str:
        return f"Buffer {self._name}" if self._name else "the Buffer"

    def _dims(self) -> list[Dim]:
        array = self.array
        if array is None:
            self._require_defined()
            return [Dim(low, *rest) for low, rest in zip(self.mins, self._layout, strict=True)]
        return [
            Dim(low, extent, stride // array.itemsize)
            for low, extent, stride in zip(self.mins, array.shape[::-1], array.strides[::-1], strict=True)
        ]

    def _set_dims(self, dims: Sequence[Dim], skip: dict[int, int] | None = None) -> None:
        """Take a new shape, starting `skip[d]` elements along each old dimension `d`.

        The caller has checked that it stays inside the old one.
        """
        for d, (low, extent, _) in enumerate(dims):
            if low < INT32_MIN or low + extent > INT32_MAX:
                raise BufferValueError(
                    f"Dimension {d} of {self._label()} cannot have min {low} and extent {extent}: "
                    "coordinates must stay within int32."
                )
        array = self.array
        if array is None:
            self._layout = tuple((dim.extent, dim.stride) for dim in dims)
        else:
            if skip:
                array = array[tuple(slice(skip.get(d, 0), None) for d in reversed(range(array.ndim)))]
            shape = [dim.extent for dim in reversed(dims)]
            strides = [dim.stride * array.itemsize for dim in reversed(dims)]
            if (tuple(shape), tuple(strides)) != (array.shape, array.strides):
                try:
                    array = as_strided(array, shape, strides)
                except ValueError as error:
                    raise BufferValueError(f"Cannot reshape {self._label()}: {error}") from None
            self.array = array
        self.mins = tuple(dim.min for dim in dims)

    def _alias(self) -> Self:
        result = self.wrap(self.array, self.dtype, self.mins)
        result.home = self._residence()
        if self.array is None:
            result._layout = self._layout
        return result

    def _dimension(self, dimension: object, extra: int = 0) -> int:
        d, rank = integer(dimension, "dimension"), self.dimensions()
        if not 0 <= d < rank + extra:
            raise BufferIndexError(f"There is no dimension {d}: {self._label()} has {rank} dimensions.")
        return d

    def _leading(self, values: object, what: str) -> tuple[int, ...]:
        """Integers for the first few dimensions."""
        result = integers(values, what)
        if len(result) > self.dimensions():
            raise BufferValueError(
                f"Got {len(result)} {what}, but {self._label()} has {self.dimensions()} dimensions."
            )
        return result

    def dimensions(self) -> int:
        """The number of dimensions."""
        self._require_defined()
        return len(self.mins)

    def dim(self, dimension: int) -> BufferDimension:
        """The min, extent and stride of one dimension."""
        return BufferDimension(self._dims()[self._dimension(dimension)])

    def _extent(self, d: int) -> int:
        if d >= self.dimensions():
            return 1
        return self._layout[d][0] if self.array is None else int(self.array.shape[-1 - d])

    def width(self) -> int:
        """The extent of dimension 0, or 1 if there is none."""
        return self._extent(0)

    def height(self) -> int:
        """The extent of dimension 1, or 1 if there is none."""
        return self._extent(1)

    def channels(self) -> int:
        """The extent of dimension 2, or 1 if there is none."""
        return self._extent(2)

    def left(self) -> int:
        """The first coordinate of dimension 0."""
        return self.mins[0] if self.dimensions() > 0 else 0

    def right(self) -> int:
        """The last coordinate of dimension 0."""
        return self.left() + self.width() - 1

    def top(self) -> int:
        """The first coordinate of dimension 1."""
        return self.mins[1] if self.dimensions() > 1 else 0

    def bottom(self) -> int:
        """The last coordinate of dimension 1."""
        return self.top() + self.height() - 1

    def number_of_elements(self) -> int:
        """The product of the extents."""
        return math.prod(dim.extent for dim in self._dims())

    def size_in_bytes(self) -> int:
        """The span from the lowest element to the highest, gaps included."""
        if self.number_of_elements() == 0:
            return 0
        return (1 + sum(abs(dim.stride) * (dim.extent - 1) for dim in self._dims())) * self.dtype.bytes

    def contains(self, coords: Sequence[int]) -> bool:
        """Whether the point is inside; trailing coordinates may be left out."""
        point = self._leading(coords, "coordinates")
        return all(0 <= at - dim.min < dim.extent for at, dim in zip(point, self._dims(), strict=False))

    def set_min(self, mins: Sequence[int]) -> None:
        """Give the first element these coordinates."""
        dims = self._dims()
        for d, low in enumerate(self._leading(mins, "mins")):
            dims[d] = dims[d]._replace(min=low)
        self._set_dims(dims)

    def translate(
        self,
        dimension: int | Sequence[int] | None = None,
        dx: int | None = None,
        *,
        delta: Sequence[int] | None = None,
    ) -> None:
        """Shift the coordinates, in place: `translate(dimension, dx)` or `translate([dx, dy, ...])`."""
        dims = self._dims()
        if dx is None:
            # Halide ignores offsets beyond the last dimension.
            shifts = dict(enumerate(integers(dimension if delta is None else delta, "offsets")[: len(dims)]))
        else:
            shifts = {self._dimension(dimension): integer(dx, "offset")}
        self._set_dims([dim._replace(min=dim.min + shifts.get(d, 0)) for d, dim in enumerate(dims)])

    def crop(
        self,
        dimension: int | Sequence[tuple[int, int]] | None = None,
        min: int | None = None,
        extent: int | None = None,
        *,
        rect: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        """Shrink in place, keeping coordinates: `crop(d, min, extent)` or `crop([(min, extent), ...])`."""
        dims = self._dims()
        if min is None and extent is None:
            ranges = dict(enumerate(_pairs(dimension if rect is None else rect)))
        else:
            ranges = {self._dimension(dimension): (integer(min, "min"), integer(extent, "extent"))}
        skip = {}
        for d, (low, count) in ranges.items():
            old = dims[self._dimension(d)]
            if count < 0 or low < old.min or low + count > old.min + old.extent:
                raise BufferIndexError(
                    f"Cannot crop dimension {d} of {self._label()} to min {low} and extent {count}: "
                    f"it has min {old.min} and extent {old.extent}.",
                    "crop to a range inside it; a boundary condition can extend an image.",
                )
            dims[d] = Dim(low, count, old.stride)
            skip[d] = low - old.min
        self._set_dims(dims, skip)

    def slice(self, dimension: int, pos: int | None = None) -> None:
        """Drop a dimension in place, keeping the elements at `pos` (by default its min)."""
        dims, d = self._dims(), self._dimension(dimension)
        old = dims.pop(d)
        at = old.min if pos is None else integer(pos, "position")
        if not 0 <= at - old.min < old.extent:
            raise self._outside(d, at)
        self._set_dims(dims, {d: at - old.min})

    def _outside(self, d: int, at: int) -> BufferIndexError:
        return BufferIndexError(
            f"Coordinate {at} is out of bounds in dimension {d} of {self._label()}, "
            f"which has min {self.mins[d]} and extent {self._extent(d)}."
        )

    def embed(self, dimension: int, pos: int = 0) -> None:
        """Insert a dimension of extent 1 at coordinate `pos`, in place."""
        dims = self._dims()
        stride = dims[-1].extent * dims[-1].stride if dims else 1
        new = Dim(integer(pos, "position"), 1, stride if abs(stride) <= INT32_MAX else INT32_MAX)
        dims.insert(self._dimension(dimension, extra=1), new)
        self._set_dims(dims)

    def add_dimension(self) -> None:
        """Append a dimension of extent 1, in place."""
        self.embed(self.dimensions())

    def transpose(
        self,
        d1: int | Sequence[int] | None = None,
        d2: int | None = None,
        *,
        order: Sequence[int] | None = None,
    ) -> None:
        """Swap two dimensions in place or, given a list, move each dimension `i` to place `order[i]`."""
        dims = self._dims()
        if d2 is None:
            places = self._leading(d1 if order is None else order, "places")
            check_permutation(places, len(places), "order")
            moves = dict(enumerate(places))
        else:
            first, second = self._dimension(d1), self._dimension(d2)
            moves = {first: second, second: first}
        self._set_dims([dims[d] for d in sorted(range(len(dims)), key=lambda d: moves.get(d, d))])

    def translated(self, *args: Any, **kwargs: Any) -> Self:
        """A view of the same elements after `translate`."""
        result = self._alias()
        result.translate(*args, **kwargs)
        return result

    def cropped(self, *args: Any, **kwargs: Any) -> Self:
        """A view of the same elements after `crop`."""
        result = self._alias()
        result.crop(*args, **kwargs)
        return result

    def sliced(self, dimension: int, pos: int | None = None) -> Self:
        """A view of the same elements after `slice`."""
        result = self._alias()
        result.slice(dimension, pos)
        return result

    def embedded(self, dimension: int, pos: int = 0) -> Self:
        """A view of the same elements after `embed`."""
        result = self._alias()
        result.embed(dimension, pos)
        return result

    def transposed(self, *args: Any, **kwargs: Any) -> Self:
        """A view of the same elements after `transpose`."""
        result = self._alias()
        result.transpose(*args, **kwargs)
        return result

    def reverse_axes(self) -> Self:
        """A view of the same elements with the dimensions in the opposite order."""
        return self.transposed(range(self.dimensions())[::-1])


def check_permutation(order: tuple[int, ...], count: int, what: str) -> None:
    if sorted(order) != list(range(count)):
        raise BufferValueError(f"The {what} {list(order)} must hold each of {list(range(count))} once.")


def _pairs(rect: Any) -> list[tuple[int, int]]:
    try:
        return [(integer(low, "min"), integer(extent, "extent")) for low, extent in rect]
    except TypeError, ValueError:
        raise BufferTypeError(f"Expected a list of (min, extent) pairs of integers, not {rect!r}.") from None
