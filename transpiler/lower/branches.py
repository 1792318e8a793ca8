"""Turns a scalar Tuple update that mostly keeps its old values, such as an argmax, into an `if`.

It reads as one would write it, and the next point need not wait for this one's stores.
"""

from dataclasses import replace

from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.stmt import Assign, Body, If, Let, Stmt, Store
from ..ir.traverse import find


def _is_old(node: Node, write: Store | Assign) -> bool:
    if isinstance(write, Assign):
        return node is write.variable
    return node.op == op.LOAD and node.args == (write.pointer, write.offset)


def _change(held: Stmt, write: Stmt) -> tuple[Node, Let] | None:
    """When the write changes anything, and the value that it then writes."""
    if not isinstance(held, Let) or held.mutable or held.value.op != op.SELECT:
        return None
    if not isinstance(write, (Store, Assign)) or write.value is not held.variable:
        return None
    test, if_true, if_false = held.value.args
    if _is_old(if_false, write):
        return test, Let(held.variable, if_true)
    return (build.logical_not(test), Let(held.variable, if_false)) if _is_old(if_true, write) else None


def _as_branch(body: Body) -> If | None:
    """For a body of new values followed by their writes, and nothing else."""
    count = len(body) // 2
    if count < 2 or len(body) % 2:
        return None
    changes = [change for pair in zip(body[:count], body[count:], strict=True) if (change := _change(*pair))]
    if len(changes) < count or any(test is not changes[0][0] for test, _ in changes):
        return None
    writes = [stmt for stmt in body[count:] if isinstance(stmt, (Store, Assign))]
    values = [held.value for _, held in changes]
    targets: set[Variable] = {held.variable for _, held in changes}
    for write in writes:
        targets |= {write.variable} if isinstance(write, Assign) else write.pointer.free
    if find(values, op.EXTERN):
        return None
    if any(not targets.isdisjoint(value.free) for value in values):
        return If(changes[0][0], [*(held for _, held in changes), *writes], [], True)
    direct: Body = [replace(write, value=value) for write, value in zip(writes, values, strict=True)]
    return If(changes[0][0], direct, [], True)


def branch_on_updates(body: Body) -> Body:
    branch = _as_branch(body)
    return [branch] if branch else [stmt.changed(body=branch_on_updates) for stmt in body]
