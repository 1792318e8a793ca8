"""A separable 3x3 box blur of an 8-bit image, with a sliding window between its two passes."""

from samples.common import Built, Language, Target


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    row_sum, blurred = hl.Func("row_sum"), hl.Func("blurred")

    padded = hl.BoundaryConditions.repeat_edge(image)
    row_sum[x, y] = hl.u16(padded[x - 1, y]) + padded[x, y] + padded[x + 1, y]
    blurred[x, y] = hl.u8((row_sum[x, y - 1] + row_sum[x, y] + row_sum[x, y + 1] + 4) / 9)

    lanes = target.natural_vector_size(hl.UInt(8))
    blurred.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    # Stored per strip but computed per row: each output row adds one row of sums.
    row_sum.store_at(blurred, strip).compute_at(blurred, y)
    row_sum.vectorize(x, target.natural_vector_size(hl.UInt(16)))
    return blurred, [image]
