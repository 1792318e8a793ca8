"""Random expressions of a given type.

They steer clear of unspecified values where that is cheap. The evaluator rejects the rest.
"""

from functools import reduce

import numpy as np

from . import data, scalars
from .case import Node, apply, cast, const, var
from .scalars import FLOATS, INTEGERS, NO_OVERFLOW, SIGNED, UNSIGNED, bits, limits

_TYPE_WEIGHTS = {"u8": 8, "i8": 2, "u16": 4, "i16": 4, "u32": 2, "i32": 4, "u64": 1, "i64": 1}
_TYPE_WEIGHTS |= {"f32": 4, "f64": 1, "bool": 0.7}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def magnitude(node):
    """A bound on an integer's absolute value. It need only be right nearly always."""
    low, high = limits(node.type)
    whole = max(-low, high)
    if node.op == "const":
        return abs(node.attr)
    if node.op == "var":
        return 1000
    if node.op == "clamp":
        return max(map(magnitude, node.args[1:]))
    if node.op == "cast" and low <= limits(node.args[0].type)[0]:
        return min(whole, magnitude(node.args[0]))
    if node.type not in NO_OVERFLOW:
        return whole
    if node.op in ("add", "sub", "min", "max", "widening_add", "widening_sub"):
        return sum(map(magnitude, node.args))
    if node.op in ("mul", "widening_mul"):
        return magnitude(node.args[0]) * magnitude(node.args[1])
    return magnitude(node.args[0]) if node.op == "div" else whole


