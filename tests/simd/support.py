import numpy as np

import transpiler as hl

_TARGETS = {
    hl.TargetFeature.SSE41: "x86-64-linux-sse41",
    hl.TargetFeature.AVX2: "x86-64-linux-avx2-fma",
    hl.TargetFeature.AVX512_Cannonlake: "host",
}
# Those that this machine runs.
TARGETS = [name for feature, name in _TARGETS.items() if feature in hl.get_host_target().implied_features()]


def edge_values(rng, dtype, shape):
    """Half of them at or beside the ends of the type's range, or 0."""
    if np.issubdtype(dtype, np.floating):
        edges = np.array(
            [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 2**23 + 1, 1e30, np.inf, -np.inf, np.nan], dtype
        )
        anywhere = rng.normal(0, 100, shape).astype(dtype)
    else:
        lo, hi = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = np.array([lo, lo + 1, 0, 1, hi // 2, hi // 2 + 1, hi - 1, hi, max(lo, -1)], dtype)
        anywhere = rng.integers(lo, hi, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 0.5, rng.choice(edges, shape), anywhere)


def realized(func, sizes, target):
    return np.asarray(func.realize(sizes, hl.Target(target)))


def c_source(func, tmp_path, target):
    func.compile_to_c(tmp_path / "f.c", func.infer_arguments(), "f", hl.Target(target))
    return (tmp_path / "f.c").read_text()
