"""The command line, and the build systems that run it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import transpiler as hl
from tests.support import GCC, SSE41, STRICT, command
from transpiler import cli

ROOT = Path(__file__).parents[2]
FIRMWARE = ROOT / "samples" / "firmware"
SCRIPT = """\
import transpiler as hl
from helper import BIAS  # déjà vu

x, y = hl.vars("x y")

@hl.generator(name="scale")
class Scale:
    shift = hl.GeneratorParam(0)
    image = hl.InputBuffer(hl.UInt(8), 2)
    gain = hl.InputScalar(hl.UInt(8))
    scaled = hl.OutputBuffer(hl.Int(16), 2)

    def generate(g):
        g.scaled[x, y] = (hl.i16(g.image[x + 1, y]) * g.gain >> g.shift) + BIAS
        g.scaled.vectorize(x, 16).parallel(y)

if __name__ == "__main__":
    hl.main()
"""
EVERY_KIND = "c_source,h,o,static_library,assembly,bitcode,llvm_assembly,stmt,stmt_html,python_extension"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def script(tmp_path):
    """As an editor on Windows saves it."""
    folder = tmp_path / "my générateurs"
    folder.mkdir()
    (folder / "helper.py").write_text("BIAS = 3\n")
    (folder / "gen.py").write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    return folder / "gen.py"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_both_spellings_write_the_same_files(tmp_path, script):
    words = ["-g", "scale", "-f", "scale_down", "-n", "file", "-e", EVERY_KIND, f"target={SSE41}", "shift=2"]
    command(sys.executable, script, *words, "-o", tmp_path / "a")
    command(sys.executable, "-m", "transpiler", "generate", script, "-o", tmp_path / "b b", *words)
    files = contents(tmp_path / "a")
    assert files == contents(tmp_path / "b b")
    endings = ["a", "bc", "c", "h", "ll", "o", "py.cpp", "s", "stmt", "stmt.html"]
    assert sorted(files) == [f"file.{ending}" for ending in endings]
    assert files["file.bc"].startswith(b"BC\xc0\xde") and files["file.a"].startswith(b"!<arch>")
    assert b"@scale_down(" in files["file.ll"] and b"pmullw" in files["file.s"]
    assert b"int scale_down(" in files["file.h"] and b">> 2" in files["file.c"]
    assert str(tmp_path).encode() not in b"".join(files.values())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "No target was given"),
        ("target=x86-64-linus", "did you mean 'linux'"),
        ("target=host -g scail", "no generator named scail"),
        ("target=host -e h,pdf", "no output named pdf"),
        ("target=host shift=big", "not a whole number"),
        ("target=host shift", "not a setting"),
        ("target=host -f int", "cannot be the name of a C function"),
        ("target=x86-64-linux,arm-64-linux", "cannot share a file"),
        ("target=host -e c_source,h -n missing/f", "No such file"),
    ],
)
def test_bad_commands_write_nothing(tmp_path, script, monkeypatch, words, message):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr("transpiler.generators.registry._entries", {})
    (tmp_path / "out").mkdir()
    with pytest.raises(SystemExit, match=message) as ending:
        cli.main(["generate", str(script), "-o", str(tmp_path / "out"), *words.split()])
    assert str(ending.value).startswith("error: ") and "test_command.py" not in str(ending.value)
    assert contents(tmp_path / "out") == {}


def test_a_missing_compiler_is_named_and_c_needs_none(tmp_path, script):
    def generate(outputs):
        words = [sys.executable, script, "-e", outputs, "-o", tmp_path / "out", "target=hexagon-32-qurt-hvx"]
        return subprocess.run(words, env=os.environ | {"PATH": ""}, capture_output=True, text=True)

    failed = generate("h,o")
    assert (
        failed.returncode == 1 and "hexagon-clang" in failed.stderr and "apt install clang" in failed.stderr
    )
    assert "Traceback" not in failed.stderr and not (tmp_path / "out").exists()
    assert generate("c_source,h,stmt_html").returncode == 0
    assert "No assembly" in (tmp_path / "out" / "scale.stmt.html").read_text()


def test_the_python_extension(tmp_path, script):
    command(sys.executable, script, "-e", "c_source,python_extension", "-o", tmp_path, f"target={SSE41}")
    include = f"-I{sysconfig.get_path('include')}"
    command(GCC, "-Wall", "-Wextra", "-Werror", include, "-xc", "-fsyntax-only", "scale.py.cpp", cwd=tmp_path)
    command(
        "g++", "-shared", "-fPIC", include, "scale.py.cpp", "-xc", "scale.c", "-o", "scale.so", cwd=tmp_path
    )
    program = """
