"""What a Func and a Pipeline have in common: running them, and lowering them for files.

The passes are imported only when they have to run, which keeps the package quick to import.
"""

from collections.abc import Callable as Function
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..emit.text import Names
from ..errors import HalideError
from ..native.jit import JitPipeline
from ..program.fingerprint import Fingerprint
from ..program.parameter import ScalarParameter
from ..program.pipeline import Program
from ..target import (
    Target,
    TargetArch,
    TargetFeature,
    get_jit_target_from_environment,
    get_target_from_environment,
)
from .array_function import ArrayFunction
from .buffer import Buffer
from .module import Module
from .params import Argument, declared_parameters
from .realizing import allocate_box, checked_sizes, realize_into, realize_new, settled
from .running import Callable, Runner
from .showing import Showing
lazy from .. import compiler
lazy from ..chunked.graph import realize_dask
lazy from ..native.emulator import last_count
lazy from ..native.gpu import device_of

_NUMBERS = (int, float, np.generic)


class Emulation(NamedTuple):
    """What `realize` returned, and the instructions (on Hexagon, packets), or None if QEMU cannot count."""

    result: Any
    instructions: int | None


def _target(target: Target | str | None, default: Function[[], Target]) -> Target:
    target = Target(target) if isinstance(target, str) else target
    if target is not None and not isinstance(target, Target):
        raise HalideError(f"Expected a Target, but got {target!r:.80}.", "check the order of the arguments.")
    return default() if target is None or target.arch is TargetArch.ArchUnknown else target


def host_supports_target_device(target: Target) -> bool:
    """Whether the JIT can open the device that the target names, if it names any."""
    if _target(target, get_jit_target_from_environment).has_feature(TargetFeature.HVX):
        return False
    try:
        return not target.has_gpu_feature() or bool(device_of(target))
    except HalideError:
        return False


