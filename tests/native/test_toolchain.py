"""Finding the C compiler, and what is said when it does not work."""

import shutil

import numpy as np
import pytest

import transpiler as hl
from tests.support import CLANG, COMPILERS, GCC
from transpiler.native.toolchain import find_compiler


def run(value=None):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + 10 * y if value is None else value(x)
    f.vectorize(x, 8).parallel(y)
    return np.asarray(f.realize([11, 3]))


EXPECTED = np.arange(11) + 10 * np.arange(3)[:, None]


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_cc_chooses_the_compiler(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    is_clang = hl.ExternFunction("int f(int x) {\n#ifdef __clang__\nreturn 1;\n#endif\nreturn 0; }", "f")
    np.testing.assert_array_equal(run(), EXPECTED)
    assert run(is_clang)[0, 0] == (compiler == CLANG)


def test_cc_may_carry_options(monkeypatch):
    answer = hl.ExternFunction("int answer(int x) { return ANSWER; }")
    for value in (41, 42):
        monkeypatch.setenv("CC", f"{GCC} -DANSWER={value}")
        assert run(answer)[0, 0] == value


def test_a_compiler_without_openmp_whose_path_has_a_space(tmp_path, monkeypatch):
    text = f'case "$*" in *-fopenmp*) exit 1;; esac\nexec {GCC} "$@"'
    monkeypatch.setenv("CC", script(tmp_path / "my cc", text))
    np.testing.assert_array_equal(run(), EXPECTED)


def test_clang_is_found_where_there_is_no_gcc(tmp_path, monkeypatch):
    (tmp_path / CLANG).symlink_to(shutil.which(CLANG))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler().command == (str(tmp_path / CLANG),)


def test_no_compiler_at_all(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(hl.HalideError, match=r"No C compiler.*\nFix: install gcc or clang") as error:
        run()
    assert error.value.location.file == __file__


@pytest.mark.parametrize("setting", ["no-such-compiler", "'unbalanced"])
def test_cc_names_no_program(monkeypatch, setting):
    monkeypatch.setenv("CC", setting)
    with pytest.raises(hl.HalideError, match=f"CC is set to .*{setting}"):
        run()


@pytest.mark.parametrize(
    ("text", "message"), [("echo out of order >&2; exit 1", "out of order"), ("exit 0", "it wrote nothing")]
)
def test_a_broken_compiler(tmp_path, monkeypatch, text, message):
    monkeypatch.setenv("CC", script(tmp_path / "cc", text))
    with pytest.raises(hl.HalideError, match=f"does not work: {message}"):
        run()


def test_a_compiler_that_is_not_a_program(tmp_path, monkeypatch):
    (tmp_path / "cc").touch(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    with pytest.raises(hl.HalideError, match="could not be run"):
        run()


def test_the_compilers_complaint_is_passed_on():
    with pytest.raises(hl.HalideError, match=r"(?s)failed.*undeclared_name"):
        run(hl.ExternFunction("int bad(int x) { return undeclared_name; }"))


def test_a_function_that_is_nowhere():
    with pytest.raises(hl.HalideError, match=r"could not be loaded.*defined_nowhere"):
        run(hl.ExternFunction("int defined_nowhere(int x);"))


def test_another_systems_target_is_refused():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    with pytest.raises(hl.HalideError, match="cannot run code for x86-64-windows"):
        f.realize([1], hl.Target("x86-64-windows"))
