"""Instruction selection: a scalar expression, taken over all lanes, becomes a list of registers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Assign, Body, Let, base_pointer
from ..ir.traverse import find, postorder
from ..ir.types import BOOL, F32, F64, I32, INDEX, DType, dtype, narrowest_integer
from ..lower.naming import describe
from ..ops.definition import MATH_FUNCTIONS
from .addresses import GATHER, PLANE_LOAD, TABLE_LOAD, WORD_GATHER
from .expansions import expand_for_lanes
from .gathers import Gathers
from .isa import (
    DOUBLING_MUL_HIGH,
    INVERT_MASK,
    PAIR_SUM,
    QUAD_SUMS,
    ROUNDING_MUL_HIGH,
    ROUNDING_SHR,
    SATURATING_NARROW,
    SLIDE,
    SUM_ACROSS,
    WEIGHTED_SUM,
    Narrowing,
    Unvectorizable,
    Window,
)
from .lane_loops import LaneLoop
from .lanes import Arrangement, Patterns
from .products import pair_sum, quad_sum, sum_across, weighted_sum
from .report import lacking
from .slides import slide

Registers = list[Node]
# A math function's name, type and whether it may fuse, and the width of its register, to a call of it.
MathCall = Callable[[str, DType, bool, int], Callable[..., Node]]


_GATHERS = (TABLE_LOAD, PLANE_LOAD, GATHER, WORD_GATHER)
_LONG_SUM, _PART_OF_SUM = 32, 8  # in terms
_FEW_NODES = 160  # If more were computed ahead of the stores, they would not stay in registers.
_SUMS = {
    PAIR_SUM: pair_sum,
    WEIGHTED_SUM: weighted_sum,
    SUM_ACROSS: sum_across,
    **dict.fromkeys(QUAD_SUMS, quad_sum),
}
# These have no scalar form.
_LANES_ONLY = (SATURATING_NARROW, ROUNDING_SHR, ROUNDING_MUL_HIGH, DOUBLING_MUL_HIGH, *_SUMS)


def mask_type(bits: int) -> DType:
    return dtype("int", bits)


class Selector:
    """A step that needs statements, such as a loop over lanes, appends them to `statements`."""

    def __init__(self, arrangement: Arrangement, patterns: Patterns, math: MathCall) -> None:
        self.arrangement, self.patterns, self.isa = arrangement, patterns, arrangement.isa
        self.statements: Body = []
        self.variables: dict[Variable, Registers] = {}
        self.lane_loops = 0
        self.fallbacks: dict[str, None] = {}  # what goes lane by lane, and why
        self._varying, self._math = patterns.varying, math
        self._known: dict[tuple[Node, int], Registers] = {}
        self._terms: dict[Node, int] = {}
        self._has_long_sum = False
        self._spans: dict[tuple[Node, Node], tuple[int, int]] = {}
        self._gathers = Gathers(self, [])

    def varies(self, node: Node) -> bool:
        return not self._varying.isdisjoint(node.free)

    def begin(self, roots: list[Node]) -> None:
        """Starts on expressions that are all evaluated before anything is stored."""
        nodes = postorder(roots, self.varies)
        self._known, self._spans = {}, {}
        self._has_long_sum = sum(node.op == op.ADD for node in nodes) >= _LONG_SUM * len(
            {n for n in roots if n.type is not INDEX}
        )
        self._gathers = Gathers(self, [node for node in nodes if node.op in _GATHERS])
        for node in nodes:
            if node.op == op.LOAD and (pattern := self.patterns(node.args[1])):
                least, most = self._spans.get((node.args[0], pattern[0]), pattern[1][:1] * 2)
                self._spans[node.args[0], pattern[0]] = min(least, *pattern[1]), max(most, *pattern[1])

    def __call__(self, node: Node, mask_bits: int = 0) -> Registers:
        """A bool comes as masks in lanes of `mask_bits`."""
        key = (node, mask_bits if node.type is BOOL else 0)
        if key not in self._known:
            found = self._mask(node, mask_bits) if node.type is BOOL else self._values(node)
            if len(found) > 1 and self._has_long_sum and self._ends_part_of_sum(node):
                held = [Variable(describe(node), register.type) for register in found]
                self.statements += map(Let, held, found, strict=True)
                found = [*held]
            self._known[key] = [register.called(describe(node)) for register in found] if node.args else found
        return self._known[key]

    def _ends_part_of_sum(self, node: Node) -> bool:
        """All its registers are finished before more terms are begun, which would otherwise all be held."""
        if node.op != op.ADD or not node.type.is_integer or not self.varies(node):
            return False
        terms = sum(self._terms.get(arg, 1) for arg in node.args)
        self._terms[node] = terms if terms < _PART_OF_SUM else 1
        return terms >= _PART_OF_SUM

    def bind(self, lanes: DType, registers: Registers, bounds: tuple[int, int] | None = None) -> Variable:
        """A variable by which a scalar expression can refer to these registers."""
        variable = Variable("vector", lanes, bounds)
        self._varying.add(variable)
        self.variables[variable] = registers
        return variable

    @contextmanager
    def nested(self) -> Iterator[Body]:
        """Gives the statements for an inner block. What is selected there is not reused outside."""
        outer, known = self.statements, dict(self._known)
        self.statements = []
        yield self.statements
        self.statements, self._known = outer, known

    def store(
        self, window: Window, sources: Registers, order: list[tuple[int, int]], computes_first: bool = False
    ) -> Body | None:
        """As the instruction set's, with all the sources computed ahead of it where that is needed."""
        named: Body = []
        stores_last = self.isa.stores_last and (
            window.element.bits > 8 or len(postorder(sources)) <= _FEW_NODES
        )
        if len(sources) > 1 and (computes_first or stores_last):
            fresh = [Variable(f"{base_pointer(window.pointer).name}_new", source.type) for source in sources]
            named, sources = [*map(Let, fresh, sources, strict=True)], [*fresh]
        written = self.isa.store(window, sources, order)
        return None if written is None else named + written

    def assign(self, variable: Variable, register: Node) -> Assign:
        return Assign(variable, self.isa.retyped(register, variable.type))

    def register_bits(self, lanes: DType) -> int:
        return self.arrangement.register_bits(lanes.bits)

    def layout(self, lanes: DType) -> list[list[int]]:
        return self.arrangement.layout(lanes.bits)

    def constant(self, lanes: DType, values: Sequence[int]) -> Registers:
        return [
            self.isa.constant(lanes, [values[i] for i in held], self.register_bits(lanes))
            for held in self.layout(lanes)
        ]

    def _supports(self, name: str, node: Node) -> bool:
        return self.isa.operation(name, node.type, self.register_bits(node.type)) is not None

    def _lanewise(self, name: str, lanes: DType, *operands: Registers) -> Registers | None:
        instruction = self.isa.operation(name, lanes, self.register_bits(lanes))
        return None if instruction is None else [instruction(*group) for group in zip(*operands, strict=True)]

    def native(self, name: str, lanes: DType, *operands: Registers) -> Registers:
        found = self._lanewise(name, lanes, *operands)
        assert found is not None, f"{name} on {lanes}"
        return found

    def _broadcast(self, scalar: Node) -> Registers:
        """Where it mentions the loop's variable, that is the first lane's."""
        return [self.isa.broadcast(scalar, self.register_bits(scalar.type))] * len(self.layout(scalar.type))

    def _values(self, node: Node) -> Registers:
        name, args, lanes = node.op, node.args, node.type
        if not self.isa.has_lanes(lanes):
            raise Unvectorizable(f"{self.isa.name} has no {lanes} lanes")
        if not self.varies(node) and not find([node], *_LANES_ONLY):
            return self._broadcast(node)
        if isinstance(node, Variable):
            return self.variables[node]
        if name == op.ASSUME:
            return self(args[0])
        if not all(self.isa.has_lanes(arg.type) for arg in args):
            return self.by_lane(node, 0)
        if name == op.REINTERPRET:
            return [self.isa.reinterpret(register, lanes) for register in self(args[0])]
        if name == op.SELECT:
            condition, a, b = args
            if self._is_cheaper_inverted(condition):
                condition, a, b = build.logical_not(condition), b, a
            return self.native(name, lanes, self(condition, lanes.bits), self(a), self(b))
        if name == SATURATING_NARROW:
            return self._narrow(self(args[0]), args[0].type, lanes, Narrowing.SATURATE)
        if name == SLIDE:
            return slide(self, node)
        if name in _SUMS:
            return _SUMS[name](self, node)
        if name in _GATHERS:
            return self._gathers(node)
        if (name, lanes.bits) in MATH_FUNCTIONS:
            call = self._math(name, lanes, node.value, self.register_bits(lanes))
            return [call(*group) for group in zip(*map(self, args), strict=True)]
        found: Registers | None = None
        if name == op.LOAD:
            found = self._load(node)
        elif name == op.CAST:
            found = self._cast(node)
        elif name in (op.SHL, op.SHR, ROUNDING_SHR) and not self.varies(args[1]):
            shifted = [self.isa.shift(name, lanes, register, args[1]) for register in self(args[0])]
            found = None if None in shifted else [register for register in shifted if register]
        elif name == op.FMA and any(arg.op == op.NEG for arg in args):
            found = self._signed_fma(node)
        elif name != op.EXTERN and self._supports(name, args[0]):
            found = self._lanewise(name, args[0].type, *map(self, args))
        return found or self._otherwise(node, 0)

    def _is_cheaper_inverted(self, test: Node) -> bool:
        if test.op not in (op.NE, op.LE) or not test.args[0].type.is_integer:
            return False
        return not self._supports(test.op, test.args[0]) and (test.op == op.NE or test.args[0].type.signed)

    def _otherwise(self, node: Node, mask_bits: int) -> Registers:
        expanded = (
            None
            if node.op in (op.LOAD, op.EXTERN)
            or node.args[0].type is INDEX
            or not self.isa.has_lanes(node.args[0].type)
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
            return self(build.negate(build.cast(lanes, node)).called(f"{describe(node)}_mask"))
        if isinstance(node, Variable):
            return self._resize_mask(self.variables[node], 8, bits)
        if name == op.NOT:
            return self.native(INVERT_MASK, lanes, self(args[0], bits))
        if name in (op.AND, op.OR, op.XOR, op.SELECT):
            # Masks are combined where they were made, and resized once.
            own = min(_natural_bits(node), bits) if _natural_bits(node) else bits
            return self._resize_mask(
                self.native(name, mask_type(own), *(self(arg, own) for arg in args)), own, bits
            )
        if name in op.COMPARISONS and args[0].type is INDEX:
            return self._compare_positions(node, bits)
        if name in op.COMPARISONS and args[0].type is not BOOL and self._supports(name, args[0]):
            return self._resize_mask(
                self.native(name, args[0].type, *map(self, args)), args[0].type.bits, bits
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
        steps = self.bind(lanes, self.constant(lanes, [offset - least for offset in offsets]), (0, spread))
        bound = self.bind(lanes, self._broadcast(build.cast(lanes, limit)), (-1, spread + 1))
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
        split, bits = self.arrangement.split(source.bits), self.register_bits(result)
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
            return self.native(op.AND, result, self(inner, result.bits), self(build.const(result, 1)))
        if source is INDEX:
            pattern = self.patterns(inner)
            if pattern is None or result.is_float:
                return None
            steps = self.constant(result, [result.wrap(offset) for offset in pattern[1]])
            return (
                steps
                if pattern[0] is index.ZERO
                else self.native(op.ADD, result, self._broadcast(build.cast(result, pattern[0])), steps)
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
        convert = (
            self.isa.convert(source, result, self.register_bits(result))
            if source.bits == result.bits
            else None
        )
        return None if convert is None else list(map(convert, self(inner)))

    def window(self, node: Node) -> tuple[Window, list[int]] | None:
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
        if (found := self.window(node)) is None:
            return None
        window, offsets = found
        bits = self.register_bits(node.type)
        loads = [self.isa.load(window, [offsets[i] for i in held], bits) for held in self.layout(node.type)]
        return None if None in loads else [load for load in loads if load]

    def _load_widened(self, inner: Node, result: DType) -> Registers | None:
        found = self.window(inner)
        if found is None:
            return None
        window, offsets = found
        window = replace(window, element=inner.type.unsigned if inner.lo >= 0 else inner.type)
        loads = [
            self.isa.load_widened(window, [offsets[i] for i in held], result, self.register_bits(result))
            for held in self.layout(result)
        ]
        return None if None in loads else [load for load in loads if load]

    def by_lane(self, node: Node, mask_bits: int) -> Registers:
        loop = LaneLoop(self, lacking(self.isa.name, node))
        [value] = loop.scalars([node])
        if node.type is BOOL:
            value = build.negate(build.cast(mask_type(mask_bits), value))
        return loop.collect([value], [describe(node).removesuffix("_value")])[0]


def _natural_bits(node: Node) -> int:
    """The width of the lanes that a condition first compares, or 0 if it has none of its own."""
    while node.args and node.args[0].type is BOOL:
        node = node.args[0]
    return node.args[0].type.bits if node.op in op.COMPARISONS and node.args[0].type is not INDEX else 0
