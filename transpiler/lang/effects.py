"""Expressions that print, check, draw random numbers, or ask about the target."""

import itertools
from typing import Any

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, make
from ..ir.stmt import message
from ..ir.term import Term
from ..ir.types import BOOL, F32, I32, U32, DType
from ..target import TargetArch, TargetFeature, TargetOS
from .expr import Expr, ExprLike, as_condition, to_node, wrap
from .spelling import member
from .types import Type, value_type

_draws = itertools.count()


def spaced_message(parts: tuple[Any, ...]) -> tuple[tuple[str, ...], tuple[Node, ...]]:
    """Text and values with a space between each two."""
    words = [part if isinstance(part, str) else to_node(part) for part in parts]
    return message(*[piece for word in words for piece in (" ", word)][1:])


def print_when(condition: ExprLike, *values: Any) -> Expr:
    """The first value. Where it is computed and the condition holds, all the arguments are printed."""
    first = next((value for value in values if not isinstance(value, str)), None)
    if first is None:
        raise HalideError("print needs a value to return.", "pass an Expr, then any text and further values.")
    node, (pieces, shown) = to_node(first), spaced_message(values)
    return wrap(make(op.PRINT, node.type, (node, as_condition(condition, "print_when"), *shown), pieces))


def print(*values: Any) -> Expr:
    """The first value. Wherever it is computed, all the values and text are printed on one line."""
    return print_when(True, *values)


def require(condition: ExprLike, value: ExprLike, *explanation: Any) -> Expr:
    """The value. If the condition is false where it is computed, the pipeline fails with the explanation."""
    node, (pieces, shown) = to_node(value), spaced_message(explanation)
    return wrap(make(op.REQUIRE, node.type, (node, as_condition(condition, "require"), *shown), pieces))


def _draw(seed: ExprLike) -> Term:
    seeds = () if seed is None else (build.cast(I32, to_node(seed)),)
    return Term(make(op.RANDOM, U32, seeds, next(_draws)))


def random_uint(seed: ExprLike = None) -> Expr:
    """A uniform uint32 that is fixed by the seed, this call and the point where it is computed."""
    return wrap(_draw(seed).node)


def random_int(seed: ExprLike = None) -> Expr:
    """A uniform int32, as `random_uint` draws it."""
    return wrap(_draw(seed).to(I32).node)


def random_float(seed: ExprLike = None) -> Expr:
    """A uniform float32 in [0, 1), as `random_uint` draws it."""
    return wrap(((_draw(seed) >> 8).to(F32) * 2.0**-24).node)


def _query(dtype: DType, question: str, subject: Any = None) -> Expr:
    return wrap(make(op.TARGET_QUERY, dtype, (), (question, subject)))


def target_arch_is(arch: TargetArch) -> Expr:
    """Whether the pipeline is compiled for this architecture."""
    return _query(BOOL, "arch", member(TargetArch, arch))


def target_os_is(system: TargetOS) -> Expr:
    """Whether the pipeline is compiled for this operating system."""
    return _query(BOOL, "os", member(TargetOS, system))


def target_has_feature(feature: TargetFeature) -> Expr:
    """Whether the pipeline is compiled with this feature."""
    return _query(BOOL, "feature", member(TargetFeature, feature))


def target_bits() -> Expr:
    """The width of the target's pointers."""
    return _query(I32, "bits")


def target_natural_vector_size(type: Type) -> Expr:
    """How many values of the type fill one of the target's vectors."""
    return _query(I32, "lanes", value_type(type).bytes)
