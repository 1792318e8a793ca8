"""Finding the C compiler, and building a shared library with it."""

import functools
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
lazy from subprocess import DEVNULL, PIPE, STDOUT, run

from ..emit import runtime
from ..errors import HalideError
from . import cache

LIBRARY = "pipeline.so"
_CANDIDATES = ("gcc", "clang", "cc", *(f"clang-{version}" for version in range(22, 13, -1)))
_INSTALL = "install gcc or clang (apt install gcc, or xcode-select --install), or set CC to one."
_COMMON = ("-std=c99", "-D_POSIX_C_SOURCE=200809L", "-fPIC", "-pipe", "-w", "-fno-asynchronous-unwind-tables")
FLOAT_FLAGS = ("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
# The passes have already vectorised, unrolled, hoisted and shared, so gcc's -O2 adds only compile time.
# Its merging of statements into one expression undoes their order, and takes quadratic time.
# Without -frounding-math it turns 0.0f - (float)0 into -0.0f.
_FLAGS = {
    "gcc": ("-O1", "-fno-tree-ter", "-frounding-math"),
    "clang": ("-O2", "-fno-vectorize", "-fno-slp-vectorize"),
}
# Tuned for no processor, gcc loads a vector again for each use, which is dear where it spans two cache lines.
_GCC_WIDE_FLAGS = ("-mtune=icelake-server", "-fexpensive-optimizations")
_PROBE = """
#include <omp.h>
int main(void) {
    int total = 0;
#pragma omp parallel reduction(+ : total)
    total += omp_get_thread_num();
    return total < 0;
}
"""


class Compiler(NamedTuple):
    """`identity` changes when the compiler does."""

    command: tuple[str, ...]
    identity: str

    def _run(self, work: Path, *args: str | Path) -> tuple[bool, str]:
        """Whether it succeeded, and what it printed."""
        try:
            done = run([*self.command, *args], cwd=work, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
        except OSError as error:
            raise HalideError(
                f"The C compiler {self.command[0]} could not be run: {error}.", _INSTALL
            ) from None
        return done.returncode == 0, done.stdout.decode(errors="replace").strip()

    def _probe(self, work: Path) -> None:
        (work / "empty.c").write_text("int nothing;\n")
        works, complaint = self._run(work, "-shared", "empty.c", "-o", "empty.so")
        if not works or not (work / "empty.so").exists():
            raise HalideError(
                f"The C compiler {self.command[0]} does not work: {complaint[:500] or 'it wrote nothing.'}",
                _INSTALL,
            )
        family = "clang" if "clang" in self._run(work, "--version")[1] else "gcc"
        (work / "openmp.c").write_text(_PROBE)
        has_openmp, _ = self._run(work, "-fopenmp", "openmp.c", "-o", "openmp")
        (work / "facts.json").write_text(json.dumps([family, has_openmp]))

    @property
    def facts(self) -> tuple[str, bool]:
        """Its family, and whether it has OpenMP."""
        facts = cache.obtain(cache.key_of("facts", self.identity), self._probe) / "facts.json"
        family, has_openmp = json.loads(facts.read_bytes())
        return family, has_openmp

    def build_library(self, source: str, isa_flags: Sequence[str], has_vectors: bool, work: Path) -> None:
        family, has_openmp = self.facts
        flags = [*_COMMON, *FLOAT_FLAGS, *_FLAGS[family], *isa_flags]
        flags += ["-fopenmp"] * has_openmp
        if family == "gcc" and any(flag.startswith("-mavx") for flag in isa_flags):
            flags += _GCC_WIDE_FLAGS
        (work / "pipeline.c").write_text(source, encoding="utf-8")
        libraries = ["-lm"]
        if family == "gcc" and sys.platform == "linux":
            # The process has the C library loaded, and reading it again is most of the linker's time.
            libraries = ["-nostdlib", "-lgcc", *["-lgomp"] * (has_openmp and "#pragma omp" in source)]
        rest = ["-shared", "pipeline.c", "-o", LIBRARY, *libraries]
        if family == "gcc" and "-mavx512vnni" in isa_flags:
            rest.append("-fno-tree-coalesce-vars")  # Else it copies each dot product's accumulator twice.
        header = self._precompiled(flags) if has_vectors else None
        if header:
            option = ("-include-pch", f"{header}.gch") if family == "clang" else ("-include", str(header))
            if self._run(work, *flags, *option, *rest)[0]:
                return
        succeeded, complaint = self._run(work, *flags, *rest)
        if not succeeded:
            raise HalideError(
                f"The C compiler {self.command[0]} failed:\n{complaint[:4000]}",
                "check any C source that the pipeline was given, and the CC variable.",
            )
        if header:
            cache.discard(header.parent)  # The build failed only with it, so it is damaged or stale.

    def _precompiled(self, flags: list[str]) -> Path:
        source = runtime.DIRECTORY / "intrinsics.h"
        key = cache.key_of("header", self.identity, flags, str(source), source.stat().st_mtime_ns)
        options = (*flags, "-x", "c-header", str(source), "-o", f"{source.name}.gch")
        return cache.obtain(key, lambda work: self._run(work, *options)) / source.name


def find_compiler() -> Compiler:
    return _find(os.environ.get("CC", "").strip(), os.environ.get("PATH", os.defpath))


@functools.cache
def _find(setting: str, search_path: str) -> Compiler:
    try:
        options = [[setting], shlex.split(setting)] if setting else [[name] for name in _CANDIDATES]
    except ValueError:
        options = [[setting]]
    for program, *rest in options:
        if found := shutil.which(program, path=search_path):
            status = os.stat(found)
            identity = repr((os.path.realpath(found), rest, status.st_size, status.st_mtime_ns))
            return Compiler((os.path.abspath(found), *rest), identity)
    if setting:
        raise HalideError(f"CC is set to {setting!r}, but there is no such program.", _INSTALL)
    raise HalideError("No C compiler was found on PATH.", _INSTALL)
