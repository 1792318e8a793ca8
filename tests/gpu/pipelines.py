"""Small pipelines that several files here use."""

import subprocess

import numpy as np

import transpiler as hl

from .mock_cuda import NVCC

x, y, c, xo, yo, xi, yi, v = map(hl.Var, ("x", "y", "c", "xo", "yo", "xi", "yi", "v"))


def blur():
    """Its input and its two Funcs, unscheduled."""
    image = hl.ImageParam(hl.Int(32), 2, "image")
    padded, rows, blurred = hl.BoundaryConditions.repeat_edge(image), hl.Func("rows"), hl.Func("blurred")
    rows[x, y] = padded[x - 1, y] + padded[x, y] + padded[x + 1, y]
    blurred[x, y] = rows[x, y - 1] + rows[x, y] + rows[x, y + 1]
    return image, rows, blurred


def blurred_by_numpy(array):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(array, 1, mode="edge"), (3, 3))
    return windows.sum(axis=(2, 3), dtype=np.int32)


def doubling(target, dtype=None):
    """A callable of an image and its output."""
    image, doubled = hl.ImageParam(dtype or hl.Int(32), 2, "image"), hl.Func("doubled")
    doubled[x, y] = image[x, y] * 2
    return doubled.gpu_tile(x, y, xi, yi, 8, 4).compile_to_callable([image], target)


def numbers(height=13, width=21):
    return np.arange(height * width, dtype=np.int32).reshape(height, width) * 7 % 101


def kernels_of(output, target="host-cuda"):
    module = output.compile_to_module(output.infer_arguments(), "pipeline", hl.Target(target))
    return module.contents({"device_code": "kernels"})["kernels"].decode()


def with_nvcc(text, folder, kind="-cubin"):
    """What NVIDIA's compiler makes of it."""
    (folder / "kernels.cu").write_text(text)
    command = [NVCC, "-arch=sm_75", "--fmad=false", kind, "kernels.cu", "-o", "built"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return (folder / "built").read_bytes()
