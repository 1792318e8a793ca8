"""Pipelines on float images."""

from samples.common import Built, Expr, Language, Target


def build_diffusion(hl: Language, target: Target) -> Built:
    """Two steps of Perona-Malik diffusion, which smooths differences smaller than `contrast`."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    contrast = hl.Param(hl.Float(32), "contrast")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    once, twice = hl.Func("once"), hl.Func("twice")

    resistance = 1.0 / (contrast * contrast)

    def flow(difference: Expr) -> Expr:
        return difference / (1.0 + resistance * difference * difference)

    for before, after in ((hl.BoundaryConditions.repeat_edge(image), once), (once, twice)):
        around = before[x - 1, y], before[x + 1, y], before[x, y - 1], before[x, y + 1]
        after[x, y] = before[x, y] + 0.125 * sum(flow(value - before[x, y]) for value in around)

    lanes = target.natural_vector_size(hl.Float(32))
    twice.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    once.store_at(twice, strip).compute_at(twice, y).vectorize(x, lanes)
    return twice, [image, contrast]


def build_tone_map(hl: Language, target: Target) -> Built:
    """Planar linear RGB with its luminance sent through an S-curve in the log domain."""
    image = hl.ImageParam(hl.Float(32), 3, "image")
    slope = hl.Param(hl.Float(32), "slope")
    x, y, c, lane = hl.Var("x"), hl.Var("y"), hl.Var("c"), hl.Var("lane")
    gain, mapped = hl.Func("gain"), hl.Func("mapped")

    weights = (0.2126, 0.7152, 0.0722)
    luminance = hl.max(sum(hl.f32(weight) * image[x, y, k] for k, weight in enumerate(weights)), 2.0**-12)
    above_mid_gray = hl.log(luminance / hl.f32(0.18))
    gain[x, y] = 1.0 / (luminance * (1.0 + hl.exp(-slope * above_mid_gray)))
    mapped[x, y, c] = hl.min(image[x, y, c] * gain[x, y], 1.0)

    lanes = target.natural_vector_size(hl.Float(32))
    mapped.bound(c, 0, 3).split(x, x, lane, lanes).reorder(lane, c, x, y)
    mapped.vectorize(lane).unroll(c).parallel(y, 8)
    gain.compute_at(mapped, x).vectorize(x, lanes)
    return mapped, [image, slope]


def build_softmax(hl: Language, target: Target) -> Built:
    """The softmax of each row."""
    scores = hl.ImageParam(hl.Float(32), 2, "scores")
    x, y, lane = hl.Var("x"), hl.Var("y"), hl.Var("lane")
    peak, weight, total, share = (hl.Func(name) for name in ("peak", "weight", "total", "share"))

    column = hl.RDom([(scores.dim(0).min(), scores.dim(0).extent())], "column")
    peak[y] = hl.f32(-1e30)
    peak[y] = hl.max(peak[y], scores[column.x, y])
    weight[x, y] = hl.exp(scores[x, y] - peak[y])
    total[y] = 0.0
    total[y] += weight[column.x, y]
    share[x, y] = weight[x, y] * (1 / total[y])

    lanes, outer, inner = target.natural_vector_size(hl.Float(32)), hl.RVar("outer"), hl.RVar("inner")
    row = hl.Var("row")
    share.split(y, y, row, 8).parallel(y).vectorize(x, lanes)
    for reduction in (peak, total):
        partial = reduction.update().split(column.x, outer, inner, lanes).rfactor(inner, lane)
        reduction.compute_at(share, row)
        partial.compute_at(share, row).reorder_storage(lane, y).vectorize(lane)
        partial.update().vectorize(lane)
    weight.compute_at(share, row).vectorize(x, lanes)
    return share, [scores]
