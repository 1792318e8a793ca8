"""Decides what each read refers to, and proves that Funcs would give it the value that C does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..ir import build, index, op
from ..ir.node import Node
from ..ir.traverse import find, substitution
from .arithmetic import added_to
from .bounds import Bounds, either
from .inputs import ONE, Input, digits, guarded_site, input_for
from .model import Findings, Loop, Memory, Read, Reduction, Store, Unliftable, has_data
from .pieces import Piece, Stage, pieces_of, require_distinct, site_of
from .polynomial import Polynomial
from .state import possibly

_MOST_BINS = 1 << 16


def calls_in(roots: Iterable[Node]) -> list[Node]:
    """With those inside the reductions that they name, each after all that it depends on."""
    found: dict[Node, None] = {}

    def visit(nodes: Iterable[Node]) -> None:
        for call in find(nodes, op.CALL):
            if call not in found:
                source, element = call.value
                if isinstance(source, Reduction):
                    visit(
                        n
                        for e in source.needed_for({element})
                        for n in (source.starts[e], source.updates[e])
                        if n
                    )
                found[call] = None

    visit(roots)
    return [*found]


def _nodes_of(stores: Iterable[Store]) -> Iterator[Node]:
    return (node for store in stores for node in (store.value, store.guard, store.offset.node()))


@dataclass(eq=False)
class Histogram:
    """Integers that are added at places which the data decides. `terms` has each bin, and what is added."""

    memory: Memory
    first: Node
    last: Node
    terms: list[tuple[Node, Store]]


class Plan:
    """`groups` are the pieces that make one Func. `written` has the piece and place of each read of one."""

    def __init__(self, found: Findings, bounds: Bounds, results: list[Node]) -> None:
        self._bounds = bounds
        self.pieces: dict[Memory, list[Piece]] = {}
        self.histograms: dict[Memory, Histogram] = {}
        self.written: dict[Node, tuple[Piece, list[Node]]] = {}
        self.absorbed: dict[Piece, set[Node]] = {}  # the conditions that its box ensures
        self.unblended: set[Piece] = set()  # what a guard leaves of it may not even be read
        stores: dict[Memory, list[Store]] = {}
        for store in found.stores:
            stores.setdefault(store.memory, []).append(store)
        for memory, own in stores.items():
            if any(has_data(store.offset.node()) for store in own):
                self.histograms[memory] = self._histogram(memory, own)
            else:
                self.pieces[memory] = pieces_of(own)
        stages = (stage for pieces in self.pieces.values() for piece in pieces for stage in piece.stages)
        self._counted = [n for h in self.histograms.values() for at, s in h.terms for n in (at, s.value)]
        self.calls = calls_in(
            [*results, *self._counted, *_nodes_of(s for stage in stages for s in stage.stores)]
        )
        reads: dict[Memory, list[Node]] = {}
        for call in (call for call in self.calls if isinstance(call.value[0], Read)):
            reads.setdefault(call.value[0].memory, []).append(call)
        for memory, pieces in self.pieces.items():
            self._lay_out(pieces, reads.get(memory, []))
        self.groups = self._grouped()
        self._check_order(results)
        self.inputs: dict[Memory, Input] = {}
        for memory, calls in reads.items():
            if memory in self.histograms or (memory.is_temporary and memory not in stores):
                raise self._carried(calls[0].value[0])
            if memory not in stores:
                self.inputs[memory] = input_for(bounds, memory, calls)

    @staticmethod
    def _carried(read: Read) -> Unliftable:
        return Unliftable(
            f"it reads {read.name} where another iteration or statement writes it, a carried dependence",
            read.at,
        )

    def _histogram(self, memory: Memory, stores: list[Store]) -> Histogram:
        bounds, terms, spans = self._bounds, [], []
        for store in stores:
            own = [c for c in find([store.value], op.CALL) if getattr(c.value[0], "memory", None) is memory]
            is_own = (
                len(own) == 1
                and Polynomial.of(own[0].args[0]) == store.offset
                and own[0].value[0].time == store.time
            )
            term = added_to(own[0], store.value) if is_own and not memory.is_temporary else None
            if term is None:
                raise Unliftable(
                    f"the data decides where it writes {memory.name}, and it does not just add integers",
                    store.at,
                )
            guard = possibly(store.guard, frozenset(filter(has_data, store.offset.factors)))
            [position], [span] = guarded_site(bounds, memory, [store.offset], guard, store.at)
            terms.append(
                (position, replace(store, value=build.select(store.guard, term, build.const(term.type, 0))))
            )
            spans.append(span)
        first, last = index.minimum(*(lo for lo, _ in spans)), index.maximum(*(hi for _, hi in spans))
        bounds.require(
            build.lt(index.sub(last, first), index.number(_MOST_BINS)),
            f"{memory.name} has too many bins",
            stores[0].at,
        )
        return Histogram(memory, first, last, terms)

    def _lay_out(self, pieces: list[Piece], calls: list[Node]) -> None:
        bounds, memory = self._bounds, pieces[0].memory
        for piece in pieces:
            first = piece.stages[0]
            piece.box = [bounds.range_of(loop) for loop in first.site.loops]
            if memory.is_temporary:
                contexts = [
                    *(stage.first.loops for stage in piece.stages),
                    *(call.value[0].loops for call in calls),
                ]
                shared = [loop for loop in first.first.loops if all(loop in loops for loops in contexts)]
                piece.private = tuple(loop for loop in shared if loop not in first.site.loops)
            for at, stage in enumerate(piece.stages):
                if any(
                    self._interleaves(piece, earlier, stage.first.loops, stage.site.loops)
                    for earlier in piece.stages[:at]
                ):
                    raise Unliftable(
                        f"two statements take turns to write the same elements of {memory.name}",
                        stage.first.at,
                    )
        for call in calls:
            self._locate(call, pieces)
        for piece in pieces:
            self._trim(piece, any(self.written[call][0] is piece for call in calls))
        require_distinct(bounds, pieces)

    @staticmethod
    def _interleaves(piece: Piece, stage: Stage, loops: tuple[Loop, ...], axes: tuple[Loop, ...]) -> bool:
        """Whether the stage may come back to an element after a statement in these loops has touched it."""
        shared = [loop for loop in stage.first.loops if loop in loops and loop not in piece.private]
        return any(
            loop not in axes
            or axes.index(loop) != (*stage.site.loops, loop).index(loop)
            or loop not in stage.site.loops
            for loop in shared
        )

    def _locate(self, call: Node, pieces: list[Piece]) -> None:
        read: Read = call.value[0]
        offset = Polynomial.of(call.args[0])
        site = site_of(offset, read.loops)
        for piece in pieces:
            if site and (channel := piece.channel_of(site)) is not None:
                place = [build.const(call.args[0].type, channel), *map(site.coordinate, site.loops)]
                self.written[call] = piece, [*place, *(loop.counter for loop in piece.private)]
                return
        [piece, *others], bounds = pieces, self._bounds
        if others or not piece.memory.is_temporary:
            raise self._carried(read)
        strides = [axis.stride for axis in piece.axes]
        found = digits(offset - piece.start, [ONE, *strides])
        unbounded = replace(piece.memory, length=None)
        place, spans = guarded_site(bounds, unbounded, found, call.args[1], read.at)
        for (lo, hi), (least, most) in zip(
            spans, [(index.ZERO, index.number(piece.channels - 1)), *piece.box], strict=True
        ):
            reason = f"it reads elements of {read.name} that it has not written"
            bounds.require(build.all_of((build.le(least, lo), build.le(hi, most))), reason, read.at)
        self.written[call] = piece, [*place, *(loop.counter for loop in piece.private)]

    def _trim(self, piece: Piece, is_read: bool) -> None:
        """Narrows the box to where the guards hold, and checks that all of it may be touched."""
        bounds, stage = self._bounds, piece.stages[0]
        self.absorbed[piece] = set()
        if piece.memory.is_temporary:
            return
        if len(piece.stages) > 1:
            names = {
                loop.counter: own.counter
                for s in piece.stages
                for loop, own in zip(s.site.loops, stage.site.loops, strict=True)
            }
            rename = substitution({old: new for old, new in names.items() if old is not new})
            guard = either(rename(possibly(s.guard)) for each in piece.stages for s in each.stores)
            if guard is not build.TRUE:
                bounds.domain(guard)
                raise Unliftable(
                    f"conditions on positions decide which statements write {piece.memory.name}",
                    stage.first.at,
                )
            return
        domain = bounds.domain(either(possibly(store.guard) for store in stage.stores))
        bounds.require_some(domain, stage.first.at)
        twins = [bounds.twins[loop.counter] for loop in stage.site.loops]
        for d, (loop, twin) in enumerate(zip(stage.site.loops, twins, strict=True)):
            (lo, hi), total = domain.box[twin], index.add(*piece.box[d])
            piece.box[d] = (
                (index.sub(total, hi), index.sub(total, lo)) if loop in stage.site.flipped else (lo, hi)
            )
        self.absorbed[piece] = {condition for condition, twin in domain.absorbed.items() if twin in twins}
        if domain.others and not is_read and not piece.reductions(stage):
            self.unblended.add(piece)
        elif domain.others:
            site = [Polynomial.of(stage.site.coordinate(loop)) for loop in stage.site.loops]
            reason = f"a condition on positions decides how much of {piece.memory.name} is touched"
            bounds.require(bounds.holds_at_ends(site, domain), reason, stage.first.at)

    def _grouped(self) -> list[list[Piece]]:
        """What one statement list writes over one box is a Tuple. That lets arrays be swapped."""
        groups: dict[object, list[Piece]] = {}
        for piece in (piece for pieces in self.pieces.values() for piece in pieces):
            [stage, *later] = piece.stages
            key = (stage.first.time, stage.site.loops, stage.site.flipped, piece.channels, *piece.box)
            is_alone = later or piece.memory.is_temporary or piece in self.unblended
            groups.setdefault(piece if is_alone else key, []).append(piece)
        return [*groups.values()]

    def _check_order(self, results: list[Node]) -> None:
        for group in self.groups:
            for piece in group:
                for stage in piece.stages:
                    for call in calls_in(_nodes_of(stage.stores)):
                        if call in self.written and self.written[call][0] in group:
                            self._check_own(call, piece, stage)
                        elif call in self.written:
                            self._check_finished(call)
        for call in calls_in([*results, *self._counted]):
            if call in self.written:
                self._check_finished(call)

    def _check_own(self, call: Node, piece: Piece, stage: Stage) -> None:
        """A stage reads only the element that it writes, as that is just before."""
        read, (source, place), store = call.value[0], self.written[call], stage.first
        own = [*map(stage.site.coordinate, stage.site.loops), *(loop.counter for loop in piece.private)]
        is_stale = any(read.time <= other.first.time < store.time for other in source.stages)
        is_unset = piece.memory.is_temporary and stage is piece.stages[0]
        if (
            place[1:] != own
            or not place[0].is_const
            or is_stale
            or is_unset
            or not {*piece.reductions(stage)} <= {*read.loops}
        ):
            raise self._carried(read)

    def _check_finished(self, call: Node) -> None:
        """Another Func reads an element only once that is final."""
        read, (piece, place) = call.value[0], self.written[call]
        for stage in piece.stages:
            for loop in (
                loop for loop in stage.first.loops if loop in read.loops and loop not in piece.private
            ):
                if loop not in stage.site.loops or place[
                    1 + stage.site.loops.index(loop)
                ] is not stage.site.coordinate(loop):
                    raise self._carried(read)
            if stage.first.time >= read.time or self.absorbed[piece] or piece in self.unblended:
                raise self._carried(read)
