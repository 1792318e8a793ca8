"""OpenCV's nearest equivalent of each sample that has one, as a function of its inputs and output.

Rounding and borders may differ from the sample's, so these are timed for scale and never compared.
"""

from collections.abc import Callable

import cv2
import numpy as np

from samples.sample import Array

_SQUARE = np.ones((3, 3), np.uint8)
_SHARPEN = np.array([[0, -1, 0], [-1, 8, -1], [0, -1, 0]], np.float32) / 4
_SQUARE5 = np.ones((5, 5), np.uint8)
_DISC = np.ones((5, 5), np.float32) / 21
_DISC[::4, ::4] = 0


def _resize(image: Array, step_x: float, step_y: float, out: Array) -> None:
    cv2.resize(image, out.shape[1::-1], out, interpolation=cv2.INTER_LINEAR)


def _convolve(image: Array, taps: Array, out: Array) -> None:
    cv2.filter2D(image, -1, taps / np.float32(16), out, borderType=cv2.BORDER_REPLICATE)


def _separable(image: Array, taps: Array, out: Array) -> None:
    kernel = taps / np.float32(256)
    cv2.sepFilter2D(image, -1, kernel, kernel, out)


OPERATIONS: dict[str, Callable[..., object]] = {
    "blur": lambda image, out: cv2.blur(image, (3, 3), out, borderType=cv2.BORDER_REPLICATE),
    "convolution": _convolve,
    "dilation": lambda image, out: cv2.dilate(image, _SQUARE, out),
    "binomial": lambda image, out: cv2.GaussianBlur(image, (5, 5), 0, out),
    "sharpen16": lambda image, out: cv2.filter2D(image, -1, _SHARPEN, out, borderType=cv2.BORDER_CONSTANT),
    "median": lambda image, out: cv2.medianBlur(image, 3, out),
    "gray": lambda image, out: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, out),
    "lookup": lambda image, table, out: cv2.LUT(image, table, out),
    "resize_up": _resize,
    "resize_down": _resize,
    "transpose": lambda image, out: cv2.transpose(image, out),
    "harris": lambda image, out: cv2.cornerHarris(image, 3, 3, 0.04, out, cv2.BORDER_REPLICATE),
    "sum": lambda image, out: cv2.sumElems(image),
    "equalize": lambda image, out: cv2.equalizeHist(image, out),
    "matmul": lambda left, right, out: cv2.gemm(left, right, 1, None, 0, out),
    "disc16": lambda image, out: cv2.filter2D(image, -1, _DISC, out),
    "gaussian7": _separable,
    "morph_gradient": lambda image, out: cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _SQUARE5, out),
    "scharr": lambda image, out: cv2.Scharr(image, cv2.CV_16S, 1, 0, out, borderType=cv2.BORDER_REPLICATE),
    "ycbcr": lambda image, out: cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb, out),
    "premultiply": lambda image, out: cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA, out),
    "channel_tables": lambda image, tables, out: cv2.LUT(image, tables.T[None], out),
    "resize_fixed": _resize,
    "pyramid_reduce": lambda image, out: cv2.pyrDown(image, out, borderType=cv2.BORDER_REPLICATE),
    "argmax": lambda image, out: cv2.minMaxLoc(image),
}
