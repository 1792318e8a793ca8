"""A C file as tokens, before and after the preprocessor, and the way from the one to the other.

The preprocessor is given one token a line, so each token that comes out knows the one that it came from.
"""

import bisect
import codecs
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import HalideError
from ..native import cross
from ..target import Target

MOST_BYTES, _MOST_TOKENS, _SECONDS = 8 << 20, 3_000_000, 60
_BOM = "\ufeff"
_COMMENT = r"/\*.*?\*/|//(?:\\\r?\n|[^\r\n])*"
_QUOTED = r"""(?:u8|[LuU])?(?:"(?:\\\r\n|\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])*')"""
_WORD = rf"{_QUOTED}|\.?\d(?:[eEpP][-+]|[\w.])*|[\w$]+|\.\.\.|<<=?|>>=?|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S"
_TOKEN = re.compile(
    rf"(?P<skipped>{_COMMENT}|\\\r?\n)|\#(?:{_COMMENT}|{_QUOTED}|\\\r?\n|[^\r\n])*|{_WORD}", re.DOTALL
)
_MARKER = re.compile(r'# (\d+) "(.*)"((?: \d)*)$')
_LENIENT = ("-w", "-Wno-implicit-function-declaration", "-Wno-implicit-int", "-Wno-int-conversion")


class SourceError(HalideError):
    """The file is not C. Its message is a compiler's."""

    def __str__(self) -> str:
        return self.message


class Written(NamedTuple):
    """A token or a whole directive, as it stands in the file."""

    text: str
    start: int
    end: int


class Token(NamedTuple):
    """`origin` is a position among the written tokens, or -1 with a place in a `header`."""

    text: str
    origin: int
    header: str = ""
    is_system: bool = False


class Options(NamedTuple):
    target: Target
    includes: Sequence[str] = ()
    defines: Sequence[str] = ()

    def flags(self, folder: str) -> list[str]:
        listed = [
            *(f"-I{os.path.abspath(path)}" for path in self.includes),
            *(f"-D{d}" for d in self.defines),
        ]
        return ["-iquote", folder, *listed]


class Source:
    """`text` is the file without any BOM. Bytes that are not UTF-8 are kept as they are."""

    def __init__(self, data: bytes, name: str, folder: str, options: Options) -> None:
        if len(data) > MOST_BYTES:
            raise HalideError(f"{name} has more than {MOST_BYTES:,} bytes.", "translate its kernels apart.")
        if b"\0" in data:
            raise SourceError(f"{name}:1:1: error: the file holds NUL bytes; save it as UTF-8, not UTF-16")
        text = data.decode(errors="surrogateescape")
        self.name, self.options, self.folder = name, options, folder
        self._has_bom, self.text = text.startswith(_BOM), text.removeprefix(_BOM)
        self._line_starts = [0, *(m.end() for m in re.finditer(r"\r\n|\r|\n", self.text))]
        self.compiler = cross.compiler_for(options.target)
        self.check(self.text)
        self.written = [Written(m[0], *m.span()) for m in _TOKEN.finditer(self.text) if not m["skipped"]]
        self.tokens: list[Token] = []
        self.headers: set[str] = set()
        self.macros: dict[str, str | None] = {}  # None for one that has parameters
        self.users_macros: dict[str, None] = {}
        self.pragmas: list[tuple[int, str]] = []  # each with the position of the token that follows
        self._preprocess()

    def encoded(self, text: str) -> bytes:
        return (_BOM * self._has_bom + text).encode(errors="surrogateescape")

    def _run(self, text: str, *flags: str) -> tuple[str, str | None]:
        """What the compiler wrote, and its complaint if it failed."""
        with tempfile.TemporaryDirectory() as work:
            path = Path(work, "translated source.c")
            path.write_bytes(text.encode(errors="surrogateescape"))
            command = [*self.compiler.command, *_LENIENT, *self.options.flags(self.folder), *flags, str(path)]
            try:
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise SourceError(
                    f"{self.name}:1:1: error: preprocessing took more than {_SECONDS} s"
                ) from None
            output = done.stdout.decode(errors="surrogateescape").replace(str(path), "")
            complaint = done.stderr.decode(errors="replace").replace(str(path), self.name).strip()
        return output, complaint[:4000] if done.returncode else None

    def check(self, text: str) -> None:
        if (complaint := self._run(text, "-fsyntax-only")[1]) is not None:
            raise SourceError(complaint)

    def _preprocess(self) -> None:
        lines = [token.text for token in self.written]
        starts = [1]
        for line in lines:
            starts.append(starts[-1] + 1 + len(re.findall(r"\r\n|\r|\n", line)))
        # Line numbers are not the file's own here, so nothing may be computed from one.
        lines = [re.sub(r"^#\s*(line\b|\d)", "//", line) for line in lines]
        output, complaint = self._run(
            "\n".join(lines) + "\n", "-E", "-dD", "-U__LINE__", "-D__LINE__=tp_line"
        )
        if complaint is not None:
            raise SourceError(f"{self.name}:1:1: error: the file could not be preprocessed\n{complaint}")
        file, number, is_system = "", 1, False
        for line in output.split("\n"):
            if marker := _MARKER.match(line):
                number, file = int(marker[1]) - 1, marker[2]
                is_system = "3" in marker[3] or file == "<built-in>"
                self.headers.add(os.fsdecode(codecs.escape_decode(os.fsencode(file))[0]))
            elif defined := re.match(r"#define (\w+)(\()?(.*)", line):
                self.macros[defined[1]] = None if defined[2] else defined[3].strip()
                self.users_macros |= {} if is_system or defined[1][0] == "_" else {defined[1]: None}
            elif line.lstrip().startswith("#"):
                self.pragmas += [(len(self.tokens), line)] * ("pragma" in line)
            else:
                place = (
                    (-1, f"{file}:{number}:1", is_system)
                    if file
                    else (bisect.bisect_right(starts, number) - 1,)
                )
                self.tokens += [Token(word, *place) for word in re.findall(_WORD, line)]
                if len(self.tokens) > _MOST_TOKENS:
                    raise HalideError(f"{self.name} expands to more than {_MOST_TOKENS:,} tokens.")
            number += 1

    def place(self, position: int) -> str:
        """`file:line:column` of a token."""
        token = self.tokens[min(position, len(self.tokens) - 1)]
        if token.origin < 0:
            return token.header
        start = self.written[token.origin].start
        line = bisect.bisect_right(self._line_starts, start)
        return f"{self.name}:{line}:{start - self._line_starts[line - 1] + 1}"

    def written_span(self, first: int, last: int) -> range | None:
        """The written tokens that give just these, if they can be put between braces."""
        before, start, end, after = (self.tokens[i].origin for i in (first - 1, first, last, last + 1))
        if min(before, start, end, after) < 0 or before == start or end == after:
            return None
        if self.written[end].text != self.tokens[last].text:  # It ends inside a macro's use.
            end = max(i for i in range(end, after) if not self.written[i].text.startswith("#"))
        while re.match(r"#\s*pragma", self.written[start - 1].text):
            start -= 1
        depth = 0
        for token in self.written[start : end + 1]:
            directive = re.match(r"#\s*(if|el|endif|include)|", token.text)[1]  # type: ignore[index]
            depth += {"if": 1, "endif": -1}.get(directive, 0)
            if depth < (directive == "el") or directive == "include":
                return None
        is_marked = any(at == first for at, _ in self.pragmas) and not self.written[start].text.startswith(
            "#"
        )
        return None if depth or is_marked else range(start, end + 1)
