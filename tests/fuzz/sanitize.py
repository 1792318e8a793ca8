"""Builds a pipeline's emitted C under ASan and UBSan, and runs it through driver.c."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .harness import Storage

# Unoptimised code keeps every access for the sanitizers to see, and builds in half the time.
FLAGS = (
    *("-std=c99", "-O0", "-pipe", "-fPIC", "-march=native", "-fopenmp", "-Wall", "-Wextra", "-Werror"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
)
# The same checks, in much less code to compile.
_CHECK_BY_CALLS = (
    "-fsanitize-address-outline-instrumentation",
    "--param=asan-instrumentation-with-call-threshold=0",
)
_TYPE_CODES = {"i": 0, "u": 1, "b": 1, "f": 2}
_SHIM = """\
#include "fuzzed.c"
#include <stdlib.h>

int call_pipeline(void **args, int own_scratch) {{
    if (own_scratch || {is_bare}) {{
        size_t size = fuzzed_scratch_size({arguments});
        void *scratch = malloc(size);
        int status = fuzzed_with_scratch({arguments}, scratch, size);
        free(scratch);
        return status;
    }}
#if !{is_bare}
    return fuzzed({arguments});
#endif
}}
"""


class BuildError(Exception):
    pass


class RunError(Exception):
    pass


@functools.cache
def find_compiler(family):
    """The compiler of that family, or else of the other one."""
    clang = ["clang", *(f"clang-{version}" for version in range(30, 13, -1))]
    return next(filter(shutil.which, ["gcc", *clang] if family == "gcc" else [*clang, "gcc"]), None)


def _headline(text, *marks):
    """The text, led by its first line that says what went wrong."""
    line = next((line for mark in marks for line in text.splitlines() if mark in line), "")
    return f"{line}\n{text[:4000]}".strip()


def _compile(compiler, *args, cwd=None):
    words = [compiler, *FLAGS, _CHECK_BY_CALLS[compiler == "gcc"], *map(str, args)]
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        raise BuildError(_headline(done.stderr, "error:"))


def _built_once(compiler, product, *args):
    if not product.exists():
        private = product.with_name(f"{product.name}.{os.getpid()}")  # other workers may be building it too
        _compile(compiler, *args, "-o", private)
        private.replace(product)
    return product


def _intrinsics_flags(compiler, folder):
    """Parsing immintrin.h would be most of a build, so it is precompiled."""
    header = folder / "intrinsics.h"
    if not header.exists():
        private = folder / f"intrinsics.{os.getpid()}"
        private.write_text("#include <immintrin.h>\n")
        os.utime(private, (1, 1))  # clang rejects a precompiled header if its source's time changes
        private.replace(header)
    _built_once(
        compiler, folder / f"intrinsics.h.{'gch' if compiler == 'gcc' else 'pch'}", "-xc-header", header
    )
    return "-include", header


def _c_type(t):
    if t.is_float():
        return "float" if t.bits() == 32 else "double"
    return "bool" if t.is_bool() else f"{'u' * t.is_uint()}int{t.bits()}_t"


def _scalar_bytes(t, value):
    kind = "f" if t.is_float() else "i" if t.is_int() else "u"
    return np.array(value, f"{kind}{max(t.bits() // 8, 1)}").tobytes()


def _request(arguments, run, storages):
    """One run in the form that driver.c reads."""
    items = [(storage, storage.block.tobytes()) for storage in storages]
    items[len(run["inputs"]) : len(run["inputs"])] = [
        (None, _scalar_bytes(argument.type(), run["params"][name]))
        for name, argument in arguments.items()
        if name in run["params"]
    ]
    yield np.int32(len(items)).tobytes()
    for storage, payload in items:
        fields = [len(payload), -1]
        if storage:
            values = storage.spec["values"]
            bits = 1 if values.dtype == bool else 8 * values.itemsize
            fields[1:] = values.ndim, _TYPE_CODES[values.dtype.kind], bits, storage.offset
            for dimension in zip(storage.spec["mins"], values.shape, storage.strides, strict=True):
                fields += dimension
        yield np.array(fields, np.int32).tobytes() + payload


def _build(pipeline, arguments, run, target, compiler, shared, folder):
    pipeline.compile_to_c(str(folder / "fuzzed.c"), list(arguments.values()), "fuzzed", target)
    casts = [f"*({_c_type(a.type())} *)" if name in run["params"] else "" for name, a in arguments.items()]
    casts += [""] * len(run["outputs"])
    shim = _SHIM.format(
        is_bare=int("noos" in str(target)),
        arguments=", ".join(f"{cast}args[{i}]" for i, cast in enumerate(casts)),
    )
    (folder / "shim.c").write_text(shim)
    extra = _intrinsics_flags(compiler, shared) if "mmintrin.h" in (folder / "fuzzed.c").read_text() else ()
    # Linking the sanitizers is slow, so the driver is linked once, and finds each case's library at run time.
    _compile(compiler, *extra, "shim.c", "-shared", "-nostdlib", "-o", "libcase.so", cwd=folder)
    source = Path(__file__).with_name("driver.c")
    return _built_once(
        compiler, shared / "driver", source, f"-L{folder}", "-Wl,--no-as-needed", "-lcase", "-lm"
    )


def check_sanitized(hl, build, runs, target, family, workspace):
    """`workspace` is a folder for what builds can share."""
    compiler = find_compiler(family)
    shared = Path(workspace) / compiler
    shared.mkdir(exist_ok=True)
    pipeline, arguments = build(hl)
    storages = [
        [Storage(spec, role == "outputs") for role in ("inputs", "outputs") for spec in run[role]]
        for run in runs
    ]
    request = b"".join(b"".join(_request(arguments, *pair)) for pair in zip(runs, storages, strict=True))
    with tempfile.TemporaryDirectory(dir=workspace) as folder:
        program = _build(pipeline, arguments, runs[0], hl.Target(target), compiler, shared, Path(folder))
        done = subprocess.run(
            [program],
            input=request,
            capture_output=True,
            timeout=60,
            env=os.environ | {"LD_LIBRARY_PATH": folder},
        )
    if done.returncode:
        text = done.stderr.decode(errors="replace") + f"\nexit status {done.returncode}"
        raise RunError(_headline(text, "runtime error", "SUMMARY", "pipeline returned", "exit status"))
    reply = np.frombuffer(done.stdout, np.uint8)
    for storage in (storage for run in storages for storage in run):
        storage.block[:], reply = np.split(reply, [storage.block.size])
        storage.verify("strict_float" in target)
