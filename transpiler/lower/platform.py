"""What a target's system offers the emitted code, and which options its features ask for."""

from dataclasses import dataclass

from ..ir.node import Variable
from ..ir.types import HANDLE, I32, Number
from ..program.devices import GPU_SYSTEMS, gpu_api
from ..target import DeviceAPI, Target, TargetArch, TargetFeature, TargetOS

# The first argument under the feature user_context, which every hook is then given.
USER_CONTEXT = Variable("user_context", HANDLE)
# On 32-bit targets. runtime_c/variants/small.c checks it.
SMALL_COORDINATE_LIMIT = 250_000_000
GPU_COORDINATE_LIMIT = 500_000_000  # runtime_c/variants/gpu.c checks it.


def hexagon_version(target: Target) -> int:
    return max(
        (int(f.name[-2:]) for f in target.implied_features() if f.name.startswith("HVX_v")), default=62
    )


def hvx_bytes(target: Target) -> int:
    """The length of a vector, or 0 without HVX."""
    if target.has_feature(TargetFeature.HVX_64):
        return 64
    return 128 * any(feature.name.startswith("HVX") for feature in target.implied_features())


@dataclass(frozen=True)
class Platform:
    target: Target
    is_jit: bool = False
    is_kernel: bool = False  # it answers to a host, which words its errors
    is_embedded: bool = False  # it is part of a user's file, and exports nothing
    is_device: bool = False  # it is the code of a GPU's kernels

    def _has(self, feature: TargetFeature) -> bool:
        return self.target.has_feature(feature)

    @property
    def is_bare(self) -> bool:
        """No heap, threads, mutable globals or C library."""
        return self.target.os is TargetOS.NoOS

    @property
    def has_libm(self) -> bool:
        """On Hexagon each of its functions would be a call, and no faster than our own."""
        return not self.is_bare and self.target.arch is not TargetArch.Hexagon

    @property
    def has_dsp(self) -> bool:
        """Whether it is a host that can offload stages."""
        return self.target.arch is not TargetArch.Hexagon and hvx_bytes(self.target) > 0

    @property
    def gpu(self) -> DeviceAPI | None:
        return gpu_api(self.target)

    @property
    def may_meet_gpu_buffers(self) -> bool:
        """Whether it has no GPU itself, but its caller may. In the JIT, Python sees to those."""
        return not self.is_jit and not self.gpu and self.target.os in GPU_SYSTEMS

    @property
    def dsp(self) -> Target:
        kept = ("HVX", "NoAsserts", "StrictFloat")
        features = [f for f in self.target.implied_features() if f.name.startswith(kept)]
        return Target(
            TargetOS.QuRT,
            TargetArch.Hexagon,
            32,
            [*features, *[TargetFeature.HVX] * (hvx_bytes(self.target) == 128)],
        )

    @property
    def limits_sizes(self) -> bool:
        """Whether buffers must suit 32-bit code."""
        return self.target.bits == 32 or self.has_dsp

    @property
    def limits_gpu_sizes(self) -> bool:
        """Whether buffers must suit kernels that count in int32."""
        return self.gpu is not None and not self._has(TargetFeature.LargeBuffers)

    @property
    def is_small(self) -> bool:
        """Whether coordinates are kept in int32 where they fit."""
        return self.target.bits == 32 or self.is_device

    @property
    def coordinates(self) -> tuple[Number, Number]:
        """The range of a buffer's first and last coordinates."""
        limit = SMALL_COORDINATE_LIMIT if self.limits_sizes else GPU_COORDINATE_LIMIT * self.limits_gpu_sizes
        return (-limit - 1, limit + 1) if limit else (I32.lo, I32.hi)

    @property
    def alignment(self) -> int:
        """Of each array in the working memory: a vector, a cache line, or without either a double."""
        if self.is_device:
            return 16
        if self.target.arch is TargetArch.Hexagon or self.has_dsp:
            return 128
        return 8 if self.is_bare and self.is_small else 64

    @property
    def has_user_context(self) -> bool:
        return self._has(TargetFeature.UserContext) and not self.is_jit

    @property
    def checks_arguments(self) -> bool:
        """The JIT always does, since it acts on what the checks find."""
        return self.is_jit or not self._has(TargetFeature.NoAsserts)

    @property
    def words_errors(self) -> bool:
        return self.is_jit or not (self.is_bare or self.is_kernel or self.is_embedded)

    @property
    def logs(self) -> bool:
        return self._has(TargetFeature.Debug)

    @property
    def profiles(self) -> bool:
        return self._has(TargetFeature.Profile) or self._has(TargetFeature.ProfileByTimer)
