"""Finding the C compiler, and building a shared library with it."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as remember
from pathlib import Path

from ..emit import runtime
from ..errors import HalideError
from . import cache

LIBRARY = "pipeline.so"
_CANDIDATES = ("gcc", "clang", "cc", *(f"clang-{version}" for version in range(22, 13, -1)))
_INSTALL = "install gcc or clang (apt install gcc, or xcode-select --install), or set CC to one."
_COMMON = (
    "-std=c99",
    "-O2",
    "-fPIC",
    "-pipe",
    "-w",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
)
# The loops that gain from vectors or unrolling have had them, and the rest are edges.
_FLAGS = {
    "gcc": ("-fno-tree-vectorize", "-fno-asynchronous-unwind-tables"),
    "clang": ("-fno-vectorize", "-fno-slp-vectorize", "-fno-asynchronous-unwind-tables"),
}
_PROBE = """
#include <omp.h>
int probe(void) {
    int total = 0;
#pragma omp parallel reduction(+ : total)
    total += omp_get_thread_num();
    return total;
}
int main(void) { return probe() < 0; }
"""


@dataclass(frozen=True)
class Compiler:
    """`identity` changes when the compiler does."""

    command: tuple[str, ...]
    identity: str

    def run(self, *args: str | Path, cwd: Path) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [*self.command, *args],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise HalideError(
                f"The C compiler {self.command[0]} could not be run: {error}.", _INSTALL
            ) from None

    def _probe(self, work: Path) -> None:
        (work / "probe.c").write_text(_PROBE)
        version = self.run("--version", cwd=work)
        if version.returncode:
            raise HalideError(
                f"The C compiler {self.command[0]} does not work: {version.stderr.strip()[:500]}", _INSTALL
            )
        has_openmp = self.run("-fopenmp", "probe.c", "-o", "probe", cwd=work).returncode == 0
        facts = {"family": "clang" if "clang" in version.stdout else "gcc", "has_openmp": has_openmp}
        (work / "facts.json").write_text(json.dumps(facts))

    def build_library(self, source: str, features: Sequence[str], has_vectors: bool, work: Path) -> None:
        facts = json.loads(
            (cache.obtain(cache.key_of("compiler", self.identity), self._probe) / "facts.json").read_text()
        )
        flags = [*_COMMON, *_FLAGS[facts["family"]], *(f"-m{feature}" for feature in features)]
        flags += ["-fopenmp"] * facts["has_openmp"]
        (work / "pipeline.c").write_text(source, encoding="utf-8")
        rest = ("-shared", "pipeline.c", "-o", LIBRARY, "-lm")
        header = self._precompiled(flags) if has_vectors else None
        if header is not None:
            option = (
                ("-include-pch", f"{header}.gch") if facts["family"] == "clang" else ("-include", str(header))
            )
            if self.run(*flags, *option, *rest, cwd=work).returncode == 0:
                return
        result = self.run(*flags, *rest, cwd=work)
        if result.returncode:
            raise HalideError(
                f"The C compiler {self.command[0]} failed:\n{result.stderr.strip()[:4000]}",
                "check any C source that the pipeline was given, and the CC variable.",
            )
        if header is not None:
            cache.discard(header.parent)

    def _precompiled(self, flags: list[str]) -> Path:
        source = runtime.DIRECTORY / "intrinsics.h"
        key = cache.key_of("header", self.identity, flags, str(source), source.stat().st_mtime_ns)
        return (
            cache.obtain(
                key,
                lambda work: self.run(*flags, "-x", "c-header", source, "-o", f"{source.name}.gch", cwd=work),
            )
            / source.name
        )


def find_compiler() -> Compiler:
    return _find(os.environ.get("CC", "").strip(), os.environ.get("PATH", os.defpath))


@remember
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
    what = (
        f"CC is set to {setting!r}, but there is no such program."
        if setting
        else "No C compiler was found on PATH."
    )
    raise HalideError(what, _INSTALL)
