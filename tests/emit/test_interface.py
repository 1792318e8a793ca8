"""The C interface, as a caller in C sees it."""

import re

import numpy as np
import pytest

import transpiler as hl
from tests.oracle import halide_headers
from tests.support import CLANG, COMPILERS, GCC, PLAIN, SSE41, STRICT, command
from transpiler.emit import runtime
from transpiler.ir.stmt import ErrorCode

from .driving import SANITIZE, write_c

CALLER = """
#include <assert.h>
#include <stdlib.h>
#include <string.h>

static halide_buffer_t row(int32_t *values, halide_dimension_t *dim) {{
    halide_buffer_t buffer = {{0, NULL, (uint8_t *)values, 0, {{halide_type_int, 32, 1}}, 1, dim, NULL}};
    return buffer;
}}

int main(void) {{
    int32_t source[6] = {{1, 2, 3, 4, 5, 6}}, result[4] = {{0}};
    halide_dimension_t in_dim = {{-1, 6, 1, 0}}, out_dim = {{0, 4, 1, 0}};
    halide_buffer_t in = row(source, &in_dim), out = row(result, &out_dim);
    (void)in;
    {body}
    return 0;
}}
"""


def pair_sums(folder, name="pairs", target=PLAIN, extent=None):
    """The sum of each element's neighbours, times a gain of up to 100. It needs working memory."""
    x, scaled, f = hl.Var("x"), hl.Func("scaled"), hl.Func("f")
    image, gain = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain")
    gain.set_range(0, 100)
    scaled[x] = image[x] * gain
    f[x] = hl.require(gain != 13, scaled[x - 1] + scaled[x + 1], "unlucky")
    scaled.compute_root().store_in(hl.MemoryType.Heap).vectorize(x, 4)
    if extent:
        f.bound(x, 0, extent)
    return write_c(f, [image, gain], folder, hl.Target(target), name)


def run_caller(folder, body, names=("pairs",), compiler=GCC):
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    (folder / "main.c").write_text(includes + CALLER.format(body=body))
    sources = [f"{name}.c" for name in ("main", *names)]
    command(compiler, *STRICT, *SANITIZE, *sources, "-lm", "-o", "main", cwd=folder)
    command(folder / "main")


def test_error_codes(tmp_path):
    pair_sums(tmp_path)
    mistakes = {
        "in.type.bits = 16": "bad_type",
        "out.type.code = halide_type_float": "bad_type",
        "in.dimensions = 0": "bad_dimensions",
        "in_dim.extent = 5": "access_out_of_bounds",
        "out_dim.min = -1": "access_out_of_bounds",
        "out_dim.extent = -1": "buffer_extents_negative",
        "in_dim.stride = 2": "constraint_violated",
        "out.host = in.host": "constraint_violated",
        "gain = -1": "param_too_small",
        "gain = 101": "param_too_large",
        "gain = 13": "requirement_failed",
    }
    body = "assert(pairs(NULL, 1, &out) == halide_error_code_buffer_argument_is_null);"
    for mistake, code in mistakes.items():
        body += f"""{{
            halide_dimension_t in_dim = {{-1, 6, 1, 0}}, out_dim = {{0, 4, 1, 0}};
            halide_buffer_t in = row(source, &in_dim), out = row(result, &out_dim);
            int gain = 1;
            {mistake};
            assert(pairs(&in, gain, &out) == halide_error_code_{code});
            assert(result[0] == 0 && source[0] == 1);
        }}"""
    run_caller(tmp_path, body + "assert(pairs(&in, 10, &out) == 0 && result[0] == 40 && result[3] == 100);")


def test_a_null_host_asks_for_bounds(tmp_path):
    pair_sums(tmp_path)
    body = """
        in.host = NULL;
        in_dim.min = in_dim.extent = in_dim.stride = 0;
        out_dim.min = 10;
        assert(pairs(&in, 1, &out) == 0);
        assert(in_dim.min == 9 && in_dim.extent == 6 && in_dim.stride == 1);
        assert(out_dim.min == 10 && out_dim.extent == 4 && result[0] == 0);
    """
    run_caller(tmp_path, body)


def test_scratch_of_the_stated_size_serves_at_any_alignment(tmp_path):
    pair_sums(tmp_path, target=SSE41)
    body = """
        const size_t size = pairs_scratch_size(&in, 1, &out);
        assert(size >= 6 * sizeof(int32_t) && size < 1024 && size == PAIRS_SCRATCH_SIZE_FOR(4));
        char *memory = malloc(size);
        assert(pairs_with_scratch(&in, 1, &out, memory, size - 1) == halide_error_code_out_of_memory);
        assert(pairs_with_scratch(&in, 1, &out, NULL, size) == halide_error_code_out_of_memory);
        assert(result[0] == 0);
        free(memory);
        for (int offset = 0; offset <= 64; offset++) {
            memory = malloc(size + offset);
            assert(pairs_with_scratch(&in, offset * 2 % 100, &out, memory + offset, size) == 0);
            assert(result[3] == 10 * (offset * 2 % 100));
            free(memory);
        }
    """
    run_caller(tmp_path, body)
    assert "SCRATCH_SIZE " not in (tmp_path / "pairs.h").read_text()


