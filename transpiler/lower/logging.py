"""The feature `debug`: each call logs its arguments, its allocations and its stages."""

from ..ir import index
from ..ir.node import Node
from ..ir.stmt import Body, Print, message, when
from .arguments import Arguments, ScalarArgument
from .buffers import interval_text
from .effects import printable
from .entry import ASKS_FOR_SIZE
from .layout import Layout
from .scopes import Realization


def _line(*parts: str | Node) -> Print:
    return Print(*message(*parts))


def log_arguments(name: str, arguments: Arguments) -> Body:
    body = when(ASKS_FOR_SIZE, [_line(f"Sizing the scratch of {name}")], [_line(f"Entering {name}")])
    for argument in arguments.passed:
        if isinstance(argument, ScalarArgument):
            parameter = argument.parameter
            body.append(_line(f"  Param {parameter.name}: {parameter.dtype} ", printable(argument.unchecked)))
        else:
            region = interval_text([(lo, hi) for lo, hi, _ in argument.actual])
            strides = [part for _, _, stride in argument.actual for part in (" ", stride)]
            shape = [" over ", *region, ", strides", *strides] if region else []
            body.append(_line(f"  {argument.kind} {argument.name}: {argument.parameter.dtype}", *shape))
    return body


def log_allocations(sizes: dict[Layout, Node], scratch: Node) -> Body:
    body: Body = [_line("  Allocating ", scratch, " bytes of scratch")] * (scratch is not index.ZERO)
    return body + [_line(f"  Storing {layout.name} in ", size, " bytes") for layout, size in sizes.items()]


def log_production(realization: Realization, nested: list[str]) -> Body:
    """For a Func at the root. Those that its loops compute are only named, as they come many times."""
    region = interval_text(realization.region)
    inside = f", and in its loops {', '.join(nested)}" * bool(nested)
    return [_line(f"  Computing {realization.producer.name}", " over " * bool(region), *region, inside)]


def log_exit(name: str) -> Body:
    return [_line(f"Leaving {name}")]
