"""Calling a compiled pipeline on Buffers and arrays.

On small arrays this code is most of a call's cost, hence the plain loops and the few function calls.
"""

import struct
import weakref
from collections.abc import Callable as Function
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import HalideError
from ..ir.stmt import ErrorCode
from ..ir.types import BF16, BOOL, U16
from ..native.arguments import (
    DIMENSION,
    Array,
    element_strides,
    fixed_stride,
    pack_dimensions,
    scalar_bits,
    scalar_format,
    scalar_value,
)
from ..native.jit import JitPipeline, Variant
from ..native.process import ffi
from ..native.replay import DIFFERENT, Recording, record
from ..program import revision
from ..program.parameter import BufferParameter, Parameter, ScalarParameter
from ..program.pipeline import Program
from ..target import Target, get_jit_target_from_environment
from .buffer import Buffer, allocate_array, checked_array
from .buffer_storage import is_on_cuda
lazy from .gpu_running import GpuRunner

_MOST_PLANS = 256
_INT = {int}
# Found before any work is done, and perhaps cured by a larger output.
_MISFITS = (ErrorCode.access_out_of_bounds, ErrorCode.constraint_violated)
_SOMEWHERE = ffi.new("int64_t *")  # An empty array's pointer may be null, which would ask for bounds.
Box = list[tuple[int, int]]  # a min and an extent for each dimension
# All that follows from the shapes, strides and types of a call's buffers: the code, the dimensions as it
# takes them, and the way to each array's address. A plain tuple, since that is the fastest to unpack.
_Plan = tuple[Variant, bytes, Function[[Array], Any]]


def _pointer(array: Array) -> Any:
    """cffi takes only contiguous arrays, as a view of the first element is."""
    return ffi.from_buffer(array[(0,) * array.ndim + (...,)]) if array.size else _SOMEWHERE


def bound_value(parameter: Parameter) -> Any:
    is_scalar = isinstance(parameter, ScalarParameter)
    value = parameter.value if isinstance(parameter, ScalarParameter) else parameter.buffer
    if value is None:
        kind, what = ("Param", "value") if is_scalar else ("ImageParam", "buffer")
        raise HalideError(
            f"{kind} {parameter.name}, declared at {parameter.location}, has no {what}.",
            f"call {parameter.name}.set({what}) before running the pipeline.",
        )
    return value


def _as_buffer(parameter: BufferParameter, value: Any) -> Buffer:
    try:
        array, dtype = checked_array(value)
    except HalideError as error:
        raise HalideError(
            f"The buffer for {parameter.name} cannot be used. {error.message}", error.fix
        ) from None
    return value._alias() if isinstance(value, Buffer) else Buffer.wrap(array, dtype, (0,) * array.ndim)


def _checked_strides(parameter: BufferParameter, buffer: Buffer, is_output: bool) -> list[int]:
    array, what = buffer._shaped(), f"{'Output' if is_output else 'Input'} {parameter.name}"
    if buffer.dtype is not parameter.dtype and (buffer.dtype, parameter.dtype) != (U16, BF16):
        raise HalideError(
            f"{what} has type {parameter.dtype}, but the buffer given has type {buffer.dtype}.",
            "convert the array with astype(), or cast in the pipeline.",
        )
    if array.ndim != parameter.rank:
        raise HalideError(
            f"{what} has {parameter.rank} dimensions, but the buffer given has {array.ndim}.",
            "reshape the array, or add or drop an axis.",
        )
    strides = element_strides(array)
    for d, (dim, extent) in enumerate(zip(parameter.dims, array.shape[::-1], strict=True)):
        declared = dim.constraints.get(dim.stride)
        if extent <= 1 or not array.size:  # Never stepped along, so any stride will do.
            strides[d] = declared.value if declared is not None and declared.is_const else strides[d]
        elif is_output and strides[d] == 0:
            raise HalideError(f"{what} is broadcast, so its elements share memory.", "pass a copy.")
    return strides


