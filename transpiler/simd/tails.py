"""A vector body that does only its first few lanes, for an instruction set with predicated stores."""

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Evaluate, For, Store, VectorStore, base_pointer, expressions_in, rewrite, walk
from ..ir.traverse import Rewriter, find
from ..ir.types import POINTER

# An array and the part of an offset that is not a constant.
_Row = tuple[Node, Node]


def _stride(offset: Node, x: Variable) -> int:
    parts = index.separate(offset, x)
    return parts[0] if parts else 0


def _place(pointer: Node, offset: Node, size: int) -> tuple[_Row, int, int]:
    """Its row, and where in that an access of `size` bytes starts and ends."""
    base, start = index.split_offset(offset)
    return (pointer, base), start, start + size // base_pointer(pointer).source.element.bytes


def _is_predicable(body: Body, x: Variable) -> bool:
    """The other lanes hold anything, so no address may depend on them."""
    nodes = find(expressions_in(body), op.LOAD, op.VECTOR_LOAD)
    loads = [node for node in nodes if x in node.free]
    stores = [stmt for stmt in walk(body) if isinstance(stmt, Store)]
    return (
        not find(
            [end for stmt in walk(body) if isinstance(stmt, For) for end in stmt.expressions()], op.INTRINSIC
        )
        and all(load.type.is_register and _stride(load.args[1], x) > 0 for load in loads)
        and all(isinstance(store, VectorStore) and _stride(store.offset, x) > 0 for store in stores)
        and all(base_pointer(each).source for each in (*loads, *(store.pointer for store in stores)))
    )


def first_lanes(body: Body, x: Variable, lanes: int, count: Node) -> Body | None:
    """`body` does `lanes` values of `x`, and the result does `count` of them."""
    if not _is_predicable(body, x):
        return None
    missing = index.combine(((count, -1),), lanes)

    def size_left(pointer: Node, offset: Node, end: int) -> Node:
        elements = index.combine(((missing, -_stride(offset, x)),), end - index.split_offset(offset)[1])
        return index.scaled(elements, base_pointer(pointer).source.element.bytes)

    # What any load of a row needs, all of them may read.
    loads = [load for load in find(expressions_in(body), op.VECTOR_LOAD) if x in load.free]
    ends: dict[_Row, int] = {}
    for row, _, end in (_place(load.args[0], load.args[1], load.value.bytes) for load in loads):
        ends[row] = max(end, ends.get(row, end))
    partial: dict[Node, Node] = {}
    for load in loads:
        pointer, offset = load.args
        size = size_left(pointer, offset, ends[_place(pointer, offset, 0)[0]])
        partial[load] = build.intrinsic(
            "tp_load_part({}, {})", load.type, build.address(pointer, offset), size
        )

    def with_stores(inner: Body) -> Body:
        """The stores that fill a range come in order, so the first of them says where that ends."""
        result: Body = []
        open_ends: dict[_Row, tuple[int, int]] = {}
        for stmt in inner:
            if isinstance(stmt, VectorStore):
                row, start, end = _place(stmt.pointer, stmt.offset, stmt.access.bytes)
                expected, last = open_ends.get(row, (0, 0))
                last = last if expected == start < last else start + lanes * _stride(stmt.offset, x)
                open_ends[row] = end, last
                size = size_left(stmt.pointer, stmt.offset, last)
                address = build.address(stmt.pointer, stmt.offset)
                stmt = Evaluate(
                    build.intrinsic("tp_store_part({}, {}, {})", POINTER, address, stmt.value, size)
                )
            result.append(stmt.changed(body=with_stores))
        return result

    return rewrite(with_stores(body), Rewriter(replacements=partial))
