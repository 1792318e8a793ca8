"""Statements as lines of C."""

from typing import Protocol

from ..ir import build, index, stmt
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Failure, Subroutine
from ..ir.types import I32, DType, c_name, type_code
from ..lower.entry import CALL_STATE
from ..lower.platform import USER_CONTEXT
from .expressions import SUM, UNARY, Expressions, Library
from .messages import MOST_CHARACTERS, MOST_VALUES, formatted, in_batches
from .parallel import ParallelLoops, Threads, openmp
from .stages import marked
from .text import Names, comment_lines, declaration
from .wrapping import WIDTH, wrapped

INDENT = "    "
_ENDS = (("_min", "_max"), ("_held", "_next"), ("_first", "_last"))


class Context(Library, Protocol):
    threads: Threads
    block_bytes: int

    def name_of(self, subroutine: Subroutine) -> str: ...
    def number(self, failure: Failure) -> int: ...
    def caption(self, comment: stmt.Comment) -> tuple[str, ...]: ...
    def define_text(self, name: str, text: str) -> None: ...
    def fresh_global(self, name: str) -> str: ...


def _are_a_pair(first: stmt.Stmt | None, second: stmt.Stmt) -> bool:
    """Whether they declare the two ends of one range."""
    if (
        not isinstance(first, stmt.Let)
        or not isinstance(second, stmt.Let)
        or first.variable in second.value.free
    ):
        return False
    return any(
        second.variable.name == first.variable.name.replace(*ends) != first.variable.name for ends in _ENDS
    )


def _with_declarator(line: str, following: str) -> str | None:
    """Both declarations on one line, if they have one type and that fits."""
    (kind, _, _), (other_kind, _, name) = (
        text.partition(" = ")[0].rpartition(" ") for text in (line, following)
    )
    joined = f"{line[:-1]}, {following[len(kind) + 1 :]}"
    return (
        joined if kind == other_kind and " = " in line and name[0] != "*" and len(joined) <= WIDTH else None
    )


