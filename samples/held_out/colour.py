"""Pointwise pipelines on interleaved 8-bit pixels, indexed [c, x, y]."""

from samples.common import Built, Language, Target, declare_interleaved


def build_ycbcr(hl: Language, target: Target) -> Built:
    """RGB to full-range BT.601 YCbCr, with 14-bit coefficients."""
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    converted = hl.Func("converted")

    red, green, blue = (hl.i32(image[k, x, y]) for k in range(3))
    luma = 4899 * red + 9617 * green + 1868 * blue
    chroma_blue = 8192 * blue - 2765 * red - 5427 * green + (128 << 14)
    chroma_red = 8192 * red - 6860 * green - 1332 * blue + (128 << 14)
    channels = [hl.u8_sat((value + (1 << 13)) >> 14) for value in (luma, chroma_blue, chroma_red)]
    converted[c, x, y] = hl.mux(c, channels)

    for buffer in (image, converted.output_buffer()):
        declare_interleaved(buffer, 3)
    converted.bound(c, 0, 3).unroll(c).parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    return converted, [image]


def build_premultiply(hl: Language, target: Target) -> Built:
    """RGBA with each colour scaled by its pixel's alpha."""
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    scaled = hl.Func("scaled")

    alpha = image[3, x, y]
    scaled[c, x, y] = hl.select(c == 3, alpha, hl.u8((hl.u16(image[c, x, y]) * alpha + 127) / 255))

    for buffer in (image, scaled.output_buffer()):
        declare_interleaved(buffer, 4)
    scaled.bound(c, 0, 4).unroll(c).parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    return scaled, [image]


def build_channel_tables(hl: Language, target: Target) -> Built:
    """RGB through a 256-entry table for each channel."""
    image = hl.ImageParam(hl.UInt(8), 3, "image")
    tables = hl.ImageParam(hl.UInt(8), 2, "tables")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    graded = hl.Func("graded")

    graded[c, x, y] = tables[hl.i32(image[c, x, y]), c]

    for buffer in (image, graded.output_buffer()):
        declare_interleaved(buffer, 3)
    tables.dim(0).set_bounds(0, 256)
    tables.dim(1).set_bounds(0, 3).set_stride(256)
    graded.bound(c, 0, 3).unroll(c).parallel(y, 16).vectorize(x, target.natural_vector_size(hl.UInt(8)))
    return graded, [image, tables]


def build_nv12(hl: Language, target: Target) -> Built:
    """Video's 4:2:0 luma and interleaved chroma, to RGBA."""
    luma, chroma = hl.ImageParam(hl.UInt(8), 2, "luma"), hl.ImageParam(hl.UInt(8), 3, "chroma")
    c, x, y = hl.Var("c"), hl.Var("x"), hl.Var("y")
    rgba = hl.Func("rgba")

    light = 298 * (hl.i32(luma[x, y]) - 16) + 128
    u, v = (hl.i32(chroma[k, x / 2, y / 2]) - 128 for k in range(2))
    colours = (light + 409 * v, light - 100 * u - 208 * v, light + 516 * u)
    rgba[c, x, y] = hl.mux(c, [*(hl.u8_sat(value >> 8) for value in colours), hl.u8(255)])

    declare_interleaved(chroma, 2)
    declare_interleaved(rgba.output_buffer(), 4)
    rgba.output_buffer().dim(1).set_min(0)
    rgba.bound(c, 0, 4).unroll(c).parallel(y, 16)
    rgba.vectorize(x, target.natural_vector_size(hl.UInt(8)), hl.TailStrategy.GuardWithIf)
    return rgba, [luma, chroma]
