"""The statements that print traces."""

from collections.abc import Sequence

from ..analysis.intervals import Interval
from ..ir import build, index
from ..ir.node import Node
from ..ir.stmt import Body, Print, message
from ..ir.types import BOOL, F32, I32, type_code
from ..target import Target, TargetFeature
from .buffers import BufferArgument
from .graph import Source

_FEATURES = {
    "loads": TargetFeature.TraceLoads,
    "stores": TargetFeature.TraceStores,
    "realizations": TargetFeature.TraceRealizations,
}


def _listed(items: Sequence[Sequence[str | Node]]) -> list[str | Node]:
    return [part for item in items for part in (", ", *item)][1:]


def _lanes(values: Sequence[Node]) -> list[str | Node]:
    """One value, or a vector of them in angle brackets."""
    shown = [[build.cast(I32 if v.type is BOOL else F32 if v.type.is_float else v.type, v)] for v in values]
    return [*shown[0]] if len(values) == 1 else ["<", *_listed(shown), ">"]


def _line(*parts: str | Node) -> Body:
    return [Print(*message(*parts))]


class Tracer:
    def __init__(self, target: Target) -> None:
        self._everywhere = {kind for kind, feature in _FEATURES.items() if target.has_feature(feature)}
        self.traces_pipeline = target.has_feature(TargetFeature.TracePipeline)

    def traces(self, source: Source, kind: str) -> bool:
        if isinstance(source, BufferArgument):
            return kind == "loads" and (source.parameter.trace_loads or kind in self._everywhere)
        return kind in self._everywhere or bool(getattr(source.function.schedule, f"trace_{kind}"))

    def traces_any(self, source: Source) -> bool:
        return any(self.traces(source, kind) for kind in _FEATURES)

    @staticmethod
    def access(
        event: str, name: str, element: int, sites: Sequence[Sequence[Node]], values: Sequence[Node]
    ) -> Body:
        """`sites` and `values` have an entry for each lane."""
        coordinates = _listed([_lanes(lanes) for lanes in zip(*sites, strict=True)])
        return _line(f"{event} {name}.{element}(", *coordinates, ") = ", *_lanes(values))

    def event(self, event: str, source: Source, region: Sequence[Interval]) -> Body:
        if not self.traces(source, "realizations"):
            return []
        return _line(
            f"{event} {source.name}.0(",
            *_listed([[lo, ", ", index.extent(lo, hi)] for lo, hi in region]),
            ")",
        )

    def around_pipeline(self, name: str, regions: dict[Source, list[Interval]], body: Body) -> Body:
        traced = [source for source in regions if self.traces_any(source)]
        if not traced and not self.traces_pipeline:
            return body
        start = _line(f"Begin pipeline {name}.0()")
        for source in traced:
            dtypes = [source.parameter.dtype] if isinstance(source, BufferArgument) else source.dtypes
            types = "".join(f" {type_code(dtype)} {dtype.bits} 1" for dtype in dtypes)
            bounds = [part for lo, hi in regions[source] for part in (" ", lo, " ", index.extent(lo, hi))]
            start += _line(
                f'Tag {source.name}.0() tag = "func_type_and_dim: {len(dtypes)}{types} {source.rank}',
                *bounds,
                '"',
            )
        for source in traced:
            for tag in [] if isinstance(source, BufferArgument) else source.function.schedule.trace_tags:
                start += _line(f'Tag {source.name}.0() tag = "{tag}"')
        return [*start, *body, *_line(f"End pipeline {name}.0()")]
