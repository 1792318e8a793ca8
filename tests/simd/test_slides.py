"""Random stencils whose columns are computed once and slid along, against NumPy."""

import functools
import random

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, c_source, edge_values
from tests.support import AARCH64, EMULATED, FUZZ_SCALE, HVX

x, y, row = hl.vars("x y row")
MARGIN = 8


class Ours:
    minimum, maximum = staticmethod(hl.min), staticmethod(hl.max)

    @staticmethod
    def cast(value, dtype):
        return hl.cast(hl.Buffer(np.zeros(1, dtype)).type(), value)


class NumPy:
    minimum, maximum, cast = np.minimum, np.maximum, staticmethod(np.ndarray.astype)


def stencil(dice, language, source, dtype):
    """Gives a function of the offsets from a pixel, and its type."""
    columns = sorted(dice.sample(range(4), dice.randint(2, 3)))
    taps = [(i, j) for j in range(dice.randint(2, 3)) for i in columns]
    kind = dice.choice(["sum", "sum", "extreme", "mixed"] if dtype != "f4" else ["mixed"])
    if kind == "sum":
        wide = dice.choice([dtype, "i2", "u2", "u4"])
        across, down = ([dice.choice([1, 1, 2, 3, -1, -2]) for _ in range(4)] for _ in "xy")
        weights = {(i, j): across[i] * down[j] + (dice.random() < 0.05) for i, j in taps}

        def total(dx, dy):
            terms = [(language.cast(source(dx + i, dy + j), wide), w) for (i, j), w in weights.items()]
            return sum(t * w for t, w in terms if w > 0) - sum(t * -w for t, w in terms if w <= 0) + 7 >> 1

        return total, wide
    pick = dice.choice([language.minimum, language.maximum])
    if kind == "extreme":
        return lambda dx, dy: functools.reduce(pick, (source(dx + i, dy + j) for i, j in taps)), dtype

    def mixed(dx, dy):
        own = (pick(source(dx + i, dy), source(dx + i + 1, dy + 1)) - source(dx + i, dy + 2) for i in columns)
        return functools.reduce(lambda a, b: a + a - b, own)

    return mixed, dtype


def formula(seed, language, source, dtype):
    dice = random.Random(seed)
    for _ in range(dice.choice([1, 1, 2])):
        source, dtype = stencil(dice, language, functools.cache(source), dtype)
    return source(0, 0)


@pytest.mark.parametrize("seed", range(2 * FUZZ_SCALE))
@pytest.mark.parametrize("target", [*TARGETS, *EMULATED])
def test_random_ones(target, seed):
    dice = random.Random(f"{target}{seed}")
    rng, width = np.random.default_rng(dice.getrandbits(64)), dice.choice([70, 256, 300, 700])
    funcs, wanted = [], []
    for _ in range(4):
        dtype = dice.choice(["u1", "u1", "i1", "u2", "i2", "u4", *["f4"] * (target != HVX)])
        step, shape, own = dice.choice([1, 1, 1, 2]), (5 + MARGIN, 2 * (width + MARGIN)), dice.random()
        data = rng.normal(size=shape).astype(dtype) if dtype == "f4" else edge_values(rng, dtype, shape)
        image, f = hl.Buffer(data), hl.Func("f")
        if dice.random() < 0.3:
            staged = hl.Func("staged")
            staged[x, y] = image[x, y]
            image = staged.compute_root()
        f[x, y] = formula(own, Ours, lambda i, j, image=image, step=step: image[step * (x + i), y + j], dtype)
        f.vectorize(x, 128 if target == HVX else dice.choice([8, 16, 32]))
        if dice.random() < 0.4:
            f.split(y, y, row, 2).reorder(row, x).unroll(row)
        funcs.append(f)
        pixels = data[:, ::step]
        wanted.append(formula(own, NumPy, lambda i, j, p=pixels: p[j : j + 5, i : i + width], dtype))
    for actual, exact in zip(hl.Pipeline(funcs).realize([width, 5], hl.Target(target)), wanted, strict=True):
        np.testing.assert_array_equal(actual, exact)


@pytest.mark.parametrize(("target", "word"), [(AARCH64, "vextq_u16"), (HVX, "vlalign_VVR(sum")])
def test_a_separable_kernel_loads_each_row_once(target, word, tmp_path):
    image, f, taps = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("f"), [*enumerate((1, 4, 6, 4, 1))]
    f[x, y] = hl.u8(sum(hl.u16(image[x + i, y + j]) * (a * b) for j, b in taps for i, a in taps) >> 8)
    text = c_source(f.vectorize(x, 128 if target == HVX else 16), tmp_path, target)
    assert word in text
    assert "_before = " in text
