"""Which loops run on a GPU, along which axis, and the nestings that cannot work."""

from ..errors import HalideError
from ..ir.stmt import GpuLevel, LoopKind, Spread
from ..program.schedule import Loop
from .loops import PlannedLoop
from .scopes import Instance, Scope

AXES = "xyz"


def spread_of(instance: Instance, loop: PlannedLoop) -> Spread | None:
    level, loops = loop.source.gpu_level, instance.plan.loops
    inside = loops[loops.index(loop) + 1 :]
    return level and Spread(level, sum(other.source.gpu_level is level for other in inside))


def _problem(instance: Instance, scope: Scope, loop: Loop) -> tuple[str, str] | None:
    assert scope.parent is not None and scope.loop is not None
    if loop.gpu_level is None:
        is_misplaced = loop.kind is LoopKind.PARALLEL and scope.parent.is_on_gpu
        return (
            ("it is parallel, inside a GPU's loops", "use gpu_threads or serial.") if is_misplaced else None
        )
    if (spread := spread_of(instance, scope.loop)) and spread.axis == len(AXES):
        return f"it is a fourth {loop.gpu_level.value} loop", "fuse two of them."
    for outer in scope.parent.outward():
        level, owner = outer.gpu_level, outer.owner
        if level is None or owner is None:
            if outer.loop and outer.loop.source.kind is LoopKind.VECTORIZED and outer.is_on_gpu:
                return "it is inside a vectorized loop", "reorder the vector innermost."
            continue
        name = owner.realization.producer.name
        if outer.loop is None:
            return f"{name} runs on a single thread", "drop gpu_single_thread or this directive."
        if owner is instance and (level, loop.gpu_level) == (GpuLevel.THREAD, GpuLevel.BLOCK):
            return "it is a block loop inside a thread loop", "reorder the threads inside the blocks."
        if owner is not instance and loop.gpu_level is GpuLevel.BLOCK:
            return f"it is a block loop inside a kernel of {name}", "use gpu_threads alone, or compute_root."
        if owner is not instance and level is GpuLevel.THREAD:
            return f"it is inside a thread loop of {name}", f"compute it at a block loop of {name}."
    return None


def check_nesting(instance: Instance) -> None:
    if not instance.innermost.is_on_gpu:
        return
    for scope in instance.scopes:
        if scope.loop and (found := _problem(instance, scope, loop := scope.loop.source)):
            raise HalideError(
                f"The loop {loop.variable.name} of {instance.realization.producer.name} cannot run as it is "
                f"scheduled: {found[0]}.",
                found[1],
                loop.location,
            )
