"""An object kept in a process of its own, so that thread pools, heaps and crashes stay apart."""

import contextlib
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 600
CHECKOUT = Path(__file__).parents[1]
# Halide has no build for our Python, so it has an environment of its own. `.ci/install-halide` makes it.
HALIDE_HOME = CHECKOUT / ".venv" / "halide"


class WorkerError(Exception):
    """A worker raised, crashed or hung."""


def python_for(module: str) -> str:
    """The interpreter that can import the module."""
    if module != "halide":
        return sys.executable
    if not (python := HALIDE_HOME / "bin" / "python").exists():
        raise SystemExit("Halide is not installed; run: .ci/install-halide")
    return str(python)


def serve(descriptor: int) -> None:
    connection, served = Connection(descriptor), None
    create = connection.recv_bytes()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            served = served or pickle.loads(create)()
            connection.send((getattr(served, method)(*arguments), None))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


class Worker:
    """Starts its process at the first call, and again after a crash. That can import `module` or `name`."""

    def __init__(
        self,
        name: str,
        create: Callable[[], object],
        environment: dict[str, str],
        timeout: float = TIMEOUT_SECONDS,
        module: str = "",
    ) -> None:
        self.name, self._timeout, self._module = name, timeout, module or name
        self._create, self._environment = create, environment
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        python = python_for(self._module)
        near, far = socket.socketpair()
        with far:
            process = subprocess.Popen(
                [python, "-c", f"from samples.worker import serve; serve({far.fileno()})"],
                cwd=CHECKOUT,
                env=os.environ | self._environment,
                pass_fds=[far.fileno()],
            )
        connection = Connection(near.detach())
        connection.send(self._create)
        return process, connection

    def call(self, method: str, *arguments: object) -> Any:
        process, connection = self._running = self._running or self._start()
        try:
            connection.send((method, arguments))
            if not connection.poll(self._timeout):
                self.close()
                raise WorkerError(f"{self.name} gave no answer in {self._timeout} s")
            result, error = connection.recv()
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self.close()
            raise WorkerError(f"{self.name} died with exit code {process.returncode}") from None
        if error is not None:
            raise WorkerError(f"{self.name}: {error}")
        return result

    def close(self) -> None:
        if self._running is not None:
            process, connection = self._running
            process.kill()
            process.wait()
            connection.close()
            self._running = None
