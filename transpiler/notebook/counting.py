"""How often each stage runs, found by walking the loops in Python. Long loops are sampled."""

from collections import Counter
from dataclasses import dataclass

from ..autoschedule.estimates import Estimates
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Assign, Body, For, If, Let, Stmt, expressions_in, walk
from ..ir.types import INDEX, Number
from ..lower.generate import Generator
from ..lower.memory import estimate
from ..lower.nest import Nest
from ..lower.points import Points
from ..lower.scopes import Instance, Realization
from ..lower.tracing import Tracer
from ..target import Target

_SAMPLES = 12  # Patterns of two, three and four iterations all fit it.
_MOST_STEPS = 300_000  # After so many, one iteration stands for a whole loop.


@dataclass(eq=False)
class _Point(Stmt):
    instance: Instance


class _CountedPoints(Points):
    def body(self, instance: Instance, trace_stores: bool) -> Body:
        return [_Point(instance)]


class Counts:
    """Where the data decides a bound, it is taken to be 0. `first` has the extents of each first visit."""

    def __init__(self, nest: Nest, estimates: Estimates) -> None:
        self.points: Counter[Instance] = Counter()
        self.first: dict[Realization, list[int]] = {}
        self.elements: dict[Variable, int] = {}  # of each array
        arguments = nest.regions.inliner.arguments
        self._values: dict[Node, Number] = {v: n.value for v, n in estimates.values_for(arguments).items()}
        self._steps, self._is_uniform = 0, dict[For, bool]()
        body = Generator(nest, Tracer(Target()), True, None, _CountedPoints).body()
        self._run([*nest.regions.definitions, *body], 1)

    def value(self, node: Node) -> Number:
        if node.is_const:
            return node.lo
        if isinstance(node, Variable) or node.op in (op.CALL, op.LOAD, op.INTRINSIC):
            return self._values.get(node, min(max(0, node.lo), node.hi))
        args = [self.value(arg) for arg in node.args]
        if node.op == op.LINEAR:
            return int(node.value[0] + sum(k * x for k, x in zip(node.value[1], args, strict=True)))
        if node.op in (op.MIN, op.MAX):
            return min(args) if node.op == op.MIN else max(args)
        if node.op in (op.ASSUME, op.PROMISE):
            return args[0]
        if any(arg.type.kind == "opaque" for arg in node.args):
            return 0
        folded = build.rebuild(
            node, tuple(build.const(a.type, x) for a, x in zip(node.args, args, strict=True))
        )
        return folded.lo if folded.is_const else estimate(folded, {}) if node.type is INDEX else 0

    def extents(self, region: list[tuple[Node, Node]]) -> list[int]:
        return [max(int(self.value(hi) - self.value(lo)) + 1, 0) for lo, hi in region]

    def _run(self, body: Body, weight: float) -> None:
        for stmt in body:
            self._steps += 1
            if isinstance(stmt, (Let, Assign)):
                self._values[stmt.variable] = (
                    self.value(stmt.value) if stmt.variable.type.kind != "opaque" else 0
                )
            elif isinstance(stmt, _Point):
                self.points[stmt.instance] += weight  # type: ignore[assignment]
                if (realization := stmt.instance.realization) not in self.first:
                    self.first[realization] = self.extents(realization.needed)
            elif isinstance(stmt, Allocate) and stmt.pointer not in self.elements:
                self.elements[stmt.pointer] = 1
                for extent in stmt.extents:
                    self.elements[stmt.pointer] *= int(self.value(extent))
            elif isinstance(stmt, If):
                self._run(stmt.then if self.value(stmt.condition) else stmt.otherwise, weight)
            elif isinstance(stmt, For):
                self._loop(stmt, weight)
            elif stmt.BODIES:
                self._run(stmt.bodies()[0], weight)

    def _loop(self, loop: For, weight: float) -> None:
        if loop not in self._is_uniform:
            self._is_uniform[loop] = not any(
                loop.variable in node.free for node in expressions_in(loop.body)
            ) and not any(isinstance(stmt, Assign) for stmt in walk(loop.body))
        lo, hi = int(self.value(loop.lo)), int(self.value(loop.hi))
        count = hi - lo + 1
        visits: list[tuple[int, float]]
        if self._is_uniform[loop] or self._steps > _MOST_STEPS:
            visits = [(lo, count)] if count > 0 else []
        elif count <= _SAMPLES + 4:
            visits = [(at, 1) for at in range(lo, hi + 1)]
        else:
            # A window starts afresh after a jump, so the iteration that follows one is not counted.
            middle = (lo + hi - _SAMPLES) // 2
            steady = [(middle + i, (count - 2) / _SAMPLES) for i in range(1, _SAMPLES + 1)]
            visits = [(lo, 1), (middle, 0), *steady, (hi - 1, 0), (hi, 1)]
        for at, times in visits:
            self._values[loop.variable] = at
            self._run(loop.body, weight * times)
