"""Calling C: scalar functions inside an Expr, and stages that a C function computes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast, c_parser

from ..errors import HalideError
from ..ir import build
from ..ir.cfunction import CFunction
from ..ir.node import Node
from ..ir.types import BOOL, DESCRIPTOR, F32, F64, HANDLE, I8, I16, I32, I64, U8, U16, U32, U64, DType, c_name
from ..program import revision
from ..program.directives import require_invariant
from ..program.function import ExternDefinition, Function
from ..program.parameter import BufferParameter
from .buffer import Buffer
from .calls import parameter_of
from .expr import Expr, ExprLike, beside, to_node, wrap
from .params import ImageParam
from .types import value_type
from .variables import implicit_variables, loop_variable

_NAMED = {c_name(t): t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)} | {"_Bool": BOOL}
_NAMED |= {"size_t": U64, "ptrdiff_t": I64, "intptr_t": I64, "uintptr_t": U64}
_KNOWN_TYPEDEFS = "".join(
    f"typedef int {name};"
    for name in (*_NAMED, "halide_buffer_t", "halide_dimension_t", "FILE")
    if name.endswith("_t") or name in ("bool", "FILE")
)
_NOT_FOR_THE_PARSER = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|^[ \t]*#(?:\\\n|[^\n])*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|\b__(?:restrict|inline)(?:__)?\b""",
    re.DOTALL | re.MULTILINE,
)


def _normalized(source: str) -> str:
    if not isinstance(source, str):
        raise HalideError(f"C source must be a str, not a {type(source).__name__}.", "read the file first.")
    return source.removeprefix("\ufeff").replace("\r\n", "\n").strip()


def _outline(source: str) -> str:
    """The declarations alone, on their own lines: pycparser reads neither comments nor macros."""
    plain = _NOT_FOR_THE_PARSER.sub(
        lambda m: ("0" if m[0][0] in "\"'" else " ") + "\n" * m[0].count("\n"), source
    )
    kept, depth, in_body = [], 0, False
    for token in re.split(r"([{}])", plain):
        if token == "{" and not depth:
            in_body = "".join(kept[-1:]).rstrip().endswith(")")
        depth -= token == "}"
        kept.append("\n" * token.count("\n") if in_body and depth else token)
        depth += token == "{"
    return "".join(kept)


@dataclass
class _Signature:
    result: DType | None
    parameters: list[DType | None]
    is_defined: bool


def _signatures(source: str) -> dict[str, _Signature]:
    try:
        unit = c_parser.CParser().parse(f'{_KNOWN_TYPEDEFS}\n# 1 "C source"\n{_outline(source)}')
    except c_parser.ParseError as error:
        raise HalideError(
            f"The C source could not be read: {error}", "declare its functions in plain C99, without macros."
        ) from None
    named: dict[str, DType | None] = dict(_NAMED)

    def dtype(node: Any) -> DType | None:
        if isinstance(node, (c_ast.PtrDecl, c_ast.ArrayDecl)):
            pointee = getattr(node.type, "type", None)
            names = getattr(pointee, "names", [getattr(pointee, "name", "")])
            return DESCRIPTOR if "halide_buffer_t" in names else HANDLE
        words = getattr(getattr(node, "type", None), "names", ["struct"])
        if len(words) == 1 and words[0] in named:
            return named[words[0]]
        if not set(words) <= {"signed", "unsigned", "char", "short", "int", "long"} or words == ["char"]:
            return None
        signed = I8 if "char" in words else I16 if "short" in words else I64 if "long" in words else I32
        return signed.unsigned if "unsigned" in words else signed

    found = {}
    for item in unit.ext:
        declared = item.decl if isinstance(item, c_ast.FuncDef) else item
        if isinstance(item, c_ast.Typedef):
            named.setdefault(item.name, dtype(item.type))
        elif isinstance(getattr(declared, "type", None), c_ast.FuncDecl):
            listed = declared.type.args.params if declared.type.args else []
            listed = [
                p
                for p in listed
                if getattr(getattr(getattr(p, "type", None), "type", None), "names", None) != ["void"]
                or not isinstance(p.type, c_ast.TypeDecl)
            ]
            found[declared.name] = _Signature(
                dtype(declared.type.type),
                [dtype(getattr(p, "type", None)) for p in listed],
                item is not declared,
            )
    return found


def _signature(source: str, name: str | None) -> tuple[str, _Signature]:
    found = _signatures(source)
    if not found or (name is not None and name not in found):
        raise HalideError(
            f"The C source has no function{f' named {name}' * bool(name)}. It has: {', '.join(found) or 'none'}."
        )
    name = name or list(found)[-1]
    if name.startswith("tp_"):
        raise HalideError(
            f"The C function {name} starts with tp_, which the emitted C keeps for itself.", "rename it."
        )
    return name, found[name]


