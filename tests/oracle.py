"""Halide runs in another Python. `with_halide(function, *args)` gives `function(halide, *args)` from there.

The function stands at the top of its module. Its arguments and its result are pickled.
"""

import atexit
import functools
import importlib
import importlib.machinery
import os
import sys
import tempfile
from unittest.mock import MagicMock

from samples.worker import HALIDE_HOME, Worker


class _Absent:
    """Test modules import transpiler, which that Python cannot. They get an inert stand-in."""

    def find_spec(self, name, path, target=None):
        is_ours = name.partition(".")[0] == "transpiler"
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec):
        return MagicMock()

    def exec_module(self, module):
        pass


class _Caller:
    def __init__(self):
        sys.meta_path.insert(0, _Absent())
        self._halide = importlib.import_module("halide")

    def run(self, module, name, args):
        return getattr(importlib.import_module(module), name)(self._halide, *args)


class Oracle(Worker):
    def __init__(self, timeout=300):
        super().__init__("halide", _Caller, {}, timeout)

    def __call__(self, function, *args):
        return self.call("run", function.__module__, function.__name__, args)


@functools.cache
def _shared():
    atexit.register((oracle := Oracle()).close)
    return oracle


def with_halide(function, *args):
    return _shared()(function, *args)


def halide_headers():
    return next(HALIDE_HOME.glob("lib/*/site-packages/halide/include"))


def standard_error(action):
    """What C++ code writes there during the action."""
    with tempfile.TemporaryFile("w+") as file:
        before = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            action()
        finally:
            os.dup2(before, 2)
            os.close(before)
        file.seek(0)
        return file.read()
