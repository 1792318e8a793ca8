"""The math functions keep to the bounds in docs/math.md, measured against NumPy in higher precision."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import transpiler as hl

Array = NDArray[Any]

BLOCK = 8192
FLOATS: dict[int, Any] = {32: np.float32, 64: np.float64}
WIDER: dict[int, Any] = {32: np.float64, 64: np.longdouble}

# A target and a vector width.
VECTOR = ("host", 16)
SCALAR = ("x86-64-linux", 1)
STRICT_VECTOR = ("host-strict_float", 16)
STRICT_SCALAR = ("x86-64-linux-strict_float", 1)


def reference_erf(x: Array) -> Array:
    """A series of positive terms, since NumPy has no erf."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 160):
        term = term * (2 * x * x) / (2 * n + 1)
        total = total + term
    pi = np.arccos(x.dtype.type(-1))
    return np.asarray(total * np.exp(-x * x) * 2 / np.sqrt(pi))


# The reference, and the bound in ULP.
FUNCTIONS: dict[str, tuple[Callable[..., Array], float]] = {
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
    "tan": (np.tan, 4),
    "asin": (np.arcsin, 2.5),
    "acos": (np.arccos, 1.5),
    "atan": (np.arctan, 3.5),
    "atan2": (np.arctan2, 3.5),
    "sinh": (np.sinh, 2.5),
    "cosh": (np.cosh, 2.5),
    "tanh": (np.tanh, 3.5),
    "asinh": (np.arcsinh, 2.5),
    "acosh": (np.arccosh, 2.5),
    "atanh": (np.arctanh, 2.5),
    "exp": (np.exp, 2.5),
    "log": (np.log, 3.5),
    "pow": (np.power, 3),
    "erf": (reference_erf, 2),
}
BINARY = ("atan2", "pow", "fast_pow")

each_width = pytest.mark.parametrize("bits", FLOATS)
each_build = pytest.mark.parametrize("build", [VECTOR, SCALAR], ids=["vector", "scalar"])


def special_values(bits: int) -> Array:
    info = np.finfo(FLOATS[bits])
    odd_integers = [3, 2.0**info.nmant + 1, 2.0 ** (info.nmant + 1) - 1]
    limits = [info.smallest_subnormal, info.tiny, 1 - info.epsneg, 1 + info.eps, info.max, np.inf, np.nan]
    nearest_to_a_quarter_turn = 16367173 * 2.0**72 if bits == 32 else 6381956970095103 * 2.0**797
    values = np.array([0, 0.5, 1, 1.5, 2, np.pi / 2, nearest_to_a_quarter_turn, *odd_integers, *limits])
    return np.concatenate([values, -values])


@cache
def operands(bits: int) -> tuple[Array, Array]:
    """Like values lie together, so that whole vectors of ordinary ones take the common path."""
    rng = np.random.default_rng(bits)
    info, special = np.finfo(FLOATS[bits]), special_values(bits)

    def uniform(lo: float, hi: float) -> Array:
        return rng.uniform(lo, hi, BLOCK)

    def scattered(least_exponent: int, greatest_exponent: int) -> Array:
        return np.asarray(rng.choice([-1, 1], BLOCK) * 2 ** uniform(least_exponent, greatest_exponent))

    def any_bits() -> Array:
        values = rng.integers(0, 1 << bits, BLOCK, dtype=f"uint{bits}").view(FLOATS[bits])
        return np.where(np.isnan(values), np.nan, values)  # C99 leaves signalling NaNs undefined.

    def powers_of_every_size(base: Array) -> tuple[Array, Array]:
        return base, np.sort(uniform(info.minexp - info.nmant - 4, info.maxexp + 2)) / np.log2(base)

    blocks = [
        (np.repeat(special, len(special)), np.tile(special, len(special))),
        (np.repeat(special, 32), uniform(-4, 4)[: 32 * len(special)]),
        (any_bits(), any_bits()),
        (any_bits(), rng.choice(special, BLOCK)),
        (rng.choice(special, BLOCK), any_bits()),
        *[(np.sort(uniform(-limit, limit)), uniform(-limit, limit)) for limit in (1, 8, 110, 760)],
        (np.sort(scattered(-30, 40)), scattered(-30, 40)),
        (1 + scattered(-bits, 0), scattered(0, bits)),
        (np.sort(np.round(2 ** uniform(0, 38))) * (np.pi / 2), uniform(0, 1)),
        (np.round(uniform(-4, 4) * 8) / 8, np.round(uniform(0, 20))),
        powers_of_every_size(2 ** uniform(info.minexp - info.nmant, info.maxexp - 1)),
        powers_of_every_size(uniform(1.38, 1.44)),
    ]
    first, second = (np.concatenate(column).astype(FLOATS[bits]) for column in zip(*blocks, strict=True))
    return first, second


def evaluate(calls: dict[str, tuple[Array, ...]], build: tuple[str, int]) -> dict[str, Array]:
    """Each named function on its operands, from one pipeline."""
    target, lanes = build
    arrays = {id(array): array for arguments in calls.values() for array in arguments}
    buffers = {key: hl.Buffer(array) for key, array in arrays.items()}
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = tuple(
        getattr(hl, name)(*[buffers[id(a)][x] for a in arguments]) for name, arguments in calls.items()
    )
    if lanes > 1:
        f.vectorize(x, lanes)
    outputs = f.realize([min(map(len, arrays.values()))], target=hl.Target(target))
    return {name: np.array(output) for name, output in zip(calls, outputs, strict=True)}


def operands_of(name: str, bits: int) -> tuple[Array, ...]:
    return operands(bits)[: 2 if name in BINARY else 1]


