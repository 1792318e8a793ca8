"""Calling a compiled pipeline on Buffers and arrays. The common case is kept to a few dictionary look-ups."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..emit.interface import MISALIGNED
from ..errors import HalideError
from ..ir.stmt import ErrorCode
from ..ir.types import BF16, BOOL, U16
from ..native.arguments import (
    Array,
    element_strides,
    fixed_stride,
    pack_dimensions,
    scalar_bits,
    scalar_format,
    scalar_value,
)
from ..native.jit import JitPipeline, Variant
from ..native.process import ffi, shared
from ..program.parameter import BufferParameter, ScalarParameter
from .buffer import Buffer, checked_array

_MOST_PLANS = 256
_from_buffer = ffi.from_buffer
_SOMEWHERE = ffi.new("int64_t *")  # An empty array's pointer may be null, which would ask for bounds.
Box = list[tuple[int, int]]  # a min and an extent for each dimension


class _Plan(NamedTuple):
    """All that follows from the shapes, strides and types of a call's buffers."""

    variant: Variant
    dimensions: bytes
    is_contiguous: bool


class PipelineFailure(HalideError):
    """A check in the compiled code failed."""


def _pointer(array: Array) -> Any:
    return ffi.cast("void *", array.ctypes.data) if array.size else _SOMEWHERE


class Runner:
    def __init__(self, pipeline: JitPipeline) -> None:
        self.pipeline = pipeline
        self.scalars = [p for p in pipeline.inputs if isinstance(p, ScalarParameter)]
        self.first_output = len(pipeline.buffers) - len(pipeline.outputs)
        self._pack = struct.Struct("=" + "".join(scalar_format(p.dtype) for p in self.scalars)).pack
        # struct accepts too much for these, so they always take the checked way.
        self._packs_safely = all(p.dtype not in (BOOL, BF16) for p in self.scalars)
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def packed_scalars(self, values: Sequence[Any]) -> bytes:
        if self._packs_safely:
            try:
                return self._pack(*values)
            except (struct.error, OverflowError, TypeError):
                pass
        return self._pack(
            *(scalar_bits(p.dtype, scalar_value(p, v)) for p, v in zip(self.scalars, values, strict=True))
        )

    def run(self, buffers: Sequence[Any], scalars: bytes) -> None:
        """`buffers` are the inputs and then the outputs, each a Buffer or anything that one could wrap."""
        arrays, key = [], []
        for buffer in buffers:
            if type(buffer) is np.ndarray:
                arrays.append(buffer)
                key.append((buffer.shape, buffer.strides, buffer.dtype))
            elif type(buffer) is Buffer and (array := buffer.array) is not None:
                arrays.append(array)
                key.append((array.shape, array.strides, buffer.dtype, buffer.mins))
            else:
                return self.run(
                    [self._as_buffer(*pair) for pair in zip(self.pipeline.buffers, buffers, strict=True)],
                    scalars,
                )
        plan = self._plans.get(tuple(key)) or self._plan(buffers, tuple(key))
        for array in arrays[self.first_output :]:
            if not array.flags.writeable:
                raise HalideError("An output array is read-only.", "pass a copy of it, or a new array.")
        hosts = list(map(_from_buffer if plan.is_contiguous else _pointer, arrays))
        if status := plan.variant.entry(hosts, plan.dimensions + scalars, shared):
            self._recover(plan, status, buffers, arrays, scalars)
        return None

    @staticmethod
    def _as_buffer(parameter: BufferParameter, value: Any) -> Buffer:
        try:
            array, dtype = checked_array(value)
        except HalideError as error:
            raise HalideError(
                f"The buffer for {parameter.name} cannot be used. {error.message}", error.fix
            ) from None
        return Buffer.wrap(array, dtype, value.mins if isinstance(value, Buffer) else (0,) * array.ndim)

    def _layouts(self, buffers: Sequence[Any]) -> list[tuple[Buffer, list[int]]]:
        found = []
        for position, (parameter, value) in enumerate(zip(self.pipeline.buffers, buffers, strict=True)):
            buffer, role = (
                self._as_buffer(parameter, value),
                "Output" if position >= self.first_output else "Input",
            )
            array = buffer._storage()
            if buffer.dtype is not parameter.dtype and (buffer.dtype, parameter.dtype) != (U16, BF16):
                raise HalideError(
                    f"{role} {parameter.name} has type {parameter.dtype}, but the buffer given has type {buffer.dtype}.",
                    "convert the array with astype(), or cast in the pipeline.",
                )
            if array.ndim != parameter.rank:
                raise HalideError(
                    f"{role} {parameter.name} has {parameter.rank} dimensions, but the buffer given has {array.ndim}.",
                    "reshape the array, or add or drop an axis.",
                )
            strides = element_strides(array)
            for d, (dim, extent) in enumerate(zip(parameter.dims, array.shape[::-1], strict=True)):
                declared = dim.constraints.get(dim.stride)
                if declared is not None and declared.is_const and (extent <= 1 or not array.size):
                    strides[d] = declared.value
                if role == "Output" and extent > 1 and strides[d] == 0 and array.size:
                    raise HalideError(
                        f"Output {parameter.name} is broadcast, so its elements share memory.", "pass a copy."
                    )
            found.append((buffer, strides))
        return found

    def _plan(self, buffers: Sequence[Any], key: tuple[Any, ...]) -> _Plan:
        layouts = self._layouts(buffers)
        arrays = [buffer._storage() for buffer, _ in layouts]
        variant = self.pipeline.variant(tuple(tuple(map(fixed_stride, strides)) for _, strides in layouts))
        assert variant is not None
        dimensions = b"".join(
            pack_dimensions(b.mins, a.shape[::-1], strides)
            for (b, strides), a in zip(layouts, arrays, strict=True)
        )
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan = _Plan(
            variant, dimensions, all(a.flags.c_contiguous and a.size for a in arrays)
        )
        return plan

    def _recover(
        self, plan: _Plan, status: int, buffers: Sequence[Any], arrays: list[Array], scalars: bytes
    ) -> None:
        if status == MISALIGNED:
            self._layouts(buffers)  # Says which.
        first = self.first_output
        shared_outputs = [
            i for i in range(first, len(arrays)) if any(np.may_share_memory(arrays[i], a) for a in arrays[:i])
        ]
        if status != ErrorCode.constraint_violated or not shared_outputs:
            error = self.pipeline.error(plan.variant, status)
            raise PipelineFailure(error.message, error.fix, error.location)
        # An output that overlaps another buffer is computed elsewhere, with the same strides, and copied back.
        apart = [self._as_buffer(*pair) for pair in zip(self.pipeline.buffers, buffers, strict=True)]
        for i in shared_outputs:
            apart[i].array = _copy_with_strides(arrays[i])
        self.run(apart, scalars)
        for i in shared_outputs:
            arrays[i][...] = apart[i].array

    def query(self, buffers: Sequence[Any | Box], scalars: bytes) -> list[Box]:
        """The box that each buffer must cover. Those that are asked about are given as a first guess at it."""
        hosts, dimensions, strides = [], bytearray(), []
        for parameter, value in zip(self.pipeline.buffers, buffers, strict=True):
            if isinstance(value, list):
                mins, extents, steps = (
                    [m for m, _ in value],
                    [e for _, e in value],
                    [1, *[0] * len(value)][: len(value)],
                )
                hosts.append(ffi.NULL)
            else:
                buffer = self._as_buffer(parameter, value)
                array = buffer._storage()
                mins, extents, steps = list(buffer.mins), list(array.shape[::-1]), element_strides(array)
                hosts.append(_pointer(array))
            dimensions += pack_dimensions(mins, extents, steps)
            strides.append(tuple(map(fixed_stride, steps)))
        variant = self.pipeline.variant(tuple(strides))
        assert variant is not None
        size = len(dimensions)
        dimensions += scalars + bytes(8)
        if status := variant.entry(hosts, _from_buffer(dimensions), shared):
            raise self.pipeline.error(variant, status)
        dims = ((least, extent) for least, extent, _, _ in struct.iter_unpack("iiiI", dimensions[:size]))
        return [[next(dims) for _ in range(parameter.rank)] for parameter in self.pipeline.buffers]


