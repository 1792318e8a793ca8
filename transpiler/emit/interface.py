"""The functions that callers see, and the header that declares them."""

from __future__ import annotations

from ..ir.types import type_code
from ..lower.arguments import Argument, ScalarArgument
from ..lower.memory import ALIGNMENT
from ..target import TargetOS
from . import runtime
from .expressions import Library
from .module import Module
from .statements import declaration
from .text import Names, comment, wrapped

_MOST_STACK_BYTES = 16 << 10
_DIMENSION_BYTES, _SCALAR_BYTES = 16, 8
_HALIDE_RUNTIME = """\
#if defined(__has_include)
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif"""


def run_name(module: Module) -> str:
    return f"{module.name}_run" if module.uses_scratch or module.is_jit else module.name


def _scratch_bound(module: Module) -> int | None:
    """The most working memory that any arguments need, if that says anything."""
    most = module.scratch_bytes.hi
    return int(most) + ALIGNMENT * module.uses_scratch if most < 1 << 30 else None


def _finds_own_memory(module: Module) -> bool:
    """Without an OS nothing allocates, so only what suits the stack can be had."""
    bound = _scratch_bound(module)
    return module.target.os is not TargetOS.NoOS or (bound is not None and bound <= _MOST_STACK_BYTES)


class _Signature:
    def __init__(self, module: Module) -> None:
        names = Names().nested()
        for name in ("scratch", "size", "status", module.name, run_name(module)):
            names.reserve(name)
        self.names = [names.declare(parameter) for parameter in module.parameters]
        self.passed = ", ".join(self.names)
        declared = ", ".join(map(declaration, (p.type for p in module.parameters), self.names))
        self.run, self.size, self.with_scratch = (
            "\n".join(wrapped(text, ""))
            for text in (
                f"int {module.name}({declared})",
                f"size_t {module.name}_scratch_size({declared})",
                f"int {module.name}_with_scratch({declared}, void *scratch, size_t size)",
            )
        )


def _function(head: str, *lines: str) -> str:
    return "\n".join((head, "{", *(part for line in lines for part in wrapped(line, "    ")), "}"))


def _with_c_linkage(text: str) -> str:
    return f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{text}\n#ifdef __cplusplus\n}}\n#endif'


def public_prototypes(module: Module) -> str:
    signature = _Signature(module)
    heads = [*[signature.run] * _finds_own_memory(module), signature.size, signature.with_scratch]
    return _with_c_linkage("\n".join(f"{head};" for head in heads))


def entry_points(module: Module, library: Library) -> str:
    signature, run = _Signature(module), run_name(module)
    passed = signature.passed
    if not module.uses_scratch:
        unused = " ".join(f"(void){name};" for name in signature.names)
        functions = [
            _function(signature.size, unused, "return 0;"),
            _function(signature.with_scratch, "(void)scratch; (void)size;", f"return {run}({passed});"),
        ]
        return "\n\n".join(functions)
    functions = [
        _function(signature.size, "size_t size = 0;", f"{run}({passed}, NULL, 0, &size);", "return size;"),
        _function(signature.with_scratch, f"return {run}({passed}, scratch, size, NULL);"),
    ]
    if module.target.os is not TargetOS.NoOS:
        library.include("stdlib.h")
        lines = [
            "size_t size = 0;",
            f"int status = {run}({passed}, NULL, 0, &size);",
            "if (status != 0 || size == 0) return status;",
            "void *scratch = malloc(size);",
            f"status = {run}({passed}, scratch, size, NULL);",
            "free(scratch);",
            "return status;",
        ]
        functions.append(_function(signature.run, *lines))
    elif _finds_own_memory(module):
        call = f"return {run}({passed}, scratch, sizeof scratch, NULL);"
        functions.append(_function(signature.run, f"uint8_t scratch[{_scratch_bound(module)}];", call))
    return "\n\n".join(functions)


