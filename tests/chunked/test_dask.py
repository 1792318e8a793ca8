"""`realize_dask` equals `realize`."""

import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import transpiler as hl
from samples.registry import SAMPLES
from tests.notebook.support import SCHEDULES, box_sum, noise, summed, x, y
from transpiler.chunked import tasks

PIXELS = noise(61, 83)


class Watched:
    """An array that notes which of its elements are read."""

    def __init__(self, pixels):
        self.pixels, self.read = pixels, np.zeros(pixels.shape, bool)
        self.shape, self.dtype, self.ndim = pixels.shape, pixels.dtype, pixels.ndim

    def __getitem__(self, where):
        self.read[where] = True
        return self.pixels[where]


def bilinear(image, scale):
    padded = hl.BoundaryConditions.repeat_edge(image)
    u, v = (x + 0.5) * scale - 0.5, (y + 0.5) * scale - 0.5
    i, j = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    top, bottom = (hl.lerp(hl.f32(padded[i, row]), hl.f32(padded[i + 1, row]), u - i) for row in (j, j + 1))
    return hl.lambda_func(x, y, hl.lerp(top, bottom, v - j)).vectorize(x, 8).parallel(y)


def agree(func, sizes, image, pixels=PIXELS, blocks=(16, 20), **options):
    lazy = func.realize_dask(sizes, {image: da.from_array(pixels, blocks)}, **options)
    image.set(pixels)
    np.testing.assert_array_equal(lazy.compute(), func.realize(sizes), strict=True)
    return lazy


def box_read(func, sizes, image, block, chunks=(10, 10)):
    source = Watched(PIXELS[:30, :30])
    lazy = func.realize_dask(sizes, {image: da.from_array(source, 1, name=False)}, chunks)
    lazy.blocks[block].compute(scheduler="sync")
    return [(axis.min(), axis.max()) for axis in np.nonzero(source.read)]


@pytest.mark.parametrize("name", SCHEDULES)
def test_any_schedule(name):
    image, rows, total = box_sum()
    SCHEDULES[name](rows, total)
    assert agree(total, [83, 61], image).chunks == da.from_array(PIXELS, (16, 20)).chunks


@pytest.mark.parametrize(
    "kind", ["repeat_edge", "mirror_image", "mirror_interior", "repeat_image", "constant"]
)
def test_edges_are_the_whole_images(kind):
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    conditions = hl.BoundaryConditions
    padded = (
        conditions.constant_exterior(image, 7) if kind == "constant" else getattr(conditions, kind)(image)
    )
    f = hl.lambda_func(x, y, padded[x - 3, y + 2] ^ padded[x + 1, y - 1]).vectorize(x, 8)
    agree(f, [83, 61], image, chunks=(7, 30))
    agree(f, [200, 9], image, noise(3, 50), (2, 9), chunks=(4, 11))
    assert box_read(f, [30, 30], image, (1, 1)) == [(9, 21), (7, 20)]
    assert box_read(f, [30, 30], image, (0, 0)) == (
        [(0, 29)] * 2 if kind == "repeat_image" else [(0, 11), (0, 10)]
    )


@pytest.mark.parametrize("scale", [0.37, 2.0, 3.3])
def test_resampling(scale):
    image, step = hl.ImageParam(hl.UInt(8), 2), hl.Param(hl.Float(32), "step", scale)
    f = bilinear(image, step)
    agree(f, [int(83 / scale), int(61 / scale)], image)
    step.set(2.0)
    assert box_read(f, [15, 15], image, (1, 0), (5, 5)) == [(10, 19), (0, 9)]


@pytest.mark.parametrize("name", ["camera", "bilateral_grid", "resize_down", "transpose", "gray", "iir_blur"])
def test_samples(name):
    func, arguments = SAMPLES[name].build(hl, hl.get_host_target())
    values, out = SAMPLES[name].inputs(150, 110), SAMPLES[name].new_output(150, 110)
    for argument, value in zip(arguments, values, strict=True):
        argument.set(value)
    func.realize(out)
    lazy = {arguments[0]: da.from_array(values[0], 40)}
    if name == "iir_blur":
        with pytest.raises(hl.HalideError, match="whole of input"):
            func.realize_dask(out.shape[::-1], lazy, 40)
    else:
        np.testing.assert_array_equal(func.realize_dask(out.shape[::-1], lazy), out)


