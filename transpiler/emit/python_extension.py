"""`python_extension`: a module for CPython that calls the pipeline. It builds as C or as C++."""

from collections.abc import Sequence

from ..errors import HalideError
from ..ir.types import BOOL, F32, F64, HANDLE, I64, U64, DType, c_name, type_code
from ..lower.arguments import ScalarArgument
from . import runtime
from .interface import c_function, prototypes, with_c_linkage
from .module import Export
from .text import comment, declaration, string_literal

_FORMATS = {"int": "bhilqn", "uint": "BHILQN", "float": "efd", "bool": "?", "bfloat": "H", "handle": "P"}
# The C type that a scalar is parsed into, its format unit, and any converter.
_PARSED = {
    BOOL: ("int", "p", ""),
    F32: ("float", "f", ""),
    F64: ("double", "d", ""),
    U64: ("unsigned long long", "O&", "tp_to_uint64, "),
    HANDLE: ("void *", "O&", "tp_to_handle, "),
}
_METHOD = '    {{"{0}", (PyCFunction)(void (*)(void))tp_call_{0}, METH_VARARGS | METH_KEYWORDS, NULL}},'
_BRING_BACK = (
    with_c_linkage(
        "int halide_copy_to_host(void *, halide_buffer_t *);\n"
        "int halide_device_free(void *, halide_buffer_t *);"
    )
    + """

static int tp_bring_back(halide_buffer_t *buffer, int status) {
    if (status == 0) status = halide_copy_to_host(NULL, buffer);
    halide_device_free(NULL, buffer);
    return status;
}"""
)
_MODULE = """\
static PyMethodDef tp_methods[] = {{
{methods}
    {{NULL, NULL, 0, NULL}},
}};

#ifndef HALIDE_PYTHON_EXTENSION_MODULE_NAME
#define HALIDE_PYTHON_EXTENSION_MODULE_NAME {name}
#endif
#define TP_QUOTED(name) #name
#define TP_TEXT(name) TP_QUOTED(name)
#define TP_JOINED(name) PyInit_##name
#define TP_INIT(name) TP_JOINED(name)

static PyModuleDef tp_module = {{
    PyModuleDef_HEAD_INIT, TP_TEXT(HALIDE_PYTHON_EXTENSION_MODULE_NAME), NULL, -1, tp_methods,
    NULL, NULL, NULL, NULL,
}};

PyMODINIT_FUNC TP_INIT(HALIDE_PYTHON_EXTENSION_MODULE_NAME)(void) {{
    return PyModule_Create(&tp_module);
}}"""


def _scalar(i: int, name: str, dtype: DType) -> tuple[str, str, str, str]:
    """Its declaration, format unit, arguments for the parser, and test."""
    ctype, unit, converter = _PARSED.get(dtype, ("long long", "L", ""))
    is_narrow = dtype not in _PARSED and dtype is not I64
    test = f"tp_fits(value{i}, {dtype.lo}LL, {dtype.hi}LL, {name})" * is_narrow
    return f"{ctype} value{i} = 0;".replace("* ", "*"), unit, f"{converter}&value{i}", test


def _wrapper(export: Export) -> str:
    if not export.finds_own_memory:
        raise HalideError(
            f"On {export.targets}, {export.name} cannot allocate for Python.", "use a target with an OS."
        )
    module = export.variants[0]
    has_context = module.platform.has_user_context
    rows = [(declaration(HANDLE, "context") + " = NULL;", "O", "&context", "")] * has_context
    names, passed, arrays = ['"__user_context"'] * has_context, ["NULL"] * has_context, 0
    for i, argument in enumerate(module.arguments.passed):
        names.append(name := string_literal(argument.parameter.name))
        if isinstance(argument, ScalarArgument):
            rows.append(_scalar(i, name, argument.variable.type))
            passed.append(f"({c_name(argument.variable.type)})value{i}")
            continue
        dtype, flags = argument.parameter.dtype, "PyBUF_WRITABLE" if argument.is_output else "0"
        wanted = f'"{_FORMATS[dtype.kind]}", {type_code(dtype)}, {dtype.bits}, {argument.rank}'
        test = f"tp_unpack(&arrays[{arrays}], value{i}, {name}, {flags}, {wanted})"
        rows.append((f"PyObject *value{i} = NULL;", "O", f"&value{i}", test))
        passed.append(f"&arrays[{arrays}].buffer")
        arrays += 1
    # Python sees only the host's memory.
    settle = f"for (int i = 0; i < {arrays}; i++) status = tp_bring_back(&arrays[i].buffer, status);"
    declarations, units, targets, tests = zip(*rows, strict=True)
    parse = (
        f'PyArg_ParseTupleAndKeywords(args, named, "{"".join(units)}", (char **)names, {", ".join(targets)})'
    )
    return c_function(
        f"static PyObject *tp_call_{export.name}(PyObject *tp_self, PyObject *args, PyObject *named)",
        f"static const char *const names[] = {{{', '.join(names)}, NULL}};",
        *declarations,
        f"tp_array arrays[{arrays}];",
        "memset(arrays, 0, sizeof arrays);",
        "(void)tp_self;",
        f"const bool is_ready = {' && '.join(filter(None, (parse, *tests)))};",
        "PyThreadState *state = PyEval_SaveThread();",
        f"int status = is_ready ? tp_pipeline_{export.name}({', '.join(passed)}) : 0;",
        *[settle] * any(each.platform.gpu is not None for each in export.variants),
        "PyEval_RestoreThread(state);",
        f"for (int i = 0; i < {arrays}; i++) PyBuffer_Release(&arrays[i].view);",
        "return is_ready ? tp_result(status) : NULL;",
    )


def _alias(export: Export) -> str:
    """The pipeline may have the name of one of the wrapper's variables."""
    types = ", ".join(c_name(parameter.type) for parameter in export.variants[0].parameters)
    return f"static int (*const tp_pipeline_{export.name})({types}) = {export.name};"


def python_extension(name: str, exports: Sequence[Export]) -> str:
    methods = "\n".join(_METHOD.format(export.name) for export in exports)
    sections = [
        comment(f"The Python module {name}, to link with the pipeline. Generated by transpiler."),
        "#include <Python.h>\n#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>",
        runtime.abi(""),
        with_c_linkage("\n".join(map(prototypes, exports))),
        runtime.read("python_extension.h").strip(),
        *[_BRING_BACK]
        * any(module.platform.gpu is not None for export in exports for module in export.variants),
        *(text for export in exports for text in (_alias(export), _wrapper(export))),
        _MODULE.format(name=name, methods=methods),
    ]
    return "\n\n".join(sections) + "\n"
