"""The disk cache. An entry is a folder that appears whole or not at all, and holds its files' checksums."""

import atexit
import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
lazy import tempfile

lazy import platformdirs

from ..errors import HalideError
from ..files import cause

MOST_BYTES = 512 << 20
MOST_ENTRIES = 4000
_CHECKSUMS = "checksums.json"
_UNFINISHED = "building-"
_LARGEST_CHECKED = 8 << 20  # larger files are known by their size, and checked by whoever reads them
_PRUNE_SECONDS = 30
_ABANDONED_SECONDS = 3600


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def _new_folder(parent: Path, prefix: str) -> Path:
    path = parent / f"{prefix}{os.urandom(8).hex()}"
    path.mkdir(mode=0o700)
    return path


@cache
def _folder_for_this_process() -> Path:
    path, owner = _new_folder(Path(tempfile.gettempdir()), "transpiler-"), os.getpid()
    atexit.register(lambda: discard(path) if os.getpid() == owner else None)
    return path


def folder() -> Path:
    """Code is loaded from it, so one that others could write to is not used."""
    with contextlib.suppress(OSError, RuntimeError):  # The latter if the user has no home.
        path = platformdirs.user_cache_path("transpiler").absolute()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if status.st_uid == os.geteuid() and os.access(path, os.W_OK) and not status.st_mode & 0o022:
            return path
    return _folder_for_this_process()


def _checksum(path: Path) -> str:
    size = path.stat().st_size
    return str(size) if size > _LARGEST_CHECKED else hashlib.sha256(path.read_bytes()).hexdigest()


def find(key: str) -> Path | None:
    """The entry, if it is there and sound. A damaged one is removed."""
    entry = folder() / key
    if not os.path.lexists(entry):
        return None
    try:
        recorded = json.loads((entry / _CHECKSUMS).read_bytes())
        if recorded and all(_checksum(entry / name) == checksum for name, checksum in recorded.items()):
            os.utime(entry)
            return entry
    except OSError, ValueError, AttributeError:
        pass
    discard(entry)
    return None


def discard(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    with contextlib.suppress(OSError):
        entry.unlink()


def obtain(key: str, build: Callable[[Path], object]) -> Path:
    """The entry, which `build` fills if it is missing."""
    try:
        return find(key) or _create(folder() / key, build)
    except OSError as error:
        raise HalideError(
            f"Cannot write to the cache of compiled pipelines: {cause(error)}.",
            "free some space, or set XDG_CACHE_HOME to another folder.",
        ) from None


def _create(entry: Path, build: Callable[[Path], object]) -> Path:
    work = _new_folder(entry.parent, _UNFINISHED)
    try:
        build(work)
        (work / _CHECKSUMS).write_text(json.dumps({path.name: _checksum(path) for path in work.iterdir()}))
        # If another process got there first, its entry serves as well.
        with contextlib.suppress(OSError):
            work.rename(entry)
    finally:
        discard(work)
    _prune_if_due(entry.parent, entry)
    return entry


def _prune_if_due(root: Path, keep: Path) -> None:
    stamp = root / "pruned"
    with contextlib.suppress(OSError):
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _PRUNE_SECONDS:
            stamp.touch()
            prune(root, keep)


def prune(root: Path, keep: Path) -> None:
    """Removes the entries that have gone longest without use, and what killed processes left."""
    entries = []
    for entry in root.iterdir():
        with contextlib.suppress(OSError):
            used = entry.stat().st_mtime
            if not entry.name.startswith(_UNFINISHED):
                entries.append((used, sum(file.stat().st_size for file in os.scandir(entry)), entry))
            elif time.time() - used > _ABANDONED_SECONDS:
                discard(entry)
    total = 0
    for rank, (_, size, entry) in enumerate(sorted(entries, reverse=True)):
        total += size
        if (total > MOST_BYTES or rank >= MOST_ENTRIES) and entry != keep:
            discard(entry)
