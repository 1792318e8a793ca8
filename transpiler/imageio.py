"""Image files as arrays in Halide's layout: `[c, y, x]`, so that `hl.Buffer(image)` is `[x, y, c]`."""

import io
import os
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np
lazy import tifffile
lazy from PIL import Image, UnidentifiedImageError

from .errors import HalideError
from .files import cause, write_whole
from .lang.buffer import checked_array
from .lang.buffer_storage import Array

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_Path = str | os.PathLike[str]

_TIFF_TYPES = "uint8 int8 uint16 int16 uint32 int32 float16 float32 float64"
# The channel counts that each format stores for each type. Pillow would quietly convert some others,
# and it narrows deep samples in some formats that are left out here.
_WRITABLE: dict[str, dict[str, tuple[int, ...]]] = {
    "PNG": {"uint8": (1, 2, 3, 4), "uint16": (1, 2, 3, 4), "bool": (1,)},
    "JPEG": {"uint8": (1, 3)},
    "TIFF": {"bool": (1,)} | dict.fromkeys(_TIFF_TYPES.split(), (1, 2, 3, 4)),
    "BMP": {"uint8": (1, 3), "bool": (1,)},
    "PPM": {"uint8": (1, 3), "uint16": (1,), "bool": (1,)},
    "GIF": {"uint8": (1,)},
    "WEBP": {"uint8": (3, 4)},
    "TGA": {"uint8": (1, 2, 3, 4)},
}
_ALIASES = {"JPG": "JPEG", "TIF": "TIFF", "PGM": "PPM", "PBM": "PPM", "PNM": "PPM"}
_KNOWN = ", ".join(_WRITABLE)
_MAX_CHANNELS = 4

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER = struct.Struct(">IIBBBBB")
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_TIFF_BITS, _TIFF_SAMPLE_FORMAT = 258, 339
_TIFF_CMYK = 5
_OTHER_COLOUR_SPACES = ("CMYK", "YCbCr", "LAB")


def is_interleaved(im: Any) -> bool:
    """Whether the array is `[y, x, c]`: its last axis is dense and at most 4 long."""
    array = checked_array(im)[0]
    return array.ndim == 3 and 1 <= array.shape[2] <= _MAX_CHANNELS and array.strides[2] == array.itemsize


def copy_to_interleaved(im: Any) -> Array:
    """A `[c, y, x]` image copied to `[y, x, c]`. Any other is returned as it is."""
    array = checked_array(im)[0]
    return array.transpose(1, 2, 0).copy() if array.ndim == 3 and not is_interleaved(array) else array


def copy_to_planar(im: Any) -> Array:
    """A `[y, x, c]` image copied to `[c, y, x]`. Any other is returned as it is."""
    array = checked_array(im)[0]
    return array.transpose(2, 0, 1).copy() if is_interleaved(array) else array


def imread(
    uri: _Path | bytes | BinaryIO,
    format: str | None = None,
    *,
    mode: str | None = None,
    interleaved: bool = False,
) -> Array:
    """Read a file, or its bytes, as `[y, x]` if it is gray and otherwise as `[c, y, x]`.

    Samples keep their depth, and transparency becomes an alpha channel. Palettes and CMYK become RGB,
    but a GIF with only grays is gray. `interleaved=True` gives `[y, x, c]`.
    `mode` converts an 8-bit image to a Pillow mode such as "L" or "RGB".
    """
    label, data = _read(uri)
    Image.init()
    formats = [_format(format, label)] if format else list(_WRITABLE)
    try:
        pixels = _decode_deep_tiff(data) if "TIFF" in formats and data[:2] in (b"II", b"MM") else None
        if pixels is None:
            known = [name for name in formats if name in Image.OPEN]
            with Image.open(io.BytesIO(data), formats=known) as image:
                pixels = _decode(image, data, mode, label)
        elif mode:
            raise _too_deep(label, mode, pixels.itemsize * 8)
    except HalideError:
        raise
    except UnidentifiedImageError:
        raise HalideError(
            f"Cannot read {label}: it is damaged, or not an image in a known format ({', '.join(formats)})."
        ) from None
    except Image.DecompressionBombError as error:
        raise HalideError(f"Cannot read {label}: {error}", "raise PIL.Image.MAX_IMAGE_PIXELS.") from None
    except Exception as error:  # Pillow's decoders raise many types for bad data.
        raise HalideError(f"Cannot read {label}: it is damaged or unsupported ({error}).") from error
    if pixels.ndim == 3 and not interleaved:
        pixels = pixels.transpose(2, 0, 1)
    return np.array(pixels, pixels.dtype.newbyteorder("="), order="C")


