"""Runs the passes, which recurse as deep as expressions nest, on a thread with room for that."""

import contextlib
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator

from . import errors

_STACK_BYTES = 512 << 20
_RECURSION_LIMIT = 400_000
_compiling = threading.Lock()
# A fork waits for the passes, so that the child starts with the interpreter's usual settings.
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    limit, collects, stack = sys.getrecursionlimit(), gc.isenabled(), threading.stack_size()
    try:
        sys.setrecursionlimit(_RECURSION_LIMIT)
        threading.stack_size(_STACK_BYTES)
        gc.disable()  # Nearly all that the passes make lives to their end.
        yield
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(stack)
        if collects:
            gc.enable()


def with_deep_stack[T](work: Callable[[], T]) -> T:
    outcome: list[T] = []
    failures: list[BaseException] = []
    caller, ended = errors.user_location(), threading.Event()

    def run() -> None:
        try:
            errors.acting_for.location = caller
            outcome.append(work())
        except BaseException as error:
            failures.append(error)
        finally:
            ended.set()

    thread = threading.Thread(target=run, daemon=True)
    with _compiling, _settings():
        try:
            thread.start()
            ended.wait()
        except BaseException:
            # Ctrl-C reaches only the main thread. SystemExit ends any other in silence.
            if thread.ident and not ended.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
                )
                thread.join()
            raise
    if failures:
        raise failures.pop()
    return outcome[0]
