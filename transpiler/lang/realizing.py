"""Making the outputs of `realize`, and finding how large they must be."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import HalideError
from ..program.parameter import BufferParameter
from .buffer import Buffer, allocate_array
from .running import Box, Repeat, Runner, bound_value

_MOST_QUERIES = 16


def _declared_strides(parameter: BufferParameter) -> dict[int, int]:
    declared = enumerate(dim.constraints.get(dim.stride) for dim in parameter.dims)
    return {d: stride.value for d, stride in declared if stride and stride.is_const and stride.value > 0}


def has_declared_layout(parameter: BufferParameter) -> bool:
    return bool(_declared_strides(parameter))


def allocate_output(parameter: BufferParameter, mins: tuple[int, ...], extents: Sequence[int]) -> Buffer:
    """Laid out as the declared strides say, if there are any."""
    dtype, strides = parameter.dtype, _declared_strides(parameter)
    if not strides:
        return Buffer.wrap(allocate_array(dtype, extents), dtype, mins)
    # The other dimensions lie outside the declared ones.
    span = 1 + sum(stride * max(extents[d] - 1, 0) for d, stride in strides.items())
    span = max(span, *(stride * extents[d] for d, stride in strides.items()))
    if 0 not in strides and min(strides.values()) >= extents[0]:
        strides[0] = 1
        span += extents[0]
    for d in sorted(set(range(len(extents))) - set(strides)):
        strides[d], span = span, span * extents[d]
    memory = allocate_array(dtype, [span if min(extents) >= 0 else min(extents)])
    steps = [strides[d] * memory.itemsize for d in range(len(extents))]
    return Buffer.wrap(np.ndarray(extents[::-1], memory.dtype, memory, 0, steps[::-1]), dtype, mins)


def allocate_box(parameter: BufferParameter, box: Box) -> Buffer:
    return allocate_output(parameter, tuple(least for least, _ in box), [extent for _, extent in box])


def listed_sizes(given: Any) -> list[Any]:
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise HalideError(
            f"The sizes must be a list, not {given!r:.60}.",
            "give one for each dimension, as in [width, height].",
        )
    return list(given)


def checked_sizes(given: Sequence[Any], outputs: list[BufferParameter]) -> list[int]:
    given = given if type(given) is list else listed_sizes(given)
    for output in outputs:
        if output.rank != len(given):
            raise HalideError(
                f"Func {output.name} has {output.rank} dimensions, but {len(given)} sizes were given.",
                "give one size for each dimension, as in realize([width, height]).",
            )
    try:
        return [*map(operator.index, given)]
    except TypeError:
        raise HalideError(
            f"Sizes must be integers, not {list(given)!r:.80}.", "round them with int()."
        ) from None


def settled(runner: Runner, guesses: list[Any], scalars: bytes) -> list[Any]:
    """Asks for bounds until the answer stops changing: one buffer's shape may decide another's."""
    for _ in range(_MOST_QUERIES):
        answers = runner.query(guesses, scalars)
        updated = [
            answer if isinstance(guess, list) else guess
            for guess, answer in zip(guesses, answers, strict=True)
        ]
        if all(new is old or new == old for new, old in zip(updated, guesses, strict=True)):
            break
        guesses = updated
    return guesses


def realize_into(runner: Runner, outputs: Sequence[Any]) -> None:
    if len(outputs) != len(runner.pipeline.outputs):
        raise HalideError(
            f"realize got {len(outputs)} buffers for {len(runner.pipeline.outputs)} outputs.",
            "give one for each value.",
        )
    buffers = [*map(bound_value, runner.images), *outputs]
    plan = runner.run(buffers, runner.bound_scalars())
    if plan and len(outputs) == 1 and type(outputs[0]) is Buffer:
        runner.last = Repeat(runner, plan, buffers, None)


def realize_new(runner: Runner, given: Sequence[Any]) -> Buffer | tuple[Buffer, ...]:
    sizes, scalars = checked_sizes(given, runner.pipeline.outputs), runner.bound_scalars()
    inputs = [*map(bound_value, runner.images)]
    outputs = [allocate_output(output, (0,) * len(sizes), sizes) for output in runner.pipeline.outputs]
    try:
        plan = runner.run(inputs + outputs, scalars)
    except HalideError:
        if not (outputs := realize_larger(runner, inputs, scalars, [(0, size) for size in sizes])):
            raise
    else:
        if plan and len(outputs) == 1 and not _declared_strides(runner.pipeline.outputs[0]):
            runner.last = Repeat(runner, plan, inputs + outputs, sizes)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def realize_larger(runner: Runner, inputs: list[Any], scalars: bytes, box: Box) -> list[Buffer]:
    """Where a bound or an update reaches past the sizes asked for, computes it all and crops."""
    outputs = runner.pipeline.outputs
    try:
        boxes = settled(runner, inputs + [box] * len(outputs), scalars)[len(inputs) :]
    except HalideError:
        return []
    covers = all(
        least <= 0 and size <= least + extent
        for b in boxes
        for (least, extent), (_, size) in zip(b, box, strict=True)
    )
    if not covers or all(b == box for b in boxes):
        return []
    buffers = [allocate_box(*pair) for pair in zip(outputs, boxes, strict=True)]
    runner.run(inputs + buffers, scalars)
    return [buffer.cropped(box) for buffer in buffers]
