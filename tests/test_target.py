import copy
import pickle

import pytest

import transpiler
from tests.oracle import with_halide
from transpiler import target as hl
from transpiler.errors import HalideError
from transpiler.lang import types
from transpiler.target import DeviceAPI, Target, TargetArch, TargetOS, TargetProcessorTune
from transpiler.target import TargetFeature as F
from transpiler.target_features import FEATURES
from transpiler.target_host import describe

TYPES = [("UInt", 1), ("UInt", 8), ("Int", 16), ("Int", 32), ("Int", 64), ("BFloat", 16)]
TYPES += [("Float", 16), ("Float", 32), ("Float", 64)]
BASES = ["x86-64-linux", "arm-64-android", "wasm-32-wasmrt", "riscv-64-noos", "hexagon-32-qurt-hvx"]
BASES += ["powerpc-64-linux", "arm-64-ios-vector_bits_256", "riscv-32-fuchsia-vector_bits_512"]


def numbers(module):
    enums = ("TargetArch", "TargetOS", "TargetFeature", "TargetProcessorTune", "DeviceAPI")
    return {name: {k: int(v) for k, v in getattr(module, name).__members__.items()} for name in enums}


def method_names(module):
    return {name for name in dir(module.Target) if name[0] != "_"}


def test_names_and_numbers_match_halide():
    for name, members in with_halide(numbers).items():
        assert {member: int(getattr(getattr(hl, name), member)) for member in members} == members
    assert with_halide(method_names) <= method_names(transpiler)


def answers(module, text, devices):
    """None if the target is refused."""
    try:
        target = module.Target(text)
    except module.HalideError:
        return None
    queries = ("has_gpu_feature", "has_large_buffers", "maximum_buffer_size", "supported", "__str__")
    found = {query: getattr(target, query)() for query in queries}
    for kind, bits in TYPES:
        dtype = getattr(module, kind)(bits)
        found[kind, bits] = target.natural_vector_size(dtype), target.supports_type(dtype)
        for name in devices:
            device = getattr(module.DeviceAPI, name)
            found[kind, bits, name] = target.supports_device_api(device), target.supports_type(dtype, device)
    return found


@pytest.mark.parametrize("base", BASES)
def test_every_feature_behaves_as_in_halide(base):
    devices = [*with_halide(numbers)["DeviceAPI"]]
    for feature in FEATURES.keys() - {"hvx_64"}:
        text = f"{base}-{feature}"
        assert Target.validate_target_string(text)
        if theirs := with_halide(answers, text, devices):
            assert answers(transpiler, text, devices) == theirs, text
        else:
            with pytest.raises(HalideError, match=feature):
                Target(text)


def printed(m, tune, names):
    features = [getattr(m.TargetFeature, name) for name in names]
    tuning = getattr(m.TargetProcessorTune, tune)
    return str(m.Target(m.TargetOS.OSX, m.TargetArch.RISCV, 64, tuning, features))


def test_print_order_matches_halide():
    enums = with_halide(numbers)
    names = [name for name in enums["TargetFeature"] if name != "FeatureEnd"]
    for tune in enums["TargetProcessorTune"]:
        assert printed(hl, tune, names) == with_halide(printed, tune, names)


def host(module):
    return str(module.get_host_target())


def test_host_agrees_with_halide():
    ours, theirs = hl.get_host_target(), Target(with_halide(host))
    assert (ours.arch, ours.bits, ours.os) == (theirs.arch, theirs.bits, theirs.os)
    for feature in (F.SSE41, F.AVX, F.AVX2, F.FMA, F.F16C, F.AVX512, F.AVX512_Skylake):
        assert ours.has_feature(feature) == theirs.has_feature(feature)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("64-linux-sse41-x86-avx-avx", "x86-64-linux-avx-sse41"),
        ("mips-32-noos", "mips-32-noos"),
        ("hexagon-32-qurt-hvx_128", "hexagon-32-qurt-hvx-hvx_128"),
        ("x86-32-osx-trace_stores-trace_loads-trace_realizations", "x86-32-osx-trace_all"),
        ("x86-64-windows-vector_bits_256-avx-tune_k8", "x86-64-windows-tune_k8-avx-vector_bits_256"),
        ("x86-64-linux-tune_generic", "x86-64-linux"),
    ],
)
def test_strings_round_trip(text, canonical):
    assert Target(text).to_string() == canonical
    assert Target(canonical) == Target(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x86-64-linux-avx3", "did you mean 'avx"),
        ("x86-64", "does not give its os"),
        ("x86-arm-64-linux", "arch twice"),
        ("x86-16-linux", "'16' is not"),
        ("x86-64-linux-", "'' is not"),
        ("x86-64-linux-host", "only come first"),
        ("x86-64-linux-vector_bits_x", "'vector_bits_x' is not"),
        ("host-hexagon", "another architecture"),
    ],
)
def test_bad_strings(text, message):
    assert not Target.validate_target_string(text)
    with pytest.raises(HalideError, match=message):
        Target(text)


