"""A GPU has no 64-bit integer unit, so offsets are worked out in 32 bits where the array's size allows."""

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, ErrorCode, Let, Store, base_pointer, check, rewrite, walk, written_by
from ..ir.traverse import Rewriter
from ..ir.types import I32, INDEX

_MOST_ELEMENTS = 2_000_000_000
_MOST_STEP = 1 << 24  # of a constant that is left outside, to become part of the instruction


def check_size(array: Variable) -> Body:
    least, most = array.source.offsets()
    count = index.extent(least, most).called(f"{array.name}_elements")
    return check(
        build.le(count, index.number(_MOST_ELEMENTS)),
        ErrorCode.buffer_allocation_too_large,
        *(f"Cannot allocate GPU memory for {array.name}: it spans ", count, " elements, "),
        f"and the limit is {_MOST_ELEMENTS:,}.",
        fix="use a smaller region, or add the feature large_buffers to the target.",
    )


def with_short_offsets(body: Body, arrays: set[Variable]) -> Body:
    """The C compiler narrows all the sums and products whose upper half is then unused."""
    changing, spelled = written_by(body), Rewriter()
    for stmt in walk(body):
        is_coordinate = (
            isinstance(stmt, Let) and stmt.variable.type is INDEX and stmt.variable not in changing
        )
        if (
            isinstance(stmt, Let)
            and is_coordinate
            and stmt.value.op == op.LINEAR
            and changing.isdisjoint(stmt.value.free)
        ):
            spelled.done[stmt.variable] = spelled(stmt.value)

    def short(pointer: Node, offset: Node) -> Node:
        # Within a block's own array, where the block lies cancels out.
        offset = min(offset, spelled(offset), key=lambda way: way.size)
        base, step = index.split_offset(offset)
        if pointer not in arrays or abs(step) > _MOST_STEP or base.op != op.LINEAR or base.fits(I32):
            return offset
        most = _MOST_ELEMENTS + _MOST_STEP
        low = build.assume(make(op.CAST, I32, (base,)), -most, most).called(
            f"{base_pointer(pointer).name}_at"
        )
        return index.shifted(make(op.CAST, INDEX, (low,)), step)

    def reload(node: Node) -> Node:
        if node.op not in (op.LOAD, op.VECTOR_LOAD):
            return node
        return make(node.op, node.type, (node.args[0], short(*node.args)), node.value).called(node.hint)

    body = rewrite(body, Rewriter(reload))
    for stmt in walk(body):
        if isinstance(stmt, Store):
            stmt.offset = short(stmt.pointer, stmt.offset)
    return body
