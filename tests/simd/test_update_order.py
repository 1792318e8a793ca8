"""Updates that vectors may not reorder, and points that they may not visit."""

import re

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, realized

x = hl.Var("x")
DIGITS = np.random.default_rng(0).integers(1, 9, 100, np.int32)
each_target = pytest.mark.parametrize("target", TARGETS)


@each_target
def test_allowing_races_does_not_move_an_edge_past_the_interior(target):
    f, r, digits = hl.Func("f"), hl.RDom([(0, 100)]), hl.Buffer(DIGITS)
    f[x] = 0
    f[x] = hl.select(r.x < 5, digits[r.x], hl.likely(f[x] + digits[r.x]))
    f.update().allow_race_conditions().vectorize(r.x, 8)
    assert realized(f, [1], target) == DIGITS[4:].sum()


@each_target
def test_allowing_races_does_not_reassociate_floats(target):
    f, r = hl.Func("f"), hl.RDom([(0, 100)])
    f[x] = hl.f32(2**28)  # Each digit is lost beside it, but their sum is not.
    f[x] = hl.strict_float(f[x] + hl.f32(hl.Buffer(DIGITS)[r.x]))
    f.update().allow_race_conditions().vectorize(r.x, 8)
    assert realized(f, [1], target) == 2**28


@each_target
def test_a_flag_may_be_stored_as_a_float(target):
    f, r = hl.Func("f"), hl.RDom([(0, 100)])
    f[x] = hl.f32(0)
    f[x] = hl.f32((f[x] > 0) | (hl.Buffer(DIGITS)[r.x] > 7 + x))
    f.update().atomic(True).vectorize(r.x, 8)
    np.testing.assert_array_equal(realized(f, [2], target), [1, 0])


@pytest.mark.parametrize("directive", ["atomic", "rfactor"])
def test_strict_float_refuses_to_reorder_a_sum_under_a_select(directive):
    f, r, inner = hl.Func("f"), hl.RDom([(0, 100)]), hl.RVar("inner")
    f[x] = hl.f32(0)
    f[x] = hl.select(hl.Buffer(DIGITS)[r.x] > 1, f[x] + hl.f32(r.x), f[x])
    if directive == "atomic":
        f.update().atomic().vectorize(r.x, 8)
    else:
        f.update().split(r.x, r.x, inner, 8).rfactor(inner, hl.Var("lane"))
    with pytest.raises(hl.HalideError, match="strict_float forbids reordering"):
        f.realize([1], hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat))


@each_target
@pytest.mark.parametrize("access", ["write", "read"])
def test_a_promise_need_hold_only_where_the_update_applies(access, target):
    places = hl.Buffer(np.where(DIGITS < 5, DIGITS, np.int32(1 << 30)))
    f, r = hl.Func("f"), hl.RDom([(0, 100)])
    r.where(places[r.x] < 5)
    place, kept = hl.unsafe_promise_clamped(places[r.x], 0, 4), DIGITS[DIGITS < 5]
    f[x] = 0
    if access == "write":
        f[place] += 1
        f.update().atomic().vectorize(r.x, 8)
        expected = np.bincount(kept, minlength=16)
    else:
        f[x] += hl.Buffer(DIGITS)[place] * x
        f.update().vectorize(x, 8)
        expected = DIGITS[kept].sum() * np.arange(16)
    np.testing.assert_array_equal(realized(f, [16], target), expected)


def test_allowing_races_does_not_hide_an_atomic_sum_from_strict_float():
    f, r = hl.Func("f"), hl.RDom([(0, 100)])
    f[x] = 0.0
    f[x] += hl.f32(hl.Buffer(DIGITS)[r.x])
    f.update().allow_race_conditions().atomic().vectorize(r.x, 8)
    with pytest.raises(hl.HalideError, match="strict_float forbids reordering"):
        f.realize([1], hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat))


@each_target
def test_a_tile_of_an_output_is_summed_in_registers(target):
    (y, xi, yi), f, r = hl.vars("y xi yi"), hl.Func("f"), hl.RDom([(0, 50)])
    a = hl.Buffer(matrix := np.resize(DIGITS, (50, 37)))
    f[x, y] = x
    f[x, y] += a[y, r.x] * a[x, r.x]
    f.update().tile(x, y, xi, yi, 8, 3).reorder(xi, yi, r.x, x, y).vectorize(xi).unroll(yi)
    np.testing.assert_array_equal(realized(f, [37, 20], target), matrix.T[:20] @ matrix + np.arange(37))
    loops = re.finditer(r"\n( +)for \(int\d\d_t r\w* = .*?\n\1}", f.c_source("x86-64-linux-avx2"), re.S)
    assert any(loop[0].count("_mm256_add_epi32") == 3 and "store" not in loop[0] for loop in loops)
