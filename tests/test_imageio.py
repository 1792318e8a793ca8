import base64
import importlib
import io
import os
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.oracle import with_halide
from transpiler import imageio
from transpiler.errors import HalideError
from transpiler.imageio import imread, imwrite
from transpiler.lang.buffer import Buffer
from transpiler.lang.types import BFloat, UInt

# 3x3 interlaced 16-bit RGB from another encoder (pypng); sample i is 2311 * i + 5.
INTERLACED = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAMAAAADEAIAAAH+3c49AAAAR0lEQVR4nAE8AMP/AAAFCQwSEwA2Lz82SD0AooOrirSR2K3htOq7"
    "ABsaJCEtKAC9mMafz6YAUURaS2NSbFl1YH5nh26QdZl8TnwWeObfn8oAAAAASUVORK5CYII="
)


def noise(dtype, channels):
    shape = (7, 9) if channels == 1 else (channels, 7, 9)
    rng = np.random.default_rng(0)
    if dtype.startswith("float"):
        return rng.random(shape).astype(dtype)
    return rng.integers(0, 2 if dtype == "bool" else np.iinfo(dtype).max, shape, dtype)


LOSSLESS = [
    (kind, dtype, channels)
    for kind, types in imageio._WRITABLE.items()
    for dtype, counts in types.items()
    for channels in counts
    if kind not in ("JPEG", "WEBP", "GIF")
]


@pytest.mark.parametrize(("kind", "dtype", "channels"), LOSSLESS)
def test_round_trip(tmp_path, kind, dtype, channels):
    image, path = noise(dtype, channels), tmp_path / f"a.{kind.lower()}"
    imwrite(path, image)
    back = imread(path)
    assert (back.dtype, back.shape, back.tobytes()) == (image.dtype, image.shape, image.tobytes())
    assert back.flags.c_contiguous and back.flags.writeable


def their_imageio(halide, name, argument):
    return np.array(getattr(importlib.import_module("halide.imageio"), name)(argument))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_reads_as_halide_does(tmp_path, mode):
    path = str(tmp_path / "a.png")
    Image.fromarray(noise("uint8", 4).transpose(1, 2, 0)[..., :3]).convert(mode).save(path)
    np.testing.assert_array_equal(imread(path), with_halide(their_imageio, "imread", path), strict=True)


@pytest.mark.parametrize("shape", [(4, 5, 3), (3, 4, 5), (3, 3, 3), (5, 5, 1), (5, 5), (3, 5, 4)])
def test_layout_helpers_match_halide(shape):
    image = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    for name in ("is_interleaved", "copy_to_planar", "copy_to_interleaved"):
        assert np.array_equal(getattr(imageio, name)(image), with_halide(their_imageio, name, image))


def test_16_bit_colour_agrees_with_other_codecs(tmp_path):
    assert imread(INTERLACED, interleaved=True).ravel().tolist() == [2311 * i + 5 for i in range(27)]
    image = noise("uint16", 3)
    imwrite(tmp_path / "a.png", image)
    with Image.open(tmp_path / "a.png") as written:
        assert np.array_equal(written, image.transpose(1, 2, 0) >> 8)


def test_palette_keeps_its_transparency(tmp_path):
    image = Image.new("P", (2, 1))
    image.putpalette([1, 2, 3, 4, 5, 6])
    image.putpixel((1, 0), 1)
    image.save(tmp_path / "a.png", transparency=0)
    assert imread(tmp_path / "a.png", interleaved=True).tolist() == [[[1, 2, 3, 0], [4, 5, 6, 255]]]


def encoded(image, kind, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_becomes_rgb(kind):
    data = encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), kind)
    np.testing.assert_allclose(imread(data)[:, 0, 0], [255, 0, 0], atol=2)
    np.testing.assert_allclose(imread(data, mode="CMYK")[:, 0, 0], [0, 255, 255, 0], atol=2)


