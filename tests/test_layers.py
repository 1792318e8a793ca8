"""Imports point one way. Only `lang` reaches up, lazily, for the methods that the layers above implement."""

import ast
from pathlib import Path

import pytest

import transpiler

PACKAGE = Path(transpiler.__file__).parent
LAYERS = [
    "errors files deep_stack stopwatch target target_features target_host",
    "ir",
    "ops analysis",
    "program",
    "lower",
    "simd gpu",
    "emit",
    "compiler",
    "native",
    "lang",
    "autoschedule imageio",
    "chunked derivatives generators lifting notebook",
    "__init__ cli",
    "__main__",
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
PARTS = sorted({path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")})


def imported_parts(path):
    package = ("transpiler", *path.relative_to(PACKAGE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom) and not (node.is_lazy and "lang" in package):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            start = [*package[: len(package) - level + 1] * bool(level), *[module] * bool(module)]
            for alias in node.names:
                top, part, *_ = [*".".join([*start, alias.name]).split("."), ""]
                if top == "transpiler":
                    yield part if part in PARTS else "__init__"


@pytest.mark.parametrize("part", PARTS)
def test_nothing_imports_from_above(part):
    assert part in RANK, "give it a place in LAYERS"
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    upward = [
        (path.name, other) for path in paths for other in imported_parts(path) if RANK[other] > RANK[part]
    ]
    assert upward == []


def test_imports_are_seen():
    assert {"compiler", "emit", "errors", "native"} <= set(imported_parts(PACKAGE / "native" / "jit.py"))
