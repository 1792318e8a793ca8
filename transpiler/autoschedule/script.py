"""Writes a plan as Python."""

from ..lower.graph import Producer, Source
from ..program.function import Function
from ..program.parameter import BufferParameter
from .plan import Func, Group, Place, Stage, extent, points
from .survey import Survey
from .words import Loops, Words

_WIDTH = 110
_MOST_UNROLLED_TERMS = 4


class Script:
    def __init__(self, survey: Survey, funcs: list[Func]) -> None:
        self._words, self._lines = Words(survey), list[str]()
        # For each group, the Func whose loops it has, the loop for rows or blocks, and that for strips.
        self._levels: dict[Group, tuple[str, str, str]] = {}
        for func in funcs[::-1]:
            if func.place not in (Place.INLINE, Place.KEPT):
                self._func(func)
        self.text = "\n".join([*self._words.definitions(), *[""] * bool(self._lines), *self._lines, ""])

    def _write(self, subject: str, calls: list[str]) -> None:
        line = subject
        for call in calls:
            if len(f"{line}.{call}") > _WIDTH and line != subject:
                self._lines.append(line)
                line = subject
            line += f".{call}"
        self._lines += [line] * bool(calls)

    def _placement(self, func: Func) -> list[str]:
        function, along = func.producer.function, func.lane_dimension
        calls = []
        if func.host:
            host, inner, outer = self._levels[func.host]
            if func.place is Place.ROW and func.slides:
                calls.append(f"store_at({host}, {outer})" if outer else "store_root()")
            calls.append(f"compute_at({host}, {outer if func.place is Place.STRIP else inner})")
        elif not func.producer.buffers and function.schedule.compute.level.is_inline:
            calls.append("compute_root()")
        is_ours = (
            function.schedule.storage_order == [*range(func.producer.rank)] and not func.producer.buffers
        )
        if along and is_ours and all(stage.is_free and stage.lanes > 1 for stage in func.stages):
            names = [*self._words.variables(function, 0).values()]
            calls.append(f"reorder_storage({', '.join([names[along], *names[:along]])})")
        return calls

    def _func(self, func: Func) -> None:
        placement = self._placement(func)
        if not placement and not any(stage.is_free for stage in func.stages):
            return
        word = self._words.of(func.producer.function)
        for stage in func.stages:
            if stage.is_free:
                loops = Loops(self._words, stage)
                loops.calls += placement if loops.subject == word else []
                placement = [] if loops.subject == word else placement
                self._stage(stage, loops)
        self._write(word, placement)

    def _stage(self, stage: Stage, loops: Loops) -> None:
        func, group = stage.func, stage.group if stage.group and stage.group.anchor is stage else None
        if func.place is Place.BLOCK and func.host and func.host.block:
            self._in_block(stage, loops, func.host)
        elif group and (group.is_factored or (stage.factors_lanes and len(func.producer.dtypes) > 1)):
            self._factored(stage, loops, group)
            return
        elif group:
            self._anchor(stage, loops, group)
        else:
            loops.arrange(self._innermost(stage, loops), [])
            self._mark(stage, loops)
        self._write(loops.subject, loops.calls)
        if group and group.block:
            self._turned(group)

    @staticmethod
    def _innermost(stage: Stage, loops: Loops) -> list[str]:
        """A short reduction runs inside the lanes, in registers. A scan or a long one sweeps along rows."""
        body, channels = stage.body, [loops.name[v] for v in stage.channels]
        if stage.lane is None or stage.lane in body.reductions:
            return [*channels, *loops.reductions]
        moves = any(not x.free.isdisjoint(body.reductions) for write in body.writes for x in write.site)
        sweeps = stage.lanes > 1 and (moves or points(stage.box[r] for r in body.reductions) > 64)
        lane = loops.name[stage.lane]
        return [*channels, *([lane, *loops.reductions] if sweeps else [*loops.reductions, lane])]

    def _mark(self, stage: Stage, loops: Loops) -> None:
        """Unrolls the channels, and vectorises."""
        func, function = stage.func, stage.func.producer.function
        guesses = [v for v in stage.channels if v not in stage.fixed]
        if stage.lane and stage.lanes > 1 and not (stage.factors_lanes and len(func.producer.dtypes) > 1):
            loops.calls += ["atomic()"] * stage.factors_lanes
            loops.call("vectorize", loops.name[stage.lane], stage.lanes)
        for channel in sorted(stage.channels, key=guesses.__contains__):
            d, count = next(d for d, v in stage.body.pure.items() if v is channel), extent(stage.box[channel])
            if channel in guesses:
                dim = f"{self._words.of(function)}.output_buffers()[0].dim({d})"
                usual = f"({dim}.min() == 0) & ({dim}.extent() == {count})"
                loops.calls.append(f"specialize({usual}).unroll({loops.name[channel]}, {count})")
            else:
                loops.call(
                    "unroll", loops.name[channel], *[count] * (function.schedule.dims[d].extent is None)
                )

    def _anchor(self, stage: Stage, loops: Loops, group: Group) -> None:
        new, block, word = self._words.new, group.block, self._words.of(stage.func.producer.function)
        row, lane = (loops.name[v] if v else "" for v in (group.row, stage.lane))
        inner, outer, level = self._innermost(stage, loops), [row] * bool(row), row
        if row in loops.reductions:
            outer = []
        count = extent(stage.box[group.row]) if group.row else 0
        is_split = group.is_parallel and bool(row) and (not group.tile or count >= 2 * group.strip > 2)
        strip = group.strip
        if block and block.second is group.row:
            strip = (
                -(
                    -max(strip, 64 if block.turned and not group.members else 48 * (not block.turned))
                    // block.rows
                )
                * block.rows
            )
        tile = group.tile or (64 if block and block.turned and not group.members else 0)
        if tile:
            loops.split(lane, new("tile"), lane, tile)
            outer.append(new("tile"))
        if is_split:
            loops.split(row, new("strip"), row, strip)
            outer.append(new("strip"))
        if block:
            second, columns, rows = loops.name[block.second], new("xi"), new("yi")
            loops.split(lane, lane, columns, block.columns)
            loops.split(second, second, rows, block.rows)
            terms = self._unrolled_terms(stage, loops)
            # A panel of rows shares the values that its lanes load, while those are in cache.
            is_panel = block.second is group.row and is_split and not block.turned
            inner = [
                *terms,
                columns,
                rows,
                *loops.reductions[len(terms) :],
                *([second, lane] if is_panel else [lane, second]),
            ]
            outer, level = [loop for loop in outer if loop not in inner], inner[-2]
        elif group.unrolled_rows > 1:
            loops.split(row, row, new("yi"), group.unrolled_rows)
            inner = [*inner, new("yi")]
        loops.arrange(inner, outer)
        if group.is_parallel:
            loops.call("parallel", outer[-1])
        if block:
            self._mark_block(loops, terms, columns, [rows], block.lanes, block.columns)
        else:
            loops.calls += [f"unroll({new('yi')})"] if group.unrolled_rows > 1 else []
            self._mark(stage, loops)
        self._levels[group] = word, level, new("tile") if group.tile else new("strip") if is_split else ""

    @staticmethod
    def _unrolled_terms(stage: Stage, loops: Loops) -> list[str]:
        """A few terms that lie side by side may be one dot product."""
        first = next(iter(stage.body.reductions), None)
        is_short = (
            first in stage.fixed and first is not None and extent(stage.box[first]) <= _MOST_UNROLLED_TERMS
        )
        return loops.reductions[:1] if is_short else []

    @staticmethod
    def _mark_block(
        loops: Loops, terms: list[str], columns: str, rows: list[str], lanes: int, count: int
    ) -> None:
        loops.call("vectorize", columns, *[lanes] * (count > lanes))
        for loop in (*terms, *[columns] * (count > lanes), *rows):
            loops.call("unroll", loop)

    def _in_block(self, stage: Stage, loops: Loops, group: Group) -> None:
        block = group.block
        assert block is not None
        columns, rows = (loops.name[stage.body.pure[d]] for d in block.dimensions)
        terms = self._unrolled_terms(stage, loops)
        loops.arrange([*terms, columns, rows, *loops.reductions[len(terms) :]], [])
        self._mark_block(loops, terms, columns, [rows], block.lanes, block.columns)

    def _turned(self, group: Group) -> None:
        host, level, _ = self._levels[group]
        for source, reader in group.block.turned if group.block else ():
            word, block = self._words.of(_declared(source)), self._words.fresh(f"{source.name}_block")
            across, along = self._words.fresh("across"), self._words.fresh("along")
            self._lines += [
                f"{block} = {word}.in_({self._words.of(reader.function)}).compute_at({host}, {level})",
                f"{across}, {along} = {block}.args(){'[:2]' * (source.rank > 2)}",
                f"{block}.reorder_storage({along}, {across}).vectorize({across}).unroll({along})",
            ]

    def _factored(self, stage: Stage, loops: Loops, group: Group) -> None:
        """Each band of the reduction, and each lane of a tuple's, gets partial results of its own."""
        words, func = self._words, stage.func
        whole = word = words.of(func.producer.function)
        row, band = loops.name[group.row] if group.row else "", ""
        lane = loops.name[stage.lane] if stage.lane else ""
        if func.stages[0].lanes > 1 and func.lane_dimension is not None:
            along = [*words.variables(func.producer.function, 0).values()][func.lane_dimension]
            spread = [f"vectorize({along}, {func.stages[0].lanes})"]
        else:
            spread = []
        subject, inner = loops.subject, self._innermost(stage, loops)
        if group.is_factored:
            word, band, bands = words.fresh(f"{whole}_bands"), words.new("band"), words.new("bands", "RVar")
            self._lines.append(
                f"{word} = {subject}.split({row}, {bands}, {row}, {group.strip}).rfactor({bands}, {band})"
            )
            self._write(subject, spread)
            self._write(word, ["compute_root()", *spread, *[f"parallel({band})"] * bool(spread)])
            loops.order.insert(len(loops.reductions), band)
            subject = f"{word}.update()"
            loops.arrange(inner, [band])
            loops.call("parallel", band)
        if stage.factors_lanes and len(func.producer.dtypes) > 1:
            each, column, slot = words.fresh(f"{whole}_lanes"), words.new("column", "RVar"), words.new("lane")
            self._lines.append(
                f"{each} = {subject}.split({lane}, {lane}, {column}, {stage.lanes}).rfactor({column}, {slot})"
            )
            self._write(subject, [f"parallel({band})"] * bool(band))
            self._write(
                each, [f"compute_at({word}, {band})" if band else "compute_root()", f"vectorize({slot})"]
            )
            word, subject, band = each, f"{each}.update()", ""
            loops.calls = [f"vectorize({slot})"]
        else:
            self._mark(stage, loops)
        self._write(subject, loops.calls)
        self._levels[group] = word, row, band


def _declared(source: Source) -> Function | BufferParameter:
    return source.function if isinstance(source, Producer) else source.parameter
