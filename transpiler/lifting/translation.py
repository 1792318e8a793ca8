"""A C file with compiled loops: each lifted run of them gets a call in front, and the callees go last."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import compiler
from ..autoschedule import automatic
from ..deep_stack import with_deep_stack
from ..emit.module import Export, Module
from ..emit.source import SourceFile
from ..emit.text import Names, comment_lines, identifier, is_taken_at_file_scope
from ..emit.wrapping import wrapped
from ..errors import HalideError
from ..files import cause
from ..ir.types import BOOL, F32, F64, DType
from ..lower.embedding import MOST_STACK_BYTES
from ..lower.platform import Platform
from ..program.parameter import Parameter
from ..target import Target, TargetFeature, TargetOS
from .nest import Argument, Nest
from .regions import Note, Outline, Region, Walker
from .source import Options, Source, SourceError
from .unit import Unit

_BARRIER = """\
/* An array's type may be spelled otherwise there than here, so no access is to move across a call. */
#ifdef __GNUC__
#define TP_BARRIER() __asm__ __volatile__("" ::: "memory")
#else
#define TP_BARRIER() (void)0
#endif"""
_PLAIN = {8: "char", 16: "short", 32: "int", 64: "long long"}


@dataclass
class Settings:
    """`functions` limits the work to those. `approximate` takes our math functions, which round otherwise."""

    options: Options
    threads: int
    functions: Sequence[str] = ()
    reassociate: bool = False
    approximate: bool = False


@dataclass
class _Call:
    name: str
    region: Region
    function: Outline
    modules: list[tuple[Nest, Module]] = field(default_factory=list)

    @property
    def arguments(self) -> list[Argument]:
        """Those of all its cases. A pointer that any writes through is not const."""
        every = [argument for nest, _ in self.modules for argument in nest.arguments]
        written = {a.text: a for a in every if not a.variable.type.name.startswith("const")}
        found = {argument.text: written.get(argument.text, argument) for argument in every}
        return sorted(found.values(), key=lambda argument: argument.variable.type.kind != "opaque")


def _plain_type(dtype: DType) -> str:
    """As it is spelled before any header."""
    if dtype.kind == "opaque":
        return "const void *" if dtype.name.startswith("const") else "void *"
    special = {BOOL: "int", F32: "float", F64: "double"}.get(dtype)
    return (
        f"{special or ('signed ' * (dtype.bits == 8) if dtype.signed else 'unsigned ') + _PLAIN[dtype.bits]} "
    )


def read_source(path: str, options: Options) -> Source:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise HalideError(f"Cannot read {path}: {cause(error)}.") from None
    return Source(data, path, os.path.dirname(os.path.abspath(path)), options)