def copy_with_strides(array: Array) -> Array:
    """The address keeps its alignment too, which the pipeline may have been promised."""
    reaches = [stride * (extent - 1) for stride, extent in zip(array.strides, array.shape, strict=True)]
    before, page = -sum(reach for reach in reaches if reach < 0), 4096
    memory = np.empty(sum(map(abs, reaches)) + array.itemsize + page, np.uint8)
    offset = before + (array.ctypes.data - memory.ctypes.data - before) % page
    copy = ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    return copy


class Runner:
    """Buffers are the inputs and then the outputs, each a Buffer or anything that one could wrap."""

    def __init__(self, pipeline: JitPipeline) -> None:
        self.pipeline = pipeline
        self.scalars = [p for p in pipeline.inputs if isinstance(p, ScalarParameter)]
        self.images = pipeline.buffers[: -len(pipeline.outputs)]
        self.last: Repeat | None = None
        self._output_positions = tuple(range(len(self.images), len(pipeline.buffers)))
        self._pack = struct.Struct("=" + "".join(scalar_format(p.dtype) for p in self.scalars)).pack
        # struct accepts too much for these, so they always take the checked way.
        self._packs_safely = all(p.dtype not in (BOOL, BF16) for p in self.scalars)
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._latest: Any = None, None  # Comparing with the last key is quicker than hashing.

    @staticmethod
    def of(pipeline: JitPipeline) -> Runner:
        return (GpuRunner if pipeline.uses_gpu else Runner)(pipeline)

    def packed(self, values: Sequence[Any]) -> bytes:
        if self._packs_safely:
            try:
                return self._pack(*values)
            except struct.error, OverflowError, TypeError:
                pass
        return self._pack(
            *(scalar_bits(p.dtype, scalar_value(p, v)) for p, v in zip(self.scalars, values, strict=True))
        )

    def bound_scalars(self) -> bytes:
        return self.packed([bound_value(p) for p in self.scalars]) if self.scalars else b""

    def run(self, buffers: Sequence[Any], scalars: bytes) -> _Plan | None:
        """Returns the plan, if the call could be made on the buffers as they are."""
        arrays: list[Array] = []
        key: tuple[Any, ...] = ()
        for buffer in buffers:
            if type(buffer) is ndarray:
                arrays.append(buffer)
                key += buffer.shape, buffer.strides, buffer.dtype
            elif type(buffer) is Buffer and (array := buffer.array) is not None:
                arrays.append(array)
                key += array.shape, array.strides, buffer.dtype, buffer.mins
                if buffer.home is not None and buffer.home.mirror:
                    (buffer._for_writing if len(arrays) > len(self.images) else buffer._storage)()
            else:
                self.run(self._as_buffers(buffers), scalars)
                return None
        plan: _Plan
        latest, plan = self._latest
        if key != latest:
            plan = self._plans.get(key) or self._plan(buffers, key)
            self._latest = key, plan
        variant, dimensions, pointer = plan
        for position in self._output_positions:
            if not arrays[position].flags.writeable:
                self._require_writable(arrays)
        hosts = []
        for array in arrays:
            hosts.append(pointer(array))
        if status := variant.entry(hosts, dimensions + scalars):
            self._recover(variant, status, buffers, scalars)
            return None
        return plan

    def _require_writable(self, arrays: Sequence[Array]) -> None:
        for position in self._output_positions:
            if not arrays[position].flags.writeable:
                name = self.pipeline.buffers[position].name
                raise HalideError(f"The array for output {name} is read-only.", "pass a copy of it.")

    def _as_buffers(self, buffers: Sequence[Any]) -> list[Buffer]:
        return [_as_buffer(*pair) for pair in zip(self.pipeline.buffers, buffers, strict=True)]

    def _plan(self, given: Sequence[Any], key: tuple[Any, ...]) -> _Plan:
        buffers, fixed, dimensions = self._as_buffers(given), [], b""
        for position, (parameter, buffer) in enumerate(zip(self.pipeline.buffers, buffers, strict=True)):
            strides = _checked_strides(parameter, buffer, position in self._output_positions)
            dimensions += pack_dimensions(buffer.mins, buffer._shaped().shape[::-1], strides)
            fixed.append(tuple(map(fixed_stride, strides)))
        is_dense = all(array.flags.c_contiguous and array.size for array in map(Buffer._shaped, buffers))
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        plan = self.pipeline.variant(tuple(fixed)), dimensions, ffi.from_buffer if is_dense else _pointer
        self._plans[key] = plan
        return plan

    def _recover(self, variant: Variant, status: int, given: Sequence[Any], scalars: bytes) -> None:
        """An output that overlaps another buffer is computed elsewhere, and copied back."""
        buffers = self._as_buffers(given)  # This refuses a misaligned array, as the C did.
        arrays = [buffer._storage() for buffer in buffers]
        shared = [
            i for i in self._output_positions if any(np.may_share_memory(arrays[i], a) for a in arrays[:i])
        ]
        if status != ErrorCode.constraint_violated or not shared:
            raise self.pipeline.error(variant, status)
        for i in shared:
            buffers[i] = Buffer.wrap(copy_with_strides(arrays[i]), buffers[i].dtype, buffers[i].mins)
        self.run(buffers, scalars)
        for i in shared:
            arrays[i][...] = buffers[i].array

    def _for_query(self, array: Array | None) -> Any:
        return ffi.NULL if array is None else _pointer(array)

    def query(self, buffers: Sequence[Any | Box], scalars: bytes) -> list[Box]:
        """The box that each buffer must cover. Those that are asked about are given as a first guess."""
        hosts, kept, fixed, dimensions = [], [], [], b""
        for parameter, value in zip(self.pipeline.buffers, buffers, strict=True):
            if isinstance(value, list):
                mins, extents = [least for least, _ in value], [extent for _, extent in value]
                strides = [int(d == 0) for d in range(len(value))]
                hosts.append(self._for_query(None))
            else:
                buffer = _as_buffer(parameter, Buffer(value) if is_on_cuda(value) else value)
                kept.append(buffer)
                mins, extents = list(buffer.mins), list(buffer._storage().shape[::-1])
                strides = _checked_strides(parameter, buffer, is_output=False)
                hosts.append(self._for_query(buffer._storage()))
            dimensions += pack_dimensions(mins, extents, strides)
            fixed.append(tuple(map(fixed_stride, strides)))
        variant, packed = self.pipeline.variant(tuple(fixed)), ffi.new("char[]", dimensions + scalars)
        if status := variant.entry(hosts, packed):
            raise self.pipeline.error(variant, status)
        dims = (
            (least, extent)
            for least, extent, _, _ in DIMENSION.iter_unpack(ffi.buffer(packed, len(dimensions)))
        )
        return [[next(dims) for _ in range(parameter.rank)] for parameter in self.pipeline.buffers]


