"""Calling a pipeline that has kernels, whose buffers may be on either side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir.stmt import ErrorCode
from ..native import gpu
from ..native.gpu import DEVICE_DIRTY, FLAGS, HOST_DIRTY
from ..native.jit import JitPipeline
from ..native.process import ffi
from ..program.parameter import BufferParameter
from .buffer import Buffer
from .mirror import address_of, mirror_on
from .running import Runner, copy_with_strides

_OVERLAP = ErrorCode.constraint_violated


class _Use:
    """One buffer of one call. The C code moves a whole allocation itself, and only if it has to."""

    def __init__(self, buffer: Buffer, device: gpu.Device, is_output: bool, is_alone: bool) -> None:
        self._home, self._is_output = buffer._residence(), is_output
        self.mirror = mirror_on(device, self._home)
        self._is_whole = is_alone and buffer.array is self._home.array
        if self._is_whole:
            self.mirror.load_flags(self._home)
        else:
            self.mirror.push(self._home)
        self.description = (
            self.mirror.whole if self._is_whole else self.mirror.part(buffer._shaped(), buffer.dtype)
        )
        self._flags = self.description.words[FLAGS]

    def finish(self, has_failed: bool) -> None:
        home, mirror, words = self._home, self.mirror, self.description.words
        if has_failed and self._is_output:
            words[FLAGS] = self._flags or HOST_DIRTY
            home.host_dirty |= not self._flags
            if not self._is_whole:
                return
        if self._is_output and not has_failed:
            if words[FLAGS] & HOST_DIRTY and (mirror.is_shared or not self._is_whole):
                mirror.device.call("copy_to_device", words, mirror.device.interface)
            elif words[FLAGS] & DEVICE_DIRTY and home.is_exposed:
                mirror.device.call("copy_to_host", words)
        if self._is_whole:
            mirror.store_flags(home)
        elif self._is_output:
            home.device_dirty |= bool(words[FLAGS] & DEVICE_DIRTY)


def _as_buffer(parameter: BufferParameter, value: Any) -> Buffer:
    try:
        return value if isinstance(value, Buffer) else Buffer(value)
    except HalideError as error:
        raise HalideError(
            f"The buffer for {parameter.name} cannot be used. {error.message}", error.fix
        ) from None


def _span(buffer: Buffer) -> tuple[bool, int, int]:
    """Whether it is another library's device memory, and its first and last byte."""
    array, mirror = buffer._shaped(), buffer.home and buffer.home.mirror
    is_shared = bool(mirror and mirror.is_shared)
    start = mirror.device_address(array) if mirror and is_shared else array.__array_interface__["data"][0]
    reaches = [stride * (extent - 1) for stride, extent in zip(array.strides, array.shape, strict=True)]
    lowest = start + sum(reach for reach in reaches if reach < 0)
    return is_shared, lowest, lowest + (sum(map(abs, reaches)) + array.itemsize) * bool(array.size) - 1


class GpuRunner(Runner):
    def __init__(self, pipeline: JitPipeline) -> None:
        super().__init__(pipeline)
        self._device = gpu.device_of(pipeline.target)

    def _as_buffers(self, buffers: Sequence[Any]) -> list[Buffer]:
        return [_as_buffer(*pair) for pair in zip(self.pipeline.buffers, buffers, strict=True)]

    def _for_query(self, array: np.ndarray[Any, Any] | None) -> Any:
        return ffi.new("uint64_t[]", [0, 0, address_of(super()._for_query(array)), 0])

    def run(self, buffers: Sequence[Any], scalars: bytes) -> None:
        if {*map(type, buffers)} != {Buffer}:
            buffers = self._as_buffers(buffers)
        arrays = [buffer._shaped() for buffer in buffers]
        key = tuple([(a.shape, a.strides, b.dtype, b.mins) for a, b in zip(arrays, buffers, strict=True)])
        variant, dimensions, _ = self._plans.get(key) or self._plan(buffers, key)
        self._require_writable(arrays)
        with gpu.lock:
            homes = [buffer._residence() for buffer in buffers]
            # The C code finds any overlap on the host itself.
            is_shared = any(home.mirror and home.mirror.is_shared for home in homes)
            status = _OVERLAP if is_shared and self._overlapping(buffers) else 0
            if not status:
                uses = [
                    _Use(buffer, self._device, i >= len(self.images), homes.count(homes[i]) == 1)
                    for i, buffer in enumerate(buffers)
                ]
                status = variant.entry([use.description.words for use in uses], dimensions + scalars)
                for use in uses:
                    use.finish(has_failed=status != 0)
            if is_shared:
                self._device.wait()  # The other library cannot be told to wait for our stream.
            if status == _OVERLAP and (overlapping := self._overlapping(buffers)):
                self._run_apart([*buffers], overlapping, scalars)
            elif status:
                raise self.pipeline.error(variant, status)

    def _overlapping(self, buffers: Sequence[Buffer]) -> list[int]:
        """The outputs that share memory with a buffer before them."""
        spans = [*map(_span, buffers)]
        return [
            i
            for i in self._output_positions
            if any(
                kind == spans[i][0] and max(lo, spans[i][1]) <= min(hi, spans[i][2])
                for kind, lo, hi in spans[:i]
            )
        ]

    def _run_apart(self, buffers: list[Buffer], overlapping: list[int], scalars: bytes) -> None:
        """They are computed elsewhere, and copied back."""
        given = {i: buffers[i] for i in overlapping}
        for i, output in given.items():
            buffers[i] = Buffer.wrap(copy_with_strides(output._storage()), output.dtype, output.mins)
        self.run(buffers, scalars)
        for i, output in given.items():
            home = output._residence()
            output._storage()[...] = buffers[i]._storage()
            if home.mirror and home.mirror.is_shared:
                part = home.mirror.part(output._shaped(), output.dtype)
                part.words[FLAGS] = HOST_DIRTY
                self._device.call("copy_to_device", part.words, self._device.interface)
                self._device.wait()
            else:
                home.host_dirty = True
