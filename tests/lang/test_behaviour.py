"""The examples that must hold, and the cases where we are deliberately better than Halide 21."""

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, events, loop_nest, noise, run, same

x, y, xo, yo, xi, yi, u = map(hl.Var, ["x", "y", "xo", "yo", "xi", "yi", "u"])


def gradient():
    return define("f", (x, y), x + 10 * y)


def expected_gradient(width, height):
    return np.arange(width) + 10 * np.arange(height)[:, None]


def test_realize_takes_sizes_one_by_one():
    out = gradient().realize(3, 4)
    assert (out.width(), out.height(), out[2, 3]) == (3, 4, 32)


def test_adding_one_to_a_buffer():
    b = define("B", (x, y), hl.Buffer(np.ones((4, 4), np.uint8))[x, y] + 1)
    fresh, fortran = hl.Buffer(hl.UInt(8), [4, 4]), np.zeros((4, 4), np.uint8, order="F")
    b.realize(fresh)
    b.realize(hl.Buffer(fortran))
    for result in (b.realize(4, 4), fresh, fortran):
        same(np.asanyarray(result), np.full((4, 4), 2))


@pytest.mark.parametrize(
    ("schedule", "loops"),
    [
        (lambda f: f, ["for y:", "for x:"]),
        (lambda f: f.reorder(y, x), ["for x:", "for y:"]),
        (lambda f: f.fuse(x, y, hl.Var("xy_fuse")), ["for x.xy_fuse:"]),
        (lambda f: f.unroll(x, 2), ["for y:", "for x.x:", "unrolled x.v in [0, 1]:"]),
        (lambda f: f.vectorize(x, 4), ["for y:", "for x.x:", "vectorized x.v in [0, 3]:"]),
        (lambda f: f.parallel(y, 4), ["parallel y.y:", "for y.v in [0, 3]:", "for x:"]),
        (
            lambda f: f.tile(x, y, xo, yo, xi, yi, 4, 8),
            ["for y.yo:", "for x.xo:", "for y.yi in [0, 7]:", "for x.xi in [0, 3]:"],
        ),
    ],
)
def test_loop_nests(schedule, loops, capsys):
    f = schedule(gradient())
    lines = ["produce f:", *loops, "f(...) = ..."]
    assert loop_nest(f, capsys) == ["  " * depth + line for depth, line in enumerate(lines)]
    for width, height in [(9, 17), (3, 2), (1, 1), (0, 3), (3, 0)]:
        same(run(f, width, height), expected_gradient(width, height))


def block_mean():
    p = define("p", (x, y), hl.sin(x * y))
    c = define("c", (x, y), (p[x, y] + p[x, y + 1] + p[x + 1, y] + p[x + 1, y + 1]) / 4)
    return p.trace_stores(), c.trace_stores()


def check_block_mean(c):
    s = np.sin(np.outer(range(5), range(5)))
    np.testing.assert_allclose(run(c, 4, 4), (s[1:, 1:] + s[1:, :4] + s[:4, 1:] + s[:4, :4]) / 4, atol=1e-6)


def test_compute_at_recomputes_rows(capsys):
    p, c = block_mean()
    p.compute_at(c, y)
    check_block_mean(c)
    lines = events(capsys)
    assert sum(line.startswith("Store p.") for line in lines) == 40
    assert {"Store p.0(4, 1) = -0.756802", "Store c.0(0, 0) = 0.210368"} <= set(lines)
    assert lines[-1] == "End pipeline c.0()"
    nest = loop_nest(c, capsys)
    assert nest[1:3] == ["  for y:", "    produce p:"]
    assert "    consume p:" in nest


@pytest.mark.parametrize(("parallel", "stores"), [(False, 25), (True, 40)])
def test_store_root_slides_unless_the_loop_is_parallel(parallel, stores, capsys):
    p, c = block_mean()
    p.store_root().compute_at(c, y)
    if parallel:
        c.parallel(y)
    check_block_mean(c)
    assert len(events(capsys, "Store p.")) == stores


