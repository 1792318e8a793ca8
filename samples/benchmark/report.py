"""The benchmark's tables, a line at a time. Every ratio is Halide's figure over ours."""

from collections.abc import Iterator
from statistics import geometric_mean

from samples.benchmark.config import HALIDE, OURS
from samples.benchmark.latency import FirstResult, Overheads
from samples.benchmark.throughput import COPY, OPENCV, Row


def _line(label: str, *cells: str) -> str:
    return f"{label:<24}" + "".join(f"{cell:>12}" for cell in cells)


def _failure(label: str, error: str) -> str:
    return f"{label:<24}  FAILED  " + " ".join(error.split())


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s ")
    return f"{seconds * scale:.2f} {unit}"


def _megabytes(size: int | None) -> str:
    return "-" if size is None else f"{size / 1e6:.1f} MB"


def _summary(label: str, ratios: dict[str, float], attempted: int) -> str:
    failed = f"; {attempted - len(ratios)} FAILED" if attempted > len(ratios) else ""
    if not ratios:
        return f"{label}: nothing measured{failed}"
    worst = min(ratios, key=ratios.__getitem__)
    mean = f"geometric mean {geometric_mean(ratios.values()):.2f}x over {len(ratios)}"
    return f"{label}: {mean}, worst {ratios[worst]:.2f}x ({worst}){failed}"


THROUGHPUT_HEADER = _line(f"{'sample':<18}size", "transpiler", "Halide", "ratio", "copy", "OpenCV")


def throughput_line(row: Row) -> str:
    label = f"{row.sample + '*' * row.held_out:<17} {row.size}"
    if row.error:
        return _failure(label, row.error)
    ours, halide, copy, opencv = (_duration(row.seconds.get(name)) for name in (OURS, HALIDE, COPY, OPENCV))
    return _line(label, ours, halide, f"{row.ratio:.2f}x", copy, opencv)


def throughput_summary(rows: list[Row]) -> Iterator[str]:
    for held_out, suffix in ((False, ""), (True, ", held out (*)")):
        for size in dict.fromkeys(row.size for row in rows):
            group = [row for row in rows if (row.size, row.held_out) == (size, held_out)]
            if group:
                ratios = {row.sample: row.ratio for row in group if not row.error}
                yield _summary(size + suffix, ratios, len(group))


def overhead_table(overheads: Overheads) -> Iterator[str]:
    yield _line("overhead", "transpiler", "Halide", "ratio")
    if overheads.error:
        yield _failure("", overheads.error)
        return
    for cost, ours in overheads.seconds[OURS].items():
        halide = overheads.seconds[HALIDE][cost]
        yield _line(cost, _duration(ours), _duration(halide), f"{halide / ours:.2f}x")


FIRST_RESULT_HEADER = _line(
    "first result",
    "empty cache",
    "warm cache",
    "Halide",
    "ratio empty",
    "ratio warm",
    "hd memory",
    "Halide's",
)


def first_result_line(row: FirstResult) -> str:
    if row.error:
        return _failure(row.sample, row.error)
    times = (_duration(seconds) for seconds in (row.cold, row.warm, row.halide))
    ratios = (f"{row.halide / seconds:.2f}x" for seconds in (row.cold, row.warm))
    return _line(row.sample, *times, *ratios, *(_megabytes(row.peak_bytes[name]) for name in (OURS, HALIDE)))


def first_result_summary(rows: list[FirstResult]) -> Iterator[str]:
    measured = [row for row in rows if not row.error]
    yield _summary("empty cache", {row.sample: row.halide / row.cold for row in measured}, len(rows))
    yield _summary("warm cache", {row.sample: row.halide / row.warm for row in measured}, len(rows))
