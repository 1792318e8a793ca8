"""The functions that callers see, and the header that declares them."""

from __future__ import annotations

from ..ir.types import c_name, type_code
from ..lower.arguments import ScalarArgument
from ..lower.memory import ALIGNMENT
from . import runtime
from .expressions import Library
from .module import Module
from .statements import declaration
from .text import Names, comment, wrapped

JIT_ENTRY = "tp_entry"
MISALIGNED = 1  # what the JIT's entry returns for a pointer that does not suit its type


def run_name(module: Module) -> str:
    return f"{module.name}_run" if module.uses_scratch or module.is_jit else module.name


class _Signature:
    def __init__(self, module: Module) -> None:
        names = Names()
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
    return _with_c_linkage(f"{signature.run};\n{signature.size};\n{signature.with_scratch};")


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
    library.include("stdlib.h")
    functions = [
        _function(signature.size, "size_t size = 0;", f"{run}({passed}, NULL, 0, &size);", "return size;"),
        _function(signature.with_scratch, f"return {run}({passed}, scratch, size, NULL);"),
        _function(
            signature.run,
            "size_t size = 0;",
            f"int status = {run}({passed}, NULL, 0, &size);",
            "if (status != 0 || size == 0) return status;",
            "void *scratch = malloc(size);",
            f"status = {run}({passed}, scratch, size, NULL);",
            "free(scratch);",
            "return status;",
        ),
    ]
    return "\n\n".join(functions)


def jit_entry_point(module: Module, library: Library) -> str:
    """`packed` holds each buffer's dimensions, and then eight bytes for each scalar."""
    for symbol in ("tp_shared", "tp_call", *("tp_borrow", "tp_give_back") * module.uses_scratch):
        library.use(symbol)
    library.include("string.h")
    lines, passed, dimension = ["tp_shared = process;"], {}, 0
    for number, buffer in enumerate(module.arguments.described):
        dtype = buffer.parameter.dtype
        lines += [f"if ((uintptr_t)hosts[{number}] % {dtype.bytes}) return {MISALIGNED};"] * (dtype.bytes > 1)
        fields = f"{{{type_code(dtype)}, {dtype.bits}, 1}}, {buffer.rank}, (halide_dimension_t *)packed + {dimension}"
        lines.append(f"halide_buffer_t buffer{number} = {{0, NULL, hosts[{number}], 0, {fields}, NULL}};")
        passed[buffer.descriptor], dimension = f"&buffer{number}", dimension + buffer.rank
    for number, scalar in enumerate(module.arguments.scalars):
        passed[scalar.variable] = name = f"scalar{number}"
        lines += [
            f"{c_name(scalar.variable.type)} {name};",
            f"memcpy(&{name}, packed + {dimension * 16 + number * 8}, sizeof {name});",
        ]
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
    lines += ["if (call.failed) process->report(call.failure);", "return status;"]
    return _function(f"int {JIT_ENTRY}(void **hosts, char *packed, tp_process *process)", *lines)


def header(module: Module) -> str:
    signature, guard = _Signature(module), f"TRANSPILER_{module.name}_H"
    arguments = []
    for argument, name in zip(module.arguments.passed, signature.names, strict=True):
        if isinstance(argument, ScalarArgument):
            arguments.append(f"{name}: {argument.parameter.dtype}")
        else:
            fixed = [
                f"stride {s.value} in dimension {d}"
                for d, s in enumerate(argument.layout.strides)
                if s.is_const
            ]
            shape = f"{argument.kind.lower()} of {argument.parameter.dtype} with {argument.rank} dimensions"
            arguments.append(f"{name}: {', '.join((shape, *fixed))}")
    bound = (
        module.scratch_bytes.value + ALIGNMENT * module.uses_scratch
        if module.scratch_bytes.is_const
        else None
    )
    declarations = [
        "/* Runs the pipeline, and returns 0 or a negative halide_error_code_t. If any buffer has no host, it only\n"
        " * sets the dimensions of those to what they must cover.\n"
        + "".join(f" *   {line}\n" for line in arguments)
        + f" */\n{signature.run};",
        f"/* The bytes of working memory that these arguments need. */\n{signature.size};",
        f"/* Runs it without allocating. Too little scratch is an error, before any output is written. */\n{signature.with_scratch};",
    ]
    sections = [
        comment(f"{module.name}, for {module.target}. Generated by transpiler."),
        f"#ifndef {guard}\n#define {guard}",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>",
        '#if defined(__has_include)\n#if __has_include("HalideRuntime.h")\n#include "HalideRuntime.h"\n#endif\n#endif',
        runtime.read("abi.h").strip(),
        *(
            []
            if bound is None
            else [
                f"/* No arguments need more working memory than this. */\n#define {module.name.upper()}_SCRATCH_SIZE {bound}"
            ]
        ),
        _with_c_linkage("\n" + "\n\n".join(declarations) + "\n"),
        "#endif",
    ]
    return "\n\n".join(sections) + "\n"
