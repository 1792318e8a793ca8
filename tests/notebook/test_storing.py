"""Pickles, and stored pipelines."""

import copy
import io
import json
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.fuzz import render
from tests.fuzz.generate import generate
from tests.notebook.support import SCHEDULES, box_sum, c, noise, summed, x, xi, y, yi

FORMAT_1 = Path(__file__).with_name("format1.hlpipe")


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_what_is_pickled_together_stays_together():
    image, rows, total = box_sum()
    total.compile_jit()
    image, rows, total, own_y, stage = again((image, rows, total, y, hl.Stage(total)))
    image.set(pixels := noise(9, 20))
    stage.parallel(own_y)
    rows.compute_at(total, own_y)
    np.testing.assert_array_equal(total.realize([20, 9]), summed(pixels))
    assert "parallel(y)" in total.c_source()


def test_bound_values_come_along_and_copies_are_apart():
    gain, table = hl.Param(hl.Float(32), "gain", 1.5), hl.Buffer(np.arange(5, dtype=np.float32))
    f = hl.lambda_func(x, table[x] * gain)
    for other in (again(f), again(hl.Pipeline(f)), copy.deepcopy(f)):
        gain.set(1.5)
        table[4] = 9
        assert other.realize([5])[4] == 6
        table[4] = 4


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_buffer_keeps_its_layout(protocol):
    buffer = hl.Buffer.make_interleaved(hl.BFloat(16), 5, 4, 3, "é")
    buffer.translate([7, -2, 0])
    buffer[8, -1, 2] = 1.5
    other = pickle.loads(pickle.dumps(buffer, protocol))
    assert (repr(other), other.name(), other[8, -1, 2]) == (repr(buffer), "é", 1.5)
    assert not again(hl.Buffer()).defined() and again(hl.Buffer(np.array(3)))[()] == 3
    assert again(hl.Buffer.make_bounds_query(hl.Int(8), [3])).width() == 3


def test_a_callable_pickles():
    image, _, total = box_sum()
    again(total.compile_to_callable([image]))(pixels := noise(6, 9), out := np.empty((6, 9), np.uint16))
    np.testing.assert_array_equal(out, summed(pixels))


def test_deep_programs_pickle():
    f = hl.lambda_func(x, x)
    for _ in range(1500):
        f = hl.lambda_func(x, f[x] + 1)
    deep = sum((x * i for i in range(5000)), x)
    assert again(f).realize([2])[1] == 1501 and again(deep).node.depth == deep.node.depth


@pytest.mark.parametrize("name", [*SAMPLES][::3])
def test_a_stored_sample_gives_the_same_c(name):
    func, arguments = SAMPLES[name].build(hl, hl.get_host_target())
    data, params = hl.serialize_pipeline(hl.Pipeline(func), get_params=True)
    assert hl.deserialize_pipeline(data).c_source() == func.c_source()
    assert hl.serialize_pipeline(hl.deserialize_pipeline(data)) == data
    assert params.keys() == {argument.name() for argument in arguments}


@pytest.mark.parametrize("seed", range(40))
def test_a_stored_random_pipeline_gives_the_same_c(seed):
    scope = {}
    exec(render.build_function(generate(seed)[0], declare_strides=False), scope)
    pipeline, _ = scope["build"](hl)
    assert hl.deserialize_pipeline(hl.serialize_pipeline(pipeline)).c_source() == pipeline.c_source()


def test_the_users_parameters_take_the_stored_ones_places(tmp_path):
    image, rows, total = box_sum()
    SCHEDULES["tiles"](rows, total)
    image.in_().compute_at(total, y)
    path = tmp_path / "é x.hlpipe"
    assert hl.serialize_pipeline(total, path) is None
    for own in (image, hl.ImageParam(hl.UInt(8), 2), hl.deserialize_parameters(path)["image"]):
        call = hl.deserialize_pipeline(path, {"image": own}).to_function([own])
        np.testing.assert_array_equal(call(pixels := noise(9, 20)), summed(pixels))
    with pytest.raises(hl.HalideError, match="2 dimensions of uint8"):
        hl.deserialize_pipeline(path, {"image": hl.ImageParam(hl.Int(8), 2)})


