"""Reductions written inside an expression. Each makes a small Func of its own."""

from collections.abc import Callable
from typing import Any

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.traverse import substitution
from ..ir.types import I32, DType
from ..program.define import add_definition, domains_in, free_variables
from ..program.function import Function, ReductionDomain
from .expr import Expr, to_node, wrap
from .variables import RDom


class _Reduction:
    """The Func for `reduce([rdom,] expr[, name])`. Its arguments are the variables left unreduced."""

    def __init__(
        self, kind: str, args: tuple[Any, ...], rdom: RDom | None, expr: Any, name: str | None
    ) -> None:
        values = list(args)
        name = values.pop() if values and isinstance(values[-1], str) else name
        expr = values.pop() if values and expr is None else expr
        rdom = values.pop() if values and isinstance(values[-1], RDom) else rdom
        if values or expr is None:
            raise HalideError(
                f"{kind} takes an optional RDom, an expression and an optional name.",
                f"write it as in hl.{kind}(f[x + r]); for a few values use +, *, hl.min or hl.max.",
            )
        value = to_node(expr)
        domains = [rdom.domain()] if rdom is not None else domains_in([value])
        if len(domains) != 1:
            raise HalideError(
                f"{kind} needs exactly one RDom to reduce over, but its expression uses {len(domains)}.",
                f"index the expression with an RDom, or name one as in hl.{kind}(r, expression).",
            )
        self.domain: ReductionDomain = domains[0]
        self.outer = tuple(
            v for v in free_variables([value, self.domain.predicate]) if v.source is not self.domain
        )
        self.args = tuple(Variable(v.name, I32) if v.source else v for v in self.outer)
        self._inside = substitution(dict(zip(self.outer, self.args, strict=True)))
        self.value = self._inside(value)
        self.function = Function(name or kind)

    def start(self, *values: Node) -> list[Node]:
        add_definition(self.function, self.args, values)
        return [self.function.call(self.args, i) for i in range(len(values))]

    def finish(self, *values: Node) -> tuple[Expr, ...]:
        # As in Halide, an RDom that is named but not used is not looped over.
        if self.domain in domains_in(values):
            add_definition(self.function, self.args, values, self.domain, self._inside(self.domain.predicate))
        else:
            add_definition(self.function, self.args, values)
        return tuple(wrap(self.function.call(self.outer, i)) for i in range(len(values)))


def _fold(kind: str, operator: str, identity: Callable[[DType], float]) -> Callable[..., Expr]:
    def reduce(*args: Any, rdom: RDom | None = None, expr: Any = None, name: str | None = None) -> Expr:
        reduction = _Reduction(kind, args, rdom, expr, name)
        dtype = reduction.value.type
        [so_far] = reduction.start(build.const(dtype, identity(dtype)))
        return reduction.finish(build.binary(operator, so_far, reduction.value))[0]

    reduce.__name__ = kind
    reduce.__doc__ = f"`{kind}([rdom,] expr[, name])`: the {kind} of the expression over its RDom."
    return reduce


sum = _fold("sum", op.ADD, lambda dtype: 0)
product = _fold("product", op.MUL, lambda dtype: 1)
minimum = _fold("minimum", op.MIN, lambda dtype: dtype.hi)
maximum = _fold("maximum", op.MAX, lambda dtype: dtype.lo)


def _search(kind: str, greatest: bool) -> Callable[..., tuple[Expr, ...]]:
    def search(
        *args: Any, rdom: RDom | None = None, expr: Any = None, name: str | None = None
    ) -> tuple[Expr, ...]:
        reduction = _Reduction(kind, args, rdom, expr, name)
        value, position = reduction.value, reduction.domain.variables
        worst = build.const(value.type, value.type.lo if greatest else value.type.hi)
        best = reduction.start(*[build.const(I32, 0)] * len(position), worst)
        better = build.lt(best[-1], value) if greatest else build.lt(value, best[-1])
        return reduction.finish(
            *(build.select(better, *pair) for pair in zip((*position, value), best, strict=True))
        )

    search.__name__ = kind
    search.__doc__ = (
        f"The coordinates of the first {'greatest' if greatest else 'least'} value, then that value."
    )
    return search


argmin = _search("argmin", greatest=False)
argmax = _search("argmax", greatest=True)
