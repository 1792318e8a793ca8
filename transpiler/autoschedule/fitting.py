"""Finds a part of the output that the bound inputs are large enough for."""

import bisect
import math
from collections.abc import Mapping

from ..errors import HalideError
from ..lang.running import Box, Runner
from ..program.parameter import BufferParameter

Boxes = dict[BufferParameter, Box]


def _trimmed(outputs: Boxes, dimension: int, is_start: bool, amount: int) -> Boxes:
    result = {output: list(box) for output, box in outputs.items()}
    for box in result.values():
        if dimension < len(box):
            least, extent = box[dimension]
            cut = min(amount, extent - 1)
            box[dimension] = least + cut * is_start, extent - cut
    return result


class OutputFitter:
    """`boxes` has an estimate for each buffer."""

    def __init__(self, runner: Runner, scalars: bytes, boxes: Mapping[BufferParameter, Box]) -> None:
        self._runner, self._scalars, self._estimates = runner, scalars, boxes
        self._bound: Boxes = {
            p: [(p.buffer.dim(d).min(), p.buffer.dim(d).extent()) for d in range(p.rank)]
            for p in runner.images
            if p.buffer is not None
        }

    def _overhangs(self, outputs: Boxes) -> dict[BufferParameter, int]:
        """How far the reads of each bound input reach past its edges."""
        buffers, boxes = self._runner.pipeline.buffers, {**self._estimates, **self._bound, **outputs}
        needs = dict(
            zip(buffers, self._runner.query([boxes[p] for p in buffers], self._scalars), strict=True)
        )
        return {
            p: sum(
                max(least - first, 0) + max(first + count - least - extent, 0)
                for (least, extent), (first, count) in zip(box, needs[p], strict=True)
                if count > 0
            )
            for p, box in self._bound.items()
        }

    def _overhang(self, outputs: Boxes) -> float:
        try:
            return sum(self._overhangs(outputs).values())
        except HalideError:
            return math.inf

    def _trim(self, outputs: Boxes, dimension: int, is_start: bool) -> Boxes:
        """By the least that helps as much as trimming this end can."""

        def overhang(amount: int) -> float:
            return self._overhang(_trimmed(outputs, dimension, is_start, amount))

        amounts = range(max(box[dimension][1] for box in outputs.values() if dimension < len(box)))
        best = min(overhang(0), overhang(amounts[-1]))
        if overhang(0) == best:
            return outputs
        amount = bisect.bisect_left(amounts, True, key=lambda amount: overhang(amount) <= best)
        return _trimmed(outputs, dimension, is_start, amount)

    def fitted(self, keeps_sizes: bool) -> Boxes:
        """With `keeps_sizes` the outputs may only move."""
        wanted = outputs = {p: self._estimates[p] for p in self._runner.pipeline.outputs}
        if not self._bound or self._overhang(wanted) in (0, math.inf):  # Running it reports the latter best.
            return wanted
        for dimension in range(max(map(len, wanted.values()))):
            for is_start in (False, True):
                outputs = self._trim(outputs, dimension, is_start)
        if short := [p.name for p, overhang in self._overhangs(outputs).items() if overhang]:
            raise HalideError(
                f"No size of output was found for which the buffer bound to {short[0]} is large enough.",
                "bind a larger one, or none, and pass the output's sizes=.",
            )
        moved = {
            p: [(least, extent) for (least, _), (_, extent) in zip(outputs[p], box, strict=True)]
            for p, box in wanted.items()
        }
        if keeps_sizes and self._overhang(moved):
            asked, allowed = ([extent for _, extent in next(iter(b.values()))] for b in (wanted, outputs))
            raise HalideError(
                f"The bound inputs are too small for an output of sizes {asked}.",
                f"pass sizes={allowed}, or bind larger inputs.",
            )
        return moved if keeps_sizes else outputs
