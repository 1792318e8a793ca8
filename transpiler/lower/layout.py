"""Where each element of a buffer lies in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.types import BOOL, DType, Number, pointer_to, stored_as


class Place(NamedTuple):
    """An offset as `base`, so many of each stride that only a run will tell, and so many elements."""

    base: Node
    rows: tuple[int, ...]
    column: int


@dataclass(eq=False)
class Layout:
    """`stored` holds every value of `dtype` that occurs, and those lie in `known`."""

    name: str
    dtype: DType
    stored: DType
    mins: list[Node]
    maxes: list[Node]
    strides: list[Node]
    read_only: bool = False
    known: tuple[Number, Number] | None = None
    folds: dict[int, Node] = field(default_factory=dict)  # the extent of each dimension that is a ring
    capacity: Node | None = None  # in elements, if the pipeline allocates it
    reach: tuple[Node, Node] | None = None  # what `offsets` gives, if the bounds do not say
    is_sparse: bool = False  # not all between those may be read, so neither may an element's neighbours

    def __post_init__(self) -> None:
        self.element = stored_as(self.stored)
        self.pointer = Variable(self.name, pointer_to(self.element, self.read_only), source=self)

    def offset(self, site: Sequence[Node]) -> Node:
        steps = [
            index.mod(x, self.folds[d]) if d in self.folds else index.sub(x, self.mins[d])
            for d, x in enumerate(site)
        ]
        parts = ((index.mul(*pair), 1) for pair in zip(steps, self.strides, strict=True))
        return index.rejoined(index.combine(parts))

    def place(self, offset: Node) -> Place:
        """Two offsets with one base and different rows are of different elements, whatever the strides."""
        column, terms = index.decompose(offset)
        strides = [s for s in self.strides if isinstance(s, Variable) and self.capacity is None]
        rows = dict.fromkeys(strides, 0)
        parts = []
        for atom, scale in terms.items():
            steps, stride = atom.args if atom.op == op.MUL else (index.ONE, atom)
            if isinstance(stride, Variable) and stride in rows:
                steps, more = index.split_offset(steps)
                rows[stride] += more * scale
                atom = index.mul(steps, stride)
            else:
                steps = atom
            if not steps.free.isdisjoint(strides) or len(rows) < len(strides):
                base, column = index.split_offset(offset)  # A coordinate is made of a stride, or two are one.
                return Place(base, (), column)
            parts.append((atom, scale))
        return Place(index.combine(parts), tuple(rows.values()), column)

    def offsets(self) -> tuple[Node, Node]:
        """The least and the greatest offset of any element, in terms of the pipeline's arguments."""
        if self.reach is not None:
            return self.reach
        if self.capacity is not None:
            return index.ZERO, index.shifted(self.capacity, -1)
        spans = [
            index.mul(index.sub(hi, lo), s)
            for lo, hi, s in zip(self.mins, self.maxes, self.strides, strict=True)
        ]
        return (
            index.combine(
                (index.minimum(x, index.ZERO), s.lo < 0) for x, s in zip(spans, self.strides, strict=True)
            ),
            index.combine(
                (index.maximum(x, index.ZERO) if s.lo < 0 else x, 1)
                for x, s in zip(spans, self.strides, strict=True)
            ),
        )

    def load(self, site: Sequence[Node]) -> Node:
        if build.is_half(self.dtype):
            return build.reinterpret(self.dtype, build.load(self.pointer, self.offset(site), self.element))
        raw = build.load(self.pointer, self.offset(site), self.element, self.known)
        if self.dtype is BOOL:
            return build.lt(build.const(self.element, 0), raw)
        return build.cast(self.dtype, raw)

    def encode(self, value: Node) -> Node:
        """The value as it is stored."""
        return (build.reinterpret if build.is_half(self.dtype) else build.cast)(self.element, value)

    def shape(self) -> tuple[Node, ...]:
        """The min, extent and stride of each dimension in turn."""
        dims = zip(self.mins, self.maxes, self.strides, strict=True)
        return tuple(part for lo, hi, stride in dims for part in (lo, index.extent(lo, hi), stride))
