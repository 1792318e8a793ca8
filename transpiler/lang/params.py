"""`Param` and `ImageParam`: the arguments of a pipeline."""

import enum
from collections.abc import Sequence
from typing import Any, NoReturn, Self

from ..errors import HalideError, user_location
from ..ir import build, op
from ..ir.node import Node, Variable, make, sweep
from ..ir.types import HANDLE
from ..native.arguments import scalar_value
from ..program import revision
from ..program.directives import require_invariant
from ..program.names import name_or_new
from ..program.parameter import MAX_DIMENSIONS, BufferParameter, ScalarParameter
from ..program.schedule import MemoryType
from .buffer import Buffer
from .calls import call_parameter, parameter_of
from .expr import Expr, ExprLike, Indexed, Operators, beside, integer, optional_node, to_node, wrap
from .spelling import in_order
from .types import Type, public_type, value_type
from .variables import Range, ranges
lazy from .func import Func, wrapper_of
lazy from .parameter import Parameter


class Param(Operators):
    """A scalar argument: `Param(type[, name][, value])`. Setting it recompiles nothing."""

    __slots__ = ("declared",)

    def __init__(self, type: Type, name: Any = None, value: Any = None) -> None:
        if value is None and name is not None and not isinstance(name, str):
            name, value = None, name
        self.declared = ScalarParameter(name_or_new(name, "p"), value_type(type))
        if value is not None:
            self.set(value)

    def _node(self) -> Node:
        return self.declared.variable

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        return self.declared.name

    def type(self) -> Type:
        """The type of its value."""
        return public_type(self.declared.dtype)

    def set(self, value: Any) -> None:
        """Gives the value for `realize` to use."""
        self.declared.value = scalar_value(self.declared, value)

    def _limit(self, value: ExprLike) -> Node | None:
        revision.advance()
        if optional_node(value) is None:
            return None
        node = beside(value, self.declared.dtype)
        require_invariant(node, f"The range of {self.name()}")
        return build.cast(self.declared.dtype, node)

    def set_min_value(self, least: ExprLike) -> None:
        """Has each call check that it is at least this."""
        self.declared.least = self._limit(least)

    def set_max_value(self, most: ExprLike) -> None:
        """Has each call check that it is at most this."""
        self.declared.most = self._limit(most)

    def set_range(self, least: ExprLike, most: ExprLike) -> None:
        """Limits that each call checks, and that the compiler may then rely on."""
        self.set_min_value(least)
        self.set_max_value(most)

    def min_value(self) -> Expr:
        """The lower limit, or an undefined Expr."""
        return wrap(self.declared.least)

    def max_value(self) -> Expr:
        """The upper limit, or an undefined Expr."""
        return wrap(self.declared.most)

    def set_estimate(self, value: ExprLike) -> None:
        """Tells the autoscheduler the usual value."""
        self.declared.estimate = to_node(value)

    def parameter(self) -> Any:
        """The same argument as a Parameter."""
        return Parameter.of(self.declared)

    def __repr__(self) -> str:
        return f"<transpiler.Param '{self.name()}' type {self.type()}>"


def user_context_value() -> Expr:
    """A handle for C functions: the first argument under the feature user_context, or else null."""
    return wrap(make(op.TARGET_QUERY, HANDLE, (), ("user_context", None)))


