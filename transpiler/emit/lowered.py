"""The statements that the C is printed from, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..ir.printer import heading
from ..ir.stmt import Body, Comment, Subroutine
from .module import Export
from .stages import marked, without_marks


def _lines(body: Body, indent: str) -> Iterator[str]:
    for stmt in body:
        line = indent + heading(stmt)
        yield from marked(stmt, [line]) if isinstance(stmt, Comment) else [line]
        for position, inner in enumerate(stmt.bodies()):
            if position and inner:
                yield indent + "else:"
            yield from _lines(inner, indent + "  ")


def lowered_text(exports: Sequence[Export]) -> tuple[str, list[str | None]]:
    """With the stage of each line."""
    lines = []
    for module in (module for export in exports for module in export.variants):
        for routine in (*module.subroutines, Subroutine(module.name, module.parameters, module.body)):
            lines.append(f"def {routine.name}({', '.join(p.name for p in routine.parameters)}):")
            lines += [*_lines([routine.stage, *routine.body] if routine.stage else routine.body, "  "), ""]
    return without_marks("\n".join(lines))
