"""The product of two float matrices. As in an image, the column is the first index."""

from samples.common import Built, Language, Target


def build(hl: Language, target: Target) -> Built:
    left = hl.ImageParam(hl.Float(32), 2, "left")
    right = hl.ImageParam(hl.Float(32), 2, "right")
    column, row, panel = hl.Var("column"), hl.Var("row"), hl.Var("panel")
    tile_column, tile_row = hl.Var("tile_column"), hl.Var("tile_row")
    dot, product = hl.Func("dot"), hl.Func("product")

    k = hl.RDom([(0, left.width())], "k")
    dot[column, row] = 0.0
    dot[column, row] += left[k.x, row] * right[column, k.x]
    product[column, row] = dot[column, row]

    # A tile's 12 accumulators stay in registers, and a panel's tiles share their columns of `right`.
    lanes = target.natural_vector_size(hl.Float(32))
    product.split(row, panel, row, 48).tile(column, row, tile_column, tile_row, 3 * lanes, 4)
    product.reorder(tile_column, tile_row, row, column, panel).parallel(panel)
    product.vectorize(tile_column, lanes).unroll(tile_column).unroll(tile_row)
    dot.compute_at(product, row).vectorize(column, lanes).unroll(column).unroll(row)
    dot.update().reorder(column, row, k.x).vectorize(column, lanes).unroll(column).unroll(row)
    return product, [left, right]
