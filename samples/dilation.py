"""Dilation of an 8-bit image: the brightest pixel of each 3x3 neighbourhood."""

from samples.common import Built, Language, Target


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    column_max, dilated = hl.Func("column_max"), hl.Func("dilated")

    padded = hl.BoundaryConditions.repeat_edge(image)
    column_max[x, y] = hl.max(padded[x, y - 1], padded[x, y], padded[x, y + 1])
    dilated[x, y] = hl.max(column_max[x - 1, y], column_max[x, y], column_max[x + 1, y])

    lanes = target.natural_vector_size(hl.UInt(8))
    dilated.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    column_max.store_at(dilated, strip).compute_at(dilated, y).vectorize(x, lanes)
    return dilated, [image]
