"""`Parameter`, as a view of a Param or an ImageParam."""

import numpy as np
import pytest

import transpiler as hl


def test_a_scalar_shares_its_state_with_the_param():
    param = hl.Param(hl.Int(16), "gain")
    view = param.parameter()
    assert (view.name(), view.type(), view.dimensions(), view.is_buffer()) == ("gain", hl.Int(16), 0, False)
    assert view.same_as(param.parameter()) and hl.Parameter(view).same_as(view)
    assert not view.same_as(hl.Parameter(hl.Int(16), False, 0, "gain"))
    view.set_scalar(7)
    assert hl.evaluate(param * 2) == 14
    param.set(-3)
    assert view.scalar() == hl.evaluate(view.scalar_expr()) == -3
    assert view.scalar_expr().type() == hl.Int(16)


@pytest.mark.parametrize("name", ["min_value", "max_value", "estimate", "default_value"])
def test_scalar_properties(name):
    view = hl.Parameter(hl.UInt(8), False, 0)
    assert not getattr(view, name)().defined()
    getattr(view, f"set_{name}")(5)
    assert getattr(view, name)().type() == hl.UInt(8)
    assert hl.evaluate(getattr(view, name)()) == 5
    getattr(view, f"set_{name}")(hl.Expr())
    assert not getattr(view, name)().defined()


def test_limits_and_constraints_are_enforced():
    param, image, x, f = hl.Param(hl.Int(32), "p", 9), hl.ImageParam(hl.Int(32), 1), hl.Var("x"), hl.Func()
    f[x] = image[x] + param
    image.parameter().set_buffer(hl.Buffer(np.arange(4, dtype=np.int32)))
    assert np.asarray(f.realize([4])).tolist() == [9, 10, 11, 12]
    param.parameter().set_max_value(8)
    with pytest.raises(hl.HalideError):
        f.realize([4])
    param.set(8)
    f.realize([4])
    image.parameter().set_extent_constraint(0, 5)
    with pytest.raises(hl.HalideError):
        f.realize([4])


def test_buffer_properties():
    image = hl.ImageParam(hl.Float(32), 2, "image")
    view = image.parameter()
    assert (view.dimensions(), view.is_buffer(), view.host_alignment()) == (2, True, 4)
    assert not view.buffer().defined()
    assert hl.evaluate(view.stride_constraint(0)) == 1 and not view.stride_constraint(1).defined()
    view.set_stride_constraint(0, hl.Expr())
    view.set_min_constraint(1, 3)
    view.set_host_alignment(64)
    view.store_in(hl.MemoryType.Heap)
    assert not view.stride_constraint(0).defined()
    assert hl.evaluate(view.min_constraint(1)) == hl.evaluate(view.buffer_constraints()[1].min) == 3
    assert image.host_alignment() == 64
    assert image.parameter().memory_type() == hl.MemoryType.Heap


def test_estimates_are_set_one_at_a_time():
    image = hl.ImageParam(hl.Float(32), 1)
    image.parameter().set_extent_constraint_estimate(0, 640)
    view = image.parameter()
    assert hl.evaluate(view.extent_constraint_estimate(0)) == 640
    assert not view.min_constraint_estimate(0).defined()
    view.set_min_constraint_estimate(0, 2)
    [estimate] = view.get_argument_estimates().buffer_estimates
    assert hl.evaluate((estimate.min, estimate.extent)) == (2, 640)


def test_mistakes():
    scalar, buffer = hl.Parameter(hl.Int(8), False, 0, "s"), hl.Parameter(hl.Int(8), True, 2, "b")
    assert not hl.Parameter().defined()
    for mistake, message in [
        (hl.Parameter().name, "undefined"),
        (scalar.scalar, "s has no value"),
        (scalar.buffer, "s is a scalar"),
        (buffer.min_value, "b is a buffer"),
        (lambda: scalar.set_scalar(300), "cannot hold 300"),
        (lambda: buffer.min_constraint(2), "no dimension 2"),
        (lambda: hl.Parameter(hl.Int(8), False, 2), "0 dimensions"),
    ]:
        with pytest.raises(hl.HalideError, match=message):
            mistake()
