"""Other libraries' arrays, plain functions, and what long-lived and many-threaded processes do."""

import array
import gc
import inspect
import multiprocessing
import os
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import transpiler as hl
from tests.notebook.support import SCHEDULES, box_sum, c, noise, summed, x, y
from transpiler import compiler
from transpiler.ir import node


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__

    def __getattr__(self, name):
        raise AttributeError(name)


def test_inputs_are_shared():
    pixels, numbers = noise(5, 7), array.array("h", [1, 2, 3])
    assert np.shares_memory(hl.Buffer(OnlyDLPack(pixels[:, ::2])), pixels)
    hl.Buffer(numbers)[1] = 9
    assert numbers[1] == 9
    for source in (Image.fromarray(pixels), memoryview(pixels), OnlyDLPack(pixels)):
        np.testing.assert_array_equal(box_sum()[2].to_function()(source), summed(pixels))


def test_a_palette_image_gives_its_colours():
    image = Image.fromarray(noise(6, 8, 3)).quantize(4)
    np.testing.assert_array_equal(hl.Buffer(image), image.convert("RGB"))


def test_buffers_are_exported():
    pixels = noise(5, 7, 3)
    buffer = hl.Buffer(pixels)
    assert np.shares_memory(np.from_dlpack(buffer), pixels) and np.shares_memory(memoryview(buffer), pixels)
    for image in (
        Image.fromarray(buffer),
        buffer.to_pil(),
        hl.Buffer(pixels.transpose(2, 0, 1).copy()).to_pil(),
    ):
        np.testing.assert_array_equal(image, pixels)
    owned = hl.Buffer(hl.Int(32), [1 << 20])
    view = memoryview(owned)
    owned.deallocate()
    assert view[-1] == 0
    with pytest.raises(hl.HalideError, match="no storage"):
        np.asarray(owned)
    with pytest.raises(BufferError, match="bfloat16"):
        np.from_dlpack(hl.Buffer(hl.BFloat(16), [2]))


def test_a_function_takes_its_sizes_from_what_it_reads():
    image, gain = hl.ImageParam(hl.UInt(8), 3, "image"), hl.Param(hl.Int(32), "gain")
    turned = hl.lambda_func(x, y, image[1, y, x] * gain).to_function()
    for shape in ((3, 3, 3), (5, 9, 4), (0, 2, 3)):
        pixels = noise(*shape)
        np.testing.assert_array_equal(turned(pixels, gain=2), pixels[..., 1].T * np.int32(2))
    with pytest.raises(hl.HalideError, match="takes 2 arguments"):
        turned(pixels)
    with pytest.raises(hl.HalideError, match="3 dimensions"):
        turned(noise(4, 4), 1)


def test_a_function_with_given_sizes_and_several_results():
    image, step = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "step")
    f = hl.Func("f")
    f[x, y] = image[x * step, y], x + y
    pick = pickle.loads(pickle.dumps(f.to_function([step, image], [image.width() // step, 2])))
    values, places = pick(3, pixels := noise(4, 10))
    np.testing.assert_array_equal(values, pixels[:2, :9:3])
    assert places.tolist() == [[0, 1, 2], [1, 2, 3]]
    with pytest.raises(hl.HalideError, match="pass sizes="):
        hl.lambda_func(x, y, c, x).to_function()


def test_a_histogram_as_a_function():
    image, f = hl.ImageParam(hl.UInt(8), 2), hl.Func()
    r = hl.RDom(image)
    f[x] = 0
    f[image[r.x, r.y]] += 1
    pixels = noise(30, 40)
    np.testing.assert_array_equal(f.to_function(sizes=[10])(pixels), np.bincount(pixels.ravel())[:10])
    assert f.bound(x, 0, 256).to_function()(pixels).sum() == pixels.size


def test_a_schedule_can_be_tried_again():
    image, rows, total = box_sum(pixels := noise(20, 33))
    plain = total.c_source()
    for schedule in [*SCHEDULES.values()] * 2:
        total.reset_schedule()
        assert total.c_source() == plain
        schedule(rows, total)
        image.in_().compute_root()
        np.testing.assert_array_equal(total.realize([33, 20]), summed(pixels))
    with pytest.raises(hl.HalideError, match="reset_schedule"):
        schedule(rows, total)


def test_bounds_outlive_a_reset():
    _, rows, total = box_sum(pixels := noise(20, 33))
    rows.compute_root().bound_extent(x, 33)
    total.bound(x, 0, 33).vectorize(x).reset_schedule()
    assert "vectorize" not in total.c_source()
    np.testing.assert_array_equal(total.realize([33, 20]), summed(pixels))
    with pytest.raises(hl.HalideError):
        total.realize([34, 20])


@pytest.mark.parametrize("sizes", [5, np.array(5), "55", hl.Expr(5)], ids=["int", "array", "text", "Expr"])
def test_sizes_must_be_a_list(sizes):
    image, _, total = box_sum(noise(5, 5))
    for call in (total.animate, lambda sizes: total.to_function([image], sizes)):
        with pytest.raises(hl.HalideError, match="must be a list"):
            call(sizes)


def test_redefinitions_let_go_of_their_arrays_and_code():
    def libraries():
        return len({line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()})

    arrays, before = [], libraries()
    for i in range(1000):
        pixels = np.zeros((2048, 2048), np.uint8)
        arrays.append(weakref.ref(pixels))
        f = box_sum(pixels)[2] if i % 2 else hl.lambda_func(x, y, hl.Buffer(pixels)[x, y] + i % 10)
        assert f.realize([4, 4])[3, 3] == (0 if i % 2 else i % 10)
    assert sum(held() is not None for held in arrays) < 40
    gc.collect()
    assert libraries() < before + 12 and len(node._table) < 250_000


def test_an_interrupted_compile_leaves_things_usable(monkeypatch):
    def endless(*args):
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            pass

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    f = hl.lambda_func(x, x * 7919 + os.getpid())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compiler, "lower", endless)
        f.realize([4])
    assert gc.isenabled() and f.realize([4])[1] == 7919 + os.getpid()


def test_threads_define_compile_and_call_at_once(monkeypatch):
    monkeypatch.setattr(node, "_SWEEP_BYTES", 20_000)
    shared = box_sum()[2].parallel(y).to_function()

    def work(i):
        pixels = noise(30 + i % 3, 50)
        _, rows, total = box_sum(pixels)
        [*SCHEDULES.values()][i % 3](rows, total)
        own = np.asarray(total.realize(pixels.shape[::-1]))
        return all(np.array_equal(result, summed(pixels)) for result in (own, *map(shared, [pixels] * 20)))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(64)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_after_a_parallel_call(method):
    function, pixels = box_sum()[2].parallel(y).to_function(), noise(600, 900)
    expected = function(pixels)
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map_async(function, [pixels] * 4).get(60)
    assert all(np.array_equal(result, expected) for result in results)


def test_public_names_have_docstrings():
    named = {name: getattr(hl, name) for name in dir(hl) if name[0] != "_"}
    named |= {name: getattr(m, name) for m in (hl.imageio, hl.BoundaryConditions) for name in m.__all__}
    for owner, cls in [*named.items()]:
        if inspect.isclass(cls):
            named |= {f"{owner}.{n}": getattr(cls, n, None) for n in dir(cls) if n[0] != "_"}
    kinds = (inspect.isclass, inspect.isfunction, lambda item: isinstance(item, property))
    checked = {name: item for name, item in named.items() if any(kind(item) for kind in kinds)}
    assert len(checked) > 600 and [name for name, item in checked.items() if not item.__doc__] == []
