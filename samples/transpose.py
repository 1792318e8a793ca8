"""The transpose of a 16-bit image, in blocks that are turned in registers."""

from samples.common import Built, Language, Target

BLOCK = 8


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    x, y, xi, yi, tile_x, tile_y = (hl.Var(name) for name in ("x", "y", "xi", "yi", "tile_x", "tile_y"))
    block, transposed = hl.Func("block"), hl.Func("transposed")

    block[x, y] = image[x, y]
    transposed[x, y] = block[y, x]

    # Tiles keep whole cache lines of both images in use; blocks make every load and store a vector.
    transposed.tile(x, y, tile_x, tile_y, x, y, 64, 64).parallel(tile_y)
    transposed.tile(x, y, xi, yi, BLOCK, BLOCK).vectorize(xi).unroll(yi)
    block.compute_at(transposed, x).reorder_storage(y, x).vectorize(x).unroll(y)
    return transposed, [image]
