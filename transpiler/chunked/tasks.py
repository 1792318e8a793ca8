"""What runs on the workers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import HalideError
from ..lang.buffer import Buffer, allocate_array
from ..lang.buffer_storage import Array
from ..lang.running import Box
from ..lang.types import numpy_dtype
from ..program.parameter import BufferParameter
from .compiled import Compiled, covers, loaded

Slices = tuple[slice, ...]
Place = tuple[Box, int | None]  # of a piece in the image, and in its list if it was cut
# Joining a smaller block to its neighbours' edges takes less time than more calls would.
_LARGE_BYTES = 2 << 20
_MARGINS = (8, 32, 128)
_MOST_REPEATED = 1 / 16  # of a chunk's work


def _sliced(array: Array, spans: Iterable[slice]) -> Array:
    where: Any = (*spans, ...)  # The ellipsis keeps an array of no dimensions a view.
    return np.asarray(array[where])


class Piece(NamedTuple):
    """Some of an input or an output."""

    box: Box
    array: Array

    def view(self, box: Box) -> Array:
        spans = [slice(b - a, b - a + n) for (a, _), (b, n) in zip(self.box, box, strict=True)]
        return _sliced(self.array, spans[::-1])

    def buffer(self, parameter: BufferParameter) -> Buffer:
        return Buffer.wrap(self.array, parameter.dtype, tuple(least for least, _ in self.box))


class Part(NamedTuple):
    """Makes `box` of each output, by way of `computed`, which may be larger."""

    box: Box
    reads: list[Box]
    computed: list[Box]


def cut(block: Array, parts: list[Slices]) -> list[Array]:
    """A small piece is copied, so that it does not keep its block in memory."""
    pieces = [_sliced(np.asarray(block), where) for where in parts]
    return [piece.copy() if piece.size * 4 < block.size else piece for piece in pieces]


def _points(boxes: Iterable[Box]) -> int:
    return sum(math.prod(extent for _, extent in box) for box in boxes)


def _new(parameter: BufferParameter, box: Box) -> Piece:
    return Piece(box, allocate_array(parameter.dtype, [extent for _, extent in box]))


def _gathered(parameter: BufferParameter, box: Box, pieces: list[Piece]) -> Piece:
    """A view, if one piece holds all of the box."""
    if holder := next((piece for piece in pieces if covers(piece.box, box)), None):
        return Piece(box, np.require(holder.view(box), numpy_dtype(parameter.dtype), "A"))
    joined = _new(parameter, box)
    for piece in pieces:
        common = [
            (max(a, b), min(a + m, b + n) - max(a, b)) for (a, m), (b, n) in zip(piece.box, box, strict=True)
        ]
        if all(extent > 0 for _, extent in common):
            joined.view(common)[...] = piece.view(common)
    return joined


def _peeled(box: Box, margin: int) -> Iterator[Box]:
    """The borders along each long dimension, and last what they enclose."""
    inside = [*box]
    for d, (least, extent) in reversed([*enumerate(box)]):
        if extent > 4 * margin:
            for start in (least, least + extent - margin):
                yield [*inside[:d], (start, margin), *inside[d + 1 :]]
            inside[d] = least + margin, extent - 2 * margin
    yield inside


def _parts(compiled: Compiled, whole: Part, inputs: list[list[Piece]]) -> list[Part]:
    """A chunk's borders run apart, if that lets the rest read its large blocks where they lie."""
    largest = {
        i: max(pieces, key=lambda piece: piece.array.size)
        for i, pieces in enumerate(inputs)
        if len(pieces) > 1 and any(piece.array.nbytes >= _LARGE_BYTES for piece in pieces)
    }
    for margin in _MARGINS if largest else ():
        *borders, box = _peeled(whole.box, margin)
        inside = Part(box, *compiled.needs(box))
        if all(covers(piece.box, inside.reads[i]) for i, piece in largest.items()):
            parts = [inside, *(Part(border, *compiled.needs(border)) for border in borders)]
            work = _points(box for part in parts for box in (*part.reads, *part.computed))
            is_cheap = work <= _points([*whole.reads, *whole.computed]) * (1 + _MOST_REPEATED)
            is_held = all(all(map(covers, whole.reads, part.reads, strict=True)) for part in parts)
            is_exact = all(computed == box for computed in inside.computed)
            return parts if is_cheap and is_held and is_exact else [whole]
    return [whole]


def _run(compiled: Compiled, part: Part, inputs: list[list[Piece]], results: list[Piece]) -> None:
    runner = compiled.runner
    given = {
        parameter: _gathered(parameter, box, pieces).buffer(parameter)
        for parameter, box, pieces in zip(compiled.chunked, part.reads, inputs, strict=True)
    }
    outputs = [
        Piece(box, result.view(box)) if box == part.box else _new(parameter, box)
        for parameter, box, result in zip(compiled.outputs, part.computed, results, strict=True)
    ]
    images = [given.get(p) or p.buffer for p in runner.images]
    runner.run([*images, *map(Piece.buffer, outputs, compiled.outputs, strict=True)], runner.bound_scalars())
    for output, result in zip(outputs, results, strict=True):
        if output.box != part.box:
            result.view(part.box)[...] = output.view(part.box)


class Chunk:
    """Its arguments are blocks, and lists that `cut` has made. Each input has a Place for each of its own."""

    def __init__(self, whole: Part, places: list[list[Place]]) -> None:
        self._whole, self._places = whole, places

    def __call__(self, payload: bytes, *sources: Any, into: Piece | None = None) -> Array | Sequence[Array]:
        """`into` is all of a lone output, to be written in place."""
        compiled, remaining = loaded(payload), iter(sources)
        inputs = [
            [
                Piece(box, np.asarray(source) if number is None else source[number])
                for (box, number), source in zip(places, remaining, strict=False)
            ]
            for places in self._places
        ]
        box = self._whole.box
        results = [Piece(box, into.view(box)) if into else _new(output, box) for output in compiled.outputs]
        try:
            parts = _parts(compiled, self._whole, inputs)
        except HalideError:  # A schedule may round a border up to more than the input has.
            parts = [self._whole]
        for part in parts:
            _run(compiled, part, inputs, results)
        return results[0].array if len(results) == 1 else [result.array for result in results]
