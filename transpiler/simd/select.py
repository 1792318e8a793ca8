"""Instruction selection: a scalar expression, taken over all lanes, becomes a list of registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Allocate, Body, For, Partition, Placement, Store, base_pointer
from ..ir.traverse import Rewriter, postorder
from ..ir.types import BOOL, F32, F64, I32, INDEX, DType, dtype, narrowest_integer, pointer_to, stored_as
from ..lower.naming import describe
from ..ops.definition import MATH_FUNCTIONS
from .expansions import expand_for_lanes
from .isa import INVERT_MASK, Narrowing, Split, Window
from .lanes import Arrangement, Patterns
from .narrow import SATURATING_NARROW
from .sums import PAIR_SUM

Registers = list[Node]
# A math function's name, type and whether it may fuse, and the width of its register, to a call of it.
MathCall = Callable[[str, DType, bool, int], Callable[..., Node]]


def mask_type(bits: int) -> DType:
    return dtype("int", bits)


class Selector:
    """A step that needs statements, such as a loop over lanes, appends them to `statements`."""

    def __init__(
        self, arrangement: Arrangement, patterns: Patterns, varying: set[Variable], math: MathCall
    ) -> None:
        self.arrangement, self.patterns, self.isa = arrangement, patterns, arrangement.isa
        self.statements: Body = []
        self.variables: dict[Variable, Registers] = {}
        self.lane_loops = 0
        self._varying, self._math = varying, math
        self._known: dict[tuple[Node, int], Registers] = {}
        self._spans: dict[tuple[Node, Node], tuple[int, int]] = {}

    def varies(self, node: Node) -> bool:
        return not self._varying.isdisjoint(node.free)

    def begin(self, roots: list[Node]) -> None:
        """Starts on expressions that are all evaluated before anything is stored."""
        self._known, self._spans = {}, {}
        for node in postorder(roots, self.varies):
            if node.op == op.LOAD and (pattern := self.patterns(node.args[1])):
                least, most = self._spans.get((node.args[0], pattern[0]), pattern[1][:1] * 2)
                self._spans[node.args[0], pattern[0]] = min(least, *pattern[1]), max(most, *pattern[1])

    def __call__(self, node: Node, mask_bits: int = 0) -> Registers:
        """A bool comes as masks in lanes of `mask_bits`."""
        key = (node, mask_bits if node.type is BOOL else 0)
        if key not in self._known:
            found = self._mask(node, mask_bits) if node.type is BOOL else self._values(node)
            self._known[key] = [register.called(describe(node)) for register in found] if node.args else found
        return self._known[key]

    def _bits(self, lanes: DType) -> int:
        return self.arrangement.register_bits(lanes.bits)

    def _each(self, lanes: DType) -> list[list[int]]:
        return self.arrangement.layout(lanes.bits)

    def constant(self, lanes: DType, values: Sequence[int]) -> Registers:
        return [
            self.isa.constant(lanes, [values[i] for i in held], self._bits(lanes))
            for held in self._each(lanes)
        ]

    def _supports(self, name: str, node: Node) -> bool:
        return self.isa.operation(name, node.type, self._bits(node.type)) is not None

    def _lanewise(self, name: str, lanes: DType, *operands: Registers) -> Registers | None:
        instruction = self.isa.operation(name, lanes, self._bits(lanes))
        return None if instruction is None else [instruction(*group) for group in zip(*operands, strict=True)]

    def _native(self, name: str, lanes: DType, *operands: Registers) -> Registers:
        found = self._lanewise(name, lanes, *operands)
        assert found is not None, f"{name} on {lanes}"
        return found

    def _broadcast(self, scalar: Node) -> Registers:
        """Where it mentions the loop's variable, that is the first lane's."""
        return [self.isa.broadcast(scalar, self._bits(scalar.type))] * len(self._each(scalar.type))

    def _values(self, node: Node) -> Registers:
        name, args, lanes = node.op, node.args, node.type
        if not self.varies(node):
            return self._broadcast(node)
        if isinstance(node, Variable):
            return self.variables[node]
        if name == op.ASSUME:
            return self(args[0])
        if name == op.REINTERPRET:
            return [self.isa.reinterpret(register, lanes) for register in self(args[0])]
        if name == op.SELECT:
            condition, a, b = args
            if condition.op in (op.NE, op.LE) and condition.args[0].type.is_integer:
                # Its opposite is a single instruction wherever it is not one itself.
                if not self._supports(condition.op, condition.args[0]) and (
                    condition.op == op.NE or condition.args[0].type.signed
                ):
                    condition, a, b = build.logical_not(condition), b, a
            return self._native(name, lanes, self(condition, lanes.bits), self(a), self(b))
        if name == SATURATING_NARROW:
            return self._narrow(self(args[0]), args[0].type, lanes, Narrowing.SATURATE)
        if name == PAIR_SUM:
            return self._pair_sum(node)
        if (name, lanes.bits) in MATH_FUNCTIONS:
            call = self._math(name, lanes, node.value, self._bits(lanes))
            return [call(*group) for group in zip(*map(self, args), strict=True)]
        found: Registers | None = None
        if name == op.LOAD:
            found = self._load(node)
        elif name == op.CAST:
            found = self._cast(node)
        elif name in (op.SHL, op.SHR) and not self.varies(args[1]):
            shifted = [self.isa.shift(name, lanes, register, args[1]) for register in self(args[0])]
            found = None if None in shifted else [register for register in shifted if register]
        elif name == op.FMA and any(arg.op == op.NEG for arg in args):
            found = self._signed_fma(node)
        elif name != op.EXTERN and self._supports(name, args[0]):
            found = self._lanewise(name, args[0].type, *map(self, args))
        return found or self._otherwise(node, 0)

    def _otherwise(self, node: Node, mask_bits: int) -> Registers:
        expanded = (
            None
            if node.op in (op.LOAD, op.EXTERN) or node.args[0].type is INDEX
            else expand_for_lanes(node, self._supports)
        )
        return (
            self.by_lane(node, mask_bits)
            if expanded is None or expanded is node
            else self(expanded, mask_bits)
        )

    def _signed_fma(self, node: Node) -> Registers | None:
        negated = [arg.op == op.NEG for arg in node.args]
        name = f"{'negated_' * (negated[0] != negated[1])}{'fms' if negated[2] else 'fma'}"
        if not self._supports(name, node):
            return self._lanewise(op.FMA, node.type, *map(self, node.args))
        return self._lanewise(
            name, node.type, *(self(arg.args[0] if arg.op == op.NEG else arg) for arg in node.args)
        )

    def _mask(self, node: Node, bits: int) -> Registers:
        name, args, lanes = node.op, node.args, mask_type(bits)
        if not self.varies(node):
            return self(build.negate(build.cast(lanes, node)))
        if isinstance(node, Variable):
            return self._resize_mask(self.variables[node], 8, bits)
        if name == op.NOT:
            return self._native(INVERT_MASK, lanes, self(args[0], bits))
        if name in (op.AND, op.OR, op.XOR, op.SELECT):
            # Masks are combined where they were made, and resized once.
            own = min(_natural_bits(node), bits) if _natural_bits(node) else bits
            return self._resize_mask(
                self._native(name, mask_type(own), *(self(arg, own) for arg in args)), own, bits
            )
        if name in op.COMPARISONS and args[0].type is INDEX:
            return self._compare_positions(node, bits)
        if name in op.COMPARISONS and args[0].type is not BOOL and self._supports(name, args[0]):
            return self._resize_mask(
                self._native(name, args[0].type, *map(self, args)), args[0].type.bits, bits
            )
        return self._otherwise(node, bits)

    def _resize_mask(self, masks: Registers, bits: int, wanted: int) -> Registers:
        return self._resize(masks, mask_type(bits), mask_type(wanted), Narrowing.EXACT)

    def _compare_positions(self, node: Node, bits: int) -> Registers:
        pattern = self.patterns(index.sub(*node.args))
        if pattern is None:
            return self.by_lane(node, bits)
        # base + offset < 0 just when offset - least < -base - least, and clamping the scalar side keeps that.
        base, offsets = pattern
        least, spread = min(offsets), max(offsets) - min(offsets)
        lanes = mask_type(max(bits, (narrowest_integer(-1, spread + 1) or I32).bits))
        limit = index.clamp(index.combine(((base, -1),), -least), index.number(-1), index.number(spread + 1))
        steps, bound = Variable("steps", lanes, (0, spread)), Variable("limit", lanes, (-1, spread + 1))
        self._varying.update((steps, bound))
        self.variables[bound] = self._broadcast(build.cast(lanes, limit))
        self.variables[steps] = self.constant(lanes, [offset - least for offset in offsets])
        return self(build.binary(node.op, steps, bound), bits)

    def _resize(self, registers: Registers, source: DType, result: DType, how: Narrowing) -> Registers:
        """Between integer types. Widening extends as the source's sign says."""
        while source.bits < result.bits:
            registers, source = self._widen(registers, source, source.wider), source.wider
        while source.bits > result.bits:
            last = source.bits == 2 * result.bits
            half = result if last else dtype("int" if how is Narrowing.EXACT else "uint", source.bits // 2)
            registers = self._narrow(registers, source, half, how)
            source = half
        return registers

    def _widen(self, registers: Registers, source: DType, result: DType) -> Registers:
        split, bits = self.arrangement.split(source.bits), self._bits(result)
        return [
            half for register in registers for half in self.isa.widen(register, source, result, split, bits)
        ]

    def _narrow(self, registers: Registers, source: DType, result: DType, how: Narrowing) -> Registers:
        split = self.arrangement.split(result.bits)
        step = 2 if split else 1
        return [
            self.isa.narrow(registers[i : i + step], source, result, split, how)
            for i in range(0, len(registers), step)
        ]

    def _cast(self, node: Node) -> Registers | None:
        inner, result = node.args[0], node.type
        source = inner.type
        if source is BOOL:
            if result.is_float:
                return self(make(op.SELECT, result, (inner, build.const(result, 1), build.const(result, 0))))
            return self._native(op.AND, result, self(inner, result.bits), self(build.const(result, 1)))
        if source is INDEX:
            pattern = self.patterns(inner)
            if pattern is None or result.is_float:
                return None
            steps = self.constant(result, [result.wrap(offset) for offset in pattern[1]])
            return (
                steps
                if pattern[0] is index.ZERO
                else self._native(op.ADD, result, self._broadcast(build.cast(result, pattern[0])), steps)
            )
        if source.is_integer and result.is_integer:
            if source.bits < result.bits and (direct := self._load_widened(inner, result)):
                return direct
            how = Narrowing.EXACT if inner.fits(result) else Narrowing.WRAP
            return self._resize(
                self(inner),
                source.unsigned if inner.lo >= 0 and source.bits < result.bits else source,
                result,
                how,
            )
        if source.is_integer and source is not I32 and inner.fits(I32):
            return self(make(op.CAST, result, (make(op.CAST, I32, (inner,)),)))
        if result.is_integer and result is not I32 and node.fits(I32):
            return self(make(op.CAST, result, (make(op.CAST, I32, (inner,)),)))
        if source in (F32, I32) and result is F64:
            return self._widen(self(inner), source, result)
        if source is F64 and result in (F32, I32):
            return self._narrow(self(inner), source, result, Narrowing.EXACT)
        convert = self.isa.convert(source, result, self._bits(result)) if source.bits == result.bits else None
        return None if convert is None else list(map(convert, self(inner)))

    def _window(self, node: Node) -> tuple[Window, list[int]] | None:
        """Where a load's lanes lie, and how far the loads around it show that memory to reach."""
        while node.op == op.ASSUME or (
            node.op == op.CAST
            and node.args[0].type.is_integer
            and node.type.is_integer
            and node.args[0].type.bits == node.type.bits
        ):
            node = node.args[0]
        pattern = self.patterns(node.args[1]) if node.op == op.LOAD and self.varies(node) else None
        if pattern is None:
            return None
        least, most = self._spans.get((node.args[0], pattern[0])) or (min(pattern[1]), max(pattern[1]))
        return Window(node.args[0], pattern[0], node.type, least, most), pattern[1]

    def _load(self, node: Node) -> Registers | None:
        lanes = node.type
        if found := self._window(node):
            window, offsets = found
            loads = [
                self.isa.load(window, [offsets[i] for i in held], self._bits(lanes))
                for held in self._each(lanes)
            ]
            return None if None in loads else [load for load in loads if load]
        _, terms = index.decompose(node.args[1])
        moving = [atom for atom in terms if self.varies(atom)]
        if (
            len(moving) != 1
            or moving[0].op != op.CAST
            or terms[moving[0]] != 1
            or not moving[0].fits(I32)
            or lanes.bits != 32
        ):
            return None
        start = build.address(node.args[0], index.sub(node.args[1], moving[0]))
        gathers = [
            self.isa.gather(start, lanes, offsets) for offsets in self(build.cast(I32, moving[0].args[0]))
        ]
        return None if None in gathers else [gather for gather in gathers if gather]

    def _load_widened(self, inner: Node, result: DType) -> Registers | None:
        found = self._window(inner)
        if found is None:
            return None
        window, offsets = found
        window = replace(window, element=inner.type.unsigned if inner.lo >= 0 else inner.type)
        loads = [
            self.isa.load_widened(window, [offsets[i] for i in held], result, self._bits(result))
            for held in self._each(result)
        ]
        return None if None in loads else [load for load in loads if load]

    def _pair_sum(self, node: Node) -> Registers:
        a, weight_a, b, weight_b = node.args
        lanes = node.type
        values = self._loaded_pairs(a, b, lanes)
        if (
            values is None
            and self.arrangement.split(a.type.bits) is Split.EVEN_ODD
            and not self.varies(weight_a)
            and not self.varies(weight_b)
        ):
            # Adjacent slots hold an even and an odd lane, so a weight of 0 picks one of them out.
            zero = build.const(weight_a.type, 0)
            halves = [
                self._native(
                    PAIR_SUM,
                    lanes,
                    [r for r in self(value) for _ in range(2)],
                    [self._zip(weight, zero, lanes)[0], self._zip(zero, weight, lanes)[0]] * len(self(value)),
                )
                for value, weight in ((a, weight_a), (b, weight_b))
                if weight is not zero
            ]
            return halves[0] if len(halves) == 1 else self._native(op.ADD, lanes, *halves)
        return self._native(
            PAIR_SUM, lanes, values or self._zip(a, b, lanes), self._zip(weight_a, weight_b, lanes)
        )

    def _loaded_pairs(self, a: Node, b: Node, lanes: DType) -> Registers | None:
        """Where the pairs already lie side by side in memory, or one shuffle away from it."""
        narrow = [
            node.args[0]
            if node.op == op.CAST and node.args[0].type.is_integer and node.args[0].fits(node.type)
            else node
            for node in (a, b)
        ]
        first, second = map(self._window, narrow)
        if a is b or first is None or second is None or first[0] != second[0]:
            return None
        window, bits = first[0], self._bits(lanes)
        wanted = [[found[1][i] for i in held for found in (first, second)] for held in self._each(lanes)]
        if window.element.bits < a.type.bits:
            if any(node.lo < 0 for node in narrow) and not window.element.signed:
                return None
            loads = [self.isa.load_widened(window, offsets, a.type, bits) for offsets in wanted]
        elif all(
            max(offsets) - min(offsets) < len(offsets) * (1 if first[1][1] - first[1][0] == 1 else 2)
            for offsets in wanted
        ):
            loads = [self.isa.load(window, offsets, bits) for offsets in wanted]
        else:
            return None
        return None if None in loads else [load for load in loads if load]

    def _zip(self, a: Node, b: Node, lanes: DType) -> Registers:
        half = a.type.unsigned
        if self.varies(a) or self.varies(b):
            split, bits = self.arrangement.split(half.bits), self._bits(lanes)
            zipped = [self.isa.zip(x, y, half, split, bits) for x, y in zip(self(a), self(b), strict=True)]
            if None not in zipped:
                return [register for both in zipped for register in both or ()]
        low, high = (build.cast(lanes.unsigned, build.cast(half, node)) for node in (a, b))
        return self(
            build.binary(op.OR, low, build.binary(op.SHL, high, build.const(lanes.unsigned, half.bits)))
        )

    def spill(self, registers: Registers, lanes: DType, name: str) -> Variable:
        """An array that holds the lanes in order."""
        array = self._array(lanes, name)
        picks = {
            lane: (r, slot) for r, held in enumerate(self._each(lanes)) for slot, lane in enumerate(held)
        }
        window = Window(array, index.ZERO, lanes, 0, len(picks) - 1)
        stores = self.isa.store(window, registers, [picks[lane] for lane in sorted(picks)])
        assert stores is not None
        self.statements += stores
        return array

    def _array(self, element: DType, name: str) -> Variable:
        array = Variable(f"{name}_lanes", pointer_to(element))
        self.statements.append(
            Allocate(array, element, (index.number(self.arrangement.lanes),), Placement.STACK)
        )
        return array

    def in_lane(self, roots: Sequence[Node], lane: Variable, whole: Sequence[Node] = ()) -> list[Node]:
        """The expressions for one lane. Their varying operands, and all of `whole`, are computed as vectors."""
        variable = self.patterns.variable
        values: dict[Node, Node] = {variable: index.add(variable, lane)}
        pending, seen = (
            [
                *whole,
                *(
                    arg
                    for root in roots
                    if root not in whole
                    for arg in (root.args if root.type is not INDEX else (root,))
                ),
            ],
            set(),
        )
        while pending:
            node = pending.pop()
            if node in seen or node is variable or not self.varies(node):
                continue
            seen.add(node)
            if node.type is INDEX or (self._window(node) and node.op == op.LOAD and node not in whole):
                pending += node.args
                continue
            stored = build.cast(stored_as(node.type), node)
            array = self.spill(self(stored), stored.type, node.hint or "operand")
            held = build.load(array, lane, stored.type, (stored.lo, stored.hi))
            values[node] = build.lt(build.const(stored.type, 0), held) if node.type is BOOL else held
        return list(map(Rewriter(replacements=values), roots))

    def lane_variable(self) -> Variable:
        return Variable("lane", INDEX, (0, self.arrangement.lanes - 1))

    def loop_over(self, lane: Variable, body: Body) -> None:
        self.lane_loops += 1
        self.statements.append(
            For(lane, index.ZERO, index.number(self.arrangement.lanes - 1), body, partition=Partition.Never)
        )

    def by_lane(self, node: Node, mask_bits: int) -> Registers:
        """The last resort: a C loop over the lanes."""
        lane = self.lane_variable()
        [value] = self.in_lane([node], lane)
        if node.type is BOOL:
            value = build.negate(build.cast(mask_type(mask_bits), value))
        name = base_pointer(node.args[0]).name if node.op == op.LOAD else node.hint or "result"
        array = self._array(value.type, name)
        self.loop_over(lane, [Store(array, lane, value)])
        window = Window(array, index.ZERO, value.type, 0, self.arrangement.lanes - 1)
        loads = [self.isa.load(window, held, self._bits(value.type)) for held in self._each(value.type)]
        return [load for load in loads if load]


def _natural_bits(node: Node) -> int:
    """The width of the lanes that a condition first compares, or 0 if it has none of its own."""
    while node.args and node.args[0].type is BOOL:
        node = node.args[0]
    return node.args[0].type.bits if node.op in op.COMPARISONS and node.args[0].type is not INDEX else 0
