"""Likely values for a pipeline's arguments."""

from collections.abc import Sequence

from ..ir import build, index
from ..ir.node import Node, Variable
from ..ir.traverse import substitution
from ..ir.types import INDEX
from ..lower.arguments import Arguments
from ..program.function import Function
from ..program.parameter import BufferParameter, ScalarParameter

Span = tuple[int, int]  # a min and an extent
_IMAGE, _SIGNAL, _CHANNELS = (1920, 1080), 1 << 20, 3
_CHANNEL_NAMES = ("c", "ch", "channel")


def _span(pair: Sequence[Node | None] | None) -> Span | None:
    least, extent = pair or (None, None)
    if extent is None or not extent.is_const:
        return None
    return least.value if least is not None and least.is_const else 0, max(extent.value, 1)


def _declared(buffer: BufferParameter, function: Function | None) -> list[Span | None]:
    """From constraints and bounds, or else from estimates, or else from the buffer that is bound."""
    spans = []
    for d, dim in enumerate(buffer.dims):
        own = function.schedule.dims[d] if function else None
        found = _span((dim.constraints.get(dim.min), dim.constraints.get(dim.extent)))
        found = (
            found or (own and (_span((own.min, own.extent)) or _span(own.estimate))) or _span(dim.estimate)
        )
        if found is None and buffer.buffer is not None:
            found = buffer.buffer.mins[d], max(buffer.buffer.dim(d).extent(), 1)
        outer = buffer.dims[d + 1] if d == 0 and buffer.rank > 1 else None
        if (
            found is None
            and outer
            and (stride := outer.constraints.get(outer.stride))
            and 0 < stride.lo == stride.hi <= 4
        ):
            found = 0, stride.value
        spans.append(found)
    return spans


def _completed(spans: list[Span | None], names: Sequence[str]) -> list[Span]:
    large = iter(_IMAGE if len(spans) > 1 else (_SIGNAL,))
    for span in spans:
        if span and span[1] > 64 and len(spans) == 2:
            next(large)
    is_channel = [len(spans) > 2 and name in _CHANNEL_NAMES for name in names]
    return [
        span or (0, _CHANNELS if channel else next(large, _CHANNELS))
        for span, channel in zip(spans, is_channel, strict=True)
    ]


def scalar_estimate(parameter: ScalarParameter) -> int | float:
    given = (
        node.value for node in (parameter.estimate, parameter.default) if node is not None and node.is_const
    )
    value = next(given, parameter.value)
    if value is not None:
        return value
    least, most = parameter.least.lo if parameter.least else 0, parameter.most.hi if parameter.most else 8
    return max(min(1 if parameter.dtype.is_float else 8, most, parameter.dtype.hi), least)


class Estimates:
    """`sizes` are those of the outputs. `is_assumed` says that some size of an output is only a guess."""

    def __init__(self, arguments: Arguments, sizes: Sequence[int] | None) -> None:
        owners = {buffer.parameter: f for f, buffers in arguments.outputs.items() for buffer in buffers}
        declared = {buffer: _declared(buffer, owners.get(buffer)) for buffer in arguments.buffers}
        for buffer in owners:
            if sizes is not None and len(sizes) == buffer.rank:
                declared[buffer] = [(0, size) for size in sizes]
        self.spans: dict[BufferParameter, list[Span]] = {}
        self.is_assumed = False
        for buffer in sorted(declared, key=lambda buffer: buffer not in owners):
            # What is not known of a buffer is taken from the largest one like it.
            alike = [
                self.spans.get(other, declared[other]) for other in declared if other.rank == buffer.rank
            ]
            whole = [[span for span in spans if span] for spans in alike if None not in spans]
            model = max(whole, key=lambda spans: sum(extent for _, extent in spans), default=None)
            spans = declared[buffer]
            if model and (buffer not in owners or max((extent for _, extent in model), default=0) > 16):
                spans = [own or other for own, other in zip(spans, model, strict=True)]
            self.is_assumed |= None in spans and buffer in owners
            names = [arg.name for arg in owners[buffer].args] if buffer in owners else [""] * buffer.rank
            self.spans[buffer] = _completed(spans, names)
        self._in_order = [self.spans[buffer] for buffer in arguments.buffers]
        self._known = substitution(values := self.values_for(arguments))
        self.of_buffers = substitution({v: value for v, value in values.items() if v.type is INDEX})

    def values_for(self, arguments: Arguments) -> dict[Variable, Node]:
        """For these arguments, or those of a copy of the program."""
        values: dict[Variable, Node] = {
            a.variable: build.const(a.variable.type, scalar_estimate(a.parameter)) for a in arguments.scalars
        }
        for argument, spans in zip(arguments.buffers.values(), self._in_order, strict=True):
            stride = 1
            for actual, (least, extent) in zip(argument.actual, spans, strict=True):
                values |= zip(actual, map(index.number, (least, least + extent - 1, stride)), strict=True)
                stride *= extent
        return values

    def __call__(self, node: Node) -> Node:
        return self._known(node)
