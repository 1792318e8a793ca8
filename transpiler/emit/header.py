"""The header: what each function takes, what it needs of its inputs, and the memory that it uses."""

from collections.abc import Sequence

from ..ir import build, index, op, stmt
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, postorder
from ..ir.types import I32, INDEX
from ..lower.arguments import Argument, ScalarArgument
from ..lower.buffers import BufferArgument
from ..lower.entry import is_clamped
from ..lower.memory import MOST_BYTES
from ..target import DeviceAPI
from . import runtime
from .interface import Signature, device_code_head, with_c_linkage
from .module import Export, Module
from .text import Names, comment, comment_lines

_HALIDE_RUNTIME = """\
#if defined(__has_include)
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif"""
_BUFFER_FUNCTIONS = """\
/* A buffer keeps its device memory until halide_device_free. Set bit 0 of its flags after changing its host
 * memory. A call may return with bit 1 set, and then the host is stale until halide_copy_to_host. */
#ifndef HALIDE_ATTRIBUTE_ALIGN /* Halide's own header has these. */
int halide_copy_to_host(void *user_context, halide_buffer_t *buffer);
int halide_copy_to_device(void *user_context, halide_buffer_t *buffer,
    const struct halide_device_interface_t *gpu);
int halide_device_malloc(void *user_context, halide_buffer_t *buffer,
    const struct halide_device_interface_t *gpu);
int halide_device_free(void *user_context, halide_buffer_t *buffer);
int halide_device_sync(void *user_context, halide_buffer_t *buffer);
void halide_device_release(void *user_context, const struct halide_device_interface_t *gpu);
#endif"""
_DEVICE_FUNCTIONS = {
    DeviceAPI.OpenCL: "const struct halide_device_interface_t *halide_opencl_device_interface(void);",
    DeviceAPI.CUDA: """\
const struct halide_device_interface_t *halide_cuda_device_interface(void);
int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer, uint64_t address);
uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer);""",
}
_LONGEST_FORMULA = 40  # in nodes
_FRAME_BYTES = 256  # saved registers, and the runtime's small helpers
_MESSAGE_BYTES = 4608 + 2048  # the runtime's text, and snprintf's frame


def _region_needed(module: Module, buffer: BufferArgument) -> list[str]:
    lines = []
    for d, ends in enumerate(module.reads.get(buffer, ())):
        lo, hi = map(module.spelled_out, ends)
        if is_clamped(buffer, d, (lo, hi)):
            lines.append(f"Dimension {d} may cover any range that is not empty: reads stay inside it.")
        elif lo.size + hi.size <= _LONGEST_FORMULA:
            lines.append(f"Dimension {d} must cover [{lo!r}, {hi!r}].")
        else:
            lines.append(f"Dimension {d} must cover the range that a bounds query gives.")
    return lines


def _description(module: Module, name: str, argument: Argument) -> list[str]:
    dtype = argument.parameter.dtype
    if isinstance(argument, ScalarArgument):
        limits = (("least", argument.parameter.least), ("most", argument.parameter.most))
        shown = (
            f", at {word} {limit.value if limit.is_const else limit!r}" for word, limit in limits if limit
        )
        return [f"{name}: {dtype}{', as its bits' * build.is_half(dtype)}{''.join(shown)}"]
    lines = [f"{name}: {argument.kind.lower()} of {dtype} with {argument.rank} dimensions"]
    layout = argument.layout
    for d, (lo, hi, stride) in enumerate(argument.actual):
        extent = index.extent(layout.mins[d], layout.maxes[d])
        parts = (
            ("min", layout.mins[d], lo),
            ("extent", extent, index.extent(lo, hi)),
            ("stride", layout.strides[d], stride),
        )
        fixed = [
            f"{part} {value!r}"
            for part, value, given in parts
            if value is not given and (part != "extent" or layout.maxes[d] is not hi)
        ]
        lines += [f"- Dimension {d} must have {' and '.join(fixed)}."] * bool(fixed)
    if argument.parameter.host_alignment > 1:
        lines.append(f"- Its host must be a multiple of {argument.parameter.host_alignment}.")
    return lines + [f"- {line}" for line in _region_needed(module, argument)]


def _frame_bytes(body: stmt.Body) -> int:
    """As if every variable had its own place, and so did as many values again."""
    total = _FRAME_BYTES
    for s in stmt.walk(body):
        if isinstance(s, stmt.Allocate):
            total += s.extents[0].value * s.element.bytes + 16
        elif isinstance(s, (stmt.Let, stmt.For)):
            total += 2 * max(s.variable.type.bytes, 4)
        elif isinstance(s, stmt.Describe):
            total += 64 + 6 * len(s.shape)
    return total