class ExternFunction:
    """A C function of scalars, for use inside an Expr: `ExternFunction(source[, name])(x, y)`.

    `source` defines or declares it; without a name, its last function is meant. Unless `pure` is false, the
    result must depend on the arguments alone.
    """

    def __init__(self, source: str, name: str | None = None, pure: bool = True) -> None:
        source = _normalized(source)
        name, signature = _signature(source, name)
        types = [
            t for t in (signature.result, *signature.parameters) if t is not None and t is not DESCRIPTOR
        ]
        if len(types) <= len(signature.parameters):
            raise HalideError(
                f"The C function {name} must take and return only numbers and pointers.",
                "use bool, float, double or the types of stdint.h; for buffers use Func.define_extern.",
            )
        self._function = CFunction(name, types[0], tuple(types[1:]), source, pure)

    def __call__(self, *args: ExprLike) -> Expr:
        function = self._function
        if len(args) != len(function.parameters):
            raise HalideError(
                f"The C function {function.name} takes {len(function.parameters)} arguments, but got {len(args)}."
            )
        nodes = [beside(arg, dtype) for arg, dtype in zip(args, function.parameters, strict=True)]
        for position, (node, dtype) in enumerate(zip(nodes, function.parameters, strict=True)):
            exact = (
                build.represents(dtype, node.value)
                if node.is_const
                else dtype.is_float or (not node.type.is_float and node.fits(dtype))
            )
            if (node.type is HANDLE) != (dtype is HANDLE) or not (exact or dtype.is_float):
                raise HalideError(
                    f"Argument {position} of the C function {function.name} is {dtype}, but {node!r} is {node.type}.",
                    "convert it with hl.cast.",
                )
        return wrap(function(*map(build.cast, function.parameters, nodes)))


class ExternFuncArgument:
    """An argument of an extern stage: a Func, a Buffer, an ImageParam or an Expr."""

    def __init__(self, value: Any = None) -> None:
        self.value: Node | Function | BufferParameter | None
        if value is None or isinstance(value, ExternFuncArgument):
            self.value = value and value.value
        elif isinstance(value, (Buffer, ImageParam)):
            self.value = parameter_of(value) if isinstance(value, Buffer) else value.declared
        else:
            self.value = value.function if hasattr(value, "define_extern") else to_node(value)

    def defined(self) -> bool:
        return self.value is not None

    def is_func(self) -> bool:
        return isinstance(self.value, Function)

    def is_expr(self) -> bool:
        return isinstance(self.value, Node)

    def is_buffer(self) -> bool:
        return isinstance(self.value, BufferParameter) and self.value.is_literal

    def is_image_param(self) -> bool:
        return isinstance(self.value, BufferParameter) and not self.value.is_literal


def define_extern(
    function: Function, symbol: str, params: Sequence[Any], *shape: Any, source: str = "", **named: Any
) -> None:
    shape += tuple(named[key] for key in ("type", "types", "dimensionality", "arguments") if key in named)
    if function.defined:
        raise HalideError(f"define_extern: Func {function.name} already has a definition.")
    if len(shape) < 2 or not re.fullmatch(r"(?!tp_)[A-Za-z_][A-Za-z0-9_]*", symbol):
        raise HalideError(
            "define_extern needs a C function's name, its arguments, a type and the dimensions."
        )
    if any(
        getattr(option, "name", "") not in ("Default", "C", "Host")
        for option in (*shape[2:], *(named[k] for k in ("mangling", "device_api") if k in named))
    ):
        raise HalideError(
            f"define_extern: {symbol} must be a C function that runs on the host.", 'declare it extern "C".'
        )
    dtypes = tuple(map(value_type, shape[0] if isinstance(shape[0], (list, tuple)) else [shape[0]]))
    args = implicit_variables(shape[1]) if isinstance(shape[1], int) else [loop_variable(v) for v in shape[1]]
    arguments = [value for param in params if (value := ExternFuncArgument(param).value) is not None]
    passed: list[DType] = []
    for argument in arguments:
        if isinstance(argument, Node):
            require_invariant(argument, f"An argument of {symbol}")
        elif isinstance(argument, Function):
            argument.frozen = argument.defined
        passed += (
            [argument.type]
            if isinstance(argument, Node)
            else [DESCRIPTOR] * len(getattr(argument, "outputs", "1"))
        )
    passed += [DESCRIPTOR] * len(dtypes)
    if source := _normalized(source):
        signature = _signature(source, symbol)[1]
        if signature.parameters != passed or signature.result is not I32:
            raise HalideError(
                f"define_extern: the C function {symbol} does not match the arguments given.",
                f"declare it as int {symbol}({', '.join(map(c_name, passed))}).",
            )
    if function.dtypes is not None and (function.dtypes, function.rank) != (dtypes, len(args)):
        raise HalideError(f"define_extern: Func {function.name} is declared with other types or dimensions.")
    function.declare(dtypes, len(args))
    function.args, function.extern = tuple(args), ExternDefinition(symbol, arguments, source)
    revision.advance()
