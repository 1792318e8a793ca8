"""The functions that callers see."""

from ..ir.types import DESCRIPTOR
from ..lower.platform import USER_CONTEXT
from ..target import DeviceAPI
from . import runtime
from .expressions import Library
from .module import Export, Kernel, Module, Routine
from .statements import type_initializer
from .text import Names, declaration
from .wrapping import wrapped

_DIMENSION_BYTES, _SCALAR_BYTES = 16, 8


def run_name(routine: Routine) -> str:
    is_wrapped = routine.uses_scratch or routine.platform.is_jit or isinstance(routine, Kernel)
    return f"{routine.name}_run" if is_wrapped else routine.name


class Signature:
    """The heads of the three functions, and the names of their parameters."""

    def __init__(self, module: Module, name: str = "", linkage: str = "") -> None:
        names, name = Names().nested(), name or module.name
        for taken in (
            "scratch",
            "size",
            "status",
            "has_memory",
            name,
            f"{name}_variant",
            module.name,
            run_name(module),
        ):
            names.reserve(taken)
        self.names = [names.declare(parameter) for parameter in module.parameters]
        self.passed = ", ".join(self.names)
        declared = ", ".join(map(declaration, (p.type for p in module.parameters), self.names, strict=True))
        # These must not hide a function of the same name.
        self.unused = [names.fresh(f"unused_{w}") if w == module.name else w for w in ("scratch", "size")]
        self.run, self.size, self.with_scratch, self.without_scratch = (
            "\n".join(wrapped(linkage + text, ""))
            for text in (
                f"int {name}({declared})",
                f"size_t {name}_scratch_size({declared})",
                f"int {name}_with_scratch({declared}, void *scratch, size_t size)",
                f"int {name}_with_scratch({declared}, void *{self.unused[0]}, size_t {self.unused[1]})",
            )
        )


def c_function(head: str, *lines: str) -> str:
    body = (part for line in lines for part in wrapped(line, "" if line.startswith("#") else "    "))
    return "\n".join((head + " {", *body, "}"))


def with_c_linkage(text: str) -> str:
    return f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{text}\n#ifdef __cplusplus\n}}\n#endif'


def device_code_head(name: str) -> str:
    return f"void {name}_use_device_code(const void *image)"


def prototypes(export: Export) -> str:
    signature = Signature(export.variants[-1], export.name)
    heads = [*[signature.run] * export.finds_own_memory, signature.size, signature.with_scratch]
    heads += [device_code_head(m.name) for m in export.variants if m.platform.gpu is DeviceAPI.CUDA]
    return "\n".join(f"{head};" for head in heads)


def entry_points(module: Module, library: Library, linkage: str, finds_own_memory: bool) -> str:
    signature, run = Signature(module, linkage=linkage), run_name(module)
    passed = signature.passed
    if not module.uses_scratch:
        unused = ", ".join(f"(void){name}" for name in signature.names) + ";"
        functions = [
            c_function(signature.size, unused, "return 0;"),
            c_function(
                signature.without_scratch,
                "(void){}, (void){};".format(*signature.unused),
                f"return {run}({passed});",
            ),
        ]
        return "\n\n".join(functions)
    functions = [
        c_function(signature.size, "size_t size = 0;", f"{run}({passed}, NULL, 0, &size);", "return size;"),
        c_function(signature.with_scratch, f"return {run}({passed}, scratch, size, NULL);"),
    ]
    if not module.platform.is_bare:
        names = dict(zip(module.parameters, signature.names, strict=True))
        context = names.get(USER_CONTEXT, "NULL")
        buffers = [name for parameter, name in names.items() if parameter.type is DESCRIPTOR]
        test = "{0} && ({0}->host || {0}->device)" if module.platform.gpu else "{0} && {0}->host"
        lines = [
            "size_t size = 0;",
            f"const bool has_memory = {' && '.join(map(test.format, buffers))};",
            f"int status = {run}({passed}, NULL, 0, has_memory ? &size : NULL);",
            "if (status != 0 || size == 0) return status;",
            f"void *scratch = {library.use('halide_malloc')}({context}, size);",
            f"status = {run}({passed}, scratch, size, NULL);",
            f"if (scratch) {library.use('halide_free')}({context}, scratch);",
            "return status;",
        ]
        functions.append(c_function(signature.run, *lines))
    elif finds_own_memory:
        call = f"return {run}({passed}, scratch, sizeof scratch, NULL);"
        functions.append(c_function(signature.run, f"uint8_t scratch[{module.scratch_bound}];", call))
    return "\n\n".join(functions)


def jit_entry_point(module: Module, library: Library) -> str:
    """`packed` holds each buffer's dimensions, and then eight bytes for each scalar.

    With a GPU each of `hosts` is instead a halide_buffer_t, as far as its flags, and is kept up to date.
    """
    for symbol in (runtime.JIT_ATTACH, "tp_call", *("tp_borrow", "tp_give_back") * module.uses_scratch):
        library.use(symbol)
    library.include("string.h")
    lines, after, passed, offset = [], [], {}, 0
    for number, buffer in enumerate(module.arguments.described):
        element, dims = type_initializer(buffer.parameter.dtype), f"(void *)(packed + {offset})"
        fields = f"0, NULL, hosts[{number}], 0, {element}, {buffer.rank}, {dims}, NULL"
        lines.append(f"halide_buffer_t buffer{number} = {{{fields}}};")
        if module.platform.gpu:
            lines.append(f"memcpy(&buffer{number}, hosts[{number}], offsetof(halide_buffer_t, type));")
            after.append(f"memcpy(hosts[{number}], &buffer{number}, offsetof(halide_buffer_t, type));")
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
    lines += [*after, "if (call.failed) tp_shared->report(call.failure);", "return status;"]
    return c_function(f"int {runtime.JIT_ENTRY}(void **hosts, char *packed)", *lines)
