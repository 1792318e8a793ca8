"""Scalar types, named as their cast functions are: "u8", "i32", "f64", and "bool"."""

import numpy as np

UNSIGNED = ("u8", "u16", "u32", "u64")
SIGNED = ("i8", "i16", "i32", "i64")
INTEGERS = UNSIGNED + SIGNED
FLOATS = ("f32", "f64")
ALL = ("bool", *INTEGERS, *FLOATS)
# Overflow in these gives an unspecified value; the other integers wrap.
NO_OVERFLOW = ("i32", "i64")


def bits(t):
    return 1 if t == "bool" else int(t[1:])


def dtype(t):
    return np.dtype(bool if t == "bool" else f"{t[0]}{bits(t) // 8}")


def limits(t):
    if t in FLOATS:
        return -np.inf, np.inf
    if t in SIGNED:
        return -(1 << bits(t) - 1), (1 << bits(t) - 1) - 1
    return 0, (1 << bits(t)) - 1


def signed(t):
    return f"i{bits(t)}"


def unsigned(t):
    return f"u{bits(t)}"


def narrower(t):
    return f"{t[0]}{bits(t) // 2}"


def spelling(t):
    """The source text of the type itself."""
    if t == "bool":
        return "hl.Bool()"
    code = {"u": "UInt", "i": "Int", "f": "Float"}[t[0]]
    return f"hl.{code}({bits(t)})"