def test_constructors():
    linux = (TargetOS.Linux, TargetArch.X86, 64)
    assert str(Target()) == "arch_unknown-0-os_unknown"
    assert str(Target(*linux, [F.AVX])) == "x86-64-linux-avx"
    assert str(Target(*linux, TargetProcessorTune.TuneK8)) == "x86-64-linux-tune_k8"
    assert Target("") == Target("host") == hl.get_host_target()
    for args in [(3,), linux[:2], (*linux, F.AVX), (*linux, ["avx"]), (*linux, [], []), (*linux, [F.SVE])]:
        with pytest.raises(HalideError):
            Target(*args)
    with pytest.raises(HalideError, match="incomplete"):
        Target().natural_vector_size(types.UInt(8))


def test_changes_reach_the_string_and_no_other_target():
    target = Target("x86-64-linux-avx")
    others = [copy.copy(target), Target(target), pickle.loads(pickle.dumps(target))]
    assert str(target.with_feature(F.Debug).without_feature(F.AVX)) == "x86-64-linux-debug"
    assert str(target) == "x86-64-linux-avx"
    target.set_feature(F.AVX, False)
    assert str(target) == "x86-64-linux"
    target.arch, target.bits, target.os = TargetArch.ARM, 32, TargetOS.NoOS
    assert str(target) == "arm-32-noos"
    assert others == [Target("x86-64-linux-avx")] * 3
    hl.get_host_target().set_feature(F.Debug)
    assert not hl.get_host_target().has_feature(F.Debug)


def test_implied_features():
    avx2 = {F.AVX2, F.AVX, F.SSE41, F.FMA, F.F16C}
    assert Target("x86-64-linux-avx2").implied_features() == avx2
    zen4 = avx2 | {F.AVX512_Zen4, F.AVX512_Cannonlake, F.AVX512_Skylake, F.AVX512}
    assert Target("x86-64-linux-avx512_zen4").implied_features() == zen4
    assert Target("arm-64-linux-armv82a").implied_features() == {F.ARMv8a, F.ARMv81a, F.ARMv82a}


def test_environment(monkeypatch):
    monkeypatch.setenv("HL_TARGET", "arm-32-noos")
    monkeypatch.delenv("HL_JIT_TARGET", raising=False)
    assert str(hl.get_target_from_environment()) == "arm-32-noos"
    hl.get_jit_target_from_environment().set_feature(F.Debug)
    assert hl.get_jit_target_from_environment() == Target("host-jit")
    monkeypatch.setenv("HL_JIT_TARGET", "host-debug")
    assert hl.get_jit_target_from_environment() == Target("host-jit-debug")
    for text, message in [("hexagon-32-qurt", "cannot run"), ("host-no_bounds_query", "bounds queries")]:
        monkeypatch.setenv("HL_JIT_TARGET", text)
        with pytest.raises(HalideError, match=message):
            hl.get_jit_target_from_environment()


def test_devices():
    assert transpiler.host_supports_target_device(Target("host"))
    assert not transpiler.host_supports_target_device(Target("host-metal"))
    assert hl.target_feature_for_device_api(DeviceAPI.Hexagon) is F.HVX
    assert hl.target_feature_for_device_api(getattr(DeviceAPI, "None")) is F.FeatureEnd


def test_other_hosts():
    assert describe("arm64", 64, "darwin", {"ASIMDDP", "ASIMDHP"}, {}) == "arm-64-osx-arm_dot_prod-arm_fp16"
    assert describe("armv6l", 32, "linux", set(), {}) == "arm-32-linux-no_neon"
    assert describe("AMD64", 64, "win32", {"SSE41", "AVX"}, {}) == "x86-64-windows-sse41-avx"
    zen3 = {"vendor_id": "AuthenticAMD", "cpu family": "25", "model": "33"}
    found = describe("x86_64", 64, "linux", {"SSE41", "AVX", "AVX2", "FMA3", "F16C"}, zen3)
    assert str(Target(found)) == "x86-64-linux-tune_znver3-avx-avx2-f16c-fma-sse41"
