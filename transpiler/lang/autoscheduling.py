"""The ways in to the autoscheduler and the tuner, which are imported only when they are called."""

import operator
import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ..errors import HalideError
from ..files import file_name
from ..native.process import thread_count
from ..program import revision
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter, Parameter
from ..program.pipeline import Program
from ..target import Target, get_host_target
from .code import Code
from .module import function_name
from .params import declared_parameters
from .results import AutoschedulerParams, AutoSchedulerResults
lazy from ..autoschedule import tuner
lazy from ..autoschedule.automatic import Options, auto_schedule
lazy from ..autoschedule.files import ScheduleFile
lazy from ..autoschedule.replacing import replacing_automatic
lazy from ..lower.inline import realization_order
lazy from . import parameter as public
lazy from .func import Func
lazy from .params import ImageParam

_AUTOSCHEDULERS = ("auto", "Adams2019", "Mullapudi2016", "Li2018", "Anderson2021")
_USUAL_THREADS = 4  # on another machine


class Tuning(NamedTuple):
    """`speedup` is over the schedule that the search began with. A rejected trial failed or differed."""

    source: Code
    speedup: float
    trials: int
    rejected: int
    was_interrupted: bool


def load_plugin(lib_name: str) -> None:
    """Accepts the name of one of Halide's autoschedulers. Nothing needs loading."""
    if not any(name.lower() in os.path.basename(str(lib_name)).lower() for name in _AUTOSCHEDULERS):
        raise HalideError(
            f"{lib_name} is no autoscheduler, and other plugins cannot be loaded.", "drop the call."
        )


def usual_threads(target: Target) -> int:
    host = get_host_target()
    return thread_count() if (target.arch, target.os) == (host.arch, host.os) else _USUAL_THREADS


def _count(value: Any, what: str, least: int) -> int:
    try:
        count = int(value) if isinstance(value, str) else operator.index(value)
    except TypeError, ValueError:
        count = least - 1
    if not least <= count < 1 << 62:
        raise HalideError(f"{what} is {value!r:.60}.", f"give a whole number from {least} up.")
    return count


def settings_of(params: AutoschedulerParams) -> dict[str, Any]:
    """As `auto_schedule` takes them. Those that steer Halide's searches mean nothing here."""
    if not isinstance(params, AutoschedulerParams) or params.name not in _AUTOSCHEDULERS:
        name = getattr(params, "name", params)
        raise HalideError(
            f"There is no autoscheduler named {name!r:.60}.", f"name one of {', '.join(_AUTOSCHEDULERS)}."
        )
    extra = params.extra
    return {
        "threads": extra.get("parallelism"),
        "scratch_budget": extra.get("scratch_budget")
        or (None if extra.get("memory_limit") == "-1" else extra.get("memory_limit")),
        "reassociate": extra.get("reassociate", "").lower() in ("1", "true"),
    }


def apply_autoscheduler(
    pipeline: Autoscheduling, target: Target, params: AutoschedulerParams
) -> AutoSchedulerResults:
    return AutoSchedulerResults(Target(target), params, pipeline.auto_schedule(target, **settings_of(params)))


