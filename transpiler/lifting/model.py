"""What running loops symbolically finds: stores, and the reads and reductions that their values hold."""

from dataclasses import dataclass, field

from ..ir import op
from ..ir.node import Node, Variable
from ..ir.types import DType, Number
from ..program.parameter import ScalarParameter
lazy from .polynomial import Polynomial
lazy from .types import CType, Name


class Unliftable(Exception):
    """Why loops are left as they are, and the position of the token that shows it."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.at = reason, at


class NeedsCases(Exception):
    """The loops are to be lifted apart for each of these values of an expression that they do not change."""

    def __init__(self, subject: Node, values: tuple[int, ...]) -> None:
        self.subject, self.values = subject, values


@dataclass(eq=False)
class Symbol(ScalarParameter):
    """A value that the loops start with. `text` is C for it, valid where all of `needs` are not null.

    One that `is_exposed` lies in memory that a pointer may reach.
    """

    text: str = ""
    needs: tuple[str, ...] = ()
    is_exposed: bool = False
    between: tuple[Memory, Memory] | None = None  # if it is the bytes from one pointer to another


@dataclass(eq=False)
class Memory:
    """What a pointer or an array that the loops start with refers to. `length` is that of a real array."""

    name: str
    text: str
    needs: tuple[str, ...] = ()
    element: DType | None = None
    length: int | None = None
    values: list[Node] | None = None  # those of a constant table
    is_pointer: bool = False  # and so may be null
    is_pointer_exposed: bool = False  # the pointer itself lies in memory that another may reach
    is_temporary: bool = False  # nothing reads it after the loops
    holds: CType | None = None  # as it is declared
    members: dict[str, Name] = field(default_factory=dict)


@dataclass(eq=False)
class Loop:
    """The counter rises from `lo` to `hi`, which no loop changes."""

    counter: Variable
    lo: Node
    hi: Node
    at: int


@dataclass(eq=False)
class Read:
    """A CALL of one has the offset in elements, and a condition without which C does not make the read."""

    memory: Memory
    dtype: DType
    loops: tuple[Loop, ...]
    time: int  # the number of stores before it
    at: int

    @property
    def name(self) -> str:
        return self.memory.name

    def value_range(self, element: int) -> tuple[Number, Number]:
        values = self.memory.values
        if values and not self.dtype.is_float:
            return min(value.lo for value in values), max(value.hi for value in values)
        return self.dtype.lo, self.dtype.hi

    def value_bounds(self, element: int) -> None:
        return None


@dataclass(eq=False)
class Reduction:
    """Variables that loops carry along. A CALL of one has the counters of `outside`, then what it awaits."""

    name: str
    outside: tuple[Loop, ...]
    loops: tuple[Loop, ...]
    states: list[Variable]
    starts: list[Node | None]
    updates: list[Node]

    def value_range(self, element: int) -> tuple[Number, Number]:
        return self.states[element].type.lo, self.states[element].type.hi

    def value_bounds(self, element: int) -> None:
        return None

    def needed_for(self, elements: set[int]) -> list[int]:
        """These, and those that their updates read."""
        read = {i for e in elements for i, state in enumerate(self.states) if state in self.updates[e].free}
        return sorted(elements) if read <= elements else self.needed_for(elements | read)


@dataclass(eq=False)
class Store:
    """Stores with one `time` happen together, after all their values have been read."""

    memory: Memory
    offset: Polynomial
    value: Node
    guard: Node
    loops: tuple[Loop, ...]
    time: int
    at: int


@dataclass(eq=False)
class Obligation:
    """A value that was taken not to wrap, and so must lie in this type wherever the guard holds."""

    value: Polynomial
    dtype: DType
    guard: Node
    at: int


@dataclass
class Findings:
    """`conditions` must hold before the loops start. `loops` leaves out those that were unrolled."""

    loops: list[Loop] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    obligations: list[Obligation] = field(default_factory=list)
    conditions: list[tuple[Node, int]] = field(default_factory=list)

    def copy(self) -> Findings:
        return Findings([*self.loops], [*self.stores], [*self.obligations], [*self.conditions])


def is_invariant(node: Node) -> bool:
    """Whether it is known before the loops start."""
    return all(isinstance(variable.source, Symbol) for variable in node.free) and not has_data(node)


def has_data(node: Node) -> bool:
    pending, seen = [node], {node}
    while pending:
        part = pending.pop()
        if part.op in (op.CALL, op.EXTERN):
            return True
        pending += (fresh := [arg for arg in part.args if arg not in seen])
        seen.update(fresh)
    return False
