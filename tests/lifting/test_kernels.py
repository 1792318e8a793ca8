import re
import subprocess
from pathlib import Path

import pytest

from transpiler.lifting.verify import verify

from .fuzz import BATCH, compare, translated

KERNELS = Path(__file__).parents[2] / "samples" / "kernels"
INTEGER_FILES = ["pixels", "stencils", "reductions"]
EMULATED = ["arm-64-linux", "hexagon-32-noos-hvx-hvx_v66"]


def public_functions(text):
    return re.findall(r"^(?!static|typedef)\w[\w *]*?(\w+)\(", text, re.MULTILINE)


@pytest.mark.parametrize("file", [*INTEGER_FILES, "floats"])
def test_every_kernel_is_translated_and_agrees(file):
    text = (KERNELS / f"{file}.c").read_text()
    translation, new = translated(text)
    verdicts = [*verify(translation, new, 12, is_timed=False)]
    assert [verdict.function for verdict in verdicts] == public_functions(text)
    assert [str(v) for v in verdicts if v.difference or v.obstacle] == []


@pytest.mark.parametrize("target", EMULATED)
@pytest.mark.parametrize("file", INTEGER_FILES)
def test_integer_kernels_agree_under_emulation(file, target):
    text = (KERNELS / f"{file}.c").read_text()
    translation, new = translated(text, target)
    verdicts = [*verify(translation, new, 4, is_timed=False)]
    assert len(verdicts) >= len(public_functions(text)) - 3
    assert [str(v) for v in verdicts if v.difference or v.obstacle] == []
    assert ("Q6_" if "hvx" in target else "vld1q") in new


@pytest.mark.parametrize("target", ["x86-64-linux-sse41", "x86-64-linux-avx2-fma"])
def test_the_result_is_c99_without_warnings(target, tmp_path):
    for file in KERNELS.glob("*.c"):
        (tmp_path / file.name).write_text(translated(file.read_text(), target)[1])
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fopenmp", "-fsyntax-only"]
    for compiler in ("gcc", "clang-19"):
        done = subprocess.run([compiler, *flags, *tmp_path.glob("*.c")], capture_output=True, text=True)
        assert done.stderr == ""


def test_a_difference_is_noticed():
    text = "void f(short *a, const short *b, int n) { for (int i = 0; i < n; i++) a[i] = b[i] + 77; }"
    translation, new = translated(text)
    [verdict] = verify(translation, new.replace("(77)", "(78)"), is_timed=False)
    assert verdict.difference.startswith("in a,")


@pytest.mark.parametrize("first", [0, 40, 60])
def test_random_nests(first):
    problems, ran = compare(range(first, first + BATCH))
    assert problems == []
    assert ran > BATCH // 2


def test_a_skipped_iteration_reads_nothing_beyond_the_others():
    """Its index is a truncated half, whose bounds are loose by one."""
    assert compare([1486712]) == ([], 1)
