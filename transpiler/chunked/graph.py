"""Builds the Dask graph. The compiled pipeline is asked what each chunk needs."""

from __future__ import annotations

import bisect
import hashlib
import math
import operator
import pickle
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, product
from typing import Any

import numpy as np

from ..compiler import followed_dimensions
from ..deep_stack import with_deep_stack
from ..errors import HalideError
from ..lang.buffer import Buffer
from ..lang.params import ImageParam
from ..lang.realizing import settled
from ..lang.running import Box, bound_value
from ..lang.types import numpy_dtype
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from . import tasks
from .program import for_chunks

try:
    import dask.array
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
except ImportError:
    raise HalideError("realize_dask needs Dask.", "pip install 'dask[array]'.") from None

_dask: Any = dask.array
Chunks = tuple[tuple[int, ...], ...]  # in NumPy's order
_MOST_CHUNKS = 1_000_000


def _checked_inputs(program: Program, inputs: Any) -> dict[BufferParameter, tuple[Any, Box]]:
    """Those that the pipeline reads, each as a Dask array and the box that that covers."""
    if not isinstance(inputs, Mapping) or not all(isinstance(image, ImageParam) for image in inputs):
        raise HalideError("The inputs must map ImageParams to arrays.", "write it as in {image: array}.")
    found, used = {}, Fingerprint([program]).parameters
    for image, given in inputs.items():
        parameter = image.declared
        is_stored = hasattr(given, "chunks") and not isinstance(given, _dask.Array)
        array = _dask.from_array(given, given.chunks or "auto") if is_stored else _dask.asarray(given)
        if (array.dtype.newbyteorder("="), array.ndim) != (numpy_dtype(parameter.dtype), parameter.rank):
            raise HalideError(
                f"ImageParam {parameter.name} is {parameter.dtype} with {parameter.rank} dimensions, "
                f"but was given {array.dtype} with {array.ndim}.",
                "convert or reshape the array, or declare the ImageParam to match it.",
            )
        if any(math.isnan(size) for size in array.shape):
            raise HalideError(
                f"The array for {parameter.name} has an unknown shape.", "call compute_chunk_sizes()."
            )
        if parameter in used:
            mins = given.mins if isinstance(given, Buffer) else (0,) * array.ndim
            found[parameter] = array, [*zip(mins, array.shape[::-1], strict=True)]
    for other in used:
        if other not in found:
            bound_value(other)
    return found


def _without_arrays(chunks: Any) -> Any:
    if isinstance(chunks, (np.ndarray, np.generic)):
        chunks = chunks.tolist()
    if isinstance(chunks, dict):
        return {axis: _without_arrays(each) for axis, each in chunks.items()}
    return tuple(map(_without_arrays, chunks)) if isinstance(chunks, (list, tuple)) else chunks


def _shown(box: Box) -> str:
    return " x ".join(f"[{least}, {least + extent - 1}]" for least, extent in box)


def _covers(outer: Box, inner: Box) -> bool:
    return all(a <= b and b + n <= a + m for (a, m), (b, n) in zip(outer, inner, strict=True))


def _boxes(chunks: Chunks) -> Iterator[tuple[tuple[int, ...], Box]]:
    spans = [[*enumerate(zip(accumulate(axis, initial=0), axis, strict=False))] for axis in chunks]
    for parts in product(*spans):
        yield tuple(number for number, _ in parts), [span for _, span in parts[::-1]]


def _pieces(
    starts: list[list[int]], box: Box
) -> Iterator[tuple[tuple[int, ...], tasks.Slices, tasks.Slices]]:
    """Each block that the box meets, the part that is taken, and where that goes."""
    axes = []
    for edges, (least, extent) in zip(starts, box[::-1], strict=True):
        blocks = range(bisect.bisect_right(edges, least) - 1, bisect.bisect_left(edges, least + extent))
        spans = [(b, max(edges[b], least), min(edges[b + 1], least + extent)) for b in blocks if extent > 0]
        axes.append(
            [
                (b, slice(lo - edges[b], hi - edges[b]), slice(lo - least, hi - least))
                for b, lo, hi in spans
                if lo < hi
            ]
        )
    for parts in product(*axes):
        yield tuple(p[0] for p in parts), tuple(p[1] for p in parts), tuple(p[2] for p in parts)


