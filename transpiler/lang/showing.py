"""The methods of a Func and a Pipeline that show what it is, and what becomes of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..target import Target
from .ahead_of_time import AheadOfTime, Arguments
from .autoscheduling import Autoscheduling
from .code import Code
lazy from ..notebook import timing
lazy from ..notebook.animation import Animation
lazy from ..notebook.explanation import Explanation
lazy from ..notebook.pipelines import pipeline_html
lazy from .params import Argument


class Showing(AheadOfTime, Autoscheduling):
    def infer_arguments(self) -> list[Argument]:
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        return pipeline_html(self)

    def _text(self, kind: str, target: Any, arguments: Arguments | None, name: str) -> str:
        module = self._lowered(self.infer_arguments() if arguments is None else arguments, name, [target])
        return module.contents({kind: "text"})["text"].decode(errors="replace")

    def c_source(
        self, target: Target | str | None = None, arguments: Arguments | None = None, name: str = ""
    ) -> Code:
        """What `compile_to_c` writes. `arguments` default to `infer_arguments()`."""
        return Code(self._text("c_source", target, arguments, name))

    def c_header(
        self, target: Target | str | None = None, arguments: Arguments | None = None, name: str = ""
    ) -> Code:
        """What `compile_to_header` writes."""
        return Code(self._text("c_header", target, arguments, name))

    def assembly(
        self, target: Target | str | None = None, arguments: Arguments | None = None, name: str = ""
    ) -> Code:
        """What `compile_to_assembly` writes."""
        return Code(self._text("assembly", target, arguments, name), "gas")

    def explain(self, target: Target | str | None = None, sizes: Sequence[int] | None = None) -> Explanation:
        """Each stage's region, storage, recomputation, lanes and instructions, and what stays scalar and why.

        It runs nothing. `sizes` default as in `auto_schedule`.
        """
        options = self._options(target, None, None, sizes, False)
        return Explanation(self._program(), options.target, options.sizes)

    def profile(
        self, sizes: Sequence[int], target: Target | str | None = None, seconds: float = 0.2
    ) -> timing.Profile:
        """Realizes it for about this long, and gives each Func's time and memory in the fastest call."""
        return timing.profile(self._frozen_program(), sizes, target, seconds)

    def animate(self, sizes: Sequence[int], seconds: float = 8) -> Animation:
        """Realizes a small region, and plays the order in which values are stored and loaded."""
        return Animation(self._frozen_program(), sizes, seconds)


def benchmark(candidates: Mapping[str, Any], sizes: Sequence[int], seconds: float = 0.2) -> timing.Timings:
    """Times Funcs or Pipelines side by side, for about this long each, and says whether they agree.

    A candidate may also be a Python function of no arguments that returns an array.
    """
    return timing.benchmark(candidates, sizes, seconds)
