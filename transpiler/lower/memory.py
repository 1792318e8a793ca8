"""Plans the working memory. Small arrays go on the stack, and the rest share one block by their lifetimes."""

from dataclasses import dataclass, field, replace
from functools import reduce

from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, Describe, For, Let, LoopKind, Placement, Stmt, expressions_in, rewrite
from ..ir.traverse import Rewriter, substitution
from ..ir.types import INDEX, U8, c_name, pointer_to
from ..target import TargetOS
from .layout import Layout
from .platform import Platform

MOST_BYTES = 1 << 48
SCRATCH = pointer_to(U8)
# The most that one array, and all of them, take of the stack unasked. Firmware has little of it.
_STACK_LIMITS, _SMALL_STACK_LIMITS = (16 << 10, 96 << 10), (1 << 10, 2 << 10)
_MOST_ASKED_STACK_BYTES = 64 << 10
_PRODUCT = CFunction("tp_product", INDEX, (INDEX, INDEX))
MOST_THREADS = 1 << 12
THREAD = Variable("thread", INDEX, (0, MOST_THREADS - 1))  # which one runs a parallel iteration


def saturating_product(a: Node, b: Node) -> Node:
    """The product of two sizes, or else MOST_BYTES, which no allocation satisfies."""
    if index.ONE in (a, b):
        return index.mul(a, b)
    if max(a.hi, 1) * max(b.hi, 1) < 1 << 62:
        return index.minimum(index.mul(a, b), index.number(MOST_BYTES))
    return build.assume(_PRODUCT(a, b), 0, MOST_BYTES)


@dataclass(eq=False)
class _Tenant:
    """Something that needs `size` bytes while the statements from `first` to `last` run."""

    name: str
    size: Node
    first: int
    last: int
    typical_size: int
    typical_offset: int = 0
    offset: Node = field(default=index.ZERO)