@cache
def results(bits: int, build: tuple[str, int]) -> dict[str, Array]:
    return evaluate({name: operands_of(name, bits) for name in FUNCTIONS}, build)


@cache
def exact(name: str, bits: int) -> Array:
    if np.finfo(WIDER[bits]).nmant <= np.finfo(FLOATS[bits]).nmant:
        pytest.skip("long double is no wider than double here")
    with np.errstate(all="ignore"):
        return FUNCTIONS[name][0](*[array.astype(WIDER[bits]) for array in operands_of(name, bits)])


def ulp_errors(actual: Array, expected: Array) -> Array:
    """Infinite for a wrong sign, and where a NaN, an infinity or a zero is not matched exactly."""
    info, one = np.finfo(actual.dtype), expected.dtype.type(1)
    overflow = np.ldexp(one, info.maxexp)
    got, wanted = (np.clip(array.astype(expected.dtype), -overflow, overflow) for array in (actual, expected))
    exponent = np.minimum(np.frexp(np.maximum(abs(wanted), info.tiny))[1], info.maxexp) - 1
    errors = abs(got - wanted) / np.ldexp(one, exponent - info.nmant)
    must_match = (expected == 0) | np.isinf(expected)
    wrong = np.isnan(actual) | (np.signbit(actual) != np.signbit(expected)) | (must_match & (errors != 0))
    return np.where(
        np.isnan(expected), np.where(np.isnan(actual), 0, np.inf), np.where(wrong, np.inf, errors)
    )


@pytest.mark.parametrize("name", FUNCTIONS)
@each_build
@each_width
def test_error_is_within_the_bound(name: str, build: tuple[str, int], bits: int) -> None:
    actual, expected = results(bits, build)[name], exact(name, bits)
    assert actual.dtype == FLOATS[bits]
    errors = ulp_errors(actual, expected)
    worst = errors.argmax()
    arguments = [array[worst] for array in operands_of(name, bits)]
    assert errors[worst] <= FUNCTIONS[name][1], f"{name}{arguments} = {actual[worst]}, not {expected[worst]}"


@each_build
@each_width
def test_round_results_are_exact(build: tuple[str, int], bits: int) -> None:
    x, y = operands(bits)
    result = results(bits, build)
    for name, argument in [
        ("exp", 0),
        ("cos", 0),
        ("cosh", 0),
        ("sin", np.pi / 2),
        ("tanh", np.inf),
        ("erf", np.inf),
    ]:
        assert set(result[name][x == FLOATS[bits](argument)]) == {1}, name
    assert set(result["pow"][(x == 1) | (y == 0)]) == {1}
    assert set(result["pow"][(x == -2) & (y == 3)]) == {-8}


@each_build
@each_width
def test_bounded_functions_never_pass_one(build: tuple[str, int], bits: int) -> None:
    steps = np.arange(-BLOCK, BLOCK) * (2.0**-23 if bits == 32 else 2.0**-38)
    near_peaks = np.concatenate([steps + turns * np.pi / 2 for turns in range(-2, 3)]).astype(FLOATS[bits])
    saturating = np.linspace(-25, 25, len(near_peaks), dtype=FLOATS[bits])
    calls: dict[str, tuple[Array, ...]] = {"sin": (near_peaks,), "cos": (near_peaks,), "tanh": (saturating,)}
    for name, result in evaluate(calls, build).items():
        assert (result.min(), result.max()) == (-1, 1), name


@each_width
def test_strict_float_gives_the_same_bits_in_vector_and_scalar_code(bits: int) -> None:
    for name in FUNCTIONS:
        pair = (results(bits, build)[name] for build in (STRICT_VECTOR, STRICT_SCALAR))
        vector, scalar = (np.where(np.isnan(result), np.nan, result).view(f"uint{bits}") for result in pair)
        np.testing.assert_array_equal(vector, scalar, err_msg=name)


@each_build
def test_fast_functions_are_within_their_bounds(build: tuple[str, int]) -> None:
    rng = np.random.default_rng(0)
    angle, exponent, logarithm, power = (
        (rng.uniform(-limit, limit, BLOCK) * rng.choice([1, 0.1, 0.01], BLOCK)).astype(np.float32)
        for limit in (100, 87, 8, 10)
    )
    positive, base = np.exp(exponent), np.exp(logarithm)
    calls = {
        "fast_sin": (angle,),
        "fast_cos": (angle,),
        "fast_exp": (exponent,),
        "fast_log": (positive,),
        "fast_pow": (base, power),
    }
    result = evaluate(calls, build)

    for name, reference in [("fast_sin", np.sin), ("fast_cos", np.cos)]:
        assert np.all(abs(result[name] - reference(angle.astype(float))) <= 1.5e-7 + 3e-8 * abs(angle)), name
    np.testing.assert_allclose(result["fast_exp"], np.exp(exponent.astype(float)), rtol=5e-7)
    np.testing.assert_allclose(result["fast_log"], np.log(positive.astype(float)), rtol=1.5e-6)
    pow_errors = abs(result["fast_pow"] / base.astype(float) ** power - 1)
    assert np.all(pow_errors <= 5e-7 + 5e-7 * abs(power) + 2e-7 * abs(power * logarithm))


def test_fast_functions_saturate() -> None:
    extremes = np.array([-np.inf, -1e9, -88, 89, 1e9, np.inf], np.float32)
    zeros = np.zeros_like(extremes)
    result = evaluate({"fast_exp": (extremes,), "fast_pow": (zeros, zeros + 2)}, VECTOR)
    assert list(result["fast_exp"]) == [0, 0, 0, np.inf, np.inf, np.inf]
    assert not result["fast_pow"].any()
