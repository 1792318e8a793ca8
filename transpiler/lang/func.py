"""`Func`: its definitions, and the directives that say where it is computed and stored."""

import operator
from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

from ..errors import HalideError, user_location
from ..ir import op
from ..ir.node import Node
from ..program import revision
from ..program.devices import with_only
from ..program.directives import StageEditor, require_invariant
from ..program.function import Definition, Function
from ..program.names import name_or_new
from ..program.parameter import MAX_DIMENSIONS
from ..program.pipeline import Program
from ..program.schedule import DimensionSchedule, FunctionSchedule, Level, MemoryType, Placed
from ..program.wrappers import Source, clone_in, wrap_in
from ..target import DeviceAPI, Target, get_jit_target_from_environment
from .buffer import Buffer
from .calls import FuncRef, assign, is_tuple
from .compiling import Compiling
from .expr import Expr, ExprLike, Indexed, integer, optional_node, wrap
from .externs import define_extern
from .params import ImageParam, OutputImageParam
from .recording import records
from .spelling import also_named, as_list, in_order, member, spread
from .stage import AnyVar, LoopLevel, Scheduling, Stage, function_of
from .types import Type, public_type, value_type
from .variables import PLACEHOLDER, RVar, Var, implicit_variables, loop_variable, ranges

_level_keywords = also_named(loop_level="f", rvar="var")
_consumer_keywords = also_named(f="consumers", fs="consumers")


class EvictionKey:
    """A label for a memoized Func's cache entries. Entries here are evicted by age alone."""

    def __init__(self, key: ExprLike = None) -> None:
        self.key = key


