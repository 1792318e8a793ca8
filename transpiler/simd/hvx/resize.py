"""Widening and narrowing lanes on HVX, whose arithmetic deals them to even and odd vectors."""

from collections.abc import Sequence
from typing import NamedTuple

from ...ir import build
from ...ir.node import Node
from ...ir.types import DType
from ..isa import Narrowing, Split
from .registers import broadcast, call, halves, letters, size_letter


class Shifted(NamedTuple):
    """What a register is the right shift of, which a narrowing instruction may do as well."""

    value: Node
    lanes: DType
    places: int
    rounds: bool


def widen(value: Node, source: DType, split: Split | None) -> list[Node]:
    verb = "vunpack" if split is not Split.EVEN_ODD else "vsxt" if source.signed else "vzxt"
    both = halves(call(f"W{letters(source.wider)}_{verb}_V{letters(source)}", value))
    return both if split else both[:1]


def _saturating_shift(even: Shifted, odd: Shifted, result: DType, version: int) -> Node | None:
    source, count = even.lanes, even.places
    if not source.signed and result.signed:
        return None
    name = f"V{letters(result)}_{{}}_V{letters(source)}V{letters(source)}"
    if even.rounds and count == result.bits:
        return call(name.format("vround") + "_sat", odd.value, even.value)
    if count >= result.bits or (
        not source.signed and version < 65 and not (even.rounds and source.bits == 32)
    ):
        return None
    return call(name.format("vasr") + "R" + "_rnd" * even.rounds + "_sat", odd.value, even.value, count)


def _with_shift(
    shifts: Sequence[Shifted], source: DType, result: DType, how: Narrowing, version: int
) -> Node | None:
    (even, odd), s = shifts, size_letter(result)
    if even[1:] != odd[1:] or even.lanes.bits != source.bits:
        return None
    if how is not Narrowing.SATURATE and not even.rounds and even.places == result.bits:
        return call(f"V{s}_vshuffo_V{s}V{s}", odd.value, even.value)
    if how is not Narrowing.SATURATE and not even.rounds and even.places < result.bits == 16:
        return call("Vh_vasr_VwVwR", odd.value, even.value, even.places)
    keeps_value = source.signed or not even.lanes.signed
    return (
        _saturating_shift(even, odd, result, version) if how is not Narrowing.WRAP and keeps_value else None
    )


def narrow(
    values: Sequence[Node],
    source: DType,
    result: DType,
    split: Split | None,
    how: Narrowing,
    shifts: dict[Node, Shifted],
    version: int,
) -> Node:
    low, high, s, wide = values[0], values[-1], size_letter(result), size_letter(source)
    is_dealt, known = split is Split.EVEN_ODD, [shifts[value] for value in values if value in shifts]
    if len(known) == 2 and (fused := _with_shift(known, source, result, how, version)) is not None:
        return fused if is_dealt else call(f"V{s}_vdeal_V{s}", fused)
    if how is Narrowing.SATURATE and not source.signed:
        limit = broadcast(build.const(source, result.hi), low.type.bits)
        less = f"Q_vcmp_gt_Vu{wide}Vu{wide}"
        low, high = (
            call("Vuh_vmin_VuhVuh", v, limit)
            if source.bits == 16
            else call("V_vmux_QVV", call(less, v, limit), limit, v)
            for v in (low, high)
        )
    elif how is Narrowing.SATURATE and not is_dealt:
        return call(f"V{letters(result)}_vpack_V{wide}V{wide}_sat", high, low)
    elif how is Narrowing.SATURATE and result.signed == (result.bits == 16):
        return call(f"V{letters(result)}_vsat_V{wide}V{wide}", high, low)
    elif how is Narrowing.SATURATE:
        return call(f"V{letters(result)}_vasr_V{wide}V{wide}R_sat", high, low, 0)
    return call(f"V{s}_vshuffe_V{s}V{s}" if is_dealt else f"V{s}_vpacke_V{wide}V{wide}", high, low)
