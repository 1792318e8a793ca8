"""A C function's loops as Funcs in Python."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import HalideError
from ..lang.buffer import checked_array
from ..lang.code import Code
from ..lang.func import Func
from ..lang.parameter import Parameter
from ..lang.params import ImageParam, Param
from ..lang.pipeline import Pipeline
from ..lower.inline import realization_order
from ..native import process
from ..native.arguments import scalar_value
from ..native.jit import from_cache, package_key
from ..native.toolchain import LIBRARY, find_compiler
from ..program import revision
from ..program.parameter import ScalarParameter
from ..program.schedule import Split, TailStrategy
from ..simd.targets import instruction_set
from ..target import Target, get_host_target
from .calling import parameters_of, result_in, with_entry, words_for
from .model import Symbol
from .python_text import python_text
from .source import Options, Source
from .translation import Settings, Translation, read_source
from .types import Array, CType, Name, Pointer

_ENTRY = "\nvoid tp_attach(void *p) {}\nint tp_entry(void **h, char *p) { tp_call(h); return 0; }\n"


class Kernel:
    """`pipelines` has one for each lifted run of loops, and `funcs` and `inputs` their parts by name."""

    def __init__(self, translation: Translation) -> None:
        lifted = [function for function in translation.functions if function.regions]
        if not lifted:
            raise HalideError("\n".join(("No loops could be lifted.", *translation.messages())))
        self._translation, self._function = translation, lifted[-1]
        translation.functions = lifted[-1:]
        nests = [nest for region in self._function.regions for nest in region.cases]
        self.name, self.notes = self._function.item.name, translation.messages()
        self.pipelines = [Pipeline.of(nest.program) for nest in nests]
        self.funcs: dict[str, Func] = {}
        self.inputs: dict[str, ImageParam | Param] = {}
        for nest in nests:
            for function in realization_order(nest.program.outputs):
                self.funcs[_unused(function.name, self.funcs)] = Func.of(function)
            for image in (p for p in nest.parameters if not p.is_literal):
                self.inputs[_unused(image.name, self.inputs)] = Parameter.of(image)._as_image()
            self.inputs |= {symbol.name: Parameter.of(symbol)._as_param() for symbol in nest.used_symbols()}
        self._entry: tuple[int, Any] | None = None

    def __repr__(self) -> str:
        return f"<transpiler kernel {self.name}: {', '.join(self.funcs)}>"

    def _repr_html_(self) -> str:
        return "".join(pipeline._repr_html_() or "" for pipeline in self.pipelines)

    def python_source(self) -> Code:
        """The algorithm as a Python program."""
        return Code(python_text([self._function]), "python")

    def c_source(self) -> Code:
        """The whole file, with this function translated. Whatever has no schedule yet is given one."""
        for func in self.funcs.values():
            function = func.function
            splits = [
                t for stage in function.stages for t in stage.schedule.transforms if isinstance(t, Split)
            ]
            is_output = any(function in pipeline._program().outputs for pipeline in self.pipelines)
            is_widened = any(d.modulus or (d.extent and not is_output) for d in function.schedule.dims)
            if is_widened or any(split.tail is TailStrategy.RoundUp for split in splits):
                raise HalideError(
                    f"The schedule of {function.name} computes more than is needed, and so reads too much.",
                    "drop bound, align_bounds, align_extent and TailStrategy.RoundUp.",
                )
        return Code(self._translation.text())

    def _load(self) -> Any:
        source, compiler = self._translation.source, find_compiler()
        if source.options.target != get_host_target():
            raise HalideError(
                f"The kernel was lifted for {source.options.target}, so it cannot be called here."
            )
        text = with_entry(self.c_source(), [self._function], [*source.users_macros]).decode(errors="replace")
        isa = instruction_set(source.options.target)
        flags = [
            *(isa.flags if isa else ()),
            *source.options.flags(source.folder),
            "-std=gnu11",
            "-D_DEFAULT_SOURCE",
        ]
        entry = text + _ENTRY
        return from_cache(
            package_key(compiler.identity, entry, flags, self._translation.unit.words),
            lambda work: compiler.build_library(entry, flags, False, work),
            lambda folder: process.Library(folder / LIBRARY),
        )

    def __call__(self, *args: Any) -> Any:
        """Calls the C function. A pointer takes a contiguous array, which is checked to be long enough."""
        parameters, arrays, values, numbers = (
            parameters_of(self._function),
            {},
            list[Any](),
            dict[Symbol, Any](),
        )
        if part := next((p for p in parameters if p.place), None):
            raise HalideError(
                f"{self.name} takes {part.name.text}, and no struct or array of pointers can be passed.",
                "realize one of its pipelines instead.",
            )
        if len(args) != len(parameters):
            raise HalideError(
                f"{self.name} takes {len(parameters)} arguments, but got {len(args)}.",
                f"pass {', '.join(p.name.text for p in parameters)}.",
            )
        for (name, dtype, is_pointer, *_), value in zip(parameters, args, strict=True):
            if not is_pointer:
                values.append(scalar_value(ScalarParameter(name.text, dtype), value))
                numbers |= {name.symbol: values[-1]} if name.symbol else {}
                continue
            array, found = checked_array(value)
            is_const = _points_to_const(name.ctype)
            if found is not dtype or not array.flags.c_contiguous or not (array.flags.writeable or is_const):
                raise HalideError(
                    f"{name.text} must be a contiguous{'' if is_const else ', writable'} array of {dtype}.",
                    "pass np.ascontiguousarray(array, dtype).",
                )
            arrays[name] = array
            values.append([len(arrays), 0])
        self._check_lengths(arrays, numbers)
        if self._entry is None or self._entry[0] != revision.current:
            library = self._load()
            self._entry = revision.current, library
        words = words_for(0, parameters, values)
        self._entry[1].entry(
            [process.ffi.cast("void *", a.ctypes.data) for a in (words, *arrays.values())], b""
        )
        return result_in(words, self._function)

    def _check_lengths(self, arrays: dict[Name, Any], numbers: dict[Symbol, Any]) -> None:
        """Where the loops' reach is known exactly."""
        for region in self._function.regions:
            for nest in region.cases:
                if not numbers.keys() >= {*nest.symbols} or not nest.is_taken(numbers):
                    continue
                for name, array in arrays.items():
                    if (
                        name.memory in nest.reaches
                        and name.memory not in nest.inexact
                        and name.text not in self._function.changed
                    ):
                        lo, hi = (nest.value(end, numbers) for end in nest.reaches[name.memory])
                        if lo < 0 or hi >= array.size:
                            raise HalideError(
                                f"{self.name} would touch {name.text} from element {lo} to {hi}, "
                                f"but it has {array.size}.",
                                "pass a larger array, or smaller sizes.",
                            )


