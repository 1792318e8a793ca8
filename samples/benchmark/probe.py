"""One latency measurement in a fresh process: `probe MODULE TARGET MEASUREMENT [SAMPLE]` prints JSON."""

import ctypes
import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from samples.common import Language, Target
from samples.registry import SAMPLES, SIZES

TINY = 16
CALL_SECONDS = 0.1


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def _peak_memory_added(run: Callable[[], object]) -> int | None:
    """None where the kernel cannot restart its record of the peak."""
    try:
        # Heap that compiling has freed would otherwise absorb the run's allocations unseen.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (AttributeError, OSError):
        return None
    before = _status_bytes("VmRSS")
    run()
    return max(0, _status_bytes("VmHWM") - before)


def first_result(hl: Language, target: Target, name: str) -> dict[str, float | None]:
    """Seconds from no Funcs to a small result, then the memory that a 1920x1080 run adds."""
    sample = SAMPLES[name]
    small, hd = ([*sample.inputs(*SIZES[size]), sample.new_output(*SIZES[size])] for size in ("small", "hd"))
    start = time.perf_counter()
    pipeline = sample.compile(hl, target)
    pipeline(*small)
    return {"seconds": time.perf_counter() - start, "bytes": _peak_memory_added(partial(pipeline, *hd))}


def call_costs(hl: Language, target: Target) -> dict[str, float]:
    """Seconds per call of a trivial vectorised pipeline."""
    image, brighter = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("brighter")
    x, y = hl.Var("x"), hl.Var("y")
    brighter[x, y] = image[x, y] + 1
    brighter.vectorize(x, TINY)

    source, result = np.zeros((TINY, TINY), np.uint8), np.zeros((TINY, TINY), np.uint8)
    image.set(hl.Buffer(source))
    calls = {
        "callable": partial(brighter.compile_to_callable([image], target), source, result),
        "realize into a Buffer": partial(brighter.realize, hl.Buffer(result)),
        "realize a new Buffer": partial(brighter.realize, [TINY, TINY]),
    }
    for call in calls.values():
        call()
    from samples.benchmark.stopwatch import best_time  # Not sooner, since imports are timed.

    return {name: best_time(call, CALL_SECONDS) for name, call in calls.items()}


def main(module: str, target: str, measurement: str, *arguments: str) -> None:
    hl = importlib.import_module(module)
    measure = {"first_result": first_result, "call_costs": call_costs}[measurement]
    print(json.dumps(measure(hl, hl.Target(target), *arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
