"""Primitive operations in terms of others, for lanes that an instruction set does not cover."""

from collections.abc import Callable

from ..ir import build, op
from ..ir.node import Node, make
from ..ir.term import Term, where
from ..ir.types import BOOL, F32, F64, I32, U32
from ..ops.definition import EXPANSIONS, expand

Supports = Callable[[str, Node], bool]


def _top_bit(x: Term) -> int:
    return 1 << x.type.bits - 1


def _flip_sign(x: Term) -> Term:
    """Maps unsigned order to signed order, or back."""
    return (x ^ _top_bit(x)).to(x.type.unsigned if x.type.signed else x.type.as_signed)


def _raw(name: str, *terms: Term) -> Term:
    """The operation as it stands, where the constructors would turn it back into the one being expanded."""
    return Term(make(name, BOOL, tuple(term.node for term in terms)))


def _comparison(node: Node, supports: Supports) -> Term | None:
    a, b = map(Term, node.args)
    if a.type is BOOL:
        return {
            op.EQ: _raw(op.NOT, a ^ b),
            op.NE: a ^ b,
            op.LT: _raw(op.NOT, a) & b,
            op.LE: _raw(op.NOT, a) | b,
        }[node.op]
    if node.op == op.NE:
        return _raw(op.NOT, a.eq(b))
    if node.op == op.LE:
        if b.node.is_const and a.type.signed:
            return a < b + 1
        if not a.type.signed and supports(op.MIN, a.node):
            return _raw(op.EQ, Term(make(op.MIN, a.type, node.args)), a)
        return _raw(op.NOT, b < a)
    return _flip_sign(a) < _flip_sign(b) if node.op == op.LT and not a.type.signed else None


def _on_floats(node: Node) -> Term | None:
    x = Term(node.args[0])
    bits = x.bits_as(x.type.unsigned)
    if node.op == op.NEG:
        return (bits ^ _top_bit(x)).bits_as(x.type)
    return (bits & _top_bit(x) - 1).bits_as(x.type) if node.op == op.ABS else None


def _on_integers(node: Node, supports: Supports) -> Term | None:
    name, x = node.op, Term(node.args[0])
    y = Term(node.args[-1])
    if name == op.NOT:
        return x ^ -1
    if name in (op.MIN, op.MAX):
        return where(x < y, x, y) if name == op.MIN else where(y < x, x, y)
    if name == op.ABS:
        return where(x < 0, 0 - x, x).to(node.type)
    if name == op.SHR and x.type.signed and (x.type.bits == 64 or y.node.is_const):
        unsigned = x.type.unsigned
        return ((_flip_sign(x) >> y.to(unsigned)) - (x.to(unsigned).like(_top_bit(x)) >> y.to(unsigned))).to(
            x.type
        )
    if name in (op.SHL, op.SHR) and x.type.bits < 32:
        wide = x.type.wider
        return Term(make(op.CAST, x.type, (build.binary(name, x.to(wide).node, y.to(wide).node),)))
    if name == op.MUL and x.type.bits == 8:
        return (x.to(x.type.wider) * y.to(x.type.wider)).to(x.type)
    if name == "rounding_halving_add" and x.type.signed and supports(name, x.to(x.type.unsigned).node):
        return _flip_sign(_flip_sign(x).apply(name, _flip_sign(y)))
    if name == "halving_add" and not x.type.signed and supports("rounding_halving_add", x.node):
        return x.apply("rounding_halving_add", y) - ((x ^ y) & 1)
    return None


def _conversion(node: Node) -> Term | None:
    x, result = Term(node.args[0]), node.type
    if x.type is U32 and result.is_float:
        if result is F64:
            return _flip_sign(x).to(F64) + 2.0**31
        return (x >> 16).to(I32).to(F32) * 65536 + (x & 0xFFFF).to(I32).to(F32)
    if x.type.is_float and result is U32:
        return where(x < 2.0**31, x.to(I32).to(U32), _flip_sign((x.apply(op.TRUNC) - 2.0**31).to(I32)))
    return None


def expand_for_lanes(node: Node, supports: Supports) -> Node | None:
    """`supports` says whether the instruction set has an operation for lanes of a node's type."""
    if node.op in op.COMPARISONS:
        found = _comparison(node, supports)
    elif node.op == op.CAST:
        found = _conversion(node)
    elif node.args[0].type.is_float:
        found = _on_floats(node)
    else:
        found = _on_integers(node, supports)
    if found is not None:
        return found.node
    return (
        expand(node)
        if node.op in EXPANSIONS
        and node.op not in _BETTER_IN_SCALAR
        and (node.op != "mul_high" or node.type.bits < 64)
        else None
    )


_BETTER_IN_SCALAR = (op.DIV, op.MOD, "div_round_to_zero")
