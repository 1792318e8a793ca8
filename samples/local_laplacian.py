"""Edge-aware detail enhancement of planar 8-bit RGB with a local Laplacian filter.

Each coefficient of the result's Laplacian pyramid comes from a copy of the image whose contrast is
boosted around the local brightness. Copies are made for a few anchor brightnesses and interpolated.
Pyramids are linear, so only the boost goes through them and is added to the image at the end.
"""

from samples.common import Built, Expr, Func, Language, Target

LEVELS = 8
ANCHORS = 8
ANCHOR_SPACING = 37  # The last anchor lies just above 255.
PARALLEL_LEVELS = 4  # Coarser ones are too small to share out.


def _binomial(a: Expr, b: Expr, c: Expr, d: Expr, e: Expr) -> Expr:
    return (a + e + 4.0 * (b + d) + 6.0 * c) * 0.0625


def _gaussian_pyramid(hl: Language, base: Func, name: str, image: Func, lanes: int) -> list[Func]:
    """`base` and its halvings in x and y, scheduled. Any further dimension is carried along."""
    x, y, *rest = base.args()
    strip = hl.Var("strip")
    width, height = image.width(), image.height()
    pyramid = [base]
    for level in range(1, LEVELS):
        # Padding every level keeps the coarse ones from needing a huge margin of the fine ones.
        fine = hl.BoundaryConditions.repeat_edge(pyramid[-1], [(0, width), (0, height)])
        short, coarse = hl.Func(f"{name}_short_{level}"), hl.Func(f"{name}_{level}")
        short[x, y, *rest] = _binomial(*(fine[x, 2 * y + d, *rest] for d in range(-2, 3)))
        coarse[x, y, *rest] = _binomial(*(short[2 * x + d, y, *rest] for d in range(-2, 3)))
        pyramid.append(coarse)
        width, height = (width + 1) / 2, (height + 1) / 2

        coarse.compute_root().reorder(x, *rest, y).vectorize(x, lanes)
        if level < PARALLEL_LEVELS:
            coarse.split(y, strip, y, 8).parallel(strip)
        short.compute_at(coarse, rest[0] if rest else y).vectorize(x, lanes)
    return pyramid


def _doubled(coarse: Func, x: Expr, y: Expr, *rest: Expr) -> Expr:
    """Linear interpolation of `coarse` at (x / 2, y / 2)."""
    left, right, above, below = x / 2, (x + 1) / 2, y / 2, (y + 1) / 2
    return 0.25 * sum(coarse[i, j, *rest] for j in (above, below) for i in (left, right))


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    amount = hl.Param(hl.Float(32), "amount")
    x, y, c, anchor, strip = (hl.Var(name) for name in ("x", "y", "c", "anchor", "strip"))
    luma, boost_curve, enhanced = hl.Func("luma"), hl.Func("boost_curve"), hl.Func("enhanced")
    brightness_0, boost_0 = hl.Func("brightness_0"), hl.Func("boost_0")
    lanes = target.natural_vector_size(hl.Float(32))

    red, green, blue = (hl.u16(image[x, y, channel]) for channel in range(3))
    luma[x, y] = hl.u8((77 * red + 150 * green + 29 * blue + 128) >> 8)
    # Small differences from an anchor are detail and grow; large ones are edges and stay.
    boost_curve[x] = amount * x * hl.exp(hl.f32(x * x) / (-2.0 * ANCHOR_SPACING**2))
    brightness_0[x, y] = hl.f32(luma[x, y])
    boost_0[x, y, anchor] = boost_curve[hl.i32(luma[x, y]) - anchor * ANCHOR_SPACING]
    brightness = _gaussian_pyramid(hl, brightness_0, "brightness", image, lanes)
    boost = _gaussian_pyramid(hl, boost_0, "boost", image, lanes)

    # Collapse the pyramid from its coarsest band; the residual below that is left unboosted.
    details: list[Func] = []
    for level in reversed(range(LEVELS - 1)):
        position = brightness[level][x, y] / ANCHOR_SPACING
        lower = hl.clamp(hl.i32(position), 0, ANCHORS - 2)
        bands = (boost[level][x, y, k] - _doubled(boost[level + 1], x, y, k) for k in (lower, lower + 1))
        band = hl.lerp(*bands, position - lower)
        detail = hl.Func(f"detail_{level}")
        detail[x, y] = band + _doubled(details[-1], x, y) if details else band
        details.append(detail)
    finest, *coarser = reversed(details)
    enhanced[x, y, c] = hl.u8_sat(image[x, y, c] + finest[x, y] + 0.5)

    image.dim(0).set_min(0)
    image.dim(1).set_min(0)
    boost_curve.compute_root().vectorize(x, lanes)
    luma.compute_root().parallel(y, 32).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    enhanced.bound(c, 0, 3).reorder(x, c, y).split(y, strip, y, 32).parallel(strip).vectorize(x, 2 * lanes)
    finest.compute_at(enhanced, y).vectorize(x, lanes)
    for level, detail in enumerate(coarser, start=1):
        detail.compute_root().vectorize(x, lanes)
        if level < PARALLEL_LEVELS:
            detail.parallel(y, 8)
    return enhanced, [image, amount]
