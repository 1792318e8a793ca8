"""Each kind of GPU schedule against NumPy, at sizes that the tiles do not divide."""

import pickle
import re

import numpy as np
import pytest

import transpiler as hl
from tests.oracle import standard_error, with_halide

from .pipelines import blur, blurred_by_numpy, c, kernels_of, numbers, v, with_nvcc, x, xi, xo, y, yi, yo

Memory = hl.MemoryType


def tiled(f):
    return f.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)


BLURS = {
    "inline": lambda rows, f: f.gpu_tile(x, y, xi, yi, 8, 4),
    "two kernels": lambda rows, f: (tiled(f), tiled(rows.compute_root())),
    "shared": lambda rows, f: (tiled(f), rows.compute_at(f, xo).gpu_threads(x, y)),
    "shared by one thread": lambda rows, f: (tiled(f), rows.compute_at(f, xo).gpu_single_thread()),
    "a block's heap": lambda rows, f: (tiled(f), rows.compute_at(f, xo).store_in(Memory.Heap).gpu_threads(x)),
    "between blocks": lambda rows, f: (tiled(f), rows.compute_at(f, yo).gpu_threads(y).store_in(Memory.Heap)),
    "registers": lambda rows, f: (tiled(f), rows.compute_at(f, xi).store_in(Memory.Register).unroll(y)),
    "a thread's share": lambda rows, f: (tiled(f), rows.compute_at(f, xi).store_in(Memory.GPUShared)),
    "sliding in a thread": lambda rows, f: (
        f.split(y, yo, yi, 5).split(x, xo, xi, 8).reorder(yi, xi, xo, yo).gpu(xo, yo, xi, hl.Var.outermost()),
        rows.store_at(f, xi).compute_at(f, yi),
    ),
    "sliding in a block": lambda rows, f: (
        f.split(x, xo, xi, 8).reorder(xi, y, xo).gpu(xo, xi),
        rows.store_at(f, xo).compute_at(f, y).gpu_lanes(x),
    ),
    "vectors": lambda rows, f: (
        tiled(f.vectorize(x, 4)),
        rows.compute_at(f, xo).vectorize(x, 4).gpu_threads(x, y),
    ),
    "fused": lambda rows, f: f.fuse(x, y, c).gpu_tile(c, xi, 64, tail=hl.TailStrategy.GuardWithIf),
    "blocks alone": lambda rows, f: f.gpu_blocks(block_x=x, block_y=y),
    "one thread": lambda rows, f: (f.gpu_single_thread(), rows.store_root().compute_at(f, y)),
    "host then GPU": lambda rows, f: (tiled(f), rows.compute_root().parallel(y).vectorize(x, 8)),
    "GPU then host": lambda rows, f: (f.parallel(y), tiled(rows.compute_root())),
    "launches in a loop": lambda rows, f: (f.parallel(y, 4), rows.compute_at(f, y).gpu_tile(x, xi, 8)),
    "a window across launches": lambda rows, f: rows.store_root().compute_at(f, y).gpu_tile(x, xi, 8),
    "copies": lambda rows, f: (rows.compute_root().in_().copy_to_device(), tiled(f)),
    "memoized": lambda rows, f: (tiled(f), tiled(rows.compute_root().memoize())),
    "specialized": lambda rows, f: tiled(f.specialize(f.output_buffer().width() > 8)),
}


@pytest.mark.parametrize("name", BLURS)
def test_a_blur_agrees_with_numpy(name, target):
    image, rows, blurred = blur()
    BLURS[name](rows, blurred)
    for height, width in ((13, 37), (1, 1), (9, 3), (13, 37)):
        image.set(array := numbers(height, width))
        assert np.array_equal(blurred.realize([width, height], target), blurred_by_numpy(array))


def test_shared_memory_has_one_barrier_and_the_size_of_a_tile(tmp_path):
    _, rows, blurred = blur()
    BLURS["shared"](rows, blurred)
    text = kernels_of(blurred)
    assert text.count("__syncthreads();") == 1 and "__launch_bounds__(48)" in text
    assert b"st.shared" in with_nvcc(text, tmp_path, "-ptx")
    assert re.search(r"8, 6, 1, 192,", str(blurred.c_source(hl.Target("host-cuda"))))


def test_a_chain_reuses_shared_memory(target):
    """All its stages at once would take 130 KiB."""
    image, stages = hl.ImageParam(hl.Int(32), 2), []
    last = hl.BoundaryConditions.repeat_edge(image)
    for _ in range(8):
        stages.append(hl.Func())
        stages[-1][x, y] = last[x, y] * 3 - last[x + 1, y]
        last = stages[-1]
    last.split(y, y, v, 10).reorder(v, x, y).gpu_tile(x, y, xo, yo, xi, yi, 56, 8)
    for stage in stages[:-1]:
        stage.compute_at(last, xo).split(y, y, v, 10).gpu_threads(x, y)
    image.set(array := numbers(90, 70))
    expected = np.pad(array, ((0, 0), (0, 8)), mode="edge")
    for _ in stages:
        expected = expected[:, :-1] * 3 - expected[:, 1:]
    assert np.array_equal(last.realize([70, 90], target), expected)


