"""An unsharp mask of a planar 8- or 16-bit image: the difference from a blurred copy is added back."""

from samples.common import Built, Language, Target

TAPS = {-2: 1 / 16, -1: 4 / 16, 0: 6 / 16, 1: 4 / 16, 2: 1 / 16}


def build(hl: Language, target: Target, bits: int = 8, channels: int = 3) -> Built:
    pixel_type = hl.UInt(bits)
    image = hl.ImageParam(pixel_type, 3, "image")
    amount = hl.Param(hl.Float(32), "amount")
    x, y, c, strip = (hl.Var(name) for name in ("x", "y", "c", "strip"))
    column_blur, blurred, sharpened = hl.Func("column_blur"), hl.Func("blurred"), hl.Func("sharpened")

    padded = hl.BoundaryConditions.repeat_edge(image)
    column_blur[x, y, c] = sum(tap * hl.f32(padded[x, y + d, c]) for d, tap in TAPS.items())
    blurred[x, y, c] = sum(tap * column_blur[x + d, y, c] for d, tap in TAPS.items())
    value = hl.f32(image[x, y, c])
    sharp = hl.cast(pixel_type, hl.clamp(value + amount * (value - blurred[x, y, c]) + 0.5, 0, 2**bits - 1))
    has_alpha = channels in (2, 4)
    sharpened[x, y, c] = hl.select(c == channels - 1, image[x, y, c], sharp) if has_alpha else sharp

    lanes = 2 * target.natural_vector_size(hl.Float(32))
    sharpened.bound(c, 0, channels).split(y, strip, y, 16).reorder(x, y, c, strip)
    sharpened.parallel(strip).vectorize(x, lanes)
    column_blur.store_at(sharpened, c).compute_at(sharpened, y).vectorize(x, lanes)
    return sharpened, [image, amount]
