"""Statements as lines of C."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from ..ir import build, index, stmt
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Failure, Subroutine
from ..ir.types import BOOL, F32, F64, HANDLE, I32, I64, U64, DType, c_name, type_code
from ..lower.entry import CALL_STATE
from ..lower.memory import THREAD
from .expressions import SUM, UNARY, Expressions, Library
from .text import WIDTH, Names, comment, string_literal, wrapped

_INDENT = "    "
# What one call may print, so that it fits the runtime's buffer and C99's limit on a string.
_MOST_VALUES, _MOST_CHARACTERS = 32, 400


class Context(Library, Protocol):
    is_jit: bool
    reports_errors: bool

    def name_of(self, subroutine: Subroutine) -> str: ...
    def number(self, failure: Failure) -> int: ...


def declaration(dtype: DType, name: str, constant: bool = False) -> str:
    spelled = c_name(dtype)
    return spelled + name if spelled.endswith("*") else f"{'const ' * constant}{spelled} {name}"


def _openmp(directive: str) -> Iterator[str]:
    yield from ("#ifdef _OPENMP", f"#pragma omp {directive}", "#endif")


class Statements:
    def __init__(self, names: Names, context: Context) -> None:
        self._names, self._context = names, context
        self.text = Expressions(names, context)

    def block(self, body: Body, indent: str) -> list[str]:
        lines: list[str] = []
        with self._names.scope():
            for s in body:
                if isinstance(s, stmt.Comment):
                    lines += [""] * bool(lines) + [indent + comment(s.text)]
                else:
                    lines += self._statement(s, indent)
        return lines

    def _braced(self, head: str, body: Body, indent: str, first: tuple[str, ...] = ()) -> list[str]:
        inner = [line for text in first for line in wrapped(text, indent + _INDENT)]
        return [*wrapped(head + " {", indent), *inner, *self.block(body, indent + _INDENT), indent + "}"]

    def _statement(self, s: stmt.Stmt, indent: str) -> list[str]:
        match s:
            case stmt.For():
                return self._for(s, indent)
            case stmt.If():
                return self._if(s, indent)
            case stmt.ParallelFor():
                return self._parallel(s, indent)
            case stmt.Exclusive():
                return [*_openmp("critical"), *self._braced("", s.body, indent)]
            case stmt.Check():
                return self._check(s, indent)
            case stmt.AtomicAdd():
                return [*_openmp("atomic"), *wrapped(self._atomic_add(s), indent)]
        return [line for text in self._simple(s) for line in wrapped(text, indent)]

    def _simple(self, s: stmt.Stmt) -> list[str]:
        text, names = self.text, self._names
        match s:
            case stmt.Let():
                value = text(s.value)
                return [
                    f"{declaration(s.variable.type, names.declare(s.variable), not s.mutable)} = {value};"
                ]
            case stmt.Assign():
                return [f"{text(s.variable)} = {text(s.value)};"]
            case stmt.VectorStore():
                return [
                    text.fill(s.access.template, [text.address(s.pointer, s.offset), text(s.value)]) + ";"
                ]
            case stmt.Store():
                return [f"{text.element(s.pointer, s.offset)} = {text(s.value)};"]
            case stmt.Allocate():
                return [f"{c_name(s.element)} {names.declare(s.pointer)}[{text(s.extents[0])}];"]
            case stmt.Return():
                return [f"return {text(s.value)};"]
            case stmt.Print():
                return list(self._print(s))
            case stmt.Describe():
                return self._describe(s)
        assert isinstance(s, stmt.Evaluate)
        return [text(s.value) + ";"]

    def _atomic_add(self, s: stmt.AtomicAdd) -> str:
        dtype = s.value.type
        if not dtype.signed:
            return f"{self.text.element(s.pointer, s.offset)} += {self.text(s.value)};"
        return (
            f"*({c_name(dtype.unsigned)} *){self.text.address(s.pointer, s.offset)} += {self.text(s.value)};"
        )

    def _loop_head(self, variable: Variable, lo: Node, hi: Node, step: int = 1) -> str:
        first, name = self.text(lo), self._names.declare(variable)
        before_end = hi.is_const or index.split_offset(hi)[1] == -1
        end = self.text.code(index.shifted(hi, before_end)).within(SUM)
        test = f"{name} {'<' if before_end else '<='} {end}"
        return f"for (int64_t {name} = {first}; {test}; {name}{'++' if step == 1 else f' += {step}'})"

    def _for(self, s: stmt.For, indent: str) -> list[str]:
        with self._names.scope():
            head, name = self._loop_head(s.variable, s.lo, s.hi, s.step), self._names.of[s.variable]
            if s.skip and build.le(*s.skip) is not build.FALSE:
                first, last = (self.text.code(end).within(SUM) for end in s.skip)
                return self._braced(
                    head,
                    s.body,
                    indent,
                    (f"if ({name} >= {first} && {name} <= {last}) {{ {name} = {last}; continue; }}",),
                )
            return self._braced(head, s.body, indent)

    def _if(self, s: stmt.If, indent: str) -> list[str]:
        condition, then, otherwise = (
            (s.condition, s.then, s.otherwise)
            if s.then
            else (build.logical_not(s.condition), s.otherwise, [])
        )
        lines = self._braced(f"if ({self.text(condition)})", then, indent)
        if otherwise:
            return [*lines[:-1], *self._braced("} else", otherwise, indent)]
        short = f"{lines[0][:-1]}{lines[1].strip()}"
        return (
            [short]
            if len(lines) == 3
            and len(short) <= WIDTH
            and not isinstance(then[0], (stmt.Let, stmt.Comment, stmt.Allocate))
            else lines
        )

    def _parallel(self, s: stmt.ParallelFor, indent: str) -> list[str]:
        names, inner, task = self._names, indent + _INDENT, self._context.name_of(s.task)
        status = names.fresh("status") if s.task.result else ""

        def loop(thread: str, margin: str) -> list[str]:
            with names.scope():
                names.of[THREAD] = thread
                head = self._loop_head(s.variable, s.lo, s.hi)
                call = f"{task}({', '.join(self.text(arg) for arg in (s.variable, *s.arguments))});"
                result = names.fresh("result")
                body = (
                    [f"const int {result} = {call}", f"if ({result} < {status}) {status} = {result};"]
                    if status
                    else [call]
                )
                return self._braced(head, [], margin, tuple(body))

        if s.threads.is_const:
            lines = loop("0", indent)
        else:
            threads = self.text.code(s.threads).within(UNARY)
            shared = loop(self._context.use("tp_thread") + "()" if THREAD in s.arguments else "", inner)
            clauses = (
                f"parallel for num_threads((int){threads}) schedule(static)"
                + f" reduction(min : {status})" * bool(status)
            )
            lines = [
                f"{indent}if ({threads} > 1) {{",
                *_openmp(clauses),
                *shared,
                f"{indent}}} else {{",
                *loop("0", inner),
                f"{indent}}}",
            ]
        return (
            [f"{indent}int {status} = 0;", *lines, f"{indent}if ({status}) return {status};"]
            if status
            else lines
        )

    def _formatted(self, pieces: tuple[str, ...], shown: tuple[Node, ...]) -> str:
        """The arguments for the runtime's formatter."""
        format_, values = pieces[0].replace("%", "%%"), []
        for node, piece in zip(shown, pieces[1:], strict=True):
            letter, passed = {BOOL: ("b", I32), F32: ("f", F64), F64: ("e", F64), U64: ("u", U64)}.get(
                node.type, ("d", I64)
            )
            format_ += f"%{letter}" + piece.replace("%", "%%")
            values.append(
                f"(int64_t)(intptr_t){self.text(node)}"
                if node.type is HANDLE
                else self.text.exactly_as(passed, node)
            )
        return ", ".join((string_literal(format_.replace("\0", "")), *values))

    def _print(self, s: stmt.Print) -> Iterator[str]:
        parts: list[str | Node] = []
        followers: list[str | Node] = [*s.shown, "\n"]
        for piece, value in zip(s.pieces, followers, strict=True):
            parts += [
                *(piece[i : i + _MOST_CHARACTERS] for i in range(0, len(piece), _MOST_CHARACTERS)),
                value,
            ]
        batch: list[str | Node] = []
        for position, part in enumerate(parts):
            batch.append(part)
            pieces, shown = stmt.message(*batch)
            if (
                position == len(parts) - 1
                or len(shown) >= _MOST_VALUES
                or len("".join(pieces).encode(errors="replace")) >= _MOST_CHARACTERS
            ):
                yield f"{self._context.use('tp_print')}({self._formatted(pieces, shown)});"
                batch = []

    def _check(self, s: stmt.Check, indent: str) -> list[str]:
        context, failure, shown = self._context, s.failure, s.shown[:_MOST_VALUES]
        result = f"halide_error_code_{failure.code.name}"
        if context.is_jit:
            # Python words the message, from the failure's number and the values.
            numbered = self._formatted(
                (str(context.number(failure)) + " " * bool(shown), *[" "] * len(shown)), shown
            )
            result = f"{context.use('tp_fail')}({self.text(CALL_STATE)}, {result}, {numbered})"
        elif context.reports_errors:
            pieces = tuple(piece[: _MOST_CHARACTERS // 2] for piece in failure.pieces[: len(shown) + 1])
            result = f"{context.use('tp_error')}({result}, {self._formatted(pieces, shown)})"
        if s.condition.is_const:
            return list(wrapped(f"return {result};", indent))
        head = f"if ({self.text(build.logical_not(s.condition))})"
        if len(indent + head + result) + 9 <= WIDTH:
            return [f"{indent}{head} return {result};"]
        return self._braced(head, [], indent, (f"return {result};",))

    def _describe(self, s: stmt.Describe) -> list[str]:
        values = [self.text.exactly_as(I32, node) for node in s.shape]
        name, rank = self._names.declare(s.variable), len(values) // 3
        dims = self._names.fresh(f"{name}_dim")
        shape = ", ".join(f"{{{', '.join(values[d * 3 : d * 3 + 3])}, 0}}" for d in range(rank))
        host = f"(uint8_t *){self.text.code(s.pointer).within(UNARY)}"
        element = f"{{{type_code(s.element)}, {s.element.bits}, 1}}"
        fields = f"0, NULL, {host}, 0, {element}, {rank}, {dims if rank else 'NULL'}, NULL"
        return [f"halide_dimension_t {dims}[] = {{{shape}}};"] * bool(rank) + [
            f"halide_buffer_t {name}[1] = {{{{{fields}}}}};"
        ]
