"""Random fixed-point arithmetic in lanes, against Python's integers."""

import random

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, c_source, edge_values
from tests.support import AARCH64, EMULATED, FUZZ_SCALE, HVX

x = hl.Var("x")
WIDTH = 700


def wrapped(values, dtype):
    return (values % (1 << 8 * dtype.itemsize)).astype(f"u{dtype.itemsize}").view(dtype)


def product(dice, dtype, images, numbers):
    bits, limits = 8 * dtype.itemsize, np.iinfo(dtype)
    own, (a, b, _), (p, q, _) = images[0].type(), images, numbers
    if dice.random() < 0.3:
        q = dice.choice([limits.min, limits.max, dice.randint(limits.min, limits.max)])
        b = hl.cast(own, hl.i64(q))
    places = dice.choice([bits - 1, bits - 1, bits, bits + 1, dice.randrange(1, 2 * bits)])
    rounding = dice.choice([0, 1 << places - 1, 1 << places - 1, 5])
    rounding = rounding if places < 2 * bits - 1 and (dtype.kind == "i" or places <= bits) else 0
    wide = own.with_bits(2 * bits)
    value = hl.cast(wide, a) * hl.cast(wide, b) + hl.cast(wide, hl.i64(rounding)) >> places
    exact = p * q + rounding >> places
    result = dice.choice([dtype, dtype, np.dtype("u1"), np.dtype("i2")])
    kind = hl.Buffer(np.zeros(1, result)).type()
    if dice.random() < 0.6:
        return hl.saturating_cast(kind, value), np.clip(exact, np.iinfo(result).min, np.iinfo(result).max)
    return hl.cast(kind, value), wrapped(exact, result)


def rounding_shift(dice, dtype, images, numbers):
    places = dice.randrange(1, 8 * dtype.itemsize)
    return hl.rounding_shift_right(images[0], places), numbers[0] + (1 << places - 1) >> places


def difference(dice, dtype, images, numbers):
    (a, b, c), (p, q, r) = (hl.widening_mul(images[i - 1], images[i]) for i in range(3)), numbers
    if dtype.kind == "i" and dtype.itemsize > 1:  # A third term could overflow.
        return b - c, p * q - q * r
    return a - b - c, wrapped(r * p - p * q - q * r, np.dtype(f"{dtype.kind}{2 * dtype.itemsize}"))


def quotient(dice, dtype, images, numbers):
    (a, b, _), (p, q, _), limits = images, numbers, np.iinfo(dtype)
    if dice.random() < 0.6:
        value = dice.choice([0, 1, 7, limits.max, limits.min, dice.randint(limits.min, limits.max)])
        b, q = hl.Param(a.type(), f"divisor{dice.getrandbits(32)}", value), np.full(WIDTH, value, object)
    if dice.random() < 0.3:
        a, p = a >> dtype.itemsize * 4, p >> dtype.itemsize * 4
    exact = p // np.maximum(abs(q), 1) * np.sign(q)
    return (a / b, wrapped(exact, dtype)) if dice.random() < 0.7 else (a % b, (p - exact * q) * (q != 0))


def saturated_sum(dice, dtype, images, numbers):
    (a, b, _), (p, q, _), limits = images, numbers, np.iinfo(dtype)
    value, exact = dice.choice([(hl.widening_add(a, b), p + q), (hl.widening_sub(a, b), p - q)])
    return hl.saturating_cast(a.type(), value), np.clip(exact, limits.min, limits.max)


def look_up(dice, dtype, images, numbers):
    table = edge_values(np.random.default_rng(dice.getrandbits(32)), dtype, dice.choice([5, 33, 100, 256]))
    at = hl.min(hl.u8(images[0]), len(table) - 1)
    return hl.Buffer(table)[at], table[np.minimum(numbers[0] & 255, len(table) - 1).astype(int)]


def blend(dice, dtype, images, numbers):
    bits = min(8 * dtype.itemsize, 16)
    full, narrow, wide = (1 << bits) - 1, hl.UInt(bits), hl.UInt(dice.choice([2 * bits, 32]))
    (a, b, w), (p, q, v) = (hl.cast(narrow, each) for each in images), (each & full for each in numbers)
    rounding = dice.choice([0, full // 2, full - 1])
    if dice.random() < 0.3:
        return hl.lerp(a, b, w), (p * (full - v) + q * v + full // 2) // full
    total = hl.cast(wide, a) * w + hl.cast(wide, b) * dice.choice([~w, full - w]) + rounding
    return hl.cast(narrow, total / full), (p * v + q * (full - v) + rounding) // full


@pytest.mark.parametrize("seed", range(FUZZ_SCALE))
@pytest.mark.parametrize("target", [*TARGETS, *EMULATED])
def test_random_ones(target, seed):
    dice, funcs, wanted = random.Random(f"{target}{seed}"), [], []
    rng = np.random.default_rng(dice.getrandbits(64))
    for maker in [product] * 8 + [rounding_shift, difference, blend, quotient, saturated_sum, look_up] * 2:
        dtype = np.dtype(dice.choice(["i1", "u1", "i2", "i2", "u2", "i4", "i4", "u4"]))
        arrays = [edge_values(rng, dtype, WIDTH) for _ in range(3)]
        value, exact = maker(
            dice, dtype, [hl.Buffer(a)[x] for a in arrays], [a.astype(object) for a in arrays]
        )
        f = hl.Func(maker.__name__)
        f[x] = value
        funcs.append(f.vectorize(x, 128 if target == HVX else 16))
        wanted.append((exact, value))
    results = hl.Pipeline(funcs).realize([WIDTH], hl.Target(target))
    for actual, (exact, value) in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(np.asarray(actual).astype(object), exact, str(value))


@pytest.mark.parametrize("target", [AARCH64, HVX])
def test_every_quotient_by_255(target):
    f, numbers = hl.Func("f"), np.arange(65280, dtype=np.uint16)
    f[x] = hl.min(hl.Buffer(numbers)[x], 65279) / 255
    np.testing.assert_array_equal(f.vectorize(x, 128).realize([65280], hl.Target(target)), numbers // 255)


def test_a_blend_indexes_only_the_table_between_its_ends(rng):
    a, b, w = arrays = [edge_values(rng, np.uint8, WIDTH) for _ in range(3)]
    table, f = edge_values(rng, np.uint8, 255), hl.Func("f")
    p, q, v = (hl.Buffer(each)[x] for each in arrays)
    f[x] = hl.Buffer(table)[hl.u16(p) * v + hl.u16(q) * (255 - v) >> 8]
    np.testing.assert_array_equal(
        f.realize([WIDTH]), table[a * w.astype(int) + b * (255 - w.astype(int)) >> 8]
    )


@pytest.mark.parametrize(("target", "word"), [(AARCH64, "vqrdmulhq_s32"), (HVX, "_s1_rnd_sat_shift")])
def test_requantising_stays_in_words(target, word, tmp_path):
    f, sums = hl.Func("f"), hl.ImageParam(hl.Int(32), 1, "sums")
    f[x] = hl.i8_sat(hl.rounding_shift_right(hl.rounding_mul_shift_right(sums[x], 1518500250, 31), 9) + 3)
    text = c_source(f.vectorize(x, 128), tmp_path, target)
    assert word in text
    assert "Scalar:" not in text
