"""The parts that views are made of. Whatever is not `Html` is text, and is escaped."""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

lazy from pygments import highlight
lazy from pygments.formatters import HtmlFormatter
lazy from pygments.lexers import get_lexer_by_alias

_STYLE = re.sub(r"\s+", " ", re.sub(r"/\*.*?\*/", "", Path(__file__).with_suffix(".css").read_text("utf-8")))
_MOST_HIGHLIGHTED = 300_000
_BAR_PIXELS = 200


class Html(str):
    """Markup that is known to be safe."""


class Number(str):
    """Text for a cell that is aligned right."""


def escaped(part: object) -> Html:
    text = html.escape(str(part).encode(errors="backslashreplace").decode())
    return part if isinstance(part, Html) else Html(text)


def element(tag: str, *children: object, **attributes: object) -> Html:
    """An attribute's name may end in _, and has _ for -."""
    written = "".join(f' {k.strip("_").replace("_", "-")}="{escaped(v)}"' for k, v in attributes.items())
    return Html(f"<{tag}{written}>" + (f"{''.join(map(escaped, children))}</{tag}>" if tag != "img" else ""))


def view(*children: object) -> Html:
    # The last two classes keep a notebook from taking text between dollar signs for mathematics.
    return element(
        "div", element("style", Html(_STYLE)), *children, class_="tp tex2jax_ignore mathjax_ignore"
    )


def highlighted(text: str, language: str) -> Html:
    if len(text) > _MOST_HIGHLIGHTED:
        return element("pre", text)
    plain = text.encode(errors="backslashreplace").decode()
    formatter: HtmlFormatter[str] = HtmlFormatter(nowrap=True, classprefix="tp-")
    return element("pre", Html(highlight(plain, get_lexer_by_alias(language), formatter).rstrip("\n")))


def picture(data: bytes, kind: str, **attributes: object) -> Html:
    return element("img", src=f"data:image/{kind};base64,{base64.b64encode(data).decode()}", **attributes)


def bar(share: float) -> Html:
    return element("span", class_="tp-bar", style=f"width: {max(share * _BAR_PIXELS, 1):.0f}px")


def html_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    def cell(text: str) -> Html:
        return element("td", text, class_="tp-number") if isinstance(text, Number) else element("td", text)

    head = element("tr", *(element("th", text) for text in heads))
    return element("table", head, *(element("tr", *map(cell, row)) for row in rows))


def text_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            text.rjust(width) if isinstance(text, Number) else text.ljust(width)
            for text, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in (heads, *rows)
    )


def box_text(box: Iterable[tuple[int, int]]) -> str:
    """Of a first and a last coordinate for each dimension."""
    return " \N{MULTIPLICATION SIGN} ".join(f"[{lo}, {hi}]" for lo, hi in box) or "one value"


def sizes_text(sizes: Iterable[int]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, sizes)) or "1"
