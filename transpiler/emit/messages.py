"""Text and values as arguments for the runtime's formatter."""

from collections.abc import Iterator

from ..ir.node import Node
from ..ir.stmt import Print, message
from ..ir.types import BOOL, F32, F64, HANDLE, I32, I64, TEXT, U64
from .expressions import Expressions
from .text import string_literal

# What one call may print, so that it fits the runtime's buffer and C99's limit on a string.
MOST_VALUES, MOST_CHARACTERS = 32, 400
_CHUNK, _MOST_BYTES = 100, 1000
_FORMATS = {BOOL: ("b", I32), F32: ("f", F64), F64: ("e", F64), U64: ("u", U64), TEXT: ("s", TEXT)}


def formatted(text: Expressions, pieces: tuple[str, ...], shown: tuple[Node, ...]) -> str:
    format_, values = pieces[0].replace("%", "%%"), []
    for node, piece in zip(shown, pieces[1:], strict=True):
        letter, passed = _FORMATS.get(node.type, ("d", I64))
        format_ += f"%{letter}" + piece.replace("%", "%%")
        values.append(
            f"(int64_t)(intptr_t){text(node)}" if node.type is HANDLE else text.exactly_as(passed, node)
        )
    return ", ".join((string_literal(format_.replace("\0", "")), *values))


def in_batches(line: Print) -> Iterator[tuple[tuple[str, ...], tuple[Node, ...]]]:
    parts: list[str | Node] = []
    followers: list[str | Node] = [*line.shown, ""]
    for piece, value in zip(line.pieces, followers, strict=True):
        parts += [*(piece[i : i + _CHUNK] for i in range(0, len(piece), _CHUNK)), value]
    batch: list[str | Node] = []
    for part in parts:
        pieces, shown = message(*batch, part)
        if len(shown) > MOST_VALUES or len("".join(pieces).encode(errors="backslashreplace")) > _MOST_BYTES:
            yield message(*batch)
            batch = []
        batch.append(part)
    yield message(*batch, "\n")
