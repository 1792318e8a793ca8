"""What lowering promises about memory, registers and overflow."""

import re

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import c_source

x, y, xi, yi = hl.Var("x"), hl.Var("y"), hl.Var("xi"), hl.Var("yi")


def scratch_bound(func, tmp_path):
    func.compile_to_header(tmp_path / "f.h", func.infer_arguments(), "f", hl.Target("x86-64-linux"))
    return int(re.search(r"F_SCRATCH_SIZE (\d+)", (tmp_path / "f.h").read_text())[1])


def test_stages_share_memory_once_they_are_dead(tmp_path):
    stages = [hl.lambda_func(x, hl.f32(x))]
    for _ in range(12):
        stages.append(hl.lambda_func(x, stages[-1].compute_root()[x] + 1))
    stages[-1].bound(x, 0, 100_000)
    assert scratch_bound(stages[-1], tmp_path) == 2 * 400_000 + 64


def test_a_sliding_window_is_stored_as_a_ring(tmp_path):
    producer, consumer = hl.Func("producer"), hl.Func("consumer")
    producer[x, y] = hl.f32(x * y)
    consumer[x, y] = producer[x, y - 1] + producer[x, y + 1]
    producer.store_root().compute_at(consumer, y)
    consumer.bound(x, 0, 10_000)
    assert scratch_bound(consumer, tmp_path) == 4 * 40_000 + 64


@pytest.mark.parametrize("direction", [1, -1])
def test_a_window_slides_either_way(direction, capsys):
    producer, consumer = hl.Func("producer"), hl.Func("consumer")
    producer[x] = x * x
    consumer[x] = producer[direction * x] + producer[direction * x + 2]
    producer.store_root().compute_at(consumer, x).trace_stores()
    positions = direction * np.arange(10)
    np.testing.assert_array_equal(consumer.realize([10]), positions**2 + (positions + 2) ** 2)
    assert capsys.readouterr().out.count("Store producer") == 12


def test_a_tile_of_accumulators_is_kept_in_registers(tmp_path):
    a, b = (hl.ImageParam(hl.Float(32), 2, name) for name in "ab")
    k, total, product = hl.RDom([(0, a.width())]), hl.Func("total"), hl.Func("product")
    total[x, y] += a[k, y] * b[x, k]
    product[x, y] = total[x, y]
    product.tile(x, y, xi, yi, 24, 2).vectorize(xi, 8).unroll(xi).unroll(yi)
    total.compute_at(product, x).vectorize(x, 8).unroll(x).unroll(y)
    total.update().reorder(x, y, k).vectorize(x, 8).unroll(x).unroll(y)
    source = c_source(product, tmp_path, "x86-64-linux-avx2-fma")
    assert len(re.findall(r"(total\w*) = _mm256_fmadd_ps\([^;]*\b\1\);", source)) == 6


@pytest.mark.parametrize("lanes", [1, 16])
def test_an_overflowing_coordinate_stays_inside_its_clamp(lanes):
    table, f = np.arange(10, dtype=np.int32), hl.Func("f")
    huge = hl.Buffer(np.array([2**31 - 1, -(2**31), 2**30, 77] * 16, np.int32))
    wild = hl.Buffer(np.array([np.nan, np.inf, -np.inf, 3e9] * 16, np.float32))
    positions = (
        huge[x] * 3 + x,
        x * 2**30 * 4 + huge[x] * huge[x],
        hl.i32(wild[x]) + 1,
        hl.i32(hl.f32(x) * 1e30),
    )
    f[x] = [hl.Buffer(table)[hl.clamp(position, 0, 9)] for position in positions]
    for values in f.vectorize(x, lanes).realize([64]):
        assert set(np.asarray(values)) <= set(table)


@pytest.mark.parametrize("scale", [1e30, np.inf, np.nan])
def test_a_scale_that_overflows_a_coordinate_is_refused(scale):
    step, f = hl.Param(hl.Float(32), "step", scale), hl.Func("f")
    f[x] = hl.Buffer(np.zeros(10, np.uint8))[hl.i32(x * step)]
    with pytest.raises(hl.HalideError, match="covers only"):
        f.realize([5])


def test_a_region_stays_inside_its_storage_where_a_predicate_rules_out_a_row(capsys):
    """The storage is sized for the rows up to 3, the only ones for which the second update runs."""
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 4)])
    source, inner, f = hl.Func("source"), hl.Func("inner"), hl.Func("f")
    source[x, y] = x + y
    inner[x, y] = 0
    inner[x, y] += source[1, 1]
    r.where(r.x >= y)
    inner[x, y] += source[x, y] * r.x
    f[x, y] = inner[x, y]
    source.compute_at(f, x).trace_stores()
    rows = np.arange(9)[:, None]
    expected = 2 + (np.arange(3) + rows) * (np.arange(4) * (np.arange(4) >= rows)).sum(1, keepdims=True)
    np.testing.assert_array_equal(f.realize([3, 9]), expected)
    assert max(map(int, re.findall(r"Store source.0\(\d+, (\d+)\)", capsys.readouterr().out))) == 3
