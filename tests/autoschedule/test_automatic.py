import itertools
import pickle
import re
import time

import numpy as np
import pytest

import transpiler as hl
from samples import unscheduled
from samples.late import PIPELINES
from tests.support import AARCH64, AVX2, HVX, command

FIRMWARE = "arm-32-noos-no_neon"
x, y, c = hl.vars("x y c")


def c_text(output, arguments, target):
    return output.compile_to_module(arguments, "f", hl.Target(target)).contents({"c": ""})[""].decode()


def chain(length, name="stage"):
    image = hl.ImageParam(hl.Float(32), 2, "image")
    funcs = [hl.BoundaryConditions.repeat_edge(image)]
    for i in range(length):
        before = funcs[-1]
        funcs.append(hl.Func(f"{name}{i}"))
        funcs[-1][x, y] = (before[x - 1, y - 1] + before[x, y] + before[x + 1, y + 1]) * 0.25
    return funcs, image


def chained(pixels, length):
    values = np.pad(pixels, length, "edge")
    for _ in range(length):
        values = (values[:-2, :-2] + values[1:-1, 1:-1] + values[2:, 2:]) * np.float32(0.25)
    return values


@pytest.mark.parametrize("name", PIPELINES)
def test_a_sample_keeps_its_result_at_other_sizes(name):
    sample, target = PIPELINES[name], hl.get_host_target()
    output, arguments = unscheduled.build(sample, hl, target, 1920, 1080)
    output.auto_schedule()
    ours, reference = (
        output.compile_to_callable(arguments),
        sample.compile(hl) if name != "guided_filter" else None,
    )
    for size in ((131, 97), (2, 3)):
        actual, expected = sample.new_output(*size), sample.new_output(*size)
        ours(*sample.inputs(*size), actual)
        if reference is None:  # Wholly inline, it is too large to compile quickly.
            other, listed = unscheduled.build(sample, hl, target, 8, 8)
            other.auto_schedule("x86-64-linux", 1)
            reference = other.compile_to_callable(listed)
        reference(*sample.inputs(*size), expected)
        assert sample.mismatch(actual, expected) is None


@pytest.mark.parametrize(
    ("name", "target"), [*zip(PIPELINES, itertools.cycle([AVX2, AARCH64, HVX, FIRMWARE]))]
)
def test_the_printed_schedule_gives_the_same_c(name, target):
    (first, arguments), (second, others) = (
        unscheduled.build(PIPELINES[name], hl, hl.Target(AVX2), 640, 480) for _ in range(2)
    )
    exec(first.auto_schedule(target), {"hl": hl, "pipeline": second})
    texts = (c_text(first, arguments, target), c_text(second, others, target))
    assert len({re.sub(r"\b[fvr]\d+", "", text) for text in texts}) == 1


def test_it_is_the_same_in_every_process(run_python):
    program = """
        from samples import unscheduled, registry
        output, _ = unscheduled.build(registry.SAMPLES["local_laplacian"], hl, hl.Target("host"), 800, 600)
        print(output.auto_schedule("arm-64-linux"))
    """
    assert run_python(program, PYTHONHASHSEED=1) == run_python(program, PYTHONHASHSEED=2)


def test_a_long_chain_is_scheduled_quickly_and_rightly(rng):
    funcs, image = chain(30)
    start = time.process_time()
    source = funcs[-1].auto_schedule()
    assert time.process_time() - start < 3
    assert "store_at" in source and "parallel" in source
    image.set(pixels := rng.random((40, 70), np.float32))
    np.testing.assert_allclose(np.asarray(funcs[-1].realize([70, 40])), chained(pixels, 30), 1e-5)


def test_what_the_user_scheduled_is_kept(rng):
    funcs, image = chain(6)
    funcs[1].compute_inline()
    funcs[2].compute_root()
    funcs[4].compute_at(funcs[6], y).vectorize(x, 4)
    source = funcs[-1].auto_schedule()
    assert not re.search("stage[0345]", source) and "stage1.split" in source
    assert funcs[-1].auto_schedule() == source
    image.set(pixels := rng.random((9, 33), np.float32))
    np.testing.assert_allclose(np.asarray(funcs[-1].realize([33, 9])), chained(pixels, 6), 1e-5)


def float_sum():
    image, f = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func("total")
    r = hl.RDom(image)
    f[()] += image[r.x, r.y]
    return f


