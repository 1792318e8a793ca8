"""Gathered loads that lie side by side come from one word, which never reaches outside the buffer."""

import numpy as np
import pytest

import transpiler as hl
from tests.native.test_guard_pages import guarded
from tests.simd.support import TARGETS, c_source, edge_values
from tests.support import AVX2

x = hl.Var("x")
COUNT = 75
# The element's type, the image's channels, and the taps along a row.
CASES = [
    ("u1", 1, (0, 1)),
    ("i1", 1, (-1, 0, 1, 2)),
    ("u1", 1, (-3, -1, 0, 2, 3)),
    ("u1", 3, (0, 1)),
    ("i1", 4, (0, 1)),
    ("i2", 1, (0, 1)),
    ("u2", 3, (0, 1)),
    ("f4", 1, (0, 1, 2)),
    ("i4", 2, (0,)),
]


def sampler(dtype, channels, taps, repeat=hl.BoundaryConditions.repeat_edge):
    """Each tap's channels, at the places that two arrays give."""
    image = hl.ImageParam(hl.Buffer(np.zeros(1, dtype)).type(), 3, "image")
    columns, rows = (hl.ImageParam(hl.Int(32), 1, name) for name in ("columns", "rows"))
    image.dim(0).set_bounds(0, channels).dim(1).set_stride(channels)
    padded, f = repeat(image), hl.Func("f")
    f[x] = [padded[c, columns[x] + tap, rows[x]] for tap in taps for c in range(channels)]
    return f.vectorize(x, 16), (image, columns, rows)


def check(case, target):
    dtype, channels, taps = case
    f, parameters = sampler(*case)
    rng = np.random.default_rng(3)
    for height, width in ((1, 1), (2, 2), (3, 7)):
        columns = rng.integers(-4, width + 4, COUNT, np.int32)
        rows = rng.integers(-1, height + 1, COUNT, np.int32)
        for at_end, row_step in ((True, 1), (False, 1), (True, -1)):
            image = guarded(edge_values(rng, dtype, (height, width, channels)), at_end)[::row_step]
            for parameter, array in zip(parameters, (image, columns, rows), strict=True):
                parameter.set(hl.Buffer(array))
            wanted = [
                image[rows.clip(0, height - 1), (columns + tap).clip(0, width - 1), c]
                for tap in taps
                for c in range(channels)
            ]
            np.testing.assert_array_equal([*map(np.asarray, f.realize([COUNT], hl.Target(target)))], wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_words_give_the_elements_on_x86(run_python, target):
    program = f"from {__name__} import CASES, check\nfor case in CASES: check(case, {target!r})"
    run_python(program, PYTHONFAULTHANDLER=1)


@pytest.mark.parametrize("target", ["arm-64-linux", "arm-32-linux"])
@pytest.mark.parametrize("case", CASES[1::2], ids=str)
def test_words_give_the_elements_on_neon(case, target):
    check(case, target)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_neighbours_share_a_load(case, tmp_path):
    word = "_mm512_i64gather_epi64(" if case[0][1] == "4" else "_mm512_i32gather_epi32("
    assert word in c_source(sampler(*case)[0], tmp_path, "x86-64-linux-avx512_cannonlake")


def test_without_a_gather_each_lane_loads_its_word(tmp_path):
    assert "tp_load32(&image" in c_source(sampler(*CASES[0])[0], tmp_path, AVX2)


def test_taps_that_may_wrap_round_do_not(tmp_path):
    f, _ = sampler("u1", 1, (0, 1), hl.BoundaryConditions.repeat_image)
    assert "tp_load32(&image" not in c_source(f, tmp_path, AVX2)


@pytest.mark.parametrize("lanes", [8, 16])
def test_words_of_two_sizes_at_the_same_places(lanes):
    rng, y, stored, f = np.random.default_rng(0), hl.Var("y"), hl.Func("stored"), hl.Func("f")
    wide, narrow = (rng.integers(0, 999, (400, 20)).astype(dtype) for dtype in ("i4", "u2"))
    columns, rows = (rng.integers(0, most, COUNT, np.int32) for most in (19, 400))
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.dim(0).set_bounds(0, 20).dim(1).set_bounds(0, 400).set_stride(20)
    image.set(hl.Buffer(wide))
    stored[x, y] = hl.Buffer(narrow)[x, y]
    stored.compute_root()
    i, j = hl.clamp(hl.Buffer(columns)[x], 0, 18), hl.clamp(hl.Buffer(rows)[x], 0, 399)
    f[x] = image[i, j] + image[i + 1, j] + stored[i, j] + stored[i + 1, j]
    both = wide + narrow
    np.testing.assert_array_equal(
        f.vectorize(x, lanes).realize([COUNT]), both[rows, columns] + both[rows, columns + 1]
    )
