"""Reductions of a whole image, which `rfactor` spreads over threads and vector lanes."""

from samples.common import Built, Language, Target


def build_sum(hl: Language, target: Target) -> Built:
    """The sum of an 8-bit image, modulo 2**32."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    band, lane = hl.Var("band"), hl.Var("lane")
    total = hl.Func("total")

    pixel = hl.RDom([(0, image.width()), (0, image.height())], "pixel")
    total[()] = hl.u32(0)
    total[()] += hl.u32(image[pixel.x, pixel.y])

    lanes = target.natural_vector_size(hl.UInt(16))
    rows, row, columns, column = (hl.RVar(name) for name in ("rows", "row", "columns", "column"))
    per_band = total.update().split(pixel.y, rows, row, 32).rfactor(rows, band)
    per_lane = per_band.update().split(pixel.x, columns, column, lanes).rfactor(column, lane)
    per_band.compute_root().update().parallel(band)
    per_lane.compute_at(per_band, band).vectorize(lane).update().vectorize(lane)
    return total, [image]
