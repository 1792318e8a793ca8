"""How each GPU language spells what plain C lacks."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

from ..ir import op
from ..ir.stmt import GpuLevel
from ..ir.types import F32, F64, I32, I64, U32, U64, DType, c_name, opaque
from ..target import DeviceAPI


class Space(enum.Enum):
    GLOBAL = enum.auto()
    SHARED = enum.auto()


@dataclass(frozen=True)
class Dialect:
    """In the templates, {axis} is x, y or z and {number} 0, 1 or 2; {n} counts lanes of the type {T}."""

    name: str  # as in halide_NAME_device_interface, and runtime_c/gpu/NAME.c
    ending: str  # of its files, and of runtime_c/gpu/kernels.ENDING
    build: str  # what to say of building such a file
    kernel: str
    fixed_block: str  # with the {threads} of a block and its {sides}
    function: str
    table: str
    spaces: Mapping[Space, str]
    shared_declaration: str  # or nothing, if shared memory is a parameter
    positions: Mapping[GpuLevel, str]
    barrier: str
    # After a barrier in a branch, PoCL has all threads go as the first does. So barriers are moved out of
    # branches, and a loop or a branch that keeps one ends with one.
    shuns_branches: bool
    has_pointers: bool  # whether the host can pass an address inside an array
    float_suffix: str
    most_threads: int | None
    vector: str
    pack: str
    lane: str
    load: str
    store: str
    atomics: Mapping[tuple[str, DType], str]  # others are loops of compare and swap
    words: str  # that nothing may be called

    def pointer(self, element: DType, space: Space, read_only: bool = False) -> DType:
        return opaque(f"{'const ' * read_only}{self.spaces[space]}{c_name(element)} *")


def _on_words(template: str, spell: str) -> dict[tuple[str, DType], str]:
    names = {op.ADD: "add", op.MIN: "min", op.MAX: "max", op.AND: "and", op.OR: "or", op.XOR: "xor"}
    return {
        (operation, dtype): template.format(getattr(name, spell)()) + "({}, {})"
        for operation, name in names.items()
        for dtype in (I32, U32)
    }


CUDA = Dialect(
    name="cuda",
    ending="cu",
    build="Build it with --fmad=false, so that multiplies are fused with adds only where the code says so.",
    kernel='extern "C" __global__ void',
    fixed_block="__launch_bounds__({threads})",
    function="static __device__ inline",
    table="static __device__ const",
    spaces={Space.GLOBAL: "", Space.SHARED: ""},
    shared_declaration="extern __shared__ __align__(16) uint8_t {}[];",
    positions={GpuLevel.BLOCK: "blockIdx.{axis}", GpuLevel.THREAD: "threadIdx.{axis}"},
    barrier="__syncthreads()",
    shuns_branches=False,
    has_pointers=True,
    float_suffix="f",
    most_threads=1024,
    vector="tp_vector<{T},{n}>",
    pack="tp_pack<{T}>",
    lane="lane[{number}]",
    load="tp_load<{n}>({{0}})",
    store="tp_store({{0}}, {{1}})",
    atomics={
        **_on_words("atomic{}", "title"),
        **{(op.ADD, dtype): "atomicAdd({}, {})" for dtype in (F32, F64)},
        **{(op.ADD, dtype): "atomicAdd((unsigned long long *){}, {})" for dtype in (I64, U64)},
    },
    words="blockIdx blockDim gridDim threadIdx warpSize uint2 uint4 "
    "atomicAdd atomicMin atomicMax atomicAnd atomicOr atomicXor",
)

OPENCL = Dialect(
    name="opencl",
    ending="cl",
    build="It is OpenCL C 1.2.",
    kernel="__kernel void",
    fixed_block="__attribute__((reqd_work_group_size({sides})))",
    function="static inline",
    table="__constant",
    spaces={Space.GLOBAL: "__global ", Space.SHARED: "__local "},
    shared_declaration="",
    positions={GpuLevel.BLOCK: "get_group_id({number})", GpuLevel.THREAD: "get_local_id({number})"},
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    shuns_branches=True,
    has_pointers=False,
    float_suffix="",
    most_threads=None,
    vector="{short}{n}",
    pack="({short}{n})",
    lane="s{number:x}",
    load="vload{n}(0, {{0}})",
    store="vstore{n}({{1}}, 0, {{0}})",
    atomics=_on_words("atomic_{}", "lower"),
    words=" ".join(
        (
            "kernel global local constant generic read_only write_only read_write pipe half vec_step barrier",
            "get_group_id get_local_id uchar ushort uint ulong quad imaginary",
            *(f"atomic_{name}" for name in ("add", "min", "max", "and", "or", "xor", "cmpxchg")),
            *(
                f"{stem}{n}"
                for stem in "vload vstore char uchar short ushort int uint long ulong float double".split()  # noqa: SIM905
                for n in (2, 4, 8, 16)
            ),
        )
    ),
)

DIALECTS = {DeviceAPI.CUDA: CUDA, DeviceAPI.OpenCL: OPENCL}
