"""Computes only a stencil's last column. The others are its lanes, slid along from the vector before."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from ..ir import build, op
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable, make
from ..ir.stmt import Assign, Body, Comment, Let, Stmt, Store, declared_by, written_by
from ..ir.traverse import Rewriter, find, postorder
from ..ir.types import DType
from ..lower.naming import describe
from .columns import Places, regrouped
from .isa import SLIDE, InstructionSet, Pick, Unvectorizable
from .lanes import holding
lazy from .select import Registers, Selector

_MOST_CARRIED = 12


class Sliding(NamedTuple):
    """`body` serves for vectors that follow one another, once `start` has run for the first of them."""

    start: Body
    body: Body


def _lanes(node: Node) -> DType:
    return holding(node) if node.type.is_integer else node.type


def _repeated(roots: list[Node], places: Places, isa: InstructionSet) -> list[dict[int, Node]]:
    """The largest expressions that are wanted at several columns, outermost first."""
    chosen: list[dict[int, Node]] = []
    seen: set[Node] = set()
    while len(chosen) < _MOST_CARRIED:
        computed = [arg for columns in chosen for arg in columns[max(columns)].args]
        shapes: dict[int, dict[int, Node]] = {}
        for node in postorder([*roots, *computed], lambda n: places.moves(n) and n not in seen):
            is_value = (node.type.is_integer or node.type.is_float) and node.op != op.LOAD
            if is_value and (place := places(node)) and isa.has_lanes(_lanes(node)):
                shapes.setdefault(place.shape, {})[place.column] = node
        several = [columns for columns in shapes.values() if len(columns) > 1]
        several.sort(key=lambda columns: -columns[max(columns)].depth)
        columns = next((each for each in several if _is_costly(each[max(each)], places)), None)
        if columns is None:
            break
        chosen.append(columns)
        seen.update(columns.values())
    return chosen


def _is_costly(node: Node, places: Places) -> bool:
    return sum(map(places.moves, find([node], op.LOAD))) > 1


def sliding(body: Body, x: Variable, isa: InstructionSet, only_regroups: bool) -> Sliding | None:
    if not all(type(stmt) in (Store, Comment) for stmt in body):
        return None
    places = Places(x, declared_by(body) | written_by(body) | {WORLD})
    values = regrouped([stmt.value for stmt in body if isinstance(stmt, Store)], places)
    start, ahead, carry = list[Stmt](), list[Stmt](), list[Stmt]()
    slid: dict[Node, Node] = {}
    for columns in [] if only_regroups else _repeated([*values.values()], places, isa)[::-1]:
        last, node = max(columns), columns[max(columns)]
        lanes, name = _lanes(node), describe(node)
        bounds = (node.lo, node.hi) if lanes.is_integer else None
        now, before = Variable(name, lanes, bounds), Variable(f"{name}_before", lanes, bounds)
        first = build.cast(lanes, columns[min(columns)])
        start.append(Let(before, make(SLIDE, lanes, (first, first), min(columns) - last), mutable=True))
        ahead.append(Let(now, build.cast(lanes, Rewriter(replacements=slid)(node))))
        carry.append(Assign(before, now))
        for column, wanted in columns.items():
            value = now if column == last else make(SLIDE, lanes, (before, now), last - column)
            slid[wanted] = build.cast(node.type, build.assume(value, *bounds) if bounds else value)
    use_slid = Rewriter(replacements=slid)
    stores = [replace(s, value=use_slid(values[s.value])) if isinstance(s, Store) else s for s in body]
    is_new = start or (only_regroups and any(old is not new for old, new in values.items()))
    return Sliding(start, [*ahead, *stores, *carry]) if is_new else None


def _window(picks: Sequence[Pick]) -> tuple[int, int, int]:
    """The two sources of which these are the last slots and the first, and how many are left out."""
    (low, skipped), (high, _) = picks[0], picks[-1]
    if [*picks] != [(each, slot) for each in (low, high) for slot in range(len(picks))][skipped:][
        : len(picks)
    ]:
        raise Unvectorizable("its lanes are dealt in a way that cannot slide")
    return low, high, skipped


def slide(select: Selector, node: Node) -> Registers:
    """Each block of the result is a window on two blocks, which may first have to be moved into place."""
    isa, layout, lanes = select.isa, select.layout(node.type), select.arrangement.lanes
    bits = select.register_bits(node.type)
    if abs(node.value) >= lanes or len(layout[0]) * node.type.bits < bits:
        raise Unvectorizable("its vectors are too short to slide")
    blocks = max(bits // isa.slide_bits, 1)
    count, sources = len(layout[0]) // blocks, [*select(node.args[0]), *select(node.args[1])]
    order = [lanes * side + lane for side in (0, 1) for held in layout for lane in held]
    slots = {lane: divmod(at, count) for at, lane in enumerate(order)}

    def in_place(wanted: Sequence[int]) -> Node:
        low, high, skipped = _window([divmod(block, blocks) for block in wanted])
        return isa.slide_blocks(sources[low], sources[high], skipped) if skipped else sources[low]

    result = []
    for held in layout:
        picks = [slots[lane + -node.value % lanes] for lane in held]
        lows, highs, skips = zip(*map(_window, batched(picks, count, strict=True)), strict=True)
        skipped = skips[0]  # Every block is dealt alike.
        result.append(
            isa.slide(in_place(lows), in_place(highs), node.type, skipped) if skipped else in_place(lows)
        )
    return result
