"""The expression node. Nodes are interned, so equal expressions are one object and share their analyses."""

import gc
import os
import threading
import weakref
import zlib
from functools import cache
from typing import Any

from . import op
from .ranges import value_range
from .types import DType, Number
lazy from .printer import expression_text

_NOTHING: frozenset[Variable] = frozenset()
_SIZE_CAP = 1 << 20


class Node:
    """An operation on operands.

    `lo` and `hi` bound every value that it can take; a float may be NaN only if one of them is infinite.
    `key` orders nodes the same way in every process. `size` counts the expression as a tree.
    `hint` is what to call it in C, should it need a name. A `sticky` node is not simplified, since it
    mentions a variable whose mere presence has meaning: `f[x] += r * 0 + 1` counts the points of `r`.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "depth",
        "free",
        "hi",
        "hint",
        "key",
        "lo",
        "op",
        "size",
        "sticky",
        "type",
        "value",
    )

    op: str
    type: DType
    args: tuple[Node, ...]
    value: Any
    free: frozenset[Variable]
    lo: Number
    hi: Number
    key: int
    size: int
    depth: int
    hint: str
    sticky: bool

    @property
    def is_const(self) -> bool:
        return self.op == op.CONST

    def equals(self, number: Number) -> bool:
        return self.op == op.CONST and self.value == number

    def fits(self, dtype: DType) -> bool:
        return dtype.lo <= self.lo and self.hi <= dtype.hi

    def called(self, hint: str) -> Node:
        """Suggests a name. Constants are shared among pipelines, so they take none."""
        if self.free and not self.hint:
            self.hint = hint
        return self

    def __repr__(self) -> str:
        return expression_text(self)


class Variable(Node):
    """A named value. Variables are never interned: two with one name stay distinct.

    `owner` qualifies the name if it clashes, and `source` is whatever declared it.
    """

    __slots__ = ("name", "owner", "source")

    def __init__(
        self,
        name: str,
        dtype: DType,
        bounds: tuple[Number, Number] | None = None,
        owner: str = "",
        source: Any = None,
    ) -> None:
        self.op, self.type, self.args, self.value = op.VAR, dtype, (), None
        self.name, self.owner, self.source = name, owner, source
        self.lo, self.hi = bounds or (dtype.lo, dtype.hi)
        self.free = frozenset((self,))
        self.key = zlib.crc32(f"{owner} {name}".encode(errors="replace"))
        self.size = self.depth = 1
        self.hint, self.sticky = name, False


_table: dict[tuple[Any, ...], Node] = {}
_SWEEP_FLOOR = 200_000
_SWEEP_BYTES = 128 << 20
_sweep_at, _reachable_bytes = _SWEEP_FLOOR, 0
_sweeping = threading.Lock()


def _interned(identity: tuple[Any, ...], node: Node) -> Node:
    """Another thread may have made the same node meanwhile, or be sweeping."""
    if _sweeping.locked():
        with _sweeping:
            pass
    return _table.setdefault(identity, node)


@cache
def _op_key(name: str) -> int:
    return zlib.crc32(name.encode())


def constant(dtype: DType, value: Number) -> Node:
    """The node for a value that `dtype` holds exactly."""
    # Floats go by their text: 0.0 == -0.0, and NaN equals nothing.
    identity = (dtype, float(value).hex() if dtype.is_float else value)
    node = _table.get(identity)
    if node is None:
        node = Node()
        node.op, node.type, node.args, node.value, node.free = op.CONST, dtype, (), value, _NOTHING
        node.lo, node.hi = (value, value) if value == value else (dtype.lo, dtype.hi)
        node.key = hash((dtype.key, node.lo))
        node.size = node.depth = 1
        node.hint, node.sticky = "", False
        node = _interned(identity, node)
    return node


def make(name: str, dtype: DType, args: tuple[Node, ...], value: Any = None) -> Node:
    """The node for an operation, exactly as given, or a constant if it can have only one integer value."""
    identity = (name, dtype, args, value)
    node = _table.get(identity)
    if node is not None:
        return node
    lo, hi = value_range(name, dtype, args, value)
    sticky = False
    for arg in args:
        sticky |= arg.sticky
    if lo == hi and not dtype.is_float and not sticky:
        return constant(dtype, lo)
    node = Node()
    node.op, node.type, node.args, node.value, node.lo, node.hi = name, dtype, args, value, lo, hi
    free, size, depth = _NOTHING, 1, 0
    key = hash((_op_key(name), dtype.key, value if name == op.LINEAR else 0))
    for arg in args:
        if not arg.free <= free:
            free = arg.free if free <= arg.free else free | arg.free
        size += arg.size
        if arg.depth > depth:
            depth = arg.depth
        key = hash((key, arg.key))
    node.free, node.size, node.depth, node.key = free, min(size, _SIZE_CAP), depth + 1, key
    node.hint, node.sticky = "", sticky
    return _interned(identity, node)


def sweep(new_bytes: int = 0) -> None:
    """Forgets the nodes that nothing else holds, once there are many or they may keep large arrays alive.

    `new_bytes` is the size of an array that nodes have just come to reach.
    """
    global _sweep_at, _reachable_bytes
    _reachable_bytes += new_bytes
    if len(_table) < _sweep_at and _reachable_bytes < _SWEEP_BYTES:
        return
    with _sweeping:
        survivors = [weakref.ref(node) for node in list(_table.values())]
        _table.clear()
        try:
            gc.collect()
        finally:
            _table.update((_identity(node), node) for reference in survivors if (node := reference()))
        _sweep_at, _reachable_bytes = max(_SWEEP_FLOOR, 2 * len(_table)), 0


def _identity(node: Node) -> tuple[Any, ...]:
    if node.is_const:
        return node.type, float(node.value).hex() if node.type.is_float else node.value
    return node.op, node.type, node.args, node.value


os.register_at_fork(
    before=_sweeping.acquire, after_in_parent=_sweeping.release, after_in_child=_sweeping.release
)
