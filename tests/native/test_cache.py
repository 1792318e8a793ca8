"""The disk cache: what it saves, what tells its entries apart, and what it survives."""

import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transpiler as hl
from tests.support import CLANG, GCC, PLAIN, SSE41
from transpiler.native import cache
from transpiler.native.toolchain import LIBRARY

PROGRAM = """
x, f = hl.Var("x"), hl.Func("f")
f[x] = x * x + 1
print(np.asarray(f.realize([4])).tolist())
"""
RESULT = "[1, 2, 5, 10]"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, for this process and its children."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "transpiler"


def libraries(folder):
    return sorted(folder.glob(f"*/{LIBRARY}"))


def scaled(factor=3, schedule=lambda f, x: None, target=None, name="f"):
    x, f = hl.Var("x"), hl.Func(name)
    f[x] = x * factor
    schedule(f, x)
    return np.asarray(f.realize([4], target=target)).tolist()


def test_a_warm_cache_needs_neither_the_passes_nor_the_c_compiler(folder, run_python):
    assert run_python(PROGRAM) == RESULT
    forbid = "import subprocess, sys\nsubprocess.Popen = sys.modules['transpiler.compiler'] = None\n"
    assert run_python(forbid + PROGRAM) == RESULT


def test_an_error_after_a_cache_hit_has_this_programs_names(folder):
    for name in ("first", "second"):
        x, f, image = hl.Var("x"), hl.Func("f"), hl.ImageParam(hl.Int(32), 1, name)
        f[x] = image[x + 1]
        with pytest.raises(hl.HalideError, match=rf"input {name} over \[1, 4\].*only \[0, 3\]"):
            f.compile_to_callable([image])(np.zeros(4, np.int32), np.zeros(4, np.int32))
    assert len(libraries(folder)) == 1


def test_all_that_affects_the_code_is_in_the_key(folder, monkeypatch):
    monkeypatch.setenv("CC", GCC)
    changes = [
        {},
        {"factor": 4},
        {"factor": 3.0},
        {"factor": np.float32(0.0)},
        {"factor": np.float32(-0.0)},
        {"schedule": lambda f, x: f.unroll(x, 2)},
        {"schedule": lambda f, x: f.unroll(x, 4)},
        {"schedule": lambda f, x: f.parallel(x)},
        {"target": hl.Target(PLAIN)},
        {"target": hl.Target(SSE41)},
    ]
    for count, change in enumerate(changes, 1):
        assert scaled(**change) == [i * change.get("factor", 3) for i in range(4)]
        assert len(libraries(folder)) == count, change
    assert scaled(name="another") == [0, 3, 6, 9]
    assert len(libraries(folder)) == len(changes)
    monkeypatch.setenv("CC", CLANG)
    assert scaled() == [0, 3, 6, 9]
    assert len(libraries(folder)) == len(changes) + 1


def test_values_and_sizes_recompile_nothing(folder, rng):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    image, gain = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "gain")
    f[x, y] = image[x, y] * gain
    for number, shape in enumerate([(5, 7), (1, 1), (3, 2), (9, 1), (0, 4), (40, 33)]):
        values = rng.integers(100, size=shape, dtype=np.int32)
        image.set(hl.Buffer(values))
        gain.set(number)
        np.testing.assert_array_equal(f.realize(shape[::-1]), values * number)
    assert len(libraries(folder)) == 1


def test_the_values_of_a_buffer_recompile_nothing(folder):
    for values in ([1, 2, 3], [7, 8, 9, 10]):
        x, f = hl.Var("x"), hl.Func("f")
        f[x] = hl.Buffer(np.int32(values))[x] + 1
        assert np.asarray(f.realize([3])).tolist() == [value + 1 for value in values[:3]]
    assert len(libraries(folder)) == 1


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


