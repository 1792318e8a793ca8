"""Each rewrite in the vectoriser is taken where it should be, and keeps values at the edges of ranges."""

import re

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, c_source, edge_values, realized

AVX2 = "x86-64-linux-avx2-fma"
x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
each_target = pytest.mark.parametrize("target", TARGETS)


def data(dtype, *shape):
    return edge_values(np.random.default_rng(1), dtype, shape)


def vectorized(value, lanes=32):
    f = hl.Func("f")
    f[x] = value
    return f.vectorize(x, lanes)


def test_int32_arithmetic_on_bytes_runs_in_16_bit_lanes(tmp_path):
    image = hl.ImageParam(hl.UInt(8), 1, "image")
    total = sum(weight * hl.i32(image[x + i]) for i, weight in enumerate((1, 4, 6, 4, 1)))
    source = c_source(vectorized(hl.u8((total + 8) / 16)), tmp_path, AVX2)
    assert "_mm256_maddubs_epi16" in source
    assert "_epi32(" not in source


@pytest.mark.parametrize("count", [1, 20, 48, 49])
def test_the_low_bits_of_an_unsigned_quotient_need_no_wide_lanes(count, tmp_path):
    values = data(np.int16, 200)
    f = vectorized(hl.i16(hl.u64(hl.Buffer(values)[x]) / hl.u64(1 << count)))
    assert np.array_equal(f.realize([200]), (values.astype(np.uint64) >> np.uint64(count)).astype(np.int16))
    assert ("_epi64(" in c_source(f, tmp_path, AVX2)) == (count > 48)


def test_a_func_is_stored_in_the_narrowest_type_that_holds_it(tmp_path):
    image, wide = hl.ImageParam(hl.UInt(8), 1, "image"), hl.Func("wide")
    wide[x] = hl.i32(image[x]) - 3 * hl.i32(image[x + 1])
    wide.compute_root()
    assert "int16_t *wide" in c_source(vectorized(wide[x] * wide[x + 1]), tmp_path, AVX2)


@each_target
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8"])
def test_division_by_constants(dtype, target):
    values = data(dtype, 4000)
    divisors = [
        d
        for d in (3, 7, 9, 10, 64, 127, 255, 1000, 32767, -1, -3, -8)
        if np.can_cast(np.min_scalar_type(d), dtype) or 0 < d < 128
    ]
    divisors = [d for d in divisors if d != -1 or values.itemsize < 4]
    source = hl.Buffer(values)
    outputs = vectorized([part for d in divisors for part in (source[x] / d, source[x] % d)]).realize(
        [4000], hl.Target(target)
    )
    whole = values.astype(object)
    for d, quotient, remainder in zip(divisors, outputs[::2], outputs[1::2], strict=True):
        np.testing.assert_array_equal(remainder, whole % abs(d), str(d))
        np.testing.assert_array_equal(
            quotient, ((whole - whole % abs(d)) // d).astype(np.int64).astype(dtype), str(d)
        )


@each_target
@pytest.mark.parametrize(
    ("dtype", "length"),
    [("u1", 16), ("u1", 200), ("u1", 256), ("i1", 1024), ("u2", 100), ("f4", 29), ("i4", 256)],
)
def test_table_lookups(dtype, length, target):
    table, positions = data(dtype, length), np.arange(-5, length + 70, dtype=np.int16)[::-1].copy()
    f = vectorized(hl.Buffer(table)[hl.clamp(hl.Buffer(positions)[x], 0, length - 1)])
    np.testing.assert_array_equal(realized(f, [len(positions)], target), table[positions.clip(0, length - 1)])


def test_a_small_table_is_held_in_registers(tmp_path):
    image, table = hl.ImageParam(hl.UInt(8), 1, "image"), hl.ImageParam(hl.UInt(8), 1, "table")
    source = c_source(vectorized(table[image[x]]), tmp_path, AVX2)
    assert "_mm256_shuffle_epi8" in source
    assert "lane++" not in source


@each_target
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_resampling_at_any_scale_and_up_to_the_last_element(dtype, target):
    pixels, scale, f = data(dtype, 300, 3), hl.Param(hl.Float(32), "scale"), hl.Func("f")
    f[c, x] = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))[c, hl.i32(hl.floor(x * scale)) + 1]
    f.bound(c, 0, 3).unroll(c).vectorize(x, 16)
    for step in (0.25, 1.0, 1.75, 2.5, 11.0, -1.0):
        scale.set(step)
        positions = (np.floor(np.arange(403) * step).astype(int) + 1).clip(0, 299)
        np.testing.assert_array_equal(realized(f, [3, 403], target), pixels[positions])


