"""What the emitted C says, whatever the names, and how its files are written."""

import os
import re

import numpy as np
import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.support import AVX2, CLANG, GCC, PLAIN, SSE41, STRICT, command
from transpiler.emit.text import comment
from transpiler.emit.wrapping import WIDTH, wrapped

from .driving import build_sanitized, run_program, write_c


def source_of(name, target, folder):
    return write_c(*SAMPLES[name].build(hl, hl.Target(target)), folder, hl.Target(target))


@pytest.mark.parametrize(
    ("name", "target", "intrinsic"),
    [
        ("dilation", SSE41, "_mm_max_epu8"),
        ("dilation", AVX2, "_mm256_max_epu8"),
        ("blur", SSE41, "_mm_add_epi16"),
        ("blur", AVX2, "_mm256_add_epi16"),
        ("matmul", AVX2, "_mm256_fmadd_ps"),
    ],
)
def test_vectors_become_intrinsics(tmp_path, name, target, intrinsic):
    source = source_of(name, target, tmp_path)
    assert intrinsic in source
    assert target == AVX2 or "_mm256" not in source


@pytest.mark.parametrize("target", [PLAIN, "riscv-64-linux"])
def test_no_intrinsics_without_simd(tmp_path, target):
    assert not re.search(r"_mm|__m\d|intrin|TP_TARGET", source_of("blur", target, tmp_path))


def test_it_reads_as_the_program_does(tmp_path):
    source = source_of("blur", AVX2, tmp_path)
    comments = " ".join(re.findall(r"/\*.*?\*/", source, re.DOTALL))
    assert "#pragma omp parallel" in source
    assert {"image", "row_sum", "blurred", "strip", "x", "y"} <= set(
        re.findall(r"\w+", source.replace(comments, ""))
    )
    assert "row_sum" in comments and "blurred" in comments
    assert '#include "' not in source


def test_only_the_runtime_that_is_used(tmp_path):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    source = write_c(f, [], tmp_path, hl.Target(PLAIN))
    assert not re.search(r"pragma omp|malloc|tp_print|tp_memo|tp_fold_angle", source)


HOSTILE = [
    ["*/ int oops; /*", "%s%n%d", '"\\', "a\nb", "??/"],
    ["int", "for", "class", "restrict", "main"],
    ["NULL", "errno", "EOF", "INT32_MAX", "linux"],
    ["größe", "画像", "😀", "9lives", "\udc80"],
    ["same", "same", "same", "same", "same"],
    ["size", "status", "scratch", "threads", "memory"],
    ["pipeline", "pipeline_run", "pipeline_scratch_size", "pipeline_with_scratch", "pipeline_scratch_size"],
    ["tp", "tp", "halide_buffer_t", "tp_error", "tp"],
    ["sqrtf", "free", "uint8_t", "__m128i", "exp"],
    ["A", "A", "omp_get_thread_num", "__", "y1"],
    ["x" * 300, "x" * 301, "{0}", "$@", "abs"],
]


@pytest.mark.parametrize("names", HOSTILE, ids=lambda names: ascii(names[0][:20]))
def test_any_name_stays_text(tmp_path, names):
    first, second, third, fourth, fifth = names
    x, y = hl.Var(third), hl.Var(fourth + "2" * (third == fourth))
    image, table = hl.ImageParam(hl.Float(32), 2, first), hl.Buffer(np.float32([5, 7]), fifth)
    gain, bias = hl.Param(hl.Float(32), second), hl.Param(hl.Float(32), third)
    inner, output = hl.Func(fourth), hl.Func(second)
    inner[x, y] = hl.sqrt(image[x, y]) * gain
    output[x, y] = inner[x, y] + inner[x + 1, y] + bias + table[y % 2]
    inner.compute_root().parallel(y)
    output.parallel(y)
    arguments = [image, gain, bias]
    values = [np.full((2, 4), 9, np.float32), 2.0, 100.0, np.zeros((2, 3), np.float32)]

    assert write_c(output, arguments, tmp_path, hl.Target(PLAIN)).isascii()
    program = build_sanitized(tmp_path, values, GCC, "-fopenmp")
    assert run_program(program, [values])[0].tolist() == [[117] * 3, [119] * 3]
    command(CLANG, *STRICT, "-std=gnu11", "-fsyntax-only", tmp_path / "pipeline.c")
    command(CLANG, "-xc++", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "pipeline.h")
    with pytest.raises(AssertionError, match="pipeline returned -4") as error:
        run_program(program, [[values[0][:, :3].copy(), *values[1:]]])
    assert "Sanitizer" not in str(error.value)

    call = output.compile_to_callable(arguments)
    call(*values)
    assert values[-1].tolist() == [[117] * 3, [119] * 3]
    with pytest.raises(hl.HalideError, match=re.escape(f"input {first} over")):
        call(values[0][:, :3], *values[1:])


