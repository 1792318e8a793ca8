"""Instructions that multiply adjacent slots and add the products, and getting their operands side by side."""

from collections.abc import Sequence
from functools import reduce

from ..ir import build, index, op
from ..ir.node import Node
from ..ir.types import I8, I32, U8, DType, Number
from .isa import PAIR_SUM, QUAD_SUM, SIGNED_QUAD_SUM, UNSIGNED_QUAD_SUM, InstructionSet, Split
lazy from .select import Registers, Selector


def pair_sum(select: Selector, node: Node) -> Registers:
    a, weight_a, b, weight_b = node.args
    lanes = node.type
    values = loaded_together(select, (a, b), lanes)
    is_dealt = select.arrangement.split(a.type.bits) is Split.EVEN_ODD
    if values is None and is_dealt and not select.varies(weight_a) and not select.varies(weight_b):
        # Adjacent slots hold an even and an odd lane, so a weight of 0 picks one of them out.
        zero, halves = build.const(weight_a.type, 0), []
        for value, weight in ((a, weight_a), (b, weight_b)):
            if weight is not zero:
                picks = [_together(select, pair, lanes)[0] for pair in ((weight, zero), (zero, weight))]
                twice = [register for register in select(value) for _ in picks]
                halves.append(select.native(PAIR_SUM, lanes, twice, picks * len(select(value))))
        return halves[0] if len(halves) == 1 else select.native(op.ADD, lanes, *halves)
    weights = _together(select, (weight_a, weight_b), lanes)
    return select.native(PAIR_SUM, lanes, values or _together(select, (a, b), lanes), weights)


def weighted_sum(select: Selector, node: Node) -> Registers:
    start, lanes = node.args[0], node.type
    registers, rest = select.isa.weighted_sum(
        select, start, [*zip(node.args[1::2], node.args[2::2], strict=True)]
    )
    total: Node = select.bind(lanes, registers)
    for value, weight in rest:
        subtracts = weight.is_const and weight.value < 0
        size = build.const(lanes, -weight.value) if subtracts else build.cast(lanes, weight)
        total = build.binary(
            op.SUB if subtracts else op.ADD, total, build.mul(build.cast(lanes, value), size)
        )
    return select(total)


def quad_kind(isa: InstructionSet, values: DType, least: Number, most: Number) -> tuple[str, DType] | None:
    """The dot product for bytes of this type and weights in this range, and the type of those weights."""
    alike, other = (UNSIGNED_QUAD_SUM, I8) if values is U8 else (SIGNED_QUAD_SUM, U8)
    kinds = ((alike, values), (QUAD_SUM, other))
    return next(
        ((n, w) for n, w in kinds if w.holds(least, most) and isa.operation(n, I32, isa.most_bits)), None
    )


def sum_across(select: Selector, node: Node) -> Registers:
    isa, (total, *factors) = select.isa, node.args
    source, add = factors[0].type, None
    if len(factors) == 1:
        add = isa.add_across(source, total.type)
    elif kind := quad_kind(isa, source, factors[1].lo, factors[1].hi):
        add, factors = isa.operation(kind[0], I32, isa.most_bits), factors[:: 1 if source is U8 else -1]
    if add is None or select.arrangement.lanes * source.bits < isa.most_bits:
        return select(build.add(total, reduce(build.mul, (build.cast(total.type, x) for x in factors))))
    totals = select(total)
    added = [add(*group) for group in zip(totals, *map(select, factors), strict=False)]
    return added + totals[len(added) :]


def quad_sum(select: Selector, node: Node) -> Registers:
    first, second = (_together(select, parts, I32) for parts in (node.args[1:5], node.args[5:]))
    return select.native(node.op, I32, select(node.args[0]), first, second)


def loaded_together(select: Selector, parts: Sequence[Node], lanes: DType) -> Registers | None:
    """Where they already lie side by side in memory, or one shuffle away from it."""
    narrow = [
        part.args[0]
        if part.op == op.CAST and part.args[0].type.is_integer and part.args[0].fits(part.type)
        else part
        for part in parts
    ]
    places = [place for part in narrow if (place := select.window(part))]
    if len(places) < len(parts) or len(set(parts)) == 1 or len({window for window, _ in places}) > 1:
        return None
    (window, first), slot, bits = places[0], parts[0].type, select.register_bits(lanes)
    wanted = [[offsets[i] for i in held for _, offsets in places] for held in select.layout(lanes)]
    reach = 1 if first[1] - first[0] == 1 else 2
    if window.element.bits < slot.bits and (window.element.signed or all(part.lo >= 0 for part in narrow)):
        loads = [select.isa.load_widened(window, offsets, slot, bits) for offsets in wanted]
    elif window.element.bits == slot.bits and all(
        max(each) - min(each) < len(each) * reach for each in wanted
    ):
        loads = [select.isa.load(window, offsets, bits) for offsets in wanted]
    else:
        return None
    return None if None in loads else [load for load in loads if load]


def _together(select: Selector, parts: Sequence[Node], lanes: DType) -> Registers:
    """Each lane holds the parts in turn, the first lowest."""
    slot, whole = parts[0].type.unsigned, lanes.unsigned
    if not any(map(select.varies, parts)):
        first = parts[0]
        if lanes.bits == 32 and all(
            part.op == op.LOAD and part.args == (first.args[0], index.shifted(first.args[1], i))
            for i, part in enumerate(parts)
        ):
            return select(select.isa.load_dword(*first.args))
    elif loaded := loaded_together(select, parts, lanes):
        return loaded
    elif len(parts) == 2:
        split, bits = select.arrangement.split(slot.bits), select.register_bits(lanes)
        zipped = [select.isa.zip(x, y, slot, split, bits) for x, y in zip(*map(select, parts), strict=True)]
        if None not in zipped:
            return [register for both in zipped for register in both or ()]
    packed = build.const(whole, 0)
    for i, part in enumerate(parts):
        moved = build.binary(
            op.SHL, build.cast(whole, build.cast(slot, part)), build.const(whole, i * slot.bits)
        )
        packed = build.binary(op.OR, packed, moved)
    return select(packed)
