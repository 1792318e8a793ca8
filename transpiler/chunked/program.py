"""A pipeline rewritten to make any part of its output from parts of its inputs."""

from collections.abc import Mapping, Sequence

from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.term import Term
from ..ir.traverse import find, substitute
from ..ir.types import I32
from ..lang.running import Box
from ..lang.serial import copied
from ..lower.inline import realization_order
from ..program.function import Function
from ..program.parameter import BufferParameter, ScalarParameter
from ..program.pipeline import Program

_FOLDS = tuple(f"BoundaryConditions.{name}(" for name in ("mirror_image", "mirror_interior", "repeat_image"))


def _describe_the_whole(parameter: BufferParameter, whole: Box) -> None:
    """What the program says of the buffer's shape becomes Params, so edges are those of the whole image."""
    old, stride = parameter.dims, 1
    parameter.__post_init__()
    parameter.host_alignment = 0
    for dim, (least, size) in zip(old, whole, strict=True):
        for variable, value in ((dim.min, least), (dim.extent, size), (dim.stride, min(stride, int(I32.hi)))):
            declared = dim.constraints.get(variable) if variable is not dim.stride else None
            variable.source = ScalarParameter(variable.name, I32, declared, declared, value)
            variable.source.variable = variable
        stride *= size


def _narrow_fold(function: Function) -> None:
    """Bounds inference takes a mirrored or wrapped coordinate to lie anywhere. This says where it does."""
    stage, wraps = function.stages[0], function.made_by.startswith(_FOLDS[-1])

    def promised(folded: Node, variable: Variable) -> Node:
        if folded.op != op.SELECT:
            return folded
        x, inside = Term(variable), Term(folded.args[2])
        first, last = (
            Term(substitute(inside.node, {variable: build.const(I32, end)})) for end in (I32.lo, I32.hi)
        )
        if wraps:
            lo = inside - (x - last).min(1).max(0) * (last - first)
            hi = inside + (first - x).min(1).max(0) * (last - first)
        else:
            lo, hi = x.min(last * 2 - x), x.max(first * 2 - x)
        return make(op.PROMISE, I32, (folded, lo.node, hi.node))

    stage.values = tuple(
        make(op.CALL, call.type, tuple(map(promised, call.args, function.args, strict=True)), call.value)
        for call in stage.values
    )


def _inline_tables(functions: list[Function], outputs: list[Function]) -> None:
    """Bounds inference sees through a table of coordinates, as resampling has, only if that is inline."""
    formulas: set[Function] = set()
    for function in functions:
        if len(function.stages) == 1 and function not in outputs and formulas.issuperset(function.sources()):
            formulas.add(function)
    roots = [e for f in functions for stage in f.stages for e in stage.expressions()]
    tables = [
        call.value[0] for call in find((x for read in find(roots, op.CALL) for x in read.args), op.CALL)
    ]
    for table in realization_order([table for table in tables if table in formulas]):
        table.reset_schedule()


def for_chunks(
    program: Program, sizes: Sequence[int], inputs: Mapping[BufferParameter, Box]
) -> tuple[Program, list[BufferParameter]]:
    """A copy, and its parameters for these inputs, which are given with their whole boxes."""
    program, parameters = copied((program, [*inputs]))
    for parameter, whole in zip(parameters, inputs.values(), strict=True):
        _describe_the_whole(parameter, whole)
        parameter.buffer = None
    for output in (output for function in program.outputs for output in function.outputs):
        _describe_the_whole(output, [(0, size) for size in sizes])
    functions = realization_order(program.outputs)
    _inline_tables(functions, program.outputs)
    for function in functions:
        if function.made_by.startswith(_FOLDS):
            _narrow_fold(function)
    return program, parameters
