"""`in_` and `clone_in`: Funcs that some consumers call in another's place."""

from copy import copy

from ..errors import HalideError
from ..ir import op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter
from . import revision
from .function import Definition, Function, read_buffer
from .parameter import BufferParameter

Source = Function | BufferParameter


def _name(source: Source, word: str, consumers: list[Function]) -> str:
    return f"{source.name}_{word}_{consumers[0].name}" if consumers else f"{source.name}_global_wrapper"


def copying_function(source: Source, name: str, args: tuple[Variable, ...]) -> Function:
    """A Func with the same values as the source."""
    if isinstance(source, Function):
        values = tuple(source.call(args, i) for i in range(len(source.outputs)))
    else:
        values = (read_buffer(source, args),)
    function = Function(name, args=args, stages=[Definition(args, values)])
    function.declare(tuple(value.type for value in values), len(args))
    return function


def _keys(consumers: list[Function]) -> list[Function | None]:
    return [*consumers] or [None]


def _existing(source: Source, consumers: list[Function], directive: str) -> Function | None:
    if isinstance(source, Function) and not source.defined:
        raise HalideError(f"{directive}: Func {source.name} has no definition yet.", "define it first.")
    if source in consumers:
        raise HalideError(
            f"{directive}: Func {source.name} cannot be its own consumer.", "name a Func that reads it."
        )
    found = {source.wrappers.get(consumer) for consumer in _keys(consumers)}
    if len(found) > 1:
        raise HalideError(
            f"{directive}: these consumers of {source.name} do not all share one wrapper.",
            "name the same consumers as before.",
        )
    return found.pop()


def _register(source: Source, stand_in: Function, consumers: list[Function]) -> Function:
    stand_in.stands_for, stand_in.frozen = source, True
    for consumer in _keys(consumers):
        source.wrappers[consumer] = stand_in
    revision.advance()
    return stand_in


def wrap_in(source: Source, consumers: list[Function], default_args: list[Variable]) -> Function:
    args = source.args if isinstance(source, Function) else tuple(default_args)
    return _existing(source, consumers, "in_") or _register(
        source, copying_function(source, _name(source, "in", consumers), args), consumers
    )


def clone_in(source: Function, consumers: list[Function]) -> Function:
    if existing := _existing(source, consumers, "clone_in"):
        return existing
    clone = Function(_name(source, "clone_in", consumers), args=source.args, extern=source.extern)
    clone.declare(source.dtypes or (), len(source.args))
    clone.schedule = copy(source.schedule)
    clone.schedule.dims = [copy(dimension) for dimension in source.schedule.dims]
    clone.schedule.trace_tags = list(source.schedule.trace_tags)

    def redirect(node: Node) -> Node:
        return (
            clone.call(node.args, node.value[1]) if node.op == op.CALL and node.value[0] is source else node
        )

    clone.stages = [stage.copied(Rewriter(redirect)) for stage in source.stages]
    return _register(source, clone, consumers)


def callee(source: Source, consumer: Function) -> Source:
    """What the consumer really reads when its definition names the source."""
    while source is not consumer and consumer.stands_for is not source:
        origin: Source | None = consumer
        while isinstance(origin, Function) and origin not in source.wrappers:
            origin = origin.stands_for  # A clone reads through the wrappers of its original.
        stand_in = source.wrappers.get(origin if isinstance(origin, Function) else None)
        if stand_in is None or stand_in is consumer:
            break
        source = stand_in
    return source
