"""`Type` and its constructors."""

import enum
from functools import cache
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir import build
from ..ir.types import BF16, BOOL, HANDLE, VALUE_TYPES, DType, dtype
lazy from .expr import Expr, wrap


class TypeCode(enum.IntEnum):
    """The kind of a `Type`, numbered as in `halide_type_t`."""

    Int = 0
    UInt = 1
    Float = 2
    Handle = 3
    BFloat = 4


class Type:
    """The type of a value: a kind, a width in bits and a number of lanes."""

    __slots__ = ("_lanes", "dtype")

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int = 1) -> None:
        self.dtype: DType = dtype(TypeCode(code).name.lower(), bits)
        self._lanes = lanes

    def code(self) -> TypeCode:
        """Its kind."""
        kind = "uint" if self.dtype is BOOL else self.dtype.kind
        return next(code for code in TypeCode if code.name.lower() == kind)

    def bits(self) -> int:
        """The width of one lane, which is 1 for a bool."""
        return self.dtype.bits

    def bytes(self) -> int:
        """The bytes that one lane takes in memory."""
        return self.dtype.bytes

    def lanes(self) -> int:
        """The number of lanes."""
        return self._lanes

    def with_code(self, code: TypeCode) -> Type:
        """The same type with another kind."""
        return Type(code, self.bits(), self._lanes)

    def with_bits(self, bits: int) -> Type:
        """The same type with another width."""
        return Type(self.code(), bits, self._lanes)

    def with_lanes(self, lanes: int) -> Type:
        """The same type with another number of lanes."""
        return Type(self.code(), self.bits(), lanes)

    def element_of(self) -> Type:
        """The type of one lane."""
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        """Whether it is bool."""
        return self.dtype is BOOL

    def is_int(self) -> bool:
        """Whether it is a signed integer."""
        return self.dtype.kind == "int"

    def is_uint(self) -> bool:
        """Whether it is an unsigned integer or bool."""
        return self.code() is TypeCode.UInt

    def is_float(self) -> bool:
        """Whether it is a floating-point type of any width."""
        return self.dtype.is_float

    def is_bfloat(self) -> bool:
        """Whether it is bfloat16."""
        return self.dtype.kind == "bfloat"

    def is_handle(self) -> bool:
        """Whether it is a pointer."""
        return self.dtype.kind == "handle"

    def is_scalar(self) -> bool:
        """Whether it has one lane."""
        return self._lanes == 1

    def is_vector(self) -> bool:
        """Whether it has several lanes."""
        return self._lanes != 1

    def same_handle_type(self, other: Type) -> bool:
        """Whether both are pointers, or neither is."""
        return self.is_handle() == other.is_handle()

    def can_represent(self, other: Type | int | float) -> bool:
        """Whether this type holds the number, or every value of the other type, exactly."""
        if not isinstance(other, Type):
            return build.represents(self.dtype, other)
        mine, theirs = self.dtype, other.dtype
        if self._lanes != other._lanes:
            return False
        if not mine.is_float:
            return mine.holds(theirs.lo, theirs.hi)
        if theirs.is_float:
            return mine is theirs or mine.bits > theirs.bits
        return build.represents(mine, theirs.hi)

    def is_max(self, value: int) -> bool:
        """Whether this is its largest value."""
        return value == self.dtype.hi

    def is_min(self, value: int) -> bool:
        """Whether this is its least value."""
        return value == self.dtype.lo

    def max(self) -> Expr:
        """The largest value; infinity for a float."""
        return self._constant(self.dtype.hi)

    def min(self) -> Expr:
        """The smallest value; minus infinity for a float."""
        return self._constant(self.dtype.lo)

    def _constant(self, value: float) -> Expr:
        return wrap(build.const(value_type(self), value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self.dtype is other.dtype and self._lanes == other._lanes

    def __hash__(self) -> int:
        return hash((self.dtype, self._lanes))

    def __str__(self) -> str:
        return self.dtype.name + (f"x{self._lanes}" if self._lanes != 1 else "")

    def __repr__(self) -> str:
        return f"<transpiler.Type {self}>"


def Int(bits: int, lanes: int = 1) -> Type:
    """A signed integer type."""
    return Type(TypeCode.Int, bits, lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    """An unsigned integer type."""
    return Type(TypeCode.UInt, bits, lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    """An IEEE 754 type."""
    return Type(TypeCode.Float, bits, lanes)


def BFloat(bits: int, lanes: int = 1) -> Type:
    """The upper half of a float32."""
    return Type(TypeCode.BFloat, bits, lanes)


def Bool(lanes: int = 1) -> Type:
    """The type of conditions."""
    return UInt(1, lanes)


def Handle(lanes: int = 1) -> Type:
    """An opaque pointer."""
    return Type(TypeCode.Handle, 64, lanes)


@cache
def public_type(internal: DType) -> Type:
    result = Type()
    result.dtype = internal
    return result


def value_type(given: object) -> DType:
    """The IR type for a user's `Type`, which must be one that values can have."""
    if not isinstance(given, Type):
        raise HalideError(
            f"Expected a Type, not {given!r}.", "write it as hl.UInt(8), hl.Float(32) and so on."
        )
    if given.is_vector() or (given.dtype not in VALUE_TYPES and given.dtype is not HANDLE):
        raise HalideError(
            f"Values cannot have type {given}.",
            "use bool, an 8- to 64-bit integer or a 16- to 64-bit float; vectors come from vectorize().",
        )
    return given.dtype


@cache
def numpy_dtype(internal: DType) -> np.dtype[Any]:
    """How NumPy stores the type. It has no bfloat16, so those are held as their bits."""
    return np.dtype({BF16: "uint16", HANDLE: "uint64"}.get(internal, internal.name))


FROM_NUMPY: dict[np.dtype[Any], DType] = {numpy_dtype(t): t for t in VALUE_TYPES if t is not BF16}
