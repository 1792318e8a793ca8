"""A buffer argument: reading its description, and checking it against what the pipeline needs."""

from collections.abc import Callable, Sequence
from typing import Any

from ..analysis.intervals import Interval
from ..errors import Location
from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Body, ErrorCode, Evaluate, Let, check, check_status
from ..ir.traverse import substitution
from ..ir.types import BOOL, DESCRIPTOR, I32, INDEX, POINTER, TEXT, U64, Number, c_name, type_code
from ..program.parameter import BufferParameter
from .layout import Layout

_CHECK_BUFFER = CFunction("tp_check_buffer", I32, (DESCRIPTOR, I32, I32, I32))
_FAULT = CFunction("tp_buffer_fault", TEXT, (I32,))
_PROPOSE = CFunction("tp_propose", INDEX, (DESCRIPTOR, I32, INDEX, INDEX, I32), pure=False)
_OVERLAP = CFunction("tp_overlap", BOOL, (DESCRIPTOR, DESCRIPTOR))
_TYPE_CODES = ("int", "uint", "float", "handle", "bfloat")


def interval_text(region: Sequence[Interval]) -> list[str | Node]:
    """`[lo, hi] x [lo, hi]`, as parts of a message."""
    return [part for lo, hi in region for part in (" x ", "[", lo, ", ", hi, "]")][1:]


def is_empty(region: Sequence[Interval]) -> Node:
    return build.any_of(build.lt(hi, lo) for lo, hi in region)


def contains(outer: Sequence[Interval], inner: Sequence[Interval]) -> Node:
    tests = [
        t for (a, b), (lo, hi) in zip(outer, inner, strict=True) for t in (build.le(a, lo), build.le(hi, b))
    ]
    return build.binary(op.OR, build.all_of(tests), is_empty(inner))


