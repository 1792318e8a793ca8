"""CUDA arrays of another library, which here is a stand-in with the mock driver's memory."""

import ctypes
import gc

import numpy as np
import pytest

import transpiler as hl

from .pipelines import doubling, numbers, x, xi, y, yi

_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", ctypes.c_uint64), ("device_type", ctypes.c_int), ("device_id", ctypes.c_int)),
        *(
            ("ndim", ctypes.c_int),
            ("code", ctypes.c_uint8),
            ("bits", ctypes.c_uint8),
            ("lanes", ctypes.c_uint16),
        ),
        *(("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64))),
        *(("byte_offset", ctypes.c_uint64), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p)),
    )


GIVEN = []  # what capsules point to, which may outlive their Tensors


class Driver:
    def __init__(self):
        self.library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.library.cuInit(0)
        self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        self.context = context

    def __call__(self, name, *args):
        self.library.cuCtxPushCurrent_v2(self.context)
        status = getattr(self.library, name)(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in args))
        self.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        assert status == 0 or name.startswith("mock")

    def read(self, address, like):
        self("cuMemcpyDtoH_v2", (result := np.empty_like(like)).ctypes.data, address, like.nbytes)
        return result


class Tensor:
    def __init__(self, driver, array, device_id=0):
        address = ctypes.c_uint64()
        driver("cuMemAlloc_v2", ctypes.byref(address), array.nbytes)
        driver("cuMemcpyHtoD_v2", address, array.ctypes.data, array.nbytes)
        self.address, self.streams, self._driver, self._like = address.value, [], driver, array
        shape = (ctypes.c_int64 * 2)(*array.shape)
        self._tensor = DLTensor(self.address, 2, device_id, 2, 0, 32, 1, shape, None, 0, None, None)

    def __dlpack_device__(self):
        return 2, self._tensor.device_id

    def __dlpack__(self, stream):
        self.streams.append(stream)
        GIVEN.append((self._tensor, DLTensor.from_buffer_copy(self._tensor)))
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(GIVEN[-1][1]), b"dltensor", None)

    def numpy(self):
        return self._driver.read(self.address, self._like)


@pytest.fixture
def driver(cuda):
    return Driver()


def test_tensors_go_in_and_come_out_without_a_copy(cuda, driver, mock_driver):
    double, source, result = doubling(cuda), Tensor(driver, numbers()), Tensor(driver, numbers() * 0)
    copies = mock_driver and (mock_driver.mock_count(0), mock_driver.mock_count(1))
    double(source, result)
    assert copies == (mock_driver and (mock_driver.mock_count(0), mock_driver.mock_count(1)))
    assert np.array_equal(result.numpy(), numbers() * 2) and source.streams == [1]
    double(result, result)
    assert np.array_equal(result.numpy(), numbers() * 4)


def test_a_buffer_follows_the_tensor_and_its_stream(cuda, driver, mock_driver):
    source, later = Tensor(driver, numbers()), Tensor(driver, numbers() + 5)
    buffer = hl.Buffer(source)
    assert np.array_equal(buffer, numbers())
    driver(
        "mock_copy_later" if mock_driver else "cuMemcpyDtoD_v2",
        source.address,
        later.address,
        numbers().nbytes,
    )
    doubling(cuda)(buffer, result := np.empty((13, 21), np.int32))
    assert np.array_equal(result, numbers() * 2 + 10) and buffer[0, 0] == 5
    assert not np.asarray(buffer).flags.writeable
    with pytest.raises(hl.HalideError, match="shares its GPU memory"):
        buffer.fill(0)


def test_a_view_of_a_tensors_buffer_sees_a_call(cuda, driver):
    tensor = Tensor(driver, numbers() * 0)
    view = np.asarray(buffer := hl.Buffer(tensor))
    doubling(cuda)(numbers(), buffer)
    assert np.array_equal(view, numbers() * 2)


def test_a_result_is_lent_and_outlives_its_buffer(cuda, driver):
    double, result = doubling(cuda), hl.Buffer(hl.Int(32), [21, 13])
    double(numbers(), result)
    rows = result.cropped(1, 2, 4)
    assert rows.__dlpack_device__() == (2, 0)
    capsule = rows.__dlpack__(stream=77, max_version=(1, 0))
    tensor = DLTensor.from_address(_pointer(capsule, b"dltensor"))
    assert (tensor.device_type, tensor.ndim, tensor.bits, tensor.shape[:2]) == (2, 2, 32, [4, 21])
    driver("cuMemcpyHtoD_v2", tensor.data, np.int32([-7]).ctypes.data_as(ctypes.c_void_p), 4)
    assert result[0, 2] == -7
    del result, rows
    gc.collect()
    double(numbers() * 0, hl.Buffer(hl.Int(32), [21, 13]))
    assert np.array_equal(driver.read(tensor.data, numbers()[2:6])[1:], numbers()[3:6] * 2)


def test_a_function_of_tensors_returns_a_buffer_on_the_gpu(cuda, driver):
    image, first, last = hl.ImageParam(hl.Int(32), 2), hl.Func(), hl.Func()
    first[x, y] = image[x, y] + 1
    last[x, y] = first[x, y] * image[x, y]
    first.compute_root()
    result = last.gpu_tile(x, y, xi, yi, 8, 4).to_function(target=cuda)(Tensor(driver, numbers()))
    assert result.device_dirty() and np.array_equal(result, (numbers() + 1) * numbers())


def test_a_stage_on_the_host_fills_a_tensor(cuda, driver):
    first, last, result = hl.Func(), hl.Func(), Tensor(driver, numbers())
    first[x, y] = x
    last[x, y] = first[x, y] + y
    first.compute_root().gpu_tile(x, y, xi, yi, 8, 4)
    last.realize(result, cuda)
    assert np.array_equal(result.numpy(), np.add.outer(np.arange(13), np.arange(21)))


def test_a_tensor_in_the_wrong_place_is_refused(cuda, driver):
    with pytest.raises(hl.HalideError, match="on CUDA device 3"):
        hl.Buffer(Tensor(driver, numbers(), device_id=3))
    image, f = hl.ImageParam(hl.Int(32), 2), hl.Func()
    f[x, y] = image[x, y]
    with pytest.raises(hl.HalideError, match="in a GPU's memory"):
        f.compile_to_callable([image])(Tensor(driver, numbers()), numbers())
