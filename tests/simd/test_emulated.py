"""NEON and HVX under QEMU: results beside x86's, the instructions that are chosen, and what stays scalar."""

import itertools

import numpy as np
import pytest

import transpiler as hl
from samples.aligned import ALIGNED
from samples.registry import SAMPLES
from tests.emit.driving import DRIVER, run_program, write_c, write_shim
from tests.simd.support import c_source, edge_values
from tests.support import AARCH64, ARMV7, CLANG, DOTPROD, EMULATED, HVX, HVX_V62, STRICT, command
from transpiler.native import cross
from transpiler.simd.targets import instruction_set
from transpiler.target_host import describe

x, y, c = hl.vars("x y c")


def unaligned(value):
    if not isinstance(value, np.ndarray):
        return value
    memory = np.empty(value.size + 3, value.dtype)[3:].reshape(value.shape)
    memory[...] = value
    return memory


@pytest.mark.parametrize("target", EMULATED)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_agrees_with_x86(name, target):
    sample = SAMPLES[name]
    ours, reference = sample.compile(hl, hl.Target(target)), sample.compile(hl)
    for size in ((301, 7), (19, 5)):
        inputs = [*map(unaligned, sample.inputs(*size))]
        actual, expected = unaligned(sample.new_output(*size)), sample.new_output(*size)
        ours(*inputs, actual)
        reference(*inputs, expected)
        assert sample.mismatch(actual, expected) is None


@pytest.mark.parametrize(
    ("name", "target"), [*zip(ALIGNED, itertools.cycle((HVX, HVX_V62))), ("conv_layer", DOTPROD)]
)
def test_a_schedule_for_one_processor_agrees_with_x86(name, target):
    sample = (ALIGNED | SAMPLES)[name]
    np.testing.assert_array_equal(sample.run(hl, 384, 8, hl.Target(target)), sample.run(hl, 384, 8))


@pytest.mark.parametrize("target", ["hexagon-32-qurt-hvx_64", "hexagon-32-noos-hvx_64-hvx_v65", HVX_V62, HVX])
@pytest.mark.parametrize("name", ["convolution", "channel_tables", "aligned_sobel"])
def test_hvx_builds_without_a_warning(name, target, tmp_path):
    target = hl.Target(target)
    assert "Q6_" in write_c(*(ALIGNED | SAMPLES)[name].build(hl, target), tmp_path, target)
    command(*cross.clang_for(target, CLANG), *STRICT, "-O1", "-c", "pipeline.c", cwd=tmp_path)


def test_neon_runs_in_openmp_threads(tmp_path):
    sample, target = SAMPLES["resize_fixed"], hl.Target(AARCH64)
    run = [*sample.inputs(131, 97), sample.new_output(131, 97)]
    assert "#pragma omp" in write_c(*sample.build(hl, target), tmp_path, target)
    write_shim(tmp_path, run)
    sources = ("pipeline.c", "shim.c", DRIVER)
    command(
        "aarch64-linux-gnu-gcc",
        *STRICT,
        "-O1",
        "-fopenmp",
        "-static",
        *sources,
        "-o",
        "program",
        cwd=tmp_path,
    )
    [actual] = run_program(tmp_path / "program", [run], "qemu-aarch64")
    np.testing.assert_array_equal(actual, sample.run(hl, 131, 97))


def weighted(image, weights, step=1):
    return sum(weight * hl.i32(image[step * x + i]) for i, weight in enumerate(weights))


