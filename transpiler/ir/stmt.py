"""Statements. A body is a list, and what a statement declares lasts to the end of its list."""

import enum
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

from ..errors import Location
from . import op
from .node import Node, Variable, constant, make
from .types import BOOL, INDEX, DType


class LoopKind(enum.Enum):
    SERIAL = "for"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unrolled"


class GpuLevel(enum.Enum):
    BLOCK = "gpu_block"
    THREAD = "gpu_thread"


class Spread(NamedTuple):
    """What runs a parallel loop's iterations on a GPU, and along which axis of the grid or the block."""

    level: GpuLevel
    axis: int | None


ONE_THREAD = Spread(GpuLevel.THREAD, None)  # for a loop of one iteration


class Partition(enum.Enum):
    """Whether a loop's interior gets its own copy of the body, free of boundary conditions."""

    Auto = 0
    Never = 1
    Always = 2


class ErrorCode(enum.IntEnum):
    """The values of `halide_error_code_t` that pipelines return."""

    generic_error = -1
    explicit_bounds_too_small = -2
    bad_type = -3
    access_out_of_bounds = -4
    buffer_allocation_too_large = -5
    buffer_extents_too_large = -6
    constraint_violated = -8
    param_too_small = -9
    param_too_large = -10
    out_of_memory = -11
    buffer_argument_is_null = -12
    debug_to_file_failed = -13
    copy_to_host_failed = -14
    copy_to_device_failed = -15
    device_malloc_failed = -16
    device_sync_failed = -17
    no_device_interface = -19
    device_run_failed = -23
    unaligned_host_ptr = -24
    fold_factor_too_small = -26
    requirement_failed = -27
    buffer_extents_negative = -28
    gpu_device_error = -29
    specialize_fail = -31
    device_wrap_native_failed = -32
    host_is_null = -34
    host_and_device_dirty = -37
    incompatible_device_interface = -42
    bad_dimensions = -43
    device_dirty_with_no_device_support = -44
    storage_bound_too_small = -45
    split_factor_not_positive = -46


@dataclass(frozen=True)
class Failure:
    """What a failed check reports. `pieces` is the text around the values that it shows."""

    code: ErrorCode
    pieces: tuple[str, ...]
    fix: str = ""
    location: Location | None = None


@dataclass(eq=False)
class Stmt:
    """EXPRESSIONS names the fields that hold a node or a tuple of them, and BODIES those that hold bodies."""

    EXPRESSIONS: ClassVar[tuple[str, ...]] = ()
    BODIES: ClassVar[tuple[str, ...]] = ()

    def expressions(self) -> list[Node]:
        found: list[Node] = []
        for name in self.EXPRESSIONS:
            held = getattr(self, name)
            found += held if isinstance(held, tuple) else (held,)
        return found

    def bodies(self) -> list[Body]:
        return [getattr(self, name) for name in self.BODIES]

    def changed(
        self, expression: Callable[[Node], Node] | None = None, body: Callable[[Body], Body] | None = None
    ) -> Self:
        """A copy whose own expressions and bodies have been passed through the functions."""
        result = copy(self)
        if expression:
            for name in self.EXPRESSIONS:
                held = getattr(self, name)
                changed = (
                    tuple([expression(e) for e in held]) if isinstance(held, tuple) else expression(held)
                )
                setattr(result, name, changed)
        if body:
            for name in self.BODIES:
                setattr(result, name, body(getattr(self, name)))
        return result


Body = list[Stmt]


@dataclass(eq=False)
class Let(Stmt):
    """Declares a variable. Only a mutable one may be assigned to."""

    variable: Variable
    value: Node
    mutable: bool = False
    EXPRESSIONS = ("value",)


@dataclass(eq=False)
class Assign(Stmt):
    variable: Variable
    value: Node
    EXPRESSIONS = ("value",)


@dataclass(eq=False)
class Store(Stmt):
    pointer: Node
    offset: Node
    value: Node
    EXPRESSIONS = ("pointer", "offset", "value")


@dataclass(eq=False)
class AtomicAdd(Store):
    """Adds the value to the element, safely among threads."""


@dataclass(frozen=True)
class VectorAccess:
    """C text with a {} for the address, and for a store one for the value."""

    template: str
    bytes: int


@dataclass(eq=False)
class VectorStore(Store):
    access: VectorAccess


