"""Expressions as C text, with no undefined behaviour and no cast or parenthesis that is not needed."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from ..gpu.dialects import Dialect
from ..ir import index, op
from ..ir.build import logical_not
from ..ir.cfunction import WORLD, CFunction
from ..ir.node import Node, Variable, make
from ..ir.ranges import range_from_bounds, wraps
from ..ir.types import BOOL, F32, I32, I64, INDEX, U32, U64, DType, Number, c_name
from ..lower.platform import Platform
from .helpers import CLAMP, TRUNCATE
from .runtime import SYMBOL
from .text import Names, string_literal

ATOM, UNARY, PRODUCT, SUM, SHIFT, ORDER, EQUALITY, BITS, LOGIC, CHOICE = range(10)

_OPERATORS = {
    **{op.MUL: ("*", PRODUCT), op.DIV: ("/", PRODUCT), op.QUOTIENT: ("/", PRODUCT), op.MOD: ("%", PRODUCT)},
    **{op.ADD: ("+", SUM), op.SUB: ("-", SUM), op.SHL: ("<<", SHIFT), op.SHR: (">>", SHIFT)},
    **{op.LT: ("<", ORDER), op.LE: ("<=", ORDER), op.EQ: ("==", EQUALITY), op.NE: ("!=", EQUALITY)},
    **{op.AND: ("&", BITS), op.OR: ("|", BITS), op.XOR: ("^", BITS)},
}
_RING = frozenset((op.ADD, op.SUB, op.MUL, op.SHL, op.AND, op.OR, op.XOR))
_LIBM = {
    op.SQRT: "sqrt",
    op.ABS: "fabs",
    op.FMA: "fma",
    op.FLOOR: "floor",
    op.CEIL: "ceil",
    op.TRUNC: "trunc",
    op.ROUND: "rint",
}
_BY_RANK = (I32, U32, I64, U64)


class Code(NamedTuple):
    """`ctype` is the type that C gives the text, whose value lies between `lo` and `hi`."""

    text: str
    precedence: int
    ctype: DType
    lo: Number = -math.inf
    hi: Number = math.inf
    symbol: str = ""
    before_wrapping: tuple[Number, Number] = (-math.inf, math.inf)

    def within(self, precedence: int) -> str:
        return self.text if self.precedence <= precedence else f"({self.text})"


class Library(Protocol):
    """Takes note of what the text refers to."""

    platform: Platform
    dialect: Dialect | None  # if the text is for a GPU

    def include(self, header: str) -> None: ...
    def use(self, symbol: str) -> str: ...
    def function(self, function: CFunction) -> str: ...
    def helper(self, node: Node, source: DType, result: DType) -> str: ...


def promoted(dtype: DType) -> DType:
    if dtype is INDEX:
        return I64
    return I32 if dtype is BOOL or (dtype.is_integer and dtype.bits < 32) else dtype


def _cast(dtype: DType, code: Code) -> Code:
    bounds = (code.lo, code.hi) if dtype.holds(code.lo, code.hi) else (dtype.lo, dtype.hi)
    text = f"({c_name(dtype)}){code.within(UNARY)}"
    return Code(text, UNARY, promoted(dtype), *bounds, before_wrapping=(code.lo, code.hi))


def _never_wraps_to(code: Code, constant: Node) -> bool:
    lo, hi = code.before_wrapping
    period = 1 << constant.type.bits
    return constant.type.is_integer and hi - lo < period and (constant.value - lo) % period > hi - lo


def _as(ctype: DType, code: Code) -> Code:
    if code.ctype is ctype:
        return code
    if code.text.isdigit() and ctype is U32:
        return code._replace(text=code.text + "u", ctype=U32)
    return _cast(ctype, code)


def _common(a: Code, b: Code) -> DType:
    return max(a.ctype, b.ctype, key=_BY_RANK.index)


def _infix(symbol: str, level: int, a: Code, b: Code, ctype: DType, lo: Number, hi: Number) -> Code:
    # Compilers warn where precedence among the rarer operators is left to the reader.
    loosest = PRODUCT if level in (SHIFT, BITS) else SHIFT if level in (ORDER, EQUALITY) else level
    if level == LOGIC:
        left, right = (x.text if x.symbol == symbol else x.within(EQUALITY) for x in (a, b))
    else:
        left = a.text if level == BITS and a.symbol == symbol else a.within(loosest)
        right = b.within(min(loosest, level - 1))
    if level in (ORDER, EQUALITY) and left.startswith("!"):
        left = f"({left})"
    return Code(f"{left} {symbol} {right}", level, ctype, lo, hi, symbol)


def _integer_literal(value: int) -> Code:
    ctype = next(t for t in _BY_RANK if t.lo <= value <= t.hi)
    if value == ctype.lo and value:
        return Code(f"INT{ctype.bits}_MIN", ATOM, ctype, value, value)
    text = {I32: "{}", U32: "{}u", I64: "INT64_C({})", U64: "UINT64_C({})"}[ctype].format(value)
    return Code(text, UNARY if text[0] == "-" else ATOM, ctype, value, value)


class Expressions:
    def __init__(self, names: Names, library: Library) -> None:
        self._names, self._library = names, library
        self._platform = library.platform
        self.mentioned: set[Variable] = set()
        self.types: dict[Variable, DType] = {}  # where a variable's range does not decide
        self._rules: dict[str, Callable[[Node], Code]] = {
            op.CONST: self._constant,
            op.CAST: self._conversion,
            op.REINTERPRET: self._reinterpret,
            op.LINEAR: self._linear,
            op.SELECT: self._select,
            op.ASSUME: lambda node: self.code(node.args[0]),
            op.LOAD: lambda node: self._atom(node, self.element(*node.args)),
            op.VECTOR_LOAD: lambda node: self._template(
                node, node.value.template, [self.address(*node.args)]
            ),
            op.ADDRESS: lambda node: Code(self.address(*node.args), UNARY, node.type),
            op.INTRINSIC: self._intrinsic,
            op.EXTERN: self._extern,
            op.TEXT: lambda node: self._atom(node, string_literal(node.value)),
            TRUNCATE: lambda node: _cast(node.type, self.code(node.args[0])),
            **dict.fromkeys(op.COMPARISONS, self._comparison),
        }

    def __call__(self, node: Node) -> str:
        return self.code(node).text

    def index_type(self, *nodes: Node) -> DType:
        """The C type for coordinates with the values of these."""
        return I32 if self._platform.is_small and all(node.fits(I32) for node in nodes) else I64

    def type_of(self, variable: Variable) -> DType:
        if variable.type is not INDEX:
            return variable.type
        return self.types.get(variable) or self.index_type(variable)

    def exactly_as(self, dtype: DType, node: Node) -> str:
        """For a place where C would not convert it, such as a variable argument."""
        return _as(promoted(dtype), self.code(node)).text

    def element(self, pointer: Node, offset: Node) -> str:
        return f"{self.code(pointer).within(ATOM)}[{self(offset)}]"

    def address(self, pointer: Node, offset: Node) -> str:
        return (
            self.code(pointer).within(UNARY) if offset is index.ZERO else "&" + self.element(pointer, offset)
        )

    def fill(self, template: str, texts: list[str]) -> str:
        for symbol in SYMBOL.findall(template):
            self._library.use(symbol)
        return template.format(*texts)

    def code(self, node: Node) -> Code:
        if isinstance(node, Variable):
            self.mentioned.add(node)
            return self._atom(node, self._names.of[node])._replace(ctype=promoted(self.type_of(node)))
        if rule := self._rules.get(node.op):
            return rule(node)
        if node.type is BOOL:
            return self._logic(node)
        if node.type.is_float and node.args[0].type.is_float:
            return self._on_floats(node)
        return self._on_integers(node)

    @staticmethod
    def _atom(node: Node, text: str) -> Code:
        return Code(text, ATOM, promoted(node.type), node.lo, node.hi)

    def _call(self, node: Node, name: str, args: list[Code] | None = None) -> Code:
        return self._atom(
            node, f"{name}({', '.join([x.text for x in args or [self.code(arg) for arg in node.args]])})"
        )

    def _helper(self, node: Node) -> Code:
        if node.type is not INDEX:
            return self._call(node, self._library.helper(node, node.args[0].type, node.type))
        ctype = self.index_type(node, *node.args)
        return self._call(node, self._library.helper(node, ctype, ctype))._replace(ctype=ctype)

    def _template(self, node: Node, template: str, texts: list[str]) -> Code:
        return self._atom(node, self.fill(template, texts))

    def _intrinsic(self, node: Node) -> Code:
        template = node.value
        is_call = template.endswith(")") and template[0] != "(" and " {} " not in template
        codes = [self.code(arg) for arg in node.args]
        texts = [c.text if is_call else c.within(ATOM if "{}->" in template else UNARY) for c in codes]
        code = self._template(node, template, texts)
        level = (
            ATOM
            if is_call
            else CHOICE
            if "&&" in template or "||" in template or " = " in template
            else EQUALITY
            if "= " in template
            else UNARY
        )
        return code._replace(precedence=level)

    def _extern(self, node: Node) -> Code:
        texts = [self(arg) for arg in node.args if arg is not WORLD]
        return self._atom(node, f"{self._library.function(node.value)}({', '.join(texts)})")

    def _constant(self, node: Node) -> Code:
        value = node.value
        if node.type is BOOL:
            return self._atom(node, "true" if value else "false")
        if node.type.kind == "handle":
            return self._atom(node, "NULL")
        if not node.type.is_float:
            return _integer_literal(value)
        if math.isfinite(value):
            text = f"{np.float32(value)!s}f" if node.type is F32 else repr(value)
        else:
            macro = "NAN" if value != value else "INFINITY"
            if not self._platform.has_libm:
                macro = self._library.use(f"TP_{macro}")
            else:
                self._library.include("math.h")
            text = "(double)" * (node.type is not F32) + "-" * (value < 0) + macro
        return Code(text, UNARY if text[0] in "-(" else ATOM, node.type)

    def _conversion(self, node: Node) -> Code:
        inner = node.args[0]
        if node.type.is_float or inner.type.kind == "handle":
            return _cast(node.type, self.code(inner))
        if not inner.type.is_float:
            return self._wrapped(node) if node.type is not INDEX else self.code(inner)
        if not wraps(node):
            return _cast(node.type, self.code(inner))._replace(lo=node.lo, hi=node.hi)
        return self._helper(node)

    def _reinterpret(self, node: Node) -> Code:
        bits = node.type.bits
        if node.type.is_float:
            return self._call(
                node, self._library.use(f"tp_f{bits}_of_bits"), [self._modulo(node.args[0], bits)]
            )
        code = self._call(node, self._library.use(f"tp_bits_of_f{bits}"))._replace(ctype=node.type.unsigned)
        return _as(node.type, code)

    def _select(self, node: Node) -> Code:
        condition, a, b = [self.code(arg) for arg in node.args]
        ctype = a.ctype
        if a.ctype is not b.ctype:
            a, b = self._comparable(node.args[1].type, a, b)
            ctype = _common(a, b)
        return Code(
            f"{condition.within(LOGIC)} ? {a.within(LOGIC)} : {b.text}", CHOICE, ctype, node.lo, node.hi
        )

    @staticmethod
    def _comparable(dtype: DType, a: Code, b: Code) -> tuple[Code, Code]:
        """Operands on which C's conversions keep the values, and about which no compiler warns."""
        if (
            dtype.is_float
            or dtype.kind in ("opaque", "handle")
            or _common(a, b).signed
            or a.ctype.signed == b.ctype.signed
        ):
            return a, b
        ctype = promoted(dtype)
        a, b = (x if x.text.isdigit() else _as(ctype, x) for x in (a, b))
        return a, b

    def _comparison(self, node: Node) -> Code:
        a, b = self._comparable(node.args[0].type, self.code(node.args[0]), self.code(node.args[1]))
        symbol, level = _OPERATORS[node.op]
        if node.args[0].is_const and level == ORDER:
            a, b, symbol = b, a, symbol.replace("<", ">")
        constant = node.args[1]
        # Naming may have made one variable of two.
        if is_reflexive := a.text == b.text and constant.type.is_integer and not node.sticky:
            symbol, level = _OPERATORS[op.EQ if node.op in (op.EQ, op.LE) else op.NE]
        if is_reflexive or (level == EQUALITY and constant.is_const and _never_wraps_to(a, constant)):
            # Compilers would warn that they know the answer, and gcc looks through a cast to find it.
            a, b = _infix("^", BITS, a, b, _common(a, b), -math.inf, math.inf), _integer_literal(0)
        return _infix(symbol, level, a, b, I32, 0, 1)

    def _logic(self, node: Node) -> Code:
        if node.op == op.NOT and (opposite := _opposite(node.args[0])):
            return self.code(opposite)
        codes = [self.code(arg) for arg in node.args]
        if node.op == op.NOT:
            return Code("!" + codes[0].within(UNARY), UNARY, I32, 0, 1)
        symbol, level = {op.AND: ("&&", LOGIC), op.OR: ("||", LOGIC), op.XOR: ("!=", EQUALITY)}[node.op]
        return _infix(symbol, level, codes[0], codes[1], I32, 0, 1)

    def _on_floats(self, node: Node) -> Code:
        if node.op == op.SQRT and not self._platform.has_libm:
            return self._call(node, self._library.use(f"tp_sqrt_f{node.type.bits}"))
        if node.op in _LIBM and self._platform.has_libm:
            self._library.include("math.h")
            suffix = self._library.dialect.float_suffix if self._library.dialect else "f"
            return self._call(node, _LIBM[node.op] + suffix * (node.type is F32))
        if node.op == op.NEG:
            return Code("-" + self.code(node.args[0]).within(ATOM), UNARY, node.type)
        if node.op in _OPERATORS:
            return _infix(
                *_OPERATORS[node.op],
                self.code(node.args[0]),
                self.code(node.args[1]),
                node.type,
                node.lo,
                node.hi,
            )
        return self._helper(node)

    def _on_integers(self, node: Node) -> Code:
        name, dtype = node.op, node.type
        if name in _RING or name == op.NOT:
            return (
                self._wrapped(node)
                if dtype is not INDEX
                else _exact(op.MUL, self.code(node.args[0]), self.code(node.args[1]))
            )
        if name in (op.MIN, op.MAX):
            ctype = self.index_type(*node.args) if dtype is INDEX else promoted(dtype)
            if parts := _clamp_of(node):
                ctype = self.index_type(*parts) if dtype is INDEX else ctype
                clamp = self._library.helper(make(CLAMP, dtype, parts), ctype, ctype)
                return self._call(node, clamp, [self.code(part) for part in parts])._replace(ctype=ctype)
            helper = self._library.helper(node, ctype, ctype)
            codes = [self.code(arg) for arg in sorted(node.args, key=_place_among_limits)]
            return reduce(lambda a, b: self._call(node, helper, [a, b])._replace(ctype=ctype), codes)
        if name not in _OPERATORS:
            return self._helper(node)
        a, b = node.args
        if name in (op.DIV, op.MOD) and b.is_const and b.value > 0 and b.value.bit_count() == 1:
            if name == op.DIV:
                return self._shift_right(node, self.code(a), _integer_literal(b.value.bit_length() - 1))
            mask = _integer_literal(b.value - 1)
            return _infix("&", BITS, x := self.code(a), mask, _common(x, mask), node.lo, node.hi)
        if name == op.SHR:
            return self._shift_right(node, self.code(a), self.code(b))
        if name == op.QUOTIENT or (a.lo >= 0 and b.lo > 0):
            x, y = self._comparable(dtype, self.code(a), self.code(b))
            x = _as(promoted(dtype), x) if name == op.QUOTIENT else x
            return _infix(*_OPERATORS[name], x, y, _common(x, y), node.lo, node.hi)
        return self._helper(node)

    @staticmethod
    def _shift_right(node: Node, value: Code, count: Code) -> Code:
        value = _as(promoted(node.type), value) if count.hi >= value.ctype.bits else value
        return _infix(">>", SHIFT, value, count, value.ctype, node.lo, node.hi)

    def _wrapped(self, node: Node) -> Code:
        code = self._modulo(node, node.type.bits)
        code = code if node.type.holds(code.lo, code.hi) else _cast(node.type, code)
        return code._replace(lo=node.lo, hi=node.hi)

    def _modulo(self, node: Node, bits: int) -> Code:
        """Text whose value equals the node's modulo 2**bits."""
        name, dtype = node.op, node.type
        if (
            not dtype.is_integer
            or not (name in _RING or name in (op.NOT, op.CAST))
            or node.args[0].type.is_float
        ):
            return self.code(node)
        if dtype.bits < bits and wraps(node):
            return self.code(node)
        if name == op.SHL and node.args[1].hi >= 32:
            bits = 64  # C leaves a shift by a whole type's width undefined.
        if name == op.NOT:
            return self._complement(node, bits)
        a = self._modulo(node.args[0], bits)
        if name == op.CAST:
            return a
        return _ring(
            name, a, self.code(node.args[1]) if name == op.SHL else self._modulo(node.args[1], bits), bits
        )

    def _complement(self, node: Node, bits: int) -> Code:
        is_narrow = not node.type.signed and node.type.bits < 32
        a = self.code(node.args[0]) if is_narrow else self._modulo(node.args[0], bits)
        if is_narrow or (a.lo >= 0 and a.hi <= 1):
            # Compilers warn of ~ on a narrow unsigned value or on a test, even through casts.
            ones, a = (int(node.type.hi), a) if is_narrow else (-1, _as(I32, a))
            return _ring(op.SUB, _integer_literal(ones), a, bits)
        a = _as(U64, a) if bits == 64 and a.ctype is U32 else a
        bounds = (-a.hi - 1, -a.lo - 1) if a.ctype.signed else (a.ctype.hi - a.hi, a.ctype.hi - a.lo)
        return Code("~" + a.within(UNARY), UNARY, a.ctype, *bounds)

    def _linear(self, node: Node) -> Code:
        offset, scales = node.value
        terms = sorted(zip(scales, node.args, strict=True), key=lambda t: (t[0] < 0, -t[1].size, t[1].hint))
        parts: list[tuple[int, Code]] = []
        for scale, atom in terms:
            # As in 4 * (x - x_min), which also keeps the product small.
            first = next((i for i, (k, _) in enumerate(parts) if abs(k) == abs(scale) != 1), None)
            if first is None:
                parts.append((scale, self.code(atom)))
            else:
                kept, code = parts[first]
                parts[first] = kept, _exact(op.ADD if kept == scale else op.SUB, code, self.code(atom))
        parts = [(k, x if abs(k) == 1 else _exact(op.MUL, _integer_literal(abs(k)), x)) for k, x in parts]
        if offset:
            parts.insert(
                0 if parts[0][0] < 0 < offset else len(parts), (offset, _integer_literal(abs(offset)))
            )
        sign, total = parts[0]
        if sign < 0:
            total = total if total.ctype is I32 and total.lo > I32.lo else _as(I64, total)
            total = Code("-" + total.within(ATOM), UNARY, total.ctype, -total.hi, -total.lo)
        for sign, part in parts[1:]:
            total = _exact(op.ADD if sign > 0 else op.SUB, total, part)
        return total


