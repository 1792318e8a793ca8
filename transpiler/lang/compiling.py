"""What a Func and a Pipeline have in common: running, and writing C."""

from __future__ import annotations

import enum
import html
import operator
import re
import sys
from collections.abc import Callable as Function_
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import compiler
from ..emit.interface import header
from ..emit.module import Module
from ..emit.source import SourceFile
from ..emit.text import identifier, is_reserved
from ..errors import HalideError
from ..files import write_whole
from ..ir.printer import body_lines
from ..native.jit import JitPipeline
from ..program.fingerprint import Fingerprint
from ..program.parameter import BufferParameter, Parameter, ScalarParameter
from ..program.pipeline import Program
from ..target import Target, TargetArch, get_jit_target_from_environment, get_target_from_environment
from .buffer import Buffer, allocate_array
from .params import Argument, declared_parameter
from .running import Box, Callable, PipelineFailure, Runner

_MOST_QUERIES = 16


class StmtOutputFormat(enum.Enum):
    Text = 0
    HTML = 1


def _target(target: Target | str | None, default: Function_[[], Target]) -> Target:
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


def _bound(parameter: Parameter) -> Any:
    value = parameter.value if isinstance(parameter, ScalarParameter) else parameter.buffer
    if value is None:
        kind, what = (
            ("Param", "value") if isinstance(parameter, ScalarParameter) else ("ImageParam", "buffer")
        )
        raise HalideError(
            f"{kind} {parameter.name}, declared at {parameter.location}, has no {what}.",
            f"call {parameter.name}.set({what}) before running the pipeline.",
        )
    return value


def _allocate(parameter: BufferParameter, box: Box) -> Buffer:
    """Laid out as the declared strides say, if there are any."""
    extents = [extent for _, extent in box]
    declared = [dim.constraints.get(dim.stride) for dim in parameter.dims]
    if not any(declared):
        array = allocate_array(parameter.dtype, extents)
    else:
        fixed = {
            d: stride.value
            for d, stride in enumerate(declared)
            if stride and stride.is_const and stride.value > 0
        }
        strides, reach = dict(fixed), max((stride * extents[d] for d, stride in fixed.items()), default=1)
        for d in (d for d in range(len(box)) if d not in fixed):
            strides[d], reach = reach, reach * extents[d]
        memory = allocate_array(
            parameter.dtype, [reach + sum(s * max(extents[d] - 1, 0) for d, s in fixed.items())]
        )
        steps = [strides[d] * memory.itemsize for d in range(len(box))]
        array = np.ndarray(extents[::-1], memory.dtype, memory, 0, steps[::-1])
    return Buffer.wrap(array, parameter.dtype, tuple(least for least, _ in box))


