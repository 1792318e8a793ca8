"""The target features that change what a call does, and the hooks that they use."""

import re

import numpy as np
import pytest

import transpiler as hl
from tests.support import CLANG, GCC, PLAIN, STRICT, command

from .driving import SANITIZE, write_c

x, y = hl.vars("x y")
CALLER = r"""
#include <stdio.h>
#include <stdlib.h>
#include "pipeline.h"
{hooks}
int main(void) {{
    static int32_t source[400][401], result[400][400];
    halide_dimension_t wide[] = {{{{0, 401, 1, 0}}, {{0, 400, 401, 0}}}};
    halide_dimension_t own[] = {{{{0, 400, 1, 0}}, {{0, 400, 400, 0}}}};
    halide_buffer_t in = {{0, NULL, (uint8_t *)source, 0, {{halide_type_int, 32, 1}}, 2, wide, NULL}};
    halide_buffer_t out = in;
    out.host = (uint8_t *)result, out.dim = own;
    {body}
    return 0;
}}
"""


def two_stages(value=lambda total: total):
    image, gain = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "gain", 2)
    slow, total = hl.Func("slow 100%"), hl.Func("total")
    slow[x, y] = hl.i32(hl.sin(hl.f32(image[x, y] + x)) * 100) * gain
    total[x, y] = value(slow[x, y] + slow[x + 1, y])
    slow.compute_at(total.parallel(y), y)
    return total, [image, gain]


def run_caller(folder, hooks, body, *flags, compiler=GCC):
    (folder / "main.c").write_text(CALLER.format(hooks=hooks, body=body))
    command(compiler, *STRICT, *SANITIZE, *flags, "main.c", "pipeline.c", "-lm", "-o", "main", cwd=folder)
    return command(folder / "main")


def test_the_user_context_reaches_every_hook(tmp_path):
    source = "int peek(void *context) { return *(const char *)context; }"
    peek = hl.ExternFunction(source)
    pipeline = two_stages(lambda t: hl.print_when((x == 0) & (y == 0), peek(hl.user_context_value())) + t)
    write_c(*pipeline, tmp_path, hl.Target(f"{PLAIN}-user_context"))
    hooks = """
    void *halide_malloc(void *c, size_t size) { printf("%s malloc\\n", (char *)c); return malloc(size); }
    void halide_free(void *c, void *memory) { printf("%s free\\n", (char *)c); free(memory); }
    void halide_print(void *c, const char *text) { printf("%s print %s", (char *)c, text); }
    void halide_error(void *c, const char *text) { printf("%s error %s\\n", (char *)c, text); }
    """
    body = (
        'char a[] = "A", b[] = "B"; pipeline(a, &in, 1, &out); in.dimensions = 1; pipeline(b, &in, 1, &out);'
    )
    assert run_caller(tmp_path, hooks, body, "-fopenmp").splitlines() == [
        "A malloc",
        "A print 65",
        "A free",
        "B error Input image must be a buffer of int32 with 2 dimensions, "
        "but it has another number of dimensions.",
    ]


def test_no_asserts_leaves_only_the_check_of_the_scratch(tmp_path):
    source = write_c(*two_stages(), tmp_path, hl.Target(f"{PLAIN}-no_asserts"))
    assert set(re.findall(r"halide_error_code_(\w+) =", source)) <= {
        "success",
        "out_of_memory",
        "buffer_allocation_too_large",
    }
    body = "in.type.bits = 8;"
    body += 'printf("%d %d", pipeline(&in, 1, &out), pipeline_with_scratch(&in, 1, &out, 0, 0));'
    assert run_caller(tmp_path, "", body) == "0 -11"


def realized(feature, capsys):
    output, (image, _) = two_stages()
    image.set(np.zeros((400, 401), np.int32))
    result = output.realize([400, 400], hl.Target(f"host-{feature}"))
    np.testing.assert_array_equal(result, output.realize([400, 400]))
    return capsys.readouterr().out


def test_debug_logs_arguments_allocations_and_stages(capsys):
    log = realized("debug", capsys)
    for line in (
        "Entering total",
        "Input image: int32 over [0, 400] x [0, 399], strides 1 401",
        "Param gain: int32 2",
        "Storing slow 100% in",
        "Computing total over [0, 399] x [0, 399], and in its loops slow 100%",
        "Leaving total",
    ):
        assert line in log[log.index("Entering") :]


def test_debug_on_android_goes_to_logcat(tmp_path):
    write_c(*two_stages(), tmp_path, hl.Target("x86-64-android-debug"))
    hooks = "int __android_log_write(int p, const char *t, const char *s) {"
    hooks += 'return printf("%d %s %s", p, t, s); }'
    lines = run_caller(tmp_path, hooks, "pipeline(&in, 1, &out);").splitlines()
    assert "4 halide Entering pipeline" in lines and all(line.startswith("4 halide ") for line in lines)


def test_profile_in_the_jit(capsys):
    report = realized("profile", capsys)
    rows = re.findall(r"  (.*): ([\d.]+) ms \((\d+)%\), peak (\d+) bytes", report)
    assert [row[0] for row in rows] == ["slow 100%", "total"] and report.count("bytes of scratch") == 1
    assert 98 <= sum(int(row[2]) for row in rows) <= 100 and float(rows[0][1]) > 0
    assert int(rows[0][3]) >= 401 * 4 and int(rows[1][3]) == 0


def test_profile_on_bare_metal_reads_the_users_clock(tmp_path):
    write_c(*two_stages(), tmp_path, hl.Target("arm-32-noos-no_neon-profile"))
    hooks = """
    int64_t halide_current_time_ns(void *c) { static int64_t now; (void)c; return now += 1000; }
    void halide_print(void *c, const char *text) { (void)c; fputs(text, stdout); }
    """
    body = "static char s[PIPELINE_SCRATCH_SIZE_FOR(400)]; pipeline_with_scratch(&in, 1, &out, s, sizeof s);"
    assert run_caller(tmp_path, hooks, body).splitlines()[1:] == [
        "  slow 100%: 0.400000 ms (49%), peak 1608 bytes",
        "  total: 0.401000 ms (50%), peak 0 bytes",
    ]


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_on_qurt_parallel_loops_go_through_the_task_hook(tmp_path, compiler):
    source = write_c(*two_stages(lambda t: hl.require(y < 500, t)), tmp_path, hl.Target("hexagon-32-qurt"))
    assert "pragma omp" not in source
    hooks = """
    int halide_get_num_threads(void) { return 3; }
    int halide_do_par_for(void *c, int (*task)(void *, int, uint8_t *), int first, int count,
        uint8_t *closure) {
        printf("%d tasks ", count);
        while (count--) if (task(c, first + count, closure)) return -1;
        return 0;
    }
    """
    body = 'int status = pipeline(&in, 1, &out); printf("%d %d %d", status, result[0][1], result[399][1]);'
    assert run_caller(tmp_path, "", body, compiler=compiler) == "0 174 174"
    assert run_caller(tmp_path, hooks, body, compiler=compiler) == "3 tasks 0 174 174"
