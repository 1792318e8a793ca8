"""Offsets as exact sums of products, so that `(y + 1) * stride + x` shows its rows and columns."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import reduce

from ..ir import build, op
from ..ir.node import Node
from ..ir.types import I32
from .model import is_invariant

Monomial = tuple[Node, ...]  # of int32 factors


def _sorted(factors: Iterable[Node]) -> Monomial:
    return tuple(sorted(factors, key=lambda node: (node.key, id(node))))


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        totals: dict[Monomial, int] = {}
        for factors, scale in terms:
            totals[factors] = totals.get(factors, 0) + scale
        self.terms = {factors: scale for factors, scale in totals.items() if scale}

    @staticmethod
    def of(node: Node | int) -> Polynomial:
        """Of an int32 expression that never overflows."""
        if isinstance(node, int) or node.is_const:
            return Polynomial([((), node if isinstance(node, int) else node.value)])
        if node.op in (op.ADD, op.SUB, op.MUL):
            a, b = map(Polynomial.of, node.args)
            if node.op != op.MUL or len(a.terms) * len(b.terms) <= 64:
                return a + b if node.op == op.ADD else a - b if node.op == op.SUB else a * b
        return Polynomial([((node,), 1)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *_polynomial(other).terms.items()])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + _polynomial(other) * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        theirs = _polynomial(other).terms.items()
        return Polynomial((_sorted(a + b), j * k) for a, j in self.terms.items() for b, k in theirs)

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def is_const(self) -> bool:
        return self.terms.keys() <= {()}

    @property
    def factors(self) -> list[Node]:
        return [*dict.fromkeys(factor for factors in self.terms for factor in factors)]

    @property
    def content(self) -> int:
        """The greatest number that divides it, with the sign of its leading term."""
        return math.gcd(*self.terms.values()) * (1 if self.terms[self.leading] > 0 else -1) if self else 0

    @property
    def leading(self) -> Monomial:
        return max(self.terms, key=lambda factors: (len(factors), [factor.key for factor in factors]))

    def split(
        self, is_moving: Callable[[Node], bool] = lambda node: not is_invariant(node)
    ) -> tuple[dict[Monomial, Polynomial], Polynomial]:
        """The coefficient of each product of moving factors, and the rest."""
        found: dict[Monomial, Polynomial] = {}
        for factors, scale in self.terms.items():
            moving = tuple(factor for factor in factors if is_moving(factor))
            still = Polynomial([(tuple(factor for factor in factors if factor not in moving), scale)])
            found[moving] = still + found.get(moving, 0)
        return found, found.pop((), Polynomial())

    def divided(self, divisor: Polynomial | int) -> tuple[Polynomial, Polynomial]:
        """A quotient of the terms that divide exactly, and what remains."""
        divisor, quotient, rest = _polynomial(divisor), Polynomial(), self
        lead, size = Counter(divisor.leading), divisor.terms[divisor.leading]
        for _ in range(4):
            step = Polynomial(
                (_sorted((Counter(factors) - lead).elements()), scale // size)
                for factors, scale in rest.terms.items()
                if lead <= Counter(factors) and scale % size == 0
            )
            quotient, rest = quotient + step, rest - step * divisor
        return quotient, rest

    def node(self) -> Node:
        """Terms that move come first, and those that are subtracted last."""
        total = build.const(I32, 0)
        for factors, scale in sorted(
            self.terms.items(),
            key=lambda t: (not t[0], t[1] < 0, all(map(is_invariant, t[0])), [f.key for f in t[0]]),
        ):
            product = reduce(
                build.mul, (*factors, *[build.const(I32, abs(scale))] * (abs(scale) > 1 or not factors))
            )
            is_first = total.is_const and scale > 0
            total = (
                product if is_first else build.add(total, product) if scale > 0 else build.sub(total, product)
            )
        return total


def _polynomial(value: Polynomial | int) -> Polynomial:
    return Polynomial.of(value) if isinstance(value, int) else value