class MemoryPlan:
    """`typical` gives likely values for the arguments, by which the arrays are packed."""

    def __init__(self, threads: Node, typical: dict[Variable, Node], platform: Platform) -> None:
        self.sizes: dict[Layout, Node] = {}  # in bytes, over all threads
        self._alignment = platform.alignment
        self.definitions: Body = []  # of sizes and offsets, before anything runs
        self._threads = threads
        self._typical = typical
        is_firmware = platform.is_bare or platform.target.os is TargetOS.QuRT
        self._most_on_stack, self._stack_left = _SMALL_STACK_LIMITS if is_firmware else _STACK_LIMITS
        self._asked_left = _STACK_LIMITS[1]

    def _named(self, name: str, value: Node) -> Node:
        if value.is_const or isinstance(value, Variable):
            return value
        variable = Variable(name, INDEX, (max(value.lo, 0), value.hi))
        self.definitions.append(Let(variable, value))
        self._typical[variable] = index.number(self._estimate(value))
        return variable

    def _estimate(self, size: Node) -> int:
        return max(estimate(size, self._typical), 1)

    def place(self, body: Body, base: Node, in_parallel: bool = False) -> tuple[Body, Node]:
        """The body with its arrays at or after `base`, and the bytes that they take there."""
        body = list(body)
        tenants: dict[int, _Tenant] = {}
        bases: dict[int, Variable] = {}
        last_use = _last_uses(body) if any(isinstance(stmt, Allocate) for stmt in body) else {}
        for position, stmt in enumerate(body):
            if isinstance(stmt, Allocate) and not self._takes(stmt):
                continue
            if isinstance(stmt, Allocate):
                count = reduce(saturating_product, stmt.extents, index.ONE)
                if self._fits_stack(stmt, count):
                    self._note(stmt, index.scaled(count, stmt.element.bytes), in_parallel)
                    body[position] = replace(
                        stmt, extents=(index.maximum(count, index.ONE),), placement=Placement.STACK
                    )
                    continue
                unit = self._alignment
                lines = index.div(index.combine(((count, stmt.element.bytes),), unit - 1), index.number(unit))
                size = self._named(f"{stmt.pointer.name}_bytes", index.scaled(lines, unit))
                last = last_use.get(stmt.pointer, position)
                self._note(stmt, size, in_parallel)
            elif stmt.BODIES:
                bases[position] = own = Variable("scratch", base.type)
                body[position], size = self._place_inside(stmt, own, in_parallel)
                last = position
            else:
                continue
            if size is not index.ZERO or isinstance(stmt, Allocate):
                tenants[position] = _Tenant(
                    stmt.pointer.name if isinstance(stmt, Allocate) else "loop",
                    size,
                    position,
                    last,
                    self._estimate(size),
                )
        total = self._pack(list(tenants.values()))
        for position, tenant in tenants.items():
            stmt, start = body[position], build.address(base, tenant.offset)
            if isinstance(stmt, Allocate):
                body[position] = Let(
                    stmt.pointer,
                    build.intrinsic(f"({c_name(stmt.pointer.type)}){{}}", stmt.pointer.type, start),
                )
            else:
                [body[position]] = rewrite([stmt], substitution({bases[position]: start}))
        return body, total

    def _note(self, allocation: Allocate, size: Node, in_parallel: bool) -> None:
        if isinstance(layout := allocation.pointer.source, Layout):
            self.sizes[layout] = saturating_product(size, self._threads) if in_parallel else size

    def _takes(self, allocation: Allocate) -> bool:
        return True

    def _fits_stack(self, allocation: Allocate, count: Node) -> bool:
        if not count.is_const or allocation.placement is Placement.SCRATCH:
            return False
        size = count.value * allocation.element.bytes
        if size <= 512:
            return True  # The back end's own temporaries are this small, and their lifetimes short.
        is_asked = allocation.placement is Placement.STACK
        most = _MOST_ASKED_STACK_BYTES if is_asked else min(self._most_on_stack, self._stack_left)
        if size > min(most, self._asked_left):
            return False
        self._stack_left -= size
        self._asked_left -= size
        return True

    def _place_inside(self, stmt: Stmt, base: Variable, in_parallel: bool) -> tuple[Stmt, Node]:
        sizes: list[Node] = []
        forks = isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL and not in_parallel
        own = Variable("thread_scratch", SCRATCH) if forks else base

        def place(body: Body) -> Body:
            body, size = self.place(body, own, in_parallel or forks)
            sizes.append(size)
            return body

        stmt = stmt.changed(body=place)
        size = index.maximum(*sizes)
        if isinstance(stmt, For) and forks and size is not index.ZERO:
            size = self._named("thread_bytes", size)
            stmt.body.insert(0, Let(own, build.address(base, index.mul(THREAD, size))))
            size = saturating_product(size, self._threads)
        return stmt, size

    def _pack(self, tenants: list[_Tenant]) -> Node:
        """First fit, largest first, on typical sizes fixes an order. The real sizes then give the offsets."""
        placed: list[_Tenant] = []

        def neighbours(tenant: _Tenant) -> list[_Tenant]:
            return [other for other in placed if other.first <= tenant.last and tenant.first <= other.last]

        for tenant in sorted(tenants, key=lambda t: -t.typical_size):
            for other in sorted(neighbours(tenant), key=lambda t: t.typical_offset):
                if tenant.typical_offset + tenant.typical_size <= other.typical_offset:
                    break
                tenant.typical_offset = max(tenant.typical_offset, other.typical_offset + other.typical_size)
            placed.append(tenant)
        placed, total = [], index.ZERO
        for tenant in sorted(tenants, key=lambda t: t.typical_offset):
            ends = [index.add(other.offset, other.size) for other in neighbours(tenant)]
            tenant.offset = self._named(f"{tenant.name}_offset", index.maximum(index.ZERO, *ends))
            placed.append(tenant)
        ends = [index.add(tenant.offset, tenant.size) for tenant in tenants]
        for start in range(0, len(ends), 6):
            total = index.maximum(total, *ends[start : start + 6])
            total = self._named("scratch_end", total) if start + 6 < len(ends) else total
        return total


def estimate(node: Node, typical: dict[Variable, Node], pessimistic: bool = False) -> int:
    """A likely value, or the greatest that the other variables allow."""

    def evaluate(part: Node) -> Node:
        if part.op == op.EXTERN and part.value is _PRODUCT:
            return index.mul(*part.args)
        return part.args[0] if part.op == op.ASSUME else part

    guesses = {
        v: typical.get(v) or build.const(v.type, min(max(8, v.lo), v.hi))
        for v in node.free
        if v.type.kind != "opaque" and (v in typical or not pessimistic)
    }
    value = Rewriter(evaluate, guesses)(node)
    return int(value.hi) if value.is_const or pessimistic else 1 << 10


def _last_uses(body: Body) -> dict[Variable, int]:
    last: dict[Variable, int] = {}
    views: dict[Variable, frozenset[Variable]] = {}
    for position, stmt in enumerate(body):
        used = frozenset().union(*(node.free for node in expressions_in([stmt])))
        if isinstance(stmt, Describe):
            views[stmt.variable] = stmt.pointer.free
        for variable in used.union(*(views[v] for v in used if v in views)):
            last[variable] = position
    return last
