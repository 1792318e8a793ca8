"""A schedule is applied by running the same Python that the user is given."""

import importlib

from ..lang.pipeline import Pipeline
from ..lang.serial import copied
from ..program.pipeline import Program


def run_script(source: str, program: Program, path: str = "<schedule>") -> None:
    names = {
        "__name__": "__schedule__",
        "hl": importlib.import_module("transpiler"),
        "pipeline": Pipeline.of(program),
    }
    exec(compile(source, path, "exec"), names)


def scheduled_copy(program: Program, source: str, path: str = "<schedule>") -> Program:
    result = copied(program)
    run_script(source, result, path)
    return result
