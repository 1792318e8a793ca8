"""A 3x3 filter of an 8-bit image whose taps arrive at run time.

The taps are in sixteenths. Their magnitudes must sum to less than 128, for the total to fit 16 bits.
"""

from samples.common import Built, Language, Target


def build(hl: Language, target: Target) -> Built:
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    taps = hl.ImageParam(hl.Int(8), 2, "taps")
    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    padded, filtered = hl.Func("padded"), hl.Func("filtered")

    padded[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y]
    total = sum(hl.i16(padded[x + i - 1, y + j - 1]) * taps[i, j] for j in range(3) for i in range(3))
    filtered[x, y] = hl.u8_sat((total + 8) >> 4)

    lanes = target.natural_vector_size(hl.UInt(8))
    filtered.split(y, strip, y, 32).parallel(strip).vectorize(x, lanes)
    # Each row is padded once, instead of at each of the nine taps.
    padded.store_at(filtered, strip).compute_at(filtered, y).vectorize(x, lanes)
    return filtered, [image, taps]
