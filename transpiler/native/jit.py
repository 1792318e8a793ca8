"""A pipeline compiled for this machine, once for each layout of its buffers that makes a difference.

The passes are imported only when they have to run, which with a warm cache is never.
"""

import functools
import json
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from ..deep_stack import with_deep_stack
from ..emit import runtime
from ..errors import HalideError, user_location
from ..ir.node import sweep
from ..ir.stmt import ErrorCode, Failure
from ..lower.platform import Platform
from ..program import revision
from ..program.devices import gpu_stages, idle_gpu_warning, settled_target, with_only
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter, Parameter
from ..program.pipeline import Program
from ..target import Target, TargetFeature, get_host_target
from . import cache, process
from .toolchain import LIBRARY, Compiler, find_compiler
lazy from .. import compiler
lazy from ..emit.module import Export
lazy from ..emit.source import SourceFile
lazy from ..simd.targets import instruction_set
lazy from .emulator import PROGRAM, Emulator, Guest
lazy from .gpu import device_of

# For each buffer and dimension, the stride that is built into the code, or None.
Strides = tuple[tuple[int | None, ...], ...]

_LANES, _KERNELS = "lanes.json", "kernels.txt"
_CPU_FEATURES = ("SSE", "AVX", "FMA", "F16C", "ARM", "SVE")
# These show names.
_TRACES = (
    TargetFeature.Debug,
    TargetFeature.Profile,
    TargetFeature.ProfileByTimer,
    TargetFeature.TraceLoads,
    TargetFeature.TraceStores,
    TargetFeature.TraceRealizations,
    TargetFeature.TracePipeline,
)


@functools.cache
def _package_version() -> str:
    """Changes whenever this package does."""
    files = []
    for root in (Path(__file__).parents[1], runtime.DIRECTORY):
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = set(subfolders) - {"__pycache__"}
            for name in (name for name in names if name.endswith((".py", ".c", ".h"))):
                status = os.stat(os.path.join(folder, name))
                files.append((name, status.st_size, status.st_mtime_ns))
    return cache.key_of(sorted(files))


def package_key(*parts: object) -> str:
    return cache.key_of(_package_version(), *parts)


def _emulator_for(target: Target) -> Emulator | None:
    """None if this machine can run the code itself."""
    host = get_host_target()
    if (target.arch, target.bits) != (host.arch, host.bits):
        return Emulator(target)
    if target.os is not host.os:
        raise HalideError(
            f"This machine is {host}, so it cannot run code for {target}.",
            "use compile_to_c for that target.",
        )
    lacking = target.implied_features() - host.implied_features()
    if missing := sorted(feature.name for feature in lacking if feature.name.startswith(_CPU_FEATURES)):
        raise HalideError(
            f"This machine's CPU lacks {', '.join(missing)}, which {target} needs.", "use the host target."
        )
    return None


def _runnable(fingerprint: Fingerprint, target: Target) -> Target:
    """No DSP is at hand, so a pipeline that offloads any stage is emulated as DSP code throughout."""
    platform, functions = Platform(target), fingerprint.functions
    if not any(gpu_stages(functions)) and target.has_gpu_feature():
        warnings.warn(
            f"{user_location()}: {idle_gpu_warning(settled_target(functions, target))}", stacklevel=1
        )
        target = with_only(target, None)
    target = settled_target(functions, target)
    branches = (branch for function in functions for stage in function.stages for branch in stage.branches())
    offloads = platform.has_dsp and any(branch.schedule.offloaded for branch in branches)
    return platform.dsp if offloads else Target(target)


def from_cache[T](key: str, build: Callable[[Path], object], read: Callable[[Path], T]) -> T:
    entry = cache.obtain(key, build)
    try:
        return read(entry)
    except OSError:
        cache.discard(entry)  # Another process may have been pruning it.
    try:
        return read(cache.obtain(key, build))
    except OSError as error:
        raise HalideError(
            f"The compiled pipeline could not be loaded: {error}",
            "load any library that it calls with ctypes.CDLL(path, ctypes.RTLD_GLOBAL), "
            "or pass that code as source=.",
        ) from None


_pipelines: weakref.WeakSet[JitPipeline] = weakref.WeakSet()


def _after_fork() -> None:
    """A thread that was compiling does not exist in the child."""
    for pipeline in _pipelines:
        pipeline._lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)


class Variant:
    """The code for one layout. After a cache hit, `failures` is found only once a call fails."""

    def __init__(self, code: process.Library | Guest, strides: Strides, digest: str) -> None:
        self.code, self.entry = code, code.entry
        self.strides, self.digest = strides, digest
        self.failures: list[Failure] | None = None


