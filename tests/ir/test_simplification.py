"""The constructors keep values, and each node's range holds. TRANSPILER_FUZZ_SCALE=100 runs for longer."""

import contextlib
import math

import numpy as np
import pytest

from transpiler.ir import build, index, op
from transpiler.ir.arithmetic import round_to
from transpiler.ir.node import Variable
from transpiler.ir.traverse import substitute
from transpiler.ir.types import BOOL, F16, F32, F64, INDEX

from .formulas import FLOATS, INTEGERS, makers, seeded
from .interpreter import Unspecified, evaluate, same

KINDS = {"integers": INTEGERS, "floats": FLOATS, "bools": [BOOL], "coordinates": [INDEX]}


def in_range(node, value):
    if value != value:
        return math.isinf(node.lo) or math.isinf(node.hi)
    return node.lo <= (float(value) if node.type.is_float else value) <= node.hi


@seeded
@pytest.mark.parametrize("kind", KINDS)
def test_values_are_kept_and_ranges_hold(kind, seed):
    checked = 0
    for maker in makers(seed, 400):
        formula = maker.any(maker.choice(KINDS[kind]), maker.randint(1, 4))
        for _ in range(8):
            point = maker.point()
            with contextlib.suppress(Unspecified):
                wanted, values = formula.value(dict(point)), dict(point)
                assert same(evaluate(formula.node, values), wanted), (formula, formula.node, point)
                for node, value in values.items():
                    assert in_range(node, value), (formula, node, node.lo, node.hi, value, point)
                checked += 1
    assert checked > 2000


@seeded
@pytest.mark.parametrize("kind", KINDS)
def test_constants_fold_to_the_value(kind, seed):
    for maker in makers(seed, 400):
        formula = maker.any(maker.choice(KINDS[kind]), maker.randint(1, 4))
        point = maker.point()
        constants = {v: build.const(v.type, float(x) if v.type.is_float else x) for v, x in point.items()}
        with contextlib.suppress(Unspecified):
            wanted, folded = formula.value(dict(point)), substitute(formula.node, constants)
            assert same(evaluate(folded, {}), wanted), (formula, folded, point)


@seeded
def test_rounding_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    for dtype, exponents in ((F16, (-30, 18)), (F32, (-155, 130))):
        # Few bits, so that ties are common.
        values = np.ldexp(rng.integers(-(2**26), 2**26, 500) >> rng.integers(0, 16, 500), -26)
        for value in np.ldexp(values, rng.integers(*exponents, 500)).tolist():
            with np.errstate(all="ignore"):
                assert same(round_to(dtype, value), float(np.dtype(dtype.name).type(value)))


def test_a_divisor_whose_reciprocal_overflows():
    value = Variable("value", F64)
    assert evaluate(build.div(value, build.const(F64, 5e-324)), {value: np.float64(1e-323)}) == 2


def test_the_algebra_cancels():
    x, y, number = index.coordinate("x"), index.coordinate("y"), index.number
    assert index.sub(index.add(x, y), index.add(y, x)) is index.ZERO
    assert index.div(index.combine([(x, 8)], 5), number(4)) is index.combine([(x, 2)], 1)
    assert index.mod(index.combine([(x, 8)], 5), number(4)) is index.ONE
    assert index.div(index.div(x, number(2)), number(3)) is index.div(x, number(6))
    assert index.minimum(x, index.shifted(x, 1), y) is index.minimum(y, x)
    assert (
        index.sub(index.minimum(index.shifted(x, 1), index.shifted(y, 1)), index.minimum(x, y)) is index.ONE
    )
    assert build.binary(op.LT, x, index.shifted(x, 1)) is build.TRUE
