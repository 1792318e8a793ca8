"""A vectorised reduction into one element. Each lane keeps a partial result, to be combined at the end."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..analysis.associativity import find_monoid
from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.ranges import wraps
from ..ir.stmt import Assign, AtomicAdd, Body, Let, Stmt, Store, base_pointer
from ..ir.traverse import Rewriter, find, substitution
from ..ir.types import BOOL, I32
from .isa import SUM_ACROSS
from .lane_loops import LaneLoop
from .narrow import Narrower, holding
from .products import quad_kind
from .select import Selector
from .statements import narrowed
from .sums import uncast


@dataclass
class Reduction:
    before: Body
    body: Body
    partial: Variable
    merge: Stmt  # takes in one lane's partial result, for which it has the variable `partial`

    def narrowed(self, narrower: Narrower) -> Body:
        """A total does not care which lane a value is added to."""
        [step], total = self.body, self.partial
        assert isinstance(step, Assign)
        if (
            narrower.pairs
            and total.type.is_integer
            and step.value.op == op.ADD
            and step.value.args[0] is total
        ):
            term = uncast(step.value.args[1])
            is_dot = term.op == op.MUL and not wraps(term) and total.type.bits == 32
            factors = term.args if is_dot and all(holding(x).bits == 8 for x in term.args) else ()
            if not factors or not quad_kind(narrower.isa, holding(factors[0]), factors[1].lo, factors[1].hi):
                factors = (term,)
            if holding(factors[0]).bits < total.type.bits and narrower.isa.has_lanes(total.type):
                return [
                    Assign(total, make(SUM_ACROSS, total.type, (total, *map(narrower.narrowest, factors))))
                ]
        return narrowed(self.body, narrower)

    def finish(self, select: Selector) -> Body:
        select.begin([])
        select.statements, total = [], self.partial
        name = self.body[0].expressions()[0].op
        is_whole = select.arrangement.lanes * 32 >= select.isa.least_bits
        folds = (name == op.ADD and total.type.bits <= 32) or (name in (op.MIN, op.MAX) and total.fits(I32))
        if is_whole and folds and total.type.is_integer:
            folded = select.isa.fold_lanes(name, select(build.cast(I32, total)))
            return [
                *select.statements,
                self.merge.changed(substitution({total: build.cast(total.type, folded)})),
            ]
        loop = LaneLoop(select)
        one = substitution({total: loop.spilled(total)})
        select.statements.append(loop.run([self.merge.changed(one)]))
        return select.statements


def _unfused(node: Node) -> Node:
    return build.add(node.args[2], build.mul(*node.args[:2])) if node.op == op.FMA else node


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
        plain = Rewriter(_unfused)(stmt.value)
        monoid = find_monoid([plain], old, old) if len(old) == 1 else None
        if monoid is None or not monoid.commutative:
            return None
        [start], [step], [merged] = (
            monoid.identities,
            monoid.combine([partial], monoid.incoming),
            monoid.combine(old, [partial]),
        )
        if plain is not stmt.value:
            step = Rewriter(replacements={old[0]: partial})(stmt.value)
    return Reduction(
        [Let(partial, start, mutable=True)], [Assign(partial, step)], partial, replace(stmt, value=merged)
    )
