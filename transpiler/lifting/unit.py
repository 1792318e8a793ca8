"""A file's top-level declarations. Each is parsed only when its name is asked for."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pycparser import c_ast, c_parser  # type: ignore[import-untyped]

from .model import Unliftable
from .source import Source

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_RESPELLED = {
    **dict.fromkeys(("__restrict", "__restrict__", "__extension__", "_Noreturn"), ""),
    **{f"__{word}{end}": word for word in ("inline", "signed", "const", "volatile") for end in ("", "__")},
}
_ATTRIBUTES = ("__attribute__", "__attribute", "__declspec")
_MEANINGFUL = {
    "vector_size",
    "ext_vector_type",
    "mode",
    "packed",
    "cleanup",
    "weak",
    "alias",
    "scalar_storage_order",
}
_KEYWORDS = (
    "typedef const volatile signed unsigned char short int long float double void _Bool struct union enum"
)
_BUILT_IN = {"__builtin_va_list", "_Float16", "_Float32", "_Float64", "_Float128", "__fp16", "__int128_t"}
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|.)")


def _closed(escape: re.Match[str]) -> str:
    """With three octal digits, so that it takes none from the next string when the parser joins them."""
    value = int(escape[1], 16) if escape[1] else int(escape[2], 8) if escape[2] else 256
    return f"\\{value:03o}" if value < 256 else escape[0]


class Unit:
    def __init__(self, source: Source) -> None:
        self.source, self.words = source, [token.text for token in source.tokens]
        self.type_names = set(_BUILT_IN)
        self.items = [*self._items()]
        self._mentions: defaultdict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            self.type_names.update(item.type_names())
            for word in item.outer_words():
                self._mentions[word].append(item)

    def closing(self, at: int) -> int:
        """The position of the bracket that closes the one there."""
        opener, depth = self.words[at], 0
        for position in range(at, len(self.words)):
            depth += (self.words[position] == opener) - (self.words[position] == _CLOSERS.get(opener))
            if not depth:
                return position
        return len(self.words) - 1

    def statement_end(self, at: int) -> int:
        word = self.words[at]
        if word == "{":
            return self.closing(at)
        if word in ("for", "while", "switch", "if"):
            end = self.statement_end(self.closing(at + 1) + 1)
            return self.statement_end(end + 2) if word == "if" and self.words[end + 1] == "else" else end
        at = self.statement_end(at + 1) + 1 if word == "do" else at
        while self.words[at] != ";":
            at = self.closing(at) + 1 if self.words[at] in _CLOSERS else at + 1
        return at

    def _old_style_body(self, at: int) -> int | None:
        """The brace of a definition that declares its parameters after these brackets."""
        words, end = self.words, self.closing(at)
        is_list = end > at + 1 and {*words[at + 2 : end : 2]} <= {","}
        after = words[end + 1 : end + 2]
        if not (is_list and after and after[0].isidentifier() and not after[0].startswith("__")):
            return None
        body = next((i for i in range(end, len(words)) if words[i] == "{"), None)
        return body if body and words[body - 1] == ";" else None

    def _items(self) -> Iterator[Item]:
        start = at = 0
        is_body, words = False, self.words
        while at < len(words):
            if words[at] in _ATTRIBUTES:
                at = self.closing(at + 1)
            elif words[at] == "(" and (body := self._old_style_body(at)):
                at = self.closing(body)
                yield Item(self, start, at, body)
                start, is_body = at + 1, False
            elif words[at] == ";" or (words[at] == "{" and is_body):
                end = at if words[at] == ";" else self.closing(at)
                yield Item(self, start, end, at if words[at] == "{" else None)
                start, at, is_body = end + 1, end, False
            else:
                is_body = words[at] == "(" and "=" not in words[start:at]
                at = self.closing(at) if words[at] in _CLOSERS else at
            at += 1

    def declarations(self, name: str) -> Iterator[tuple[Item, Any]]:
        """Those of the items that may declare it, with any definitions of tags."""
        for item in self._mentions.get(name, ()):
            try:
                yield from ((item, node) for node in item.nodes)
            except Unliftable:
                continue

    def is_private(self, name: str, function: Item) -> bool:
        """Whether it is a static variable that only this function mentions."""
        users = [
            item for item in self.items if item is not function and name in self.words[item.first : item.last]
        ]
        return (
            len(users) == 1
            and users[0].body is None
            and "static" in self.words[users[0].first : users[0].last]
        )

    def names_defined_by_user(self) -> set[str]:
        """At file scope: types, variables and functions, but not functions that are only declared."""
        found: set[str] = set()
        for item in (item for item in self.items if not self.source.tokens[item.last].is_system):
            if item.body is not None:
                found.add(item.name)
                continue
            with contextlib.suppress(Unliftable):
                found |= {
                    n.name
                    for n in item.nodes
                    if getattr(n, "name", None) and not isinstance(n.type, c_ast.FuncDecl)
                }
        system = {
            word
            for item in self.items
            if self.source.tokens[item.last].is_system
            for word in item.outer_words()
        }
        return found - system

    def names_at_file_scope(self) -> set[str]:
        """With the constants of enums, but not the members of structs or the parameters of functions."""
        found: set[str] = set()
        for item in self.items:
            words, at = self.words, item.first
            while at < (item.body or item.last):
                is_enum = words[at] == "{" and "enum" in words[max(at - 2, 0) : at]
                is_skipped = words[at] in _CLOSERS and words[at + 1] != "*" and not is_enum
                found.add(words[at])
                at = self.closing(at) + 1 if is_skipped else at + 1
        return found

    def functions(self) -> list[Item]:
        """Those that the file itself defines."""
        return [
            item for item in self.items if item.body is not None and self.source.tokens[item.body].origin >= 0
        ]


class Item:
    """The tokens from `first` to `last`. A function's `body` is the position of its brace."""

    def __init__(self, unit: Unit, first: int, last: int, body: int | None) -> None:
        self._unit, self.first, self.last, self.body = unit, first, last, body

    def _plain(self, last: int) -> Iterator[tuple[int, str]]:
        """Its tokens, without the extensions that do not change its meaning."""
        words, at = self._unit.words, self.first
        while at <= last:
            is_label = words[at] in ("__asm__", "__asm") and self.body is None
            if is_label or words[at] in _ATTRIBUTES:
                end = self._unit.closing(at + 1)
                if not _MEANINGFUL.isdisjoint(word.strip("_") for word in words[at:end]):
                    yield at, "@"
                at = end
            elif words[at].endswith('"'):
                yield at, _ESCAPE.sub(_closed, words[at])
            elif word := _RESPELLED.get(words[at], words[at]):
                yield at, word
            at += 1

    def outer_words(self) -> set[str]:
        """All that it may declare, and more."""
        words = [word for _, word in self._plain(self.body or self.last)]
        return {
            word
            for word in (
                words[: words.index("=")]
                if "=" in words and "," not in words and "enum" not in words
                else words
            )
            if word.isidentifier()
        }

    @cached_property
    def name(self) -> str:
        """A function's, even if it cannot be parsed."""
        words = [word for _, word in self._plain(self.body or self.last) if word != "@"]
        return next(
            (a for a, b, c in zip(words, words[1:], words[2:], strict=False) if b == "(" and c != "*"), ""
        )

    def type_names(self) -> Iterator[str]:
        words = [word for _, word in self._plain(self.body or self.last)]
        depth = 0
        for before, previous, word in (
            zip(["", "", *words], ["", *words], words, strict=False) if "typedef" in words else ()
        ):
            depth += (word in _CLOSERS) - (word in _CLOSERS.values())
            is_outer = depth == 0 or (depth == 1 and (before, previous) == ("(", "*"))
            if (
                is_outer
                and word.isidentifier()
                and word not in _KEYWORDS.split()
                and previous not in ("struct", "union", "enum")
            ):
                yield word

    @cached_property
    def nodes(self) -> list[Any]:
        """The line of each node's coordinates is the position of its token."""
        tokens = dict(self._plain(self.last))
        known = sorted(self._unit.type_names & {*tokens.values()})
        lines = (tokens.get(at, "") for at in range(self.first, self.last + 1))
        text = (
            "".join(f"typedef int {name};" for name in known) + f'\n# {self.first} "c"\n' + "\n".join(lines)
        )
        try:
            unit: c_ast.FileAST = c_parser.CParser().parse(text)
        except (c_parser.ParseError, AssertionError, RecursionError, ValueError) as error:
            line = str(error).split(":")[1:2]
            at = int(line[0]) if line and line[0].isdigit() else self.first
            raise Unliftable("it is not plain C99, or is nested too deeply", at) from None
        return list(unit.ext[len(known) :])
