"""A whole C file."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from ..errors import HalideError
from ..gpu.dialects import DIALECTS
from ..ir import op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Failure, Let, expressions_in, walk
from ..ir.traverse import postorder
from ..ir.types import c_name
from ..lower.layout import Layout
from ..lower.platform import Platform, hvx_bytes
from ..target import TargetArch, TargetOS
from . import runtime
from .dispatch import dispatcher
from .functions import Functions
from .interface import entry_points, jit_entry_point, prototypes, run_name, with_c_linkage
from .launching import define_launchers
from .metadata import metadata
from .module import Export, Kernel, Routine
from .parallel import Threads
from .stages import without_marks
from .text import Names, comment_lines

_NO_CONTRACTION = """\
/* Multiplies are fused with adds only where the code says so. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__) && (!defined(__STRICT_ANSI__) || defined(__cplusplus))
#pragma GCC optimize("fp-contract=off")
#endif"""

NO_AUTOMATIC_VECTORS = """\
/* gcc's vectoriser fuses the products of complex numbers, even when it is told not to. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-vectorize")
#endif"""

_TARGET_MACRO = """\
#if defined(__GNUC__) || defined(__clang__)
#define TP_TARGET{0} __attribute__((target("{1}")))
#else
#define TP_TARGET{0}
#endif"""
_POSIX = (TargetOS.Linux, TargetOS.Android, TargetOS.OSX, TargetOS.IOS)
_SETTERS = (
    "halide_set_custom_malloc",
    "halide_set_custom_free",
    "halide_set_custom_print",
    "halide_set_error_handler",
)


def _threads(platform: Platform, is_object: bool) -> Threads:
    if platform.is_bare:
        return Threads.NONE
    return Threads.TASKS if is_object or platform.target.os is TargetOS.QuRT else Threads.OPENMP


def _variants(platform: Platform, is_object: bool, has_gpu: bool) -> runtime.Variants:
    system = platform.target.os
    wanted = {
        "gpu": platform.limits_gpu_sizes,
        "small": platform.limits_sizes,
        "logcat": platform.logs and system is TargetOS.Android,
        "setters": is_object and not platform.is_bare,
        "tasks": _threads(platform, is_object) is Threads.TASKS,
        "pool": is_object and system in _POSIX,
        "no_libm": not platform.has_libm,
        "no_stdio": platform.is_bare or (platform.is_jit and not platform.has_libm),
        "bare": platform.is_bare,
        "hexagon": platform.target.arch is TargetArch.Hexagon,
        "hvx": platform.target.arch is TargetArch.Hexagon,
        "jit": platform.is_jit,
    }
    # The JIT's drivers are in libraries of their own.
    gpu = (
        ("core",)
        if platform.is_jit
        else ("core", "interface", "loading", *(d.name for d in DIALECTS.values()))
    )
    files = [f"gpu/{name}.c" for name in gpu if has_gpu]
    return (*files, *(name for name, is_wanted in wanted.items() if is_wanted))


def _nodes(module: Routine) -> list[Node]:
    bodies = [module.body, *(routine.body for routine in module.subroutines)]
    return postorder([node for body in bodies for node in expressions_in(body)])


def _has_floats(nodes: list[Node]) -> bool:
    layouts = [v.source for v in nodes if isinstance(v, Variable) and isinstance(v.source, Layout)]
    return any(node.type.is_float for node in nodes) or any(layout.element.is_float for layout in layouts)


def _adds_and_subtracts_products(routine: Routine, nodes: list[Node]) -> bool:
    """Whether it does both in scalar floats, unfused."""
    stmts = walk([*routine.body, *(stmt for each in routine.subroutines for stmt in each.body)])
    named = {stmt.variable for stmt in stmts if isinstance(stmt, Let) and stmt.value.op == op.MUL}
    floats = (node for node in nodes if node.type.is_float)
    return {op.ADD, op.SUB} <= {n.op for n in floats if any(x.op == op.MUL or x in named for x in n.args)}


class SourceFile:
    """`text` is the file, and `stages` has the stage of each line.

    In the JIT, a failed check reports its position in `failures`.
    The file for an object also has all else that a caller of Halide's objects may refer to, and threads of
    its own. With `only_dispatch`, the variants of each export are left to other files. Nothing is given
    a name that is `taken`.
    """

    def __init__(
        self,
        exports: Sequence[Export],
        platform: Platform,
        is_object: bool = False,
        only_dispatch: bool = False,
        kernels: Sequence[Kernel] = (),
        taken: Iterable[str] = (),
    ) -> None:
        self.failures: list[Failure] = []
        self.names, self.threads = Names(), _threads(platform, is_object)
        self.functions: dict[str, str] = {}  # each after those that it calls
        self.heads: dict[str, str] = {}  # of those that the passes made
        self.kernel_texts: list[str] = []  # of the modules that use a GPU
        has_gpu = any(module.platform.gpu for export in exports for module in export.variants)
        self._platform, self._variants = platform, _variants(platform, is_object, has_gpu)
        self._includes = {f"#include <{header}>" for header in ("stdbool.h", "stddef.h", "stdint.h")}
        self._symbols: dict[str, None] = {}
        self._externs: dict[str, CFunction] = {}
        self._exports, self._only_dispatch, self._kernels = exports, only_dispatch, kernels
        self._routines: list[Routine] = [
            *(module for export in exports for module in export.variants),
            *kernels,
        ]
        self._nodes = {id(routine): _nodes(routine) for routine in self._routines if not only_dispatch}
        self.has_vectors = any(node.type.is_register for nodes in self._nodes.values() for node in nodes)
        for name in taken:
            self.names.reserve(name)
        macros = self._define_exports()
        if is_object and not platform.is_bare:
            self.functions |= {f"{export.name}_metadata": metadata(export) for export in exports}
            self._symbols |= dict.fromkeys(
                ("halide_malloc", "halide_free", "halide_print", "halide_error", *_SETTERS)
            )
            self._symbols |= dict.fromkeys(
                ("halide_do_par_for", "halide_get_num_threads", "halide_set_num_threads")
            )
        self.text, self.stages = without_marks(self._assemble(macros))

    def include(self, header: str) -> None:
        self._includes.add(f"#include <{header}>")

    def use(self, symbol: str) -> str:
        self._symbols[symbol] = None
        return symbol

    def number(self, failure: Failure) -> int:
        self.failures.append(failure)
        return len(self.failures) - 1

    def extern(self, function: CFunction) -> str:
        if function.name in runtime.pieces(self._variants) and not function.source:
            self.use(function.name)
        elif self._externs.setdefault(function.name, function) != function:
            raise HalideError(
                f"The pipeline uses two different C functions named {function.name}.", "rename one."
            )
        return function.name

    def _define_exports(self) -> list[str]:
        """Returns the macros that enable each instruction set."""
        modules = self._routines
        called = (n.value.name for nodes in self._nodes.values() for n in nodes if n.op == op.EXTERN)
        for name in (
            *(e.name for e in self._exports),
            *(m.name for m in modules),
            *map(run_name, modules),
            *called,
        ):
            self.names.reserve(name)
        sets = list(dict.fromkeys(module.isa.features if module.isa else () for module in modules))
        suffixes = {features: f"_{i}" * (len(sets) > 1) for i, features in enumerate(sets, 1)}
        for export in self._exports:
            is_public = len(export.variants) == 1
            for module in [] if self._only_dispatch else export.variants:
                functions = Functions(self, module, suffixes[module.isa.features if module.isa else ()])
                gpu = define_launchers(self, module, functions.launchers) if module.platform.gpu else ""
                functions.define_all(is_public and not self._platform.is_embedded, gpu)
                if self._platform.is_jit:
                    self.functions["entry"] = jit_entry_point(module, functions)
                elif not self._platform.is_embedded:
                    linkage = "" if is_public else "static "
                    text = entry_points(module, functions, linkage, export.finds_own_memory)
                    self.functions[f"{module.name} entries"] = text
            if not is_public:
                self.functions[export.name] = dispatcher(export)
        for kernel in self._kernels:
            Functions(self, kernel, "").define_all(is_public=True)
        for routine in self._routines:
            if routine.isa and any(node.type.is_register for node in self._nodes.get(id(routine), ())):
                self._includes.update(f"#include <{header}>" for header in routine.isa.headers)
        return [_TARGET_MACRO.format(suffixes[each], ",".join(each)) for each in sets if each and self._nodes]

    def _assemble(self, macros: list[str]) -> str:
        is_jit, is_embedded, exports = self._platform.is_jit, self._platform.is_embedded, self._exports
        pieces = runtime.closure(self._symbols, self._variants)
        includes = self._includes.union(*(piece.includes for piece in pieces))
        declared = [
            *exports,
            *(Export(m.name, [m]) for e in exports for m in e.variants if self._only_dispatch),
        ]
        externs = [_prototype(function) for function in self._externs.values() if not function.source]
        code = [
            *[with_c_linkage("\n".join([*map(prototypes, declared), *externs]))]
            * (not is_jit and not is_embedded),
            *(piece.text for piece in sorted(pieces, key=lambda p: bool(p.needs) or "\n" in p.text)),
            *externs * (is_jit or is_embedded),
            *dict.fromkeys(function.source for function in self._externs.values() if function.source),
            *self.functions.values(),
        ]
        titles = [f"{export.name}, for {export.targets}." for export in exports]
        titles += [f"The stages that run on the DSP, for {self._platform.target}."] * bool(self._kernels)
        titles = titles or ["The hooks of pipelines."]
        # Without it, glibc hides its monotonic clock from C99.
        wants_clock = "#include <time.h>" in includes and self._platform.target.os is TargetOS.Linux
        has_hvx = self.has_vectors and self._platform.target.arch is TargetArch.Hexagon
        has_complex_products = not is_jit and any(
            _adds_and_subtracts_products(each, self._nodes.get(id(each), [])) for each in self._routines
        )
        sections = [
            *["\n".join(comment_lines([*titles[:-1], f"{titles[-1]} Generated by transpiler."], ""))]
            * (not is_embedded),
            *["#ifndef _POSIX_C_SOURCE\n#define _POSIX_C_SOURCE 200809L\n#endif"] * wants_clock,
            "\n".join(sorted(includes, key=lambda line: (line.startswith("#if"), line))),
            *[_NO_CONTRACTION] * (not is_jit and any(map(_has_floats, self._nodes.values()))),
            *[NO_AUTOMATIC_VECTORS] * has_complex_products,
            *macros,
            *[f"#define TP_HVX_BYTES {hvx_bytes(self._platform.target)}\n{runtime.read('hvx.h').strip()}"]
            * has_hvx,
            *[runtime.abi(None if is_jit or self._externs else "\n".join(code))] * (not is_embedded),
            *code,
        ]
        return _joined(sections)


def _joined(sections: list[str]) -> str:
    """Definitions of one line each stay together."""
    is_short = [section.startswith(("static", "TP_")) and "\n" not in section for section in sections]
    gaps = ["\n" * (2 - (a and b)) for a, b in pairwise(is_short)]
    return "".join(section + gap for section, gap in zip(sections, [*gaps, "\n"], strict=True))


def _prototype(function: CFunction) -> str:
    return (
        f"{c_name(function.result)} {function.name}({', '.join(map(c_name, function.parameters)) or 'void'});"
    )
