"""`Parameter`: a view of what stands behind a Param, an ImageParam or an output buffer."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..errors import HalideError
from ..ir import build
from ..ir.node import Node
from ..ir.types import I32, Number
from ..program.parameter import BufferParameter, ScalarParameter
from ..program.schedule import MemoryType
from .buffer import Buffer
from .expr import Expr, ExprLike, beside, integer, optional_node, wrap
from .params import ArgumentEstimates, Dimension, ImageParam, OutputImageParam, Param
from .types import Type, public_type

Declared = ScalarParameter | BufferParameter


@dataclass
class _Notes:
    """What can be set and read back, but means nothing to the compiler."""

    memory_type: MemoryType = MemoryType.Auto
    half_estimates: dict[int, list[Node | None]] = field(default_factory=dict)


_notes: WeakKeyDictionary[Declared, _Notes] = WeakKeyDictionary()


class BufferConstraint(NamedTuple):
    """What is required and expected of one dimension. An undefined Expr stands for anything."""

    min: Expr
    extent: Expr
    stride: Expr
    min_estimate: Expr
    extent_estimate: Expr


class Parameter:
    """`Parameter(type, is_buffer, dimensions[, name])`, another view of a Parameter, or an undefined one."""

    def __init__(
        self,
        p: Parameter | Type | None = None,
        is_buffer: bool = False,
        dimensions: int = 0,
        name: str | None = None,
    ) -> None:
        self.declared: Declared | None
        if p is None or isinstance(p, Parameter):
            self.declared = p.declared if p else None
        elif is_buffer:
            self.declared = ImageParam(p, dimensions, name).declared
        elif dimensions:
            raise HalideError(f"A scalar Parameter has 0 dimensions, not {dimensions}.", "make it a buffer.")
        else:
            self.declared = Param(p, name).declared

    @staticmethod
    def of(declared: Declared) -> Parameter:
        """The Parameter for the compiler's own record of one."""
        result = Parameter()
        result.declared = declared
        return result

    def _either(self) -> Declared:
        if self.declared is None:
            raise HalideError(
                "This Parameter is undefined.", "get it from a Param's or ImageParam's parameter()."
            )
        return self.declared

    def _scalar(self) -> ScalarParameter:
        if not isinstance(declared := self._either(), ScalarParameter):
            raise HalideError(f"Parameter {declared.name} is a buffer, not a scalar.", "check is_buffer().")
        return declared

    def _buffer(self) -> BufferParameter:
        if not isinstance(declared := self._either(), BufferParameter):
            raise HalideError(f"Parameter {declared.name} is a scalar, not a buffer.", "check is_buffer().")
        return declared

    def _as_param(self) -> Param:
        result = Param.__new__(Param)
        result.declared = self._scalar()
        return result

    def _as_image(self) -> ImageParam:
        result = ImageParam.__new__(ImageParam)
        OutputImageParam.__init__(result, self._buffer())
        return result

    def _noted(self) -> _Notes:
        return _notes.setdefault(self._either(), _Notes())

    def __repr__(self) -> str:
        details = f"'{self.name()}' type {self.type()}" if self.defined() else "undefined"
        return f"<transpiler.Parameter {details}>"

    def defined(self) -> bool:
        """False only for `Parameter()`."""
        return self.declared is not None

    def same_as(self, other: Parameter) -> bool:
        """Whether the two are views of one parameter."""
        return self.declared is other.declared

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        return self._either().name

    def type(self) -> Type:
        """The type of the scalar, or of the buffer's elements."""
        return public_type(self._either().dtype)

    def is_buffer(self) -> bool:
        """Whether it is a buffer, and not a scalar."""
        return isinstance(self._either(), BufferParameter)

    def dimensions(self) -> int:
        """The number of dimensions, which is 0 for a scalar."""
        return self._buffer().rank if self.is_buffer() else 0

    def get_argument_estimates(self) -> ArgumentEstimates:
        """Its range, default and estimates together."""
        return ArgumentEstimates(self._either())

    def store_in(self, memory_type: MemoryType) -> None:
        """Records where the caller keeps the buffer. The code is the same."""
        self._as_image().store_in(memory_type)
        self._noted().memory_type = memory_type

    def memory_type(self) -> MemoryType:
        """What `store_in` was given."""
        return self._noted().memory_type

    def set_scalar(self, value: Any) -> None:
        """Gives the value for `realize` to use."""
        self._as_param().set(value)

    def scalar(self) -> Number:
        """The value that it was set to."""
        declared = self._scalar()
        if declared.value is None:
            raise HalideError(f"Parameter {declared.name} has no value.", "call set_scalar() first.")
        return bool(declared.value) if self.type().is_bool() else declared.value

    def scalar_expr(self) -> Expr:
        """That value as a constant."""
        return wrap(build.const(self._scalar().dtype, self.scalar()))

    def _typed(self, value: ExprLike) -> Node | None:
        dtype = self._scalar().dtype
        return None if optional_node(value) is None else build.cast(dtype, beside(value, dtype))

    def set_min_value(self, expr: ExprLike) -> None:
        """Has each call check that a scalar is at least this."""
        self._as_param().set_min_value(expr)

    def min_value(self) -> Expr:
        """A scalar's lower limit, or an undefined Expr."""
        return wrap(self._scalar().least)

    def set_max_value(self, expr: ExprLike) -> None:
        """Has each call check that a scalar is at most this."""
        self._as_param().set_max_value(expr)

    def max_value(self) -> Expr:
        """A scalar's upper limit, or an undefined Expr."""
        return wrap(self._scalar().most)

    def set_estimate(self, expr: ExprLike) -> None:
        """Tells the autoscheduler a scalar's usual value."""
        self._scalar().estimate = self._typed(expr)

    def estimate(self) -> Expr:
        """A scalar's usual value, or an undefined Expr."""
        return wrap(self._scalar().estimate)

    def set_default_value(self, expr: ExprLike) -> None:
        """Gives a scalar a value that stands in for an estimate."""
        self._scalar().default = self._typed(expr)

    def default_value(self) -> Expr:
        """The value that stands in for an estimate, or an undefined Expr."""
        return wrap(self._scalar().default)

    def set_buffer(self, buffer: Any) -> None:
        """Binds a Buffer or an array, without copying."""
        self._as_image().set(buffer)

    def buffer(self) -> Buffer:
        """The Buffer that is bound, or an undefined one."""
        return self._as_image().get()

    def set_host_alignment(self, bytes: int) -> None:
        """Has each call check that the buffer starts at a multiple of this many bytes."""
        self._as_image().set_host_alignment(bytes)

    def host_alignment(self) -> int:
        """The bytes that a buffer's address must be a multiple of."""
        return self._as_image().host_alignment()

    def _dimension(self, dim: int) -> Dimension:
        return Dimension(self._buffer(), dim)

    def set_min_constraint(self, dim: int, expr: ExprLike) -> None:
        """Has each call check a dimension's min."""
        self._dimension(dim).set_min(expr)

    def set_extent_constraint(self, dim: int, expr: ExprLike) -> None:
        """Has each call check a dimension's extent."""
        self._dimension(dim).set_extent(expr)

    def set_stride_constraint(self, dim: int, expr: ExprLike) -> None:
        """Has each call check a dimension's stride."""
        self._dimension(dim).set_stride(expr)

    def _estimates(self, dim: int) -> list[Node | None]:
        self._dimension(dim)  # Checks the number.
        whole = self._buffer().dims[dim].estimate
        return [*whole] if whole else self._noted().half_estimates.get(dim, [None, None])

    def _estimate(self, dim: int, which: int, expr: ExprLike) -> None:
        pair = self._noted().half_estimates[dim] = self._estimates(dim)
        pair[which] = None if optional_node(expr) is None else integer(expr, "An estimate")
        least, extent = pair
        self._buffer().dims[dim].estimate = (least, extent) if least and extent else None

    def set_min_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Tells the autoscheduler a dimension's usual min."""
        self._estimate(dim, 0, expr)

    def set_extent_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Tells the autoscheduler a dimension's usual extent."""
        self._estimate(dim, 1, expr)

    def _constraint(self, dim: int) -> BufferConstraint:
        estimates, declared = self._estimates(dim), self._buffer().dims[dim]
        given = ({declared.stride: build.const(I32, 1)} if dim == 0 else {}) | declared.constraints
        required = [given.get(part) for part in (declared.min, declared.extent, declared.stride)]
        return BufferConstraint(*map(wrap, required + estimates))

    def buffer_constraints(self) -> list[BufferConstraint]:
        """What is required and expected of each dimension."""
        return [self._constraint(dim) for dim in range(self._buffer().rank)]

    def min_constraint(self, dim: int) -> Expr:
        """The min that a dimension must have, or an undefined Expr."""
        return self._constraint(dim).min

    def extent_constraint(self, dim: int) -> Expr:
        """The extent that a dimension must have, or an undefined Expr."""
        return self._constraint(dim).extent

    def stride_constraint(self, dim: int) -> Expr:
        """The stride that a dimension must have, or an undefined Expr."""
        return self._constraint(dim).stride

    def min_constraint_estimate(self, dim: int) -> Expr:
        """A dimension's usual min, or an undefined Expr."""
        return self._constraint(dim).min_estimate

    def extent_constraint_estimate(self, dim: int) -> Expr:
        """A dimension's usual extent, or an undefined Expr."""
        return self._constraint(dim).extent_estimate
