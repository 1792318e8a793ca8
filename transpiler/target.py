"""`Target`: the machine that code is generated for, and the options it is generated with."""

import difflib
import os
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple, Protocol

from .errors import HalideError
from .target_features import (
    ARCH_NAMES,
    FEATURES,
    FOREIGN_FEATURES,
    GPU_FEATURES,
    IMPLIES,
    OS_NAMES,
    TUNE_NAMES,
    DeviceAPI,
    TargetArch,
    TargetFeature,
    TargetOS,
    TargetProcessorTune,
)
from .target_host import host_string

__all__ = [
    "DeviceAPI",
    "Target",
    "TargetArch",
    "TargetFeature",
    "TargetOS",
    "TargetProcessorTune",
    "get_host_target",
    "get_jit_target_from_environment",
    "get_target_from_environment",
    "target_feature_for_device_api",
]

_F = TargetFeature

_FORMAT = "write arch-bits-os and then any features, as in 'x86-64-linux-avx2', or start with 'host'."
_TRACE_ALL = ("trace_loads", "trace_realizations", "trace_stores")
# The words that set one field each.
_FIELDS: dict[str, tuple[str, Any]] = {
    **{name: ("arch", arch) for arch, name in ARCH_NAMES.items() if arch is not TargetArch.ArchUnknown},
    **{name: ("os", system) for system, name in OS_NAMES.items() if system is not TargetOS.OSUnknown},
    **{name: ("processor_tune", tune) for tune, name in TUNE_NAMES.items()},
    "32": ("bits", 32),
    "64": ("bits", 64),
}
_DEVICE_FEATURES = {
    DeviceAPI.CUDA: _F.CUDA,
    DeviceAPI.OpenCL: _F.OpenCL,
    DeviceAPI.Metal: _F.Metal,
    DeviceAPI.Hexagon: _F.HVX,
    DeviceAPI.Vulkan: _F.Vulkan,
}


class _Sized(Protocol):
    def bytes(self) -> int: ...


class _ValueType(Protocol):
    def bits(self) -> int: ...
    def is_float(self) -> bool: ...
    def is_handle(self) -> bool: ...


class _Spec(NamedTuple):
    """A target's value. It is immutable, so whatever is derived from it can be cached."""

    os: TargetOS = TargetOS.OSUnknown
    arch: TargetArch = TargetArch.ArchUnknown
    bits: int = 0
    processor_tune: TargetProcessorTune = TargetProcessorTune.TuneGeneric
    features: frozenset[TargetFeature] = frozenset()
    vector_bits: int = 0


