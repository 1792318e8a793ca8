"""Arrays of every layout, scalars of every type, and arguments that are wrong."""

import functools
import mmap
import tracemalloc

import numpy as np
import pytest

import transpiler as hl

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
MAP_NORESERVE = 0x4000


def difference():
    image, f = hl.ImageParam(hl.Int(16), 2, "image"), hl.Func("f")
    f[x, y] = image[x + 1, y] * 3 - image[x, y]
    return f.vectorize(x, 16), image


@functools.cache
def compiled():
    f, image = difference()
    return f.compile_to_callable([image])


def expected(values):
    return values[:, 1:] * np.int16(3) - values[:, :-1]


def noise(rng, *shape):
    return rng.integers(-1000, 1000, shape, dtype=np.int16)


# Each cuts a view out of an array with room to spare.
LAYOUTS = {
    "dense": lambda a, h, w: a.reshape(-1)[: h * w].reshape(h, w),
    "cropped": lambda a, h, w: a[1 : h + 1, 3 : w + 3],
    "fortran": lambda a, h, w: a.reshape(-1)[: h * w].reshape(w, h).T,
    "mirrored": lambda a, h, w: a[:h, :w][:, ::-1],
    "upside down": lambda a, h, w: a[:h, :w][::-1],
    "stepped": lambda a, h, w: a[::2, ::2][:h, :w],
    "one channel of three": lambda a, h, w: a[:h, 1::3][:, :w],
    "far apart and backwards": lambda a, h, w: a[::-2, ::-7][:h, :w],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(rng, layout):
    for height, width in ((1, 1), (3, 2), (9, 37)):
        values, memory = LAYOUTS[layout](noise(rng, 20, 300), height, width + 1), noise(rng, 20, 300)
        wanted = memory.copy()
        LAYOUTS[layout](wanted, height, width)[...] = expected(values)
        compiled()(values, LAYOUTS[layout](memory, height, width))
        np.testing.assert_array_equal(memory, wanted)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_layout_is_copied(layout):
    values, result = (LAYOUTS[layout](np.ones((400, 2200), np.int16), 200, width) for width in (301, 300))
    for _ in range(3):  # The first ones compile, and record the call.
        compiled()(values, result)
    tracemalloc.start()
    compiled()(values, result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.nbytes // 10
    assert (result == 2).all()


def test_interleaved_and_planar_channels_share_a_callable(rng):
    image, f = hl.ImageParam(hl.Int(16), 3, "image"), hl.Func("f")
    f[x, y, c] = image[x, y, 2 - c] + hl.i16(c)
    call = f.reorder(c, x, y).bound(c, 0, 3).unroll(c).vectorize(x, 16).compile_to_callable([image])
    planar, interleaved = noise(rng, 3, 5, 35), noise(rng, 5, 35, 3).transpose(2, 0, 1)
    for values, like in ((planar, interleaved), (interleaved, planar), (interleaved, interleaved)):
        call(values, result := np.zeros_like(like))
        np.testing.assert_array_equal(result, values[::-1] + np.arange(3)[:, None, None])


@pytest.mark.parametrize("shape", [(4, 21), (1, 21), (4, 1), ()])
def test_read_only_and_broadcast_inputs(rng, shape):
    values, result = np.broadcast_to(noise(rng, *shape), (4, 21)), np.zeros((4, 20), np.int16)
    compiled()(values, result)
    np.testing.assert_array_equal(result, expected(values))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_an_empty_output_needs_no_input(shape):
    memory = np.full((5, 5), 7, np.int16)
    compiled()(np.zeros((0, 0), np.int16), memory[: shape[0], : shape[1]])
    assert (memory == 7).all()


def test_any_object_that_exports_its_memory():
    values, result = np.int16([[1, 2, 4]]), np.zeros((1, 2), np.int16)
    compiled()(values.view(np.recarray), memoryview(result))
    assert result.tolist() == [[5, 10]]


@pytest.mark.parametrize(
    "output", [np.s_[:, :-1], np.s_[:, 1:], np.s_[::-1, :0:-1]], ids=["in place", "shifted", "flipped"]
)
def test_an_output_that_overlaps_the_input(rng, output):
    values = noise(rng, 6, 50)
    wanted = values.copy()
    wanted[output] = expected(values)
    compiled()(values, values[output])
    np.testing.assert_array_equal(values, wanted)


def test_realizing_in_place_again_and_again():
    values, f = np.arange(5, dtype=np.int32), hl.Func("f")
    buffer = hl.Buffer(values)
    f[x] = buffer[4 - x] + 1
    for _ in range(3):
        f.realize(buffer)
    assert values.tolist() == [7, 6, 5, 4, 3]


def test_outputs_that_interleave():
    f, pairs = hl.Func("f"), np.zeros((3, 2), np.int32)
    f[x] = (x, -x)
    f.realize([pairs[:, 0], pairs[:, 1]])
    assert pairs.tolist() == [[0, 0], [1, -1], [2, -2]]


def zeros(*shape, dtype=np.int16):
    return np.zeros(shape, dtype)


MISALIGNED = np.frombuffer(bytearray(25), np.int16, offset=1).reshape(3, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((zeros(3, 4, dtype="u2"), zeros(3, 3)), "Input image has type int16, but .* has type uint16"),
        ((zeros(3, 4), zeros(3, 3, dtype="f2")), "Output f has type int16, but .* has type float16"),
        ((zeros(3, 4, dtype=">i2"), zeros(3, 3)), "byte order"),
        ((zeros(3, 4, dtype="M8[s]"), zeros(3, 3)), "cannot hold elements"),
        ((zeros(12), zeros(3, 3)), "Input image has 2 dimensions, but the buffer given has 1"),
        ((zeros(3, 4), zeros(3, 3, 1)), "Output f has 2 dimensions, but the buffer given has 3"),
        (
            (zeros(3, 3), zeros(3, 3)),
            r"over \[0, 3\] x \[0, 2\], but the buffer covers only \[0, 2\] x \[0, 2\]",
        ),
        ((zeros(0, 4), zeros(3, 3)), "covers only"),
        ((MISALIGNED, zeros(3, 3)), "image.*misaligned"),
        ((zeros(3, 4), np.frombuffer(bytes(18), np.int16).reshape(3, 3)), "output f is read-only"),
        ((zeros(3, 4), np.ndarray((3, 3), np.int16, zeros(3), 0, (0, 2))), "Output f is broadcast"),
        (([[1, 2]], zeros(1, 1)), "not a value of type list"),
        ((None, zeros(1, 1)), "not a value of type NoneType"),
        ((hl.Buffer(), zeros(1, 1)), "undefined"),
        ((zeros(3, 4),), "takes 2 arguments, but got 1"),
        ((zeros(3, 4), zeros(3, 3), 1), "takes 2 arguments, but got 3"),
    ],
)
def test_wrong_arguments(arguments, message):
    compiled()(zeros(3, 4), zeros(3, 3))  # A good call must not clear the way for a bad one.
    with pytest.raises(hl.HalideError, match=message) as error:
        compiled()(*arguments)
    assert error.value.location.file == __file__


def test_arguments_by_name():
    values, result = np.int16([[1, 2]]), zeros(1, 1)
    compiled()(f=result, image=values)
    assert result[0, 0] == 5
    with pytest.raises(hl.HalideError, match="image is given twice"):
        compiled()(values, image=values)
    with pytest.raises(hl.HalideError, match="g is not one of"):
        compiled()(values, g=result)


def test_scalars_of_every_type_between_buffers():
    types = [
        hl.Bool(),
        hl.Int(8),
        hl.UInt(16),
        hl.Int(64),
        hl.UInt(64),
        hl.Float(16),
        hl.BFloat(16),
        hl.Float(64),
    ]
    values = [True, -128, 65535, -(2**40), 2**63, 0.5, -3.0, 0.1]
    params, image, f = [hl.Param(t) for t in types], hl.ImageParam(hl.Float(64), 1), hl.Func("f")
    f[x] = hl.mux(x, [hl.f64(p) for p in params]) * image[x] + hl.Buffer(np.zeros(8))[x]
    result = np.zeros(8)
    f.compile_to_callable([*params[:3], image, *params[3:]])(*values[:3], np.ones(8), *values[3:], result)
    assert result.tolist() == values


@pytest.mark.parametrize("value", [256, -1, 1.5, float("nan"), "1", None, np.zeros(2)])
def test_a_scalar_that_does_not_fit(value):
    level, f = hl.Param(hl.UInt(8), "level"), hl.Func("f")
    f[x] = level
    with pytest.raises(hl.HalideError, match="Param level has type uint8, which cannot hold"):
        f.compile_to_callable([level])(value, np.zeros(1, np.uint8))


@pytest.mark.parametrize("into_buffer", [True, False])
def test_a_repeated_realize_notices_every_change(into_buffer):
    image, gain, f = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "gain", 1), hl.Func("f")
    f[x] = image[x] * gain
    output = hl.Buffer(hl.Int(32), [2])

    def twice():
        first, second = (np.array(f.realize(output if into_buffer else [2]) or output) for _ in range(2))
        assert first.tolist() == second.tolist()
        return second.tolist()

    image.set(hl.Buffer(np.int32([1, 2, 3])))
    assert twice() == [1, 2]
    gain.set(10)
    assert twice() == [10, 20]
    image.set(source := hl.Buffer(np.int32([4, 5, 6])))
    assert twice() == [40, 50]
    source.translate(0, -1)
    assert twice() == [50, 60]
    output.translate(0, -1)
    assert twice() == ([40, 50] if into_buffer else [50, 60])
    gain.set_range(0, 10)
    twice()
    gain.set(11)
    with pytest.raises(hl.HalideError, match="gain is 11"):
        twice()
    image.reset()
    with pytest.raises(hl.HalideError, match=r"ImageParam image, declared at .*, has no buffer"):
        twice()