class Compiling:
    _runners: dict[str, Runner] | None = None

    def _program(self) -> Program:
        raise NotImplementedError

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
        if args and type(args[-1]) is Target:
            args, target = args[:-1], args[-1]
        runner = self._runner(target)
        pipeline = runner.pipeline
        what = args[0] if len(args) == 1 else args or (sizes if dst is None else dst)
        inputs = [p.buffer or _bound(p) for p in pipeline.buffers[: runner.first_output]]
        scalars = runner.packed_scalars([_bound(p) for p in runner.scalars]) if runner.scalars else b""
        listed = what if isinstance(what, (list, tuple)) else () if what is None else (what,)
        if listed and not isinstance(listed[0], (int, float, np.generic)):
            if len(listed) != len(pipeline.outputs):
                raise HalideError(
                    f"realize got {len(listed)} buffers for {len(pipeline.outputs)} outputs.",
                    "give one for each value.",
                )
            runner.run([*inputs, *listed], scalars)
            return None
        box = _box(listed, pipeline.outputs)
        outputs = [_allocate(output, box) for output in pipeline.outputs]
        try:
            runner.run(inputs + outputs, scalars)
        except PipelineFailure:
            if (outputs := _realize_larger(runner, inputs, scalars, box)) is None:  # type: ignore[assignment]
                raise
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def infer_arguments(self) -> list[Argument]:
        """The Params and ImageParams that the pipeline uses: buffers first, then by name."""
        used = [p for p in Fingerprint([self._program()]).parameters if not getattr(p, "is_literal", False)]
        return [Argument(p) for p in sorted(used, key=lambda p: (isinstance(p, ScalarParameter), p.name))]

    def infer_input_bounds(self, dst: Any, target: Target | None = None) -> None:
        """Binds each ImageParam that has no buffer to a new one that covers what these outputs need."""
        runner = self._runner(target)
        pipeline = runner.pipeline
        listed = dst if isinstance(dst, (list, tuple)) else [dst]
        if listed and not isinstance(listed[0], (int, np.generic)):
            buffers = [value if isinstance(value, Buffer) else Buffer(value) for value in listed]
            outputs = [[(b.dim(d).min(), b.dim(d).extent()) for d in range(b.dimensions())] for b in buffers]
        else:
            outputs = [_box(listed, pipeline.outputs)] * len(pipeline.outputs)
        if [len(box) for box in outputs] != [output.rank for output in pipeline.outputs]:
            raise HalideError(
                "infer_input_bounds needs sizes, or a buffer with the right dimensions for each output."
            )
        inputs = pipeline.buffers[: runner.first_output]
        guesses = [p.buffer or [(0, 0)] * p.rank for p in inputs]
        boxes = _settled(
            runner, guesses + outputs, runner.packed_scalars([_bound(p) for p in runner.scalars])
        )
        for parameter, box in zip(inputs, boxes, strict=False):
            if parameter.buffer is None:
                parameter.buffer = _allocate(parameter, box)
                parameter.buffer.fill(0)

    def print_loop_nest(self) -> None:
        """Prints the loops that the schedule asks for."""
        sys.stdout.write(compiler.loop_nest(self._program(), get_target_from_environment()))

    def _write(
        self,
        filename: Any,
        arguments: Sequence[Any],
        name: str,
        target: Target | None,
        text: Function_[[Module], str],
    ) -> None:
        program, inputs = self._frozen_program(), _parameters(arguments)
        if not isinstance(name, str) or (
            name and (not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or is_reserved(name))
        ):
            raise HalideError(
                f"{name!r:.80} cannot be the name of a C function.",
                "use letters, digits and _, and no word that C reserves.",
            )
        chosen = _target(target, get_target_from_environment)
        name = name or identifier(program.outputs[0].name)
        write_whole(
            filename,
            compiler.with_deep_stack(lambda: text(compiler.lower(program, inputs, name, chosen))).encode(),
        )

    def compile_to_c(
        self, filename: Any, arguments: Sequence[Any], fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes one self-contained C99 file."""
        self._write(filename, arguments, fn_name, target, lambda module: SourceFile(module).text)

    def compile_to_header(
        self, filename: Any, arguments: Sequence[Any], fn_name: str = "", target: Target | None = None
    ) -> None:
        """Writes the header for `compile_to_c`'s file."""
        self._write(filename, arguments, fn_name, target, header)

    def compile_to_lowered_stmt(
        self,
        filename: Any,
        arguments: Sequence[Any],
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the statements that the C is printed from."""

        def text(module: Module) -> str:
            routines = [
                *((r.name, r.parameters, r.body) for r in module.subroutines),
                (module.name, module.parameters, module.body),
            ]
            plain = "\n".join(
                "\n".join(
                    (f"def {name}({', '.join(p.name for p in parameters)}):", *body_lines(body, "  "), "")
                )
                for name, parameters, body in routines
            )
            return (
                f'<!DOCTYPE html>\n<meta charset="utf-8">\n<pre>{html.escape(plain)}</pre>\n'
                if fmt is StmtOutputFormat.HTML
                else plain
            )

        self._write(filename, arguments, "", target, text)

    compile_to_conceptual_stmt = compile_to_lowered_stmt


def _box(sizes: Sequence[Any], outputs: list[BufferParameter]) -> Box:
    for output in outputs:
        if output.rank != len(sizes):
            raise HalideError(
                f"Func {output.name} has {output.rank} dimensions, but {len(sizes)} sizes were given.",
                "give one size for each dimension, as in realize([width, height]).",
            )
    try:
        return [(0, operator.index(size)) for size in sizes]
    except TypeError:
        raise HalideError(
            f"Sizes must be integers, not {list(sizes)!r:.80}.", "round them with int()."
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


def _realize_larger(runner: Runner, inputs: list[Any], scalars: bytes, box: Box) -> list[Buffer] | None:
    """Where a bound or an update reaches past the sizes asked for, computes it all and crops."""
    outputs = runner.pipeline.outputs
    boxes = _settled(runner, inputs + [box] * len(outputs), scalars)[len(inputs) :]
    covers = all(
        least <= 0 and size <= least + extent
        for b in boxes
        for (least, extent), (_, size) in zip(b, box, strict=True)
    )
    if not covers or all(b == box for b in boxes):
        return None
    buffers = [_allocate(*pair) for pair in zip(outputs, boxes, strict=True)]
    runner.run(inputs + buffers, scalars)
    return [buffer.cropped(box) for buffer in buffers]
