"""Widening and narrowing lanes on x86."""

from collections.abc import Sequence

from ...ir import build
from ...ir.node import Node
from ...ir.types import F32, F64, I8, I64, DType
from ..isa import Narrowing, Split
from .registers import (
    as_integers,
    call,
    constant,
    from_bits,
    halves,
    integers,
    is_call,
    joined,
    low_part,
    mask_register,
    register,
    retyped,
    same,
    splat,
    suffix,
    whole,
)


def extended(value: Node, source: DType, result: DType, bits: int) -> Node:
    """The first lanes of a register, widened to fill one of `bits`."""
    needed = max(bits * source.bits // result.bits, 128)
    name = f"cvt{suffix(source, signedness=True)}_{suffix(result)}"
    return call(name, register(result, bits), low_part(value, needed))


def _is_bit_mask(value: Node, lanes: DType) -> bool:
    return is_call(value, f"movm_epi{lanes.bits}(")


def widen(value: Node, source: DType, result: DType, split: Split | None, bits: int) -> list[Node]:
    if split is None:
        return [extended(value, source, result, bits)]
    if split is Split.HALVES and source.signed and not result.is_float and _is_bit_mask(value, source):
        kind = mask_register(512 // result.bits)
        parts = (f"({kind.name}){{}}", f"({kind.name})({{}} >> {kind.bits})")
        return [from_bits(build.intrinsic(part, kind, value.args[0]), result.bits) for part in parts]
    if split is Split.EVEN_ODD:
        size, wide = source.bits, suffix(result)
        if source.signed:
            return [
                same(f"srai_{wide}", same(f"slli_{wide}", value, size), size),
                same(f"srai_{wide}", value, size),
            ]
        return [
            same(f"and_{whole(value.type)}", value, splat(2 * size, (1 << size) - 1, bits)),
            same(f"srli_{wide}", value, size),
        ]
    if result.is_float or (split is Split.HALVES and (bits > 128 or source.signed)):
        return [extended(half, source, result, bits) for half in halves(value)]
    if not source.signed:
        return unpack(value, splat(8, 0, bits), source)
    return [same(f"srai_{suffix(result)}", half, source.bits) for half in unpack(value, value, source)]


def unpack(a: Node, b: Node, lanes: DType) -> list[Node]:
    return [same(f"unpack{half}_{suffix(lanes)}", a, b) for half in ("lo", "hi")]


def _in_order(packed: Node) -> Node:
    """Packing works within each 128 bits, which leaves the halves of its two operands interleaved."""
    if packed.type.bits == 128:
        return packed
    if packed.type.bits == 256:
        return same("permute4x64_epi64", packed, 0xD8)
    return same("permutexvar_epi64", constant(I64, [0, 2, 4, 6, 1, 3, 5, 7], 512, "in_order"), packed)


def _from_doubles(values: Sequence[Node], result: DType) -> Node:
    bits = values[0].type.bits
    name = "cvtpd_ps" if result is F32 else "cvttpd_epi32"
    parts = [call(name, register(result, max(bits // 2, 128)), value, bits=bits) for value in values]
    if len(parts) == 1:
        return parts[0]
    return (
        joined(*parts)
        if bits > 128
        else retyped(same("unpacklo_epi64", *map(as_integers, parts)), parts[0].type)
    )


def narrow(values: Sequence[Node], source: DType, result: DType, split: Split | None, how: Narrowing) -> Node:
    if source is F64:
        return _from_doubles(values, result)
    if split is Split.HALVES and how is Narrowing.EXACT and all(_is_bit_mask(v, source) for v in values):
        low, high = (value.args[0] for value in values)
        name = f"kunpack{ {8: 'b', 16: 'w', 32: 'd'}[low.type.bits] }"
        return from_bits(call(name, mask_register(2 * low.type.bits), high, low, bits=512), result.bits)
    bits, si = values[0].type.bits, whole(values[0].type)
    if source.bits < 64 and how is Narrowing.WRAP and not (split is None and bits == 512):
        low_bits = splat(source.bits, (1 << result.bits) - 1, bits)
        kept = values[:1] if split is Split.EVEN_ODD else values
        values, result = (
            [*(same(f"and_{si}", value, low_bits) for value in kept), *values[len(kept) :]],
            result.unsigned,
        )
    elif how is Narrowing.SATURATE and not source.signed:
        values = [
            same(f"min_epu{source.bits}", value, splat(source.bits, int(result.hi), bits)) for value in values
        ]
        how = Narrowing.EXACT
    if split is Split.EVEN_ODD and how is not Narrowing.SATURATE and not result.signed:
        return same(f"or_{si}", values[0], same(f"slli_{suffix(source)}", values[1], result.bits))
    if split is None and bits == 512 and how is not Narrowing.SATURATE:
        return call(f"cvt{suffix(source)}_{suffix(result)}", integers(256), values[0], bits=512)
    a, b = values if split else halves(values[0]) if bits > 128 else (values[0], values[0])
    if source.bits == 64:
        floats = [retyped(value, register(F32, a.type.bits)) for value in (a, b)]
        packed = as_integers(same("shuffle_ps", *floats, 0x88))
    else:
        packed = same(f"pack{'s' if result.signed else 'us'}_{suffix(source)}", a, b)
    if split is Split.EVEN_ODD:
        size = result.bytes
        order = [
            half * 8 + i * size + byte for i in range(8 // size) for half in (0, 1) for byte in range(size)
        ]
        return same("shuffle_epi8", packed, constant(I8, order * (bits // 128), bits, "interleave"))
    return packed if split is Split.HALVES_OF_BLOCKS else _in_order(packed)
