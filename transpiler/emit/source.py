"""A whole C file."""

from __future__ import annotations

from typing import Any

from ..errors import HalideError
from ..ir import build, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Check, Failure, Subroutine, expressions_in, free_in, walk
from ..ir.traverse import find, postorder
from ..ir.types import I32, DType, c_name
from ..lower import entry
from ..lower.buffers import BufferArgument
from ..lower.layout import Layout
from ..target import TargetOS
from . import runtime
from .helpers import define_helper, helper_name
from .interface import entry_points, jit_entry_point, public_prototypes, run_name
from .module import Module
from .statements import Statements, declaration
from .text import Names, comment, wrapped

_NO_CONTRACTION = """\
/* Multiplies are fused with adds only where the code says so. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__) && !defined(__STRICT_ANSI__)
#pragma GCC optimize("fp-contract=off")
#endif"""


_TARGET_MACRO = """\
#ifdef __GNUC__
#define TP_TARGET __attribute__((target("{}")))
#else
#define TP_TARGET
#endif"""


class SourceFile:
    """`text` is the file. In the JIT, a failed check reports its position in `failures`."""

    def __init__(self, module: Module) -> None:
        self.is_jit = module.is_jit
        self.reports_errors = module.target.os is not TargetOS.NoOS
        self.failures: list[Failure] = []
        self._module = module
        self._includes = {f"#include <{header}>" for header in ("stdbool.h", "stddef.h", "stdint.h")}
        self._symbols: dict[str, None] = {}
        self._externs: dict[str, CFunction] = {}
        self._functions: dict[str, str] = {}  # each after those that it calls
        self._routines = {routine.name: routine for routine in module.subroutines}
        self._task_names: dict[Subroutine, str] = {}
        self._globals = Names()
        self._attribute = "TP_TARGET " if module.isa else ""
        bodies = [module.body, *(routine.body for routine in module.subroutines)]
        nodes = postorder([node for body in bodies for node in expressions_in(body)])
        kinds = {node.type for node in nodes}
        self.has_vectors = any(kind.is_register for kind in kinds)
        elements = [
            v.source.element for v in nodes if isinstance(v, Variable) and isinstance(v.source, Layout)
        ]
        self._has_floats = any(kind.is_float for kind in (*kinds, *elements))
        for name in {module.name, run_name(module), *(n.value.name for n in nodes if n.op == op.EXTERN)}:
            self._globals.reserve(name)
        self.text = self._assemble()

    def include(self, header: str) -> None:
        self._includes.add(f"#include <{header}>")

    def use(self, symbol: str) -> str:
        self._symbols[symbol] = None
        return symbol

    def number(self, failure: Failure) -> int:
        self.failures.append(failure)
        return len(self.failures) - 1

    def function(self, function: CFunction) -> str:
        if function.name in self._routines:
            self._define(function.name, self._routines[function.name], "static inline ")
        elif function.name in runtime.pieces(self.is_jit):
            self.use(function.name)
        elif self._externs.setdefault(function.name, function) != function:
            raise HalideError(
                f"The pipeline uses two different C functions named {function.name}.", "rename one."
            )
        return function.name

    def helper(self, node: Node, source: DType, result: DType) -> str:
        name = helper_name(node.op, source, result, node.value is True)
        if name not in self._functions:
            self._define(name, define_helper(node, name, source, result), "static inline ")
        return name

    def name_of(self, subroutine: Subroutine) -> str:
        return self._task_names[subroutine]

    def _define(self, name: str, routine: Subroutine, linkage: str) -> None:
        if name in self._functions:
            return
        names = self._globals.nested()
        parameters = ", ".join(declaration(p.type, names.declare(p)) for p in routine.parameters) or "void"
        used = free_in(routine.body)
        checks = any(isinstance(s, Check) for s in walk(routine.body))
        unused = [
            f"    (void){names.of[p]};"
            for p in routine.parameters
            if p not in used and not (p is entry.CALL_STATE and checks)
        ]
        lines = Statements(names, self).block(routine.body, "    ")
        result = (
            "int"
            if routine.result is I32 and not name.startswith("tp_")
            else c_name(routine.result)
            if routine.result
            else "void"
        )
        is_tiny = len(lines) == 1 and not find(
            expressions_in(routine.body), op.FMA, op.INTRINSIC, *op.ROUNDINGS
        )
        head = f"{'' if is_tiny else self._attribute}{linkage}{result} {name}({parameters})"
        above = [comment(routine.comment)] if routine.comment else []
        whole = (
            [f"{head} {{ {lines[0].strip()} }}"]
            if is_tiny and not unused and len(head + lines[0]) < 108
            else [*wrapped(head, ""), "{", *unused, *lines, "}"]
        )
        self._functions[name] = "\n".join(above + whole)

    def _constants(self, buffer: BufferArgument) -> str:
        layout, text = buffer.layout, Statements(self._globals, self).text
        name = self._globals.declare(layout.pointer)
        array: Any = buffer.embedded.view(layout.element.name)
        values = (
            ", ".join(text(build.const(layout.element, value)) for value in array.ravel().tolist()) or "0"
        )
        return "\n".join(
            wrapped(
                f"static const {c_name(layout.element)} {name}[] = {{{values}}};",
                "",
            )
        )

    def _assemble(self) -> str:
        module = self._module
        used = free_in(module.body)
        constants = [
            self._constants(b)
            for b in module.arguments.buffers.values()
            if b.embedded is not None and b.layout.pointer in used
        ]
        tasks = [
            routine for routine in module.subroutines if not routine.name.startswith("tp_") or routine.comment
        ]
        self._task_names = {task: self._globals.fresh(task.name) for task in tasks}
        for task, name in self._task_names.items():
            self._routines.pop(task.name, None)
            self._define(name, task, "static ")
        extra: list[Variable] = [entry.MEMORY, entry.MEMORY_SIZE, entry.SIZE_WANTED] * module.uses_scratch
        run = Subroutine(
            run_name(module), module.parameters + extra + [entry.CALL_STATE] * self.is_jit, module.body, I32
        )
        self._define(run.name, run, "static " if run.name != module.name else "")
        ending = jit_entry_point(module, self) if self.is_jit else entry_points(module, self)
        pieces = runtime.closure(self._symbols, self.is_jit)
        includes = self._includes.union(*(piece.includes for piece in pieces))
        if module.isa and self.has_vectors:
            includes.update(f"#include <{header}>" for header in module.isa.headers)
        sections = [
            comment(f"{module.name}, for {module.target}. Generated by transpiler."),
            "\n".join(sorted(includes, key=lambda line: (line.startswith("#if"), line))),
            *[_NO_CONTRACTION] * (self._has_floats and not self.is_jit),
            *self._target_macro(),
            runtime.read("abi.h").strip(),
            *([] if self.is_jit else [public_prototypes(module)]),
            *(piece.text for piece in pieces),
            *dict.fromkeys(f.source or _prototype(f) for f in self._externs.values()),
            *constants,
            *self._functions.values(),
            ending,
        ]
        return "\n\n".join(sections) + "\n"

    def _target_macro(self) -> list[str]:
        if not self._module.isa:
            return []
        features = ",".join(self._module.isa.features)
        return [_TARGET_MACRO.format(features)]


def _prototype(function: CFunction) -> str:
    return (
        f"{c_name(function.result)} {function.name}({', '.join(map(c_name, function.parameters)) or 'void'});"
    )
