"""Every row of the x86 table, at each width and lane type, against NumPy."""

import ctypes
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, edge_values
from transpiler.emit.expressions import Expressions
from transpiler.emit.text import Names
from transpiler.ir import op
from transpiler.ir.node import Variable
from transpiler.lower.platform import Platform
from transpiler.simd import isa
from transpiler.simd.targets import instruction_set
from transpiler.simd.x86.table import ROWS

LANES_BYTES = 1024


def exact(function):
    """For integers: computed without limit, then wrapped."""

    def reference(*operands):
        if operands[0].dtype.kind == "f":
            return function(*operands)
        dtype = operands[0].dtype
        result = function(
            *(operand.astype(object) for operand in operands),
            *[dtype] * function.__code__.co_varnames.count("dtype"),
        )
        return (result % (1 << 8 * dtype.itemsize)).astype(f"u{dtype.itemsize}").view(dtype)

    return reference


def saturated(values, dtype):
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)


def mask(test):
    return lambda a, b: -test(a, b).astype(f"i{a.itemsize}")


def fused(product_sign, addend_sign):
    # The operands are small whole numbers, so nothing is rounded.
    return lambda a, b, c: product_sign * a * b + addend_sign * c


def products(a, b, kinds, count):
    return (a.view(kinds[0]).astype(np.int64) * b.view(kinds[1])).reshape(-1, count).sum(1)


REFERENCES = {
    op.ADD: exact(lambda a, b: a + b),
    op.SUB: exact(lambda a, b: a - b),
    op.MUL: exact(lambda a, b: a * b),
    op.DIV: lambda a, b: a / b,
    op.SQRT: lambda a: np.sqrt(a),
    op.FMA: fused(1, 1),
    "fms": fused(1, -1),
    "negated_fma": fused(-1, 1),
    "negated_fms": fused(-1, -1),
    op.MIN: lambda a, b: np.where(a < b, a, b),
    op.MAX: lambda a, b: np.where(a > b, a, b),
    op.ABS: lambda a: np.abs(a),
    op.FLOOR: lambda a: np.floor(a),
    op.CEIL: lambda a: np.ceil(a),
    op.ROUND: lambda a: np.rint(a),
    op.TRUNC: lambda a: np.trunc(a),
    op.AND: lambda a, b: a & b,
    op.OR: lambda a, b: a | b,
    op.XOR: lambda a, b: a ^ b,
    op.SHL: lambda a, b: a << b,
    op.SHR: lambda a, b: a >> b,
    isa.INVERT_MASK: lambda m: ~m,
    op.SELECT: lambda m, a, b: np.where(m != 0, a, b),
    op.EQ: mask(np.equal),
    op.NE: mask(np.not_equal),
    op.LT: mask(np.less),
    op.LE: mask(np.less_equal),
    "saturating_add": exact(lambda a, b, dtype: saturated(a + b, dtype)),
    "saturating_sub": exact(lambda a, b, dtype: saturated(a - b, dtype)),
    "rounding_halving_add": exact(lambda a, b: (a + b + 1) >> 1),
    "absd": exact(lambda a, b: abs(a - b)),
    "mul_high": exact(lambda a, b, dtype: a * b >> 8 * dtype.itemsize),
    isa.ROUNDING_MUL_HIGH: exact(lambda a, b: a * b + (1 << 14) >> 15),
    isa.PAIR_SUM: lambda a, b: (
        saturated(products(a, b, ("u1", "i1"), 2), "i2")
        if a.itemsize == 2
        else products(a, b, ("i2", "i2"), 2)
    ).astype(a.dtype),
    isa.QUAD_SUM: lambda total, a, b: (total + products(a, b, ("u1", "i1"), 4)).astype(np.int32),
}


def operands_for(name, dtype, rng):
    count = LANES_BYTES // dtype.itemsize
    arity = (
        2 if "operands" in REFERENCES[name].__code__.co_varnames else REFERENCES[name].__code__.co_argcount
    )
    operands = [edge_values(rng, dtype, count) for _ in range(arity)]
    if name in (op.SELECT, isa.INVERT_MASK):
        operands[0] = -rng.integers(0, 2, count).astype(f"i{dtype.itemsize}")
    elif name in (op.SHL, op.SHR):
        operands[1] = rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    elif "fm" in name:
        operands = [rng.integers(1, 99, count).astype(dtype) for _ in operands]
    return operands


def function_text(number, x86, row, lanes, bits, operands):
    names, parameters, lines = Names(), [], []
    for i, operand in enumerate(operands):
        kind = x86.register(lanes if operand.dtype.kind == "f" else lanes.as_signed, bits)
        parameters.append(Variable(f"in{i}", kind))
        lines.append(
            f"{kind.name} {names.declare(parameters[-1])}; memcpy(&in{i}, operands[{i}] + at, {bits // 8});"
        )
    result = row(lanes, *parameters)
    lines.append(
        f"{result.type.name} result = {Expressions(names, SimpleNamespace(platform=Platform(hl.get_host_target())))(result)};"
    )
    lines.append(f"memcpy(out + at, &result, {bits // 8});")
    loop = f"for (int at = 0; at < {LANES_BYTES}; at += {bits // 8})"
    return f"void row{number}(char *out, char **operands) {{ {loop} {{ {' '.join(lines)} }} }}"


@pytest.mark.parametrize("target", TARGETS)
def test_each_row_agrees_with_numpy(target, tmp_path):
    x86, rng = instruction_set(hl.Target(target)), np.random.default_rng(0)
    cases = [
        (row, lanes, bits, operands_for(row.name, np.dtype(lanes.name), rng))
        for row in ROWS
        if row.level <= x86.level and row.extension in ("", *x86.features)
        for lanes in row.types
        for bits in row.widths
        if bits <= x86.most_bits
    ]
    text = "\n".join(function_text(i, x86, *case) for i, case in enumerate(cases))
    (tmp_path / "rows.c").write_text(
        f"#include <immintrin.h>\n#include <stdint.h>\n#include <string.h>\n{text}"
    )
    flags = [f"-m{feature}" for feature in x86.features]
    subprocess.run(
        ["gcc", "-O1", "-shared", "-fPIC", *flags, "rows.c", "-o", "rows.so"], cwd=tmp_path, check=True
    )
    library = ctypes.CDLL(str(tmp_path / "rows.so"))
    for number, (row, lanes, bits, operands) in enumerate(cases):
        with np.errstate(all="ignore"):
            expected = REFERENCES[row.name](*operands)
        actual = np.empty_like(expected)
        pointers = (ctypes.c_void_p * 3)(*(operand.ctypes.data for operand in operands))
        getattr(library, f"row{number}")(ctypes.c_void_p(actual.ctypes.data), pointers)
        np.testing.assert_array_equal(actual, expected, f"{row.name} on {lanes} in {bits} bits")
