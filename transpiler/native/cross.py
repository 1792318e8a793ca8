"""The C compiler for any target, and what it is told."""

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..emit import runtime
from ..errors import HalideError
from ..lower.pipelining import FAULTY_PASSES
from ..lower.platform import hexagon_version, hvx_bytes
from ..target import Target, TargetArch, TargetFeature, TargetOS, get_host_target
from .toolchain import FLOAT_FLAGS, find_compiler

_VERSIONS = ("", *(f"-{version}" for version in range(30, 13, -1)))
_PROCESSORS = {
    TargetArch.X86: ("i686", "x86_64"),
    TargetArch.ARM: ("armv7a", "aarch64"),
    TargetArch.RISCV: ("riscv32", "riscv64"),
    TargetArch.POWERPC: ("powerpc", "powerpc64le"),
    TargetArch.MIPS: ("mips", "mips64"),
    TargetArch.WebAssembly: ("wasm32", "wasm64"),
    TargetArch.Hexagon: ("hexagon", "hexagon"),
}
_SYSTEMS = {
    TargetOS.Linux: "linux-gnu",
    TargetOS.Windows: "pc-windows-msvc",
    TargetOS.OSX: "apple-macos11",
    TargetOS.IOS: "apple-ios14",
    TargetOS.Android: "linux-android24",
    TargetOS.Fuchsia: "unknown-fuchsia",
}
_GET_CLANG = "install clang (apt install clang), or set TARGET_CC to a compiler for the target."


class Tool(NamedTuple):
    """A program with its first arguments."""

    command: tuple[str, ...]

    @property
    def is_clang(self) -> bool:
        return "clang" in self.run("--version").decode(errors="replace")

    def run(self, *args: str | Path, folder: Path | None = None) -> bytes:
        """Returns what it printed."""
        try:
            done = subprocess.run(
                [*self.command, *args], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
            )
        except OSError as error:
            raise HalideError(f"{self.command[0]} could not be run: {error}.") from None
        if done.returncode:
            raise HalideError(
                f"{self.command[0]} failed:\n{done.stderr.decode(errors='replace').strip()[:4000]}",
                "check any C source that the pipeline was given, and CC, TARGET_CC and TARGET_CFLAGS.",
            )
        return done.stdout

    def product(self, inputs: dict[str, bytes], *args: str) -> bytes:
        """Runs it in a folder with these files, and returns the one named `product` that it leaves."""
        with tempfile.TemporaryDirectory() as name:
            for file, data in inputs.items():
                Path(name, file).write_bytes(data)
            self.run(*args, folder=Path(name))
            if not Path(name, "product").is_file():
                raise HalideError(f"{self.command[0]} wrote nothing.", "check CC and TARGET_CC.")
            return Path(name, "product").read_bytes()


def find_tool(*names: str) -> str | None:
    """The first that is installed, under its own name or with a version after that."""
    return next(filter(None, (shutil.which(name + version) for name in names for version in _VERSIONS)), None)


def _is_cortex_m(target: Target) -> bool:
    return (target.arch, target.bits, target.os) == (
        TargetArch.ARM,
        32,
        TargetOS.NoOS,
    ) and target.has_feature(TargetFeature.NoNEON)


def triple(target: Target) -> str:
    """As clang spells it."""
    processor, system = (
        _PROCESSORS[target.arch][target.bits == 64],
        _SYSTEMS.get(target.os, "unknown-none-elf"),
    )
    hard = "" if target.has_feature(TargetFeature.SoftFloatABI) else "hf"
    if target.arch in (TargetArch.WebAssembly, TargetArch.Hexagon):
        return f"{processor}-unknown-{'elf' if target.arch is TargetArch.Hexagon else 'unknown'}"
    if processor == "armv7a":
        system = {TargetOS.Linux: f"linux-gnueabi{hard}", TargetOS.NoOS: f"none-eabi{hard}"}.get(
            target.os, system
        )
        system = system.replace("android", "androideabi")
        processor = ("thumbv7em" if hard else "thumbv7m") if _is_cortex_m(target) else processor
    simulates = target.os is TargetOS.IOS and (
        target.arch is TargetArch.X86 or target.has_feature(TargetFeature.Simulator)
    )
    return (
        f"{processor}-{system}"
        + "abi64" * (processor == "mips64" and system == "linux-gnu")
        + "-simulator" * simulates
    )


def gnu_triple(target: Target) -> str:
    """As the names of gcc's cross compilers spell it."""
    if (target.arch, target.bits, target.os) == (TargetArch.ARM, 32, TargetOS.NoOS):
        return "arm-none-eabi"
    return triple(target).replace("armv7a", "arm").replace("-unknown-none", "-none")