@each_target
def test_data_picks_among_planes(target):
    planes, keys = data("f4", 4, 80), data("u1", 150)
    f = vectorized(hl.Buffer(planes)[x / 2, hl.Buffer(keys)[x] / 64], 16)
    np.testing.assert_array_equal(realized(f, [150], target), planes[keys // 64, np.arange(150) // 2])


@each_target
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "i8"])
def test_interleaved_and_reversed_accesses(dtype, target):
    for channels in (2, 3, 4):
        pixels, f = data(dtype, 157, channels), hl.Func("f")
        f[c, x] = hl.Buffer(pixels)[channels - 1 - c, 156 - x]
        f.bound(c, 0, channels).unroll(c).vectorize(x, 64)
        np.testing.assert_array_equal(realized(f, [channels, 157], target), pixels[::-1, ::-1])


@each_target
def test_dot_products_of_four_bytes(target):
    activations, weights, r = data("u1", 4), data("i1", 70, 4), hl.RDom([(0, 4)])
    f = vectorized(hl.sum(hl.i32(hl.Buffer(activations)[r]) * hl.Buffer(weights)[r, x]), 16)
    np.testing.assert_array_equal(realized(f, [70], target), weights.astype(int) @ activations)


@each_target
def test_a_vectorised_reduction_keeps_a_partial_result_in_each_lane(target, tmp_path):
    values, r, total = data("i2", 1003), hl.RDom([(0, 1003)]), hl.Func("total")
    total[()] = 5
    total[()] += hl.Buffer(values)[r]
    total.update().atomic().vectorize(r, 16)
    assert realized(total, [], target) == 5 + values.sum()
    assert "total_partial" in c_source(total, tmp_path, target)


@each_target
def test_a_row_shorter_than_a_register_still_gets_the_vectors_asked_for(target, tmp_path):
    image = hl.ImageParam(hl.UInt(8), 1, "image")
    f = vectorized(image[x] + 1, 8)
    assert "_mm_storel_epi64" in c_source(f, tmp_path, target)
    for width in range(1, 70):
        image.set(values := data("u1", width))
        np.testing.assert_array_equal(realized(f, [width], target), values + np.uint8(1))


def test_an_unscheduled_loop_is_vectorised_only_where_that_pays(tmp_path):
    image, dense, transposed = hl.ImageParam(hl.UInt(16), 2, "image"), hl.Func("dense"), hl.Func("transposed")
    dense[x, y] = image[x, y] + image[x + 1, y]
    transposed[x, y] = image[y, x]
    assert "_mm256_add_epi16" in c_source(dense, tmp_path, AVX2)
    assert "_mm" not in c_source(transposed, tmp_path, AVX2)


@each_target
@pytest.mark.parametrize("step", [0, 40_000, 65_536, 700_000, -90_000, 2**24])
def test_a_gather_at_a_scaled_coordinate(target, step, tmp_path):
    values, scale = data("u1", 500), hl.Param(hl.Int(32), "scale", step)
    f = vectorized(hl.Buffer(values)[hl.clamp((x * scale >> 16) + 150, 0, 499)])
    places = ((np.arange(101) * step >> 16) + 150).clip(0, 499)
    np.testing.assert_array_equal(realized(f, [101], target), values[places])
    assert "mullo_epi32" in c_source(f, tmp_path, target)


@each_target
def test_a_choice_between_compared_floats_keeps_nans_and_signed_zeros(target):
    first, second = data("f4", 2, 999)
    a, b = hl.Buffer(first)[x], hl.Buffer(second)[x]
    for choice, expected in (
        (hl.select(a < b, a, b), np.where(first < second, first, second)),
        (hl.select(a < b, b, a), np.where(first < second, second, first)),
    ):
        actual = realized(vectorized(choice), [999], target)
        np.testing.assert_array_equal(actual.view("u4"), expected.view("u4"))


