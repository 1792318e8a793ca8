"""The conditions of a measurement, which are the same for both compilers."""

import os
import sys
from dataclasses import dataclass

OURS, HALIDE = "transpiler", "halide"

_X86 = "x86-64-" + {"darwin": "osx", "win32": "windows"}.get(sys.platform, "linux")
TARGETS = {"host": "host", "avx2": f"{_X86}-sse41-avx-avx2-f16c-fma", "sse41": f"{_X86}-sse41"}


def all_threads() -> int:
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Config:
    target: str
    threads: int
    cc: str | None = None

    def environment(self) -> dict[str, str]:
        variables = {
            "HL_NUM_THREADS": str(self.threads),
            "OMP_NUM_THREADS": str(self.threads),
            "OPENCV_FOR_THREADS_NUM": str(self.threads),
            # LLVM's OpenMP threads would otherwise spin for 200 ms, through the other contender's turn.
            "KMP_BLOCKTIME": "1",
            "HL_JIT_TARGET": TARGETS[self.target],
        }
        return variables | ({"CC": self.cc} if self.cc else {})

    def __str__(self) -> str:
        return f"target {self.target}, threads {self.threads}, C compiler {self.cc or 'default'}"
