"""`Module`: lowered pipelines, ready to be written as files of any kind."""

import enum
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..deep_stack import with_deep_stack
from ..emit.text import is_taken_at_file_scope
from ..errors import HalideError
from ..files import file_name, write_all
from ..ir.node import sweep
from ..program.devices import gpu_api
from ..program.parameter import Parameter
from ..program.pipeline import Program
from ..target import DeviceAPI, Target, TargetArch, TargetFeature, TargetOS
from .buffer import Buffer
from .results import AutoSchedulerResults
from .spelling import member
lazy from .. import compiler
lazy from ..autoschedule.files import replacement_for
lazy from ..emit.module import Export
lazy from ..native.products import Products

# A pipeline, its inputs, and a target.
Variant = tuple[Program, Sequence[Parameter], Target]

OutputFileType = enum.Enum(
    "OutputFileType",
    "assembly bitcode c_header c_source compiler_log cpp_stub featurization function_info_header hlpipe "
    "llvm_assembly object python_extension pytorch_wrapper registration schedule static_library stmt "
    "conceptual_stmt stmt_html conceptual_stmt_html device_code",
    start=0,
)
OutputFileType.__doc__ = "The kinds of file that `compile_to` is asked for."

_ENDINGS = {
    **{"c_source": ".c", "c_header": ".h", "object": ".o", "static_library": ".a", "assembly": ".s"},
    **{"bitcode": ".bc", "llvm_assembly": ".ll", "stmt": ".stmt", "stmt_html": ".stmt.html"},
    **{"conceptual_stmt": ".conceptual.stmt", "conceptual_stmt_html": ".conceptual.stmt.html"},
    **{"python_extension": ".py.cpp", "registration": ".registration.cpp", "schedule": ".schedule.py"},
    "device_code": ".cu",
}
NO_SCHEDULE = "# No autoscheduler was run on this pipeline.\n"
_SHARED_FEATURES = (TargetFeature.UserContext, TargetFeature.Debug, TargetFeature.SoftFloatABI)


class LinkageType(enum.Enum):
    """Accepted and ignored: an object always has a pipeline's functions, its argv and its metadata."""

    External = 0
    ExternalPlusMetadata = 1
    ExternalPlusArgv = 2
    Internal = 3


def output_kind(name: str) -> str:
    """The name of an OutputFileType that can be written."""
    kind = {
        "o": "object",
        "h": "c_header",
        "c": "c_source",
        "cpp": "c_source",
        "html": "stmt_html",
        "py.c": "python_extension",
    }.get(name, name)
    if kind not in _ENDINGS:
        raise HalideError(f"There is no output named {name}.", f"choose among {', '.join(_ENDINGS)}.")
    return kind


def ending(kind: str, target: Target) -> str:
    on_windows = {"object": ".obj", "static_library": ".lib"} if target.os is TargetOS.Windows else {}
    if kind == "device_code" and gpu_api(target) is DeviceAPI.OpenCL:
        return ".cl"
    return on_windows.get(kind) or _ENDINGS[kind]


def function_name(name: object) -> str:
    is_word = isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    if isinstance(name, str) and is_word and not is_taken_at_file_scope(name):
        return name
    raise HalideError(
        f"{name!r:.80} cannot be the name of a C function.",
        "use letters, digits and _, and no word that C or its library has taken.",
    )


def _require_one_system(targets: Sequence[Target]) -> None:
    for target in targets:
        if (
            len({(t.arch, t.bits, t.os, *map(t.has_feature, _SHARED_FEATURES)) for t in (target, targets[0])})
            > 1
        ):
            raise HalideError(
                f"The targets {targets[0]} and {target} cannot share a file.",
                "give them one architecture and system, and user_context and debug on all or none.",
            )


def _export(name: str, variants: Sequence[Variant]) -> Export:
    names = [name] if len(variants) == 1 else [f"{name}_variant{i}" for i in range(len(variants))]
    modules = [
        compiler.lower(p, inputs, own, Target(t)) for (p, inputs, t), own in zip(variants, names, strict=True)
    ]
    signatures = {
        tuple((a.parameter.dtype, getattr(a, "rank", None)) for a in m.arguments.passed) for m in modules
    }
    if len(signatures) > 1:
        raise HalideError(
            f"The arguments of {name} differ between its targets.", "declare the same ones for all."
        )
    return Export(
        name, sorted(modules, key=lambda m: (-m.isa.most_bits, -len(m.isa.features)) if m.isa else (0, 0))
    )


