"""A digest of all that decides a pipeline's code, taken without lowering it."""

import dataclasses
import enum
import hashlib
from collections.abc import Iterable
from functools import cache
from typing import Any

from ..ir.node import Node, Variable
from ..ir.types import DType
from .function import Function
from .parameter import BufferParameter, Parameter
from .schedule import FunctionSchedule

_ATOMS = (str, int, float, type(None), enum.Enum, DType)


@cache
def _significant_fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if field.compare)


class Fingerprint:
    """Walks everything that `roots` reach. Objects are told apart by the order in which they are met."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._numbers: dict[int, int] = {}
        self._queue: list[Any] = []
        self._words: list[Any] = []
        self._write(list(roots))
        for item in self._queue:
            self._describe(item)
        self.functions: list[Function] = [item for item in self._queue if isinstance(item, Function)]
        outputs = {output for function in self.functions for output in function.outputs}
        self.parameters: list[Parameter] = [
            item for item in self._queue if isinstance(item, Parameter) and item not in outputs
        ]
        self._write_names()
        self.digest = hashlib.sha256(repr(self._words).encode()).hexdigest()

    def _write(self, item: Any) -> None:
        if isinstance(item, _ATOMS):
            self._words.append(item)
        elif isinstance(item, (list, tuple, dict)):
            self._words.append((len(item),))
            for element in item.items() if isinstance(item, dict) else item:
                self._write(element)
        else:
            number = self._numbers.setdefault(id(item), len(self._queue))
            if number == len(self._queue):
                self._queue.append(item)
            self._words.append([number])

    def _describe(self, item: Any) -> None:
        if isinstance(item, Variable):
            self._write((item.type, item.lo, item.hi, item.source))
        elif isinstance(item, Node):
            self._words += (item.op, item.type)
            self._write(item.args)
            self._write(item.value)
        else:
            kind: type = type(item)
            self._words.append(kind.__name__)
            for name in _significant_fields(kind):
                self._write(getattr(item, name))

    def _write_names(self) -> None:
        """Names count only where traces show them, or where Vars that share one stand for each other."""
        first: dict[str, int] = {}
        for number, item in enumerate(self._queue):
            if isinstance(item, Variable):
                self._words.append(first.setdefault(item.name, number))
        if any(_is_traced(item) for item in self._queue):
            self._words += [item.name for item in (*self.functions, *self.parameters)]


def _is_traced(item: Any) -> bool:
    if isinstance(item, FunctionSchedule):
        return item.trace_loads or item.trace_stores or item.trace_realizations
    return isinstance(item, BufferParameter) and item.trace_loads
