"""What all the tests share."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest

CHECKOUT = Path(__file__).parents[1]


def pytest_configure(config):
    """One fresh cache for the run. xdist's workers inherit it, so each precompiled header is built once."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs would ignore it.
    if not hasattr(config, "workerinput"):
        folder = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="transpiler-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python():
    """Runs a program in a new process, with `np` and `hl` imported, and returns what it printed."""

    def run(program, status=0, **environment):
        done = subprocess.run(
            [sys.executable, "-c", f"import numpy as np, transpiler as hl\n{textwrap.dedent(program)}"],
            cwd=CHECKOUT,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        return done.stdout.strip()

    return run