class Repeat:
    """A `realize` of one output that has succeeded, ready to be made again. It keeps no array alive.

    A Buffer replaces its array or its mins whenever it changes, so their identity stands for all else.
    `sizes` is given if the output was newly allocated.
    """

    def __init__(self, runner: Runner, plan: _Plan, buffers: list[Buffer], sizes: list[int] | None) -> None:
        self._variant, self._dimensions, self._pointer = plan
        self._runner, self._has_scalars = weakref.proxy(runner), bool(runner.scalars)
        self._revision, self._sizes = runner.pipeline.revision, sizes
        arrays = [buffer._storage() for buffer in buffers]
        self._hosts = ffi.new("void *[]", [*map(self._pointer, arrays)])
        self._input_hosts = [*self._hosts][:-1]
        self._output, self._mins, self._dtype = weakref.ref(arrays[-1]), buffers[-1].mins, buffers[-1].dtype
        self._inputs = [
            (image, weakref.ref(array), buffer.mins)
            for image, array, buffer in zip(runner.images, arrays, buffers, strict=False)
        ]

    def run(self, what: Any) -> Any:
        """What `realize` returns, or NotImplemented unless the program and the buffers are as they were."""
        held: Any  # the arrays, which another thread may unbind during the call
        if type(what) is Buffer:
            held, hosts, result = what.array, self._hosts, None
            if held is not self._output() or held is None or what.mins is not self._mins:
                return NotImplemented
            if what.home is not None and what.home.mirror:
                return NotImplemented
        elif type(what) is list and _INT.issuperset(map(type, what)) and what == self._sizes:
            held = allocate_array(self._dtype, what)
            hosts, result = (
                [*self._input_hosts, self._pointer(held)],
                Buffer.wrap(held, self._dtype, self._mins),
            )
        else:
            return NotImplemented
        for image, expected, mins in self._inputs:
            buffer, array = image.buffer, expected()
            if buffer is None or array is None or buffer.array is not array or buffer.mins is not mins:
                return NotImplemented
            if buffer.home is not None and buffer.home.mirror:
                return NotImplemented
            held = held, array
        if self._revision != revision.current:
            return NotImplemented
        packed = self._dimensions + self._runner.bound_scalars() if self._has_scalars else self._dimensions
        if status := self._variant.entry(hosts, packed):
            if status in _MISFITS:
                return NotImplemented
            raise self._runner.pipeline.error(self._variant, status)
        return result


