"""Loads at computed places: from a table in registers, plane by plane, or from a short span."""

from itertools import batched

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Assign, Body, For, If, Let, Partition, base_pointer
from ..ir.term import Term
from ..ir.traverse import postorder
from ..ir.types import I32, INDEX, U8, U16, U32
from .addresses import GATHER, PLANE_LOAD, TABLE_LOAD, WORD_GATHER
from .isa import Narrowing, Split, Window
from .lane_loops import LaneLoop
from .report import scattered
lazy from .select import Registers, Selector


def _is_pixel(node: Node) -> bool:
    layout = base_pointer(node.args[0]).source if node.op == op.LOAD else None
    return layout is not None and len(layout.strides) > 1 and node.type.bits <= 16


def _go_together(a: Node, b: Node) -> bool:
    # Only an instruction reads 64-bit words, and any other member could send the group to a loop.
    return a.op == b.op and a.args[-1] is b.args[-1] and (a.type.bits == 64) == (b.type.bits == 64)


class Gathers:
    """Loads that share their lanes' positions are done together. `pending` are the statement's."""

    def __init__(self, selector: Selector, pending: list[Node]) -> None:
        self._select, self._isa = selector, selector.isa
        self._pending = pending
        self._done: dict[Node, Registers] = {}

    def __call__(self, node: Node) -> Registers:
        if node.op == TABLE_LOAD:
            return self._from_table(node)
        if node not in self._done:
            group = [n for n in self._pending if _go_together(n, node) and n not in self._done]
            way = {PLANE_LOAD: self._from_planes, GATHER: self._gather, WORD_GATHER: self._scattered}[node.op]
            way(list(dict.fromkeys([node, *group])))
        return self._done[node]

    def _from_table(self, node: Node) -> Registers:
        select, element, length = self._select, node.type, node.value
        pointer, start, position = node.args
        bits = select.register_bits(element)
        if self._isa.widens_look_ups and element.bits > 8 and length <= U8.hi + 1:
            return self._from_halves(node)
        permute = self._isa.permute(element, bits, length)
        if permute is None:
            return select.by_lane(
                build.load(pointer, index.add(start, build.cast(INDEX, position)), element), 0
            )
        window, bits = Window(pointer, start, element, 0, length - 1), permute.table_bits or bits
        count, pieces = bits // element.bits, []
        for first in range(0, length, permute.length):
            if permute.table_bits:
                offsets = [*range(first, min(first + permute.length, length))]
            else:
                offsets = [
                    min(first + i % permute.length, length - 1) for i in range(max(permute.length, count))
                ]
            pieces.append(
                [self._isa.load(window, offsets[i : i + count], bits) for i in range(0, len(offsets), count)]
            )
        lanes, where = element.unsigned, Term(position)
        low = (
            where.to(lanes)
            if permute.ignores_high_bits or length <= permute.length
            else where.to(lanes) & permute.length - 1
        )
        name = base_pointer(pointer).name
        options: list[Node] = [
            select.bind(
                element,
                [
                    permute.emit([part.called(f"{name}_table") for part in piece if part], at)
                    for at in select(low.node)
                ],
            )
            for piece in pieces
        ]
        # Each further bit of the position halves the candidates.
        bit = permute.length
        if length > lanes.hi + 1:
            where, bit = where >> bit.bit_length() - 1, 1
        while len(options) > 1:
            is_clear = (where.to(lanes) & bit).eq(0).node
            options = [
                build.select(is_clear, options[i], options[min(i + 1, len(options) - 1)])
                for i in range(0, len(options), 2)
            ]
            bit *= 2
        return select(options[0])

    def _from_halves(self, node: Node) -> Registers:
        """A table of words is taken as two: their low halves, and their high halves."""
        select, isa, element, length = self._select, self._isa, node.type, node.value
        window, count = (
            Window(node.args[0], node.args[1], element, 0, length - 1),
            isa.most_bits // element.bits,
        )
        loads = (
            isa.load(window, range(i, min(i + count, length)), isa.most_bits) for i in range(0, length, count)
        )
        tables = [[load.called(f"{base_pointer(node.args[0]).name}_table") for load in loads if load]]
        if element.bits == 32:
            highs = [isa.shift(op.SHR, U32, words, build.const(U32, 16)) or words for words in tables[0]]
            tables = [
                [
                    isa.narrow(pair, U32, U16, Split.HALVES, Narrowing.WRAP)
                    for pair in batched(words, 2, strict=False)
                ]
                for words in (tables[0], highs)
            ]
        positions, split = select(build.cast(U8, node.args[2])), select.arrangement.split(8)
        found = [
            [half for at in positions for half in isa.look_up_halves(t, length, at, split)] for t in tables
        ]
        low, *high = (Term(select.bind(U16, registers)).to(element) for registers in found)
        return select((low | high[0] << 16 if high else low).node)

    def _results(self, group: list[Node]) -> dict[Node, list[Variable]]:
        select, results = self._select, {}
        for node in group:
            pointer = node.args[0] if node.op == GATHER else node.args[0].args[0]
            zeros = select(build.const(node.type, 0))
            results[node] = [Variable(f"{base_pointer(pointer).name}_value", zero.type) for zero in zeros]
            select.statements += [
                Let(v, zero, mutable=True) for v, zero in zip(results[node], zeros, strict=True)
            ]
            self._done[node] = [*results[node]]
        return results

    def _from_planes(self, group: list[Node]) -> None:
        select, key, plane = self._select, group[0].args[1], group[0].value
        keys = select(key)
        ends = [
            build.cast(INDEX, self._isa.fold_lanes(name, keys)).called(f"{word}_plane")
            for name, word in ((op.MIN, "first"), (op.MAX, "last"))
        ]
        results = self._results(group)
        is_wanted = build.eq(select.bind(I32, keys), build.cast(I32, plane))
        with select.nested() as body:
            for node, variables in results.items():
                chosen = select(build.select(is_wanted, node.args[0], select.bind(node.type, [*variables])))
                body += map(select.assign, variables, chosen, strict=True)
        select.statements.append(For(plane, ends[0], ends[1], body, guarded=True, partition=Partition.Never))

    def _gather(self, group: list[Node]) -> None:
        select, lanes = self._select, group[0].args[2]
        offsets = select(lanes)
        spans = [self._isa.gather_nearby(node.value, select.register_bits(I32)) for node in group]
        if (
            None in spans
            or self._crosses_rows(lanes)
            or self._follows_pixels(lanes)
            or any(base_pointer(n.args[0]).source.is_sparse for n in group)
        ):
            self._scattered(group)
            return
        # In resampling a vector's lanes lie close together, and in order.
        results, length = self._results(group), min(span.length for span in spans if span)
        firsts = [self._isa.first_lane(register) for register in offsets]
        bits = select.register_bits(I32)
        subtract = self._isa.operation(op.SUB, I32, bits)
        assert subtract is not None
        near = [
            subtract(r, self._isa.broadcast(first, bits)).called("distance")
            for r, first in zip(offsets, firsts, strict=True)
        ]
        is_far = build.lt(build.const(U32, length - 1), select.bind(U32, near))
        tests = [build.logical_not(self._isa.any_lane(mask, 32)) for mask in select(is_far, 32)]
        firsts = [build.cast(INDEX, first.called("first_lane")) for first in firsts]
        fast: Body = []
        limits = []
        for node, span in zip(group, spans, strict=True):
            assert span is not None
            pointer, scalar = node.args[:2]
            limits.append(
                index.combine(((base_pointer(pointer).source.offsets()[1], 1), (scalar, -1)), 1 - span.length)
            )
            for variable, first, distance in zip(results[node], firsts, near, strict=True):
                window = Window(pointer, index.add(scalar, first), node.value, 0, span.length - 1)
                fast.append(Assign(variable, span.emit(window, distance)))
        tests += [build.le(first, index.minimum(*limits).called("last_start")) for first in firsts]
        with select.nested() as slow:
            for node, registers in zip(group, self._by_lane(group, lanes), strict=True):
                slow += map(select.assign, results[node], registers, strict=True)
        select.statements.append(If(build.all_of(tests), fast, slow))

    def _crosses_rows(self, lanes: Node) -> bool:
        """Whether a term is scaled by a stride, as in a warp, which puts the lanes far apart."""
        if lanes.op in (op.ADD, op.SUB, op.ASSUME):
            return any(map(self._crosses_rows, lanes.args))
        return lanes.op == op.MUL and any(not a.is_const and not self._select.varies(a) for a in lanes.args)

    def _follows_pixels(self, lanes: Node) -> bool:
        """Whether only an image's values move it, as in a look-up, where a row of positions would not."""
        others = postorder([lanes], lambda node: self._select.varies(node) and not _is_pixel(node))
        return not any(isinstance(node, Variable) for node in others)

    def _scattered(self, group: list[Node]) -> None:
        self._done |= dict(zip(group, self._by_lane(group, group[0].args[2]), strict=True))

    def _by_lane(self, group: list[Node], lanes: Node) -> list[Registers]:
        # An instruction's operands do not show what it reads, so nothing may write that.
        if all(base_pointer(node.args[0]).source.read_only for node in group):
            found = [self._by_instruction(node) for node in group]
            if not any(None in registers for registers in found):
                return [[r for r in registers if r] for registers in found]
        loop = LaneLoop(self._select, *(scattered("reading", node.args[0]) for node in group))
        offset = build.cast(INDEX, loop.spilled(lanes))
        loads = [self._scalar(node, offset) for node in group]
        widened = [x if x.type.bits == 32 else build.cast(U32, build.cast(x.type.unsigned, x)) for x in loads]
        return loop.collect(widened, [base_pointer(node.args[0]).name for node in group])

    def _by_instruction(self, node: Node) -> list[Node | None]:
        start, scale = build.address(*node.args[:2]), base_pointer(node.args[0]).source.element.bytes
        offsets = self._select(build.cast(I32.with_bits(node.type.bits), node.args[2]))
        return [self._isa.gather(start, register, scale, node.value) for register in offsets]

    def _scalar(self, node: Node, offset: Node) -> Node:
        pointer, scalar = node.args[:2]
        if node.op == WORD_GATHER:
            return self._isa.load_dword(build.address(pointer, scalar), offset)
        return build.load(pointer, index.add(scalar, offset), node.value)
