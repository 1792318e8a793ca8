"""Running a pipeline for another processor: a cross compiler builds it into a program, and QEMU runs that."""

import functools
import re
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..emit import runtime
from ..errors import HalideError
from ..program.parameter import BufferParameter, Parameter, ScalarParameter
from ..target import Target, TargetArch, TargetFeature, TargetOS
from . import cache, cross, process
from .arguments import DIMENSION
from .toolchain import FLOAT_FLAGS, find_compiler

PROGRAM = "program"
_SOURCES = runtime.DIRECTORY / "emulation"
# For each processor, QEMU's name and Debian's.
_NAMES = {
    **{"aarch64": ("aarch64", "arm64"), "armv7a": ("arm", "armhf"), "hexagon": ("hexagon", "")},
    **{
        "riscv64": ("riscv64", "riscv64"),
        "powerpc64le": ("ppc64le", "ppc64el"),
        "powerpc": ("ppc", "powerpc"),
    },
    **{
        "mips": ("mips", "mips"),
        "mips64": ("mips64", "mips64"),
        "i686": ("i386", "i386"),
        "x86_64": ("x86_64", "amd64"),
    },
}
_BIG_ENDIAN = ("ppc", "mips", "mips64")
_TEXT, _FAILURE, _STATUS, _PACKED, _BUFFER = range(5)
_PAGE = 4096
# After a cancelled slot, QEMU 7 gives a load the old value of what its own packet stores.
_NO_FORWARDING = ("-Xclang", "-mllvm", "-Xclang", "-slot1-store-slot0-load=false")
# What this thread's last call executed, or None if QEMU cannot count.
last_count = threading.local()