def processor_flags(target: Target) -> list[str]:
    """For gcc and clang alike. On x86 the C enables its own instruction set."""
    features, soft = target.implied_features(), target.has_feature(TargetFeature.SoftFloatABI)
    if _is_cortex_m(target):
        core = ["-mcpu=cortex-m3", "-mfloat-abi=soft"] if soft else ["-mcpu=cortex-m4", "-mfloat-abi=hard"]
        return [*core, "-mthumb", "-fshort-enums"]
    match target.arch, target.bits:
        case TargetArch.X86, 32:
            return ["-msse2", "-mfpmath=sse"]
        case TargetArch.ARM, 32:
            unit = "vfpv3-d16" if TargetFeature.NoNEON in features else "neon"
            is_soft = soft or target.os in (TargetOS.Android, TargetOS.IOS)
            return ["-march=armv7-a", f"-mfpu={unit}", f"-mfloat-abi={'softfp' if is_soft else 'hard'}"]
        case TargetArch.ARM, 64 if TargetFeature.ARMDotProd in features:
            return ["-march=armv8.2-a+dotprod"]
        case TargetArch.Hexagon, _:
            length = hvx_bytes(target)
            return [f"-mv{hexagon_version(target)}", *["-mhvx", f"-mhvx-length={length}b"] * bool(length)]
        case TargetArch.RISCV, 32 if target.os is TargetOS.NoOS:
            return ["-march=rv32imac", "-mabi=ilp32"]
        case TargetArch.RISCV, bits:
            return [f"-march=rv{bits}gc", "-mabi=lp64d" if bits == 64 else "-mabi=ilp32d"]
    return []


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise HalideError(f"{variable} cannot be read: {error}.", "quote it as for a shell.") from None


def is_native(target: Target) -> bool:
    host = get_host_target()
    return (target.arch, target.bits) == (host.arch, host.bits) and target.os is host.os


@functools.cache
def _major_version(clang: str) -> int:
    return int(Tool((clang,)).run("-dumpversion").partition(b".")[0])


def clang_for(target: Target, clang: str) -> list[str]:
    command = [clang, f"--target={triple(target)}", *processor_flags(target)]
    has_headers = (
        target.os is TargetOS.Linux and Path("/usr", gnu_triple(target), "include", "stdio.h").exists()
    )
    if not has_headers and not is_native(target):
        command += [
            "-ffreestanding",
            "-fbuiltin",
            "-nostdlibinc",
            "-isystem",
            str(runtime.DIRECTORY / "include"),
        ]
    if target.arch is TargetArch.Hexagon and _major_version(clang) >= 19:
        command += [word for flag in FAULTY_PASSES for word in ("-Xclang", "-mllvm", "-Xclang", flag)]
        command += ["-Qunused-arguments"]
    return command + ["-mno-incremental-linker-compatible"] * (target.os is TargetOS.Windows)


def _command(target: Target, needs_clang: bool) -> list[str]:
    if chosen := _words("TARGET_CC"):
        if not shutil.which(chosen[0]):
            raise HalideError(f"TARGET_CC names {chosen[0]!r}, but there is no such program.", _GET_CLANG)
        if not needs_clang or Tool(tuple(chosen)).is_clang:
            return chosen
    if is_native(target) and not needs_clang:
        return [*find_compiler().command]
    if target.arch is TargetArch.Hexagon and (sdk := shutil.which("hexagon-clang")):
        return [sdk, *processor_flags(target)]
    if clang := find_tool("clang"):
        return clang_for(target, clang)
    name = f"{gnu_triple(target)}-gcc"
    if not needs_clang and (gcc := find_tool(name)):
        return [gcc, *processor_flags(target)]
    if needs_clang:
        raise HalideError("Bitcode and LLVM assembly need clang, which is not on PATH.", _GET_CLANG)
    other = "hexagon-clang, from the Hexagon SDK" if target.arch is TargetArch.Hexagon else name
    raise HalideError(
        f"Objects for {target} need clang or {other}, and neither is on PATH.",
        f"{_GET_CLANG[:-1]}; the output c_source needs none.",
    )


def compiler_for(target: Target, needs_clang: bool = False) -> Tool:
    flags = ["-O2", *FLOAT_FLAGS]
    if target.os is TargetOS.NoOS:
        flags += ["-ffreestanding", "-fno-stack-protector", "-ffunction-sections", "-fdata-sections"]
    elif target.os is not TargetOS.Windows and target.arch is not TargetArch.WebAssembly:
        flags.append("-fPIC")
    return Tool((*_command(target, needs_clang), *flags, *_words("TARGET_CFLAGS")))


def archive(target: Target, members: dict[str, bytes]) -> bytes:
    """A static library, with no times or owners in it."""
    is_elf = target.os not in (TargetOS.Windows, TargetOS.OSX, TargetOS.IOS)
    if llvm := find_tool("llvm-ar"):
        form = "gnu" if is_elf or target.os is TargetOS.Windows else "darwin"
        return Tool((llvm,)).product(members, f"--format={form}", "rcsD", "product", *members)
    if (is_elf or is_native(target)) and (ar := find_tool(f"{gnu_triple(target)}-ar", "ar")):
        return Tool((ar,)).product(members, "rcs" + "D" * is_elf, "product", *members)
    raise HalideError(
        f"A static library for {target} needs llvm-ar, which is not on PATH.",
        "install it (apt install llvm), or ask for an object instead.",
    )