# The input's type, a value, and the intrinsics that each target must use for it.
PATTERNS = {
    "smoothing": (
        np.uint8,
        lambda i: hl.u8((weighted(i, (3, 12, 1)) + 8) >> 4),
        {AARCH64: "vmlal_u8 vrshrn_n", HVX: "vtmpy _rnd_sat"},
    ),
    "sharpening": (
        np.uint8,
        lambda i: hl.u8_sat(weighted(i, (-3, 0, 14, 0, -3)) >> 3),
        {ARMV7: "vmlsl_u8 vqshrun_n", HVX: "vmpa vmpyacc"},
    ),
    "halving": (np.uint8, lambda i: hl.u16(weighted(i, (1, 1), 2)), {AARCH64: "vpaddlq_u8", HVX: "vdmpy"}),
    "quads": (
        np.uint8,
        lambda i: weighted(i, (99, -2, 127, 100), 4),
        {DOTPROD: "vdotq_s32", HVX: "vrmpy", ARMV7: "vld4"},
    ),
    "wide": (
        np.int16,
        lambda i: hl.i16_sat(weighted(i, (300, -7, 9)) >> 5),
        {AARCH64: "vqshrn_n_s32", HVX: "Vh_vasr_VwVwR_sat"},
    ),
    "neighbours": (
        np.uint8,
        lambda i: hl.max(*(i[x + d] for d in range(18))),
        {ARMV7: "vextq_u8", HVX: "vmax"},
    ),
    "ninths": (
        np.uint8,
        lambda i: hl.u16(weighted(i, (2, 3, 4))) / 9,
        {AARCH64: "vqdmulhq_s16", HVX: "s1_sat"},
    ),
    "table": (np.uint8, lambda i: i[hl.i32(i[x]) % 64], {AARCH64: "vqtbl4q", ARMV7: "vtbx4", HVX: "vlut32"}),
    "wide table": (np.uint16, lambda i: i[hl.i32(i[x]) % 32], {AARCH64: "vqtbl4q", HVX: "vlut16"}),
}


@pytest.mark.parametrize(
    ("name", "target"), [(name, t) for name, (*_, uses) in PATTERNS.items() for t in uses]
)
def test_a_pattern_gets_its_instructions(name, target, rng, tmp_path):
    dtype, value, uses = PATTERNS[name]
    data, f = hl.Buffer(edge_values(rng, dtype, 1300)), hl.Func("f")
    image = hl.ImageParam(data.type(), 1, "image")
    image.set(data)
    f[x] = value(image)
    expected = np.asarray(f.realize([301], hl.Target("x86-64-linux")))
    f.vectorize(x, 128 if target == HVX else 16)
    np.testing.assert_array_equal(np.asarray(f.emulate([301], target).result), expected)
    text = c_source(f, tmp_path, target)
    assert [word for word in uses[target].split() if word not in text] == []


@pytest.mark.parametrize(
    ("target", "word"), [(AARCH64, "vpadalq"), (DOTPROD, "vdotq"), (HVX, "vrmpyacc"), ("host", "_epi")]
)
@pytest.mark.parametrize("squares", [False, True])
def test_a_total_is_summed_across_lanes(target, word, squares, rng, tmp_path):
    data, total = edge_values(rng, np.uint8, 1000), hl.Func("total")
    image, r = hl.Buffer(data), hl.RDom([(0, 1000)])
    total[()] += hl.u32(image[r]) * (image[r] if squares else 1)
    total.update().atomic().vectorize(r, 128)
    assert total.realize(target=hl.Target(target))[()] == (data.astype(int) ** (1 + squares)).sum()
    assert word in c_source(total, tmp_path, target) or (squares and target == AARCH64)


def test_aligned_blocks_are_carried_and_prefetched(tmp_path):
    text = write_c(*ALIGNED["aligned_dilation"].build(hl, hl.Target(HVX)), tmp_path, hl.Target(HVX))
    assert all(
        word in text for word in ("Q6_V_valign_VVR", "_block = ", "Q6_l2fetch_AP", "tp_store_aligned(")
    )
    assert "tp_load(" not in text


def test_a_short_row_takes_a_predicated_vector():
    f = hl.Func("f")
    image = hl.Buffer(np.arange(127, dtype=np.uint8))
    f[x] = image[x] + 1
    f.vectorize(x, 128)
    one, all_ = (f.emulate([count], HVX) for count in (1, 127))
    np.testing.assert_array_equal(np.asarray(all_.result), np.arange(1, 128))
    assert all_.instructions - one.instructions < 10


