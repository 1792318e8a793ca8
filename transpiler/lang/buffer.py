"""`Buffer`: a typed, strided array with its own coordinates, sharing memory with NumPy."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from ..errors import HalideError
from ..ir import types as ir_types
from ..ir.types import DType
from .buffer_devices import BufferDevices
from .buffer_shape import UNDEFINED, BufferDimension, BufferShape, Dim, check_permutation
from .buffer_storage import (
    INT32_MAX,
    Array,
    BufferTypeError,
    BufferValueError,
    allocate_array,
    check_extents,
    check_layout,
    decode,
    encode,
    foreign_array,
    integers,
    is_on_cuda,
)
from .types import FROM_NUMPY, Type, public_type, value_type
lazy from ..imageio import to_pil
lazy from ..notebook.images import buffer_html
lazy from .calls import call_buffer
lazy from .dlpack import imported

__all__ = ["Buffer", "BufferDimension", "allocate_array", "checked_array"]

_INTEGER = (int, np.integer)
_serial = itertools.count()


def checked_array(obj: Any) -> tuple[Array, DType]:
    """View a Buffer, an array or any object that exports its memory as an array that C can address."""
    if type(obj) is np.ndarray:
        dtype = FROM_NUMPY.get(obj.dtype)
        if dtype is not None and 0 < obj.size <= INT32_MAX and obj.flags.aligned:
            size = dtype.bytes
            for stride in obj.strides:
                if stride % size or abs(stride) > INT32_MAX:
                    break
            else:
                return obj, dtype
    elif isinstance(obj, Buffer):
        return obj._storage(), obj.dtype
    elif is_on_cuda(obj):
        raise BufferTypeError(
            f"This {type(obj).__name__} is in a GPU's memory.",
            "schedule the pipeline for a CUDA target, or copy it to the host.",
        )
    return check_layout(foreign_array(obj))


class Buffer(BufferDevices):
    """An array with a min, an extent and a stride in each dimension.

    `Buffer(array, name="", reverse_axes=True)` shares the array's memory, and `buf[x, y]` is `array[y, x]`.
    `Buffer(type, sizes[, storage_order], name="")` allocates zeros. `Buffer()` is undefined.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.parameter = None
        self.home, self.is_foreign = None, False
        if not kwargs and len(args) == 1 and type(args[0]) is np.ndarray:
            self._share(args[0])
            return
        try:
            if "type" in kwargs or (args and isinstance(args[0], Type)):
                if len(args) == 3 and isinstance(args[2], str):
                    args = (*args[:2], None, args[2])
                self._create(*args, **kwargs)
            elif args or kwargs:
                self._share(*args, **kwargs)
            else:
                self.array, self.dtype, self.mins, self._layout = None, UNDEFINED, (), ()
                self._name = ""
        except HalideError:
            raise
        except TypeError as error:
            raise BufferTypeError(
                "These arguments fit no form of Buffer().",
                "write Buffer(array, name, reverse_axes) or Buffer(type, sizes, storage_order, name).",
            ) from error

    def _share(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None:
        if isinstance(buffer, Buffer):
            array, self.dtype, self.home = buffer._shaped(), buffer.dtype, buffer._residence()
        elif is_on_cuda(buffer):
            self.home = home = imported(buffer)
            assert home.array is not None
            array, self.dtype = home.array, home.dtype
        else:
            (array, self.dtype), self.is_foreign = checked_array(buffer), True
        # A view of our own, since the user can reshape theirs in place.
        self.array = (array if self.home else array.view()) if reverse_axes else array.T
        self.mins = (0,) * array.ndim
        self._name = name if type(name) is str else _checked_name(name)

    def _create(
        self, type: Type, sizes: Sequence[int], storage_order: Sequence[int] | None = None, name: str = ""
    ) -> None:
        self.dtype = value_type(type)
        self._name = _checked_name(name)
        extents = integers(sizes, "sizes")
        self.mins = (0,) * len(extents)
        if storage_order is None:
            self.array = allocate_array(self.dtype, extents, zeroed=True)
        else:
            order = integers(storage_order, "storage order")
            check_permutation(order, len(extents), "storage order")
            self.array = _zeros(self.dtype, extents, order)

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        """A Buffer with no dimensions and one element, `buf[()]`."""
        return Buffer(type, [], name=name)

    @staticmethod
    def make_interleaved(type: Type, width: int, height: int, channels: int, name: str = "") -> Buffer:
        """A Buffer indexed `[x, y, c]` whose channels are adjacent in memory."""
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        """Zeros with the type, mins, extents and storage order of `src`."""
        result = _checked_buffer(src)._alias()
        result.set_name(name)
        result.allocate()
        return result

    @staticmethod
    def make_bounds_query(type: Type, sizes: Sequence[int], name: str = "") -> Buffer:
        """A Buffer with a shape but no storage."""
        extents = integers(sizes, "sizes")
        check_extents(extents)
        result = Buffer.wrap(None, value_type(type), (), _checked_name(name))
        dims, stride = [], 1
        for extent in extents:
            dims.append(Dim(0, extent, stride))
            stride *= extent
        result._set_dims(dims)
        return result

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        if not self._name:
            self._name = f"b{next(_serial)}"
        return self._name

    def set_name(self, name: str) -> None:
        """Rename the Buffer."""
        self._name = _checked_name(name)

    def type(self) -> Type:
        """The type of the elements."""
        self._require_defined()
        return public_type(self.dtype)

    def same_as(self, other: Buffer) -> bool:
        """Whether the two are one Buffer; a view of the same memory is not."""
        return _checked_buffer(other) is self or not (self.defined() or other.defined())

    def allocate(self) -> None:
        """Replace the storage with dense zeros of the same shape and storage order."""
        dims = self._dims()
        order = list(range(len(dims)))
        if all(dim.stride for dim in dims):  # A broadcast has no order worth keeping.
            order.sort(key=lambda d: abs(dims[d].stride))
        self.array = _zeros(self.dtype, [dim.extent for dim in dims], order)
        self.home, self.is_foreign = None, False

    def deallocate(self) -> None:
        """Let go of the storage and keep the shape. Other views of it stay valid."""
        dims = self._dims()
        self.array = None
        self._set_dims(dims)
        self.home, self.is_foreign = None, False

    def copy(self) -> Buffer:
        """A dense copy with the same coordinates and storage order."""
        source = self._storage()
        result = Buffer.make_with_shape_of(self)
        result._for_writing()[...] = source
        return result

    def copy_from(self, other: Buffer) -> None:
        """Copy the elements at the coordinates that both Buffers have."""
        _checked_buffer(other)._storage()
        self._for_writing()
        if other.dtype is not self.dtype or len(other.mins) != len(self.mins):
            raise BufferValueError(
                f"Cannot copy a {len(other.mins)}-dimensional {other.dtype} Buffer "
                f"into a {len(self.mins)}-dimensional {self.dtype} one.",
                "give both the same type and number of dimensions.",
            )
        shared = []
        for mine, theirs in zip(self._dims(), other._dims(), strict=True):
            low = max(mine.min, theirs.min)
            shared.append((low, min(mine.min + mine.extent, theirs.min + theirs.extent) - low))
        if all(extent > 0 for _, extent in shared):
            self.cropped(shared)._storage()[...] = other.cropped(shared)._storage()

    def fill(self, value: float) -> None:
        """Set every element."""
        self._for_writing()[...] = encode(self.dtype, value)

    def all_equal(self, value: float) -> bool:
        """Whether every element equals the value, once that is converted to the Buffer's type."""
        elements = decode(self.dtype, self._storage())
        return bool(np.all(elements == decode(self.dtype, encode(self.dtype, value))))

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Call `f([x, y, ...])` at every coordinate, the first dimension varying fastest."""
        for point in itertools.product(*(range(d.min, d.min + d.extent) for d in reversed(self._dims()))):
            f(list(point[::-1]))

    def _index(self, coords: Sequence[Any]) -> tuple[int, ...]:
        shape, mins = self._shaped().shape, self.mins
        if len(coords) != len(mins):
            raise BufferValueError(
                f"Got {len(coords)} coordinates, but {self._label()} has {len(mins)} dimensions."
            )
        index = []
        for d, at in enumerate(coords):
            offset = int(at) - mins[d]
            if not 0 <= offset < shape[-1 - d]:
                raise self._outside(d, at)
            index.append(offset)
        return tuple(index[::-1])

    def __getitem__(self, key: Any) -> Any:
        """An element as a Python number or, with any Var or Expr among the coordinates, an Expr."""
        coords = key if isinstance(key, tuple | list) else (key,)
        for at in coords:
            if not isinstance(at, _INTEGER):
                return call_buffer(self, key)
        array, at = self._shaped(), self._index(coords)
        if self.home is not None and self.home.mirror:
            element: Any = (*at, ...)
            self.home.for_reading(array[element])
        return decode(self.dtype, array[at]).item()

    def __setitem__(self, key: int | Sequence[int], value: float) -> None:
        coords = key if isinstance(key, tuple | list) else (key,)
        if not all(isinstance(at, _INTEGER) for at in coords):
            raise BufferTypeError(
                f"An element of a Buffer is set at integer coordinates, not at {key!r}.",
                "to set many, define a Func and realize it into the Buffer, or assign to np.asarray(buffer).",
            )
        self._for_writing()[self._index(coords)] = encode(self.dtype, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if dtype is None or self._shaped().dtype == dtype:
            return self._storage().copy() if copy else self._lent()
        if copy is False:
            raise BufferValueError(f"Cannot view a {self.dtype} Buffer as {np.dtype(dtype)} without a copy.")
        converted: Array = np.asarray(decode(self.dtype, self._storage())).astype(dtype)
        return converted

    def __buffer__(self, flags: int, /) -> memoryview:
        return self._lent().data

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # Whoever takes this holds the Buffer, and not the view, so there is no telling when it is done.
        view, home = self._lent(), self._residence()
        home.is_foreign |= view.flags.writeable
        return view.__array_interface__

    def tobytes(self) -> bytes:
        """The elements, with the first dimension varying fastest."""
        return self._storage().tobytes()

    def to_pil(self) -> Any:
        """A Pillow image of a gray, planar or interleaved Buffer."""
        return to_pil(self)

    def _repr_html_(self) -> str | None:
        return None if self.array is None else buffer_html(self)

    def _stored(self) -> tuple[dict[str, Any], Array]:
        """A description in plain data, and the elements in the order that they have in memory."""
        array = self._lent()  # A pickle may leave it out of band, where the other Buffer shares it.
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        description = {"name": self._name, "type": (self.dtype.kind, self.dtype.bits), "mins": self.mins}
        return description | {"order": order}, np.asarray(array.transpose(order), order="C")

    @staticmethod
    def _restored(description: dict[str, Any], array: Array) -> Buffer:
        array = array.transpose([*np.argsort(description["order"])])
        result = Buffer.wrap(
            array, ir_types.dtype(*description["type"]), (0,) * array.ndim, description["name"]
        )
        result.set_min(description["mins"])
        result.is_foreign = True
        return result

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return super().__reduce_ex__(protocol) if self.array is None else (Buffer._restored, self._stored())

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # Pipelines must see a copy as another buffer.
        state = {slot: getattr(self, slot) for slot in BufferShape.__slots__ if hasattr(self, slot)}
        return None, state | {"parameter": None, "home": None}

    def __copy__(self) -> Buffer:
        return self._alias()

    def __repr__(self) -> str:
        if not self.defined():
            return "<undefined transpiler.Buffer>"
        shape = ",".join(f"[{dim.min},{dim.extent},{dim.stride}]" for dim in self._dims())
        return f"<transpiler.Buffer of type {self.dtype} shape:[{shape}]>"


def _zeros(dtype: DType, extents: Sequence[int], order: Sequence[int]) -> Array:
    """`order` lists the dimensions from the innermost in memory to the outermost."""
    stored = allocate_array(dtype, [extents[d] for d in order], zeroed=True)
    return stored.T.transpose([order.index(d) for d in range(len(order))]).T


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise BufferTypeError(f"The name of a Buffer must be a string, not {name!r}.")
    return name


def _checked_buffer(given: object) -> Buffer:
    if not isinstance(given, Buffer):
        raise BufferTypeError(
            f"Expected a Buffer, not a value of type {type(given).__name__}.",
            "wrap an array as hl.Buffer(array).",
        )
    return given