def imwrite(
    uri: _Path | BinaryIO,
    im: Any,
    format: str | None = None,
    *,
    interleaved: bool | None = None,
    **options: Any,
) -> None:
    """Write an array or a Buffer in the format that the suffix names, replacing the file in one step.

    The array is `[y, x]`, `[c, y, x]` or `[y, x, c]`. Where both its first and last axes are at most 4 long,
    `is_interleaved` decides unless `interleaved` is given. `options`, such as `quality`, go to Pillow.
    """
    array, dtype = checked_array(im)
    if isinstance(uri, str | os.PathLike):
        name = os.fsdecode(uri)
    elif hasattr(uri, "write"):
        name = str(getattr(uri, "name", "the stream"))
    else:
        raise HalideError(
            f"Expected a path or a binary file, not a value of type {type(uri).__name__}.",
            "call imwrite(path, image).",
        )
    kind = _format(format or os.path.splitext(name)[1], name)
    pixels = _channels_last(array, interleaved, name)
    channels = pixels.shape[2]
    if channels not in _WRITABLE[kind].get(dtype.name, ()):
        able = [other for other, types in _WRITABLE.items() if channels in types.get(dtype.name, ())]
        raise HalideError(
            f"Cannot write {name}: {channels}-channel {dtype} images cannot be written as {kind}.",
            f"write it as {' or '.join(able)}." if able else "scale it and convert it to uint8 or uint16.",
        )
    try:
        data = _encode(pixels, kind, options)
    except Exception as error:  # Pillow's encoders raise many types for bad sizes and options.
        raise HalideError(f"Cannot write {name} as {kind}: {error}") from error
    if isinstance(uri, str | os.PathLike):
        write_whole(uri, data)
        return
    try:
        uri.write(data)
    except (OSError, TypeError, ValueError) as error:
        raise HalideError(f"Cannot write {name}: {cause(error)}.") from error


def to_pil(im: Any) -> Any:
    """A Pillow image of a `[y, x]`, `[c, y, x]` or `[y, x, c]` array."""
    pixels = _channels_last(checked_array(im)[0], None, "a Pillow image")
    if not _suits_pillow(pixels.dtype, pixels.shape[2]) or (pixels.dtype == bool and pixels.shape[2] > 1):
        raise HalideError(
            f"Pillow has no mode for {pixels.shape[2]} channels of {pixels.dtype}.", "convert it to uint8."
        )
    return Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def _format(given: str, label: str) -> str:
    name = str(given).lstrip(".").upper()
    name = _ALIASES.get(name, name)
    if name not in _WRITABLE:
        raise HalideError(
            f"Unknown image format {given!r} for {label}.", f"use the suffix or the name of one of {_KNOWN}."
        )
    return name


def _read(uri: object) -> tuple[str, bytes]:
    if isinstance(uri, bytes):
        return "the image data", uri
    label = os.fsdecode(uri) if isinstance(uri, str | os.PathLike) else "the stream"
    try:
        if isinstance(uri, str | os.PathLike):
            with open(label, "rb") as file:
                return label, file.read()
        if hasattr(uri, "read"):
            return label, bytes(uri.read())
    except (OSError, TypeError, ValueError) as error:
        raise HalideError(f"Cannot read {label}: {cause(error)}.") from error
    raise HalideError(f"Expected a path, bytes or a binary file, not a value of type {type(uri).__name__}.")


def _sample_bits(image: Any, data: bytes) -> int:
    """The depth in the file, which may be more than Pillow's mode holds."""
    if image.format == "PNG":
        return data[24]
    if image.format == "TIFF":
        return int(np.max(image.tag_v2.get(_TIFF_BITS, 1)))
    if image.format == "PPM" and image.mode in ("I", "RGB"):
        codec, _, _, args = image.tile[0]
        return 16 if image.mode == "I" else 8 if codec == "raw" else int(args[-1]).bit_length()
    return 8


