"""The chain rule inside one definition: from the adjoints of its values to those of what it reads."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..ir import build, op
from ..ir.node import Node
from ..ir.term import Operand, Term, where
from ..ir.traverse import postorder


def times(a: Term, b: Operand) -> Term:
    """`a * b`, but 0 where `a` is 0: an infinity or a NaN in a value that is not used must not spread."""
    factor = a.like(b)
    if math.isfinite(factor.node.lo) and math.isfinite(factor.node.hi):
        return a * factor
    return where(a.eq(0), 0, a * factor)


def _is_guarded_product(select: Node) -> bool:
    """Whether `times` made it. Its slope at 0 is that of the product, not that of the constant."""
    condition, zero, product = select.args
    if condition.op != op.EQ or not zero.equals(0) or not condition.args[1].equals(0):
        return False
    return condition.args[0] is product or (product.op == op.MUL and condition.args[0] in product.args)


def _call(name: str, *args: Term) -> Term:
    return Term(build.apply(name, *(arg.node for arg in args), value=False))


def _root(x: Term) -> Term:
    return x.apply(op.SQRT)


def _power_slopes(result: Term, x: Term, y: Term) -> Sequence[Operand]:
    return times(y, _call("pow", x, y - 1)), times(result, _call("log", x))


def _asinh_slope(result: Term, x: Term) -> Sequence[Operand]:
    # Past this size x * x may overflow, and adding 1 to it changes nothing.
    return (1 / where(abs(x) > 1e9, abs(x), _root(x * x + 1)),)


def _tanh_slope(result: Term, x: Term) -> Sequence[Operand]:
    # 1 - result * result would cancel to 0 long before the slope does.
    inverse = 1 / _call("cosh", x)
    return (inverse * inverse,)


# From an operation's result and operands, its slope in each operand.
SLOPES: dict[str, Callable[..., Sequence[Operand]]] = {
    op.MUL: lambda r, a, b: (b, a),
    op.DIV: lambda r, a, b: (1 / b, -r / b),
    op.FMA: lambda r, a, b, c: (b, a, 1),
    op.SQRT: lambda r, x: (0.5 / r,),
    "exp": lambda r, x: (r,),
    "log": lambda r, x: (1 / x,),
    "pow": _power_slopes,
    "sin": lambda r, x: (_call("cos", x),),
    "cos": lambda r, x: (-_call("sin", x),),
    "tan": lambda r, x: (r * r + 1,),
    "asin": lambda r, x: (1 / _root((1 - x) * (1 + x)),),
    "acos": lambda r, x: (-1 / _root((1 - x) * (1 + x)),),
    "atan": lambda r, x: (1 / (x * x + 1),),
    "atan2": lambda r, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "sinh": lambda r, x: (_call("cosh", x),),
    "cosh": lambda r, x: (_call("sinh", x),),
    "tanh": _tanh_slope,
    "asinh": _asinh_slope,
    "acosh": lambda r, x: (1 / (_root(x - 1) * _root(x + 1)),),
    "atanh": lambda r, x: (1 / ((1 - x) * (1 + x)),),
    "erf": lambda r, x: (_call("exp", -(x * x)) * (2 / math.sqrt(math.pi)),),
    "fast_sin": lambda r, x: (_call("fast_cos", x),),
    "fast_cos": lambda r, x: (-_call("fast_sin", x),),
    "fast_exp": lambda r, x: (r,),
    "fast_log": lambda r, x: (1 / x,),
    "fast_pow": _power_slopes,
}
_PASSING = frozenset((op.LIKELY, op.STRICT, op.PROMISE, op.ASSUME))


def _operand_adjoints(node: Node, adjoint: Term) -> Iterable[tuple[Node, Term]] | None:
    """The share of the adjoint that goes to each operand, or None if the operation has no derivative."""
    name, args = node.op, node.args

    def choice(first: Term, a: Node, b: Node) -> list[tuple[Node, Term]]:
        return [(a, where(first, adjoint, 0)), (b, where(first, 0, adjoint))]

    if name in op.ROUNDINGS or not args:
        return []
    if name in _PASSING:
        return [(args[0], adjoint)]
    if name == op.CAST:
        return [(args[0], adjoint.to(args[0].type))] if args[0].type.is_float else []
    if name == op.NEG:
        return [(args[0], -adjoint)]
    if name in (op.ADD, op.SUB):
        return [(args[0], adjoint), (args[1], adjoint if name == op.ADD else -adjoint)]
    if name == op.ABS:
        return [(args[0], where(Term(args[0]) > 0, adjoint, -adjoint))]
    if name in (op.MIN, op.MAX):
        a, b = map(Term, args)
        return choice(a <= b if name == op.MIN else a >= b, *args)
    if name == op.SELECT:
        return [(args[2], adjoint)] if _is_guarded_product(node) else choice(Term(args[0]), *args[1:])
    if name in SLOPES:
        slopes = SLOPES[name](Term(node), *map(Term, args))
        return [(arg, times(adjoint, slope)) for arg, slope in zip(args, slopes, strict=True)]
    return None


@dataclass
class Gradient:
    """`reads` holds the adjoint of each call and Param. `obstacles` are the operations that stopped it."""

    reads: dict[Node, Node] = field(default_factory=dict)
    obstacles: list[Node] = field(default_factory=list)


def pull_back(seeds: Sequence[tuple[Node, Node]]) -> Gradient:
    """Takes float values, each with its adjoint."""
    adjoints: dict[Node, Node] = {}
    result = Gradient()

    def receive(node: Node, share: Node) -> None:
        adjoints[node] = build.add(adjoints[node], share) if node in adjoints else share

    for value, seed in seeds:
        receive(value, seed)
    for node in postorder([value for value, _ in seeds], lambda node: node.type.is_float)[::-1]:
        if node not in adjoints:
            continue
        if node.op in (op.CALL, op.VAR):
            result.reads[node] = adjoints[node]
        elif (shares := _operand_adjoints(node, Term(adjoints[node]))) is None:
            result.obstacles.append(node)
        else:
            for operand, share in shares:
                receive(operand, share.node)
    return result
