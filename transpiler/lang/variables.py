"""`Var`, `RVar` and `RDom`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir import build
from ..ir.node import Node, Variable
from ..ir.types import I32
from ..program.directives import require_invariant
from ..program.function import ReductionDomain
from ..program.names import name_or_new
from ..program.parameter import MAX_DIMENSIONS
from ..program.schedule import OUTERMOST
from .expr import Expr, ExprLike, Operators, as_condition, integer, optional_node, wrap
from .spelling import in_order, spread

PLACEHOLDER = Variable("_", I32)
_IMPLICIT = [Variable(f"_{position}", I32) for position in range(MAX_DIMENSIONS)]
_SCHEDULE_ONLY = "schedule only"


def implicit_variables(count: int) -> list[Variable]:
    return _IMPLICIT[:count]


def implicit_count(nodes: list[Node]) -> int:
    """How many implicit variables the expressions call for."""
    free = frozenset().union(*(node.free for node in nodes))
    return max((i + 1 for i, variable in enumerate(_IMPLICIT) if variable in free), default=0)


class Var(Operators):
    """A pure variable: one dimension of a Func, or a loop in a schedule."""

    __slots__ = ("variable",)

    def __init__(self, name: str | None = None) -> None:
        reserved = (v for v in (PLACEHOLDER, *_IMPLICIT) if name and name[:1] == "_" and v.name == name)
        self.variable = next(reserved, None) or Variable(name_or_new(name, "v"), I32)

    @staticmethod
    def of(variable: Variable) -> Var:
        """The Var for the compiler's own record of one."""
        result = Var.__new__(Var)
        result.variable = variable
        return result

    def _node(self) -> Node:
        return self.variable

    def name(self) -> str:
        """The name that was given, or a made-up one."""
        return self.variable.name

    def same_as(self, other: Var) -> bool:
        """Whether the two have one name."""
        return self.name() == other.name()

    @staticmethod
    def implicit(position: int) -> Var:
        """The variable that `hl._` stands for in this position."""
        return Var(f"_{position}")

    @staticmethod
    @cache
    def outermost() -> Var:
        """A loop of one iteration around all the others."""
        return Var.of(OUTERMOST)

    def is_implicit(self) -> bool:
        """Whether it is one of `hl._0`, `hl._1` and so on."""
        return self.variable in _IMPLICIT

    def implicit_index(self) -> int:
        """Its position among the implicit variables, or -1."""
        return _IMPLICIT.index(self.variable) if self.is_implicit() else -1

    def is_placeholder(self) -> bool:
        """Whether it is `hl._`."""
        return self.variable is PLACEHOLDER

    def __str__(self) -> str:
        return self.name()

    def __repr__(self) -> str:
        return f"<transpiler.Var '{self.name()}'>"


def vars(names: str) -> tuple[Var, ...]:
    """`x, y = hl.vars("x y")`."""
    return tuple(map(Var, names.split()))


class RVar(Operators):
    """One dimension of an RDom. `RVar(name)` names a loop that a schedule makes from one."""

    __slots__ = ("variable",)

    def __init__(self, name: str | RDom | None = None) -> None:
        self.variable: Variable
        if isinstance(name, RDom):
            self.variable = name.only_variable()
        else:
            self.variable = Variable(name_or_new(name, "r"), I32, source=_SCHEDULE_ONLY)

    @staticmethod
    def of(variable: Variable) -> RVar:
        """The RVar for the compiler's own record of one."""
        result = RVar.__new__(RVar)
        result.variable = variable
        return result

    def _node(self) -> Node:
        if self.variable.source == _SCHEDULE_ONLY:
            raise HalideError(
                f"The RVar {self.name()} is not a dimension of an RDom, so it has no values.",
                "use one of the dimensions that the RDom was made with.",
            )
        return self.variable

    def name(self) -> str:
        """Its RDom's name and its own, or the name that was given."""
        return self.variable.name

    def _bound(self, which: int) -> Expr:
        domain = self.variable.source
        if domain == _SCHEDULE_ONLY:
            return Expr()
        return wrap(domain.ranges[domain.variables.index(self.variable)][which])

    def min(self) -> Expr:
        """Its first value."""
        return self._bound(0)

    def extent(self) -> Expr:
        """The number of values that it takes."""
        return self._bound(1)

    def _text(self) -> str:
        return f"{self.name()}({self.min().node!r}, {self.extent().node!r})"

    def __repr__(self) -> str:
        return f"<transpiler.RVar {self._text()}>"


class VarOrRVar:
    """Either kind of variable, as a schedule takes them."""

    def __init__(self, value: Var | RVar | RDom | str, is_rvar: bool = False) -> None:
        self.variable: Variable = loop_variable(
            (RVar if is_rvar else Var)(value) if isinstance(value, str) else value
        )
        self.is_rvar = self.variable.source is not None
        self.var, self.rvar = Var.of(self.variable), RVar.of(self.variable)

    def name(self) -> str:
        """The variable's name."""
        return self.variable.name


