"""Keeps the winner among equals of an argmax-like reduction when `rfactor` changes the order of its terms.

Each partial result also records where it was found. The merge then takes only the one that the original order
would have kept.
"""

from collections.abc import Sequence

from ..analysis.associativity import Contest
from ..ir import build, op
from ..ir.node import Node
from ..ir.types import I32
from .function import Definition, Function, ReductionDomain
from .schedule import AROUND_REDUCTION, Level, Placed

NOWHERE = build.const(I32, I32.lo)


def _precedes(a: Sequence[Node], b: Sequence[Node]) -> Node:
    """For points of a domain, whose last coordinate changes most slowly."""
    result = build.FALSE
    for x, y in zip(a, b, strict=True):
        result = build.binary(op.OR, build.lt(x, y), build.all_of((build.eq(x, y), result)))
    return result


def is_winner(
    contest: Contest,
    merger: Function,
    stage: int,
    domain: ReductionDomain,
    entry: Sequence[Node],
) -> Node:
    """Whether `entry`, a partial result's key and then its place, is the best over the domain."""
    pure = merger.args
    best = Function(f"{merger.name}_winner", args=pure, frozen=True)
    best.declare(tuple(node.type for node in entry), len(pure))
    best.schedule.compute = Placed(Level(merger, AROUND_REDUCTION, stage))
    kept = [best.call(pure, i) for i in range(len(entry))]
    beats = build.lt(kept[0], entry[0]) if contest.keeps_greatest else build.lt(entry[0], kept[0])
    in_order = _precedes(entry[1:], kept[1:]) if contest.ties_keep else _precedes(kept[1:], entry[1:])
    replaces = build.binary(op.OR, beats, build.all_of((build.eq(entry[0], kept[0]), in_order)))
    worst = build.const(entry[0].type, entry[0].type.lo if contest.keeps_greatest else entry[0].type.hi)
    best.stages = [
        Definition(pure, (worst, *[NOWHERE] * (len(entry) - 1))),
        Definition(
            pure, tuple(build.select(replaces, *pair) for pair in zip(entry, kept, strict=True)), domain
        ),
    ]
    same_place = [build.eq(*pair) for pair in zip(entry[1:], kept[1:], strict=True)]
    return build.all_of((*same_place, build.binary(op.NE, entry[1], NOWHERE)))