def test_scans_tuples_random_numbers_and_the_outputs_size():
    image, f = hl.ImageParam(hl.UInt(8), 2), hl.Func("f")
    r = hl.RDom([(1, image.width() - 1)])
    f[x, y] = hl.i32(image[x, y]), hl.random_float()
    f[r.x, y] = f[r.x - 1, y][0] + f[r.x, y][0], f[r.x, y][1] + f.output_buffers()[0].height()
    for chunks in (None, 25):
        lazy = f.realize_dask([83, 61], {image: da.from_array(PIXELS, 20)}, chunks)
        image.set(PIXELS)
        for ours, expected in zip(da.compute(*lazy), f.realize([83, 61]), strict=True):
            np.testing.assert_array_equal(ours, expected)
        assert lazy[0].numblocks == ((3, 4) if chunks else (4, 1))


def test_a_buffer_keeps_its_mins():
    image, _, total = box_sum()
    buffer = hl.Buffer(PIXELS)
    buffer.set_min([-5, 3])
    for f in (total, hl.lambda_func(x, y, image[x - 5, y + 3] + image.dim(0).min())):
        lazy = f.realize_dask([70, 50], {image: buffer}, 16)
        image.set(buffer)
        np.testing.assert_array_equal(lazy.compute(), f.realize([70, 50]))


@pytest.mark.parametrize("bound", [lambda f, v, n: f.bound(v, 0, n), lambda f, v, n: f.bound_extent(v, n)])
def test_a_bounded_output(bound):
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    f, lazy = bound(hl.lambda_func(x, y, image[x, y] + 1), x, 83), {image: da.from_array(PIXELS, 20)}
    assert agree(f, [83, 61], image).numblocks == (4, 1)
    agree(f, [83, 61], image, chunks=25)
    agree(f, [50, 61], image)
    with pytest.raises(hl.HalideError, match=r"bounded to \[0, 82\]"):
        f.realize_dask([90, 61], lazy)
    with pytest.raises(hl.HalideError, match="drop the bound"):
        bound(f, y, 61).realize_dask([83, 61], lazy)
    agree(f, [83, 61], image, chunks=-1)


