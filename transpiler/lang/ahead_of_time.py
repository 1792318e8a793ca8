"""The methods of a Func and a Pipeline that write files."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import HalideError
from ..files import file_name, write_all
from ..target import Target
from .module import LinkageType, Module, ending

Arguments = Sequence[Any]


class StmtOutputFormat(enum.Enum):
    """The forms that `compile_to_lowered_stmt` writes."""

    Text = 0
    HTML = 1


class AheadOfTime:
    def _lowered(self, arguments: Arguments, name: str, targets: Sequence[Target | str | None]) -> Module:
        raise NotImplementedError

    def compile_to_module(
        self,
        arguments: Arguments,
        fn_name: str = "",
        target: Target | None = None,
        linkage: LinkageType | None = None,
    ) -> Module:
        """Lowers the pipeline, to be written by `Module.compile` or joined with others by `link_modules`."""
        return self._lowered(arguments, fn_name, [target])

    def compile_to(
        self,
        outputs: Mapping[Any, Any],
        arguments: Arguments,
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes a file for each OutputFileType."""
        self.compile_to_module(arguments, fn_name, target).compile(outputs)

    def _write(
        self, kind: str, filename: Any, arguments: Arguments, name: Any, target: Target | None
    ) -> None:
        if isinstance(name, Target) and target is None:
            name, target = "", name
        module = self.compile_to_module(arguments, name, target)
        write_all(module.contents({kind: file_name(filename)}))

    def _write_with_header(self, kind: str, prefix: Any, module: Module) -> None:
        paths = {each: file_name(prefix) + ending(each, module.target()) for each in (kind, "c_header")}
        write_all(module.contents(paths))

    def compile_to_c(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes one self-contained C99 file."""
        self._write("c_source", filename, arguments, fn_name, target)

    def compile_to_header(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes the header for the C file, the object or the library."""
        self._write("c_header", filename, arguments, fn_name, target)

    def compile_to_object(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes an object, with a C compiler for the target."""
        self._write("object", filename, arguments, fn_name, target)

    def compile_to_assembly(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes the object's assembly."""
        self._write("assembly", filename, arguments, fn_name, target)

    def compile_to_bitcode(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes LLVM bitcode, with clang."""
        self._write("bitcode", filename, arguments, fn_name, target)

    def compile_to_llvm_assembly(
        self, filename: Any, arguments: Arguments, fn_name: Any = "", target: Target | None = None
    ) -> None:
        """Writes LLVM's text form, with clang."""
        self._write("llvm_assembly", filename, arguments, fn_name, target)

    def compile_to_lowered_stmt(
        self,
        filename: Any,
        arguments: Arguments,
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the statements that the C is printed from. HTML adds the C and the assembly."""
        self._write("stmt_html" if fmt is StmtOutputFormat.HTML else "stmt", filename, arguments, "", target)

    compile_to_conceptual_stmt = compile_to_lowered_stmt

    def compile_to_file(
        self, filename_prefix: Any, arguments: Arguments, fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes an object and its header."""
        self._write_with_header("object", filename_prefix, self.compile_to_module(arguments, fn_name, target))

    def compile_to_static_library(
        self, filename_prefix: Any, arguments: Arguments, fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes a static library and its header."""
        self._write_with_header(
            "static_library", filename_prefix, self.compile_to_module(arguments, fn_name, target)
        )

    def compile_to_multitarget_static_library(
        self, filename_prefix: Any, arguments: Arguments, targets: Sequence[Target]
    ) -> None:
        """Writes a library whose function, named as the Func is, runs the best variant for the processor."""
        self._write_with_header("static_library", filename_prefix, self._lowered(arguments, "", targets))

    def compile_to_multitarget_object_files(
        self,
        filename_prefix: Any,
        arguments: Arguments,
        targets: Sequence[Target],
        suffixes: Sequence[str] = (),
    ) -> None:
        """Writes PREFIX-SUFFIX.o for each target, PREFIX_wrapper.o, PREFIX_runtime.o and the header."""
        prefix, suffixes = file_name(filename_prefix), suffixes or [str(target) for target in targets]
        if not len(set(suffixes)) == len(suffixes) == len(targets):
            raise HalideError("Each target needs a suffix of its own.", "give as many as there are targets.")
        module = self._lowered(arguments, "", targets)
        write_all(module.separate_objects(prefix, suffixes) | module.contents({"c_header": f"{prefix}.h"}))