class JitPipeline:
    """`inputs` are the listed arguments and then the Buffers that the program reads, or all that it reads."""

    def __init__(self, program: Program, listed: Sequence[Parameter] | None, target: Target) -> None:
        self.program, self.wanted = program, Target(target)
        self._listed = list(listed or ())
        self._lock = threading.RLock()
        _pipelines.add(self)
        sweep()
        self._start_afresh()
        self.target = _runnable(self._fingerprint, target)
        self.emulator, self.uses_gpu = _emulator_for(self.target), self.target.has_gpu_feature()
        if self.emulator and self.uses_gpu:
            raise HalideError(f"The GPU of {target} cannot be emulated.", "use the host's processor with it.")
        unlisted = [p for p in self._fingerprint.parameters if p not in self._listed]
        if listed is not None:
            unlisted = [p for p in unlisted if isinstance(p, BufferParameter) and p.is_literal]
        self.inputs = self._listed + unlisted
        self.outputs = [output for function in program.outputs for output in function.outputs]
        self.buffers = [p for p in self.inputs if isinstance(p, BufferParameter)] + self.outputs

    def _start_afresh(self) -> None:
        self.revision = revision.current
        self._fingerprint = Fingerprint([self.program, self._listed])
        self._variants: dict[Strides, Variant] = {}
        self._lanes: set[tuple[int, int]] | None = None  # each a buffer and a dimension

    def is_current(self) -> bool:
        """Whether the program is still what was compiled."""
        now = revision.current
        if self.revision != now:
            if Fingerprint([self.program, self._listed]).digest != self._fingerprint.digest:
                return False
            self.revision = now
        return True

    def _key(self, *parts: object) -> str:
        fingerprint, target = self._fingerprint, self.target
        traced = (*fingerprint.functions, *self.inputs) if target.features_any_of(_TRACES) else ()
        names = [item.name for item in traced]
        return package_key(fingerprint.digest, len(self.inputs), target.to_string(), names, *parts)

    def _lower(self, strides: Strides) -> SourceFile:
        known = dict(zip(self.buffers, strides, strict=True))

        def work() -> SourceFile:
            module = compiler.lower(
                self.program, self.inputs, "pipeline", self.target, lambda p, d: known[p][d]
            )
            self._lanes = {(self.buffers.index(p), d) for p, d in module.lane_dimensions}
            return SourceFile([Export(module.name, [module])], module.platform)

        return with_deep_stack(work)

    def _relevant(self, strides: Strides) -> Strides:
        """Only dimension 0 and those that vectors run along, unless the program declares them."""
        lanes = self._lanes or ()
        return tuple(
            tuple(
                s if (d == 0 or (b, d) in lanes) and dim.constraints.get(dim.stride) is None else None
                for d, (s, dim) in enumerate(zip(own, buffer.dims, strict=True))
            )
            for b, (own, buffer) in enumerate(zip(strides, self.buffers, strict=True))
        )

    def _find_lanes(self, strides: Strides) -> SourceFile | None:
        """They come from the cache, or else from lowering, whose result is then returned."""
        if not self.is_current():
            self._start_afresh()
        source = None

        def record(work: Path) -> None:
            nonlocal source
            source = self._lower(strides)
            (work / _LANES).write_text(json.dumps(sorted(self._lanes or ())))

        if self._lanes is None:
            text = from_cache(self._key(_LANES), record, lambda entry: (entry / _LANES).read_bytes())
            self._lanes = {(b, d) for b, d in json.loads(text)}
        return source

    def prepare(self) -> None:
        """Compiles for dense buffers, unless the code is likely to depend on how they are really laid out."""
        dense = tuple(tuple(1 if d == 0 else None for d in range(buffer.rank)) for buffer in self.buffers)
        with self._lock:
            source = self._find_lanes(dense)
            wanted = self._relevant(tuple((1,) * buffer.rank for buffer in self.buffers))
            if not any(any(own[1:]) for own in wanted):
                self._variant(wanted, source)

    def variant(self, strides: Strides) -> Variant:
        with self._lock:
            source = self._find_lanes(strides)
            return self._variant(self._relevant(strides), source)

    def _variant(self, strides: Strides, source: SourceFile | None) -> Variant:
        if strides in self._variants:
            return self._variants[strides]
        toolchain = self.emulator or find_compiler()

        def build(work: Path) -> None:
            nonlocal source
            source, isa = source or self._lower(strides), instruction_set(self.target)
            if isinstance(toolchain, Compiler):
                toolchain.build_library(source.text, isa.flags if isa else (), source.has_vectors, work)
                for text in source.kernel_texts:
                    (work / _KERNELS).write_text(text, encoding="utf-8")
            else:
                (work / "pipeline.c").write_text(source.text, encoding="utf-8")
                toolchain.build(work, "pipeline.c")

        def load(entry: Path) -> Variant:
            if isinstance(toolchain, Compiler):
                library = process.Library(entry / LIBRARY)
                if self.uses_gpu:
                    device_of(self.target).attach(library, (entry / _KERNELS).read_text("utf-8"))
                return Variant(library, strides, self._fingerprint.digest)
            code = Guest(toolchain, entry / PROGRAM, [*self.inputs, *self.outputs])
            return Variant(code, strides, self._fingerprint.digest)

        variant = self._variants[strides] = from_cache(
            self._key(toolchain.identity, strides),
            build,
            load,
        )
        variant.failures = source.failures if source else None
        return variant

    def error(self, variant: Variant, status: int) -> HalideError:
        """The error for the call that has just failed on this thread."""
        number, *values = process.last_failure.text.split("\t")
        if variant.failures is None and self.is_current() and variant.digest == self._fingerprint.digest:
            variant.failures = self._lower(variant.strides).failures
        if variant.failures is None:
            return HalideError(f"The pipeline failed with halide_error_code_{ErrorCode(status).name}.")
        failure = variant.failures[int(number)]
        text = "".join(piece + value for piece, value in zip(failure.pieces, values, strict=False))
        error = HalideError(text, failure.fix)
        if failure.location and failure.location != error.location:
            if not error.location.file.startswith("<frozen "):  # None of the user's code made the call.
                text += f"\nThe pipeline was run at {error.location}."
            return HalideError(text, failure.fix, failure.location)
        return error
