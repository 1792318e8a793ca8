"""Every row of each instruction set's table, at each width and lane type, against NumPy."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import transpiler as hl
from tests.simd.support import TARGETS, edge_values
from tests.support import DOTPROD, EMULATED, HVX_V62, command
from transpiler.emit import runtime
from transpiler.emit.expressions import Expressions
from transpiler.emit.text import Names
from transpiler.ir import build, op
from transpiler.ir.node import Variable
from transpiler.ir.types import U8
from transpiler.lower.platform import Platform
from transpiler.native import process
from transpiler.native.arguments import pack_dimensions
from transpiler.native.emulator import PROGRAM, Emulator, Guest
from transpiler.program.parameter import BufferParameter
from transpiler.simd import hvx, isa, neon, x86
from transpiler.simd.targets import instruction_set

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


def dot(*kinds):
    return lambda total, a, b: (total + products(a, b, kinds, 4)).astype(np.int32)


def counted(count):
    return lambda a: np.array([count(int(x), 8 * a.itemsize) for x in a.view(f"u{a.itemsize}")], a.dtype)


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
    isa.ROUNDING_MUL_HIGH: exact(lambda a, b, dtype: (a * b >> 8 * dtype.itemsize - 2) + 1 >> 1),
    isa.PAIR_SUM: lambda a, b: (
        saturated(products(a, b, ("u1", "i1"), 2), "i2")
        if a.itemsize == 2
        else products(a, b, ("i2", "i2"), 2)
    ).astype(a.dtype),
    isa.QUAD_SUM: dot("u1", "i1"),
    isa.SIGNED_QUAD_SUM: dot("i1", "i1"),
    isa.UNSIGNED_QUAD_SUM: dot("u1", "u1"),
    isa.DOUBLING_MUL_HIGH: exact(lambda a, b, dtype: saturated(a * b >> 8 * dtype.itemsize - 1, dtype)),
    op.NEG: lambda a: -a,
    op.NOT: lambda a: ~a,
    "halving_add": exact(lambda a, b: (a + b) >> 1),
    "halving_sub": exact(lambda a, b: (a - b) >> 1),
    "popcount": counted(lambda value, bits: value.bit_count()),
    "count_leading_zeros": counted(lambda value, bits: bits - value.bit_length()),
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
    elif name == isa.ROUNDING_MUL_HIGH:
        operands[0] = np.maximum(operands[0], -np.iinfo(dtype).max)  # Where x86 wraps, the others saturate.
    elif "fm" in name:
        operands = [rng.integers(1, 99, count).astype(dtype) for _ in operands]
    return operands


def rows_of(machine):
    """Each with a lane type and a width."""
    if isinstance(machine, x86.X86):
        rows = [
            r for r in x86.table.ROWS if r.level <= machine.level and r.extension in ("", *machine.features)
        ]
        return [(r, t, bits) for r in rows for t in r.types for bits in r.widths if bits <= machine.most_bits]
    if isinstance(machine, hvx.Hvx):
        return [
            (r, t, machine.most_bits) for r in hvx.table.ROWS if r.version <= machine.version for t in r.types
        ]
    rows = [(r, t) for r in neon.table.ROWS if r.extension in machine.extensions for t in r.types]
    # Four lanes of 32 bits are the fewest that a loop gets.
    return [(r, t, bits) for r, t in rows if machine.has_lanes(t) for bits in (64, 128)[t.bits >= 32 :]]


def shift_cases(machine, rng):
    def case(name, lanes, count):
        def emit(lanes, value):
            return machine.shift(name, lanes, value, build.const(lanes, count))

        values = edge_values(rng, np.dtype(lanes.name), LANES_BYTES // lanes.bytes)
        half = 1 << count - 1 if name == isa.ROUNDING_SHR else 0
        expected = exact(lambda a: a << count if name == op.SHL else (a + half) >> count)(values)
        return f"{name} by {count}", emit, lanes, machine.most_bits, [values], expected

    names = (op.SHL, op.SHR, *[isa.ROUNDING_SHR] * machine.rounds_shifts)
    kinds = [(n, t) for n in names for t in x86.table.INTEGERS if machine.has_lanes(t)]
    kinds = [(n, t) for n, t in kinds if n != isa.ROUNDING_SHR or t.bits > 8]
    cases = [case(name, lanes, count) for name, lanes in kinds for count in (1, 3, lanes.bits - 1)]
    return [c for c in cases if c[1](c[2], Variable("v", machine.register(c[2], c[3]))) is not None]


def block_text(number, machine, emit, lanes, bits, operands):
    names, parameters, lines = Names(), [], []
    for i, operand in enumerate(operands):
        kind = machine.register(lanes if operand.dtype.kind == "f" else lanes.as_signed, bits)
        parameters.append(Variable(f"in{i}", kind))
        place = f"in + {(3 * number + i) * LANES_BYTES} + at"
        lines.append(f"{kind.name} {names.declare(parameters[-1])}; memcpy(&in{i}, {place}, {bits // 8});")
    result = emit(lanes, *parameters)
    text = Expressions(names, SimpleNamespace(platform=Platform(hl.get_host_target())))(result)
    lines.append(f"{result.type.name} result = {text};")
    lines.append(f"memcpy(out + {number * LANES_BYTES} + at, &result, {bits // 8});")
    return f"for (int at = 0; at < {LANES_BYTES}; at += {bits // 8}) {{ {' '.join(lines)} }}"


def run(machine, target, blocks, inputs, outputs, folder):
    head = [f"#include <{header}>" for header in ("stdint.h", "string.h", *machine.headers)]
    head += [f"#define TP_HVX_BYTES {machine.block_bytes}", runtime.read("hvx.h")] * bool(machine.block_bytes)
    functions = [f"void row{i}(char *in, char *out) {{ {block} }}" for i, block in enumerate(blocks)]
    calls = "".join(f"row{i}(hosts[0], hosts[1]);" for i in range(len(blocks)))
    entry = f"void tp_attach(void *p) {{}} int tp_entry(void **hosts, char *packed) {{ {calls} return 0; }}"
    (folder / "rows.c").write_text("\n".join([*head, *functions, entry]))
    if target in TARGETS:
        command("gcc", "-O1", "-shared", "-fPIC", *machine.flags, "rows.c", "-o", "rows.so", cwd=folder)
        hosts = (ctypes.c_void_p * 2)(inputs.ctypes.data, outputs.ctypes.data)
        return ctypes.CDLL(str(folder / "rows.so")).tp_entry(hosts, None)
    emulator = Emulator(hl.Target(target))
    emulator.build(folder, "rows.c")
    guest = Guest(emulator, folder / PROGRAM, [BufferParameter(name, U8, 1) for name in ("in", "out")])
    hosts = [process.ffi.cast("void *", array.ctypes.data) for array in (inputs, outputs)]
    return guest.entry(hosts, pack_dimensions((0, 0), (inputs.size, outputs.size), (1, 1)))


@pytest.mark.parametrize("target", [*TARGETS, *EMULATED, DOTPROD, HVX_V62])
def test_each_row_agrees_with_numpy(target, tmp_path, rng):
    machine = instruction_set(hl.Target(target))
    cases = shift_cases(machine, rng)
    for row, lanes, bits in rows_of(machine):
        operands = operands_for(row.name, np.dtype(lanes.name), rng)
        with np.errstate(all="ignore"):
            cases.append((row.name, row, lanes, bits, operands, REFERENCES[row.name](*operands)))
    inputs, outputs = (np.zeros((len(cases), count, LANES_BYTES), np.uint8) for count in (3, 1))
    for block, (*_, operands, _) in zip(inputs, cases, strict=True):
        block[: len(operands)] = [operand.view(np.uint8) for operand in operands]
    blocks = [block_text(i, machine, *case[1:5]) for i, case in enumerate(cases)]
    assert run(machine, target, blocks, inputs, outputs, tmp_path) == 0
    for [actual], (name, _, lanes, bits, _, expected) in zip(outputs, cases, strict=True):
        np.testing.assert_array_equal(
            actual.view(expected.dtype), expected, f"{name} on {lanes} in {bits} bits"
        )
