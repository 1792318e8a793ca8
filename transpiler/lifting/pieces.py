"""Sorts stores into pieces: parts of an array that have a dimension for each loop that moves through them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from typing import NamedTuple

from ..analysis.intervals import Interval, hull
from ..ir import build, index
from ..ir.node import Node
from .bounds import Bounds
from .inputs import ONE, SHORT_STRIDE, digits, in_order
from .model import Loop, Memory, Store, Unliftable
from .polynomial import Polynomial

_MOST_PIECES = 16


class Axis(NamedTuple):
    stride: Polynomial
    lo: Node
    hi: Node


class Site(NamedTuple):
    """`start` plus a coordinate times each axis's stride. A loop in `flipped` runs against its axis."""

    axes: tuple[Axis, ...]
    start: Polynomial
    loops: tuple[Loop, ...]
    flipped: frozenset[Loop]

    def coordinate(self, loop: Loop, value: Node | None = None) -> Node:
        """That of the counter. Given a coordinate as `value`, it is the counter that has it."""
        own = Polynomial.of(value or loop.counter)
        return (Polynomial.of(loop.lo) + Polynomial.of(loop.hi) - own if loop in self.flipped else own).node()


def site_of(offset: Polynomial, loops: Sequence[Loop]) -> Site | None:
    """None unless the offset is linear in the counters."""
    moving, start = offset.split()
    found, flipped = [], set()
    for loop in loops[::-1]:
        if (stride := moving.pop((loop.counter,), None)) is not None:
            if stride.content < 0:
                start, stride = (
                    start + stride * (Polynomial.of(loop.lo) + Polynomial.of(loop.hi)),
                    stride * -1,
                )
                flipped.add(loop)
            found.append((Axis(stride, loop.lo, loop.hi), loop))
    found.sort(
        key=lambda pair: (in_order(pair[0].stride)[0], pair[0].stride.is_const * pair[0].stride.constant)
    )
    return (
        None
        if moving
        else Site(tuple(a for a, _ in found), start, tuple(loop for _, loop in found), frozenset(flipped))
    )


@dataclass(eq=False)
class Stage:
    """A store for each channel."""

    site: Site
    stores: list[Store]

    @property
    def first(self) -> Store:
        return self.stores[0]


@dataclass(eq=False)
class Piece:
    """A temporary is private to each iteration of the loops in `private`."""

    memory: Memory
    axes: tuple[Axis, ...]
    start: Polynomial
    channels: int
    stages: list[Stage] = field(default_factory=list)
    private: tuple[Loop, ...] = ()
    box: list[Interval] = field(default_factory=list)  # what is written along each axis

    def reductions(self, stage: Stage) -> list[Loop]:
        """The loops that come back to the same elements."""
        return [loop for loop in stage.first.loops if loop not in (*stage.site.loops, *self.private)]

    def channel_of(self, site: Site | None) -> int | None:
        gap = site.start - self.start if site and site.axes == self.axes else None
        return (
            gap.constant if gap is not None and gap.is_const and 0 <= gap.constant < self.channels else None
        )


def _runs(stores: list[tuple[Site, Store]]) -> list[Stage]:
    """Neighbours that fit between two steps of the innermost axis are channels."""
    stages: list[Stage] = []
    for site, store in sorted(stores, key=lambda pair: pair[0].start.constant):
        room = site.axes[0].stride.constant if site.axes and site.axes[0].stride.is_const else 1
        for stage in stages:
            is_next = site._replace(start=site.start - len(stage.stores)) == stage.site
            if is_next and len(stage.stores) < min(room, SHORT_STRIDE):
                stage.stores.append(store)
                break
        else:
            stages.append(Stage(site, [store]))
    return stages