class Module:
    """Comes from `compile_to_module` or `link_modules`. `Module(name, target)` is an empty one."""

    def __init__(self, name: str, target: Target) -> None:
        self._name, self._target = function_name(name), Target(target)
        self._exports: list[Export] = []
        self._submodules: list[Module] = []
        self._scheduled = AutoSchedulerResults(self._target)

    @staticmethod
    def of(name: str, variants: Sequence[Variant]) -> Module:
        """Of one function, which picks among several variants when it is called."""
        sweep()
        targets = [target for _, _, target in variants]
        if not targets:
            raise HalideError("The list of targets is empty.", "give at least one.")
        _require_one_system(targets)
        if len(targets) > 1 and (targets[0].arch is not TargetArch.X86 or targets[0].os is TargetOS.NoOS):
            raise HalideError(
                f"Only x86 code with an OS can pick among targets as it runs, and {targets[0]} is not that.",
                "build for each target apart, under its own function name.",
            )
        module = Module(name, targets[-1])
        module._scheduled.schedule_source = variants[0][0].outputs[0].schedule_file
        module._exports.append(with_deep_stack(lambda: _export(name, variants)))
        return module

    def name(self) -> str:
        """The name of its function, or that which `link_modules` was given."""
        return self._name

    def target(self) -> Target:
        """The target that it was lowered for."""
        return Target(self._target)

    def get_auto_scheduler_results(self) -> AutoSchedulerResults:
        """Its `schedule_source` is what the output `schedule` writes."""
        return self._scheduled

    def set_auto_scheduler_results(self, results: AutoSchedulerResults) -> None:
        """Replaces what the output `schedule` writes."""
        self._scheduled = results

    def append(self, module: Module) -> None:
        """Its functions are written into this module's files too."""
        if not isinstance(module, Module):
            raise HalideError(
                f"Only a Module can be appended to one, not a {type(module).__name__}.",
                "a Buffer that a pipeline reads is part of its module already.",
            )
        _require_one_system([self._target, module._target])
        self._submodules.append(module.resolve_submodules())

    def submodules(self) -> list[Module]:
        """The modules that were appended to it."""
        return list(self._submodules)

    def resolve_submodules(self) -> Module:
        """A module that has their functions as its own."""
        result = Module(self._name, self._target)
        result._exports = [export for module in (self, *self._submodules) for export in module._exports]
        names = [export.name for export in result._exports]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise HalideError(f"The module has two functions named {twice}.", "give each its own fn_name.")
        return result

    def buffers(self) -> list[Buffer]:
        """Those whose values are part of the code."""
        held = (
            b
            for e in self._exports
            for b in e.variants[0].arguments.buffers.values()
            if b.embedded is not None
        )
        return [buffer.parameter.buffer for buffer in held]

    def contents(self, kinds: Mapping[str, str]) -> dict[str, bytes]:
        """The bytes of each file, given its name by the kind of output."""
        products = Products(self._name, self.resolve_submodules()._exports, self._target)
        files = {
            path: self._schedule_for(path) if kind == "schedule" else getattr(products, output_kind(kind))()
            for kind, path in kinds.items()
        }
        code = {output_kind(kind): path for kind, path in kinds.items()}
        host = code.get("c_source") or code.get("static_library") or code.get("object")
        return self._with_dsp_files(files, host) if host else files

    def _schedule_for(self, path: str) -> bytes:
        text = self._scheduled.schedule_source or NO_SCHEDULE
        return replacement_for(path, text, str(self._target))

    def _with_dsp_files(self, files: dict[str, bytes], host: str) -> dict[str, bytes]:
        texts = Products(self._name, self.resolve_submodules()._exports, self._target).for_dsp(
            Path(host).name
        )
        beside = {str(Path(host).with_name(name)): text for name, text in texts.items()}
        if clash := next((path for path in files if Path(path) in map(Path, beside)), None):
            raise HalideError(f"{clash} is the name of a file for the DSP.", "choose another.")
        return files | beside

    def separate_objects(self, prefix: str, suffixes: Sequence[str]) -> dict[str, bytes]:
        """An object for each variant, one that picks among them, and one with the hooks."""
        [export], target = self._exports, self._target
        if len(export.variants) == 1:
            return self.contents({"object": prefix + ending("object", target)})
        variants = sorted(export.variants, key=lambda module: (len(module.name), module.name))
        parts = {
            **{
                f"-{s}": Products(m.name, [Export(m.name, [m])], target)
                for s, m in zip(suffixes, variants, strict=True)
            },
            "_wrapper": Products(self._name, [export], target, only_dispatch=True),
            "_runtime": Products("runtime", [], target),
        }
        files = {
            prefix + part + ending("object", target): products.object() for part, products in parts.items()
        }
        return self._with_dsp_files(files, next(iter(files)))

    def compile(self, outputs: Mapping[Any, Any]) -> None:
        """Writes a file for each OutputFileType, or if any fails none."""
        if not isinstance(outputs, Mapping):
            raise HalideError(
                "The outputs must be a dict.", 'write it as in {hl.OutputFileType.object: "f.o"}.'
            )
        kinds = {member(OutputFileType, kind).name: file_name(path) for kind, path in outputs.items()}
        if len(set(kinds.values())) < len(kinds):
            raise HalideError("Two outputs have the same file name.", "give each its own.")
        write_all(self.contents(kinds))

    def compile_to_buffer(self) -> Buffer:
        """The bytes of the object."""
        return Buffer(np.frombuffer(self.contents({"object": ""})[""], np.uint8).copy(), self._name)

    def __repr__(self) -> str:
        return f"<transpiler.Module '{self._name}'>"


def link_modules(name: str, modules: Sequence[Module]) -> Module:
    """One module with the functions of them all."""
    if not modules or not isinstance(modules[0], Module):
        raise HalideError("link_modules needs a list of Modules.", "make each with compile_to_module.")
    result = Module(name, modules[0].target())
    for module in modules:
        result.append(module)
    return result.resolve_submodules()


def compile_standalone_runtime(outputs: Any, target: Target) -> Any:
    """Writes an object with the default hooks alone. No pipeline needs it, since each has its own."""
    is_one = not isinstance(outputs, Mapping)
    Module("runtime", target).compile({OutputFileType["object"]: outputs} if is_one else outputs)
    return None if is_one else dict(outputs)
