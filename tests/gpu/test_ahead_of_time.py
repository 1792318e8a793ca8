"""Emitted C in a program of its own."""

import os
import subprocess
import sys
import sysconfig

import pytest

import transpiler as hl
from tests.oracle import halide_headers
from tests.support import STRICT, command
from transpiler import cli

from .pipelines import blur, blurred_by_numpy, numbers, with_nvcc, x, xi, xo, y, yi, yo

Output = hl.OutputFileType
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "blur.h"
#include "invert.h"
#include "on_host.h"

static int32_t pixels[3][13 * 21];
static char kernels[2][1 << 20];

int main(int count, char **paths) {
    halide_dimension_t dims[] = {{0, 21, 1, 0}, {0, 13, 21, 0}};
    halide_buffer_t b[4] = {{0, NULL, NULL, 0, {halide_type_int, 32, 1}, 2, dims, NULL}};
    for (int i = 0; i < 3; i++) b[i + 1] = b[0], b[i + 1].host = (uint8_t *)pixels[i];
    for (int i = 0; i < 13 * 21; i++) pixels[0][i] = i * 7 % 101;
    for (int i = 1; i < count; i++) if (!fread(kernels[i - 1], 1, 1 << 20, fopen(paths[i], "rb"))) return 9;
    USE_KERNELS;
    if (halide_device_malloc(NULL, &b[0], GPU())) return 1; /* It has no host at all. */
    if (blur(&b[1], &b[0]) || invert(&b[0], &b[2]) || b[2].flags != 2) return 2;
    if (on_host(&b[2], &b[3]) != halide_error_code_device_dirty_with_no_device_support) return 3;
    if (halide_device_sync(NULL, &b[2]) || halide_copy_to_host(NULL, &b[2])) return 4;
    if (on_host(&b[2], &b[1]) || invert(&b[1], &b[3]) || halide_copy_to_host(NULL, &b[3])) return 5;
    for (int i = 0; i < 4; i++) halide_device_free(NULL, &b[i]);
    halide_device_release(NULL, GPU());
    for (int i = 0; i < 13 * 21; i++) printf("%d ", pixels[2][i]);
    return 0;
}
"""
GENERATOR = """
import transpiler as hl

@hl.generator(name="twice")
class Twice:
    image = hl.InputBuffer(hl.Float(32), 2)
    result = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        self.result[hl._] = self.image[hl._] * 2