class Expressions:
    def __init__(self, dice, library, strict):
        self.dice, self.library, self.strict = dice, library, strict

    def any_type(self, among=scalars.ALL):
        return self.dice.weighted({t: _TYPE_WEIGHTS[t] for t in among})

    def make(self, t, scope, depth):
        if depth <= 0:
            return self.leaf(t, scope)
        forms = {self.leaf: 2, self.selection: 2, self.conversion: 2.5, self.table_look_up: 0.5}
        if t == "bool":
            forms = {self.leaf: 1, self.comparison: 8, self.logic: 2, self.selection: 0.3}
        else:
            forms |= {self.arithmetic: 6, self.extremum: 3, self.stencil: 2, self.weighted_sum: 3}
            forms[self.inline_reduction] = scope.may_reduce and 1.2
            forms[self.float_function] = t in FLOATS and 6
        if t in INTEGERS:
            forms |= {self.division: 2.5, self.shift: 2, self.bitwise: 1.5, self.fixed_point: 4}
            forms |= {self.widening: bits(t) > 8 and 2.5, self.distance: t in UNSIGNED and 1.5}
        return self.dice.weighted(forms)(t, scope, depth - 1)

    def operands(self, t, scope, depth):
        second = (
            self.constant(t) if self.dice.chance(0.25) else self.make(t, scope, self.dice.randint(0, depth))
        )
        return self.make(t, scope, depth), second

    def constant(self, t):
        dice = self.dice
        if t == "bool":
            return const(t, dice.chance(0.5))
        if t in FLOATS:
            value = dice.uniform(-9, 9) if self.strict and dice.chance(0.5) else dice.randint(-12, 12) / 4
            return const(t, float(np.array(value, scalars.dtype(t))))
        low, high = limits(t)
        small = dice.randint(max(low, -9), 17)
        return const(t, dice.choice((small, small, dice.choice(data.edges(t)), dice.randint(low, high))))

    def leaf(self, t, scope, depth=0):
        dice, library = self.dice, self.library
        names = scope.dims + scope.rvars
        if library.wanted or dice.chance(0.82):
            return self.converted(t, library.load(library.source(t), scope))
        if names and dice.chance(0.5):
            return self.converted(t, var(dice.choice(names)))
        return library.param(t)

    def tamed(self, node, width):
        """`node`, cut down to `width` bits of magnitude if its type may not overflow."""
        if node.type not in NO_OVERFLOW or magnitude(node) <= 1 << width:
            return node
        return self.dice.choice(
            [
                apply("clamp", node, -(1 << width), (1 << width) - 1),
                apply("shr", node, bits(node.type) - 1 - width),
                apply("mod", node, (1 << width) - self.dice.randint(0, 1)),
                apply("and", node, (1 << width) - 1),
            ]
        )

    def converted(self, t, node):
        source = node.type
        if source == t:
            return node
        if t == "bool":
            return Node(self.dice.choice(_COMPARISONS), t, (node, self.constant(source)))
        if t in FLOATS:
            if not self.strict and source in INTEGERS and magnitude(node) > 256:
                node = apply("mod", node, 61)
            return cast(t, node)
        if source in FLOATS and self.dice.chance(0.5):
            low, high = limits(t)
            return cast(t, apply("clamp", node, float(max(low, -30000)), float(min(high, 30000))))
        if source in FLOATS or (source != "bool" and self.dice.chance(0.25)):
            return Node("saturating_cast", t, (node,))
        return cast(t, node)

    def conversion(self, t, scope, depth):
        return self.converted(t, self.make(self.any_type(), scope, depth + 1))

    def table_look_up(self, t, scope, depth):
        return self.library.look_up(t, scope)

    def comparison(self, t, scope, depth):
        dice = self.dice
        if scope.dims and dice.chance(0.3):  # conditions on Vars are what loop partitioning acts on
            v = var(dice.choice(scope.dims))
            periodic = apply("mod", v, dice.randint(2, 4)), const("i32", dice.randint(0, 1))
            operands = dice.choice([periodic, (v, const("i32", dice.randint(-2, 40)))])
        else:
            operands = self.operands(self.any_type(INTEGERS + FLOATS), scope, depth)
        return Node(dice.choice(_COMPARISONS), t, operands)

    def logic(self, t, scope, depth):
        op = self.dice.choice(("and", "or", "xor", "logical_not"))
        return apply(op, *(self.make(t, scope, depth + 1) for _ in range(1 if op == "logical_not" else 2)))

    def selection(self, t, scope, depth):
        dice = self.dice
        if not scope.dims or dice.chance(0.75):
            return Node(
                "select", t, (self.make("bool", scope, max(depth, 1)), *self.operands(t, scope, depth))
            )
        count = dice.randint(2, 4)
        index = var("c") if "c" in scope.dims else apply("mod", var(dice.choice(scope.dims)), count)
        return Node("mux", t, (index, *(self.make(t, scope, depth - 1) for _ in range(count))))

    def arithmetic(self, t, scope, depth):
        op = self.dice.choice(("add", "add", "sub", "sub", "mul", "mul", "neg" if t in SIGNED else "add"))
        width = bits(t) // 2 - 1 if op == "mul" else bits(t) - 3
        operands = [self.make(t, scope, depth)] if op == "neg" else self.operands(t, scope, depth)
        return apply(op, *(self.tamed(node, width) for node in operands))

    def extremum(self, t, scope, depth):
        if self.dice.chance(0.3):
            low, high = sorted((self.constant(t), self.constant(t)), key=lambda node: node.attr)
            return apply("clamp", self.make(t, scope, depth), low, high)
        return apply(self.dice.choice(("min", "max")), *self.operands(t, scope, depth))

    def float_function(self, t, scope, depth):
        op = self.dice.choice(("floor", "ceil", "round", "trunc", "abs", "div", "div", "sqrt"))
        value = self.make(t, scope, depth)
        if op in ("div", "sqrt") and not self.strict:
            return apply("div", value, self.dice.choice((2.0, 4.0, -2.0, 0.5)))
        if op == "div":
            return apply(op, *self.operands(t, scope, depth))
        return apply(op, apply("abs", value) if op == "sqrt" and self.dice.chance(0.9) else value)

    def division(self, t, scope, depth):
        dice = self.dice
        value, divisor = self.operands(t, scope, depth)
        if dice.chance(0.5):
            sign = -1 if t in SIGNED and dice.chance(0.2) else 1
            divisor = sign * dice.choice((2, 3, 4, 5, 7, 9, 10, 16, 25, 127, min(255, limits(t)[1])))
        elif divisor.op == "const" and divisor.attr == 0:  # Halide refuses a literal zero
            divisor = self.library.param(t)
        return apply(dice.choice(("div", "div", "mod")), value, divisor)

    def amount(self, t, scope, limit, either_way=False):
        """A shift amount below `limit`, for a value of type `t`."""
        dice, u = self.dice, scalars.unsigned(t)
        if dice.chance(0.65):
            return const(u, dice.choice((dice.randrange(limit), dice.randint(1, 4), limit - 1)))
        if either_way and t not in NO_OVERFLOW and dice.chance(0.4):
            return apply("sub", apply("mod", self.leaf(scalars.signed(t), scope), 2 * limit - 1), limit - 1)
        if dice.chance(0.4):
            return self.library.new_param(u, (0, limit - 1))
        return apply("mod", self.leaf(u, scope), limit)

    def shift(self, t, scope, depth):
        op = self.dice.weighted({"shr": 4, "shl": 2, "rounding_shift_right": 2, "rounding_shift_left": 0.5})
        value, limit = self.make(t, scope, depth), bits(t)
        if t in NO_OVERFLOW and op in ("shl", "rounding_shift_left"):
            value, limit = self.tamed(value, limit // 2 - 1), limit // 2
        return apply(op, value, self.amount(t, scope, limit, either_way=True))

    def bitwise(self, t, scope, depth):
        if self.dice.chance(0.6):
            return apply(self.dice.choice(("and", "or", "xor")), *self.operands(t, scope, depth))
        op = self.dice.choice(("not", "popcount", "count_leading_zeros", "count_trailing_zeros"))
        return apply(op, self.make(t, scope, depth))

    def distance(self, t, scope, depth):
        if self.dice.chance(0.4):
            return Node("abs", t, (self.make(scalars.signed(t), scope, depth),))
        return Node("absd", t, self.operands(self.dice.choice((t, scalars.signed(t))), scope, depth))

    def fixed_point(self, t, scope, depth):
        dice = self.dice
        ops = ["saturating_add", "saturating_sub", "halving_add", "halving_sub", "rounding_halving_add"]
        op = dice.choice(ops + ["lerp", "mul_shift_right", "rounding_mul_shift_right"] * (bits(t) < 64))
        operands = self.operands(t, scope, depth)
        if op == "lerp":
            weight = dice.choice((scalars.unsigned(t), scalars.unsigned(t), "u8", "u16"))
            return apply(op, *operands, self.operands(weight, scope, 0)[1])
        if op.endswith("mul_shift_right"):
            amount = dice.choice((bits(t) - 1, bits(t), dice.randrange(2 * bits(t) - 1)))
            return apply(op, *operands, const(scalars.unsigned(t), amount))
        return apply(op, *operands)

    def widening(self, t, scope, depth):
        dice, half = self.dice, scalars.narrower(t)
        op = dice.choice(("add", "sub", "mul", "mul", "shift_left", "shift_right", "right"))
        if op == "right":
            op = dice.choice(("add", "sub", "mul"))
            wide = self.tamed(self.make(t, scope, depth), bits(half) - 1)
            return Node(f"widen_right_{op}", t, (wide, self.make(half, scope, depth)))
        a, b = self.operands(half, scope, depth)
        if op.startswith("shift"):
            b = self.amount(half, scope, bits(half))
        elif op == "mul" and t in SIGNED and dice.chance(0.4):
            a = self.make(scalars.unsigned(half), scope, depth)
        return cast(t, Node(f"widening_{op}", scalars.signed(t) if op == "sub" else t, (a, b)))

    def stencil(self, t, scope, depth):
        taps = [self.converted(t, tap) for tap in self.library.taps(self.library.source(t), scope)]
        op = self.dice.choice(("add", "add", "min", "max"))
        if op == "add":
            taps = [self.tamed(tap, bits(t) - 6) for tap in taps]
        return reduce(lambda a, b: apply(op, a, b), taps)

    def weighted_sum(self, t, scope, depth):
        """Widen, multiply, add, then scale back: the shape that narrowing and dot products rewrite."""
        dice, library = self.dice, self.library
        source = library.source(dice.choice(("u8", "u8", "i16", t)))
        taps = library.taps(source, scope)
        if source.type in FLOATS or (t in FLOATS and dice.chance(0.7)):
            wide = weight_type = t if t in FLOATS else source.type
        else:
            narrow = bits(source.type) <= 8
            wide = dice.choice(
                ("i16", "u16", "i32", "i32", "u32") if narrow else ("i32", "i32", "u32", "i64")
            )
            weight_type = dice.choice(("i8", "i8", "u8", "i16" if bits(wide) > 16 else "i8"))
        total = None
        for tap, weight in zip(taps, library.weights(weight_type, len(taps)), strict=True):
            if weight.op == "const" and limits(wide)[0] <= weight.attr:
                weight = const(wide, weight.attr)
            term = self.converted(wide, tap) if wide in FLOATS else cast(wide, tap)
            term = self.tamed(term, bits(wide) - bits(weight_type) - (0 if bits(source.type) <= 16 else 4))
            if weight.attr != 1:
                term = apply("mul", term, cast(wide, weight))
            total = apply("sub" if dice.chance(0.1) else "add", total, term) if total else term
        return self.converted(t, total) if wide in FLOATS else self._scaled_back(t, total)

    def _scaled_back(self, t, total):
        dice = self.dice
        shift = dice.randint(1, 8)
        rounded = apply("add", total, 1 << shift - 1)
        total = dice.choice(
            [
                total,
                apply("shr", dice.choice((total, rounded)), shift),
                apply("div", dice.choice((total, rounded)), dice.choice((1 << shift, 3, 9, 25, 255))),
                apply("rounding_shift_right", total, const(scalars.unsigned(total.type), shift)),
            ]
        )
        if t in INTEGERS and bits(t) < bits(total.type) and dice.chance(0.6):
            clamped = apply("clamp", total, max(limits(t)[0], limits(total.type)[0]), limits(t)[1])
            return dice.choice((cast(t, clamped), Node("saturating_cast", t, (total,))))
        return self.converted(t, total)

    def inline_reduction(self, t, scope, depth):
        dice = self.dice
        ops = {"sum": 5, "maximum": 2, "minimum": 1, "argmax": 1, "argmin": 0.5}
        op = dice.weighted(ops | {"product": t in INTEGERS and t not in NO_OVERFLOW and 0.5})
        # An empty maximum of floats would be infinite, which exact arithmetic cannot take.
        domain = self.library.new_domain(may_filter=op == "sum" or t in INTEGERS)
        inner = scope._replace(rvars=tuple(domain.vars), may_reduce=False)
        body = self.make(t, inner, min(depth, 2))
        body = self.tamed(body, bits(t) - 9) if op == "sum" else body
        if not op.startswith("arg"):
            return Node(op, t, (body,), (domain.name, None))
        element = dice.randint(0, len(domain.vars))
        found = Node(op, t if element == len(domain.vars) else "i32", (body,), (domain.name, element))
        return self.converted(t, found)
