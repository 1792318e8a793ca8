"""Checks derivatives against central differences of the pipeline itself, in float64."""

import numpy as np

import transpiler as hl

x, y = hl.Var("x"), hl.Var("y")
ZERO = hl.f64(0)


def func(args, value, name="f"):
    result = hl.Func(name)
    result[args] = value
    return result


def weighted_sum(f, *sizes):
    """A loss that gives every point its own weight, so that misplaced adjoints show."""
    r = hl.RDom([(0, size) for size in sizes])
    weight = hl.f64(sum((d + 1) * r[d] for d in range(len(sizes))) % 5) - 1.75
    return func((), hl.sum(f[r] * weight), "loss")


def inputs_for(arrays):
    """An ImageParam for each array and a Param for each scalar, bound to float64 copies."""
    values = [np.array(array, np.float64) for array in arrays]
    inputs = [hl.ImageParam(hl.Float(64), v.ndim) if v.ndim else hl.Param(hl.Float(64)) for v in values]
    for source, value in zip(inputs, values, strict=True):
        source.set(value)
    return inputs, values


def differences(loss, source, value, step=1e-6):
    slopes = np.empty_like(value)
    for at in np.ndindex(value.shape):
        middle, ends = value[at].item(), []
        for moved in (middle + step, middle - step, middle):
            value[at] = moved
            source.set(value)
            ends.append(loss.realize()[()])
        slopes[at] = (ends[0] - ends[1]) / (2 * step)
    return slopes


def realized(f, shape):
    return np.array(f.realize(list(shape[::-1])))


def check(build, *arrays):
    """`build` takes an input for each array and gives a scalar Func."""
    inputs, values = inputs_for(arrays)
    loss = build(*inputs)
    d = hl.propagate_adjoints(loss)
    for source, value in zip(inputs, values, strict=True):
        expected = differences(loss, source, value)
        assert expected.any()
        np.testing.assert_allclose(realized(d[source], value.shape), expected, rtol=1e-5, atol=1e-6)


def check_second_order(build, *arrays):
    """Differentiates a weighted sum of the derivative in the first input."""

    def of_gradient(*inputs):
        gradient = hl.propagate_adjoints(build(*inputs))[inputs[0]]
        return weighted_sum(gradient, *np.shape(arrays[0])[::-1])

    check(of_gradient, *arrays)
