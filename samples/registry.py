"""Every sample by name. An entry here puts a pipeline in the tests and in the benchmark."""

import numpy as np

from samples import (
    bilateral_grid,
    blur,
    camera,
    conv_layer,
    convolution,
    dilation,
    equalize,
    harris,
    iir_blur,
    inputs,
    local_laplacian,
    matmul,
    pointwise,
    reductions,
    resize,
    schedule_tour,
    stencils,
    transpose,
    unsharp_mask,
)
from samples.held_out.registry import ENTRIES as _HELD_OUT
from samples.sample import Sample, Shape

SIZES = {"small": (131, 97), "hd": (1920, 1080), "large": (7680, 4320)}


def _planar_rgb(width: int, height: int) -> Shape:
    return 3, height, width


def _interleaved_rgb(width: int, height: int) -> Shape:
    return height, width, 3


_gray8 = inputs.noise_image(np.uint8)
_gray16 = inputs.noise_image(np.uint16)

_ENTRIES = [
    Sample("blur", blur.build, _gray8, np.uint8),
    Sample("convolution", convolution.build, inputs.image_and_taps, np.uint8),
    Sample("dilation", dilation.build, _gray8, np.uint8),
    Sample("binomial", stencils.build_binomial, _gray8, np.uint8),
    Sample("sharpen16", stencils.build_sharpen16, _gray16, np.uint16),
    Sample("median", stencils.build_median, _gray8, np.uint8),
    Sample("sobel", stencils.build_sobel, _gray8, np.uint8),
    Sample("gray", pointwise.build_gray, inputs.interleaved_images(1, 3), np.uint8),
    Sample("blend", pointwise.build_blend, inputs.interleaved_images(2, 4), np.uint8, lambda w, h: (h, w, 4)),
    Sample("lookup", pointwise.build_lookup, inputs.image_and_table, np.uint8),
    Sample("curves", pointwise.build_curves, inputs.noise_image(np.float32, 2.2), np.float32, tolerance=2e-5),
    Sample("resize_up", resize.build, inputs.resize_source(2 / 3), np.uint8, _interleaved_rgb, tolerance=1),
    Sample("resize_down", resize.build, inputs.resize_source(3 / 2), np.uint8, _interleaved_rgb, tolerance=1),
    Sample("transpose", transpose.build, _gray16, np.uint16, lambda w, h: (w, h)),
    Sample("unsharp_mask", unsharp_mask.build, inputs.planar_scene(1.5), np.uint8, _planar_rgb, tolerance=1),
    Sample("harris", harris.build, inputs.noise_image(np.float32), np.float32, tolerance=1e-6),
    Sample("iir_blur", iir_blur.build, inputs.noise_image(np.float32, 0.8), np.float32, tolerance=1e-5),
    Sample("schedule_tour", schedule_tour.build, lambda rng, w, h: [], np.float32, tolerance=1e-6),
    Sample("sum", reductions.build_sum, _gray8, np.uint32, lambda w, h: ()),
    Sample("equalize", equalize.build, inputs.gray_scene, np.uint8),
    Sample("matmul", matmul.build, inputs.matrices, np.float32, tolerance=1e-4),
    Sample("conv_layer", conv_layer.build, inputs.layer_tensors, np.uint8, inputs.layer_shape),
    Sample("bilateral_grid", bilateral_grid.build, inputs.gray_scene, np.uint8, tolerance=1),
    Sample("camera", camera.build, inputs.sensor_frame, np.uint8, _planar_rgb, tolerance=1),
    Sample(
        "local_laplacian", local_laplacian.build, inputs.planar_scene(1.0), np.uint8, _planar_rgb, tolerance=1
    ),
]

SAMPLES = {sample.name: sample for sample in _ENTRIES + _HELD_OUT}