def _clamp_of(node: Node) -> tuple[Node, ...] | None:
    """The value and its limits, if the node is `max(min(value, most), least)`."""
    inner = [arg for arg in node.args if arg.op == op.MIN and len(arg.args) == 2]
    if node.op != op.MAX or len(node.args) != 2 or len(inner) != 1 or node.value == CLAMP:
        return None
    value, most = sorted(inner[0].args, key=_place_among_limits)
    return value, node.args[node.args[0] is inner[0]], most


def _opposite(test: Node) -> Node | None:
    """The negation of comparisons of integers that are joined by `and` and `or`, without a `not`."""
    if test.op in (op.AND, op.OR):
        a, b = map(_opposite, test.args)
        return a and b and make(op.OR if test.op == op.AND else op.AND, BOOL, (a, b))
    return logical_not(test) if test.op in op.COMPARISONS and not test.args[0].type.is_float else None


def _place_among_limits(node: Node) -> tuple[bool, bool, int]:
    """What moves with a loop comes first, and a constant last."""
    return node.is_const, not any(variable.owner for variable in node.free), -node.size


def _exact(name: str, a: Code, b: Code) -> Code:
    """An operation on coordinates, which never overflows 64 bits."""
    lo, hi = range_from_bounds(name, I64, a, b)
    a, b = (_cast(I64, x) if x.ctype is U64 else x for x in (a, b))
    if _common(a, b) is not I64 and not (_common(a, b) is I32 and I32.holds(lo, hi)):
        a, b = (a, _cast(I64, b)) if a.text.isdigit() else (_cast(I64, a), b)
    return _infix(*_OPERATORS[name], a, b, _common(a, b), lo, hi)


