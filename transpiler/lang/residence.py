"""Which side has the current values of the memory that a Buffer shares with its views.

NumPy cannot be asked whether an array has been written. So while one may reach the host's memory, that is
copied to the device before each use, and back after each change.
"""

import weakref
from typing import Any

import numpy as np

from ..ir.types import DType
from .buffer_storage import Array, BufferValueError
lazy from .mirror import Mirror


class Residence:
    """`is_foreign` memory is the user's. `is_trusted` says that the user has taken charge of its flags."""

    __slots__ = (
        "_views", "array", "device_dirty", "dtype", "host_dirty", "is_foreign", "is_trusted",
        "may_differ", "mirror",
    )  # fmt: skip

    def __init__(self, array: Array | None, dtype: DType, is_foreign: bool) -> None:
        self.array, self.dtype = array, dtype
        self.is_foreign = self.host_dirty = self.may_differ = is_foreign
        self.device_dirty = self.is_trusted = False
        self.mirror: Mirror | None = None
        self._views: list[weakref.ref[Any]] = []

    @property
    def is_exposed(self) -> bool:
        return self.is_foreign or (bool(self._views) and any(view() is not None for view in self._views))

    def for_reading(self, part: Array | None = None) -> None:
        if self.mirror:
            self.mirror.pull(self, part)

    def for_writing(self, label: str) -> None:
        if self.mirror and self.mirror.is_shared:
            raise BufferValueError(
                f"Cannot write to {label} on the host: it shares its GPU memory with another library.",
                "write to that library's array, or to a copy() of the Buffer.",
            )
        self.for_reading()
        self.host_dirty = True

    def lent(self, array: Array) -> Array:
        """A view for others, whose own views all keep it alive."""
        self.for_reading(array)
        view = array.view()
        self._views = [*(old for old in self._views if old() is not None), weakref.ref(view)]
        if self.mirror and self.mirror.is_shared:
            view.flags.writeable = False
        else:
            self.may_differ, self.is_trusted = True, False
        # NumPy skips over an array that is a view's base, but not over a memoryview.
        return np.asarray(view.data)
