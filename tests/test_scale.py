"""Large programs: sharing must not blow up, nor depth reach Python's recursion limit."""

import numpy as np
import pytest

import transpiler as hl

x, y = hl.Var("x"), hl.Var("y")


def fibonacci(first, second, combine):
    for _ in range(80):
        first, second = second, combine(first, second)
    return second


def as_func(value):
    f = hl.Func()
    f[x] = value
    return f


@pytest.mark.parametrize("shared", ["expressions", "funcs"])
def test_a_fibonacci_shaped_graph(shared):
    """As a tree it would have 10**16 leaves."""
    first, second = hl.u32(x), hl.u32(x * x)
    if shared == "funcs":
        f = fibonacci(as_func(first), as_func(second), lambda a, b: as_func((a[x] >> 1) + b[x]))
    else:
        f = as_func(fibonacci(first, second, lambda a, b: (a >> 1) + b))
    values = np.arange(21, dtype=np.uint32)
    expected = fibonacci(values, values * values, lambda a, b: (a >> 1) + b)
    np.testing.assert_array_equal(f.vectorize(x, 8).realize([21]), expected)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_sum_of_5000_terms(rng, dtype):
    values, weights = rng.integers(-9, 10, 5008).astype(dtype), np.arange(5000) % 7 + 1
    source = hl.Buffer(values)
    f = as_func(sum(source[x + i] * weight for i, weight in enumerate(weights.tolist())))
    np.testing.assert_array_equal(f.realize([9]), np.correlate(values, weights))


def test_a_pyramid_of_100_stages(rng):
    """Five levels down and five up, ten times over."""
    values = rng.integers(0, 1000, 64, dtype=np.int32)
    f, expected = as_func(hl.Buffer(values)[x]), values
    for _ in range(10):
        levels = []
        for _ in range(5):
            levels.append((f, expected))
            f = as_func((f[2 * x] + f[2 * x + 1]) / 2).compute_root()
            expected = (expected[::2] + expected[1::2]) // 2
        for finer, finer_values in levels[::-1]:
            f = as_func((f[x / 2] + 3 * finer[x] + x) % 1000).compute_root()
            expected = (expected.repeat(2) + 3 * finer_values + np.arange(finer_values.size)) % 1000
    np.testing.assert_array_equal(f.realize([64]), expected)


def stencil_chain(source, length):
    for _ in range(length):
        f = hl.Func()
        f[x, y] = source[x, y] * 3 + source[x + 1, y] + source[x, y + 1] * 5
        source = f.compute_root()
    return source


def test_a_chain_of_500_stencils(rng):
    expected = rng.integers(0, 2**32, (503, 504), dtype=np.uint32)
    f = stencil_chain(hl.Buffer(expected), 500)
    for _ in range(500):
        expected = expected[:-1, :-1] * 3 + expected[:-1, 1:] + expected[1:, :-1] * 5
    np.testing.assert_array_equal(f.realize([4, 3]), expected)


def test_a_chain_of_500_inlined_stages():
    f, expected = as_func(hl.u32(x)), np.arange(500, 505, dtype=np.uint32)
    for stage in range(500):
        f, expected = as_func(f[x + 1] * 3 ^ stage), expected * 3 ^ stage
    np.testing.assert_array_equal(f.realize([5]), expected)
