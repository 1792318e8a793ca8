"""`Pipeline`: one or more outputs that are computed together."""

from collections.abc import Sequence
from typing import Any

from ..errors import HalideError
from ..program import revision
from ..program.directives import require_invariant
from ..program.function import Requirement
from ..program.pipeline import Program
from ..target import Target
from .autoscheduling import apply_autoscheduler
from .compiling import Compiling
from .effects import spaced_message
from .expr import ExprLike, as_condition
from .func import Func
from .results import AutoschedulerParams, AutoSchedulerResults
from .spelling import as_list
from .stage import function_of


def requirement(condition: ExprLike, *explanation: Any) -> Requirement:
    node, (pieces, shown) = as_condition(condition, "add_requirement"), spaced_message(explanation)
    for part in (node, *shown):
        require_invariant(part, "A requirement of the pipeline")
    return Requirement(node, pieces, shown)


class Pipeline(Compiling):
    """`Pipeline(func)` or `Pipeline([func, ...])`."""

    def __init__(self, outputs: Func | Sequence[Func] = ()) -> None:
        funcs = as_list(outputs)
        self._own = Program([function_of(func, "Pipeline") for func in funcs])
        if len(set(self._own.outputs)) < len(funcs):
            raise HalideError("A Func is among the pipeline's outputs twice.", "list each once.")

    @staticmethod
    def of(program: Program) -> Pipeline:
        """The Pipeline for the compiler's own record of one."""
        result = Pipeline()
        result._own = program
        return result

    def _program(self) -> Program:
        if not self.defined():
            raise HalideError("This Pipeline has no outputs.", "make it from a Func or a list of them.")
        return self._own

    def defined(self) -> bool:
        """Whether it has any outputs."""
        return bool(self._own.outputs)

    def outputs(self) -> list[Func]:
        """The Funcs that it computes."""
        return list(map(Func.of, self._own.outputs))

    def apply_autoscheduler(
        self, target: Target, autoscheduler_params: AutoschedulerParams
    ) -> AutoSchedulerResults:
        """Halide's way to `auto_schedule`. Each of its autoschedulers' names leads there."""
        return apply_autoscheduler(self, target, autoscheduler_params)

    def add_requirement(self, condition: ExprLike, *explanation: Any) -> None:
        """A condition on the arguments that each call checks first."""
        self._own.requirements.append(requirement(condition, *explanation))
        revision.advance()

    def invalidate_cache(self) -> None:
        """Forgets the compiled code. There is no need: a change to the program is noticed."""
        self._runners = None

    def __repr__(self) -> str:
        return f"<transpiler.Pipeline [{', '.join(repr(f.name) for f in self._own.outputs)}]>"
