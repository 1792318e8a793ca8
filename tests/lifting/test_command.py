import subprocess
import sys

import pytest

from .fuzz import translated

KERNEL = """\
#include <stdint.h>
#include "gain.h"

/* Before. */
void scale(uint8_t *out, const uint8_t *in, int n) {
    for (int i = 0; i < n; i++) {
        out[i] = in[i] * GAIN >> SHIFT; // rounds down
    }
}

void negate(int16_t *p, int n) {
    while (n--) { *p = -*p; p++; }
}
/* After. */
"""
PLAIN = KERNEL.replace('#include "gain.h"', "#define GAIN 3\n#define SHIFT 2")


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "my kérnels"
    (folder / "include").mkdir(parents=True)
    (folder / "include" / "gain.h").write_text("#define GAIN 3\n")
    (folder / "kernel.c").write_text(KERNEL)

    def translate(*words):
        command = [
            sys.executable,
            "-m",
            "transpiler",
            "translate",
            "kernel.c",
            "-Iinclude",
            "-DSHIFT=2",
            *words,
        ]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    translate.folder = folder
    return translate


def test_translate_and_verify(run):
    done = run("-o", "fast.c", "--function", "scale", "--verify")
    assert done.stderr == "kernel.c:6:5: note: loops in scale are translated\n"
    assert done.stdout.startswith("scale: agrees in 24 trials") and "x as fast on 1 thread" in done.stdout
    text = (run.folder / "fast.c").read_text()
    assert KERNEL[KERNEL.index("void negate") :] in text
    assert "/* Before. */\nvoid scale(uint8_t *out, const uint8_t *in, int n) {" in text


def test_another_value_of_a_macro_takes_the_original_loops(run):
    assert run("-o", "fast.c").returncode == 0
    main = "int main(void) { uint8_t a[99], b[99] = {[50] = 8}; scale(a, b, 99); return a[50]; }"
    (run.folder / "main.c").write_text(f'#include "fast.c"\n{main}\n')
    for shift, expected in ((2, 6), (1, 12)):
        subprocess.run(["gcc", "-Iinclude", f"-DSHIFT={shift}", "main.c"], cwd=run.folder, check=True)
        assert subprocess.run(["./a.out"], cwd=run.folder).returncode == expected


@pytest.mark.parametrize("output", ["kernel.c", "./include/../kernel.c", "include/gain.h"])
def test_no_input_is_overwritten(run, output):
    before = (run.folder / output).read_text()
    done = run("-o", output)
    assert done.returncode and "is the input, or a header of it" in done.stderr
    assert (run.folder / output).read_text() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--function", "scal"], "no function named scal"), (["-DSHIFT=)"], "error:"), (["--target", "x"], "x")],
)
def test_failure_leaves_the_output_as_it_was(run, words, message):
    (run.folder / "fast.c").write_text("old")
    done = run("-o", "fast.c", *words)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr
    assert (run.folder / "fast.c").read_text() == "old"
    assert len([*run.folder.iterdir()]) == 3


@pytest.mark.parametrize(
    ("saved", "restored"),
    [
        (lambda t: t.replace("\n", "\r\n").encode(), lambda b: b.replace(b"\r\n", b"\n")),
        (lambda t: t.encode("utf-8-sig"), lambda b: b[3:]),
        (lambda t: t.replace("    ", "\t").encode(), lambda b: b.replace(b"\t", b"    ")),
        (
            lambda t: t.replace("down", "abwärts 下").encode(),
            lambda b: b.replace("abwärts 下".encode(), b"down"),
        ),
        (lambda t: t.replace("down", "é").encode("latin-1"), lambda b: b.replace(b"\xe9", b"down")),
    ],
    ids=["crlf", "bom", "tabs", "utf-8", "latin-1"],
)
def test_how_the_file_is_saved_changes_nothing_else(saved, restored):
    translation, text = translated(saved(PLAIN))
    assert len(translation.calls) == 2
    assert restored(translation.source.encoded(text)).decode() == translated(PLAIN)[1]


def test_bare_metal_needs_no_heap_or_threads():
    _, text = translated(PLAIN, "arm-32-noos")
    assert "vld1" in text and "omp" not in text and "malloc" not in text
