"""What is known of the low bits of addresses."""

from collections.abc import Callable

from ..ir import index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, For, Let, Stmt
from ..ir.traverse import Rewriter
from ..ir.types import INDEX

_ANY = 1 << 62  # what divides 0
_LARGEST_FOLLOWED = 200


def divisor(node: Node) -> int:
    """A power of two that divides every value of the coordinate."""
    if node.is_const:
        return int(node.value & -node.value) or _ANY
    if node.op == op.LINEAR:
        parts = (abs(k & -k) * divisor(atom) for k, atom in zip(node.value[1], node.args, strict=True))
        return min(divisor(index.number(node.value[0])), *parts)
    if node.op == op.MUL and node.type is INDEX:
        return divisor(node.args[0]) * divisor(node.args[1])
    if node.op in (op.MIN, op.MAX, op.SELECT, op.ASSUME) and node.type is INDEX:
        return min(map(divisor, node.args[node.op == op.SELECT :]))
    return 1


class Alignments:
    """`of_pointer` gives a power of two that divides an array's address, and `before` has run already."""

    def __init__(self, of_pointer: Callable[[Variable], int], before: Body) -> None:
        self.of_pointer, self._before = of_pointer, list(before)
        self._values: dict[Variable, Node] = {}
        self._changing: set[Variable] = set()

    def _expanded(self, node: Node) -> Node:
        return Rewriter(replacements={v: self._values[v] for v in node.free if v in self._values})(node)

    def note(self, stmt: Stmt) -> None:
        """Takes in what a statement says of the variable that it declares."""
        earlier, self._before = self._before, []
        for each in earlier:
            self.note(each)
        if isinstance(stmt, For):
            turn = Variable(stmt.variable.name, INDEX, (0, index.COORDINATE_LIMIT))
            value = index.add(self._expanded(stmt.lo), index.scaled(turn, stmt.step))
        elif isinstance(stmt, Let) and stmt.variable.type is INDEX and not stmt.mutable:
            value = self._expanded(stmt.value)
        else:
            self._changing.update([stmt.variable] if isinstance(stmt, Let) and stmt.mutable else ())
            return
        # A value that changes, as a window's start does, may differ between two places that name it.
        is_fixed = all(v.type.kind != "opaque" and v not in self._changing for v in value.free)
        if is_fixed and value.size <= _LARGEST_FOLLOWED:
            self._values[stmt.variable] = value
        else:
            self._values.pop(stmt.variable, None)

    def remainder(self, pointer: Variable, offset: Node, size: int, modulus: int) -> int | None:
        """Of the address of an element of `size` bytes, if it is always the same."""
        rest, constant = index.split_offset(self._expanded(offset))
        is_known = self.of_pointer(pointer) >= modulus and rest.size <= _LARGEST_FOLLOWED * 4
        return constant * size % modulus if is_known and divisor(rest) * size >= modulus else None
