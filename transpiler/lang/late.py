"""The layers above this one write and run programs in the language. It reaches them by name, on first use."""

from __future__ import annotations

import importlib
from typing import Any


def late(name: str) -> Any:
    return importlib.import_module(f"transpiler.{name}")