class Callable:
    """A compiled pipeline. Call it with its arguments and then its outputs, by position or by name."""

    def __init__(self, pipeline: JitPipeline, listed: int) -> None:
        self._runner = Runner.of(pipeline)
        self._parameters = [*pipeline.inputs[:listed], *pipeline.outputs]
        self._literals = [p for p in pipeline.inputs[listed:] if isinstance(p, BufferParameter)]
        self._scalar_positions = [i for i, p in enumerate(self._parameters) if isinstance(p, ScalarParameter)]
        self._buffer_positions = [i for i, p in enumerate(self._parameters) if isinstance(p, BufferParameter)]
        self._may_record = not self._literals and not pipeline.emulator
        self._recording: Recording | None = None
        self._last_plan: _Plan | None = None
        self._recorded_plan: _Plan | None = None

    def __call__(self, /, *args: Any, **named: Any) -> None:
        recording = self._recording
        if recording is not None and not named:
            status = recording[0](recording[1], id(args))
            if not status:
                return
            if status != DIFFERENT and status not in _MISFITS:
                raise self._runner.pipeline.error(recording.variant, status)
        if named or len(args) != len(self._parameters):
            args = self._in_order(args, named, len(self._parameters))
        plan = self._runner.run(*self._split(args))
        # A first call need not wait for the replay library, and shapes that keep changing gain nothing.
        if plan and plan is self._last_plan and plan is not self._recorded_plan and self._may_record:
            outputs, self._recorded_plan = len(self._runner.pipeline.outputs), plan
            self._recording = record(plan[0], plan[1], self._parameters, args, outputs)
        self._last_plan = plan

    def __reduce__(self) -> tuple[Any, ...]:
        """Code for the host is compiled again for the host that loads it."""
        pipeline = self._runner.pipeline
        listed = self._parameters[: -len(pipeline.outputs)]
        target = None if pipeline.target == get_jit_target_from_environment() else pipeline.target
        return _unpickled, (pipeline.program, listed, target)

    def _split(self, args: tuple[Any, ...]) -> tuple[list[Any], bytes]:
        """The buffers, and the scalars packed."""
        values, buffers = [], []
        for position in self._scalar_positions:
            values.append(args[position])
        for position in self._buffer_positions:
            buffers.append(args[position])
        for literal in self._literals:
            buffers.insert(-len(self._runner.pipeline.outputs), literal.buffer)
        return buffers, self._runner.packed(values)

    def _in_order(self, args: tuple[Any, ...], named: dict[str, Any], count: int) -> tuple[Any, ...]:
        names = [parameter.name for parameter in self._parameters[:count]]
        fix = (
            f"pass {', '.join(names)}"
            + ": the inputs, then the outputs to fill" * (count == len(self._parameters))
            + "."
        )
        rest = names[len(args) :]
        if unknown := [name for name in named if name not in rest]:
            how = "given twice" if unknown[0] in names else "not one of this pipeline's"
            raise HalideError(f"The argument {unknown[0]} is {how}.", fix)
        if len(args) + len(named) != len(names):
            raise HalideError(
                f"The pipeline takes {len(names)} arguments, but got {len(args) + len(named)}.", fix
            )
        return (*args, *(named[name] for name in rest))


def _unpickled(program: Program, listed: list[Parameter], target: Target | None) -> Callable:
    return Callable(JitPipeline(program, listed, target or get_jit_target_from_environment()), len(listed))
