"""Finds gathered loads that lie side by side in every lane, as in interpolation, so one word can serve."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..ir import index, op
from ..ir.node import Node
from ..ir.stmt import Body
from ..ir.traverse import find
from ..ir.types import U32, U64, DType, Number


class Neighbour(NamedTuple):
    """A load lies `slide + place` elements after the offset `first`. Only clamps make a slide."""

    first: Node
    slide: Node
    place: int
    is_full: bool  # whether every element of the word at `first` is read


def word_for(element: DType) -> DType:
    return U64 if element.bits == 32 else U32


def _blocks(body: Body) -> Iterator[list[Node]]:
    """Each list of expressions that are evaluated under the same tests."""
    yield [node for stmt in body for node in stmt.expressions()]
    for stmt in body:
        for inner in stmt.bodies():
            yield from _blocks(inner)


def _unclamped(offset: Node, varies: Callable[[Node], bool]) -> Node:
    constant, terms = index.decompose(offset)
    parts = []
    for atom, scale in terms.items():
        moving = [*filter(varies, atom.args)] if atom.op in (op.MIN, op.MAX) else []
        parts.append((_unclamped(moving[0], varies) if len(moving) == 1 else atom, scale))
    return index.combine(parts, constant)


def _runs(loads: list[Node], length: int) -> list[list[Node]]:
    """Loads at constant distances from one another, up to a word at a time."""
    runs: dict[Node, list[list[Node]]] = {}
    for load in sorted(loads, key=lambda load: index.split_offset(load.args[1])[1]):
        own = runs.setdefault(index.split_offset(load.args[1])[0], [])
        if not own or index.sub(load.args[1], own[-1][0].args[1]).value >= length:
            own.append([])
        own[-1].append(load)
    return [run for own in runs.values() for run in own]


def _distance(later: Node, earlier: Node) -> tuple[Number, Number]:
    """Its least and greatest. A clamp moves the way that its operand does, and no further."""
    difference = index.sub(later, earlier)
    constant, terms = index.decompose(difference)
    if len(terms) == 2 and not sum(terms.values()):
        b, a = sorted(terms, key=terms.__getitem__)
        own, other = {*a.args} - {*b.args}, {*b.args} - {*a.args}
        if a.op == b.op and a.op in (op.MIN, op.MAX) and len(own) == len(other) == 1:
            least, most = _distance(own.pop(), other.pop())
            return constant + terms[a] * min(least, 0), constant + terms[a] * max(most, 0)
    return difference.lo, difference.hi


def _words(runs: list[list[Node]], length: int, may_slide: bool) -> Iterator[list[list[Node]]]:
    """Joins runs whose distances vary, if they stay within a word."""
    word = runs[:1]
    for run in runs[1:]:
        first = word[0][0].args[1]
        nearest, farthest = _distance(run[0].args[1], first)[0], _distance(run[-1].args[1], first)[1]
        if not may_slide or nearest < 0 or farthest >= length:
            yield word
            word = []
        word.append(run)
    yield word


def find_neighbours(
    body: Body, is_gathered: Callable[[Node], bool], varies: Callable[[Node], bool], may_slide: bool
) -> dict[Node, Neighbour]:
    blocks: dict[Node, tuple[int, ...]] = {}
    for number, block in enumerate(_blocks(body)):
        for load in filter(is_gathered, find(block, op.LOAD)):
            blocks[load] = (*blocks.get(load, ()), number)
    # A load's offset is valid only under its own tests, and where its variables are declared.
    families: dict[object, list[Node]] = {}
    places = {load: index.split_offset(_unclamped(load.args[1], varies)) for load in blocks}
    for load, numbers in blocks.items():
        families.setdefault((load.args[0], load.type, load.free, numbers, places[load][0]), []).append(load)
    found = {}
    for loads in families.values():
        length = word_for(loads[0].type).bits // loads[0].type.bits
        runs = sorted(_runs(loads, length), key=lambda run: places[run[0]][1])
        for word in _words(runs, length, may_slide):
            first, is_full = word[0][0].args[1], len({load.args[1] for load in word[0]}) == length
            for run in word if sum(map(len, word)) > 1 else ():
                slide = index.sub(run[0].args[1], first)
                for load in run:
                    place = index.sub(load.args[1], run[0].args[1]).value
                    found[load] = Neighbour(first, slide, place, is_full)
    return found
