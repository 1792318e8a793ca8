"""Sharpens a photograph through vectorised, parallel C, and writes the image, the C and its header."""

import argparse
import sys
from pathlib import Path

import numpy as np

import transpiler as hl
from samples import unsharp_mask
from transpiler import imageio

DEFAULT_PHOTO = Path(__file__).with_name("astronaut.jpg")
FUNCTION = "unsharp_mask"
AMOUNT = 1.5


class UnusableInput(Exception):
    """A photo that can be read, but not filtered as asked."""


def filter_photo(photo: Path, out_dir: Path) -> list[Path]:
    """Returns the files that it wrote."""
    pixels = imageio.imread(str(photo))
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UnusableInput(f"{photo} has {pixels.dtype} pixels, and this filter takes 8- or 16-bit ones")
    written = [out_dir / name for name in (f"{photo.stem}_sharpened.png", f"{FUNCTION}.c", f"{FUNCTION}.h")]
    for path in written:
        if path.exists() and path.samefile(photo):
            raise UnusableInput(f"writing {path} would overwrite the photo; choose another folder with -o")
    image_path, c_path, header_path = written

    # A gray image has no channel axis, so it gets one of length 1.
    planes = np.ascontiguousarray(pixels.reshape(-1, *pixels.shape[-2:]))
    target = hl.get_host_target()
    sharpened, arguments = unsharp_mask.build(hl, target, bits=8 * planes.itemsize, channels=len(planes))
    result = np.empty_like(planes)
    sharpened.compile_to_callable(arguments, target)(planes, AMOUNT, result)

    out_dir.mkdir(parents=True, exist_ok=True)
    imageio.imwrite(str(image_path), result.reshape(pixels.shape))
    sharpened.compile_to_c(str(c_path), arguments, FUNCTION, target)
    sharpened.compile_to_header(str(header_path), arguments, FUNCTION, target)
    return written


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.filter_photo", description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=DEFAULT_PHOTO, help="gray, RGB or RGBA")
    parser.add_argument("-o", "--out-dir", type=Path, default=Path("out"), help="default: out/")
    options = parser.parse_args(argv)
    try:
        written = filter_photo(options.photo, options.out_dir)
    except (hl.HalideError, OSError, UnusableInput) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 1
    for path in written:
        print(f"wrote {path}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
