"""Calls a C function of the file on arrays and numbers, through one entry that takes any of them.

The entry gets a list of buffers. The first is of int64: the function's number, how long to time it for, its
result, the time, and then its arguments. A pointer takes two: a buffer's position, and an offset in bytes.
A float is a double's bits.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import HalideError
from ..ir.types import I64, DType
from .model import Symbol, Unliftable
from .regions import Outline
from .scopes import scalar_type
from .types import Name, Pointer, Scalar

Words = np.ndarray[Any, np.dtype[np.int64]]
RESULT, TIME, _FIRST = 2, 3, 4
_ENTRY = """
#undef main
static double tp_real(long long bits) {{ union {{ long long i; double d; }} u; u.i = bits; return u.d; }}
static long long tp_bits(double real) {{ union {{ long long i; double d; }} u; u.d = real; return u.i; }}
void tp_call(void **tp_hosts) {{
    long long *tp_words = tp_hosts[0];
    switch (tp_words[0]) {{
{cases}
    }}
}}
"""


class Parameter(NamedTuple):
    """`dtype` is that of a number, or of what a pointer points to."""

    name: Name
    dtype: DType
    is_pointer: bool


def parameters_of(function: Outline) -> list[Parameter]:
    found = []
    for name in function.parameters:
        try:
            if isinstance(name.ctype, Pointer):
                dtype = (name.memory and name.memory.element) or scalar_type(name.ctype.to)
            elif isinstance(name.ctype, Scalar):
                dtype = name.ctype.dtype
            else:
                raise Unliftable("")
            if name.memory and name.memory.members:
                raise Unliftable("")
        except Unliftable:
            raise HalideError(
                f"{name.text} in {function.item.name} is neither a number nor an array of numbers."
            ) from None
        found.append(Parameter(name, dtype, isinstance(name.ctype, Pointer)))
    return found


def with_entry(text: str, functions: Sequence[Outline], macros: Sequence[str]) -> bytes:
    cases = []
    for number, function in enumerate(functions):
        arguments, at = [], _FIRST
        for _, dtype, is_pointer in parameters_of(function):
            word = f"tp_words[{at}]"
            arguments.append(
                f"(void *)((char *)tp_hosts[{word}] + tp_words[{at + 1}])"
                if is_pointer
                else f"tp_real({word})"
                if dtype.is_float
                else word
            )
            at += 1 + is_pointer
        call, name = f"tp_function({', '.join(arguments)})", function.item.name
        if isinstance(function.result, Scalar):
            call = f"tp_words[{RESULT}] = {'tp_bits' * function.result.dtype.is_float}({call})"
        cases.append(
            f"    case {number}: {{ __typeof__({name}) *volatile tp_function = {name}; {call}; break; }}"
        )
    hidden = "".join(f"#undef {name}\n" for name in macros if name in ("i", "d", "u", "bits", "real"))
    return f"#define main tp_users_main\n{text}\n{hidden}{_ENTRY.format(cases=chr(10).join(cases))}".encode(
        errors="surrogateescape"
    )


def words_for(number: int, parameters: Sequence[Parameter], values: Sequence[Any]) -> Words:
    """A pointer's value is a buffer's position and an offset."""
    words = [number, 0, 0, 0]
    for (_, dtype, is_pointer), value in zip(parameters, values, strict=True):
        words += (
            value
            if is_pointer
            else [int(np.float64(value).view(np.int64)) if dtype.is_float else I64.wrap(int(value))]
        )
    return np.array(words, np.int64)


def result_in(words: Words, function: Outline) -> Any:
    if not isinstance(function.result, Scalar):
        return None
    dtype = function.result.dtype
    return (
        float(words[RESULT : RESULT + 1].view(np.float64)[0])
        if dtype.is_float
        else dtype.wrap(int(words[RESULT]))
    )


def reaches(function: Outline, values: Mapping[Symbol, Any]) -> tuple[dict[Name, tuple[int, int]], bool]:
    """The first and last element of each array that the lifted loops touch, and whether all would run."""
    found: dict[Name, tuple[int, int]] = {}
    all_run = True
    for region in function.regions:
        taken = next((nest for nest in region.cases if nest.is_taken(values)), None)
        all_run &= taken is not None
        for nest in [taken] if taken else region.cases:
            for name in function.parameters:
                if name.memory in nest.reaches:
                    ends = [
                        *(nest.value(end, values) for end in nest.reaches[name.memory]),
                        *found.get(name, ()),
                    ]
                    found[name] = min(ends), max(ends)
    return found, all_run