@dataclass(eq=False)
class For(Stmt):
    """Runs the body for each value from `lo` to `hi`, both included."""

    variable: Variable
    lo: Node
    hi: Node
    body: Body
    kind: LoopKind = LoopKind.SERIAL
    step: int = 1
    skip: tuple[Node, ...] = ()  # the first and last of a run of values that is left out
    most: int | None = None  # a bound on the number of iterations
    width: int = 0  # the lanes that the schedule asked for
    is_tile: bool = False  # the schedule asked for all its iterations to be written out as vectors
    is_unasked: bool = False  # no directive vectorised it, so that is done only where it pays
    independent: bool = False  # iterations may run in any order
    is_wavefront: bool = False  # they may too, as long as the loops outside keep their places
    commutes: bool = False  # its updates may come in any order, though they touch the same elements
    repeatable: bool = False  # running an iteration twice does no harm
    guarded: bool = False  # the body's loads are valid only if it runs
    partition: Partition = Partition.Auto
    location: Location | None = None  # of the directive that set the kind
    keeps_order: bool = False  # the C compiler is told not to overlap its iterations
    stays_rolled: bool = False  # whether the C compiler is told not to unroll it
    scalar: tuple[str, ...] = ()  # what it does without the vectors that were asked for, and why
    spread: Spread | None = None
    EXPRESSIONS = ("lo", "hi", "skip")
    BODIES = ("body",)


@dataclass(eq=False)
class While(Stmt):
    condition: Variable
    body: Body
    EXPRESSIONS = ("condition",)
    BODIES = ("body",)


@dataclass(eq=False)
class Barrier(Stmt):
    """Each thread of a block waits here for the others, and then sees what they have stored."""


@dataclass(eq=False)
class If(Stmt):
    condition: Node
    then: Body
    otherwise: Body = field(default_factory=list)
    guarded: bool = True  # the branches' loads are valid only under the condition
    EXPRESSIONS = ("condition",)
    BODIES = ("then", "otherwise")


@dataclass(eq=False)
class Exclusive(Stmt):
    """A body that threads run one at a time."""

    body: Body
    BODIES = ("body",)


@dataclass(eq=False)
class Comment(Stmt):
    """Above a stage's loops, `text` names the stage, `func` its Func, and `details` say what it does."""

    text: str
    details: tuple[str, ...] = ()
    func: str = ""


@dataclass(eq=False)
class Offload(Stmt):
    """A part of a stage that runs on another processor."""

    body: Body
    stage: Comment
    location: Location | None
    BODIES = ("body",)


class Placement(enum.Enum):
    AUTO = enum.auto()
    STACK = enum.auto()
    SCRATCH = enum.auto()
    SHARED = enum.auto()  # by the threads of a block


@dataclass(eq=False)
class Allocate(Stmt):
    """Declares an array of as many elements as the product of `extents`, known before any loop runs."""

    pointer: Variable
    element: DType
    extents: tuple[Node, ...]
    placement: Placement = Placement.AUTO
    location: Location | None = None
    is_private: bool = False  # in a kernel, whether each thread has its own
    EXPRESSIONS = ("extents",)


@dataclass(eq=False)
class Check(Stmt):
    """Fails the pipeline unless the condition holds. A `status` replaces the failure's code."""

    condition: Node
    failure: Failure
    shown: tuple[Node, ...] = ()
    status: tuple[Node, ...] = ()
    EXPRESSIONS = ("condition", "shown", "status")


@dataclass(eq=False)
class Print(Stmt):
    pieces: tuple[str, ...]
    shown: tuple[Node, ...]
    EXPRESSIONS = ("shown",)


@dataclass(eq=False)
class Evaluate(Stmt):
    """Evaluates a call for its effect."""

    value: Node
    EXPRESSIONS = ("value",)


@dataclass(eq=False)
class Return(Stmt):
    value: Node
    EXPRESSIONS = ("value",)


@dataclass(eq=False)
class Describe(Stmt):
    """Declares a `halide_buffer_t` for C code to use. `shape` is a min, extent and stride a dimension."""

    variable: Variable
    element: DType
    pointer: Node
    shape: tuple[Node, ...]
    EXPRESSIONS = ("pointer", "shape")


@dataclass(eq=False)
class Subroutine:
    """A C function. One that can fail returns an error code, and 0 at its end."""

    name: str
    parameters: list[Variable]
    body: Body
    result: DType | None = None
    comment: str = ""
    stage: Comment | None = None  # that of a parallel loop, whose body this is
    is_restricted: bool = False  # whether what it writes through one pointer is reached through no other


@dataclass(eq=False)
class Run(Stmt):
    """Calls a subroutine."""

    task: Subroutine
    arguments: tuple[Node, ...]
    EXPRESSIONS: ClassVar[tuple[str, ...]] = ("arguments",)


