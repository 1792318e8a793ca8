"""The ranges of coordinates, and the checks that the compiled loops make before they start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

from ..analysis.coordinates import ToIndex
from ..analysis.intervals import Interval, Intervals
from ..analysis.prove import Prover, slacks, solve
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, when
from ..ir.traverse import Rewriter, postorder, substitution
from ..ir.types import BOOL, I32, INDEX
from ..lower.embedding import DECLINED
from .loops import LIMIT
from .model import Findings, Loop, NeedsCases, Unliftable, has_data, is_invariant
from .polynomial import Polynomial
from .state import possibly

_MOST_OFFSET = 1 << 30


@dataclass
class Domain:
    """Where a guard holds. `box` has the counters' ranges, which ensure the conditions in `absorbed`.

    Of the others, each of `margins` says that a coordinate is not negative.
    """

    box: dict[Variable, Interval]
    absorbed: dict[Node, Variable] = field(default_factory=dict)
    margins: dict[Node, Node] = field(default_factory=dict)
    others: list[Node] = field(default_factory=list)


def either(guards: Iterable[Node]) -> Node:
    """Their disjunction, without the conditions on which two of them merely disagree."""
    options = [dict.fromkeys(build.conjuncts(guard)) for guard in dict.fromkeys(guards)]
    for _ in range(len(options)):
        for a, b in product(options, options):
            for own in [*a] if a is not b else ():
                opposite = {*build.conjuncts(build.logical_not(own))}
                if opposite <= b.keys() and a.keys() - {own} <= b.keys():
                    for condition in opposite:
                        del b[condition]
    kept = [
        a
        for i, a in enumerate(options)
        if not any(b.keys() < a.keys() or (b == a and j < i) for j, b in enumerate(options))
    ]
    return build.any_of(map(build.all_of, kept))


class Bounds:
    """Each counter has a twin, in which arithmetic is exact. `checks` test what is known at the start."""

    def __init__(self, found: Findings) -> None:
        self.checks: Body = []
        self.twins = {
            loop.counter: Variable(loop.counter.name, INDEX, (loop.counter.lo, loop.counter.hi))
            for loop in found.loops
        }
        self._to_twins = substitution(
            {counter: build.cast(I32, twin) for counter, twin in self.twins.items()}
        )
        self._to_index, self._prover = ToIndex(), Prover()
        self._required: set[Node] = set()
        self._named: dict[Node, Variable] = {}
        self._meanings: dict[Node, Node] = {twin: counter for counter, twin in self.twins.items()}
        self.box: dict[Variable, Interval] = {}
        for condition, at in found.conditions:
            self.require(
                self.test(condition), "it does not count to a limit, or steps by part of an element", at
            )
        for loop in found.loops:
            lo, hi = self.box[self.twins[loop.counter]] = self.exact(loop.lo), self.exact(loop.hi)
            self.require(build.le(lo, hi), "it never runs", loop.at)
            self.require(
                build.all_of((build.le(index.number(-LIMIT), lo), build.le(hi, index.number(LIMIT)))),
                "it is too long",
                loop.at,
            )
        for obligation in dict.fromkeys(found.obligations):
            domain = self.domain(obligation.guard, may_split=False)
            lo, hi = self.span(obligation.value, domain)
            least, most = (
                index.number(int(min(max(end, -(1 << 62)), 1 << 62)))
                for end in (obligation.dtype.lo, obligation.dtype.hi)
            )
            wanted = [build.le(least, lo)] * (obligation.dtype.lo > -(1 << 62)) + [build.le(hi, most)] * (
                obligation.dtype.bits < 64
            )
            self.require(
                build.all_of(wanted),
                f"an index or a counter wraps round in {obligation.dtype}",
                obligation.at,
            )

    def require(self, condition: Node, reason: str, at: int | None = None) -> None:
        for part in build.conjuncts(self._prover.simplifier()(condition)):
            if part is build.FALSE:
                raise Unliftable(reason, at)
            if part not in self._required:
                self._required.add(part)
                self.checks += when(build.logical_not(part), DECLINED)
                self._prover = Prover([*self._prover.facts, *slacks(part)])

    def simplified(self, node: Node) -> Node:
        return self._prover.simplifier()(node)

    def limited(self, node: Node, name: str = "", least: int = -_MOST_OFFSET) -> Node:
        """The same, once it is known to be small enough to multiply."""
        if least <= node.lo and node.hi <= _MOST_OFFSET:
            return node
        self.require(
            build.all_of((build.le(index.number(least), node), build.le(node, index.number(_MOST_OFFSET)))),
            "its offsets are too large",
        )
        return build.assume(node.called(name), least, _MOST_OFFSET) if name else node

    def exact(self, value: Polynomial | Node) -> Node:
        terms = []
        for factors, scale in (Polynomial.of(value) if isinstance(value, Node) else value).terms.items():
            exact = [
                self._to_index(self._to_twins(factor))
                for factor in sorted(factors, key=is_invariant, reverse=True)
            ]
            total = reduce(self._product, exact, index.ONE)
            terms.append((total, scale))
        return index.combine(terms)

    def _product(self, a: Node, b: Node) -> Node:
        if max(-a.lo, a.hi) > 1 << 32 and a.free.isdisjoint(self.box):
            a = self.limited(a, "size")
        return index.mul(a, b)

    def test(self, condition: Node) -> Node:
        """With its comparisons of int32 made exact."""
        if (
            condition.op in op.COMPARISONS
            and condition.args[0].type.is_integer
            and all(arg.fits(I32) for arg in condition.args)
        ):
            return build.binary(condition.op, *(self.exact(build.cast(I32, arg)) for arg in condition.args))
        if condition.op in (op.AND, op.OR, op.NOT):
            return build.rebuild(condition, tuple(map(self.test, condition.args)))
        return self._to_twins(condition)

    def int32(self, node: Node) -> Node:
        """The other way."""
        if node in self._meanings or (node.type is not INDEX and not node.args):
            return self._meanings.get(node, node)
        args = [self.int32(arg) for arg in node.args]
        if node.type is not INDEX:
            result = build.rebuild(node, tuple(args))
        elif node.is_const:
            result = build.const(I32, min(max(node.value, I32.lo), I32.hi))
        elif node.op == op.LINEAR:
            result = sum(
                (Polynomial.of(a) * k for a, k in zip(args, node.value[1], strict=True)),
                Polynomial.of(node.value[0]),
            ).node()
        elif node.op in (op.CAST, op.ASSUME):
            result = build.cast(I32, args[0])
        elif node.op == op.SELECT:
            result = build.select(*args)  # type: ignore[arg-type]
        else:
            result = reduce(lambda a, b: build.binary(node.op, a, b), args)
        self._meanings[node] = result
        return result

    def domain(self, guard: Node, may_split: bool = True) -> Domain:
        result = Domain({**self.box})
        pending = [c for c in build.conjuncts(guard) if may_split or possibly(c) is c]
        for leaf in postorder(pending, lambda node: node.type is BOOL) if may_split else ():
            if leaf.op not in (op.AND, op.OR, op.NOT) and not leaf.is_const and is_invariant(leaf):
                raise NeedsCases(leaf, (1, 0))
        # An end that is left out may uncover another.
        for condition in (
            sorted(pending, key=lambda c: c.op == op.NE) + [c for c in pending if c.op == op.NE] * 2
        ):
            if condition not in result.absorbed:
                self._absorb(condition, result)
        result.others = [c for c in pending if c not in result.absorbed]
        return result

    def _absorb(self, condition: Node, domain: Domain) -> None:
        test = self.test(condition)
        moving = [*test.free & domain.box.keys()]
        is_exact = test.op in op.COMPARISONS and test.args[0].type is INDEX
        if is_exact and len(moving) == 1 and not has_data(test):
            twin, (lo, hi) = moving[0], domain.box[moving[0]]
            if test.op == op.NE:
                gap = index.sub(*test.args)
                for step, end in ((1, lo), (-1, hi)):
                    if index.separate(gap, twin) and substitution({twin: end})(gap) is index.ZERO:
                        domain.box[twin] = index.shifted(lo, int(step > 0)), index.shifted(hi, -(step < 0))
                        domain.absorbed[condition] = twin
                return
            limits = [solve(margin, twin) for margin in slacks(test)]
            if None not in limits:
                lo = index.maximum(lo, *(limit[0] for limit in limits if limit and limit[0]))
                hi = index.minimum(hi, *(limit[1] for limit in limits if limit and limit[1]))
                domain.box[twin], domain.absorbed[condition] = (
                    (self.simplified(lo), self.simplified(hi)),
                    twin,
                )
                return
        if is_exact and test.op in (op.LT, op.LE):
            domain.margins[condition] = slacks(test)[0]

    def _is_moving(self, node: Node) -> bool:
        return not node.free.isdisjoint(self.box) or has_data(node)

    def limits_of(self, value: Polynomial, domain: Domain) -> dict[Node, tuple[int, Node]]:
        """The conditions that bound it, each with 1 and a least value or -1 and a greatest."""
        node, found = self.exact(value), {}
        scales = index.decompose(node)[1]
        for condition, margin in domain.margins.items():
            terms = index.decompose(margin)[1]
            shared = next((atom for atom in terms if atom in scales and self._is_moving(atom)), None)
            if shared is not None and scales[shared] % terms[shared] == 0:
                times = scales[shared] // terms[shared]
                rest = index.combine(((node, 1), (margin, -times)))
                if index.decompose(rest)[1].keys().isdisjoint(filter(self._is_moving, terms)):
                    found[condition] = (1 if times > 0 else -1), rest
        return found

    def span(self, value: Polynomial, domain: Domain | None = None) -> Interval:
        over = Intervals(domain.box if domain else self.box)
        lo, hi = over(self.exact(value))
        for sign, limit in self.limits_of(value, domain).values() if domain else ():
            lo, hi = (
                (index.maximum(lo, over(limit)[0]), hi)
                if sign > 0
                else (lo, index.minimum(hi, over(limit)[1]))
            )
        return self.simplified(lo), self.simplified(hi)

    def confined(self, node: Node, domain: Domain) -> Node:
        """With each counter held to its range in the domain."""
        held = {}
        for twin in dict.fromkeys(domain.absorbed.values()):
            counter = self.int32(twin)
            assert isinstance(counter, Variable)
            value: Node = counter
            for name, end, usual in zip((op.MAX, op.MIN), domain.box[twin], self.box[twin], strict=True):
                value = value if end is usual else build.binary(name, value, self.int32(end))
            held[counter] = value
        return substitution(held)(node)

    def require_some(self, domain: Domain, at: int) -> None:
        for twin in dict.fromkeys(domain.absorbed.values()):
            self.require(build.le(*domain.box[twin]), "part of it never runs", at)

    def holds_at_ends(self, site: Sequence[Polynomial], domain: Domain) -> Node:
        """That the guard holds at the least and the greatest address, so all between is in the array."""
        conditions, signs = [c for c in domain.others if not has_data(c)], dict[Variable, bool]()
        for coordinate in site:
            for atom, scale in index.decompose(self.exact(coordinate))[1].items():
                if not self._is_moving(atom) or has_data(atom):
                    continue
                if not isinstance(atom, Variable) or signs.setdefault(atom, scale > 0) != (scale > 0):
                    return build.FALSE
        test = self.test(build.all_of(conditions))
        free = sorted(test.free & domain.box.keys() - signs.keys(), key=lambda twin: twin.name)
        return build.all_of(
            build.any_of(
                substitution(
                    {
                        **{v: domain.box[v][rises == end] for v, rises in signs.items()},
                        **dict(zip(free, picks, strict=True)),
                    }
                )(test)
                for picks in product(*(domain.box[twin] for twin in free))
            )
            for end in (False, True)
        )

    def range_of(self, loop: Loop) -> Interval:
        return self.box[self.twins[loop.counter]]

    def is_tight(self, site: Sequence[Polynomial]) -> bool:
        """Whether the ends of the coordinates' spans are all reached at once."""
        used: list[Variable] = []

        def visit(node: Node) -> bool:
            if not self._is_moving(node) or node.op == op.CALL:
                return True
            used.extend([node] if isinstance(node, Variable) else [])
            is_monotone = node.op in (
                op.VAR,
                op.LINEAR,
                op.MIN,
                op.MAX,
                op.DIV,
                op.CAST,
                op.MUL,
                op.ADD,
                op.SUB,
                op.FLOOR,
                op.SHR,
            )
            return is_monotone and node.size < 200 and all(map(visit, node.args))

        return all(visit(self.exact(coordinate)) for coordinate in site) and len({*used}) == len(used)


def normalized(node: Node) -> Node:
    """With the coordinates of its calls in their plainest form."""
    return Rewriter(
        lambda n: build.rebuild(n, tuple(Polynomial.of(a).node() for a in n.args)) if n.op == op.CALL else n
    )(node)
