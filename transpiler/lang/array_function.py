"""A pipeline as a plain function from arrays to arrays."""

import functools
from typing import Any

import numpy as np

from ..deep_stack import with_deep_stack
from ..errors import HalideError
from ..ir import build
from ..ir.node import Node, Variable
from ..ir.traverse import substitution
from ..ir.types import I32
from ..native.arguments import scalar_value
from ..program.parameter import BufferParameter, ScalarParameter
from .buffer import Buffer, allocate_array
from .buffer_storage import is_on_cuda
from .expr import integer
from .realizing import allocate_output, checked_sizes, has_declared_layout, listed_sizes, realize_larger
from .running import Callable
lazy from ..compiler import followed_dimensions
lazy from .expr import wrap

_MOST_SHAPES = 256


def _default_sizes(call: Callable) -> list[Node]:
    pipeline = call._runner.pipeline
    function, sizes = pipeline.program.outputs[0], []
    followed = with_deep_stack(
        lambda: followed_dimensions(pipeline.program, pipeline.inputs, pipeline.target)
    )
    alike = [p for p in call._runner.images if p.rank == function.rank and not p.is_literal]
    for d, (own, dim) in enumerate(zip(function.schedule.dims, function.outputs[0].dims, strict=True)):
        along = [*followed[d], *((parameter, d) for parameter in alike)]
        size = (
            own.extent or dim.constraints.get(dim.extent) or (along and along[0][0].dims[along[0][1]].extent)
        )
        if not size:
            raise HalideError(
                f"No input says how long dimension {d} of {function.name} should be.",
                "pass sizes=, as numbers or Exprs such as image.width() // 2.",
            )
        sizes.append(size)
    return sizes


class ArrayFunction:
    """Takes the pipeline's arguments, by position or by name, and returns NumPy arrays.

    Given CUDA arrays it returns Buffers, which stay on the GPU.
    """

    def __init__(self, call: Callable, sizes: Any) -> None:
        self._call, self._outputs = call, call._runner.pipeline.outputs
        self._inputs = call._parameters[: -len(self._outputs)]
        self._sizes = (
            _default_sizes(call)
            if sizes is None
            else [integer(size, "A size") for size in listed_sizes(sizes)]
        )
        checked_sizes([0] * len(self._sizes), self._outputs)
        used = {variable.source for size in self._sizes for variable in size.free}
        self._deciding = [i for i, parameter in enumerate(self._inputs) if parameter in used]
        self._is_dense = not any(map(has_declared_layout, self._outputs))
        self._extents = functools.lru_cache(_MOST_SHAPES)(self._evaluate)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayFunction, (self._call, [*map(wrap, self._sizes)])

    def _evaluate(self, *given: Any) -> list[int]:
        """`given` has the shape or the value of each argument that the sizes depend on."""
        values: dict[Variable, Node] = {}
        for position, value in zip(self._deciding, given, strict=True):
            parameter = self._inputs[position]
            if isinstance(parameter, ScalarParameter):
                values[parameter.variable] = build.const(parameter.dtype, value)
            elif len(value) != parameter.rank:
                raise HalideError(
                    f"Input {parameter.name} has {parameter.rank} dimensions, but was given {len(value)}.",
                    "reshape the array, or add or drop an axis.",
                )
            else:
                values |= {
                    d.extent: build.const(I32, n) for d, n in zip(parameter.dims, value[::-1], strict=True)
                }
        for parameter in self._call._literals:
            dims = enumerate(parameter.dims)
            values |= {dim.extent: build.const(I32, parameter.buffer.dim(d).extent()) for d, dim in dims}
        sizes = [*map(substitution(values), self._sizes)]
        if unknown := [size for size in sizes if not size.is_const]:
            raise HalideError(
                f"The size {unknown[0]!r} cannot be worked out.",
                "use only numbers, and the Params and the extents of the ImageParams that are arguments.",
            )
        return [size.value for size in sizes]

    def _deciding_part(self, position: int, value: Any) -> Any:
        parameter = self._inputs[position]
        if isinstance(parameter, BufferParameter):
            return (value if type(value) is np.ndarray else Buffer(value)._shaped()).shape
        return scalar_value(parameter, value)

    def _on_device(self, args: tuple[Any, ...], sizes: list[int]) -> Buffer | tuple[Buffer, ...]:
        runner, outputs = (
            self._call._runner,
            [allocate_output(p, (0,) * len(sizes), sizes) for p in self._outputs],
        )
        buffers, scalars = self._call._split((*args, *outputs))
        try:
            runner.run(buffers, scalars)
        except HalideError:
            box = [(0, size) for size in sizes]
            if not (outputs := realize_larger(runner, buffers[: -len(outputs)], scalars, box)):
                raise
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if named or len(args) != len(self._inputs):
            args = self._call._in_order(args, named, len(self._inputs))
        sizes = self._extents(*[self._deciding_part(i, args[i]) for i in self._deciding])
        if self._call._runner.pipeline.uses_gpu and any(map(is_on_cuda, args)):
            return self._on_device(args, sizes)
        if self._is_dense:
            arrays = [allocate_array(output.dtype, sizes) for output in self._outputs]
        else:
            arrays = [allocate_output(p, (0,) * len(sizes), sizes)._storage() for p in self._outputs]
        try:
            self._call(*args, *arrays)
        except HalideError:
            buffers, scalars = self._call._split((*args, *arrays))
            box = [(0, size) for size in sizes]
            larger = realize_larger(self._call._runner, buffers[: -len(arrays)], scalars, box)
            if not larger:
                raise
            arrays = [*map(Buffer._storage, larger)]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)
