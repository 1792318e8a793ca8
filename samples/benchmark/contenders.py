"""What runs inside the workers. Each one is prepared for a sample and a size, and then timed."""

import importlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from samples import unscheduled
from samples.aligned import ALIGNED
from samples.benchmark.stopwatch import best_time
from samples.late import PIPELINES
from samples.registry import SAMPLES
from samples.sample import Array, Sample, aligned_empty

# Below this, waking another thread costs more than it saves.
SHARED_COPY_BYTES = 4 << 20


class Contender:
    _call: Callable[[], object]

    def time(self, budget: float) -> float:
        return best_time(self._call, budget)


class Compiler(Contender):
    """A sample as one language module compiles it: with its own schedule, or that of an autoscheduler."""

    def __init__(self, module: str, target: str, scheduler: str = "", seconds: float = 0) -> None:
        self._scheduler, self._seconds = scheduler, seconds
        self._hl = importlib.import_module(module)
        self._target = self._hl.Target(target)
        self._compiled: dict[str, Callable[..., None]] = {}

    def describe(self) -> str:
        return self._target.to_string()

    def prepare(self, name: str, width: int, height: int) -> Array:
        sample = PIPELINES[name]
        if self._scheduler:
            self._compiled[name] = self._scheduled(sample, width, height)
        elif name not in self._compiled:
            self._compiled[name] = sample.compile(self._hl, self._target)
        output = sample.new_output(width, height)
        self._call = partial(self._compiled[name], *sample.inputs(width, height), output)
        self._call()
        return output

    def _scheduled(self, sample: Sample, width: int, height: int) -> Callable[..., None]:
        hl, target = self._hl, self._target
        output, arguments = unscheduled.build(sample, hl, target, width, height)
        pipeline, started = hl.Pipeline(output), time.perf_counter()
        if self._seconds:
            for argument, value in zip(arguments, sample.inputs(width, height), strict=True):
                argument.set(value)
            pipeline.autotune(self._seconds, target, progress=False)
        else:
            plugin = f"libautoschedule_{self._scheduler.lower()}.so"
            hl.load_plugin(str(next(Path(hl.__file__).parent.glob(f"lib*/{plugin}"), plugin)))
            settings = {"parallelism": os.environ["HL_NUM_THREADS"]}
            pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(self._scheduler, settings))
        self._scheduling_seconds = time.perf_counter() - started
        return pipeline.compile_to_callable(arguments, target)

    def scheduling_seconds(self) -> float:
        return self._scheduling_seconds


class ObjectWriter:
    """Its code checks nothing, where ours checks its arguments."""

    def __init__(self, module: str) -> None:
        self._hl = importlib.import_module(module)

    def write(self, name: str, target: str, path: str) -> None:
        chosen = self._hl.Target(f"{target}-no_runtime-no_asserts-no_bounds_query")
        output, arguments = (SAMPLES | ALIGNED)[name].build(self._hl, chosen)
        output.compile_to_object(path, arguments, "peer", chosen)


class OpenCV(Contender):
    def __init__(self) -> None:
        self._operations = importlib.import_module("samples.benchmark.opencv").OPERATIONS

    def prepare(self, name: str, width: int, height: int) -> bool:
        """False if OpenCV lacks the operation."""
        if name not in self._operations:
            return False
        sample = SAMPLES[name]
        output = sample.new_output(width, height)
        self._call = partial(self._operations[name], *sample.inputs(width, height), output)
        self._call()
        return True


class PlainCopy(Contender):
    """A copy that reads and writes as many bytes in all as the sample must."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)

    def prepare(self, name: str, width: int, height: int) -> bool:
        sample = SAMPLES[name]
        arrays = [*sample.inputs(width, height), sample.new_output(width, height)]
        size = sum(array.nbytes for array in arrays if isinstance(array, np.ndarray)) // 2
        source, destination = (aligned_empty((size,), np.uint8) for _ in range(2))
        source.fill(1)
        if size < SHARED_COPY_BYTES or self._threads == 1:
            self._call = partial(np.copyto, destination, source)
        else:
            parts = [np.array_split(array, self._threads) for array in (destination, source)]
            self._call = lambda: list(self._pool.map(np.copyto, *parts))
        self._call()
        return True