class Target:
    """An architecture, a pointer width, an OS and a set of features.

    `Target("x86-64-linux-avx2")`, `Target("host")` or `Target(os, arch, bits[, tune][, features])`.
    """

    __slots__ = ("_spec", "_text")
    _spec: _Spec
    _text: str

    def __init__(self, *args: Any) -> None:
        self._text = ""
        match args:
            case ():
                self._spec = _Spec()
            case (str(text),):
                self._spec = _from_string(text)
            case (Target() as other,):
                self._spec = other._spec
            case (TargetOS() as system, TargetArch() as arch, int(bits), *rest) if len(rest) <= 2:
                self._spec = _Spec(system, arch, bits)
                if len(rest) == 2 or (rest and isinstance(rest[0], TargetProcessorTune)):
                    self.processor_tune = rest.pop(0)
                if rest:
                    self.set_features(rest[0])
                    _check_features(self._spec)
            case _:
                raise HalideError(
                    f"Cannot make a Target from {', '.join(map(repr, args))}.",
                    "pass a target string, or a TargetOS, a TargetArch, the bits and a list of features.",
                )

    def _update(self, **fields: Any) -> None:
        self._spec = self._spec._replace(**fields)
        self._text = ""

    @property
    def os(self) -> TargetOS:
        """The operating system."""
        return self._spec.os

    @os.setter
    def os(self, value: TargetOS) -> None:
        self._update(os=_expect(value, TargetOS))

    @property
    def arch(self) -> TargetArch:
        """The instruction set."""
        return self._spec.arch

    @arch.setter
    def arch(self, value: TargetArch) -> None:
        self._update(arch=_expect(value, TargetArch))

    @property
    def bits(self) -> int:
        """The width of a pointer."""
        return self._spec.bits

    @bits.setter
    def bits(self, value: int) -> None:
        self._update(bits=_expect(value, int))

    @property
    def processor_tune(self) -> TargetProcessorTune:
        """The processor to tune for."""
        return self._spec.processor_tune

    @processor_tune.setter
    def processor_tune(self, value: TargetProcessorTune) -> None:
        self._update(processor_tune=_expect(value, TargetProcessorTune))

    @property
    def vector_bits(self) -> int:
        """The width of scalable vectors, from `vector_bits_N`; 0 if it is not given."""
        return self._spec.vector_bits

    def has_feature(self, feature: TargetFeature) -> bool:
        """Whether the feature itself is set; see also `implied_features`."""
        # FeatureEnd stands for "nothing needed", as `target_feature_for_device_api` returns it.
        return _expect(feature, TargetFeature) in self._spec.features or feature is _F.FeatureEnd

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether at least one of the features is set."""
        return any(map(self.has_feature, _feature_set(features)))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether all of the features are set."""
        return all(map(self.has_feature, _feature_set(features)))

    def implied_features(self) -> frozenset[TargetFeature]:
        """The features that are set and all that follow from them, as AVX and FMA do from AVX2."""
        return _closure(self._spec.features)

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        """Turn a feature on or off, in place."""
        self.set_features([f], value)

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        """Turn features on or off, in place."""
        given = _feature_set(features) - {_F.FeatureEnd}
        self._update(features=self._spec.features | given if value else self._spec.features - given)

    def with_feature(self, feature: TargetFeature) -> Target:
        """A copy with the feature on."""
        result = self.__copy__()
        result.set_feature(feature)
        return result

    def without_feature(self, feature: TargetFeature) -> Target:
        """A copy with the feature off."""
        result = self.__copy__()
        result.set_feature(feature, False)
        return result

    def has_gpu_feature(self) -> bool:
        """Whether any GPU API is named."""
        return not GPU_FEATURES.isdisjoint(self._spec.features)

    def has_large_buffers(self) -> bool:
        """Whether this is a 64-bit target with `large_buffers`."""
        return self.bits == 64 and self.has_feature(_F.LargeBuffers)

    def maximum_buffer_size(self) -> int:
        """Halide's limit in bytes on a buffer for this target."""
        return 2**63 - 1 if self.has_large_buffers() else 2**31 - 1

    def natural_vector_size(self, type: _Sized) -> int:
        """How many values of the type fill one SIMD register."""
        if self.os is TargetOS.OSUnknown or self.arch is TargetArch.ArchUnknown or not self.bits:
            raise HalideError(f"The target {self} is incomplete, so it has no vector size.", _FORMAT)
        size = type.bytes() if callable(getattr(type, "bytes", None)) else 0
        if size <= 0:
            raise HalideError(f"{type!r} has no vector size.", "pass a Type such as hl.UInt(8).")
        is_float = hasattr(type, "is_float") and type.is_float()
        return max(self._register_bytes(is_float) // size, 1)

    def _register_bytes(self, is_float: bool) -> int:
        """0 where there are no vectors of that kind."""
        features = self._spec.features
        scalable = self.vector_bits // 8
        match self.arch:
            case TargetArch.X86:
                # Not the implied features: a schedule must get the widths that it gets from Halide.
                if _F.AVX512_Skylake in self.implied_features():
                    return 64
                if _F.AVX512 in features or _F.AVX512_KNL in features:
                    return 64 if is_float else 32
                return 32 if _F.AVX2 in features or (is_float and _F.AVX in features) else 16
            case TargetArch.ARM:
                wide = _F.SVE2 in features or (is_float and _F.SVE in features)
                return scalable if scalable and wide else 16
            case TargetArch.Hexagon:
                if _F.HVX not in features and _F.HVX_64 not in features:
                    raise HalideError(f"The target {self} has no vector unit.", "add the feature hvx.")
                return 0 if is_float else 64 if _F.HVX_64 in features else 128
            case TargetArch.WebAssembly:
                return 16 if _F.WasmSimd128 in features else 0
            case TargetArch.RISCV:
                return scalable if _F.RVV in features else 0
        return 16

    def supported(self) -> bool:
        """Whether code can be generated for the target. Portable C suits them all."""
        return True

    def supports_device_api(self, device: DeviceAPI) -> bool:
        """Whether the target has the feature that the device API needs."""
        if device is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        return self.has_feature(target_feature_for_device_api(device))

    def supports_type(self, type: _ValueType, device: DeviceAPI | None = None) -> bool:
        """Whether the device, or else every device that the target names, has values of the type."""
        features = self._spec.features
        bits, is_float = type.bits(), type.is_float()
        if device is None:
            if bits != 64:
                return True
            apis = features & GPU_FEATURES
        elif device is DeviceAPI.Default_GPU:
            apis = features & GPU_FEATURES
        else:
            apis = frozenset([target_feature_for_device_api(device)])
        if bits == 64 and apis & {_F.Metal, _F.D3D12Compute, _F.WebGPU}:
            return False
        if bits == 64 and is_float and _F.OpenCL in apis and _F.CLDoubles not in features:
            return False
        if _F.Vulkan in apis and not (device is not None and type.is_handle()):
            needed = FEATURES.get(f"vk_{'float' if is_float else 'int'}{bits}")
            return needed is None or needed in features
        return True

    def to_string(self) -> str:
        """The canonical target string, with features in alphabetical order."""
        if not self._text:
            self._text = _to_string(self._spec)
        return self._text

    @staticmethod
    def validate_target_string(name: str) -> bool:
        """Whether the string is well formed. Its features may still not suit its architecture."""
        try:
            _parse(_expect(name, str))
        except HalideError:
            return False
        return True

    def __copy__(self) -> Target:
        result = Target.__new__(Target)
        result._spec, result._text = self._spec, self._text
        return result

    def __eq__(self, other: object) -> bool:
        return self._spec == other._spec if isinstance(other, Target) else NotImplemented

    def __str__(self) -> str:
        return self.to_string()

    def __repr__(self) -> str:
        return f"<transpiler.Target {self}>"


def _expect[T](value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise HalideError(f"Expected a value of type {kind.__name__}, not {value!r}.")
    return value


def _feature_set(features: object) -> frozenset[TargetFeature]:
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise HalideError(f"Expected a list of TargetFeatures, not {features!r}.")
    return frozenset(_expect(feature, TargetFeature) for feature in features)


@lru_cache(maxsize=256)
def _closure(features: frozenset[TargetFeature]) -> frozenset[TargetFeature]:
    while (more := features.union(*(IMPLIES[f] for f in features if f in IMPLIES))) != features:
        features = more
    return features


@lru_cache(maxsize=256)
def _to_string(spec: _Spec) -> str:
    parts = [ARCH_NAMES[spec.arch], str(spec.bits), OS_NAMES[spec.os]]
    if spec.processor_tune is not TargetProcessorTune.TuneGeneric:
        parts.append(TUNE_NAMES[spec.processor_tune])
    parts += sorted(name for name, feature in FEATURES.items() if feature in spec.features)
    if spec.vector_bits:
        parts.append(f"vector_bits_{spec.vector_bits}")
    return "-".join(parts).replace("-".join(_TRACE_ALL), "trace_all")


def _parse(text: str) -> _Spec:
    words = text.split("-")
    from_host = words[0] == "host"
    base = _host() if from_host else _Spec()
    fields: dict[str, Any] = {}
    features = set(base.features)
    for word in words[from_host:]:
        if word in FEATURES:
            features.add(FEATURES[word])
        elif word in _FIELDS:
            field, value = _FIELDS[word]
            if field in fields:
                raise HalideError(f"The target {text!r} gives its {field} twice.", _FORMAT)
            fields[field] = value
        elif word == "trace_all":
            features.update(FEATURES[name] for name in _TRACE_ALL)
        elif width := re.fullmatch("vector_bits_([0-9]{1,9})", word):
            fields["vector_bits"] = int(width[1])
        elif word == "host":
            raise HalideError(f"In the target {text!r}, 'host' can only come first.", _FORMAT)
        else:
            close = difflib.get_close_matches(word.lower(), [*FEATURES, *_FIELDS, "host"], n=1)
            raise HalideError(
                f"In the target {text!r}, {word!r} is not an architecture, a bit width, an OS or a feature.",
                f"did you mean {close[0]!r}?" if close else _FORMAT,
            )
    if from_host:
        if fields.get("arch", base.arch) is not base.arch:
            raise HalideError(f"The target {text!r} mixes the host with another architecture.", _FORMAT)
    elif missing := [field for field in ("arch", "bits", "os") if field not in fields]:
        raise HalideError(f"The target {text!r} does not give its {' or '.join(missing)}.", _FORMAT)
    return base._replace(features=frozenset(features), **fields)


@lru_cache(maxsize=256)
def _from_string(text: str) -> _Spec:
    spec = _parse(text or "host")
    _check_features(spec)
    return spec


def _check_features(spec: _Spec) -> None:
    foreign = spec.features & FOREIGN_FEATURES.get(spec.arch, frozenset())
    if foreign:
        names = ", ".join(name for name, feature in FEATURES.items() if feature in foreign)
        raise HalideError(
            f"The target {_to_string(spec)} has features that {ARCH_NAMES[spec.arch]} lacks: {names}.",
            "remove them, or change the architecture.",
        )


@cache
def _host() -> _Spec:
    return _parse(host_string())


def get_host_target() -> Target:
    """This machine, with the features of its CPU."""
    return Target("host")


def get_target_from_environment() -> Target:
    """The target in `HL_TARGET`, or else the host."""
    return Target(os.environ.get("HL_TARGET", ""))


def get_jit_target_from_environment() -> Target:
    """The target in `HL_JIT_TARGET`, or else the host, with the feature `jit`."""
    return _jit_target(os.environ.get("HL_JIT_TARGET", "")).__copy__()


@lru_cache(maxsize=16)
def _jit_target(text: str) -> Target:
    target, host = Target(text).with_feature(_F.JIT), _host()
    if (target.arch, target.bits, target.os) != (host.arch, host.bits, host.os):
        raise HalideError(
            f"HL_JIT_TARGET is {text!r}, which cannot run on this machine, {_to_string(host)}.",
            "unset it, or change only the features; HL_TARGET is the one for cross-compiling.",
        )
    if target.has_feature(_F.NoBoundsQuery):
        raise HalideError(
            f"HL_JIT_TARGET is {text!r}, but the JIT needs bounds queries.", "remove no_bounds_query."
        )
    target.to_string()  # Copies inherit the cached string.
    return target


def target_feature_for_device_api(device: DeviceAPI) -> TargetFeature:
    """The feature that enables a device API; `FeatureEnd` where there is no single one."""
    return _DEVICE_FEATURES.get(_expect(device, DeviceAPI), _F.FeatureEnd)
