"""Writing files so that they are never seen half written."""

import contextlib
import os
import stat
from collections.abc import Mapping

from .errors import HalideError


def file_name(filename: object) -> str:
    if not isinstance(filename, (str, os.PathLike)):
        raise HalideError(
            f"Expected a file name, but got {filename!r:.80}.", "check the order of the arguments."
        )
    return os.fsdecode(filename)


def write_whole(filename: str | os.PathLike[str], data: bytes) -> None:
    write_all({file_name(filename): data})


def write_all(files: Mapping[str, bytes]) -> None:
    """Nothing is replaced until every file has been written beside its place."""
    staged: list[tuple[str, str]] = []
    filename = ""
    try:
        for filename, data in files.items():
            _stage(filename, data, staged)
        for temporary, filename in staged:
            os.replace(temporary, filename)
    except (OSError, ValueError) as error:
        raise HalideError(
            f"Cannot write {filename}: {cause(error)}.",
            "name a file in a folder that exists and is writable.",
        ) from None
    finally:
        for temporary, _ in staged:
            with contextlib.suppress(OSError):
                os.unlink(temporary)


def cause(error: Exception) -> str:
    """An error's text, without the name of a file."""
    return getattr(error, "strerror", None) or str(error)


def _stage(path: str, data: bytes, staged: list[tuple[str, str]]) -> None:
    old = os.stat(path).st_mode if os.path.exists(path) else None
    if old is not None and not stat.S_ISREG(old):
        with open(path, "wb") as file:  # A pipe or a device must not be renamed over.
            file.write(data)
        return
    path = os.path.realpath(path)  # Write through a link, as open() does.
    # Not tempfile, whose files ignore the umask and are private.
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    with open(temporary, "xb") as file:
        staged.append((temporary, path))
        if old is not None:
            os.chmod(temporary, stat.S_IMODE(old))
        file.write(data)
