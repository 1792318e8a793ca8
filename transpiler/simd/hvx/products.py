"""Sums of widening products on HVX: as few multiplies as will do, each adding to the one before."""

from typing import NamedTuple

from ...ir import build, index, op
from ...ir.node import Node
from ...ir.ranges import uncast
from ...ir.types import I8, I16, U8, DType
from ..isa import Split, Weighted
from ..products import loaded_together
from ..shuffles import is_run
from ..sums import are_neighbours
from .registers import call, halves, letters, packed, paired, size_letter
lazy from ..select import Registers, Selector


class _Step(NamedTuple):
    """An instruction without its accumulator, and its operands for each register of narrow lanes."""

    result: str
    verb: str
    operands: str
    args: list[list[Node]]


class _Planner:
    def __init__(self, select: Selector, wide: DType) -> None:
        self._select, self._wide = select, size_letter(wide)
        self.narrow = U8 if wide.bits == 16 else I16  # what the instructions with byte weights take

    def has_byte_weight(self, term: Weighted) -> bool:
        return term[0].fits(self.narrow) and term[1].fits(I8) and not self._select.varies(term[1])

    def _across(self, verb: str, a: Node, b: Node, weights: list[Node]) -> _Step:
        pairs = zip(self._select(a), self._select(b), strict=True)
        args = [[paired(*pair), packed(weights, 8)] for pair in pairs]
        return _Step(self._wide, verb, f"W{letters(self.narrow)}Rb", args)

    def triple(self, terms: list[Weighted]) -> _Step | None:
        """Three neighbours in memory, of which the middle one need not be loaded. The last may be left."""
        if not all(is_run(held, 1) for held in self._select.layout(self.narrow)):
            return None
        for a, b, c in zip(terms, terms[1:], terms[2:], strict=False):
            x, y, z = (uncast(value) for value, _ in (a, b, c))
            found = self._select.window(x)
            is_dense = (
                found is not None and found[1][1] - found[1][0] == 1 and x.type.bits == self.narrow.bits
            )
            if is_dense and are_neighbours(x, y) and are_neighbours(y, z):
                takes_last = c[1].equals(1)
                for term in (a, b, c)[: 2 + takes_last]:
                    terms.remove(term)
                return self._across("vtmpy" if takes_last else "vdmpy", a[0], c[0], [a[1], b[1]])
        return None

    def pair(self, a: Weighted, b: Weighted) -> _Step:
        return self._across("vmpa", a[0], b[0], [a[1], b[1]])

    def plain_pair(self, a: Node, b: Node) -> _Step:
        t, args = letters(a.type), [[*pair] for pair in zip(self._select(a), self._select(b), strict=True)]
        return _Step(self._wide, "vadd", f"V{t}V{t}", args)

    def single(self, value: Node, weight: Node) -> _Step | None:
        select, unsigned, signed = self._select, value.type.unsigned, value.type.as_signed
        # The signs that an instruction may mix: an unsigned byte by a signed one, or the reverse for halves.
        mixed = (unsigned, signed) if unsigned is U8 else (signed, unsigned)
        options = [(unsigned, unsigned), (signed, signed), mixed]
        for x, y in ((value, weight), (weight, value)):
            for first, second in options:
                if x.fits(first) and y.fits(second):
                    # By a scalar there is no form for signed bytes, and that for halves saturates its sum.
                    by_scalar = not select.varies(y) and not first.signed
                    factors = [packed([y], second.bits)] * len(select(x)) if by_scalar else select(y)
                    operands = f"V{letters(first)}{'R' if by_scalar else 'V'}{letters(second)}"
                    result = "u" * (first is second is unsigned) + self._wide
                    return _Step(
                        result, "vmpy", operands, [[*pair] for pair in zip(select(x), factors, strict=True)]
                    )
        return None


def _dealt(select: Selector, start: Node, terms: list[Weighted]) -> tuple[Registers, list[Weighted]]:
    planner, steps, rest = _Planner(select, start.type), list[_Step](), list[Weighted]()
    light = [term for term in terms if planner.has_byte_weight(term)]
    others = [term for term in terms if not planner.has_byte_weight(term)]
    while step := planner.triple(light):
        steps.append(step)
    light.sort(key=lambda term: not term[1].equals(1))
    for a, b in zip(light[::2], light[1::2], strict=False):
        is_plain = a[1].equals(1) and b[1].equals(1) and a[0].type is b[0].type is not I8
        steps.append(planner.plain_pair(a[0], b[0]) if is_plain else planner.pair(a, b))
    for term in light[len(light) // 2 * 2 :] + others:
        if step := planner.single(*term):
            steps.append(step)
        else:
            rest.append(term)
    registers = select(start)
    totals = None if start.equals(0) else [*map(paired, registers[::2], registers[1::2], strict=True)]
    for result, verb, operands, args in steps:
        if totals is None:
            totals = [call(f"W{result}_{verb}_{operands}", *each) for each in args]
        else:
            name = f"W{result}_{verb}acc_W{result}{operands}"
            totals = [call(name, total, *each) for total, each in zip(totals, args, strict=True)]
    return [half for total in totals for half in halves(total)] if totals else registers, rest


def _with_idle_neighbour(select: Selector, term: Weighted) -> list[Weighted]:
    load, idle = uncast(term[0]), build.const(I8, 0)
    place = select.window(load) if load.op == op.LOAD else None
    if place is None or not is_run(place[1], 2) or place[1][0] == place[0].least:
        return []
    return [(build.load(load.args[0], index.shifted(load.args[1], -1), load.type), idle), term]


def _in_order(select: Selector, start: Node, terms: list[Weighted]) -> tuple[Registers, list[Weighted]]:
    """Where a lane's two values lie side by side, as in halving an image, one instruction takes both."""
    planner, wide, totals = _Planner(select, start.type), size_letter(start.type), select(start)
    rest, pending = list[Weighted](), list(terms)
    is_started = not start.equals(0)
    while pending:
        two = pending[:2]
        is_pair = len(two) == 2 and all(map(planner.has_byte_weight, two))
        is_pair = is_pair and are_neighbours(uncast(two[0][0]), uncast(two[1][0]))
        values = [build.cast(planner.narrow, value) for value, _ in two]
        loaded = loaded_together(select, values, start.type) if is_pair else None
        if loaded is None:
            # A value may share an instruction with its neighbour in memory, which then weighs nothing.
            two = _with_idle_neighbour(select, pending[0]) if planner.has_byte_weight(pending[0]) else []
            values = [build.cast(planner.narrow, value) for value, _ in two]
            loaded = loaded_together(select, values, start.type) if two else None
        if loaded is None:
            rest.append(pending.pop(0))
            continue
        weights, operands = packed([weight for _, weight in two], 8), f"V{letters(planner.narrow)}Rb"
        totals = [
            call(f"V{wide}_vdmpyacc_V{wide}{operands}", total, each, weights)
            if is_started
            else call(f"V{wide}_vdmpy_{operands}", each, weights)
            for total, each in zip(totals, loaded, strict=True)
        ]
        is_started, pending = True, [term for term in pending if not any(term is own for own in two)]
    return totals, rest


def weighted_sum(select: Selector, start: Node, terms: list[Weighted]) -> tuple[Registers, list[Weighted]]:
    """Gives the sum, and the terms that it has left out."""
    is_dealt = select.arrangement.split(start.type.bits // 2) is Split.EVEN_ODD
    return (_dealt if is_dealt else _in_order)(select, start, terms)
