"""What can be written on either side of a definition, and the ways to run it."""

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, events, noise, run, same

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
A = noise(5, 7)


def test_tuple_updates_read_before_they_write():
    f, r = define("f", x, (x, hl.Expr(1), 0.5)), hl.RDom([(0, 5)])
    a, b, half = f[x]
    f[x] = (b, a + b, half + r)
    assert [part.tolist() for part in run(f, 2)] == [[5, 8], [8, 13], [10.5, 10.5]]
    assert (f.outputs(), f.types()) == (3, [hl.Int(32), hl.Int(32), hl.Float(32)])


def test_select_and_mux_on_tuples():
    pair = define("pair", x, hl.Tuple((x, x * 0.5)))
    chosen = hl.select(x == 0, pair[x + 1], x == 1, (7, 7.0), pair[x + 2])
    each = hl.select((x == 0, x == 1), (1, 2), (3, 4))
    f = define("f", x, (*chosen, *each, *hl.mux(x, [(1, 2), (3, 4)]), hl.mux(x - 1, [5, 6, 7])))
    same(run(f, 3), [[1, 7, 4], [0.5, 7, 2], [1, 3, 3], [4, 2, 4], [1, 3, 3], [2, 4, 4], [7, 5, 6]])


def test_outputs_of_different_shapes_where_one_reads_the_other():
    f = define("f", x, x * x)
    g = define("g", (x, y), (f[x] + y, hl.u8(y)))
    outputs = [np.zeros(4, np.int32), np.zeros((2, 3), np.int32), np.zeros((2, 3), np.uint8)]
    hl.Pipeline([f, g]).realize(list(map(hl.Buffer, outputs)))
    assert [a.tolist() for a in outputs] == [[0, 1, 4, 9], [[0, 1, 4], [1, 2, 5]], [[0, 0, 0], [1, 1, 1]]]
    same(run(hl.Pipeline([f, define("h", x, -x)]), 3), [[0, 1, 4], [0, -1, -2]])


def test_zero_dimensions():
    scale = hl.ImageParam(hl.Int(32), 0)
    scale.set(hl.Buffer(np.array(3, np.int32)))
    r, total = hl.RDom(hl.Buffer(A)), hl.Func()
    total[()] = 0
    total[()] += hl.Buffer(A)[r.x, r.y] * scale[()]
    assert total.realize()[()] == 3 * A.sum()
    same(run(define("f", x, total.compute_root()[()] + x), 2), 3 * A.sum() + np.arange(2))


def test_implicit_variables():
    f = define("f", hl._, hl.Buffer(A)[hl._] * 2)
    g = define("g", (c, hl._), f[hl._] + f[0, hl._0] * c)
    g[c, hl._] += 1
    assert [v.name() for v in g.args()] == ["c", "_0", "_1"]
    g.vectorize(hl._0, 4)
    same(run(g, 2, 5, 5), 2 * A[:, :5, None] + 2 * A[None, :, :1] * np.arange(2) + 1)
    same(run(hl.Func(hl.Buffer(A)), 7, 5), A)


def test_typed_funcs():
    later = hl.Func(name="later", required_dimensions=1, required_type=hl.Float(64))
    assert (later.type(), later.dimensions(), later.defined()) == (hl.Float(64), 1, False)
    user = define("user", x, later[x] * 2)
    later[x] += hl.f64(hl.RDom([(0, 4)])) + x
    same(run(user, 2), [12, 20])


@pytest.mark.parametrize("lanes", [1, 4])
def test_where(lanes):
    a, r = hl.Buffer(A), hl.RDom([(0, 7), (0, 5)])
    r.where(r.x >= r.y)
    r.where(a[r.x, r.y] % 2 == 0)
    f = define("f", (x, y), -1)
    f[r.x, r.y] = a[r.x, r.y]
    f.update().vectorize(r.x, lanes)
    same(run(f, 7, 5), np.where(np.triu(A % 2 == 0), A, -1))


def test_scans():
    across, up = hl.RDom([(1, 6)]), hl.RDom([(1, 4)])
    f = define("f", (x, y), hl.Buffer(A)[x, y])
    f[across, y] += f[across - 1, y]
    f[x, 4 - up] += f[x, 5 - up]
    same(run(f, 7, 5), A.cumsum(1)[::-1].cumsum(0)[::-1])


def test_histogram_of_bytes_needs_no_clamp():
    image = noise(20, 30, dtype=np.uint8, high=256)
    r, f = hl.RDom(hl.Buffer(image)), define("f", x, 0)
    f[hl.Buffer(image)[r.x, r.y]] += 1
    same(run(f, 256), np.bincount(image.ravel(), minlength=256))


def test_scatter_and_gather_swap():
    f, r = define("f", x, x * x), hl.RDom([(0, 3)])
    f[hl.scatter([r, 5 - r])] = f[hl.gather([5 - r, r])]
    f[hl.scatter([0, 1])] = hl.gather([f[1], f[0]])
    same(run(f, 6), [16, 25, 9, 4, 1, 0])


