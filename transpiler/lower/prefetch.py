"""`prefetch`: asks for the cache lines that a later iteration will read."""

from ..errors import HalideError
from ..ir import build, index
from ..ir.cfunction import CFunction
from ..ir.node import Node
from ..ir.stmt import Body, Evaluate, For
from ..ir.traverse import substitution
from ..ir.types import INDEX, opaque
from ..program.schedule import Level
from .buffers import BufferArgument
from .layout import Layout
from .nest import level_scope
from .regions import Regions
from .scopes import Scope

_PREFETCH = CFunction("tp_prefetch", INDEX, (opaque("const void *"),), pure=False)
_FETCH_BOX = CFunction("tp_l2fetch", INDEX, (opaque("const void *"), INDEX, INDEX, INDEX), pure=False)
_CACHE_LINE = 64


def prefetches(scope: Scope, regions: Regions, is_on_dsp: bool) -> Body:
    instance = scope.owner
    assert instance is not None and instance.body is not None
    function, body = instance.realization.producer.function, []
    for prefetch in instance.body.definition.schedule.prefetches:
        at, ahead = (level_scope(instance, Level(function, v)) for v in (prefetch.at, prefetch.ahead_in))
        if at is None or ahead is None or ahead.loop is None or ahead.depth > at.depth:
            raise HalideError(
                f"prefetch: a later directive changed the loops of {function.name} that it names.",
                "call prefetch last.",
                prefetch.location,
            )
        if at is not scope:
            continue
        later = index.add(ahead.loop.variable, regions.inliner.invariant_index(prefetch.offset))
        advance = substitution({ahead.loop.variable: later})
        for source in list(regions.users):
            declared = source.parameter if isinstance(source, BufferArgument) else source.function
            users = regions.users_in(source, scope) if declared is prefetch.source else []
            # What is computed inside this loop is in the cache already.
            if not users or (
                not isinstance(source, BufferArgument) and scope.encloses(users[0].sources[source].scope)
            ):
                continue
            region = [(advance(lo), advance(hi)) for lo, hi in regions.required(source, scope, users)]
            for layout in (
                [source.layout] if isinstance(source, BufferArgument) else users[0].sources[source].layouts
            ):
                body += _fetch(layout, region, is_on_dsp)
    return body


def _fetch(layout: Layout, region: list[tuple[Node, Node]], is_on_dsp: bool) -> Body:
    site = [index.coordinate(f"ahead{d}") for d in range(len(region))]
    region = [
        (lo, hi)
        if d in layout.folds
        else (index.maximum(lo, layout.mins[d]), index.minimum(hi, layout.maxes[d]))
        for d, (lo, hi) in enumerate(region)
    ]
    # Hexagon takes the first two dimensions in one request.
    boxed, size = 0, layout.element.bytes
    if is_on_dsp and layout.strides[:1] == [index.ONE]:
        boxed = min(len(region), 2, *layout.folds)
    start = build.address(layout.pointer, layout.offset([*(lo for lo, _ in region[:boxed]), *site[boxed:]]))
    body: Body = [Evaluate(_PREFETCH(start))]
    if boxed:
        rows = (
            (index.extent(*region[1]), index.scaled(layout.strides[1], size))
            if boxed > 1
            else (index.ONE, index.ZERO)
        )
        body = [Evaluate(_FETCH_BOX(start, index.scaled(index.extent(*region[0]), size), *rows))]
    for d in range(boxed, len(region)):
        stride = layout.strides[d]
        step = _CACHE_LINE // max(abs(stride.value) * size, 1) if stride.is_const else 1
        body = [For(site[d], *region[d], body, step=max(step, 1), guarded=True)]
    return body