def stack_bytes(module: Module) -> int:
    """An estimate from above, for optimised code."""
    bodies = [module.body, *(routine.body for routine in module.subroutines)]
    kinds = (stmt.Print, stmt.Check) if module.platform.words_errors else (stmt.Print,)
    reports = any(isinstance(s, kinds) for body in bodies for s in stmt.walk(body))
    tasks = [_frame_bytes(routine.body) + 8 * len(routine.parameters) for routine in module.subroutines]
    return -(-(_frame_bytes(module.body) + sum(sorted(tasks)[-2:]) + _MESSAGE_BYTES * reports) // 64) * 64


def _macro_text(node: Node, names: dict[Variable, str]) -> str:
    if isinstance(node, Variable):
        return f"(size_t)({names[node]})"
    if node.is_const:
        return str(node.value)
    parts = [_macro_text(arg, names) for arg in node.args]
    if node.op == op.LINEAR:
        terms = [f"{k} * {part}" if k != 1 else part for k, part in zip(node.value[1], parts, strict=True)]
        return f"({' + '.join(terms + [str(node.value[0])] * (node.value[0] != 0))})".replace("+ -", "- ")
    if node.op in (op.MUL, op.DIV):
        return f"({parts[0]} {'*' if node.op == op.MUL else '/'} {parts[1]})"
    text = parts[0]
    for part in parts[1:]:
        text = f"({text} {'<' if node.op == op.MIN else '>'} {part} ? {text} : {part})"
    return text


def _scratch_macro(export: Export) -> str | None:
    """The size as a constant expression, if it follows simply from the extents of the buffers."""
    module, values, names, taken = (
        export.variants[0],
        dict[Variable, Node](),
        dict[Variable, str](),
        Names().nested(),
    )
    for buffer in module.arguments.described:
        for d, (lo, hi, _) in enumerate(buffer.actual):
            extent = Variable(f"{buffer.name}_extent{d}", INDEX, (1, I32.hi))
            values[hi], names[extent] = index.last(lo, extent), taken.declare(extent)

    def unsaturated(node: Node) -> Node:
        limit = index.number(MOST_BYTES)
        if node.op == op.EXTERN and node.value.name == "tp_product":
            return index.mul(*node.args)
        if node.op == op.MIN and limit in node.args:
            return index.minimum(*(arg for arg in node.args if arg is not limit))
        return node.args[0] if node.op == op.ASSUME else node

    size = Rewriter(unsaturated, values)(module.spelled_out(module.scratch_bytes))
    size = index.shifted(size, module.platform.alignment)
    plain = (op.VAR, op.CONST, op.LINEAR, op.MUL, op.DIV, op.MIN, op.MAX)
    if len(export.variants) > 1 or size.size > 5 * _LONGEST_FORMULA or not size.free <= names.keys():
        return None
    if any(node.op not in plain or node.lo < 0 for node in postorder([size])):
        return None
    parameters = ", ".join(name for variable, name in names.items() if variable in size.free)
    return f"#define {export.name.upper()}_SCRATCH_SIZE_FOR({parameters}) \\\n    {_macro_text(size, names)}"


def _memory(export: Export) -> list[str]:
    prefix, bounds = export.name.upper(), [module.scratch_bound for module in export.variants]
    if None not in bounds:
        most = max(bound or 0 for bound in bounds)
        scratch = (
            f"/* No arguments need more working memory than this. */\n#define {prefix}_SCRATCH_SIZE {most}"
        )
    elif macro := _scratch_macro(export):
        scratch = f"/* The bytes of working memory for buffers of these extents. */\n{macro}"
    else:
        scratch = comment(f"The working memory depends on the arguments: ask {export.name}_scratch_size.")
    holds_scratch = export.variants[0].platform.is_bare and export.finds_own_memory and any(bounds)
    notes = [
        "The bytes of stack that a call uses, estimated from above for optimised code.",
        *[f"{export.name} itself also has its working memory there."] * holds_scratch,
    ]
    stack = f"#define {prefix}_STACK_SIZE {max(map(stack_bytes, export.variants))}"
    return [scratch, "\n".join((*comment_lines(notes, ""), stack))]


def _declarations(export: Export) -> str:
    module = export.variants[-1]
    signature, has_context = Signature(module, export.name), module.platform.has_user_context
    arguments = zip(signature.names[has_context:], module.arguments.passed, strict=True)
    notes = [
        f"The arguments of {export.name}. A name such as f_min0 or f_max0 is a coordinate of the buffer f.",
        *["user_context: is passed on to each hook"] * has_context,
        *(line for name, argument in arguments for line in _description(module, name, argument)),
        "An int result is 0 or a negative halide_error_code_t. If any buffer has no host, the call only "
        "sets the dimensions of those to what they must cover.",
    ]
    parts = [
        "\n".join(comment_lines(notes, "")),
        *[f"/* Runs the pipeline. */\n{signature.run};"] * export.finds_own_memory,
        f"/* The bytes of working memory that these need. Hosts may be null. */\n{signature.size};",
        "/* Runs it without allocating. Too little scratch is an error, before any output is written. */\n"
        f"{signature.with_scratch};",
        *(
            f"/* Before the first call: gives it what nvcc made of its kernels, in place of NVRTC. */\n"
            f"{device_code_head(each.name)};"
            for each in export.variants
            if each.platform.gpu is DeviceAPI.CUDA
        ),
        *_memory(export),
    ]
    return "\n\n".join(parts)


def header(name: str, exports: Sequence[Export]) -> str:
    offloads = any(module.kernels for export in exports for module in export.variants)
    release = [f"/* Lets go of the DSP until the next call. */\nint {name}_release_dsp(void);"] * offloads
    apis = dict.fromkeys(m.platform.gpu for export in exports for m in export.variants if m.platform.gpu)
    release += [_BUFFER_FUNCTIONS] * bool(apis) + [_DEVICE_FUNCTIONS[api] for api in apis]
    guard = f"TRANSPILER_{'_'.join(export.name for export in exports)}_H"
    titles = [f"{export.name}, for {export.targets}." for export in exports]
    sections = [
        "\n".join(comment_lines([*titles[:-1], f"{titles[-1]} Generated by transpiler."], "")),
        f"#ifndef {guard}\n#define {guard}",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>",
        _HALIDE_RUNTIME,
        runtime.abi(),
        with_c_linkage("\n" + "\n\n".join([*map(_declarations, exports), *release]) + "\n"),
        "#endif",
    ]
    return "\n\n".join(sections) + "\n"