import numpy as np, pytest, scale
image, out = np.arange(60, dtype=np.uint8).reshape(2, 30), np.zeros((2, 29), np.int16)
scale.scale(image, gain=200, scaled=out)
assert (out == image[:, 1:].astype(int) * 200 + 3).all()
pytest.raises(RuntimeError, scale.scale, image[:, :9], 1, out).match("needs input image over")
pytest.raises(ValueError, scale.scale, image.astype(np.int8), 1, out).match("image has the wrong type")
pytest.raises(ValueError, scale.scale, image[0], 1, out).match("2 dimensions")
pytest.raises(OverflowError, scale.scale, image, 256, out).match("gain")
pytest.raises(TypeError, scale.scale, image, 1)
out.flags.writeable = False
pytest.raises(ValueError, scale.scale, image, 1, out)
"""
    command(sys.executable, "-c", program, cwd=tmp_path)


def firmware_checksum(rounds):
    """What samples/firmware/main.c should print, by the JIT."""
    from samples.firmware.mean import Mean

    y, x = np.mgrid[:120, :161]
    with hl.GeneratorContext(hl.get_host_target()):
        smooth = Mean.call(
            (x * x + 7 * x * y + (y >> 2)).astype(np.uint8), generator_params={"rounds": rounds}
        )
    checksum = 0
    for value in np.asarray(smooth.realize([161, 120])).ravel().tolist():
        checksum = (checksum * 31 + value) % 2**32
    return f"checksum {checksum:08x}"


def edit_the_generator(folder):
    path = folder / "mean.py"
    path.write_text(path.read_text().replace("(4 if self.rounds else 0)", "0"))


def test_the_firmware_runs_on_a_bare_cortex_m4_and_is_remade(tmp_path):
    folder = shutil.copytree(FIRMWARE, tmp_path / "firmware")
    make = ("make", "-s", "run", f"PYTHON={sys.executable}")
    printed = command(*make, cwd=folder)
    assert "status 0" in printed and firmware_checksum(True) in printed
    text, data, zeroed = map(int, re.search(r"(\d+)\s+(\d+)\s+(\d+)\s", printed).groups())
    assert text <= 2048 and data == zeroed == 0
    assert len((folder / "build" / "mean.c").read_text().splitlines()) <= 200
    command(
        "arm-none-eabi-gcc", *STRICT, "-Wmissing-prototypes", "-fsyntax-only", folder / "build" / "mean.c"
    )
    edit_the_generator(folder)
    assert firmware_checksum(False) in command(*make, cwd=folder)


def test_cmake_regenerates_when_the_generator_or_its_imports_change(tmp_path):
    folder = shutil.copytree(FIRMWARE, tmp_path / "with space")
    (folder / "helper.py").write_text("")
    (folder / "mean.py").write_text("import helper\n" + (folder / "mean.py").read_text())
    command("cmake", "-B", "build", f"-DPython3_EXECUTABLE={sys.executable}", cwd=folder)

    def regenerates():
        return "Generating mean" in command("cmake", "--build", "build", cwd=folder)

    assert regenerates() and firmware_checksum(True) in command(folder / "build" / "smooth")
    assert not regenerates()
    (folder / "helper.py").write_text("# edited\n")
    assert regenerates()
    edit_the_generator(folder)
    assert regenerates() and firmware_checksum(False) in command(folder / "build" / "smooth")
