"""Finds out what this machine is, as a target string."""

import importlib
import os
import platform
import sys

from .errors import HalideError

_ARCH_PREFIXES = {
    "x86": ("x86", "amd64", "i386", "i486", "i586", "i686"),
    "arm": ("arm", "aarch64"),
    "powerpc": ("ppc", "powerpc"),
    "riscv": ("riscv",),
    "mips": ("mips",),
    "wasm": ("wasm",),
}
_SYSTEMS = {"darwin": "osx", "win32": "windows", "cygwin": "windows", "android": "android", "ios": "ios"}

# Each feature and the CPU flags that it needs, as NumPy names them.
_AVX512 = "AVX2 FMA3 F16C AVX512F AVX512CD"
_SKYLAKE = f"{_AVX512} AVX512VL AVX512BW AVX512DQ"
_CANNONLAKE = f"{_SKYLAKE} AVX512IFMA AVX512VBMI"
_ZEN4 = f"{_CANNONLAKE} AVX512_ICL AVX512BF16"
_NEEDS = {
    "x86": {
        "sse41": "SSE41",
        "avx": "AVX",
        "f16c": "AVX F16C",
        "fma": "AVX FMA3",
        "avx2": "AVX2 FMA3 F16C",
        "avxvnni": "AVX2 FMA3 F16C AVXVNNI",
        "avx512": _AVX512,
        "avx512_knl": f"{_AVX512} AVX512ER AVX512PF",
        "avx512_skylake": _SKYLAKE,
        "avx512_cannonlake": _CANNONLAKE,
        "avx512_zen4": f"{_ZEN4} AuthenticAMD",
        "avx512_zen5": f"{_ZEN4} AVXVNNI AuthenticAMD",
        "avx512_sapphirerapids": f"{_ZEN4} AVXVNNI AVX512FP16 GenuineIntel",
    },
    "arm": {"arm_dot_prod": "ASIMDDP", "arm_fp16": "ASIMDHP"},
    "powerpc": {"vsx": "VSX", "power_arch_2_07": "VSX2"},
}


def host_string() -> str:
    """The target string of this machine."""
    machine = os.uname().machine if hasattr(os, "uname") else platform.machine()
    bits = 64 if sys.maxsize > 2**32 else 32
    return describe(machine, bits, sys.platform, _cpu_flags(), _cpu_info())


def describe(machine: str, bits: int, system: str, flags: set[str], info: dict[str, str]) -> str:
    """The target string for a CPU with NumPy's `flags` and the /proc/cpuinfo fields in `info`."""
    arch = next((name for name, starts in _ARCH_PREFIXES.items() if machine.lower().startswith(starts)), None)
    if arch is None:
        raise HalideError(
            f"This machine's architecture, {machine!r}, is not one that targets can name.",
            "give an explicit target, such as hl.Target('riscv-64-linux'), and compile to C.",
        )
    # NumPy knows neither the vendor nor AVX-VNNI, and older versions do not know BF16.
    kernel_flags = info.get("flags", "").split()
    have = flags | {info.get("vendor_id", "")}
    have |= {name.replace("_", "").upper() for name in ("avx_vnni", "avx512_bf16") if name in kernel_flags}

    parts = [arch, str(bits), _SYSTEMS.get(system, "linux")]
    parts += [name for name, needs in _NEEDS.get(arch, {}).items() if have.issuperset(needs.split())]
    if arch == "arm" and bits == 32 and "NEON" not in have:
        parts.append("no_neon")
    if arch == "x86" and "AuthenticAMD" in have:
        model = info.get("model", "")
        zen = {
            "23": 2 if model.isdecimal() and int(model) >= 0x30 else 1,
            "25": 4 if "AVX512F" in have else 3,
            "26": 5,
        }.get(info.get("cpu family", ""))
        if zen:
            parts.append(f"tune_znver{zen}")
    return "-".join(parts)


def _cpu_flags() -> set[str]:
    """NumPy has asked the CPU already, and has checked that the OS saves the wide registers."""
    for package in ("numpy._core", "numpy.core"):
        try:
            features = importlib.import_module(f"{package}._multiarray_umath").__cpu_features__
        except ImportError, AttributeError:
            continue
        return {name for name, present in features.items() if present}
    return set()


def _cpu_info() -> dict[str, str]:
    """The first processor's entry only: the whole file is slow to produce on a large machine."""
    try:
        with open("/proc/cpuinfo", "rb", buffering=0) as file:
            text = file.read(4096).decode("ascii", "replace")
    except OSError:
        return {}
    fields = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}
