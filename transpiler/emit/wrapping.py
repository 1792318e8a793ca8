"""Breaks a long line of C where it is least nested, and at the operator that binds least."""

import re
from typing import NamedTuple

WIDTH = 110
_STEP = "    "
_LEAST_ROOM = 50  # however deep the indentation
_OPERATORS = ("; ", ", ", "? :", "||", "&&", "| ^ &", "== != < <= > >=", "<< >>", "+ -", "* / %")
_RANKS = {symbol: rank for rank, symbols in enumerate(_OPERATORS) for symbol in symbols.split()}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|[,;] |(?<=\S) ([-+*/%?:|&^<>=!]+) ')
_SUBSCRIPT_DEPTH = 4  # a break between square brackets reads worse than one this much deeper in calls


class _Break(NamedTuple):
    depth: int
    rank: int
    position: int


def _breaks(text: str) -> tuple[list[_Break], dict[int, int], int | None]:
    """Where it may break, where the first call at each depth opens, and where its value starts."""
    found, openings, value, depth = [], dict[int, int](), None, 0
    for token in _TOKEN.finditer(text):
        symbol = token[1] or token[0].strip()
        depth += {"(": 1, "{": 1, "[": _SUBSCRIPT_DEPTH, ")": -1, "}": -1, "]": -_SUBSCRIPT_DEPTH}.get(
            symbol, 0
        )
        if symbol == "{" or (symbol == "(" and text[token.start() - 1 : token.start()].isalnum()):
            openings.setdefault(depth, token.end())
        elif symbol == "=" and depth == 0:
            value = value or token.end()
        elif symbol in _RANKS:
            found.append(_Break(depth, _RANKS[symbol], token.start() + 1 if token[1] else token.end()))
    return found, openings, value


def _fits(text: str, indent: str) -> bool:
    return len(text.rstrip()) <= max(WIDTH - len(indent), _LEAST_ROOM)


def _filled(text: str, positions: list[int], indent: str, hang: str = _STEP) -> list[str]:
    lines, line, margin = [], "", indent
    for start, end in zip([0, *positions], [*positions, len(text)], strict=True):
        if line and not _fits(line + text[start:end], margin):
            lines += wrapped(line.rstrip(), margin)
            line, margin = "", indent + hang
        line += text[start:end]
    return lines + wrapped(line, margin)


def wrapped(text: str, indent: str) -> list[str]:
    if _fits(text, indent):
        return [indent + text]
    found, openings, value = _breaks(text)
    options = []
    if found:
        depth, rank, _ = min(found)
        positions = [b.position for b in found if b[:2] == (depth, rank)]
        is_head_long = not _fits(text[: positions[0]], indent)
        if is_head_long and (opening := openings.get(depth)) and opening < positions[0]:
            inner = _filled(text[opening:], [at - opening for at in positions], indent + _STEP, "")
            options.append([*wrapped(text[:opening], indent), *inner])
        else:
            options.append(_filled(text, positions, indent))
    if value and (not found or _fits(text[value:], indent + _STEP)):
        after = [indent + text[:value].rstrip(), *wrapped(text[value:], indent + _STEP)]
        options.insert(0 if not found or min(found).depth else 1, after)
    return min(options, key=len, default=[indent + text])