def test_without_an_os_nothing_allocates(tmp_path):
    sources = [
        pair_sums(tmp_path, "bounded", "x86-64-noos", extent=4),
        pair_sums(tmp_path, "unbounded", "x86-64-noos"),
    ]
    assert not re.search(r"malloc|stdio|printf", "".join(sources))
    assert "int unbounded(" not in sources[1] + (tmp_path / "unbounded.h").read_text()
    body = """
        char memory[BOUNDED_SCRATCH_SIZE + 64];
        assert(bounded_scratch_size(&in, 1, &out) <= BOUNDED_SCRATCH_SIZE);
        assert(bounded(&in, 1, &out) == 0 && result[3] == 10);
        assert(unbounded_with_scratch(&in, 2, &out, memory, sizeof memory) == 0 && result[3] == 20);
    """
    run_caller(tmp_path, body, ("bounded", "unbounded"))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_two_pipelines_in_one_program_and_an_embedded_buffer(tmp_path, compiler):
    pair_sums(tmp_path)
    x, f = hl.Var("x"), hl.Func("f")
    table = hl.Buffer(np.int64([[-(2**63), 0], [5, 6], [7, 8]])[:, ::-1], "table")
    table.set_min([1, -1])
    weights = hl.Buffer(np.float32([0.5, np.inf, np.nan, -0.0]), "weights")
    f[x] = hl.i32(table[2, x - 1] >> 60 * hl.i64(x == 0)) + hl.select(hl.is_finite(weights[x]), 100, 0)
    write_c(f, [], tmp_path, hl.Target(PLAIN), "lookup")
    body = """
        assert(pairs(&in, 1, &out) == 0 && result[3] == 10);
        assert(lookup(&out) == halide_error_code_access_out_of_bounds);
        out_dim.extent = 3;
        assert(lookup(&out) == 0 && result[0] == 92 && result[1] == 5 && result[2] == 7);
        assert(lookup_scratch_size(&out) == 0 && LOOKUP_SCRATCH_SIZE == 0);
        assert(lookup_with_scratch(&out, NULL, 0) == 0);
    """
    run_caller(tmp_path, body, ("pairs", "lookup"), compiler)


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("headers", ["pairs", "pairs HalideRuntime", "HalideRuntime pairs pairs"])
def test_the_header_beside_halides(tmp_path, headers, language):
    pair_sums(tmp_path)
    includes = "".join(f'#include "{name}.h"\n' for name in headers.split())
    body = """
    #include <string.h>
    int main(void) {
        int32_t values[5] = {1, 2, 3, 0, 0};
        halide_dimension_t dims[2];
        halide_buffer_t buffers[2];
        memset((void *)buffers, 0, sizeof buffers);
        for (int i = 0; i < 2; i++) {
            dims[i].min = i - 1, dims[i].extent = i ? 1 : 3, dims[i].stride = 1;
            buffers[i].host = (uint8_t *)(values + 4 * i);
            buffers[i].type.code = halide_type_int, buffers[i].type.bits = 32, buffers[i].type.lanes = 1;
            buffers[i].dimensions = 1, buffers[i].dim = dims + i;
        }
        return pairs(buffers, 10, buffers + 1) != halide_error_code_success || values[4] != 40;
    }
    """
    (tmp_path / "main.txt").write_text(includes + body)
    found = ("-isystem", halide_headers()) * ("Halide" in headers)
    sources = (f"-x{language}", "main.txt", "-xc", "pairs.c")
    command(CLANG, "-Wall", "-Wextra", "-Werror", *found, *sources, "-o", "main", cwd=tmp_path)
    command(tmp_path / "main")


def test_layouts_and_numbers_are_halides(tmp_path):
    ours = runtime.read("abi.h")
    assert {f"halide_error_code_{code.name} = {code.value}" for code in ErrorCode} <= set(
        re.findall(r"\w+ = -\d+", ours)
    )
    fields = {
        "halide_type_t": "code bits lanes",
        "halide_dimension_t": "min extent stride flags",
        "halide_buffer_t": "device device_interface host flags type dimensions dim padding",
    }
    facts = re.findall(r"halide_(?:error_code|type)_(?!t\b|code_t)\w+", ours)
    facts += [f"sizeof(struct {name})" for name in fields]
    facts += [f"offsetof(struct {name}, {field})" for name in fields for field in fields[name].split()]
    prints = "".join(f'printf("{fact} %d\\n", (int){fact});\n' for fact in facts)
    outputs = []
    for header in (runtime.DIRECTORY / "abi.h", halide_headers() / "HalideRuntime.h"):
        includes = f'#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n#include "{header}"\n'
        (tmp_path / "facts.c").write_text(f"{includes}int main(void) {{ {prints} }}")
        command(GCC, "facts.c", "-o", "facts", cwd=tmp_path)
        outputs.append(command(tmp_path / "facts"))
    assert outputs[0] == outputs[1]