def jit_entry_point(module: Module, library: Library) -> str:
    """`packed` holds each buffer's dimensions, and then eight bytes for each scalar."""
    for symbol in (runtime.JIT_ATTACH, "tp_call", *("tp_borrow", "tp_give_back") * module.uses_scratch):
        library.use(symbol)
    library.include("string.h")
    lines, passed, offset = [], {}, 0
    for number, buffer in enumerate(module.arguments.described):
        dtype, host = buffer.parameter.dtype, f"hosts[{number}]"
        if dtype.bytes > 1:
            lines.append(
                f"if ((uintptr_t){host} % {dtype.bytes}) return halide_error_code_unaligned_host_ptr;"
            )
        element, dims = f"{{{type_code(dtype)}, {dtype.bits}, 1}}", f"(void *)(packed + {offset})"
        fields = f"0, NULL, {host}, 0, {element}, {buffer.rank}, {dims}, NULL"
        lines.append(f"halide_buffer_t buffer{number} = {{{fields}}};")
        passed[buffer.descriptor] = f"&buffer{number}"
        offset += buffer.rank * _DIMENSION_BYTES
    for number, scalar in enumerate(module.arguments.scalars):
        passed[scalar.variable] = name = f"scalar{number}"
        lines.append(f"{declaration(scalar.variable.type, name)};")
        lines.append(f"memcpy(&{name}, packed + {offset + number * _SCALAR_BYTES}, sizeof {name});")
    call = f"{run_name(module)}({', '.join(passed[parameter] for parameter in module.parameters)}"
    lines += ["tp_call call;", "call.failed = 0;"]
    if module.uses_scratch:
        lines += [
            "size_t size = 0;",
            f"int status = {call}, NULL, 0, &size, &call);",
            "size_t *block = size ? tp_borrow(size) : NULL;",
            f"if (size) status = {call}, block ? block + 1 : NULL, size, NULL, &call);",
            "if (size) tp_give_back(block);",
        ]
    else:
        lines.append(f"int status = {call}, &call);")
    lines += ["if (call.failed) tp_shared->report(call.failure);", "return status;"]
    return _function(f"int {runtime.JIT_ENTRY}(void **hosts, char *packed)", *lines)


def _description(argument: Argument) -> str:
    dtype = argument.parameter.dtype
    if isinstance(argument, ScalarArgument):
        return str(dtype)
    strides = enumerate(argument.layout.strides)
    fixed = "".join(f", stride {s.value} in dimension {d}" for d, s in strides if s.is_const)
    return f"{argument.kind.lower()} of {dtype} with {argument.rank} dimensions{fixed}"


def header(module: Module) -> str:
    signature, guard, bound = _Signature(module), f"TRANSPILER_{module.name}_H", _scratch_bound(module)
    arguments = zip(signature.names, module.arguments.passed, strict=True)
    declarations = [
        "/* The arguments:\n"
        + "".join(f" *   {name}: {_description(argument)}\n" for name, argument in arguments)
        + " * If any buffer has no host, a call only sets the dimensions of those to what they must cover.\n"
        + " * An int result is 0 or a negative halide_error_code_t.\n */",
        *[f"/* Runs the pipeline. */\n{signature.run};"] * _finds_own_memory(module),
        f"/* The bytes of working memory that these arguments need. */\n{signature.size};",
        "/* Runs it without allocating. Too little scratch is an error, before any output is written. */\n"
        f"{signature.with_scratch};",
    ]
    sections = [
        comment(f"{module.name}, for {module.target}. Generated by transpiler."),
        f"#ifndef {guard}\n#define {guard}",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>",
        _HALIDE_RUNTIME,
        runtime.read("abi.h").strip(),
    ]
    if bound is not None:
        macro = f"#define {module.name.upper()}_SCRATCH_SIZE {bound}"
        sections.append(f"/* No arguments need more working memory than this. */\n{macro}")
    sections += [_with_c_linkage("\n" + "\n\n".join(declarations) + "\n"), "#endif"]
    return "\n\n".join(sections) + "\n"
