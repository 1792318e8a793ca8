"""The widening, saturating, halving and rounding operations, bit operations, and `lerp`."""

from collections.abc import Callable, Sequence

from ..errors import HalideError
from ..ir import build, op
from ..ir.term import Term, where
from ..ir.types import BOOL, F32, F64, U64, DType
from .expr import Expr, ExprLike, loose_operands, matched, shift, shift_operands, to_node, wrap
from .operators import at_least_one, same_type, saturated
from .types import Type, value_type


def _integer(user: str, value: ExprLike) -> Term:
    node = to_node(value)
    if not node.type.is_integer:
        raise HalideError(f"{user} needs an integer, not {node.type}.", "cast it first.")
    return Term(node)


def _pair(user: str, a: ExprLike, b: ExprLike) -> tuple[Term, Term]:
    x, y = matched(_integer(user, a).node, _integer(user, b).node)
    return Term(x), Term(y)


def _wider(user: str, dtype: DType) -> DType:
    if dtype.bits == 64 or dtype is BOOL:
        raise HalideError(
            f"{user} has no type that is twice as wide as {dtype}.", "use 8- to 32-bit operands."
        )
    return F32 if build.is_half(dtype) else dtype.wider


def _same_width(name: str, what: str) -> Callable[[ExprLike, ExprLike], Expr]:
    def function(a: ExprLike, b: ExprLike) -> Expr:
        x, y = _pair(name, a, b)
        return wrap(x.apply(name, y).node)

    function.__name__, function.__doc__ = name, what
    return function


saturating_add = _same_width("saturating_add", "a + b, kept within the type's range.")
saturating_sub = _same_width("saturating_sub", "a - b, kept within the type's range.")
halving_add = _same_width("halving_add", "(a + b) / 2, without overflow.")
halving_sub = _same_width("halving_sub", "(a - b) / 2, without overflow.")
rounding_halving_add = _same_width("rounding_halving_add", "(a + b + 1) / 2, without overflow.")


def div_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """Integer division as in C, and 0 for a divisor of 0."""
    x, y = _pair("div_round_to_zero", a, b)
    return wrap((x / y if x.node.lo >= 0 and y.node.lo >= 0 else x.apply("div_round_to_zero", y)).node)


