"""The disk cache. An entry is a folder that appears whole or not at all, and holds its files' checksums."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import platformdirs

MOST_BYTES = 512 << 20
MOST_ENTRIES = 4000
_CHECKSUMS = "checksums.json"
_LARGEST_CHECKED = 8 << 20  # larger files are known by their size, and checked by whoever reads them
_PRUNE_SECONDS = 30
_ABANDONED_SECONDS = 3600


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


@cache
def _folder_for_this_process() -> Path:
    path = Path(tempfile.mkdtemp(prefix="transpiler-"))
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(path, ignore_errors=True))
    return path


def folder() -> Path:
    """Code is loaded from it, so one that others could write to is not used."""
    try:
        path = platformdirs.user_cache_path("transpiler")
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if status.st_uid == os.geteuid() and os.access(path, os.W_OK) and not status.st_mode & 0o022:
            return path
    except OSError:
        pass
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
    except (OSError, ValueError, AttributeError):
        pass
    discard(entry)
    return None


def discard(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    with contextlib.suppress(OSError):
        entry.unlink()


def obtain(key: str, build: Callable[[Path], object]) -> Path:
    """The entry, which `build` fills if it is missing."""
    if entry := find(key):
        return entry
    root = folder()
    work, entry = Path(tempfile.mkdtemp(prefix="building-", dir=root)), root / key
    try:
        build(work)
        (work / _CHECKSUMS).write_text(json.dumps({path.name: _checksum(path) for path in work.iterdir()}))
        # If another process got there first, its entry serves as well.
        with contextlib.suppress(OSError):
            work.rename(entry)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    _prune_if_due(root, entry)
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
            if not entry.name.startswith("building-"):
                entries.append((used, sum(file.stat().st_size for file in os.scandir(entry)), entry))
            elif time.time() - used > _ABANDONED_SECONDS:
                discard(entry)
    total = 0
    for rank, (_, size, entry) in enumerate(sorted(entries, reverse=True)):
        total += size
        if (total > MOST_BYTES or rank >= MOST_ENTRIES) and entry != keep:
            discard(entry)
