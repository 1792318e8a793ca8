"""The pieces of runtime_c, of which an emitted file gets only those that it uses."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[1]
# A wheel has it inside the package, and a checkout beside it.
DIRECTORY = _PACKAGE / "runtime_c" if (_PACKAGE / "runtime_c").is_dir() else _PACKAGE.parent / "runtime_c"
# Ours, and the hooks that have Halide's names.
SYMBOL = re.compile(
    r"\b(?:tp_\w+|TP_\w+|halide_(?!type_|error_code_|buffer_t|dimension_t|device_interface_t)\w+)"
)
JIT_ENTRY, JIT_ATTACH = "tp_entry", "tp_attach"  # what a library built for the JIT exports
JIT_ATTACH_GPU = "tp_attach_gpu"
REPLAY_FILE = "replay.c"  # a library of its own
# Names of files in runtime_c/variants, or paths in runtime_c. Each replaces the definitions that it repeats.
Variants = tuple[str, ...]


class Piece(NamedTuple):
    """One top-level definition with its comment, and the includes of its file."""

    text: str
    needs: tuple[str, ...]
    includes: tuple[str, ...]


def read(name: str) -> str:
    return (DIRECTORY / name).read_text(encoding="utf-8")


def _defined_by(code: str) -> str:
    if macro := re.search(r"#define (\w+)", code):
        return macro[1]
    # The name of a function, or of a pointer to one, comes before its parameters. A variable's ends it.
    found = re.search(rf"({SYMBOL.pattern})(?:\)?\(|\[\d*\] =| =| __attribute__| \{{|;$)", code)
    assert found is not None, code
    return found[1]


@cache
def pieces_of(file: str) -> dict[str, Piece]:
    found: dict[str, Piece] = {}
    includes: tuple[str, ...] = ()
    for paragraph in re.split(r"\n\n(?=\S)", read(file).strip()):
        code = re.sub(r"/\*.*?\*/", "", paragraph, flags=re.DOTALL)
        if symbols := dict.fromkeys(SYMBOL.findall(code)):
            own = _defined_by(code)
            found[own] = Piece(paragraph, tuple(s for s in symbols if s != own), includes)
        else:
            includes += tuple(re.findall(r"#ifdef.*?#endif|#include <.*?>", paragraph, flags=re.DOTALL))
    return found


@cache
def pieces(variants: Variants) -> dict[str, Piece]:
    files = sorted(path.name for path in DIRECTORY.glob("*.c") if path.name != REPLAY_FILE)
    files += [name if "/" in name else f"variants/{name}.c" for name in variants]
    return {symbol: piece for file in files for symbol, piece in pieces_of(file).items()}


def closure(symbols: Iterable[str], variants: Variants) -> list[Piece]:
    """The pieces for these symbols, each after those that it needs."""
    table, ordered = pieces(variants), dict[str, Piece]()

    def add(symbol: str) -> None:
        if symbol in table and symbol not in ordered:
            for needed in table[symbol].needs:
                add(needed)
            ordered[symbol] = table[symbol]

    for symbol in symbols:
        add(symbol)
    return list(ordered.values())


def abi(user: str | None = None) -> str:
    """Halide's declarations. Given the text that they are for, it leaves out the errors that that lacks."""
    text = read("abi.h").strip()
    if user is None:
        return text
    start, end = text.index("    halide_error_code_success"), text.rindex("\n};")
    named = {"halide_error_code_success", *re.findall(r"halide_error_code_\w+", user)}
    lines: list[str] = []
    for entry in re.findall(r"\w+ = -?\d+", text[start:end]):
        if entry.split()[0] in named:
            fits = lines and len(lines[-1] + entry) <= 107
            lines[-1:] = [f"{lines[-1]}, {entry}"] if fits else [*lines[-1:], f"    {entry}"]
    return text[:start] + ",\n".join(lines) + text[end:]
