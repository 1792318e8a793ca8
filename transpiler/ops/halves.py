"""float16 and bfloat16, held as 16 bits and computed in float32."""

from ..ir import build
from ..ir.node import Node
from ..ir.term import Term, where
from ..ir.types import BF16, F32, F64, I32, U16, U32, DType
from .definition import expansion

_INFINITY = 0x7F800000
_BIAS_DIFFERENCE = (127 - 15) << 23


@expansion
def float16_to_float32(bits: Term) -> Term:
    wide = bits.to(U32)
    magnitude = wide & 0x7FFF
    normal = (magnitude << 13) + _BIAS_DIFFERENCE
    subnormal = (magnitude.to(I32).to(F32) * 2.0**-24).bits_as(U32)
    result = where(magnitude < 0x400, subnormal, where(magnitude >= 0x7C00, normal | _INFINITY, normal))
    return (result | (wide & 0x8000) << 16).bits_as(F32)


@expansion
def float32_to_float16(x: Term) -> Term:
    bits = x.bits_as(U32)
    magnitude = bits & 0x7FFFFFFF
    normal = (magnitude - _BIAS_DIFFERENCE + 0xFFF + (magnitude >> 13 & 1) >> 13).min(0x7C00)
    # Adding a half leaves the multiple of 2**-24, correctly rounded, in the low bits.
    subnormal = (abs(x) + 0.5).bits_as(U32) & 0x7FF
    result = where(magnitude > _INFINITY, 0x7E00, where(abs(x) < 2.0**-14, subnormal, normal))
    return (result | bits >> 16 & 0x8000).to(U16)


@expansion
def float32_to_bfloat16(x: Term) -> Term:
    bits = x.bits_as(U32)
    return (where(x.eq(x), bits + 0x7FFF + (bits >> 16 & 1), bits | 0x400000) >> 16).to(U16)


def widen_half(dtype: DType, bits: Node) -> Node:
    """The float32 that these bits stand for."""
    if dtype is BF16:
        return (Term(bits).to(U32) << 16).bits_as(F32).node
    if bits.is_const:
        return float16_to_float32(Term(bits)).node
    return build.apply("float16_to_float32", bits, dtype=F32)


def narrow_to_half(dtype: DType, value: Node) -> Node:
    """The bits of the nearest value of a 16-bit float type."""
    if value.type is not F32:
        exact = value.type.is_integer and max(-value.lo, value.hi) <= 1 << 24
        value = build.cast(F32, value) if exact else _round_to_odd(Term(value).to(F64)).node
    formula = float32_to_bfloat16 if dtype is BF16 else float32_to_float16
    if value.is_const and value.value == value.value:
        return formula(Term(value)).node
    return build.apply(formula.__name__, value, dtype=U16)


def _round_to_odd(x: Term) -> Term:
    """A float32 that rounds to 16 bits as `x` itself does: an inexact one has its last bit set."""
    nearest = x.to(F32)
    bits = nearest.bits_as(U32)
    toward_zero = where(abs(nearest.to(F64)) > abs(x), bits - 1, bits)
    return where(nearest.to(F64).eq(x), bits, toward_zero | 1).bits_as(F32)