class Dimension:
    """One dimension of a buffer argument. A constraint is checked at each call and then relied on."""

    def __init__(self, parameter: BufferParameter, position: int) -> None:
        if not isinstance(position, int) or not 0 <= position < parameter.rank:
            raise HalideError(
                f"{parameter.name} has {parameter.rank} dimensions, so it has no dimension {position}.",
                "number them from 0.",
            )
        self._parameter, self._dimension = parameter, parameter.dims[position]

    def min(self) -> Expr:
        """The first coordinate."""
        return wrap(self._dimension.min)

    def extent(self) -> Expr:
        """The number of coordinates."""
        return wrap(self._dimension.extent)

    def stride(self) -> Expr:
        """The distance between neighbours, in elements."""
        return wrap(self._dimension.stride)

    def max(self) -> Expr:
        """The last coordinate."""
        return self.min() + self.extent() - 1

    def _constrain(self, variable: Variable, value: ExprLike) -> Dimension:
        node = None if optional_node(value) is None else integer(value, f"The constraint on {variable.name}")
        if node is not None:
            require_invariant(node, f"The constraint on {variable.name}")
        self._dimension.constraints[variable] = node
        self._dimension.location = user_location()
        revision.advance()
        return self

    def set_min(self, min: ExprLike) -> Dimension:
        """Requires this first coordinate."""
        return self._constrain(self._dimension.min, min)

    def set_extent(self, extent: ExprLike) -> Dimension:
        """Requires this extent."""
        return self._constrain(self._dimension.extent, extent)

    def set_stride(self, stride: ExprLike) -> Dimension:
        """Emitted C expects a stride of 1 in dimension 0, unless an undefined Expr lifts that."""
        return self._constrain(self._dimension.stride, stride)

    def set_bounds(self, min: ExprLike, extent: ExprLike) -> Dimension:
        """Requires this min and this extent."""
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Dimension:
        """Tells the autoscheduler the usual range."""
        self._dimension.estimate = integer(min, "An estimate"), integer(extent, "An estimate")
        return self

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer, so that constraints can be chained."""
        return Dimension(self._parameter, dimension)


class OutputImageParam:
    """The buffer that a Func is realized into, as far as it is known when compiling."""

    def __init__(self, declared: BufferParameter | None = None) -> None:
        self._declared = declared

    @property
    def declared(self) -> BufferParameter:
        """The compiler's own record of it."""
        if self._declared is None:
            raise HalideError(
                "This ImageParam is undefined.", "make it with a type and a number of dimensions."
            )
        return self._declared

    def defined(self) -> bool:
        """False if it was made without a type."""
        return self._declared is not None

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        return self.declared.name

    def type(self) -> Type:
        """The type of the elements."""
        return public_type(self.declared.dtype)

    def dimensions(self) -> int:
        """The number of dimensions."""
        return self.declared.rank

    def dim(self, dimension: int) -> Dimension:
        """One dimension, for its min, extent and stride, and for constraints on them."""
        return Dimension(self.declared, dimension)

    def left(self) -> Expr:
        """The first coordinate of dimension 0."""
        return self.dim(0).min()

    def right(self) -> Expr:
        """The last coordinate of dimension 0."""
        return self.dim(0).max()

    def top(self) -> Expr:
        """The first coordinate of dimension 1."""
        return self.dim(1).min()

    def bottom(self) -> Expr:
        """The last coordinate of dimension 1."""
        return self.dim(1).max()

    def width(self) -> Expr:
        """The extent of dimension 0."""
        return self.dim(0).extent()

    def height(self) -> Expr:
        """The extent of dimension 1."""
        return self.dim(1).extent()

    def channels(self) -> Expr:
        """The extent of dimension 2."""
        return self.dim(2).extent()

    def host_alignment(self) -> int:
        """The bytes that its address must be a multiple of."""
        return self.declared.host_alignment or self.declared.dtype.bytes

    def set_host_alignment(self, alignment: int) -> Self:
        """Has each call check that the buffer starts at a multiple of this many bytes."""
        if not isinstance(alignment, int) or alignment.bit_count() != 1 or alignment < 0:
            raise HalideError(f"The alignment of {self.name()} is {alignment!r}.", "give a power of two.")
        self.declared.host_alignment = alignment
        revision.advance()
        return self

    def set_estimates(self, estimates: Any) -> Self:
        """Tells the autoscheduler the usual `(min, extent)` of each dimension."""
        for position, (least, extent) in enumerate(ranges(estimates, "Estimates")):
            self.dim(position).set_estimate(wrap(least), wrap(extent))
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        """Accepts the kinds of memory that a caller's buffer can be in. The code is the same."""
        if memory_type not in (MemoryType.Auto, MemoryType.Heap, MemoryType.Stack):
            raise HalideError(
                f"store_in: the caller's buffer {self.name()} cannot be in {memory_type}.",
                "drop the directive.",
            )
        return self

    def parameter(self) -> Any:
        """The same argument as a Parameter."""
        return Parameter.of(self.declared)

    def __repr__(self) -> str:
        details = (
            f"'{self.name()}', dims: {self.dimensions()}, type: {self.type()}"
            if self.defined()
            else "undefined"
        )
        return f"<transpiler.{type(self).__name__} {details}>"


