"""The pipelines of samples/on_gpu.py as eager PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from samples.on_gpu import TAPS


def _padded(image: Tensor, by: int) -> Tensor:
    return pad(image[None], (by,) * 4, mode="replicate")[0]


def _box_sum(image: Tensor) -> Tensor:
    return avg_pool2d(image[None], 3, stride=1, divisor_override=1)[0]


def scale(image: Tensor) -> Tensor:
    return (image * 1.5).add_(0.125).clamp_(max=1)


def box(image: Tensor) -> Tensor:
    return _box_sum(_padded(image.float(), 1)).div_(9).round_().byte()


def sharpen(image: Tensor) -> Tensor:
    blurred = _padded(image, 2)
    for axis, size in enumerate(image.shape):
        source, blurred = blurred, blurred.narrow(axis, 0, size) * TAPS[0]
        for i, tap in enumerate(TAPS[1:], 1):
            blurred.add_(source.narrow(axis, i, size), alpha=tap)
    return 2 * image - blurred


def corners(image: Tensor) -> Tensor:
    padded = _padded(image, 2)
    dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    xx, xy, yy = _box_sum(dx * dx), _box_sum(dx * dy), _box_sum(dy * dy)
    return xx * yy - xy * xy - (xx + yy).square_() / 16


def histogram(image: Tensor) -> Tensor:
    return torch.bincount(image.flatten(), minlength=256).int()


OPERATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    operation.__name__: operation for operation in (scale, box, sharpen, corners, histogram)
}
