"""Each mistake is told with its cause, the user's line and the usual fix."""

import math
import re
import time

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define

GIVEN = """
x, y, xo, xi, u = map(hl.Var, ["x", "y", "xo", "xi", "u"])
r, s = hl.RDom([(0, 4)], "r"), hl.RDom([(0, 4), (0, 4)], "s")
image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "gain")
small = hl.Buffer(np.zeros((4, 4), np.uint8), "small")
new, f, g, pair, total = map(hl.Func, ["new", "f", "g", "pair", "total"])
f[x, y] = x + y
g[x, y] = f[x, y] + f[x, y + 2]
pair[x] = (x, 0.5)
total[x] = 0
total[x] += s.x * s.y
"""

# A program whose statements are separated by ";", with a ! before the one to blame; the cause; the fix.
MISTAKES = [
    # Expressions
    ("new[x] = 1 if x > 0 else 2", "x has no truth value", "hl.select"),
    ("new[x] = max(x, 0)", "no truth value", "hl.max"),
    ("new[x] = (x > 0) and (x < 9)", "no truth value", "&, | and ~"),
    ("new[x] = math.sqrt(x)", "x has no Python value", "hl.sqrt"),
    ("new[x] = int(x / 2.0)", "no Python value", "hl.cast"),
    ("new[x] = [1, 2][x]", "no Python value", "hl.mux"),
    ("range(image.width())", "image.extent.0 has no Python value", "RDom"),
    ("new[x] = round(x / 2.0)", "round() cannot round", "hl.round"),
    ("new[x] = f(x, 0)", "Func f has values only at coordinates", "f[x, y]"),
    ("new[x] = image * 2", "ImageParam image has values only at coordinates", "image[x, y]"),
    ("new[x] = x + f", "got a Func", "f[x, y]"),
    ("new[x] = x + np.zeros(3)", "got a ndarray", "hl.Buffer"),
    ("new[x] = f[x, :]", "got a slice", "RDom"),
    ("new[x] = None", "got a NoneType", "returns it"),
    ("new[x] = image[x, 0] + 300", "300 does not fit uint8", "wider type"),
    ("new[x] = x & 1.5", "not int32 and float32", "cast one side"),
    ("new[x] = hl.select(x, 1, 2)", "needs a bool condition", "!= 0"),
    ("new[x] = hl.select(x > 0, x, 0.5)", "different types, int32 and float32", "cast them"),
    ("new[x] = hl.select(x > 0, 1)", "select got 2 arguments", "a last value"),
    ("new[x] = hl.clamp(image[x, 0], 0, gain)", "gain (int32) does not fit", "cast the value"),
    ("new[x] = hl.cast(np.uint8, x)", "Expected a Type", "hl.UInt(8)"),
    ("new[x] = hl.cast(hl.Int(24), x)", "cannot have type int24", "8- to 64-bit"),
    ("new[x] = hl.reinterpret(hl.UInt(8), x)", "widths differ", "hl.cast"),
    ("new[x] = hl.lerp(0.0, 1.0, x)", "weight has type int32", "float from 0 to 1"),
    ("new[x] = hl.min(f[x, r])", "at least two values", "hl.minimum"),
    ("new[x] = hl.sum(x)", "exactly one RDom", "index the expression"),
    ("new[x] = hl.sum(r + s.x)", "uses 2", "hl.sum(r, expression)"),
    ("new[x] = f[x]", "f has 2 dimensions, but is indexed with 1", "each dimension"),
    ("new[x] = f[x * 0.5, 0]", "Coordinate 0 of f must be an int32", "hl.i32"),
    ("new[x] = pair[x] + 1", "tuple of 2 values", "[0]"),
    ("new[x] = pair[x][2]", "no element 2", "from 0"),
    ("new[x] = hl.sum(f[s, 0])", "RDom s has 2 dimensions", "r.x"),
    ("new[x] = hl.sum(f[r.x, r.y])", "r$y is not a dimension", "RDom was made with"),
    # Definitions
    ("g[x, y] = new[x] * 2 + 1", "new is used before it has a definition", "define it"),
    ("new[x] = x + y", "uses the Var y", "add y"),
    ("new[x + 1] = x", "position 0 holds x + 1", "everywhere first"),
    ("new[x, x] = x", "x appears twice", "different Var"),
    ("new[x] = x + r", "reduction variable r$x", "hl.sum()"),
    ("total[x] += 0.5", "type int32, but this definition has type float32", "hl.cast"),
    ("total[x] = total[x - 1]", "reads total", "use an RDom"),
    ("total[x] += r + s.x", "two reduction domains", "one RDom"),
    ("f[x, y] += 1", "f cannot be updated", "before using it"),
    ("pair[x] = x", "2 values, but this definition has 1", "every element"),
    ("pair[x][0] += 1", "One element of Func pair", "whole tuple"),
    ("image[x, y] = 0", "image is an input", "define a Func"),
    ("s.where(s.x > 0)", "already used it", "call where() first"),
    ("hl.RDom(0, 10, 0, 10)", "one list of (min, extent) pairs", "[(0, 10), (0, 20)]"),
    ("hl.RDom([0, 10])", "list of (min, extent) pairs", "[(0, 10), (0, 20)]"),
    ("hl.RDom([(0, x)])", "cannot depend on x", "Params"),
    ("hl.ImageParam(hl.UInt(8), 'input')", "dimensions, not 'input'", "hl.UInt(8), 2"),
    ("hl.BoundaryConditions.repeat_edge(f)", "bounds of Func f", "(min, extent)"),
    # Schedules
    ("new.vectorize(x, 8)", "new has no definition", "define it first"),
    ("f.split(x, xo, xi, 4).vectorize(x)", "no loop over x. Its loops, innermost first: xi, xo, y", "split"),
    ("f.split(x, y, xi, 4)", "already has a loop over y", "new Var"),
    ("f.split(x, xo, xi, 0)", "factor for x of f is 0", "positive"),
    ("f.split(x, xo, xi, 16 / 2)", "split factor must be an int32", "hl.i32"),
    ("f.vectorize(8)", "Expected a Var or an RVar, but got 8", "name a loop"),
    ("f.vectorize(x, 8, 'GuardWithIf')", "Expected a TailStrategy", "hl.TailStrategy."),
    ("f.tile(x, y, 8, 8)", "tile got the wrong arguments", "xi, yi"),
    ("f.compute_at(y, g)", "needs a Func, but got a Var", "the Func itself"),
    ("f.bound(u, 0, 4)", "u is not a dimension of f", "x, y"),
    ("f.specialize(x > 0)", "cannot depend on x", "Params"),
    ("total.update(1)", "no update 1", "numbered from 0"),
    ("total.update().parallel(s.y)", "would race", "rfactor()"),
    ("total.update().rfactor(s.y)", "list of pairs", "[(r.y, u)]"),
    ("total.update().rfactor(s.y, x)", "x is not a new Var", "use a new Var"),
    ("total.update().vectorize(x, 4, hl.TailStrategy.ShiftInwards)", "change the result", "GuardWithIf"),
    ("total[x] = total[x] * s.x + s.y; !total.update(1).reorder(s.y, s.x)", "reorders", "in their order"),
    ("!f.vectorize(x, 8); g.realize([8, 8])", "f is computed inline", "f.compute_root()"),
    ("!f.store_root(); g.realize([8, 8])", "f is computed inline", "compute_at"),
    ("!f.memoize(); g.realize([8, 8])", "cannot be memoized", "f.compute_root()"),
    ("!f.compute_at(g, u); g.realize([8, 8])", "g has no loop over u", "(g, x), (g, y)"),
    ("!f.compute_at(pair, x); g.realize([8, 8])", "pair is not part of this pipeline", "compute_root()"),
    ("f.compute_at(g, y); !f.store_at(g, x); g.realize([8, 8])", "computed outside", "(g, y)"),
    ("!g.compute_at(f, y); g.realize([8, 8])", "g is an output", "drop the directive"),
    ("!g.unroll(x); g.realize([8, 8])", "no constant bound", "unroll(x, 4)"),
    ("!g.compute_with(f.compute_root(), y); g.realize([8, 8])", "needs the other's", "not depend"),
    ("!f.compute_root().bound(x, 0, 4); g.realize([8, 8])", "bound", "bound"),
    ("!f.store_root().compute_at(g, y).fold_storage(y, 2); g.realize([8, 8])", "3 are needed", "larger"),
    ("f.debug_to_file('f.png')", "cannot write f to f.png", ".npy"),
    # Running
    ("new.realize([4])", "new has no definition", "define it first"),
    ("g.realize([4])", "2 dimensions, but 1 sizes", "[width, height]"),
    ("g.realize([4.0, 4])", "must be integers", "int()"),
    ("g.realize(small)", "has type int32, but the buffer given has type uint8", "cast"),
    ("new[x] = x * gain; !new.realize([4])", "Param gain, declared at user.py:4", "gain.set("),
    ("new[x] = image[x, 0]; !new.realize([4])", "has no buffer", "image.set("),
    ("image.set(hl.Buffer(np.zeros((4, 4))))", "was given float64", "convert"),
    ("!new[x] = small[x + 1, 0]; new.realize([4])", "small", "BoundaryConditions"),
    ("!new[x] = small[f.compute_root()[x, 0] * total[x], 0]; new.realize([4])", "small", "clamp"),
    ("new[x] = x * gain; !new.compile_to_callable([])", "gain", "add it to the list"),
]