class Compiling(Showing):
    _runners: dict[str, Runner] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runners": None}

    def _target(self, target: Target | str | None) -> Target:
        return _target(target, get_target_from_environment)

    def _frozen_program(self) -> Program:
        program = self._program()
        for function in program.outputs:
            if not function.defined:
                raise HalideError(
                    f"Func {function.name} has no definition.",
                    f"define it first, as in {function.name}[x] = x.",
                )
            function.frozen = True
        return program

    def _runner(self, target: Target | None) -> Runner:
        """Without a target, that of the last compile_jit or the first realize serves."""
        if self._runners is None:
            self._runners = {}
        name = "" if target is None else str(target)
        runner = self._runners.get(name)
        if runner is None or not runner.pipeline.is_current():
            chosen = runner.pipeline.wanted if runner else _target(target, get_jit_target_from_environment)
            runner = self._runners[name] = Runner.of(JitPipeline(self._frozen_program(), None, chosen))
            if runner.pipeline.uses_gpu:
                self._runners[""] = runner  # No other target could run it.
        return runner

    def compile_jit(self, target: Target | None = None) -> None:
        """Compiles now, so that the first `realize` need not."""
        runner = self._runner(target)
        runner.pipeline.prepare()
        self._runners = {**(self._runners or {}), "": runner}

    def compile_to_callable(self, arguments: Sequence[Any], target: Target | None = None) -> Callable:
        """A function of these arguments and then the output buffers."""
        listed = declared_parameters(arguments)
        pipeline = JitPipeline(
            self._frozen_program(), listed, _target(target, get_jit_target_from_environment)
        )
        pipeline.prepare()
        return Callable(pipeline, len(listed))

    def realize(self, *args: Any, target: Target | None = None, sizes: Any = None, dst: Any = None) -> Any:
        """Computes the output. Given sizes it returns new Buffers; given Buffers or arrays it fills them."""
        if len(args) == 1 and target is None and self._runners and (runner := self._runners.get("")):
            result = runner.last.run(args[0]) if runner.last else NotImplemented
            if result is not NotImplemented:
                return result
        if args and type(args[-1]) is Target:
            args, target = args[:-1], args[-1]
        what = args[0] if len(args) == 1 else args or (sizes if dst is None else dst)
        listed = what if isinstance(what, (list, tuple, range)) else () if what is None else (what,)
        if listed and not isinstance(listed[0], _NUMBERS):
            return realize_into(self._runner(target), listed)
        return realize_new(self._runner(target), listed)

    def emulate(self, sizes_or_outputs: Any, target: Target | str) -> Emulation:
        """Realizes it for another processor under QEMU, and counts the instructions that that executes."""
        chosen = _target(target, get_target_from_environment)
        if not self._runner(chosen).pipeline.emulator:
            raise HalideError(
                f"This machine runs {chosen} itself, so there is nothing to emulate.", "use realize."
            )
        return Emulation(self.realize(sizes_or_outputs, target=chosen), last_count.value)

    def infer_arguments(self) -> list[Argument]:
        """The Params and ImageParams that the pipeline uses: buffers first, then by name."""
        used = [p for p in Fingerprint([self._program()]).parameters if not getattr(p, "is_literal", False)]
        return [Argument(p) for p in sorted(used, key=lambda p: (isinstance(p, ScalarParameter), p.name))]

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each ImageParam that has no buffer to a new one that covers what these outputs need."""
        runner = self._runner(target)
        pipeline = runner.pipeline
        listed = dst if isinstance(dst, (list, tuple)) else [dst]
        if listed and not isinstance(listed[0], _NUMBERS):
            buffers = [value if isinstance(value, Buffer) else Buffer(value) for value in listed]
            outputs = [[(b.dim(d).min(), b.dim(d).extent()) for d in range(b.dimensions())] for b in buffers]
        else:
            outputs = [[(0, size) for size in checked_sizes(listed, pipeline.outputs)]] * len(
                pipeline.outputs
            )
        if [len(box) for box in outputs] != [output.rank for output in pipeline.outputs]:
            raise HalideError(
                "infer_input_bounds needs sizes, or a buffer with the right dimensions for each output."
            )
        guesses = [p.buffer or [(0, 0)] * p.rank for p in runner.images]
        boxes = settled(runner, guesses + outputs, runner.bound_scalars())
        for parameter, box in zip(runner.images, boxes, strict=False):
            if parameter.buffer is None:
                parameter.buffer = allocate_box(parameter, box)
                parameter.buffer.fill(0)

    def to_function(
        self, arguments: Sequence[Any] | None = None, sizes: Any = None, target: Target | None = None
    ) -> ArrayFunction:
        """A plain function from arrays and numbers to a new array, or a tuple of them.

        `arguments` default to `infer_arguments()`. `sizes` are numbers or Exprs of the arguments. Without
        them, each dimension is as long as the input's that it reads along.
        """
        listed = self.infer_arguments() if arguments is None else arguments
        return ArrayFunction(self.compile_to_callable(listed, target), sizes)

    def realize_dask(self, sizes: Sequence[int], inputs: Any = None, chunks: Any = None) -> Any:
        """A lazy Dask array, or a tuple of them, equal to what `realize(sizes)` gives.

        `inputs` maps ImageParams to Dask or Zarr arrays. `chunks` is as in Dask, so in NumPy's order.
        """
        program = self._frozen_program()
        extents = checked_sizes(
            sizes, [output for function in program.outputs for output in function.outputs]
        )
        return realize_dask(program, extents, {} if inputs is None else inputs, chunks)

    def print_loop_nest(self) -> None:
        """Prints the loops that the schedule asks for."""
        print(compiler.loop_nest(self._program(), get_target_from_environment()), end="")

    def _lowered(self, arguments: Sequence[Any], name: str, targets: Sequence[Target | str | None]) -> Module:
        program, inputs = self._frozen_program(), declared_parameters(arguments)
        chosen = [_target(target, get_target_from_environment) for target in targets]
        name = Names().fresh(program.outputs[0].name) if name == "" else name
        return Module.of(name, [(program, inputs, target) for target in chosen])
