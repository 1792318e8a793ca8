"""Stages and scalar functions that are written in C."""

import ctypes
import os
import subprocess

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, events, noise, run, same

x, y = hl.Var("x"), hl.Var("y")

# Adds each value to the one `gap` further on, and fails for a negative gap.
PAIRS = """
int pairs(halide_buffer_t *in, int32_t gap, halide_buffer_t *out)
{
    if (gap < 0) return 7;
    if (!in->host) {
        in->dim[0].min = out->dim[0].min;
        in->dim[0].extent = out->dim[0].extent + gap;
        return 0;
    }
    const int32_t *from = (const int32_t *)in->host + (out->dim[0].min - in->dim[0].min);
    for (int i = 0; i < out->dim[0].extent; i++) ((int32_t *)out->host)[i] = from[i] + from[i + gap];
    return 0;
}
"""

DECLARATIONS = """
#include <stdint.h>
typedef struct { int32_t min, extent, stride; uint32_t flags; } halide_dimension_t;
typedef struct {
    uint64_t device; void *interface; uint8_t *host; uint64_t flags;
    uint32_t type; int32_t dimensions; halide_dimension_t *dim; void *padding;
} halide_buffer_t;
double loaded_half(double a) { return a / 2; }
"""


def pairs_of(source, gap):
    f = hl.Func("summed")
    f.define_extern("pairs", [source, gap], hl.Int(32), [x], source=PAIRS)
    return f


def test_an_extern_stage_says_what_it_needs(capsys):
    squares = define("squares", x, x * x).compute_root().trace_stores()
    f = pairs_of(squares, 2)
    assert (f.is_extern(), f.extern_function_name(), f.dimensions()) == (True, "pairs", 1)
    same(run(define("g", x, f[x + 1]), 3), [10, 20, 34])
    assert events(capsys, "Store") == [f"Store squares.0({i}) = {i * i}" for i in range(1, 6)]


@pytest.mark.parametrize("inner_producer", [False, True])
def test_an_extern_stage_inside_a_loop(inner_producer):
    squares = define("squares", x, x * x).compute_root()
    f = pairs_of(squares, 1)
    g = define("g", x, f[x] * 2).split(x, x, y, 4).parallel(x)
    f.compute_at(g, x)
    if inner_producer:
        squares.compute_at(g, x)
    same(run(g, 11), 2 * (np.arange(11) ** 2 + np.arange(1, 12) ** 2))


def test_extern_stages_chain_from_an_input_to_the_output():
    a, image, gap = noise(10), hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), 2)
    f = pairs_of(pairs_of(image, gap), 1)
    f.infer_input_bounds([7])
    assert image.get().width() == 10
    image.set(hl.Buffer(a))
    same(run(f, 7), np.convolve(a, [1, 1, 1, 1], "valid"))
    with pytest.raises(hl.HalideError, match="image"):
        run(f, 8)
    gap.set(-1)
    with pytest.raises(hl.HalideError, match="pairs returned 7"):
        run(f, 7)


def test_an_extern_stage_may_give_a_tuple_and_fail():
    source = """
    int fill(float scale, halide_buffer_t *a, halide_buffer_t *b) {
        for (int y = 0; y < a->dim[1].extent && a->host; y++)
            for (int x = 0; x < a->dim[0].extent; x++) {
                ((float *)a->host)[x * a->dim[0].stride + y * a->dim[1].stride] = scale * (x + a->dim[0].min);
                b->host[x * b->dim[0].stride + y * b->dim[1].stride] = (uint8_t)(y + b->dim[1].min);
            }
        return a->host && scale == 0;
    }"""
    scale, f = hl.Param(hl.Float(32), 0.5), hl.Func("f")
    f.define_extern("fill", [scale], types=[hl.Float(32), hl.UInt(8)], dimensionality=2, source=source)
    f.compute_root().reorder_storage(hl._1, hl._0)
    g = define("g", (x, y), f[x + 1, y][0] + f[x, y + 1][1])
    same(run(g, 2, 2), [[1.5, 2], [2.5, 3]])
    scale.set(0)
    with pytest.raises(hl.HalideError, match="fill returned 1 when asked to compute f"):
        run(g, 2, 2)


