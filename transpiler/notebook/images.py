"""A Buffer as a picture."""

import io

import numpy as np
from PIL import Image

from ..lang.buffer import Buffer
from ..lang.buffer_storage import Array, decode
from .markup import Html, box_text, element, picture, view

_LONGEST, _SHORTEST = 640, 160  # pixels along a picture's longer side
_MOST_CHANNELS, _MOST_PLANES = 4, 8
_PLOT = 480, 100


def _shown_range(values: Array) -> tuple[float, float]:
    """What is black and what is white."""
    finite = values[np.isfinite(values)]
    lo, hi = (finite.min().item(), finite.max().item()) if finite.size else (0, 1)
    if values.dtype == np.uint8 or (values.dtype.kind in "fb" and lo >= 0 and hi <= 1):
        return 0, 255 if values.dtype == np.uint8 else 1
    return (lo, hi) if lo < hi else (min(lo, 0), max(hi, 0) or int(not lo))


def _levels(values: Array, lo: float, hi: float) -> Array:
    """From 0 to 1. Halves keep the span of float64 finite."""
    with np.errstate(all="ignore"):
        scaled: Array = np.nan_to_num((values.astype(float) / 2 - lo / 2) / (hi / 2 - lo / 2)).clip(0, 1)
    return scaled


def _plot(values: Array, lo: float, hi: float) -> Html:
    width, height = _PLOT
    xs, ys = np.linspace(0, width, len(values) + 1), 1 + (1 - _levels(values, lo, hi)) * (height - 2)
    steps = "".join(f"V{y:.1f}H{x:.1f}" for x, y in zip(xs[1:], ys, strict=True))
    return element(
        "svg",
        element("path", d=f"M0 {height}{steps}V{height}Z", class_="tp-stored"),
        width=width,
        height=height,
    )


def _picture(pixels: Array, lo: float, hi: float, longest: int, label: str) -> Html:
    """Of `[y, x, c]`."""
    levels = np.rint(_levels(pixels, lo, hi) * 255).astype(np.uint8, order="C")
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    image.thumbnail((longest, longest))
    image.save(encoded := io.BytesIO(), "PNG", compress_level=3)
    zoom = max(_SHORTEST // max(image.size), 1)
    return picture(encoded.getvalue(), "png", width=image.width * zoom, alt=label, class_="tp-checked")


def _planes(array: Array, notes: list[str]) -> list[Array]:
    """Pictures as `[y, x, c]`. Two channels are more often a pair of values than gray and alpha."""
    if array.ndim > 3:
        notes.append("the first slice of the outer dimensions")
        array = array[(0,) * (array.ndim - 3)]
    if array.ndim == 2:
        return [array[..., None]]
    is_planar = array.shape[0] <= _MOST_CHANNELS or array.shape[2] > _MOST_CHANNELS
    if array.shape[2] in (3, 4) and array.shape[0] < 3:
        is_planar = False
    pixels = array.transpose(1, 2, 0) if is_planar else array
    if pixels.shape[2] in (1, 3, 4):
        return [pixels]
    notes += [f"the first {_MOST_PLANES} planes"] * (pixels.shape[2] > _MOST_PLANES)
    return [pixels[..., c, None] for c in range(min(pixels.shape[2], _MOST_PLANES))]


def buffer_html(buffer: Buffer) -> Html:
    array, notes = buffer._storage(), list[str]()
    label = f"{buffer.dtype}, {box_text((dim.min, dim.min + dim.extent - 1) for dim in buffer._dims())}"
    label = f"{buffer._name}: {label}" if buffer._name else label
    if array.ndim == 0 or array.size == 0:
        return view(element("div", buffer[()] if array.size else "empty"), element("small", label))
    planes = [array[:, None, None]] if array.ndim == 1 else _planes(array, notes)
    longest = _LONGEST if len(planes) == 1 else _LONGEST // 3
    # Every few pixels are enough, and keep the time from growing with the image.
    step = max(max(planes[0].shape[:2]) // (2 * longest), 1)
    values = np.stack([decode(buffer.dtype, plane[::step, ::step]) for plane in planes])
    lo, hi = _shown_range(values)
    if array.ndim == 1:
        lo = min(lo, 0)
        parts = [_plot(values.ravel(), lo, hi)]
        notes += [f"{lo:g} to {hi:g} from bottom to top", *[f"one value in {step}"] * (step > 1)]
    else:
        parts = [_picture(plane, lo, hi, longest, label) for plane in values]
        notes += [f"{lo:g} to {hi:g} from black to white"] * (values.dtype != np.uint8)
        notes += ["scaled down"] * (max(planes[0].shape[:2]) > longest)
    notes += ["NaN shown as the lowest"] * bool(np.isnan(values).any())
    return view(element("div", *parts, class_="tp-row"), element("small", "; ".join((label, *notes))))
