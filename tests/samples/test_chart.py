"""The benchmark's chart, on made-up rows."""

from xml.etree import ElementTree

import pytest

from samples.benchmark import chart
from samples.benchmark.__main__ import main as benchmark
from samples.benchmark.throughput import Bench, Row


def row(name, ratio, size="small", held_out=False):
    return Row(name, size, held_out, {"transpiler": 1.0, "halide": ratio})


def parse(svg):
    root = ElementTree.fromstring(svg)
    labels = {text.text: text for text in root.findall("{*}text")}
    return labels, [(float(bar.get("x")), float(bar.get("width"))) for bar in root.findall("{*}rect")]


def test_bars_are_logarithmic_and_start_at_one():
    labels, bars = parse(chart.svg({"run": [row("a", 2), row("a", 4, "hd"), row("b", 0.5)]}))
    one, two = (float(labels[tick].get("x")) for tick in ("1×", "2×"))
    octave = two - one
    expected = [(one, octave), (one, 2 * octave), (one - octave, octave)]
    assert bars[-3:] == [pytest.approx(bar, abs=0.3) for bar in expected]


def test_held_out_pipelines_come_last():
    labels, _ = parse(chart.svg({"run": [row("late", 3, held_out=True), row("early", 3)]}))
    heights = [float(labels[text].get("y")) for text in ("Tuned on", "early", "Held out", "late")]
    assert heights == sorted(heights)


def test_failures_are_marked_and_text_is_escaped():
    labels, _ = parse(chart.svg({"a <b> & c": [Row("broken", "small", False, error="no")]}))
    assert {"a <b> & c", "broken", "failed", "1×", "2×"} <= labels.keys()


def test_command_writes_a_panel_for_each_configuration(tmp_path, monkeypatch):
    monkeypatch.setattr(Bench, "targets", lambda self: {})
    monkeypatch.setattr(Bench, "measure", lambda self, sample, size: row(sample.name, 3, size))
    path = tmp_path / "chart.svg"
    assert benchmark(["blur", "--threads", "1,2", "--chart", str(path)]) == 0
    assert path.read_text(encoding="utf-8").count(">blur<") == 2


def test_command_refuses_a_missing_folder(tmp_path, capsys):
    with pytest.raises(SystemExit):
        benchmark(["--chart", str(tmp_path / "missing/chart.svg")])
    assert "for --chart" in capsys.readouterr().err