@records(
    "compute_at compute_root compute_inline store_at store_root hoist_storage hoist_storage_root store_in "
    "bound bound_extent align_bounds align_extent align_storage bound_storage fold_storage reorder_storage "
    "memoize",
    lambda func: func.function.schedule.directives,
)
class Func(Indexed, Scheduling, Compiling):
    """A function over the integer grid, defined by `f[x, y] = value`.

    `Func(name)`, `Func(type or types, dimensions, name)`, or `Func(Expr, Buffer or ImageParam)`.
    """

    def __init__(self, *args: Any, name: str | None = None, **declared: Any) -> None:
        args += in_order("Func", declared, "required_type required_types required_dimensions")
        if args and isinstance(args[-1], str):
            args, name = args[:-1], args[-1]
        self.function = Function(name_or_new(name, "f"))
        match args:
            case ():
                pass
            case (Func() as other,):
                self.function = other.function
            case (Buffer() | ImageParam() as source,):
                self[Var.of(PLACEHOLDER)] = source[Var.of(PLACEHOLDER)]
            case (value,):
                self[Var.of(PLACEHOLDER)] = value
            case (types, int(dimensions)) if types and 0 <= dimensions <= MAX_DIMENSIONS:
                self.function.declare(tuple(map(value_type, as_list(types))), dimensions)
            case _:
                raise HalideError(
                    f"Func takes a name, or a type, 0 to {MAX_DIMENSIONS} dimensions and a name.",
                    'write hl.Func("f") or hl.Func(hl.Int(32), 2, "f").',
                )

    @staticmethod
    def of(function: Function) -> Func:
        """The Func for the compiler's own record of one."""
        result = Func.__new__(Func)
        result.function = function
        return result

    def __getitem__(self, key: Any) -> FuncRef:
        return FuncRef(self.function, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self.function, key, value)

    def __repr__(self) -> str:
        return f"<transpiler.Func '{self.name()}'>"

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        return self.function.name

    def defined(self) -> bool:
        """Whether it has a definition yet."""
        return self.function.defined

    def _declared(self, user: str) -> Function:
        if self.function.dtypes is None:
            raise HalideError(f"{user}: Func {self.name()} has no definition yet.", "define it first.")
        return self.function

    def _first(self, user: str) -> Definition:
        if self.is_extern():
            raise HalideError(
                f"{user}: Func {self.name()} is extern, so it has no loops or values of its own.",
                f"schedule the wrapper {self.name()}.in_() instead.",
            )
        if not self.function.stages:
            raise HalideError(f"{user}: Func {self.name()} has no definition yet.", "define it first.")
        return self.function.stages[0]

    def _update(self, position: int, user: str) -> Definition:
        count = self.num_update_definitions()
        if not isinstance(position, SupportsIndex) or not 0 <= operator.index(position) < count:
            raise HalideError(
                f"{user}: Func {self.name()} has {count} updates, so there is no update {position!r}.",
                "updates are numbered from 0, and the first definition is not one of them.",
            )
        return self.function.stages[position + 1]

    def _editor(self) -> StageEditor:
        return StageEditor(self.function, 0, self._first("A schedule directive"))

    def _program(self) -> Program:
        return Program([self.function])

    def dimensions(self) -> int:
        """The number of coordinates that it takes."""
        return self._declared("dimensions").rank or 0

    def outputs(self) -> int:
        """The number of values at each point."""
        return len(self._declared("outputs").outputs)

    def types(self) -> list[Type]:
        """The type of each value of its tuple."""
        return [public_type(output.dtype) for output in self._declared("types").outputs]

    def _only(self, values: Sequence[Any], user: str) -> Any:
        if len(values) != 1:
            raise HalideError(f"{user}: Func {self.name()} gives a tuple.", f"use {user}s() instead.")
        return values[0]

    def type(self) -> Type:
        """The type of its value."""
        result: Type = self._only(self.types(), "type")
        return result

    def args(self) -> list[Var]:
        """The Vars of the first definition."""
        return [Var.of(variable) for variable in self.function.args]

    def values(self) -> tuple[Expr, ...]:
        """The right side of the first definition, as a tuple."""
        return tuple(map(wrap, self._first("values").values))

    def value(self) -> Expr:
        """The right side of the first definition."""
        return Expr(self._only(self.values(), "value"))

    def has_update_definition(self) -> bool:
        """Whether it has any definition after the first."""
        return len(self.function.stages) > 1

    def num_update_definitions(self) -> int:
        """The number of definitions after the first."""
        return max(len(self.function.stages) - 1, 0)

    def update_args(self, idx: int = 0) -> list[Expr]:
        """The coordinates that an update stores to."""
        return list(map(wrap, self._update(idx, "update_args").args))

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        """The right side of an update, as a tuple."""
        return tuple(map(wrap, self._update(idx, "update_values").values))

    def update_value(self, idx: int = 0) -> Expr:
        """The right side of an update."""
        return Expr(self._only(self.update_values(idx), "update_value"))

    def rvars(self, idx: int = 0) -> list[RVar]:
        """The reduction variables of an update."""
        domain = self._update(idx, "rvars").domain
        return list(map(RVar.of, domain.variables if domain else []))

    def update(self, idx: int = 0) -> Stage:
        """An update definition, to be scheduled."""
        definition = self._update(idx, "update")
        return Stage(StageEditor(self.function, idx + 1, definition))

    def output_buffers(self) -> list[OutputImageParam]:
        """As `output_buffer`, for each value of a tuple."""
        return list(map(OutputImageParam, self._declared("output_buffers").outputs))

    def output_buffer(self) -> OutputImageParam:
        """The buffer that this Func is realized into, for constraints on it."""
        result: OutputImageParam = self._only(self.output_buffers(), "output_buffer")
        return result

    def define_extern(self, function_name: str, params: Sequence[Any], *shape: Any, **named: Any) -> None:
        """Has a C function fill this Func: `define_extern(name, params, type(s), dimensions or Vars)`.

        Pass its text as `source=`, or have it loaded in the process or linked with the emitted C.
        """
        define_extern(self.function, function_name, params, *shape, **named)

    def is_extern(self) -> bool:
        """Whether `define_extern` defined it."""
        return self.function.extern is not None

    def extern_function_name(self) -> str:
        """The C function that fills it, or ""."""
        return self.function.extern.symbol if self.function.extern else ""

    def _schedule(self) -> FunctionSchedule:
        revision.advance()
        return self.function.schedule

    @staticmethod
    def _level(user: str, f: Func | LoopLevel, var: AnyVar) -> Placed:
        return Placed(
            f.level if isinstance(f, LoopLevel) else Level(function_of(f, user), loop_variable(var))
        )

    @_level_keywords
    def compute_at(self, f: Func | LoopLevel, var: AnyVar = None) -> Self:
        """Computes as much as is needed in each iteration of a consumer's loop."""
        self._schedule().compute = self._level("compute_at", f, var)
        return self

    def compute_root(self) -> Self:
        """Computes all that is needed once, before any consumer."""
        return self.compute_at(LoopLevel.root())

    def compute_inline(self) -> Self:
        """Computes each value where it is used. This is the default."""
        return self.compute_at(LoopLevel.inlined())

    @_level_keywords
    def store_at(self, f: Func | LoopLevel, var: AnyVar = None) -> Self:
        """Keeps values for a whole iteration of this loop, so that inner iterations reuse them."""
        self._schedule().store = self._level("store_at", f, var)
        return self

    def store_root(self) -> Self:
        """Keeps values for the whole call, so that every loop reuses them."""
        return self.store_at(LoopLevel.root())

    @_level_keywords
    def hoist_storage(self, f: Func | LoopLevel, var: AnyVar = None) -> Self:
        """Allocates at this loop or further out, without reusing values."""
        self._schedule().hoist = self._level("hoist_storage", f, var)
        return self

    def hoist_storage_root(self) -> Self:
        """Allocates once for each call, without reusing values."""
        return self.hoist_storage(LoopLevel.root())

    def store_in(self, memory_type: MemoryType) -> Self:
        """Keeps the storage on the heap, on the stack, in registers, or in a GPU block's shared memory."""
        if member(MemoryType, memory_type) in (
            MemoryType.GPUTexture,
            MemoryType.LockedCache,
            MemoryType.VTCM,
        ):
            raise HalideError(
                f"store_in: {memory_type} is not supported for {self.name()}.",
                "use Heap, Stack, Register or GPUShared.",
            )
        self._schedule().memory = memory_type
        return self

    def _copying(self, directive: str) -> Self:
        function = self._declared(directive)
        values = function.stages[0].values if len(function.stages) == 1 else ()
        if not values or any(v.op != op.CALL or v.args != tuple(function.args) for v in values):
            raise HalideError(
                f"{directive}: {self.name()} is not a plain copy of another Func or of an input.",
                f"call it on a wrapper, as in f.in_().{directive}().",
            )
        return self.compute_root() if self._schedule().compute.level.is_inline else self

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Has a wrapper keep its copy of the values on the GPU."""
        loops = self._copying("copy_to_device").args()[:3]
        if not loops:
            return self.gpu_single_thread(device_api)
        sizes = ((256,), (32, 8), (32, 8, 1))[len(loops) - 1]
        return self.gpu_tile(*loops, *(Var(f"{loop.name()}i") for loop in loops), *sizes, device_api)

    def copy_to_host(self) -> Self:
        """Has a wrapper keep its copy of the values on the host."""
        return self._copying("copy_to_host")

    def _position(self, var: AnyVar, user: str) -> int:
        args, variable = self._declared(user).args, loop_variable(var)
        names = [arg.name for arg in args]
        if variable in args:
            return args.index(variable)
        if names.count(variable.name) != 1:
            raise HalideError(
                f"{user}: {variable.name} is not a dimension of {self.name()}.",
                f"name a Var from its first definition: {', '.join(names)}.",
            )
        return names.index(variable.name)

    def _dimension(self, var: AnyVar, user: str) -> DimensionSchedule:
        dimension = self._schedule().dims[self._position(var, user)]
        dimension.location = user_location()
        return dimension

    def _size(self, value: ExprLike, user: str, least: int | None = 1) -> Node:
        node = integer(value, f"The argument of {user}")
        require_invariant(node, f"The argument of {user} on {self.name()}")
        if least is not None and node.hi < least:
            raise HalideError(f"{user} on {self.name()} got {node!r}.", f"give a value of at least {least}.")
        return node

    def bound(self, var: AnyVar, min: ExprLike, extent: ExprLike) -> Self:
        """Computes exactly this range of a dimension; needing more is an error."""
        least = None if optional_node(min) is None else self._size(min, "bound", None)
        count = None if optional_node(extent) is None else self._size(extent, "bound", 0)
        dimension = self._dimension(var, "bound")
        dimension.min, dimension.extent = least, count
        return self

    def bound_extent(self, var: AnyVar, extent: ExprLike) -> Self:
        """Fixes the extent of a dimension, wherever it starts."""
        self._dimension(var, "bound_extent").extent = self._size(extent, "bound_extent")
        return self

    def align_bounds(self, var: AnyVar, modulus: ExprLike, remainder: ExprLike = 0) -> Self:
        """Widens the computed range to start at `remainder` and have a whole number of `modulus`."""
        dimension = self._dimension(var, "align_bounds")
        dimension.modulus = self._size(modulus, "align_bounds")
        dimension.remainder = self._size(remainder, "align_bounds", None)
        return self

    def align_extent(self, var: AnyVar, modulus: ExprLike) -> Self:
        """Rounds the computed extent up to a multiple."""
        self._dimension(var, "align_extent").modulus = self._size(modulus, "align_extent")
        return self

    def align_storage(self, dim: AnyVar, alignment: ExprLike) -> Self:
        """Rounds the stored extent up to a multiple."""
        self._dimension(dim, "align_storage").storage_alignment = self._size(alignment, "align_storage")
        return self

    def bound_storage(self, dim: AnyVar, bound: ExprLike) -> Self:
        """Stores exactly this extent; needing more is an error."""
        self._dimension(dim, "bound_storage").storage_extent = self._size(bound, "bound_storage")
        return self

    def fold_storage(self, dim: AnyVar, extent: ExprLike, fold_forward: bool = True) -> Self:
        """Stores a dimension in a ring of this extent; needing more at once is an error."""
        dimension = self._dimension(dim, "fold_storage")
        dimension.fold, dimension.fold_forward = self._size(extent, "fold_storage"), bool(fold_forward)
        return self

    def reorder_storage(self, *variables: AnyVar, dims: Sequence[AnyVar] = ()) -> Self:
        """Lays these dimensions out in this order, innermost first."""
        positions = [self._position(dim, "reorder_storage") for dim in (*spread(variables), *dims)]
        if len(set(positions)) < len(positions):
            raise HalideError(
                f"reorder_storage: a dimension of {self.name()} is named twice.", "name each once."
            )
        schedule, moved = self._schedule(), iter(positions)
        schedule.storage_order = [next(moved) if d in positions else d for d in schedule.storage_order]
        return self

    def set_estimate(self, var: AnyVar, min: ExprLike, extent: ExprLike) -> Self:
        """Tells the autoscheduler a dimension's usual range."""
        estimate = integer(min, "An estimate"), integer(extent, "An estimate")
        self.function.schedule.dims[self._position(var, "set_estimate")].estimate = estimate
        return self

    def set_estimates(self, estimates: Any) -> Self:
        """Tells the autoscheduler the usual `(min, extent)` of each dimension."""
        pairs = ranges(estimates, "Estimates")
        if len(pairs) != self.dimensions():
            raise HalideError(
                f"set_estimates: {self.name()} has {self.dimensions()} dimensions, not {len(pairs)}.",
                "give a (min, extent) for each dimension.",
            )
        for var, (least, extent) in zip(self.args(), pairs, strict=True):
            self.set_estimate(var, wrap(least), wrap(extent))
        return self

    def memoize(self, eviction_key: EvictionKey | None = None) -> Self:
        """Keeps the values between calls, and reuses them while their region and Params stay the same."""
        schedule = self._schedule()
        schedule.memoized, schedule.memoized_at = True, user_location()
        return self

    def async_(self) -> Self:
        """Permits computing this Func beside its consumers. Here it still runs before them, in order."""
        return self

    def ring_buffer(self, extent: ExprLike) -> Self:
        """Permits an `async_` producer to run ahead. Since it runs in order, one buffer serves."""
        self._size(extent, "ring_buffer")
        return self

    @_consumer_keywords
    def in_(self, consumers: Func | Sequence[Func] | None = None) -> Func:
        """A Func that copies this one for the consumers, or for all of them, and can be scheduled."""
        return wrapper_of(self.function, consumers)

    @_consumer_keywords
    def clone_in(self, consumers: Func | Sequence[Func]) -> Func:
        """A Func with these definitions that the consumers call instead."""
        return Func.of(clone_in(self.function, _functions(consumers, "clone_in")))

    def trace_loads(self) -> Self:
        """Prints each value as it is loaded."""
        self._schedule().trace_loads = True
        return self

    def trace_stores(self) -> Self:
        """Prints each value as it is stored."""
        self._schedule().trace_stores = True
        return self

    def trace_realizations(self) -> Self:
        """Prints each region as it is allocated, produced and consumed."""
        self._schedule().trace_realizations = True
        return self

    def add_trace_tag(self, trace_tag: str) -> Self:
        """Adds a line of text to the start of this Func's traces."""
        self._schedule().trace_tags.append(str(trace_tag))
        return self

    def debug_to_file(self, filename: Any) -> None:
        """Writes the Func's values to a .npy file each time that they are computed."""
        if not str(filename).endswith(".npy"):
            raise HalideError(
                f"debug_to_file cannot write {self.name()} to {filename}.", "use a name that ends in .npy."
            )
        schedule = self._schedule()
        schedule.debug_file, schedule.debug_file_at = str(filename), user_location()


