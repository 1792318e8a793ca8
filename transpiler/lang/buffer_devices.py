"""The part of `Buffer` that says where its values are, moves them, and lends them to other libraries."""

from typing import Any

from ..errors import HalideError
from ..ir.types import BF16
from ..target import DeviceAPI, Target, TargetArch, get_jit_target_from_environment
from .buffer_shape import BufferShape
from .buffer_storage import DLPACK_CUDA, Array, BufferTypeError, BufferValueError
lazy from ..native import gpu
lazy from .dlpack import cuda, exported
lazy from .mirror import mirror_on


class BufferDevices(BufferShape):
    __slots__ = ()

    def _shaped(self) -> Array:
        """The host's array, whose values may be stale."""
        if self.array is None:
            self._require_defined()
            raise HalideError(f"There is no storage behind {self._label()}.", "call allocate() on it first.")
        return self.array

    def _storage(self) -> Array:
        array = self._shaped()
        if self.home is not None:
            self.home.for_reading(array)
        return array

    def _for_writing(self) -> Array:
        array = self._shaped()
        if not array.flags.writeable:
            raise BufferValueError(
                f"Cannot write to {self._label()}: its memory is read-only.", "write to a copy() of it."
            )
        self._residence().for_writing(self._label())
        return array

    def _lent(self) -> Array:
        """The host's array, for code that may keep it and write to it."""
        return self._residence().lent(self._shaped())

    def _is_lent_from_cuda(self) -> bool:
        home = self.home
        if home is None or home.mirror is None or home.mirror.device.api is not DeviceAPI.CUDA:
            return False
        return home.mirror.is_shared or not home.is_exposed

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._is_lent_from_cuda():
            return DLPACK_CUDA, cuda().number
        return self._shaped().__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        wanted = options.get("dl_device") or self.__dlpack_device__()
        if self._is_lent_from_cuda() and tuple(wanted) == self.__dlpack_device__():
            if options.get("copy"):
                raise BufferError("A Buffer on a GPU is exported without a copy. Copy the result instead.")
            return exported(self._residence(), self._shaped(), self.dtype, options.get("stream"))
        if self.dtype is BF16:
            raise BufferError("A bfloat16 Buffer cannot be exported through DLPack. Cast it to float32.")
        return self._lent().__dlpack__(**options)

    def host_dirty(self) -> bool:
        """Whether the host's copy is marked as changed since the device's was made."""
        return self.is_foreign if self.home is None else self.home.host_dirty

    def set_host_dirty(self, dirty: bool = True) -> None:
        """Marks the host's copy as changed, or not."""
        if dirty:
            self._residence().for_writing(self._label())
        self._residence().host_dirty = bool(dirty)

    def device_dirty(self) -> bool:
        """Whether the device's copy is ahead of the host's. Reading the Buffer brings it back."""
        return self.home is not None and self.home.device_dirty

    def set_device_dirty(self, dirty: bool = True) -> None:
        """Marks the device's copy as changed, or not."""
        self._residence().device_dirty = bool(dirty)

    def has_device_allocation(self) -> bool:
        """Whether it has memory on a GPU."""
        return bool(self.home and self.home.mirror and self.home.mirror.is_allocated)

    def copy_to_host(self) -> int:
        """Brings the host's copy up to date, and returns 0. A failure raises."""
        if self.home is not None:
            self.home.for_reading()
            self.home.device_dirty = False
        return 0

    def _to_device(self, api: DeviceAPI | Target | None, target: Target | None, copies: bool) -> int:
        api, target = (None, api) if isinstance(api, Target) else (api, target)
        if not isinstance(api, DeviceAPI | None) or not isinstance(target, Target | None):
            raise BufferTypeError(f"Expected a DeviceAPI, a Target or both, but got {api or target!r:.60}.")
        if target is None or target.arch is TargetArch.ArchUnknown:
            target = get_jit_target_from_environment()
        home = self._residence()
        self._shaped()
        if api in (DeviceAPI.CUDA, DeviceAPI.OpenCL):
            device = gpu.device(api)
        elif api not in (None, DeviceAPI.Default_GPU):
            raise HalideError(f"A Buffer cannot be put on {api}.", "use DeviceAPI.CUDA or DeviceAPI.OpenCL.")
        else:
            device = (
                home.mirror.device if home.mirror and not target.has_gpu_feature() else gpu.device_of(target)
            )
        mirror_on(device, home).push(home, copies)
        if copies:
            home.is_trusted, home.may_differ = True, False
        return 0

    def copy_to_device(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Brings the GPU's copy up to date, and returns 0. A failure raises.

        Pipelines then use that copy, so call `set_host_dirty` after writing through an older array.
        """
        return self._to_device(device_api, target, copies=True)

    def device_malloc(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """Gives it memory on the GPU without filling that, and returns 0. A failure raises."""
        return self._to_device(device_api, target, copies=False)

    def device_sync(self) -> int:
        """Waits until its GPU has done all that is queued, and returns 0. A failure raises."""
        if self.home and self.home.mirror:
            self.home.mirror.device.wait()
        return 0

    def device_free(self) -> int:
        """Brings the host's copy up to date, gives the device's and all spare memory back, and returns 0."""
        self.copy_to_host()
        if self.home and self.home.mirror:
            device, self.home.mirror = self.home.mirror.device, None
            device.call("device_release", device.interface)
        return 0

    def device_detach_native(self) -> int:
        """The same as `device_free`."""
        return self.device_free()

    def device_deallocate(self) -> None:
        """The same as `device_free`."""
        self.device_free()
