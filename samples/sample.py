"""What a test or the benchmark needs to know about a pipeline in order to run it and judge its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from samples.common import Built, Language, Target

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Inputs: TypeAlias = list[Array | float]

ALIGNMENT = 128


def aligned_empty(shape: Shape, dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def _aligned_copy(array: Array) -> Array:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Sample:
    """Shapes are NumPy's, the reverse of the pipeline's indices. Any size from 1x1 up is valid."""

    name: str
    build: Callable[[Language, Target], Built]
    make_inputs: Callable[[np.random.Generator, int, int], Inputs]
    output_type: DTypeLike
    output_shape: Callable[[int, int], Shape] = lambda width, height: (height, width)
    # The largest absolute difference between two right results. Only floats justify one.
    tolerance: float = 0
    # Written after the compiler was tuned, so reported apart.
    held_out: bool = False

    def inputs(self, width: int, height: int, seed: int = 0) -> Inputs:
        """A value for each of the builder's arguments, the same in every process."""
        values = self.make_inputs(np.random.default_rng(seed), width, height)
        return [_aligned_copy(value) if isinstance(value, np.ndarray) else value for value in values]

    def new_output(self, width: int, height: int) -> Array:
        """Filled with a pattern, so that a value that is never written shows."""
        output = aligned_empty(self.output_shape(width, height), self.output_type)
        output.reshape(-1).view(np.uint8).fill(0x5A)
        return output

    def compile(self, hl: Language, target: Target | None = None) -> Callable[..., None]:
        """A function of the inputs and then the output."""
        target = hl.get_host_target() if target is None else target
        output, arguments = self.build(hl, target)
        return output.compile_to_callable(arguments, target)

    def run(self, hl: Language, width: int, height: int, target: Target | None = None) -> Array:
        output = self.new_output(width, height)
        self.compile(hl, target)(*self.inputs(width, height), output)
        return output

    def mismatch(self, actual: Array, expected: Array) -> str | None:
        """How two results disagree, or None if they agree."""
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
        wrong = actual != expected
        if self.tolerance:
            # Negated, so that a NaN counts as wrong.
            wrong &= ~(np.maximum(actual, expected) - np.minimum(actual, expected) <= self.tolerance)
        if not wrong.any():
            return None
        first = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), actual.shape))
        return (
            f"{np.count_nonzero(wrong)} of {actual.size} values differ, "
            f"first at {list(first)}: {actual[first]} instead of {expected[first]}"
        )
