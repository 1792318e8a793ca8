"""Which instruction set a target gets."""

from ..lower.platform import hexagon_version, hvx_bytes
from ..target import Target, TargetArch, TargetFeature
from .isa import InstructionSet
lazy from .hvx import Hvx
lazy from .neon import Neon
lazy from .x86 import X86
lazy from .x86.registers import Level


def _x86(features: frozenset[TargetFeature]) -> InstructionSet | None:
    for feature, level in (
        (TargetFeature.AVX512_Cannonlake, Level.AVX512),
        (TargetFeature.AVX2, Level.AVX2),
        (TargetFeature.SSE41, Level.SSE41),
    ):
        if feature in features:
            has_vnni = level is Level.AVX512 and TargetFeature.AVX512_Zen4 in features
            return X86(level, ["fma"] * (TargetFeature.FMA in features) + ["avx512vnni"] * has_vnni)
    return None


def instruction_set(target: Target) -> InstructionSet | None:
    """None means portable C. Only the tables that are needed are imported."""
    features = frozenset(target.implied_features())
    if target.arch is TargetArch.ARM and TargetFeature.NoNEON not in features:
        return Neon(
            target.bits == 64, TargetFeature.ARMDotProd in features, TargetFeature.StrictFloat in features
        )
    if target.arch is TargetArch.Hexagon and (length := hvx_bytes(target)):
        return Hvx(hexagon_version(target), length)
    return _x86(features) if target.arch is TargetArch.X86 else None