class Translation:
    """`functions` says what was lifted. `text()` schedules what has no schedule, and adds to `notes`."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.source, self.settings, self.unit = source, settings, Unit(source)
        items = self.unit.functions()
        if missing := [name for name in settings.functions if name not in (item.name for item in items)]:
            listed = ", ".join(item.name for item in items) or "none"
            raise HalideError(
                f"{source.name} defines no function named {missing[0]}.", f"name one of these: {listed}."
            )
        if "TP_BARRIER" in source.macros:
            raise HalideError(f"{source.name} has been translated already.", "translate the original.")
        chosen = [item for item in items if item.name in settings.functions or not settings.functions]
        self.functions = [
            Walker(self.unit, item, not settings.reassociate, settings.approximate).outline for item in chosen
        ]
        self.notes = [note for function in self.functions for note in function.notes]
        self.calls: list[_Call] = []
        features = [TargetFeature.NoAsserts, *[TargetFeature.StrictFloat] * (not settings.reassociate)]
        self._target = Target(settings.options.target)
        for feature in features:
            self._target = self._target.with_feature(feature)
        self._threads = 1 if self._target.os in (TargetOS.NoOS, TargetOS.QuRT) else settings.threads

    def messages(self) -> list[str]:
        place, lines = self.source.place, []
        for note in self.notes:
            line = f"{place(note.loop)}: note: a loop in {note.function} is left as it is: {note.reason}"
            lines.append((note.loop, line + f" ({place(note.at)})" * (place(note.at) != place(note.loop))))
        lines += [
            (
                call.region.at,
                f"{place(call.region.at)}: note: loops in {call.function.item.name} are translated",
            )
            for call in self.calls
        ]
        return [line for _, line in sorted(lines)]

    def _lowered(self, nest: Nest, name: str) -> Module:
        settings, target = self.settings, self._target
        is_bare = target.os is TargetOS.NoOS
        inputs: list[Parameter] = [*(p for p in nest.parameters if not p.is_literal), *nest.symbols]
        program, embedding = nest.program, nest.embedding
        options = automatic.Options(
            target, self._threads, MOST_STACK_BYTES if is_bare else None, None, settings.reassociate
        )
        automatic.auto_schedule(program, options)
        return with_deep_stack(lambda: compiler.lower(program, inputs, name, target, embedding=embedding))

    def _compile(self, function: Outline, region: Region, names: Names) -> Iterator[_Call]:
        call, reason = _Call(names.fresh(f"{function.item.name}_fast"), region, function), ""
        for nest in region.cases:
            try:
                module = self._lowered(nest, names.fresh(f"{function.item.name}_loops"))
            except HalideError as error:
                reason = error.message
                continue
            is_shared = self._threads > 1 and any(task.stage for task in module.subroutines)
            if (
                is_shared
                or any(loop.lanes for loop in module.vector_loops)
                or (nest.is_fused and not module.isa)
            ):
                call.modules.append((nest, module))
            elif nest.reduces_floats and not self.settings.reassociate:
                reason = "vectors would change the order of its float operations, which --reassociate allows"
            else:
                reason = "neither vectors nor threads would make it faster on this target"
        if call.modules:
            yield call
        else:
            self.notes.append(Note(function.item.name, region.at, region.at, reason))

    def _guards(self, call: _Call) -> list[str]:
        """That no argument is read through a null pointer, and the macros are what they were."""
        source, span = self.source, call.region.span
        needs = dict.fromkeys(need for argument in call.arguments for need in argument.needs)
        pending, macros = [source.written[i].text for i in span], dict[str, str | None]()
        for word in pending:
            if word in source.users_macros and word not in macros:
                macros[word] = source.macros[word]
                pending += re.findall(r"\w+", macros[word] or "")
        fixed = {*re.findall(r"#\s*define\s+(\w+)", source.text)} - {
            *re.findall(r"(?:ifndef\s+|defined\W*)(\w+)", source.text)
        }
        numbers = {
            n: v for n, v in macros.items() if v and n not in fixed and re.fullmatch(r"\(?-?\d[\w.]*\)?", v)
        }
        return [*needs, *(f"({name}) == {value}" for name, value in numbers.items())]

    def _spliced(self, newline: str) -> str:
        source, edits = self.source, list[tuple[int, int, str]]()
        text, written = source.text, source.written
        for call in self.calls:
            start, end = written[call.region.span[0]].start, written[call.region.span[-1]].end
            line = text[max(text.rfind("\n", 0, start), text.rfind("\r", 0, start)) + 1 : start]
            indent = re.match(r"[ \t]*", line)[0]  # type: ignore[index]
            step = "\t" if "\t" in indent else " " * (2 if len(indent) % 4 == 2 else 4)
            test = " && ".join(
                [*self._guards(call), f"{call.name}({', '.join(a.text for a in call.arguments)})"]
            )
            body = re.sub(r"(?<!\\)(?<!\\\r)(\r\n|\r(?!\n)|\n)(?=[^\r\n])", rf"\1{step}", text[start:end])
            test = f"({test})" if "&&" in test else test
            whole = f"if (!{test}) {{{newline}{indent}{step}{body}{newline}{indent}}}"
            edits.append((start, end, f"{{ {whole} }}" if call.region.needs_braces else whole))
        for function in self.functions:
            heads = [self._head(call, named=False) + ";" for call in self.calls if call.function is function]
            if heads:
                # They go after what comes before the function, so its comment stays with it.
                origin = source.tokens[function.item.first].origin
                at = written[origin - 1].end if origin > 0 else 0
                if at and (
                    rest := re.compile(r"[ \t]*(//[^\r\n]*|/\*[^\r\n]*?\*/)[ \t]*(?=[\r\n])").match(text, at)
                ):
                    at = rest.end()
                edits.append(
                    (
                        at,
                        at,
                        newline * 2 * bool(at)
                        + newline.join(heads)
                        + newline * (2 - bool(at) - (text[at] in "\r\n")),
                    )
                )
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    @staticmethod
    def _head(call: _Call, named: bool = True) -> str:
        parameters = (
            f"{_plain_type(a.variable.type)}{name * named}".strip()
            for a, name in zip(call.arguments, _names_of(call), strict=True)
        )
        return f"static int {call.name}({', '.join(parameters)})"

    def _wrapper(self, call: _Call) -> str:
        names = dict(zip((argument.text for argument in call.arguments), _names_of(call), strict=True))
        tries = " || ".join(
            f"{m.name}({', '.join(names[a.text] for a in nest.arguments)}) == 0" for nest, m in call.modules
        )
        lines = ("TP_BARRIER();", f"const int is_done = {tries};", "TP_BARRIER();", "return is_done;")
        about = f"For {call.function.item.name}. With 0 it has done nothing, and the original loops run."
        return "\n".join(
            (
                *comment_lines([about], ""),
                *wrapped(self._head(call) + " {", ""),
                *(part for line in lines for part in wrapped(line, "    ")),
                "}",
            )
        )

    def _appendix(self) -> str:
        source, exports = self.source, [Export(m.name, [m]) for call in self.calls for _, m in call.modules]
        platform, taken = Platform(self._target, is_embedded=True), self.unit.names_at_file_scope()
        code = with_deep_stack(lambda: SourceFile(exports, platform, taken=taken).text)
        wrappers = "\n\n".join(map(self._wrapper, self.calls))
        declared = self.unit.names_defined_by_user()
        words = {*re.findall(r"\w+", code + wrappers)}
        # The user's macros must not reach this code, nor the user's names clash with its headers.
        lines = [
            f"#undef {name}"
            for name in source.users_macros
            if name in words or is_taken_at_file_scope(name) or not name.isupper()
        ]
        own = {call.name for call in self.calls}
        lines += [
            f"#define {name} tp_library_{name}"
            for name in sorted(declared - own)
            if is_taken_at_file_scope(name)
            and name not in ("main", "bool", "true", "false")
            and not name.isupper()
        ]
        title = comment_lines([f"The rest is generated by transpiler, for {source.options.target}."], "")
        return (
            "\n\n".join(filter(None, ("\n".join(title), "\n".join(lines), code.strip(), _BARRIER, wrappers)))
            + "\n"
        )

    def text(self) -> str:
        names = Names()
        for word in {*self.unit.words, *self.source.users_macros}:
            names.reserve(word)
        self.notes = [note for function in self.functions for note in function.notes]
        self.calls = [
            call for f in self.functions for region in f.regions for call in self._compile(f, region, names)
        ]
        if not self.calls:
            return self.source.text
        newline = (re.search(r"\r\n|\r|\n", self.source.text) or ["\n"])[0]
        text = self._spliced(newline)
        text += newline * (2 - text.endswith(("\n", "\r"))) + self._appendix().replace("\n", newline)
        try:
            self.source.check(text)
        except SourceError as error:
            raise HalideError(
                f"The translation of {self.source.name} does not compile:\n{error.message}",
                "rename what clashes with it.",
            ) from None
        return text


def _names_of(call: _Call) -> list[str]:
    names = Names().nested()
    names.reserve("is_done")
    return [
        names.fresh(identifier(argument.variable.name.removesuffix("_start"))) for argument in call.arguments
    ]
