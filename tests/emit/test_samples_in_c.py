"""The samples' C: free of warnings, clean under the sanitizers, and in agreement with the JIT."""

import functools
import itertools

import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.support import CLANG, COMPILERS, GCC, PLAIN, STRICT, X86_TARGETS, command, host_runs

from .driving import build_sanitized, run_program, write_c

SIZES = [(1, 1), (2, 1), (1, 2), (3, 3), (7, 5), (16, 16), (17, 33), (33, 4), (64, 9), (67, 35), (131, 97)]
EVERYWHERE = ["blur", "convolution", "dilation", "resize_up", "schedule_tour"]
PAIRS = list(itertools.product(X86_TARGETS, COMPILERS))
# The others take turns, since every pair for each would take too long.
CASES = [(name, *pair) for name in EVERYWHERE for pair in PAIRS] + [
    (name, *pair)
    for name, pair in zip([n for n in SAMPLES if n not in EVERYWHERE], itertools.cycle(PAIRS[::-1]))
]


@functools.cache
def from_the_jit(name):
    sample = SAMPLES[name]
    call, outputs = sample.compile(hl, hl.Target(PLAIN)), [sample.new_output(*size) for size in SIZES]
    for size, output in zip(SIZES, outputs, strict=True):
        call(*sample.inputs(*size), output)
    return outputs


@pytest.mark.parametrize(("name", "target", "compiler"), CASES)
def test_sample(tmp_path, name, target, compiler):
    sample = SAMPLES[name]
    write_c(*sample.build(hl, hl.Target(target)), tmp_path, hl.Target(target))
    runs = [[*sample.inputs(*size), sample.new_output(*size)] for size in SIZES]
    # The program is built with OpenMP or without, by turns, and the file is checked the other way too.
    openmp = CASES.index((name, target, compiler)) // 2 % 2 == 0
    other = CLANG if compiler == GCC else GCC
    checks = [(compiler, not openmp), *[(other, True), (other, False)] * (name not in EVERYWHERE)]
    for checker, with_openmp in checks:
        command(checker, *STRICT, *["-fopenmp"] * with_openmp, "-fsyntax-only", tmp_path / "pipeline.c")
    program = build_sanitized(tmp_path, runs[0], compiler, *["-fopenmp"] * openmp)
    if host_runs(target):
        for size, actual, wanted in zip(SIZES, run_program(program, runs), from_the_jit(name), strict=True):
            assert sample.mismatch(actual, wanted) is None, size


@pytest.mark.parametrize("name", SAMPLES)
def test_the_optimiser_finds_nothing_to_warn_of(tmp_path, name):
    """Some of gcc's warnings come only from its analysis of the flow."""
    target = hl.Target(X86_TARGETS[-1])
    write_c(*SAMPLES[name].build(hl, target), tmp_path, target)
    command(GCC, *STRICT, "-O2", "-fopenmp", "-c", "pipeline.c", cwd=tmp_path)