class Emulator:
    """Code for any system is built for Linux, with the same processor and features."""

    def __init__(self, target: Target) -> None:
        if target.arch is TargetArch.Hexagon and target.has_feature(TargetFeature.HVX_64):
            raise HalideError(
                "QEMU cannot run HVX code with 64-byte vectors.", "run it with hvx, or only compile it."
            )
        self._target = Target(target).without_feature(TargetFeature.SoftFloatABI)
        if self._target.has_feature(TargetFeature.HVX_v68):  # QEMU 7 lacks it, and the code uses none of it.
            self._target = self._target.without_feature(TargetFeature.HVX_v68).with_feature(
                TargetFeature.HVX_v66
            )
        self._target.os = TargetOS.NoOS if target.arch is TargetArch.Hexagon else TargetOS.Linux
        names = _NAMES.get(cross.triple(self._target).partition("-")[0])
        if names is None:
            raise HalideError(f"Code for {target} cannot be run here.", "use compile_to_c for that target.")
        qemu, self._debian = names
        self.order = ">" if qemu in _BIG_ENDIAN else "<"
        tools = (
            cross.find_tool("clang"),
            shutil.which(f"qemu-{qemu}") or shutil.which(f"qemu-{qemu}-static"),
        )
        if not (tools[0] and tools[1]):
            raise HalideError(f"Running {target} here needs clang and qemu-{qemu} on PATH.", self._install())
        self._clang, self._qemu = tools[0], tools[1]

    def _install(self) -> str:
        libraries = f" libc6-dev-{self._debian}-cross libgcc-12-dev-{self._debian}-cross" * bool(self._debian)
        return f"on Debian 12, apt install clang-19 lld-19 qemu-user{libraries}."

    @property
    def identity(self) -> str:
        return repr((self.compiler(), Path(self._clang).stat().st_mtime_ns))

    def compiler(self) -> cross.Tool:
        # The passes have vectorised what the schedule asked for, and the counts should show that alone.
        flags: tuple[str, ...] = (
            "-std=c99",
            "-D_POSIX_C_SOURCE=200809L",
            "-O2",
            "-w",
            "-fno-vectorize",
            "-fno-slp-vectorize",
        )
        flags += _NO_FORWARDING if self._target.arch is TargetArch.Hexagon else ()
        return cross.Tool((*cross.clang_for(self._target, self._clang), *flags, *FLOAT_FLAGS))

    def _link(self, work: Path, *inputs: str | Path) -> None:
        libraries = ("-lm",) if self._debian else ("-nostdlib", "-Wl,--gc-sections")
        self.compiler().run(*inputs, "-static", "-fuse-ld=lld", *libraries, "-o", PROGRAM, folder=work)

    def _build_guest(self, work: Path) -> None:
        (work / "nothing.c").write_text(
            "void tp_attach(void *p) {}\nint tp_entry(void **h, char *p) { return 0; }\n"
        )
        sources = [_SOURCES / "guest.c", *[_SOURCES / "hexagon.c"] * (not self._debian)]
        try:
            self.compiler().run("-c", "-ffunction-sections", *sources, folder=work)
            self._link(work, "nothing.c", *(f"{source.stem}.o" for source in sources))
        except HalideError as error:
            raise HalideError(
                f"No program for {cross.triple(self._target)} can be built. {error.message[:600]}",
                self._install(),
            ) from None
        (work / PROGRAM).unlink()

    def build(self, work: Path, *inputs: str | Path) -> None:
        """Leaves PROGRAM in the folder. The C files or objects define `tp_attach` and `tp_entry`."""
        sources = [path.read_bytes() for path in sorted(_SOURCES.glob("*.c"))]
        guest = cache.obtain(
            cache.key_of("guest", self.identity, self.compiler(), sources), self._build_guest
        )
        self._link(work, *inputs, *sorted(guest.glob("*.o")))

    def run(self, image: bytes, request: bytes) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, PROGRAM)
            program.write_bytes(image)
            program.chmod(0o700)
            return self._run(program, request)

    def _run(self, program: Path, request: bytes) -> bytes:
        plugin = (version := _plugin_version(self._qemu)) and _counter(version)
        command = [self._qemu, *(("-plugin", str(plugin).replace(",", ",,")) if plugin else ()), str(program)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as guest:
            # It waits for its input, so this comes before any fault that would leave a core file.
            resource.prlimit(guest.pid, resource.RLIMIT_CORE, (0, 0))
            try:
                reply, log = guest.communicate(request)
            finally:
                guest.kill()
        if guest.returncode:
            how = (
                signal.Signals(-guest.returncode).name
                if guest.returncode < 0
                else f"status {guest.returncode}"
            )
            details = re.sub(r"counted \d+\n", "", log.decode(errors="replace")).strip()[:500]
            raise HalideError(f"The emulated program ended with {how}. {details}")
        counts = re.findall(rb"counted (\d+)", log)
        last_count.value = int(counts[-1]) if counts else None
        return reply


@functools.cache
def _plugin_version(qemu: str) -> int:
    """0 if this QEMU was built to take none."""
    tool = cross.Tool((qemu,))
    major = re.search(rb"version (\d+)", tool.run("--version"))
    return 0 if b"-plugin" not in tool.run("-h") else 1 if major and int(major[1]) < 9 else 2


def _counter(version: int) -> Path:
    source = _SOURCES / "counter.c"
    flags = ("-O2", "-shared", "-fPIC", f"-DAPI_VERSION={version}", source, "-o", "counter.so")
    key = cache.key_of("counter", version, source.read_bytes())
    return (
        cache.obtain(key, lambda work: cross.Tool(find_compiler().command).run(*flags, folder=work))
        / "counter.so"
    )


class Guest:
    """Takes the place of a loaded library: `entry` copies the buffers to the program and back."""

    def __init__(self, emulator: Emulator, path: Path, parameters: Sequence[Parameter]) -> None:
        self._emulator, self._image = emulator, path.read_bytes()  # The cache may be pruned meanwhile.
        self._buffers = [p for p in parameters if isinstance(p, BufferParameter)]
        self._scalar_sizes = [p.dtype.bytes for p in parameters if isinstance(p, ScalarParameter)]
        self._is_swapped = emulator.order != {"little": "<", "big": ">"}[sys.byteorder]
        self._dimension_bytes = DIMENSION.size * sum(buffer.rank for buffer in self._buffers)

    def _swapped(self, data: bytes, size: int) -> bytes:
        return np.frombuffer(data, f"u{size}").byteswap().tobytes() if self._is_swapped else data

    def _words(self, *values: int) -> bytes:
        return struct.pack(f"{self._emulator.order}{len(values)}I", *values)

    def _blocks(self, hosts: Any, packed: bytes) -> Iterator[tuple[int, int, int]]:
        """The address and size of each buffer's memory, and the offset of its host in that."""
        dims = DIMENSION.iter_unpack(packed[: self._dimension_bytes])
        for buffer, pointer in zip(self._buffers, hosts, strict=True):
            own, size = [next(dims) for _ in range(buffer.rank)], buffer.dtype.bytes
            host = int(process.ffi.cast("uintptr_t", pointer))
            reaches = [(extent - 1) * stride * size for _, extent, stride, _ in own]
            if not host or any(extent <= 0 for _, extent, _, _ in own):
                yield 0, 0, 0 if host else 0xFFFFFFFF
            elif (span := sum(map(abs, reaches)) + size) >= 1 << 30:
                raise HalideError(
                    f"{buffer.name} spans 1 GiB or more, too much to emulate.", "use less of it."
                )
            else:
                before = -sum(reach for reach in reaches if reach < 0)
                yield host - before, span, before

    def _records(self, reply: bytes) -> Iterator[tuple[int, bytes]]:
        start = 0
        while start < len(reply):
            kind, size = struct.unpack_from(f"{self._emulator.order}2I", reply, start)
            yield kind, reply[start + 8 : (start := start + 8 + size)]

    def entry(self, hosts: Any, given: Any) -> int:
        ffi, split = process.ffi, self._dimension_bytes
        packed = given if isinstance(given, bytes) else bytes(ffi.buffer(given))
        scalars = (packed[split + 8 * i :][:size] for i, size in enumerate(self._scalar_sizes))
        request = [
            self._words(len(self._buffers), split + 8 * len(self._scalar_sizes)),
            self._swapped(packed[:split], 4),
        ]
        request += [self._swapped(value, len(value)).ljust(8, b"\0") for value in scalars]
        memories = []
        for buffer, (address, size, host) in zip(self._buffers, self._blocks(hosts, packed), strict=True):
            memory = np.frombuffer(ffi.buffer(ffi.cast("char *", address), size) if size else b"", np.uint8)
            memories.append((memory, memory.copy(), buffer.dtype.bytes))
            request += [
                self._words(size, address % _PAGE, host),
                self._swapped(memory.tobytes(), buffer.dtype.bytes),
            ]
        status = 0
        for kind, data in self._records(self._emulator.run(self._image, b"".join(request))):
            if kind == _TEXT:
                process.show(data.decode(errors="replace"))
            elif kind == _FAILURE:
                process.last_failure.text = data.decode()
            elif kind == _STATUS:
                [status] = struct.unpack(f"{self._emulator.order}i", data)
            elif kind == _PACKED and not isinstance(given, bytes):
                ffi.memmove(given, self._swapped(data[:split], 4), split)
            elif kind == _BUFFER:
                # Buffers may lie in one another's gaps, so only what has changed is written.
                memory, old, size = memories.pop(0)
                new = np.frombuffer(self._swapped(data, size), np.uint8)
                if (changed := np.repeat((new != old).reshape(-1, size).any(axis=1), size)).any():
                    memory[changed] = new[changed]
        return int(status)
