"""The region that a definition reads, in terms of the pipeline's arguments.

An adjoint is 0 outside that region, and it reads the original Funcs only inside it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ..analysis.coordinates import ToIndex
from ..analysis.intervals import Interval, Intervals, hull, narrowed
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.traverse import Rewriter, find, substitute
from ..ir.types import I32, Number
from ..lower.floats import relax
from ..program.define import free_variables
from ..program.function import Function
from ..program.parameter import BufferParameter

Site = tuple[Node, ...]
Region = list[Interval]
Loops = dict[Variable, Interval]  # innermost first

_DEEPEST_INLINED = 6
_UNBOUNDED_SPAN = 1 << 30


def interval_of(least: Node, extent: Node) -> Interval:
    first = ToIndex()(least)
    return first, index.last(first, ToIndex()(extent))


def merged(regions: Iterable[Region]) -> Region:
    return [hull(list(dict.fromkeys(ends))) for ends in zip(*regions, strict=True)]


def is_unbounded(region: Region) -> bool:
    """Whether some side spans a whole 32-bit type even when every argument is small."""
    small = Rewriter(lambda node: build.const(node.type, 1) if node.op == op.VAR else node)
    return any(small(index.sub(hi, lo)).lo >= _UNBOUNDED_SPAN for lo, hi in region)


def inlined(call: Node) -> Node:
    """The value of a call to a Func that has no updates."""
    function, element = call.value
    return substitute(function.stages[0].values[element], dict(zip(function.args, call.args, strict=True)))


@dataclass(eq=False)
class _Data:
    """Stands for a Func or a buffer, of which only the range of the values is known."""

    lo: Number
    hi: Number

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.lo, self.hi

    def value_bounds(self, element: int) -> None:
        return None


def _stored_values(call: Node) -> _Data:
    """Sees through updates that keep the old value or choose a new one, as argmax does."""
    source, element = call.value
    if not isinstance(source, Function) or not source.stages:
        return _Data(call.lo, call.hi)
    pending, options = [stage.values[element] for stage in source.stages], set()
    while pending:
        node = pending.pop()
        if node not in options:
            options.add(node)
            pending += node.args[1:] if node.op == op.SELECT else ()
    new = [n for n in options if n.op != op.SELECT and (n.op != op.CALL or n.value != call.value)]
    return _Data(min(node.lo for node in new), max(node.hi for node in new))


class Reach:
    """Bounds coordinates over the points of a definition's loops where its predicate holds."""

    def __init__(self, loops: Loops, predicate: Node) -> None:
        coordinates = {v: index.coordinate(v.name, lo=lo, hi=hi) for v, (lo, hi) in loops.items()}
        self._to_index = ToIndex()
        self._exact = Rewriter(
            self._to_index.comparison, {v: build.cast(I32, exact) for v, exact in coordinates.items()}
        )
        self._openers = [self._opener(depth) for depth in range(_DEEPEST_INLINED + 1)]
        conditions = build.conjuncts(self._exact(self._openers[0](predicate)))
        condition = build.all_of(c for c in conditions if not find([c], op.CALL, op.EXTERN))
        self._intervals = Intervals(
            narrowed({coordinates[v]: ends for v, ends in loops.items()}, condition),
            condition,
            lambda call: isinstance(call.value[0], BufferParameter),
        )

    def _opener(self, depth: int) -> Rewriter:
        """Replaces each call by what is known of its value."""

        def rule(node: Node) -> Node:
            if node.op in (op.LIKELY, op.STRICT, op.PRINT, op.REQUIRE):
                return node.args[0]
            if node.op != op.CALL or isinstance(source := node.value[0], _Data):
                return node
            if isinstance(source, BufferParameter):
                if not free_variables(node.args) and not find(node.args, op.CALL):
                    return node
            elif len(source.stages) == 1 and depth < _DEEPEST_INLINED:
                return self._openers[depth + 1](inlined(node))
            return make(op.CALL, node.type, node.args, (_stored_values(node), 0))

        return Rewriter(rule)

    def _bounds(self, coordinate: Node) -> Interval:
        return self._intervals(self._to_index(self._exact(coordinate)))

    def _interval(self, coordinate: Node) -> Interval:
        opened = self._openers[0](coordinate)
        lo, hi = self._bounds(opened)
        # Compiled float arithmetic may round otherwise than the folding of constants did here.
        for variant in dict.fromkeys(relax([opened], fused)[0] for fused in (False, True)):
            least, most = self._bounds(variant)
            lo = index.minimum(lo, least) if least.is_const else lo
            hi = index.maximum(hi, most) if most.is_const else hi
        return lo, hi

    def __call__(self, site: Site) -> Region:
        return [self._interval(coordinate) for coordinate in site]
