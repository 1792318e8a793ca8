"""`propagate_adjoints` and `Derivative`."""

import operator
from typing import Any

import numpy as np

from ..errors import HalideError
from ..ir import build
from ..ir.node import Node
from ..lang.buffer import Buffer
from ..lang.calls import parameter_of
from ..lang.func import Func
from ..lang.params import ImageParam
from ..lang.variables import extent_of, ranges
from ..program.directives import require_invariant
from ..program.function import Function, read_buffer
from ..program.parameter import BufferParameter, ScalarParameter
from .accumulate import values_at
from .gathers import Contribution
from .propagate import Adjoints, Source, element_types, last_stage
from .reach import Region, interval_of


class Derivative:
    """The derivatives that `propagate_adjoints` found, each a Func with the shape of what it is taken in.

    `d[buffer]`, `d[image_param]` and `d[param]` are for inputs. `d[f, n]` is for the values of `f` after its
    update n, and `d[f]` or `d[f, -1]` for those of its first definition. If the output does not depend on
    the key, the Func is undefined.
    """

    def __init__(self, adjoints: Adjoints) -> None:
        self._adjoints = adjoints

    def __getitem__(self, key: Any) -> Func:
        source, stage = _resolve(key)
        if source not in self._adjoints.graph or not 0 <= stage <= last_stage(source):
            return Func(f"d_{source.name}")
        if not any(dtype.is_float for dtype in element_types(source)):
            raise HalideError(
                f"{source.name} does not hold floats, so there is no derivative with respect to it.",
                "convert it in a Func of its own, as in f[x] = hl.f32(image[x]), and ask for d[f].",
            )
        return Func.of(self._adjoints.of(source, stage))

    __iter__ = None


def _resolve(key: Any) -> tuple[Source, int]:
    match key:
        case Func():
            return key.function, 0
        case (Func() as func, int() | np.integer() as update):
            return func.function, operator.index(update) + 1
        case Buffer():
            return parameter_of(key), 0
    declared = getattr(key, "declared", None)
    if not isinstance(declared, (BufferParameter, ScalarParameter)):
        raise HalideError(
            f"A Derivative cannot be indexed with a {type(key).__name__}.",
            "give a Func, a Func and the number of an update, a Buffer, an ImageParam or a Param.",
        )
    return declared, 0


def propagate_adjoints(output: Func, adjoint: Any = None, bounds: Any = None) -> Derivative:
    """The derivatives of a scalar Func, or of the sum of `output * adjoint` over a region.

    The adjoint is a Buffer or an ImageParam, whose bounds give the region, or a Func with a list of
    (min, extent).
    """
    if not isinstance(output, Func):
        raise HalideError(
            f"propagate_adjoints needs a Func, not a {type(output).__name__}.",
            "define one from the expression, as in loss[()] = value.",
        )
    function = output.function
    if not function.defined:
        raise HalideError(f"Func {function.name} has no definition.", "define it before differentiating.")
    dtypes = element_types(function)
    if not any(dtype.is_float for dtype in dtypes):
        raise HalideError(
            f"Func {function.name} does not hold floats, so it has no derivatives.",
            "differentiate the float Func that it is converted from.",
        )
    if adjoint is None:
        if function.args or len(dtypes) > 1 or bounds is not None:
            raise HalideError(
                f"propagate_adjoints needs an adjoint for {function.name}, unless it is a single scalar.",
                "sum it into a Func with no dimensions, or pass a Buffer of weights with its shape.",
            )
        weights: tuple[Node, ...] = (build.const(dtypes[0], 1),)
        bounds = []
    else:
        adjoint = Buffer(adjoint) if isinstance(adjoint, np.ndarray) else adjoint
        weights = _weights(function, adjoint)
        bounds = extent_of(adjoint) if bounds is None and not isinstance(adjoint, Func) else bounds
    region = _region(function, bounds)
    values = {i: build.cast(dtype, weights[i]) for i, dtype in enumerate(dtypes) if dtype.is_float}
    seed = Contribution(function.args, values, dict(zip(function.args, region, strict=True)))
    function.frozen = True
    return Derivative(Adjoints(function, seed, region))


def _weights(function: Function, adjoint: Any) -> tuple[Node, ...]:
    if not isinstance(adjoint, (Func, Buffer, ImageParam)):
        raise HalideError(
            f"The adjoint must be a Func, a Buffer or an ImageParam, not a {type(adjoint).__name__}."
        )
    shape = adjoint.dimensions(), adjoint.outputs() if isinstance(adjoint, Func) else 1
    if shape != (len(function.args), len(function.outputs)):
        raise HalideError(
            f"Func {function.name} has {len(function.args)} dimensions and {len(function.outputs)} values at "
            f"each point, but its adjoint {adjoint.name()} has {shape[0]} and {shape[1]}.",
            "give one weight for each value of the output.",
        )
    if isinstance(adjoint, Func):
        return values_at(adjoint.function, function.args)
    return (
        read_buffer(
            parameter_of(adjoint) if isinstance(adjoint, Buffer) else adjoint.declared, function.args
        ),
    )


def _region(function: Function, bounds: Any) -> Region:
    what = f"The bounds of {function.name}"
    pairs = [(least, extent) for least, extent in ranges(bounds, what) if least and extent]
    if not len(pairs) == len(bounds) == len(function.args):
        raise HalideError(
            f"{what} must give a min and an extent for each of its {len(function.args)} dimensions.",
            "write them as in [(0, width), (0, height)].",
        )
    for pair in pairs:
        for bound in pair:
            require_invariant(bound, what)
    return [interval_of(*pair) for pair in pairs]
