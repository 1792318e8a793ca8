"""Types and integer results, compared with Halide's; half floats and random numbers."""

import itertools
import operator

import numpy as np
import pytest

import transpiler as hl
from tests.lang.support import define, run, same
from tests.oracle import with_halide

x, y = hl.Var("x"), hl.Var("y")
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = [*INTEGERS, "float16", "float32", "float64"]
LITERALS = [1, -1, 300, 1 << 40, 0.5, True]


def type_named(module, name):
    if name == "bool":
        return module.Bool()
    return {"i": module.Int, "u": module.UInt, "f": module.Float}[name[0]](np.dtype(name).itemsize * 8)


FORMS = {
    "select": lambda h, a, b: h.select(h.Var() > 0, a, b),
    "clamp": lambda h, a, b: h.clamp(a, b, b),
    "lerp": lambda h, a, b: h.lerp(a, a, b),
}


def result_type(module, operation, operands):
    values = [module.Expr(module.Param(type_named(module, o))) if isinstance(o, str) else o for o in operands]
    function = getattr(module, operation) if isinstance(operation, str) else operation
    try:
        return str((FORMS[operation](module, *values) if operation in FORMS else function(*values)).type())
    except module.HalideError:
        return None


def python(name):
    return pytest.param(getattr(operator, name), id=name)


def check_types(operation, cases):
    """Where Halide refuses, we may be more lenient."""
    theirs = [(case, with_halide(result_type, operation, case)) for case in cases]
    accepted = [(case, name) for case, name in theirs if name and "128" not in name]
    assert accepted
    assert [(case, result_type(hl, operation, case)) for case, _ in accepted] == accepted


def operand_pairs(types, literals):
    mixed = list(itertools.product(types, literals))
    return [*itertools.product(types, repeat=2), *mixed, *(pair[::-1] for pair in mixed)]


@pytest.mark.parametrize(
    "operation",
    [
        *map(python, ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "ge", "eq"]),
        *["min", "max", "absd", "hypot", *FORMS],
    ],
)
def test_promotion(operation):
    check_types(operation, operand_pairs(["bool", *NUMBERS], LITERALS))


@pytest.mark.parametrize("operation", [python("pow"), "pow", "atan2", "fast_pow"])
def test_promotion_of_float_functions(operation):
    cases = operand_pairs(NUMBERS, [2, -1, 0.5])
    cases.remove((0.5, "float64"))  # Here the literal keeps its precision.
    check_types(operation, cases)


@pytest.mark.parametrize(
    "operation",
    [
        *map(python, ["and_", "or_", "xor", "lshift", "rshift"]),
        *["saturating_add", "halving_sub", "div_round_to_zero", "widening_add", "widening_sub"],
        *["widening_mul", "widen_right_add", "widening_shift_left", "rounding_shift_right"],
    ],
)
def test_promotion_of_integer_operations(operation):
    check_types(operation, operand_pairs(INTEGERS, [1, 5]))


@pytest.mark.parametrize("operation", ["abs", "sqrt", "exp", "floor", "round", "fract", "is_nan"])
def test_types_of_unary_functions(operation):
    check_types(operation, [(operand,) for operand in (*NUMBERS, *LITERALS[:-1])])


