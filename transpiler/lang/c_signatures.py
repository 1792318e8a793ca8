"""Reads the signatures of the functions in a user's C source."""

import re
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast, c_parser  # type: ignore[import-untyped]

from ..errors import HalideError
from ..ir.types import BOOL, DESCRIPTOR, F32, F64, HANDLE, I8, I16, I32, I64, U8, U16, U32, U64, DType, c_name

_NAMED = {c_name(t): t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)} | {"_Bool": BOOL}
_NAMED |= {"size_t": U64, "ptrdiff_t": I64, "intptr_t": I64, "uintptr_t": U64}
_KNOWN_TYPEDEFS = "".join(
    f"typedef int {name};"
    for name in (*_NAMED, "halide_buffer_t", "halide_dimension_t", "FILE")
    if name.endswith("_t") or name in ("bool", "FILE")
)
_NOT_FOR_THE_PARSER = re.compile(
    r"""
      //(?:\\\n|[^\n])* | /\*.*?\*/                     # comments
    | ^[ \t]*\#(?:/\*.*?\*/|\\\n|[^\n])*                # preprocessor lines
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'             # literals, which may hold braces
    | __attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)
    | \b__(?:restrict|inline)(?:__)?\b
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def _outline(source: str) -> str:
    """The declarations alone, on their own lines: pycparser reads neither comments nor macros."""
    plain = _NOT_FOR_THE_PARSER.sub(
        lambda m: ("0" if m[0][0] in "\"'" else " ") + "\n" * m[0].count("\n"), source
    )
    kept: list[str] = []
    depth, in_body = 0, False
    for token in re.split(r"([{}])", plain):
        if token == "{" and not depth:
            in_body = "".join(kept[-1:]).rstrip().endswith(")")
        depth -= token == "}"
        kept.append("\n" * token.count("\n") if in_body and depth else token)
        depth += token == "{"
    return "".join(kept)


@dataclass
class Signature:
    result: DType | None
    parameters: list[DType | None]


def _type_words(declarator: Any) -> list[str]:
    """The words that name a type which is not a pointer, or a struct's tag."""
    if not isinstance(declarator, c_ast.TypeDecl):
        return []
    return list(getattr(declarator.type, "names", None) or [declarator.type.name])


def _dtype(declarator: Any, typedefs: dict[str, DType | None]) -> DType | None:
    if isinstance(declarator, (c_ast.PtrDecl, c_ast.ArrayDecl)):
        return DESCRIPTOR if _type_words(declarator.type) == ["halide_buffer_t"] else HANDLE
    words = _type_words(declarator)
    if len(words) == 1 and words[0] in typedefs:
        return typedefs[words[0]]
    # A plain char is signed on some targets and unsigned on others.
    if words in ([], ["char"]) or not set(words) <= {"signed", "unsigned", "char", "short", "int", "long"}:
        return None
    signed = I8 if "char" in words else I16 if "short" in words else I64 if "long" in words else I32
    return signed.unsigned if "unsigned" in words else signed


def _signatures(source: str) -> dict[str, Signature]:
    try:
        unit = c_parser.CParser().parse(f'{_KNOWN_TYPEDEFS}\n# 1 "C source"\n{_outline(source)}')
    except c_parser.ParseError as error:
        raise HalideError(
            f"The C source could not be read: {error}", "declare its functions in plain C99, without macros."
        ) from None
    typedefs: dict[str, DType | None] = dict(_NAMED)
    found = {}
    for item in unit.ext:
        declared = item.decl if isinstance(item, c_ast.FuncDef) else item
        if isinstance(item, c_ast.Typedef):
            typedefs.setdefault(item.name, _dtype(item.type, typedefs))
        elif isinstance(getattr(declared, "type", None), c_ast.FuncDecl):
            listed = [getattr(p, "type", None) for p in declared.type.args or ()]
            parameters = [_dtype(p, typedefs) for p in listed if _type_words(p) != ["void"]]
            found[declared.name] = Signature(_dtype(declared.type.type, typedefs), parameters)
    return found


def read_signature(source: str, name: str | None) -> tuple[str, Signature]:
    found = _signatures(source)
    if not found:
        raise HalideError("The C source has no function.", "pass the text of one, or its declaration.")
    name = name or list(found)[-1]
    if name not in found:
        raise HalideError(f"The C source has no function named {name}.", f"use one of {', '.join(found)}.")
    if name.startswith("tp_"):
        raise HalideError(
            f"The C function {name} starts with tp_, which the emitted C keeps for itself.", "rename it."
        )
    return name, found[name]
