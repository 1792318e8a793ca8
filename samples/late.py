"""Algorithms with no schedule, written after the autoscheduler was tuned."""

import numpy as np

from samples.common import Built, Expr, Func, Language, Target
from samples.inputs import gray_scene, noise, noise_image, planar_scene
from samples.registry import SAMPLES
from samples.sample import Sample


def build_difference_of_gaussians(hl: Language, target: Target) -> Built:
    image, x, y = hl.ImageParam(hl.Float(32), 2, "image"), hl.Var("x"), hl.Var("y")
    levels = [hl.BoundaryConditions.repeat_edge(image)]
    for level in range(3):
        across, down = hl.Func(f"across_{level}"), hl.Func(f"down_{level}")
        taps = {-2: 0.0625, -1: 0.25, 0: 0.375, 1: 0.25, 2: 0.0625}
        across[x, y] = sum(tap * levels[-1][x + d, y] for d, tap in taps.items())
        down[x, y] = sum(tap * across[x, y + d] for d, tap in taps.items())
        levels.append(down)
    band = hl.Func("band")
    band[x, y] = levels[1][x, y] - levels[3][x, y]
    return band, [image]


def build_opening(hl: Language, target: Target) -> Built:
    """A 7x7 erosion, and then dilation."""
    image, x, y = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Var("x"), hl.Var("y")
    r, latest = hl.RDom([(-3, 7)], "r"), hl.BoundaryConditions.repeat_edge(image)
    for name, extreme in (("eroded", hl.minimum), ("opened", hl.maximum)):
        across, down = hl.Func(f"{name}_across"), hl.Func(name)
        across[x, y] = extreme(latest[x + r.x, y])
        down[x, y] = extreme(across[x, y + r.x])
        latest = down
    return latest, [image]


def build_guided_filter(hl: Language, target: Target) -> Built:
    image, x, y = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Var("x"), hl.Var("y")

    def func(name: str, value: Expr) -> Func:
        result = hl.Func(name)
        result[x, y] = value
        return result

    def mean(source: Func) -> Expr:
        rows = func(f"{source.name()}_rows", sum(source[x + d, y] for d in range(-2, 3)))
        return sum(rows[x, y + d] for d in range(-2, 3)) * hl.f32(0.04)

    light = func("light", hl.f32(hl.BoundaryConditions.repeat_edge(image)[x, y]))
    average = func("average", mean(light))
    variance = mean(func("square", light[x, y] * light[x, y])) - average[x, y] * average[x, y]
    gain = func("gain", variance / (variance + 400.0))
    offset = func("offset", average[x, y] * (1.0 - gain[x, y]))
    return func("filtered", hl.u8_sat(mean(gain) * light[x, y] + mean(offset) + 0.5)), [image]


def build_integral(hl: Language, target: Target) -> Built:
    image, x, y = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Var("x"), hl.Var("y")
    column, row = hl.RDom([(1, image.width() - 1)], "column"), hl.RDom([(1, image.height() - 1)], "row")
    table = hl.Func("table")
    table[x, y] = hl.u32(image[x, y])
    table[column.x, y] += table[column.x - 1, y]
    table[x, row.x] += table[x, row.x - 1]
    return table, [image]


def build_contrast_stretch(hl: Language, target: Target) -> Built:
    image, x, y = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Var("x"), hl.Var("y")
    pixel = hl.RDom([(0, image.width()), (0, image.height())], "pixel")
    darkest, brightest, stretched = hl.Func("darkest"), hl.Func("brightest"), hl.Func("stretched")
    darkest[()], brightest[()] = hl.minimum(image[pixel.x, pixel.y]), hl.maximum(image[pixel.x, pixel.y])
    scale = (255 << 8) / hl.max(hl.i32(brightest[()]) - darkest[()], 1)
    stretched[x, y] = hl.u8_sat((hl.i32(image[x, y]) - darkest[()]) * scale >> 8)
    return stretched, [image]


def build_column_means(hl: Language, target: Target) -> Built:
    image, x = hl.ImageParam(hl.UInt(16), 2, "image"), hl.Var("x")
    row, means = hl.RDom([(0, image.height())], "row"), hl.Func("means")
    means[x] = hl.u16(hl.sum(hl.u32(image[x, row.x])) / hl.u32(image.height()))
    return means, [image]


def build_template_match(hl: Language, target: Target) -> Built:
    """The sum of absolute differences from an 8x8 patch."""
    image, patch = hl.ImageParam(hl.UInt(8), 2, "image"), hl.ImageParam(hl.UInt(8), 2, "patch")
    x, y, r, distance = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 8), (0, 8)], "r"), hl.Func("distance")
    distance[x, y] = hl.sum(hl.u16(hl.absd(image[x + r.x, y + r.y], patch[r.x, r.y])))
    return distance, [image, patch]


def build_saturation(hl: Language, target: Target) -> Built:
    """Planar RGB moved away from its blurred luma."""
    image, amount = hl.ImageParam(hl.UInt(8), 3, "image"), hl.Param(hl.Float(32), "amount")
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    luma, soft, vivid = hl.Func("luma"), hl.Func("soft"), hl.Func("vivid")
    padded = hl.BoundaryConditions.repeat_edge(image)
    luma[x, y] = sum(weight * hl.f32(padded[x, y, k]) for k, weight in enumerate((0.25, 0.625, 0.125)))
    soft[x, y] = sum(luma[x + i, y + j] for j in (-1, 0, 1) for i in (-1, 0, 1)) * 0.109375
    vivid[x, y, c] = hl.u8_sat(soft[x, y] + amount * (image[x, y, c] - soft[x, y]))
    return vivid, [image, amount]


_gray8 = noise_image(np.uint8)
_ENTRIES = [
    Sample("gaussians", build_difference_of_gaussians, noise_image(np.float32), np.float32, tolerance=1e-6),
    Sample("opening", build_opening, _gray8, np.uint8),
    Sample("guided_filter", build_guided_filter, gray_scene, np.uint8, tolerance=1),
    Sample("integral", build_integral, _gray8, np.uint32),
    Sample("contrast_stretch", build_contrast_stretch, gray_scene, np.uint8),
    Sample("column_means", build_column_means, noise_image(np.uint16), np.uint16, lambda w, h: (w,)),
    Sample(
        "template_match",
        build_template_match,
        lambda rng, w, h: [noise(rng, np.uint8, h + 7, w + 7), noise(rng, np.uint8, 8, 8)],
        np.uint16,
    ),
    Sample("saturation", build_saturation, planar_scene(1.5), np.uint8, lambda w, h: (3, h, w), tolerance=1),
]
LATE = {sample.name: sample for sample in _ENTRIES}
PIPELINES = SAMPLES | LATE
