"""The samples on other processors, systems and compilers."""

import itertools

import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.support import CLANG, FUZZ_SCALE, PLAIN, STRICT, command
from transpiler.native import cross

from .driving import write_c

SIZE = 37, 19
PROCESSORS = ["riscv-64-linux", "powerpc-64-linux", "mips-32-linux"]
SYSTEMS = [
    "x86-64-windows-avx2",
    "arm-64-osx",
    "arm-64-ios",
    "arm-64-android",
    "x86-64-osx-sse41",
    "arm-32-android",
]


def in_turn(options):
    """Each sample takes one, or with a fuzz scale above 1 all."""
    return list(
        itertools.product(SAMPLES, options) if FUZZ_SCALE > 1 else zip(SAMPLES, itertools.cycle(options))
    )


@pytest.mark.parametrize(("name", "target"), in_turn(PROCESSORS))
def test_a_sample_runs_exactly_under_qemu(name, target):
    """Both are built from one schedule, since the lanes of an rfactor decide how floats are summed."""
    sample, results = SAMPLES[name], []
    for each in (PLAIN, target):
        output, arguments = sample.build(hl, hl.Target(PLAIN))
        results.append(sample.new_output(*SIZE))
        output.compile_to_callable(arguments, hl.Target(each))(*sample.inputs(*SIZE), results[-1])
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize(("name", "target"), in_turn(SYSTEMS))
def test_a_sample_compiles_for_another_system(tmp_path, name, target):
    write_c(*SAMPLES[name].build(hl, hl.Target(target)), tmp_path, hl.Target(target))
    command(*cross.clang_for(hl.Target(target), CLANG), *STRICT, "-c", "pipeline.c", cwd=tmp_path)


@pytest.mark.parametrize(
    ("name", "target"), in_turn([PLAIN, "arm-32-noos-no_neon", "riscv-64-linux-debug-profile"])
)
def test_portable_c_builds_with_tcc_and_as_cpp(tmp_path, name, target):
    write_c(*SAMPLES[name].build(hl, hl.Target(PLAIN)), tmp_path, hl.Target(target))
    command("tcc", "-Wall", "-Werror", "-c", "pipeline.c", cwd=tmp_path)
    for compiler in ("g++", CLANG):
        command(compiler, "-xc++", "-std=c++11", *STRICT[1:], "-fsyntax-only", "pipeline.c", cwd=tmp_path)


@pytest.mark.parametrize("standard", ["-std=c99", "-std=gnu11"])
def test_gcc_fuses_no_strict_products_of_complex_numbers(tmp_path, standard):
    (c, x), f, target = hl.vars("c x"), hl.Func("f"), hl.Target(f"{PLAIN}-strict_float")
    a, b = (hl.ImageParam(hl.Float(32), 2, name) for name in "ab")
    f[c, x] = hl.mux(c, [a[0, x] * b[0, x] - a[1, x] * b[1, x], a[0, x] * b[1, x] + a[1, x] * b[0, x]])
    for buffer in (a, b, f.bound(c, 0, 2).unroll(c).output_buffer()):
        buffer.dim(1).set_stride(2)
    write_c(f, [a, b], tmp_path, target)
    assembly = command("gcc", standard, "-O3", "-march=haswell", "-S", "pipeline.c", "-o-", cwd=tmp_path)
    assert "vmul" in assembly and "vfm" not in assembly