def test_inline_reductions():
    r = hl.RDom([(0, 7)])
    value = hl.Buffer(A)[r, y]
    folds = (
        hl.sum(value),
        hl.product(value % 3 + 1),
        hl.minimum(value),
        hl.maximum(rdom=r, expr=value, name="m"),
    )
    f = define("f", y, (*folds, *hl.argmin(value % 3), *hl.argmax(r, hl.f32(value))))
    sums = A.sum(1), (A % 3 + 1).prod(1), A.min(1), A.max(1)
    same(run(f, 5), [*sums, (A % 3).argmin(1), (A % 3).min(1), A.argmax(1), A.max(1)])


def test_argmax_over_two_dimensions():
    r = hl.RDom(hl.Buffer(A))
    row, column = np.unravel_index(A.argmax(), A.shape)
    assert hl.evaluate(hl.argmax(hl.Buffer(A)[r.x, r.y])) == (column, row, A.max())


def test_nested_reductions():
    r, s = hl.RDom([(0, 7)]), hl.RDom([(0, 5)])
    value = hl.Buffer(A)[r, s]
    f = define("f", x, hl.maximum(hl.sum(r, value + x)))
    f[x] += hl.minimum(r, value * x)
    same(run(f, 3), [(A + i).sum(1).max() + (A * i).min(1).sum() for i in range(3)])


def test_a_reduction_variable_counts_even_where_it_cancels():
    r, one = hl.RDom([(0, 6)]), hl.RDom([(2, 1)])
    counts = [r * 0 + 1, r - r + 1, hl.select(r >= 0, 1, 1), hl.min(r + 9, 1), hl.i32(r == r), r % 1 + 1]
    counts += [hl.i32(hl.u8(r) << 8) + 1, hl.i32(hl.f32(r) * 0.0 + 1), r**0, hl.mux(r, [1]), r / 0 + 1]
    assert hl.evaluate((*map(hl.sum, counts), hl.sum(one))) == (*[6] * len(counts), 2)


def test_a_named_rdom_that_is_not_used_is_not_looped_over():
    assert hl.evaluate(hl.sum(hl.RDom([(0, 6)]), 5)) == 5


def test_a_reduction_may_be_empty():
    count = hl.Param(hl.Int(64), 0)
    f = define("f", (), hl.sum(hl.Buffer(A)[hl.RDom([(0, count)]), 0]))
    for n in (0, -3, 4):
        count.set(n)
        assert run(f) == A[0, : max(n, 0)].sum()


def test_undef_leaves_the_output_alone():
    f = define("f", x, (hl.undef(hl.Int(32)), hl.select(x % 2 == 0, x, hl.undef(hl.Int(32)))))
    f[x] = (f[x][0] * 2, hl.undef(hl.Int(32)))
    a, b = np.arange(9, dtype=np.int32), np.full(9, -1, np.int32)
    f.vectorize(x, 4).realize([hl.Buffer(a), hl.Buffer(b)])
    same([a, b], [range(0, 18, 2), [0, -1, 2, -1, 4, -1, 6, -1, 8]])


def test_print(capsys):
    shown = hl.print_when(x == 1, x * 2, "100% of", hl.f32(x) / 4, hl.u64(2**64 - 1), x > 0, 'a "b"\\')
    same(run(define("f", x, shown + 1).vectorize(x, 4), 4), [1, 3, 5, 7])
    assert events(capsys) == ['2 100% of 0.250000 18446744073709551615 true a "b"\\']


def test_require():
    limit = hl.Param(hl.Int(32), 40)
    f = define("f", x, hl.require(x < limit, x * 2, "x is", x)).vectorize(x, 4).parallel(x)
    same(run(f, 40), range(0, 80, 2))
    limit.set(39)
    with pytest.raises(hl.HalideError, match="requirement failed in f: x is 39"):
        run(f, 40)


def test_evaluate_gives_python_values():
    values = hl.evaluate((hl.u8(255) + 2, hl.Expr(1) / 2.0, hl.Expr(2) > 1, abs(hl.Expr(-3)), +hl.Expr(4)))
    assert [(type(v), v) for v in values] == [(int, 1), (float, 0.5), (bool, True), (int, 3), (int, 4)]


PADDINGS = {
    "repeat_edge": "edge",
    "repeat_image": "wrap",
    "mirror_image": "symmetric",
    "mirror_interior": "reflect",
    "constant_exterior": "constant",
}


def extended(source, *bounds):
    conditions = [(getattr(hl.BoundaryConditions, n), [0] * (n == "constant_exterior")) for n in PADDINGS]
    return [condition(source, *fill, *bounds) for condition, fill in conditions]


@pytest.mark.parametrize("lanes", [1, 8])
def test_boundary_conditions(lanes):
    image = hl.ImageParam(hl.Int(32), 2)
    f = define("f", (x, y), [g[x - 9, y - 14] for g in extended(image)]).vectorize(x, lanes)
    for a in (A, noise(1, 1) + 1, noise(2, 40)):
        buffer = hl.Buffer(a)
        buffer.set_min([3, -2])
        image.set(buffer)
        same(run(f, a.shape[1] + 24, a.shape[0] + 24), [np.pad(a, 12, mode) for mode in PADDINGS.values()])


