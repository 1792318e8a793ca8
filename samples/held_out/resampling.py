"""Changes of size in integer arithmetic."""

from samples.common import Built, Expr, Language, Target, declare_interleaved


def build_resize_fixed(hl: Language, target: Target) -> Built:
    """Bilinear resize of interleaved 8-bit RGB in one stage, with 8-bit weights.

    `step_x` and `step_y` are source pixels per output pixel, in 65536ths.
    """
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    step_x, step_y = hl.Param(hl.Int(32), "step_x"), hl.Param(hl.Int(32), "step_y")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    resized = hl.Func("resized")

    def neighbours(i: Expr, step: Expr, dimension: int) -> tuple[Expr, Expr, Expr]:
        """The source pixels on either side, and the weight of the second."""
        position = i * step + (step - 65536) / 2
        index, last = position >> 16, image.dim(dimension).extent() - 1
        return hl.clamp(index, 0, last), hl.clamp(index + 1, 0, last), hl.u16((position >> 8) & 255)

    left, right, across = neighbours(x, step_x, 1)
    above, below, down = neighbours(y, step_y, 2)
    upper, lower = (
        hl.u32(image[c, left, row] * (256 - across) + image[c, right, row] * across) for row in (above, below)
    )
    resized[c, x, y] = hl.u8((upper * (256 - down) + lower * down + (1 << 15)) >> 16)

    for buffer in (image, resized.output_buffer()):
        declare_interleaved(buffer, 3)
    resized.bound(c, 0, 3).unroll(c).parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(16)))
    return resized, [image, step_x, step_y]


def build_pyramid_reduce(hl: Language, target: Target) -> Built:
    """The next level of an 8-bit Gaussian pyramid: a 5x5 binomial blur at every other row and column."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    column_sum, reduced = hl.Func("column_sum"), hl.Func("reduced")

    taps = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
    padded = hl.BoundaryConditions.repeat_edge(image)
    column_sum[x, y] = sum(tap * hl.u16(padded[x, 2 * y + d]) for d, tap in taps.items())
    reduced[x, y] = hl.u8((sum(tap * column_sum[2 * x + d, y] for d, tap in taps.items()) + 128) >> 8)

    lanes = target.natural_vector_size(hl.UInt(8))
    reduced.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    column_sum.store_at(reduced, strip).compute_at(reduced, y).vectorize(x, lanes)
    return reduced, [image]


def build_pyramid_expand(hl: Language, target: Target) -> Built:
    """An 8-bit image at twice the size, by weights of 3 and 1 each way."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    taller, doubled = hl.Func("taller"), hl.Func("doubled")

    padded = hl.BoundaryConditions.repeat_edge(image)
    taller[x, y] = 3 * hl.u16(padded[x, y / 2]) + padded[x, y / 2 + 2 * (y % 2) - 1]
    doubled[x, y] = hl.u8((3 * taller[x / 2, y] + taller[x / 2 + 2 * (x % 2) - 1, y] + 8) >> 4)

    lanes, pair, side = target.natural_vector_size(hl.UInt(8)), hl.Var("pair"), hl.Var("side")
    doubled.output_buffer().dim(0).set_min(0)
    doubled.split(y, strip, y, 16).parallel(strip)
    doubled.split(x, pair, side, 2, hl.TailStrategy.GuardWithIf).unroll(side)
    doubled.vectorize(pair, lanes, hl.TailStrategy.GuardWithIf)
    taller.store_at(doubled, strip).compute_at(doubled, y).vectorize(x, lanes)
    return doubled, [image]


def build_rotate(hl: Language, target: Target) -> Built:
    """A float image turned about its corner, with bilinear sampling."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    cosine, sine = hl.Param(hl.Float(32), "cosine"), hl.Param(hl.Float(32), "sine")
    x, y = hl.Var("x"), hl.Var("y")
    turned = hl.Func("turned")

    padded = hl.BoundaryConditions.repeat_edge(image)
    u, v = cosine * x - sine * y, sine * x + cosine * y
    i, j = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    top, bottom = (hl.lerp(padded[i, row], padded[i + 1, row], u - i) for row in (j, j + 1))
    turned[x, y] = hl.lerp(top, bottom, v - j)

    turned.parallel(y, 16).vectorize(x, target.natural_vector_size(hl.Float(32)))
    return turned, [image, cosine, sine]
