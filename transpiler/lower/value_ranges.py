"""The range of each Func's values, which narrows its storage and its consumers' arithmetic."""

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, find
from ..ir.types import Number, narrowest_integer
from .graph import Producer, StageBody, Write

Ranges = list[tuple[Number, Number]]


def infer_value_ranges(producer: Producer) -> None:
    """Call it before any consumer is built: a read takes its range when it is made."""
    full = list(producer.ranges)
    if producer.function.extern or not (first := list(producer.stages[0].variants())):
        return
    written = [
        {w.element: (w.value.lo, w.value.hi) for w in body.writes if w.condition is build.TRUE}
        for body in first
    ]
    ranges = [_union(*(known.get(i, whole) for known in written)) for i, whole in enumerate(full)]
    for stage in producer.stages[1:]:
        results = [_after(producer, body, ranges, full) for body in stage.variants()]
        ranges = [_union(*options) for options in zip(ranges, *results, strict=True)]
    producer.ranges = [
        known if dtype.holds(*known) else whole
        for known, whole, dtype in zip(ranges, full, producer.dtypes, strict=True)
    ]


def narrow_storage(producer: Producer) -> None:
    for element, dtype in enumerate(producer.dtypes):
        narrow = narrowest_integer(*producer.ranges[element]) if dtype.is_integer else None
        if narrow is not None and narrow.bits < dtype.bits:
            producer.stored_types[element] = narrow


def _union(*ranges: tuple[Number, Number]) -> tuple[Number, Number]:
    return min(lo for lo, _ in ranges), max(hi for _, hi in ranges)


def _after(producer: Producer, body: StageBody, before: Ranges, full: Ranges) -> Ranges:
    if len(body.writes) == 1 and (total := _accumulated(producer, body, body.writes[0], before)):
        return [total if i == body.writes[0].element else known for i, known in enumerate(before)]
    # An element that is still growing after two rounds may take any value.
    ranges = before
    for attempt in range(len(before) + 3):
        state = {
            call: Variable("state", call.type, ranges[call.value[1]]) for call in body.reads.get(producer, ())
        }
        assume = Rewriter(replacements=dict(state.items()))
        grown = list(ranges)
        for write in body.writes:
            value = assume(write.value)
            grown[write.element] = _union(grown[write.element], (value.lo, value.hi))
        if grown == ranges:
            return ranges
        ranges = [
            new if attempt < 2 or new == old else whole
            for new, old, whole in zip(grown, ranges, full, strict=True)
        ]
    return full


def _accumulated(
    producer: Producer, body: StageBody, write: Write, before: Ranges
) -> tuple[Number, Number] | None:
    """The range of `f += term`, from how many terms there can be."""
    value = write.value
    if value.op != op.ADD or not value.type.is_integer:
        return None
    for old, term in (value.args, value.args[::-1]):
        if _reads(old, producer) and not any(_reads(call, producer) for call in find([term], op.CALL)):
            count: Number = 1
            for lo, hi in body.reductions.values():
                count *= max(index.extent(lo, hi).hi, 0)
            lo_before, hi_before = before[write.element]
            total = lo_before + count * min(term.lo, 0), hi_before + count * max(term.hi, 0)
            if old.args == write.site and old.value[1] == write.element and value.type.holds(*total):
                return total
    return None


def _reads(node: Node, producer: Producer) -> bool:
    return node.op == op.CALL and node.value[0] is producer
