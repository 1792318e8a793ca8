"""What operations and memory cost on a target, in cycles of one core."""

from dataclasses import dataclass

from ..ir import op
from ..ir.node import Node
from ..ir.types import BOOL, F32, F64, INDEX, DType, narrowest_integer
from ..lower.platform import Platform
from ..ops.definition import MATH_FUNCTIONS
from ..simd.isa import InstructionSet
from ..simd.targets import instruction_set
from ..target import Target, TargetArch

_OPERATION = 0.4  # on one register, since a core does several at once
_WEIGHTS = {op.DIV: 8, op.MOD: 10, op.SQRT: 10, op.EXTERN: 20, op.RANDOM: 12, op.ASSUME: 0, op.REINTERPRET: 0}
_MATH_WEIGHT = 24
_LOAD, _LANE_LOAD = 0.7, 0.9


def lane_bits(node: Node) -> int:
    """The width that the vectoriser narrows it to."""
    if node.type is BOOL:
        return lane_bits(node.args[0]) if node.args else 8
    found = None if node.type.is_float else narrowest_integer(node.lo, node.hi)
    return min((found or node.type).bits, 32 if node.type is INDEX else node.type.bits)


@dataclass(frozen=True)
class Machine:
    """`thrift` scales the cost of memory, to meet a budget."""

    isa: InstructionSet | None
    threads: int
    registers: int
    cache_bytes: int  # what one core keeps at hand
    shared_cache_bytes: int
    thrift: float = 1

    @staticmethod
    def of(target: Target, threads: int) -> Machine:
        isa, is_bare = instruction_set(target), Platform(target).is_bare
        is_x86 = target.arch is TargetArch.X86
        has_few = not isa or (
            isa.most_bits < 512 if is_x86 else (target.arch, target.bits) == (TargetArch.ARM, 32)
        )
        caches = (
            (16 << 10, 64 << 10)
            if is_bare and not isa
            else (512 << 10, 16 << 20)
            if is_x86
            else (256 << 10, 2 << 20)
        )
        return Machine(isa, 1 if is_bare else threads, 16 if has_few else 32, *caches)

    def lanes(self, dtype: DType, bits: int = 0) -> int:
        """1 where there are no vectors of the type."""
        is_there = self.isa and self.isa.has_lanes(F32 if dtype.is_float and dtype is not F64 else dtype)
        return self.isa.most_bits // max(bits or dtype.bits, 8) if self.isa and is_there else 1

    def operation(self, node: Node) -> float:
        """For one element."""
        bits = max(map(lane_bits, (node, *node.args)))
        lanes = self.lanes(node.type, bits)
        if (node.op, node.type.bits) in MATH_FUNCTIONS:
            return _OPERATION * _MATH_WEIGHT * (2 if node.op == "pow" else 1) / lanes
        if node.op in (op.DIV, op.MOD) and node.args[1].is_const:
            return 2 * _OPERATION / lanes
        if node.op == op.CAST and not node.type.is_float and not node.args[0].type.is_float:
            return 0
        is_scalar = node.op == op.EXTERN or (
            node.op in (op.DIV, op.MOD) and bits > 32 and not node.type.is_float
        )
        return _OPERATION * _WEIGHTS.get(node.op, 1) / (1 if is_scalar else lanes)

    def load(self, bits: int, step: float | None) -> float:
        """For one element, which lies `step` from the last one, or anywhere."""
        if self.isa is None or step is None or abs(step) > 8:
            return _LANE_LOAD
        return _LOAD * bits / self.isa.most_bits * (1 if step == 1 else 2 * max(abs(step), 1) if step else 0)

    def storing(self, size: int, held_bytes: float) -> float:
        """For writing `size` bytes to an array of `held_bytes`, and bringing them back."""
        near = 1.5 * _LOAD / (self.isa.most_bits // 8 if self.isa else size)
        held_bytes *= self.thrift
        if held_bytes <= self.cache_bytes // 16:
            return size * near
        beyond = (
            0.015
            if held_bytes <= self.cache_bytes
            else 0.12
            if held_bytes <= self.shared_cache_bytes
            else 0.4
        )
        return size * (near + beyond * self.thrift * (1 if self.isa else 20))
