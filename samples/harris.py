"""The Harris corner response of a float image: large where gradients point in two directions."""

from samples.common import Built, Expr, Func, Language, Target

EDGE_PENALTY = 0.04


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.Float(32), 2, "image")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    slope_x, slope_y, response = hl.Func("slope_x"), hl.Func("slope_y"), hl.Func("response")

    padded = hl.BoundaryConditions.repeat_edge(image)
    taps = {-1: 0.125, 0: 0.25, 1: 0.125}
    slope_x[x, y] = sum(tap * (padded[x + 1, y + d] - padded[x - 1, y + d]) for d, tap in taps.items())
    slope_y[x, y] = sum(tap * (padded[x + d, y + 1] - padded[x + d, y - 1]) for d, tap in taps.items())

    def window_sum(a: Func, b: Func) -> Expr:
        return sum(a[x + i, y + j] * b[x + i, y + j] for j in (-1, 0, 1) for i in (-1, 0, 1))

    xx, xy, yy = window_sum(slope_x, slope_x), window_sum(slope_x, slope_y), window_sum(slope_y, slope_y)
    response[x, y] = xx * yy - xy * xy - hl.f32(EDGE_PENALTY) * (xx + yy) * (xx + yy)

    lanes = target.natural_vector_size(hl.Float(32))
    response.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    for slope in (slope_x, slope_y):
        slope.store_at(response, strip).compute_at(response, y).vectorize(x, lanes)
    return response, [image]
