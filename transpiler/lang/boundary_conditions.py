"""Funcs that extend an image beyond its bounds.

Each takes a Buffer or an ImageParam, or any source and a list of (min, extent). A dimension whose bounds are
missing or undefined is left as it is.
"""

from collections.abc import Callable
from typing import Any

from ..errors import HalideError
from ..ir import build
from ..ir.term import Term
from .buffer import Buffer
from .calls import is_tuple, parameter_of
from .expr import ExprLike, wrap
from .func import Func
from .operators import likely, select
from .params import ImageParam, OutputImageParam
from .variables import Var, extent_of, implicit_variables, ranges

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]

_Bounds = list[tuple[Term, Term] | None]


def _prepare(name: str, source: Any, bounds: Any) -> tuple[list[Var], _Bounds]:
    if not isinstance(source, (Func, ImageParam, Buffer)):
        raise HalideError(
            f"{name} needs a Func, an ImageParam or a Buffer, not a {type(source).__name__}.",
            "wrap an array in hl.Buffer.",
        )
    if bounds is None:
        if isinstance(source, Func):
            raise HalideError(
                f"{name} needs the bounds of Func {source.name()}, since a Func has none of its own.",
                "pass a list of (min, extent), one for each dimension.",
            )
        bounds = extent_of(OutputImageParam(parameter_of(source)) if isinstance(source, Buffer) else source)
    rank, given = source.dimensions(), ranges(bounds, f"The bounds for {name}")
    if len(given) > rank:
        raise HalideError(
            f"{name} got bounds for {len(given)} dimensions, but {source.name()} has {rank}.",
            "give at most one (min, extent) for each dimension.",
        )
    if any((least is None) != (extent is None) for least, extent in given):
        raise HalideError(
            f"{name} needs both the min and the extent of a dimension, or neither.",
            "write (hl.Expr(), hl.Expr()) for a dimension that has no bounds.",
        )
    pairs: _Bounds = [(Term(least), Term(extent)) if least and extent else None for least, extent in given]
    args = source.args() if isinstance(source, Func) else [Var.of(v) for v in implicit_variables(rank)]
    return args, pairs + [None] * (rank - len(pairs))


def _outside(x: Term, least: Term, extent: Term) -> Term:
    return (x < least) | (x >= least + extent)


def _clamped(x: Term, least: Term, extent: Term) -> Term:
    return x.min(least + extent - 1).max(least)


def _remapped(name: str, source: Any, bounds: Any, remap: Callable[[Term, Term, Term], Term]) -> Func:
    args, limits = _prepare(name, source, bounds)
    result = Func(name)
    result[args] = source[
        [
            wrap(remap(Term(x.variable), *limit).node) if limit else x
            for x, limit in zip(args, limits, strict=True)
        ]
    ]
    shown = [f"({limit[0].node!r}, {limit[1].node!r})" if limit else "None" for limit in limits]
    given = "" if bounds is None else f", [{', '.join(shown)}]"
    result.function.made_by = f"BoundaryConditions.{name}({source.name()}{given})"
    return result


def _periodic(name: str, source: Any, bounds: Any, fold: Callable[[Term, Term], Term]) -> Func:
    """`fold` maps any distance from the min, and the extent, to a distance within it."""

    def remap(x: Term, least: Term, extent: Term) -> Term:
        folded = _clamped(least + fold(x - least, extent), least, extent)
        inside = _clamped(x, least, extent)
        return Term(build.select(_outside(x, least, extent).node, folded.node, inside.node, usually=False))

    return _remapped(name, source, bounds, remap)


def repeat_edge(f: Any, bounds: Any = None) -> Func:
    """Outside the bounds, the value at the nearest edge."""
    return _remapped("repeat_edge", f, bounds, _clamped)


def repeat_image(f: Any, bounds: Any = None) -> Func:
    """Tiles the plane with the image."""
    return _periodic("repeat_image", f, bounds, lambda distance, extent: distance % extent)


def mirror_image(f: Any, bounds: Any = None) -> Func:
    """Tiles the plane with mirror images; the edge values appear twice."""

    def fold(distance: Term, extent: Term) -> Term:
        phase = distance % (extent * 2)
        return phase.min(extent * 2 - 1 - phase)

    return _periodic("mirror_image", f, bounds, fold)


def mirror_interior(f: Any, bounds: Any = None) -> Func:
    """Tiles the plane with mirror images that share their edge values."""

    def fold(distance: Term, extent: Term) -> Term:
        period = extent * 2 - 2
        phase = distance % period
        return phase.min(period - phase)

    return _periodic("mirror_interior", f, bounds, fold)


def constant_exterior(f: Any, exterior: ExprLike, bounds: Any = None) -> Func:
    """Outside the bounds, a fixed value or tuple."""
    args, limits = _prepare("constant_exterior", f, bounds)
    outside = build.any_of(
        _outside(Term(x.variable), *limit).node for x, limit in zip(args, limits, strict=True) if limit
    )
    inside = _remapped("constant_exterior", f, bounds, _clamped)[args]
    fills = list(exterior) if is_tuple(exterior) else [exterior]
    if len(fills) != inside.size():
        raise HalideError(
            f"constant_exterior got {len(fills)} exterior values for {inside.size()} elements.",
            "give one for each element of the tuple.",
        )
    result = Func("constant_exterior")
    result[args] = [
        select(wrap(outside), fill, likely(value)) for fill, value in zip(fills, inside, strict=True)
    ]
    return result
