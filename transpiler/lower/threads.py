"""Moves the body of each outermost parallel loop into a function of its own."""

from dataclasses import replace

from ..ir import build, index, op
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Assign,
    AtomicAdd,
    Body,
    Check,
    Comment,
    Exclusive,
    For,
    If,
    LoopKind,
    ParallelFor,
    Print,
    Return,
    Run,
    Stmt,
    Store,
    Subroutine,
    VectorStore,
    declared_by,
    expressions_in,
    free_in,
    is_pointer,
    walk,
)
from ..ir.traverse import find, postorder, substitute
from ..ir.types import I32, INDEX
from .memory import THREAD, saturating_product
from .naming import without_dead_code
from .unroll import instantiate

# Waking the other threads costs about as much as this many operations.
_LEAST_SHARED_WORK = 30_000
_CALL_WORK = 20  # such as a vector exp
_LEAST_OVERLAPPED = 4  # iterations of a loop, for the compiler to gain by overlapping them


def merge_parallel_loops(body: Body) -> Body:
    """Directly nested parallel loops become one, so that all their iterations are shared out."""
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(body=merge_parallel_loops)
        inner = stmt.body[0] if isinstance(stmt, For) and len(stmt.body) == 1 else None
        if (
            isinstance(stmt, For)
            and isinstance(inner, For)
            and stmt.kind is inner.kind is LoopKind.PARALLEL
            and stmt.variable not in inner.lo.free | inner.hi.free
        ):
            counts = [index.maximum(index.extent(loop.lo, loop.hi), index.ZERO) for loop in (stmt, inner)]
            last = index.shifted(saturating_product(*counts), -1)
            task, width = (
                Variable("task", INDEX, (0, max(last.hi, 0)), stmt.variable.owner),
                index.maximum(counts[1], index.ONE),
            )
            values = {
                stmt.variable: index.add(stmt.lo, index.div(task, width).called(stmt.variable.name)),
                inner.variable: index.add(inner.lo, index.mod(task, width).called(inner.variable.name)),
            }
            stmt = replace(
                stmt,
                variable=task,
                lo=index.ZERO,
                hi=last,
                body=instantiate(inner.body, values),
                most=None,
                guarded=True,
            )
        result.append(stmt)
    return result


def without_threads(body: Body) -> Body:
    changed = [stmt.changed(body=without_threads) for stmt in body]
    return [
        replace(s, kind=LoopKind.SERIAL) if isinstance(s, For) and s.kind is LoopKind.PARALLEL else s
        for s in changed
    ]


def work_of(body: Body) -> int:
    """How many operations on values the statements hold, addresses aside."""
    nodes = postorder(expressions_in(body))
    return sum(node.type is not INDEX and bool(node.args) for node in nodes) + sum(
        isinstance(s, Store) for s in body
    )


def _work(body: Body, known: dict[Variable, Node], outside: set[Variable]) -> Node:
    """Roughly how many operations the body takes, from variables that are defined outside it."""
    simple = [stmt for stmt in body if not stmt.BODIES]
    total = index.number(work_of(simple) + _CALL_WORK * len(find(expressions_in(simple), op.EXTERN)))
    for stmt in body:
        if isinstance(stmt, If):
            total = index.add(total, _work(stmt.then, known, outside))
        elif isinstance(stmt, For) and not stmt.skip:
            lo, hi = (substitute(end, known) for end in (stmt.lo, stmt.hi))
            count = index.div(index.maximum(index.extent(lo, hi), index.ZERO), index.number(stmt.step))
            if not count.free <= outside or any(map(is_pointer, count.free)) or count.size > 30:
                count = index.number(stmt.most // stmt.step + 1 if stmt.most else _LEAST_SHARED_WORK)
            inner = _work(stmt.body, {**known, stmt.variable: lo}, outside)
            total = index.add(total, saturating_product(count, inner))
    return total


def _stores_vectors(loop: Stmt) -> bool:
    if not isinstance(loop, For) or not any(isinstance(stmt, VectorStore) for stmt in walk(loop.body)):
        return False
    count = index.extent(loop.lo, loop.hi)
    return any(isinstance(stmt, For) for stmt in walk(loop.body)) or count.hi > _LEAST_OVERLAPPED * loop.step


def _own_function(stmt: Stmt) -> For | None:
    """Its loop of vectors, if it is one or a test around one, and changes no variable from outside."""
    loop = next(filter(_stores_vectors, stmt.then if isinstance(stmt, If) else [stmt]), None)
    if not isinstance(loop, For) or loop.skip or (loop is not stmt and loop.step == 1):
        return None
    inner = [*walk([stmt])]
    is_serial = not any(isinstance(s, For) and s.kind is LoopKind.PARALLEL for s in inner)
    assigned = {s.variable for s in inner if isinstance(s, Assign)}
    return loop if is_serial and assigned <= declared_by([stmt]) else None


class Outliner:
    """`extra` are variables that the emitter's own code refers to where a task fails or prints.

    With `restricts`, loops of vectors get a function too: only parameters can be restrict.
    """

    def __init__(self, threads: Node, extra: list[Variable], restricts: bool) -> None:
        self.tasks: list[Subroutine] = []
        self._restricts = restricts
        self._threads, self._extra = threads, extra

    def body(self, body: Body) -> Body:
        result: Body = []
        for stmt in body:
            is_parallel = isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL
            loop = stmt if is_parallel else _own_function(stmt) if self._restricts else None
            if isinstance(loop, For):
                owner = loop.variable.owner
                above = (s for s in result[::-1] if isinstance(s, Comment) and s.func == owner)
                result.append(self._outline(stmt, loop, next(above, Comment(owner, func=owner))))
            else:
                result.append(stmt.changed(body=self.body))
        return result

    def _outline(self, whole: Stmt, loop: For, stage: Comment) -> Run:
        free, is_parallel = free_in([whole]) - {WORLD}, loop.kind is LoopKind.PARALLEL
        body = without_dead_code(without_threads(loop.body if is_parallel else [whole]))
        can_fail = any(isinstance(stmt, Check) for stmt in walk(body))
        used = free_in(body) & free
        order = dict.fromkeys(
            n for s in walk(body) for n in postorder(s.expressions()) if isinstance(n, Variable) and n in used
        )
        reports = can_fail or any(isinstance(stmt, Print) for stmt in walk(body))
        order |= dict.fromkeys(self._extra * reports)
        shared = sorted(order, key=lambda v: (not is_pointer(v), v.name))
        what = "One iteration of the parallel loop" if is_parallel else "The loop"
        task = Subroutine(
            f"{loop.variable.owner}_{'task' if is_parallel else 'loop'}",
            [loop.variable] * is_parallel + shared,
            body + [Return(build.const(I32, 0))] * can_fail,
            I32 if can_fail else None,
            f"{what} over {loop.variable.name} of {stage.text}.",
            stage,
            self._restricts and not any(isinstance(stmt, (AtomicAdd, Exclusive)) for stmt in walk(body)),
        )
        self.tasks.append(task)
        if not is_parallel:
            return Run(task, tuple(shared))
        is_small = build.lt(_work([loop], {}, free - {THREAD}), index.number(_LEAST_SHARED_WORK))
        is_small = build.any_of((build.le(loop.hi, loop.lo), *[is_small] * (is_small.size < 120)))
        threads = build.select(is_small, index.ONE, self._threads).called("team")
        return ParallelFor(task, tuple(shared), loop.variable, loop.lo, loop.hi, threads)
