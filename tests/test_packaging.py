"""The wheel works away from the checkout."""

import shutil
import sys
from pathlib import Path

from tests.support import command

CHECKOUT = Path(__file__).parents[1]
PROGRAM = """
import sys
sys.path.insert(0, "site")
import numpy as np, transpiler as hl
from transpiler.emit.runtime import DIRECTORY

x, f = hl.Var("x"), hl.Func("f")
f[x] = hl.Buffer(np.arange(40, dtype=np.uint8))[x] * 2
f.vectorize(x, 16).compile_to_c("f.c", [], "f", hl.Target("x86-64-linux-sse41"))
print(hl.__file__, DIRECTORY, np.asarray(f.realize([40])).sum(), sep="\\n")
"""


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


def test_an_installed_wheel(tmp_path):
    # A copy is built, since building leaves files behind and reuses stale ones.
    source, package = tmp_path / "source", tmp_path / "site" / "transpiler"
    for folder in ("transpiler", "runtime_c"):
        shutil.copytree(CHECKOUT / folder, source / folder)
    for path in (CHECKOUT / "setup.cfg", CHECKOUT / "pyproject.toml", CHECKOUT / "README.md"):
        shutil.copy(path, source)
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    command(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, source)
    command(*pip, "install", "--no-deps", "--no-index", "--target", package.parent, *tmp_path.glob("*.whl"))

    runtime = {"runtime_c" / path for path in files_in(source / "runtime_c")}
    assert files_in(package) == files_in(source / "transpiler") | runtime
    printed = command(sys.executable, "-c", PROGRAM, cwd=tmp_path).splitlines()
    assert [tmp_path / path for path in printed[:2]] == [package / "__init__.py", package / "runtime_c"]
    assert printed[2] == "1560"
    assert "_mm_" in (tmp_path / "f.c").read_text()


def test_the_program_in_the_readme_runs(run_python, tmp_path):
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    program = readme.split("```python\n")[1].split("```")[0]
    check = """
windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1, "edge"), (3, 3))
print(np.array_equal(blurred, windows.sum((2, 3)) // 9))
"""
    assert run_python(f"import os; os.chdir({str(tmp_path)!r})\n{program}{check}") == "True"
    assert "_mm256_" in (tmp_path / "blur.c").read_text()