DAMAGE = {
    "flipped": (f"*/{LIBRARY}", flip_a_byte),
    "truncated": (f"*/{LIBRARY}", lambda path: os.truncate(path, 1000)),
    "missing": (f"*/{LIBRARY}", os.unlink),
    "no checksums": ("*/checksums.json", os.unlink),
    "other checksums": ("*/checksums.json", lambda path: path.write_text("[1]")),
    "all emptied": ("*/*", lambda path: os.truncate(path, 0)),
    "files for folders": ("*/checksums.json", lambda path: shutil.rmtree(path.parent) or path.parent.touch()),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_entry_is_rebuilt(folder, run_python, kind):
    run_python(PROGRAM)
    pattern, damage = DAMAGE[kind]
    for path in list(folder.glob(pattern)):
        damage(path)
    assert run_python(PROGRAM) == RESULT
    [library] = libraries(folder)
    assert cache.find(library.parent.name) == library.parent


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_a_damaged_precompiled_header_is_replaced(folder, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    vectorised = {"schedule": lambda f, x: f.vectorize(x, 4), "target": hl.Target(SSE41)}
    scaled(3, **vectorised)
    [header] = folder.glob("*/*.gch")
    with header.open("r+b") as file:
        file.write(bytes(4096))
    assert scaled(5, **vectorised) == [0, 5, 10, 15]
    scaled(6, **vectorised)
    assert header.read_bytes()[:4] != bytes(4)


def test_the_folder_may_vanish(folder):
    scaled(3)
    shutil.rmtree(folder)
    assert scaled(4) == [0, 4, 8, 12]


def test_processes_build_one_entry_together(folder, run_python):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_python, [PROGRAM] * 4)) == [RESULT] * 4
    assert len(libraries(folder)) == 1
    assert not list(folder.glob("building-*"))


def test_a_kill_in_mid_write_leaves_no_entry(folder, run_python):
    die = """
import os, signal
from transpiler.native.toolchain import LIBRARY, Compiler
def half_build(self, source, features, has_vectors, work):
    (work / LIBRARY).write_bytes(b"\\x7fELF")
    os.kill(os.getpid(), signal.SIGKILL)
Compiler.build_library = half_build
"""
    run_python(die + PROGRAM, status=-signal.SIGKILL)
    [leftover] = folder.glob("building-*")
    assert run_python(PROGRAM) == RESULT
    cache.prune(folder, keep=folder)
    assert leftover.exists(), "a recent one may still be in use"
    os.utime(leftover, (0, 0))
    cache.prune(folder, keep=folder)
    assert not leftover.exists()


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 35_000), ("MOST_ENTRIES", 3)])
def test_the_entries_unused_for_longest_make_way(folder, monkeypatch, limit, value):
    def fill(work):
        (work / "data").write_bytes(bytes(10_000))

    for age, key in enumerate("abcde"):
        os.utime(cache.obtain(key, fill), (age, age))
    cache.find("a")
    monkeypatch.setattr(cache, limit, value)
    os.utime(folder / "pruned", (0, 0))
    cache.obtain("f", fill)
    assert sorted(path.name for path in folder.iterdir() if path.is_dir()) == ["a", "e", "f"]


def test_it_is_private_whatever_the_umask(folder, run_python):
    run_python("import os\nos.umask(0)\n" + PROGRAM)
    folders = [folder, *(path for path in folder.iterdir() if path.is_dir())]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folders} == {0o700}


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    assert scaled() == [0, 3, 6, 9]
    assert not list(folder.iterdir())


def test_a_read_only_folder_is_not_used(folder, monkeypatch):
    folder.mkdir(mode=0o500, parents=True)
    monkeypatch.setattr(os, "access", lambda path, mode, **_: path != folder)  # Modes do not bind root.
    assert scaled() == [0, 3, 6, 9]
    assert not list(folder.iterdir())


def test_without_a_folder_a_temporary_one_serves_and_goes(tmp_path, run_python):
    (tmp_path / "file").touch()
    assert run_python(PROGRAM, XDG_CACHE_HOME=tmp_path / "file" / "cache", TMPDIR=tmp_path) == RESULT
    assert os.listdir(tmp_path) == ["file"]


def test_a_path_with_spaces_and_accents(tmp_path, monkeypatch):
    home = tmp_path / "Zoë's caché $HOME -x"
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    assert scaled(3, lambda f, x: f.vectorize(x, 4), hl.Target(SSE41)) == [0, 3, 6, 9]
    assert len(libraries(home / "transpiler")) == 1
    assert len(list(home.glob("*/*/*.gch"))) == 1, "a header that did not work is dropped"


def test_a_full_disk_is_reported(folder):
    def fill(work):
        with open("/dev/full", "wb", buffering=0) as full:
            full.write(b"x")

    with pytest.raises(hl.HalideError, match=r"cache.*No space left"):
        cache.obtain("key", fill)
    assert not list(folder.iterdir())


def test_importing_the_package_leaves_out_what_only_some_calls_need(run_python):
    loaded = set(run_python("import sys\nprint(*sys.modules)").split())
    assert not loaded & {"transpiler.compiler", "transpiler.simd", "PIL", "pycparser"}