def test_a_block_of_accumulators_holds_its_shorter_side_in_registers(tmp_path):
    left, right = hl.ImageParam(hl.Float(32), 2, "left"), hl.ImageParam(hl.Float(32), 2, "right")
    k, dot, f = hl.RDom([(0, left.width())]), hl.Func("dot"), hl.Func("f")
    dot[x, y] += left[k, y] * right[x, k]
    f[x, y] = dot[x, y]
    f.bound(x, 0, 24).bound(y, 0, 4).vectorize(x, 8).unroll(x).unroll(y)
    dot.compute_root().vectorize(x, 8).unroll(x).unroll(y)
    dot.update().reorder(y, x, k).vectorize(x, 8).unroll(x).unroll(y)
    factors = re.findall(r"_mm256_fmadd_ps\((\w+), (\w+),", c_source(f, tmp_path, AVX2))
    broadcasts = [name for pair in factors for name in pair if name.startswith("left")]
    assert len(broadcasts) == 12
    assert broadcasts == sorted(broadcasts)


@each_target
def test_an_unrolled_scan_across_folded_rows_sees_its_own_stores(target):
    """The rows of a ring are gathered, and a gather must not move ahead of a store."""
    values, r, scan, f = data("u4", 30, 5), hl.RDom([(1, 4)]), hl.Func("scan"), hl.Func("f")
    scan[x, y] = hl.Buffer(values)[x, y]
    scan[r, y] += scan[r - 1, y]
    f[x, y] = scan[x, y] + scan[x, y + 7]
    scan.store_root().compute_at(f, y).update().unroll(r).vectorize(y, 4)
    sums = values.cumsum(1, dtype=np.uint32)
    np.testing.assert_array_equal(realized(f, [5, 23], target), sums[:-7] + sums[7:])


@each_target
def test_an_unrolled_split_with_a_guarded_tail_is_still_vectorised(tmp_path, target):
    values = data(np.uint8, 200)
    image, f, pair, side = hl.Buffer(values), hl.Func("f"), hl.Var("pair"), hl.Var("side")
    f[x] = image[x / 2] + hl.u8(x % 2)
    f.output_buffer().dim(0).set_min(0)
    f.split(x, pair, side, 2, hl.TailStrategy.GuardWithIf).unroll(side).vectorize(pair, 16)
    assert "_storeu_" in c_source(f, tmp_path, target)
    wanted = np.repeat(values, 2) + (np.arange(400) % 2).astype(np.uint8)
    np.testing.assert_array_equal(realized(f, [301], target), wanted[:301])


@each_target
@pytest.mark.parametrize("tested", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("chosen", [np.int8, np.uint16, np.int32, np.float64])
def test_a_condition_selects_among_lanes_of_another_width(target, tested, chosen):
    keys, values = data(tested, 2, 150), data(chosen, 2, 150)
    a, b = hl.Buffer(keys), hl.Buffer(values)
    f = vectorized(hl.select(a[x, 0] < a[x, 1], b[x, 0], b[x, 1]), 64)
    np.testing.assert_array_equal(realized(f, [150], target), np.where(keys[0] < keys[1], *values))


@each_target
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float32])
def test_a_long_table_is_loaded_straight_into_lanes(target, dtype):
    table, positions = data(dtype, 1 << 16), data(np.uint16, 100)
    f = vectorized(hl.Buffer(table)[hl.i32(hl.Buffer(positions)[x])])
    np.testing.assert_array_equal(realized(f, [100], target), table[positions])


def test_buffers_beyond_the_cache_are_prefetched(tmp_path):
    image = hl.ImageParam(hl.UInt(8), 1, "image")
    f = vectorized(image[x] + image[x + 1])
    assert c_source(f, tmp_path, AVX2).count("tp_prefetch_ahead(&") == 2
    values = np.resize(data(np.uint8, 1001), 24 << 20)
    image.set(hl.Buffer(values))
    np.testing.assert_array_equal(realized(f, [values.size - 1], "host"), values[:-1] + values[1:])


@each_target
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.float32])
def test_a_warp_reads_from_any_row(target, dtype):
    pixels, rows = data(dtype, 9, 70), data(np.uint8, 70) % 9
    image, row = hl.Buffer(pixels), hl.Buffer(rows)
    f = vectorized(image[69 - x, hl.clamp(hl.i32(row[x]), 0, 8)])
    np.testing.assert_array_equal(realized(f, [70], target), pixels[rows, np.arange(69, -1, -1)])