def pieces_of(stores: list[Store]) -> list[Piece]:
    """Of the stores to one array."""
    pieces: dict[object, Piece] = {}
    for _, together in groupby(stores, lambda store: store.time):
        sites = []
        for store in together:
            if (site := site_of(store.offset, store.loops)) is None:
                raise Unliftable(
                    f"where it writes {store.memory.name} is not a sum of counters times strides", store.at
                )
            sites.append((site, store))
        for stage in _runs(sites):
            key = stage.site.axes, stage.site.start, len(stage.stores)
            pieces.setdefault(key, Piece(stage.first.memory, *key)).stages.append(stage)
    if len(pieces) > _MOST_PIECES:
        raise Unliftable(
            f"it writes more than {_MOST_PIECES} separate parts of {stores[0].memory.name}", stores[0].at
        )
    return [*pieces.values()]


class _Shape(NamedTuple):
    """The offsets of a piece, or of its inner axes."""

    start: Polynomial
    channels: int
    dims: tuple[tuple[Polynomial, Interval], ...]

    def reach(self, bounds: Bounds) -> Interval:
        start, strides = (
            bounds.exact(self.start),
            [bounds.limited(bounds.exact(stride), "stride", 1) for stride, _ in self.dims],
        )
        lo, hi = (
            index.combine(
                [
                    (start, 1),
                    *(
                        (index.mul(span[end], stride), 1)
                        for (_, span), stride in zip(self.dims, strides, strict=True)
                    ),
                ]
            )
            for end in (0, 1)
        )
        return lo, index.shifted(hi, self.channels - 1)


def _shape(piece: Piece) -> _Shape:
    return _Shape(
        piece.start, piece.channels, tuple(zip((axis.stride for axis in piece.axes), piece.box, strict=True))
    )


def reach_of(bounds: Bounds, piece: Piece) -> Interval:
    return _shape(piece).reach(bounds)


def _apart(a: Interval, b: Interval) -> Node:
    return build.any_of((build.lt(a[1], b[0]), build.lt(b[1], a[0])))


def _disjoint(bounds: Bounds, a: _Shape, b: _Shape) -> Node:
    """They lie apart altogether, or else in rows that hold both, and then apart in those or along them."""
    apart = _apart(a.reach(bounds), b.reach(bounds))
    if not (a.dims or b.dims):
        return apart
    stride = max((shape.dims[-1][0] for shape in (a, b) if shape.dims), key=in_order)
    rest, shift = digits(b.start - a.start, [ONE, stride])
    inner, rows = [], []
    for shape, start, moved in ((a, Polynomial(), index.ZERO), (b, rest, bounds.exact(shift))):
        has_it = bool(shape.dims) and shape.dims[-1][0] == stride
        inner.append(_Shape(start, shape.channels, shape.dims[: len(shape.dims) - has_it]))
        lo, hi = shape.dims[-1][1] if has_it else (index.ZERO, index.ZERO)
        rows.append((index.add(lo, moved), index.add(hi, moved)))
    fits = build.le(index.extent(*hull([shape.reach(bounds) for shape in inner])), bounds.exact(stride))
    return build.any_of(
        (apart, build.all_of((fits, build.any_of((_apart(*rows), _disjoint(bounds, *inner))))))
    )


def require_distinct(bounds: Bounds, pieces: list[Piece]) -> None:
    """That no element is written from two points of a piece, or from two pieces."""
    for piece in pieces:
        shape, store = _shape(piece), piece.stages[0].first
        reason = f"different iterations write the same element of {piece.memory.name}"
        if len({axis.stride for axis in piece.axes}) < len(piece.axes):
            raise Unliftable(reason, store.at)
        for d, (stride, _) in enumerate(shape.dims):
            inner = index.extent(*shape._replace(dims=shape.dims[:d]).reach(bounds))
            bounds.require(build.le(inner, bounds.exact(stride)), reason, store.at)
    for a, b in combinations(pieces, 2):
        reason = f"two statements write the same elements of {a.memory.name} in different iterations"
        bounds.require(_disjoint(bounds, _shape(a), _shape(b)), reason, b.stages[0].first.at)