def _command_words(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else [*map(os.fspath, command)]
    except (ValueError, TypeError) as error:
        raise HalideError(f"The command cannot be read: {error}.", "quote it as for a shell.") from None
    if words and not shutil.which(words[0]):
        raise HalideError(
            f"The command {words[0]} was not found, or is not executable.",
            "give the path of the program that times the code on the board.",
        )
    return words


def _find[Named](items: Sequence[Named], key: int | str, kind: str) -> Named:
    if isinstance(key, str):
        found = [item for item in items if getattr(item, "name", None) == key]
        if len(found) != 1:
            raise HalideError(
                f"The pipeline has {len(found) or 'no'} {kind}s named {key}.",
                "give the name of just one, or its position.",
            )
        return found[0]
    if not 0 <= _count(key, "A position", -(1 << 31)) < len(items):
        raise HalideError(f"The pipeline has {len(items)} {kind}s, so none at {key}.", "number them from 0.")
    return items[key]


class Autoscheduling:
    def _program(self) -> Program:
        raise NotImplementedError

    def _frozen_program(self) -> Program:
        raise NotImplementedError

    def _target(self, target: Target | str | None) -> Target:
        raise NotImplementedError

    def _inputs(self) -> list[Parameter]:
        return Fingerprint([self._program()]).parameters

    def get_func(self, index: int | str) -> Func:
        """A Func of the pipeline by its name, or by its position with producers before their consumers."""
        return Func.of(_find(realization_order(self._program().outputs), index, "Func"))

    def get_input(self, index: int | str) -> ImageParam:
        """An ImageParam or a Buffer that the pipeline reads, by its name or its position, to be scheduled."""
        buffers = sorted(
            (p for p in self._inputs() if isinstance(p, BufferParameter)), key=lambda p: p.is_literal
        )
        return public.Parameter.of(_find(buffers, index, "input"))._as_image()

    def _options(self, target: Any, threads: Any, scratch_budget: Any, sizes: Any, reassociate: bool) -> Any:
        chosen = self._target(target)
        rank = self._frozen_program().outputs[0].rank
        if sizes is not None and (not isinstance(sizes, (list, tuple)) or len(sizes) != rank):
            raise HalideError(
                f"The output has {rank} dimensions, but its sizes are given as {sizes!r:.60}.",
                "list one for each.",
            )
        return Options(
            chosen,
            usual_threads(chosen)
            if threads is None
            else min(_count(threads, "The number of threads", 1), 4096),
            None if scratch_budget is None else _count(scratch_budget, "The scratch budget", 0),
            None if sizes is None else [_count(size, "A size", 1) for size in sizes],
            bool(reassociate),
        )

    def _replacing_automatic(self) -> AbstractContextManager[None]:
        return replacing_automatic(self._frozen_program())

    def _tuning_arguments(self, arguments: Sequence[Any] | None) -> list[Parameter]:
        used = [p for p in self._inputs() if not getattr(p, "is_literal", False)]
        used.sort(key=lambda p: (not isinstance(p, BufferParameter), p.name))
        if arguments is None:
            return used
        listed = declared_parameters(arguments)
        if missing := ", ".join(p.name for p in used if p not in listed):
            raise HalideError(
                f"The pipeline uses {missing}, which the arguments leave out.",
                f"add {missing} to arguments=.",
            )
        return listed

    def auto_schedule(
        self,
        target: Target | str | None = None,
        threads: int | None = None,
        scratch_budget: int | None = None,
        *,
        sizes: Sequence[int] | None = None,
        reassociate: bool = False,
    ) -> Code:
        """Schedules whatever you have not, in place of any earlier automatic schedule. Returns it as Python.

        `scratch_budget` is in bytes. `sizes` are the output's usual ones. `reassociate` lets sums and
        products of floats be taken in another order, which changes how they round.
        """
        options = self._options(target, threads, scratch_budget, sizes, reassociate)
        with self._replacing_automatic():
            return Code(auto_schedule(self._program(), options), "python")

    def autotune(
        self,
        seconds: float = 60,
        target: Target | str | None = None,
        threads: int | None = None,
        scratch_budget: int | None = None,
        *,
        sizes: Sequence[int] | None = None,
        reassociate: bool = False,
        file: Any = None,
        command: str | Sequence[str] = (),
        arguments: Sequence[Any] | None = None,
        name: str = "pipeline",
        progress: bool = True,
    ) -> Tuning:
        """As `auto_schedule`, after measuring variants of that schedule for this long.

        The best so far is kept in `file`, from which a later call goes on. `command` is given a folder with
        NAME.c and NAME.h, whose function takes `arguments`, and prints the time that that takes on a board.
        """
        options = self._options(target, threads, scratch_budget, sizes, reassociate)
        if not isinstance(seconds, (int, float)) or not 0 <= seconds < 1e9:
            raise HalideError(f"The time to tune for is {seconds!r:.60}.", "give a number of seconds.")
        inputs, words = self._tuning_arguments(arguments), _command_words(command)
        search = tuner.Search(
            seconds, None if file is None else file_name(file), words, progress, function_name(name), inputs
        )
        with self._replacing_automatic():
            return tuner.Tuner(self._program(), options, search).tune()

    def reset_schedule(self) -> None:
        """Undoes every Func's directives, bar `bound`, `bound_extent` and an `rfactor` of your own."""
        reached = Fingerprint([self._program()])
        for function in reached.functions:
            function.reset_schedule()
        for parameter in reached.parameters:
            getattr(parameter, "wrappers", {}).clear()
        revision.advance()

    def load_schedule(self, file: Any) -> None:
        """Applies a NAME.schedule.py in place of any earlier automatic schedule. It is Python, and is run."""
        schedule = ScheduleFile.read(file_name(file))
        with self._replacing_automatic():
            schedule.apply(self._frozen_program())