def _points_to_const(ctype: CType) -> bool:
    inner = ctype.to if isinstance(ctype, Pointer) else ctype.of if isinstance(ctype, Array) else None
    return ctype.is_const if inner is None else _points_to_const(inner)


def _unused(name: str, taken: dict[str, Any]) -> str:
    return next(
        option for i in range(1, len(taken) + 2) if (option := f"{name}_{i}" if i > 1 else name) not in taken
    )


def lift(
    source: Any,
    function: str | None,
    target: Target,
    includes: Sequence[str],
    defines: Sequence[str] | Mapping[str, Any],
    **liberties: bool,
) -> Kernel:
    includes = [includes] if isinstance(includes, (str, os.PathLike)) else includes
    if isinstance(defines, Mapping):
        defines = [f"{name}={value}" for name, value in defines.items()]
    options = Options(target, [*map(os.fspath, includes)], [defines] if isinstance(defines, str) else defines)
    if isinstance(source, str) and re.fullmatch(r"[^\n;{}#]*\.[ch]", source):
        raise HalideError(f"Expected C source, but got the name {source}.", "pass pathlib.Path(name).")
    if isinstance(source, os.PathLike):
        text = read_source(os.fspath(source), options)
    elif isinstance(source, (str, bytes)):
        text = Source(
            source.encode(errors="surrogateescape") if isinstance(source, str) else source,
            "source.c",
            os.getcwd(),
            options,
        )
    else:
        raise HalideError(f"Expected C source or a Path, but got {source!r:.60}.")
    return Kernel(
        Translation(
            text, Settings(options, process.thread_count(), [function] if function else [], **liberties)
        )
    )