def mod_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder as in C, with the sign of a, and 0 for a divisor of 0."""
    x, y = _pair("mod_round_to_zero", a, b)
    return wrap(where(y.eq(0), 0, x - Term(to_node(div_round_to_zero(a, b))) * y).node)


def widening_add(a: ExprLike, b: ExprLike) -> Expr:
    """a + b in a type twice as wide."""
    x, y = map(Term, matched(*loose_operands(a, b)))
    wide = _wider("widening_add", x.type)
    return wrap((x.to(wide) + y.to(wide)).node)


def widening_sub(a: ExprLike, b: ExprLike) -> Expr:
    """a - b in a signed type twice as wide."""
    x, y = map(Term, matched(*loose_operands(a, b)))
    wide = _wider("widening_sub", x.type)
    wide = wide if wide.is_float else wide.as_signed
    return wrap((x.to(wide) - y.to(wide)).node)


def widening_mul(a: ExprLike, b: ExprLike) -> Expr:
    """a * b in a type twice as wide. One operand may be signed and the other not."""
    x, y = loose_operands(a, b)
    wide = _wider("widening_mul", matched(x, y)[0].type)
    return wrap(build.mul(build.cast(wide, x), build.cast(wide, y)))


def _widen_right(name: str) -> Callable[[ExprLike, ExprLike], Expr]:
    def function(a: ExprLike, b: ExprLike) -> Expr:
        user = f"widen_right_{name}"
        x, y = _integer(user, a), _integer(user, b)
        if y.type.bits == 64 or x.type is not y.type.wider:
            raise HalideError(
                f"{user} needs a first operand twice as wide as its second, not {x.type} and {y.type}.",
                "cast them so that they are, with the same signedness.",
            )
        return wrap(build.binary(name, x.node, y.to(x.type).node))

    function.__doc__ = f"Widens b to the type of a, and applies {name}."
    return function


widen_right_add, widen_right_sub, widen_right_mul = map(_widen_right, (op.ADD, op.SUB, op.MUL))


def _widening_shift(name: str, user: str, a: ExprLike, b: ExprLike) -> Expr:
    value, count = shift_operands(a, b)
    return wrap(shift(name, value.to(_wider(user, value.type)), count).node)


def widening_shift_left(a: ExprLike, b: ExprLike) -> Expr:
    """a << b in a type twice as wide."""
    return _widening_shift(op.SHL, "widening_shift_left", a, b)


def widening_shift_right(a: ExprLike, b: ExprLike) -> Expr:
    """a >> b in a type twice as wide."""
    return _widening_shift(op.SHR, "widening_shift_right", a, b)


def _rounded_right(value: Term, count: Term) -> Term:
    """For a count of at least 0: the last bit that is shifted out is added back."""
    if count.node.is_const and 0 < count.node.value < value.type.bits < 64:
        places: int = count.node.value
        return (value.to(value.type.wider) + (1 << places - 1) >> places).to(value.type)
    last_out = shift(op.SHR, value, count.max(1) - 1) & 1
    return shift(op.SHR, value, count) + where(count > 0, last_out, 0)


def rounding_shift_right(a: ExprLike, b: ExprLike) -> Expr:
    """a >> b, rounded to nearest with ties up, without overflow."""
    value, count = shift_operands(a, b)
    return wrap(
        where(count < 0, shift(op.SHL, value, abs(count.min(0))), _rounded_right(value, count.max(0))).node
    )


def rounding_shift_left(a: ExprLike, b: ExprLike) -> Expr:
    """a << b, where a negative b shifts right and rounds."""
    value, count = shift_operands(a, b)
    return wrap(
        where(count < 0, _rounded_right(value, abs(count.min(0))), shift(op.SHL, value, count.max(0))).node
    )


def _mul_shift(user: str, a: ExprLike, b: ExprLike, q: ExprLike, rounding: bool) -> Expr:
    (x, y), count = _pair(user, a, b), _integer(user, q)
    dtype, count = x.type, count.to(count.type.unsigned)
    if dtype.bits < 64:
        product = x.to(dtype.wider) * y.to(dtype.wider)
        if rounding and count.node.is_const and 0 < count.node.value <= dtype.bits:
            return wrap(saturated(dtype, product + (1 << count.node.value - 1) >> count.node.value).node)
        return wrap(
            saturated(
                dtype, _rounded_right(product, count) if rounding else shift(op.SHR, product, count)
            ).node
        )
    high, low, count = x.apply("mul_high", y), (x * y).to(U64), count.to(U64) & 127

    def shifted(by: Term) -> tuple[Term, Term]:
        """The upper and lower halves of the 128-bit product, shifted right."""
        near = shift(op.SHR, low, by & 63) | shift(op.SHL, high.to(U64) << 1, 63 - (by & 63))
        upper, fill = shift(op.SHR, high, by & 63), high >> 63 if dtype.signed else high.like(0)
        return where(by < 64, upper, fill), where(by < 64, near, upper.to(U64)).to(dtype)

    upper, lower = shifted(count)
    limit = where(upper < 0, upper.like(dtype.lo), dtype.hi)
    fits = upper.eq(lower >> 63 if dtype.signed else 0)
    carry = where(count > 0, shifted(count - 1)[1] & 1, 0) if rounding else lower.like(0)
    return wrap(where(fits, lower.apply("saturating_add", carry), limit).node)


def mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    """(a * b) >> q, computed exactly and then kept within the type's range."""
    return _mul_shift("mul_shift_right", a, b, q, rounding=False)


