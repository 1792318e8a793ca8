"""Writing a file so that it is never seen half written."""

from __future__ import annotations

import contextlib
import os
import stat

from .errors import HalideError


def write_whole(filename: str | os.PathLike[str], data: bytes) -> None:
    if not isinstance(filename, (str, os.PathLike)):
        raise HalideError(
            f"Expected a file name, but got {filename!r:.80}.", "check the order of the arguments."
        )
    try:
        _replace(os.fsdecode(filename), data)
    except (OSError, ValueError) as error:
        raise HalideError(
            f"Cannot write {os.fsdecode(filename)}: {cause(error)}.",
            "name a file in a folder that exists and is writable.",
        ) from None


def cause(error: Exception) -> str:
    """An error's text, without the name of a file."""
    return getattr(error, "strerror", None) or str(error)


def _replace(path: str, data: bytes) -> None:
    old = os.stat(path).st_mode if os.path.exists(path) else None
    if old is not None and not stat.S_ISREG(old):
        with open(path, "wb") as file:  # A pipe or a device must not be renamed over.
            file.write(data)
        return
    path = os.path.realpath(path)  # Write through a link, as open() does.
    # Not tempfile, whose files ignore the umask and are private.
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if old is not None:
                os.chmod(temporary, stat.S_IMODE(old))
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
