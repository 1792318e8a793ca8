"""CUDA memory to and from other libraries.

NumPy makes and reads the capsules. It is told that they are the host's, and never reads an element of one.
"""

import ctypes
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir.types import BF16, DType
from ..native import gpu
from ..target import DeviceAPI
from .buffer_storage import DLPACK_CUDA, Array, BufferTypeError, allocate_array, check_layout
from .mirror import Mirror
from .residence import Residence

_HOST, _UINT, _BFLOAT = 1, 1, 4
_DEFAULT_STREAM = 1  # where our kernels run
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        *(("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32)),
        *(("rank", ctypes.c_int32), ("type_code", ctypes.c_uint8)),
    )


def _tensor_in(capsule: object) -> _Tensor:
    return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def cuda() -> gpu.Cuda:
    device = gpu.device(DeviceAPI.CUDA)
    assert isinstance(device, gpu.Cuda)
    return device


class _Borrowed:
    """Keeps another library's memory alive. `layout` is an array that must not be read."""

    def __init__(self, source: Any) -> None:
        self._capsule = source.__dlpack__(stream=_DEFAULT_STREAM)
        tensor = _tensor_in(self._capsule)
        self.number, self.is_bfloat = tensor.device_id, tensor.type_code == _BFLOAT
        tensor.device_type, tensor.device_id = _HOST, 0
        tensor.type_code = _UINT if self.is_bfloat else tensor.type_code
        self.layout: Array = np.from_dlpack(self)

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST, 0


def imported(source: Any) -> Residence:
    """Its host memory takes up no pages unless it is read."""
    device = cuda()
    try:
        borrowed = _Borrowed(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BufferTypeError(f"Cannot take this {type(source).__name__} through DLPack: {error}") from error
    if borrowed.number != device.number:
        raise HalideError(
            f"The array is on CUDA device {borrowed.number}, and pipelines run on device {device.number}.",
            f"move it, or set HL_GPU_DEVICE={borrowed.number} before the first use.",
        )
    borrowed.layout, dtype = check_layout(borrowed.layout)
    shape, strides = borrowed.layout.shape, borrowed.layout.strides
    reaches = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
    before, count = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) // dtype.bytes + 1
    memory = allocate_array(dtype, [1024, -(-count // 1024)])
    home = Residence(
        np.ndarray(shape, memory.dtype, memory, before, strides), BF16 if borrowed.is_bfloat else dtype, False
    )
    home.mirror, home.device_dirty = Mirror(device, home, borrowed), True
    lowest = borrowed.layout.__array_interface__["data"][0] - before * bool(borrowed.layout.size)
    device.call("device_wrap_native", home.mirror.whole.words, lowest, device.interface)
    return home


class _Lent:
    """Keeps our memory alive for as long as another library uses it."""

    def __init__(self, mirror: Mirror, array: Array) -> None:
        self._mirror = mirror
        self.__array_interface__ = array.__array_interface__ | {"data": (mirror.device_address(array), False)}


def exported(home: Residence, array: Array, dtype: DType, stream: int | None) -> Any:
    """A capsule for a view of the memory, which is ready for work that is queued on the stream."""
    mirror, device = home.mirror, cuda()
    assert mirror is not None
    with gpu.lock:
        mirror.push(home)
        if stream not in (None, -1, _DEFAULT_STREAM):
            device.wait()
        mirror.add_user(lent := _Lent(mirror, array))
    capsule = np.asarray(lent).__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = DLPACK_CUDA, device.number
    tensor.type_code = _BFLOAT if dtype is BF16 else tensor.type_code
    return capsule
