"""Widening and narrowing lanes on NEON, and the arithmetic that does either as it goes."""

import re
from collections.abc import Sequence

from ...ir import build
from ...ir.node import Node
from ...ir.ranges import uncast
from ...ir.types import F32, F64, I32, I64, DType
from ..isa import Narrowing, Weighted
from ..products import loaded_together
from ..shuffles import is_run
from ..sums import are_neighbours
from .registers import (
    as_lanes,
    call,
    halves,
    is_call,
    joined,
    lanes_of,
    named,
    plain,
    register,
    resized,
    suffix,
)
lazy from ..select import Registers, Selector


def widen(value: Node, source: DType, result: DType, bits: int) -> list[Node]:
    if source is F32:
        return [named("vcvt_f64_f32", register(F64, 128), half) for half in halves(value, F32)]
    wide = [
        named(f"vmovl_{suffix(source)}", register(source.wider, 128), half) for half in halves(value, source)
    ]
    if result is F64:
        return [named("vcvtq_f64_s64", register(F64, 128), each) for each in wide]
    return [resized(each, source.wider, bits) for each in wide]


def _narrow_one(value: Node, source: DType, result: DType, how: Narrowing) -> Node:
    """From 128 bits to 64. A shift just before is folded in."""
    if source is F64 and result is F32:
        return named("vcvt_f32_f64", register(F32, 64), as_lanes(value, F64))
    if source is F64:
        return _narrow_one(
            named("vcvtq_s64_f64", register(I64, 128), as_lanes(value, F64)), I64, I32, Narrowing.SATURATE
        )
    is_saturating, inner = how is Narrowing.SATURATE, plain(value)
    if is_saturating and result.signed and not source.signed:
        limit = named(f"vdupq_n_{suffix(source)}", register(source, 128), build.const(source, result.hi))
        return _narrow_one(call("min", source, value, limit), source, result, Narrowing.EXACT)
    stem, operands = "mov", list[Node | int]([as_lanes(value, source)])
    if is_call(inner, "vshrq_n", "vrshrq_n") and (shifted := lanes_of(inner.type)).bits == source.bits:
        count = int(re.findall(r"\d+", inner.value)[-1])
        keeps_value = (source.signed or not shifted.signed) and (shifted.signed or not result.signed)
        if count <= result.bits and (keeps_value or not is_saturating):
            stem, operands, source = inner.value[1:].partition("q_")[0], [inner.args[0], count], shifted
    to_unsigned = is_saturating and source.signed and not result.signed
    name = f"v{'q' * is_saturating}{stem}{'u' * to_unsigned}n{'_n' * (stem != 'mov')}_{suffix(source)}"
    half = source.with_bits(result.bits)
    return named(name, register(half.unsigned if to_unsigned else half, 64), *operands)


def narrow(values: Sequence[Node], source: DType, result: DType, how: Narrowing) -> Node:
    parts = [_narrow_one(resized(value, source, 128), source, result, how) for value in values]
    return joined(parts[0], parts[1], lanes_of(parts[0].type)) if len(parts) == 2 else parts[0]


def _common_lanes(value: Node, weight: Node) -> tuple[DType, Node, bool] | None:
    """A type that holds both, the weight in it, and whether the product is to be subtracted."""
    subtracts = weight.hi <= 0
    size = build.negate(build.cast(I64, weight)) if subtracts and weight.is_const else weight
    for lanes in (value.type.unsigned, value.type.as_signed):
        if value.fits(lanes) and size.fits(lanes):
            return lanes, build.cast(lanes, size), size is not weight
    return None


def _side_by_side(
    select: Selector, wide: DType, terms: list[Weighted]
) -> tuple[list[tuple[DType, Registers]], list[Weighted]]:
    """The loads that hold two of each lane's terms in turn, as in halving an image, and the other terms."""
    pairs, rest, pending = [], [], list(terms)
    while pending:
        (a, first), (b, second) = pending[0], pending[min(1, len(pending) - 1)]
        place = select.window(uncast(a))
        is_pair = first.equals(1) and second.equals(1) and are_neighbours(uncast(a), uncast(b))
        is_pair &= place is not None and is_run(place[1], 2) and select.register_bits(wide) == 128
        if is_pair and a.type is b.type and (loads := loaded_together(select, (a, b), wide)):
            pairs.append((a.type, loads))
            del pending[:2]
        else:
            rest.append(pending.pop(0))
    return pairs, rest


def _are_distances(registers: Registers, lanes: DType) -> bool:
    return all(is_call(r, "vabd_", "vabdq_") and lanes_of(r.type) is lanes for r in map(plain, registers))


def weighted_sum(select: Selector, start: Node, terms: list[Weighted]) -> tuple[Registers, list[Weighted]]:
    """Gives the sum, and the terms that no instruction takes: those whose operands differ in sign."""
    pairs, terms = _side_by_side(select, start.type, terms)
    usable = [(value, *found) for value, weight in terms if (found := _common_lanes(value, weight))]
    rest = [term for term in terms if not _common_lanes(*term)]
    totals = None if start.equals(0) else [resized(r, start.type, 128) for r in select(start)]

    for lanes, loads in pairs:
        wide = register(lanes.wider, 128)
        if totals is None:
            totals = [call("paddl", lanes, load, result=lanes.wider) for load in loads]
        else:
            groups = zip(totals, loads, strict=True)
            totals = [
                named(f"vpadalq_{suffix(lanes)}", wide, as_lanes(t, lanes.wider), as_lanes(x, lanes))
                for t, x in groups
            ]

    def parts(node: Node, lanes: DType) -> list[Node]:
        return [half for r in select(node) for half in halves(r, lanes)]

    def each(name: str, lanes: DType, *operands: list[Node]) -> list[Node]:
        wide = lanes.wider
        groups = zip(*([[as_lanes(t, wide) for t in totals]] if totals else []), *operands, strict=True)
        return [named(f"v{name}_{suffix(lanes)}", register(wide, 128), *group) for group in groups]

    # A sum starts best with a product, or with two plain terms at once.
    usable.sort(key=lambda term: (term[3], not term[2].equals(1)))
    added = [term for term in usable if term[2].equals(1) and not term[3] and not term[1].signed]
    for term in [term for term in added if _are_distances(select(term[0]), term[1])]:
        usable.remove(term)
        made = [plain(r) for r in select(term[0])]
        sides = ([half for r in made for half in halves(r.args[side], term[1])] for side in (0, 1))
        totals = each("abal" if totals else "abdl", term[1], *sides)
    ones = [term for term in usable if term[2].equals(1) and term[1] is usable[0][1]]
    if totals is None and len(ones) > 1 and not ones[0][3]:
        (a, lanes, _, _), (b, _, _, subtracts) = ones[:2]
        totals = each("subl" if subtracts else "addl", lanes, parts(a, lanes), parts(b, lanes))
        usable.remove(ones[0])
        usable.remove(ones[1])
    usable.sort(key=lambda term: (term[3], term[2].equals(1)))
    for value, lanes, weight, subtracts in usable:
        if totals is None and subtracts:
            totals = [resized(r, start.type, 128) for r in select(start)]
        if weight.equals(1):
            totals = each(
                "movl" if not totals else "subw" if subtracts else "addw", lanes, parts(value, lanes)
            )
        else:
            name = "mull" if not totals else "mlsl" if subtracts else "mlal"
            totals = each(name, lanes, parts(value, lanes), parts(weight, lanes))
    bits = select.register_bits(start.type)
    return [resized(total, lanes_of(total.type), bits) for total in totals] if totals else select(start), rest