def transposed():
    image, f = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("f")
    f[x, y] = image[y, x]
    return f


def plain_c(output):
    return re.sub(r"\b[fvr]\d+", "", output.c_source(AVX2))


@pytest.mark.parametrize(
    ("build", "word"), [(lambda: chain(3)[0][-1], "split"), (float_sum, "rfactor"), (transposed, "in_(")]
)
def test_a_second_schedule_replaces_the_first(build, word):
    f = build()
    unscheduled_c, source = plain_c(f), f.auto_schedule(AVX2, 4, reassociate=True)
    scheduled_c = plain_c(f)
    assert word in source
    for each in (pickle.loads(pickle.dumps(f)), hl.deserialize_pipeline(hl.serialize_pipeline(f)), f):
        assert each.auto_schedule(FIRMWARE, 1) == build().auto_schedule(FIRMWARE, 1)
        assert each.auto_schedule(AVX2, 4, reassociate=True) == source
        assert plain_c(each) == scheduled_c
    f.reset_schedule()
    assert plain_c(f) == unscheduled_c


def test_directives_given_after_a_schedule_outlive_it():
    (early, _), (late, _) = chain(4), chain(4)
    late[-1].auto_schedule(AVX2, 4)
    for funcs in (early, late):
        funcs[1].compute_root()
        funcs[4].unroll(x, 2)
    assert late[-1].auto_schedule(AVX2, 4) == early[-1].auto_schedule(AVX2, 4)
    assert plain_c(late[-1]) == plain_c(early[-1]) and "unroll(x, 2)" in plain_c(late[-1])


@pytest.mark.parametrize(
    "directive",
    [
        lambda funcs: funcs[2].serial(hl.Var("strip")),
        lambda funcs: funcs[1].compute_at(funcs[2], hl.Var("strip")),
        lambda funcs: funcs[2].specialize(funcs[2].output_buffer().width() > 99),
    ],
)
def test_a_schedule_that_was_built_on_stays(directive):
    funcs, _ = chain(2)
    funcs[-1].auto_schedule(AVX2, 4)
    directive(funcs)
    before = plain_c(funcs[-1])
    with pytest.raises(hl.HalideError, match=r"(?s)builds on it.*reset_schedule"):
        funcs[-1].auto_schedule(AVX2, 4)
    assert plain_c(funcs[-1]) == before


def test_names_stay_text(rng):
    funcs, image = chain(3, name='import os; "\n*/ é')
    funcs[-1].auto_schedule()
    image.set(pixels := rng.random((5, 9), np.float32))
    np.testing.assert_allclose(np.asarray(funcs[-1].realize([9, 5])), chained(pixels, 3), 1e-5)


def test_float_sums_are_reordered_only_when_asked(rng):
    def total():
        f, r = hl.Func("total"), hl.RDom(image)
        f[()] += image[r.x, r.y]
        return f

    image = hl.Buffer(rng.random((1500, 2000), np.float32))
    exact, plain, loose = total(), total(), total()
    assert "rfactor" not in plain.auto_schedule(threads=2) and "rfactor" in loose.auto_schedule(
        threads=2, reassociate=True
    )
    assert plain.realize()[()] == exact.realize()[()] == pytest.approx(loose.realize()[()], 1e-2)


def test_interleaved_channels_of_no_declared_number(rng):
    image, f = hl.ImageParam(hl.UInt(8), 3, "image"), hl.Func("f")
    f[c, x, y] = hl.select(c == 0, image[c, x, y], 255 - image[c, x, y])
    assert "specialize" in f.auto_schedule()
    for channels in (3, 4, 1):
        image.set(pixels := rng.integers(0, 256, (5, 70, channels), np.uint8))
        np.testing.assert_array_equal(
            np.asarray(f.realize([channels, 70, 5])), np.dstack([pixels[..., 0], 255 - pixels[..., 1:]])
        )


