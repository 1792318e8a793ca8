"""On noos the C needs nothing from outside, and the header says what it uses."""

import re

import numpy as np
import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.simd.support import edge_values
from tests.support import CLANG, GCC, STRICT, command

from .driving import SANITIZE, build_sanitized, run_program, write_c

BARE = hl.Target("arm-32-noos-no_neon")
CORTEX = ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-ffreestanding")
x, y = hl.vars("x y")


@pytest.mark.parametrize("name", ["blur", "curves", "harris", "equalize", "resize_up", "camera", "softmax"])
def test_a_sample_is_freestanding_and_within_its_stack(tmp_path, name):
    source = write_c(*SAMPLES[name].build(hl, BARE), tmp_path, BARE)
    assert set(re.findall(r"#include <(.*)>", source)) <= {"stdbool.h", "stddef.h", "stdint.h"}
    assert "omp" not in re.findall(r"\w+", source)
    command(*CORTEX, *STRICT, "-Wvla", "-Os", "-fstack-usage", "-c", "pipeline.c", cwd=tmp_path)
    symbols = [
        line.split()[-2:] for line in command("arm-none-eabi-nm", tmp_path / "pipeline.o").splitlines()
    ]
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    assert all(re.fullmatch(r"mem(cpy|set|move)|__aeabi_\w+", name) for kind, name in symbols if kind == "U")
    frames = [int(line.split("\t")[1]) for line in (tmp_path / "pipeline.su").read_text().splitlines()]
    assert sum(frames) <= int(re.search(r"STACK_SIZE (\d+)", (tmp_path / "pipeline.h").read_text())[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_replaces_libm_is_exact(tmp_path, dtype):
    rng, image, f = (
        np.random.default_rng(2),
        hl.ImageParam(hl.Float(8 * dtype().itemsize), 1, "image"),
        hl.Func("f"),
    )
    anything = rng.integers(0, 256, 4000 * dtype().itemsize, np.uint8).view(dtype)
    halves = np.arange(-20, 20, dtype=dtype) / 2 + np.array([[0], [2**22], [2**51]], dtype)
    values = np.concatenate(
        [edge_values(rng, dtype, 500), anything, halves.ravel(), [np.finfo(dtype).smallest_subnormal]]
    )
    f[x, y] = hl.mux(y, [each(image[x]) for each in (hl.sqrt, hl.floor, hl.ceil, hl.trunc, hl.round, hl.abs)])
    write_c(f, [image], tmp_path, BARE)
    run = [values, np.zeros((6, len(values)), dtype)]
    [actual] = run_program(build_sanitized(tmp_path, run, GCC), [run])
    with np.errstate(invalid="ignore"):
        wanted = np.array([each(values) for each in (np.sqrt, np.floor, np.ceil, np.trunc, np.rint, np.abs)])
    np.testing.assert_array_equal(actual, wanted)
    assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all()


def test_the_header_gives_the_region_and_the_memory(tmp_path):
    image, gain = hl.ImageParam(hl.Int(16), 2, "image"), hl.Param(hl.Int(16), "gain")
    gain.set_range(1, 9)
    g, f = hl.Func("g"), hl.Func("f")
    g[x, y] = image[2 * x, y] * gain
    f[x, y] = g[x - 1, y] + g[x, y + 2]
    g.compute_root()
    write_c(f, [image, gain], tmp_path, BARE)
    header = (tmp_path / "pipeline.h").read_text()
    for fact in (
        "gain: int16, at least 1, at most 9",
        "cover [2 * f_min0 - 2, 2 * f_max0]",
        "cover [f_min1, f_max1 + 2]",
    ):
        assert fact in header
    main = """
    #include "pipeline.h"
    int main(void) {
        halide_dimension_t wide[] = {{-2, 99, 1, 0}, {0, 99, 99, 0}}, own[] = {{0, 7, 1, 0}, {0, 5, 7, 0}};
        halide_buffer_t in = {0, NULL, NULL, 0, {halide_type_int, 16, 1}, 2, wide, NULL}, out = in;
        out.dim = own;
        const size_t size = pipeline_scratch_size(&in, 1, &out);
        own[0].min = 250000000;
        return size != 8 * 7 * 2 + 8 || size != PIPELINE_SCRATCH_SIZE_FOR(7, 5) || wide[0].extent != 99
            || pipeline_with_scratch(&in, 1, &out, NULL, 0) != halide_error_code_buffer_extents_too_large;
    }
    """
    (tmp_path / "main.c").write_text(main + "\n")
    command(CLANG, *STRICT, *SANITIZE, "main.c", "pipeline.c", "-o", "main", cwd=tmp_path)
    assert command(tmp_path / "main") == ""


@pytest.mark.parametrize("directive", [hl.Func.memoize, lambda g: g.debug_to_file("g.npy")])
def test_a_directive_that_needs_a_system_is_refused(tmp_path, directive):
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = x
    f[x] = g[x]
    directive(g.compute_root())
    with pytest.raises(hl.HalideError, match="which a noos target lacks"):
        write_c(f, [], tmp_path, BARE)
