"""The contents of each kind of file that a module can be written as."""

from collections.abc import Callable, Sequence
from functools import cached_property

from ..deep_stack import with_deep_stack
from ..emit.header import header
from ..emit.kernels import KernelFile
from ..emit.lowered import lowered_text
from ..emit.metadata import registration
from ..emit.module import Export
from ..emit.python_extension import python_extension
from ..emit.rpc import offload_files
from ..emit.source import SourceFile
from ..errors import HalideError
from ..lower.platform import Platform
from ..target import Target, TargetOS
from . import cross
lazy from ..emit.page import page, staged_assembly


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class Products:
    """Each public method but `for_dsp` has the name of an `OutputFileType`."""

    def __init__(
        self, name: str, exports: Sequence[Export], target: Target, only_dispatch: bool = False
    ) -> None:
        self._name, self._exports, self._target = name, exports, target
        self._only_dispatch = only_dispatch

    @staticmethod
    def _text(write: Callable[[], str]) -> bytes:
        return encoded(with_deep_stack(write))

    @cached_property
    def _for_objects(self) -> SourceFile:
        return with_deep_stack(
            lambda: SourceFile(self._exports, Platform(self._target), True, self._only_dispatch)
        )

    def _compiled(self, *flags: str, needs_clang: bool = False) -> bytes:
        compiler, file = cross.compiler_for(self._target, needs_clang), f"{self._name}.c"
        return compiler.product({file: encoded(self._for_objects.text)}, *flags, file, "-o", "product")

    def c_source(self) -> bytes:
        return self._text(lambda: SourceFile(self._exports, Platform(self._target)).text)

    def for_dsp(self, host_file: str) -> dict[str, bytes]:
        """The files that go beside the host's code, if it offloads any stage."""
        kernels = [
            kernel for export in self._exports for module in export.variants for kernel in module.kernels
        ]
        if not kernels:
            return {}
        texts = with_deep_stack(lambda: offload_files(self._name, kernels, self._target, host_file))
        return {name: encoded(text) for name, text in texts.items()}

    def device_code(self) -> bytes:
        modules = [module for export in self._exports for module in export.variants if module.gpu_kernels]
        if len(modules) != 1:
            raise HalideError(
                f"device_code is the kernels of one function, and {self._name} has {len(modules)} with any.",
                "use a GPU target and schedule, and build each function apart.",
            )
        return self._text(lambda: KernelFile(modules[0]).text)

    def c_header(self) -> bytes:
        return self._text(lambda: header(self._name, self._exports))

    def object(self) -> bytes:
        return self._compiled("-c")

    def static_library(self) -> bytes:
        ending = "obj" if self._target.os is TargetOS.Windows else "o"
        return cross.archive(self._target, {f"{self._name}.{ending}": self.object()})

    def assembly(self) -> bytes:
        return self._compiled("-S")

    def bitcode(self) -> bytes:
        return self._compiled("-c", "-emit-llvm", needs_clang=True)

    def llvm_assembly(self) -> bytes:
        return self._compiled("-S", "-emit-llvm", needs_clang=True)

    def stmt(self) -> bytes:
        return self._text(lambda: lowered_text(self._exports)[0])

    def stmt_html(self) -> bytes:
        source = self._for_objects
        try:
            listing = self._compiled("-S", "-g1").decode(errors="replace")
            assembly = staged_assembly(listing, f"{self._name}.c", source.stages)
        except HalideError as error:
            lines = [f"# {line}" for line in f"No assembly: {error.message}\nFix: {error.fix}".splitlines()]
            assembly = "\n".join(lines), [None] * len(lines)
        own = with_deep_stack(lambda: SourceFile(self._exports, Platform(self._target)))
        lowered = with_deep_stack(lambda: lowered_text(self._exports))
        targets = " ".join(dict.fromkeys(export.targets for export in self._exports))
        return encoded(page(self._name, targets, lowered, (own.text, own.stages), assembly))

    conceptual_stmt, conceptual_stmt_html = stmt, stmt_html

    def python_extension(self) -> bytes:
        return self._text(lambda: python_extension(self._name, self._exports))

    def registration(self) -> bytes:
        return encoded("".join(map(registration, self._exports)))
