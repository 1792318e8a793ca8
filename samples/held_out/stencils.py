"""Integer stencils and morphology."""

from samples.common import Built, Language, Target


def build_disc16(hl: Language, target: Target) -> Built:
    """The mean over a 21-pixel disc, 5 wide, of a 16-bit texture that wraps around."""
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    padded, mean = hl.Func("padded"), hl.Func("mean")

    disc = [(i, j) for j in range(-2, 3) for i in range(-2, 3) if i * i + j * j <= 5]
    padded[x, y] = hl.BoundaryConditions.repeat_image(image)[x, y]
    total = sum(hl.u32(padded[x + i, y + j]) for i, j in disc)
    mean[x, y] = hl.u16((total + len(disc) // 2) / len(disc))

    lanes = target.natural_vector_size(hl.UInt(16))
    mean.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    padded.store_at(mean, strip).compute_at(mean, y).vectorize(x, lanes)
    return mean, [image]


def build_gaussian7(hl: Language, target: Target) -> Built:
    """A separable 7x7 blur of an 8-bit image. The taps arrive at run time and sum to 256."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    taps = hl.ImageParam(hl.UInt(8), 1, "taps")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    column_sum, blurred = hl.Func("column_sum"), hl.Func("blurred")

    padded = hl.BoundaryConditions.mirror_interior(image)
    column_sum[x, y] = sum(hl.u16(padded[x, y + i - 3]) * taps[i] for i in range(7))
    total = sum(hl.u32(column_sum[x + i - 3, y]) * taps[i] for i in range(7))
    blurred[x, y] = hl.u8((total + (1 << 15)) >> 16)

    lanes = target.natural_vector_size(hl.UInt(8))
    blurred.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    column_sum.store_at(blurred, strip).compute_at(blurred, y).vectorize(x, lanes)
    return blurred, [image, taps]


def build_morph_gradient(hl: Language, target: Target) -> Built:
    """The 5x5 dilation of an 8-bit image minus its 5x5 erosion."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    extremes, spread = hl.Func("extremes"), hl.Func("spread")

    padded = hl.BoundaryConditions.repeat_edge(image)
    column = [padded[x, y + d] for d in range(-2, 3)]
    extremes[x, y] = (hl.min(*column), hl.max(*column))
    lows, highs = ([extremes[x + d, y][k] for d in range(-2, 3)] for k in range(2))
    spread[x, y] = hl.max(*highs) - hl.min(*lows)

    lanes = target.natural_vector_size(hl.UInt(8))
    spread.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    extremes.store_at(spread, strip).compute_at(spread, y).vectorize(x, lanes)
    return spread, [image]


def build_scharr(hl: Language, target: Target) -> Built:
    """The horizontal Scharr gradient of an 8-bit image, in int32 with no thought for narrower types."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y = hl.Var("x"), hl.Var("y")
    wide, gradient = hl.Func("wide"), hl.Func("gradient")

    wide[x, y] = hl.i32(hl.BoundaryConditions.repeat_edge(image)[x, y])
    taps = {-1: 3, 0: 10, 1: 3}
    gradient[x, y] = hl.i16(sum(tap * (wide[x + 1, y + d] - wide[x - 1, y + d]) for d, tap in taps.items()))

    gradient.parallel(y, 16).vectorize(x, target.natural_vector_size(hl.Int(16)))
    return gradient, [image]
