"""OpenCV's nearest equivalent of each sample that has one, as a function of its inputs and output.

Rounding and borders may differ from the sample's, so these are timed for scale and never compared.
"""

from collections.abc import Callable

import cv2
import numpy as np

from samples.sample import Array

_SQUARE = np.ones((3, 3), np.uint8)
_SHARPEN = np.array([[0, -1, 0], [-1, 8, -1], [0, -1, 0]], np.float32) / 4


def _resize(image: Array, step_x: float, step_y: float, out: Array) -> None:
    cv2.resize(image, out.shape[1::-1], out, interpolation=cv2.INTER_LINEAR)


def _convolve(image: Array, taps: Array, out: Array) -> None:
    cv2.filter2D(image, -1, taps / np.float32(16), out, borderType=cv2.BORDER_REPLICATE)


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
}
