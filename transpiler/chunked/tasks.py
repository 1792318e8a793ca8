"""What runs on the workers."""

from __future__ import annotations

import functools
import pickle
import threading
from collections.abc import Sequence

import numpy as np

from ..lang.buffer import Buffer, allocate_array
from ..lang.buffer_storage import Array
from ..lang.running import Box, Runner
from ..lang.types import numpy_dtype
from ..native.jit import JitPipeline
from ..program.parameter import BufferParameter
from ..target import get_jit_target_from_environment

Slices = tuple[slice, ...]
# An input's box, and where in that each of its pieces goes.
Assembly = tuple[Box, list[Slices]]
_loading = threading.Lock()


@functools.lru_cache(16)
def _loaded(payload: bytes) -> tuple[Runner, list[BufferParameter]]:
    program, chunked = pickle.loads(payload)
    return Runner.of(JitPipeline(program, None, get_jit_target_from_environment())), chunked


def loaded(payload: bytes) -> tuple[Runner, list[BufferParameter]]:
    """Each process compiles the pipeline once, for its own processor."""
    with _loading:
        return _loaded(payload)


def cut(block: Array, where: Slices) -> Array:
    """A small piece is copied, so that it does not keep its block in memory."""
    piece = np.asarray(np.asarray(block)[where])
    return piece.copy() if piece.size * 4 < block.size else piece


def _buffer(parameter: BufferParameter, box: Box, array: Array | None = None) -> Buffer:
    array = allocate_array(parameter.dtype, [extent for _, extent in box]) if array is None else array
    return Buffer.wrap(array, parameter.dtype, tuple(least for least, _ in box))


class Chunk:
    """Makes `box` of each output, by way of `computed`, which may be larger."""

    def __init__(self, box: Box, computed: list[Box], inputs: list[Assembly]) -> None:
        self._box, self._computed, self._inputs = box, computed, inputs

    def __call__(self, payload: bytes, *pieces: Array) -> Array | Sequence[Array]:
        (runner, chunked), remaining, given = loaded(payload), iter(pieces), {}
        for parameter, (box, places) in zip(chunked, self._inputs, strict=True):
            if len(places) == 1:
                given[parameter] = _buffer(
                    parameter, box, np.require(next(remaining), numpy_dtype(parameter.dtype), "A")
                )
                continue
            given[parameter] = _buffer(parameter, box)
            for place in places:
                given[parameter]._storage()[place] = next(remaining)
        outputs = [*map(_buffer, runner.pipeline.outputs, self._computed)]
        runner.run([*(given.get(p) or p.buffer for p in runner.images), *outputs], runner.bound_scalars())
        arrays = [output.cropped(self._box)._storage() for output in outputs]
        arrays = [a if box == self._box else a.copy() for a, box in zip(arrays, self._computed, strict=True)]
        return arrays[0] if len(arrays) == 1 else arrays
