"""Each directive does what it says, and keeps the result."""

import contextlib
import functools
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, events, loop_nest, noise, run, same, tidy
from tests.oracle import standard_error, with_halide

x, y, xo, yo, xi, yi, u, v = map(hl.Var, ["x", "y", "xo", "yo", "xi", "yi", "u", "v"])
ro, ri = hl.RVar("ro"), hl.RVar("ri")
Tail = hl.TailStrategy


def stencil(h=hl, suffix=""):
    """Two producers and a consumer with an update. Halide renames a Func unless a suffix makes it unique."""
    s = SimpleNamespace(h=h, r=h.RDom([(0, 3)], "r"), flag=h.Param(h.Bool(), "flag", True))
    vars(s).update({n: h.Var(n) for n in ("x", "y", "xo", "yo", "xi", "yi", "t")})
    vars(s).update({n: h.Func(n + suffix) for n in ("f", "g", "out")})
    s.f[s.x, s.y] = s.x * s.y
    s.g[s.x, s.y] = s.x - s.y
    s.out[s.x, s.y] = s.f[s.x, s.y] + s.f[s.x + 1, s.y + 1] + s.g[s.x, s.y + 1]
    s.out[s.x, s.y] += s.r * s.x
    return s


def check_stencil(s, width=13, height=10):
    j, i = np.indices((height, width))
    same(run(s.out, width, height), i * j + (i + 1) * (j + 1) + i - j - 1 + 3 * i)


def tiled(s):
    return s.out.tile(s.x, s.y, s.xo, s.yo, s.xi, s.yi, 4, 2)


def moved_level(s):
    level = s.h.LoopLevel.root()
    s.f.compute_at(loop_level=level)
    level.set(s.h.LoopLevel(s.out, s.y))


SCHEDULES = {
    "root": lambda s: (s.f.compute_root(), s.g.compute_root()),
    "at": lambda s: (s.f.compute_at(s.out, s.y), s.g.compute_at(s.out, s.x)),
    "store_at": lambda s: s.f.store_at(tiled(s), s.yo).compute_at(s.out, s.xo),
    "hoist": lambda s: s.f.hoist_storage_root().compute_at(s.out, s.y),
    "outermost": lambda s: s.f.compute_at(s.out, s.h.Var.outermost()),
    "level": moved_level,
    "rename": lambda s: s.f.compute_at(s.out.rename(s.y, s.t), s.t),
    "fuse": lambda s: s.f.compute_at(tiled(s).fuse(s.xo, s.yo, s.t).parallel(s.t), s.t),
    "tile_lists": lambda s: s.out.tile([s.x, s.y], [s.xi, s.yi], [4, 2]).unroll(s.yi).vectorize(s.xi),
    "serial": lambda s: s.out.parallel(s.y).serial(s.y).reorder(vars=[s.y, s.x]),
    "update": lambda s: s.out.update().reorder(s.x, s.r).unroll(s.r).vectorize(s.x, 4).parallel(s.y),
    "split_rvar": lambda s: s.out.update().split(s.r, s.h.RVar("ro"), s.h.RVar("ri"), 2),
    "bound": lambda s: s.f.compute_root().bound(s.x, 0, 16).unroll(s.x),
    "in": lambda s: s.f.compute_root().in_(f=s.out).compute_at(s.out, s.y),
    "clone": lambda s: s.f.clone_in(s.out).compute_root(),
    "specialize": lambda s: s.out.specialize(condition=s.flag).vectorize(s.x, 4),
    "compute_with": lambda s: s.g.compute_root().compute_with(s.f.compute_root(), s.y),
}


def scheduled(module, name):
    SCHEDULES[name](s := stencil(module, f"_nest_{name}"))
    return s


def printed_nest(halide, name):
    return standard_error(scheduled(halide, name).out.print_loop_nest)


@pytest.mark.parametrize("name", SCHEDULES)
def test_loop_nest_is_halides(name, capfd):
    ours, theirs = scheduled(hl, name), tidy(with_halide(printed_nest, name))
    expected = [line for line in theirs if line and not line.startswith("Warning")]
    # Halide cuts a wrapper's name short whenever it has had to make the Func's name unique.
    unwrapped = functools.partial(re.sub, r"_(clone_)?in_out\w+", "")
    assert [*map(unwrapped, loop_nest(ours.out, capfd))] == [*map(unwrapped, expected)]
    check_stencil(ours)


