"""Coordinates: stencils, resampling, boundary conditions and indices that depend on data."""

import numpy as np
import pytest

import transpiler as hl

from .support import ZERO, check, check_second_order, func, inputs_for, realized, weighted_sum, x, y

BOUNDARIES = hl.BoundaryConditions
ORDER = hl.Buffer(np.array([3, 0, 3, 7, 1, 1], np.uint8))

COORDINATES = {
    "shifted": lambda: [(x + 1, y), (x, 2 + y)],
    "flipped_and_transposed": lambda: [(5 - x, y), (y, x)],
    "downsampled": lambda: [(2 * x + 1, y * 3), (7 + x * -2, y << 1)],
    "upsampled": lambda: [(x / 2, (y + 1) / 3), ((x >> 1) + 1, (3 * y + 1) / 2)],
    "sheared": lambda: [(x + y, y), (x + y, x - y + 2)],
    "fixed_and_diagonal": lambda: [(x, 3), (2, 5), (x, x), (y, 0)],
    "not_invertible": lambda: [(x * y, y % 2), (hl.i32(hl.abs(x - 2)), hl.min(y, 1))],
    "scaled_by_a_float": lambda: [(hl.i32(x * 1.7), hl.i32(y / 0.41))],
    "from_a_table": lambda: [(hl.clamp(hl.i32(ORDER[x]), 0, 7), y), (x + hl.i32(ORDER[y]) % 3, ORDER[x] % 4)],
}


@pytest.mark.parametrize("name", COORDINATES)
def test_coordinates(name, rng):
    def build(a):
        g = func((x, y), hl.sin(a[x, y]), "g")
        sites = COORDINATES[name]()
        return weighted_sum(func((x, y), sum(g[site] * a[site] for site in sites) ** 2), 4, 3)

    check(build, rng.random((8, 8)))


def updates_of(site):
    [a], _ = inputs_for([np.zeros((8, 8))])
    d = hl.propagate_adjoints(func((x, y), a[site]), func((x, y), hl.f64(1)), [(0, 4), (0, 4)])[a]
    return [[arg.node for arg in d.update_args(i)] for i in range(d.num_update_definitions())], d


@pytest.mark.parametrize("site", [(x + 1, y - 1), (y, 3 - x), (2 * x, 2 * y + 1), (x + y, y)])
def test_an_invertible_index_needs_no_update(site):
    assert updates_of(site)[0] == []


def test_upsampling_gathers():
    [args], d = updates_of((x / 2, y / 2))
    assert args == [var.variable for var in d.args()]


@pytest.mark.parametrize("checker", [check, check_second_order])
@pytest.mark.parametrize("stride", [1, 2])
def test_convolution(checker, stride, rng):
    def build(image, kernel):
        r = hl.RDom(kernel)
        return weighted_sum(func((x, y), hl.tanh(hl.sum(image[stride * x + r.x, y + r.y] * kernel[r]))), 3, 4)

    checker(build, rng.random((5, 7)), rng.random((2, 3)))


def test_a_flattened_index_with_a_run_time_stride(rng):
    def build(a):
        width = a.width() / 3
        r = hl.RDom([(0, width), (0, 3)])
        g = func(x, a[x] * a[x])
        return func((), hl.sum(g[r.x + width * r.y] * (r.y + 1)))

    check(build, rng.random(12))


@pytest.mark.parametrize(
    "name", ["repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior"]
)
def test_boundary_conditions(name, rng):
    def build(a, p):
        edge = getattr(BOUNDARIES, name)(a, *[p] * (name == "constant_exterior"))
        return weighted_sum(func((x, y), edge[x - 5, y + 1] * edge[x + 2, y - 2] * p + edge[x, y]), 6, 5)

    check(build, rng.random((3, 4)), 0.7)


@pytest.mark.parametrize("is_clamped", [False, True])
def test_warping(is_clamped, rng):
    def build(image, flow):
        edge = BOUNDARIES.repeat_edge(func(x, hl.exp(image[x])), [(0, image.width())])
        at = x + (hl.clamp(flow[x], -2, 2) if is_clamped else flow[x])
        whole = hl.i32(hl.floor(at))
        return weighted_sum(func(x, hl.lerp(edge[whole], edge[whole + 1], at - whole)), 6)

    check(build, rng.random(6), rng.normal(0, 1.5, 6))


def test_an_index_from_another_func(rng):
    def build(a):
        r = hl.RDom([(0, 6)])
        where = func(x, hl.clamp(hl.i32(a[x] * 6), 0, a.width() - 1), "where")
        g = func(x, hl.cos(a[x]), "g")
        return weighted_sum(func(x, g[where[x]] * g[hl.clamp(hl.argmax(a[r])[0], 0, 5)]), 6)

    check(build, rng.random(6))


def test_an_index_that_only_a_predicate_keeps_in_bounds(rng):
    def build(a):
        r = hl.RDom([(-2, 5)])
        r.where((x + r >= 0) & (x + r < a.width()))
        g, f = func(x, a[x] ** 2, "g"), func(x, ZERO)
        f[x] += g[x + r] * a[x] * (r + 3)
        return weighted_sum(f, 6)

    check(build, rng.random(6))


def test_a_pyramid(rng):
    def build(a):
        levels = [BOUNDARIES.repeat_edge(a)]
        for _ in range(3):
            fine = levels[-1]
            levels.append(func(x, hl.sin(fine[2 * x - 1] + 2 * fine[2 * x] + fine[2 * x + 1])))
        up = levels.pop()
        for level in levels[::-1]:
            up = func(x, level[x] * (up[x / 2] + up[x / 2 - 1 + 2 * (x % 2)]))
        return weighted_sum(up, 13)

    check(build, rng.random(13))


def test_matrix_product(rng):
    arrays = [rng.random(shape) for shape in ((5, 7), (7, 9), (5, 9))]
    (a, b, weights), _ = inputs_for(arrays)
    k = hl.RDom([(0, a.width())])
    d = hl.propagate_adjoints(func((x, y), hl.sum(a[k, y] * b[x, k])), weights)
    np.testing.assert_allclose(realized(d[a], (5, 7)), arrays[2] @ arrays[1].T)
    np.testing.assert_allclose(realized(d[b], (7, 9)), arrays[0].T @ arrays[2])
