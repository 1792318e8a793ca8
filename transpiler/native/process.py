"""Loading pipelines, and what they all share: the thread count, spare memory and the way back to Python."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# cffi's core. The `cffi` package above it adds only a parser of C, which is slow to import.
import _cffi_backend

from ..emit.runtime import JIT_ATTACH, JIT_ENTRY
from ..errors import HalideError

_backend: Any = _cffi_backend
ffi: Any = _backend.FFI()
last_failure = threading.local()
_listener = threading.local()


def show(text: str) -> None:
    """What a pipeline prints."""
    getattr(_listener, "write", sys.stdout.write)(text)


@contextlib.contextmanager
def listening() -> Iterator[list[str]]:
    """Collects what pipelines print on this thread."""
    texts: list[str] = []
    _listener.write = texts.append
    try:
        yield texts
    finally:
        del _listener.write


def _write(text: Any) -> None:
    show(ffi.string(text).decode(errors="replace"))


def _report(text: Any) -> None:
    last_failure.text = ffi.string(text).decode(errors="replace")


_CALLBACKS = [ffi.callback("void(*)(char *)", function) for function in (_write, _report)]
# The tp_process of jit.c, whose first word is the thread count.
_shared = ffi.new("intptr_t[]", [1, 0, *(ffi.cast("intptr_t", callback) for callback in _CALLBACKS)])
# Idle threads wait inside an OpenMP runtime, so the first library to bring one in is never unloaded.
_openmp_users: dict[int, Any] = {}
_is_forked = False


def thread_count() -> int:
    if _is_forked:
        return 1
    for name in ("HL_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "").split(",")[0].strip()
        if setting and not (setting.isascii() and setting.isdigit()):
            raise HalideError(
                f"{name} is {setting!r}, which is not a number of threads.", "set it to a whole number."
            )
        if setting and int(setting):
            return min(int(setting), sys.maxsize)
    return os.process_cpu_count() or 1


def _after_fork() -> None:
    """The child of a process that has used OpenMP lacks its threads, and would wait for them forever."""
    global _is_forked
    if _openmp_users:
        _is_forked, _shared[0] = True, 1


os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def _brief_spinning() -> Iterator[None]:
    """libgomp reads this as it loads. By default a waiting thread spins for milliseconds, and so does any
    call during which another process has one of the cores.
    """
    name = "GOMP_SPINCOUNT"
    is_ours = not _openmp_users and name not in os.environ and "OMP_WAIT_POLICY" not in os.environ
    if is_ours:
        os.environ[name] = "10000"
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop(name, None)


def keep_loaded(path: Path) -> Any:
    return _backend.load_library(str(path), ffi.RTLD_NOW | ffi.RTLD_NODELETE)


def load_for_good(path: Path, signature: str, name: str) -> Any:
    """A function of a library that is never unloaded."""
    return keep_loaded(path).load_function(ffi.typeof(signature), name)


class Library:
    """A compiled pipeline, which stays loaded for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        _shared[0] = thread_count()
        with _brief_spinning():
            self.handle = _backend.load_library(str(path), ffi.RTLD_NOW)
        with contextlib.suppress(AttributeError):
            runtime = int(ffi.cast("intptr_t", self.function("int(*)(void)", "omp_get_thread_num")))
            _openmp_users.setdefault(runtime, self.handle)
        self.function("void(*)(intptr_t *)", JIT_ATTACH)(_shared)
        self.entry = self.function("int(*)(void **, char *)", JIT_ENTRY)

    def function(self, signature: str, name: str) -> Any:
        return self.handle.load_function(ffi.typeof(signature), name)
