"""The process in which the tuner's candidates are checked and measured."""

import contextlib
import functools
import re
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir.types import BF16, BOOL
from ..lang.buffer import Buffer
from ..lang.pipeline import Pipeline
from ..lang.realizing import allocate_box
from ..lang.serial import copied, decode
from ..native import cross
from ..native.emulator import last_count
from ..program.devices import gpu_api, with_only
from ..program.parameter import BufferParameter, ScalarParameter
from ..stopwatch import best_time
from ..target import Target, get_host_target
from .estimates import Span, scalar_estimate
from .fitting import OutputFitter
from .running import run_script
from .trials import Setup

_ROUNDS, _ROUND_SECONDS = 4, 0.015


def _noise(parameter: BufferParameter, box: list[Span]) -> Buffer:
    buffer, random = allocate_box(parameter, box), np.random.default_rng(0)
    array = np.asarray(buffer)
    if parameter.dtype is BF16:
        array[...] = random.random(array.shape, np.float32).view(np.uint32) >> 16
    elif parameter.dtype.is_float:
        array[...] = random.random(array.shape, np.float32)
    else:
        array[...] = random.integers(
            0, 2 if parameter.dtype is BOOL else int(min(parameter.dtype.hi, 255)) + 1, array.shape
        )
    return buffer


def _finished(call: Callable[[], None], output: Buffer) -> None:
    call()
    output.device_sync()


class Bench:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._target = setup, Target(setup.target)
        self._program, self._inputs = decode(setup.table, None, setup.buffers)
        # A board is asked only for the time, so results are then checked on this machine.
        self._runs_on = with_only(get_host_target(), gpu_api(self._target)) if setup.command else self._target
        self._prepared = functools.lru_cache(4)(self._prepare)
        self._expected: list[Any] = []
        self._values, self._outputs = self._arguments()
        self._prepared(setup.reference)

    def _scheduled(self, source: str) -> tuple[Pipeline, list[Any]]:
        program, inputs = copied((self._program, self._inputs))
        run_script(source, program)
        return Pipeline.of(program), inputs

    def _arguments(self) -> tuple[list[Any], list[Buffer]]:
        """What the user has bound, or else noise that has the estimated size and covers what is read."""
        pipeline, inputs = self._scheduled(self._setup.reference)
        runner = pipeline.compile_to_callable(inputs, self._runs_on)._runner
        scalars = {p: scalar_estimate(p) if p.value is None else p.value for p in runner.scalars}
        boxes = dict(zip(runner.pipeline.buffers, self._setup.spans, strict=True))
        packed = runner.packed([*scalars.values()])
        boxes |= OutputFitter(runner, packed, boxes).fitted(self._setup.has_sizes)
        guesses = [p.buffer or box for p, box in boxes.items()]
        for p, needed in zip(runner.pipeline.buffers, runner.query(guesses, packed), strict=True):
            ends = [(min(a, b), max(a + m, b + n)) for (a, m), (b, n) in zip(boxes[p], needed, strict=True)]
            boxes[p] = [(first, end - first) for first, end in ends]
        values = [
            scalars[p] if isinstance(p, ScalarParameter) else p.buffer or _noise(p, boxes[p]) for p in inputs
        ]
        return values, [allocate_box(p, boxes[p]) for p in runner.pipeline.outputs]

    def _check(self) -> None:
        results = [np.array(output) for output in self._outputs]
        self._expected = self._expected or results
        for actual, expected in zip(results, self._expected, strict=True):
            is_float = expected.dtype.kind == "f"
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0)) if is_float else 1e3
            if not np.array_equal(actual, expected, equal_nan=is_float) and (
                self._setup.is_exact or not np.allclose(actual, expected, 0, scale / 1e3, equal_nan=True)
            ):
                raise HalideError("Its result differs from the first schedule's.")

    def _on_board(self, pipeline: Pipeline, inputs: list[Any]) -> float:
        name, command = self._setup.name, tuple(self._setup.command)
        fix = (
            f"have the command build and time {name}.c, from the folder that it is given, and print the time."
        )
        with tempfile.TemporaryDirectory() as folder:
            module = pipeline.compile_to_module(inputs, name, self._target)
            for path, data in module.contents({"c": f"{name}.c", "h": f"{name}.h"}).items():
                Path(folder, path).write_bytes(data)
            try:
                printed = cross.Tool(command).run(folder).decode(errors="replace")
            except HalideError as error:
                raise HalideError(error.message, fix) from None
        numbers = re.findall(r"(?<![\w.])\d+\.?\d*(?:[eE][-+]?\d+)?", printed)
        if not numbers or float(numbers[-1]) <= 0:
            raise HalideError(f"{command[0]} printed no time.", fix)
        return float(numbers[-1])

    def _prepare(self, source: str) -> Callable[[], float]:
        """Compiles and checks it, and gives the way to its cost."""
        pipeline, inputs = self._scheduled(source)
        compiled = pipeline.compile_to_callable(inputs, self._runs_on)
        call = functools.partial(compiled, *self._values, *self._outputs)
        if compiled._runner.pipeline.uses_gpu:
            for value in (value for value in self._values if isinstance(value, Buffer)):
                value.copy_to_device(self._runs_on)
            call = functools.partial(_finished, call, self._outputs[0])
        for output in self._outputs:
            output.fill(0)
        call()
        self._check()
        if self._setup.command:
            return functools.partial(self._on_board, pipeline, inputs)
        if not compiled._runner.pipeline.emulator:
            return functools.partial(best_time, call, _ROUND_SECONDS)
        if (count := last_count.value) is None:
            raise HalideError(
                "This QEMU cannot count instructions.", "give a command that times it on a board."
            )
        return lambda: float(count)

    def costs(self, sources: list[str]) -> list[float]:
        measures = [*map(self._prepared, sources)]
        best = [measure() for measure in measures]
        for _ in range(0 if self._setup.command else _ROUNDS - 1):
            if best[-1] < 1.3 * best[0] and max(best) < 1:
                best = [min(cost, measure()) for cost, measure in zip(best, measures, strict=True)]
        return best


def serve(connection: Connection) -> None:
    setup, bench = connection.recv(), None
    with contextlib.suppress(EOFError):
        while True:
            sources = connection.recv()
            try:
                bench = bench or Bench(setup)
                connection.send(bench.costs(sources))
            except HalideError as error:
                connection.send((error.message, error.fix))
            except Exception as error:
                connection.send((f"{type(error).__name__}: {error}", ""))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
