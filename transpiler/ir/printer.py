"""IR as text, for messages and for `compile_to_lowered_stmt`."""

from __future__ import annotations

from . import op, stmt
from .node import Node, Variable
from .types import BOOL, F32, I32, INDEX

_INFIX = {
    **{op.ADD: "+", op.SUB: "-", op.MUL: "*", op.DIV: "/", op.MOD: "%", op.SHL: "<<", op.SHR: ">>"},
    **{op.EQ: "==", op.NE: "!=", op.LT: "<", op.LE: "<=", op.AND: "&", op.OR: "|", op.XOR: "^"},
}
_LEVELS = {**dict.fromkeys((op.MUL, op.DIV, op.MOD), 1), **dict.fromkeys((op.ADD, op.SUB, op.LINEAR), 2)}
_MOST_NODES = 400


def expression_text(root: Node, most_nodes: int = _MOST_NODES) -> str:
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
            return node.name
        if node.is_const:
            if node.type is BOOL:
                return str(bool(node.value))
            return str(node.value) if node.type in (I32, F32, INDEX) else f"{node.type}({node.value})"
        if remaining < 0:
            return "..."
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
        if node.op in (op.LOAD, op.VECTOR_LOAD, op.ADDRESS):
            return f"{'&' * (node.op == op.ADDRESS)}{args[0]}[{args[1]}]"
        if node.op == op.INTRINSIC:
            return str(node.value).format(*args)
        name = node.type.name if node.op == op.CAST else node.value.name if node.op == op.EXTERN else node.op
        return f"{name}({', '.join(args)})"

    return text(root)


def _message(pieces: tuple[str, ...], shown: tuple[Node, ...]) -> str:
    parts = [part for pair in zip(pieces, (*shown, ""), strict=True) for part in pair]
    return ", ".join(repr(part) for part in parts if part != "")


def heading(s: stmt.Stmt) -> str:
    match s:
        case stmt.Let():
            return f"{'var' if s.mutable else 'let'} {s.variable!r} = {s.value!r}"
        case stmt.Assign():
            return f"{s.variable!r} = {s.value!r}"
        case stmt.Store():
            return f"{s.pointer!r}[{s.offset!r}] {'+=' if isinstance(s, stmt.AtomicAdd) else '='} {s.value!r}"
        case stmt.For():
            detail = f" step {s.step}" * (s.step != 1) + f" except {list(s.skip)}" * bool(s.skip)
            return f"{s.kind.value} {s.variable!r} in [{s.lo!r}, {s.hi!r}]{detail}:"
        case stmt.If():
            return f"if {s.condition!r}:"
        case stmt.Comment():
            return "# " + " ".join(s.text.split())
        case stmt.Allocate():
            return f"allocate {s.pointer!r}: {s.element}{list(s.extents)}"
        case stmt.Check():
            return f"check {s.condition!r} else {s.failure.code.name}"
        case stmt.Print():
            return f"print {_message(s.pieces, s.shown)}"
        case stmt.Describe():
            return f"let {s.variable!r} = buffer({s.pointer!r}, {list(s.shape)})"
        case stmt.ParallelFor():
            return f"parallel {s.variable!r} in [{s.lo!r}, {s.hi!r}]: {s.task.name}(...)"
        case stmt.Exclusive():
            return "exclusive:"
    return f"{type(s).__name__.lower()} {s.expressions()[0]!r}"