@pytest.mark.parametrize("size", [(64, 32), (70, 21)])
def test_a_matrix_product_stages_its_factors_and_accumulates_in_registers(size, target):
    a, b, product = hl.ImageParam(hl.Int(32), 2, "a"), hl.ImageParam(hl.Int(32), 2, "b"), hl.Func("product")
    k, steps, row = hl.RDom([(0, 19)]), hl.RVar("steps"), hl.Var("row")
    product[x, y] = 0
    product[x, y] += a[k, y] * b[x, k]
    result = product.in_()
    for stage in (result, product, product.update()):
        stage.tile(x, y, v, row, 4, 2, hl.TailStrategy.GuardWithIf).unroll(v).unroll(row)
    result.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)
    product.compute_at(result, xo).store_in(Memory.Register).gpu_threads(x, y)
    product.update().split(k.x, steps, k.x, 8).reorder(v, row, k.x, x, y, steps).gpu_threads(x, y)
    for staged in (a.in_(), b.in_()):
        staged.compute_at(product, steps).gpu_threads(*staged.args())
    a.set(left := numbers(size[1], 19))
    b.set(right := numbers(19, size[0]))
    assert np.array_equal(result.realize(size, target), left @ right)
    assert "int32_t product[8];" in kernels_of(result)


def test_params_decide_a_tile(target):
    image, radius, side = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32)), hl.Param(hl.Int(32))
    padded, staged, total = hl.BoundaryConditions.repeat_edge(image), hl.Func(), hl.Func()
    r = hl.RDom([(-radius, 2 * radius + 1)])
    staged[x] = padded[x] + 1
    total[x] = hl.sum(staged[x + r])
    total.gpu_tile(x, xo, xi, side)
    staged.compute_at(total, xo).gpu_threads(x)
    call, array = total.compile_to_callable([image, radius, side], target), numbers(1, 100_003)[0]
    for reach, threads in ((1, 64), (9, 100)):
        call(array, reach, threads, result := np.empty_like(array))
        window = np.ones(2 * reach + 1, np.int32)
        assert np.array_equal(result, np.convolve(np.pad(array + 1, reach, mode="edge"), window, "valid"))


def test_more_rows_than_one_grid_has(target):
    f = hl.Func()
    f[x, y] = y * 2 + x
    result = f.gpu_blocks(x, y).realize([2, 70_000], target)
    assert np.array_equal(result, np.arange(140_000).reshape(-1, 2))


@pytest.mark.parametrize(("dtype", "lanes", "word"), [("uint8", 16, "v4.u32"), ("float32", 4, "v4.u32")])
def test_vectors_are_loaded_and_stored_whole(dtype, lanes, word, tmp_path):
    image, f = hl.ImageParam(hl.Buffer(np.zeros(1, dtype)).type(), 2), hl.Func()
    f[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y] * 3
    tiled(f.vectorize(x, lanes))
    assembly = with_nvcc(kernels_of(f), tmp_path, "-ptx").decode()
    assert re.search(r"ld\.global\S*\.v4", assembly) and re.search(rf"st\.global\S*\.{word}", assembly)
    assert f"vload{lanes}" in (text := kernels_of(f, "host-opencl")) and f"vstore{lanes}" in text


UPDATES = {
    "add": (lambda old, new: old + new, np.add),
    "max": (hl.max, np.maximum),
    "multiply": (lambda old, new: old * new, np.multiply),
}


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(t, "add") for t in ("uint8", "int16", "int32", "uint64", "float32", "float64")]
    + [("int8", "max"), ("uint32", "max"), ("float32", "max"), ("int32", "multiply")],
)
def test_atomic_updates(dtype, name, target, rng):
    (update, ufunc), values = UPDATES[name], rng.integers(1, 100, 3001).astype(dtype)
    places, data, bins = rng.integers(0, 7, 3001).astype(np.uint8), hl.Buffer(values), hl.Func()
    r = hl.RDom([(0, 3001)])
    at = hl.clamp(hl.i32(hl.Buffer(places)[r]), 0, 6)
    bins[x] = hl.cast(data.type(), 1)
    bins[at] = update(bins[at], data[r])
    bins.update().atomic().gpu_tile(r.x, hl.RVar(), hl.RVar(), 32)
    ufunc.at(expected := np.ones(7, dtype), places, values)
    assert np.array_equal(bins.realize([7], target), expected)


def test_a_histogram_is_factored_into_shared_memory(target, rng):
    array = rng.integers(0, 256, (70, 45)).astype(np.uint8)
    image, counts, band, column = hl.Buffer(array), hl.Func("counts"), hl.RVar("band"), hl.RVar("column")
    r = hl.RDom(image)
    counts[x] = 0
    counts[image[r.x, r.y]] += 1
    partial = counts.update().split(r.y, band, r.y, 16).rfactor(band, y)
    partial.in_().compute_root().gpu(y, x)
    partial.compute_at(partial.in_(), y).gpu_threads(x)
    partial.update().atomic().split(r.x, r.x, column, 32).reorder(r.x, r.y, column).gpu_threads(column)
    counts.gpu_tile(x, xi, 64).update().gpu_tile(x, xi, 64)
    assert np.array_equal(counts.realize([256], target), np.bincount(array.ravel(), minlength=256))
    assert kernels_of(counts).count("__syncthreads();") == 2