def _functions(consumers: Any, user: str) -> list[Function]:
    return [] if consumers is None else [function_of(func, user) for func in as_list(consumers)]


def wrapper_of(source: Source, consumers: Any) -> Func:
    return Func.of(wrap_in(source, _functions(consumers, "in_"), implicit_variables(source.rank or 0)))


def funcs(names: str) -> tuple[Func, ...]:
    """`f, g = hl.funcs("f g")`."""
    return tuple(map(Func, names.split()))


def lambda_func(*args: Any) -> Func:
    """`lambda_func(x, y, ..., value)`: a Func in one expression."""
    if not args:
        raise HalideError("lambda_func needs a value.", "write it as in hl.lambda_func(x, y, x + y).")
    result = Func(name_or_new(None, "lambda"))
    result[args[:-1] or Var.of(PLACEHOLDER)] = args[-1]
    return result


def evaluate(expr: Any) -> Any:
    """The Python value of an expression, or of a tuple of them, that has no Vars."""
    return _evaluated(expr, with_only(get_jit_target_from_environment(), None))


def evaluate_may_gpu(expr: Any) -> Any:
    """As `evaluate`, but on the GPU if the JIT's target has one."""
    return _evaluated(expr, get_jit_target_from_environment())


def _evaluated(expr: Any, target: Target) -> Any:
    func = Func("evaluated")
    func[()] = expr
    if target.has_gpu_feature():
        func.gpu_single_thread()
    values = tuple(result[()] for result in as_list(func.realize(target=target)))
    return values if is_tuple(expr) else values[0]
