"""CUDA without a GPU: a driver and an nvcc that run kernels in this process, and NVIDIA's real compilers."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
TOOLKIT = Path(sysconfig.get_path("platlib"), "nvidia", "cu13")
NVCC = TOOLKIT / "bin" / "nvcc"


def install(folder):
    """Builds both in the folder, and returns the variables that have a process use them."""
    flags = ["-shared", "-fPIC", "-O1", "-Wl,-soname,libcuda.so.1", "-I", TOOLKIT / "include"]
    subprocess.run(["g++", *flags, HERE / "driver.cpp", "-o", folder / "libcuda.so.1"], check=True)
    command = shlex.join([sys.executable, "-S", str(HERE / "nvcc.py")])
    (folder / "nvcc").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "nvcc").chmod(0o755)
    return {"LD_LIBRARY_PATH": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