def test_hostile_text_is_printed_as_it_is(capsys):
    x, f, text = hl.Var("x"), hl.Func("f"), '%s %n */ "é" \\ ??/'
    f[x] = hl.print(x, text)
    f.realize([1])
    assert capsys.readouterr().out == f"0 {text}\n"


@pytest.mark.parametrize("name", ["exp", "int", "my blur", "NULL"])
def test_any_func_can_name_the_function(tmp_path, name):
    x, f = hl.Var("x"), hl.Func(name)
    f[x] = hl.sqrt(x)
    f.compile_to_c(tmp_path / "f.c", [], target=hl.Target(PLAIN))
    command(GCC, *STRICT, "-fsyntax-only", tmp_path / "f.c")


@pytest.mark.parametrize("name", ["int", "a b", "1st", "f(); g", "printf", "é", "f\n", 3])
def test_a_function_name_that_c_cannot_have(tmp_path, name):
    with pytest.raises(hl.HalideError, match="cannot be the name of a C function"):
        identity().compile_to_c(tmp_path / "f.c", [], name)


@pytest.mark.parametrize("text", ["*/", "/*/", "a ??/\nb", "**//", "\x00é"])
def test_a_comment_ends_only_at_its_end(text):
    inside = comment(text).removeprefix("/* ").removesuffix(" */")
    assert inside.isascii() and inside.isprintable() and not re.search(r"\*/|/\*|\?\?", inside)


def test_wrapping_changes_only_the_spacing():
    line = "total = " + " + ".join(f'f(a[{i} + 1], "x, y + z")' for i in range(30)) + ";"
    lines = list(wrapped(line, "    "))
    assert " ".join(part.strip() for part in lines) == line
    assert all(len(part) <= WIDTH and part.count('"') % 2 == 0 for part in lines)


def test_every_process_emits_the_same_c(tmp_path, run_python):
    program = """
        import os
        from samples.registry import SAMPLES
        padding = [object() for _ in range(int(os.environ["PYTHONHASHSEED"]) * 1001)]
        target = hl.Target("x86-64-linux-avx2-fma")
        for name in ("blur", "convolution", "resize_up", "harris", "equalize", "bilateral_grid", "camera"):
            output, arguments = SAMPLES[name].build(hl, target)
            output.compile_to_c(os.environ["FOLDER"] + f"/{name}.c", arguments, name, target)
    """
    for seed in "12":
        (tmp_path / seed).mkdir()
        run_python(program, PYTHONHASHSEED=seed, FOLDER=tmp_path / seed)
    for path in (tmp_path / "1").iterdir():
        assert path.read_text() == (tmp_path / "2" / path.name).read_text()


def identity(name="f"):
    x, f = hl.Var("x"), hl.Func(name)
    f[x] = x
    return f


def test_lowered_statements(tmp_path):
    output, arguments = SAMPLES["blur"].build(hl, hl.Target(PLAIN))
    output.compile_to_lowered_stmt(tmp_path / "blur.stmt", arguments, target=hl.Target(PLAIN))
    text = (tmp_path / "blur.stmt").read_text()
    assert "def blurred(image_buffer, blurred_buffer):" in text
    assert re.search(r"for y in \[.*\]:", text) and re.search(r"row_sum\w*\[.*\] = ", text)

    identity("<script>").compile_to_lowered_stmt(tmp_path / "f.html", [], hl.StmtOutputFormat.HTML)
    page = (tmp_path / "f.html").read_text()
    assert page.startswith("<!DOCTYPE html>") and "&lt;script&gt;" in page and page.count("<script>") == 1


