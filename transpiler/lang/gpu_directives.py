"""The directives that put a stage's loops on a GPU."""

from typing import Any, Self

from ..errors import HalideError
from ..ir.stmt import GpuLevel
from ..program.directives import StageEditor
from ..program.schedule import TailStrategy
from ..target import DeviceAPI
from .expr import integer
from .spelling import in_order, member
from .variables import RDom, RVar, Var, loop_variable

_BLOCKS, _THREADS = "block_x block_y block_z", "thread_x thread_y thread_z"


def _arguments(
    directive: str, args: tuple[Any, ...], named: dict[str, Any], keywords: str
) -> tuple[tuple[Any, ...], DeviceAPI]:
    args += in_order(directive, named, f"{keywords} device_api")
    if args and isinstance(args[-1], DeviceAPI):
        return args[:-1], args[-1]
    return args, DeviceAPI.Default_GPU


class GpuDirectives:
    """Each takes a `device_api` last. Of a stage's block or thread loops, the innermost runs along x."""

    def _editor(self) -> StageEditor:
        raise NotImplementedError

    def _spread(self, directive: str, level: GpuLevel, variables: tuple[Any, ...], api: DeviceAPI) -> Self:
        if not 1 <= len(variables) <= 3:
            raise HalideError(f"{directive} got {len(variables)} loops.", "name one, two or three.")
        self._editor().spread([*map(loop_variable, variables)], level, api, directive)
        return self

    def gpu_blocks(self, *args: Any, **named: Any) -> Self:
        """`gpu_blocks(x[, y[, z]])`: each iteration of these loops is a block of a kernel's grid."""
        return self._spread("gpu_blocks", GpuLevel.BLOCK, *_arguments("gpu_blocks", args, named, _BLOCKS))

    def gpu_threads(self, *args: Any, **named: Any) -> Self:
        """`gpu_threads(x[, y[, z]])`: each iteration of these loops is a thread of a block."""
        return self._spread("gpu_threads", GpuLevel.THREAD, *_arguments("gpu_threads", args, named, _THREADS))

    def gpu_lanes(self, thread_x: Any, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """The same as `gpu_threads(thread_x)`."""
        return self._spread("gpu_lanes", GpuLevel.THREAD, (thread_x,), member(DeviceAPI, device_api))

    def gpu_single_thread(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Runs the whole stage on one thread of the GPU."""
        self._editor().use_device(member(DeviceAPI, device_api), "gpu_single_thread").single_thread = True
        return self

    def gpu(self, *args: Any, **named: Any) -> Self:
        """`gpu(block_x, [block_y, [block_z,]] thread_x, ...)`: `gpu_blocks` and `gpu_threads` at once."""
        loops, api = _arguments("gpu", args, named, f"{_BLOCKS} {_THREADS}")
        if len(loops) not in (2, 4, 6):
            raise HalideError(
                f"gpu got {len(loops)} loops.", "write gpu(block_x, block_y, thread_x, thread_y)."
            )
        self._spread("gpu", GpuLevel.BLOCK, loops[: len(loops) // 2], api)
        return self._spread("gpu", GpuLevel.THREAD, loops[len(loops) // 2 :], api)

    def gpu_tile(self, *args: Any, **named: Any) -> Self:
        """`gpu_tile(x, y, [bx, by,] tx, ty, x_size, y_size[, tail])`, for one to three dimensions.

        Tiles the loops, with a block for each tile and a thread for each point in it.
        """
        keywords = "x y z bx by bz tx ty tz x_size y_size z_size tail"
        args, api = _arguments("gpu_tile", args, named, keywords)
        args, tail = (args[:-1], args[-1]) if args and isinstance(args[-1], TailStrategy) else (args, None)
        rank = sum(not isinstance(arg, (Var, RVar, RDom)) for arg in args)
        if not 1 <= rank <= 3 or len(args) not in (3 * rank, 4 * rank):
            raise HalideError("gpu_tile got the wrong arguments.", "write gpu_tile(x, y, xi, yi, 16, 16).")
        editor, loops = self._editor(), [*map(loop_variable, args[:-rank])]
        blocks, threads = loops[-2 * rank : -rank], loops[-rank:]
        for old, block, thread, size in zip(loops, blocks, threads, args[-rank:], strict=False):
            editor.split(old, block, thread, integer(size, "A tile's size"), tail or TailStrategy.Auto)
        editor.reorder([*threads, *blocks])
        editor.spread(blocks, GpuLevel.BLOCK, api, "gpu_tile")
        editor.spread(threads, GpuLevel.THREAD, api, "gpu_tile")
        return self
