"""What Buffers, pipelines, explanations, profiles and traces show."""

import base64
import io
import re
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import transpiler as hl
from samples.registry import SAMPLES
from tests.notebook.support import SCHEDULES, box_sum, c, noise, summed, x, y

HOSTILE = '<img src=x onerror="alert(1)"></pre>*/ %s%n &amp; $a$ \\ é'


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.text, self.tags, self.pictures = "", [], []
        self.feed(re.sub("<style>.*?</style>", "", shown._repr_html_()))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not any(name.startswith("on") for name, _ in attributes)
        if tag == "img":
            self.pictures.append(
                Image.open(io.BytesIO(base64.b64decode(dict(attributes)["src"].split(",")[1])))
            )

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("layout", ["gray", "planar", "interleaved", "alpha"])
def test_an_image_shows_its_pixels(layout):
    pixels = noise(*{"gray": (9, 20), "alpha": (9, 20, 4)}.get(layout, (9, 20, 3)))
    buffer = hl.Buffer(pixels.transpose(2, 0, 1).copy() if layout == "planar" else pixels)
    page = Page(buffer)
    np.testing.assert_array_equal(np.asarray(page.pictures[0]), pixels)
    assert "uint8" in page.text and "[0, 19]" in page.text


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "uint64", "int64", "float16", "float32", "float64"]
)
def test_other_types_run_from_black_to_white(dtype):
    info = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    page = Page(hl.Buffer(np.array([[info.min, info.max]], dtype)))
    assert np.asarray(page.pictures[0]).tolist() == [[0, 255]] and "black to white" in page.text


def test_odd_buffers_show_too():
    assert np.asarray(Page(hl.Buffer(np.array([[np.nan, 0.5, np.inf]]))).pictures[0]).tolist() == [
        [0, 128, 255]
    ]
    assert np.asarray(Page(hl.Buffer(np.array([[False, True]]))).pictures[0]).tolist() == [[0, 255]]
    assert "2.5" in Page(hl.Buffer(np.array(2.5))).text and "empty" in Page(hl.Buffer(noise(0, 3))).text
    assert "path" in Page(hl.Buffer(np.arange(256))).tags
    assert len(Page(hl.Buffer(noise(2, 12, 30, 30))).pictures) == 8
    assert Page(hl.Buffer(hl.BFloat(16), [5, 5])).pictures and hl.Buffer()._repr_html_() is None


def test_a_large_image_is_scaled_down():
    page = Page(hl.Buffer(np.broadcast_to(np.uint8(7), (40_000, 50_000))))
    assert page.pictures[0].size == (640, 512) and "[0, 49999]" in page.text


def test_a_func_shows_its_definitions_stages_and_loops():
    _, rows, total = box_sum()
    rows.compute_at(total, y)
    page = Page(total)
    assert "total[x, y] = rows[x, y - 1]" in page.text
    assert "rows.compute_at(total, y)" in page.text and "produce rows:" in page.text
    assert page.tags.count("rect") == 4 and page.tags.count("path") == 3
    assert Page(hl.Pipeline(total)).text == page.text
    total[x, y] += 1
    assert hl.Func()._repr_html_() is None and hl.Pipeline()._repr_html_() is None


def test_a_bad_schedule_shows_its_error():
    _, rows, total = box_sum()
    rows.compute_at(total, c)
    assert "total has no loop over c" in Page(total).text


def test_code_is_a_string_that_shows_highlighted(tmp_path):
    image, _, total = box_sum()
    total.vectorize(x, 16).compile_to_c(tmp_path / "f.c", [image], "f", hl.Target("arm-64-linux"))
    source = total.c_source("arm-64-linux", name="f")
    assert source == repr(source) == (tmp_path / "f.c").read_text()
    assert Page(source).text == source.strip() and "span" in Page(source).tags
    assert "uaddl" in total.assembly("arm-64-linux") and "int total(" in total.c_header()
    assert "span" in Page(box_sum()[2].auto_schedule()).tags


