"""Random expressions, each kept both as it was written and as the constructors simplified it."""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest

from tests.support import FUZZ_SCALE
from transpiler.ir import build, index, op
from transpiler.ir.node import Node, Variable
from transpiler.ir.types import BOOL, F32, F64, I8, I16, I32, I64, INDEX, U8, U16, U32, U64

from .interpreter import evaluate, operate

INTEGERS, FLOATS = (I8, U8, I16, U16, I32, U32, I64, U64), (F32, F64)
ARITHMETIC = (op.ADD, op.SUB, op.MUL, op.DIV, op.MIN, op.MAX)
COMPARISONS = (op.LT, op.LE, op.EQ, op.NE)
SPECIAL_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 0.1, 255.0, 2.0**24, 2.0**31, 1e-45, 3e38)
SPECIAL_FLOATS += (math.inf, -math.inf, math.nan)
_UNARY = {op.NOT: build.logical_not, op.NEG: build.negate, op.ABS: build.absolute}

seeded = pytest.mark.parametrize("seed", range(4 * FUZZ_SCALE))


class Formula(NamedTuple):
    node: Node
    name: str = ""
    operands: tuple = ()

    def value(self, values):
        """As written, without any simplification."""
        if not self.name:
            return evaluate(self.node, values)
        operands = [operand.value(values) for operand in self.operands]
        return operate(self.name, self.node.type, self.operands[0].node.type, operands)

    def __repr__(self):
        if not self.name:
            return f"{self.node!r}" + f"<{self.node.lo}..{self.node.hi}>" * (not self.node.is_const)
        return f"{self.name}:{self.node.type}({', '.join(map(repr, self.operands))})"


def formula(name, *operands, dtype=None):
    nodes = [operand.node for operand in operands]
    if name in (op.CAST, op.REINTERPRET):
        node = getattr(build, name)(dtype, *nodes)
    elif name == op.SELECT:
        node = build.select(*nodes)
    elif len(nodes) == 2:
        node = build.binary(name, *nodes)
    else:
        node = _UNARY[name](*nodes) if name in _UNARY else build.apply(name, *nodes)
    return Formula(node, name, operands)


