"""Seeded inputs for the samples. Each maker takes a generator and the nominal width and height."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from samples import camera, conv_layer
from samples.sample import Array, Inputs, Shape

Maker = Callable[[Generator, int, int], Inputs]


def noise(rng: Generator, dtype: DTypeLike, *shape: int) -> Array:
    """Uniform over an integer type's whole range, or over [0, 1) for floats."""
    if np.issubdtype(dtype, np.floating):
        return rng.random(shape, dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scene(rng: Generator, width: int, height: int, white: int = 255) -> Array:
    """Shading, hard edges and grain, for pipelines whose memory accesses follow the picture."""
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
    shading = np.sin(x / 41 + rng.random()) * np.cos(y / 29 + rng.random())
    squares = (x // 48 + y // 36) % 2
    light = 0.25 + 0.35 * shading + 0.4 * squares + 0.1 * noise(rng, np.float32, height, width)
    return (light.clip(0, 1) * white).astype(np.min_scalar_type(white))


def noise_image(dtype: DTypeLike, *scalars: float) -> Maker:
    """One gray image, followed by `scalars`."""
    return lambda rng, width, height: [noise(rng, dtype, height, width), *scalars]


def interleaved_images(count: int, channels: int) -> Maker:
    return lambda rng, width, height: [noise(rng, np.uint8, height, width, channels) for _ in range(count)]


def gray_scene(rng: Generator, width: int, height: int) -> Inputs:
    return [scene(rng, width, height)]


def planar_scene(*scalars: float) -> Maker:
    """One RGB image, followed by `scalars`."""
    return lambda rng, width, height: [np.stack([scene(rng, width, height) for _ in range(3)]), *scalars]


def image_and_taps(rng: Generator, width: int, height: int) -> Inputs:
    # Lopsided, so that a flipped or transposed kernel gives another result.
    taps = np.array([[-1, -4, 2], [-3, 31, -5], [1, -2, -3]], np.int8)
    return [noise(rng, np.uint8, height, width), taps]


def image_and_table(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, height, width), noise(rng, np.uint8, 256)]


def resize_source(relative_size: float) -> Maker:
    def make(rng: Generator, width: int, height: int) -> Inputs:
        columns, rows = (max(1, round(extent * relative_size)) for extent in (width, height))
        return [noise(rng, np.uint8, rows, columns, 3), columns / width, rows / height]

    return make


def sensor_frame(rng: Generator, width: int, height: int) -> Inputs:
    raw = scene(rng, width + 2 * camera.MARGIN, height + 2 * camera.MARGIN, camera.WHITE)
    raw[noise(rng, np.uint8, *raw.shape) == 0] = camera.WHITE
    matrix = np.array([[410, -115, -39], [-64, 371, -51], [8, -133, 381]], np.int16)
    return [raw, matrix, 2.2]


def matrices(rng: Generator, width: int, height: int) -> Inputs:
    depth = min(width, height, 256)
    return [noise(rng, np.float32, height, depth) - 0.5, noise(rng, np.float32, depth, width) - 0.5]


def layer_shape(width: int, height: int) -> Shape:
    """An eighth of the size each way, as a few layers into a network."""
    return -(-height // 8), -(-width // 8), conv_layer.CHANNELS


def layer_tensors(rng: Generator, width: int, height: int) -> Inputs:
    rows, columns, channels = layer_shape(width, height)
    return [
        noise(rng, np.uint8, rows + 2, columns + 2, channels),
        noise(rng, np.int8, 3, 3, channels // conv_layer.GROUP, channels, conv_layer.GROUP),
        rng.integers(0, 256 << conv_layer.SHIFT, channels, np.int32),
    ]