def test_symbols_that_the_process_has_loaded(tmp_path):
    (tmp_path / "own.c").write_text(DECLARATIONS + PAIRS.replace("pairs", "loaded_pairs"))
    build = [*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", "own.c", "-o", "own.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    ctypes.CDLL(str(tmp_path / "own.so"), ctypes.RTLD_GLOBAL)
    a, f = noise(6), hl.Func()
    f.define_extern("loaded_pairs", [hl.Buffer(a), 1], hl.Int(32), 1)
    half = hl.ExternFunction("double loaded_half(double);")
    same(run(define("g", x, half(f[x])), 5), (a[1:] + a[:-1]) / 2)


def test_a_missing_symbol_is_named():
    f = hl.Func()
    f.define_extern("defined_nowhere", [], hl.Int(32), 1)
    with pytest.raises(hl.HalideError, match="defined_nowhere"):
        run(f, 1)


def test_cpp_names_are_refused():
    with pytest.raises(hl.HalideError, match='extern "C"'):
        hl.Func().define_extern("f", [], hl.Int(32), 1, hl.NameMangling.CPlusPlus)


def test_a_stage_must_match_its_source():
    with pytest.raises(hl.HalideError, match=r"int pairs\(halide_buffer_t \*, float, halide_buffer_t \*\)"):
        pairs_of(hl.Buffer(noise(3)), 1.5)


UNTIDY = """\ufeff// A } in a comment, continued \\
   int hidden(void);
#include <math.h>
#include <stdint.h>
#define TWICE(a) \\
    ((a) * 2) /* a comment that
    outlives its line */
typedef unsigned short sample;
typedef struct { int a; } unused;
enum { ONE = 1 };
static const int table[] = {1, 2, 3};
/* int also_hidden(void) { */
static inline __attribute__((unused)) int brace(void) { return "}"[0] - '}'; }
static sample scaled(const sample value, double gain)
{
    if (value > 100) { return 0; }
    return (sample)(TWICE(value) * fabs(gain)) + brace() + table[0] - ONE;
}
""".replace("\n", "\r\n")


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_scalar_function_from_untidy_source(lanes):
    scaled, brace = hl.ExternFunction(UNTIDY), hl.ExternFunction(UNTIDY, "brace")
    f = define("f", x, scaled(hl.u8(x), -1.5) + hl.u16(brace())).vectorize(x, lanes)
    assert f.type() == hl.UInt(16)
    same(run(f, 11), np.arange(11) * 3)


def test_a_function_of_the_c_library():
    root = hl.ExternFunction("double cbrt(double x);")
    np.testing.assert_allclose(run(define("f", x, root(x * x * x)), 4), range(4))


def test_an_impure_function_is_called_at_every_point():
    tick = hl.ExternFunction("static int ticks; static int tick(void) { return ticks++; }", pure=False)
    same(np.diff(run(define("f", (x, y), tick()), 3, 2).ravel()), [1] * 5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: hl.ExternFunction("int f(int a;"), "could not be read"),
        (lambda: hl.ExternFunction("int a;"), "has no function"),
        (lambda: hl.ExternFunction(UNTIDY, "hidden"), "no function named hidden"),
        (lambda: hl.ExternFunction("void f(int a);"), "only numbers and pointers"),
        (lambda: hl.ExternFunction("int f(int a, ...);"), "only numbers and pointers"),
        (lambda: hl.ExternFunction("struct p { int a; }; int f(struct p a);"), "only numbers and pointers"),
        (lambda: hl.ExternFunction("int f(struct { int a; } a);"), "only numbers and pointers"),
        (lambda: hl.ExternFunction("int f(int);")(x, y), "takes 1 arguments, but got 2"),
        (lambda: hl.ExternFunction("int f(uint8_t);")(x), "is uint8, but x is int32"),
        (lambda: hl.ExternFunction("int f(int);")(0.5), "is int32, but 0.5 is float32"),
        (lambda: hl.evaluate(hl.ExternFunction("int f(void) { return unknown; }")()), "unknown"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(hl.HalideError, match=message):
        mistake()
