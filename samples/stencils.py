"""Integer stencils under several boundary conditions."""

from samples.common import Built, Expr, Language, Target


def build_binomial(hl: Language, target: Target) -> Built:
    """A 5x5 binomial blur of an 8-bit image, in int32 with no thought for narrower types."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    column_sum, blurred = hl.Func("column_sum"), hl.Func("blurred")

    taps = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
    padded = hl.BoundaryConditions.mirror_interior(image)
    column_sum[x, y] = sum(tap * hl.i32(padded[x, y + d]) for d, tap in taps.items())
    blurred[x, y] = hl.u8((sum(tap * column_sum[x + d, y] for d, tap in taps.items()) + 128) / 256)

    lanes = target.natural_vector_size(hl.UInt(16))
    blurred.split(y, strip, y, 16).parallel(strip).vectorize(x, lanes)
    column_sum.store_at(blurred, strip).compute_at(blurred, y).vectorize(x, lanes)
    return blurred, [image]


def build_sharpen16(hl: Language, target: Target) -> Built:
    """A 16-bit image minus a quarter of its Laplacian, with black beyond the edges."""
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    x, y = hl.Var("x"), hl.Var("y")
    sharpened = hl.Func("sharpened")

    padded = hl.BoundaryConditions.constant_exterior(image, 0)
    around = hl.i32(padded[x - 1, y]) + padded[x + 1, y] + padded[x, y - 1] + padded[x, y + 1]
    sharpened[x, y] = hl.u16_sat((8 * hl.i32(padded[x, y]) - around + 2) >> 2)

    sharpened.parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(16)))
    return sharpened, [image]


def build_median(hl: Language, target: Target) -> Built:
    """The 3x3 median of an 8-bit image, from columns that are sorted once and used three times."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, rank, strip = (hl.Var(name) for name in ("x", "y", "rank", "strip"))
    padded, sorted_column, median = hl.Func("padded"), hl.Func("sorted_column"), hl.Func("median")

    def middle(a: Expr, b: Expr, c: Expr) -> Expr:
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    padded[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y]
    column = [padded[x, y + d] for d in (-1, 0, 1)]
    sorted_column[x, y, rank] = hl.mux(rank, [hl.min(*column), middle(*column), hl.max(*column)])
    lows, middles, highs = ([sorted_column[x + d, y, k] for d in (-1, 0, 1)] for k in range(3))
    median[x, y] = middle(hl.max(*lows), middle(*middles), hl.min(*highs))

    lanes = target.natural_vector_size(hl.UInt(8))
    median.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    sorted_column.store_at(median, strip).compute_at(median, y)
    sorted_column.reorder(rank, x, y).unroll(rank).vectorize(x, lanes)
    padded.store_at(median, strip).compute_at(median, y).vectorize(x, lanes)
    return median, [image]


def build_sobel(hl: Language, target: Target) -> Built:
    """Edge strength of an 8-bit image: the magnitudes of both Sobel gradients, added and saturated."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    padded, edges = hl.Func("padded"), hl.Func("edges")
    along_row, along_column = hl.Func("along_row"), hl.Func("along_column")

    padded[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y]
    along_row[x, y] = 2 * hl.i16(padded[x, y]) + padded[x - 1, y] + padded[x + 1, y]
    along_column[x, y] = 2 * hl.i16(padded[x, y]) + padded[x, y - 1] + padded[x, y + 1]
    gradient_x = along_column[x + 1, y] - along_column[x - 1, y]
    gradient_y = along_row[x, y + 1] - along_row[x, y - 1]
    edges[x, y] = hl.u8_sat(hl.abs(gradient_x) + hl.abs(gradient_y))

    lanes = target.natural_vector_size(hl.UInt(8))
    edges.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    padded.store_at(edges, strip).compute_at(edges, y).vectorize(x, lanes)
    return edges, [image]