TRACES = {
    "stores": lambda s: (s.f.compute_at(s.out, s.y).trace_stores(), s.out.trace_stores()),
    "loads": lambda s: s.g.compute_root().trace_loads(),
    "realizations": lambda s: s.f.compute_at(s.out, s.y).trace_realizations(),
    "output": lambda s: s.out.trace_realizations().add_trace_tag("a tag"),
    "vectors": lambda s: s.g.compute_root().vectorize(s.x, 2).trace_stores(),
    "shifted": lambda s: s.f.compute_root().split(s.x, s.xo, s.xi, 3).trace_stores(),
    "inline": lambda s: s.g.trace_stores().trace_loads(),
}


def trace(module, name):
    s, text = stencil(module, f"_trace_{name}"), io.StringIO()
    TRACES[name](s)
    s.out.update().unscheduled()
    with contextlib.redirect_stdout(text):
        check_stencil(s, 4, 2)
    return [line for line in tidy(text.getvalue()) if line]


@pytest.mark.parametrize("name", TRACES)
def test_traces_are_halides(name):
    assert trace(hl, name) == with_halide(trace, name)


def test_loads_of_an_input_are_traced(capsys):
    image = hl.ImageParam(hl.Float(32), 1, "image")
    image.set(hl.Buffer(np.float32([0.5, 1.5, 2.5])))
    image.trace_loads()
    run(define("f", x, image[x * 2]), 2)
    assert events(capsys, "Load") == ["Load image.0(0) = 0.500000", "Load image.0(2) = 2.500000"]


def stored(capsys, name="f"):
    """The coordinates of each traced store, in order."""
    sites = [line.partition("(")[2].partition(")")[0] for line in events(capsys, f"Store {name}.")]
    return [tuple(map(int, site.split(", "))) if "," in site else int(site) for site in sites]


@pytest.mark.parametrize("tail", Tail)
def test_every_tail_keeps_the_result(tail):
    a = noise(21)
    f = define("f", x, hl.BoundaryConditions.repeat_edge(hl.Buffer(a))[x] * 2).compute_root()
    f[x] += x
    g = define("g", x, f[x] + 1).vectorize(x, 8, tail)
    f.split(x, xo, xi, 4, tail).unroll(xi)
    if tail is not Tail.ShiftInwards:
        f.update().vectorize(x, 8, tail)
    for size in (21, 16, 3):
        same(run(g, size), (a * 2 + range(21) + 1)[:size])


@pytest.mark.parametrize(
    ("schedule", "sites"),
    [
        (lambda f: f.split(x, xo, xi, 4, Tail.GuardWithIf), range(1, 7)),
        (lambda f: f.split(x, xo, xi, 4, Tail.ShiftInwards), [1, 2, 3, 4, 3, 4, 5, 6]),
        (lambda f: f.split(x, xo, xi, 4, Tail.RoundUp), range(1, 9)),
        (lambda f: f.split(x, xo, xi, 3).reorder(xo, xi), [1, 4, 2, 5, 3, 6]),
        (lambda f: f.bound(x, -1, 10), range(-1, 9)),
        (lambda f: f.bound_extent(x, 7), range(1, 8)),
        (lambda f: f.align_bounds(x, 4), range(8)),
        (lambda f: f.align_bounds(x, 4, 2), range(-2, 10)),
        (lambda f: f.align_extent(x, 4), range(1, 9)),
    ],
)
def test_points_computed(schedule, sites, capsys):
    f = schedule(define("f", x, x * x).compute_root().trace_stores())
    same(run(define("g", x, f[x + 1]), 6), np.arange(1, 7) ** 2)
    assert stored(capsys) == list(sites)


@pytest.mark.parametrize(
    ("schedule", "count"),
    [
        (lambda s: s.f.compute_at(s.out, s.x), 4 * 48),
        (lambda s: s.f.compute_at(s.out, s.y), 2 * 9 * 6),
        (lambda s: s.f.hoist_storage_root().compute_at(s.out, s.y), 2 * 9 * 6),
        (lambda s: s.f.store_at(s.out, s.y).compute_at(s.out, s.x), 2 * 9 * 6),
        (lambda s: s.f.store_root().compute_at(s.out, s.y), 9 * 7),
        (lambda s: s.f.store_root().compute_at(s.out, s.x), 9 * 7),
        (lambda s: s.f.store_root().compute_at(s.out, s.y).fold_storage(s.y, 3), 9 * 7),
        (lambda s: s.f.store_at(s.out.split(s.y, yo, yi, 3).parallel(yo), yo).compute_at(s.out, yi), 9 * 8),
    ],
)
def test_sliding_windows(schedule, count, capsys):
    s = stencil()
    schedule(s).trace_stores()
    check_stencil(s, 8, 6)
    assert len(stored(capsys)) == count


