"""Operators on nodes, for writing the definitions of operations as formulas."""

from collections.abc import Callable

from . import build, op
from .node import Node
from .types import DType


def _forward(name: str) -> Callable[[Term, Operand], Term]:
    return lambda self, other: Term(build.binary(name, self.node, self.like(other).node))


def _reflected(name: str) -> Callable[[Term, Operand], Term]:
    return lambda self, other: Term(build.binary(name, self.like(other).node, self.node))


class Term:
    """A node with operators. Nothing is promoted: a Python number takes the other operand's type."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def type(self) -> DType:
        return self.node.type

    def like(self, value: Operand) -> Term:
        return value if isinstance(value, Term) else Term(build.const(self.type, value))

    __add__, __radd__ = _forward(op.ADD), _reflected(op.ADD)
    __sub__, __rsub__ = _forward(op.SUB), _reflected(op.SUB)
    __mul__, __rmul__ = _forward(op.MUL), _reflected(op.MUL)
    __truediv__, __rtruediv__ = _forward(op.DIV), _reflected(op.DIV)
    __mod__ = _forward(op.MOD)
    __and__, __or__, __xor__ = _forward(op.AND), _forward(op.OR), _forward(op.XOR)
    __lshift__, __rshift__ = _forward(op.SHL), _forward(op.SHR)
    __lt__, __gt__ = _forward(op.LT), _reflected(op.LT)
    __le__, __ge__ = _forward(op.LE), _reflected(op.LE)
    eq, ne = _forward(op.EQ), _forward(op.NE)
    min, max = _forward(op.MIN), _forward(op.MAX)

    def __neg__(self) -> Term:
        return Term(build.negate(self.node))

    def __invert__(self) -> Term:
        return Term(build.logical_not(self.node))

    def __abs__(self) -> Term:
        return Term(build.absolute(self.node))

    def to(self, dtype: DType) -> Term:
        return Term(build.cast(dtype, self.node))

    def bits_as(self, dtype: DType) -> Term:
        return Term(build.reinterpret(dtype, self.node))

    def apply(self, name: str, *others: Operand) -> Term:
        """The operation `name` on this and further operands of the same type."""
        return Term(build.apply(name, self.node, *(self.like(other).node for other in others)))


Operand = Term | int | float


def where(condition: Term, a: Operand, b: Operand) -> Term:
    """`a` if the condition holds, else `b`. One of the two must be a Term."""
    model = a if isinstance(a, Term) else b
    assert isinstance(model, Term)
    return Term(build.select(condition.node, model.like(a).node, model.like(b).node))
