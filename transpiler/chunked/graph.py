"""Builds the Dask graph. The compiled pipeline is asked what each chunk needs."""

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

from ..errors import HalideError
from ..lang.buffer import Buffer
from ..lang.params import ImageParam
from ..lang.running import Box, bound_value
from ..lang.types import numpy_dtype
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from . import tasks
from .compiled import Compiled, loaded
from .program import for_chunks

try:
    import dask.array
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph

    from .result import Result
except ImportError:
    raise HalideError("realize_dask needs Dask.", "pip install 'dask[array]'.") from None

_dask: Any = dask.array
Chunks = tuple[tuple[int, ...], ...]  # in NumPy's order
_MOST_CHUNKS = 1_000_000
_THIN, _MOST_EDGES = 64, 8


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


def _boxes(chunks: Chunks) -> Iterator[tuple[tuple[int, ...], Box]]:
    spans = [[*enumerate(zip(accumulate(axis, initial=0), axis, strict=False))] for axis in chunks]
    for parts in product(*spans):
        yield tuple(number for number, _ in parts), [span for _, span in parts[::-1]]


def _pieces(starts: list[list[int]], box: Box) -> Iterator[tuple[tuple[int, ...], tasks.Slices, Box]]:
    """Each block that the box meets, and the part that is taken, in the block and in the image."""
    axes = []
    for edges, (least, extent) in zip(starts, box[::-1], strict=True):
        blocks = range(bisect.bisect_right(edges, least) - 1, bisect.bisect_left(edges, least + extent))
        spans = [(b, max(edges[b], least), min(edges[b + 1], least + extent)) for b in blocks if extent > 0]
        axes.append(
            [(b, slice(lo - edges[b], hi - edges[b]), (lo, hi - lo)) for b, lo, hi in spans if lo < hi]
        )
    for parts in product(*axes):
        yield tuple(p[0] for p in parts), tuple(p[1] for p in parts), [p[2] for p in parts[::-1]]


class _Cuts:
    """The tasks that cut up one input's blocks. Thin edges share a task, as each costs Dask time."""

    def __init__(self, name: str, array: Any, whole: Box) -> None:
        self._name, self._array = name, array
        self._starts = [
            [*accumulate(axis, initial=least)]
            for axis, (least, _) in zip(array.chunks, whole[::-1], strict=True)
        ]
        self._groups: list[tuple[Any, list[tasks.Slices]]] = []
        self._open: dict[Any, int] = {}  # the group that takes a block's next edge

    def take(self, box: Box) -> Iterator[tuple[Any, tasks.Place]]:
        """The key of each piece of the box."""
        for block, part, place in _pieces(self._starts, box):
            source, size = (self._array.name, *block), math.prod(extent for _, extent in place)
            whole = math.prod(axis[b] for axis, b in zip(self._array.chunks, block, strict=True))
            if size == whole:
                yield source, (place, None)
                continue
            is_thin = size * _THIN <= whole
            number = self._open.pop(source, None) if is_thin else None
            if number is None:
                number = len(self._groups)
                self._groups.append((source, []))
            parts = self._groups[number][1]
            parts.append(part)
            if is_thin and len(parts) < _MOST_EDGES:
                self._open[source] = number
            yield (self._name, number), (place, len(parts) - 1)

    def graph(self) -> dict[Any, Any]:
        return {
            (self._name, number): (partial(tasks.cut, parts=parts), source)
            for number, (source, parts) in enumerate(self._groups)
        }


class _Planner:
    def __init__(self, compiled: Compiled, arrays: list[Any]) -> None:
        self._compiled, self.arrays = compiled, arrays

    def middle(self, shape: tuple[int, ...]) -> tuple[list[Box], list[Box]]:
        """What one element needs."""
        return self._compiled.needs([(size // 2, min(size, 1)) for size in shape[::-1]])

    def default_chunks(self, shape: tuple[int, ...]) -> Chunks:
        """Along each axis, as many as the input that it follows has, or one if any part needs the whole."""
        followed = self._compiled.followed
        arrays = dict(zip(self._compiled.chunked, self.arrays, strict=True))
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
                chunks, shape, limit, numpy_dtype(self._compiled.outputs[0].dtype)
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
        compiled, largest = self._compiled, max((array.size for array in self.arrays), default=0)
        bounded = compiled.bounded
        for parameter, array, whole, boxes in zip(
            compiled.chunked, self.arrays, compiled.wholes, zip(*reads, strict=True), strict=True
        ):
            is_large = array.size == largest and max(array.npartitions, len(reads)) > 1
            if not is_large or any(box != whole for box in boxes):
                continue
            fault, otherwise = (
                f"Every chunk would need the whole of input {parameter.name}",
                "pass chunks=-1 to run in one piece.",
            )
            if bounded and all(d in bounded or size == 1 for d, size in enumerate(compiled.sizes)):
                raise HalideError(
                    f"{fault}, since a bound has each compute all of {' and '.join(bounded.values())}.",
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
    payload = pickle.dumps((copy, chunked, [*wholes.values()], [*sizes]))
    compiled = loaded(payload)
    planner = _Planner(compiled, [array for array, _ in given.values()])
    layout = planner.default_chunks(shape) if chunks is None else planner.normalized(chunks, shape)
    needs = {at: (box, *compiled.needs(box)) for at, box in _boxes(layout)}
    if len(needs) > 1:
        planner.refuse_whole_reads([reads for _, reads, _ in needs.values()])
    elif chunks is None:
        planner.refuse_whole_reads([planner.middle(shape)[0]])

    token = tokenize(hashlib.sha256(payload).hexdigest(), layout, [array.name for array in planner.arrays])
    name, graph = f"realize-{token}", dict[Any, Any]({f"pipeline-{token}": payload})
    cuts = [_Cuts(f"cut{i}-{token}", array, whole) for i, (array, whole) in enumerate(given.values())]
    for at, (box, reads, computed) in needs.items():
        taken = [[*each.take(read)] for each, read in zip(cuts, reads, strict=True)]
        chunk = tasks.Chunk(tasks.Part(box, reads, computed), [[place for _, place in own] for own in taken])
        graph[name, *at] = (chunk, f"pipeline-{token}", *(key for own in taken for key, _ in own))
    for each in cuts:
        graph |= each.graph()

    results = []
    for number, output in enumerate(compiled.outputs):
        own = name if len(compiled.outputs) == 1 else f"output{number}-{token}"
        picks: dict[Any, Any] = (
            {} if own == name else {(own, *at): (operator.getitem, (name, *at), number) for at in needs}
        )
        layers = HighLevelGraph.from_collections(own, graph | picks, planner.arrays)
        results.append(Result(layers, own, layout, numpy_dtype(output.dtype)))
    return results[0] if len(results) == 1 else tuple(results)