"""


def write_pipelines(folder, target, *outputs):
    image, rows, blurred = blur()
    blurred.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)
    rows.compute_at(blurred, xo).gpu_threads(x, y)
    inverted, copied, table = hl.Func("inverted"), hl.Func("copied"), hl.Buffer(numbers(1, 21)[0] * 0 - 1)
    inverted[x, y], copied[x, y] = image[x, y] * table[hl.clamp(x, 0, 20)], image[x, y] + 1
    inverted.gpu_tile(x, y, xi, yi, 4, 4)
    for name, f in (("blur", blurred), ("invert", inverted), ("on_host", copied)):
        kinds = {Output.c_header: ".h", Output.c_source: ".c", Output.object: ".o"}
        kinds |= dict(outputs) if f is not copied else {}
        paths = {kind: folder / f"{name}{ending}" for kind, ending in kinds.items()}
        f.compile_to(paths, [image], name, target if f is not copied else hl.get_host_target())


@pytest.mark.parametrize(("compiler", "ending"), [("gcc", "c"), ("clang-19", "c"), ("gcc", "o")])
def test_pipelines_share_device_memory_in_a_program(compiler, ending, target, tmp_path):
    is_cuda = target.has_feature(hl.TargetFeature.CUDA)
    write_pipelines(tmp_path, target, (Output.device_code, ".cu"))
    images = ["blur.image", "invert.image"] * is_cuda
    for image in images:
        command("nvcc", "-arch=native", "-cubin", image.replace("image", "cu"), "-o", image, cwd=tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    use = "blur_use_device_code(kernels[0]), invert_use_device_code(kernels[1])" if is_cuda else ""
    macros = f"-DUSE_KERNELS={use}", f"-DGPU=halide_{'cuda' if is_cuda else 'opencl'}_device_interface"
    parts = (f"{name}.{ending}" for name in ("blur", "invert", "on_host"))
    command(compiler, *STRICT, *macros, "main.c", *parts, "-o", "main", "-ldl", "-lpthread", cwd=tmp_path)
    done = subprocess.run([tmp_path / "main", *images], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [*map(int, done.stdout.split())] == (blurred_by_numpy(numbers()) - 1).ravel().tolist()


def test_halides_own_buffer_class_takes_care_of_a_result(tmp_path):
    include = halide_headers()
    write_pipelines(tmp_path, hl.Target("host-opencl"))
    (tmp_path / "main.cpp").write_text(r"""
        #include <cstdio>
        #include "HalideBuffer.h"
        #include "blur.h"
        int main() {
            Halide::Runtime::Buffer<int> in(21, 13), out(21, 13);
            in.fill(2);
            if (blur(in, out) || !out.device_dirty()) return 1;
            in.fill(3);
            auto part = out.cropped(0, 5, 4);
            if (blur(in, part) || part.device_sync() || out.copy_to_host()) return 2;
            printf("%d %d", out(4, 6), out(5, 6));
        }
    """)
    command("g++", "-std=c++17", "-I", include, "main.cpp", "-x", "c++", "blur.c", "-o", "main", cwd=tmp_path)
    assert subprocess.run([tmp_path / "main"], capture_output=True, text=True).stdout == "18 27"


def test_a_python_extension_brings_its_result_back(tmp_path):
    write_pipelines(tmp_path, hl.Target("host-opencl"), (Output.python_extension, ".py.cpp"))
    include = sysconfig.get_paths()["include"]
    command("g++", "-shared", "-fPIC", "-I", include, "blur.py.cpp", "blur.o", "-o", "blur.so", cwd=tmp_path)
    program = "import blur, numpy as np; a = np.ones((5, 7), 'i4'); blur.blur(a, b := a * 0); print(b.sum())"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "315\n", done.stderr


@pytest.mark.parametrize("major", [9, 77], ids=["known GPU", "future GPU"])
def test_nvrtc_compiles_the_kernels(major, run_python, mock_environment):
    """The real one does. The mock takes its image, and runs nothing."""
    program = """
        from samples import unscheduled
        from samples.registry import SAMPLES
        target = hl.Target("host-cuda")
        for name in ("blur", "curves", "equalize", "schedule_tour", "argmax"):
            output, arguments = unscheduled.build(sample := SAMPLES[name], hl, target, 1920, 1080)
            output.auto_schedule(target)
            output.compile_to_callable(arguments, target)(*sample.inputs(33, 9), sample.new_output(33, 9))
        print("libnvrtc.so.13" in open("/proc/self/maps").read())
    """
    assert (
        run_python(program, MOCK_CUDA_REAL_IMAGES=major, **mock_environment | {"PATH": os.environ["PATH"]})
        == "True"
    )


@pytest.mark.parametrize("target", ["arm-64-android-opencl", "arm-32-android-opencl", "arm-64-osx-opencl"])
def test_an_object_is_built_for_another_system(target, tmp_path):
    write_pipelines(tmp_path, hl.Target(target))
    assert "dlopen" in command("llvm-nm-19", tmp_path / "blur.o")


def test_a_generator_is_scheduled_for_a_gpu_on_the_command_line(tmp_path):
    (tmp_path / "gen.py").write_text(GENERATOR)
    words = "generate gen.py -g twice -e c_source,h,device_code -o . target=host-cuda autoscheduler=auto"
    cli.main([str(tmp_path / w) if w in ("gen.py", ".") else w for w in words.split()])
    assert with_nvcc((tmp_path / "twice.cu").read_text(), tmp_path)
