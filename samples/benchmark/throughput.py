"""Checks that both compilers agree on a sample, and then times them in turn."""

import importlib.util
import time
from dataclasses import dataclass, field
from functools import partial

from samples.benchmark import contenders
from samples.benchmark.config import HALIDE, OURS, TARGETS, Config
from samples.registry import SIZES
from samples.sample import Sample
from samples.worker import Worker, WorkerError

COPY, OPENCV = "copy", "opencv"
ROUNDS = 6
ROUND_SECONDS = 0.025
# Idle pool threads spin for a while, and would compete with the next contender.
SETTLE_SECONDS = 0.02


@dataclass
class Row:
    sample: str
    size: str
    held_out: bool
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1 when transpiler is the faster."""
        return None if self.error else self.seconds[HALIDE] / self.seconds[OURS]


def timed(worker: Worker) -> float:
    time.sleep(SETTLE_SECONDS)
    return worker.call("time", ROUND_SECONDS)


class Bench:
    """The workers of one configuration. Only one of them is ever at work."""

    def __init__(self, config: Config) -> None:
        worker = partial(Worker, environment=config.environment())
        self._compilers = [
            worker(module, partial(contenders.Compiler, module, TARGETS[config.target]))
            for module in (OURS, HALIDE)
        ]
        self._yardsticks = [worker(COPY, partial(contenders.PlainCopy, config.threads))]
        if importlib.util.find_spec("cv2") is not None:
            self._yardsticks.append(worker(OPENCV, contenders.OpenCV))

    def targets(self) -> dict[str, str]:
        """What each compiler makes of the target string: they may find different features in `host`."""
        found = {}
        for worker in self._compilers:
            try:
                found[worker.name] = worker.call("describe")
            except WorkerError as error:
                found[worker.name] = f"unknown ({error})"
        return found

    def measure(self, sample: Sample, size: str) -> Row:
        row = Row(sample.name, size, sample.held_out)
        case = sample.name, *SIZES[size]
        try:
            mismatch = sample.mismatch(*(worker.call("prepare", *case) for worker in self._compilers))
            if mismatch is not None:
                row.error = f"disagrees with Halide: {mismatch}"
                return row
            # Taking turns spreads a slow spell of the machine over both.
            rounds = [{worker.name: timed(worker) for worker in self._compilers} for _ in range(ROUNDS)]
            row.seconds = {name: min(times[name] for times in rounds) for name in (OURS, HALIDE)}
            for worker in self._yardsticks:
                if worker.call("prepare", *case):
                    row.seconds[worker.name] = timed(worker)
        except WorkerError as error:
            row.error = str(error)
        return row

    def close(self) -> None:
        for worker in self._compilers + self._yardsticks:
            worker.close()
