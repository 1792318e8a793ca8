"""A recursive blur of a float image, whose cost does not depend on its radius.

Each value keeps the share `decay` of its neighbour: down, up, right and left in turn.
"""

from samples.common import Built, Expr, Func, Language, Target


def _smooth_and_turn(hl: Language, source: Func, length: Expr, decay: Expr, name: str, lanes: int) -> Func:
    """Smooths along y, where neighbouring columns fill a vector, and transposes for the next pass."""
    x, y, xi, yi, strip = (hl.Var(name) for name in ("x", "y", "xi", "yi", "strip"))
    smooth, turned = hl.Func(f"{name}_scan"), hl.Func(name)

    step = hl.RDom([(1, length - 1)], "step")
    down, up = step.x, length - 1 - step.x
    smooth[x, y] = source[x, y]
    smooth[x, down] = (1.0 - decay) * smooth[x, down] + decay * smooth[x, down - 1]
    smooth[x, up] = (1.0 - decay) * smooth[x, up] + decay * smooth[x, up + 1]
    turned[x, y] = smooth[y, x]

    # A strip is several vectors wide, so that their recurrences overlap in the processor.
    turned.compute_root().split(y, strip, y, 32).parallel(strip)
    turned.tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi)
    smooth.in_(turned).compute_at(turned, x).reorder_storage(y, x).vectorize(x).unroll(y)
    smooth.compute_at(turned, strip).vectorize(x, lanes).unroll(x)
    for scan in (smooth.update(0), smooth.update(1)):
        scan.reorder(x, step.x).vectorize(x, lanes).unroll(x)
    return turned


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.Float(32), 2, "image")
    decay = hl.Param(hl.Float(32), "decay")
    lanes = target.natural_vector_size(hl.Float(32))
    sideways = _smooth_and_turn(hl, image, image.height(), decay, "sideways", lanes)
    blurred = _smooth_and_turn(hl, sideways, image.width(), decay, "blurred", lanes)
    return blurred, [image, decay]
