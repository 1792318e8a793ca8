"""Where a Buffer's values are, and that no way of reading one is stale."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transpiler as hl

from .pipelines import doubling, numbers, x, xi, y, yi


def new_buffer():
    return hl.Buffer(hl.Int(32), [21, 13])


def on_cpu(source):
    f = hl.Func()
    f[x, y] = source[x, y] + 0
    return f.realize([21, 13])


def test_a_result_stays_on_the_device_until_it_is_read(target):
    double, first, second = doubling(target), new_buffer(), new_buffer()
    double(numbers(), first)
    double(first, second)
    assert first.device_dirty() and second.device_dirty() and second.has_device_allocation()
    assert second.device_sync() == 0 and second.device_dirty()
    assert second.copy_to_host() == 0 and not second.device_dirty()
    assert np.array_equal(second, numbers() * 4)


READERS = {
    "numpy": np.asarray,
    "memoryview": lambda b: np.array(memoryview(b)),
    "dlpack": lambda b: np.from_dlpack(b, device="cpu"),
    "elements": lambda b: np.array([[b[i, j] for i in range(21)] for j in range(13)]),
    "bytes": lambda b: np.frombuffer(b.tobytes(), np.int32).reshape(13, 21),
    "copy": hl.Buffer.copy,
    "pickle": lambda b: pickle.loads(pickle.dumps(b)),
    "wrapped": hl.Buffer,
    "view": lambda b: b.transposed(0, 1).transposed(0, 1),
    "pipeline": on_cpu,
    "freed": lambda b: (b.device_free(), b)[1],
}


def test_no_reader_is_stale(target):
    double, result = doubling(target), new_buffer()
    for step, read in enumerate(READERS.values()):
        double(numbers() + step, result)
        assert np.array_equal(read(result), (numbers() + step) * 2)


def test_an_older_array_sees_the_result_and_is_seen(target):
    double, source, result = doubling(target), new_buffer(), new_buffer()
    given, seen = np.asarray(source)[2:], np.asarray(result)[2:]
    for value in (3, 5):
        given[...] = value
        double(source, result)
        assert (seen == 2 * value).all()
    given[...] = 9
    del given, seen
    double(source, result)
    assert result.device_dirty() and result[4, 4] == 18


def test_a_users_array_is_copied_each_time_until_they_take_charge(target):
    double, array, result = doubling(target), numbers(), new_buffer()
    source = hl.Buffer(array)
    double(source, result)
    array[0, 0] = 50
    double(source, result)
    assert result[0, 0] == 100 and not source.host_dirty()
    source.copy_to_device(target)
    array[0, 0] = 60
    double(source, result)
    assert result[0, 0] == 100
    source.set_host_dirty()
    double(source, result)
    assert result[0, 0] == 120


def test_a_cpu_pipeline_that_is_repeated_follows_the_gpu(target):
    image, copied, middle, result = hl.ImageParam(hl.Int(32), 2), hl.Func(), new_buffer(), new_buffer()
    copied[x, y] = image[x, y] + 1
    image.set(middle)
    double = doubling(target)
    for step in range(3):
        copied.realize(result)
        copied.realize(result)
        double(result, middle)
        assert middle[0, 0] == 2 ** (step + 2) - 2


@pytest.mark.parametrize("on_host", [False, True])
def test_parts_of_a_buffer_are_written_apart(target, on_host):
    double, whole, expected = doubling(target), new_buffer(), numbers() * 2
    double(numbers(), whole)
    f = hl.Func()
    f[x, y] = -x
    f[x, y] -= y
    (f if on_host else f.update()).gpu_tile(x, y, xi, yi, 4, 4)
    f.realize(whole.cropped([(3, 5), (2, 6)]), target)
    expected[2:8, 3:8] = -np.add.outer(np.arange(2, 8), np.arange(3, 8))
    double(whole, result := new_buffer())
    assert np.array_equal(result, expected * 2) and np.array_equal(whole, expected)


@pytest.mark.parametrize("view", [np.s_[::-1, ::-1], np.s_[1::2, ::3], np.s_[:, :0]], ids=str)
def test_strided_arrays_keep_their_gaps(target, view):
    result, expected = np.full((13, 21), -1, np.int32), np.full((13, 21), -1, np.int32)
    doubling(target)(numbers()[view], result[view])
    expected[view] = numbers()[view] * 2
    assert np.array_equal(result, expected)


def test_an_output_may_be_its_input(target):
    double, array, buffer = doubling(target), numbers(), new_buffer()
    double(array[1:], array[:-1])
    assert np.array_equal(array[:-1], numbers()[1:] * 2)
    double(numbers(), buffer)
    double(buffer, buffer)
    assert np.array_equal(buffer, numbers() * 4)


def test_a_buffer_moves_between_apis(cuda):
    first, second = new_buffer(), new_buffer()
    doubling(cuda)(numbers(), first)
    doubling(hl.Target("host-opencl"))(first, second)
    assert np.array_equal(second, numbers() * 4)


def test_a_pipeline_outlives_its_twin(target):
    first, second, third = (doubling(target) for _ in range(3))
    first(numbers(), new_buffer())
    del first, third
    gc.collect()
    second(numbers(), result := new_buffer())
    assert np.array_equal(result, numbers() * 2)


def test_a_pickle_out_of_band_shares_the_host(target):
    double, source, parts = doubling(target), new_buffer(), []
    twin = pickle.loads(pickle.dumps(source, 5, buffer_callback=parts.append), buffers=parts)
    for value in (1, 5):
        twin.fill(value)
        double(source, result := new_buffer())
        assert result.all_equal(2 * value)


def test_threads_share_a_pipeline_and_an_input(target):
    double, source = doubling(target), hl.Buffer(numbers())

    def work(_):
        double(source, result := new_buffer())
        return np.array_equal(result, numbers() * 2)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))


def test_transfers_and_memory_are_no_more_than_needed(run_python, mock_environment):
    printed = run_python(
        """
        import ctypes
        from tests.gpu.pipelines import *
        image, rows, blurred = blur()
        for f in (rows.compute_root(), blurred):
            f.gpu_tile(x, y, xi, yi, 8, 4)
        image.set(numbers())
        for _ in range(50):
            image.set(blurred.realize([21, 13], hl.Target("host-cuda")))
        image.get()[0, 0], image.get()[1, 1]
        print(*map(ctypes.CDLL("libcuda.so.1").mock_count, range(4)))
        image.get().device_free()
        assert ctypes.CDLL("libcuda.so.1").mock_count(3) == 0
        """,
        **mock_environment,
    )
    uploads, downloads, launches, blocks = map(int, printed.split())
    assert (uploads, downloads, launches) == (1, 1, 100) and blocks <= 4
