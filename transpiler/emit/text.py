"""Users' text as C identifiers, strings and comments, and the wrapping of long lines."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from ..ir.node import Variable

WIDTH = 110
_LONGEST_NAME = 60

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit continue decltype default delete do double else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register requires restrict return short signed sizeof static
    static_assert struct switch template this throw true try typedef typeid typename typeof union unsigned
    using virtual void volatile while xor xor_eq main
    assert errno linux unix i386 mips sun stdin stdout stderr va_list va_start va_arg va_end va_copy offsetof
    isnan isinf isfinite isnormal signbit fpclassify math_errhandling alloca complex
    malloc free memcpy floor ceil trunc rint sqrt fabs fma floorf ceilf truncf rintf sqrtf fabsf fmaf
    NULL EOF NAN INFINITY BUFSIZ FILE HUGE MAXFLOAT NFDBITS WNOHANG WUNTRACED WSTOPPED WEXITED WCONTINUED WNOWAIT
    """.split()
)
# Ours, the C library's and the compiler's.
_RESERVED_FORM = re.compile(
    r"(tp|TP|halide|omp)_.*|.*_t|[A-Z][A-Z0-9]*_[A-Z0-9_]+[a-z]?|L_tmpnam|P_tmpdir|L_ctermid"
)


def is_reserved(name: str) -> bool:
    return name in _RESERVED or _RESERVED_FORM.fullmatch(name) is not None


def identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")[:_LONGEST_NAME]
    if not word or word[0].isdigit():
        return f"v{word}"
    return word if not is_reserved(word) else f"{word}_" if not is_reserved(f"{word}_") else f"my{word}_"


class Names:
    """Gives each variable a name that no other in scope has."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._scopes: list[list[str]] = [[]]
        self._next: dict[str, int] = {}
        self.of: dict[Variable, str] = {}

    def nested(self) -> Names:
        """For a function, which sees these names."""
        inner = Names()
        inner._taken, inner.of = set(self._taken), dict(self.of)
        return inner

    def reserve(self, name: str) -> str:
        self._taken.add(name)
        self._scopes[-1].append(name)
        return name

    def fresh(self, name: str, owner: str = "") -> str:
        stem = identifier(name)
        if stem in self._taken and owner:
            stem = identifier(f"{owner}_{name}")
        candidate = stem
        while candidate in self._taken or is_reserved(candidate):
            self._next[stem] = number = self._next.get(stem, 1) + 1
            candidate = f"{stem.rstrip('_')}_{number}" if not stem.isupper() else f"{stem}v{number}"
        return self.reserve(candidate)

    def declare(self, variable: Variable) -> str:
        self.of[variable] = self.fresh(variable.name, variable.owner)
        return self.of[variable]

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append([])
        counters = dict(self._next)
        yield
        self._next = counters
        self._taken.difference_update(self._scopes.pop())


def string_literal(text: str) -> str:
    escapes = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in data) + '"'


def comment(text: str) -> str:
    plain = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|[\x00-\x1f\x7f]", " ", plain) + " */"


_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|[,;] |(?<=\S) (?=(?:&&|\|\||[-+?:|]) )')


def wrapped(line: str, indent: str) -> Iterator[str]:
    """Breaks a statement where it is least nested."""
    if len(indent) + len(line) <= WIDTH:
        yield indent + line
        return
    breaks, depth = [], 0
    for token in _TOKEN.finditer(line):
        depth += {"(": 1, "{": 1, "[": 8, ")": -1, "}": -1, "]": -8}.get(token[0], 0)
        if token[0].endswith(" "):
            breaks.append((token.end(), depth))
    start, margin = 0, indent
    while len(margin) + len(line) - start > WIDTH and breaks:
        room = start + max(WIDTH - len(margin), 40)
        near = [b for b in breaks if b[0] <= room and b[1] < 8] or [b for b in breaks if b[0] <= room] or breaks[:1]
        end, depth = min([b for b in near if b[0] - start >= 24] or near[-1:], key=lambda b: (b[1], -b[0]))
        yield margin + line[start:end].rstrip()
        start, margin, breaks = (
            end,
            indent + "    " * max(min(depth, 3), 1),
            [b for b in breaks if b[0] > end],
        )
    yield margin + line[start:]
