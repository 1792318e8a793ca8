"""Generators as classes, in the JIT."""

import numpy as np
import pytest

import transpiler as hl
from tests.oracle import with_halide

x, y = hl.Var("x"), hl.Var("y")
PIXELS = np.arange(12, dtype=np.uint8).reshape(3, 4)


def define(hl):
    x, y = hl.Var("x"), hl.Var("y")

    @hl.alias(brighten_much={"offset": 100, "has_mask": False})
    @hl.generator(name="brighten")
    class Brighten:
        offset = hl.GeneratorParam(1)
        has_mask = hl.GeneratorParam(True)
        scale = hl.GeneratorParam(1.0)
        wide = hl.GeneratorParam(hl.Int(16))
        image = hl.InputBuffer(None, 2)
        gain = hl.InputScalar(hl.Int(32))
        result = hl.OutputBuffer(hl.UInt(8), 2)
        pair = hl.OutputBuffer([hl.Int(32), hl.Float(32)], 1)
        corner = hl.OutputScalar(hl.Int(32))

        def configure(g):
            if g.has_mask:
                g.add_input("mask", hl.InputScalar(hl.UInt(8)))

        def generate(g):
            value = hl.u8(hl.cast(g.wide, g.image[x, y]) * g.gain + g.offset)
            g.result[x, y] = value & g.mask if g.has_mask else value
            g.pair[x] = x, x * g.scale
            g.corner[()] = hl.i32(g.image[0, 0]) + g.image.width()
            g.add_requirement(g.gain >= 0, "gain is", g.gain)

    return Brighten


Brighten = define(hl)


def outputs():
    return [
        np.zeros((3, 4), np.uint8),
        np.zeros(3, np.int32),
        np.zeros(3, np.float32),
        np.zeros((), np.int32),
    ]


@pytest.fixture
def context():
    with hl.GeneratorContext(hl.get_host_target()) as active:
        yield active


def brightened(module, cls=None):
    with module.GeneratorContext(module.get_jit_target_from_environment()):
        settings = {"offset": 7, "scale": 0.5, "image.type": module.UInt(8)}
        call = (cls or define(module))(generator_params=settings).compile_to_callable()
    call(PIXELS, 3, 0x3F, *(results := outputs()))
    return results


def test_it_builds_what_halide_builds():
    found = brightened(hl, Brighten), with_halide(brightened)
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(found[0][0], (PIXELS * 3 + 7) & 0x3F)


def test_an_alias_and_settings_as_text():
    settings = {"image.type": "uint8", "scale": "2", "wide": "int32"}
    call, results = (
        hl.create_callable_from_generator(hl.get_host_target(), "brighten_much", settings),
        outputs(),
    )
    call(PIXELS, 2, *results)
    np.testing.assert_array_equal(results[0], PIXELS * 2 + 100)
    assert results[2].tolist() == [0, 2, 4] and results[3] == 4
    with pytest.raises(hl.HalideError, match="gain is -1"):
        call(PIXELS, -1, *results)


def test_one_generator_inside_another_pipeline(context):
    gain = hl.Param(hl.Int(32), "gain", 2)
    result, _, _ = Brighten.call(PIXELS, gain, mask=0xFF, generator_params={"offset": 5})
    doubled = hl.Func("doubled")
    doubled[x, y] = result[x, y] * 2
    np.testing.assert_array_equal(doubled.realize([4, 3]), (PIXELS * 2 + 5) * 2)
    gain.set(-3)
    with pytest.raises(hl.HalideError, match="gain is -3"):
        doubled.realize([4, 3])


def test_schedule_follows_generate_and_a_class_may_be_defined_again(context, capsys):
    for step in (1, 2):

        @hl.generator()
        class Ramp:
            ramp = hl.OutputBuffer(None, None)
            size = step

            def generate(self):
                self.ramp[x] = x * self.size

            def schedule(self):
                self.ramp.vectorize(x, self.natural_vector_size(hl.Int(32)))

    Ramp.call().print_loop_nest()
    assert "vectorized" in capsys.readouterr().out
    result = np.zeros(3, np.int32)
    hl.create_callable_from_generator(context, "Ramp")(result)
    assert result.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "image.type=uint8"),
        ({"ofset": 1}, "did you mean offset"),
        ({"offset": "1.5"}, "not a whole number"),
        ({"offset": 1.5}, "not a whole number"),
        ({"has_mask": "maybe"}, "true or false"),
        ({"image.type": "byte"}, "not a type"),
        ({"image.type": "uint8", "image.dim": "3"}, "fixes the type or dimensions of image"),
    ],
)
def test_bad_settings(context, settings, message):
    with pytest.raises(hl.HalideError, match=message):
        Brighten(generator_params=settings).compile_to_callable()


def test_bad_calls(context):
    with pytest.raises(hl.HalideError, match="each of image, gain, mask once"):
        Brighten.call(PIXELS, 1)
    with pytest.raises(hl.HalideError, match="image is declared as any type with 2 dimensions"):
        Brighten.call(PIXELS[0], 1, 1)
    with pytest.raises(hl.HalideError, match="gain is declared as int32"):
        Brighten.call(PIXELS, hl.f32(1), 1)
    with pytest.raises(hl.HalideError, match="no generator named dim"):
        hl.create_callable_from_generator(context, "dim")


@pytest.mark.parametrize(
    ("generate", "error", "message"),
    [
        (lambda g: None, hl.HalideError, "did not define the output out"),
        (lambda g: g.out.__setitem__(x, hl.f32(x)), hl.HalideError, "declared as int32"),
        (lambda g: setattr(g, "out", hl.Func()), AttributeError, "cannot be assigned"),
        (lambda g: g.add_input("late", hl.InputScalar(hl.Int(8))), hl.HalideError, "only in configure"),
    ],
)
def test_mistakes_in_generate(context, generate, error, message):
    cls = hl.generator()(type("Faulty", (), {"out": hl.OutputBuffer(hl.Int(32), None), "generate": generate}))
    with pytest.raises(error, match=message):
        cls.call()


def test_names_and_contexts():
    with pytest.raises(hl.HalideError, match="no active GeneratorContext"):
        Brighten()
    with pytest.raises(hl.HalideError, match="already used"):
        hl.generator(name="brighten")(type("Other", (), {}))
