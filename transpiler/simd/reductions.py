"""A vectorised reduction into one element. Each lane keeps a partial result, to be combined at the end."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..analysis.associativity import find_monoid
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.stmt import Assign, AtomicAdd, Body, Let, Stmt, Store, base_pointer
from ..ir.traverse import find, substitution
from ..ir.types import BOOL
from .lane_loops import LaneLoop
from .select import Selector


@dataclass
class Reduction:
    before: Body
    body: Body
    partial: Variable
    merge: Stmt  # takes in one lane's partial result, for which it has the variable `partial`

    def finish(self, select: Selector) -> Body:
        select.begin([])
        select.statements, loop = [], LaneLoop(select)
        one = substitution({self.partial: loop.spilled(self.partial)})
        select.statements.append(loop.run([self.merge.changed(one)]))
        return select.statements


def find_reduction(body: Body, variable: Variable) -> Reduction | None:
    stmt = body[0] if len(body) == 1 else None
    if not isinstance(stmt, (Store, Assign)) or stmt.value.type is BOOL:
        return None
    dtype = stmt.value.type
    old: list[Node]
    if isinstance(stmt, Assign):
        name, old = stmt.variable.name, [stmt.variable]
    else:
        pointer = base_pointer(stmt.pointer)
        name, old = pointer.name, [load for load in find([stmt.value], op.LOAD) if load.args[0] is pointer]
        if variable in stmt.offset.free or any(load.args[1] is not stmt.offset for load in old):
            return None
    partial = Variable(f"{name}_partial", dtype)
    if isinstance(stmt, AtomicAdd):
        start, step, merged = (
            build.const(dtype, 0),
            build.add(partial, stmt.value),
            build.cast(dtype, partial),
        )
    else:
        monoid = find_monoid([stmt.value], old, old) if len(old) == 1 else None
        if monoid is None or not monoid.commutative:
            return None
        [start], [step], [merged] = (
            monoid.identities,
            monoid.combine([partial], monoid.incoming),
            monoid.combine(old, [partial]),
        )
    return Reduction(
        [Let(partial, start, mutable=True)], [Assign(partial, step)], partial, replace(stmt, value=merged)
    )