def test_a_name_stays_text_everywhere(tmp_path):
    pixels = noise(8, 16)
    _, rows, total = box_sum(hl.Buffer(pixels, HOSTILE), HOSTILE)
    rows.compute_root().vectorize(x, 8)
    timings = hl.benchmark({HOSTILE: total}, [16, 8], 0)
    for shown in (total, total.explain(), total.profile([16, 8], seconds=0), total.animate([16, 8]), timings):
        assert HOSTILE in Page(shown).text
    assert HOSTILE in Page(hl.Buffer(pixels, HOSTILE)).text
    source = total.c_source("host-debug-profile")
    assert "img" not in Page(source).tags + Page(total.assembly("host-debug")).tags
    (tmp_path / "f.c").write_text(source)
    subprocess.run(["gcc", "-Wall", "-Werror", "-c", "f.c"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.asarray(total.realize([16, 8])), summed(pixels))


def test_a_name_stays_text_in_a_log(capsys):
    _, rows, total = box_sum(noise(8, 16), HOSTILE)
    rows.compute_root()
    total.realize([16, 8], hl.Target("host-profile"))
    assert HOSTILE in capsys.readouterr().out


@pytest.mark.parametrize("name", [*SCHEDULES][1:])
@pytest.mark.parametrize("sizes", [[16, 8], [40, 96]])
def test_explain_counts_what_a_trace_does(name, sizes):
    _, rows, total = box_sum(noise(*sizes[::-1]))
    SCHEDULES[name](rows, total)
    animation = total.animate(sizes)
    stores = [e for e in animation.events if e.kind == "Store" and animation.names[e.source] == "rows"]
    [report] = [stage for stage in total.explain(sizes=sizes).stages if stage.name == "rows"]
    assert report.region == [(0, sizes[0] - 1), (-1, sizes[1])]
    assert report.computed == len(stores)
    assert report.recomputed == pytest.approx(1 - len({event.sites[0] for event in stores}) / len(stores))


def test_explain_gives_storage_lanes_and_reasons():
    _, rows, total = box_sum()
    assert total.explain().stages[1].recomputed == pytest.approx(2 / 3, 0.01)
    rows.store_root().compute_at(total, y).vectorize(x, 16)
    _, report, _ = total.explain("x86-64-linux-avx2", [640, 480]).stages
    assert (report.bytes, report.lanes, report.isa) == (4 * 640 * 2, 32, "AVX2") and report.instructions
    assert "a ring of 4 along y" in report.storage
    assert "the target has no vector instructions" in Page(total.explain("riscv-64-linux")).text


@pytest.mark.parametrize("name", ["equalize", "bilateral_grid", "matmul", "iir_blur", "camera", "argmax"])
def test_samples_show(name):
    func, _ = SAMPLES[name].build(hl, hl.get_host_target())
    stages = func.explain().stages
    assert stages[-1].computed > 0 and all(0 <= stage.recomputed < 1 for stage in stages)
    assert "produce" in Page(func).text


def test_a_profile_finds_the_slow_func():
    slow, quick = hl.Func("slow"), hl.Func("quick")
    r = hl.RDom([(0, 200)])
    slow[x, y] = hl.sum(hl.sin(hl.f32(x + y * r.x)))
    quick[x, y] = slow[x, y] + 1
    slow.compute_root()
    profile = quick.profile([64, 64], seconds=0.05)
    costs = {func.name: func for func in profile.funcs}
    assert costs["slow"].seconds > costs["quick"].seconds and costs["slow"].peak_bytes == 64 * 64 * 4
    assert "16,384" in Page(profile).text and "#" * 30 in repr(profile)
    with pytest.raises(hl.HalideError, match="ImageParam image"):
        box_sum()[2].profile([8, 8])


def test_a_benchmark_says_what_agrees():
    pixels = noise(20, 30)
    candidates = {
        "ours": box_sum(pixels)[2],
        "NumPy": lambda: summed(pixels),
        "other": box_sum(pixels + 1)[2],
    }
    timings = hl.benchmark(candidates, [30, 20], 0.01)
    assert timings.agrees == {"ours": True, "NumPy": True, "other": False}
    assert min(timings.seconds.values()) > 0 and "DIFFERS" in Page(timings).text


def test_an_animation_follows_the_schedule(tmp_path):
    _, rows, total = box_sum(noise(8, 16))
    SCHEDULES["tiles"](rows, total)
    animation = total.animate([16, 8])
    stored = [
        e.sites[0] for e in animation.events if e.kind == "Store" and animation.names[e.source] == "total"
    ]
    assert stored[:32] == [(i, j) for j in range(4) for i in range(8)]
    animation.save(tmp_path / "tiles.gif")
    with Image.open(tmp_path / "tiles.gif") as gif:
        assert gif.n_frames == len(animation.frames) == Page(animation).pictures[0].n_frames > 100
        gif.seek(gif.n_frames - 1)
        shown, drawn = (np.asarray(image.convert("RGB")) for image in (gif, animation.frames[-1]))
    np.testing.assert_array_equal(shown, drawn)
    assert not rows.function.schedule.trace_stores
    with pytest.raises(hl.HalideError, match="small region"):
        total.animate([1920, 1080])


def test_vectors_channels_and_updates_animate():
    image, histogram, colour = hl.Buffer(noise(3, 4, 8) // 16), hl.Func("histogram"), hl.Func("colour")
    r = hl.RDom(image)
    histogram[x] = 0
    histogram[hl.clamp(hl.i32(image[r.x, r.y, r.z]), 0, 15)] += 1
    colour[x, y, c] = histogram[hl.clamp(hl.i32(image[x, y, c]), 0, 15)]
    histogram.compute_root()
    animation = colour.vectorize(x, 4).parallel(y).animate([8, 4, 3])
    last = [event for event in animation.events if event.kind == "Store"][-1]
    assert last.sites == [(i, 3, 2) for i in range(4, 8)]
    assert "histogram" in Page(animation).text
