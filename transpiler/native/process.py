"""What all the loaded pipelines of a process share: the thread count, spare memory and the way back to Python."""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path
from typing import Any

import cffi

from ..emit.interface import JIT_ENTRY
from ..errors import HalideError
from ..lower.memory import MOST_THREADS

ffi = cffi.FFI()
ffi.cdef(f"""
    typedef struct {{
        int64_t threads;
        size_t *spare;
        void (*write)(const char *text);
        void (*report)(const char *text);
    }} tp_process;
    int {JIT_ENTRY}(void **hosts, char *packed, tp_process *process);
""")

last_failure = threading.local()


def _write(text: Any) -> None:
    sys.stdout.write(ffi.string(text).decode(errors="replace"))


def _report(text: Any) -> None:
    last_failure.text = ffi.string(text).decode()


_CALLBACKS = [ffi.callback("void(const char *)", function) for function in (_write, _report)]
shared = ffi.new("tp_process *", [1, ffi.NULL, *_CALLBACKS])
_libraries: dict[Path, Any] = {}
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
            return min(int(setting), MOST_THREADS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MOST_THREADS)


def _after_fork() -> None:
    """The child of a process that has used OpenMP lacks its threads, and would wait for them forever."""
    global _is_forked
    if _libraries:
        _is_forked, shared.threads = True, 1


os.register_at_fork(after_in_child=_after_fork)


def load(path: Path) -> Any:
    """The library's entry point. It stays loaded, since OpenMP's idle threads may be inside its code."""
    shared.threads = thread_count()
    if path not in _libraries:
        _libraries[path] = ffi.dlopen(str(path), ffi.RTLD_NOW)
    return getattr(_libraries[path], JIT_ENTRY)
