"""The values of variables and memory at one point of a symbolic run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..ir import build, op
from ..ir.node import Node, make
from ..ir.types import I32, I64, DType
from .arithmetic import Chooser
from .exact import Exact
from .model import (
    Findings,
    Loop,
    Memory,
    NeedsCases,
    Obligation,
    Read,
    Store,
    Symbol,
    Unliftable,
    has_data,
    is_invariant,
)
from .polynomial import Polynomial
from .scopes import Scopes, scalar_type
from .types import Address, Cell, CType, Enum, Name, Pointer, Scalar, Unknown, Value, innermost, unit_of
from .unit import Unit

_Element = tuple[Memory, Polynomial]
ZERO = build.const(I64, 0)


@dataclass
class State:
    """`pending` has the stores of this iteration, each with its condition and its position in the source."""

    values: dict[Cell, Value] = field(default_factory=dict)
    pending: dict[_Element, tuple[Node, Node, int]] = field(default_factory=dict)
    loaded: dict[_Element, Node] = field(default_factory=dict)
    is_live: bool = True

    def copy(self) -> State:
        return State({**self.values}, {**self.pending}, {**self.loaded}, self.is_live)


@dataclass
class Frame:
    """What a `break`, `continue` or `return` leaves. An earlier exit counts before a later one."""

    jump: str
    depth: int  # the number of guards outside it
    exits: list[tuple[Node, State]] = field(default_factory=list)
    is_barred: bool = False


def possibly(condition: Node, kept: frozenset[Node] = frozenset()) -> Node:
    """The condition, with the data taken to favour it. Comparisons of the values in `kept` stay."""
    if not has_data(condition) and not any(variable.owner for variable in condition.free):
        return condition
    if condition.op in (op.AND, op.OR):
        return build.binary(condition.op, *(possibly(arg, kept) for arg in condition.args))
    if condition.op == op.NOT and (inner := condition.args[0]).op in (op.AND, op.OR):
        parts = (possibly(build.logical_not(arg), kept) for arg in inner.args)
        return build.any_of(parts) if inner.op == op.AND else build.all_of(parts)
    sides = [
        build.cast(I32, arg)
        for arg in condition.args
        if arg.type.is_integer and condition.op in (op.LT, op.LE)
    ]
    return (
        condition if any(not kept.isdisjoint(Polynomial.of(side).factors) for side in sides) else build.TRUE
    )


class Machine(Scopes):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.state, self.found = State(), Findings()
        self.loops: tuple[Loop, ...] = ()
        self.guards: list[Node] = []
        self.frames: list[Frame] = []
        self.assumed: Mapping[Node, Node] = {}
        self.at = 0
        self.choose = Chooser(self.require)
        self.symbols: dict[str, Symbol] = {}  # those that no variable stands for

    def require(self, condition: Node) -> None:
        self.found.conditions.append((condition, self.at))

    def guard(self) -> Node:
        """What holds wherever the current statement runs."""
        exits = (build.logical_not(condition) for frame in self.frames for condition, _ in frame.exits)
        return build.all_of((*self.guards, *exits))

    def exact(self) -> Exact:
        def oblige(value: Polynomial | Node, dtype: DType) -> None:
            if isinstance(value, Polynomial):
                self.found.obligations.append(Obligation(value, dtype, self.guard(), self.at))
            elif is_invariant(value):
                self.require(build.eq(value, build.cast(value.type, build.cast(dtype, value))))
                self.require(
                    build.le(build.const(dtype, 0), build.cast(dtype, value))
                    if not value.type.signed
                    else build.TRUE
                )
            elif not any(variable.owner for variable in value.free):
                raise Unliftable("an index has no known bounds")

        return Exact(oblige)

    def symbol(self, text: str, dtype: DType, needs: tuple[str, ...]) -> Node:
        if text not in self.symbols:
            self.symbols[text] = Symbol(text, dtype, text=text, needs=needs)
        return self.assumed.get(self.symbols[text].variable, self.symbols[text].variable)

    def initial(self, name: Name) -> Value:
        """What a variable holds before the loops."""
        if name.constant:
            return name.constant
        if not name.is_outer or name.has_cells:
            return Unknown(f"{name.text} may be read before it is set")
        if isinstance(name.ctype, Pointer):
            name.memory = name.memory or Memory(
                name.text,
                name.text,
                name.needs,
                is_pointer=True,
                is_pointer_exposed=name.is_exposed,
                holds=name.ctype.to,
            )
            return Address(name.memory, ZERO, name.ctype.to)
        if name.symbol is None:
            name.symbol = Symbol(name.text, scalar_type(name.ctype), text=name.text, needs=name.needs)
            name.symbol.is_exposed = name.is_exposed
        return self.assumed.get(name.symbol.variable, name.symbol.variable)

    def get(self, cell: Cell, state: State | None = None) -> Value:
        values = (state or self.state).values
        return values[cell] if cell in values else self.initial(cell[0])

    def either(self, condition: Node, a: Value, b: Value) -> Value:
        if isinstance(a, Node) and isinstance(b, Node):
            return self.choose(condition, a, b)
        if isinstance(a, Address) and isinstance(b, Address):
            if a.base is b.base and not has_data(condition):
                return a._replace(offset=self._either_offset(condition, a, b))
            if is_invariant(condition):
                raise NeedsCases(condition, (1, 0))
            return Unknown("a pointer depends on a condition")
        if isinstance(a, list) and isinstance(b, list):
            return [self.choose(condition, x, y) for x, y in zip(a, b, strict=True)]
        # What was never set may as well have the other value.
        unset = [x for x in (a, b) if isinstance(x, Unknown) and x.reason.endswith("before it is set")]
        return (b if a in unset else a) if unset else a if isinstance(a, Unknown) else b

    def _either_offset(self, condition: Node, a: Address, b: Address) -> Node:
        """As a choice of a number of rows, where the two differ by those."""
        first, second = map(self.exact(), (a.offset, b.offset))
        gap = first - second
        if not gap:
            return a.offset
        moving, row = gap.split()
        row = next(iter(moving.values()), row)
        rows, rest = gap.divided(row)
        if rest:
            rows, row = gap, Polynomial.of(1)
        chosen = self.choose(condition, rows.node(), build.const(I32, 0))
        return build.cast(I64, (second + Polynomial.of(chosen) * row).node())

    def merged(self, condition: Node, a: State, b: State) -> State:
        if not (a.is_live and b.is_live):
            return a if a.is_live else b
        result = State(loaded={key: node for key, node in a.loaded.items() if b.loaded.get(key) is node})
        for cell in a.values | b.values:
            x, y = self.get(cell, a), self.get(cell, b)
            result.values[cell] = x if x is y else self.either(condition, x, y)
        for key, (value, _, at) in (a.pending | b.pending).items():
            first, second = (state.pending.get(key, (None, build.FALSE, at)) for state in (a, b))
            value = self.choose(condition, first[0] or value, second[0] or value)
            result.pending[key] = value, self.choose(condition, first[1], second[1]), at
        return result

    def _element(self, address: Address) -> tuple[_Element, DType]:
        memory, dtype = address.base, scalar_type(address.to)
        assert isinstance(memory, Memory)
        if address.to.is_volatile:
            raise Unliftable(f"{memory.name} is volatile")
        if isinstance(address.to, Enum) or dtype is not (memory.element or dtype):
            raise Unliftable(f"{memory.name} is used as an array of enums, or of two types")
        memory.element = dtype
        return (memory, self.in_units(address.offset, dtype.bytes)), dtype

    def in_units(self, offset: Node, size: int) -> Polynomial:
        """A stride in bytes must turn out to be a whole number of elements."""
        whole, rest = self.exact()(offset).divided(size)
        for factors, scale in rest.terms.items():
            moving = tuple(factor for factor in factors if not is_invariant(factor))
            if any(variable.owner for factor in moving for variable in factor.free):
                whole += Polynomial([(factors, scale)])  # How it steps is not known yet.
                continue
            stride = Polynomial([(tuple(factor for factor in factors if factor not in moving), 1)]).node()
            self.require(build.eq(build.binary(op.MOD, stride, build.const(I32, size)), build.const(I32, 0)))
            whole += Polynomial([(moving, scale)]) * Polynomial.of(build.div(stride, build.const(I32, size)))
        return whole

    def _cell(self, address: Address) -> Cell:
        name = address.base
        assert isinstance(name, Name)
        if name.ctype.is_volatile or address.to.is_volatile:
            raise Unliftable(f"{name.text} is volatile")
        if _kind(address.to) != _kind(name.ctype):
            raise Unliftable(f"{name.text} is used as another type")
        if not address.offset.is_const:
            raise Unliftable(f"the small array {name.text} is indexed by a variable")
        return name, address.offset.value // unit_of(name.ctype)

    def load(self, address: Address) -> Value:
        if isinstance(address.base, Name):
            return self.get(self._cell(address))
        key, dtype = self._element(address)
        memory, offset = key
        if memory.values and offset.is_const:
            return memory.values[min(max(offset.constant, 0), len(memory.values) - 1)]
        value, condition, _ = self.state.pending.get(key, (None, build.FALSE, 0))
        if value and condition is build.TRUE:
            return value
        if key not in self.state.loaded:
            guard = possibly(self.guard(), frozenset(factor for factor in offset.factors if has_data(factor)))
            read = Read(memory, dtype, self.loops, len(self.found.stores), self.at)
            self.state.loaded[key] = make(op.CALL, dtype, (offset.node(), guard), (read, 0))
        return self.choose(condition, value, self.state.loaded[key]) if value else self.state.loaded[key]

    def store(self, address: Address, value: Value) -> None:
        if isinstance(address.base, Name):
            self.state.values[self._cell(address)] = value
            return
        key, _ = self._element(address)
        assert isinstance(value, Node)
        self.state.pending[key] = value, build.TRUE, self.at

    def flush(self) -> None:
        """Issues the pending stores. Where a loop starts or ends, what was loaded may have changed too."""
        time, guard = len(self.found.stores), self.guard()
        for (memory, offset), (value, condition, at) in self.state.pending.items():
            self.found.stores.append(
                Store(memory, offset, value, build.all_of((guard, condition)), self.loops, time, at)
            )
        self.state.pending, self.state.loaded = {}, {}


def _kind(ctype: CType) -> DType | None:
    inner = innermost(ctype)
    return inner.dtype if isinstance(inner, Scalar) else None