def test_each_realize_gives_a_new_buffer():
    f = hl.Func("f")
    f[x] = x
    first, second, third = (np.asarray(f.realize([3])) for _ in range(3))
    assert not np.shares_memory(first, second) and not np.shares_memory(second, third)
    for sizes, message in (([3.0], "must be integers"), ([3, 3], "2 sizes"), ([-1], "cannot have extents")):
        with pytest.raises(hl.HalideError, match=message):
            f.realize(sizes)


@pytest.mark.parametrize("strides", [{0: 3, 2: 1}, {1: 16}, {0: 2}], ids=str)
def test_a_new_buffer_has_the_declared_strides(strides):
    f = hl.Func("f")
    f[x, y, c] = x + 10 * y + 100 * c
    for d, stride in strides.items():
        f.output_buffer().dim(d).set_stride(stride)
    result = f.realize([5, 4, 3])
    assert {d: result.dim(d).stride() for d in strides} == strides
    np.testing.assert_array_equal(result, np.fromfunction(lambda c, y, x: x + 10 * y + 100 * c, (3, 4, 5)))


def test_buffers_beyond_two_gibibytes():
    """Only the pages that are touched get memory."""
    rows, columns = 5, 2**30 - 64
    source, result = (
        np.frombuffer(mmap.mmap(-1, rows * columns, mmap.MAP_PRIVATE | MAP_NORESERVE), np.uint8).reshape(
            rows, columns
        )
        for _ in range(2)
    )
    source[:, -40:] = np.arange(200).reshape(rows, 40)
    image, f = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("f")
    f[x, y] = image[x, rows - 1 - y] + 1
    call = f.vectorize(x, 32).compile_to_callable([image])
    call(source, hl.Buffer(result).cropped(0, columns - 40, 40))
    np.testing.assert_array_equal(result[:, -40:], source[::-1, -40:] + 1)
    assert not result[:, -80:-40].any()