def loop_variable(value: object) -> Variable:
    if isinstance(value, RDom):
        return value.only_variable()
    if isinstance(value, (Var, RVar, VarOrRVar)):
        return value.variable
    raise HalideError(
        f"Expected a Var or an RVar, but got {value!r:.80}.",
        "name a loop by its variable, and check the arguments' order.",
    )


class Range:
    """A min and an extent."""

    def __init__(self, *bounds: Any) -> None:
        pair = spread(bounds) or [None, None]
        if len(pair) != 2:
            raise HalideError("A Range has a min and an extent.", "write it as in hl.Range(0, 10).")
        self.min, self.extent = (wrap(optional_node(bound)) for bound in pair)


def ranges(region: Any, what: str) -> list[tuple[Node | None, Node | None]]:
    """A list of (min, extent) pairs or Ranges as int32 nodes, with None for an undefined Expr."""
    if not isinstance(region, (list, tuple)) or not all(
        isinstance(pair, Range) or (isinstance(pair, (list, tuple)) and len(pair) == 2) for pair in region
    ):
        raise HalideError(
            f"{what} must be a list of (min, extent) pairs.", "write it as in [(0, 10), (0, 20)]."
        )

    def bound(value: Expr) -> Node | None:
        node = value.node
        if node is None:
            return None
        return build.cast(I32, node) if node.type.is_integer else integer(value, what)

    pairs = [pair if isinstance(pair, Range) else Range(pair) for pair in region]
    return [(bound(pair.min), bound(pair.extent)) for pair in pairs]


def extent_of(source: Any) -> list[tuple[ExprLike, ExprLike]]:
    """The min and extent of each dimension of a Buffer or an ImageParam."""
    return [(source.dim(d).min(), source.dim(d).extent()) for d in range(source.dimensions())]


class RDom(Operators):
    """A box to reduce over: `RDom([(min, extent), ...], name)`, or all of a Buffer or an ImageParam."""

    __slots__ = ("_domain",)

    def __init__(self, region: Any = None, name: str = "", *surplus: Any, **named: Any) -> None:
        region = next(iter(in_order("RDom", named, "buffer image_param")), region)
        if surplus or not isinstance(name, str):
            raise HalideError(
                "An RDom takes one list of (min, extent) pairs, and then a name.",
                "write it as in hl.RDom([(0, 10), (0, 20)]).",
            )
        self._domain = domain = ReductionDomain(name_or_new(name, "r"))
        if region is None:
            return
        if isinstance(region, np.ndarray):
            region = [(0, extent) for extent in region.shape[::-1]]
        for position, (least, extent) in enumerate(
            ranges(extent_of(region) if hasattr(region, "dim") else region, "The region of an RDom")
        ):
            if least is None or extent is None:
                raise HalideError(f"The bounds of RDom {domain.name} must be defined.", "give each a value.")
            for bound in (least, extent):
                require_invariant(bound, f"The bounds of RDom {domain.name}")
            domain.add(f"{domain.name}${'xyzw'[position] if position < 4 else position}", least, extent)

    def only_variable(self) -> Variable:
        """The compiler's own record of the variable of a one-dimensional RDom."""
        if self.dimensions() != 1:
            raise HalideError(
                f"RDom {self._domain.name} has {self.dimensions()} dimensions, so it is not one variable.",
                "pick a dimension, as in r.x.",
            )
        return self._domain.variables[0]

    def _node(self) -> Node:
        return self.only_variable()

    def defined(self) -> bool:
        """False only for `RDom()`."""
        return bool(self._domain.variables)

    def dimensions(self) -> int:
        """The number of its variables."""
        return len(self._domain.variables)

    __len__ = dimensions

    def domain(self) -> ReductionDomain:
        """The compiler's own record of it."""
        return self._domain

    def same_as(self, other: RDom) -> bool:
        """Whether the two are one domain."""
        return self._domain is other._domain

    def where(self, predicate: ExprLike) -> None:
        """Leaves out the points where the condition is false."""
        if self._domain.frozen:
            raise HalideError(
                f"where() cannot change RDom {self._domain.name}: a definition has already used it.",
                "call where() first, or make a new RDom.",
            )
        self._domain.predicate = build.all_of((self._domain.predicate, as_condition(predicate, "RDom.where")))

    def __getitem__(self, position: int) -> RVar:
        if position not in range(self.dimensions()):
            raise HalideError(
                f"RDom {self._domain.name} has {self.dimensions()} dimensions, so none at {position}.",
                "number them from 0.",
            )
        return RVar.of(self._domain.variables[position])

    def __iter__(self) -> Iterator[RVar]:
        return map(RVar.of, self._domain.variables)

    def _named(self, position: int) -> RVar:
        return (
            self[position]
            if position < self.dimensions()
            else RVar(f"{self._domain.name}${'xyzw'[position]}")
        )

    x = property(lambda self: self._named(0), doc="The variable of dimension 0.")
    y = property(lambda self: self._named(1), doc="The variable of dimension 1.")
    z = property(lambda self: self._named(2), doc="The variable of dimension 2.")
    w = property(lambda self: self._named(3), doc="The variable of dimension 3.")

    def __repr__(self) -> str:
        return f"<transpiler.RDom {', '.join(r._text() for r in self)}>"