def test_legal_updates():
    f, a = gradient(), expected_gradient(100, 101)
    f[3, 7] = a[7, 3] = 34
    f[x, y] = f[x, y] + 17
    a += 17
    f[x, 3] = f[x, 10] * f[x, 0]
    a[3] = a[10] * a[0]
    f[0, y] = f[0, y] / f[3, y]
    a[:, 0] //= a[:, 3]
    f[x, 17] = x + 8
    a[17] = np.arange(100) + 8
    f[0, y] = y * 8
    a[:, 0] = np.arange(101) * 8
    f[x, x + 1] = x + 8
    a[range(1, 101), range(100)] = np.arange(100) + 8
    f[y / 2, y] = f[0, y] * 17
    a[range(101), np.arange(101) // 2] = a[:, 0] * 17
    same(run(f, 100, 101), a)


def test_illegal_updates():
    f = gradient()
    for site, value in [((x, 0), f[x + 1, 0]), ((y, y + 1), y + 8), ((y, x), y - x), ((3, 4), x + y)]:
        with pytest.raises(hl.HalideError, match="must keep its own position"):
            f[site] = value
    assert not f.has_update_definition()


def test_any_layout_works_without_a_copy():
    image = hl.ImageParam(hl.Int(32), 2)
    f = define("f", (x, y), image[x, y] * 2).vectorize(x, 8)
    for layout in (np.asfortranarray, lambda a: a[::-1, ::-1], lambda a: a[::2, 1::3]):
        source, target = layout(noise(10, 60)), layout(noise(10, 60))
        image.set(hl.Buffer(source))
        source += 1
        f.realize(hl.Buffer(target))
        same(target, source * 2)


def test_read_only_input():
    a = noise(5)
    a.flags.writeable = False
    same(run(define("f", x, hl.Buffer(a)[x] + 1), 5), a + 1)


def test_output_may_overlap_an_input():
    a = np.arange(40, dtype=np.int32)
    define("f", x, hl.Buffer(a)[39 - x]).realize(hl.Buffer(a))
    same(a, np.arange(40)[::-1])


def test_constants_keep_their_value_and_type():
    values = [np.uint8(200), np.int16(-3), np.int64(1 << 40), np.float32(0.1), np.float64(0.1), np.True_]
    tenth, *results = run(define("f", x, [hl.f64(x + 3) * 0.1, *values]), 1)
    assert tenth[0] == 3 * 0.1
    assert [(r.dtype, r[0]) for r in results] == [(v.dtype, v) for v in values]


def test_float_division_by_a_literal_zero():
    for result in run(define("f", x, (hl.f32(x - 1) / 0, hl.f64(x - 1) / 0.0)), 3):
        same(result, [-np.inf, np.nan, np.inf])


def test_where_keeps_an_index_in_range():
    a, r = noise(10), hl.RDom([(-2, 5)])
    r.where((x + r >= 0) & (x + r < 10))
    f = define("f", x, 0)
    f[x] += hl.Buffer(a)[x + r]
    same(run(f, 10), np.convolve(a, np.ones(5), "same"))


def test_objects_with_one_name_stay_distinct():
    i, j = hl.Var("i"), hl.Var("i")
    p, q = hl.Param(hl.Int(32), "p", 100), hl.Param(hl.Int(32), "p", 1000)
    first = define("f", (i, j), i + 10 * j + p).compute_root()
    second = define("f", (i, j), first[i, j] + q)
    assert (first.name(), second.name()) == ("f", "f")
    same(run(second, 3, 2), expected_gradient(3, 2) + 1100)


def test_chained_windows_at_different_store_levels():
    a = noise(15, 12)
    first = define("first", (x, y), hl.Buffer(a)[x, y] * 3)
    second = define("second", (x, y), first[x, y] + first[x + 1, y + 2])
    third = define("third", (x, y), second[x + 2, y] + second[x, y + 1]).split(y, yo, yi, 5)
    first.store_root().compute_at(third, x)
    second.store_at(third, yo).compute_at(third, x)
    b = 3 * (a[:-2, :-1] + a[2:, 1:])
    same(run(third, 9, 12), b[:-1, 2:] + b[1:, :-2])


def test_rfactor_refuses_what_is_not_associative():
    r, f = hl.RDom([(0, 8)]), define("f", (), 0)
    f[()] = f[()] * 2 + r
    with pytest.raises(hl.HalideError, match="associative"):
        f.update().rfactor(r, u)


def test_a_first_definition_may_be_an_update():
    a, r = noise(50, high=4), hl.RDom([(0, 50)])
    counts = hl.Func()
    counts[hl.clamp(hl.Buffer(a)[r], 0, 3)] += 1
    same(run(counts, 4), np.bincount(a))


def test_minimum_of_a_bare_rvar():
    r = hl.RDom([(3, 5)])
    assert hl.evaluate((hl.minimum(r), hl.maximum(r.x))) == (3, 7)


def test_widening_a_wrapped_value_in_vector_code():
    a = np.arange(256, dtype=np.uint8)
    f = define("f", x, (hl.u16(hl.Buffer(a)[x] + 200), hl.i32(hl.u8(x + 200)))).vectorize(x, 16)
    same(run(f, 256), [a + np.uint8(200)] * 2)


def test_guarded_reversed_vector_loads():
    a = noise(13)
    f = define("f", x, hl.Buffer(a)[12 - x]).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    same(run(f, 13), a[::-1])


def test_print_goes_through_sys_stdout(capsys):
    run(define("f", x, hl.print(x, "of", 2)), 2)
    assert events(capsys) == ["0 of 2", "1 of 2"]
