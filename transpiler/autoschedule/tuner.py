"""Searches by measurement among the planner's decisions, starting from its own choices."""

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tqdm import tqdm

from ..errors import HalideError
from ..files import write_whole
from ..lang.autoscheduling import Tuning
from ..lang.code import Code
from ..lang.serial import Encoder, copied
from ..lower.inline import realization_order
from ..program.parameter import BufferParameter, Parameter
from ..program.pipeline import Program
from ..program.snapshot import Snapshot, is_same_stage
from .automatic import Options, Proposal, Scheduler, adopt
from .files import ScheduleFile, holds_schedule, outline
from .plan import Choice
from .running import run_script
from .survey import has_own_loops
from .trials import Setup, TrialError, Trials

_CLEAR_GAIN = 0.985  # a smaller difference may be noise
_FIRST_TIMEOUT, _LEAST_TIMEOUT = 600, 10
_MOST_REPEATS = 300  # draws in a row that give no new schedule


@dataclass
class Search:
    """`inputs` are the pipeline's arguments in order, and `name` its C function, both for a `command`."""

    seconds: float
    path: str | None
    command: Sequence[str]
    progress: bool
    name: str
    inputs: Sequence[Parameter]


def _overridden(program: Program, source: str) -> list[str]:
    """The Funcs whose placement or loops the user has chosen, and which this schedule would change."""
    copy, names = copied(program), []
    snapshots = {function: Snapshot.of(function) for function in realization_order(copy.outputs)}
    run_script(source, copy)
    for function, old in snapshots.items():
        is_placed = any(text.startswith("compute_") for text in old.schedule.directives)
        stages = zip(old.definitions, function.stages, strict=True)
        if (is_placed and function.schedule.compute is not old.schedule.compute) or any(
            has_own_loops(before) and not is_same_stage(before, after) for before, after in stages
        ):
            names.append(function.name)
    return names


def _outdated(path: str | None, reason: object) -> HalideError:
    return HalideError(
        f"Tuning cannot go on from {path}, which does not suit the pipeline as it is now scheduled. {reason}",
        "delete the file or name another, to tune afresh; or take out the directives added since.",
    )