def test_one_func_has_stages_on_both_sides(target):
    f = hl.Func()
    f[x, y] = hl.undef(hl.Int(32))
    for step in range(5):
        f[x, y] = f[x, y] * 2 + step
    for step in (0, 2, 3):
        tiled(f.update(step))
    f.realize(array := numbers(), target)
    assert np.array_equal(array, numbers() * 32 + 26)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_has_the_same_bits_as_on_the_host(dtype, target, rng):
    values = np.concatenate([rng.normal(0, 9, 500), [0, np.inf, -np.inf, 1e30, 1e-30]]).astype(dtype)
    a, results = hl.Buffer(values)[x], []
    for where in (hl.get_host_target(), target):
        f = hl.Func()
        f[x] = hl.sin(a), hl.exp(a), hl.pow(hl.abs(a), a), hl.sqrt(hl.abs(a)) / a, hl.round(a) * a + a
        f = f.gpu_tile(x, xi, 16) if where is target else f
        results.append(np.array(f.realize([len(values)], where)))
    assert np.array_equal(*results, equal_nan=True)


def test_names_stay_names(target):
    names = "kernel local global half float4 threadIdx barrier shared gpu launch ??/ */ é tp_load".split()  # noqa: SIM905
    params, f = [hl.Param(hl.Int(32), name, 1) for name in names], hl.Func('__kernel "\\')
    flag, loop = hl.Param(hl.Bool(), "constant", True), hl.Var("blockIdx")
    f[loop] = sum(params, hl.select(flag, loop, 0))
    f.vectorize(loop, 4).gpu_tile(loop, hl.Var("get_local_id"), 4)
    assert np.array_equal(f.realize([19], target), np.arange(19) + len(names))


def print_nest(module):
    f, (a, b, ai, bi) = module.Func("nested"), map(module.Var, ("a", "b", "ai", "bi"))
    f[a, b] = a + b
    return standard_error(f.gpu_tile(a, b, ai, bi, 8, 4).print_loop_nest)


def test_the_loop_nest_reads_as_in_halide(capsys):
    print_nest(hl)
    assert capsys.readouterr().out == with_halide(print_nest)


def test_a_gpu_schedule_is_stored(target):
    image, rows, blurred = blur()
    BLURS["shared"](rows, blurred)
    image.set(numbers())
    assert np.array_equal(
        pickle.loads(pickle.dumps(blurred)).realize([21, 13], target), blurred_by_numpy(numbers())
    )


def test_large_arrays_for_each_thread_take_turns_in_memory(target):
    """All at once they would take 2.4 GB."""
    table, f = hl.Func(), hl.Func()
    table[x] = x
    f[x, y] = table[x] + y
    table.compute_at(f, xi).bound_storage(x, 100_000)
    assert np.array_equal(tiled(f).realize([101, 60], target), np.add.outer(np.arange(60), np.arange(101)))


def test_a_gpu_schedule_is_explained_timed_and_animated():
    (image, rows, blurred), target = blur(), hl.Target("host-opencl")
    BLURS["shared"](rows, blurred)
    image.set(numbers())
    text = repr(blurred.explain(target, [64, 64]))
    assert (
        "192 bytes of int32, for each block" in text
        and "blocks over xo and yo, threads over xi and yi" in text
    )
    assert blurred.profile([21, 13], target, 0).seconds > 0 and blurred.animate([9, 5]).frames
    blurred.realize([21, 13], target)
    assert hl.benchmark({"tiled": blurred}, [21, 13], 0.01).seconds["tiled"] > 0


def test_an_extern_stage_lies_between_kernels(target):
    source = """
        int twice(halide_buffer_t *in, halide_buffer_t *out) {
            const int *from = (int *)in->host, skipped = out->dim[0].min - in->dim[0].min;
            if (!from) in->dim[0] = out->dim[0];
            for (int i = 0; from && i < out->dim[0].extent; i++)
                ((int *)out->host)[i] = 2 * from[skipped + i];
            return 0;
        }
    """
    first, doubled, last = hl.Func(), hl.Func(), hl.Func()
    first[x] = x * 3
    doubled.define_extern("twice", [first], hl.Int(32), 1, source=source)
    last[x] = doubled[x + 1] + first[x]
    first.compute_root().gpu_tile(x, xi, 4)
    assert np.array_equal(last.gpu_tile(x, xi, 4).realize([7], target), np.arange(7) * 9 + 6)


def test_bounds_follow_a_value_that_is_on_the_device(target):
    counts, total = hl.Func(), hl.Func()
    counts[x] = x + 2
    r = hl.RDom([(0, counts.gpu_tile(x, xi, 4).realize([3], target)[hl.Expr(2)])])
    total[x] = 0
    total[x] += r
    total.update().gpu_tile(x, xi, 2)
    assert total.realize([3], target).all_equal(6)