def edges(name):
    info = np.iinfo(name)
    near = {0, info.min, info.max, info.max // 2, info.min // 2, 1 << info.bits // 2, 5, info.max // 3}
    values = {v + step for v in near for step in (-1, 0, 1)}
    return np.array(sorted(v for v in values if info.min <= v <= info.max), name)


def grid(*columns):
    return [np.ascontiguousarray(column.ravel()) for column in np.meshgrid(*columns)]


def results(module, formulas, arrays, lanes):
    i, f = module.Var(), module.Func()
    # Halide cannot exchange uint64 buffers with NumPy, so these travel as int64.
    inputs = [module.Buffer(a.view(np.int64) if a.dtype == np.uint64 else a) for a in arrays]
    types = [type_named(module, a.dtype.name) for a in arrays]
    named = globals()[formulas](module, *(module.cast(t, b[i]) for t, b in zip(types, inputs, strict=True)))
    f[i] = tuple(module.i64(v) if v.type() == module.UInt(64) else v for v in named.values())
    if lanes:
        f.vectorize(i, lanes)
    parts = zip(named.items(), run(f, len(arrays[0])), strict=True)
    return {name: part.view(str(value.type())) for (name, value), part in parts}


def check_values(formulas, *columns):
    """Runs the formulas on all combinations of the columns: in Halide, and here with and without SIMD."""
    arrays = grid(*columns)
    expected = with_halide(results, formulas.__name__, arrays, 0)
    for lanes in (0, 32 // arrays[0].itemsize):
        for name, actual in results(hl, formulas.__name__, arrays, lanes).items():
            assert actual.dtype == expected[name].dtype, name
            wrong = np.flatnonzero(actual != expected[name])[:3]
            shown = [[a[i].item() for a in (*arrays, actual, expected[name])] for i in wrong]
            assert not shown, f"{name}, {lanes} lanes: operands, ours, Halide's"


def width_and_wrapping(dtype):
    return dtype.bits(), dtype.is_uint() or dtype.bits() < 32


def integer_formulas(h, a, b):
    bits, wraps = width_and_wrapping(a.type())
    names = ["min", "max", "absd", "saturating_add", "saturating_sub", "halving_add", "halving_sub"]
    names += ["rounding_halving_add", *["widening_add", "widening_sub", "widening_mul"] * (bits < 64)]
    found = {n: getattr(h, n)(a, b) for n in names}
    operators = ["and_", "or_", "xor", "lt", "le", "ne", *["add", "sub", "mul"] * wraps]
    found |= {n: getattr(operator, n)(a, b) for n in operators}
    for n in ("abs", "popcount", "count_leading_zeros", "count_trailing_zeros"):
        found[n] = getattr(h, n)(a)
    for q in (0, 1, bits - 1, bits) * (bits < 64):
        found[f"mul_shift {q}"] = h.mul_shift_right(a, b, q)
        found[f"rounding_mul_shift {q}"] = h.rounding_mul_shift_right(a, b, q)
    safe = h.max(a, a.type().min() + 1)
    nonzero = h.select(b == 0, 3, b)
    found |= {"div": safe / b, "mod": safe % b, "div 7": a / 7, "mod 7": a % 7, "div 8": a / 8, "not": ~a}
    found |= {n: getattr(h, n)(safe, nonzero) for n in ("div_round_to_zero", "mod_round_to_zero")}
    for target in INTEGERS:
        found[f"saturate {target}"] = h.saturating_cast(type_named(h, target), a)
    return found | {"u8": h.u8(a), "i16": h.i16(a), "u64": h.u64(a), "bool": h.cast(h.Bool(), a)}


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_operations(name):
    check_values(integer_formulas, edges(name), edges(name))


def shift_formulas(h, a, count):
    bits, wraps = width_and_wrapping(a.type())
    small = a if wraps else a >> bits // 2
    found = {"left": small << count, "right": small >> count, "unsigned": a >> h.abs(count)}
    found |= {"last": a >> bits - 1, "round 3": h.rounding_shift_right(a, 3)}
    for n in ["rounding_shift_left", "rounding_shift_right"]:
        found[n] = getattr(h, n)(small, count)
    for n in ["widening_shift_left", "widening_shift_right"] * (bits < 64):
        found[n] = getattr(h, n)(a, count)
    return found | {"extract": h.extract_bits(h.UInt(8), a, h.abs(count))}


@pytest.mark.parametrize("name", INTEGERS)
def test_shifts(name):
    bits, wraps = width_and_wrapping(type_named(hl, name))
    most = bits - 1 if wraps else bits // 2 - 1
    check_values(shift_formulas, edges(name), np.array([-most, -2, -1, 0, 1, 3, most], f"int{bits}"))


@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_mul_shift_right_is_exact_at_64_bits(name):
    a, b = grid(edges(name), edges(name))
    cases = list(itertools.product([hl.mul_shift_right, hl.rounding_mul_shift_right], [0, 7, 64, 70]))
    info = np.iinfo(name)
    f = define("f", x, [function(hl.Buffer(a)[x], hl.Buffer(b)[x], q) for function, q in cases])
    for (function, q), actual in zip(cases, run(f.vectorize(x, 4), len(a)), strict=True):
        half = (1 << q) // 2 if function is hl.rounding_mul_shift_right else 0
        exact = a.astype(object) * b.astype(object) + half >> q
        assert actual.tolist() == [min(max(value, info.min), info.max) for value in exact]


def lerp_formulas(h, a, b, w):
    share = h.f32(w >> 24) / 256
    weights = {"u8": h.u8(w >> 24), "u16": h.u16(w >> 16), "u32": w, "bool": w > 9}
    weights |= {"f32": share, "f64": h.f64(share)}
    return {n: h.lerp(a, b, weight) for n, weight in weights.items()}


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_lerp(name):
    check_values(lerp_formulas, edges(name)[::2], edges(name)[1::2], edges("uint32"))


def float_formulas(h, a):
    found = {n: getattr(h, n)(a) for n in ("round", "floor", "ceil", "trunc", "fract", "is_finite")}
    found |= {"mod": h.clamp(a, -999, 999) % 2, "left": a << 2, "right": a >> 1}
    found |= {f"saturate {n}": h.saturating_cast(type_named(h, n), a) for n in INTEGERS}
    return found | {"cast": h.i32(h.clamp(a, -999, 999))}


def test_floats_to_integers():
    values = [-1e30, -(2.0**31), -129, -2.5, -0.5, 0, 0.5, 1.5, 2.5, 254.5, 256, 65535.5, 2.0**31, 2.0**64]

    for name in ("float32", "float64"):
        check_values(float_formulas, np.array(values, name))


def test_bits_are_joined_and_reinterpreted():
    byte = hl.Param(hl.UInt(8), 0x3F)
    word = hl.concat_bits([hl.u8(0), hl.u8(0), hl.u8(0xC0), byte])
    assert hl.evaluate((word, hl.reinterpret(hl.Float(32), word))) == (0x3FC00000, 1.5)


def test_literals_that_need_64_bits():
    f = define("f", x, (hl.select(x > 0, hl.u32(x), 0xFFFFFFFF), hl.u32(x) ^ 0xFFFFFFFF, x + (1 << 40)))
    assert [part.tolist() for part in run(f, 2)] == [
        [2**32 - 1, 1],
        [2**32 - 1, 2**32 - 2],
        [2**40, 2**40 + 1],
    ]


def same_floats(actual, expected):
    same(actual, expected)
    same(np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(expected))


@pytest.mark.parametrize("lanes", [1, 16])
def test_every_half_float_widens_exactly(lanes):
    f = define("f", x, [hl.f32(hl.reinterpret(t, hl.u16(x))) for t in (hl.Float(16), hl.BFloat(16))])
    half, brain = run(f.vectorize(x, lanes), 65536)
    bits = np.arange(65536, dtype=np.uint32)
    same_floats(half, bits.astype(np.uint16).view(np.float16).astype(np.float32))
    same_floats(brain, (bits << 16).view(np.float32))


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_float16_rounds_to_nearest_even(name, lanes):
    exact = np.array([*np.arange(0x7C00, dtype=np.uint16).view(np.float16).tolist(), 65536], name)
    ties = (exact[1:] + exact[:-1]) / 2
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values, [np.inf, np.nan, 1e30]]).astype(name)
    f = define("f", x, hl.cast(hl.Float(16), hl.Buffer(values)[x])).vectorize(x, lanes)
    with np.errstate(over="ignore"):
        same_floats(run(f, len(values)), values.astype(np.float16))


