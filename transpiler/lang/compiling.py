"""What a Func and a Pipeline have in common: running them, and lowering them for files.

The passes are imported only when they have to run, which keeps the package quick to import.
"""

from __future__ import annotations

import operator
from collections.abc import Callable as Function
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..emit.text import Names
from ..errors import HalideError
from ..native.jit import JitPipeline
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter, Parameter, ScalarParameter
from ..program.pipeline import Program
from ..target import Target, TargetArch, get_jit_target_from_environment, get_target_from_environment
from .ahead_of_time import AheadOfTime
from .autoscheduling import Autoscheduling
from .buffer import Buffer, allocate_array
from .explanation import Explanation
from .module import Module
from .params import Argument, declared_parameter
from .running import Box, Callable, Repeat, Runner, bound_value

_NUMBERS = (int, float, np.generic)
_MOST_QUERIES = 16


class Emulation(NamedTuple):
    """What `realize` returned, and the instructions (on Hexagon, packets), or None if QEMU cannot count."""

    result: Any
    instructions: int | None


def _target(target: Target | str | None, default: Function[[], Target]) -> Target:
    target = Target(target) if isinstance(target, str) else target
    if target is not None and not isinstance(target, Target):
        raise HalideError(f"Expected a Target, but got {target!r:.80}.", "check the order of the arguments.")
    target = default() if target is None or target.arch is TargetArch.ArchUnknown else target
    if target.has_gpu_feature():
        raise HalideError(
            f"The target {target} names a GPU, and only CPUs are supported.", "drop that feature."
        )
    return target


def _parameters(arguments: Sequence[Any]) -> list[Parameter]:
    if not isinstance(arguments, (list, tuple)):
        raise HalideError(
            "The arguments must be a list of Params and ImageParams.", "write it as in [image, gain]."
        )
    return [declared_parameter(argument) for argument in arguments]


def _declared_strides(parameter: BufferParameter) -> dict[int, int]:
    declared = enumerate(dim.constraints.get(dim.stride) for dim in parameter.dims)
    return {d: stride.value for d, stride in declared if stride and stride.is_const and stride.value > 0}


def _allocate(parameter: BufferParameter, mins: tuple[int, ...], extents: Sequence[int]) -> Buffer:
    """Laid out as the declared strides say, if there are any."""
    dtype, strides = parameter.dtype, _declared_strides(parameter)
    if not strides:
        return Buffer.wrap(allocate_array(dtype, extents), dtype, mins)
    # The other dimensions lie outside the declared ones.
    span = 1 + sum(stride * max(extents[d] - 1, 0) for d, stride in strides.items())
    span = max(span, *(stride * extents[d] for d, stride in strides.items()))
    if 0 not in strides and min(strides.values()) >= extents[0]:
        strides[0] = 1
        span += extents[0]
    for d in sorted(set(range(len(extents))) - set(strides)):
        strides[d], span = span, span * extents[d]
    memory = allocate_array(dtype, [span if min(extents) >= 0 else min(extents)])
    steps = [strides[d] * memory.itemsize for d in range(len(extents))]
    return Buffer.wrap(np.ndarray(extents[::-1], memory.dtype, memory, 0, steps[::-1]), dtype, mins)


def allocate_box(parameter: BufferParameter, box: Box) -> Buffer:
    return _allocate(parameter, tuple(least for least, _ in box), [extent for _, extent in box])


