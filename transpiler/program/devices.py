"""Which GPU API a pipeline's schedule and its target agree on."""

from collections.abc import Iterable, Iterator

from ..errors import HalideError, Location
from ..target import DeviceAPI, Target, TargetArch, TargetOS, target_feature_for_device_api
from ..target_features import GPU_FEATURES
from .function import Function
from .schedule import StageSchedule

# The first that a target has is its default.
GPU_APIS = (DeviceAPI.OpenCL, DeviceAPI.CUDA)
GPU_SYSTEMS = (TargetOS.Linux, TargetOS.OSX, TargetOS.Android)
_ADD_ONE = "add the feature cuda or opencl to the target."


def gpu_api(target: Target) -> DeviceAPI | None:
    return next((api for api in GPU_APIS if target.supports_device_api(api)), None)


def with_only(target: Target, api: DeviceAPI | None) -> Target:
    for feature in GPU_FEATURES:
        target = target.without_feature(feature)
    return target.with_feature(target_feature_for_device_api(api)) if api else target


def gpu_stages(functions: Iterable[Function]) -> Iterator[tuple[Function, StageSchedule]]:
    for function in functions:
        branches = (branch for stage in function.stages for branch in stage.branches())
        yield from ((function, branch.schedule) for branch in branches if branch.schedule.uses_gpu)


def _refuse(name: str, problem: str, fix: str, at: Location | None) -> HalideError:
    return HalideError(f"{name} is scheduled on {problem}.", fix, at)


def settled_target(functions: Iterable[Function], target: Target) -> Target:
    """The target with no GPU API but the one that the stages run on."""
    chosen: DeviceAPI | None = None
    for function, schedule in gpu_stages(functions):
        api, at = schedule.device, schedule.device_at
        if not target.supports_device_api(api):
            wanted = "a GPU" if api is DeviceAPI.Default_GPU else api.name
            fix = _ADD_ONE if api is DeviceAPI.Default_GPU else f"add the feature {api.name.lower()} to it."
            raise _refuse(function.name, f"{wanted}, but the target {target} has none", fix, at)
        chosen = chosen if chosen or api is DeviceAPI.Default_GPU else api
        if chosen and api not in (chosen, DeviceAPI.Default_GPU):
            raise _refuse(
                function.name, f"{api.name}, and another stage on {chosen.name}", "use one API.", at
            )
    if not target.has_gpu_feature():
        return target
    if not (chosen := chosen or gpu_api(target)):
        raise HalideError(
            f"The target {target} names a GPU API that is not supported.", "use cuda or opencl."
        )
    if target.os not in GPU_SYSTEMS or target.arch is TargetArch.Hexagon:
        raise HalideError(
            f"The target {target} has no system that a GPU can be used from.", "use linux, osx or android."
        )
    return with_only(target, chosen)


def idle_gpu_warning(target: Target) -> str:
    return (
        f"The target {target} has a GPU, but no stage is scheduled on it, so the pipeline runs on the CPU. "
        "Use gpu_tile or auto_schedule."
    )
