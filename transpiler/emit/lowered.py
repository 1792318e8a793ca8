"""The statements that the C is printed from, as text."""

from collections.abc import Iterator, Sequence

from ..ir import stmt
from ..ir.node import Node
from ..ir.printer import expression_text
from .module import Export
from .stages import marked, without_marks
from .text import Names


class _Printer:
    def __init__(self) -> None:
        self.names = Names().nested()

    def _text(self, *nodes: Node) -> str:
        return ", ".join(expression_text(node, names=self.names.of) for node in nodes)

    def _heading(self, s: stmt.Stmt) -> str:
        text, declare = self._text, self.names.declare
        match s:
            case stmt.Let():
                value = text(s.value)
                return f"{'var' if s.mutable else 'let'} {declare(s.variable)} = {value}"
            case stmt.Assign():
                return f"{text(s.variable)} = {text(s.value)}"
            case stmt.VectorStore():
                return f"vector(&{text(s.pointer)}[{text(s.offset)}]) = {text(s.value)}"
            case stmt.Store():
                sign = "+=" if isinstance(s, stmt.AtomicAdd) else "="
                return f"{text(s.pointer)}[{text(s.offset)}] {sign} {text(s.value)}"
            case stmt.For():
                detail = f" step {s.step}" * (s.step != 1) + f" except [{text(*s.skip)}]" * bool(s.skip)
                return f"{s.kind.value} {declare(s.variable)} in [{text(s.lo, s.hi)}]{detail}:"
            case stmt.ParallelFor():
                call = f"{s.task.name}({text(s.variable, *s.arguments)})"
                return f"parallel {text(s.variable)} in [{text(s.lo, s.hi)}]: {call}"
            case stmt.Run():
                return f"{s.task.name}({text(*s.arguments)})"
            case stmt.If():
                return f"if {text(s.condition)}:"
            case stmt.Comment():
                return "# " + " ".join(s.text.split())
            case stmt.Allocate():
                return f"allocate {declare(s.pointer)}: {s.element}[{text(*s.extents)}]"
            case stmt.Check():
                return f"check {text(s.condition)} else {text(*s.status) or s.failure.code.name}"
            case stmt.Print():
                return f"print {'{}'.join(s.pieces)!r}" + f", {text(*s.shown)}" * bool(s.shown)
            case stmt.Describe():
                return f"let {declare(s.variable)} = buffer({text(s.pointer)}, [{text(*s.shape)}])"
            case stmt.Exclusive():
                return "exclusive:"
            case stmt.While():
                return f"while {text(s.condition)}:"
            case stmt.Barrier():
                return "barrier"
        return "return " * isinstance(s, stmt.Return) + text(*s.expressions())

    def lines(self, body: stmt.Body, indent: str) -> Iterator[str]:
        with self.names.scope():
            for s in body:
                line = indent + self._heading(s)
                yield from marked(s, [line]) if isinstance(s, stmt.Comment) else [line]
                for position, inner in enumerate(s.bodies()):
                    yield from [indent + "else:"] * bool(position and inner)
                    yield from self.lines(inner, indent + "  ")


def lowered_text(exports: Sequence[Export]) -> tuple[str, list[str | None]]:
    """With the stage of each line."""
    lines = []
    for module in (module for export in exports for module in export.variants):
        kernels = (
            stmt.Subroutine(k.launcher, k.parameters, k.body, stage=k.stage) for k in module.gpu_kernels
        )
        main = stmt.Subroutine(module.name, module.parameters, module.body)
        for routine in (*kernels, *module.subroutines, main):
            printer = _Printer()
            lines.append(f"def {routine.name}({', '.join(map(printer.names.declare, routine.parameters))}):")
            lines += [
                *printer.lines([routine.stage, *routine.body] if routine.stage else routine.body, "  "),
                "",
            ]
    return without_marks("\n".join(lines))
