"""Update definitions and inline reductions."""

import numpy as np
import pytest

import transpiler as hl

from .support import ZERO, check, check_second_order, func, realized, weighted_sum, x, y

N = 6
BINS = hl.Buffer(np.array([3, 0, 3, 5, 1, 1], np.int32))
CASES = {}


def case(update):
    """`update` changes `f`, which starts as the sine of the input `a`. `p` is a Param."""
    CASES[update.__name__] = update


def bin_of(r):
    return hl.clamp(BINS[r], 0, N - 1)


@case
def pure_updates(f, a, p, r):
    f[x] = f[x] * f[x] + p
    f[x] += a[x]
    f[2] = f[1] * f[2]
    f[4] = a[0]
    f[x] = hl.exp(f[x] * p)


@case
def sums(f, a, p, r):
    f[x] += a[r] * a[x]
    f[r / 2] -= a[r] * p
    f[bin_of(r)] = a[r] + f[bin_of(r)] + p


@case
def product(f, a, p, r):
    f[x] *= a[r] + p
    f[1] /= a[r] + 1


@case
def overwrites(f, a, p, r):
    half = hl.RDom([(1, 3)])
    f[half] = f[half] * a[half + 1] * p
    f[bin_of(half)] = a[half] ** 2
    f[0] = a[r] * p


@case
def extrema(f, a, p, r):
    f[x] = hl.max(f[x], a[r] * a[x] * p * 2)
    f[r % 2] = hl.min(a[r] * p, f[r % 2])


@case
def predicates(f, a, p, r):
    r.where((a[r] > 0.2) & (r != x))
    f[x] += a[r] ** 2 * p
    odd = hl.RDom([(0, N)])
    odd.where(odd % 2 == 1)
    f[odd] = f[odd] ** 2


@case
def predicate_on_itself(f, a, p, r):
    r.where(f[x] < 1.5)
    f[x] = f[x] * (1 + a[r]) + p * 0.1


@case
def scans(f, a, p, r):
    r = hl.RDom([(1, a.width() - 1)])
    f[r] = (1 - p) * f[r] + p * f[r - 1]
    f[N - 1 - r] = hl.tanh(f[N - r]) * f[N - 1 - r] + a[r]


@case
def two_tap_scan(f, a, p, r):
    r = hl.RDom([(2, N - 2)])
    f[r] = f[r - 1] * f[r - 2] * p + a[r]


@case
def reads_ahead(f, a, p, r):
    f[r] = f[(r + 2) % N] * f[bin_of(r)] + p


@case
def recurrence_in_place(f, a, p, r):
    f[x] = hl.sin(f[x] * p + a[r])


@case
def site_from_itself(f, a, p, r):
    f[hl.clamp(hl.i32(f[r] * 6), 0, N - 1)] += f[r] * p


@case
def swaps(f, a, p, r):
    other = bin_of(r)
    f[hl.scatter([r, other])] = hl.gather([f[other] * p, f[r] * f[r] + a[r]])


@case
def undefined_branch(f, a, p, r):
    f[x] = hl.select(a[x] > 0.5, f[x] ** 2 * p, hl.undef(hl.Float(64)))


@case
def empty_domain(f, a, p, r):
    nothing = hl.RDom([(1, a.width() - N)])
    f[nothing] = f[nothing - 1] * f[nothing]
    f[x] *= f[x] * p


def builder(name):
    def build(a, p):
        f = func(x, hl.sin(a[x]))
        CASES[name](f, a, p, hl.RDom([(0, N)]))
        return weighted_sum(f, N)

    return build


@pytest.mark.parametrize("name", CASES)
def test_updates(name, rng):
    check(builder(name), rng.random(N), 0.6)


@pytest.mark.parametrize("name", ["pure_updates", "sums", "product", "overwrites", "scans", "swaps"])
def test_second_order(name, rng):
    check_second_order(builder(name), rng.random(N), 0.6)


def test_iir_blur(rng):
    def build(a, alpha):
        f = func((x, y), a[x, y])
        down, across = hl.RDom([(1, a.height() - 1)]), hl.RDom([(1, a.width() - 1)])
        f[x, down] = hl.lerp(f[x, down - 1], f[x, down], alpha)
        f[across, y] = hl.lerp(f[across - 1, y], f[across, y], alpha)
        return weighted_sum(f, 5, 4)

    check(build, rng.random((4, 5)), 0.3)


def test_a_scan_in_two_dimensions(rng):
    def build(a):
        f, r = func((x, y), a[x, y]), hl.RDom([(1, 4), (1, 3)])
        r.where(r.x + r.y < 6)
        f[r] += f[r.x - 1, r.y] * f[r.x, r.y - 1] - f[r.x - 1, r.y - 1]
        f[x, x % 4] = f[x, 0] * f[x, 3]
        return weighted_sum(f, 5, 4)

    check(build, rng.random((4, 5)))


def test_tuples(rng):
    def build(a, b):
        z, r = func(x, (a[x], x, b[x])), hl.RDom([(0, N)])
        z[x] = (z[x][0] * a[r] - z[x][2] * b[r], z[x][1] + 1, z[x][0] * b[r] + z[x][2] * a[r])
        z[x] = (z[x][2], z[x][1], z[x][0] * z[x][1])
        z[x] = (z[x][0] + a[r], z[x][1], hl.undef(hl.Float(64)))
        return weighted_sum(func(x, z[x][0] * z[x][2]), N)

    check(build, rng.random(N), rng.random(N))


@pytest.mark.parametrize("name", ["sum", "product", "minimum", "maximum", "argmin", "argmax"])
def test_inline_reductions(name, rng):
    def build(a):
        r = hl.RDom([(0, 2), (0, 2)])
        value = getattr(hl, name)(a[2 * x + r.x, 2 * y + r.y] ** 2)
        return weighted_sum(func((x, y), value[-1] * (value[0] + 1) if name[:3] == "arg" else value), 3, 2)

    check(build, rng.random((4, 6)))


def test_softmax(rng):
    def build(a):
        r = hl.RDom([(0, 5)])
        e = func((x, y), hl.exp(a[x, y] - hl.maximum(a[r, y])))
        return weighted_sum(func((x, y), e[x, y] / hl.sum(e[r, y])), 5, 3)

    check(build, rng.random((3, 5)))


def test_a_factored_and_scheduled_reduction(rng):
    def build(a):
        loss, r, outer = func((), ZERO), hl.RDom([(0, 11)]), hl.RVar("outer")
        loss[()] += a[r] ** 3
        loss.update().split(r, outer, hl.RVar("inner"), 4).rfactor(outer, x).compute_root()
        return loss

    check(build, rng.random(11))


@pytest.mark.parametrize(
    ("reduction", "values", "expected"),
    [
        (hl.product, [2, 0, 3], [0, 6, 0]),
        (hl.product, [0, 5, 0], [0, 0, 0]),
        (hl.maximum, [1, 7, 7], [0, 1, 0]),
    ],
)
def test_zeros_and_ties(reduction, values, expected):
    a = hl.Buffer(np.array(values, np.float32))
    d = hl.propagate_adjoints(func((), reduction(a[hl.RDom(a)])))
    assert realized(d[a], (3,)).tolist() == expected
