"""Builds each sample with transpiler and with Halide, checks that they agree, and times both.

A ratio is Halide's time over transpiler's: above 1, transpiler is faster.
"""

import argparse
import contextlib
import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from samples.benchmark import chart, report
from samples.benchmark.config import TARGETS, Config, all_threads
from samples.benchmark.latency import Prober
from samples.benchmark.throughput import Bench, Row
from samples.registry import SAMPLES, SIZES


def _some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for item in text.split(","):
            if item not in choices:
                raise argparse.ArgumentTypeError(f"{item!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def _thread_counts(text: str) -> list[int]:
    items = [str(all_threads()) if item == "all" else item for item in text.split(",")]
    if not all(item.isdecimal() and int(item) > 0 for item in items):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of positive numbers or 'all'")
    return [int(item) for item in items]


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"default: all of {', '.join(SAMPLES)}")
    add("--sizes", type=_some_of(SIZES), default="small,hd", help="of small,hd,large (default: %(default)s)")
    add("--threads", type=_thread_counts, default="all", help="such as 1,all (default: %(default)s)")
    add("--targets", type=_some_of(TARGETS), default="host", help="of host,avx2,sse41 (default: %(default)s)")
    add("--cc", type=lambda text: text.split(","), default=[None], help="C compilers, such as gcc,clang")
    add("--latency", action="store_true", help="also time imports, first results and calls, and weigh memory")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, in seconds and bytes")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as an SVG bar chart")
    options = parser.parse_args(argv)
    for name in options.names:
        if name not in SAMPLES:
            parser.error(f"no sample is named {name!r}; there are {', '.join(SAMPLES)}")
    for flag, path in (("--json", options.json), ("--chart", options.chart)):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} for {flag}")
    options.names = list(dict.fromkeys(options.names or SAMPLES))
    return options


def _run_throughput(config: Config, names: list[str], sizes: list[str]) -> tuple[dict[str, str], list[Row]]:
    rows = []
    with contextlib.closing(Bench(config)) as bench:
        targets = bench.targets()
        for module, target in targets.items():
            print(f"{module} target: {target}")
        print("", report.THROUGHPUT_HEADER, sep="\n")
        for size, name in itertools.product(sizes, names):
            rows.append(bench.measure(SAMPLES[name], size))
            print(report.throughput_line(rows[-1]), flush=True)
    print("", *report.throughput_summary(rows), "", sep="\n")
    return targets, rows


def _run_latency(config: Config, names: list[str]) -> dict[str, Any]:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        prober = Prober(config, cache)
        overheads = prober.overheads()
        print(*report.overhead_table(overheads), "", report.FIRST_RESULT_HEADER, sep="\n")
        for name in names:
            rows.append(prober.first_result(name))
            print(report.first_result_line(rows[-1]), flush=True)
    print("", *report.first_result_summary(rows), "", sep="\n")
    return {"overheads": asdict(overheads), "first_results": [asdict(row) for row in rows]}


def _failed(run: dict[str, Any]) -> bool:
    parts = [*run["throughput"], *run.get("first_results", []), run.get("overheads", {})]
    return any(part.get("error") for part in parts)


def main(argv: list[str] | None = None) -> int:
    options = _parse(argv)
    runs, panels = [], {}
    for config in itertools.starmap(Config, itertools.product(options.targets, options.threads, options.cc)):
        print(f"== {config} ==")
        targets, rows = _run_throughput(config, options.names, options.sizes)
        panels[str(config)] = rows
        throughput = [asdict(row) | {"ratio": row.ratio} for row in rows]
        run = asdict(config) | {"targets": targets, "throughput": throughput}
        runs.append(run | _run_latency(config, options.names) if options.latency else run)
    if options.json:
        options.json.write_text(json.dumps(runs, indent=2) + "\n")
    if options.chart:
        options.chart.write_text(chart.svg(panels), encoding="utf-8")
    return int(any(_failed(run) for run in runs))


if __name__ == "__main__":
    sys.exit(main())
