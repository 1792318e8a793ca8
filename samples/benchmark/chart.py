"""The benchmark's ratios as an SVG bar chart. Bars start at 1x, so a slower pipeline points left."""

import math
from collections.abc import Iterator, Mapping
from html import escape

from samples.benchmark.throughput import Row

WIDTH, LEFT, RIGHT = 640, 160, 590
BAR, LINE = 9, 18
# Mid-tones, because an embedded image cannot tell what colour its page is.
INK = "#777f89"
COLOURS = ("#3b8bd9", "#d9822b", "#2fa37c")


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


class _Chart:
    """Draws from the top down; `y` is the height used so far."""

    def __init__(self, rows: list[Row]) -> None:
        octaves = [0, 1, *(math.log2(row.ratio) for row in rows if not row.error)]
        self._low, self._high = math.floor(min(octaves)), math.ceil(max(octaves))
        self._sizes = list(dict.fromkeys(row.size for row in rows))
        self.y = 0

    def _x(self, octave: float) -> float:
        return LEFT + (RIGHT - LEFT) * (octave - self._low) / (self._high - self._low)

    def heading(self, text: str) -> Iterator[str]:
        self.y += LINE
        yield _text(4, self.y, text, 'font-weight="bold"')

    def legend(self) -> Iterator[str]:
        for index, size in enumerate(self._sizes):
            x = WIDTH - 64 * (len(self._sizes) - index)
            yield _bar(x, self.y - BAR + 1, 12, COLOURS[index])
            yield _text(x + 16, self.y, size)

    def group(self, title: str, rows: list[Row]) -> Iterator[str]:
        yield from self.heading(title)
        names = list(dict.fromkeys(row.sample for row in rows))
        top, bars = self.y + 6, BAR * len(self._sizes)
        pitch = bars + 5
        for octave in range(self._low, self._high + 1):
            x, opacity = self._x(octave), 1 if octave in (0, 1) else 0.25
            yield _text(x, self.y, f"{2**octave:g}×", 'text-anchor="middle"')
            yield f'<path d="M{x:.1f} {top - 2}v{pitch * len(names)}" stroke="{INK}" opacity="{opacity}"/>'
        for index, name in enumerate(names):
            yield _text(LEFT - 8, top + pitch * index + bars / 2 + 3, name, 'text-anchor="end"')
        for row in rows:
            series = self._sizes.index(row.size)
            y = top + pitch * names.index(row.sample) + BAR * series
            start = end = self._x(0)
            if not row.error:
                start, end = sorted((start, self._x(math.log2(row.ratio))))
                yield _bar(start, y, end - start, COLOURS[series])
            yield _text(end + 3, y + BAR - 2, "failed" if row.error else f"{row.ratio:.2f}", 'font-size="9"')
        self.y = top + pitch * len(names)


def svg(runs: Mapping[str, list[Row]]) -> str:
    """A panel for each captioned run, all on one logarithmic scale."""
    chart = _Chart([row for rows in runs.values() for row in rows])
    parts = [*chart.heading("Halide's time over transpiler's"), *chart.legend()]
    for caption, rows in runs.items():
        parts += chart.heading(caption)
        for held_out, title in ((False, "Tuned on"), (True, "Held out")):
            if group := [row for row in rows if row.held_out == held_out]:
                parts += chart.group(title, group)
    height = chart.y + 4
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11" fill="{INK}">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])
