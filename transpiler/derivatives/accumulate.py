"""Builds the Func that sums the contributions to one adjoint."""

from collections.abc import Sequence

from ..ir import build
from ..ir.node import Node, Variable
from ..ir.types import DType
from ..program.define import add_definition
from ..program.function import Function
from ..program.schedule import Level, Placed
from .gathers import Contribution, place


def compute_root(function: Function) -> Function:
    """Left inline, a scatter or a scan would be repeated for every value that is read from it."""
    function.schedule.compute = Placed(Level(is_root=True))
    return function


def values_at(function: Function, site: tuple[Node, ...]) -> tuple[Node, ...]:
    return tuple(function.call(site, element) for element in range(len(function.outputs)))


def zeros(dtypes: Sequence[DType]) -> tuple[Node, ...]:
    return tuple(build.const(dtype, 0) for dtype in dtypes)


def accumulate(
    name: str, args: tuple[Variable, ...], start: tuple[Node, ...], contributions: Sequence[Contribution]
) -> Function:
    """Plain gathers go in the pure definition. Each of the others is an update."""
    placed = [place(contribution, args) for contribution in contributions]
    totals = list(start)
    for part in placed:
        for element, value in part.values.items() if part.is_pure else ():
            term = build.select(part.condition, value, build.const(value.type, 0), usually=True)
            totals[element] = term if totals[element].equals(0) else build.add(totals[element], term)
    function = Function(name)
    add_definition(function, args, tuple(totals))
    for part in placed:
        if not part.is_pure:
            values = tuple(
                build.add(old, part.values[element]) if element in part.values else old
                for element, old in enumerate(values_at(function, part.site))
            )
            add_definition(function, part.site, values, part.domain, part.condition)
    return compute_root(function)


def cleared(adjoint: Function, written: Contribution) -> tuple[Node, ...]:
    """The adjoint at its own Vars, but 0 at the sites that were overwritten."""
    args, part = adjoint.args, place(written, adjoint.args)
    kept = values_at(adjoint, args)
    nothing = zeros([value.type for value in kept])
    if part.is_pure:
        return tuple(build.select(part.condition, a, b) for a, b in zip(nothing, kept, strict=True))
    function = Function(f"{adjoint.name}_kept")
    add_definition(function, args, kept)
    add_definition(function, part.site, nothing, part.domain, part.condition)
    return values_at(compute_root(function), args)
