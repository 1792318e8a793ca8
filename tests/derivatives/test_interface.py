"""The forms of `propagate_adjoints`, the keys of `Derivative`, refusals, and agreement with Halide."""

import numpy as np
import pytest

import transpiler as hl
from tests.oracle import with_halide

from .support import func, realized, weighted_sum, x

VALUES = np.array([1, 2, 2, 4], np.float32)
IMAGE, KERNEL = (np.random.default_rng(1).random(shape, np.float32) for shape in ((6, 8), (3, 3)))


def stages(lib):
    x, r = lib.Var("x"), lib.RDom([(0, 4)])
    b, p = lib.Buffer(VALUES), lib.Param(lib.Float(32), "p", 1.5)
    f, loss = lib.Func("f"), lib.Func("loss")
    f[x] = b[x] * b[x]
    f[1] = f[1] * 2
    f[2] = 3 * p
    loss[()] = 0.0
    loss[()] += f[r] * p
    d = lib.propagate_adjoints(loss)
    return [(d[key], [4]) for key in (b, f, (f, -1), (f, 0), (f, 1))] + [(d[p], []), (d[loss], [])]


def kinks(lib):
    b, r, loss = lib.Buffer(VALUES), lib.RDom([(0, 4)]), lib.Func("loss")
    loss[()] = lib.sum(lib.max(b[r], 2.0) + 3 * lib.min(b[r], 2.0) + 9 * lib.abs(b[r] - 2) + b[r] % 1.5)
    return [(lib.propagate_adjoints(loss)[b], [4])]


def convolution(lib):
    image, kernel = lib.Buffer(IMAGE), lib.Buffer(KERNEL)
    x, y, k, r = lib.Var("x"), lib.Var("y"), lib.RDom(kernel), lib.RDom(image)
    edge, blurred, loss = lib.BoundaryConditions.repeat_edge(image), lib.Func("blurred"), lib.Func("loss")
    blurred[x, y] = 0.0
    blurred[x, y] += edge[x + k.x - 1, y + k.y - 1] * kernel[k.x, k.y]
    loss[()] = 0.0
    loss[()] += lib.sin(blurred[r.x, r.y])
    d = lib.propagate_adjoints(loss)
    return [(d[image], [8, 6]), (d[kernel], [3, 3]), (d[blurred], [8, 6])]


def tuple_with_an_adjoint(lib):
    x, b = lib.Var("x"), lib.Buffer(VALUES)
    pair, out, adjoint = lib.Func("pair"), lib.Func("out"), lib.Func("adjoint")
    pair[x] = (b[x] * b[x], lib.exp(b[x]))
    out[x] = pair[x][0] / pair[x][1]
    adjoint[x] = lib.f32(x) - 1
    return [(lib.propagate_adjoints(out, adjoint, [(0, 4)])[b], [4])]


def results(lib, name):
    return [np.array(derivative.realize(sizes)) for derivative, sizes in globals()[name](lib)]


