"""The commands in samples/."""

import json
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from samples import filter_photo, schedule_tour
from samples.benchmark.__main__ import main as benchmark
from transpiler import imageio


def test_schedule_tour_counts_the_stores_of_each_schedule(capsys):
    schedule_tour.main()
    printed = capsys.readouterr().out
    inline, root, per_row, sliding, tiled = map(int, re.findall(r"stored: (\d+)", printed))
    width, height = schedule_tour.WIDTH, schedule_tour.HEIGHT
    assert inline == 0
    assert root == sliding == (width + 1) * (height + 1)
    assert per_row == (width + 1) * 2 * height
    assert root < tiled < per_row
    assert printed.count("produce mean:") == len(schedule_tour.SCHEDULES)


def test_default_photo_gives_an_image_and_parallel_c(tmp_path):
    assert filter_photo.main(["-o", str(tmp_path / "out")]) == 0
    assert imageio.imread(str(tmp_path / "out/astronaut_sharpened.png")).shape == (3, 512, 512)
    assert "#pragma omp" in (tmp_path / "out/unsharp_mask.c").read_text()
    assert "int unsharp_mask(" in (tmp_path / "out/unsharp_mask.h").read_text()


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1), np.uint8),
        ((37, 45), np.uint8),
        ((37, 45), np.uint16),
        ((3, 2, 5), np.uint8),
        ((3, 37, 45), np.uint8),
        ((4, 37, 45), np.uint8),
    ],
)
def test_filters_any_photo(tmp_path, shape, dtype):
    white = np.iinfo(dtype).max
    pixels = np.random.default_rng(0).integers(0, white, shape, dtype, endpoint=True)
    imageio.imwrite(str(tmp_path / "photo.png"), pixels)
    assert filter_photo.main([str(tmp_path / "photo.png"), "-o", str(tmp_path)]) == 0

    taps = np.array([1, 4, 6, 4, 1]) / 16
    padded = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(2, 2)] * 2, mode="edge")
    blurred = sliding_window_view(padded, (5, 5), axis=(-2, -1)) @ taps @ taps
    expected = (pixels + filter_photo.AMOUNT * (pixels - blurred)).clip(0, white)
    if shape[:-2] == (4,):
        expected[3] = pixels[3]
    result = imageio.imread(str(tmp_path / "photo_sharpened.png"))
    assert (result.shape, result.dtype) == (shape, dtype)
    np.testing.assert_allclose(result, expected, rtol=0, atol=0.55)


@pytest.mark.parametrize("content", [None, b"not an image"], ids=["missing", "damaged"])
def test_unreadable_photo_is_a_one_line_error(tmp_path, capsys, content):
    photo = tmp_path / "photo.png"
    if content is not None:
        photo.write_bytes(content)
    assert filter_photo.main([str(photo), "-o", str(tmp_path / "out")]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert "photo.png" in message
    assert not (tmp_path / "out").exists()


def test_never_overwrites_the_photo(tmp_path, capsys):
    photo = tmp_path / "photo.jpg"
    photo.write_bytes(filter_photo.DEFAULT_PHOTO.read_bytes())
    (tmp_path / "photo_sharpened.png").symlink_to(photo)
    assert filter_photo.main([str(photo), "-o", str(tmp_path)]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert photo.read_bytes() == filter_photo.DEFAULT_PHOTO.read_bytes()


def test_benchmark_reports_both_times(tmp_path, capsys):
    assert benchmark(["lookup", "--sizes", "small", "--json", str(tmp_path / "times.json")]) == 0
    assert "small: geometric mean" in capsys.readouterr().out
    (run,) = json.loads((tmp_path / "times.json").read_text())
    (row,) = run["throughput"]
    assert row["ratio"] == row["seconds"]["halide"] / row["seconds"]["transpiler"]


def test_benchmark_goes_on_after_a_failure(capsys):
    assert benchmark(["lookup", "blur", "--sizes", "small", "--cc", "no-such-compiler"]) == 1
    assert "small: nothing measured; 2 FAILED" in capsys.readouterr().out
