"""Every sample against Halide, and the simplest ones against NumPy too."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import transpiler as hl
from samples.registry import SAMPLES, SIZES
from tests.oracle import with_halide

SMALL = SIZES["small"]


def result(module, name):
    return SAMPLES[name].run(module, *SMALL)


@pytest.mark.parametrize("name", SAMPLES)
def test_agrees_with_halide(name):
    assert SAMPLES[name].mismatch(result(hl, name), with_halide(result, name)) is None


def neighbourhoods(image):
    return sliding_window_view(np.pad(image.astype(int), 1, mode="edge"), (3, 3))


def blur(shape, image):
    return np.rint(neighbourhoods(image).mean(axis=(2, 3)))


def convolution(shape, image, taps):
    return np.floor((neighbourhoods(image) * taps).sum(axis=(2, 3)) / 16 + 0.5).clip(0, 255)


def dilation(shape, image):
    return neighbourhoods(image).max(axis=(2, 3))


def resize(shape, image, step_x, step_y):
    def tent_weights(outputs, sources, step):
        centres = ((np.arange(outputs) + 0.5) * step - 0.5).clip(0, sources - 1)
        return (1 - abs(centres[:, None] - np.arange(sources))).clip(0)

    rows = tent_weights(shape[0], image.shape[0], step_y)
    columns = tent_weights(shape[1], image.shape[1], step_x)
    return np.rint(np.einsum("yj,xi,jic->yxc", rows, columns, image, optimize=True))


REFERENCES = {
    "blur": blur,
    "convolution": convolution,
    "dilation": dilation,
    "resize_up": resize,
    "resize_down": resize,
}


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (33, 3), SMALL], ids=str)
@pytest.mark.parametrize("name", REFERENCES)
def test_agrees_with_numpy(name, size):
    sample = SAMPLES[name]
    expected = REFERENCES[name](sample.output_shape(*size), *sample.inputs(*size))
    assert sample.mismatch(sample.run(hl, *size), expected.astype(sample.output_type)) is None


def test_mismatch_allows_only_the_declared_tolerance():
    exact, loose, floats = SAMPLES["blur"], SAMPLES["resize_up"], SAMPLES["harris"]
    zero, one, white = (np.array([7, value], np.uint8) for value in (0, 1, 255))
    assert exact.mismatch(zero, one) == "1 of 2 values differ, first at [1]: 0 instead of 1"
    assert loose.mismatch(zero, one) is None
    assert loose.mismatch(zero, white) is not None
    assert floats.mismatch(np.float32([np.nan]), np.float32([0])) is not None
