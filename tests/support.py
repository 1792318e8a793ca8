"""Tools and targets that several test folders use."""

import os
import subprocess

import transpiler as hl

GCC, CLANG = COMPILERS = "gcc", "clang-19"
PLAIN, SSE41, AVX2 = X86_TARGETS = "x86-64-linux", "x86-64-linux-sse41", "x86-64-linux-avx2-fma"
AARCH64, ARMV7, HVX = EMULATED = "arm-64-linux", "arm-32-linux", "hexagon-32-qurt-hvx-hvx_v66"
DOTPROD, HVX_V62 = f"{AARCH64}-arm_dot_prod", "hexagon-32-noos-hvx_128"
STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
# The seeded fuzzers of the IR and its analyses try this many times their usual number of cases.
FUZZ_SCALE = int(os.environ.get("TRANSPILER_FUZZ_SCALE", "1"))


def host_runs(target):
    return hl.Target(target).implied_features() <= hl.get_host_target().implied_features()


def command(*words, cwd=None):
    """Runs a program that must succeed, and returns what it printed."""
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, (done.stdout + done.stderr)[:5000]
    return done.stdout
