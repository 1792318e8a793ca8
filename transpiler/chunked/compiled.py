"""A chunked pipeline in one process: compiled once, and asked what each part of its output needs."""

import functools
import pickle
import threading

from ..compiler import followed_dimensions
from ..deep_stack import with_deep_stack
from ..errors import HalideError
from ..lang.realizing import settled
from ..lang.running import Box, Runner
from ..native.jit import JitPipeline
from ..program.parameter import BufferParameter
from ..target import get_jit_target_from_environment

_loading = threading.Lock()


def _shown(box: Box) -> str:
    return " x ".join(f"[{least}, {least + extent - 1}]" for least, extent in box)


def covers(outer: Box, inner: Box) -> bool:
    return all(a <= b and b + n <= a + m for (a, m), (b, n) in zip(outer, inner, strict=True))


class Compiled:
    """The payload is a pickle of a program, its chunked inputs, their whole boxes and the output's sizes."""

    def __init__(self, payload: bytes) -> None:
        program, self.chunked, self.wholes, self.sizes = pickle.loads(payload)
        self.runner = Runner.of(JitPipeline(program, None, get_jit_target_from_environment()))
        self.outputs = self.runner.pipeline.outputs
        # A bound is on the whole output, so every chunk computes all of such a dimension.
        self.bounded = {
            d: f"{function.args[d].name} of {function.name}"
            for function in self.runner.pipeline.program.outputs
            for d, dim in enumerate(function.schedule.dims)
            if dim.min is not None or dim.extent is not None
        }

    def needs(self, box: Box) -> tuple[list[Box], list[Box]]:
        """What is read of each chunked input, and what is computed of each output."""
        runner, wholes = self.runner, dict(zip(self.chunked, self.wholes, strict=True))
        if any(extent == 0 for _, extent in box):
            return [[(0, 0)] * len(whole) for whole in self.wholes], [box] * len(self.outputs)
        asked = [(0, self.sizes[d]) if d in self.bounded else span for d, span in enumerate(box)]
        guesses = [wholes.get(p, p.buffer) for p in runner.images] + [asked] * len(self.outputs)
        answers = dict(
            zip(runner.pipeline.buffers, settled(runner, guesses, runner.bound_scalars()), strict=True)
        )
        for d, name in self.bounded.items():
            if short := next(
                (answers[p][d] for p in self.outputs if not covers([answers[p][d]], [asked[d]])), None
            ):
                raise HalideError(
                    f"Dimension {name} is bounded to {_shown([short])}, but its size is {self.sizes[d]}.",
                    "give sizes within the bound, or change it.",
                )
        for parameter, whole in wholes.items():
            read = answers[parameter]
            if any(extent <= 0 for _, extent in read):
                answers[parameter] = [(0, 0)] * len(whole)
            elif not covers(whole, read):
                raise HalideError(
                    f"A chunk needs {parameter.name} over {_shown(read)}, "
                    f"but the array covers only {_shown(whole)}.",
                    "add a boundary condition such as BoundaryConditions.repeat_edge, or realize less.",
                )
        return [answers[p] for p in wholes], [answers[p] for p in self.outputs]

    @functools.cached_property
    def followed(self) -> list[list[tuple[BufferParameter, int]]]:
        pipeline = self.runner.pipeline
        return with_deep_stack(
            lambda: followed_dimensions(pipeline.program, pipeline.inputs, pipeline.target)
        )


_loaded = functools.lru_cache(16)(Compiled)


def loaded(payload: bytes) -> Compiled:
    """Each process compiles the pipeline once, for its own processor."""
    with _loading:
        return _loaded(payload)