def test_a_window_slides_backward(capsys):
    f = define("f", x, x * x).trace_stores()
    g = define("g", x, f[-x] + f[1 - x])
    f.store_root().compute_at(g, x).fold_storage(x, 2, fold_forward=False)
    same(run(g, 4), [1, 1, 5, 13])
    assert stored(capsys) == [0, 1, -1, -2, -3]


@pytest.mark.parametrize(
    "schedule",
    [
        lambda s: s.f.compute_root().reorder_storage(s.y, s.x).vectorize(s.x, 4),
        lambda s: s.f.compute_root().reorder_storage(dims=[s.y, s.x]).align_storage(s.y, 16),
        lambda s: s.f.compute_at(s.out, s.y).bound_storage(s.x, 14).store_in(hl.MemoryType.Stack),
        lambda s: s.f.compute_at(tiled(s), s.xo).store_in(hl.MemoryType.Register),
        lambda s: s.f.compute_at(s.out, s.x).store_in(hl.MemoryType.Heap).hoist_storage(s.out, s.y),
        lambda s: s.f.store_root().compute_at(s.out, s.y).async_(),
        lambda s: s.f.hoist_storage_root().compute_at(s.out, s.y).async_().ring_buffer(2),
        lambda s: s.out.split(s.x, xo, xi, hl.Param(hl.Int(32), 5)).parallel(s.y, hl.Param(hl.Int(32), 3)),
        lambda s: s.out.set_estimates([(0, 99), (0, 99)]).set_estimate(s.x, 0, 9),
    ],
)
def test_directives_that_only_change_the_speed(schedule):
    s = stencil()
    schedule(s)
    check_stencil(s)


def c_source(func, arguments, tmp_path):
    """For a target without SIMD, where each loop is one of the schedule's."""
    func.compile_to_c(tmp_path / "f.c", arguments, "pipeline", hl.Target("riscv-64-linux"))
    return (tmp_path / "f.c").read_text()


def test_prefetch(tmp_path):
    a, image = noise(9, 40), hl.ImageParam(hl.Int(32), 2)
    image.set(hl.Buffer(a))
    f = define("f", (x, y), image[x, y] + 1).compute_root()
    g = define("g", (x, y), f[x, y] * 2)
    assert "prefetch" not in c_source(g, [image], tmp_path)
    f.prefetch(image=image, at=y, offset=2, **{"from": y})
    g.split(x, xo, xi, 8).prefetch(f, xo, y, 100, hl.PrefetchBoundStrategy.NonFaulting)
    assert c_source(g, [image], tmp_path).count("tp_prefetch(") == 3
    same(run(g, 40, 9), a * 2 + 2)


def test_partition(tmp_path):
    a, image = noise(4, 9), hl.ImageParam(hl.Int(32), 2)
    image.set(hl.Buffer(a))
    f = define("f", (x, y), hl.BoundaryConditions.repeat_edge(image)[x - 1, y - 1])

    def loops():
        same(run(f, 11, 6), np.pad(a, 1, "edge"))
        return c_source(f, [image], tmp_path).count("for (")

    f.never_partition_all()
    whole = loops()
    f.partition(x, partition_policy=hl.Partition.Always)
    assert loops() > whole
    f.always_partition_all().never_partition(vars=[x, y])
    assert loops() == whole


DATA = noise(6, 23, high=9) - 3


def reduction(start, step):
    """A Func of x that folds DATA + x with `step(state, value, rdom)`."""
    r, f = hl.RDom([(0, 23), (0, 6)], "r"), define("f", x, start)
    f[x] = step(f[x], hl.Buffer(DATA)[r.x, r.y] + x, r)
    return f, r


def argmax(best, value, r):
    return hl.select(value > best[0], (value, r.x, r.y), best)