def every_kind_of_thing():
    """What format1.hlpipe holds."""
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gain", 0.5)
    gain.set_range(0, 4)
    image.dim(0).set_min(0)
    table = hl.Buffer(np.arange(256, dtype=np.int16)[::-1].copy(), "table")
    twice = hl.ExternFunction("int32_t twice(int32_t a) { return 2 * a; }")
    a, b, histogram, out = hl.funcs("a b histogram out")
    padded, r = hl.BoundaryConditions.mirror_image(image), hl.RDom(image, "r")
    r.where(r.x != 1)
    histogram[x] = 0
    histogram[image[r.x, r.y]] += 1
    a[x, y] = table[padded[x - 1, y]], twice(x)
    b[x, y] = hl.sqrt(hl.f32(padded[x, y + 1]) * padded[x, y + 1]) * gain
    out[x, y] = (
        a[x, y][0]
        + a[x, y][1]
        + b[x, y]
        + histogram[image[x, y]]
        + hl.target_has_feature(hl.TargetFeature.HVX)
    )
    histogram.compute_root().update().rfactor(r.y, c).compute_root().update().parallel(c)
    out.tile(x, y, xi, yi, 8, 4, hl.TailStrategy.GuardWithIf).fuse(x, y, c).specialize(gain > 1).vectorize(xi)
    a.compute_at(out, c).store_in(hl.MemoryType.Stack).prefetch(image, y, y)
    b.compute_at(out, c).compute_with(a, y, hl.LoopAlignStrategy.AlignStart)
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(image.width() > 1, "narrow")
    return pipeline


@pytest.mark.parametrize("stored", [lambda: FORMAT_1, lambda: hl.serialize_pipeline(every_kind_of_thing())])
def test_format_1_opens(stored):
    pipeline, pixels = hl.deserialize_pipeline(stored()), noise(9, 20)
    pipeline.get_input("image").set(pixels)
    padded, counts = (
        np.pad(pixels, 1, "symmetric"),
        np.bincount(np.delete(pixels, 1, 1).ravel(), minlength=256),
    )
    expected = 255 - padded[1:-1, :-2] + 2 * np.arange(20) + padded[2:, 1:-1] * 0.5 + counts[pixels]
    np.testing.assert_array_equal(pipeline.realize([20, 9]), expected)
    assert pipeline.c_source() == every_kind_of_thing().c_source()


def edited(change):
    stream = io.BytesIO()
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(stream, "w") as new:
        table = json.loads(old.read("pipeline.json"))
        new.writestr("0.npy", change(table) or old.read("0.npy"))
        new.writestr("pipeline.json", json.dumps(table))
    return stream.getvalue()


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("it ran",)


def pickled_array(table):
    np.save(stream := io.BytesIO(), np.array([Bomb()]), allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "damaged"),
        (lambda: pickle.dumps(Bomb()), "damaged"),
        (lambda: edited(pickled_array), "damaged"),
        (lambda: edited(lambda table: table.update(format=99)), "format 99"),
        (lambda: edited(lambda table: table["objects"].append(["Popen", {}])), "damaged"),
        (lambda: "no such file", "No such file"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(hl.HalideError, match=message):
        hl.deserialize_pipeline(data())


def test_user_params_are_checked():
    image, _, total = box_sum()
    data = hl.serialize_pipeline(total)
    with pytest.raises(hl.HalideError, match="must map names"):
        hl.deserialize_pipeline(data, [image])
    with pytest.raises(hl.HalideError, match=r"(?s)no parameter named 'imgae'.*among image"):
        hl.deserialize_pipeline(data, {"imgae": image})


def test_damage_is_found_or_harmless():
    data, dice = FORMAT_1.read_bytes(), random.Random(0)
    whole = hl.serialize_pipeline(hl.deserialize_pipeline(data))
    for _ in range(200):
        at = dice.randrange(len(data))
        try:
            pipeline = hl.deserialize_pipeline(
                data[:at] + dice.randbytes(1) + data[at + dice.choice([1, 1, 99]) :]
            )
        except hl.HalideError:
            continue
        assert hl.serialize_pipeline(pipeline) == whole
