"""Bilinear resize of interleaved 8-bit RGB, indexed [c, x, y].

`step_x` and `step_y` are source pixels per output pixel. Pixel centres line up, as in OpenCV.
"""

from samples.common import Built, Expr, Func, Language, Target, declare_interleaved


def _sample_positions(hl: Language, name: str, step: Expr, extent: Expr) -> tuple[Func, Func]:
    """For each output coordinate, the source pixel at or before it and the weight of the next one."""
    i = hl.Var("i")
    index, weight = hl.Func(f"{name}_index"), hl.Func(f"{name}_weight")
    position = hl.clamp((i + 0.5) * step - 0.5, 0.0, hl.f32(extent - 1))
    index[i] = hl.i32(position)
    weight[i] = position - index[i]
    for table in (index, weight):
        table.compute_root().vectorize(i, 8)
    return index, weight


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    step_x, step_y = hl.Param(hl.Float(32), "step_x"), hl.Param(hl.Float(32), "step_y")
    c, x, y, strip = hl.Var("c"), hl.Var("x"), hl.Var("y"), hl.Var("strip")
    between_rows, resized = hl.Func("between_rows"), hl.Func("resized")

    column_index, column_weight = _sample_positions(hl, "column", step_x, image.dim(1).extent())
    row_index, row_weight = _sample_positions(hl, "row", step_y, image.dim(2).extent())

    def pixel_pair(index: Expr, dimension: int) -> tuple[Expr, Expr]:
        last = image.dim(dimension).extent() - 1
        return hl.clamp(index, 0, last), hl.clamp(index + 1, 0, last)

    # Rows first: that pass reads densely, and leaves two gathers a value instead of four.
    above, below = pixel_pair(row_index[y], 2)
    between_rows[c, x, y] = hl.lerp(hl.f32(image[c, x, above]), hl.f32(image[c, x, below]), row_weight[y])
    left, right = pixel_pair(column_index[x], 1)
    value = hl.lerp(between_rows[c, left, y], between_rows[c, right, y], column_weight[x])
    resized[c, x, y] = hl.u8(value + 0.5)

    declare_interleaved(image, 3)
    declare_interleaved(resized.output_buffer(), 3)
    lanes = max(16, target.natural_vector_size(hl.Float(32)))
    resized.bound(c, 0, 3).unroll(c).vectorize(x, lanes).split(y, strip, y, 16).parallel(strip)
    between_rows.store_at(resized, strip).compute_at(resized, y)
    between_rows.reorder_storage(x, c, y).unroll(c).vectorize(x, lanes)
    return resized, [image, step_x, step_y]
