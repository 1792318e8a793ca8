"""Builds the original and the translation, and runs both on random arguments, between pages that fault."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..emit import runtime
from ..emit.source import NO_AUTOMATIC_VECTORS
from ..errors import HalideError
from ..ir import op
from ..ir.traverse import find
from ..ir.types import BOOL, I64, DType
from ..lower.inline import realization_order
from ..native import cross, emulator, process
from ..native.arguments import pack_dimensions
from ..native.toolchain import find_compiler
from ..program.parameter import BufferParameter
from ..simd.targets import instruction_set
from ..target import get_host_target
from .calling import RESULT, ROWS, TIME, Parameter, members_in, parameters_of, reaches, with_entry, words_for
from .model import Symbol
from .regions import Outline
from .translation import Translation

Array = np.ndarray[Any, np.dtype[Any]]
_SOURCES = runtime.DIRECTORY / "emulation"
_PAGE, _TIMEOUT = 4096, 60
_MOST_ELEMENTS = 1 << 26
_TIMED_POINTS, _COUNTED_POINTS, _TRIAL_POINTS, _EMULATED_POINTS = 1 << 27, 1 << 21, 1 << 19, 1 << 16


@dataclass
class Verdict:
    """`speedups` are by the number of threads, or under emulation by 0, and are then of instructions."""

    function: str
    trials: int = 0
    translated_trials: int = 0
    difference: str = ""
    obstacle: str = ""
    speedups: dict[int, float] | None = None

    def __str__(self) -> str:
        if self.difference:
            return f"{self.function}: DIFFERS {self.difference}"
        if self.obstacle:
            return f"{self.function}: not verified. {self.obstacle}"
        parts = [f"agrees in {self.trials} trials, {self.translated_trials} through the new loops"]
        for threads, ratio in (self.speedups or {}).items():
            if not threads and ratio < 1:
                parts.append(f"{1 / ratio:.2f}x as many instructions")
                continue
            kind = f"as fast on {threads} thread{'s' * (threads > 1)}" if threads else "fewer instructions"
            parts.append(f"{ratio:.2f}x {kind}")
        return f"{self.function}: {'; '.join(parts)}"


class _Native:
    """Stands where an emulator would."""

    order, threads = {"little": "<", "big": ">"}[sys.byteorder], 1

    def __init__(self, path: Path) -> None:
        self._path = path

    def run(self, image: bytes, request: bytes) -> bytes:
        settings = {"GOMP_SPINCOUNT": "10000", **os.environ, "OMP_NUM_THREADS": str(self.threads)}
        try:
            done = subprocess.run(
                [self._path],
                input=request,
                capture_output=True,
                timeout=_TIMEOUT,
                env=settings,
                cwd=self._path.parent,
            )
        except subprocess.TimeoutExpired:
            raise HalideError(f"It ran for more than {_TIMEOUT} s.") from None
        if done.returncode:
            raise HalideError(f"It ended with status {done.returncode}.")
        return done.stdout


class _Trial(NamedTuple):
    values: list[Any]
    arrays: list[Array]
    is_translated: bool


def _noise(random: np.random.Generator, dtype: DType, count: int, ends_page: bool) -> Array:
    """Signed 32- and 64-bit values are small, since their overflow means nothing."""
    memory = np.empty(count * dtype.bytes + _PAGE, np.uint8)
    start = -(memory.ctypes.data + count * dtype.bytes * ends_page) % _PAGE
    array = memory[start : start + count * dtype.bytes].view(dtype.name)
    if dtype.is_float:
        array[:] = (random.random(count) - random.choice([0, 0, 0.5])) * random.choice([1, 255])
    else:
        lo, hi = (-1000, 1000) if dtype.signed and dtype.bits >= 32 else (int(dtype.lo), int(dtype.hi))
        array[:] = random.integers(lo, hi, count, "uint8" if dtype is BOOL else dtype.name, endpoint=True)
    return array


class _Sampler:
    """Draws arguments. What the loops show of a number says whether it is a size, a stride or a small one."""

    def __init__(self, function: Outline, seed: int) -> None:
        self._function, self.parameters, self._random = (
            function,
            parameters_of(function),
            np.random.default_rng(seed),
        )
        self._nests = [nest for region in function.regions for nest in region.cases]
        self._sizes = {symbol: size for nest in self._nests[::-1] for symbol, size in nest.sizes.items()}
        self._strides = {symbol for nest in self._nests for symbol in nest.strides} - self._sizes.keys()
        roots = [
            e
            for n in self._nests
            for f in realization_order(n.program.outputs)
            for s in f.stages
            for e in s.expressions()
        ]
        places = [x for node in find(roots, op.CALL, op.SHL, op.SHR) for x in node.args[node.op != op.CALL :]]
        self._small = {v.source for node in places for v in node.free}
        own = {parameter.name.symbol for parameter in self.parameters}
        # A pointer that marks the end of an array lies in that array, at a distance that is a size.
        self._ends = {s.between[1]: (s.between[0], s) for s in self._sizes if s.between}
        self._is_known = not function.notes and len(function.regions) == 1
        self._is_known &= all(
            s in own for n in self._nests for s in n.symbols if s in self._sizes or s in self._strides
        )

    def _numbers(self, largest: int | None, most_points: int, attempt: int) -> dict[Symbol, Any]:
        random, values = self._random, dict[Symbol, Any]()
        for symbol, usual in self._sizes.items():
            values[symbol] = (
                usual if largest is None else int(random.integers(min(usual, largest) + 1 + attempt // 20))
            )
        while (
            max(nest.points(loops, values) for nest in self._nests for loops in nest.nests) > most_points
            and max(values.values(), default=0) > 8
        ):
            longest = max(values.values())
            values = {
                symbol: size * 3 // 4 if size * 2 > longest else size for symbol, size in values.items()
            }
        for start, symbol in self._ends.values():
            values[symbol] -= values[symbol] % (start.element.bytes if start.element else 1)
        longest = max(values.values(), default=8)
        for name, dtype, is_pointer, *_ in self.parameters:
            symbol = name.symbol or Symbol(name.text, dtype)
            if symbol in self._strides:
                times = random.choice([1, 2, 3, 4, 8, 12, 16, longest, 4 * longest][: 1 + attempt // 4])
                values[symbol] = int(longest * times + 8 * random.integers(3) * (largest is not None))
            elif symbol not in values and not is_pointer:
                is_small = symbol in self._small or name.symbol is None
                values[symbol] = (
                    random.random() * 2 + 0.1
                    if dtype.is_float
                    else int(random.integers(1, 8 if is_small else 200))
                )
            if symbol in values and not dtype.is_float:
                values[symbol] = int(min(values[symbol], dtype.hi))
            name.symbol = name.symbol if is_pointer else symbol
        # A case's own numbers, or for a condition 0 as well.
        for subject, value in self._nests[random.integers(len(self._nests))].assumed.items():
            constants = [node.value for node in find([subject], op.CONST)]
            for variable in subject.free:
                values[variable.source] = (
                    value.value if variable is subject else random.choice([*constants, 1]).item()
                )
        return values

    def trial(self, largest: int | None, most_points: int, overlaps: bool = False) -> _Trial | None:
        for attempt in range(60):
            values = self._numbers(largest, most_points, attempt)
            spans, is_translated = reaches(self._function, [p.name for p in self.parameters], values)
            if is_translated or (largest is not None and largest < 4):
                break
        random, longest = self._random, max((hi - lo + 1 for lo, hi in spans.values()), default=1)
        # Where the original's own loops may run, how far they reach is not known.
        slack = (
            0
            if is_translated and self._is_known and not overlaps
            else 4 * longest + 4096
            if largest
            else 4096
        )
        if longest + slack > _MOST_ELEMENTS:
            return None
        arrays, given, first = list[Array](), list[Any](), dict[DType, int]()
        for parameter in self.parameters:
            name, dtype, is_pointer, _, has_rows = parameter
            if not is_pointer:
                given.append(values[name.symbol] if name.symbol else 0)
                continue
            lo, hi = spans.get(name, (-64, longest + 4096))
            if has_rows:
                pitch = max(hi, longest) - min(lo, 0) + 64
                if pitch * ROWS > _MOST_ELEMENTS:
                    return None
                arrays.append(_noise(random, dtype, pitch * (ROWS + 2), False))
                given.append([len(arrays), pitch * dtype.bytes])
                continue
            lo, hi = (lo, hi) if not slack else (min(lo, 0) - slack, max(hi, longest) + slack)
            if parameter.length:
                if is_translated and spans.get(name, (0, 0))[1] >= parameter.length:
                    return None
                lo, hi = 0, parameter.length - 1
            arrays.append(
                _noise(random, dtype, hi - lo + 1, bool(random.integers(2)) and largest is not None)
            )
            given.append([len(arrays), -lo * dtype.bytes])
            if (
                overlaps
                and not parameter.length
                and (other := first.setdefault(dtype, len(given) - 1)) < len(given) - 1
            ):
                given[-1] = [
                    given[other][0],
                    given[other][1] + int(random.choice([0, 0, 1, -1, 5, longest // 2])) * dtype.bytes,
                ]
        positions = {p.name.memory: i for i, p in enumerate(self.parameters)}
        for end, (start, symbol) in self._ends.items():
            if end in positions and start in positions:
                buffer, offset = given[positions[start]]
                given[positions[end]] = [buffer, offset + values[symbol]]
        return _Trial(given, arrays, is_translated and not overlaps)


class _Incomplete(Exception):
    """The original does not build alone."""


class Verifier:
    def __init__(
        self, translation: Translation, text: str, folder: Path, is_timed: bool, functions: Sequence[Outline]
    ) -> None:
        self._translation, source = translation, translation.source
        target = source.options.target
        is_native = (target.arch, target.bits) == (get_host_target().arch, get_host_target().bits)
        self._emulator = None if is_native else emulator.Emulator(target)
        self.functions = functions
        # The original is compared as C defines it, and timed as a compiler would really build it.
        # Where gcc's vectoriser would fuse products in the new loops, it would in the original's too.
        self._exact_flags = ["-ffp-contract=off", *["-fno-tree-vectorize"] * (NO_AUTOMATIC_VECTORS in text)]
        builds = {"original": (source.text, True), "translated": (text, False)} | (
            {"timed": (source.text, True)} if is_timed else {}
        )
        self._paths = {name: folder / name / emulator.PROGRAM for name in builds}
        with ThreadPoolExecutor(2) as pool:
            jobs = {name: pool.submit(self._build, folder / name, *builds[name]) for name in builds}
        for name, job in jobs.items():
            try:
                job.result()
            except HalideError as error:
                if name != "original":
                    raise HalideError(f"The {name} version does not build. {error.message}") from None
                missing = re.search(r"undefined (?:reference to|symbol:) \W?(\w+)", error.message)
                raise _Incomplete(
                    f"It needs {missing[1]}, which the file does not define." if missing else error.message
                ) from None

    def _build(self, work: Path, text: str, is_original: bool) -> None:
        source = self._translation.source
        work.mkdir()
        (work / "kernels.c").write_bytes(with_entry(text, self.functions, [*source.users_macros]))
        flags = [
            "-w",
            "-std=gnu11",
            "-D_DEFAULT_SOURCE",
            "-ffunction-sections",
            "-fdata-sections",
            *source.options.flags(source.folder),
        ]
        if self._emulator:
            # Jump tables fault on Hexagon once lld has linked them.
            flags += ["-fhosted", "-fno-jump-tables", "-Wno-implicit-function-declaration"]
            flags += {"original": ["-O0"], "timed": ["-O3", "-fvectorize", "-fslp-vectorize"]}.get(
                work.name, []
            )
            self._emulator.compiler().run(*flags, "-c", "kernels.c", _SOURCES / "verify.c", folder=work)
            self._emulator.build(work, "kernels.o", "verify.o", "-Wl,--gc-sections")
            return
        isa, target = instruction_set(source.options.target), source.options.target
        flags += ["-march=native"] if target == get_host_target() else isa.flags if isa else []
        flags += [
            "-O3",
            "-DTP_TIMED",
            *self._exact_flags * (work.name != "timed"),
            *["-fopenmp"] * (not is_original and find_compiler().facts[1]),
        ]
        rest = (
            "kernels.c",
            _SOURCES / "verify.c",
            _SOURCES / "guest.c",
            "-Wl,--gc-sections",
            "-lm",
            "-o",
            emulator.PROGRAM,
        )
        cross.Tool(find_compiler().command).run(*flags, *rest, folder=work)

    def _run(
        self, build: str, number: int, sampler: _Sampler, trial: _Trial, threads: int, seconds: float = 0
    ) -> list[Array]:
        """The words and the arrays after the call."""
        arrays = [words_for(number, sampler.parameters, trial.values), *map(_twin, trial.arrays)]
        arrays[0][1] = seconds * 1e9
        runner: Any = self._emulator or _Native(self._paths[build])
        runner.threads = threads
        types = [I64, *(parameter.dtype for parameter in sampler.parameters if parameter.is_pointer)]
        guest = emulator.Guest(
            runner, self._paths[build], [BufferParameter("an array", dtype, 1) for dtype in types]
        )
        guest.entry(
            [*map(process.ffi.from_buffer, arrays)],
            b"".join(pack_dimensions((0,), (len(a),), (1,)) for a in arrays),
        )
        return arrays

    def _difference(
        self, parameters: Sequence[Parameter], function: Outline, ours: list[Array], theirs: list[Array]
    ) -> str:
        settings = self._translation.settings
        is_real = getattr(getattr(function.result, "dtype", None), "is_float", False)
        results = [
            words[RESULT : RESULT + 1].view(np.float64 if is_real else np.int64)
            for words in (ours[0], theirs[0])
        ]
        names = ["the result", *(parameter.name.text for parameter in parameters if parameter.is_pointer)]
        pairs = [*zip(names, [results[0], *ours[1:]], [results[1], *theirs[1:]], strict=True)]
        members = (members_in(arrays[0], parameters) for arrays in (ours, theirs))
        for name, a, b in (*pairs, *((name, a, b) for (name, a), (_, b) in zip(*members, strict=True))):
            same = a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")
            if a.dtype.kind == "f":
                same |= np.isnan(a) & np.isnan(b)
            if settings.reassociate or settings.approximate:
                scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=0)
                same |= (
                    np.isclose(a, b, 1e-3, 1e-4 * scale) if a.dtype.kind == "f" else np.isclose(a, b, 0, 1)
                )
            if not same.all():
                at = int(np.argmin(same))
                return f"in {name}, at element {at} of its block: {a[at]} for {b[at]}"
        return ""

    def verdict(self, function: Outline, trials: int, is_timed: bool, seed: int) -> Verdict:
        number, sampler = self.functions.index(function), _Sampler(function, seed)
        verdict, threads = Verdict(function.item.name), self._translation.settings.threads
        for i in range(trials):
            largest = (300, 70, 3, 1100, 20, 150)[i % 6]
            trial = sampler.trial(
                largest, _EMULATED_POINTS if self._emulator else _TRIAL_POINTS, overlaps=i % 4 == 1
            )
            try:
                expected = trial and self._run("original", number, sampler, trial, 1)
            except HalideError:
                continue  # These arguments are none that it can take.
            if trial and expected:
                try:
                    found = self._difference(
                        sampler.parameters,
                        function,
                        self._run("translated", number, sampler, trial, threads),
                        expected,
                    )
                except HalideError as error:
                    found = f"in that it fails. {error.message}"
                if found:
                    numbers = [
                        f"{p.name.text}={v}"
                        for p, v in zip(sampler.parameters, trial.values, strict=True)
                        if not p.is_pointer
                    ]
                    verdict.difference = (
                        f"{found}, with {', '.join(numbers) or 'no numbers'}"
                        + " and arrays that overlap" * (i % 4 == 1)
                    )
                    return verdict
                verdict.trials, verdict.translated_trials = (
                    verdict.trials + 1,
                    verdict.translated_trials + trial.is_translated,
                )
        if not verdict.translated_trials:
            verdict.obstacle = (
                "No random arguments were found that the original takes and that run the new loops."
            )
        elif is_timed and (
            trial := sampler.trial(None, _COUNTED_POINTS if self._emulator else _TIMED_POINTS)
        ):
            with contextlib.suppress(HalideError):
                verdict.speedups = self._speedups(number, sampler, trial, threads)
        return verdict

    def _speedups(self, number: int, sampler: _Sampler, trial: _Trial, threads: int) -> dict[int, float]:
        if self._emulator:
            counts = []
            for build in ("timed", "translated"):
                self._run(build, number, sampler, trial, 1)
                counts.append(emulator.last_count.value)
            return {0: counts[0] / counts[1]} if all(counts) else {}
        runs = dict.fromkeys([("timed", 1), ("translated", threads), ("translated", 1)])
        times = {run: int(self._run(run[0], number, sampler, trial, run[1], 0.12)[0][TIME]) for run in runs}
        return {
            count: times["timed", 1] / max(time, 1)
            for (build, count), time in times.items()
            if build != "timed"
        }


def _twin(array: Array) -> Array:
    """A copy at the same place in a page."""
    memory = np.empty(array.nbytes + _PAGE, np.uint8)
    start = (array.ctypes.data - memory.ctypes.data) % _PAGE
    copy = memory[start : start + array.nbytes].view(array.dtype)
    copy[:] = array
    return copy


def verify(
    translation: Translation, text: str, trials: int = 24, is_timed: bool = True, seed: int = 0
) -> Iterator[Verdict]:
    functions = []
    for function in {id(call.function): call.function for call in translation.calls}.values():
        try:
            parameters_of(function)
            functions.append(function)
        except HalideError as error:
            yield Verdict(function.item.name, obstacle=error.message)
    groups = [functions] if functions else []
    for group in groups:
        with tempfile.TemporaryDirectory() as folder:
            try:
                verifier = Verifier(translation, text, Path(folder), is_timed, group)
            except _Incomplete as error:
                # One function that calls into another file must not keep the rest from being verified.
                if len(group) > 1:
                    groups += [group[: len(group) // 2], group[len(group) // 2 :]]
                else:
                    yield Verdict(group[0].item.name, obstacle=str(error))
                continue
            yield from (verifier.verdict(function, trials, is_timed, seed) for function in group)