def rounding_mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    """(a * b) >> q, rounded to nearest and then kept within the type's range."""
    return _mul_shift("rounding_mul_shift_right", a, b, q, rounding=True)


def _bit_count(name: str, what: str) -> Callable[[ExprLike], Expr]:
    def function(value: ExprLike) -> Expr:
        return wrap(_integer(name, value).apply(name).node)

    function.__name__, function.__doc__ = name, what
    return function


popcount = _bit_count("popcount", "The number of bits that are set.")
count_leading_zeros = _bit_count("count_leading_zeros", "The number of clear bits above the highest set one.")
count_trailing_zeros = _bit_count(
    "count_trailing_zeros", "The number of clear bits below the lowest set one."
)


def _bits(value: ExprLike) -> Term:
    node = to_node(value)
    return Term(node).bits_as(node.type.unsigned)


def extract_bits(type: Type, value: ExprLike, lsb: ExprLike) -> Expr:
    """The bits of the value from position `lsb` up, as the type. Bits outside the value are 0."""
    dtype, bits, start = value_type(type), _bits(value), _integer("extract_bits", lsb)
    bits = bits.to(dtype.unsigned) if dtype.bits > bits.type.bits else bits
    moved = where(abs(start) < bits.type.bits, shift(op.SHR, bits, start), 0)
    return wrap(moved.to(dtype.unsigned).bits_as(dtype).node)


def concat_bits(values: Sequence[ExprLike]) -> Expr:
    """The bits of the values side by side, the first lowest."""
    nodes = same_type("concat_bits", *at_least_one("concat_bits", (values,)))
    dtype = nodes[0].type
    if dtype.bits * len(nodes) not in (8, 16, 32, 64):
        raise HalideError(
            f"concat_bits: {len(nodes)} values of {dtype} do not make 8, 16, 32 or 64 bits.",
            "pad with zeros.",
        )
    whole = dtype.unsigned.with_bits(dtype.bits * len(nodes))
    result = Term(build.const(whole, 0))
    for position, node in enumerate(nodes):
        result = result | _bits(wrap(node)).to(whole) << position * dtype.bits
    return wrap(result.bits_as(whole if dtype is BOOL else dtype.with_bits(whole.bits)).node)


def lerp(zero: ExprLike, one: ExprLike, weight: ExprLike) -> Expr:
    """Blends two values. The weight is a float in [0, 1], or an unsigned integer over its whole range."""
    a, b = map(Term, same_type("lerp", zero, one))
    share, dtype = Term(loose_operands(zero, one, weight)[2]), a.type
    if share.type.signed:
        raise HalideError(
            f"lerp: the weight has type {share.type}.", "use a float from 0 to 1, or an unsigned integer."
        )
    if dtype.is_float:
        share = share.to(dtype) if share.type.is_float else share.to(dtype) / share.type.hi
        return wrap((a * (1 - share) + b * share).node)
    if dtype is BOOL:
        return wrap(where(share > (0.5 if share.type.is_float else share.type.hi // 2), b, a).node)
    unsigned = dtype.unsigned
    wide, full = _wider("lerp", unsigned), int(unsigned.hi)
    if share.type.is_float:
        share = (
            share.to(F64) if dtype.bits == 32 else share.to(F32) if build.is_half(share.type) else share
        ) * full
    elif share.type.bits > dtype.bits:
        share = share / (int(share.type.hi) // full)
    else:
        share = share.to(unsigned) * (full // int(share.type.hi))
    share = share.to(unsigned)
    low, high = ((end.to(unsigned) - dtype.lo).to(wide) for end in (a, b))
    # The two weights add up to `full`, so the sum is small enough for this shortcut to dividing by it.
    total = low * (~share).to(wide) + high * share.to(wide) + (full + 1) // 2
    return wrap(((total + (total >> dtype.bits) >> dtype.bits).to(unsigned) + dtype.lo).to(dtype).node)
