"""From a 10-bit RGGB sensor to planar 8-bit RGB: hot pixels, demosaic, colour matrix, tone curve.

The sensor has MARGIN more pixels than the picture on every side. The matrix is in 256ths, indexed
[from, to].
"""

from samples.common import Built, Expr, Func, Language, Target

MARGIN = 4
WHITE = 1023


def _without_hot_pixels(hl: Language, sensor: Func, x: Expr, y: Expr) -> Expr:
    """A site held within the range of its four nearest neighbours of the same colour."""
    around = [sensor[x - 2, y], sensor[x + 2, y], sensor[x, y - 2], sensor[x, y + 2]]
    return hl.max(hl.min(sensor[x, y], hl.max(*around)), hl.min(*around))


def _demosaic(hl: Language, mosaic: Func, x: Expr, y: Expr) -> tuple[Expr, Expr, Expr]:
    """Red, green and blue: means of the nearest sites, corrected by the curvature of the known colour."""
    own = mosaic[x, y]
    near_x, far_x = (mosaic[x - d, y] + mosaic[x + d, y] for d in (1, 2))
    near_y, far_y = (mosaic[x, y - d] + mosaic[x, y + d] for d in (1, 2))
    corners = mosaic[x - 1, y - 1] + mosaic[x + 1, y - 1] + mosaic[x - 1, y + 1] + mosaic[x + 1, y + 1]

    from_cross = (4 * own + 2 * (near_x + near_y) - far_x - far_y + 4) >> 3
    from_row = (10 * own + 8 * near_x - 2 * (far_x + corners) + far_y + 8) >> 4
    from_column = (10 * own + 8 * near_y - 2 * (far_y + corners) + far_x + 8) >> 4
    from_corners = (12 * own + 4 * corners - 3 * (far_x + far_y) + 8) >> 4

    def by_site(red: Expr, green_by_red: Expr, green_by_blue: Expr, blue: Expr) -> Expr:
        even = x % 2 == 0
        return hl.select(y % 2 == 0, hl.select(even, red, green_by_red), hl.select(even, green_by_blue, blue))

    return (
        by_site(own, from_row, from_column, from_corners),
        by_site(from_cross, own, own, from_cross),
        by_site(from_corners, from_column, from_row, own),
    )


def build(hl: Language, target: Target) -> Built:
    raw = hl.ImageParam(hl.UInt(16), 2, "raw")
    matrix = hl.ImageParam(hl.Int(16), 2, "matrix")
    gamma = hl.Param(hl.Float(32), "gamma")
    x, y, c, strip = (hl.Var(name) for name in ("x", "y", "c", "strip"))
    sensor, mosaic, demosaiced = hl.Func("sensor"), hl.Func("mosaic"), hl.Func("demosaiced")
    corrected, tone_curve, picture = hl.Func("corrected"), hl.Func("tone_curve"), hl.Func("picture")

    sensor[x, y] = hl.i16(raw[x + MARGIN, y + MARGIN])
    mosaic[x, y] = _without_hot_pixels(hl, sensor, x, y)
    demosaiced[x, y, c] = hl.clamp(hl.mux(c, list(_demosaic(hl, mosaic, x, y))), 0, WHITE)
    corrected[x, y, c] = (sum(hl.i32(demosaiced[x, y, k]) * matrix[k, c] for k in range(3)) + 128) >> 8
    tone_curve[x] = hl.u8(255.0 * hl.pow(hl.f32(x) / WHITE, 1.0 / gamma) + 0.5)
    picture[x, y, c] = tone_curve[hl.clamp(corrected[x, y, c], 0, WHITE)]

    lanes = target.natural_vector_size(hl.Int(16))
    picture.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, lanes)
    picture.split(y, strip, y, 32).parallel(strip)
    demosaiced.compute_at(picture, x).reorder(c, x, y).unroll(c).vectorize(x, lanes)
    mosaic.store_at(picture, strip).compute_at(picture, y).vectorize(x, lanes)
    tone_curve.compute_root().vectorize(x, target.natural_vector_size(hl.Float(32)))
    return picture, [raw, matrix, gamma]
