"""Marks the loops whose iterations a compiler must not overlap, and those that it should not unroll.

On Hexagon, clang 19's software pipeliner misses dependences that go through memory from one iteration to a
later one, and has miscompiled a scalar loop with several stores to one array. A row has too few vectors
to gain by unrolling, and the unrolled loop is not pipelined.
"""

from collections import Counter

from ..ir import index, op
from ..ir.stmt import Body, For, Store, VectorStore, base_pointer, expressions_in, walk, written_by
from ..ir.traverse import find

# These options turn off the passes of clang 19 that give some loops wrong results.
FAULTY_PASSES = (
    "-window-sched=off",
    "-disable-hsdr",
    "-hexagon-commgep=false",
    "-rdf-opt=false",
    "-disable-hexagon-amodeopt",
)


def _is_at_risk(loop: For) -> bool:
    inner = [*walk(loop.body)]
    # Only an innermost loop is pipelined, but the compiler may unroll short ones inside it.
    if any(isinstance(s, For) and s.most is None and s.variable.hi - s.variable.lo > 256 for s in inner):
        return False
    reads = {base_pointer(load) for load in find(expressions_in(loop.body), op.LOAD, op.VECTOR_LOAD)}
    stores = Counter(base_pointer(s.pointer) for s in inner if type(s) is Store)
    return not reads.isdisjoint(written_by(loop.body)) or max(stores.values(), default=0) > 1


def _is_row_of_vectors(loop: For) -> bool:
    return not index.extent(loop.lo, loop.hi).is_const and any(type(s) is VectorStore for s in loop.body)


def with_loop_hints(body: Body) -> Body:
    result = [stmt.changed(body=with_loop_hints) for stmt in body]
    for loop in result:
        if isinstance(loop, For):
            loop.keeps_order, loop.stays_rolled = _is_at_risk(loop), _is_row_of_vectors(loop)
    return result
