"""`stmt_html`: the lowered form, the C and the assembly side by side, linked by stage."""

import html
import re
from collections import Counter
from pathlib import Path
from string import Template

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_alias

# A text, and the stage of each of its lines.
Staged = tuple[str, list[str | None]]

_NOISE = re.compile(
    r"\s*(\.(loc|file|cfi_\w+|cv_\w+)\b|\.?L(tmp|VL|BB\d+:|BE|FB|FE|func_|text|etext)|(#|//|@|;).*DEBUG_)"
)
_SECTION = re.compile(r"\s*\.(section|text|data|bss)\b")
_LOCATION = re.compile(r"\s*\.(?:loc|cv_loc\s+\d+)\s+(\d+)\s+(\d+)")
_INSTRUCTION = re.compile(r"\s+(?:\{\s*)?(?:[\w:.]+ [-+|&^]?= (?=\w+\())?([a-z][\w.]*)")


def staged_assembly(text: str, file: str, stages: list[str | None]) -> Staged:
    """Of assembly with line numbers for the C in `file`. Inlined helpers count for the stage around them."""
    own = set(re.findall(rf'\.(?:cv_)?file\s+(\d+)\s.*"(?:[^"]*[/\\])?{re.escape(file)}"', text))
    lines, found, stage, is_debug = [], list[str | None](), None, False
    for line in text.splitlines():
        is_debug = "debug" in line.lower() or "DWARF" in line if _SECTION.match(line) else is_debug
        if (at := _LOCATION.match(line)) and at[1] in own and 0 < int(at[2]) <= len(stages):
            stage = stage if stages[int(at[2]) - 1] is None else stages[int(at[2]) - 1]
        elif re.match(r"(?!L)[A-Za-z_][\w.]*:", line):
            stage = None
        if not is_debug and line.strip() and not _NOISE.match(line):
            lines.append(line)
            found.append(stage)
    return "\n".join(lines), found


def _pane(title: str, language: str, staged: Staged, numbers: dict[str, int]) -> str:
    text, stages = staged
    lexer = get_lexer_by_alias(language, stripnl=False)
    coloured = highlight(text.replace("\r", " "), lexer, HtmlFormatter(nowrap=True)).split("\n")
    lines = (
        f'<div data-stage="{numbers[stage]}">{line}</div>' if stage else f"<div>{line}</div>"
        for line, stage in zip(coloured, stages, strict=False)
    )
    return f"<section><h2>{title}</h2><pre>{''.join(lines)}</pre></section>"


def _row(stage: str, number: int, assembly: Staged) -> str:
    lines = (line for line, own in zip(assembly[0].split("\n"), assembly[1], strict=False) if own == stage)
    counts = Counter(found[1] for line in lines if (found := _INSTRUCTION.match(line)))
    listed = " ".join(f"<b>{html.escape(name)}</b>&times;{count}" for name, count in counts.most_common())
    return f'<tr><th><button data-stage="{number}">{html.escape(stage)}</button><td>{listed}'


def page(title: str, targets: str, lowered: Staged, source: Staged, assembly: Staged) -> str:
    numbers = {stage: i for i, stage in enumerate(dict.fromkeys(filter(None, lowered[1] + source[1])))}
    panes = (("Lowered", "python", lowered), ("C", "c", source), ("Assembly", "gas", assembly))
    return Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        title=html.escape(title),
        targets=html.escape(targets),
        colours="\n".join(HtmlFormatter().get_token_style_defs("pre")),  # type: ignore[no-untyped-call]
        stages="".join(_row(stage, number, assembly) for stage, number in numbers.items()),
        panes="".join(_pane(*pane, numbers) for pane in panes),
    )
