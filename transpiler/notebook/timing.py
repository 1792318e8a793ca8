"""Times, as a table with a bar in each row."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import HalideError
from ..lang.compiling import Compiling
from ..lang.spelling import as_list
from ..program.pipeline import Program
from ..stopwatch import best_time
from ..target import Target, TargetFeature, get_jit_target_from_environment
from .markup import Html, Number, bar, element, html_table, text_table, view
from .watching import MARK, Watched

_ROUNDS = 4
_FUNC_LINE = re.compile(rf"^  {MARK}(\d+): (?:(\S+) ms .*|timed.*), peak (\d+) bytes$", re.M)


def _duration(seconds: float) -> Number:
    scale, unit = next(
        pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * pair[0] >= 1 or pair[0] == 1e6
    )
    return Number(f"{seconds * scale:.{int(seconds * scale < 100) + int(seconds * scale < 10)}f} {unit}")


class _Chart:
    _heads: tuple[str, ...]
    _note: str

    def _rows(self) -> list[tuple[list[str], float]]:
        """Each one's cells, and the length of its bar."""
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = self._rows()
        longest = max(length for _, length in rows) or 1
        lines = [[*cells, "#" * round(30 * length / longest)] for cells, length in rows]
        return f"{text_table((*self._heads, ''), lines)}\n{self._note}"

    def _repr_html_(self) -> Html:
        rows = self._rows()
        longest = max(length for _, length in rows) or 1
        lines = [[*cells, bar(length / longest) if length else ""] for cells, length in rows]
        return view(html_table((*self._heads, ""), lines), element("small", self._note))


class FuncCost(NamedTuple):
    """`seconds` is None for a Func that is computed a point or a vector at a time."""

    name: str
    seconds: float | None
    peak_bytes: int


class Profile(_Chart):
    """`funcs` has the cost of each Func that is not inline. Times are summed over threads."""

    _heads = "Func", "Time", "Share", "Peak bytes"

    def __init__(self, funcs: list[FuncCost]) -> None:
        self.funcs, self.seconds = funcs, sum(func.seconds or 0 for func in funcs)
        self._note = f"{_duration(self.seconds)} over all threads. An inline Func is timed with its consumer."

    def _rows(self) -> list[tuple[list[str], float]]:
        rows = []
        for name, seconds, peak in self.funcs:
            times = (
                ["with its consumer", ""]
                if seconds is None
                else [_duration(seconds), Number(f"{seconds / (self.seconds or 1):.0%}")]
            )
            rows.append(([name, *times, Number(f"{peak:,}")], seconds or 0))
        return rows


def _budget(seconds: object) -> float:
    if not isinstance(seconds, (int, float)) or not 0 <= seconds < 1e9:
        raise HalideError(f"The time to measure for is {seconds!r:.60}.", "give a number of seconds.")
    return seconds


def profile(program: Program, sizes: Sequence[int], target: Target | str | None, seconds: float) -> Profile:
    watched, chosen = (
        Watched(program),
        get_jit_target_from_environment() if target is None else Target(target),
    )

    def measured() -> Profile:
        lines = _FUNC_LINE.findall(watched.run(sizes, chosen.with_feature(TargetFeature.Profile)))
        if not lines:
            raise HalideError("The output is empty, so there is nothing to profile.", "give larger sizes.")
        return Profile(
            [
                FuncCost(watched.names[int(i)], float(ms) / 1e3 if ms else None, int(peak))
                for i, ms, peak in lines
            ]
        )

    best, deadline = measured(), time.perf_counter() + _budget(seconds)
    while time.perf_counter() < deadline:
        best = min(best, measured(), key=lambda found: found.seconds)
    return best


class Timings(_Chart):
    """`seconds` has each candidate's best time, and `agrees` whether its result is the first one's."""

    _heads = "Candidate", "Time", "Speed", "Result"
    _note = "Speeds and results are beside the first candidate's."

    def __init__(self, seconds: dict[str, float], agrees: dict[str, bool]) -> None:
        self.seconds, self.agrees = seconds, agrees

    def _rows(self) -> list[tuple[list[str], float]]:
        first = next(iter(self.seconds.values()))
        return [
            (
                [
                    str(name),
                    _duration(t),
                    Number(f"{first / t:.2f}\N{MULTIPLICATION SIGN}"),
                    "same" if self.agrees[name] else "DIFFERS",
                ],
                t,
            )
            for name, t in self.seconds.items()
        ]


def _agree(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    def close(a: Any, b: Any) -> bool:
        if a.shape != b.shape or "f" not in (a.dtype.kind, b.dtype.kind):
            return bool(np.array_equal(a, b))
        return bool(np.allclose(a, b, 1e-4, 1e-5 * np.abs(b[np.isfinite(b)]).max(initial=0), equal_nan=True))

    return len(ours) == len(theirs) and all(
        map(close, map(np.asarray, ours), map(np.asarray, theirs), strict=True)
    )


def _realize(candidate: Compiling, result: Any) -> None:
    candidate.realize(result)
    (result[0] if type(result) is tuple else result).device_sync()


def benchmark(candidates: Mapping[str, Any], sizes: Sequence[int], seconds: float) -> Timings:
    if not isinstance(candidates, Mapping) or not candidates:
        raise HalideError("benchmark needs a dict of candidates.", 'write it as in {"root": f, "tiled": g}.')
    calls: dict[str, Callable[[], object]] = {}
    agrees, first = {}, None
    for name, candidate in candidates.items():
        if isinstance(candidate, Compiling):
            result = candidate.realize(sizes)
            calls[name] = partial(_realize, candidate, result)
        elif callable(candidate):
            result, calls[name] = candidate(), candidate
        else:
            raise HalideError(
                f"The candidate {name} is a {type(candidate).__name__}.", "give a Func or a function."
            )
        first = first or as_list(result)
        agrees[name] = _agree(as_list(result), first)
    # Taking turns evens out the machine's moods.
    rounds = [
        {name: best_time(call, _budget(seconds) / _ROUNDS) for name, call in calls.items()}
        for _ in range(_ROUNDS)
    ]
    return Timings({name: min(times[name] for times in rounds) for name in calls}, agrees)
