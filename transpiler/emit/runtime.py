"""The pieces of runtime_c, of which an emitted file gets only those that it uses."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[1]
# A wheel has it inside the package, and a checkout beside it.
DIRECTORY = _PACKAGE / "runtime_c" if (_PACKAGE / "runtime_c").is_dir() else _PACKAGE.parent / "runtime_c"
SYMBOL = re.compile(r"\btp_\w+")
JIT_ENTRY, JIT_ATTACH = "tp_entry", "tp_attach"  # what a library built for the JIT exports
REPLAY_FILE = "replay.c"  # a library of its own
_JIT_FILE = "jit.c"


class Piece(NamedTuple):
    """One top-level definition with its comment, and the includes of its file."""

    text: str
    needs: tuple[str, ...]
    includes: tuple[str, ...]


def read(name: str) -> str:
    return (DIRECTORY / name).read_text(encoding="utf-8")


@cache
def pieces(is_jit: bool) -> dict[str, Piece]:
    """In the JIT, jit.c replaces the definitions that it repeats."""
    names = sorted(path.name for path in DIRECTORY.glob("*.c") if path.name not in (_JIT_FILE, REPLAY_FILE))
    found: dict[str, Piece] = {}
    for name in names + [_JIT_FILE] * is_jit:
        includes: tuple[str, ...] = ()
        for paragraph in re.split(r"\n\n(?=\S)", read(name).strip()):
            symbols = SYMBOL.findall(re.sub(r"/\*.*?\*/", "", paragraph, flags=re.DOTALL))
            if symbols:
                # A variable's type comes before its name.
                own = symbols[-1] if paragraph.endswith(";") and "=" not in paragraph else symbols[0]
                found[own] = Piece(paragraph, tuple(dict.fromkeys(s for s in symbols if s != own)), includes)
            else:
                includes += tuple(re.findall(r"#ifdef.*?#endif|#include <.*?>", paragraph, flags=re.DOTALL))
    return found


def closure(symbols: Iterable[str], is_jit: bool) -> list[Piece]:
    """The pieces for these symbols, each after those that it needs."""
    table, ordered = pieces(is_jit), dict[str, Piece]()

    def add(symbol: str) -> None:
        if symbol in table and symbol not in ordered:
            for needed in table[symbol].needs:
                add(needed)
            ordered[symbol] = table[symbol]

    for symbol in symbols:
        add(symbol)
    return list(ordered.values())
