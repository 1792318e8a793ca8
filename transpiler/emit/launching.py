"""What a host's file needs to launch a module's kernels: their source, and a function for each."""

import re

from ..gpu.dialects import DIALECTS
from ..gpu.kernels import GpuKernel
from ..ir.stmt import is_pointer
from ..ir.types import DESCRIPTOR
from ..lower.kernels import AXES
from ..target import DeviceAPI
from .interface import c_function, device_code_head
from .kernels import KernelFile
from .module import Module
from .runtime import JIT_ATTACH_GPU
from .statements import INDENT
from .text import Names, declaration, string_literal
from .wrapping import wrapped
lazy from .source import SourceFile

_JIT = """\
static const void *tp_attached_gpu;

/* Without a GPU it lets go of the kernels. */
void {attach}(const void *gpu, const void *image) {{
    if (!gpu) tp_gpu_unload(tp_attached_gpu, &{code});
    tp_attached_gpu = gpu, {code}.image = image;
}}"""


def _code(kernels: KernelFile, name: str, names: Names) -> str:
    """C99 limits the length of a string, but not that of an array."""
    lines, table = names.fresh(f"{name}_lines"), names.fresh(f"{name}_kernels")
    texts = [*map(string_literal, kernels.text.splitlines()), "NULL"]
    rows = [
        f"{{{own}, NULL, 0, {{0}}, 0}}"
        for own in (*map(string_literal, kernels.kernel_names.values()), "NULL")
    ]
    return "\n".join(
        (
            f"static const char *const {lines}[] = {{",
            *(INDENT + re.sub(r"(?<!\?)\\\?(?!\\\?)", "?", text) + "," for text in texts),
            f"}};\nstatic tp_kernel {table}[] = {{",
            *(f"{INDENT}{row}," for row in rows),
            f"}};\nstatic tp_code {name} = {{{lines}, {table}, NULL, NULL}};",
        )
    )


def _launcher(kernels: KernelFile, kernel: GpuKernel, name: str, names: Names) -> str:
    shape = [f"{kind}_{axis}" for kind in ("blocks", "threads") for axis in AXES] + ["shared_bytes"]
    for word in (*shape, "gpu", "arguments", "launch"):
        names.reserve(word)
    declared, arguments = ["tp_gpu_call *gpu", *(f"int64_t {word}" for word in shape)], []
    for parameter in kernel.parameters:
        own = names.declare(parameter)
        if is_pointer(parameter):
            declared.append(declaration(DESCRIPTOR, own))
            arguments.append(f"{{{own}, 0, {'true' if parameter in kernel.written else 'false'}}}")
        else:
            declared.append(declaration(kernels.types[parameter], own))
            arguments.append(f"{{&{own}, sizeof {own}, false}}")
    fields = (
        f"{{{', '.join(shape[:3])}}}, {{{', '.join(shape[3:6])}}}, shared_bytes, {len(arguments)}, arguments"
    )
    return c_function(
        "\n".join(wrapped(f"static int {name}({', '.join(declared)})", "")),
        f"const tp_argument arguments[] = {{{', '.join(arguments) or '{NULL, 0, false}'}}};",
        f"const tp_launch launch = {{{fields}}};",
        f"return tp_gpu_launch(gpu, {[*kernels.kernel_names].index(kernel)}, &launch);",
    )


def define_launchers(file: SourceFile, module: Module, launchers: dict[str, str]) -> str:
    """Adds their names to `launchers`, and returns the C for the module's device and its code."""
    assert module.platform.gpu is not None
    kernels, code = KernelFile(module), file.names.fresh(f"{module.name}_code")
    file.kernel_texts.append(kernels.text)
    file.functions[code] = _code(kernels, code, file.names)
    for kernel, own in kernels.kernel_names.items():
        file.use("tp_gpu_launch")
        launchers[kernel.launcher] = name = file.names.fresh(f"launch_{own.replace('_kernel', '')}")
        file.functions[name] = _launcher(kernels, kernel, name, file.names.nested())
    if module.platform.is_jit:
        file.use("tp_gpu_unload")
        file.functions["attach"] = _JIT.format(attach=JIT_ATTACH_GPU, code=code)
        return f"tp_attached_gpu, &{code}"
    if module.platform.gpu is DeviceAPI.CUDA:
        file.functions[f"{code} setter"] = c_function(device_code_head(module.name), f"{code}.image = image;")
        file.use("halide_cuda_wrap_device_ptr")
        file.use("halide_cuda_get_device_ptr")
    return f"{file.use(f'halide_{DIALECTS[module.platform.gpu].name}_device_interface')}(), &{code}"
