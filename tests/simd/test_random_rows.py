"""Random vectorised reductions, and rows with several interiors or wide edges, against NumPy."""

import random

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, edge_values
from tests.support import AARCH64, FUZZ_SCALE, HVX

x, y, c = hl.vars("x y c")
ROWS, WIDTH = 3, 300
# Each with its NumPy twin.
OPERATORS = [
    (lambda a, b: a + b, np.add),
    (lambda a, b: a + b * b, lambda a, b: a + b * b),
    (lambda a, b: a - b, np.subtract),
    (hl.min, np.minimum),
    (hl.max, np.maximum),
]


class Case:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.target = dice.choice([*TARGETS, *TARGETS, AARCH64, HVX])
        dtype = dice.choice(["u1", "i2", "u2", "i4", *["f4"] * (self.target != HVX)])
        rng = np.random.default_rng(dice.getrandbits(64))
        # Small whole floats add up exactly in any order.
        self.values = (
            rng.integers(-9, 9, (ROWS, WIDTH)).astype(dtype)
            if dtype == "f4"
            else edge_values(rng, dtype, (ROWS, WIDTH))
        )
        self.image, self.lanes = hl.Buffer(self.values), dice.choice([8, 16, 32])
        first, count = dice.randrange(9), dice.choice([0, 2, 31, 64, 150, 280])
        self.columns = range(first, first + count)
        self.r = hl.RDom([(first, dice.choice([count, hl.Param(hl.Int(32), "count", count)]))])
        self.start = hl.cast(self.image.type(), 3)

    def check(self, f, sizes, *expected):
        found = f.realize(sizes, hl.Target(self.target))
        for actual, wanted in zip(found if len(expected) > 1 else [found], expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)

    def vectorize(self, f):
        return f.update().atomic().vectorize(self.r.x, self.lanes)


def tuples(case):
    chosen = [case.dice.choice(OPERATORS) for _ in range(case.dice.randint(1, 3))]
    f, value, is_filtered = hl.Func("f"), case.image[case.r.x, y], case.dice.random() < 0.4
    if is_filtered:
        case.r.where(case.image[case.r.x, 0] > 1)
    f[y] = [case.start] * len(chosen)
    f[y] = [ours(f[y][i] if chosen[1:] else f[y], value) for i, (ours, _) in enumerate(chosen)]
    case.vectorize(f)
    totals = [np.full(ROWS, 3, case.values.dtype) for _ in chosen]
    for column in case.columns:
        if not is_filtered or case.values[0, column] > 1:
            totals = [twin(t, case.values[:, column]) for t, (_, twin) in zip(totals, chosen, strict=True)]
    case.check(f, [ROWS], *totals)


def channels(case):
    ours, twin = case.dice.choice(OPERATORS)
    f, totals = hl.Func("f"), np.full(ROWS, 3, case.values.dtype)
    f[c] = case.start
    f[c] = ours(f[c], case.image[case.r.x, c])
    f.bound(c, 0, ROWS).update().reorder(c, case.r.x).unroll(c)
    case.vectorize(f)
    for column in case.columns:
        totals = twin(totals, case.values[:, column])
    case.check(f, [ROWS], totals)


def flags(case):
    f, is_any, rare = hl.Func("f"), case.dice.random() < 0.5, case.values[1, case.dice.randrange(WIDTH)]
    matches = case.image[case.r.x, y] == hl.cast(case.image.type(), rare.item())
    f[y] = hl.cast(hl.Bool(), not is_any)
    f[y] = f[y] | matches if is_any else f[y] & ~matches
    case.vectorize(f)
    case.check(f, [ROWS], (case.values[:, case.columns] == rare).any(1) == is_any)


