"""Finds a loop's interior, where its boundary conditions do nothing, and gives that a body of its own."""

from dataclasses import dataclass, replace
from itertools import product

from ..analysis.intervals import Interval, Intervals
from ..analysis.prove import at_most, slack, solve, split_slack
from ..ir import build, index, op
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Body,
    For,
    If,
    LoopKind,
    Partition,
    VectorStore,
    declared_by,
    is_pointer,
    rewrite,
    walk,
    when,
    written_by,
)
from ..ir.traverse import Rewriter
from ..ir.types import INDEX
from .assume import assuming
from .unroll import instantiate

_WIDE_EDGE = 16


@dataclass
class Interior:
    lo: Node
    hi: Node
    body: Body
    crossing: Node | None = None
    has_wide_edge: bool = False


class _Finder:
    def __init__(self, loop: For) -> None:
        self.variable = loop.variable
        self.lows, self.highs = [loop.lo], [loop.hi]
        self.crossing: Node | None = None  # where one usual case ends and another begins
        self._inner = declared_by(loop.body) | written_by(loop.body)
        self._box: dict[Variable, Interval] = {}
        for stmt in walk(loop.body):
            if isinstance(stmt, For):
                over = Intervals(self._box)
                self._box[stmt.variable] = over(stmt.lo)[0], over(stmt.hi)[1]

    def ensure(self, margins: list[Node]) -> bool:
        """Shrinks the interior until all these are at least 0, if it can."""
        found = []
        for margin in margins:
            least = Intervals(self._box)(margin)[0] if not self._inner.isdisjoint(margin.free) else margin
            if not self._inner.isdisjoint(least.free) or any(map(is_pointer, margin.free)):
                return False
            found += [solve(part, self.variable) for part in split_slack(least)]
        if None in found:
            return False
        lows = [limits[0] for limits in found if limits and limits[0] is not None]
        highs = [limits[1] for limits in found if limits and limits[1] is not None]
        for lo, hi in (*product(lows, self.highs[1:]), *product(self.lows[1:], highs)):
            if index.sub(hi, lo).hi < 0:
                self.crossing = self.crossing or lo
                return False
        self.lows += lows
        self.highs += highs
        return True

    def settle(self, condition: Node) -> Node:
        """What remains of a condition once the interior ensures all of it that it can."""
        return build.all_of(
            part
            for part in build.conjuncts(condition)
            if self.variable not in part.free or (margin := slack(part)) is None or not self.ensure([margin])
        )

    def simplify(self, node: Node) -> Node:
        if node.type is INDEX and node.op in (op.MIN, op.MAX):
            moving = [arg for arg in node.args if self.variable in arg.free]
            sign = 1 if node.op == op.MIN else -1
            if len(moving) == 1 and self.ensure(
                [
                    index.combine(((arg, sign), (moving[0], -sign)))
                    for arg in node.args
                    if arg is not moving[0]
                ]
            ):
                return moving[0]
        elif node.op == op.SELECT and node.value is not None:
            condition, usual, rare = (
                node.args if node.value else (build.logical_not(node.args[0]), *node.args[:0:-1])
            )
            return build.select(self.settle(condition), usual, rare, True)
        return node

    def body(self, body: Body) -> Body:
        result: Body = []
        for stmt in body:
            stmt = stmt.changed(body=self.body)
            if isinstance(stmt, If):
                result += when(self.settle(stmt.condition), stmt.then, stmt.otherwise, stmt.guarded)
            else:
                result.append(stmt)
        return result


def _is_wide(start: Node) -> bool:
    """Whether an interior starts far into its image, or at a distance that only a run will tell."""
    offset, terms = index.decompose(start)
    return offset >= _WIDE_EDGE or len(terms) > 1


def find_interior(loop: For) -> Interior:
    if loop.partition is Partition.Never:
        return Interior(loop.lo, loop.hi, loop.body)
    finder = _Finder(loop)
    body = finder.body(rewrite(loop.body, Rewriter(finder.simplify, touching=frozenset((loop.variable,)))))
    name = loop.variable.name
    lo, hi = index.maximum(*finder.lows), index.minimum(*finder.highs)
    return Interior(
        lo.called(f"{name}_first"),
        hi.called(f"{name}_last"),
        body,
        finder.crossing,
        any(map(_is_wide, finder.lows[1:])),
    )


