import numpy as np
import pytest

import transpiler as hl

from .test_kernels import KERNELS, public_functions

BLUR = """
#include <stdint.h>
void blur(const uint8_t *in, uint8_t *out, int w, int h) {
    uint16_t rows[h + 2][w];
    for (int y = 0; y < h + 2; y++)
        for (int x = 0; x < w; x++) rows[y][x] = in[y * (w + 2) + x] + in[y * (w + 2) + x + 2];
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) out[y * w + x] = (rows[y][x] + rows[y + 2][x]) / 4;
}
"""
IMAGE = np.random.default_rng(0).integers(0, 256, (39, 103), np.uint8)
WIDE = IMAGE.astype(int)
EXPECTED = (WIDE[:-2, :-2] + WIDE[:-2, 2:] + WIDE[2:, :-2] + WIDE[2:, 2:]) // 4


def called(kernel):
    out = np.zeros(EXPECTED.shape, np.uint8)
    kernel(IMAGE, out, 101, 37)
    return out


def test_a_kernel_is_called_on_arrays():
    assert np.array_equal(called(hl.from_c(BLUR)), EXPECTED)


def test_a_result_is_returned():
    assert hl.from_c(KERNELS / "reductions.c", "count_above")(IMAGE, IMAGE.size, 99) == (IMAGE > 99).sum()


def test_its_funcs_take_a_schedule_by_hand():
    kernel = hl.from_c(BLUR)
    out, rows = kernel.funcs["out"], kernel.funcs["rows"]
    x, y = out.args()
    out.vectorize(x, 16)
    rows.compute_at(out, y).vectorize(x, 8)
    assert np.array_equal(called(kernel), EXPECTED)
    assert "rows.compute_at(out, y).vectorize(x, 8)" in kernel.c_source()


def test_its_funcs_are_realized():
    kernel = hl.from_c(BLUR)
    kernel.inputs["in"].set(IMAGE)
    assert np.array_equal(kernel.funcs["out"].realize([101, 37]), EXPECTED)


def test_the_python_program_gives_the_same():
    names = {}
    exec(hl.from_c(BLUR).python_source(), names)
    pipeline, [image] = names["blur"]()
    image.set(IMAGE)
    assert np.array_equal(pipeline.realize([101, 37]), EXPECTED)


@pytest.mark.parametrize("file", sorted(KERNELS.glob("*.c")), ids=lambda path: path.stem)
def test_every_python_program_defines_the_same_funcs(file):
    from transpiler.lang.pipeline import Pipeline
    from transpiler.lifting.python_text import python_text

    from .fuzz import translated

    names, functions = {}, translated(file.read_text())[0].functions
    exec(python_text(functions), names)
    for function in (f for f in functions if f.item.name in public_functions(file.read_text())):
        theirs = Pipeline.of(function.regions[0].cases[0].program).outputs()
        ours = names[function.item.name]()[0].outputs()
        assert [(f.types(), f.dimensions()) for f in ours] == [(f.types(), f.dimensions()) for f in theirs]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((IMAGE, IMAGE.copy(), 200, 37), "would touch in from element 0"),
        ((IMAGE, WIDE, 1, 1), "out must be a contiguous, writable array of uint8"),
        ((IMAGE,), "takes 4 arguments"),
    ],
)
def test_wrong_arguments_are_refused(args, message):
    with pytest.raises(hl.HalideError, match=message):
        hl.from_c(BLUR)(*args)


def test_nothing_to_lift_says_why():
    with pytest.raises(hl.HalideError, match="carried dependence"):
        hl.from_c("void f(int *a, int n) { for (int i = 1; i < n; i++) a[i] += a[i - 1]; }")


def test_negative_counters_that_are_divided_stay_in_vectors():
    kernel = hl.from_c("void f(int *o, int n) { for (int i = -n; i < n; i++) o[i + n] = i / 4 + i % 3; }")
    kernel(result := np.zeros(200, np.int32), 100)
    counters = np.arange(-100, 100)
    assert np.array_equal(result, np.trunc(counters / 4) + np.fmod(counters, 3))
    assert "tp_skip" not in kernel.c_source()