@pytest.mark.parametrize(
    ("target", "value", "reason"),
    [
        (HVX, lambda i: hl.u8(i[x] * 0.7), "the loop over x, since HVX has no float32 lanes"),
        (
            HVX,
            lambda i: hl.u8(hl.popcount(hl.u64(i[x]) << 50)),
            "the conversion to uint8 of uint64, since HVX",
        ),
        (ARMV7, lambda i: hl.sqrt(hl.f32(i[x])), "the square root of float32, since NEON has no instruction"),
        (AARCH64, lambda i: i[hl.i32(i[x]) * 77], "reading image, since its lanes lie apart"),
    ],
)
def test_what_stays_scalar_is_explained(target, value, reason, tmp_path):
    f = hl.Func("f")
    f[x] = value(hl.ImageParam(hl.UInt(8), 1, "image"))
    f.vectorize(x, 128)
    assert f"Scalar: {reason}" in repr(f.explain(target))
    assert f"Scalar: {reason}" in c_source(f, tmp_path, target)


def test_weights_leave_the_loop_over_tiles(tmp_path):
    samples, taps = (hl.ImageParam(hl.Int(16), 1, name) for name in ("samples", "taps"))
    f, total, r = hl.Func("f"), hl.Func("total"), hl.RDom([(0, 4)])
    total[x] += hl.i32(samples[x + r]) * taps[r]
    f[x] = total[x] >> 3
    total.compute_at(f.vectorize(x, 8), x).vectorize(x).update().vectorize(x).unroll(r)
    text = c_source(f, tmp_path, AARCH64)
    assert text.index("vdup_n_s16(taps[") < text.index("for (int64_t xo")


@pytest.mark.parametrize("target", [AARCH64, ARMV7])
def test_vector_math_agrees_with_numpy(target, rng):
    data, f = rng.uniform(0.01, 9, 301).astype(np.float32), hl.Func("f")
    names = ("exp", "log", "sin", "cos", "tanh", "atan", "sqrt", "floor")
    f[x] = [getattr(hl, name)(hl.Buffer(data)[x]) for name in names]
    for name, actual in zip(names, f.vectorize(x, 4).realize([301], hl.Target(target)), strict=True):
        np.testing.assert_allclose(actual, getattr(np, name)(data.astype(float)), 5e-7, err_msg=name)


def test_an_arm_machine_gets_neon():
    host = hl.Target(describe("aarch64", 64, "linux", {"NEON"}, {}))
    assert instruction_set(host).name == "NEON"


def test_code_for_v68_is_emulated():
    f = hl.Func("f")
    f[x] = x * 3
    result = f.vectorize(x, 32).realize([70], hl.Target("hexagon-32-qurt-hvx-hvx_v68"))
    np.testing.assert_array_equal(result, np.arange(70) * 3)


@pytest.mark.parametrize("name", ["size", "scratch"])
def test_no_name_hides_one_that_the_code_needs(name, tmp_path):
    f, image, target = hl.Func("f"), hl.ImageParam(hl.UInt(8), 1, "HVX_Vector"), hl.Target(HVX)
    f[x] = image[x] * image[x]
    f.vectorize(x, 128).compile_to_c(tmp_path / "f.c", [image], name, target)
    assert command(*cross.clang_for(target, CLANG), *STRICT, "-fsyntax-only", "f.c", cwd=tmp_path) == ""


def test_hvx_loops_are_left_free_to_overlap():
    """Two loads and a store take three packets, and the arithmetic fits beside them."""
    a, b = (hl.Buffer(np.zeros(128 * 40, np.uint8)) for _ in "ab")
    f = hl.Func("f")
    f[x] = hl.select(hl.absd(a[x], b[x]) > 20, hl.u8(255), hl.u8(3))
    f.vectorize(x, 128)
    short, long = (f.emulate([128 * count], HVX) for count in (20, 40))
    assert long.instructions - short.instructions <= 3 * 20


def test_a_product_of_narrowed_channels_can_be_scattered(rng, tmp_path):
    """clang 19 crashes where a store comes between the two halves of such a product."""
    gains, pixels = edge_values(rng, np.int8, 64), edge_values(rng, np.int16, 256)
    f = hl.Func("f")
    f[c, x] = hl.widening_mul(hl.Buffer(gains)[x], hl.i8(hl.Buffer(pixels)[4 * x]))
    source = c_source(f.reorder(x, c).vectorize(x, 16), tmp_path, AARCH64)
    assert source.index("vget_high_s8(") < source.index("vst1q_s16(")
    actual = np.asarray(f.realize([3, 64], hl.Target(AARCH64)))
    np.testing.assert_array_equal(actual.T, [gains.astype(np.int16) * pixels[::4].astype(np.int8)] * 3)
