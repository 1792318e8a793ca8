"""Writes a GPU's plan as Python."""

from .gpu_planner import GpuPlanner, free_reductions
from .plan import FEW, Func, Group, Place, Stage, extent, points
from .script import Script
from .survey import Survey
from .words import Loops

_BUSY_BLOCKS = 256


class GpuScript(Script):
    def __init__(self, survey: Survey, planner: GpuPlanner) -> None:
        self._shapes = planner.shapes
        super().__init__(survey, planner.funcs)

    def _stage(self, stage: Stage, loops: Loops) -> None:
        func, group = stage.func, stage.group
        if func.place is Place.BLOCK and func.host and func.host.block:
            columns, rows = (loops.name[stage.body.pure[d]] for d in func.host.block.dimensions)
            loops.arrange([columns, rows, *loops.reductions], [])
            loops.calls += [f"vectorize({columns})", f"unroll({rows})"]
        elif func.place is Place.STRIP:
            self._shared(stage, loops, func)
        elif group and group.is_factored:
            self._partial_results(stage, loops, group)
            return
        elif group and stage in self._shapes.atomic:
            self._scatter(loops, group)
        elif group and stage.lane:
            self._tiled(stage, loops, group)
        elif group:
            loops.call("gpu_single_thread")
        self._write(loops.subject, loops.calls)

    def _inner(self, loops: Loops, old: str, role: str, factor: int) -> str:
        """Splits off a loop. The outer one keeps the name."""
        inner = self._words.new(
            role if old in loops.pure else f"r{role}", "Var" if old in loops.pure else "RVar"
        )
        loops.split(old, old, inner, factor)
        return inner

    def _tiled(self, stage: Stage, loops: Loops, group: Group) -> None:
        assert stage.lane is not None
        lane, row, block = loops.name[stage.lane], loops.name[group.row] if group.row else "", group.block
        channels = [loops.name[v] for v in stage.channels]
        vector = [self._inner(loops, lane, "lane", stage.lanes)] if stage.lanes > 1 else []
        rows = [self._inner(loops, row, "row", block.rows)] if block else []
        threads = [self._inner(loops, lane, "thread_x", group.tile)]
        threads += [self._inner(loops, row, "thread_y", group.strip)] if row else []
        free = [*stage.body.pure.values(), *free_reductions(stage)]
        others = [v for v in free if v not in (stage.lane, group.row, *stage.channels)]
        # A few values before the lanes are channels, which one thread does. The longest other gets blocks.
        outside = [v for v in others if free.index(v) > free.index(stage.lane) or extent(stage.box[v]) > FEW]
        outside.sort(key=lambda v: -extent(stage.box[v]))
        blocks = [lane, *[row] * bool(row)]
        blocks += [loops.name[v] for v in outside[: 3 - len(blocks)]]
        loops.arrange([*channels, *vector, *rows], [*threads, *blocks])
        loops.calls += [f"vectorize({loop})" for loop in vector] + [f"unroll({loop})" for loop in rows]
        for channel in stage.channels:
            loops.call("unroll", loops.name[channel], extent(stage.box[channel]))
        loops.call("gpu_blocks", *blocks)
        loops.call("gpu_threads", *threads)
        self._levels[group] = self._words.of(stage.func.producer.function), threads[0], lane

    def _shared(self, stage: Stage, loops: Loops, func: Func) -> None:
        share = self._shapes.shares[func]
        lane, row = (loops.name[stage.body.pure[d]] if d is not None else "" for d in (share.lane, share.row))
        vector = [self._inner(loops, lane, "lane", share.columns)] if share.columns > 1 else []
        if share.rows > 1:
            self._inner(loops, row, "row", share.rows)
        threads = [loop for loop in (lane, row) if loop]
        loops.arrange(vector, threads)
        loops.calls += [f"vectorize({loop})" for loop in vector if share.columns <= 16]
        loops.calls += [f"gpu_threads({', '.join(threads)})"] * bool(threads)

    def _scatter(self, loops: Loops, group: Group) -> None:
        loops.call("atomic")
        blocks, thread = loops.reductions[:3], self._inner(loops, loops.reductions[0], "thread_x", group.tile)
        loops.arrange([], [thread, *blocks])
        loops.call("gpu_blocks", *blocks)
        loops.call("gpu_threads", thread)

    def _partial_results(self, stage: Stage, loops: Loops, group: Group) -> None:
        """A block reduces each band: its threads take a column each, and then one of them the columns."""
        words, whole = self._words, self._words.of(stage.func.producer.function)
        first, last, pure = loops.reductions[0], loops.reductions[-1], loops.pure
        column, bands = words.new("column", "RVar"), words.new("bands", "RVar")
        thread, band = words.new("thread"), words.new("band")
        count = max(_BUSY_BLOCKS // max(points(stage.box[v] for v in stage.body.pure.values()), 1), 1)
        height = -(-extent(stage.box[[*stage.body.reductions][-1]]) // count)
        height = -(-height // group.tile) * group.tile if first == last else height
        each, columns = words.fresh(f"{whole}_bands"), words.fresh(f"{whole}_columns")
        blocks = f"gpu_blocks({', '.join([*pure, band][-3:])})"
        self._lines += [
            f"{each} = {loops.subject}.split({last}, {bands}, {last}, {max(height, 1)})"
            f".rfactor({bands}, {band})",
            f"{columns} = {each}.update().split({first}, {first}, {column}, {group.tile})"
            f".rfactor({column}, {thread})",
        ]
        self._write(loops.subject, [f"gpu_blocks({', '.join(pure[-3:])})" if pure else "gpu_single_thread()"])
        self._write(each, ["compute_root()", f"gpu_blocks({band})"])
        self._write(f"{each}.update()", [f"reorder({', '.join([column, *pure, band])})", blocks])
        self._write(columns, [f"compute_at({each}, {[*pure, band][0]})", f"gpu_threads({thread})"])
        order = ", ".join([*loops.reductions, thread])
        self._write(f"{columns}.update()", [f"reorder({order})", f"gpu_threads({thread})"])
