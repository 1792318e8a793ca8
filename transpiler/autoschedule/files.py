"""`NAME.schedule.py`: a schedule, with enough about its pipeline to tell when it no longer fits."""

import ast
import contextlib
import io
import textwrap
import tokenize
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import HalideError
from ..files import cause
from ..lang.module import NO_SCHEDULE
from ..lower.inline import realization_order
from ..program.pipeline import Program
from .plan import Choice
from .running import run_script, scheduled_copy
from .words import is_made_up, quoted

FORMAT = 1
_FUNCTION = "apply_schedule"
_MOST_BYTES = 16 << 20
_AGAIN = "delete the file, or schedule or tune the pipeline again."
_TEMPLATE = '''\
"""A schedule, written by transpiler. It may be edited."""

import transpiler as hl

FORMAT = {format}
TARGET = {target}
# Each Func that it is for, with its dimensions and updates.
FUNCS = [
{funcs}
]
# Where the tuner goes on from.
TUNING = {tuning}


def {function}(pipeline):
{body}
'''


def outline(program: Program) -> list[tuple[str, int, int]]:
    """Take it before the program is scheduled, which may add Funcs."""
    functions = realization_order(program.outputs)
    return [("" if is_made_up(f.name) else f.name, f.rank or 0, max(len(f.stages) - 1, 0)) for f in functions]


def holds_schedule(path: str) -> bool:
    """False if there is no such file, or only the one that says that no autoscheduler was run."""
    file = Path(path)
    return file.exists() and not (
        file.is_file()
        and file.stat().st_size < 99
        and file.read_bytes().strip() == NO_SCHEDULE.strip().encode()
    )


def _checksum(source: str) -> int:
    """Of the words alone, so that reformatting is no edit."""
    return zlib.crc32("".join(ast.unparse(ast.parse(source or "pass")).split()).encode())


def _comments(script: str) -> list[str]:
    tokens = tokenize.generate_tokens(io.StringIO(script).readline)
    return [token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT]


def replacement_for(path: str, text: str, target: str) -> bytes:
    """What the output `schedule` may write there. It replaces only what a build can make again."""
    file, fix = Path(path), "move or delete it, write to another place, or leave out the output `schedule`."
    if not file.is_file() or not file.stat().st_size or not holds_schedule(path):
        return text.encode()
    try:
        data = file.read_bytes()
        if data.decode("utf-8-sig").replace("\r\n", "\n") == text:
            return data
        old = ScheduleFile.read(path)
    except HalideError, OSError, ValueError:
        reason = "is not a schedule that this release wrote"
    else:
        if old.is_edited:
            reason = "has been edited"
        elif old.trials or old.choices:
            reason = "has been tuned"
        elif old.target != target and f"\nTARGET = {quoted(old.target)}\n" not in text:
            reason = f"is for {old.target}"
        else:
            return text.encode()
    raise HalideError(f"{path} {reason}, and writing the schedule would replace it.", fix)


@dataclass
class ScheduleFile:
    """`source` is the body of its function. `script` is all its text, if it was read from `path`."""

    target: str
    funcs: list[tuple[str, int, int]]
    source: str
    choices: dict[str, Choice] = field(default_factory=dict)
    trials: int = 0
    is_edited: bool = False
    path: str = ""
    script: str = ""

    def text(self) -> str:
        funcs = (f"({quoted(name)}, {rank}, {updates})," for name, rank, updates in self.funcs)
        tuning = {"trials": self.trials, "checksum": _checksum(self.source.strip()), "choices": self.choices}
        return self.script or _TEMPLATE.format(
            format=FORMAT,
            target=quoted(self.target),
            funcs=textwrap.indent("\n".join(funcs), "    "),
            tuning=repr(tuning).replace("'", '"'),
            function=_FUNCTION,
            body=textwrap.indent(self.source.strip() or "pass", "    "),
        )

    def _has_additions(self) -> bool:
        """Whether the script has comments or code that writing it again would lose."""
        plain = replace(self, script="").text()
        return _comments(self.script) != _comments(_TEMPLATE) or _checksum(self.script) != _checksum(plain)

    @staticmethod
    def read(path: str) -> ScheduleFile:
        """Nothing in it is run."""
        try:
            with open(path, "rb") as file:
                script = file.read(_MOST_BYTES).decode("utf-8-sig").replace("\r\n", "\n")
            tree = ast.parse(script, path)
        except (OSError, ValueError, SyntaxError, RecursionError, MemoryError) as error:
            raise HalideError(
                f"Cannot read the schedule {path}: {cause(error)}.", _AGAIN * Path(path).is_file()
            ) from None
        values: dict[str, Any] = {}
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                with contextlib.suppress(ValueError, TypeError):
                    values[name.id] = ast.literal_eval(node.value)
        if isinstance(version := values.get("FORMAT"), int) and version > FORMAT:
            raise HalideError(
                f"{path} has format {version}, and this release reads up to {FORMAT}.", "upgrade transpiler."
            )
        try:
            [function] = (n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == _FUNCTION)
            source = (
                textwrap.dedent("\n".join(script.split("\n")[function.lineno : function.end_lineno])) + "\n"
            )
            funcs = [(str(name), int(rank), int(updates)) for name, rank, updates in values["FUNCS"]]
            tuning = {"trials": 0, "checksum": None, "choices": {}} | values.get("TUNING", {})
            is_edited = values["FORMAT"] != FORMAT or tuning["checksum"] != _checksum(source.strip())
            found = ScheduleFile(
                str(values["TARGET"]),
                funcs,
                source,
                dict(tuning["choices"]),
                int(tuning["trials"]),
                is_edited,
                path,
                script,
            )
            return replace(found, is_edited=is_edited or found._has_additions())
        except KeyError, ValueError, TypeError, SyntaxError, tokenize.TokenError:
            raise HalideError(
                f"{path} is not a schedule: it needs FORMAT, TARGET, FUNCS and {_FUNCTION}.",
                "name another file.",
            ) from None

    def require_fit(self, program: Program) -> None:
        now = outline(program)
        if now == self.funcs:
            return
        gone, new = (
            [entry for entry in a if entry not in b] for a, b in ((self.funcs, now), (now, self.funcs))
        )
        name, rank, updates = (gone or new or now)[0]
        what = f"{name or 'an unnamed Func'} with {rank} dimensions and {updates} updates"
        how = (
            f"the pipeline has no {what}"
            if gone
            else f"the file knows nothing of {what}"
            if new
            else "its Funcs come in another order or number"
        )
        raise HalideError(f"{self.path} no longer fits this pipeline: {how}.", _AGAIN)

    def apply(self, program: Program) -> None:
        """It is tried on a copy first, so that a failure leaves the program as it was."""
        self.require_fit(program)
        script = f"{self.script}\n{_FUNCTION}(pipeline)\n"
        try:
            scheduled_copy(program, script, self.path)
        except Exception as error:
            text = error.message if isinstance(error, HalideError) else f"{type(error).__name__}: {error}"
            raise HalideError(
                f"{self.path} no longer fits this pipeline. {text}", _AGAIN, getattr(error, "location", None)
            ) from None
        run_script(script, program, self.path)
        program.outputs[0].schedule_file = self.script
