"""A vectorised reduction into a few elements. Each lane keeps a partial result, to be combined at the end."""

from dataclasses import dataclass, replace
from itertools import permutations

from ..analysis.associativity import find_monoid
from ..analysis.dependence import reads_only_itself
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.ranges import uncast, wraps
from ..ir.stmt import Assign, AtomicAdd, Body, Exclusive, Let, Stmt, Store, base_pointer, free_in
from ..ir.traverse import Rewriter, find, substitution
from ..ir.types import BOOL, I32
from .isa import SUM_ACROSS
from .lane_loops import LaneLoop
from .lanes import holding
from .narrow import Narrower
from .products import quad_kind
from .select import Selector
from .statements import narrowed


@dataclass
class _Total:
    partial: Variable
    start: Node
    step: Assign
    merge: Stmt  # takes in one lane's partial result, for which it has the variable `partial`

    def narrowed(self, narrower: Narrower) -> Body:
        """A total does not care which lane a value is added to."""
        step, total = self.step, self.partial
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
        return narrowed([step], narrower)

    def finish(self, select: Selector) -> Body:
        select.begin([])
        select.statements, total = [], self.partial
        name = self.step.value.op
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


class Reduction:
    """With `is_shared`, other threads merge into the same elements."""

    def __init__(self, totals: list[_Total], is_shared: bool) -> None:
        self._totals, self._is_shared = totals, is_shared
        self.before: Body = [Let(total.partial, total.start, mutable=True) for total in totals]
        self.body: Body = [total.step for total in totals]

    def narrowed(self, narrower: Narrower) -> Body:
        return [stmt for total in self._totals for stmt in total.narrowed(narrower)]

    def finish(self, select: Selector) -> Body:
        merges = [stmt for total in self._totals for stmt in total.finish(select)]
        return [Exclusive(merges)] if self._is_shared else merges


def _unfused(node: Node) -> Node:
    return build.add(node.args[2], build.mul(*node.args[:2])) if node.op == op.FMA else node


def _target(stmt: Store | Assign) -> Variable:
    return stmt.variable if isinstance(stmt, Assign) else base_pointer(stmt.pointer)


def _flag(stmt: Store | Assign, old: Node, partial: Variable) -> _Total | None:
    """A bool that says whether any test held, or all did. It is stored as a byte."""
    zero, joined = build.const(old.type, 0), stmt.value.args[0]
    was_true = build.lt(zero, old)
    if joined.op not in (op.AND, op.OR) or was_true not in joined.args:
        return None
    test = joined.args[joined.args[0] is was_true]
    if _target(stmt) in test.free:
        return None
    step = build.binary(joined.op, partial, build.cast(old.type, test))
    merged = build.cast(old.type, build.binary(joined.op, was_true, build.lt(zero, partial)))
    start = build.const(old.type, int(joined.op == op.AND))
    return _Total(partial, start, Assign(partial, step), replace(stmt, value=merged))


def _total(stmt: Store | Assign, variable: Variable) -> _Total | None:
    dtype, target = stmt.value.type, _target(stmt)
    old: list[Node] = [target]
    if isinstance(stmt, Store):
        if variable in stmt.offset.free or not reads_only_itself(stmt, {target}):
            return None
        old = [load for load in find([stmt.value], op.LOAD) if load.args[0] is target]
    partial = Variable(f"{target.name}_partial", dtype)
    if isinstance(stmt, AtomicAdd):
        added = Assign(partial, build.add(partial, stmt.value))
        return _Total(partial, build.const(dtype, 0), added, replace(stmt, value=partial))
    if len(old) != 1 or dtype is BOOL:
        return None
    if stmt.value.op == op.CAST and stmt.value.args[0].type is BOOL:
        return _flag(stmt, old[0], partial) if dtype.is_integer else None
    plain = Rewriter(_unfused)(stmt.value)
    monoid = find_monoid([plain], old, old)
    if monoid is None or not monoid.commutative:
        return None
    [start], [step] = monoid.identities, monoid.combine([partial], monoid.incoming)
    if plain is not stmt.value:
        step = Rewriter(replacements={old[0]: partial})(stmt.value)
    [merged] = monoid.combine(old, [partial])
    return _Total(partial, start, Assign(partial, step), replace(stmt, value=merged))


def _are_unrelated(a: Store | Assign, b: Store | Assign) -> bool:
    if _target(a) is not _target(b):
        return _target(b) not in free_in([a])
    if not isinstance(a, Store) or not isinstance(b, Store):
        return False
    gap = index.sub(a.offset, b.offset)
    return gap.is_const and gap.value != 0


def find_reduction(body: Body, variable: Variable, is_shared: bool = False) -> Reduction | None:
    """Each element must be updated from its own old value alone."""
    if len(body) == 1 and isinstance(body[0], Exclusive):
        return find_reduction(body[0].body, variable, is_shared=True)
    named: dict[Variable, Node] = {}
    updates: list[Store | Assign] = []
    for stmt in body:
        stmt = stmt.changed(substitution(named))
        if isinstance(stmt, Let) and not stmt.mutable:
            named[stmt.variable] = stmt.value
        elif isinstance(stmt, (Store, Assign)):
            updates.append(stmt)
        else:
            return None
    if not all(_are_unrelated(a, b) for a, b in permutations(updates, 2)):
        return None
    totals = [total for stmt in updates if (total := _total(stmt, variable))]
    return Reduction(totals, is_shared) if updates and len(totals) == len(updates) else None
