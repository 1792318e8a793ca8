"""The files that carry a host's calls to the Hexagon DSP through FastRPC, and their Makefile."""

import re
from collections.abc import Sequence

from ..errors import HalideError
from ..ir.types import c_name
from ..lower.pipelining import FAULTY_PASSES
from ..lower.platform import hexagon_version, hvx_bytes
from ..target import Target, TargetArch
from . import runtime
from .interface import c_function, run_name
from .module import Kernel
from .source import SourceFile
from .text import Names, comment_lines, declaration

_SLOT = 8  # the bytes that each scalar takes on its way


class _Call:
    """One kernel's method. Its arrays go as bytes, and its scalars in one more sequence of bytes."""

    def __init__(self, kernel: Kernel, interface: str, number: int) -> None:
        self._kernel, self._part = kernel, kernel.extracted
        self._method = f"run{number}"
        self._symbol = f"{interface}_{self._method}"
        # No word of the IDL, and no length that qaic declares, ends in a digit.
        names = Names().nested()
        self._arrays = {array: names.fresh(f"{array.name}_{i}") for i, array in enumerate(self._part.arrays)}
        self._scalars = {
            v: names.fresh(f"{v.name}_{i}") for i, v in enumerate(self._part.scalars, len(self._arrays))
        }
        self._packed = [*(f"{name}_first" for name in self._arrays.values()), *self._scalars.values()]
        self._comment = "\n".join(comment_lines([self._part.stage.text], ""))

    def idl(self) -> str:
        modes = {
            name: "inrout" if array in self._part.written else "in" for array, name in self._arrays.items()
        }
        listed = (f"{mode} sequence<uint8_t> {name}" for name, mode in {"scalars": "in", **modes}.items())
        return f"    long {self._method}({', '.join(listed)});"

    def _bytes_type(self, array: object) -> str:
        return f"{'const ' * (array not in self._part.written)}uint8_t *"

    def host(self) -> str:
        parameters = [
            text
            for array, name in self._arrays.items()
            for text in (declaration(array.type, name), f"int64_t {name}_first", f"int64_t {name}_bytes")
        ]
        parameters += [declaration(v.type, name) for v, name in self._scalars.items()]
        passed = "".join(
            f", ({self._bytes_type(a)}){name}, (int){name}_bytes" for a, name in self._arrays.items()
        )
        return f"{self._comment}\n" + c_function(
            f"int {self._part.name}({', '.join(parameters)})",
            f"uint8_t scalars[{_SLOT * len(self._packed)}] = {{0}};",
            *(
                f"memcpy(&scalars[{_SLOT * i}], &{name}, sizeof {name});"
                for i, name in enumerate(self._packed)
            ),
            "const int status = open_once();",
            f"return status != 0 ? status : {self._symbol}(handle, scalars, (int)sizeof scalars{passed});",
        )

    def dsp(self) -> str:
        kernel, run = self._kernel, run_name(self._kernel)
        sequences = "".join(
            f", {self._bytes_type(a)}{name}, int {name}Len" for a, name in self._arrays.items()
        )
        kinds = [*["int64_t"] * len(self._arrays), *(c_name(v.type) for v in self._scalars)]
        passed = [f"({c_name(a.type)})(uintptr_t){name} - {name}_first" for a, name in self._arrays.items()]
        call = f"{run}({', '.join([*passed, *self._scalars.values()])}"
        lines = [
            ", ".join(("(void)handle", *(f"(void){name}Len" for name in self._arrays.values()))) + ";",
            f"if (scalarsLen != {_SLOT * len(self._packed)}) return halide_error_code_generic_error;",
        ]
        for i, (kind, name) in enumerate(zip(kinds, self._packed, strict=True)):
            lines += f"{kind} {name};", f"memcpy(&{name}, &scalars[{_SLOT * i}], sizeof {name});"
        for array, start in zip(self._arrays, passed, strict=True):
            if (alignment := kernel.alignments[array]) > 1:
                lines.append(
                    f"if ((uintptr_t)({start}) % {alignment}) return halide_error_code_unaligned_host_ptr;"
                )
        mode = f"QURT_HVX_MODE_{hvx_bytes(kernel.platform.target)}B"
        lines.append(f"if (qurt_hvx_lock({mode}) != 0) return halide_error_code_generic_error;")
        if kernel.uses_scratch:
            lines += [
                "size_t size = 0;",
                f"int status = {call}, NULL, 0, &size);",
                "void *scratch = status == 0 ? malloc(size) : NULL;",
                f"if (status == 0) status = {call}, scratch, size, NULL);",
                "free(scratch);",
            ]
        else:
            lines.append(f"const int status = {call});")
        head = (
            f"int {self._symbol}(remote_handle64 handle, const uint8_t *scalars, int scalarsLen{sequences})"
        )
        return f"{self._comment}\n" + c_function(head, *lines, "qurt_hvx_unlock();", "return status;")


def _filled(template: str, **values: str) -> str:
    return re.sub(r"@(\w+)@", lambda found: values[found[1]], runtime.read(f"rpc/{template}"))


def offload_files(name: str, kernels: Sequence[Kernel], host: Target, host_file: str) -> dict[str, str]:
    """The text of each file by its name. `host_file` is the C source, object or library beside them."""
    interface, dsp = f"{name}_rpc", kernels[0].platform.target
    calls = [_Call(kernel, interface, number) for number, kernel in enumerate(kernels)]
    source = SourceFile([], kernels[0].platform, kernels=kernels)
    heads = "\n".join(f"{source.heads[run_name(kernel)]};" for kernel in kernels)
    ndk = "aarch64-linux-android" if host.bits == 64 else "armv7a-linux-androideabi"
    is_c = not host_file.endswith((".o", ".obj", ".a", ".lib"))
    if is_c and not re.fullmatch(r"[\w .+-]+", host_file):
        raise HalideError(
            f"A Makefile cannot name the file {host_file}.", "use letters, digits, spaces and _.+- alone."
        )
    return {
        f"{name}_dsp.c": source.text,
        f"{interface}.idl": _filled(
            "interface.idl", NAME=name, METHODS="\n".join(call.idl() for call in calls)
        ),
        f"{name}_host_glue.c": _filled("host.c", NAME=name, CALLS="\n\n".join(call.host() for call in calls)),
        f"{name}_dsp_glue.c": _filled(
            "dsp.c",
            NAME=name,
            ABI=runtime.abi(text := "\n\n".join(call.dsp() for call in calls)),
            CALLS=f"{heads}\n\n{text}",
        ),
        f"{name}.mk": _filled(
            "Makefile",
            NAME=name,
            VERSION=str(hexagon_version(dsp)),
            FAULTS=" ".join(FAULTY_PASSES),
            LENGTH=str(hvx_bytes(dsp)),
            HOST_CC=f"$(NDK_BIN)/{ndk}24-clang" if host.arch is TargetArch.ARM else "cc",
            HOST_OBJECT=f"{name}.host.o " * is_c,
            HOST_SOURCE=host_file.replace(" ", "\\ ") * is_c,
        ),
    }