def runs(case):
    (ours, twin), length = case.dice.choice(OPERATORS), case.dice.choice([1, 2, 3, 4, 8])
    f, taps, totals = hl.Func("f"), case.dice.choice([1, 3]), np.full((ROWS, WIDTH), 3, case.values.dtype)
    case.r = r = hl.RDom([(case.r.x.min(), case.r.x.extent()), (0, taps)])
    f[x, y] = case.start
    f[r.x / length + r.y, y] = ours(f[r.x / length + r.y, y], case.image[r.x, y])
    stage = case.vectorize(f)
    if case.dice.random() < 0.5:
        stage.unroll(r.y)
    for tap, column in ((tap, column) for tap in range(taps) for column in case.columns):
        at = column // length + tap
        totals[:, at] = twin(totals[:, at], case.values[:, column])
    case.check(f, [WIDTH, ROWS], totals)


def side_by_side(case):
    widths = [case.dice.choice([1, 20, 70, 133]) for _ in range(case.dice.randint(2, 5))]
    first, *others = (case.dice.choice([w, hl.Param(hl.Int(32), w)]) for w in widths)
    value, start = case.image[hl.clamp(x, 0, first - 1), y], first
    for width in others:
        value = hl.select(x < start, value, case.image[hl.clamp(x - start, 0, width - 1), y])
        start += width
    f = hl.Func("f")
    f[x, y] = value
    f.vectorize(x, case.lanes)
    whole = np.hstack([case.values[:, :width] for width in widths])
    shown = case.dice.randint(1, whole.shape[1] + 40)
    case.check(f, [shown, ROWS], np.pad(whole, ((0, 0), (0, 40)), "edge")[:, :shown])


def wide_edges(case):
    shift, shown = case.dice.choice([16, 45, 200, 400]), case.dice.choice([3, 70, 333, 900])
    name, mode = case.dice.choice(
        [
            ("repeat_edge", "edge"),
            ("repeat_image", "wrap"),
            ("mirror_image", "symmetric"),
            ("constant_exterior", "constant"),
        ]
    )
    padded, f = getattr(hl.BoundaryConditions, name)(case.image, *[0] * (mode == "constant")), hl.Func("f")
    f[x, y] = padded[x - case.dice.choice([shift, hl.Param(hl.Int(32), shift)]), y]
    f.vectorize(x, case.lanes)
    case.check(f, [shown, ROWS], np.pad(case.values, ((0, 0), (shift, 900)), mode)[:, :shown])


def shared(case):
    (ours, twin), f = case.dice.choice(OPERATORS), hl.Func("f")
    case.r = r = hl.RDom([(case.r.x.min(), case.r.x.extent()), (0, 200)])
    f[x] = case.start
    f[x] = ours(f[x], case.image[r.x, r.y % ROWS])
    case.vectorize(f).parallel(r.y)
    total = np.full(1, 3, case.values.dtype)
    for value in case.values[np.arange(200) % ROWS][:, case.columns].reshape(-1, 1):
        total = twin(total, value)
    case.check(f, [1], total)


@pytest.mark.parametrize("seed", range(8 * FUZZ_SCALE))
@pytest.mark.parametrize("kind", [tuples, channels, flags, runs, shared, side_by_side, wide_edges])
def test_it_agrees_with_numpy(kind, seed):
    kind(Case(f"{kind.__name__} {seed}"))


def least_and_greatest(f, image, r):
    f[x] = (hl.u8(255), hl.u8(0))
    f[x] = (hl.min(f[x][0], image[r]), hl.max(f[x][1], image[r]))


def any_is_bright(f, image, r):
    f[x] = hl.cast(hl.Bool(), False)
    f[x] = f[x] | (image[r] > 200)


def sums_of_four(f, image, r):
    f[x] = hl.u16(0)
    f[r / 4] += hl.u16(image[r])


@pytest.mark.parametrize("define", [least_and_greatest, any_is_bright, sums_of_four])
def test_it_runs_in_lanes(define):
    f, r = hl.Func("f"), hl.RDom([(0, 400)])
    define(f, hl.ImageParam(hl.UInt(8), 1, "image"), r.x)
    f.update().atomic().vectorize(r.x, 16)
    assert "depend on one another" not in str(f.explain(TARGETS[0], [100]))
