"""A base class that makes `__buffer__` work before Python 3.12, where only a C type can export memory."""

from __future__ import annotations

import ctypes
import sys
from typing import TYPE_CHECKING, Any

_GET_BUFFER_SLOT, _IS_BASE_TYPE = 1, 1 << 10
_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("function", _GetBuffer))


class _Spec(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("basicsize", ctypes.c_int), ("itemsize", ctypes.c_int)),
        *(("flags", ctypes.c_uint), ("slots", ctypes.POINTER(_Slot))),
    )


def _exporter() -> Any:
    delegate = _GetBuffer(("PyObject_GetBuffer", ctypes.pythonapi))

    def get_buffer(exporter: Any, view: int, flags: int) -> int:
        try:
            return int(delegate(exporter.__buffer__(flags), view, flags))
        except BaseException:  # A callback cannot raise.
            return -1

    slots = (_Slot * 2)(_Slot(_GET_BUFFER_SLOT, _GetBuffer(get_buffer)))
    spec = _Spec(b"transpiler.Exporter", 0, 0, _IS_BASE_TYPE, slots)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_Spec))(("PyType_FromSpec", ctypes.pythonapi))
    result = make(spec)
    result._spec = spec
    return result


if TYPE_CHECKING or sys.version_info >= (3, 12):

    class Exporter:
        __slots__ = ()

else:
    Exporter = _exporter()
