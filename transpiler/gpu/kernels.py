"""Takes each outermost loop over blocks or threads out of the host's body, and leaves a launch."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from ..errors import HalideError
from ..ir import build, index, op
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Assign,
    Barrier,
    Body,
    Comment,
    Describe,
    For,
    GpuLevel,
    Let,
    LoopKind,
    Placement,
    Print,
    Stmt,
    expressions_in,
    free_in,
    is_pointer,
    rewrite,
    walk,
    written_by,
)
from ..ir.traverse import find, substitution
from ..ir.types import BOOL, U8, c_name
from ..lower.layout import Layout
from ..lower.memory import saturating_product
from ..lower.naming import name_values, without_dead_code
from ..lower.partition import partition_scalar_loops
from ..lower.platform import Platform
from ..lower.registers import carry_in_registers, keep_in_registers
from ..lower.tidy import tidy
from ..lower.unroll import unroll
from .atomics import require_single_updates, with_atomics
from .barriers import Barriers, with_sole_writers, without_branches
from .batches import Batches
from .dialects import Dialect, Space
from .failures import Failures
from .grid import THREADS, Grid, is_spread
from .offsets import with_short_offsets
from .owners import with_owned_arrays
from .spaces import common_arrays, has_threads, in_pool, with_placements, with_spaces
from .vectors import Vectors, lanes_by_array, written_out


@dataclass(eq=False)
class GpuKernel:
    """`written` are among `parameters`. `sides` is the shape of its blocks, if that is fixed."""

    launcher: str  # what the host's statements call it
    stage: Comment
    parameters: list[Variable]
    written: set[Variable]
    shared: Variable | None
    sides: list[int] | None
    shared_bytes: Node
    body: Body

    @property
    def is_modest(self) -> bool:
        """Whether any GPU can run it, whatever the arguments."""
        return self.sides is not None and math.prod(self.sides) <= 512 and self.shared_bytes.hi <= 32 << 10

    @property
    def has_barriers(self) -> bool:
        return any(isinstance(stmt, Barrier) for stmt in walk(self.body))


@dataclass(eq=False)
class Launch(Stmt):
    """`shape` is the blocks and the threads along each axis, and the bytes of shared memory.

    Each of `arrays` in `shifted` is followed by the offset of its first element, and the last by `scalars`.
    """

    kernel: GpuKernel
    shape: tuple[Node, ...]
    arrays: tuple[Node, ...]
    written: frozenset[Variable]
    shifted: frozenset[Variable]
    scalars: tuple[Node, ...]
    loop: For
    EXPRESSIONS = ("shape", "arrays", "scalars")


def _require_self_contained(loop: For, stage: str) -> None:
    inner, free = [*walk([loop])], free_in([loop]) - {WORLD}
    called = [call.value.name for call in find(expressions_in([loop]), op.EXTERN)]
    foreign = [name for name in called if name not in ("tp_product", "tp_fold_angle")]
    handles = [
        v.name for v in free if v.type.kind in ("opaque", "handle") and not isinstance(v.source, Layout)
    ]
    slid = [s.variable.name for s in inner if isinstance(s, Assign) and s.variable in free]
    if any(isinstance(stmt, Print) for stmt in inner):
        problem = "it prints or traces"
    elif any(isinstance(stmt, Describe) for stmt in inner):
        problem = "an extern stage, memoize or debug_to_file is inside its loops"
    elif foreign:
        problem = "it prefetches" if foreign[0] == "tp_prefetch" else f"it calls the C function {foreign[0]}"
    elif handles or slid:
        problem = f"it shares {min(handles or slid)} with the host"
    else:
        return
    raise HalideError(
        f"{stage} cannot run on a GPU, since {problem}.", "keep that on the CPU.", loop.location
    )


class Kernels:
    """`arguments` point to the pipeline's own buffers, and `typical` likely values of variables."""

    def __init__(
        self, dialect: Dialect, host: Platform, arguments: set[Variable], typical: dict[Variable, Node]
    ) -> None:
        self.found: list[GpuKernel] = []
        self._dialect, self._arguments, self._typical = dialect, arguments, typical
        self._platform = Platform(host.target, is_jit=host.is_jit, is_device=True)

    def body(self, body: Body, stages: dict[str, Comment] | None = None) -> Body:
        result: Body = []
        stages = dict(stages or {})
        for stmt in body:
            if isinstance(stmt, Comment):
                stages[stmt.func] = stages[""] = stmt
            if isinstance(stmt, For) and is_spread(stmt):
                result += self._launch(stmt, stages.get(stmt.variable.owner) or stages[""])
                continue
            count = len(self.found)
            stmt = stmt.changed(body=lambda inner: self.body(inner, stages))
            # The GPU takes its kernels one after another.
            if isinstance(stmt, For) and len(self.found) > count and stmt.kind is not LoopKind.UNROLLED:
                stmt = replace(stmt, kind=LoopKind.SERIAL, is_unasked=False)
            result.append(stmt)
        return result

    def _threads_code(self, body: Body, stage: str) -> tuple[Body, Grid]:
        """What one thread runs, with its arrays still to be placed."""
        outside = {variable for variable in free_in(body) if isinstance(variable.source, Layout)}
        body = unroll(written_out(with_placements(body, is_private=not has_threads(body))))
        body = without_dead_code(carry_in_registers(partition_scalar_loops(keep_in_registers(body))))
        body = with_owned_arrays(with_sole_writers(body, common_arrays(body), outside))
        grid = Grid(body, outside)
        count = math.prod(grid.sizes[spread].lo for spread in THREADS)
        if count > (self._dialect.most_threads or count):
            sides = " x ".join(str(grid.sizes[spread].lo) for spread in THREADS)
            raise HalideError(
                f"{stage} has too many threads: a block of {sides}, where a GPU allows "
                f"{self._dialect.most_threads} in all.",
                "use smaller tiles. A block is as large as the largest Func that has thread loops in it.",
            )
        body = grid.for_one(GpuLevel.BLOCK, body)
        if any(grid.sizes[spread].hi > 1 for spread in THREADS):
            body = without_branches(body) if self._dialect.shuns_branches else body
            body = Barriers(common_arrays(body), outside, self._dialect).place(body)
        return grid.for_one(GpuLevel.THREAD, body), grid

    def _launch(self, loop: For, stage: Comment) -> Body:
        dialect, failures, lanes = self._dialect, Failures([loop]), lanes_by_array([loop])
        _require_self_contained(loop, stage.text)
        try:
            require_single_updates([loop], stage.text)
            body, grid = self._threads_code(failures.noted([loop]), stage.text)
        except HalideError as error:
            raise HalideError(error.message, error.fix, loop.location) from None
        written = written_by(body)
        arrays = sorted((v for v in free_in(body) if isinstance(v.source, Layout)), key=lambda v: v.name)
        typed = {v: self._global(v.name, v.source, v not in written) for v in arrays}
        body = with_atomics(with_spaces(body, dialect, typed), dialect)
        private = {
            s.pointer for s in walk(body) if isinstance(s, Allocate) and s.placement is Placement.STACK
        }
        body = Vectors(dialect, lanes, {*private}).body(body)
        small = {
            s.pointer for s in walk(body) if isinstance(s, Allocate) and s.placement is not Placement.SCRATCH
        }
        body = with_short_offsets(
            body, small.union(typed.values() if self._platform.limits_gpu_sizes else ())
        )

        thread = grid.thread_rank(), _product(grid.sizes[spread] for spread in THREADS)
        shared = Variable("shared", dialect.pointer(U8, Space.SHARED))
        body, before, shared_bytes = in_pool(
            body, Placement.SHARED, shared, thread, self._typical, self._platform
        )
        own = Variable("block_memory", dialect.pointer(U8, Space.GLOBAL))
        body, more, own_bytes = in_pool(body, Placement.SCRATCH, own, thread, self._typical, self._platform)
        before += more
        batches = Batches(grid, own_bytes if own in free_in(body) else None)
        if own in free_in(body):
            # It is reached through pointers alone, so its size has no limit.
            layout = Layout(f"{stage.func}_memory", U8, U8, [], [], [], capacity=index.ONE)
            typed[layout.pointer] = whole = self._global(layout.name, layout, False)
            written.add(layout.pointer)
            before.append(Allocate(layout.pointer, U8, (own_bytes, *batches.most.values())))
            body.insert(0, Let(own, build.address(whole, index.mul(batches.rank(), own_bytes))))

        shape = (*batches.sizes(), *(grid.sizes[spread] for spread in THREADS), shared_bytes)
        launch = self._extracted(
            batches.positions(dialect) + body, loop, stage, typed, written, shared, shape
        )
        return [*failures.before, *before, *batches.around(launch), *failures.after]

    def _global(self, name: str, layout: Layout, read_only: bool) -> Variable:
        return Variable(name, self._dialect.pointer(layout.element, Space.GLOBAL, read_only), source=layout)

    def _extracted(
        self,
        body: Body,
        loop: For,
        stage: Comment,
        typed: dict[Variable, Variable],
        written: set[Variable],
        shared: Variable,
        shape: tuple[Node, ...],
    ) -> Launch:
        body = without_dead_code(body)
        free = free_in(body) - {WORLD}
        typed = {array: own for array, own in typed.items() if own in free}
        shifted = frozenset(() if self._dialect.has_pointers else typed.keys() & self._arguments)
        parameters: list[Variable] = []
        head: Body = []
        for array, own in typed.items():
            if array in shifted:
                whole, offset = (
                    Variable(f"{own.name}_memory", own.type),
                    index.coordinate(f"{own.name}_offset"),
                )
                parameters += whole, offset
                head.append(Let(own, build.address(whole, offset)))
            else:
                parameters.append(own)
        scalars = sorted((v for v in free if not is_pointer(v)), key=lambda v: (v.name, v.owner))
        # A kernel's parameter cannot be a bool.
        passed = {v: Variable(v.name, U8) if v.type is BOOL else v for v in scalars}
        as_bools = {v: build.lt(build.const(U8, 0), own) for v, own in passed.items() if own is not v}
        body = name_values(tidy(rewrite(head + body, substitution(as_bools))))
        sides = [side.value for side in shape[3:6]] if all(side.is_const for side in shape[3:6]) else None
        kernel = GpuKernel(
            f"tp_launch{len(self.found)}",
            stage,
            [*parameters, *passed.values()],
            {p for p in parameters if is_pointer(p) and not c_name(p.type).startswith("const")},
            shared if shared in free else None,
            sides,
            shape[-1],
            body,
        )
        self.found.append(kernel)
        shape = (*shape[:-1], index.maximum(shape[-1], index.number(16)) if kernel.shared else index.ZERO)
        values = tuple(build.cast(own.type, v) for v, own in passed.items())
        return Launch(kernel, shape, tuple(typed), frozenset(written & typed.keys()), shifted, values, loop)


def _product(sizes: Iterable[Node]) -> Node:
    return reduce(saturating_product, (index.maximum(size, index.ZERO) for size in sizes), index.ONE)
