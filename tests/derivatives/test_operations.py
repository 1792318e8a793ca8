"""The slope of each operation."""

import numpy as np
import pytest

import transpiler as hl
from transpiler.derivatives.rules import SLOPES
from transpiler.ops.definition import MATH_FUNCTIONS

from .support import ZERO, check, check_second_order, func, realized, weighted_sum, x

A, B = [0.15, 0.4, 0.62, 0.85], [0.7, 0.33, 0.9, 0.2]
UNARY = (
    "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh atanh erf fast_inverse fast_inverse_sqrt"
)
SMOOTH = [
    *(lambda a, b, name=name: getattr(hl, name)(a * b) for name in UNARY.split()),
    lambda a, b: hl.acosh(1 + a + b),
    lambda a, b: -a * a - b / a + 3 / b,
    lambda a, b: a**b + a**3 + b**-2 + hl.pow(a, 1.5) + hl.pow(2.5, b * hl.f64(1)),
    lambda a, b: hl.atan2(a - 0.5, b - 0.5),
    lambda a, b: hl.hypot(a, b),
    lambda a, b: hl.lerp(a, b * b, a * b),
]
PIECEWISE = [
    lambda a, b: hl.min(a, b) + 3 * hl.max(a * a, b),
    lambda a, b: hl.clamp(a, b / 2, b),
    lambda a, b: hl.abs(a - 0.5) * b + hl.absd(a, b),
    lambda a, b: hl.select(a > b, a * b, hl.likely(a + b)),
    lambda a, b: hl.mux(x % 3, [a, b, a * b]),
    lambda a, b: (a * 7.3) % (b + 0.01) + hl.fract(a * 4.1),
    lambda a, b: a * hl.floor(b * 4.1) + b * hl.ceil(a * 4.1) + hl.round(a) + hl.trunc(b),
    lambda a, b: a * hl.f64(hl.i32(b * 4.1)) + b,
    lambda a, b: hl.strict_float(a * b + a) + hl.require(a > 0, b, "positive"),
]


def each_on_its_own_point(operations):
    def build(a, b):
        return weighted_sum(func(x, sum((i + 1) * g(a[x], b[x]) for i, g in enumerate(operations))), 4)

    return build


@pytest.mark.parametrize("operations", [SMOOTH, PIECEWISE], ids=["smooth", "piecewise"])
@pytest.mark.parametrize("checker", [check, check_second_order])
def test_slopes(operations, checker):
    checker(each_on_its_own_point(operations), A, B)


def test_every_math_function_has_a_slope():
    assert {name for name, _ in MATH_FUNCTIONS} <= set(SLOPES)


def slopes(operation, values, dtype=np.float32):
    a = hl.Buffer(np.array(values, dtype))
    r = hl.RDom(a)
    return realized(hl.propagate_adjoints(func((), hl.sum(operation(a[r]))))[a], (len(values),))


def test_fast_functions():
    def fast(a):
        return hl.fast_sin(a) + 2 * hl.fast_cos(a) + hl.fast_exp(a) + hl.fast_log(a) + hl.fast_pow(a, a)

    a = np.array(A)
    expected = np.cos(a) - 2 * np.sin(a) + np.exp(a) + 1 / a + a**a * (1 + np.log(a))
    np.testing.assert_allclose(slopes(fast, A), expected, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_casts_between_floats(dtype):
    result = slopes(lambda a: hl.f64(hl.f32(a * a)) * 3 + hl.f64(a), [1, 2, -3], dtype)
    assert result.dtype == dtype
    assert result.tolist() == [7, 13, -17]


def test_tails_do_not_cancel_or_overflow():
    np.testing.assert_allclose(slopes(hl.tanh, [15, 200]), [1 / np.cosh(15.0) ** 2, 0], rtol=1e-5)
    np.testing.assert_allclose(slopes(hl.asinh, [1e30, -1e30]), [1e-30, 1e-30], rtol=1e-5)


def test_a_power_at_zero():
    assert slopes(lambda a: hl.pow(a, 2.0) + hl.pow(a, 0.0) + hl.pow(0.0, a + 1), [0, 3]).tolist() == [0, 6]


def test_a_branch_that_is_not_taken_spreads_no_nan():
    a, scale = hl.Buffer(np.array([-1, 0, 4, np.nan])), hl.Param(hl.Float(64), 2.0)
    root = func(x, hl.sqrt(a[x]) * scale)
    r = hl.RDom(a)
    d = hl.propagate_adjoints(func((), hl.sum(hl.select(a[r] > 0, root[r], ZERO))))
    assert realized(d[a], (4,)).tolist() == [0, 0, 0.5, 0]
    assert realized(d[scale], ()) == 2


def test_second_derivative_where_the_first_is_zero():
    p = hl.Param(hl.Float(64), 0.0)
    first = hl.propagate_adjoints(func((), hl.sin(p) ** 2))[p]
    assert realized(hl.propagate_adjoints(first)[p], ()) == 2


def test_random_factors_are_those_of_the_pipeline():
    a = hl.Buffer(np.ones(8, np.float32))
    noisy = func(x, a[x] * hl.random_float())
    d = hl.propagate_adjoints(noisy, np.ones(8, np.float32))
    assert realized(d[a], (8,)).tolist() == realized(noisy, (8,)).tolist()


def test_a_derivative_does_not_print(capsys):
    assert slopes(lambda a: hl.print(a) * a, [1, 2]).tolist() == [2, 4]
    assert not capsys.readouterr().out