@pytest.mark.parametrize(
    ("name", "message"), [("missing/f.c", "No such file"), (".", "Is a directory"), ("a\0b", "null")]
)
def test_a_file_that_cannot_be_written(tmp_path, name, message):
    with pytest.raises(hl.HalideError, match=f"Cannot write .*{message}") as error:
        identity().compile_to_c(tmp_path / name, [])
    assert error.value.location.file == __file__
    assert not os.listdir(tmp_path)


def test_arguments_in_the_wrong_order():
    with pytest.raises(hl.HalideError, match="must be a list"):
        identity().compile_to_c([], "f.c")
    with pytest.raises(hl.HalideError, match="Expected a file name"):
        identity().compile_to_c(None, [])


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path, f = tmp_path / "f.c", hl.Func("f")
    path.write_text("old")
    f[hl.Var("x")] = hl.Param(hl.Int(32), "unlisted")
    with pytest.raises(hl.HalideError, match="unlisted"):
        f.compile_to_c(path, [])
    with path.open() as reader:
        identity().compile_to_c(path, [])
        assert reader.read() == "old"
    assert "int f(" in path.read_text()
    assert os.listdir(tmp_path) == ["f.c"]


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_the_complement_of_a_test_draws_no_warning(tmp_path, compiler):
    flags, x, f = hl.ImageParam(hl.Bool(), 1, "flags"), hl.Var("x"), hl.Func("f")
    tests = (flags[x], flags[x] & flags[x + 1])
    f[x] = [~cast(test) for cast in (hl.u8, hl.i16, hl.u32, hl.u64) for test in tests]
    f.compile_to_c(tmp_path / "f.c", [flags], "f", hl.Target(PLAIN))
    command(compiler, *STRICT, "-fsyntax-only", "f.c", cwd=tmp_path)
    flags.set(hl.Buffer(np.array([False, True, True])))
    for values in map(np.asarray, f.realize([2], hl.Target(PLAIN))):
        np.testing.assert_array_equal(values, ~np.array([0, 1], values.dtype))


@pytest.mark.parametrize("cast", [hl.u8, hl.u16])
def test_a_compared_complement_draws_no_warning(tmp_path, cast):
    image, x, f = hl.ImageParam(cast(0).type(), 1, "image"), hl.Var("x"), hl.Func("f")
    a, b, ones = image[x], image[x + 1], cast(0).type().max()
    complements = (~a, ~(a / b), ~(a + b), ~cast(x), ones - a, a ^ ones, ones - (a + b), (a + b) ^ ones)
    f[x] = [test for value in complements for test in (hl.u32(value) > 1, value == b, value < b)]
    f.compile_to_c(tmp_path / "f.c", [image], "f", hl.Target(PLAIN))
    command(GCC, *STRICT, "-fsyntax-only", "f.c", cwd=tmp_path)
    image.set(hl.Buffer(values := np.array([-1, -2, 1, 0]).astype(f"u{image.type().bytes()}")))
    np.testing.assert_array_equal(f.realize([3], hl.Target(PLAIN))[1], ~values[:3] == values[1:])


def test_a_float_never_equals_a_double_that_it_cannot_hold(tmp_path):
    image, x, f = hl.ImageParam(hl.Float(32), 1, "image"), hl.Var("x"), hl.Func("f")
    constants, values = (0.1, 0.5, 1e300, np.inf), np.array([0.1, 0.5, np.inf, np.nan], np.float32)
    f[x] = [hl.f64(image[x]) != hl.f64(constant) for constant in constants]
    f.compile_to_c(tmp_path / "f.c", [image], "f", hl.Target(PLAIN))
    command(CLANG, *STRICT, "-fsyntax-only", "f.c", cwd=tmp_path)
    image.set(hl.Buffer(values))
    for constant, actual in zip(constants, f.realize([4]), strict=True):
        np.testing.assert_array_equal(actual, values.astype(np.float64) != constant)
