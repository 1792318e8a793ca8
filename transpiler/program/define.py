"""The rules that a pure or update definition must follow."""

import itertools
from collections.abc import Iterable

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, find, postorder, substitution
from ..ops.random import random_bits
from . import revision
from .function import BUNDLE, Definition, Function, ReductionDomain, calls_to, is_pure_variable
from .parameter import MAX_DIMENSIONS, is_parameter

MAX_EXPRESSION_DEPTH = 20_000

_definition_numbers = itertools.count()


def free_variables(roots: Iterable[Node]) -> list[Variable]:
    """The Vars and RVars, in order of first use."""
    return [node for node in postorder(roots) if isinstance(node, Variable) and _is_loop_variable(node)]


def _is_loop_variable(variable: Variable) -> bool:
    return variable.type.is_integer and not is_parameter(variable)


def domains_in(roots: Iterable[Node]) -> list[ReductionDomain]:
    return list(
        dict.fromkeys(v.source for v in free_variables(roots) if isinstance(v.source, ReductionDomain))
    )


def add_definition(
    function: Function,
    args: tuple[Node, ...],
    values: tuple[Node, ...],
    domain: ReductionDomain | None = None,
    predicate: Node | None = None,
) -> None:
    """An update runs over the domain that its expressions mention, unless one is given."""
    if function.extern:
        raise HalideError(
            f"Func {function.name} is defined by define_extern, so it cannot be assigned to.",
            "define a new Func from it.",
        )
    if max(node.depth for node in (*args, *values)) > MAX_EXPRESSION_DEPTH:
        raise HalideError(
            f"The definition of {function.name} is nested more than {MAX_EXPRESSION_DEPTH} operations deep.",
            "express a long chain of terms as a reduction over an RDom.",
        )
    definition = (
        _update(function, args, values, domain, predicate)
        if function.stages
        else _pure(function, args, values)
    )
    _bind_randomness(definition)
    for call in find(definition.expressions(), op.CALL):
        source = call.value[0]
        if isinstance(source, Function) and source is not function and source.defined:
            source.frozen = True
    function.stages.append(definition)
    revision.advance()


def _pure(function: Function, args: tuple[Node, ...], values: tuple[Node, ...]) -> Definition:
    name = function.name
    variables = tuple(arg for arg in args if isinstance(arg, Variable) and is_pure_variable(arg))
    for position, arg in enumerate(args):
        if not is_pure_variable(arg):
            raise HalideError(
                f"The first definition of {name} must have a Var in every position, "
                f"but position {position} holds {arg!r}.",
                f"define {name} everywhere first, as in {name}[x, y] = 0, then update it.",
            )
        if args.count(arg) > 1:
            raise HalideError(
                f"The Var {arg!r} appears twice on the left of the definition of {name}.",
                "use a different Var for each dimension.",
            )
    if len(args) > MAX_DIMENSIONS:
        raise HalideError(
            f"Func {name} has {len(args)} dimensions; the limit is {MAX_DIMENSIONS}.", "merge some of them."
        )
    values = tuple(map(_namesakes(values, variables), values))
    for variable in free_variables(values):
        if variable.source is not None:
            raise HalideError(
                f"The first definition of {name} uses the reduction variable {variable.name}.",
                f"define {name} without it and then update it, or wrap the expression in hl.sum().",
            )
        if variable not in variables:
            raise HalideError(
                f"The definition of {name} uses the Var {variable.name}, which is not on its left side.",
                f"add {variable.name} to the arguments of {name}.",
            )
    if calls_to(function, list(values)):
        raise HalideError(
            f"The first definition of {name} refers to {name} itself.",
            "give it a starting value first; an update may then refer to it.",
        )
    if find(values, BUNDLE):
        raise HalideError(
            f"gather() may be used only in an update, not in the first definition of {name}.",
            f"define {name} everywhere first.",
        )
    if function.dtypes is None:
        function.declare(tuple(value.type for value in values), len(args))
    _check_signature(function, args, values, "is declared")
    function.args = variables
    return Definition(args, values)


