"""A trace as moving pictures: a grid for each input and each Func that is stored."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor

from .. import compiler
from ..autoschedule.estimates import Estimates
from ..deep_stack import with_deep_stack
from ..errors import HalideError
from ..files import write_whole
from ..lang.buffer_storage import Array
from ..lang.realizing import checked_sizes
from ..lower.inline import realization_order
from ..program.function import Function
from ..program.pipeline import Program
from ..target import get_host_target
from .counting import Counts
from .markup import Html, element, picture, view
from .watching import MARK, Watched

_MOST_EVENTS, _MOST_FRAMES, _MOST_CELLS = 1_000_000, 200, 1024
_WIDTH, _HEIGHT, _GAP = 760, 220, 16  # pixels
_EVENT = re.compile(rf"^(Load|Store|End realization) {MARK}(\d+)\.\d+\((.*?)\)", re.M)
# In the order of their numbers in a frame, where 0 is transparent.
_STATES = {
    "not yet computed": "#8a8f98",
    "held": "#3b82f6",
    "computed again": "#a855f7",
    "let go": "#a9c3e8",
    "being stored": "#f59e0b",
    "being loaded": "#22c55e",
}
_EMPTY, _HELD, _AGAIN, _FREED, _STORING, _LOADING = range(1, 7)


class Event(NamedTuple):
    """A "Load" or a "Store" of the points in `sites`, or the "End realization" of the box between two."""

    kind: str
    source: int  # a position in `Animation.names`
    sites: list[tuple[int, ...]]


def _events(trace: str) -> Iterator[Event]:
    for kind, source, listed in _EVENT.findall(trace):
        parts = [[*map(int, part.strip("<>").split(","))] for part in re.findall(r"<.*?>|-?\d+", listed)]
        if kind == "End realization":
            parts = [[lo, lo + extent - 1] for (lo,), (extent,) in zip(parts[::2], parts[1::2], strict=True)]
        yield Event(kind, int(source), [*zip(*parts, strict=True)] or [()])


class _Grid:
    """The two longest dimensions of what is touched. `cells` has the state of each."""

    def __init__(self, name: str, sites: Array, is_input: bool, is_pure: bool) -> None:
        self._first, spans = sites.min(0), np.ptp(sites, axis=0) + 1
        self._dims = sorted(np.argsort(-spans, kind="stable")[:2])
        width, height, *_ = *map(int, spans[self._dims]), 1, 1
        if max(width, height) > _MOST_CELLS:
            raise HalideError(
                f"{name} is read over {width} by {height} values, too many to draw.", "give smaller sizes."
            )
        self.name, self._is_pure, self._stored = name, is_pure, set[tuple[int, ...]]()
        self.cells = np.full((height, width), _HELD if is_input else _EMPTY, np.uint8)
        self.active = np.zeros_like(self.cells)

    def _at(self, site: tuple[int, ...]) -> tuple[int, int]:
        x, y, *_ = *(site[d] - self._first[d] for d in self._dims), 0, 0
        return y, x

    def apply(self, event: Event) -> None:
        if event.kind == "End realization":
            (top, left), (bottom, right) = self._at(event.sites[0]), self._at(event.sites[-1])
            box = self.cells[max(top, 0) : max(bottom + 1, 0), max(left, 0) : max(right + 1, 0)]
            box[box != _EMPTY] = _FREED
            return
        for site in event.sites:
            at = self._at(site)
            if event.kind == "Store":
                self.cells[at] = _AGAIN if self._is_pure and site in self._stored else _HELD
                self._stored.add(site)
                self.active[at] = _STORING
            else:
                self.active[at] = self.active[at] or _LOADING

    def drawn(self, size: int) -> Array:
        cell = np.ones((size, size), np.uint8)
        if size > 3:
            cell[-1] = cell[:, -1] = 0
        pixels = np.kron(np.where(self.active, self.active, self.cells), cell)
        self.active[...] = 0
        return pixels


class Animation:
    """`events` is the trace, with parallel loops run in order. `frames` are Pillow images."""

    def __init__(self, program: Program, sizes: Sequence[int], seconds: float) -> None:
        if not isinstance(seconds, (int, float)) or not 0 < seconds <= 600:
            raise HalideError(f"An animation cannot last {seconds!r:.60} seconds.", "give from 1 to 600.")
        watched = Watched(program)
        sizes = checked_sizes(sizes, [output for function in program.outputs for output in function.outputs])
        self._trace_all(watched, sizes)
        self.names, self._seconds = watched.names, seconds
        self.events = [*_events(watched.run(sizes, get_host_target()))]
        touched: dict[int, list[tuple[int, ...]]] = {}
        for event in (event for event in self.events if event.kind != "End realization"):
            touched.setdefault(event.source, []).extend(event.sites)
        if not touched:
            raise HalideError("The output is empty, so there is nothing to show.", "give larger sizes.")
        order = realization_order(watched.program.outputs)
        self._grids = {}
        for number in sorted(
            touched, key=lambda n: order.index(s) if isinstance(s := watched.sources[n], Function) else -1
        ):
            source = watched.sources[number]
            is_func = isinstance(source, Function)
            is_pure = isinstance(source, Function) and len(source.stages) == len(source.outputs) == 1
            self._grids[number] = _Grid(
                self.names[number], np.array(touched[number], int), not is_func, is_pure
            )
        shapes = [grid.cells.shape for grid in self._grids.values()]
        across = (_WIDTH - _GAP * len(shapes)) // sum(width for _, width in shapes)
        self._size = max(min(across, _HEIGHT // max(height for height, _ in shapes), 24), 1)
        self._columns = [max(width * self._size, 64) + _GAP for _, width in shapes]
        self.frames = [*self._frames()]

    @staticmethod
    def _trace_all(watched: Watched, sizes: Sequence[int]) -> None:
        for source in watched.sources:
            if isinstance(source, Function):
                source.drop_threads()
                source.drop_gpu()
                source.schedule.memoized, source.schedule.debug_file = False, None
                source.schedule.trace_loads = source.schedule.trace_stores = (
                    source.schedule.trace_realizations
                ) = True
            else:
                source.trace_loads = True

        def count() -> float:
            nest = compiler.nest_of(watched.program, get_host_target(), observed=True)
            points = Counts(nest, Estimates(nest.regions.inliner.arguments, sizes)).points
            return sum(n * (1 + sum(map(len, i.body.reads.values()))) for i, n in points.items() if i.body)

        with watched.true_names():
            events = with_deep_stack(count)
        if events > _MOST_EVENTS:
            raise HalideError(
                f"The trace would have about {events:,.0f} events, and the limit is {_MOST_EVENTS:,}.",
                "animate a small region, such as [16, 16].",
            )

    def _frames(self) -> Iterator[Image.Image]:
        stores = sum(event.kind == "Store" for event in self.events)
        each, seen = -(-stores // _MOST_FRAMES), 0
        for event in self.events:
            if grid := self._grids.get(event.source):
                grid.apply(event)
            seen += event.kind == "Store"
            if event.kind == "Store" and (seen % each == 0 or seen == stores):
                yield self._frame()
        yield self._frame()

    def _frame(self) -> Image.Image:
        panels = [grid.drawn(self._size) for grid in self._grids.values()]
        canvas, left = np.zeros((max(map(len, panels)), sum(self._columns)), np.uint8), 0
        for panel, column in zip(panels, self._columns, strict=True):
            canvas[: panel.shape[0], left : left + panel.shape[1]] = panel
            left += column
        image = Image.fromarray(canvas)
        image.putpalette(
            [part for colour in ("black", *_STATES.values()) for part in ImageColor.getrgb(colour)]
        )
        return image

    def _gif(self) -> bytes:
        step = min(max(round(self._seconds * 100 / len(self.frames)) * 10, 20), 5000)
        durations, stream = [*[step] * (len(self.frames) - 1), 1500], io.BytesIO()
        self.frames[0].save(
            stream,
            "GIF",
            save_all=True,
            append_images=self.frames[1:],
            duration=durations,
            loop=0,
            transparency=0,
            disposal=1,
        )
        return stream.getvalue()

    def save(self, filename: Any) -> None:
        """Writes a GIF."""
        write_whole(filename, self._gif())

    def __repr__(self) -> str:
        names = ", ".join(grid.name for grid in self._grids.values())
        return f"<transpiler.Animation of {names}: {len(self.frames)} frames>"

    def _repr_html_(self) -> Html:
        width = sum(self._columns)
        labels = [
            element(
                "div",
                grid.name,
                title=grid.name,
                style=f"width: {column}px; overflow: hidden; white-space: nowrap",
            )
            for grid, column in zip(self._grids.values(), self._columns, strict=True)
        ]
        key = [
            element("small", element("span", class_="tp-key", style=f"background: {colour}"), state)
            for state, colour in _STATES.items()
        ]
        moving = element(
            "div",
            element("div", *labels, style="display: flex"),
            picture(self._gif(), "gif", width=width, alt=repr(self)),
            style=f"width: {width}px",
        )
        return view(element("div", moving, class_="tp-wide"), element("div", *key, class_="tp-row"))