def test_a_bounded_table_of_coordinates():
    image, table = hl.ImageParam(hl.UInt(8), 2), hl.lambda_func(x, x // 2)
    table.compute_root().bound(x, 0, 30)
    f = hl.lambda_func(x, y, image[hl.clamp(table[x], 0, 29), y])
    assert box_read(f, [30, 30], image, (1, 1)) == [(10, 19), (5, 9)]


@pytest.mark.parametrize("chunks", [np.array([31, 50]), np.array(50), (np.array([31, 30]), np.int64(50))])
def test_chunks_may_be_arrays(chunks):
    image, _, total = box_sum()
    assert agree(total, [83, 61], image, chunks=chunks).numblocks == (2, 2)


def test_no_inputs_and_no_elements():
    f = hl.lambda_func(x, y, x * y)
    assert f.realize_dask([100_000, 100_000])[-1, 3].compute() == 299_997
    image, _, total = box_sum()
    assert total.realize_dask([0, 5], {image: PIXELS}).compute().shape == (5, 0)


def test_mistakes_show_before_anything_runs():
    image, histogram = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func()
    r, lazy = hl.RDom(image), da.from_array(PIXELS, 20)
    histogram[x] = 0
    histogram[image[r.x, r.y]] += 1
    shifted = hl.lambda_func(x, y, image[x + 1, y])
    for message, mistake in {
        "whole of input image": lambda: histogram.realize_dask([256], {image: lazy}),
        "Every chunk": lambda: hl.lambda_func(x, y, histogram[image[x, y]]).realize_dask(
            [83, 61], {image: lazy}
        ),
        "boundary condition": lambda: shifted.realize_dask([83, 61], {image: lazy}),
        "was given int32": lambda: shifted.realize_dask([8, 8], {image: lazy.astype(np.int32)}),
        "has no buffer": lambda: shifted.realize_dask([8, 8]),
        "do not suit": lambda: shifted.realize_dask([8, 8], {image: lazy}, (1, 2, 3)),
        "must be a list": lambda: shifted.realize_dask(5),
        "ImageParams to arrays": lambda: shifted.realize_dask([8, 8], PIXELS),
        "must map": lambda: shifted.realize_dask([8, 8], [lazy]),
    }.items():
        with pytest.raises(hl.HalideError, match=message):
            mistake()
    assert histogram.realize_dask([256], {image: lazy}, -1).sum().compute() == PIXELS.size


def test_on_two_workers_from_zarr_to_zarr(tmp_path):
    image, rows, total = box_sum()
    SCHEDULES["strips"](rows, total)
    pixels = noise(500, 700)
    source = zarr.create_array(tmp_path / "in.zarr", data=pixels, chunks=(128, 128))
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        total.realize_dask([700, 500], {image: source}).to_zarr(tmp_path / "out.zarr")
        agree(bilinear(image, 1.7), [411, 294], image, pixels, 128)
        loads = client.run(
            lambda: __import__("transpiler.chunked.compiled").chunked.compiled._loaded.cache_info().misses
        )
    assert [*loads.values()] == [2, 2]
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr")[:], summed(pixels))


@pytest.mark.parametrize("kind", ["stencil", "mirror", "halved", "turned", "rounded", "scan", "tuple"])
def test_large_blocks_are_read_where_they_lie(kind, monkeypatch):
    image, f = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func("f")
    conditions, sizes = hl.BoundaryConditions, [2200, 2100]
    padded = (conditions.mirror_image if kind == "mirror" else conditions.repeat_edge)(image)
    if kind == "halved":
        f[x, y], sizes = padded[2 * x - 1, 2 * y] - padded[2 * x + 2, 2 * y + 3], [1100, 1050]
    elif kind == "turned":
        f[x, y], sizes = padded[y - 1, x] - padded[y + 2, x + 3], sizes[::-1]
    elif kind == "tuple":
        f[x, y] = padded[x - 1, y - 1], hl.u8(padded[x + 1, y + 1])
    else:
        f[x, y] = padded[x - 3, y + 2] - padded[x + 1, y - 8]
    if kind == "scan":
        r = hl.RDom([(1, 2199)])
        f[r.x, y] += f[r.x - 1, y]
    f.vectorize(x, 20, hl.TailStrategy.RoundUp if kind == "rounded" else hl.TailStrategy.Auto)
    made, new = [], tasks._new
    monkeypatch.setattr(tasks, "_new", lambda *args: made.append(args) or new(*args))
    image.set(pixels := noise(2100, 2200).astype(np.float32))
    lazy = f.realize_dask(sizes, {image: da.from_array(pixels, (1050, 1100))})
    expected = f.realize(sizes)
    for ours, theirs in zip(lazy, expected, strict=True) if kind == "tuple" else [(lazy, expected)]:
        np.testing.assert_array_equal(ours.compute(), theirs, strict=True)
    joined = [box[0][1] * box[1][1] for parameter, box in made if parameter.name == "image"]
    assert kind in ("rounded", "scan") or max(joined) < pixels.size / 100


def test_the_result_acts_as_any_dask_array():
    image, _, total = box_sum()
    lazy, expected = agree(total, [83, 61], image), summed(PIXELS)
    plain = da.from_array(expected, 30)
    for result in (lazy.compute(scheduler="sync"), np.asarray(lazy), *da.compute(lazy), lazy.persist()):
        np.testing.assert_array_equal(result, expected)
    for zeros in (plain - lazy, lazy - plain, np.subtract(plain, lazy), plain != lazy, lazy - lazy):
        assert not zeros.compute().any()
    np.testing.assert_array_equal(np.stack([plain, pickle.loads(pickle.dumps(lazy))]), [expected] * 2)
    assert not np.shares_memory(lazy.compute(), lazy.compute(num_workers=1))
    lazy[3] = expected[3] = 0
    np.testing.assert_array_equal(lazy.compute(), expected)
