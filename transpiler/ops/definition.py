"""The table of compound operations."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from ..ir import op
from ..ir.node import Node
from ..ir.term import Operand, Term

Formula = Callable[..., Term]


@dataclass(frozen=True)
class Arithmetic:
    """What a math function's formula may use. Its error bound must hold with and without `fused`."""

    fused: bool

    def mul_add(self, a: Term, b: Operand, c: Operand) -> Term:
        return a.apply(op.FMA, b, c) if self.fused else a * b + c


@dataclass(frozen=True)
class MathFunction:
    """Emitted once a type as a C function, scalar or vector. Formulas take an Arithmetic, then the operands.

    Where `is_rare` holds, `careful` gives the result instead of `formula`. If it calls the C runtime, it runs
    a lane at a time.
    """

    formula: Formula
    is_rare: Formula | None = None
    careful: Formula | None = None

    @property
    def parameter_names(self) -> list[str]:
        return list(inspect.signature(self.formula).parameters)[1:]


# Operations that an instruction set may have; where it has not, the formula stands in.
EXPANSIONS: dict[str, Formula] = {}
# By name and width in bits.
MATH_FUNCTIONS: dict[tuple[str, int], MathFunction] = {}


def expansion(formula: Formula) -> Formula:
    EXPANSIONS[formula.__name__] = formula
    return formula


def expand(node: Node) -> Node:
    return EXPANSIONS[node.op](*map(Term, node.args)).node
