"""C's types, and the values that are not plain numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ir import build
from ..ir.node import Node
from ..ir.types import I64, DType
from .model import Memory, Symbol, Unliftable


@dataclass(frozen=True)
class CType:
    is_const: bool = field(default=False, kw_only=True)
    is_volatile: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Scalar(CType):
    dtype: DType


class Enum(Scalar):
    """Its size is the compiler's choice, so only its value can be had."""


@dataclass(frozen=True)
class Pointer(CType):
    to: CType


@dataclass(frozen=True)
class Array(CType):
    of: CType
    length: Node | None


@dataclass(frozen=True)
class Struct(CType):
    """The members are found late, since one may point to the struct itself."""

    members: Callable[[], dict[str, CType]]
    identity: object = field(compare=False)  # its tag, or else its declaration
    text: str = field(compare=False)  # C for it, if it has a name

    def is_same(self, other: CType | None) -> bool:
        return isinstance(other, Struct) and other.identity == self.identity


@dataclass(frozen=True)
class Other(CType):
    description: str


VOID = Other("void")


def innermost(ctype: CType) -> Scalar | Pointer:
    """The one type that an array or a struct is made of."""
    if isinstance(ctype, Array):
        return innermost(ctype.of)
    if isinstance(ctype, Struct):
        kinds = {innermost(member) for member in ctype.members().values()}
        if len(kinds) != 1:
            raise Unliftable("it uses an array of structs, or a whole one, whose members differ in type")
        return kinds.pop()
    if not isinstance(ctype, (Scalar, Pointer)):
        raise Unliftable(f"it uses {ctype.description if isinstance(ctype, Other) else ctype}")
    return ctype


def count_of(ctype: CType) -> Node:
    """How many of those it holds."""
    if isinstance(ctype, Array):
        if ctype.length is None:
            raise Unliftable("it needs the length of an array that has none")
        return build.mul(ctype.length, count_of(ctype.of))
    if isinstance(ctype, Struct):
        return build.const(I64, sum(count_of(member).lo for member in ctype.members().values()))
    return build.const(I64, 1)


def unit_of(ctype: CType) -> int:
    """The bytes of each. A pointer is never in memory that is lifted, so any size serves for it."""
    inner = None if isinstance(ctype, Other) and ctype.description == "void" else innermost(ctype)
    return 1 if inner is None else inner.dtype.bytes if isinstance(inner, Scalar) else 8


def size_of(ctype: CType) -> Node:
    return build.mul(count_of(ctype), build.const(I64, unit_of(ctype)))


@dataclass(eq=False)
class Name:
    """A C variable, or a member of one. If `is_outer` it is declared outside the loops, as `text`.

    One that `is_exposed` may be changed through a pointer. An array is in `memory`, or else in cells.
    """

    text: str
    ctype: CType
    is_outer: bool = True
    is_exposed: bool = False
    is_register: bool = False
    needs: tuple[str, ...] = ()
    constant: Node | None = None
    symbol: Symbol | None = None
    memory: Memory | None = None
    has_cells: bool = False
    members: dict[str, Name] = field(default_factory=dict)


class Address(NamedTuple):
    """`offset` is an int64 count of bytes."""

    base: Memory | Name
    offset: Node
    to: CType


class Unknown(NamedTuple):
    """What a variable holds where that cannot be lifted. It matters only if it is used."""

    reason: str


Value = Node | Address | Unknown | list[Node]  # the last for a struct
Cell = tuple[Name, int]