@pytest.mark.parametrize(
    ("budget", "sizes"), [(60_000, [1000, 800]), (9000, [1000, 800]), (9000, None), (0, None)]
)
def test_a_scratch_budget_is_kept(budget, sizes, tmp_path):
    funcs, image = chain(5)
    funcs[-1].auto_schedule("x86-64-linux", 1, budget, sizes=sizes)
    (tmp_path / "f.c").write_text(
        c_text(funcs[-1], [image], "x86-64-linux")
        + """
        int main(void) {
            halide_dimension_t dim[] = {{0, %d, 1, 0}, {0, 800, 30000, 0}};
            halide_buffer_t buffer = {0, 0, 0, 0, {2, 32, 1}, 2, dim, 0};
            return f_scratch_size(&buffer, &buffer) > %d;
        }""".replace("%d", "{0}", 1)
        .replace("{0}", str(1000 if sizes else 30000))
        .replace("%d", str(budget))
    )
    command("gcc", "f.c", "-o", "f", cwd=tmp_path)
    command(tmp_path / "f")


def test_a_budget_that_cannot_be_kept_is_refused():
    output, _ = unscheduled.build(PIPELINES["iir_blur"], hl, hl.Target(AVX2), 640, 480)
    with pytest.raises(hl.HalideError, match="within 1,000 bytes of scratch memory: the least needs"):
        output.auto_schedule(FIRMWARE, scratch_budget=1000)
    assert output.auto_schedule(FIRMWARE)


def test_halides_calls_lead_to_it():
    funcs, _ = chain(3)
    hl.load_plugin("/opt/halide/lib/libautoschedule_adams2019.so")
    pipeline, target = hl.Pipeline(funcs[-1]), hl.Target(AVX2)
    with pytest.raises(hl.HalideError, match="no autoscheduler named 'Adams'"):
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams("Adams"))
    results = pipeline.apply_autoscheduler(
        target, hl.AutoschedulerParams("Mullapudi2016", {"parallelism": 1})
    )
    assert "vectorize" in results.schedule_source and "parallel" not in results.schedule_source


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"scratch_budget": "lots"}, {"sizes": [5]}, {"target": 3}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(hl.HalideError):
        chain(1)[0][-1].auto_schedule(**options)


@pytest.mark.parametrize(("radius", "is_padded"), [(1, False), (12, True)])
def test_a_wide_stencil_reads_a_padded_row(radius, is_padded):
    image, widest = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("widest")
    padded = hl.BoundaryConditions.repeat_edge(image)
    widest[x, y] = hl.max(*(padded[x + i, y] for i in range(-radius, radius + 1)))
    assert ("compute_at" in str(widest.auto_schedule(hl.Target(AVX2)))) == is_padded
    pixels = np.random.default_rng(0).integers(0, 256, (5, 99), np.uint8)
    image.set(hl.Buffer(pixels))
    rows = np.pad(pixels, ((0, 0), (radius, radius)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(rows, 2 * radius + 1, axis=1)
    np.testing.assert_array_equal(widest.realize([99, 5]), windows.max(axis=2))


def test_a_pass_of_a_resize_by_a_param_is_stored_and_holds_at_other_scales():
    image, scale = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Float(32), "scale")
    padded, (tall, resized) = hl.BoundaryConditions.repeat_edge(image), hl.funcs("tall resized")
    tall[x, y] = sum(padded[x, hl.i32(y * scale) + tap] for tap in range(6))
    resized[x, y] = sum(tall[hl.i32(x * scale) + tap, y] for tap in range(6))
    scale.set_estimate(1.5)
    assert "tall.compute_at" not in str(resized.auto_schedule(sizes=[70, 20], scratch_budget=1 << 20))
    assert "tall.compute_at" in str(resized.auto_schedule())
    pixels = np.random.default_rng(0).integers(0, 999, (40, 90), np.int32)
    image.set(hl.Buffer(pixels))
    for value in (1.5, 0.25, 0.0, -2.0, 500.0):
        scale.set(value)
        rows, columns = ((np.arange(n) * value).astype(int)[:, None] + np.arange(6) for n in (20, 70))
        expected = pixels[rows.clip(0, 39)].sum(axis=1)[:, columns.clip(0, 89)].sum(axis=2)
        np.testing.assert_array_equal(resized.realize([70, 20]), expected)


def test_a_quarter_turn_is_done_by_squares():
    image, turned = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("turned")
    turned[x, y] = image[y, image.height() - 1 - x]
    assert "image_block" in str(turned.auto_schedule())
    pixels = np.random.default_rng(0).integers(0, 256, (70, 37), np.uint8)
    image.set(hl.Buffer(pixels))
    np.testing.assert_array_equal(turned.realize([70, 37]), np.rot90(pixels, -1))
