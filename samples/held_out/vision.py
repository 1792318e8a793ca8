"""Steps from machine vision."""

from samples.common import Built, Language, Target

DISPARITIES = 8


def build_threshold(hl: Language, target: Target) -> Built:
    """White where a pixel is brighter than the mean of the 9x9 around it, less an offset."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    offset = hl.Param(hl.Int(32), "offset")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    column_sum, binary = hl.Func("column_sum"), hl.Func("binary")

    padded = hl.BoundaryConditions.repeat_edge(image)
    window = hl.RDom([(-4, 9)], "window")
    column_sum[x, y] = hl.sum(hl.u16(padded[x, y + window.x]))
    mean = hl.sum(column_sum[x + window.x, y]) / 81
    binary[x, y] = hl.select(hl.i32(image[x, y]) > hl.i32(mean) - offset, hl.u8(255), hl.u8(0))

    lanes = target.natural_vector_size(hl.UInt(8))
    binary.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    column_sum.store_at(binary, strip).compute_at(binary, y).vectorize(x, lanes)
    return binary, [image, offset]


def build_stereo(hl: Language, target: Target) -> Built:
    """The shift at which a 3x3 block of the right image differs least from that of the left."""
    left, right = hl.ImageParam(hl.UInt(8), 2, "left"), hl.ImageParam(hl.UInt(8), 2, "right")
    x, y, d, strip = hl.Var("x"), hl.Var("y"), hl.Var("d"), hl.Var("strip")
    row_cost, best, disparity = hl.Func("row_cost"), hl.Func("best"), hl.Func("disparity")

    a, b = hl.Func("padded_left"), hl.Func("padded_right")
    for padded, image in ((a, left), (b, right)):
        padded[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y]
    row_cost[x, y, d] = sum(hl.u16(hl.absd(a[x + i, y], b[x + i - d, y])) for i in (-1, 0, 1))
    shift = hl.RDom([(0, DISPARITIES)], "shift")
    cost = sum(row_cost[x, y + j, shift.x] for j in (-1, 0, 1))
    best[x, y] = (hl.u16(0xFFFF), hl.u8(0))
    least, at = best[x, y][0], best[x, y][1]
    best[x, y] = (hl.min(cost, least), hl.select(cost < least, hl.u8(shift.x), at))
    disparity[x, y] = best[x, y][1]

    lanes = target.natural_vector_size(hl.UInt(8))
    disparity.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    best.compute_at(disparity, x).vectorize(x).update().vectorize(x).unroll(shift.x)
    row_cost.store_at(disparity, strip).compute_at(disparity, y).reorder(x, d, y).vectorize(x, lanes)
    for padded in (a, b):
        padded.store_at(disparity, strip).compute_at(disparity, y).vectorize(x, lanes)
    return disparity, [left, right]


def build_edges(hl: Language, target: Target) -> Built:
    """The gradient's magnitude, where it is no less than that of its neighbours along the gradient."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    gradient, thinned = hl.Func("gradient"), hl.Func("thinned")

    padded = hl.Func("padded")
    padded[x, y] = hl.BoundaryConditions.mirror_image(image)[x, y]
    across = hl.abs(hl.i16(padded[x + 1, y]) - padded[x - 1, y])
    down = hl.abs(hl.i16(padded[x, y + 1]) - padded[x, y - 1])
    gradient[x, y] = (across + down, across > down)
    here, is_across = gradient[x, y][0], gradient[x, y][1]
    beside = hl.max(gradient[x - 1, y][0], gradient[x + 1, y][0])
    above = hl.max(gradient[x, y - 1][0], gradient[x, y + 1][0])
    thinned[x, y] = hl.select(here >= hl.select(is_across, beside, above), hl.u8_sat(here), 0)

    lanes = target.natural_vector_size(hl.UInt(8))
    thinned.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    gradient.store_at(thinned, strip).compute_at(thinned, y).vectorize(x, lanes)
    padded.store_at(thinned, strip).compute_at(thinned, y).vectorize(x, lanes)
    return thinned, [image]
