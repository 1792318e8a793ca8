"""Builds a pipeline's C into a program around the fuzzer's driver.c, and runs that on arrays."""

import subprocess
from pathlib import Path

import numpy as np

from tests.support import STRICT, command

SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
DRIVER = Path(__file__).parents[1] / "fuzz" / "driver.c"
_SHIM = """\
#include <stdlib.h>
#include "pipeline.h"

int call_pipeline(void **args, int own_scratch) {{
    if (!own_scratch) return pipeline({arguments});
    size_t size = pipeline_scratch_size({arguments});
    void *scratch = malloc(size);
    int status = pipeline_with_scratch({arguments}, scratch, size);
    free(scratch);
    return status;
}}
"""


def write_c(output, arguments, folder, target, name="pipeline"):
    output.compile_to_c(folder / f"{name}.c", arguments, name, target)
    output.compile_to_header(folder / f"{name}.h", arguments, name, target)
    return (folder / f"{name}.c").read_text()


def write_shim(folder, values):
    """`values` are like a run's: arrays, and floats for float32 Params."""
    casts = ["" if isinstance(value, np.ndarray) else "*(float *)" for value in values]
    arguments = ", ".join(f"{cast}args[{i}]" for i, cast in enumerate(casts))
    (folder / "shim.c").write_text(_SHIM.format(arguments=arguments))


def build_sanitized(folder, values, compiler, *flags):
    """Of the files that `write_c` left."""
    write_shim(folder, values)
    sources = ("pipeline.c", "shim.c", DRIVER)
    command(compiler, *STRICT, *SANITIZE, *flags, *sources, "-lm", "-o", "program", cwd=folder)
    return folder / "program"


def _encoded(value):
    if not isinstance(value, np.ndarray):
        return np.int32([4, -1]).tobytes() + np.float32(value).tobytes()
    fields = [value.nbytes, value.ndim, "iuf".index(value.dtype.kind), 8 * value.itemsize, 0]
    for extent, stride in zip(value.shape[::-1], value.strides[::-1], strict=True):
        fields += 0, extent, stride // value.itemsize
    return np.int32(fields).tobytes() + value.tobytes()


def run_program(program, runs, *emulator):
    """Each run lists dense arguments, the output last. Returns the outputs."""
    request = b"".join(np.int32(len(run)).tobytes() + b"".join(map(_encoded, run)) for run in runs)
    done = subprocess.run(
        [*emulator, program], cwd=program.parent, input=request, capture_output=True, timeout=300
    )
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")[:5000]
    outputs, end = [], 0
    for run in runs:
        end += sum(value.nbytes for value in run if isinstance(value, np.ndarray))
        output = run[-1]
        outputs.append(
            np.frombuffer(done.stdout[end - output.nbytes : end], output.dtype).reshape(output.shape)
        )
    return outputs
