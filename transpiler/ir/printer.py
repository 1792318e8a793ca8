"""IR as text, for messages, comments and the lowered form."""

from collections.abc import Mapping

from . import op
from .node import Node, Variable
from .types import BOOL, F32, I32, INDEX

_INFIX = {
    **{op.ADD: "+", op.SUB: "-", op.MUL: "*", op.DIV: "/", op.MOD: "%", op.SHL: "<<", op.SHR: ">>"},
    **{op.EQ: "==", op.NE: "!=", op.LT: "<", op.LE: "<=", op.AND: "&", op.OR: "|", op.XOR: "^"},
}
_LEVELS = {**dict.fromkeys((op.MUL, op.DIV, op.MOD), 1), **dict.fromkeys((op.ADD, op.SUB, op.LINEAR), 2)}
_MOST_NODES = 400


def expression_text(
    root: Node, most_nodes: int = _MOST_NODES, names: Mapping[Variable, str] | None = None
) -> str:
    """Shared operands are written out each time, so a large expression is cut short."""
    remaining = most_nodes

    def grouped(node: Node, loosest: int = 0) -> str:
        is_infix = node.op in _INFIX or node.op == op.LINEAR
        return f"({text(node)})" if is_infix and _LEVELS.get(node.op, 4) > loosest else text(node)

    def operand(node: Node, beside: Node, loosest: int) -> str:
        """A number takes its type from the other operand."""
        return (
            str(node.value)
            if node.is_const and node.type.is_integer and not beside.is_const
            else grouped(node, loosest)
        )

    def text(node: Node) -> str:
        nonlocal remaining
        remaining -= 1 + (node.depth > 100) * 3
        if isinstance(node, Variable):
            return (names or {}).get(node) or node.name.replace("$", ".")
        if node.is_const:
            if node.type is BOOL:
                return str(bool(node.value))
            return str(node.value) if node.type in (I32, F32, INDEX) else f"{node.type}({node.value})"
        if remaining < 0:
            return "..."
        if node.op == op.ADD and node.type.is_integer and node.args[1].equals(0):
            return text(node.args[0])
        if node.op == op.ADD and node.type.signed and node.args[1].is_const and node.args[1].value < 0:
            return f"{grouped(node.args[0], 2)} - {-node.args[1].value}"
        if node.op in _INFIX:
            level = _LEVELS.get(node.op, 3 if node.op in op.COMPARISONS else 0)
            a, b = node.args
            return f"{operand(a, b, level)} {_INFIX[node.op]} {operand(b, a, level - 1)}"
        if node.op == op.LINEAR:
            terms = sorted(zip(node.value[1], node.args, strict=True), key=lambda term: term[0] < 0)
            parts = [f"{'-+'[k > 0]} {f'{abs(k)} * ' * (abs(k) != 1)}{grouped(atom)}" for k, atom in terms]
            parts += [f"{'-+'[node.value[0] > 0]} {abs(node.value[0])}"] * (node.value[0] != 0)
            return " ".join(parts).removeprefix("+ ")
        if node.op == op.MAX and node.args[0].op == op.MIN and node.type is not INDEX:
            (value, most), least = node.args[0].args, node.args[1]
            return f"clamp({text(value)}, {text(least)}, {text(most)})"
        args = [text(arg) for arg in node.args]
        if node.op == op.CALL:
            source, element = node.value
            return f"{source.name}[{', '.join(args)}]" + (f"[{element}]" if element else "")
        if node.op == op.VECTOR_LOAD:
            verb = "vector" if node.type.is_register else node.value.template.partition("(")[0]
            return f"{verb}(&{args[0]}[{args[1]}])"
        if node.op in (op.LOAD, op.ADDRESS):
            return f"{'&' * (node.op == op.ADDRESS)}{args[0]}[{args[1]}]"
        if node.op == op.INTRINSIC:
            return str(node.value).format(*args)
        name = node.type.name if node.op == op.CAST else node.value.name if node.op == op.EXTERN else node.op
        return f"{name}({', '.join(args)})"

    return text(root)
