"""Writing a file so that it is never seen half written."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from .errors import HalideError


def write_whole(filename: str | os.PathLike[str], data: bytes) -> None:
    if not isinstance(filename, (str, os.PathLike)):
        raise HalideError(
            f"Expected a file name, but got {filename!r:.80}.", "check the order of the arguments."
        )
    path = Path(filename)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe, which must not be replaced.
            return
        path = path.resolve()
        temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            temporary.write_bytes(data)
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise HalideError(
            f"Cannot write {filename}: {reason}.", "check that its folder exists and is writable."
        ) from None