class Compiling(AheadOfTime, Autoscheduling):
    _runners: dict[str, Runner] | None = None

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
            chosen = runner.pipeline.target if runner else _target(target, get_jit_target_from_environment)
            runner = self._runners[name] = Runner(JitPipeline(self._frozen_program(), None, chosen))
        return runner

    def compile_jit(self, target: Target | None = None) -> None:
        """Compiles now, so that the first `realize` need not."""
        runner = self._runner(target)
        runner.pipeline.prepare()
        self._runners = {**(self._runners or {}), "": runner}

    def compile_to_callable(self, arguments: Sequence[Any], target: Target | None = None) -> Callable:
        """A function of these arguments and then the output buffers."""
        listed = _parameters(arguments)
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
            return _realize_into(self._runner(target), listed)
        return _realize_new(self._runner(target), listed)

    def emulate(self, sizes_or_outputs: Any, target: Target | str) -> Emulation:
        """Realizes it for another processor under QEMU, and counts the instructions that that executes."""
        from ..native.emulator import last_count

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
            outputs = [[(0, size) for size in _sizes(listed, pipeline.outputs)]] * len(pipeline.outputs)
        if [len(box) for box in outputs] != [output.rank for output in pipeline.outputs]:
            raise HalideError(
                "infer_input_bounds needs sizes, or a buffer with the right dimensions for each output."
            )
        guesses = [p.buffer or [(0, 0)] * p.rank for p in runner.images]
        boxes = _settled(runner, guesses + outputs, runner.bound_scalars())
        for parameter, box in zip(runner.images, boxes, strict=False):
            if parameter.buffer is None:
                parameter.buffer = allocate_box(parameter, box)
                parameter.buffer.fill(0)

    def explain(self, target: Target | str | None = None) -> Explanation:
        """The lanes and instructions that each stage gets, and what stays scalar and why."""
        from .. import compiler

        program, chosen = self._program(), _target(target, get_target_from_environment)
        inputs = self._inputs()
        return Explanation(
            compiler.with_deep_stack(lambda: compiler.lower(program, inputs, "pipeline", chosen))
        )

    def print_loop_nest(self) -> None:
        """Prints the loops that the schedule asks for."""
        from .. import compiler

        print(compiler.loop_nest(self._program(), get_target_from_environment()), end="")

    def _lowered(self, arguments: Sequence[Any], name: str, targets: Sequence[Target | str | None]) -> Module:
        program, inputs = self._frozen_program(), _parameters(arguments)
        chosen = [_target(target, get_target_from_environment) for target in targets]
        name = Names().fresh(program.outputs[0].name) if name == "" else name
        return Module.of(name, [(program, inputs, target) for target in chosen])


def _sizes(given: Sequence[Any], outputs: list[BufferParameter]) -> list[int]:
    for output in outputs:
        if output.rank != len(given):
            raise HalideError(
                f"Func {output.name} has {output.rank} dimensions, but {len(given)} sizes were given.",
                "give one size for each dimension, as in realize([width, height]).",
            )
    try:
        return [*map(operator.index, given)]
    except TypeError:
        raise HalideError(
            f"Sizes must be integers, not {list(given)!r:.80}.", "round them with int()."
        ) from None


def _settled(runner: Runner, guesses: list[Any], scalars: bytes) -> list[Any]:
    """Asks for bounds until the answer stops changing: one buffer's shape may decide another's."""
    for _ in range(_MOST_QUERIES):
        answers = runner.query(guesses, scalars)
        updated = [
            answer if isinstance(guess, list) else guess
            for guess, answer in zip(guesses, answers, strict=True)
        ]
        if all(new is old or new == old for new, old in zip(updated, guesses, strict=True)):
            break
        guesses = updated
    return guesses


def _realize_into(runner: Runner, outputs: Sequence[Any]) -> None:
    if len(outputs) != len(runner.pipeline.outputs):
        raise HalideError(
            f"realize got {len(outputs)} buffers for {len(runner.pipeline.outputs)} outputs.",
            "give one for each value.",
        )
    buffers = [*map(bound_value, runner.images), *outputs]
    plan = runner.run(buffers, runner.bound_scalars())
    if plan and len(outputs) == 1 and type(outputs[0]) is Buffer:
        runner.last = Repeat(runner, plan, buffers, None)


def _realize_new(runner: Runner, given: Sequence[Any]) -> Buffer | tuple[Buffer, ...]:
    sizes, scalars = _sizes(given, runner.pipeline.outputs), runner.bound_scalars()
    inputs = [*map(bound_value, runner.images)]
    outputs = [_allocate(output, (0,) * len(sizes), sizes) for output in runner.pipeline.outputs]
    try:
        plan = runner.run(inputs + outputs, scalars)
    except HalideError:
        if not (outputs := _realize_larger(runner, inputs, scalars, [(0, size) for size in sizes])):
            raise
    else:
        if plan and len(outputs) == 1 and not _declared_strides(runner.pipeline.outputs[0]):
            runner.last = Repeat(runner, plan, inputs + outputs, sizes)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _realize_larger(runner: Runner, inputs: list[Any], scalars: bytes, box: Box) -> list[Buffer]:
    """Where a bound or an update reaches past the sizes asked for, computes it all and crops."""
    outputs = runner.pipeline.outputs
    try:
        boxes = _settled(runner, inputs + [box] * len(outputs), scalars)[len(inputs) :]
    except HalideError:
        return []
    covers = all(
        least <= 0 and size <= least + extent
        for b in boxes
        for (least, extent), (_, size) in zip(b, box, strict=True)
    )
    if not covers or all(b == box for b in boxes):
        return []
    buffers = [allocate_box(*pair) for pair in zip(outputs, boxes, strict=True)]
    runner.run(inputs + buffers, scalars)
    return [buffer.cropped(box) for buffer in buffers]