@dataclass(eq=False)
class ParallelFor(Run):
    """Calls it on up to `threads` threads, with each value of the variable before the other arguments."""

    variable: Variable
    lo: Node
    hi: Node
    threads: Node
    EXPRESSIONS = ("lo", "hi", "threads", "arguments")


def message(*parts: str | Node) -> tuple[tuple[str, ...], tuple[Node, ...]]:
    """Splits text and values into the values and the pieces of text before, between and after them."""
    pieces, shown = [""], []
    for part in parts:
        if isinstance(part, str) or (part.is_const and part.type is INDEX):
            pieces[-1] += part if isinstance(part, str) else str(part.value)
        else:
            shown.append(part)
            pieces.append("")
    return tuple(pieces), tuple(shown)


def check(
    condition: Node, code: ErrorCode, *parts: str | Node, fix: str = "", at: Location | None = None
) -> Body:
    """A check with the message `parts`, or nothing if the condition is known to hold."""
    if condition.equals(1):
        return []
    pieces, shown = message(*parts)
    return [Check(condition, Failure(code, pieces, fix, at), shown)]


def check_status(status: Variable, call: Node, *parts: str | Node, at: Location | None = None) -> Body:
    """Makes a call, and fails with its result unless that is 0."""
    pieces, shown = message(*parts)
    succeeded = make(op.EQ, BOOL, (status, constant(status.type, 0)))
    return [
        Let(status, call),
        Check(succeeded, Failure(ErrorCode.generic_error, pieces, "", at), shown, (status,)),
    ]


def on_one_thread(body: Body, owner: str = "", at: Location | None = None) -> For:
    once, zero = Variable("once", INDEX, (0, 0), owner), constant(INDEX, 0)
    return For(once, zero, zero, body, LoopKind.PARALLEL, location=at, spread=ONE_THREAD)


def walk(body: Body) -> Iterator[Stmt]:
    """Every statement at any depth, in order."""
    pending = body[::-1]
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in stmt.bodies()[::-1]:
            pending += inner[::-1]


def expressions_in(body: Body) -> list[Node]:
    return [node for stmt in walk(body) for node in stmt.expressions()]


def written_by(body: Body) -> set[Variable]:
    """The variables that are assigned, and the pointers that are written through."""
    found: set[Variable] = set()
    for stmt in walk(body):
        if isinstance(stmt, Assign):
            found.add(stmt.variable)
        elif isinstance(stmt, (Store, Describe)):
            found.add(base_pointer(stmt.pointer))
        elif isinstance(stmt, (Evaluate, Run)) or (
            isinstance(stmt, Let) and stmt.value.op == op.EXTERN and not stmt.value.value.pure
        ):
            found.update(v for node in stmt.expressions() for v in node.free if is_writable_pointer(v))
    return found


def is_pointer(node: Node) -> bool:
    return node.type.name.endswith("*")


def is_writable_pointer(node: Node) -> bool:
    return is_pointer(node) and not node.type.name.startswith("const")


def declared_by(body: Body) -> set[Variable]:
    found: set[Variable] = set()
    for stmt in walk(body):
        if isinstance(stmt, (Let, For, Describe)):
            found.add(stmt.variable)
        elif isinstance(stmt, Allocate):
            found.add(stmt.pointer)
    return found


def free_in(body: Body) -> set[Variable]:
    """The variables that the body uses but does not declare."""
    used: set[Variable] = {stmt.variable for stmt in walk(body) if isinstance(stmt, Assign)}
    return used.union(*(node.free for node in expressions_in(body))) - declared_by(body)


def base_pointer(pointer: Node) -> Variable:
    while not isinstance(pointer, Variable):
        pointer = pointer.args[0]
    return pointer


def rewrite(body: Body, expression: Callable[[Node], Node]) -> Body:
    """Passes every expression through the function, and drops the branches and checks that this decides."""
    result: Body = []
    for stmt in body:
        stmt = stmt.changed(expression)
        if isinstance(stmt, If) and stmt.condition.is_const:
            result += rewrite(stmt.then if stmt.condition.value else stmt.otherwise, expression)
        elif not (isinstance(stmt, Check) and stmt.condition.equals(1)):
            result.append(
                stmt.changed(body=lambda inner: rewrite(inner, expression)) if stmt.BODIES else stmt
            )
    return result


def when(condition: Node, then: Body, otherwise: Body | None = None, guarded: bool = True) -> Body:
    if condition.is_const:
        return then if condition.value else otherwise or []
    return [If(condition, then, otherwise or [], guarded)] if then or otherwise else []
