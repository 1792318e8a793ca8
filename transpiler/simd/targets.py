"""Which instruction set a target gets."""

from __future__ import annotations

from ..target import Target, TargetArch, TargetFeature
from .isa import InstructionSet
from .x86 import X86
from .x86.registers import Level


def instruction_set(target: Target) -> InstructionSet | None:
    """None means portable C."""
    features = target.implied_features()
    if target.arch is not TargetArch.X86:
        return None
    for feature, level in (
        (TargetFeature.AVX512_Cannonlake, Level.AVX512),
        (TargetFeature.AVX2, Level.AVX2),
        (TargetFeature.SSE41, Level.SSE41),
    ):
        if feature in features:
            has_vnni = level is Level.AVX512 and TargetFeature.AVX512_Zen4 in features
            return X86(level, ["fma"] * (TargetFeature.FMA in features) + ["avx512vnni"] * has_vnni)
    return None
