"""Both Hexagon modes. The emitted Makefile runs with stand-ins for the SDK, and the DSP is qemu-hexagon."""

import sys
from pathlib import Path

import numpy as np
import pytest

import transpiler as hl
from samples.aligned import ALIGNED
from samples.registry import SAMPLES
from tests.emit.driving import DRIVER, run_program, write_c, write_shim
from tests.support import CLANG, HVX, STRICT, command
from transpiler.emit import runtime
from transpiler.native import cross

SDK = Path(__file__).with_name("sdk")
HOST = hl.Target("arm-64-linux-hvx-hvx_v65")
WARNINGS = " ".join(STRICT)
# It links a whole program, where the SDK's compiler would make a library.
DSP_CC = f"""#!/bin/sh
for word; do shift; case $word in -shared|-fPIC) ;; *) set -- "$@" "$word";; esac; done
exec {CLANG} --target=hexagon -ffreestanding -nostdlibinc -isystem '{runtime.DIRECTORY}/include' -nostdlib \\
    -static -fuse-ld=lld -ffunction-sections -Wl,--gc-sections "$@" runtime.o
"""
x, y, yo = hl.vars("x y yo")


def offloaded(folder, output, arguments, runs):
    """The outputs of each run, with the host under qemu-aarch64."""
    write_c(output, arguments, folder, HOST)
    write_shim(folder, runs[0])
    (folder / "dsp-cc").write_text(DSP_CC)
    (folder / "dsp-cc").chmod(0o700)
    library = runtime.DIRECTORY / "emulation" / "hexagon.c"
    command(CLANG, "--target=hexagon", "-O2", "-ffreestanding", "-c", library, "-o", "runtime.o", cwd=folder)
    host_cc = cross.clang_for(HOST, CLANG)
    settings = {
        **{"QAIC": f"'{sys.executable}' '{SDK}/qaic.py'", "DSP_CC": "./dsp-cc", "HOST_CC": " ".join(host_cc)},
        **{"HOST_AR": "llvm-ar-19", "SDK_INCLUDES": f"-I'{SDK}'", "DSP_CFLAGS": f"-O2 {WARNINGS}"},
        "HOST_CFLAGS": f"-O1 {WARNINGS}",
    }
    log = command("make", "-f", "pipeline.mk", *map("=".join, settings.items()), cwd=folder)
    assert "-mllvm -disable-hsdr" in log
    linked = ("shim.c", DRIVER, "libpipeline_host.a", "-static", "-fuse-ld=lld", "-lm")
    command(*host_cc, *linked, "-o", "program", cwd=folder)
    return run_program(folder / "program", runs, "qemu-aarch64")


@pytest.mark.parametrize("name", ["convolution", "dilation", "aligned_conv16"])
def test_a_stencil_runs_in_both_modes(name, tmp_path):
    sample = (SAMPLES | ALIGNED)[name]
    sizes = [(384, 8)] if name in ALIGNED else [(301, 37), (5, 2)]
    expected = [sample.run(hl, *size) for size in sizes]
    for size, wanted in zip(sizes, expected, strict=True):
        np.testing.assert_array_equal(sample.run(hl, *size, hl.Target(HVX)), wanted)
    output, arguments = sample.build(hl, hl.Target(HVX))
    output.hexagon()
    if name in ALIGNED:  # The test's driver does not align its buffers.
        for buffer in (arguments[0], output.output_buffer()):
            buffer.set_host_alignment(1)
    runs = [[*sample.inputs(*size), sample.new_output(*size)] for size in sizes]
    for actual, wanted in zip(offloaded(tmp_path, output, arguments, runs), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    assert "Q6_" in (tmp_path / "pipeline_dsp.c").read_text()
    assert "Q6_" not in (tmp_path / "pipeline.c").read_text()


def mixed_pipeline():
    """The DSP takes a window, an update and an inner loop, between stages on the host."""
    image, gain = hl.ImageParam(hl.UInt(8), 2, "in"), hl.Param(hl.Float(32), "string")
    table = hl.Buffer(np.arange(256, dtype=np.uint8)[::-1].copy(), "table")
    scaled, rows, summed, result = hl.funcs("scaled rows summed result")
    scaled[x, y] = hl.u8_sat(hl.BoundaryConditions.repeat_edge(image)[x, y] * gain)
    rows[x, y] = hl.u16(scaled[x - 1, y]) + table[scaled[x + 1, y]]
    summed[x, y] = rows[x, y - 1] + rows[x, y + 1]
    summed[x, y] += hl.u16(gain)
    result[x, y] = summed[x, y] * 3
    scaled.compute_root().vectorize(x, 16)
    rows.store_root().compute_at(summed, y).vectorize(x, 128)
    summed.compute_root().vectorize(x, 128)
    result.split(y, yo, y, 4).vectorize(x, 64)
    return result, summed, [image, gain]


def test_stages_alternate_between_the_host_and_the_dsp(tmp_path, rng):
    result, summed, arguments = mixed_pipeline()
    run = [rng.integers(0, 256, (9, 200), np.uint8), 2.5, np.zeros((9, 200), np.uint16)]
    expected = run[-1].copy()
    result.compile_to_callable(arguments)(*run[:-1], expected)
    summed.hexagon().update().hexagon()
    result.hexagon(y)
    np.testing.assert_array_equal(offloaded(tmp_path, result, arguments, [run])[0], expected)
    methods = (tmp_path / "pipeline_rpc.idl").read_text()
    assert methods.count("long run") == 3 and "rows" not in methods
    result.compile_to_callable(arguments, hl.Target("arm-64-android-hvx"))(*run)
    np.testing.assert_array_equal(run[-1], expected)


@pytest.mark.parametrize("target", ["arm-64-android-hvx", "arm-32-android-hvx_64"])
def test_an_object_comes_with_the_files_for_the_dsp(tmp_path, target):
    result, summed, arguments = mixed_pipeline()
    summed.hexagon()
    result.compile_to_file(tmp_path / "mixed", arguments, "mixed", hl.Target(target))
    endings = (".o", ".h", ".mk", "_dsp.c", "_dsp_glue.c", "_host_glue.c", "_rpc.idl")
    assert {path.name for path in tmp_path.iterdir()} == {"mixed" + ending for ending in endings}
    assert "lanes of HVX" in repr(result.explain(target)) and "lanes of NEON" in repr(result.explain(target))


def test_what_cannot_be_offloaded_is_refused():
    result, summed, arguments = mixed_pipeline()
    summed.hexagon(x)
    with pytest.raises(hl.HalideError, match=r"no DSP(?s:.*)add the feature hvx"):
        result.compile_to_module(arguments, "f", hl.Target("arm-64-android"))
    result.parallel(yo).hexagon(y)
    summed.hexagon()
    with pytest.raises(hl.HalideError, match="inside the parallel loop yo on the host"):
        result.compile_to_module(arguments, "f", HOST)
    result.serial(yo)
    with pytest.raises(hl.HalideError, match="cannot run HVX code with 64-byte"):
        result.compile_to_callable(arguments, hl.Target("arm-64-android-hvx_64"))
    summed.split(y, yo, y, 8).hexagon(y)
    with pytest.raises(hl.HalideError, match=r"shares rows_\w+ with the host"):
        result.compile_to_module(arguments, "f", HOST)
