"""Questions about syntax trees."""

from collections.abc import Iterable, Iterator
from typing import Any

from pycparser import c_ast  # type: ignore[import-untyped]

LOOPS = (c_ast.For, c_ast.While, c_ast.DoWhile)
_STEPS = ("++", "--", "p++", "p--")


def descendants(*roots: Any) -> Iterator[Any]:
    pending = [root for root in roots[::-1] if root is not None]
    while pending:
        node = pending.pop()
        yield node
        children = (
            [node.name] if isinstance(node, c_ast.StructRef) else [child for _, child in node.children()]
        )
        pending += children[::-1]


def position(node: Any) -> int:
    return int(node.coord.line)


def names_in(*roots: Any) -> set[str]:
    return {node.name for node in descendants(*roots) if isinstance(node, c_ast.ID)}


def _variable_of(place: Any) -> str:
    while isinstance(place, c_ast.StructRef) and place.type == ".":
        place = place.name
    return str(place.name) if isinstance(place, c_ast.ID) else ""


def assigned_in(*roots: Any) -> set[str]:
    """The variables that are assigned by name, in whole or in part."""
    places = (
        node.lvalue if isinstance(node, c_ast.Assignment) else node.expr
        for node in descendants(*roots)
        if isinstance(node, c_ast.Assignment) or (isinstance(node, c_ast.UnaryOp) and node.op in _STEPS)
    )
    return {*map(_variable_of, places)}


def addressed_in(root: Any) -> set[str]:
    return {_variable_of(n.expr) for n in descendants(root) if isinstance(n, c_ast.UnaryOp) and n.op == "&"}


def loop_depth(node: Any) -> int:
    return isinstance(node, LOOPS) + max((loop_depth(child) for _, child in node.children()), default=0)


def is_read_first(name: str, statements: Iterable[Any]) -> bool | None:
    """True if they may read the variable's value, False if they surely replace it first, and else None."""
    may_leave = False
    for node in (statement for statement in statements if statement is not None):
        outcome: bool | None
        if (
            isinstance(node, c_ast.Assignment)
            and node.op == "="
            and getattr(node.lvalue, "name", None) == name
        ):
            outcome = name in names_in(node.rvalue)
        elif isinstance(node, (c_ast.Compound, c_ast.ExprList)):
            outcome = is_read_first(name, [child for _, child in node.children()])
        elif isinstance(node, c_ast.For):
            outcome = is_read_first(name, [node.init, node.cond])
            outcome = outcome if outcome is not None else is_read_first(name, [node.stmt, node.next]) or None
        elif isinstance(node, (c_ast.If, c_ast.While)):
            outcome = any(is_read_first(name, [child]) for _, child in node.children()) or None
        else:
            outcome = name in names_in(node) or None
        if outcome or (outcome is False and not may_leave):
            return outcome
        may_leave |= any(
            isinstance(n, (c_ast.Break, c_ast.Continue)) for n in descendants(node)
        ) and not isinstance(node, LOOPS)
    return None
