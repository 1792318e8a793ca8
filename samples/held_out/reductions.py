"""Reductions over a whole image and over a window."""

from samples.common import Built, Language, Target, declare_interleaved

CHANNELS = 32


def build_argmax(hl: Language, target: Target) -> Built:
    """The column and row of a float image's largest value. Among equals, the schedule decides."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    axis, band, lane = hl.Var("axis"), hl.Var("band"), hl.Var("lane")
    best, peak = hl.Func("best"), hl.Func("peak")

    pixel = hl.RDom([(0, image.width()), (0, image.height())], "pixel")
    value, index = image[pixel.x, pixel.y], pixel.y * image.width() + pixel.x
    best[()] = (hl.Float(32).min(), 0)
    best[()] = (hl.max(best[()][0], value), hl.select(value < best[()][0], best[()][1], index))
    peak[axis] = hl.mux(axis, [best[()][1] % image.width(), best[()][1] / image.width()])

    lanes = target.natural_vector_size(hl.Float(32))
    rows, row, columns, column = (hl.RVar(name) for name in ("rows", "row", "columns", "column"))
    per_band = best.update().split(pixel.y, rows, row, 32).rfactor(rows, band)
    per_lane = per_band.update().split(pixel.x, columns, column, lanes).rfactor(column, lane)
    peak.bound(axis, 0, 2).unroll(axis)
    best.compute_root()
    per_band.compute_root().update().parallel(band)
    per_lane.compute_at(per_band, band).vectorize(lane)
    per_lane.update().reorder(lane, columns, row).vectorize(lane)
    return peak, [image]


def build_depthwise(hl: Language, target: Target) -> Built:
    """A quantised 3x3 depthwise layer. Activations are [channel, x, y] and have a border of one pixel."""
    activations = hl.ImageParam(hl.UInt(8), 3, "activations")
    weights = hl.ImageParam(hl.Int(8), 3, "weights")
    bias = hl.ImageParam(hl.Int(32), 1, "bias")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    total, layer = hl.Func("total"), hl.Func("layer")

    tap = hl.RDom([(0, 3), (0, 3)], "tap")
    total[c, x, y] = bias[c]
    total[c, x, y] += hl.i32(activations[c, x + tap.x, y + tap.y]) * hl.i32(weights[c, tap.x, tap.y])
    layer[c, x, y] = hl.u8_sat((total[c, x, y] + 256) >> 9)

    for buffer in (activations, weights, layer.output_buffer()):
        declare_interleaved(buffer, CHANNELS)
    lanes = target.natural_vector_size(hl.Int(16))
    layer.bound(c, 0, CHANNELS).vectorize(c, lanes).parallel(y, 4)
    total.compute_at(layer, c).vectorize(c, lanes)
    total.update().vectorize(c, lanes).unroll(tap.x).unroll(tap.y)
    return layer, [activations, weights, bias]
