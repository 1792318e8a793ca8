"""Integer operations on every pair of extreme values, in their own type and a wider one, against Python."""

import itertools
import operator

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS
from tests.support import EMULATED

x = hl.Var("x")


def divide(a, b):
    return b and (a // b if b > 0 else -(a // -b))


def operations(limits):
    def saturate(value):
        return min(max(value, limits.min), limits.max)

    shift = limits.bits - 1
    return {
        "a / b": (operator.truediv, divide),
        "a % b": (operator.mod, lambda a, b: b and a % abs(b)),
        "a * b": (operator.mul, operator.mul),
        "a / 7": (lambda a, b: a / 7, lambda a, b: a // 7),
        "(a - b) / 3": (lambda a, b: hl.saturating_sub(a, b) / 3, lambda a, b: saturate(a - b) // 3),
        "a < b": (operator.lt, operator.lt),
        "abs": (lambda a, b: hl.abs(a), lambda a, b: abs(a)),
        "absd": (hl.absd, lambda a, b: abs(a - b)),
        "saturating_add": (hl.saturating_add, lambda a, b: saturate(a + b)),
        "halving_add": (hl.halving_add, lambda a, b: a + b >> 1),
        "halving_sub": (hl.halving_sub, lambda a, b: a - b >> 1),
        "rounding_halving_add": (hl.rounding_halving_add, lambda a, b: a + b + 1 >> 1),
        "rounding_shift_right": (lambda a, b: hl.rounding_shift_right(a, 3), lambda a, b: a + 4 >> 3),
        "mul_shift_right": (
            lambda a, b: hl.mul_shift_right(a, b, shift),
            lambda a, b: saturate(a * b >> shift),
        ),
        "rounding_mul_shift_right": (
            lambda a, b: hl.rounding_mul_shift_right(a, b, shift),
            lambda a, b: saturate(a * b + (1 << shift - 1) >> shift),
        ),
    }


@pytest.mark.parametrize("target", [*TARGETS, *EMULATED])
@pytest.mark.parametrize(
    ("stored", "computed"),
    [*((t, t) for t in ("i1", "u1", "i2", "u2", "i4", "u4")), ("i2", "i4"), ("i4", "i8"), ("u4", "i8")],
)
def test_every_pair_of_extremes(stored, computed, target):
    lo, hi = np.iinfo(stored).min, np.iinfo(stored).max
    extremes = sorted({lo, lo + 1, max(lo, -2), max(lo, -1), 0, 1, 2, hi // 2, hi // 2 + 1, hi - 1, hi})
    pairs = [*itertools.islice(itertools.cycle(itertools.product(extremes, repeat=2)), 128)]
    kind = hl.Buffer(np.zeros(1, computed)).type()
    a, b = (hl.cast(kind, hl.Buffer(np.array(side, stored))[x]) for side in zip(*pairs, strict=True))
    table, f = operations(np.iinfo(computed)), hl.Func("f")
    f[x] = [hl.cast(kind, ours(a, b)) for ours, _ in table.values()]
    results = f.vectorize(x, 128 if "hvx" in target else 32).realize([128], hl.Target(target))
    for (name, (_, reference)), actual in zip(table.items(), results, strict=True):
        expected = np.array([reference(*pair) % 2**64 for pair in pairs], "u8").astype(computed)
        np.testing.assert_array_equal(actual, expected, name)
