"""Compound operations as scalar C functions, built from their definitions."""

from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, If, Return, Subroutine
from ..ir.term import Term, where
from ..ir.types import I32, DType
from ..lower.naming import name_values
from ..ops.definition import EXPANSIONS, MATH_FUNCTIONS, Arithmetic

CLAMP = "clamp"
TRUNCATE = "truncate"  # C's own cast of a float, which must be in range


def _short(dtype: DType) -> str:
    return f"{dtype.kind[0]}{dtype.bits}"


def helper_name(name: str, source: DType, result: DType, fused: bool, usual: DType) -> str:
    """The name leaves out the type of coordinates, which is `usual`."""
    if name == op.CAST:
        return f"tp_{_short(source)}_to_{_short(result)}"
    typed = source is not usual and "_to_" not in name.replace("round_to", "")
    return f"tp_{name}" + f"_{_short(source)}" * typed + "_fma" * fused


def _checked_cast(x: Term, result: DType) -> Term:
    """Out of range it gives what x86's vector instructions give."""
    if result.bits < 32:
        return x.to(I32).min(result.hi).max(result.lo).to(result)
    in_range = (x >= result.lo if result.signed else x > -1) & (x < result.hi + 1)
    if result is I32 and x.type.bits == 64:
        in_range = (x > result.lo - 1) & (x < result.hi + 1)
    return where(in_range, Term(make(TRUNCATE, result, (x.node,))), result.lo)


def define_helper(node: Node, name: str, source: DType, result: DType) -> Subroutine:
    function = MATH_FUNCTIONS.get((node.op, source.bits))
    letters = (
        function.parameter_names
        if function
        else ["x", "lo", "hi"]
        if node.op == CLAMP
        else "ab"[: len(node.args)]
    )
    parameters = [Variable(letter, source) for letter in letters]
    terms = [Term(parameter) for parameter in parameters]
    body: Body = []
    if function:
        arguments = (Arithmetic(bool(node.value)), *terms)
        if function.is_rare and function.careful:
            body.append(If(function.is_rare(*arguments).node, [Return(function.careful(*arguments).node)]))
        value = function.formula(*arguments)
    elif node.op == CLAMP:
        x, lo, hi = terms
        value = Term(make(op.MAX, source, (x.min(hi).node, lo.node), CLAMP))
    elif node.op in (op.MIN, op.MAX):
        a, b = terms
        value = where(a < b if node.op == op.MIN else b < a, a, b)
    elif node.op == op.ABS and source.is_float:
        value = (terms[0].bits_as(source.unsigned) & source.as_signed.hi).bits_as(source)
    elif node.op == op.ABS:
        value = where(terms[0] < 0, 0 - terms[0].to(result), terms[0].to(result))
    elif node.op == op.CAST:
        value = _checked_cast(terms[0], result)
    else:
        value = EXPANSIONS[node.op](*terms)
    return Subroutine(name, parameters, name_values([*body, Return(build.cast(result, value.node))]), result)
