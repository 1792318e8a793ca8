"""Times realize_dask beside map_overlap with SciPy, or takes a 4 GB Zarr image through small workers."""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy import ndimage

import transpiler as hl
from transpiler.stopwatch import best_time

TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16
CHUNK = 2048


def smoothing() -> tuple[Any, Any]:
    image, x, y = hl.ImageParam(hl.Float(32), 2, "image"), hl.Var("x"), hl.Var("y")
    padded, rows, smooth = hl.BoundaryConditions.repeat_edge(image), hl.Func("rows"), hl.Func("smooth")
    rows[x, y] = sum(padded[x + i - 2, y] * tap for i, tap in enumerate(TAPS))
    smooth[x, y] = sum(rows[x, y + i - 2] * tap for i, tap in enumerate(TAPS))
    smooth.auto_schedule(threads=1, sizes=[CHUNK, CHUNK])
    return image, smooth


def with_scipy(block: Any) -> Any:
    return ndimage.correlate1d(ndimage.correlate1d(block, TAPS, 1, mode="nearest"), TAPS, 0, mode="nearest")


def in_memory(side: int) -> None:
    image, smooth = smoothing()
    pixels = da.random.default_rng(0).random((side, side), np.float32, chunks=CHUNK).persist()
    graphs = {
        "realize_dask": lambda: smooth.realize_dask([side, side], {image: pixels}),
        "map_overlap": lambda: pixels.map_overlap(with_scipy, 2, "none", meta=pixels._meta),
    }
    ours, theirs = (graph().compute() for graph in graphs.values())
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    for finish in ("persist", "compute"):
        seconds = [best_time(lambda g=g, f=finish: getattr(g(), f)(), 2) for g in graphs.values()]
        print(
            *(f"{name}().{finish}(): {t * 1e3:.0f} ms" for name, t in zip(graphs, seconds, strict=True)),
            sep=", ",
            end="",
        )
        print(f", {seconds[1] / seconds[0]:.1f}x")


def through_zarr(side: int) -> None:
    image, smooth = smoothing()
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**settings) as cluster,
        Client(cluster) as client,
    ):
        source, result = Path(folder, "in.zarr"), Path(folder, "out.zarr")
        da.random.default_rng(0).random((side, side), np.float32, chunks=CHUNK).to_zarr(
            source, compressors=None
        )
        pixels, workers, start = da.from_zarr(source), client.run(os.getpid), time.perf_counter()
        smooth.realize_dask([side, side], {image: pixels}).to_zarr(result, compressors=None)
        seconds = time.perf_counter() - start
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values())
        assert client.run(os.getpid) == workers, "a worker ran out of memory"
        expected = pixels.map_overlap(with_scipy, 2, "none", meta=pixels._meta)
        error = abs(da.from_zarr(result) - expected).max().compute()
        assert error < 1e-6, error
        print(f"{pixels.nbytes / 1e9:.1f} GB in {seconds:.0f} s, as SciPy's; peak {peak / 1e3:.0f} MB")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark.chunks", description=__doc__)
    parser.add_argument("--large", action="store_true", help="the Zarr image, which needs 9 GB of disk")
    if parser.parse_args(argv).large:
        through_zarr(32768)
    else:
        in_memory(8192)
    return 0


if __name__ == "__main__":
    sys.exit(main())
