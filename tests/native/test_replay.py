"""A repeated call skips Python's checks, so it must notice every way in which its arguments have changed."""

import numpy as np
import pytest

import transpiler as hl

x, y = hl.Var("x"), hl.Var("y")


@pytest.fixture
def scale():
    """A callable that has seen the same kind of arguments often enough to replay them."""
    image, gain, offset = hl.ImageParam(hl.Float(32), 2), hl.Param(hl.Float(32)), hl.Param(hl.UInt(8))
    f = hl.Func("f")
    f[x, y] = image[x, y] * gain + hl.require(offset != 13, offset, "unlucky")
    call = f.compile_to_callable([image, gain, offset])
    for _ in range(50):
        call(ramp(4, 6), 1.0, 0, ramp(4, 6))
    return call


def ramp(height, width):
    return np.arange(height * width, dtype=np.float32).reshape(height, width)


@pytest.mark.parametrize(
    ("image", "gain", "offset"),
    [
        (ramp(4, 6) + 5, 0.5, 255),
        (ramp(4, 6), 2, True),
        (ramp(4, 6), np.float32(3), np.uint8(4)),
        (ramp(6, 4).T, 2.0, 1),
        (ramp(4, 9)[:, :6], 2.0, 1),
        (ramp(3, 5), 2.0, 1),
    ],
)
def test_other_arguments_give_their_own_result(scale, image, gain, offset):
    out = np.zeros(image.shape, np.float32)
    scale(image, gain, offset, out)
    np.testing.assert_array_equal(out, image * gain + offset)


def test_the_output_may_be_the_input(scale):
    both = ramp(4, 6)
    scale(both, 2.0, 1, both)
    np.testing.assert_array_equal(both, ramp(4, 6) * 2 + 1)


def read_only():
    array = ramp(4, 6)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "args",
    [
        (ramp(4, 6).view(np.int32), 1.0, 0, ramp(4, 6)),
        (ramp(4, 5), 1.0, 0, ramp(4, 6)),
        (ramp(4, 6), 1.0, 256, ramp(4, 6)),
        (ramp(4, 6), 1.0, 2**70, ramp(4, 6)),
        (ramp(4, 6), 1.0, 13, ramp(4, 6)),
        (ramp(4, 6), "1", 0, ramp(4, 6)),
        (ramp(4, 6), 1.0, 0, read_only()),
        (ramp(4, 6), 1.0, 0),
    ],
)
def test_wrong_arguments_are_still_refused(scale, args):
    with pytest.raises(hl.HalideError):
        scale(*args)