def either_side(loop: For, crossing: Node | None) -> list[For] | None:
    """Images that lie side by side have an interior each, so each gets a loop."""
    if crossing is None or at_most(crossing, loop.lo) or at_most(index.shifted(loop.hi, 1), crossing):
        return None
    before = build.lt(loop.variable, crossing)
    first = replace(loop, hi=index.minimum(loop.hi, index.shifted(crossing, -1)), guarded=True)
    second = replace(loop, lo=index.maximum(loop.lo, crossing), guarded=True)
    first.body, second.body = assuming(loop.body, before), assuming(loop.body, build.logical_not(before))
    [copy] = instantiate([second], {})
    assert isinstance(copy, For)
    return [first, copy]


def edges(loop: For, first: Node, last: Node) -> Body:
    """The loop without the iterations from `first` to `last`.

    If there are none and `first` starts the loop, `last` is `first - 1`.
    """
    variable = loop.variable
    own = Variable(variable.name, INDEX, (variable.lo, variable.hi), variable.owner)
    rest = replace(
        loop,
        variable=own,
        body=instantiate(loop.body, {variable: own}),
        kind=LoopKind.SERIAL,
        partition=Partition.Never,
        scalar=(),
    )
    if first is not loop.lo:
        return [replace(rest, skip=(first, last))]
    return [] if last is loop.hi else [replace(rest, lo=index.shifted(last, 1))]


def _work_in(body: Body) -> list[list[Node]]:
    return [stmt.expressions() for stmt in walk(body) if not isinstance(stmt, For)]


def _whole_tiles_first(loop: For) -> Body | None:
    """Tiles that are straight vector code get a loop without tests, and the partial ones another."""
    tests: list[If] = []
    inside = loop.body
    while len(inside) == 1 and isinstance(inside[0], If) and not (tests and tests[-1].otherwise):
        tests.append(inside[0])
        inside = inside[0].then
    if not tests or not tests[-1].otherwise or any(stmt.BODIES for stmt in inside):
        return None
    if not any(isinstance(stmt, VectorStore) for stmt in inside):
        return None
    ends, steady, changing = [], [], written_by(loop.body) | {WORLD}
    for part in (part for test in tests for part in build.conjuncts(test.condition)):
        if not changing.isdisjoint(part.free) or any(map(is_pointer, part.free)):
            return None
        if loop.variable not in part.free:
            steady.append(part)
            continue
        limits = None if (margin := slack(part)) is None else solve(margin, loop.variable)
        if limits is None or limits[1] is None:
            return None
        ends.append(limits[1])
    rest = tests[-1].otherwise
    for test in tests[-2::-1]:
        rest = [replace(test, then=rest)]
    none = index.shifted(loop.lo, -1)
    last = build.select(build.all_of(steady), index.maximum(index.minimum(loop.hi, *ends), none), none)
    whole = replace(loop, hi=last.called(f"{loop.variable.name}_last"), body=inside, guarded=True)
    partial = replace(loop, lo=index.shifted(last, 1), body=partition_scalar_loops(rest))
    return [whole, *instantiate([partial], {})]


def partition_scalar_loops(body: Body) -> Body:
    result: Body = []
    for stmt in body:
        if not isinstance(stmt, For) or stmt.partition is Partition.Never or stmt.step != 1:
            result.append(stmt.changed(body=partition_scalar_loops))
            continue
        if stmt.kind is LoopKind.SERIAL and not stmt.skip and (both := _whole_tiles_first(stmt)):
            result += both
            continue
        is_innermost = stmt.independent and not any(
            isinstance(s, For) and s.independent for s in walk(stmt.body)
        )
        worthwhile = (
            is_innermost and (stmt.most is None or stmt.most > 8) and stmt.kind is not LoopKind.PARALLEL
        )
        interior = find_interior(stmt) if worthwhile or stmt.partition is Partition.Always else None
        if (
            interior
            and stmt.partition is not Partition.Always
            and _work_in(interior.body) == _work_in(stmt.body)
        ):
            interior = None  # Only the bounds of inner loops would be simpler.
        if interior is None or (interior.lo is stmt.lo and interior.hi is stmt.hi):
            result.append(stmt.changed(body=partition_scalar_loops))
        elif worthwhile:
            result.append(replace(stmt, lo=interior.lo, hi=interior.hi, body=interior.body, guarded=True))
            result += edges(
                stmt,
                interior.lo,
                interior.hi
                if interior.lo is not stmt.lo
                else index.maximum(interior.hi, index.shifted(interior.lo, -1)),
            )
        else:
            inside = build.all_of(
                (build.le(interior.lo, stmt.variable), build.le(stmt.variable, interior.hi))
            )
            both = when(inside, instantiate(interior.body, {}), stmt.body)
            result.append(replace(stmt, body=partition_scalar_loops(both)))
    return result
