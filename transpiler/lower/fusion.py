"""The order of the stages that are computed in one scope, with those that `compute_with` joins grouped."""

import graphlib

from ..errors import HalideError
from ..program.schedule import Fusion
from .graph import Producer
from .nest import level_scope
from .scopes import Instance, Realization, Scope

# How many outer loops are shared, and the stages that share them.
Group = tuple[int, list[Instance]]
# Realizations that are produced together, and their stages in order.
Production = tuple[list[Realization], list[Group]]


def _refuse(instance: Instance, fusion: Fusion, why: str) -> HalideError:
    name, level = instance.realization.producer.name, fusion.level
    return HalideError(
        f"{name}.compute_with({level.function}, {level.variable!r}): {why}",
        "the two must be computed at one level, not depend on each other, and have the same outer loops.",
        fusion.location,
    )


def _outer_loops(instance: Instance, count: int) -> list[tuple[str, str]]:
    """A loop that a directive split off has a made-up name, so it goes by that of the loop it came from."""
    loops = [loop.source for loop in instance.plan.loops[:count]]
    return [(loop.variable.owner or loop.variable.name, loop.kind_name) for loop in loops]


def _partner(instance: Instance, fusion: Fusion, scope: Scope) -> tuple[Instance, int]:
    for other in [i for realization in scope.computed for i in realization.instances][::-1]:
        if other is not instance and (level := level_scope(other, fusion.level)) is not None:
            if any(i.realization.producer.stages[i.body.stage].branches for i in (instance, other) if i.body):
                raise _refuse(instance, fusion, "a specialized stage cannot share loops.")
            if _outer_loops(instance, level.entered) != _outer_loops(other, level.entered):
                raise _refuse(instance, fusion, "their outer loops differ.")
            if any(i.scopes[0].gpu_level for i in (instance, other)):
                raise _refuse(instance, fusion, "a stage on a single GPU thread cannot share loops.")
            if other.realization is instance.realization:
                raise _refuse(instance, fusion, "stages of one Func depend on each other.")
            return other, level.entered
    raise _refuse(instance, fusion, "no such loop is at the same level.")


def _is_alone(instance: Instance, fusion: Fusion, scope: Scope) -> bool:
    """Whether the other Func is at the same level, but this stage of their consumer does not read it."""
    own, other = instance.realization.producer.function, fusion.level.function
    if other is None or any(realization.producer.function is other for realization in scope.computed):
        return False
    levels = [function.schedule.compute.level for function in (own, other)]
    return levels[0].function is not None and vars(levels[0]) == vars(levels[1])


def _ancestors(producer: Producer) -> set[Producer]:
    found, pending = set(), [producer]
    while pending:
        for source in pending.pop().sources():
            if isinstance(source, Producer) and source not in found:
                found.add(source)
                pending.append(source)
    return found


def _ordered(graph: dict[int, set[int]], blame: Instance) -> list[int]:
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError:
        fusion = blame.fusion
        assert fusion is not None
        raise _refuse(blame, fusion, "one needs the other's values first.") from None


def productions(scope: Scope) -> list[Production]:
    realizations = scope.computed[::-1]
    instances = [instance for realization in realizations for instance in realization.instances]
    joins = [
        (i, *_partner(i, fusion, scope))
        for i in instances
        if (fusion := i.fusion) and not _is_alone(i, fusion, scope)
    ]
    if not joins:
        return [([r], [(0, [instance]) for instance in r.instances]) for r in realizations]

    group = {instance: number for number, instance in enumerate(instances)}
    batch = {realization: number for number, realization in enumerate(realizations)}
    shared: dict[Instance, int] = {}
    for child, parent, depth in joins:
        old, old_batch = group[child], batch[child.realization]
        group.update({i: group[parent] for i in instances if group[i] == old})
        batch.update({r: batch[parent.realization] for r in realizations if batch[r] == old_batch})
        shared[child] = depth
    needs = {r: _ancestors(r.producer) for r in realizations}
    batches: dict[int, set[int]] = {number: set() for number in batch.values()}
    groups: dict[int, set[int]] = {number: set() for number in group.values()}
    for realization in realizations:
        batches[batch[realization]] |= {batch[r] for r in realizations if r.producer in needs[realization]}
        for earlier, later in zip(realization.instances, realization.instances[1:], strict=False):
            groups[group[later]].add(group[earlier])
    stage_order = _ordered(groups, joins[0][0])

    result: list[Production] = []
    for number in _ordered(batches, joins[0][0]):
        together = [r for r in realizations if batch[r] == number]
        members = [[i for i in instances if group[i] == g and i.realization in together] for g in stage_order]
        # The stage that was named comes first; a chain shares the loops that all its links share.
        members = [sorted(m, key=lambda i: i in shared) for m in members if m]
        result.append(
            (together, [(min((shared[i] for i in m if i in shared), default=0), m) for m in members])
        )
    return result