@pytest.mark.parametrize("name", ["stages", "kinks", "convolution", "tuple_with_an_adjoint"])
def test_agrees_with_halide(name):
    for ours, theirs in zip(results(hl, name), with_halide(results, name), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_the_adjoint_counts_only_within_its_bounds():
    b = hl.Buffer(VALUES)
    f = func(x, b[x] * b[x + 1])
    weights = hl.Buffer(np.array([10, 100], np.float32))
    weights.set_min([1])
    bound = hl.ImageParam(hl.Float(32), 1)
    bound.set(weights)
    for adjoint in [(weights,), (bound,), (func(x, hl.f64(x * 90 - 80)), [hl.Range(1, 2)])]:
        assert realized(hl.propagate_adjoints(f, *adjoint)[b], (6,)).tolist() == [0, 20, 420, 200, 0, 0]


def test_a_tuple_output_and_a_tuple_adjoint():
    b = hl.Buffer(VALUES)
    f = func(x, (b[x] * 2, x, b[x] ** 2))
    d = hl.propagate_adjoints(f, func(x, (1.0, 0, 10.0)), [(0, 4)])
    assert realized(d[b], (4,)).tolist() == [22, 42, 42, 82]
    assert d[f].types() == f.types()


def test_keys_that_get_no_gradient():
    b = hl.Buffer(VALUES)
    f = func(x, hl.floor(b[x]))
    d = hl.propagate_adjoints(weighted_sum(f, 4))
    assert not realized(d[b], (4,)).any()
    for unrelated in (func(x, 1.0), hl.Buffer(VALUES), hl.Param(hl.Float(32)), (f, 0), (f, -2)):
        assert not d[unrelated].defined()


def test_adjoints_can_be_scheduled():
    b = hl.Buffer(np.arange(40, dtype=np.float32))
    g = func(x, b[x] * b[x], "g")
    d = hl.propagate_adjoints(func(x, g[x] + g[x + 1]), np.ones(39, np.float32))
    outer, inner = hl.Var("outer"), hl.Var("inner")
    d[b].split(d[b].args()[0], outer, inner, 8).vectorize(inner).parallel(outer)
    d[g].compute_at(d[b], outer).vectorize(x, 8)
    assert realized(d[b], (40,)).tolist() == [0, *range(4, 156, 4), 78]


def test_a_long_chain():
    b = hl.Buffer(np.ones(104, np.float64))
    f = func(x, b[x])
    for _ in range(100):
        f = func(x, (f[x] + f[x + 1]) / 2).compute_root()
    assert realized(hl.propagate_adjoints(f, np.ones(4))[b], (104,)).sum() == pytest.approx(4)


TWICE = "float twice(float v) { return 2 * v; }"


def through_extern_stage(value):
    source, stage = func(x, value, "source").compute_root(), hl.Func("stage")
    stage.define_extern("elsewhere", [source], hl.Float(32), 1)
    return stage[x]


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda v: hl.ExternFunction(TWICE)(v), "uses the C function twice"),
        (lambda v: hl.reinterpret(hl.Float(32), hl.reinterpret(hl.UInt(32), v) >> 1), "uses reinterpret"),
        (through_extern_stage, "stage is an extern stage"),
    ],
)
def test_only_what_lies_behind_an_obstacle_is_refused(operation, message):
    behind, beside = hl.Buffer(VALUES, "behind"), hl.Buffer(VALUES)
    d = hl.propagate_adjoints(
        func(x, operation(func(x, behind[x] * 2)[x]) + beside[x]), np.ones(4, np.float32)
    )
    assert realized(d[beside], (4,)).tolist() == [1] * 4
    with pytest.raises(hl.HalideError, match=f"respect to behind.*{message}"):
        d[behind]


def test_a_func_that_is_read_anywhere_has_no_adjoint():
    b = hl.Buffer(VALUES)
    edge = hl.BoundaryConditions.repeat_edge(b)
    d = hl.propagate_adjoints(func(x, edge[hl.i32(b[x])]), np.ones(4, np.float32))
    assert realized(d[b], (4,)).tolist() == [0, 1, 2, 1]
    with pytest.raises(hl.HalideError, match="has no bounds"):
        d[edge]


def test_mistakes():
    pixels = hl.Buffer(np.ones(4, np.uint8), "pixels")
    f = func(x, hl.f32(pixels[x]))
    d = hl.propagate_adjoints(f, VALUES)
    for mistake, message in [
        (lambda: d[pixels], "pixels does not hold floats"),
        (lambda: d["f"], "cannot be indexed with a str"),
        (lambda: hl.propagate_adjoints(f[0]), "needs a Func"),
        (lambda: hl.propagate_adjoints(hl.Func("g")), "g has no definition"),
        (lambda: hl.propagate_adjoints(func((), 1)), "does not hold floats"),
        (lambda: hl.propagate_adjoints(f), "needs an adjoint"),
        (lambda: hl.propagate_adjoints(f, 1.0), "must be a Func, a Buffer"),
        (lambda: hl.propagate_adjoints(f, np.ones((2, 2))), "but its adjoint"),
        (lambda: hl.propagate_adjoints(f, f), r"\(min, extent\)"),
        (lambda: hl.propagate_adjoints(f, f, []), "each of its 1 dimensions"),
        (lambda: hl.propagate_adjoints(f, f, [(0, x)]), "cannot depend on x"),
    ]:
        with pytest.raises(hl.HalideError, match=message):
            mistake()