@pytest.mark.parametrize("lanes", [1, 16])
def test_bfloat16_rounds_to_nearest_even(lanes):
    upper, lower = grid(np.arange(65536, dtype=np.uint32), np.array([0, 0x7FFF, 0x8000, 0x8001], np.uint32))
    values = (upper << 16 | lower).view(np.float32)
    rounded = ((upper + (lower + (upper & 1) > 0x8000)) << 16).view(np.float32)
    narrow = define("narrow", x, hl.cast(hl.BFloat(16), hl.Buffer(values)[x])).compute_root()
    f = define("f", x, hl.f32(narrow.vectorize(x, lanes)[x]))
    same_floats(run(f, len(values)), np.where(np.isnan(values), np.nan, rounded))


def test_float16_arithmetic_rounds_each_step():
    a = np.linspace(-9, 9, 101).astype(np.float16)
    value = hl.Buffer(a)[x]
    same(run(define("f", x, hl.strict_float(value * value + value)), 101), a * a + a)


def test_random_numbers_are_uniform_and_independent():
    seed = hl.Param(hl.Int(32), 1)
    f = define("f", (x, y), (hl.random_float(seed), hl.random_float(seed), hl.random_uint(), hl.random_int()))
    a, b, unsigned, signed = run(f, 256, 256)
    seed.set(2)
    reseeded = run(f, 256, 256)[0]
    assert (unsigned.dtype, signed.dtype) == (np.uint32, np.int32)
    assert a.min() >= 0 and a.max() < 1
    assert np.abs(np.histogram(a, 16, (0, 1))[0] - 4096).max() < 400
    for other in (b, reseeded, np.roll(a, 1, 0), np.roll(a, 1, 1), a.T):
        assert abs(np.corrcoef(a.ravel(), other.ravel())[0, 1]) < 0.03
    for words in (unsigned, signed):
        assert max(abs((words >> bit & 1).mean() - 0.5) for bit in range(32)) < 0.015


def test_random_numbers_do_not_depend_on_the_schedule():
    r = hl.RDom([(0, 4)])
    draw = define("draw", (x, y), hl.random_uint())
    f = define("f", (x, y), draw[x, y] + draw[x + 1, y])
    f[x, y] += hl.random_uint() * hl.u32(r)
    before = run(f, 19, 5)
    draw.compute_at(f, y).vectorize(x, 8)
    f.parallel(y).update().vectorize(x, 4).unroll(r)
    same(run(f, 19, 5), before)
    assert len(np.unique(before)) == before.size
