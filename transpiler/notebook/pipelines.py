"""A Func or a Pipeline as its definitions, the graph of its stages, and its loops."""

import warnings
from collections import defaultdict
from statistics import fmean

from .. import compiler
from ..errors import HalideError
from ..lower.captions import definition_text, schedule_text
from ..lower.inline import realization_order
from ..program.function import Function
from ..program.wrappers import Source, callee
from .markup import Html, element, highlighted, view
lazy from ..lang.showing import Showing

_MOST_OPEN, _MOST_SHOWN = 24, 400  # Funcs
_LONGEST_NAME = 24
_LETTER, _HEIGHT, _ROW, _GAP = 7.3, 36, 50, 36  # pixels


def _definitions(functions: list[Function]) -> str:
    lines, schedule = [], []
    for function in functions:
        lines += [f"{function.name} = the C function {function.extern.symbol}"] if function.extern else []
        for number, stage in enumerate(function.stages):
            lines.append(definition_text(function, stage))
            schedule += schedule_text(function, number, stage)
            for special in stage.specializations:
                own = special.definition.schedule.directives
                schedule.append(
                    ".".join((function.stage_name(number), f"specialize({special.condition!r})", *own))
                )
    return "\n".join([*lines, *[""] * bool(schedule), *schedule])


def _role(source: Source, outputs: list[Function]) -> tuple[str, str]:
    """Its class in the style sheet, and a note."""
    if not isinstance(source, Function):
        return "tp-input", f"{source.dtype} input"
    level, types = source.schedule.compute.level, ", ".join(str(output.dtype) for output in source.outputs)
    if source in outputs or level.is_root:
        return "tp-stored", f"{types}, {'output' if source in outputs else 'root'}"
    return (
        ("tp-inline", f"{types}, inline")
        if level.is_inline
        else ("tp-stored", f"at {level.function}.{level.variable!r}")
    )


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _graph(functions: list[Function], outputs: list[Function]) -> Html:
    """Each source stands one column before its first reader."""
    reads = {f: [callee(source, f) for source in f.sources()] for f in functions}
    back: dict[Source, int] = dict.fromkeys(outputs, 0)
    readers: defaultdict[Source, list[Function]] = defaultdict(list)
    for function in functions[::-1]:
        for source in reads[function]:
            back[source] = max(back.get(source, 0), back[function] + 1)
            readers[source].append(function)
    columns: list[list[Source]] = [[] for _ in range(max(back.values()) + 1)]
    for source, distance in back.items():
        columns[distance].append(source)
    notes = {source: _role(source, outputs) for source in back}
    widths = [
        16 + _LETTER * max(max(len(_short(s.name)), 0.85 * len(_short(notes[s][1]))) for s in c)
        for c in columns
    ]
    has_arcs = any(back[s] > back[f] + 1 for f in functions for s in reads[f])
    width, height = (
        sum(widths) + _GAP * (len(columns) - 1) + 2,
        _ROW * (max(map(len, columns)) + has_arcs * 0.6),
    )
    right, parts, boxes = width - 1, [], dict[Source, tuple[float, float, float]]()
    for column, span in zip(columns, widths, strict=True):
        column.sort(key=lambda s: fmean([boxes[reader][2] for reader in readers[s]] or [0]))
        for row, source in enumerate(column):
            x, y = right - span, height - _ROW * (len(column) - row - 0.5)
            boxes[source], (kind, note) = (x, right, y), notes[source]
            parts.append(
                element(
                    "g",
                    element("title", source.name),
                    element(
                        "rect",
                        x=f"{x:.0f}",
                        y=y - _HEIGHT / 2,
                        width=f"{span:.0f}",
                        height=_HEIGHT,
                        rx=5,
                        class_=kind,
                    ),
                    element("text", _short(source.name), x=f"{x + span / 2:.0f}", y=y - 2),
                    element("text", _short(note), x=f"{x + span / 2:.0f}", y=y + 12, class_="tp-note"),
                )
            )
        right -= span + _GAP
    for function, source in ((f, s) for f in functions for s in reads[f]):
        (_, x0, y0), (x1, _, y1) = boxes[source], boxes[function]
        crossed = columns[back[function] + 1 : back[source]]
        bend = f"C{x0 + 18:.0f} {y0} {x1 - 22:.0f} {y1} {x1 - 4:.0f} {y1}"
        if crossed:  # It goes over the boxes between.
            top = height - _ROW * max(map(len, crossed)) - 2 - min(3 * len(crossed), 24)
            bend = f"C{x0 + 18:.0f} {y0} {x0 + 8:.0f} {top} {x0 + _GAP:.0f} {top}H{x1 - _GAP:.0f}"
            bend += f"C{x1 - 12:.0f} {top} {x1 - 26:.0f} {y1} {x1 - 4:.0f} {y1}"
        parts.append(element("path", d=f"M{x0:.0f} {y0}{bend}h3m-5 -4l5 4l-5 4"))
    return element(
        "div", element("svg", *parts, width=f"{width:.0f}", height=f"{height:.0f}"), class_="tp-wide"
    )


def _section(title: str, content: Html, is_open: bool) -> Html:
    return element("details", element("summary", title), content, **{"open": ""} if is_open else {})


def pipeline_html(pipeline: Showing) -> Html | None:
    """None for what has no definition yet. Showing a Func does not end its definition, as running it does."""
    try:
        program = pipeline._program()
        functions = realization_order(program.outputs)
    except HalideError:
        return None
    if len(functions) > _MOST_SHOWN:
        return view(element("small", f"{len(functions)} Funcs, which are too many to draw."))
    try:
        with warnings.catch_warnings(action="ignore"):
            loops = highlighted(compiler.loop_nest(program, pipeline._target(None)), "python")
    except HalideError as error:
        loops = element("pre", f"{error.message}\nFix: {error.fix}" if error.fix else error.message)
    is_open = len(functions) <= _MOST_OPEN
    return view(
        _section("Definitions", highlighted(_definitions(functions), "python"), is_open),
        _section("Stages", _graph(functions, program.outputs), True),
        _section("Loops", loops, is_open),
    )