class BufferArgument:
    """`actual` holds what the caller passed. `layout` holds what the code relies on once that is checked."""

    def __init__(
        self, parameter: BufferParameter, name: str, is_output: bool, coordinates: tuple[Number, Number]
    ) -> None:
        self.parameter, self.name, self.is_output = parameter, name, is_output
        self.rank = parameter.rank
        self.descriptor = Variable(f"{name}_buffer", DESCRIPTOR)
        parts = (("min", coordinates), ("max", coordinates), ("stride", (I32.lo, I32.hi)))
        self.actual = [
            tuple(Variable(f"{name}_{part}{d}", INDEX, bounds) for part, bounds in parts)
            for d in range(parameter.rank)
        ]
        mins, maxes, strides = ([dim[part] for dim in self.actual] for part in range(3))
        self.layout = Layout(
            name, parameter.dtype, parameter.dtype, [*mins], [*maxes], [*strides], not is_output
        )
        self.embedded: Any = None  # the array, if its values are part of the emitted C
        self._constraints: Body = []
        self._constrained: dict[tuple[int, str], Node] = {}

    @property
    def kind(self) -> str:
        return "Output" if self.is_output else "Input"

    @property
    def region(self) -> list[Interval]:
        return list(zip(self.layout.mins, self.layout.maxes, strict=True))

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.parameter.value_range(element)

    def value_bounds(self, element: int) -> None:
        return None

    def embed(self, array: Any, mins: Sequence[int]) -> None:
        self.embedded = array
        stride = 1
        for d, (least, extent) in enumerate(zip(mins, array.shape[::-1], strict=True)):
            self.layout.mins[d], self.layout.maxes[d] = index.number(least), index.number(least + extent - 1)
            self.layout.strides[d], stride = index.number(stride), stride * extent

    def variables(self, checked: bool) -> dict[Variable, Node]:
        """The value of each variable by which a program refers to this buffer's shape."""
        layout, result = self.layout, dict[Variable, Node]()
        shape = (
            zip(layout.mins, layout.maxes, layout.strides, strict=True)
            if checked or self.embedded is not None
            else self.actual
        )
        for dim, (lo, hi, stride) in zip(self.parameter.dims, shape, strict=True):
            result |= {dim.min: lo, dim.extent: index.extent(lo, hi), dim.stride: stride}
        return {variable: build.cast(I32, value) for variable, value in result.items()}

    def constrain(self, d: int, part: str, value: Node, at: Location | None, fix: str = "") -> None:
        layout, (lo, hi, _) = self.layout, self.actual[d]
        if self._constrained.get((d, part)) is value:
            return
        self._constrained[d, part] = value
        field = build.cast(INDEX, self._field(f"dim[{d}].stride"))  # which then needs no variable
        given = {"min": lo, "extent": index.extent(lo, hi), "stride": field}[part]
        self._constraints += check(
            build.eq(given, value),
            ErrorCode.constraint_violated,
            *(
                f"{self.kind} {self.name} must have {part} ",
                value,
                f" in dimension {d}, but it has ",
                given,
                ".",
            ),
            fix=fix or "pass a buffer that meets the constraint, or lift it.",
            at=at,
        )
        if part == "stride":
            layout.strides[d] = value
        elif part == "extent":
            layout.maxes[d] = index.last(layout.mins[d], value)
        else:
            if layout.maxes[d] is not hi:
                layout.maxes[d] = index.add(layout.maxes[d], index.sub(value, layout.mins[d]))
            layout.mins[d] = value

    def apply_constraints(self, convert: Callable[[Node], Node]) -> None:
        for d, dim in enumerate(self.parameter.dims):
            for part in ("min", "extent", "stride"):
                if (value := dim.constraints.get(getattr(dim, part))) is not None:
                    self.constrain(d, part, convert(value), dim.location)

    def has_stride_constraint(self, d: int) -> bool:
        return self.layout.strides[d] is not self.actual[d][2]

    def _field(self, text: str) -> Node:
        return build.intrinsic("{}->" + text, I32, self.descriptor)

    def lacks(self, memory: str) -> Node:
        """`memory` is host or device."""
        return build.intrinsic("!{}->" + memory, BOOL, self.descriptor)

    def validate(self) -> Body:
        """Checks that the description can be read at all."""
        dtype, status = self.parameter.dtype, Variable(f"{self.name}_status", I32)
        code = build.intrinsic(f"halide_type_{_TYPE_CODES[type_code(dtype)]}", I32)
        return check_status(
            status,
            _CHECK_BUFFER(self.descriptor, code, build.const(I32, dtype.bits), build.const(I32, self.rank)),
            f"{self.kind} {self.name} must be a buffer of {dtype} with {self.rank} dimensions, but ",
            *(_FAULT(status), "."),
        )

    def unpack(self) -> Body:
        pointer = self.layout.pointer
        body: Body = [
            Let(
                pointer, build.intrinsic(f"({c_name(pointer.type)}){{}}->host", pointer.type, self.descriptor)
            )
        ]
        for d, (lo, hi, stride) in enumerate(self.actual):
            least, step = (build.cast(INDEX, self._field(f"dim[{d}].{part}")) for part in ("min", "stride"))
            last = build.cast(INDEX, build.intrinsic(f"tp_last({{}}->dim[{d}])", I32, self.descriptor))
            body += [Let(lo, least), Let(hi, last), Let(stride, step)]
        return body

    def check_constraints(self) -> Body:
        alignment = self.parameter.host_alignment
        if alignment <= 1:
            return self._constraints
        address = build.intrinsic("(uintptr_t){}->host", U64, self.descriptor)
        return self._constraints + check(
            build.eq(build.binary(op.MOD, address, build.const(U64, alignment)), build.const(U64, 0)),
            ErrorCode.unaligned_host_ptr,
            f"{self.kind} {self.name} must start at a multiple of {alignment} bytes.",
            fix="allocate it aligned, or drop set_host_alignment.",
        )

    def answer_query(self, region: Sequence[Interval]) -> Body:
        """Writes the region into the description, as the constraints amend it, if that has no memory."""
        proposed = substitution(
            {
                v: end
                for dim, ends in zip(self.actual, region, strict=False)
                for v, end in zip(dim, ends, strict=False)
            }
        )
        if region and not self.is_output:
            region = [(proposed(lo), proposed(hi)) for lo, hi in self.region]
        strides = [build.const(I32, stride.value if stride.is_const else 0) for stride in self.layout.strides]
        return [
            Evaluate(_PROPOSE(self.descriptor, build.const(I32, d), *ends, strides[d]))
            for d, ends in enumerate(region)
        ]

    def check_covers(
        self, region: Sequence[Interval], reader: str, at: Location | None, condition: Node | None = None
    ) -> Body:
        """`condition` is a simpler way to say that it does."""
        fix = (
            "realize a larger region, or keep the update's coordinates inside it."
            if self.is_output
            else "add a boundary condition such as BoundaryConditions.repeat_edge, or realize less."
        )
        return check(
            condition or contains(self.region, region),
            ErrorCode.access_out_of_bounds,
            *(f"{reader} needs {self.kind.lower()} {self.name} over ", *interval_text(region)),
            *(", but the buffer covers only ", *interval_text(self.region), "."),
            fix=fix,
            at=at,
        )

    def use_on_host(self) -> Body:
        """For a pipeline without a GPU, in a program whose others may have one."""
        is_current = build.logical_not(build.intrinsic("({}->flags & 2)", BOOL, self.descriptor))
        problem = f"{self.kind} {self.name} is newer on a GPU: call halide_copy_to_host first."
        marks: Body = [Evaluate(build.intrinsic("{}->flags |= 1", POINTER, self.descriptor))]
        return (
            check(is_current, ErrorCode.device_dirty_with_no_device_support, problem) + marks * self.is_output
        )

    def check_apart_from(self, other: BufferArgument) -> Body:
        return check(
            build.logical_not(_OVERLAP(self.descriptor, other.descriptor)),
            ErrorCode.constraint_violated,
            f"{self.kind} {self.name} shares memory with {other.kind.lower()} {other.name}.",
        )
