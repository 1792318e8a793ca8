"""A grid is launched in parts if it is too long for one launch, or its blocks would take too much memory."""

from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.stmt import Body, For, Let, Stmt
from ..ir.types import I32, INDEX
from ..lower.kernels import AXES
from .dialects import Dialect
from .grid import BLOCKS, Grid

_MOST_BLOCKS_ALONG = 65535  # y or z
_MOST_BYTES = 256 << 20  # of the device's memory that the blocks of one launch have for their own arrays


class Batches:
    """`most` is how many blocks one launch has along each axis. `own_bytes` is the memory of each, if any."""

    def __init__(self, grid: Grid, own_bytes: Node | None) -> None:
        self._grid, self.most = (
            grid,
            {spread: index.maximum(grid.sizes[spread], index.ONE) for spread in BLOCKS},
        )
        self._steps: dict[Variable, Node] = {}
        self._firsts: dict[object, Variable] = {}
        room = own_bytes and index.div(index.number(_MOST_BYTES), index.maximum(own_bytes, index.ONE))
        for spread, count in self.most.items():
            limits = [index.number(_MOST_BLOCKS_ALONG)] * bool(spread.axis)
            limits += [index.maximum(room, index.ONE)] if room else []
            if limits and (step := index.minimum(*limits)).lo < count.hi:
                position = grid.positions[spread]
                self._firsts[spread] = first = Variable(f"first_{position.name}", INDEX, (0, position.hi))
                self._steps[first], self.most[spread] = step, index.minimum(count, step)
            room = room and index.div(room, self.most[spread])

    def sizes(self) -> list[Node]:
        """Of one launch."""
        return [
            index.minimum(index.sub(self._grid.sizes[spread], first), self._steps[first])
            if (first := self._firsts.get(spread))
            else self._grid.sizes[spread]
            for spread in BLOCKS
        ]

    def rank(self) -> Node:
        """Of this block among those of its launch."""
        rank = index.ZERO
        for spread in BLOCKS[::-1]:
            own = index.sub(self._grid.position(spread), self._firsts.get(spread, index.ZERO))
            rank = index.add(index.mul(rank, self.most[spread]), own)
        return rank

    def positions(self, dialect: Dialect) -> Body:
        """How a kernel starts."""
        body: Body = []
        for spread, position in self._grid.positions.items():
            text = dialect.positions[spread.level].format(axis=AXES[spread.axis or 0], number=spread.axis)
            value = build.cast(INDEX, build.intrinsic(f"(int32_t){text}", I32))
            body.append(Let(position, index.add(value, self._firsts.get(spread, index.ZERO))))
        return body

    def around(self, launch: Stmt) -> Body:
        for spread in BLOCKS:
            if first := self._firsts.get(spread):
                step, last = self._steps[first], index.shifted(self._grid.sizes[spread], -1)
                if step.is_const:
                    launch = For(first, index.ZERO, last, [launch], step=step.value)
                else:
                    batch = Variable("batch", INDEX, (0, first.hi))
                    launch = For(
                        batch, index.ZERO, index.div(last, step), [Let(first, index.mul(batch, step)), launch]
                    )
        return [launch]