class _Planner:
    def __init__(self, payload: bytes, arrays: list[Any], wholes: list[Box], sizes: Sequence[int]) -> None:
        self._runner, self._chunked = tasks.loaded(payload)
        self.arrays, self.outputs = arrays, self._runner.pipeline.outputs
        self.wholes, self._sizes = wholes, sizes
        # A bound is on the whole output, so every chunk computes all of such a dimension.
        self._bounded = {
            d: f"{function.args[d].name} of {function.name}"
            for function in self._runner.pipeline.program.outputs
            for d, dim in enumerate(function.schedule.dims)
            if dim.min is not None or dim.extent is not None
        }

    def needs(self, box: Box) -> tuple[list[Box], list[Box]]:
        """What is read of each chunked input, and what is computed of each output."""
        runner, wholes = self._runner, dict(zip(self._chunked, self.wholes, strict=True))
        if any(extent == 0 for _, extent in box):
            return [[(0, 0)] * len(whole) for whole in self.wholes], [box] * len(self.outputs)
        asked = [(0, self._sizes[d]) if d in self._bounded else span for d, span in enumerate(box)]
        guesses = [wholes.get(p, p.buffer) for p in runner.images] + [asked] * len(self.outputs)
        answers = dict(
            zip(runner.pipeline.buffers, settled(runner, guesses, runner.bound_scalars()), strict=True)
        )
        for d, name in self._bounded.items():
            if short := next(
                (answers[p][d] for p in self.outputs if not _covers([answers[p][d]], [asked[d]])), None
            ):
                raise HalideError(
                    f"Dimension {name} is bounded to {_shown([short])}, but its size is {self._sizes[d]}.",
                    "give sizes within the bound, or change it.",
                )
        for parameter, whole in wholes.items():
            read = answers[parameter]
            if any(extent <= 0 for _, extent in read):
                answers[parameter] = [(0, 0)] * len(whole)
            elif not _covers(whole, read):
                raise HalideError(
                    f"A chunk needs {parameter.name} over {_shown(read)}, "
                    f"but the array covers only {_shown(whole)}.",
                    "add a boundary condition such as BoundaryConditions.repeat_edge, or realize less.",
                )
        return [answers[p] for p in wholes], [answers[p] for p in self.outputs]

    def middle(self, shape: tuple[int, ...]) -> tuple[list[Box], list[Box]]:
        """What one element needs."""
        return self.needs([(size // 2, min(size, 1)) for size in shape[::-1]])

    def default_chunks(self, shape: tuple[int, ...]) -> Chunks:
        """Along each axis, as many as the input that it follows has, or one if any part needs the whole."""
        pipeline, arrays = self._runner.pipeline, dict(zip(self._chunked, self.arrays, strict=True))
        followed = with_deep_stack(
            lambda: followed_dimensions(pipeline.program, pipeline.inputs, pipeline.target)
        )
        wanted, computed = list[Any](), self.middle(shape)[1]
        for d, size in enumerate(shape[::-1]):
            model = next((arrays[p].chunks[-1 - along] for p, along in followed[d] if p in arrays), None)
            if any(box[d][1] >= size for box in computed):
                wanted.append(-1)
            elif model is None or not sum(model):
                wanted.append("auto")
            else:
                wanted.append(model if sum(model) == size else math.ceil(max(model) * size / sum(model)))
        return self.normalized(tuple(wanted[::-1]), shape, "16 MiB")

    def normalized(self, chunks: Any, shape: tuple[int, ...], limit: str | None = None) -> Chunks:
        try:
            found: Chunks = _dask.core.normalize_chunks(
                chunks, shape, limit, numpy_dtype(self.outputs[0].dtype)
            )
        except (ValueError, TypeError, ZeroDivisionError) as error:
            raise HalideError(
                f"The chunks {chunks!r:.80} do not suit an array of shape {shape}: {error}",
                "give them in NumPy's order.",
            ) from None
        if math.prod(map(len, found)) > _MOST_CHUNKS:
            raise HalideError(f"There would be more than {_MOST_CHUNKS:,} chunks.", "give larger ones.")
        return found

    def refuse_whole_reads(self, reads: list[list[Box]]) -> None:
        largest = max((array.size for array in self.arrays), default=0)
        for parameter, array, whole, boxes in zip(
            self._chunked, self.arrays, self.wholes, zip(*reads, strict=True), strict=True
        ):
            is_large = array.size == largest and max(array.npartitions, len(reads)) > 1
            if not is_large or any(box != whole for box in boxes):
                continue
            fault, otherwise = (
                f"Every chunk would need the whole of input {parameter.name}",
                "pass chunks=-1 to run in one piece.",
            )
            if self._bounded and all(d in self._bounded or size == 1 for d, size in enumerate(self._sizes)):
                raise HalideError(
                    f"{fault}, since a bound has each compute all of {' and '.join(self._bounded.values())}.",
                    f"drop the bound on a dimension that is to be cut into chunks, or {otherwise}",
                )
            raise HalideError(
                f"{fault}, as a histogram does.",
                f"compute that part first and bind its result, or {otherwise}",
            )


def realize_dask(program: Program, sizes: Sequence[int], inputs: Any, chunks: Any) -> Any:
    given, shape, chunks = _checked_inputs(program, inputs), tuple(sizes[::-1]), _without_arrays(chunks)
    wholes = {parameter: whole for parameter, (_, whole) in given.items()}
    if min(sizes, default=0) < 0:
        raise HalideError(f"The sizes {list(sizes)} include a negative one.")
    copy, chunked = for_chunks(program, sizes, wholes)
    if chunks != -1:
        for function in Fingerprint([copy]).functions:
            function.drop_threads()  # Dask has a thread on each core already.
    payload = pickle.dumps((copy, chunked))
    planner = _Planner(payload, [array for array, _ in given.values()], [*wholes.values()], sizes)
    layout = planner.default_chunks(shape) if chunks is None else planner.normalized(chunks, shape)
    needs = {at: (box, *planner.needs(box)) for at, box in _boxes(layout)}
    if len(needs) > 1:
        planner.refuse_whole_reads([reads for _, reads, _ in needs.values()])
    elif chunks is None:
        planner.refuse_whole_reads([planner.middle(shape)[0]])

    token = tokenize(hashlib.sha256(payload).hexdigest(), layout, [array.name for array in planner.arrays])
    name, graph = f"realize-{token}", dict[Any, Any]({f"pipeline-{token}": payload})
    starts = [
        [
            [*accumulate(axis, initial=least)]
            for axis, (least, _) in zip(array.chunks, whole[::-1], strict=True)
        ]
        for array, whole in given.values()
    ]
    for at, (box, reads, computed) in needs.items():
        keys, assemblies = list[Any](), []
        for array, edges, read in zip(planner.arrays, starts, reads, strict=True):
            pieces = [*_pieces(edges, read)]
            assemblies.append((read, [place for _, _, place in pieces]))
            for block, part, _ in pieces:
                keys.append((array.name, *block))
                if any(
                    s.stop - s.start < axis[b] for s, axis, b in zip(part, array.chunks, block, strict=True)
                ):
                    cut = (f"cut-{token}", *at, len(keys))
                    graph[cut], keys[-1] = (partial(tasks.cut, where=part), keys[-1]), cut
        graph[name, *at] = (tasks.Chunk(box, computed, assemblies), f"pipeline-{token}", *keys)

    results = []
    for number, output in enumerate(planner.outputs):
        own = name if len(planner.outputs) == 1 else f"output{number}-{token}"
        picks: dict[Any, Any] = (
            {} if own == name else {(own, *at): (operator.getitem, (name, *at), number) for at in needs}
        )
        layers = HighLevelGraph.from_collections(own, graph | picks, planner.arrays)
        results.append(_dask.Array(layers, own, layout, numpy_dtype(output.dtype)))
    return results[0] if len(results) == 1 else tuple(results)
