"""The one exception that users see, and the place in their code that it points to."""

import os
import sys
import threading
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# A thread of ours that works for a caller sets `location` here.
acting_for = threading.local()


def user_location() -> Location:
    """The innermost caller outside this package."""
    caller: Location | None = getattr(acting_for, "location", None)
    if caller:
        return caller
    frame: FrameType = sys._getframe(1)
    # Methods that dataclasses write have no file, but they do have their module's globals.
    while str(frame.f_globals.get("__file__")).startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


class HalideError(RuntimeError):
    """A mistake in a program, a schedule or its arguments: what, where, and the usual fix."""

    def __init__(self, message: str, fix: str = "", at: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.location = at or user_location()

    def __str__(self) -> str:
        text = f"{self.location}: {self.message}"
        return f"{text}\nFix: {self.fix}" if self.fix else text
