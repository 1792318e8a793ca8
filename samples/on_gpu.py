"""Pipelines with GPU schedules written by hand. They run unchanged in Halide."""

from typing import Any

import numpy as np

from samples import inputs
from samples.common import Built, Language, Target
from samples.sample import Sample

TAPS = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


class _Loops:
    def __init__(self, hl: Language) -> None:
        self.x, self.y, self.lane, self.tx, self.ty = map(hl.Var, ("x", "y", "lane", "tx", "ty"))

    def tile(self, func: Any, lanes: int, columns: int = 32, rows: int = 8) -> None:
        """A thread for each vector. The loops over blocks are x and y."""
        if lanes > 1:
            func.split(self.x, self.x, self.lane, lanes).vectorize(self.lane)
        func.gpu_tile(self.x, self.y, self.tx, self.ty, columns, rows)

    def share(self, func: Any, consumer: Any) -> None:
        """Each block computes its part of the Func in shared memory."""
        func.compute_at(consumer, self.x).gpu_threads(self.x, self.y)


def build_scale(hl: Language, target: Target) -> Built:
    image, scaled, loops = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func("scaled"), _Loops(hl)
    x, y = loops.x, loops.y
    scaled[x, y] = hl.min(image[x, y] * 1.5 + 0.125, 1.0)
    loops.tile(scaled, 4)
    return scaled, [image]


def build_box(hl: Language, target: Target) -> Built:
    image, blurred, loops = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("blurred"), _Loops(hl)
    x, y, padded = loops.x, loops.y, hl.BoundaryConditions.repeat_edge(image)
    total = sum(hl.u16(padded[x + i, y + j]) for j in (-1, 0, 1) for i in (-1, 0, 1))
    blurred[x, y] = hl.u8((total + 4) / 9)
    loops.tile(blurred, 8)
    return blurred, [image]


def build_sharpen(hl: Language, target: Target) -> Built:
    image, loops = hl.ImageParam(hl.Float(32), 2, "image"), _Loops(hl)
    x, y, padded = loops.x, loops.y, hl.BoundaryConditions.repeat_edge(image)
    down, across, sharp = hl.Func("down"), hl.Func("across"), hl.Func("sharp")
    down[x, y] = sum(tap * padded[x, y + i - 2] for i, tap in enumerate(TAPS))
    across[x, y] = sum(tap * down[x + i - 2, y] for i, tap in enumerate(TAPS))
    sharp[x, y] = 2 * padded[x, y] - across[x, y]
    loops.tile(sharp, 1, 60, 4)
    loops.share(down, sharp)
    return sharp, [image]


def build_corners(hl: Language, target: Target) -> Built:
    image, loops = hl.ImageParam(hl.Float(32), 2, "image"), _Loops(hl)
    x, y, padded = loops.x, loops.y, hl.BoundaryConditions.repeat_edge(image)
    dx, dy, response = hl.Func("dx"), hl.Func("dy"), hl.Func("response")
    dx[x, y] = padded[x + 1, y] - padded[x - 1, y]
    dy[x, y] = padded[x, y + 1] - padded[x, y - 1]
    around = [(x + i, y + j) for j in (-1, 0, 1) for i in (-1, 0, 1)]
    xx, xy, yy = (sum(a[at] * b[at] for at in around) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    response[x, y] = xx * yy - xy * xy - (xx + yy) * (xx + yy) / 16
    loops.tile(response, 1, 30, 6)
    loops.share(dx, response)
    loops.share(dy, response)
    return response, [image]


def build_histogram(hl: Language, target: Target) -> Built:
    """Each block counts a band of rows in shared memory."""
    image, counts = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func("counts")
    level, band, thread = hl.Var("level"), hl.Var("band"), hl.Var("thread")
    pixel, bands, column = hl.RDom(image), hl.RVar("bands"), hl.RVar("column")
    counts[level] = 0
    counts[hl.i32(image[pixel.x, pixel.y])] += 1
    partial = counts.update().split(pixel.y, bands, pixel.y, 8).rfactor(bands, band)
    counts.bound(level, 0, 256).gpu_tile(level, thread, 64).update().gpu_tile(level, thread, 64)
    partial.in_().compute_root().gpu(band, level)
    partial.compute_at(partial.in_(), band).gpu_threads(level)
    each = partial.update().atomic().split(pixel.x, pixel.x, column, 256)
    each.reorder(pixel.x, pixel.y, column).gpu_threads(column)
    return counts, [image]


_floats, _bytes = inputs.noise_image(np.float32), inputs.noise_image(np.uint8)
_ENTRIES = [
    Sample("scale", build_scale, _floats, np.float32, tolerance=1e-6),
    Sample("box", build_box, _bytes, np.uint8),
    Sample("sharpen", build_sharpen, _floats, np.float32, tolerance=1e-5),
    Sample("corners", build_corners, _floats, np.float32, tolerance=1e-4),
    Sample("histogram", build_histogram, _bytes, np.int32, lambda width, height: (256,)),
]
GPU_SAMPLES = {sample.name: sample for sample in _ENTRIES}
