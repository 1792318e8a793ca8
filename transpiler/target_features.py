"""The parts of a target, how a target string spells them, and which features imply others."""

import enum
import re


class _Choice(enum.Enum):
    """Numbered as in Halide, but never equal to an integer or to a member of another enum."""

    # Enum's own hash is written in Python, and features are looked up often.
    __hash__ = object.__hash__

    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__


class TargetArch(_Choice):
    """An instruction set."""

    ArchUnknown = 0
    X86 = 1
    ARM = 2
    Hexagon = 3
    POWERPC = 4
    WebAssembly = 5
    RISCV = 6
    MIPS = 7


class TargetOS(_Choice):
    """An operating system; `NoOS` is bare metal."""

    OSUnknown = 0
    Linux = 1
    Windows = 2
    OSX = 3
    Android = 4
    IOS = 5
    QuRT = 6
    NoOS = 7
    Fuchsia = 8
    wasmrt = 9


class TargetProcessorTune(_Choice):
    """A processor to tune for. It never changes which instructions may be used."""

    TuneGeneric = 0
    TuneK8 = 1
    TuneK8_SSE3 = 2
    TuneAMDFam10 = 3
    TuneBtVer1 = 4
    TuneBdVer1 = 5
    TuneBdVer2 = 6
    TuneBdVer3 = 7
    TuneBdVer4 = 8
    TuneBtVer2 = 9
    TuneZnVer1 = 10
    TuneZnVer2 = 11
    TuneZnVer3 = 12
    TuneZnVer4 = 13
    TuneZnVer5 = 14


class DeviceAPI(_Choice):
    """Where a loop runs."""

    vars()["None"] = 0  # A keyword, so it cannot be assigned by name.
    Host = 1
    Default_GPU = 2
    CUDA = 3
    OpenCL = 4
    Metal = 5
    Hexagon = 6
    Vulkan = 9


class TargetFeature(_Choice):
    """An instruction set extension, a device API or a code generation option."""

    JIT = 0
    Debug = 1
    EnableBacktraces = 2
    NoAsserts = 3
    NoBoundsQuery = 4
    SSE41 = 5
    AVX = 6
    AVX2 = 7
    AVXVNNI = 8
    FMA = 9
    FMA4 = 10
    F16C = 11
    ARMv7s = 12
    NoNEON = 13
    VSX = 14
    POWER_ARCH_2_07 = 15
    CUDA = 16
    CUDACapability30 = 17
    CUDACapability32 = 18
    CUDACapability35 = 19
    CUDACapability50 = 20
    CUDACapability61 = 21
    CUDACapability70 = 22
    CUDACapability75 = 23
    CUDACapability80 = 24
    CUDACapability86 = 25
    OpenCL = 26
    CLDoubles = 27
    CLAtomics64 = 28
    UserContext = 29
    Profile = 30
    NoRuntime = 31
    Metal = 32
    CPlusPlusMangling = 33
    LargeBuffers = 34
    HVX_128 = 35
    HVX = 35
    HVX_v62 = 36
    FuzzFloatStores = 37
    SoftFloatABI = 38
    MSAN = 39
    AVX512 = 40
    AVX512_KNL = 41
    AVX512_Skylake = 42
    AVX512_Cannonlake = 43
    AVX512_Zen4 = 44
    AVX512_Zen5 = 45
    AVX512_SapphireRapids = 46
    TraceLoads = 47
    TraceStores = 48
    TraceRealizations = 49
    TracePipeline = 50
    HVX_v65 = 51
    HVX_v66 = 52
    HVX_v68 = 53
    CLHalf = 54
    StrictFloat = 55
    TSAN = 56
    ASAN = 57
    D3D12Compute = 58
    CheckUnsafePromises = 59
    HexagonDma = 60
    EmbedBitcode = 61
    EnableLLVMLoopOpt = 62
    WasmMvpOnly = 63
    WasmSimd128 = 64
    WasmThreads = 65
    WasmBulkMemory = 66
    WebGPU = 67
    SVE = 68
    SVE2 = 69
    EGL = 70
    ARMDotProd = 71
    ARMFp16 = 72
    LLVMLargeCodeModel = 73
    RVV = 74
    ARMv8a = 75
    ARMv81a = 76
    ARMv82a = 77
    ARMv83a = 78
    ARMv84a = 79
    ARMv85a = 80
    ARMv86a = 81
    ARMv87a = 82
    ARMv88a = 83
    ARMv89a = 84
    SanitizerCoverage = 85
    ProfileByTimer = 86
    SPIRV = 87
    Vulkan = 88
    VulkanInt8 = 89
    VulkanInt16 = 90
    VulkanInt64 = 91
    VulkanFloat16 = 92
    VulkanFloat64 = 93
    VulkanV10 = 94
    VulkanV12 = 95
    VulkanV13 = 96
    Semihosting = 97
    AVX10_1 = 98
    X86APX = 99
    Simulator = 100
    FeatureEnd = 101
    HVX_64 = 102