class ImageParam(OutputImageParam, Indexed):
    """A buffer argument: `ImageParam(type, dimensions[, name])`."""

    def __init__(self, type: Type | None = None, dimensions: int = 0, name: str | None = None) -> None:
        if not isinstance(dimensions, int) or not 0 <= dimensions <= MAX_DIMENSIONS:
            raise HalideError(
                f"An ImageParam has from 0 to {MAX_DIMENSIONS} dimensions, not {dimensions!r}.",
                'write it as in hl.ImageParam(hl.UInt(8), 2, "input").',
            )
        super().__init__(
            None if type is None else BufferParameter(name_or_new(name, "p"), value_type(type), dimensions)
        )

    def __getitem__(self, key: Any) -> Expr:
        return call_parameter(self.declared, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise HalideError(
            f"ImageParam {self.name()} is an input, so it cannot be assigned to.", "define a Func from it."
        )

    def set(self, buffer: Any) -> None:
        """Binds a Buffer or an array, without copying, for `realize` to read."""
        declared = self.declared
        buffer = buffer if isinstance(buffer, Buffer) else Buffer(buffer)
        if buffer.defined() and (buffer.dtype is not declared.dtype or len(buffer.mins) != declared.rank):
            raise HalideError(
                f"ImageParam {declared.name} is {declared.dtype} with {declared.rank} dimensions, "
                f"but was given {buffer.dtype} with {len(buffer.mins)}.",
                "convert or reshape the array, or declare the ImageParam to match it.",
            )
        if declared.buffer is None and buffer.array is not None:
            sweep(buffer.array.nbytes)
        declared.buffer = buffer if buffer.defined() else None

    def get(self) -> Buffer:
        """The Buffer that is bound, or an undefined one."""
        return Buffer() if self.declared.buffer is None else self.declared.buffer

    def reset(self) -> None:
        """Lets go of the Buffer that is bound."""
        self.declared.buffer = None

    def in_(self, consumers: Any = None) -> Func:
        """A Func that copies this buffer for the consumers, or for all of them, and can be scheduled."""
        return wrapper_of(self.declared, consumers)

    def trace_loads(self) -> None:
        """Prints each value as it is loaded."""
        self.declared.trace_loads = True
        revision.advance()


class ArgumentKind(enum.Enum):
    """Whether an argument is a scalar, an input buffer or an output buffer."""

    InputScalar = 0
    InputBuffer = 1
    OutputBuffer = 2


class ArgumentEstimates:
    """The values that an argument is expected to have."""

    def __init__(self, declared: ScalarParameter | BufferParameter | None = None) -> None:
        self.scalar_def = self.scalar_min = self.scalar_max = self.scalar_estimate = Expr()
        if isinstance(declared, ScalarParameter):
            self.scalar_def, self.scalar_estimate = wrap(declared.default), wrap(declared.estimate)
            self.scalar_min, self.scalar_max = wrap(declared.least), wrap(declared.most)
        dims = declared.dims if isinstance(declared, BufferParameter) else []
        self.buffer_estimates = [Range(*map(wrap, dim.estimate or ())) for dim in dims]


class Argument:
    """A description of a Param, an ImageParam or a Buffer as an argument."""

    def __init__(self, source: Any = None, **named: Any) -> None:
        source = next(iter(in_order("Argument", named, "im param buffer")), source)
        self.declared = None if source is None else declared_parameter(source)
        is_buffer = isinstance(self.declared, BufferParameter)
        self.name = self.declared.name if self.declared else ""
        self.type = public_type(self.declared.dtype) if self.declared else Type()
        self.dimensions = self.declared.rank if isinstance(self.declared, BufferParameter) else 0
        self.kind = ArgumentKind.InputBuffer if is_buffer else ArgumentKind.InputScalar
        if type(source) is OutputImageParam:
            self.kind = ArgumentKind.OutputBuffer
        self.argument_estimates = ArgumentEstimates(self.declared)


def declared_parameter(source: Any) -> ScalarParameter | BufferParameter:
    if isinstance(source, Buffer):
        return parameter_of(source)
    declared = getattr(source, "declared", source)
    if not isinstance(declared, (ScalarParameter, BufferParameter)):
        raise HalideError(
            f"An argument must be a Param, an ImageParam or a Buffer, not a {type(source).__name__}.",
            "list the pipeline's inputs; its outputs are added after them.",
        )
    return declared


def declared_parameters(arguments: Sequence[Any]) -> list[ScalarParameter | BufferParameter]:
    if not isinstance(arguments, (list, tuple)):
        raise HalideError(
            "The arguments must be a list of Params and ImageParams.", "write it as in [image, gain]."
        )
    return [declared_parameter(argument) for argument in arguments]
