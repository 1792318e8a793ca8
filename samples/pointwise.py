"""Pipelines in which each output pixel depends on one pixel of each input."""

from samples.common import Built, Language, Target, declare_interleaved


def build_gray(hl: Language, target: Target) -> Built:
    """Interleaved 8-bit RGB to luma, in fixed point."""
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    x, y = hl.Var("x"), hl.Var("y")
    gray = hl.Func("gray")

    red, green, blue = (hl.u16(image[c, x, y]) for c in range(3))
    gray[x, y] = hl.u8((77 * red + 150 * green + 29 * blue + 128) >> 8)

    declare_interleaved(image, 3)
    gray.parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    return gray, [image]


def build_blend(hl: Language, target: Target) -> Built:
    """One interleaved 8-bit RGBA image over another, both with premultiplied alpha."""
    front = hl.ImageParam(hl.UInt(8), 3, "front")
    back = hl.ImageParam(hl.UInt(8), 3, "back")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    blended = hl.Func("blended")

    showing = hl.u8((hl.u16(back[c, x, y]) * (255 - front[3, x, y]) + 127) / 255)
    blended[c, x, y] = hl.saturating_add(front[c, x, y], showing)

    for buffer in (front, back, blended.output_buffer()):
        declare_interleaved(buffer, 4)
    blended.bound(c, 0, 4).unroll(c).parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    return blended, [front, back]


def build_lookup(hl: Language, target: Target) -> Built:
    """An 8-bit image through a 256-entry table."""
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    table = hl.ImageParam(hl.UInt(8), 1, "table")
    x, y = hl.Var("x"), hl.Var("y")
    mapped = hl.Func("mapped")

    mapped[x, y] = table[hl.i32(image[x, y])]

    table.dim(0).set_bounds(0, 256)
    mapped.parallel(y, 16).vectorize(x, target.natural_vector_size(hl.Int(32)))
    return mapped, [image, table]


def build_curves(hl: Language, target: Target) -> Built:
    """A float image in [0, 1] through a curve made of sin, exp, log and pow."""
    image = hl.ImageParam(hl.Float(32), 2, "image")
    gamma = hl.Param(hl.Float(32), "gamma")
    x, y = hl.Var("x"), hl.Var("y")
    curved = hl.Func("curved")

    light = hl.pow(image[x, y], gamma)
    ripple = hl.sin(20.0 * light) * hl.exp(-3.0 * light)
    curved[x, y] = hl.log(1.0 + 9.0 * light) + 0.125 * ripple

    curved.parallel(y, 8).vectorize(x, target.natural_vector_size(hl.Float(32)))
    return curved, [image, gamma]
