"""A pipeline compiled for this machine, once for each layout of its buffers that makes a difference."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as remember
from pathlib import Path
from typing import Any

from .. import compiler
from ..emit import runtime
from ..emit.source import SourceFile
from ..errors import HalideError
from ..ir.stmt import ErrorCode, Failure
from ..program import revision
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter, Parameter
from ..program.pipeline import Program
from ..simd.targets import instruction_set
from ..target import Target, TargetFeature, get_host_target
from . import cache, process
from .toolchain import LIBRARY, find_compiler

# For each buffer and dimension, the stride that is built into the code, or None.
Strides = tuple[tuple[int | None, ...], ...]

_CPU_FEATURES = ("SSE", "AVX", "FMA", "F16C", "ARM", "SVE")
_TRACES = (
    TargetFeature.TraceLoads,
    TargetFeature.TraceStores,
    TargetFeature.TraceRealizations,
    TargetFeature.TracePipeline,
)


@remember
def _compiler_version() -> str:
    """Changes whenever this package does."""
    files = []
    for root in (Path(__file__).parents[1], runtime.DIRECTORY):
        for folder, _, names in os.walk(root):
            stats = [
                (name, os.stat(os.path.join(folder, name))) for name in names if not name.endswith(".pyc")
            ]
            files += [(name, status.st_size, status.st_mtime_ns) for name, status in stats]
    return cache.key_of(sorted(files))


def _require_runnable(target: Target) -> None:
    host = get_host_target()
    if (target.arch, target.bits, target.os) != (host.arch, host.bits, host.os):
        raise HalideError(
            f"This machine is {host}, so it cannot run code for {target}.",
            "use compile_to_c for that target.",
        )
    missing = [
        f.name
        for f in target.implied_features() - host.implied_features()
        if f.name.startswith(_CPU_FEATURES)
    ]
    if missing:
        raise HalideError(
            f"This machine's CPU lacks {', '.join(sorted(missing))}, which {target} needs.",
            "use the host target.",
        )


@dataclass
class Variant:
    entry: Any
    strides: Strides
    digest: str
    failures: list[Failure] | None


class JitPipeline:
    """`inputs` are the listed arguments and then any other that the program reads."""

    def __init__(self, program: Program, listed: Sequence[Parameter] | None, target: Target) -> None:
        _require_runnable(target)
        self.program, self.target = program, Target(target)
        self._listed = list(listed or ())
        self._take_fingerprint()
        used = self._fingerprint.parameters
        self.inputs = [
            *self._listed,
            *(
                p
                for p in used
                if p not in self._listed and (listed is None or getattr(p, "is_literal", False))
            ),
        ]
        self.outputs = [output for function in program.outputs for output in function.outputs]
        self.buffers = [p for p in self.inputs if isinstance(p, BufferParameter)] + self.outputs
        self._variants: dict[Strides, Variant] = {}
        self._lane_dimensions: set[tuple[int, int]] | None = None
        self._lock = threading.RLock()

    def _take_fingerprint(self) -> None:
        self._revision = revision.current
        self._fingerprint = Fingerprint([self.program, self._listed])

    def is_current(self) -> bool:
        """Whether the program is still what was compiled."""
        if self._revision == revision.current:
            return True
        now = revision.current
        if Fingerprint([self.program, self._listed]).digest != self._fingerprint.digest:
            return False
        self._revision = now
        return True

    def _key(self, *parts: object) -> str:
        names = (
            [item.name for item in (*self._fingerprint.functions, *self.inputs)]
            if self.target.features_any_of(_TRACES)
            else ()
        )
        return cache.key_of(
            _compiler_version(),
            self._fingerprint.digest,
            len(self.inputs),
            self.target.to_string(),
            names,
            *parts,
        )

    def _lower(self, strides: Strides) -> SourceFile:
        known = dict(zip(self.buffers, strides, strict=True))

        def work() -> SourceFile:
            module = compiler.lower(
                self.program, self.inputs, "pipeline", self.target, lambda p, d: known[p][d]
            )
            self._lane_dimensions = {(self.buffers.index(p), d) for p, d in module.lane_dimensions}
            return SourceFile(module)

        return compiler.with_deep_stack(work)

    def _relevant(self, strides: Strides) -> Strides:
        """Only dimension 0 and those that vectors run along, unless the program declares them."""
        lanes = self._lane_dimensions or ()
        return tuple(
            tuple(
                s if (d == 0 or (b, d) in lanes) and dim.constraints.get(dim.stride) is None else None
                for d, (s, dim) in enumerate(zip(own, buffer.dims, strict=True))
            )
            for b, (own, buffer) in enumerate(zip(strides, self.buffers, strict=True))
        )

    def _find_lane_dimensions(self, strides: Strides) -> SourceFile | None:
        """They come from the cache, or else from lowering, whose result is then returned."""
        source: list[SourceFile] = []

        def record(work: Path) -> None:
            source.append(self._lower(strides))
            (work / "lanes.json").write_text(json.dumps(sorted(self._lane_dimensions or ())))

        entry = cache.obtain(self._key("lanes"), record)
        if not source:
            self._lane_dimensions = {(b, d) for b, d in json.loads((entry / "lanes.json").read_text())}
        return source[0] if source else None

    def prepare(self) -> None:
        """Compiles for dense buffers, unless the code is likely to depend on how they are really laid out."""
        dense = tuple(tuple(1 if d == 0 else None for d in range(buffer.rank)) for buffer in self.buffers)
        self.variant(dense, only_if_certain=True)

    def variant(self, strides: Strides, only_if_certain: bool = False) -> Variant | None:
        with self._lock:
            if not self.is_current():
                self._take_fingerprint()
                self._variants, self._lane_dimensions = {}, None
            toolchain = find_compiler()
            source = self._find_lane_dimensions(strides) if self._lane_dimensions is None else None
            strides = self._relevant(strides)
            if only_if_certain and any(
                any(own[1:]) for own in self._relevant(tuple((1,) * len(own) for own in strides))
            ):
                return None
            if strides not in self._variants:

                def build(work: Path) -> None:
                    nonlocal source
                    source = source or self._lower(strides)
                    isa = instruction_set(self.target)
                    toolchain.build_library(
                        source.text, isa.features if isa else (), source.has_vectors, work
                    )

                entry = self._load(self._key(toolchain.identity, strides), build)
                self._variants[strides] = Variant(
                    entry, strides, self._fingerprint.digest, source and source.failures
                )
            return self._variants[strides]

    @staticmethod
    def _load(key: str, build: Any) -> Any:
        try:
            return process.load(cache.obtain(key, build) / LIBRARY)
        except OSError:
            # Another process may have pruned the entry in between.
            cache.discard(cache.folder() / key)
        try:
            return process.load(cache.obtain(key, build) / LIBRARY)
        except OSError as error:
            raise HalideError(
                f"The compiled pipeline could not be loaded: {error}",
                "load any library that it calls with ctypes.CDLL(path, ctypes.RTLD_GLOBAL), or pass that code as source=.",
            ) from None

    def error(self, variant: Variant, status: int) -> HalideError:
        """The error for the call that has just failed on this thread."""
        number, *values = process.last_failure.text.split()
        if variant.failures is None and self.is_current() and variant.digest == self._fingerprint.digest:
            variant.failures = self._lower(variant.strides).failures
        if variant.failures is None:
            return HalideError(f"The pipeline failed with halide_error_code_{ErrorCode(status).name}.")
        failure = variant.failures[int(number)]
        text = "".join(piece + value for piece, value in zip(failure.pieces, (*values, ""), strict=False))
        error = HalideError(text, failure.fix)
        if failure.location and failure.location != error.location:
            return HalideError(
                f"{text}\nThe pipeline was run at {error.location}.", failure.fix, failure.location
            )
        return error
