"""Evaluates C expressions symbolically."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from pycparser import c_ast  # type: ignore[import-untyped]

from ..ir import build, op
from ..ir.node import Node
from ..ir.traverse import Rewriter
from ..ir.types import BOOL, F32, F64, I32, I64, U32, U64
from . import arithmetic
from .arithmetic import COMPARISONS, balanced, convert, is_true, promoted
from .literals import bytes_of, flattened, is_string
from .model import Memory, NeedsCases, Symbol, Unliftable, is_invariant
from .scopes import qualified, scalar_type
from .state import ZERO, Machine
from .types import (
    VOID,
    Address,
    Array,
    CType,
    Enum,
    Name,
    Other,
    Pointer,
    Scalar,
    Struct,
    Unknown,
    Value,
    count_of,
    innermost,
    size_of,
    unit_of,
)
from .unit import Unit

_ONE = build.const(I32, 1)
_MOST_CHOICES = 32
_ENUM_ARITHMETIC = "its arithmetic depends on whether an enum is signed, which a cast to int would settle"
CHANGING_ROW = "it takes a pointer from an array of them, at an index that it changes"


class _Operand(NamedTuple):
    """The compiler chooses whether an enum is signed. What `is_sure` has the same value either way."""

    value: Value
    is_enum: bool = False
    is_sure: bool = True

    @property
    def is_natural(self) -> bool:
        return self.is_sure if self.is_enum else isinstance(self.value, Node) and self.value.lo >= 0


def _nearest_float32(text: str) -> float:
    """Going by way of a double would round twice."""
    with np.errstate(over="ignore"):
        near = np.float32(text)
        options = [near, np.nextafter(near, np.float32(0)), np.nextafter(near, np.float32(np.inf))]
    if not np.isfinite(options).all() or not near:
        return float(near)
    return min(map(float, options), key=lambda option: abs(Fraction(option) - Fraction(text)))


def _as_double(digits: str) -> Node:
    """A long double that is one on any target, as those of float.h are."""
    value = float("nan" if "x" in digits.lower() else digits)
    if not math.isfinite(value) or abs(Fraction(value) - Fraction(digits)) > Fraction(value) / (1 << 70):
        raise Unliftable("it uses long double")
    return build.const(F64, value)


class Expressions(Machine):
    is_bounding = False  # a loop's test is being read, which must keep its form
    enum: _Operand | None = None  # the last value, if its type is that of an enum
    function_start = 0

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.hidden: set[str] = set()  # in a helper, the names that mean something else where it is called
        self._strings: dict[str, Memory] = {}

    def call(self, node: Any) -> Value:
        raise NotImplementedError

    def number(self, node: Any) -> Node:
        value = self.value(node)
        if not isinstance(value, Node):
            raise Unliftable("a pointer or a struct is used as a number")
        return value

    def address(self, node: Any) -> Address:
        value = self.value(node)
        if not isinstance(value, Address):
            raise Unliftable(getattr(value, "reason", "a number is used as a pointer"))
        return value

    def condition(self, node: Any) -> Node:
        value = self.value(node)
        if isinstance(value, Address):
            is_array = isinstance(value.base, Name) or value.base.length or not value.offset.equals(0)
            test = build.TRUE if is_array else self.symbol(f"{value.base.text} != 0", BOOL, value.base.needs)
        elif isinstance(value, Node):
            test = is_true(value)
        else:
            raise Unliftable("a struct is used as a condition")
        return self.decided(test)

    def decided(self, test: Node) -> Node:
        return Rewriter(replacements=self.assumed)(test) if self.assumed else test

    def branched[T](self, condition: Node, then: Callable[[], T], otherwise: Callable[[], T]) -> tuple[T, T]:
        """Runs both from the same state, and merges what they leave."""
        start, outcomes = self.state, []
        for guard, work in ((condition, then), (build.logical_not(condition), otherwise)):
            self.state = start.copy()
            self.guards.append(guard)
            try:
                outcomes.append((work(), self.state))
            finally:
                self.guards.pop()
        self.state = self.merged(condition, outcomes[0][1], outcomes[1][1])
        return outcomes[0][0], outcomes[1][0]

    def value(self, node: Any) -> Value:
        match node:
            case c_ast.Constant(type="string"):
                return self.read(self.place(node))
            case c_ast.Constant():
                return self._constant(node)
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.StructRef() | c_ast.UnaryOp(op="*"):
                return self.read(self.place(node))
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                first, decided = self.condition(node.left), build.const(BOOL, node.op == "||")
                if first.is_const:
                    return decided if first is decided else self.condition(node.right)
                goes_on = build.logical_not(first) if node.op == "||" else first
                second, _ = self.branched(goes_on, lambda: self.condition(node.right), lambda: decided)
                return build.binary(op.OR if node.op == "||" else op.AND, first, second)
            case c_ast.BinaryOp():
                return self._operated(node.op, self._operand(node.left), self._operand(node.right))
            case c_ast.TernaryOp():
                return self._ternary(node)
            case c_ast.Assignment():
                place, right = self.place(node.lvalue), self._operand(node.rvalue)
                if node.op == "=":
                    return self.write(place, right.value)
                return self.write(place, self._operated(node.op[:-1], _Operand(self.read(place)), right))
            case c_ast.Cast(expr=c_ast.Constant(type="long double")):
                return self.converted(_as_double(node.expr.value[:-1]), self.type_of(node.to_type))
            case c_ast.CompoundLiteral() if isinstance(ctype := self.type_of(node.type), Struct):
                dtype, items = scalar_type(ctype), flattened(self, ctype, node.init)[1]
                return [convert(self.number(item) if item else ZERO, dtype) for item in items]
            case c_ast.Cast():
                return self.converted(self.value(node.expr), self.type_of(node.to_type))
            case c_ast.ExprList():
                return [self.value(each) for each in node.exprs][-1]
            case c_ast.FuncCall():
                return self.call(node)
        raise Unliftable("it uses a compound literal that is no struct, or an extension of C")

    def _operand(self, node: Any) -> _Operand:
        self.enum = None
        return self._as_operand(self.value(node))

    def _as_operand(self, value: Value) -> _Operand:
        return self.enum if self.enum and self.enum.value is value else _Operand(value)

    def _operated(self, symbol: str, left: _Operand, right: _Operand) -> Value:
        a, b, is_shift = left.value, right.value, symbol in ("<<", ">>")
        result, self.enum = self.binary(symbol, a, b), None
        if isinstance(a, Node) and isinstance(b, Node) and (left.is_enum or (right.is_enum and not is_shift)):
            dtype = a.type if is_shift else balanced(a, b)[0].type
            is_natural = left.is_natural and (is_shift or right.is_natural)
            if dtype is I32 and not is_natural and symbol in ("/", "%", ">>", "<", "<=", ">", ">="):
                raise Unliftable(_ENUM_ARITHMETIC)
            if dtype not in (I32, U32) and not (left.is_sure and right.is_sure):
                raise Unliftable(_ENUM_ARITHMETIC)
            if dtype is I32 and symbol not in COMPARISONS:
                self.enum = _Operand(result, True, is_natural and symbol != "-")
        return result

    def _constant(self, node: Any) -> Node:
        text = node.value.lower()
        if text[-1] == "'":
            return build.const(I32, self.char.wrap(bytes_of(node.value)[0]))
        if node.type in ("float", "double", "long double"):
            if node.type == "long double":
                raise Unliftable("it uses long double")
            digits, dtype = (text[:-1], F32) if node.type == "float" else (text, F64)
            is_hex = digits.startswith("0x")
            return build.const(
                dtype,
                float.fromhex(digits)
                if is_hex
                else _nearest_float32(digits)
                if dtype is F32
                else float(digits),
            )
        digits = text.rstrip("ul")
        value, suffix = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0), text[len(digits) :]
        types = (I32, U32, I64, U64) if digits[0] == "0" or "u" in suffix else (I32, I64, U64)
        bits = (32, self.long.bits, 64)[suffix.count("l")]
        fitting = (t for t in types if t.bits >= bits and value <= t.hi and not ("u" in suffix and t.signed))
        return build.const(next(fitting, U64), value)

    def place(self, node: Any) -> Address:
        self.at = node.coord.line if node.coord else self.at
        match node:
            case c_ast.ID():
                name = self.find(node.name)
                if not isinstance(name, Name):
                    text = "__LINE__" if node.name == "tp_line" else node.name
                    raise Unliftable(f"{text} is not a variable that it can follow")
                self._check_visible(name)
                return self._whole(name)
            case c_ast.Constant() if is_string(node):
                values = [build.const(self.char, self.char.wrap(byte)) for byte in (*bytes_of(node.value), 0)]
                memory = self._strings.setdefault(
                    node.value, Memory("text", "", length=len(values), values=values)
                )
                return Address(memory, ZERO, Array(Scalar(self.char), build.const(I64, len(values))))
            case c_ast.UnaryOp(op="*"):
                return self.address(node.expr)
            case c_ast.ArrayRef():
                address = self.binary("+", self.value(node.name), self.value(node.subscript))
                assert isinstance(address, Address)
                return address
            case c_ast.StructRef():
                whole = self.address(node.name) if node.type == "->" else self.place(node.name)
                is_arrow = node.type == "->" or getattr(node.name, "op", "") == "*"
                return self._member(whole, node.field.name, "->" if is_arrow else ".")
        raise Unliftable("it assigns to something that is not a variable or an element")

    def _check_visible(self, name: Name) -> None:
        """The call in front of the loops passes a helper's global by its name."""
        if self.scopes[0].get(name.text) is not name or name.constant or (name.memory and name.memory.values):
            return
        if name.text in self.hidden:
            raise Unliftable(f"a helper uses the global {name.text}, which a local name hides")
        declared = (
            item for item, node in self.unit.declarations(name.text) if getattr(node, "name", "") == name.text
        )
        if next(declared).first > self.function_start:
            raise Unliftable(f"a helper uses {name.text}, which is declared after this function")

    @staticmethod
    def _whole(name: Name) -> Address:
        is_in_memory = isinstance(name.ctype, Array) and name.memory and not name.has_cells
        return Address(name.memory if is_in_memory and name.memory else name, ZERO, name.ctype)

    def _member(self, whole: Address, field: str, symbol: str) -> Address:
        members = whole.to.members() if isinstance(whole.to, Struct) else {}
        if field not in members:
            raise Unliftable(f"{field} is a member of a union, or of a struct that is not known")
        base, ctype = whole.base, qualified(members[field], ["volatile"] * whole.to.is_volatile)
        is_variable = isinstance(base, Name) and base.is_outer and not base.has_cells
        if is_variable or (
            isinstance(base, Memory) and symbol == "->" and whole.offset.equals(0) and not base.length
        ):
            assert isinstance(whole.to, Struct)
            key, owner = field, base.text
            if not whole.to.is_same(base.ctype if isinstance(base, Name) else base.holds):
                if is_variable or not whole.to.text or not owner:
                    raise Unliftable(f"{owner or field} is used as another type")
                key = f"{whole.to.text}.{field}"
                owner = f"(({'const ' * whole.to.is_const}{whole.to.text} *){owner})"
            if key not in base.members:
                text = f"{owner}{'.' if is_variable else '->'}{field}"
                may_be_null = isinstance(base, Memory) and base.is_pointer
                needs = (*base.needs, *[base.text] * may_be_null)
                name = base.members[key] = Name(text, ctype, is_exposed=True, needs=needs)
                if isinstance(ctype, Array):
                    name.memory = Memory(text, text, needs, holds=ctype.of)
            return self._whole(base.members[key])
        innermost(whole.to)
        before = sum(size_of(members[other]).lo for other in [*members][: [*members].index(field)])
        return Address(base, build.add(whole.offset, build.const(I64, before)), ctype)

    def _parts(self, place: Address) -> list[Address]:
        element = qualified(Scalar(scalar_type(place.to)), ["volatile"] * place.to.is_volatile)
        if isinstance(place.base, Name) and not place.base.has_cells:
            raise Unliftable(f"the whole of the struct {place.base.text} is used")
        first = place._replace(to=element)
        return [self._moved(first, build.const(I32, i)) for i in range(int(count_of(place.to).lo))]

    def read(self, place: Address) -> Value:
        if isinstance(place.to, Array):
            return place._replace(to=place.to.of)
        if isinstance(place.to, Struct):
            return [part for part in map(self.read, self._parts(place)) if isinstance(part, Node)]
        if isinstance(place.base, Name) and not place.offset.is_const and isinstance(place.to, Scalar):
            return self._any_cell(place, place.base)
        if isinstance(place.base, Memory) and isinstance(place.to, Pointer):
            return self.converted(self.read(self._row(place, place.base)), place.to)
        value = self.load(place)
        if isinstance(value, Unknown):
            raise Unliftable(value.reason)
        self.enum = _Operand(value, True) if isinstance(place.to, Enum) else None
        return value

    def _row(self, place: Address, table: Memory) -> Address:
        """One of an array of pointers, which the call in front of the loops can pass."""
        if not isinstance(table.holds, Pointer) or not table.text or table.is_temporary:
            raise Unliftable("it reads or writes pointers in memory")
        if not is_invariant(place.offset):
            raise Unliftable(CHANGING_ROW)
        if self.guard() is not build.TRUE:
            raise Unliftable(f"a condition decides whether it takes a pointer from {table.name}")
        position, terms = self.in_units(place.offset, unit_of(place.to)), []
        for factors, scale in sorted(position.terms.items(), key=lambda term: not term[0]):
            words = [str(scale)] * (scale != 1 or not factors)
            for factor in factors:
                symbol = getattr(factor.args[0] if factor.op == op.CAST else factor, "source", None)
                if not isinstance(symbol, Symbol) or symbol.is_exposed or not symbol.text.isidentifier():
                    raise Unliftable(f"an index into the pointers of {table.name} is not a plain sum")
                words.append("(int)" * (symbol.dtype is not I32) + symbol.text)
            terms.append(" * ".join(words))
        text = f"{table.text}[{' + '.join(terms).replace('+ -', '- ') or 0}]"
        needs = (*table.needs, *[table.text] * table.is_pointer)
        return self._whole(
            table.members.setdefault(text, Name(text, table.holds, is_exposed=True, needs=needs))
        )

    def _any_cell(self, place: Address, name: Name) -> Value:
        """An element of a small array of variables, at an index that is not a constant."""
        if count_of(name.ctype).hi > _MOST_CHOICES or not name.has_cells:
            raise Unliftable(f"the small array {name.text} is indexed by a variable")
        *others, last = self._parts(Address(name, ZERO, name.ctype))
        value, position = self.read(last), self.in_units(place.offset, scalar_type(place.to).bytes).node()
        for i, part in enumerate(others):
            value = self.either(build.eq(position, build.const(I32, i)), self.read(part), value)
        return value

    def write(self, place: Address, value: Value) -> Value:
        if isinstance(value, list):
            for part, each in zip(self._parts(place), value, strict=True):
                self.store(part, each)
            return value
        if isinstance(place.to, Pointer) and isinstance(place.base, Memory):
            raise Unliftable("it reads or writes pointers in memory")
        self.store(place, value := self.converted(value, place.to))
        return value

    def converted(self, value: Value, ctype: CType) -> Value:
        if isinstance(ctype, Other) and ctype.description == VOID.description:
            return Unknown("a void value is used")
        if isinstance(ctype, Pointer):
            if isinstance(value, Address):
                return value._replace(to=qualified(ctype.to, ["volatile"] * value.to.is_volatile))
            return Unknown("a number is used as a pointer" + " to volatile memory" * ctype.to.is_volatile)
        if isinstance(value, Node):
            dtype = scalar_type(ctype)
            if (dtype.is_float or dtype.bits > 32) and not self._as_operand(value).is_sure:
                raise Unliftable(_ENUM_ARITHMETIC)
            value = convert(value, dtype)
            self.enum = _Operand(value, True) if isinstance(ctype, Enum) else None
            return value
        if isinstance(value, Address):
            raise Unliftable("a pointer is used as a number")
        return value

    def _moved(self, address: Address, count: Node, name: str = op.ADD) -> Address:
        # An unsigned offset as wide as a pointer wraps as a signed one does.
        count = build.cast(self.size, count) if count.type.bits == self.size.bits else count
        return address._replace(
            offset=build.binary(name, address.offset, build.mul(build.cast(I64, count), size_of(address.to)))
        )

    def distance(self, a: Address, b: Address) -> Node:
        """In bytes."""
        gap = build.sub(a.offset, b.offset)
        if a.base is b.base:
            return gap
        if isinstance(a.base, Name) or isinstance(b.base, Name) or a.base.is_temporary or b.base.is_temporary:
            raise Unliftable("it compares pointers to different arrays")
        text = f"(const char *){a.base.text} - (const char *){b.base.text}"
        if not (a.base.text and b.base.text):
            raise Unliftable("it compares pointers to different arrays")
        length = self.symbol(text, I64, (*a.base.needs, *b.base.needs))
        self.symbols[text].between = b.base, a.base
        return build.add(length, gap)

    def binary(self, symbol: str, a: Value, b: Value) -> Value:
        a, b = (b, a) if symbol in (">", ">=") or (symbol == "+" and isinstance(b, Address)) else (a, b)
        if isinstance(a, Address) and isinstance(b, Node) and symbol in "+-":
            return self._moved(a, b, op.ADD if symbol == "+" else op.SUB)
        if isinstance(a, Address) and isinstance(b, Address):
            if symbol != "-":
                # The distance is taken the way that is positive as the loop starts, so that it is a size.
                moving, _ = self.exact()(build.sub(a.offset, b.offset)).split()
                is_falling = symbol in ("==", "!=") and any(scale.content < 0 for scale in moving.values())
                start, limit = (b, a) if is_falling else (a, b)
                a, b = build.const(I32, 0), self.exact()(self.distance(limit, start)).node()
            elif (size := size_of(a.to)).is_const:
                return build.cast(self.size, self.in_units(self.distance(a, b), size.value).node())
        if not (isinstance(a, Node) and isinstance(b, Node)):
            pointer = a if isinstance(a, Address) else b
            if symbol in ("==", "!=") and isinstance(pointer, Address) and isinstance(pointer.base, Memory):
                test = self.symbol(f"{pointer.base.text} != 0", BOOL, pointer.base.needs)
                return test if symbol == "!=" else build.logical_not(test)
            raise Unliftable(
                next(
                    (x.reason for x in (a, b) if isinstance(x, Unknown)), f"{symbol} is applied to a pointer"
                )
            )
        if symbol not in COMPARISONS:
            return arithmetic.binary(symbol, a, b)
        a, b = balanced(a, b)
        is_open = self.is_bounding or any(variable.owner for variable in a.free | b.free)
        return (not is_open and self.exact().comparison(COMPARISONS[symbol], a, b)) or arithmetic.compare(
            COMPARISONS[symbol], a, b
        )

    def _unary(self, node: Any) -> Value:
        match node.op:
            case "&":
                return self.place(node.expr)
            case "!":
                return build.logical_not(self.condition(node.expr))
            case "++" | "--" | "p++" | "p--":
                old = self.read(place := self.place(node.expr))
                new = self.write(place, self.binary(node.op[-1], old, _ONE))
                return old if node.op[0] == "p" else new
            case "sizeof":
                is_type = isinstance(node.expr, c_ast.Typename)
                ctype = self.type_of(node.expr) if is_type else self.aside(lambda: self.place(node.expr)).to
                if isinstance(innermost(ctype), Pointer):
                    raise Unliftable("it takes the size of a pointer")
                return build.cast(self.size.unsigned, size_of(ctype))
            case "-" | "+" | "~":
                self.enum = None
                value = self.number(node.expr)
                is_enum, value = self._as_operand(value).is_enum, build.cast(promoted(value.type), value)
                if node.op != "+":
                    value = build.negate(value) if node.op == "-" else build.logical_not(value)
                    self.enum = _Operand(value, True, False) if is_enum else None
                return value
        raise Unliftable(f"it uses {node.op}")

    def aside[T](self, work: Callable[[], T]) -> T:
        """Does it, and forgets its effects."""
        state, found = self.state, self.found
        self.state, self.found = state.copy(), found.copy()
        exits = [[*frame.exits] for frame in self.frames]
        try:
            return work()
        finally:
            self.state, self.found = state, found
            for frame, own in zip(self.frames, exits, strict=False):
                frame.exits = own

    def _ternary(self, node: Any) -> Value:
        condition = self.condition(node.cond)
        if condition.is_const:
            taken, other = (node.iftrue, node.iffalse) if condition.value else (node.iffalse, node.iftrue)
            unused, value = self.aside(lambda: self.value(other)), self.value(taken)
            return (
                balanced(value, unused)[0] if isinstance(value, Node) and isinstance(unused, Node) else value
            )
        arms = self.branched(
            condition, lambda: self._operand(node.iftrue), lambda: self._operand(node.iffalse)
        )
        a, b = (arm.value for arm in arms)
        if isinstance(a, Node) != isinstance(b, Node):
            if is_invariant(condition):
                raise NeedsCases(condition, (1, 0))
            raise Unliftable("a pointer depends on a condition")
        value = self.either(
            condition, *(balanced(a, b) if isinstance(a, Node) and isinstance(b, Node) else (a, b))
        )
        is_enum = any(arm.is_enum for arm in arms) and isinstance(value, Node) and value.type is I32
        self.enum = _Operand(value, True, all(arm.is_natural for arm in arms)) if is_enum else None
        return value