@pytest.mark.parametrize(
    ("bits", "colour", "row", "key", "expected"),
    [
        (8, 2, "010203 010204", "000100020003", [[1, 2, 3, 0], [1, 2, 4, 255]]),
        (16, 2, "010000020003 010100020003", "010000020003", [[256, 2, 3, 0], [257, 2, 3, 65535]]),
        (16, 0, "0100 0101", "0101", [[256, 65535], [257, 0]]),
        (8, 0, "07 08", "0007", [[7, 0], [8, 255]]),
        (4, 0, "12", "0002", [[17, 255], [34, 0]]),
        (1, 0, "40", "0001", [[0, 255], [255, 0]]),
    ],
)
def test_a_transparent_colour_becomes_alpha(bits, colour, row, key, expected):
    chunks = {
        b"IHDR": imageio._PNG_HEADER.pack(2, 1, bits, colour, 0, 0, 0),
        b"tRNS": bytes.fromhex(key),
        b"IDAT": zlib.compress(bytes.fromhex("00" + row)),
        b"IEND": b"",
    }
    data = imageio._PNG_SIGNATURE + b"".join(map(imageio._png_chunk, chunks, chunks.values()))
    assert imread(data, interleaved=True).tolist() == [expected]


def test_a_gif_is_gray_if_its_palette_is(tmp_path):
    for gray in (noise("uint8", 1), np.arange(256, dtype=np.uint8).reshape(16, 16)):
        imwrite(tmp_path / "a.gif", gray)
        np.testing.assert_array_equal(imread(tmp_path / "a.gif"), gray, strict=True)
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([9, 9, 9, 5, 5, 5])
    assert imread(encoded(image, "GIF", transparency=0), interleaved=True).tolist() == [[[9, 0], [5, 255]]]
    image.putpalette([9, 9, 9, 5, 5, 6])
    assert imread(encoded(image, "GIF"), interleaved=True).tolist() == [[[9, 9, 9], [5, 5, 6]]]


def test_every_layout_writes_the_same_picture():
    planar = noise("uint8", 3)
    woven = imageio.copy_to_interleaved(planar)
    buffer = Buffer.make_interleaved(UInt(8), 9, 7, 3)
    buffer.copy_from(Buffer(planar))
    for source in (woven, np.asfortranarray(woven), Buffer(planar), Buffer(woven), buffer):
        stream = io.BytesIO()
        imwrite(stream, source, "png")
        assert np.array_equal(imread(stream.getvalue()), planar)
    stream = io.BytesIO()
    imwrite(stream, planar[..., :2], "png", interleaved=False)
    assert np.array_equal(imread(stream.getvalue()), planar[..., :2])


def test_options_and_modes(tmp_path):
    imwrite(tmp_path / "a.jpg", np.full((3, 8, 8), 100, np.uint8), quality=100)
    assert np.array_equal(imread(tmp_path / "a.jpg", mode="L"), np.full((8, 8), 100))
    with pytest.raises(HalideError, match="would lose"):
        imread(INTERLACED, mode="RGB")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an image"),
        (INTERLACED[:70], "damaged"),
        (INTERLACED[:60] + b"?" + INTERLACED[61:], "damaged"),
        (b"P5 4 4 255 abc", "damaged"),
        (b"P6 1 1 65535 abcdef", "without losing bits"),
        (None, "No such file"),
    ],
)
def test_unreadable(tmp_path, data, message):
    if data is not None:
        (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(HalideError, match=f"a.png.*{message}"):
        imread(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("a.png", noise("float32", 1), "write it as TIFF"),
        ("a.jpg", noise("uint16", 3), "write it as PNG"),
        ("a.bmp", noise("uint8", 4), "4-channel uint8"),
        ("a.png", Buffer(BFloat(16), [5, 5]), "bfloat16"),
        ("a.png", np.zeros((5, 5, 5), np.uint8), "not an image"),
        ("a.png", np.zeros((0, 5), np.uint8), "not an image"),
        ("a.xyz", noise("uint8", 1), "Unknown image format"),
        ("missing/a.png", noise("uint8", 1), "No such file"),
    ],
)
def test_unwritable(tmp_path, name, image, message):
    with pytest.raises(HalideError, match=message):
        imwrite(tmp_path / name, image)
    assert os.listdir(tmp_path) == []


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(HalideError, match="No space"):
        imwrite(tmp_path / "a.png", noise("uint8", 1))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_permissions_and_links(tmp_path):
    path, plain, link = tmp_path / "a.png", tmp_path / "plain", tmp_path / "link.png"
    plain.touch()
    imwrite(path, noise("uint8", 1))
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    imwrite(link, noise("uint8", 3))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, imread(path).shape) == (True, 0o640, (3, 7, 9))
