"""Characters, strings and initializers."""

import re
from dataclasses import replace
from typing import Any

from pycparser import c_ast  # type: ignore[import-untyped]

from ..ir import build
from ..ir.types import I64
from .model import Unliftable
from .syntax import names_in
from .types import Array, CType, Scalar, Struct, count_of
lazy from .scopes import Scopes

_MOST_ENTRIES = 1 << 17
_ESCAPES = dict(zip("abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


def bytes_of(text: str) -> list[int]:
    """Those between the quotes."""
    found = []
    for part in re.findall(r"\\x[0-9a-fA-F]+|\\[0-7]{1,3}|\\?.", text[1:-1]):
        if len(part) == 1:
            found.append(ord(part) if part.isascii() else 256)
        elif part[1] == "x" and part[2:]:
            found.append(int(part[2:], 16))
        else:
            found.append(int(part[1:], 8) if part[1] in "01234567" else _ESCAPES.get(part[1], 256))
    if text[0] not in "'\"" or max(found, default=0) > 255 or (text[0] == "'" and len(found) != 1):
        raise Unliftable("it uses a wide character, or one that is not ASCII")
    return found


def is_string(node: Any) -> bool:
    return isinstance(node, c_ast.Constant) and node.type == "string"


def _has_structs(ctype: CType) -> bool:
    return _has_structs(ctype.of) if isinstance(ctype, Array) else isinstance(ctype, Struct)


def _is_text(ctype: CType, node: Any) -> bool:
    return is_string(node) and isinstance(ctype, Array) and isinstance(ctype.of, Scalar)


def flattened(scopes: Scopes, ctype: CType, initializer: Any) -> tuple[CType, list[Any]]:
    """The type with any missing length filled in, and an expression or None for each element."""
    items = initializer.exprs if isinstance(initializer, c_ast.InitList) else [initializer]
    if len(items) == 1 and _is_text(ctype, items[0]):
        items = [c_ast.Constant("int", str(byte)) for byte in (*bytes_of(items[0].value), 0)]
    elif not isinstance(initializer, c_ast.InitList):
        return ctype, items
    members = ctype.members() if isinstance(ctype, Struct) else {}
    parts = [*members.values()] or [ctype.of if isinstance(ctype, Array) else ctype]
    sizes = [max(int(count_of(part).lo), 1) for part in parts]
    starts = {sum(sizes[:i]): part for i, part in enumerate(parts)}
    found, at = dict[int, Any](), 0
    for item in items:
        if isinstance(item, c_ast.NamedInitializer):
            key, item, whole = item.name[0], item.expr, item
            if len(whole.name) > 1:
                raise Unliftable("an initializer names a part of a part")
            if type(key).__name__ == "ArrayDesignator":  # Older versions of pycparser give the bare index.
                [(_, key)] = key.children()
            at = (
                sum(sizes[: [*members].index(key.name)]) if members else int(scopes.number(key).lo) * sizes[0]
            )
        part = starts.get(at if members else at % sizes[0])
        if isinstance(item, c_ast.InitList) or (is_string(item) and any(isinstance(p, Array) for p in parts)):
            if part is None or (is_string(item) and not _is_text(part, item)):
                raise Unliftable("an initializer has braces around only some of its rows")
            own = flattened(scopes, part, item)[1]
        elif any(map(_has_structs, [part] if part else parts)) and names_in(item):
            raise Unliftable("an initializer lists whole structs")
        else:
            own = [item]
        found |= enumerate(own, at)
        at += len(own)
    if isinstance(ctype, Array) and ctype.length is None:
        ctype = replace(ctype, length=build.const(I64, max(found, default=-1) // sizes[0] + 1))
    count = count_of(ctype)
    if not count.is_const or count.value > _MOST_ENTRIES:
        raise Unliftable("an array with an initializer is too long")
    return ctype, [found.get(i) for i in range(count.value)]
