import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import transpiler as hl

x, y, c, xi, yi = hl.vars("x y c xi yi")


def box_sum(pixels=None, name="rows"):
    """The 3x3 sum in two stages."""
    image, rows, total = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Func(name), hl.Func("total")
    padded = hl.BoundaryConditions.repeat_edge(image)
    rows[x, y] = hl.u16(padded[x - 1, y]) + padded[x, y] + padded[x + 1, y]
    total[x, y] = rows[x, y - 1] + rows[x, y] + rows[x, y + 1]
    if pixels is not None:
        image.set(pixels)
    return image, rows, total


def summed(pixels):
    return sliding_window_view(np.pad(pixels, 1, "edge"), (3, 3)).sum((2, 3), np.uint16)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


SCHEDULES = {
    "inline": lambda rows, total: None,
    "root": lambda rows, total: rows.compute_root(),
    "rows": lambda rows, total: rows.compute_at(total, y),
    "points": lambda rows, total: rows.compute_at(total, x),
    "sliding": lambda rows, total: rows.store_root().compute_at(total, y),
    "tiles": lambda rows, total: rows.compute_at(total.tile(x, y, xi, yi, 8, 4), x),
    "strips": lambda rows, total: rows.store_at(total.split(y, y, yi, 16).parallel(y), y).compute_at(
        total, yi
    ),
}
