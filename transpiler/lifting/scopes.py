"""Declarations: what each name means, and its type."""

import functools
from dataclasses import replace
from typing import Any

from pycparser import c_ast  # type: ignore[import-untyped]

from ..ir import build
from ..ir.node import Node
from ..ir.types import BOOL, F32, F64, I32, I64, DType, dtype
from .arithmetic import convert
from .literals import flattened
from .model import Memory, NeedsCases, Unliftable
from .syntax import assigned_in, descendants
from .types import VOID, Array, CType, Enum, Name, Other, Pointer, Scalar, Struct, count_of, innermost
from .unit import Unit

# A variable, a type or a function's definition. A tag's key starts with "struct ".
Scope = dict[str, Any]


class Scopes:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.scopes = unit, list[Scope]([{}])
        macros = unit.source.macros
        self.long, self.size = (
            dtype("int", 8 * int(macros.get(f"__SIZEOF_{n}__") or 8)) for n in ("LONG", "POINTER")
        )
        self.char = dtype("uint" if "__CHAR_UNSIGNED__" in macros else "int", 8)

    def number(self, node: Any) -> Node:
        raise NotImplementedError

    def find(self, name: str) -> Any:
        found = next((scope[name] for scope in self.scopes[::-1] if name in scope), None)
        if found is None:
            inner, self.scopes = self.scopes, self.scopes[:1]
            try:
                found = self.scopes[0][name] = self._at_file_scope(name)
            finally:
                self.scopes = inner
        return found

    def _at_file_scope(self, name: str) -> Any:
        """A definition counts before a declaration. A function of the C library is None."""
        tag, found = name.removeprefix("struct "), None
        for item, node in self.unit.declarations(tag):
            if isinstance(node, c_ast.FuncDef):
                if node.decl.name == name and not self.unit.source.tokens[item.first].is_system:
                    return node
                continue
            for part in descendants(node):
                if isinstance(part, c_ast.Struct) and tag != name and part.name == tag and part.decls:
                    return part
                if isinstance(part, c_ast.EnumeratorList) and any(e.name == name for e in part.enumerators):
                    self._enumerate(part)
                    return self.scopes[0][name]
            if getattr(node, "name", None) == name and (found is None or getattr(node, "init", None)):
                found = node
        if isinstance(found, c_ast.Typedef):
            return self.type_of(found.type)
        return (
            None
            if found is None or isinstance(found.type, c_ast.FuncDecl)
            else self.outer(found, is_exposed=True)
        )

    def _enumerate(self, listed: Any) -> None:
        value = build.const(I32, -1)
        for each in listed.enumerators:
            value = self.number(each.value) if each.value else build.add(value, build.const(value.type, 1))
            if not value.is_const or not value.fits(I32):
                raise Unliftable(f"the value of {each.name} is no int")
            value = build.cast(I32, value)
            self.scopes[-1][each.name] = Name(each.name, Scalar(I32), constant=value)

    def _basic(self, words: list[str]) -> CType:
        if "long" in words and "double" in words:
            return Other("long double")
        if special := {"float": F32, "double": F64, "_Bool": BOOL}.get(words[-1]):
            return Scalar(special) if len(words) == 1 else Other(" ".join(words))
        if not set(words) <= {"signed", "unsigned", "char", "short", "int", "long"}:
            found = self.find(words[0]) if len(words) == 1 and words != ["void"] else None
            found = replace(found, text=found.text or words[0]) if isinstance(found, Struct) else found
            return (
                found if isinstance(found, CType) else VOID if words == ["void"] else Other(" ".join(words))
            )
        if words == ["char"]:
            return Scalar(self.char)
        bits = (
            8
            if "char" in words
            else 16
            if "short" in words
            else (32, self.long.bits, 64)[min(words.count("long"), 2)]
        )
        return Scalar(dtype("uint" if "unsigned" in words else "int", bits))

    def _struct(self, node: Any) -> CType:
        key, scopes = f"struct {node.name}", [*self.scopes]
        if node.decls and node.name:
            self.scopes[-1][key] = node

        @functools.cache
        def members() -> dict[str, CType]:
            inner, self.scopes = self.scopes, scopes
            try:
                listed = getattr(node if node.decls else self.find(key), "decls", None) or []
                is_packed = any("pack" in text for _, text in self.unit.source.pragmas)
                return {
                    d.name: Other("a packed struct or a bit-field")
                    if d.bitsize or is_packed or d.align
                    else self.type_of(d.type)
                    for d in listed
                }
            finally:
                self.scopes = inner

        return Struct(members, node.name or node, key if node.name else "")

    def type_of(self, node: Any) -> CType:
        result: CType
        match node:
            case c_ast.TypeDecl() | c_ast.Typename():
                result = self.type_of(node.type)
            case c_ast.PtrDecl():
                result = Pointer(self.type_of(node.type))
            case c_ast.ArrayDecl():
                return Array(self.type_of(node.type), self._length(node.dim))
            case c_ast.IdentifierType():
                return self._basic(node.names)
            case c_ast.Struct():
                return self._struct(node)
            case c_ast.Enum():
                if node.values and len(self.scopes) > 1:
                    self._enumerate(node.values)
                return Enum(I32)
            case _:
                return Other("a union" if isinstance(node, c_ast.Union) else "a pointer to a function")
        return qualified(result, node.quals if not isinstance(node, c_ast.Typename) else ())

    def _length(self, node: Any) -> Node | None:
        try:
            return None if node is None else convert(self.number(node), I64)
        except Unliftable:
            return None

    def outer(self, node: Any, is_exposed: bool, is_unchanged: bool = False) -> Name:
        """A variable that is declared outside the loops. What is constant is known."""
        name = Name(
            node.name, self.type_of(node.type), is_exposed=is_exposed, is_register="register" in node.storage
        )
        values = None
        try:
            element = innermost(name.ctype)
            name.ctype, listed = flattened(self, name.ctype, node.init)
            is_fixed = (element.is_const or name.ctype.is_const or is_unchanged) and not element.is_volatile
            if (
                isinstance(element, Scalar)
                and is_fixed
                and node.init
                and not assigned_in(node.init)
                and len(listed) == count_of(name.ctype).lo
            ):
                values = [
                    convert(self.number(x) if x else build.const(I32, 0), element.dtype) for x in listed
                ]
                values = values if all(value.is_const for value in values) else None
        except Unliftable, NeedsCases:
            pass
        if isinstance(name.ctype, Array):
            name.memory = Memory(
                node.name, node.name, values=values, length=_known_count(name.ctype), holds=name.ctype.of
            )
        elif values and isinstance(name.ctype, Scalar):
            name.constant = values[0]
        return name


def _known_count(ctype: CType) -> int | None:
    try:
        count = count_of(ctype)
    except Unliftable:
        return None
    return count.value if count.is_const and 0 < count.value <= 1 << 27 else None


def qualified(ctype: CType, words: Any) -> CType:
    if isinstance(ctype, Array):
        return replace(ctype, of=qualified(ctype.of, words))
    is_volatile = ctype.is_volatile or "volatile" in words or "_Atomic" in words
    return replace(ctype, is_const=ctype.is_const or "const" in words, is_volatile=is_volatile)


def scalar_type(ctype: CType) -> DType:
    inner = innermost(ctype)
    if not isinstance(inner, Scalar):
        raise Unliftable("it reads or writes pointers in memory")
    return inner.dtype
