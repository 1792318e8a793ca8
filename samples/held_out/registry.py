"""The held-out samples and their inputs."""

from functools import partial

import numpy as np
from numpy.random import Generator

from samples.held_out import colour, floats, reductions, resampling, stencils, vision
from samples.inputs import interleaved_images, noise, noise_image
from samples.sample import Inputs, Sample, Shape


def _image_and_taps(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, height, width), np.array([8, 27, 56, 74, 56, 27, 8], np.uint8)]


def _image_and_tables(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, height, width, 3), noise(rng, np.uint8, 3, 256)]


def _resize_source(rng: Generator, width: int, height: int) -> Inputs:
    columns, rows = (max(1, extent * 4 // 5) for extent in (width, height))
    return [noise(rng, np.uint8, rows, columns, 3), (columns << 16) // width, (rows << 16) // height]


def _double_size(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, 2 * height, 2 * width)]


def _radiance(rng: Generator, width: int, height: int) -> Inputs:
    return [np.exp2(12 * noise(rng, np.float32, 3, height, width) - 9), 1.25]


def _one_peak(rng: Generator, width: int, height: int) -> Inputs:
    # A tie would make the result depend on the vector width.
    image = noise(rng, np.float32, height, width)
    image[rng.integers(height), rng.integers(width)] = 1
    return [image]


def _layer_shape(width: int, height: int) -> Shape:
    return -(-height // 4), -(-width // 4), reductions.CHANNELS


def _layer_tensors(rng: Generator, width: int, height: int) -> Inputs:
    rows, columns, channels = _layer_shape(width, height)
    return [
        noise(rng, np.uint8, rows + 2, columns + 2, channels),
        noise(rng, np.int8, 3, 3, channels),
        rng.integers(0, 1 << 17, channels, np.int32),
    ]


def _two_views(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, height, width) for _ in range(2)]


def _video_frame(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, height, width), noise(rng, np.uint8, -(-height // 2), -(-width // 2), 2)]


def _half_size(rng: Generator, width: int, height: int) -> Inputs:
    return [noise(rng, np.uint8, -(-height // 2), -(-width // 2))]


def _rgb(width: int, height: int) -> Shape:
    return height, width, 3


_sample = partial(Sample, held_out=True)

ENTRIES = [
    _sample("disc16", stencils.build_disc16, noise_image(np.uint16), np.uint16),
    _sample("gaussian7", stencils.build_gaussian7, _image_and_taps, np.uint8),
    _sample("morph_gradient", stencils.build_morph_gradient, noise_image(np.uint8), np.uint8),
    _sample("scharr", stencils.build_scharr, noise_image(np.uint8), np.int16),
    _sample("ycbcr", colour.build_ycbcr, interleaved_images(1, 3), np.uint8, _rgb),
    _sample(
        "premultiply", colour.build_premultiply, interleaved_images(1, 4), np.uint8, lambda w, h: (h, w, 4)
    ),
    _sample("channel_tables", colour.build_channel_tables, _image_and_tables, np.uint8, _rgb),
    _sample("resize_fixed", resampling.build_resize_fixed, _resize_source, np.uint8, _rgb),
    _sample("pyramid_reduce", resampling.build_pyramid_reduce, _double_size, np.uint8),
    _sample("diffusion", floats.build_diffusion, noise_image(np.float32, 0.25), np.float32, tolerance=1e-6),
    _sample("tone_map", floats.build_tone_map, _radiance, np.float32, lambda w, h: (3, h, w), tolerance=2e-5),
    _sample("argmax", reductions.build_argmax, _one_peak, np.int32, lambda w, h: (2,)),
    _sample("depthwise", reductions.build_depthwise, _layer_tensors, np.uint8, _layer_shape),
    _sample("threshold", vision.build_threshold, noise_image(np.uint8, 5), np.uint8),
    _sample("stereo", vision.build_stereo, _two_views, np.uint8),
    _sample("edges", vision.build_edges, noise_image(np.uint8), np.uint8),
    _sample("nv12", colour.build_nv12, _video_frame, np.uint8, lambda w, h: (h, w, 4)),
    _sample("pyramid_expand", resampling.build_pyramid_expand, _half_size, np.uint8),
    _sample(
        "rotate", resampling.build_rotate, noise_image(np.float32, 0.96, 0.28), np.float32, tolerance=2e-3
    ),
    _sample("softmax", floats.build_softmax, noise_image(np.float32), np.float32, tolerance=1e-6),
]