_F = TargetFeature

_IRREGULAR = {
    "OpenCL": "opencl",
    "CLDoubles": "cl_doubles",
    "CLAtomics64": "cl_atomics64",
    "CPlusPlusMangling": "c_plus_plus_name_mangling",
    "AVX512_SapphireRapids": "avx512_sapphirerapids",
    "CLHalf": "cl_half",
    "EnableLLVMLoopOpt": "enable_llvm_loop_opt",
    "WasmMvpOnly": "wasm_mvponly",
    "WebGPU": "webgpu",
    "ARMDotProd": "arm_dot_prod",
    "ARMFp16": "arm_fp16",
    "LLVMLargeCodeModel": "llvm_large_code_model",
}


def _spelling(name: str) -> str:
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    name = re.sub("^Vulkan(?=.)", "vk_", name.replace("CUDACapability", "cuda_capability_"))
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


# HVX has two names, and a target string shows both.
FEATURES = {_spelling(name): f for name, f in _F.__members__.items() if f is not _F.FeatureEnd}
ARCH_NAMES = {arch: arch.name.lower() for arch in TargetArch} | {
    TargetArch.ArchUnknown: "arch_unknown",
    TargetArch.WebAssembly: "wasm",
}
OS_NAMES = {system: system.name.lower() for system in TargetOS} | {TargetOS.OSUnknown: "os_unknown"}
TUNE_NAMES = {tune: "tune_" + tune.name.removeprefix("Tune").lower() for tune in TargetProcessorTune}


def _named(names: str) -> frozenset[TargetFeature]:
    return frozenset(FEATURES[name] for name in names.split())


GPU_FEATURES = _named("cuda opencl metal d3d12compute vulkan webgpu")

_X86 = _named(
    "sse41 avx avx2 avxvnni fma fma4 f16c avx512 avx512_knl avx512_skylake avx512_cannonlake"
    " avx512_sapphirerapids avx512_zen4 avx512_zen5"
)
_ARM = _named("armv7s armv81a no_neon sve sve2 arm_dot_prod arm_fp16")
_WASM = _named("wasm_mvponly wasm_simd128 wasm_threads wasm_bulk_memory")
_HVX = _named("hvx hvx_64 hvx_v62 hvx_v65 hvx_v66 hvx_v68")
_OTHER = _named("vsx power_arch_2_07 rvv")

# Only the combinations that Halide refuses, so that every string it takes is taken here.
FOREIGN_FEATURES = {
    TargetArch.X86: _ARM | _WASM | _OTHER,
    TargetArch.ARM: _X86 | _WASM | _OTHER,
    TargetArch.WebAssembly: _X86 | _ARM | _HVX | _OTHER,
}

# Direct implications; `Target.implied_features` closes over them.
IMPLIES: dict[TargetFeature, frozenset[TargetFeature]] = {
    FEATURES[name]: _named(implied)
    for name, implied in {
        "avx": "sse41",
        "f16c": "avx",
        "fma": "avx",
        "fma4": "avx",
        "avx2": "avx fma f16c",
        "avxvnni": "avx2",
        "avx10_1": "avx2",
        "avx512": "avx2",
        "avx512_knl": "avx512",
        "avx512_skylake": "avx512",
        "avx512_cannonlake": "avx512_skylake",
        "avx512_zen4": "avx512_cannonlake",
        "avx512_zen5": "avx512_zen4 avxvnni",
        "avx512_sapphirerapids": "avx512_zen4 avxvnni",
        "armv81a": "armv8a",
        **{f"armv8{minor}a": f"armv8{minor - 1}a" for minor in range(2, 10)},
        "sve2": "arm_dot_prod arm_fp16",
        "hvx_v65": "hvx_v62",
        "hvx_v66": "hvx_v65",
        "hvx_v68": "hvx_v66",
        "power_arch_2_07": "vsx",
    }.items()
}
