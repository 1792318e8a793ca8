"""Waiting times and memory, each measured in fresh processes."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samples.benchmark.config import HALIDE, OURS, TARGETS, Config
from samples.worker import CHECKOUT, TIMEOUT_SECONDS, WorkerError, python_for

REPEATS = 3
# A bare interpreter, in which nothing that the module needs is loaded already.
_TIME_IMPORT = "import numpy, time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


@dataclass
class Overheads:
    """Seconds by module, for each cost that does not depend on the sample."""

    seconds: dict[str, dict[str, float]] = field(default_factory=dict)
    error: str | None = None


@dataclass
class FirstResult:
    """Halide keeps no cache, so its one time stands against both of ours."""

    sample: str
    cold: float | None = None
    warm: float | None = None
    halide: float | None = None
    peak_bytes: dict[str, int | None] = field(default_factory=dict)
    error: str | None = None


class Prober:
    def __init__(self, config: Config, empty_cache: str) -> None:
        self._target, self._cache = TARGETS[config.target], Path(empty_cache)
        self._environment = os.environ | config.environment() | {"XDG_CACHE_HOME": empty_cache}

    def _python(self, module: str, *arguments: str) -> Any:
        try:
            done = subprocess.run(
                [python_for(module), *arguments],
                cwd=CHECKOUT,
                env=self._environment,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise WorkerError(f"{module} gave no answer in {TIMEOUT_SECONDS} s") from None
        if done.returncode != 0:
            ending = " ".join(done.stderr.strip().splitlines()[-2:])
            raise WorkerError(f"{module} ended with exit code {done.returncode}: {ending}")
        return json.loads(done.stdout.splitlines()[-1])

    def _probe(self, module: str, *arguments: str) -> Any:
        return self._python(module, "-m", "samples.benchmark.probe", module, self._target, *arguments)

    def overheads(self) -> Overheads:
        """Measure these first: their trivial pipeline also does the cache's once-per-machine set-up."""
        result = Overheads()
        try:
            for module in (OURS, HALIDE):
                imports = [self._python(module, "-c", _TIME_IMPORT.format(module)) for _ in range(REPEATS)]
                result.seconds[module] = {"import after NumPy": min(imports)}
                result.seconds[module] |= self._probe(module, "call_costs")
        except WorkerError as error:
            return Overheads(error=str(error))
        return result

    def first_result(self, name: str) -> FirstResult:
        set_up = set(self._cache.glob("*/*"))
        try:
            cold, warm, halide = (
                self._probe(module, "first_result", name) for module in (OURS, OURS, HALIDE)
            )
        except WorkerError as error:
            return FirstResult(name, error=str(error))
        finally:
            # Two samples may be the same program.
            for entry in set(self._cache.glob("*/*")) - set_up:
                shutil.rmtree(entry, ignore_errors=True)
        peak_bytes = {OURS: warm["bytes"], HALIDE: halide["bytes"]}
        return FirstResult(name, cold["seconds"], warm["seconds"], halide["seconds"], peak_bytes)
