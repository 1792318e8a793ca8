"""The device's copy of a Buffer's memory."""

import weakref
from typing import Any

from ..ir.types import DType, type_code
from ..native import gpu
from ..native.arguments import element_strides, pack_dimensions
from ..native.gpu import DEVICE, DEVICE_DIRTY, FLAGS, HOST_DIRTY, INTERFACE, Device
from ..native.process import ffi
from .buffer_storage import Array
from .residence import Residence


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


class Description:
    """`words` are a halide_buffer_t for the array."""

    def __init__(self, array: Array, dtype: DType) -> None:
        self.host: int = array.__array_interface__["data"][0]
        self._dims = ffi.from_buffer(
            pack_dimensions((0,) * array.ndim, array.shape[::-1], element_strides(array))
        )
        kind = type_code(dtype) | dtype.bits << 8 | 1 << 16 | array.ndim << 32
        self.words = ffi.new("uint64_t[]", [0, 0, self.host, 0, kind, address_of(self._dims), 0])
        self.memory: Any = None  # the tp_memory of a part


def _free(device: Device, whole: Description, users: list[Any]) -> None:
    if users:
        device.wait()  # The other library's kernels may still be reading it.
    device.call("device_free", whole.words)


class Mirror:
    """It has no memory until it is first used. `owner` is another library's array, whose memory it takes."""

    def __init__(self, device: Device, home: Residence, owner: object = None) -> None:
        assert home.array is not None
        self.device, self.whole = device, Description(home.array, home.dtype)
        self._owner, self._users = owner, list[weakref.ref[Any]]()
        weakref.finalize(self, _free, device, self.whole, self._users).atexit = False

    @property
    def is_allocated(self) -> bool:
        return bool(self.whole.words[DEVICE])

    @property
    def is_shared(self) -> bool:
        """Whether another library may change the device's copy at any time."""
        return self._owner is not None or (
            bool(self._users) and any(user() is not None for user in self._users)
        )

    def add_user(self, user: object) -> None:
        self._users[:] = [*(old for old in self._users if old() is not None), weakref.ref(user)]

    def load_flags(self, home: Residence) -> None:
        """Has the description say which side is ahead."""
        if self._users or self._owner is not None:
            self.device.wait()
            home.device_dirty = True
            if not self.is_shared:
                self._users.clear()
        is_behind = home.host_dirty or home.may_differ or not self.is_allocated
        self.whole.words[FLAGS] = (
            DEVICE_DIRTY if home.device_dirty and self.is_allocated else HOST_DIRTY * is_behind
        )

    def store_flags(self, home: Residence) -> None:
        flags = self.whole.words[FLAGS]
        home.host_dirty, home.device_dirty = bool(flags & HOST_DIRTY), bool(flags & DEVICE_DIRTY)
        home.may_differ = home.is_exposed and not home.is_trusted

    def pull(self, home: Residence, part: Array | None) -> None:
        """What is shared is copied at every read, and so only as much as is wanted."""
        if not (home.device_dirty or self._users or self._owner is not None):
            return
        with gpu.lock:
            self.load_flags(home)
            if part is not None and part is not home.array and self.is_shared:
                described = self.part(part, home.dtype)
                self.device.call("copy_to_host", described.words)
            else:
                self.device.call("copy_to_host", self.whole.words)
            self.store_flags(home)

    def push(self, home: Residence, copies: bool = True) -> None:
        with gpu.lock:
            self.load_flags(home)
            self.device.call(
                "copy_to_device" if copies else "device_malloc", self.whole.words, self.device.interface
            )
            self.store_flags(home)

    def _memory(self) -> Any:
        return ffi.cast("uint64_t *", self.whole.words[DEVICE])

    def device_address(self, array: Array) -> int:
        """Of the first element of a view of the host's array."""
        memory = self._memory()
        return int(memory[0] + memory[1] + array.__array_interface__["data"][0] - self.whole.host)

    def part(self, array: Array, dtype: DType) -> Description:
        """For a view of the host's array. The whole is on the device."""
        part, memory = Description(array, dtype), self._memory()
        part.memory = ffi.new(
            "uint64_t[]", [memory[0], memory[1] + part.host - self.whole.host, memory[2], 1, 0]
        )
        part.words[DEVICE], part.words[INTERFACE] = address_of(part.memory), self.whole.words[INTERFACE]
        part.words[FLAGS] = self.whole.words[FLAGS]
        return part


def mirror_on(device: Device, home: Residence) -> Mirror:
    if home.mirror is None or home.mirror.device is not device:
        if home.mirror:
            home.for_writing("the Buffer, to move it to another GPU API,")
        home.mirror, home.device_dirty = Mirror(device, home), False
    return home.mirror
