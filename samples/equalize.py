"""Histogram equalisation of an 8-bit image: a scatter, a scan and a look-up."""

from samples.common import Built, Language, Target


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, level, band = (hl.Var(name) for name in ("x", "y", "level", "band"))
    histogram, at_or_below = hl.Func("histogram"), hl.Func("at_or_below")
    new_level, equalized = hl.Func("new_level"), hl.Func("equalized")

    pixel = hl.RDom([(0, image.width()), (0, image.height())], "pixel")
    histogram[level] = 0
    histogram[hl.i32(image[pixel.x, pixel.y])] += 1

    brighter = hl.RDom([(1, 255)], "brighter")
    at_or_below[level] = histogram[level]
    at_or_below[brighter.x] += at_or_below[brighter.x - 1]

    new_level[level] = hl.u8(hl.i64(at_or_below[level]) * 255 / at_or_below[255])
    equalized[x, y] = new_level[hl.i32(image[x, y])]

    # Each band of rows gets a histogram of its own, so that threads never share a counter.
    lanes = target.natural_vector_size(hl.Int(32))
    rows, row = hl.RVar("rows"), hl.RVar("row")
    per_band = histogram.update().split(pixel.y, rows, row, 32).rfactor(rows, band)
    per_band.compute_root().vectorize(level, lanes).update().parallel(band)
    histogram.compute_root().vectorize(level, lanes).update().vectorize(level, lanes)
    at_or_below.compute_root()
    new_level.compute_root()
    equalized.parallel(y, 16).vectorize(x, lanes)
    return equalized, [image]
