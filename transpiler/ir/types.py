"""The types of IR values. Each exists once, so they compare by identity."""

import math
import zlib
from functools import cache

Number = int | float


class DType:
    """`kind` is int, uint, bool, float, bfloat, handle, index, or a C type that only the back end uses."""

    __slots__ = (
        "bits",
        "bytes",
        "hi",
        "is_float",
        "is_integer",
        "is_register",
        "key",
        "kind",
        "lo",
        "name",
        "signed",
    )

    def __init__(self, kind: str, bits: int, name: str) -> None:
        self.kind = kind
        self.bits = bits
        self.bytes = (bits + 7) // 8
        self.name = name
        self.key = zlib.crc32(name.encode())
        self.is_float = kind in ("float", "bfloat")
        self.is_integer = kind in ("int", "uint")
        self.is_register = False
        self.signed = kind in ("int", "index")
        self.lo: Number = -math.inf
        self.hi: Number = math.inf
        if kind == "int":
            self.lo, self.hi = -((1 << bits) // 2), (1 << bits) // 2 - 1
        elif kind in ("uint", "bool", "handle"):
            self.lo, self.hi = 0, (1 << bits) - 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return (opaque, (self.name,)) if self.kind == "opaque" else (dtype, (self.kind, self.bits))

    def holds(self, lo: Number, hi: Number) -> bool:
        return self.lo <= lo and hi <= self.hi

    def wrap(self, value: int) -> int:
        """`value` modulo 2**bits, as this type reads those bits."""
        if self.lo <= value <= self.hi:
            return value
        lo = int(self.lo)
        return (value - lo) % (1 << self.bits) + lo

    def with_bits(self, bits: int) -> DType:
        return dtype(self.kind, bits)

    @property
    def wider(self) -> DType:
        return dtype(self.kind, self.bits * 2)

    @property
    def unsigned(self) -> DType:
        return dtype("uint", self.bits)

    @property
    def as_signed(self) -> DType:
        return dtype("int", self.bits)


@cache
def dtype(kind: str, bits: int) -> DType:
    if kind == "uint" and bits == 1:
        return dtype("bool", 1)
    return DType(kind, bits, kind if kind in ("bool", "index", "handle") else f"{kind}{bits}")


@cache
def opaque(c_type: str, bits: int = 64) -> DType:
    """A type, such as a pointer, that is known only by its C spelling."""
    return DType("opaque", bits, c_type)


@cache
def register_type(c_type: str, bits: int) -> DType:
    result = DType("opaque", bits, c_type)
    result.is_register = True
    return result


BOOL = dtype("bool", 1)
I8, I16, I32, I64 = (dtype("int", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (dtype("uint", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (dtype("float", bits) for bits in (16, 32, 64))
BF16 = dtype("bfloat", 16)
HANDLE = dtype("handle", 64)
# Coordinates, bounds and addresses: exact integers, so algebra on them needs no proof against wrapping.
INDEX = dtype("index", 64)
POINTER = opaque("void *")
TEXT = opaque("const char *")
DESCRIPTOR = opaque("halide_buffer_t *")

VALUE_TYPES = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64)


def stored_as(value: DType) -> DType:
    """The type that holds the value in memory."""
    return U8 if value is BOOL else U16 if value in (F16, BF16) else value


def c_name(value: DType) -> str:
    special = {BOOL: "bool", F32: "float", F64: "double", INDEX: "int64_t", HANDLE: "void *"}
    return value.name if value.kind == "opaque" else special.get(value) or f"{stored_as(value).name}_t"


def pointer_to(element: DType, read_only: bool = False) -> DType:
    return opaque(f"{'const ' * read_only}{c_name(element)} *")


def type_code(value: DType) -> int:
    """The value of `halide_type_code_t`."""
    return ("int", "uint", "float", "handle", "bfloat").index("uint" if value is BOOL else value.kind)


def narrowest_integer(lo: Number, hi: Number) -> DType | None:
    """The smallest integer type that holds [lo, hi], unsigned where it can be."""
    return next((t for t in (U8, I8, U16, I16, U32, I32, U64, I64) if t.holds(lo, hi)), None)