class Statements:
    def __init__(self, names: Names, context: Context) -> None:
        self.names, self.context = names, context
        self.text = Expressions(names, context)

    def wrapped(self, text: str, indent: str) -> list[str]:
        """Nobody reads the JIT's C."""
        return [indent + text] if self.context.platform.is_jit else wrapped(text, indent)

    def block(self, body: Body, indent: str) -> list[str]:
        lines: list[str] = []
        previous: stmt.Stmt | None = None
        with self.names.scope():
            for s, following in zip(body, [*body[1:], None], strict=False):
                if not isinstance(s, stmt.Comment):
                    new = self._statement(s, indent)
                    joined = (
                        _with_declarator(lines[-1], new[0]) if lines and _are_a_pair(previous, s) else None
                    )
                    lines[-1:] = [joined] if joined and len(new) == 1 else lines[-1:] + new
                    previous = None if joined else s
                elif s.func or not isinstance(following, stmt.Comment):
                    lines += [""] * bool(lines) + marked(s, comment_lines(self.context.caption(s), indent))
        return lines

    def braced(self, head: str, body: Body, indent: str, first: tuple[str, ...] = ()) -> list[str]:
        inner = [line for text in first for line in self.wrapped(text, indent + INDENT)]
        opening = self.wrapped(f"{head} {{".lstrip(), indent)
        return [*opening, *inner, *self.block(body, indent + INDENT), indent + "}"]

    def array(self, pointer: Variable, element: DType, count: int) -> str:
        """Its declaration. Where loads take whole blocks, it is made of them."""
        block, start = self.context.block_bytes, f"{c_name(element)} {self.names.declare(pointer)}"
        if not block:
            return f"{start}[{count}]"
        return f"{start}[{count + -count % (block // element.bytes)}] __attribute__((aligned({block})))"

    def user_context(self) -> str:
        return self.text(USER_CONTEXT) if self.context.platform.has_user_context else "NULL"

    def _statement(self, s: stmt.Stmt, indent: str) -> list[str]:
        match s:
            case stmt.For():
                notes = (
                    comment_lines([f"Scalar: {reason}." for reason in s.scalar], indent) if s.scalar else []
                )
                notes += [f"{indent}#pragma clang loop pipeline(disable)"] * s.keeps_order
                notes += [f"{indent}#pragma clang loop unroll(disable)"] * s.stays_rolled
                with self.names.scope():
                    return notes + self.braced(
                        self.loop_head(s.variable, s.lo, s.hi, s.step, s.skip), s.body, indent
                    )
            case stmt.If():
                return self._if(s, indent)
            case stmt.While():
                return self.braced(f"while ({self.text(s.condition)})", s.body, indent)
            case stmt.ParallelFor():
                return ParallelLoops(self, s).lines(indent)
            case stmt.Exclusive():
                return self._exclusive(s.body, indent)
            case stmt.Check():
                return self._check(s, indent)
            case stmt.AtomicAdd():
                return self._atomic_add(s, indent)
        return [line for text in self._simple(s) for line in self.wrapped(text, indent)]

    def _simple(self, s: stmt.Stmt) -> list[str]:
        text, names = self.text, self.names
        match s:
            case stmt.Let():
                value, name = text(s.value), names.declare(s.variable)
                return [f"{declaration(text.type_of(s.variable), name, not s.mutable)} = {value};"]
            case stmt.Assign():
                return [f"{text(s.variable)} = {text(s.value)};"]
            case stmt.Run():
                call = f"{self.context.name_of(s.task)}({', '.join(map(text, s.arguments))});"
                if not s.task.result:
                    return [call]
                status = names.fresh("status")
                return [f"const int {status} = {call}", f"if ({status} != 0) return {status};"]
            case stmt.VectorStore():
                return [
                    text.fill(s.access.template, [text.address(s.pointer, s.offset), text(s.value)]) + ";"
                ]
            case stmt.Store():
                return [f"{text.element(s.pointer, s.offset)} = {text(s.value)};"]
            case stmt.Allocate():
                return [self.array(s.pointer, s.element, s.extents[0].value) + ";"]
            case stmt.Barrier() if self.context.dialect:
                return [f"{self.context.dialect.barrier};"]
            case stmt.Return():
                return [f"return {text(s.value)};"]
            case stmt.Print():
                call = f"{self.context.use('tp_print')}({self.user_context()}"
                return [f"{call}, {formatted(text, *batch)});" for batch in in_batches(s)]
            case stmt.Describe():
                return self._describe(s)
        assert isinstance(s, stmt.Evaluate)
        return [text(s.value) + ";"]

    def _exclusive(self, body: Body, indent: str) -> list[str]:
        lines = self.braced("", body, indent)
        if self.context.threads is Threads.TASKS:
            return self._locked(lines, indent)
        return [*openmp("critical"), *lines] if self.context.threads is Threads.OPENMP else lines

    def _locked(self, lines: list[str], indent: str) -> list[str]:
        return [
            f"{indent}{self.context.use('tp_lock')}();",
            *lines,
            f"{indent}{self.context.use('tp_unlock')}();",
        ]

    def _atomic_add(self, s: stmt.AtomicAdd, indent: str) -> list[str]:
        text, dtype, threads = self.text, s.value.type, self.context.threads
        address, value = text.address(s.pointer, s.offset), text(s.value)
        if (
            threads is Threads.TASKS
            and dtype.is_integer
            and 32 <= dtype.bits <= self.context.platform.target.bits
        ):
            return self.wrapped(f"__atomic_fetch_add({address}, {value}, __ATOMIC_RELAXED);", indent)
        # Through an unsigned pointer it may wrap.
        target = (
            f"*({c_name(dtype.unsigned)} *){address}" if dtype.signed else text.element(s.pointer, s.offset)
        )
        lines = self.wrapped(f"{target} += {value};", indent)
        if threads is Threads.TASKS:
            return self._locked(lines, indent)
        return [*openmp("atomic"), *lines] if threads is Threads.OPENMP else lines

    def loop_head(
        self, variable: Variable, lo: Node, hi: Node, step: int = 1, skip: tuple[Node, ...] = ()
    ) -> str:
        text = self.text
        skip = skip if skip and build.le(*skip) is not build.FALSE else ()
        # The counter also takes the value after its last.
        ends = (index.shifted(hi, step), *(index.shifted(end, 1) for end in skip))
        ctype = text.types[variable] = text.index_type(variable, lo, *ends)
        first, name = text(lo), self.names.declare(variable)
        before_end = hi.is_const or index.split_offset(hi)[1] == -1
        test = f"{name} {'<' if before_end else '<='} {text.code(index.shifted(hi, before_end)).within(SUM)}"
        advance = f"{name}++" if step == 1 else f"{name} += {step}"
        if skip:
            helper, run = self.context.use(f"tp_skip{ctype.bits}"), ", ".join(map(text, skip))
            first, advance = f"{helper}({first}, {run})", f"{name} = {helper}({name} + 1, {run})"
        return f"for ({c_name(ctype)} {name} = {first}; {test}; {advance})"

    def _if(self, s: stmt.If, indent: str) -> list[str]:
        condition, then, otherwise = (
            (s.condition, s.then, s.otherwise)
            if s.then
            else (build.logical_not(s.condition), s.otherwise, [])
        )
        lines = self.braced(f"if ({self.text(condition)})", then, indent)
        if otherwise:
            return [*lines[:-1], *self.braced("} else", otherwise, indent)]
        short = f"{lines[0][:-1]}{lines[1].strip()}"
        return (
            [short]
            if len(lines) == 3
            and len(short) <= WIDTH
            and not isinstance(then[0], (stmt.Let, stmt.Comment, stmt.Allocate))
            else lines
        )

    def _check(self, s: stmt.Check, indent: str) -> list[str]:
        context, failure, shown = self.context, s.failure, s.shown[:MOST_VALUES]
        result = f"halide_error_code_{failure.code.name}"
        if context.platform.is_jit:
            # Python words the message, from the failure's number and the values.
            numbered = formatted(self.text, (f"{context.number(failure)}\t", *["\t"] * len(shown)), shown)
            result = f"{context.use('tp_fail')}({self.text(CALL_STATE)}, {result}, {numbered})"
        else:
            result = self.text(s.status[0]) if s.status else result
            if context.platform.words_errors:
                pieces = tuple(piece[: MOST_CHARACTERS // 2] for piece in failure.pieces[: len(shown) + 1])
                arguments = f"{self.user_context()}, {result}, {formatted(self.text, pieces, shown)}"
                result = f"{context.use('tp_error')}({arguments})"
        if s.condition.is_const:
            return self.wrapped(f"return {result};", indent)
        head = f"if ({self.text(build.logical_not(s.condition))})"
        if len(indent + head + result) + 9 <= WIDTH:
            return [f"{indent}{head} return {result};"]
        return self.braced(head, [], indent, (f"return {result};",))

    def _describe(self, s: stmt.Describe) -> list[str]:
        values = [self.text.exactly_as(I32, node) for node in s.shape]
        name, rank = self.names.declare(s.variable), len(values) // 3
        dims = self.names.fresh(f"{name}_dim")
        shape = ", ".join(f"{{{', '.join(values[d * 3 : d * 3 + 3])}, 0}}" for d in range(rank))
        host = f"(uint8_t *){self.text.code(s.pointer).within(UNARY)}"
        fields = (
            f"0, NULL, {host}, 0, {type_initializer(s.element)}, {rank}, {dims if rank else 'NULL'}, NULL"
        )
        return [f"halide_dimension_t {dims}[] = {{{shape}}};"] * bool(rank) + [
            f"halide_buffer_t {name}[1] = {{{{{fields}}}}};"
        ]


def type_initializer(dtype: DType) -> str:
    return f"{{{type_code(dtype)}, {dtype.bits}, 1}}"