def _ring(name: str, a: Code, b: Code, bits: int) -> Code:
    """An operation that is right modulo 2**bits. Where a signed one could overflow, it is made unsigned."""
    lo, hi = range_from_bounds(name, I64, a, b)
    is_shift = name == op.SHL

    def is_exact(ctype: DType) -> bool:
        operands = (a,) if is_shift else (a, b)
        fine = all(ctype.holds(x.lo, x.hi) for x in operands) and not (
            is_shift and (a.lo < 0 or b.hi >= ctype.bits)
        )
        return fine and ctype.holds(lo, hi)

    ctype = a.ctype if is_shift else _common(a, b)
    if not is_exact(ctype):
        if bits > ctype.bits and is_exact(I64):
            ctype = I64
        else:
            ctype = U64 if max(bits, ctype.bits) == 64 else U32
            lo, hi = (lo, hi) if is_exact(ctype) else (ctype.lo, ctype.hi)
        if is_shift or _common(a, b) is not ctype:
            a, b = (
                (a, _as(ctype, b))
                if b.text.isdigit() and ctype is U32 and not is_shift
                else (_as(ctype, a), b)
            )
    if name == op.SUB and a.text == "0" and b.ctype is ctype and ctype.signed:
        return Code("-" + b.within(ATOM), UNARY, ctype, lo, hi)
    return _infix(*_OPERATORS[name], a, b, ctype, lo, hi)