def _update(
    function: Function,
    args: tuple[Node, ...],
    values: tuple[Node, ...],
    domain: ReductionDomain | None,
    predicate: Node | None,
) -> Definition:
    name = function.name
    if function.frozen:
        raise HalideError(
            f"Func {name} cannot be updated: it has been realized or used in another Func's definition.",
            f"write all the updates of {name} before using it, or define a new Func from it.",
        )
    _check_signature(function, args, values, "was first defined")
    domains = [domain] if domain else domains_in((*args, *values))
    predicate = predicate or (domains[0].predicate if domains else build.TRUE)
    domains = list(dict.fromkeys(domains + domains_in([predicate])))
    if len(domains) > 1:
        raise HalideError(
            f"This update of {name} uses two reduction domains, {domains[0].name} and {domains[1].name}.",
            "make one RDom with all the dimensions.",
        )
    domain = domains[0] if domains else None
    resolve = _namesakes((*args, *values, predicate), function.args)
    definition = Definition(
        tuple(map(resolve, args)), tuple(map(resolve, values)), domain, resolve(predicate)
    )
    _check_pure_variables(function, definition)
    if len({len(bundle.args) for bundle in find(definition.expressions(), BUNDLE)}) > 1:
        raise HalideError(
            f"Every scatter() and gather() in this update of {name} must have the same length.",
            "give one value for each coordinate.",
        )
    if domain:
        domain.frozen = True
    return definition


def _check_signature(function: Function, args: tuple[Node, ...], values: tuple[Node, ...], how: str) -> None:
    name, expected = function.name, function.dtypes or ()
    if len(args) != function.rank:
        raise HalideError(
            f"Func {name} {how} with {function.rank} dimensions, but this definition has {len(args)}.",
            "give one coordinate for each dimension.",
        )
    if len(values) != len(expected):
        raise HalideError(
            f"Func {name} {how} with {len(expected)} values, but this definition has {len(values)}.",
            "give every element of the tuple.",
        )
    for position, (value, dtype) in enumerate(zip(values, expected, strict=True)):
        if value.type is not dtype:
            what = f"Element {position} of Func {name}" if len(values) > 1 else f"Func {name}"
            raise HalideError(
                f"{what} {how} with type {dtype}, but this definition has type {value.type}.",
                f"convert one of them with hl.cast, so that both are {dtype} or both {value.type}.",
            )


def _check_pure_variables(function: Function, definition: Definition) -> None:
    name, pure = function.name, definition.pure_variables
    rule = (
        f"a Var must keep its own position, bare, in every mention of {name}; use an RDom to move across it."
    )
    for position, variable in pure.items():
        if variable is not function.args[position]:
            raise HalideError(
                f"This update of {name} has the Var {variable.name} in position {position}, "
                f"where {name} was defined with {function.args[position].name}.",
                rule,
            )
    for variable in free_variables(definition.expressions()):
        if variable.source is None and variable not in pure.values():
            raise HalideError(
                f"This update of {name} uses the Var {variable.name}, which is not bare on its left side.",
                rule,
            )
        if variable.source is not None and variable.source is not definition.domain:
            raise HalideError(
                f"The RVar {variable.name} belongs to no RDom, so only a schedule may use it.", "use an RDom."
            )
    for call in calls_to(function, definition.expressions()):
        for position, variable in pure.items():
            if call.args[position] is not variable:
                raise HalideError(
                    f"This update of {name} has the Var {variable.name} in position {position}, "
                    f"but reads {call!r}.",
                    rule,
                )


def _namesakes(roots: Iterable[Node], own: tuple[Variable, ...]) -> Rewriter:
    """A Var that is not one of the Func's own stands for the only one of those that has its name."""
    matches: dict[Variable, Node] = {}
    for variable in free_variables(roots):
        if variable.source is None and variable not in own:
            same = [candidate for candidate in own if candidate.name == variable.name]
            if len(same) == 1:
                matches[variable] = same[0]
    return substitution(matches)


def _bind_randomness(definition: Definition) -> None:
    """A random number is a hash of the point that it is drawn at, so no schedule changes it."""
    if not find(definition.expressions(), op.RANDOM):
        return
    number, point = next(_definition_numbers), tuple(definition.schedule.roots)
    bind = Rewriter(
        lambda node: random_bits(node.value, number, (*node.args, *point)) if node.op == op.RANDOM else node
    )
    definition.args = tuple(map(bind, definition.args))
    definition.values = tuple(map(bind, definition.values))
    definition.predicate = bind(definition.predicate)
