"""Runs a copy of a pipeline, and hears what it prints about its Funcs."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from ..errors import HalideError
from ..lang.pipeline import Pipeline
from ..lang.serial import copied
from ..native import process
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from ..program.wrappers import Source
from ..target import Target

MARK = "#source"


class Watched:
    """Each of `sources` is renamed to the mark and its position, so no name can be taken for other text."""

    def __init__(self, program: Program) -> None:
        self.program = copied(program)
        reached = Fingerprint([self.program])
        self.sources: list[Source] = [
            *reached.functions,
            *(p for p in reached.parameters if isinstance(p, BufferParameter)),
        ]
        self.names = [source.name for source in self.sources]
        for number, source in enumerate(self.sources):
            source.name = f"{MARK}{number}"
        self._pipeline = Pipeline.of(self.program)

    @contextlib.contextmanager
    def true_names(self) -> Iterator[None]:
        """Puts them back in an error's message."""
        try:
            yield
        except HalideError as error:
            message, fix = (
                re.sub(rf"{MARK}(\d+)", lambda mark: self.names[int(mark[1])], text)
                for text in (error.message, error.fix)
            )
            raise HalideError(message, fix, error.location) from None

    def run(self, sizes: Sequence[int], target: Target | None) -> str:
        with self.true_names(), process.listening() as texts:
            self._pipeline.realize(sizes, target=target)
        return "".join(texts)