@pytest.mark.parametrize(("program", "cause", "fix"), MISTAKES, ids=[mistake[0] for mistake in MISTAKES])
def test_mistake(program, cause, fix):
    lines = (GIVEN + program.replace("; ", "\n")).splitlines()
    blamed = next((i for i, line in enumerate(lines, 1) if line.startswith("!")), len(lines))
    code = compile("\n".join(line.removeprefix("!") for line in lines), "user.py", "exec")
    with pytest.raises(hl.HalideError) as caught:
        exec(code, {"hl": hl, "np": np, "math": math})
    told, _, advice = str(caught.value).partition("\nFix: ")
    assert told.startswith(f"user.py:{blamed}: ")
    assert cause in told
    assert fix in advice


x = hl.Var("x")


def chain(length, step):
    f = define("f", x, hl.f32(x))
    for _ in range(length):
        f = define("f", x, step(f))
    return f


def deep_expression():
    value = hl.f32(x)
    for _ in range(20_001):
        value = hl.sqrt(value)
    return define("f", x, value)


@pytest.mark.parametrize(
    ("build", "cause", "fix"),
    [
        (lambda: chain(10_001, lambda f: f[x]), "more than 10000 Funcs", "split it"),
        (deep_expression, "more than 20000 operations deep", "RDom"),
        (lambda: define("f", x, x * x).unroll(x, 60_000), "more than 200,000 operations", "smaller factor"),
        (lambda: chain(40, lambda f: f[2 * x] + f[2 * x + 1]), "Inlining f", "compute_root()"),
    ],
    ids=["Funcs", "depth", "unrolled", "inlined"],
)
def test_limits_are_refused_quickly(build, cause, fix):
    start = time.process_time()
    with pytest.raises(hl.HalideError, match=f"(?s){re.escape(cause)}.*Fix: .*{re.escape(fix)}"):
        build().compile_jit()
    assert time.process_time() - start < 10
