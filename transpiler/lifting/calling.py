"""Calls a C function of the file on arrays and numbers, through one entry that takes any of them.

The entry gets a list of buffers. The first is of int64: the function's number, how long to time it for, its
result, the time, and then its arguments. A pointer takes two: a buffer's position, and an offset in bytes.
A float is a double's bits. A struct is given by its members, and a number there takes a second word for what
it holds afterwards. For an array of pointers, the offset is the distance between the rows of its buffer.
"""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycparser import c_ast, c_generator  # type: ignore[import-untyped]

from ..errors import HalideError
from ..ir.types import I64, DType
from .model import Symbol, Unliftable
from .regions import Outline
from .scopes import scalar_type
from .types import Array, Name, Pointer, Scalar, Struct, count_of

Words = np.ndarray[Any, np.dtype[np.int64]]
RESULT, TIME, _FIRST = 2, 3, 4
ROWS, _MOST_POINTERS = 16, 2048  # The pointers of an array take the rows in turn.
_ENTRY = """
#undef main
static double tp_real(long long bits) {{ union {{ long long i; double d; }} u; u.i = bits; return u.d; }}
static long long tp_bits(double real) {{ union {{ long long i; double d; }} u; u.d = real; return u.i; }}
static void tp_copy(const volatile void *tp_to, const volatile void *tp_from, unsigned long tp_size) {{
    while (tp_size--) ((volatile char *)tp_to)[tp_size] = ((const volatile char *)tp_from)[tp_size];
}}
#define TP_SET(place, value) \\
    do {{ __typeof__(place) tp_new = value; tp_copy(&place, &tp_new, sizeof tp_new); }} while (0)
#define TP_ALIGNED __attribute__((aligned(128)))
void tp_call(void **tp_hosts) {{
    long long *tp_words = tp_hosts[0];
    switch (tp_words[0]) {{
{cases}
    }}
}}
"""


class Parameter(NamedTuple):
    """`dtype` is that of a number, or of what a pointer points to. `place` is C for a struct's member."""

    name: Name
    dtype: DType
    is_pointer: bool
    place: str = ""
    has_rows: bool = False

    @property
    def length(self) -> int:
        """That of an array in a struct, or 0."""
        return (
            int(count_of(self.name.ctype).lo)
            if isinstance(self.name.ctype, Array) and not self.has_rows
            else 0
        )


def _is_record(name: Name) -> bool:
    """Whether it points to one struct, and not to an array of them."""
    if not (isinstance(name.ctype, Pointer) and isinstance(name.ctype.to, Struct)):
        return False
    try:
        scalar_type(name.ctype.to)
    except Unliftable:
        return True
    return bool(name.memory and name.memory.members and not name.memory.element)


def _parts(name: Name, place: str, depth: int = 0) -> Iterator[Parameter | str]:
    """What makes up an argument, after the place of each pointer that needs a struct to point to."""
    ctype, memory = name.ctype, name.memory
    inner = ctype.to if isinstance(ctype, Pointer) else ctype.of if isinstance(ctype, Array) else None
    if isinstance(ctype, Struct) or _is_record(name):
        whole, known = (inner, memory.members if memory else {}) if inner else (ctype, name.members)
        assert isinstance(whole, Struct)
        yield from [place] * bool(inner)
        for field, own in whole.members().items() if depth < 3 else ():
            step = f"{'->' if inner else '.'}{field}"
            try:
                yield from (
                    [*_parts(known.get(field) or Name(name.text + step, own), place + step, depth + 1)]
                    if field
                    else ()
                )
            except Unliftable:
                continue  # The loops do not use it, so it is left 0.
    elif isinstance(inner, Pointer):
        used = [row.memory.element for row in (memory.members.values() if memory else ()) if row.memory]
        yield Parameter(name, next(filter(None, used), None) or scalar_type(inner.to), True, place, True)
    elif inner:
        if memory and memory.members:
            raise Unliftable("")
        count_of(ctype)  # It must have a length.
        yield Parameter(name, (memory and memory.element) or scalar_type(inner), True, place * bool(depth))
    else:
        yield Parameter(name, scalar_type(ctype), False, place * bool(depth))


def _arguments(function: Outline) -> Iterator[list[Parameter | str]]:
    for number, name in enumerate(function.parameters):
        try:
            yield [*_parts(name, f"tp_{number}")]
        except Unliftable:
            raise HalideError(f"No value can be made up for {name.text} in {function.item.name}.") from None


def parameters_of(function: Outline) -> list[Parameter]:
    return [part for parts in _arguments(function) for part in parts if isinstance(part, Parameter)]


def _declaration(node: Any, text: str) -> str:
    """A parameter's, as that of a variable that may be assigned."""
    declarator = copy.deepcopy(node.type)
    if isinstance(declarator, c_ast.ArrayDecl):
        declarator = c_ast.PtrDecl([], declarator.type)
    declarator.quals, inner = [], declarator
    while not isinstance(inner, c_ast.TypeDecl):
        inner = inner.type
    inner.declname = text
    return (
        f"static {c_generator.CGenerator().visit(c_ast.Decl(text, [], [], [], [], declarator, None, None))};"
    )