@each_target
def test_uint32_division_by_a_variable_stays_in_vectors(target):
    a, b = data(np.uint32, 2, 4000)
    b >>= np.arange(4000, dtype=np.uint32) % 32
    top, bottom = hl.Buffer(a)[x], hl.Buffer(b)[x]
    f = vectorized([top / bottom, top % bottom])
    quotient, remainder = f.realize([4000], hl.Target(target))
    np.testing.assert_array_equal(quotient, np.where(b, a // np.maximum(b, 1), 0))
    np.testing.assert_array_equal(remainder, a % np.maximum(b, 1))
    assert "no instruction" not in str(f.explain(target, [4000]))


@each_target
@pytest.mark.parametrize(("dtype", "step"), [("u1", -1), ("i2", 3), ("f4", 2)])
def test_a_column_is_read_through_a_stepping_pointer(dtype, step, target, tmp_path):
    values = data(dtype, 300, 7)
    image, f = hl.ImageParam(hl.Buffer(values).type(), 2, "image"), hl.Func("f")
    f[x, y] = image[y, 80 + step * x]
    image.set(hl.Buffer(values))
    np.testing.assert_array_equal(realized(f.vectorize(x, 16), [70, 7], target), values[80::step][:70].T)
    assert "image_row_2 = &image_row[" in c_source(f, tmp_path, target)


@each_target
def test_whole_tiles_have_a_loop_without_tests(target, tmp_path):
    image, f, (xi, yi) = hl.ImageParam(hl.UInt(16), 2, "image"), hl.Func("f"), hl.vars("xi yi")
    f[x, y] = image[y, x]
    f.tile(x, y, xi, yi, 8, 8, hl.TailStrategy.GuardWithIf).vectorize(xi).unroll(yi)
    image.in_().compute_at(f, x).reorder_storage(hl._1, hl._0).vectorize(hl._0).unroll(hl._1)
    for shape in ((1, 1), (7, 30), (30, 7), (16, 24), (27, 19)):
        values = data(np.uint16, *shape)
        image.set(hl.Buffer(values))
        np.testing.assert_array_equal(realized(f, [*shape], target), values.T)
    assert re.search(r"xo <= xo_last; xo\+\+\) {\s+/\*[^{]*unpacklo_epi16", c_source(f, tmp_path, target))


def test_a_long_body_that_vectors_cannot_help_stays_scalar_and_small(tmp_path):
    values = np.random.default_rng(1).integers(1 << 40, 1 << 62, (61, 40))
    image = hl.ImageParam(hl.Int(64), 2, "image")
    f = vectorized(sum(hl.i8(image[x, row] % image[x, row + 1]) for row in range(60)), 16)
    assert len(c_source(f, tmp_path, "x86-64-linux-sse41").splitlines()) < 700
    assert "would run lane by lane" in str(f.explain("x86-64-linux-sse41", [40]))
    image.set(hl.Buffer(values))
    expected = (values[:-1] % values[1:]).sum(0).astype(np.int8)
    np.testing.assert_array_equal(realized(f, [40], "x86-64-linux-sse41"), expected)


@each_target
@pytest.mark.parametrize("length", [0, 16, 100, 1024])
def test_totals_that_lie_apart_stay_in_registers_through_a_reduction(length, target, tmp_path):
    values, lane, f = data(np.int32, 21, 1024), hl.Var("lane"), hl.Func("f")
    r, step, within = hl.RDom([(0, length)]), hl.RVar("step"), hl.RVar("within")
    f[y] = 0
    f[y] += hl.Buffer(values)[r.x, y]
    totals = f.update().split(r.x, step, within, 16).rfactor(within, lane)
    totals.compute_root().vectorize(lane).update().vectorize(lane)
    np.testing.assert_array_equal(realized(f, [21], target), values[:, :length].sum(1, np.int32))
    if length == 1024:
        [steps] = re.findall(r"for \(int64_t step [^}]*", c_source(f, tmp_path, target))
        assert "add_epi32" in steps
        assert "f_intm[" not in steps


@each_target
@pytest.mark.parametrize("dtype", ["u1", "i4"])
def test_a_scan_along_rows_carries_its_lanes_in_a_register(dtype, target, tmp_path):
    values, r, f = data(dtype, 37, 50), hl.RDom([(1, 49)]), hl.Func("f")
    f[x, y] = hl.Buffer(values)[x, y]
    f[r.x, y] += f[r.x - 1, y]
    f.update().vectorize(y, 16)
    np.testing.assert_array_equal(realized(f, [50, 37], target), values.cumsum(1, dtype))
    assert re.search(r"__m\d+i f_previous", c_source(f, tmp_path, target))


@each_target
def test_every_eighth_byte_is_shuffled_into_place(target, tmp_path):
    values, r = data(np.uint8, 800), hl.RDom([(0, 8)])
    f = vectorized(hl.sum(hl.u8(hl.Buffer(values)[8 * x + r.x] > 127) << hl.u8(r.x)))
    np.testing.assert_array_equal(realized(f, [100], target), np.packbits(values > 127, bitorder="little"))
    assert "insert_epi8" not in c_source(f, tmp_path, target)


@each_target
@pytest.mark.parametrize("sign", [1, -1])
def test_a_float_dot_product_is_summed_in_lanes(sign, target):
    a, b = np.random.default_rng(1).integers(-9, 9, (2, 203)).astype(np.float32)
    r, f = hl.RDom([(0, 203)]), hl.Func("f")
    product = hl.Buffer(a)[r.x] * hl.Buffer(b)[r.x]
    f[()] = hl.f32(5)
    f[()] = f[()] + product if sign > 0 else f[()] - product
    f.update().atomic().vectorize(r.x, 8)
    assert realized(f, [], target) == 5 + sign * a @ b
    assert "depend on one another" not in str(f.explain(target, []))


@each_target
@pytest.mark.parametrize(("left", "up", "is_vector"), [(1, 1, True), (-3, 2, True), (1, 0, False)])
def test_a_row_that_reads_only_earlier_rows_runs_in_lanes(left, up, is_vector, target):
    values, r, f = data(np.int16, 9, 80), hl.RDom([(3, 71), (2, 7)]), hl.Func("f")
    f[x, y] = hl.Buffer(values)[x, y]
    f[r.x, r.y] += hl.min(f[r.x - left, r.y - up], f[r.x, r.y - 1])
    f.update().allow_race_conditions().vectorize(r.x, 8).unroll(r.y, 2)
    expected = values.copy()
    for row, column in np.ndindex(7, 71):
        earlier = min(expected[row + 2 - up, column + 3 - left], expected[row + 1, column + 3])
        expected[row + 2, column + 3 : column + 4] += earlier
    np.testing.assert_array_equal(realized(f, [80, 9], target), expected)
    assert ("depend on one another" not in str(f.explain(target, [80, 9]))) == is_vector


@each_target
@pytest.mark.parametrize("channels", [3, 4])
def test_fused_channels_and_columns_are_one_dense_row(channels, target, tmp_path):
    values, image, f = data(np.uint8, 2, 71, channels), hl.ImageParam(hl.UInt(8), 3, "image"), hl.Func("f")
    f[c, x, y] = hl.absd(image[c, x, y], image[c, x + 1, y])
    f.bound(c, 0, channels).fuse(c, x, x).vectorize(x, 16)
    for buffer in (image, f.output_buffer()):
        buffer.dim(1).set_stride(channels)
    image.set(hl.Buffer(values))
    expected = abs(np.diff(values.astype(int), axis=1))
    np.testing.assert_array_equal(realized(f, [channels, 70, 2], target), expected)
    assert set(re.findall(r"_mm\d*_([a-z]+)", c_source(f, tmp_path, target))) <= {
        "loadu",
        "storeu",
        "subs",
        "or",
        "prefetch",
    }


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
@pytest.mark.parametrize("mask", [3, 15, 127])
def test_a_look_up_whose_place_turns_out_to_be_fixed(target, dtype, mask):
    keys, table = hl.Buffer(np.arange(70, dtype=np.uint8)), hl.Buffer(np.arange(256).astype(dtype))
    f = hl.lambda_func(x, table[(255 | (hl.i32(keys[x]) | 1)) & mask] + table[hl.i32(keys[x])])
    np.testing.assert_array_equal(realized(f.vectorize(x, 32), [70], target), mask + np.arange(70))