def complex_product(z, value, r):
    a, b = hl.u32(value * 2 + 1), hl.u32(r.x * 2)
    return z[0] * a - z[1] * b, z[0] * b + z[1] * a


REDUCTIONS = {
    "sum": (5, lambda s, a, r: a + s + 1),
    "difference": (5, lambda s, a, r: s - a),
    "product": (hl.u16(3), lambda s, a, r: s * hl.u16(a * 2 + 1)),
    "range": ((9, -9), lambda s, a, r: (hl.min(s[0], a), hl.max(a, s[1]))),
    "bits": ((0, -1, 0), lambda s, a, r: (s[0] ^ a, s[1] & (a | 8), s[2] | (a & 6))),
    "untouched": ((1, 2), lambda s, a, r: (s[0] + a, s[1])),
    "any": (False, lambda s, a, r: s | (a == 6)),
    "conditional": (0, lambda s, a, r: hl.select(a > 0, s + a, s)),
    "saturating": (hl.u8(0), lambda s, a, r: hl.saturating_add(s, hl.u8(a > 2) * 5)),
    "complex": ((hl.u32(1), hl.u32(2)), complex_product),
    "argmax": ((-99, 0, 0), argmax),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_rfactor_keeps_the_result(name):
    f, r = reduction(*REDUCTIONS[name])
    expected = run(f, 3)
    partial = f.update().split(r.y, ro, ri, 4).rfactor(r=ro, v=u)
    partial.compute_root().update().parallel(u)
    same(run(f, 3), expected)


@pytest.mark.parametrize(
    "replaces", [lambda a, s: a > s, lambda a, s: a >= s, lambda a, s: a < s, lambda a, s: a <= s]
)
@pytest.mark.parametrize("per_row", [False, True])
def test_rfactor_over_lanes_keeps_the_winner_among_equals(replaces, per_row):
    f, r = reduction((1, 0, 0), lambda s, a, r: hl.select(replaces(a % 3, s[0]), (a % 3, r.x, r.y), s))
    expected = run(f, 3)
    merger = f.update().rfactor(r.y, u).compute_root() if per_row else f
    lanes = merger.update().split(r.x, ro, ri, 8).rfactor(ri, v)
    (lanes.compute_at(merger, u) if per_row else lanes.compute_root()).update().vectorize(v)
    same(run(f, 3), expected)


def test_rfactor_twice_for_threads_and_lanes(capsys):
    f, r = reduction(0, lambda s, a, r: s + a)
    rows = f.update().rfactor(r.y, u).compute_root()
    lanes = rows.update().parallel(u).split(r.x, ro, ri, 8).rfactor([(ri, v)])
    lanes.compute_at(rows, u).vectorize(v).update().vectorize(v)
    same(run(f, 2), [DATA.sum(), (DATA + 1).sum()])
    nest = [line.strip() for line in loop_nest(f, capsys)]
    assert nest.count("vectorized v in [0, 7]:") == 2
    assert "parallel u in [0, 5]:" in nest


def histogram():
    r, f = hl.RDom([(0, 23), (0, 6)]), define("f", x, 0)
    r.where(r.x != r.y)
    f[hl.clamp(hl.Buffer(DATA)[r.x, r.y], 0, 5)] += 1
    return f, r, np.bincount(DATA.clip(0, 5)[~np.eye(6, 23, dtype=bool)])


def test_rfactor_of_a_histogram():
    f, r, expected = histogram()
    f.update().fuse(r.x, r.y, ro).split(ro, ro, ri, 16).rfactor(ro, u).compute_root().update().parallel(u)
    same(run(f, 6), expected)


def test_rfactor_of_a_long_chain():
    f, r = reduction(0, lambda s, a, r: sum((a * k for k in range(1500)), s))
    assert f.update().rfactor(r.y, u).dimensions() == 2


@pytest.mark.parametrize(
    ("start", "step", "why"),
    [
        (0, lambda s, a, r: a - s, "associative"),
        (0, lambda s, a, r: s + s * a, "associative"),
        (0, lambda s, a, r: hl.max(s + a, 0), "associative"),
        (hl.i8(0), lambda s, a, r: hl.saturating_add(s, hl.i8(a)), "associative"),
        ((0, 0), lambda s, a, r: (s[0] + a, s[1] + s[0]), "associative"),
    ],
)
def test_rfactor_refusals(start, step, why):
    f, r = reduction(start, step)
    with pytest.raises(hl.HalideError, match=why):
        f.update().rfactor(r.x, u)


def test_atomic_histogram():
    f, r, expected = histogram()
    f.update().atomic().parallel(r.y).vectorize(r.x, 8)
    same(run(f, 6), expected)


@pytest.mark.parametrize("name", ["sum", "range", "complex", "conditional"])
def test_atomic_keeps_the_result(name):
    f, r = reduction(*REDUCTIONS[name])
    expected = run(f, 3)
    f.update().atomic().parallel(r.y).vectorize(r.x, 8)
    same(run(f, 3), expected)


def test_only_loops_that_cannot_race_may_be_concurrent():
    r = hl.RDom([(1, 9), (0, 4)])
    f = define("f", (x, y), x + y)
    f[r.x, r.y] += f[r.x - 1, r.y]
    f[r.x / 2, r.y] += 1
    f[r.x + r.y, 0] += 1
    expected = run(f, 13, 4)
    for stage, variable in [(0, r.x), (1, r.x), (2, r.x), (2, r.y)]:
        for directive in (hl.Stage.parallel, hl.Stage.vectorize):
            with pytest.raises(hl.HalideError, match="would race"):
                directive(f.update(stage), variable)
    with pytest.raises(hl.HalideError, match="depend on the order"):
        f.update(0).atomic()
    f.update(0).reorder(r.y, r.x).vectorize(r.y)
    f.update(1).parallel(r.y)
    same(run(f, 13, 4), expected)


def test_stores_of_one_value_may_come_in_any_order():
    r, seen = hl.RDom(hl.Buffer(DATA)), define("seen", x, False)
    seen[hl.clamp(hl.Buffer(DATA)[r.x, r.y] * 2, 0, 11)] = True
    seen.update().reorder(r.y, r.x).atomic().parallel(r.x)
    same(run(seen, 12), [True, False] * 6)


def test_allow_race_conditions():
    order = np.int32([3, 0, 4, 1, 2])
    r, f = hl.RDom([(0, 5)]), define("f", x, 0)
    f[hl.clamp(hl.Buffer(order)[r], 0, 4)] = r
    f.update().allow_race_conditions().parallel(r)
    same(run(f, 5), np.argsort(order))


def test_specializations_are_tried_in_order(capsys):
    mode = hl.Param(hl.Int(32))
    f = define("f", (x, y), x + y * mode).trace_stores()
    f.specialize(mode == 1)
    f.specialize(mode > 0).reorder(y, x)
    f.specialize(mode > 0).specialize(mode == 3).reorder(x, y)
    f.specialize_fail("mode must be positive")
    for value, second in [(1, (1, 0)), (2, (0, 1)), (3, (1, 0))]:
        mode.set(value)
        same(run(f, 2, 2), [[0, 1], [value, value + 1]])
        assert stored(capsys)[1] == second
    mode.set(0)
    with pytest.raises(hl.HalideError, match="mode must be positive"):
        run(f, 2, 2)


def test_a_specialization_reads_only_what_its_branch_needs():
    far, image = hl.Param(hl.Bool(), False), hl.ImageParam(hl.Int(32), 1)
    image.set(hl.Buffer(noise(4)))
    f = define("f", x, hl.select(far, image[x + 100], image[x]))
    f.specialize(far)
    same(run(f, 4), noise(4))


def test_wrappers_and_clones_serve_only_their_consumers(capsys):
    f = define("f", x, x * x).compute_root().trace_stores()
    a, b, c = (define(name, x, f[x + shift]) for name, shift in zip("abc", (0, 10, 20), strict=True))
    out = define("out", x, a[x] + b[x] + c[x])
    f.clone_in(c).compute_root()
    f.in_(a).compute_root().trace_stores()
    f.in_().compute_root().trace_stores()
    same(run(out, 1), [500])
    stores = set(events(capsys, "Store"))
    assert {line for line in stores if not line.startswith("Store f.")} == {
        "Store f_in_a.0(0) = 0",
        "Store f_global_wrapper.0(10) = 100",
        "Store f_clone_in_c.0(20) = 400",
    }
    assert len(stores) == 3 + 11


def test_wrappers_chain_and_wrap_inputs():
    a, image = noise(8, 8), hl.ImageParam(hl.Int(32), 2)
    image.set(hl.Buffer(a))
    f = define("f", (x, y), image[y, x]).tile(x, y, xi, yi, 4, 4)
    block = image.in_(f).compute_at(f, x).vectorize(hl._0).unroll(hl._1)
    block.in_(f).compute_at(f, x).reorder_storage(hl._1, hl._0)
    same(run(f, 8, 8), a.T)


def test_a_clone_has_its_own_updates():
    f = define("f", x, x)
    f[x] += hl.RDom([(0, 4)])
    g = define("g", x, f[x])
    f.clone_in(g).compute_root().update().vectorize(x, 4)
    same(run(define("out", x, f[x] * g[x]), 5), np.arange(6, 11) ** 2)


@pytest.mark.parametrize(
    ("align", "order"),
    [
        ("NoAlign", "f0 f1 g1 f2 g2 g3"),
        ("AlignStart", "f0 g1 f1 g2 f2 g3"),
        ("AlignEnd", "f0 g1 f1 g2 f2 g3"),
    ],
)
def test_compute_with_interleaves(align, order, capsys):
    f, g = (define(name, x, x * 2).compute_root().trace_stores() for name in "fg")
    g.compute_with(stage=f, var=x, align=[(x, hl.LoopAlignStrategy[align])])
    same(run(define("out", x, f[x] + g[x + 1]), 3), [2, 6, 10])
    assert [line[6] + line[10] for line in events(capsys, "Store")] == order.split()


def test_compute_with_of_updates_and_outputs():
    f, g, r = define("f", (x, y), x), define("g", (x, y), y), hl.RDom([(0, 3)])
    f[x, y] += r
    g[x, y] *= r + 1
    for stage in (f, g, f.update(), g.update()):
        stage.vectorize(x, 4).parallel(y, 2)
    g.compute_with(f, x)
    g.update().compute_with(f.update(), y)
    j, i = np.indices((5, 11))
    same(run(hl.Pipeline([f, g]), 11, 5), [i + 3, j * 6])


def test_memoize_recomputes_only_for_new_arguments(capsys):
    a, gain, offset = noise(9), hl.Param(hl.Float(32), 1), hl.Param(hl.Float(32), 0)
    f = define("f", x, (hl.Buffer(a)[x] * gain, x)).compute_root().memoize().trace_stores()
    g = define("g", x, f[x][0] + f[x][1] + offset)

    def is_computed(gain_value, offset_value, size):
        gain.set(gain_value)
        offset.set(offset_value)
        same(run(g, size), (a * gain_value + range(9) + offset_value)[:size])
        return bool(stored(capsys))

    calls = [(1, 0, 4), (1, 5, 4), (2, 0, 4), (1, 0, 4), (1, 0, 9), (1, 0, 9)]
    assert [is_computed(*call) for call in calls] == [True, False, True, False, True, False]
    a[3] += 1
    assert is_computed(1, 0, 9)


def test_memoize_inside_a_parallel_loop():
    s = stencil()
    s.f.compute_at(s.out.parallel(s.y), s.y).memoize(hl.EvictionKey(1))
    for height in (100, 100, 7):
        check_stencil(s, 9, height)


def test_debug_to_file(tmp_path):
    s = stencil()
    s.f.compute_root().reorder_storage(s.y, s.x).debug_to_file(tmp_path / "f.npy")
    s.out.debug_to_file(str(tmp_path / "out.npy"))
    check_stencil(s, 4, 2)
    same(np.load(tmp_path / "f.npy"), np.outer(range(3), range(5)))
    same(np.load(tmp_path / "out.npy"), run(s.out, 4, 2))


def test_rescheduling_after_realize_takes_effect(capsys):
    s = stencil()
    s.f.compute_root().trace_stores()
    check_stencil(s, 4, 4)
    assert len(stored(capsys)) == 25
    s.f.compute_at(s.out, s.y)
    check_stencil(s, 4, 4)
    assert len(stored(capsys)) == 40


def test_compute_at_a_reduction_variable(capsys):
    r, f = hl.RDom([(0, 3)]), define("f", x, x * x).trace_stores()
    g = define("g", x, 0)
    g[x] += f[x + r]
    f.compute_at(g, rvar=r.x)
    same(run(g, 2), [5, 14])
    assert stored(capsys) == [0, 1, 2, 1, 2, 3]
