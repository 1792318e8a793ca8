"""Runs candidate schedules in a process of their own, so that a crash or a hang costs only that one."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from ..lang.buffer import Buffer
from .estimates import Span


@dataclass
class Setup:
    """`table` and `buffers` are the program and its inputs in order. `spans` has each buffer argument's."""

    table: Any
    buffers: list[Buffer]
    spans: list[list[Span]]
    target: str
    name: str
    reference: str
    is_exact: bool
    command: Sequence[str]
    has_sizes: bool  # given by the user


class TrialError(Exception):
    """A candidate failed, gave another result, crashed or hung."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.fix = fix


class Trials:
    def __init__(self, setup: Setup, threads: int) -> None:
        self._setup, self._threads = setup, threads
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        near, far = Pipe()
        search = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "transpiler.autoschedule.worker", str(far.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[far.fileno()],
            env=os.environ | {"HL_NUM_THREADS": str(self._threads), "PYTHONPATH": search},
            start_new_session=True,  # So that Ctrl-C is ours, and its compilers end with it.
        )
        far.close()
        self._running = process, near
        near.send(self._setup)
        return process, near

    def costs(self, sources: Sequence[str], timeout: float) -> list[float]:
        """Of each schedule, measured in turns: seconds, instructions, or what the user's command prints."""
        try:
            _, connection = self._running or self._start()
            connection.send(list(sources))
            if not connection.poll(timeout):
                self.close()
                raise TrialError(f"It gave no result in {timeout:.0f} s.")
            answer = connection.recv()
        except EOFError, OSError:
            self.close()
            raise TrialError("It crashed.") from None
        if isinstance(answer, tuple):
            raise TrialError(*answer)
        return list(answer)

    def close(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            connection.close()