def _too_deep(label: str, mode: str, bits: int) -> HalideError:
    return HalideError(
        f"Converting {label} to mode {mode!r} would lose some of its {bits} bits a sample.",
        "read it without a mode, and convert the array.",
    )


def _suits_pillow(dtype: Any, channels: int) -> bool:
    """Whether it has a mode for a TIFF of this kind."""
    return dtype in (np.uint8, np.bool_) or (channels == 1 and dtype in (np.uint16, np.int32, np.float32))


def _decode_deep_tiff(data: bytes) -> Array | None:
    """None for what Pillow reads, since that knows more kinds of compression."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if _suits_pillow(page.dtype, page.samplesperpixel) or (page.dtype == np.int16 and page.ndim == 2):
            return None
        if page.imagewidth * page.imagelength > 2 * (Image.MAX_IMAGE_PIXELS or 1 << 62):
            raise Image.DecompressionBombError(f"it has {page.imagewidth}x{page.imagelength} pixels.")
        if page.photometric == _TIFF_CMYK:
            raise ValueError("CMYK is read only at 8 bits a sample")
        pixels: Array = page.asarray()
        return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels


def _png_colour_key(data: bytes) -> Array | None:
    """The samples of the one transparent colour, in a PNG that has no palette or alpha channel."""
    at, tag, channels = len(_PNG_SIGNATURE), b"", {_PNG_COLOUR_TYPES[n]: n for n in (1, 3)}.get(data[25])
    while channels and tag != b"IDAT":
        length, tag = struct.unpack_from(">I4s", data, at)
        if tag == b"tRNS" and length == 2 * channels:
            return np.frombuffer(data, ">u2", channels, at + 8).astype(np.int64)
        at += 12 + length
    return None


def _with_alpha(pixels: Array, key: Array) -> Array:
    is_opaque = (np.atleast_3d(pixels) != key).any(2)
    return np.dstack([pixels, is_opaque.astype(pixels.dtype) * np.iinfo(pixels.dtype).max])


def _in_plain_colours(image: Any, data: bytes) -> Any:
    """As gray or RGB, with an alpha channel if anything may be transparent."""
    if image.format == "PNG" and (key := _png_colour_key(data)) is not None:
        # Pillow stretches samples of under 8 bits to that range.
        pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
        return Image.fromarray(_with_alpha(pixels, key * (255 // ((1 << data[24]) - 1))))
    if image.mode in _OTHER_COLOUR_SPACES:
        return image.convert("RGB")
    if image.mode not in ("P", "PA") and image.format != "GIF":
        return image
    palette, alpha = image.getpalette() or [], "A" * image.has_transparency_data
    is_gray = image.format == "GIF" and palette[0::3] == palette[1::3] == palette[2::3]
    colours = image.convert("RGB" + alpha)
    return colours.convert("L" + alpha) if is_gray else colours


def _decode(image: Any, data: bytes, mode: str | None, label: str) -> Array:
    """The pixels as `[y, x]` or `[y, x, c]`."""
    bits = _sample_bits(image, data)
    signed = image.format == "TIFF" and image.tag_v2.get(_TIFF_SAMPLE_FORMAT, (1,))[0] == 2
    if bits <= 8:
        if mode != image.mode or mode in ("P", "PA"):
            image = _in_plain_colours(image, data)
        pixels = np.asarray(image.convert(mode) if mode else image)
        if signed and not mode:
            return pixels.view(np.int8)
        # Pillow stores True as 255, and C expects 1.
        return pixels.view(np.uint8) > 0 if pixels.dtype == bool else pixels
    if mode:
        raise _too_deep(label, mode, bits)
    if image.format == "PNG":
        pixels, key = _decode_png16(data), _png_colour_key(data)
        return pixels if key is None else _with_alpha(pixels, key)
    if not image.mode.startswith(("I", "F")):
        raise HalideError(
            f"Cannot read {label} without losing bits: it is a {bits}-bit colour {image.format}.",
            "convert it to a 16-bit PNG.",
        )
    pixels = np.asarray(image)
    if image.mode == "I":  # Pillow's int32 stands in for several types.
        return pixels.astype(f"{'int' if signed else 'uint'}{16 if bits <= 16 else 32}")
    return pixels


def _decode_png16(data: bytes) -> Array:
    compressed, at, tag = [], len(_PNG_SIGNATURE), b""
    while tag != b"IEND":
        length, tag = struct.unpack_from(">I4s", data, at)
        body = data[at + 8 : at + 8 + length]
        if data[at : at + 12 + length] != _png_chunk(tag, body):
            raise ValueError(f"bad or truncated {tag.decode('latin-1')} chunk")
        if tag == b"IDAT":
            compressed.append(body)
        at += 12 + length
    width, height, _, colour, _, _, interlaced = _PNG_HEADER.unpack_from(data, 16)
    stream = b"".join(compressed)

    def unpack(mode: str, layout: str) -> Array:
        return np.asarray(Image.frombytes(mode, (width, height), stream, "zip", layout, interlaced))

    if colour == _PNG_COLOUR_TYPES[1]:
        return unpack("LA", "LA").view(">u2")[..., 0]
    if colour == _PNG_COLOUR_TYPES[2]:
        return unpack("RGBA", "RGBA").view(">u2")
    # Pillow keeps only the high byte of a colour sample. Told the wrong byte order, it keeps the low one.
    mode = "RGB" if colour == _PNG_COLOUR_TYPES[3] else "RGBA"
    return np.stack([unpack(mode, f"{mode};16B"), unpack(mode, f"{mode};16L")], -1).view(">u2")[..., 0]


def _png_chunk(tag: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))


def _encode_png16(pixels: Array, level: int) -> bytes:
    """Pillow has no mode for 16-bit colour."""
    height, width, channels = pixels.shape
    rows = pixels.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    # Each row starts with filter type 2, "up", and holds its difference from the row above.
    filtered = np.full((height, 1 + rows.shape[1]), 2, np.uint8)
    filtered[:, 1:] = rows
    filtered[1:, 1:] -= rows[:-1]
    stream, step = zlib.compress(filtered.data, level), 1 << 20
    chunks = [_png_chunk(b"IHDR", _PNG_HEADER.pack(width, height, 16, _PNG_COLOUR_TYPES[channels], 0, 0, 0))]
    chunks += [_png_chunk(b"IDAT", stream[at : at + step]) for at in range(0, len(stream), step)]
    return b"".join([_PNG_SIGNATURE, *chunks, _png_chunk(b"IEND", b"")])


def _channels_last(array: Array, interleaved: bool | None, name: str) -> Array:
    if array.ndim == 2:
        pixels = array[..., None]
    elif array.ndim == 3:
        if interleaved is None:
            interleaved = is_interleaved(array) or array.shape[0] > _MAX_CHANNELS
        pixels = array if interleaved else array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or array.size == 0 or pixels.shape[2] > _MAX_CHANNELS:
        raise HalideError(
            f"Cannot write {name}: an array of shape {array.shape} is not an image.",
            "pass a non-empty [y, x], [c, y, x] or [y, x, c] array with at most 4 channels.",
        )
    return pixels


def _encode(pixels: Array, kind: str, options: dict[str, Any]) -> bytes:
    if kind == "TIFF" and not _suits_pillow(pixels.dtype, channels := pixels.shape[2]):
        colours: dict[str, Any] = {"photometric": "rgb" if channels > 2 else "minisblack"}
        alpha: dict[str, Any] = {"extrasamples": ["unassalpha"]} if channels in (2, 4) else {}
        samples = pixels[..., 0] if channels == 1 else pixels
        layout: dict[str, Any] = {"planarconfig": "contig"} if channels > 1 else {}
        tifffile.imwrite(encoded := io.BytesIO(), samples, **colours | alpha | layout | options)
        return encoded.getvalue()
    if pixels.dtype == np.uint16 and pixels.shape[2] > 1:
        if unknown := set(options) - {"compress_level"}:
            raise ValueError(f"16-bit colour takes no option {', '.join(sorted(unknown))}")
        return _encode_png16(pixels, options.get("compress_level", 6))
    if pixels.dtype == np.uint16 and kind == "PPM":
        pixels = pixels.astype(np.int32)  # Older Pillows write a 16-bit PGM only from this type.
    image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()