@pytest.mark.parametrize(
    ("bounds", "part", "padding"),
    [
        ([(1, 3), (2, 2)], A[2:4, 1:4], ((2, 1), (1, 3))),
        ([hl.Range(1, 3)], A[:, 1:4], ((0, 0), (1, 3))),
        ([(hl.Expr(), hl.Expr()), (2, 2)], A[2:4], ((2, 1), (0, 0))),
    ],
)
def test_boundary_conditions_with_given_bounds(bounds, part, padding):
    source = define("source", (x, y), hl.Buffer(A)[x, y])
    f = define("f", (x, y), [g[x, y] for g in extended(source, bounds)])
    same(run(f, 7, 5), [np.pad(part, padding, mode) for mode in PADDINGS.values()])


def test_constant_exterior_of_a_tuple():
    pair = define("pair", x, (x, hl.u8(x)))
    same(
        run(hl.BoundaryConditions.constant_exterior(pair, (-1, 9), [(1, 2)]), 4),
        [[-1, 1, 2, -1], [9, 1, 2, 9]],
    )


def test_a_buffer_is_read_when_the_pipeline_runs():
    a = noise(4)
    buffer = hl.Buffer(a)
    buffer.set_min([10])
    f = define("f", x, buffer[x + 10] + buffer[hl.Expr(13)])
    same(run(f, 4), a + a[3])
    a += 5
    same(run(f, 4), a + a[3])


def test_constraints_are_checked():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.dim(dimension=0).set_bounds(min=0, extent=7).dim(1).set_stride(image.width())
    f = define("f", (x, y), image[x, y] + image.height())
    f.output_buffer().dim(1).set_extent(image.height())
    image.set(hl.Buffer(A))
    same(run(f, 7, 5), A + 5)
    with pytest.raises(hl.HalideError, match=r"extent"):
        f.realize(hl.Buffer(hl.Int(32), [7, 4]))
    image.set(hl.Buffer(noise(5, 8)))
    with pytest.raises(hl.HalideError, match=r"image.* 8"):
        run(f, 7, 5)


def test_a_params_range_bounds_an_index():
    at = hl.Param(hl.Int(32), "at", 2)
    at.set_range(0, 4)
    f = define("f", x, hl.Buffer(A)[x, at])
    same(run(f, 7), A[2])
    at.set(5)
    with pytest.raises(hl.HalideError, match=r"at.* 5"):
        run(f, 7)


def test_infer_input_bounds():
    image = hl.ImageParam(hl.UInt(8), 2)
    f = define("f", (x, y), image[x - 1, 2 * y] + image[x + 2, 2 * y + 1])
    f.infer_input_bounds([10, 4])
    assert [(image.get().dim(d).min(), image.get().dim(d).extent()) for d in (0, 1)] == [(-1, 13), (0, 8)]
    image.get().fill(2)
    same(run(f, 10, 4), np.full((4, 10), 4))


def test_callable_takes_keywords():
    image, gain = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "gain")
    f = define("f", (x, y), image[x, y] * gain)
    assert [argument.name for argument in f.infer_arguments()] == ["image", "gain"]
    scale, out = f.compile_to_callable([image, gain]), np.zeros_like(A)
    scale(A, 2, out)
    same(out, A * 2)
    scale(f=hl.Buffer(out), gain=3, image=A)
    same(out, A * 3)


def test_add_requirement():
    n = hl.Param(hl.Int(32), 2)
    pipeline = hl.Pipeline(define("f", x, x * n))
    pipeline.add_requirement(n % 2 == 0, "n must be even, not", n)
    same(run(pipeline, 3), [0, 2, 4])
    n.set(3)
    with pytest.raises(hl.HalideError, match="n must be even, not 3"):
        run(pipeline, 3)


def test_target_queries():
    target = hl.get_jit_target_from_environment()
    lanes = hl.target_natural_vector_size(hl.Int(16))
    features = hl.target_has_feature(hl.TargetFeature.StrictFloat), hl.target_arch_is(target.arch)
    f = define("f", x, (lanes, hl.target_bits(), hl.target_os_is(target.os), *features)).vectorize(x, lanes)
    answers = [target.natural_vector_size(hl.Int(16)), target.bits, True, False, True]
    assert [part[0] for part in run(f, 1)] == answers
    assert f.realize([1], target.with_feature(hl.TargetFeature.StrictFloat))[3][0]


def test_a_func_shows_its_definitions():
    r, f = hl.RDom([(1, 3)], "r"), hl.lambda_func(x, x + 1)
    f[r] += 2
    assert (f.num_update_definitions(), f.rvars()[0].name(), hl.RVar(r).name()) == (1, "r$x", "r$x")
    assert hl.evaluate((f.rvars()[0].extent(), hl.sum(f.update_args()[0]))) == (3, 6)
    same(run(define("g", x, f.value()), 2), [1, 2])


def test_vars_and_funcs_are_made_from_a_string():
    (i, j), (f,) = hl.vars("i j"), hl.funcs("f")
    f[i, j] = i - j
    assert (j.name(), f.name(), f.realize([2, 3])[1, 2]) == ("j", "f", -1)
