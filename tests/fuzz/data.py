"""Input values, biased to the edges of their types."""

import zlib

import numpy as np

from . import scalars

_POOL = 4099


def edges(t):
    if t in scalars.FLOATS:
        near_limits = [sign * (2.0**k + d) for sign in (1, -1) for k in (7, 8, 15, 16) for d in (-1, -0.5, 0)]
        return [
            0.0,
            1.0,
            -1.0,
            0.5,
            -0.5,
            1.5,
            2.5,
            -2.5,
            0.49999997,
            8388609.0,
            2.0**31,
            1e-40,
            *near_limits,
        ]
    low, high = scalars.limits(t)
    powers = [1 << k for k in (7, 8, 15, 16, 31, 32, 63)]
    near_powers = [sign * p + d for p in powers for sign in (1, -1) for d in (-1, 0)]
    values = [low, high] * 4 + [low + 1, high - 1, 0, 0, 1, -1, 2, *near_powers]
    return [v for v in values if low <= v <= high]


def _pool(t, strict, seed, name, count):
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    dtype = scalars.dtype(t)
    if t == "bool":
        return rng.random(count) < 0.5
    if t in scalars.FLOATS and not strict:
        return (rng.integers(-32, 33, count) / 4).astype(dtype)
    if t in scalars.FLOATS:
        ordinary = (rng.standard_normal(count) * 10.0 ** rng.integers(-2, 4, count)).astype(dtype)
    else:
        ordinary = rng.integers(*scalars.limits(t), count, dtype, endpoint=True)
        ordinary >>= rng.integers(0, scalars.bits(t), count, dtype) * (rng.random(count) < 0.3)
    # Mostly-extreme data is what overflows a sum that was narrowed too far.
    extreme = t in scalars.INTEGERS and rng.random() < 0.2
    special = np.array(scalars.limits(t) + scalars.limits(t)[1:] if extreme else edges(t), dtype)
    return np.where(rng.random(count) < (0.95 if extreme else 0.35), rng.choice(special, count), ordinary)


def image(spec, box, seed, strict):
    """Values over a list of (min, extent). Each depends on its coordinates only, so shrinking keeps it."""
    place = np.zeros((), np.int64)
    for (low, extent), step in zip(box, (1, 331, 1709), strict=False):
        place = place[..., None] + np.arange(low, low + extent) * step
    return np.asarray(_pool(spec.type, strict, seed, spec.name, _POOL)[place % _POOL])


def param_values(case, shape):
    values = {"left": shape.output["x"][0], "width": shape.output["x"][1]}
    for spec in case.params:
        if spec.range:
            low, high = spec.range
            values[spec.name] = low + zlib.crc32(f"{shape.seed}{spec.name}".encode()) % (high - low + 1)
        elif spec.name not in values:
            values[spec.name] = _pool(spec.type, case.strict, shape.seed, spec.name, 1).item()
    return {spec.name: values[spec.name] for spec in case.params}