def _copy_with_strides(array: Array) -> Array:
    reaches = [stride * (extent - 1) for stride, extent in zip(array.strides, array.shape, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    memory = np.empty(sum(map(abs, reaches)) + array.itemsize + 256, np.uint8)
    offset = before + (array.ctypes.data - memory.ctypes.data - before) % 256
    copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    return copy


class Callable:
    """A compiled pipeline. Call it with its arguments and then its outputs, by position or by name."""

    def __init__(self, pipeline: JitPipeline, listed: int) -> None:
        self._runner = Runner(pipeline)
        self._parameters = [*pipeline.inputs[:listed], *pipeline.outputs]
        self._literals = [p for p in pipeline.inputs[listed:] if isinstance(p, BufferParameter)]
        self._scalar_positions = [i for i, p in enumerate(self._parameters) if isinstance(p, ScalarParameter)]
        self._buffer_positions = [i for i, p in enumerate(self._parameters) if isinstance(p, BufferParameter)]

    def __call__(self, *args: Any, **named: Any) -> None:
        if named or len(args) != len(self._parameters):
            args = self._in_order(args, named)
        runner, scalars = self._runner, b""
        buffers: Sequence[Any] = args
        if self._scalar_positions:
            scalars = runner.packed_scalars([args[i] for i in self._scalar_positions])
            buffers = [args[i] for i in self._buffer_positions]
        if self._literals:
            at = runner.first_output - len(self._literals)
            buffers = [*buffers[:at], *(p.buffer for p in self._literals), *buffers[at:]]
        runner.run(buffers, scalars)

    def _in_order(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = [parameter.name for parameter in self._parameters]
        fix = f"pass {', '.join(names)}: the inputs, then the outputs to fill."
        rest = names[len(args) :]
        if unknown := [name for name in named if name not in rest]:
            how = "given twice" if unknown[0] in names else "not one of this pipeline's"
            raise HalideError(f"The argument {unknown[0]} is {how}.", fix)
        if len(args) + len(named) != len(names) or len(set(rest)) < len(rest):
            raise HalideError(
                f"The pipeline takes {len(names)} arguments, but got {len(args) + len(named)}.", fix
            )
        return (*args, *(named[name] for name in rest))
