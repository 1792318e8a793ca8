"""Math functions on whole registers, each written once as a C function."""

from collections.abc import Callable

from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, If, Return, Subroutine
from ..ir.term import Term
from ..ir.traverse import find
from ..ir.types import DType
from ..ops.definition import MATH_FUNCTIONS, Arithmetic
from .isa import InstructionSet, Split
from .lanes import Arrangement, Patterns
from .select import Selector


class VectorFunctions:
    """`subroutines` holds the functions that have been asked for, each after those that it calls."""

    def __init__(self, isa: InstructionSet) -> None:
        self.isa = isa
        self.subroutines: list[Subroutine] = []
        self._functions: dict[tuple[str, DType, bool, int], CFunction] = {}

    def __call__(self, name: str, lanes: DType, fused: bool, bits: int) -> Callable[..., Node]:
        key = (name, lanes, fused, bits)
        if key not in self._functions:
            routine = self._define(*key)
            self.subroutines.append(routine)
            register = self.isa.register(lanes, bits)
            self._functions[key] = CFunction(routine.name, register, (register,) * len(routine.parameters))
        function = self._functions[key]
        return lambda *registers: function(*(self.isa.retyped(each, function.result) for each in registers))

    def _define(self, name: str, lanes: DType, fused: bool, bits: int) -> Subroutine:
        function, count, register = (
            MATH_FUNCTIONS[name, lanes.bits],
            bits // lanes.bits,
            self.isa.register(lanes, bits),
        )
        scalars = [Variable(letter, lanes) for letter in function.parameter_names]
        parameters = [Variable(scalar.name, register) for scalar in scalars]
        position = index.coordinate("position")
        varying = {position, *scalars}
        select = Selector(
            Arrangement(self.isa, count, 32, Split.HALVES),
            Patterns(position, count, 1, varying),
            self,
        )
        select.variables = {
            scalar: [parameter] for scalar, parameter in zip(scalars, parameters, strict=True)
        }
        arguments = (Arithmetic(fused), *map(Term, scalars))
        [usual] = select(function.formula(*arguments).node)
        body: Body = select.statements
        if function.is_rare and function.careful:
            is_rare, careful = function.is_rare(*arguments).node, function.careful(*arguments).node
            [mask] = select(is_rare, lanes.bits)
            select.statements = []
            if find([careful], op.EXTERN):
                [result] = select.by_lane(make(name, lanes, tuple(scalars), fused), 0)
            else:
                [result] = select(build.select(is_rare, careful, function.formula(*arguments).node))
            body.append(
                If(
                    self.isa.any_lane(mask, lanes.bits),
                    [*select.statements, Return(self.isa.retyped(result, register))],
                )
            )
        return Subroutine(
            f"tp_{name}_f{lanes.bits}x{count}" + "_fma" * fused,
            parameters,
            [*body, Return(self.isa.retyped(usual, register))],
            register,
        )
