"""The Dask array that `realize_dask` returns."""

import uuid
from functools import partial
from typing import Any

import dask.array
import dask.base
import dask.local
import dask.threaded
from dask.highlevelgraph import HighLevelGraph

from ..lang.buffer import allocate_array
from ..lang.types import FROM_NUMPY
from .tasks import Chunk, Piece

_dask: Any = dask


class Result(_dask.array.Array):  # type: ignore[misc]
    """A Dask array, whose `compute()` in this process needs no chunks of its own to join."""

    def compute(self, **options: Any) -> Any:
        scheduler = _dask.base.get_scheduler(scheduler=options.get("scheduler"), collections=[self])
        # Assigning to a Dask array gives it another name.
        if scheduler not in (dask.threaded.get, dask.local.get_sync) or not self.name.startswith("realize-"):
            return super().compute(**options)
        sizes, name = self.shape[::-1], f"fill-{uuid.uuid4().hex}"
        whole = Piece([(0, size) for size in sizes], allocate_array(FROM_NUMPY[self.dtype], sizes))
        fills: dict[Any, Any] = {
            (name, *key[1:]): (partial(task[0], into=whole), *task[1:])
            for key, task in self.dask.layers[self.name].items()
            if isinstance(task, tuple) and isinstance(task[0], Chunk)
        }
        graph = HighLevelGraph.from_collections(name, fills, [self])
        _dask.base.compute_as_if_collection(_dask.array.Array, graph, [*fills], **options)
        return whole.array
