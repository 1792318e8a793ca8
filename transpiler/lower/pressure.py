"""Orders the updates of independent accumulators so that few of the values they share are live at once.

In a register-blocked product, that decides whether the block fits the registers.
"""

from collections import Counter
from itertools import accumulate, groupby

from ..ir import op
from ..ir.node import Node
from ..ir.stmt import Assign, Body
from ..ir.traverse import find


def _most_live(order: list[Assign]) -> int:
    last = {operand: position for position, update in enumerate(order) for operand in update.value.args}
    first = {
        operand: position for position, update in [*enumerate(order)][::-1] for operand in update.value.args
    }
    changes = Counter(first.values())
    changes.subtract(position + 1 for position in last.values())
    return max(accumulate(changes[position] for position in range(len(order))))


def _reordered(run: list[Assign]) -> list[Assign]:
    targets = {update.variable for update in run}
    if (
        len(targets) < len(run)
        or any(not update.value.free & targets <= {update.variable} for update in run)
        or find([update.value for update in run], op.EXTERN)
    ):
        return run
    orders = [run]
    for position in range(min(len(update.value.args) for update in run)):
        groups: dict[Node, list[Assign]] = {}
        for update in run:
            groups.setdefault(update.value.args[position], []).append(update)
        orders.append([update for group in groups.values() for update in group])
    return min(orders, key=_most_live)


def order_accumulators(body: Body) -> Body:
    result: Body = []
    for _, group in groupby(body, type):
        run = list(group)
        updates = [stmt for stmt in run if isinstance(stmt, Assign)]
        result += _reordered(updates) if updates else [stmt.changed(body=order_accumulators) for stmt in run]
    return result