class Tuner:
    def __init__(self, program: Program, options: Options, search: Search) -> None:
        self._program, self._options, self._search = program, options, search
        self._scheduler = Scheduler(program, options)
        self._first = self._scheduler.propose({})
        self._best = ScheduleFile(str(options.target), outline(program), self._first.source)
        if search.path and holds_schedule(search.path):
            self._resume(ScheduleFile.read(search.path))
        self._speedup, self._rejected = 1.0, 0

    def _resume(self, old: ScheduleFile) -> None:
        old.require_fit(self._program)
        if old.is_edited or old.target != self._best.target:
            reason = "has been edited" if old.is_edited else f"is for {old.target}"
            raise HalideError(
                f"{old.path} {reason}, and tuning would replace it.", "move it, or name another file."
            )
        try:
            overridden = _overridden(self._program, old.source)
            keeps_budget = not overridden and self._scheduler.keeps_budget(old.source)
        except HalideError as error:
            raise _outdated(old.path, error.message) from None
        if overridden:
            raise _outdated(old.path, f"It would override your directives on {', '.join(overridden)}.")
        if keeps_budget:
            self._best = replace(old, script="")

    def _setup(self) -> Setup:
        search, spans = self._search, self._scheduler.survey.estimates.spans
        outputs = [output for function in self._program.outputs for output in function.outputs]
        inputs = [p for p in search.inputs if isinstance(p, BufferParameter)]
        literals = [
            p
            for p in self._scheduler.survey.parameters
            if getattr(p, "is_literal", False) and p not in inputs
        ]
        encoder = Encoder((self._program, list(search.inputs)), bound=True)
        boxes = [
            spans.get(p) or [(0, 1)] * p.rank
            for p in (*inputs, *literals, *outputs)
            if isinstance(p, BufferParameter)
        ]
        target, is_exact = str(self._options.target), not self._options.reassociate
        return Setup(
            encoder.table,
            encoder.buffers,
            boxes,
            target,
            search.name,
            self._first.source,
            is_exact,
            search.command,
            self._options.sizes is not None,
        )

    def _neighbours(self, seen: set[str]) -> Iterator[tuple[dict[str, Choice], Proposal]]:
        """Single changes to the best so far, the weightiest first, and then several at once."""
        dice, repeats = random.Random(self._best.trials), 0
        while repeats < _MOST_REPEATS:
            best = self._best
            offered = self._scheduler.propose(best.choices).offered
            moves = [(key, option) for key, offer in offered.items() for option in offer.others]
            weights = [offered[key].weight for key, _ in moves]
            ranks = {
                move: dice.random() ** (max(weights) / weight)
                for move, weight in zip(moves, weights, strict=True)
            }
            singles = sorted(moves, key=ranks.__getitem__)
            while moves and self._best.choices is best.choices and repeats < _MOST_REPEATS:
                changes = [singles.pop()] if singles else dice.choices(moves, weights, k=dice.randint(2, 4))
                choices, repeats = best.choices | dict(changes), repeats + 1
                if time.monotonic() >= self._deadline:
                    return
                with contextlib.suppress(HalideError):  # It does not keep the budget.
                    if (proposal := self._scheduler.propose(choices)).source not in seen:
                        seen.add(proposal.source)
                        repeats = 0
                        yield choices, proposal
            if not moves:
                return

    def _save(self) -> None:
        if self._search.path:
            write_whole(self._search.path, self._best.text().encode())

    def _improve(self, trials: Trials, timeout: float, bar: tqdm) -> None:  # type: ignore[type-arg]
        for choices, proposal in self._neighbours({self._best.source}):
            self._best.trials += 1
            pair = self._best.source, proposal.source
            try:
                old, new = trials.costs(pair, min(timeout, max(self._deadline - time.monotonic(), 2)))
                if new < old * _CLEAR_GAIN:
                    old, new = trials.costs(pair, timeout)
                if new < old * _CLEAR_GAIN:
                    self._best = replace(self._best, source=proposal.source, choices=choices)
                    self._speedup *= old / new
                    self._save()
            except TrialError:
                self._rejected += 1
            bar.n = min(self._search.seconds - (self._deadline - time.monotonic()), self._search.seconds)
            bar.set_postfix_str(f"{self._best.trials} tried, {self._speedup:.2f}x")

    def _require_a_start(self, trials: Trials) -> None:
        """A fresh schedule is tried first, so that a resumed one is blamed only for its own faults."""
        try:
            trials.costs([self._first.source], _FIRST_TIMEOUT)
        except TrialError as error:
            raise HalideError(
                f"The pipeline cannot be tuned. {error}",
                error.fix or "bind inputs or give estimates on which it runs.",
            ) from None
        if self._best.source != self._first.source:
            try:
                trials.costs([self._best.source], _FIRST_TIMEOUT)
            except TrialError as error:
                raise _outdated(self._search.path, error) from None

    def _run(self, trials: Trials, bar: tqdm) -> None:  # type: ignore[type-arg]
        start, began = self._best, time.monotonic()
        self._require_a_start(trials)
        self._save()
        timeout = max(10 * (time.monotonic() - began), _LEAST_TIMEOUT)
        self._improve(trials, timeout, bar)
        if self._best.source != start.source:
            with contextlib.suppress(TrialError):
                old, new = map(
                    min,
                    *(trials.costs([start.source, self._best.source], timeout) for _ in range(2)),
                    strict=True,
                )
                self._speedup = max(old / new, 1)
                self._best = self._best if new < old else replace(start, trials=self._best.trials)

    def tune(self) -> Tuning:
        search, before, is_interrupted = self._search, self._best.trials, False
        self._deadline = time.monotonic() + search.seconds
        shape = "{l_bar}{bar}| {n:.0f}/{total:.0f} s{postfix}"
        with (
            contextlib.closing(Trials(self._setup(), self._options.threads)) as trials,
            tqdm(
                desc="Tuning", total=search.seconds or 1, bar_format=shape, disable=not search.progress
            ) as bar,
        ):
            try:
                self._run(trials, bar)
            except KeyboardInterrupt:
                is_interrupted = True
        self._save()
        adopt(self._program, self._best)
        return Tuning(
            Code(self._best.source, "python"),
            self._speedup,
            self._best.trials - before,
            self._rejected,
            is_interrupted,
        )
