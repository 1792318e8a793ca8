"""Edge-preserving smoothing of an 8-bit image with a bilateral grid.

Pixels are counted and summed into a coarse volume over (x, y, brightness). Blurring that volume
mixes only pixels that are near in all three, and each pixel reads its new value back from it.
"""

from samples.common import Built, Expr, Language, Target

CELL = 8  # Pixels along a side of a grid cell.
BIN = 16  # Gray levels in a grid cell.
COUNT, SUM = 0, 1


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    x, y, z, moment = (hl.Var(name) for name in ("x", "y", "z", "moment"))
    grid, smoothed = hl.Func("grid"), hl.Func("smoothed")
    across_z, across_x, across_y = (hl.Func(f"across_{axis}") for axis in "zxy")

    padded = hl.BoundaryConditions.repeat_edge(image)
    cell = hl.RDom([(-CELL // 2, CELL), (-CELL // 2, CELL)], "cell")
    pixel = hl.i32(padded[CELL * x + cell.x, CELL * y + cell.y])
    grid[x, y, z, moment] = 0.0
    grid[x, y, (pixel + BIN // 2) / BIN, moment] += hl.select(moment == COUNT, 1.0, hl.f32(pixel))

    # The weights need no scaling: it would cancel in the final division.
    taps = {-1: 1.0, 0: 2.0, 1: 1.0}
    across_z[x, y, z, moment] = sum(tap * grid[x, y, z + d, moment] for d, tap in taps.items())
    across_x[x, y, z, moment] = sum(tap * across_z[x + d, y, z, moment] for d, tap in taps.items())
    across_y[x, y, z, moment] = sum(tap * across_x[x, y + d, z, moment] for d, tap in taps.items())

    def trilinear(which: int) -> Expr:
        level = hl.i32(image[x, y])
        corners = [
            across_y[x / CELL + i, y / CELL + j, level / BIN + k, which]
            for k in (0, 1)
            for j in (0, 1)
            for i in (0, 1)
        ]
        for coordinate, size in ((x, CELL), (y, CELL), (level, BIN)):
            weight = hl.f32(coordinate % size) / size
            corners = [hl.lerp(a, b, weight) for a, b in zip(corners[::2], corners[1::2], strict=True)]
        return corners[0]

    smoothed[x, y] = hl.u8_sat(trilinear(SUM) / trilinear(COUNT) + 0.5)

    lanes = target.natural_vector_size(hl.Float(32))
    for blur in (across_x, across_y):
        blur.compute_root().reorder(x, z, moment, y).parallel(y).vectorize(x, lanes)
    across_z.compute_at(across_x, z).vectorize(x, lanes)
    grid.compute_at(across_x, y).vectorize(x, lanes)
    grid.update().reorder(moment, cell.x, cell.y, x, y).unroll(moment)
    smoothed.parallel(y, 16).vectorize(x, lanes)
    return smoothed, [image]
