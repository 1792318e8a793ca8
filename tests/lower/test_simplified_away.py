"""A schedule stays valid when simplification removes what it refers to."""

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, run, same
from tests.support import COMPILERS, GCC, PLAIN, STRICT, command

x, u = hl.Var("x"), hl.Var("u")


def test_a_wrapper_whose_only_call_folds_away():
    g = define("g", x, hl.u8(x))
    f = define("f", x, hl.select(hl.i32(g[x]) < 1000, x, -x))
    g.in_(f).compute_root()
    with pytest.warns(UserWarning, match="does not depend on it"):
        same(run(define("both", x, f[x] + g[x]), 5), 2 * np.arange(5))


def test_a_comparison_that_a_mask_decides():
    assert hl.evaluate((hl.Param(hl.Int(32)) | 3) != 6)
    assert not hl.evaluate((hl.Param(hl.Int(32)) & -4) == -7)
    same(run(define("f", x, ((x | 3) == 7) & ((x & 5) != 4)), 8), [0, 0, 0, 0, 0, 1, 0, 1])


def test_compute_with_a_func_that_is_never_read():
    unread, g = define("unread", x, 7 * x).compute_root(), define("g", x, x * x).compute_root()
    never = define("never", x, False)
    g.compute_with(unread, x)
    same(run(define("f", x, hl.select(never[x], unread[x], g[x])), 5), np.arange(5) ** 2)


def test_the_merge_of_an_rfactor_at_a_fixed_point_has_the_pure_loops():
    f, r = define("f", x, x), hl.RDom([(0, 9)])
    f[2] += r.x
    f.update().rfactor(r.x, u).compute_root()
    f.update().vectorize(x, 4)
    same(run(f, 5), [0, 1, 38, 3, 4])


@pytest.mark.parametrize("through_a_func", [False, True])
def test_an_update_that_never_runs_reads_nothing(through_a_func):
    f, r = define("f", x, x), hl.RDom([(0, 13)])
    r.where(define("never", x, False)[r.x] if through_a_func else r.x != r.x)
    f[x] += hl.Buffer(np.ones(13, np.int32))[r.x]
    f.update().split(r.x, outer := hl.RVar("outer"), hl.RVar("inner"), 2).rfactor(outer, u)
    same(run(f, 5), np.arange(5))


def test_a_widened_value_compared_with_a_constant_that_it_cannot_equal(tmp_path):
    image = hl.ImageParam(hl.Int(8), 1, "image")
    f = define("f", x, hl.u64(image[x]) != hl.u64(1 << 54))
    f.compile_to_c(tmp_path / "f.c", [image], "f", hl.Target(PLAIN))
    command(GCC, *STRICT, "-fsyntax-only", tmp_path / "f.c")
    image.set(hl.Buffer(np.int8([-128, -1, 0, 127])))
    same(run(f, 4), [1, 1, 1, 1])


def test_compute_with_a_func_whose_read_folds_as_it_is_written():
    folded, g = define("folded", x, hl.u8(x)).compute_root(), define("g", x, x * x).compute_root()
    g.compute_with(folded, x)
    with pytest.warns(UserWarning, match="which is unused"):
        same(run(define("f", x, (hl.i32(folded[x]) >> 20) + g[x]), 5), np.arange(5) ** 2)


def test_no_warning_of_unrolled_copies_that_never_run(tmp_path):
    image, inner = hl.ImageParam(hl.UInt(8), 1, "image"), hl.Var("inner")
    g = define("g", x, image[x] + 1)
    h = define("h", x, (g[x], hl.u8(1)))
    f = define("f", x, h[x][0]).vectorize(x, 32)
    h.compute_at(f, x).split(x, x, inner, 2).parallel(x, 64)
    g.compute_at(h, x).unroll(x, 3)
    f.compile_to_c(tmp_path / "f.c", [image], "f", hl.Target(PLAIN))
    for compiler in COMPILERS:
        command(compiler, *STRICT, "-fopenmp", "-fsyntax-only", tmp_path / "f.c")


def test_rfactor_of_an_update_that_folds_to_a_constant():
    r, f = hl.RDom([(0, 4)]), define("f", x, hl.u8(9))
    f[r.x * 2] = hl.min(f[r.x * 2], hl.u8(0))
    f.update().rfactor(r.x, u).compute_root()
    same(run(f, 7), [0, 9, 0, 9, 0, 9, 0])


def test_compute_with_a_func_that_only_another_stage_reads():
    g, h = define("g", x, 7 * x), define("h", x, x * x)
    f = define("f", x, g[x])
    f[x] += h[x]
    g.compute_at(f, x)
    h.compute_at(f, x).compute_with(g, x)
    same(run(f, 5), np.arange(5) * (np.arange(5) + 7))


@pytest.mark.parametrize("place", [lambda r: r / 2, lambda r: 9 - (r + 1) / 2, lambda r: r / 2 * 3 + r / 4])
def test_a_factored_split_reads_no_further_through_a_division(place):
    places = [int(hl.evaluate(place(hl.i32(i)))) for i in range(6)]
    data, f, partial = (
        np.arange(min(places), max(places) + 1, dtype=np.int32),
        hl.Func("f"),
        hl.Var("partial"),
    )
    image, r = hl.Buffer(data), hl.RDom([(0, hl.Param(hl.Int(32), "count", 6))])
    image.set_min([min(places)])
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    f[()] += image[place(r.x)]
    f.update().split(r.x, outer, inner, 4).rfactor(outer, partial)
    assert f.realize()[()] == sum(places)
