"""Stencils as they are written for a DSP: padded, aligned rows of whole vectors, and no boundary condition.

The width must be a multiple of 128, and the height of 4.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from samples.common import Built, Expr, Func, Language, Target
from samples.inputs import noise
from samples.sample import ALIGNMENT, Inputs, Sample

_ROWS = 4
# Takes the language, the image and the coordinates. Gives a pixel, Funcs to compute by tiles, and taps.
Stencil = Callable[[Language, Any, Any, Any], tuple[Expr, list[Func], list[Any]]]


def _declare_aligned(buffer: Any) -> None:
    columns, rows = buffer.dim(0), buffer.dim(1)
    columns.set_bounds(0, columns.extent() / ALIGNMENT * ALIGNMENT)
    rows.set_min(0).set_stride(rows.stride() / ALIGNMENT * ALIGNMENT)
    buffer.set_host_alignment(ALIGNMENT)


def _build(stencil: Stencil, hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, lane, row = (hl.Var(name) for name in ("x", "y", "lane", "row"))
    filtered = hl.Func("filtered")
    filtered[x, y], stages, taps = stencil(hl, image, x, y)

    lanes, whole = target.natural_vector_size(hl.UInt(8)), hl.TailStrategy.RoundUp
    _declare_aligned(image)
    _declare_aligned(filtered.output_buffer())
    filtered.tile(x, y, lane, row, lanes, _ROWS, whole).vectorize(lane).unroll(row)
    for stage in stages:
        stage.compute_at(filtered, y).align_storage(x, lanes)
        stage.tile(x, y, lane, row, lanes, _ROWS, whole).vectorize(lane).unroll(row)
    if target.arch == hl.TargetArch.Hexagon:
        filtered.prefetch(image, y, y, 2)
    return filtered, [image, *taps]


def _convolution(bits: int, hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    taps, wide = hl.ImageParam(hl.Int(8), 2, "taps"), hl.Int(bits)
    products = (hl.i16(image[x + i, y + j]) * taps[i, j] for j in range(3) for i in range(3))
    return hl.u8_sat(sum(hl.cast(wide, product) for product in products) >> 4), [], [taps]


def _dilation(hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    columns = (hl.max(*(image[x + i, y + j] for j in range(3))) for i in range(3))
    return hl.max(*columns), [], []


def _median(hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    def middle(a: Expr, b: Expr, c: Expr) -> Expr:
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    columns = [[image[x + i, y + j] for j in range(3)] for i in range(3)]
    lows, middles, highs = ([pick(*column) for column in columns] for pick in (hl.min, middle, hl.max))
    return middle(hl.max(*lows), middle(*middles), hl.min(*highs)), [], []


def _sobel(hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    def smooth(a: Expr, b: Expr, c: Expr) -> Expr:
        return hl.u16(a) + 2 * hl.u16(b) + hl.u16(c)

    top, bottom = (smooth(*(image[x + i, y + j] for i in range(3))) for j in (0, 2))
    left, right = (smooth(*(image[x + i, y + j] for j in range(3))) for i in (0, 2))
    return hl.u8_sat(hl.absd(top, bottom) + hl.absd(left, right)), [], []


def _gaussian(hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    column_sum, weights = hl.Func("column_sum"), (1, 4, 6, 4, 1)
    column_sum[x, y] = sum(weight * hl.u16(image[x, y + d]) for d, weight in enumerate(weights))
    return (
        hl.u8(sum(weight * column_sum[x + d, y] for d, weight in enumerate(weights)) >> 8),
        [column_sum],
        [],
    )


def _halving(hl: Language, image: Any, x: Any, y: Any) -> tuple[Expr, list[Func], list[Any]]:
    total = sum(hl.u16(image[2 * x + i, 2 * y + j]) for j in range(2) for i in range(2))
    return hl.u8((total + 2) >> 2), [], []


def _inputs(scale: int, has_taps: bool, rng: np.random.Generator, width: int, height: int) -> Inputs:
    image = noise(rng, np.uint8, height * scale + 4, width * scale + ALIGNMENT)
    return [image, *[rng.integers(-3, 8, (3, 3), np.int8)] * has_taps]


def _sample(name: str, stencil: Stencil, scale: int = 1, has_taps: bool = False) -> Sample:
    return Sample(f"aligned_{name}", partial(_build, stencil), partial(_inputs, scale, has_taps), np.uint8)


_ENTRIES = [
    _sample("conv16", partial(_convolution, 16), has_taps=True),
    _sample("conv32", partial(_convolution, 32), has_taps=True),
    _sample("dilation", _dilation),
    _sample("median", _median),
    _sample("sobel", _sobel),
    _sample("gaussian", _gaussian),
    _sample("halving", _halving, scale=2),
]
ALIGNED = {sample.name: sample for sample in _ENTRIES}
