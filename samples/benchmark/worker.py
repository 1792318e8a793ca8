"""An object kept in a process of its own, so that thread pools, heaps and crashes stay apart."""

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

TIMEOUT_SECONDS = 600


class WorkerError(Exception):
    """A worker raised, crashed or hung."""


def _serve(connection: Connection, create: Callable[[], object], environment: dict[str, str]) -> None:
    os.environ.update(environment)
    served = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            served = served or create()
            connection.send((getattr(served, method)(*arguments), None))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


class Worker:
    """Starts its process at the first call, and again after a crash."""

    def __init__(
        self,
        name: str,
        create: Callable[[], object],
        environment: dict[str, str],
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.name, self._timeout = name, timeout
        self._setup = create, environment
        self._running: tuple[BaseProcess, Connection] | None = None

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        near, far = context.Pipe()
        process = context.Process(target=_serve, args=(far, *self._setup), daemon=True)
        process.start()
        far.close()
        return process, near

    def call(self, method: str, *arguments: object) -> Any:
        process, connection = self._running = self._running or self._start()
        try:
            connection.send((method, arguments))
            if not connection.poll(self._timeout):
                self.close()
                raise WorkerError(f"{self.name} gave no answer in {self._timeout} s")
            result, error = connection.recv()
        except (EOFError, OSError):
            process.join(1)
            self.close()
            raise WorkerError(f"{self.name} died with exit code {process.exitcode}") from None
        if error is not None:
            raise WorkerError(f"{self.name}: {error}")
        return result

    def close(self) -> None:
        if self._running is not None:
            process, connection = self._running
            process.kill()
            process.join()
            connection.close()
            self._running = None
