"""Values that are fixed for a call: in conditions, bounds, constraints and cache keys."""

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, run, same

x, y, xo, xi = map(hl.Var, ["x", "y", "xo", "xi"])
RAMP = np.arange(100, dtype=np.int32)


def bound(array):
    image = hl.ImageParam(hl.Int(32), array.ndim)
    image.set(hl.Buffer(array))
    return image


def scalar(value):
    parameter = hl.Param(hl.Int(32))
    parameter.set(value)
    return parameter


@pytest.mark.parametrize("through_a_consumer", [False, True])
def test_the_condition_of_a_specialization_is_part_of_a_memo_key(through_a_consumer):
    sign = scalar(1)
    g = define("g", x, hl.select(sign > 0, x, -x)).compute_root()
    g.specialize(sign > 0)
    kept = define("h", x, g[x]).compute_root() if through_a_consumer else g
    f = define("f", x, kept.memoize()[x] + 1)
    for value in (1, -1, 1):
        sign.set(value)
        same(run(f, 8), RAMP[:8] * value + 1)


def test_a_producer_that_a_specialization_turns_off_does_not_run():
    wanted = scalar(0)
    h = define("h", x, hl.require(wanted > 0, x)).compute_root()
    g = define("g", x, h[x - 1] + h[x + 1]).compute_root()
    f = define("f", x, hl.select(wanted > 0, g[x], x))
    f.specialize(wanted > 0)
    same(run(f, 6), RAMP[:6])


def test_a_producer_that_a_specialization_turns_off_needs_no_input():
    wanted, image = scalar(0), bound(RAMP)
    g = define("g", x, image[x - 1] + image[x + 1]).compute_root()
    f = define("f", x, hl.select(wanted > 0, g[x], image[x]))
    f.specialize(wanted > 0)
    same(run(f, 100), RAMP)


def test_require_in_a_split_factor_and_in_a_domain():
    count = scalar(3)
    checked = hl.require(count > 0, count, "no terms")
    f = define("f", x, x).split(x, xo, xi, checked)
    f[x] += hl.RDom([(0, checked)]).x
    same(run(f, 7), RAMP[:7] + 3)
    count.set(0)
    with pytest.raises(hl.HalideError, match="no terms"):
        run(f, 7)


def test_print_in_a_domain_prints_once(capsys):
    f = define("f", x, 0)
    f[x] += hl.RDom([(0, hl.print(scalar(3)))]).x
    same(run(f, 4), [3] * 4)
    assert capsys.readouterr().out.split() == ["3"]


def test_the_range_of_a_param_may_use_a_width():
    image, at = bound(RAMP), scalar(3)
    at.set_range(0, image.width() - 1)
    f = define("f", x, image[at] + x)
    same(run(f, 4), RAMP[:4] + 3)
    at.set(100)
    with pytest.raises(hl.HalideError):
        run(f, 4)


def test_a_promise_with_bounds_known_at_run_time():
    image, places = bound(RAMP), RAMP * 3 % 50
    f = define("f", x, image[hl.unsafe_promise_clamped(bound(places)[x], 0, image.width() - 1)])
    same(run(f, 100), places)


def test_a_constraint_that_would_empty_the_output_is_still_checked():
    f = define("f", x, x).vectorize(x, 8)
    dim = f.output_buffer().dim(0)
    dim.set_extent(dim.extent() / 8 * 8)
    same(run(f, 24), RAMP[:24])
    with pytest.raises(hl.HalideError, match="must have extent 0"):
        run(f, 5)


def test_inferred_input_bounds_meet_the_constraints():
    image = hl.ImageParam(hl.Int(32), 3)
    image.dim(0).set_stride(3).set_min(0)
    image.dim(2).set_stride(1).set_bounds(0, 3)
    f = define("f", (x, y), image[x + 1, y, 1])
    f.infer_input_bounds([10, 4])
    dims = [image.get().dim(d) for d in range(3)]
    assert [(dim.min(), dim.extent()) for dim in dims] == [(0, 11), (0, 4), (0, 3)]
    assert run(f, 10, 4).shape == (4, 10)