def _case(function: Outline) -> str:
    arguments, before, after, at = list[str](), list[str](), list[str](), _FIRST
    for number, parts in enumerate(_arguments(function)):
        argument = f"tp_{number}"
        if not parts or isinstance(parts[0], str) or parts[0].place:
            before.append(_declaration(function.declarations[number], argument))
        for part in parts:
            place = part if isinstance(part, str) else part.place
            if isinstance(part, str) or (part.has_rows and isinstance(part.name.ctype, Pointer)):
                size = f"sizeof *{place} * {1 if isinstance(part, str) else _MOST_POINTERS}"
                before.append(
                    f"{{ static char tp_room[{size}] TP_ALIGNED; TP_SET({place}, (void *)tp_room); }}"
                )
            if isinstance(part, str):
                continue
            word, second = f"tp_words[{at}]", f"tp_words[{at + 1}]"
            value = f"tp_real({word})" if part.dtype.is_float else word
            value = f"(void *)((char *)tp_hosts[{word}] + {second})" if part.is_pointer else value
            at += 1 + bool(part.is_pointer or place)
            if not place:
                argument = value
            elif part.has_rows:
                count = count_of(part.name.ctype).lo if isinstance(part.name.ctype, Array) else _MOST_POINTERS
                row = f"(void *)((char *)tp_hosts[{word}] + {second} * (tp_i % {ROWS} + 1))"
                before.append(f"for (int tp_i = 0; tp_i < {count}; tp_i++) TP_SET({place}[tp_i], {row});")
            elif part.length:
                before.append(f"tp_copy({place}, {value}, sizeof {place});")
                after.append(f"tp_copy({value}, {place}, sizeof {place});")
            else:
                before.append(f"TP_SET({place}, {value});")
                after += [f"{second} = {'tp_bits' * part.dtype.is_float}({place});"] * (not part.is_pointer)
        arguments.append(argument)
    call = f"tp_function({', '.join(arguments)})"
    name = "tp_users_main" if function.item.name == "main" else function.item.name
    if isinstance(function.result, Scalar):
        call = f"tp_words[{RESULT}] = {'tp_bits' * function.result.dtype.is_float}({call})"
    return " ".join((f"__typeof__({name}) *volatile tp_function = {name};", *before, f"{call};", *after))


def with_entry(text: str, functions: Sequence[Outline], macros: Sequence[str]) -> bytes:
    cases = [
        f"    case {number}: {{ {_case(function)} break; }}" for number, function in enumerate(functions)
    ]
    hidden = "".join(f"#undef {name}\n" for name in macros if name in ("i", "d", "u", "bits", "real"))
    hidden += "".join(f"#undef {name}\n" for name in re.findall(r"#define (\w+) tp_library_", text))
    return f"#define main tp_users_main\n{text}\n{hidden}{_ENTRY.format(cases=chr(10).join(cases))}".encode(
        errors="surrogateescape"
    )


def words_for(number: int, parameters: Sequence[Parameter], values: Sequence[Any]) -> Words:
    """A pointer's value is a buffer's position and an offset."""
    words = [number, 0, 0, 0]
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.is_pointer:
            words += value
        else:
            words.append(
                int(np.float64(value).view(np.int64)) if parameter.dtype.is_float else I64.wrap(int(value))
            )
            words += [0] * bool(parameter.place)
    return np.array(words, np.int64)


def members_in(words: Words, parameters: Sequence[Parameter]) -> Iterator[tuple[str, Any]]:
    """The numbers in structs after the call, each as an array of one."""
    at = _FIRST
    for parameter in parameters:
        at += 1 + bool(parameter.is_pointer or parameter.place)
        if parameter.place and not parameter.is_pointer:
            yield (
                parameter.name.text,
                words[at - 1 : at].view(np.float64 if parameter.dtype.is_float else np.int64),
            )


def result_in(words: Words, function: Outline) -> Any:
    if not isinstance(function.result, Scalar):
        return None
    dtype = function.result.dtype
    return (
        float(words[RESULT : RESULT + 1].view(np.float64)[0])
        if dtype.is_float
        else dtype.wrap(int(words[RESULT]))
    )


def reaches(
    function: Outline, names: Sequence[Name], values: Mapping[Symbol, Any]
) -> tuple[dict[Name, tuple[int, int]], bool]:
    """The first and last element of each array that the lifted loops touch, and whether all would run."""
    found: dict[Name, tuple[int, int]] = {}
    all_run = True
    for region in function.regions:
        taken = next((nest for nest in region.cases if nest.is_taken(values)), None)
        all_run &= taken is not None
        for nest in [taken] if taken else region.cases:
            for name in names:
                rows = name.memory.members.values() if name.memory else ()
                for memory in (name.memory, *(row.memory for row in rows)):
                    if memory in nest.reaches:
                        ends = [
                            *(nest.value(end, values) for end in nest.reaches[memory]),
                            *found.get(name, ()),
                        ]
                        found[name] = min(ends), max(ends)
    return found, all_run
