"""One module's C functions, and what they need from the file that holds them."""

from dataclasses import replace
from typing import Any

from ..gpu.dialects import Dialect
from ..gpu.transfers import GPU_CALL
from ..ir import build, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Comment, Subroutine, expressions_in, free_in
from ..ir.traverse import find
from ..ir.types import I32, I64, DType, c_name
from ..lower import entry
from ..lower.buffers import BufferArgument
from ..lower.layout import Layout
from .helpers import CLAMP, define_helper, helper_name
from .interface import c_function, run_name
from .module import Kernel, Module, Routine
from .stages import marked
from .statements import INDENT, Statements
from .text import comment_lines, declaration
from .wrapping import WIDTH, wrapped
lazy from .kernels import KernelFile
lazy from .source import SourceFile


class Functions:
    """`suffix` tells helpers for this module's instruction set from the file's others."""

    def __init__(
        self, file: SourceFile | KernelFile, module: Routine, suffix: str, dialect: Dialect | None = None
    ) -> None:
        self.dialect, self.launchers = dialect, dict[str, str]()
        self._file, self._module, self._suffix = file, module, suffix
        self.platform, self.threads = module.platform, file.threads
        self.block_bytes = module.isa.block_bytes if module.isa else 0
        self.include, self.use, self.number = file.include, file.use, file.number
        self._attribute = f"TP_TARGET{suffix.upper()} " if module.isa and module.isa.features else ""
        self._vector_helpers = {r.name: r for r in module.subroutines if r.stage is None}
        self._task_names = {task: file.names.fresh(task.name) for task in module.subroutines if task.stage}
        self._captions: set[tuple[str, ...]] = set()

    def function(self, function: CFunction) -> str:
        if function.name in self.launchers:
            return self.launchers[function.name]
        if function.name not in self._vector_helpers:
            return self._file.extern(function)
        self._define(function.name + self._suffix, self._vector_helpers[function.name], "static inline ")
        return function.name + self._suffix

    def helper(self, node: Node, source: DType, result: DType) -> str:
        name = helper_name(
            node.op, source, result, node.value is True, I32 if self.platform.is_small else I64
        )
        name += self._suffix * (node.op not in (op.MIN, op.MAX, CLAMP))
        if name not in self._file.functions:
            self._define(name, define_helper(node, name, source, result), "static inline ")
        return name

    def name_of(self, subroutine: Subroutine) -> str:
        return self._task_names[subroutine]

    def fresh_global(self, name: str) -> str:
        return self._file.names.fresh(name)

    def define_text(self, name: str, text: str) -> None:
        self._file.functions[name] = text

    def caption(self, comment: Comment) -> tuple[str, ...]:
        """A stage's details come only with the first of its copies."""
        if not comment.details or comment.details in self._captions:
            return (comment.text,)
        self._captions.add(comment.details)
        return comment.details

    def _define(self, name: str, routine: Subroutine, linkage: str) -> None:
        if name in self._file.functions:
            return
        statements = Statements(self._file.names.nested(), self)
        names, text = statements.names, statements.text
        apart = {p for p in routine.parameters if routine.is_restricted and isinstance(p.source, Layout)}
        parameters = ", ".join(
            declaration(text.type_of(p), "__restrict " * (p in apart) + names.declare(p))
            for p in routine.parameters
        )
        details = self.caption(routine.stage) if routine.stage and routine.stage.details else ()
        lines = statements.block(routine.body, INDENT)
        unused = [f"{INDENT}(void){names.of[p]};" for p in routine.parameters if p not in text.mentioned]
        is_helper = name.startswith("tp_")
        result = "void" if not routine.result else c_name(routine.result) if is_helper else "int"
        is_tiny = len(lines) == 1 and not find(
            expressions_in(routine.body), op.FMA, op.INTRINSIC, *op.ROUNDINGS
        )
        attribute = (
            ""
            if is_tiny and is_helper and not find(expressions_in(routine.body), op.EXTERN)
            else self._attribute
        )
        head = f"{attribute}{linkage}{result} {name}({parameters or 'void'})"
        self._file.heads[name] = "\n".join(wrapped(head, ""))
        above = marked(routine.stage, comment_lines([routine.comment, *details], "")) if routine.stage else []
        if is_tiny and not unused and len(head + lines[0]) < WIDTH:
            whole = [f"{head} {{ {lines[0].strip()} }}"]
        else:
            whole = [*wrapped(head + " {", ""), *unused, *lines, "}"]
        self._file.functions[name] = "\n".join(above + whole)

    def _define_constants(self, buffer: BufferArgument) -> None:
        layout, statements = buffer.layout, Statements(self._file.names, self)
        array: Any = buffer.embedded.view(layout.element.name)
        text, head = statements.text, statements.array(layout.pointer, layout.element, max(array.size, 1))
        values = ", ".join(text(build.const(layout.element, value)) for value in array.ravel().tolist())
        whole = f"static const {head} = {{{values or '0'}}};"
        self._file.functions[self._file.names.of[layout.pointer]] = "\n".join(wrapped(whole, ""))

    def define_all(self, is_public: bool, gpu: str = "") -> None:
        """`gpu` is the C for the device and the code that the module's kernels are launched with."""
        module = self._module
        used = free_in(module.body)
        for buffer in module.arguments.buffers.values() if isinstance(module, Module) else ():
            if buffer.embedded is not None and buffer.layout.pointer in used:
                self._define_constants(buffer)
        for task, name in self._task_names.items():
            self._define(name, task, "static ")
        extra: list[Variable] = [entry.MEMORY, entry.MEMORY_SIZE, entry.SIZE_WANTED] * module.uses_scratch
        extra += [entry.CALL_STATE] * self.platform.is_jit
        run = Subroutine(run_name(module), module.parameters + extra, module.body, I32)
        is_public &= run.name == module.name or isinstance(module, Kernel)
        linkage = "" if is_public else "static "
        if not gpu:
            self._define(run.name, run, linkage)
            return
        # However it ends, its device memory is given back.
        inner = self._file.names.fresh(f"{module.name}_stages")
        self._define(inner, replace(run, parameters=[*run.parameters, GPU_CALL]), "static ")
        names = self._file.names.nested()
        own, passed = names.fresh("gpu"), [names.declare(parameter) for parameter in run.parameters]
        declared = ", ".join(map(declaration, (p.type for p in run.parameters), passed, strict=True))
        self._file.functions[run.name] = c_function(
            "\n".join(wrapped(f"{linkage}int {run.name}({declared})", "")),
            f"{self.use('tp_gpu_call')} {own};",
            f"{self.use('tp_gpu_begin')}(&{own}, {gpu});",
            f"return {self.use('tp_gpu_end')}(&{own}, {inner}({', '.join(passed)}, &{own}));",
        )