class Maker(random.Random):
    """Makes formulas over a few variables. Parts recur, since many rules need equal operands."""

    def __init__(self, seed):
        super().__init__(seed)
        self.variables, self._made = [], []

    def number(self, dtype, lo=None, hi=None):
        lo, hi = (dtype.lo, dtype.hi) if lo is None else (lo, hi)
        if dtype.is_float:
            options = [self.choice(SPECIAL_FLOATS), self.uniform(-300, 300), self.uniform(-2, 2), lo, hi]
            options = [v for v in options if lo <= v <= hi or (v != v and math.isinf(hi - lo))]
            return np.dtype(dtype.name).type(self.choice(options))
        near = self.choice((0, 0, 0, lo, hi, 1 << self.randrange(dtype.bits), self.randint(lo, hi)))
        return min(max(near + self.choice((0, 0, -1, 1, self.randint(-9, 9))), lo), hi)

    def point(self):
        return {v: self.number(v.type, v.lo, v.hi) for v in self.variables}

    def variable(self, dtype):
        own = [variable for variable in self.variables if variable.type is dtype]
        if len(own) < 3 and self.random() < 1 / (1 + len(own)):
            if dtype is INDEX:
                bounds = self.choice(((-50, 50), (0, 7), (1, 20), (-9, -2), (-(2**31), 2**31 - 1)))
            elif dtype.is_float:
                bounds = self.choice((None, (0.0, 1.0), (-300.0, 300.0), (0.5, 4.0), (-2.0, -0.0)))
            else:
                bounds = self.choice((None, tuple(sorted(self.number(dtype) for _ in range(2)))))
            own = [Variable(f"v{len(self.variables)}", dtype, bounds)]
            self.variables += own
        return Formula(self.choice(own))

    def constant(self, dtype):
        if dtype is INDEX:
            return Formula(index.number(self.choice((2, 2, 3, 4, 8, -1, self.randint(-12, 12)))))
        value = self.number(dtype)
        return Formula(build.const(dtype, float(value) if dtype.is_float else value))

    def any(self, dtype, depth):
        earlier = [made for made in self._made if made.node.type is dtype]
        if earlier and self.random() < 0.1:
            return self.choice(earlier)
        if depth <= 0 or self.random() < 0.1:
            return self.variable(dtype) if self.random() < 0.8 else self.constant(dtype)
        kind = {BOOL: self._bool, INDEX: self._index}.get(dtype)
        self._made.append((kind or (self._float if dtype.is_float else self._integer))(dtype, depth - 1))
        return self._made[-1]

    def _binary(self, names, dtype, depth):
        other = self.constant(dtype) if self.random() < 0.45 else self.any(dtype, depth)
        operands = [self.any(dtype, depth), other]
        return formula(self.choice(names), *operands[:: self.choice((1, 1, 1, -1))])

    def _select(self, dtype, depth):
        return formula(op.SELECT, self.any(BOOL, depth), self.any(dtype, depth), self.any(dtype, depth))

    def _cast(self, dtype, depth):
        return formula(op.CAST, self.any(self.choice((*INTEGERS, *FLOATS, BOOL)), depth), dtype=dtype)

    def _index(self, dtype, depth):
        roll = self.random()
        if roll < 0.35:
            return formula(
                self.choice((op.MUL, op.DIV, op.DIV, op.MOD)), self.any(dtype, depth), self.constant(dtype)
            )
        if roll < 0.4:
            condition = self._binary(COMPARISONS, dtype, depth - 1)
            return formula(op.SELECT, condition, self.any(dtype, depth), self.any(dtype, depth))
        names = (op.MUL, op.DIV, op.MOD) if roll < 0.46 else (op.ADD, op.SUB, op.MIN, op.MAX)
        return self._binary(names, dtype, depth)

    def _bool(self, dtype, depth):
        roll = self.random()
        if roll < 0.55:
            return self._binary(COMPARISONS, self.choice((*INTEGERS, *FLOATS, BOOL, INDEX)), depth)
        if roll < 0.7:
            return formula(op.NOT, self.any(BOOL, depth))
        if roll < 0.75:
            return self._select(dtype, depth)
        return self._binary((op.AND, op.OR, op.XOR, op.MOD, *ARITHMETIC), dtype, depth)

    def _integer(self, dtype, depth):
        roll = self.random()
        if roll < 0.2:
            return self._cast(dtype, depth)
        if roll < 0.26:
            return self._select(dtype, depth)
        if roll < 0.32:
            return formula(self.choice((op.NOT, op.NEG)), self.any(dtype, depth))
        if roll < 0.37:
            return formula(op.CAST, formula(op.ABS, self.any(dtype.as_signed, depth)), dtype=dtype)
        if roll < 0.39 and dtype.bits >= 32:
            return formula(op.REINTERPRET, self.any(FLOATS[dtype.bits == 64], depth), dtype=dtype)
        if roll < 0.5:
            count = Formula(build.const(dtype, self.randrange(dtype.bits)))
            count = formula(op.AND, self.any(dtype, depth), count) if self.random() < 0.3 else count
            return formula(self.choice((op.SHL, op.SHR)), self.any(dtype, depth), count)
        return self._binary((*ARITHMETIC, op.ADD, op.SUB, op.MOD, op.AND, op.OR, op.XOR), dtype, depth)

    def _float(self, dtype, depth):
        roll = self.random()
        if roll < 0.22:
            return self._cast(dtype, depth)
        if roll < 0.27:
            return self._select(dtype, depth)
        if roll < 0.3:
            return formula(op.REINTERPRET, self.any((U32, I64)[dtype.bits == 64], depth), dtype=dtype)
        if roll < 0.5:
            return formula(
                self.choice((op.NEG, op.ABS, op.SQRT, *sorted(op.ROUNDINGS))), self.any(dtype, depth)
            )
        return self._binary(ARITHMETIC, dtype, depth)


def makers(seed, count):
    return (Maker(seed * 1_000_000 + number) for number in range(count))
