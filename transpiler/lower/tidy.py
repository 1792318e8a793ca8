"""Puts tests and bounds as a person would write them, and suggests names for them."""

from dataclasses import replace

from ..ir import build, index, op
from ..ir.node import Node, make
from ..ir.stmt import Body, Comment, For, If, ParallelFor, declared_by, rewrite, walk, when, written_by
from ..ir.traverse import Rewriter, postorder
from ..ir.types import BOOL, I32, INDEX


def _comparison(node: Node) -> Node:
    """With the smallest constant that says the same, on one side only."""
    (a, left), (b, right) = map(index.split_offset, node.args)
    if index.ZERO in (a, b):
        gap = right - left
        sides = (a, index.number(gap)) if b is index.ZERO else (index.number(-gap), b)
        return make(node.op, BOOL, sides)
    name, gap = node.op, right - left
    if (name, gap) in ((op.LT, 1), (op.LE, -1)):
        name, gap = op.LE if name == op.LT else op.LT, 0
    elif not left or not right:
        return node
    return make(name, BOOL, (a, index.shifted(b, gap)))


def _tidied(node: Node) -> Node:
    if node.op in (op.LT, op.LE) and node.args[0].type is INDEX:
        return _comparison(node)
    if node.op in (op.ADD, op.SUB) and node.type is I32 and node.args[1].is_const:
        inner, step = node.args[0], node.args[1].value
        if inner.op == op.CAST and inner.args[0].op == op.LINEAR and inner.args[0].value[0]:
            return build.cast(I32, index.shifted(inner.args[0], step if node.op == op.ADD else -step))
    return node


def _without_idle_tests(body: Body) -> Body:
    """A loop does not need to be asked whether it has any iterations."""
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(body=_without_idle_tests) if stmt.BODIES else stmt
        if isinstance(stmt, If) and not stmt.otherwise and not stmt.guarded:
            loops = [s for s in stmt.then if not isinstance(s, Comment)]
            if all(isinstance(s, For) and stmt.condition is build.le(s.lo, s.hi) for s in loops):
                result += stmt.then
                continue
        result.append(stmt)
    return result


def _reads_weights(loop: For) -> bool:
    """Whether its vectors use a load that is the same in every iteration."""
    nodes = postorder([node for stmt in loop.body if not stmt.BODIES for node in stmt.expressions()])
    loads = [node for node in nodes if node.op in (op.LOAD, op.VECTOR_LOAD)]
    if not loads or not any(node.type.is_register for node in nodes):
        return False
    changing = declared_by([loop]) | written_by([loop])
    return any(changing.isdisjoint(load.free) for load in loads)


def _with_entry_tests(body: Body) -> Body:
    """Loads that are valid only if a loop runs can leave it, once it has been asked whether it does."""
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(body=_with_entry_tests) if stmt.BODIES else stmt
        if isinstance(stmt, For) and stmt.guarded and not stmt.skip and _reads_weights(stmt):
            result += when(build.le(stmt.lo, stmt.hi), [replace(stmt, guarded=False)])
        else:
            result.append(stmt)
    return result


def tidy(body: Body) -> Body:
    body = _with_entry_tests(_without_idle_tests(body))
    body = rewrite(body, Rewriter(_tidied))
    for loop in walk(body):
        if isinstance(loop, (For, ParallelFor)):
            name = loop.variable.name.removesuffix("_next")
            ends = (loop.hi, *(loop.skip if isinstance(loop, For) else ()))
            for end, role in zip(ends, ("end", "first", "last"), strict=False):
                if end.op != op.LINEAR or len(end.args) > 2:
                    end.called(f"{name}_{role}")
    return body
