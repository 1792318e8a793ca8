"""Counts the instructions (AArch64) and packets (HVX) that our code and Halide's execute under QEMU."""

import argparse
import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import transpiler
from samples.aligned import ALIGNED
from samples.benchmark.config import HALIDE
from samples.benchmark.contenders import ObjectWriter
from samples.registry import SAMPLES
from samples.sample import Array, Sample
from samples.worker import Worker, WorkerError
from transpiler.emit import runtime
from transpiler.lang.params import declared_parameter
from transpiler.native import process
from transpiler.native.arguments import element_strides, pack_dimensions
from transpiler.native.emulator import PROGRAM, Emulator, Guest, last_count

TARGETS = {
    "aarch64": "arm-64-linux",
    "dotprod": "arm-64-linux-arm_dot_prod",
    "hvx": "hexagon-32-noos-hvx-hvx_v65",
}
SIZE = 1920, 64
_WITHOUT_BOUNDARY = [
    "gray",
    "blend",
    "lookup",
    "sum",
    "ycbcr",
    "premultiply",
    "channel_tables",
    "nv12",
    "conv_layer",
]
_WITH_BOUNDARY = [
    "blur",
    "convolution",
    "dilation",
    "binomial",
    "sharpen16",
    "median",
    "sobel",
    "gaussian7",
    "morph_gradient",
    "scharr",
    "disc16",
    "pyramid_reduce",
    "pyramid_expand",
]
GROUPS = {
    "aligned": ALIGNED,
    "no boundary": {name: SAMPLES[name] for name in _WITHOUT_BOUNDARY},
    "boundary": {name: SAMPLES[name] for name in _WITH_BOUNDARY},
}
_PIPELINES = {name: sample for group in GROUPS.values() for name, sample in group.items()}


def _halide(sample: Sample, target: str, arrays: list[Array]) -> int:
    """Its object is linked into the program that runs ours. It is compiled apart, since it may abort."""
    output, arguments = sample.build(transpiler, transpiler.Target(target))
    parameters = [declared_parameter(argument) for argument in (*arguments, output.output_buffer())]
    shapes = ", ".join(f"{{{int(a.dtype.kind == 'u')}, {a.itemsize * 8}, {a.ndim}}}" for a in arrays)
    emulator = Emulator(transpiler.Target(target))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        with closing(Worker(HALIDE, partial(ObjectWriter, HALIDE), {}, 300)) as writer:
            writer.call("write", sample.name, target, str(work / "peer.o"))
        listed = ", ".join(f"buffers + {i}" for i in range(len(arrays)))
        defines = (f"-DSHAPES={shapes}", f"-DARGUMENTS={listed}", f"-I{runtime.DIRECTORY}")
        emulator.build(work, *defines, Path(__file__).with_name("peer.c"), "peer.o")
        guest = Guest(emulator, work / PROGRAM, parameters)
    dims = (pack_dimensions([0] * a.ndim, a.shape[::-1], element_strides(a)) for a in arrays)
    if status := guest.entry([process.ffi.cast("void *", a.ctypes.data) for a in arrays], b"".join(dims)):
        raise ValueError(f"Halide's code returned {status}")
    return last_count.value


def measure(sample: Sample, target: str) -> tuple[int, int] | str:
    """Our count and Halide's, once both results match this machine's, or else what went wrong."""
    expected, result = sample.run(transpiler, *SIZE), sample.new_output(*SIZE)
    wrong = sample.mismatch(sample.run(transpiler, *SIZE, transpiler.Target(target)), expected)
    if wrong:
        return f"FAILED: {wrong}"
    ours = last_count.value
    try:
        theirs = _halide(sample, target, [*map(np.asarray, sample.inputs(*SIZE)), result])
    except (WorkerError, transpiler.HalideError, ValueError) as error:
        return f"{ours:>12}  Halide fails: {type(error).__name__}"
    return f"{ours:>12}  Halide's result is wrong" if sample.mismatch(result, expected) else (ours, theirs)


def _summary(label: str, ratios: dict[str, float]) -> str:
    worst = min(ratios, key=ratios.__getitem__)
    mean = geometric_mean(ratios.values())
    return f"{label}: geometric mean {mean:.2f}x over {len(ratios)}, worst {ratios[worst]:.2f}x ({worst})"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark.counts", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(_PIPELINES)}")
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: aarch64 and hvx")
    options = parser.parse_args(argv)
    if unknown := set(options.names) - set(_PIPELINES):
        parser.error(f"no pipeline is named {', '.join(sorted(unknown))}")
    names, failed = options.names or [*_PIPELINES], False
    for target in (TARGETS[name] for name in options.target or ("aarch64", "hvx")):
        print(f"{target:<30}{'transpiler':>12}{'Halide':>12}{'ratio':>9}")
        ratios = {}
        with ThreadPoolExecutor(2) as pool:
            results = pool.map(measure, map(_PIPELINES.__getitem__, names), itertools.repeat(target))
            for name, counts in zip(names, results, strict=True):
                if isinstance(counts, tuple):
                    ratios[name] = counts[1] / counts[0]
                    counts = f"{counts[0]:>12}{counts[1]:>12}{ratios[name]:>8.2f}x"
                failed |= counts.startswith("FAILED")
                print(f"{name:<30}{counts}", flush=True)
        for label, group in {**GROUPS, "all": _PIPELINES}.items():
            if own := {name: ratio for name, ratio in ratios.items() if name in group}:
                print(_summary(label, own))
        print()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
