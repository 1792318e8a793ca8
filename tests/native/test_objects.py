"""Objects and libraries: who can link them, and what is in them."""

import re

import numpy as np
import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.oracle import with_halide
from tests.support import AVX2, CLANG, GCC, PLAIN, SSE41, STRICT, command, host_runs

CALLER = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include "blur.h"

enum { W = 700, H = 300 };
static uint8_t pixels[H][W], result[4][H][W];
static int complaints;
static void complain(void *user_context, const char *text) { complaints += !user_context && *text; }

static int run(int slot, int bits, bool by_argv) {
    halide_dimension_t shape[] = {{0, W, 1, 0}, {0, H, W, 0}};
    halide_buffer_t in = {0, NULL, pixels[0], 0, {halide_type_uint, bits, 1}, 2, shape, NULL};
    halide_buffer_t out = in;
    out.host = result[slot][0];
    void *arguments[] = {&in, &out};
    return by_argv ? blur_argv(arguments) : blur(&in, &out);
}

static void *run_often(void *slot) {
    for (int i = 0; i < 50; i++) if (run((int)(intptr_t)slot, 8, i % 2)) abort();
    return NULL;
}

int main(int count, char **words) {
    if (count > 1 && words[1]) return run(0, 8, false);
    for (int i = 0; i < W * H; i++) pixels[i / W][i % W] = (uint8_t)(i * 7 + i / 1000);
    halide_set_error_handler(complain);
    halide_set_num_threads(3);
    pthread_t threads[4];
    for (intptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, run_often, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    unsigned sum = 0;
    for (int i = 0; i < 4 * W * H; i++) sum = sum * 31 + result[i / (W * H)][i / W % H][i % W];
    const int status = run(0, 16, false);
    const struct halide_filter_metadata_t *about = blur_metadata();
    const struct halide_filter_argument_t last = about->arguments[about->num_arguments - 1];
    printf("%u %d %d %s %d %d %d %d\n", sum, status, complaints, about->name, about->version, last.kind,
        last.dimensions, last.type.bits);
}
"""


def disassembly(path):
    return command("llvm-objdump-19", "-d", "--no-show-raw-insn", path)


def write_blur(halide, prefix, target):
    output, arguments = SAMPLES["blur"].build(halide, halide.Target(target))
    output.compile_to_file(prefix, arguments, "blur", halide.Target(target))


@pytest.fixture(scope="module")
def halides_caller(tmp_path_factory):
    """An object of the caller, built against Halide's header, and what it prints with Halide's pipeline."""
    folder = tmp_path_factory.mktemp("halide")
    with_halide(write_blur, str(folder / "blur"), SSE41)
    (folder / "main.c").write_text(CALLER)
    command(GCC, "-O1", "-c", "main.c", cwd=folder)
    command(GCC, "main.o", "blur.o", "-lpthread", "-ldl", "-o", "main", cwd=folder)
    return folder / "main.o", command(folder / "main")


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_a_caller_built_for_halide_links_unchanged(tmp_path, monkeypatch, halides_caller, compiler):
    monkeypatch.setenv("CC", compiler)
    output, arguments = SAMPLES["blur"].build(hl, hl.Target(SSE41))
    output.compile_to_object(tmp_path / "blur.o", arguments, "blur", hl.Target(SSE41))
    other, inputs = SAMPLES["dilation"].build(hl, hl.Target(SSE41))
    other.compile_to_object(tmp_path / "other.o", inputs, "dilate", hl.Target(SSE41))
    command(GCC, "other.o", halides_caller[0], "blur.o", "-lpthread", "-o", "main", cwd=tmp_path)
    assert command(tmp_path / "main") == halides_caller[1]


def test_the_threads_of_an_object_do_not_race(tmp_path, monkeypatch, halides_caller):
    monkeypatch.setenv("TARGET_CC", CLANG)
    monkeypatch.setenv("TARGET_CFLAGS", "-fsanitize=thread -Wall -Wextra -Werror")
    output, arguments = SAMPLES["blur"].build(hl, hl.Target(SSE41))
    output.compile_to_object(tmp_path / "blur.o", arguments, "blur", hl.Target(SSE41))
    command(CLANG, "-fsanitize=thread", halides_caller[0], "blur.o", "-o", "main", cwd=tmp_path)
    assert command(tmp_path / "main") == halides_caller[1]


@pytest.mark.parametrize("form", ["library", "objects"])
def test_several_targets_pick_the_best_that_runs(tmp_path, halides_caller, form):
    targets = [hl.Target(name) for name in (SSE41, AVX2, PLAIN)]
    image, blur = SAMPLES["blur"].build(hl, targets[0])[::-1]
    blur.function.name = "blur"
    if form == "library":
        blur.compile_to_multitarget_static_library(tmp_path / "blur", image, targets)
    else:
        blur.compile_to_multitarget_object_files(tmp_path / "blur", image, targets, ["a", "b", "c"])
        names = ["blur-a.o", "blur-b.o", "blur-c.o", "blur_runtime.o", "blur_wrapper.o"]
        assert sorted(path.name for path in tmp_path.glob("*.o")) == names
    command(GCC, halides_caller[0], *sorted(tmp_path.glob("*.[ao]")), "-o", "main", cwd=tmp_path)
    assert command(tmp_path / "main") == halides_caller[1]
    if form == "library":
        for processor, wanted in (("qemu64", "2"), ("Nehalem", "0"), ("Haswell", "1")):
            log = tmp_path / f"{processor}.log"
            command("qemu-x86_64", "-cpu", processor, "-d", "in_asm", "-D", log, tmp_path / "main", "once")
            assert set(re.findall(r"IN: blur_variant(\d)_run", log.read_text())) == {wanted}


def test_an_sse41_build_has_the_expected_instructions_and_no_avx(tmp_path):
    x, f = hl.Var("x"), hl.Func("f")
    image, gain = hl.ImageParam(hl.UInt(8), 1, "image"), hl.Param(hl.Float(32), "gain")
    f[x] = hl.clamp(image[x], image[x + 1], image[x + 2]) * gain
    f.vectorize(x, 16).compile_to_object(tmp_path / "f.o", [image, gain], hl.Target(SSE41))
    listing = disassembly(tmp_path / "f.o")
    mnemonics = set(re.findall(r":\s+\t(\w+)", listing))
    assert {"pmaxub", "pminub", "mulps", "movdqu"} <= mnemonics
    assert not [name for name in mnemonics if name.startswith("v")] and "ymm" not in listing


@pytest.mark.parametrize(
    ("target", "form"),
    [
        ("x86-64-windows-avx2", "coff-x86-64"),
        ("x86-32-windows-sse41", "coff-i386"),
        ("x86-64-osx-sse41", "mach-o 64-bit x86-64"),
        ("arm-64-osx", "mach-o arm64"),
        ("arm-64-ios", "mach-o arm64"),
        ("arm-64-android-debug-profile", "elf64-littleaarch64"),
        ("arm-32-android", "elf32-littlearm"),
        ("arm-32-linux-no_neon", "elf32-littlearm"),
        ("arm-32-noos-no_neon", "elf32-littlearm"),
        ("riscv-32-noos", "elf32-littleriscv"),
        ("powerpc-64-linux", "elf64-powerpcle"),
        ("mips-32-linux", "elf32-mips"),
        ("hexagon-32-qurt-hvx", "elf32-hexagon"),
    ],
)
def test_a_library_for_another_system(tmp_path, monkeypatch, target, form):
    monkeypatch.setenv("TARGET_CFLAGS", "-Wall -Wextra -Werror")
    output, arguments = SAMPLES["unsharp_mask"].build(hl, hl.Target("arm-64-linux"))
    output.compile_to_static_library(tmp_path / "lib", arguments, "sharpen", hl.Target(target))
    library = tmp_path / ("lib.lib" if "windows" in target else "lib.a")
    assert f"file format {form}" in command("llvm-objdump-19", "-h", library)
    assert "sharpen_with_scratch in sharpen.o" in command("llvm-nm-19", "--print-armap", library)


def test_modules_join_into_one_file(tmp_path):
    x, modules = hl.Var("x"), []
    for name, target in (("first", AVX2), ("second", SSE41)):
        f = hl.Func(name)
        f[x] = hl.exp(hl.Buffer(np.float32([0] * 8), "table")[x]) * len(name)
        modules.append(f.vectorize(x, 4).compile_to_module([], name, hl.Target(target)))
    both = hl.link_modules("both", modules)
    both.compile(
        {hl.OutputFileType.c_source: tmp_path / "both.c", hl.OutputFileType.c_header: tmp_path / "both.h"}
    )
    assert len(both.buffers()) == 2 and bytes(np.asarray(both.compile_to_buffer())[:4]) == b"\x7fELF"
    main = """
    #include "both.h"
    int main(void) {
        float values[8];
        halide_dimension_t dim = {0, 8, 1, 0};
        halide_buffer_t out = {0, NULL, (uint8_t *)values, 0, {halide_type_float, 32, 1}, 1, &dim, NULL};
        return first(&out) || values[7] != 5 || second(&out) || values[0] != 6;
    }
    """
    (tmp_path / "main.c").write_text(main)
    command(GCC, *STRICT, "main.c", "both.c", "-lm", "-o", "main", cwd=tmp_path)
    assert not host_runs(AVX2) or command(tmp_path / "main") == ""
    with pytest.raises(hl.HalideError, match="two functions named first"):
        hl.link_modules("twice", modules[:1] * 2)


def test_the_page_says_which_instructions_a_stage_got(tmp_path):
    output, arguments = SAMPLES["dilation"].build(hl, hl.Target(SSE41))
    output.compile_to_lowered_stmt(tmp_path / "f.html", arguments, hl.StmtOutputFormat.HTML, hl.Target(SSE41))
    page = (tmp_path / "f.html").read_text()
    rows = re.findall(r'<button data-stage="(\d+)">.*?</button><td>(.*?)(?=<tr>|</table>)', page)
    assert len(rows) == 2 and all("pmaxub" in instructions for _, instructions in rows)
    panes = page.split("<pre>")[1:]
    assert len(panes) == 3 and all(f'data-stage="{number}"' in pane for pane in panes for number, _ in rows)
