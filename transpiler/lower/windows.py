"""Sliding windows and folded storage.

The emitted code remembers the range that it has computed, and computes only what lies past it. That is right
whichever way the loops move, so nothing has to be proved about them; where they jump, it starts afresh.
"""

from dataclasses import dataclass

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Assign, ErrorCode, Let, LoopKind, check
from ..ir.types import INDEX
from .regions import Regions
from .scopes import Realization, Scope

_MOST_FOLDED = 1024


@dataclass
class _Window:
    """Consecutive loops, innermost first, during which at most one dimension of the region moves."""

    scopes: list[Scope]
    dim: int | None


class Windows:
    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._inputs: dict[Variable, frozenset[Variable]] = {}  # what a loop's or a window's variable follows

    def note_loop(self, variable: Variable, lo: Node, hi: Node) -> None:
        self._inputs[variable] = self._follows(lo, hi) | {variable}

    def _follows(self, *nodes: Node) -> frozenset[Variable]:
        return frozenset().union(*(self._inputs.get(v, ()) for node in nodes for v in node.free))

    def slide(self, realization: Realization) -> None:
        """Also moves the storage in to the loops across which values are really reused."""
        windows = self._find(realization)
        dims = realization.producer.function.schedule.dims
        # A ring forgets, so no window outside one can rely on it.
        ringed = [i for i, window in enumerate(windows) if window.dim is not None and dims[window.dim].fold]
        windows = windows[: ringed[0] + 1] if ringed else windows
        for position, window in list(enumerate(windows))[::-1]:
            if position or not _never_overlaps(realization, window):
                self._track(realization, window, window.scopes[0] if position else realization.scope)
        if windows:
            realization.store = windows[-1].scopes[-1].parent or realization.store
        self._fold(realization, windows[-1].dim if windows else None)

    def _find(self, realization: Realization) -> list[_Window]:
        producer = realization.producer
        slidable = [d for d in range(producer.rank) if all(d in body.pure for body in producer.bodies())]
        if not slidable or producer.function.extern or producer.function.schedule.memoized:
            return []
        if any(user.body is None for user in realization.users):
            return []
        follows = [self._follows(*ends) for ends in realization.needed]
        windows: list[_Window] = []
        passed: list[Scope] = []
        for scope in realization.scope.outward():
            loop = scope.loop
            is_concurrent = scope.gpu_level or (loop and loop.source.kind in _CONCURRENT)
            if scope is realization.declared_store or is_concurrent:
                break
            if loop is not None:
                moving = [d for d, followed in enumerate(follows) if loop.variable in followed]
                if len(moving) > 1 or (moving and moving[0] not in slidable):
                    break
                dim = moving[0] if moving else None
                if windows and (dim is None or windows[-1].dim in (dim, None)):
                    if len(windows) > 1 and not self._repeats(windows[-1].scopes[0], passed, loop.variable):
                        break
                    windows[-1] = _Window(
                        [*windows[-1].scopes, scope], windows[-1].dim if dim is None else dim
                    )
                elif not windows or self._can_nest(realization, scope, passed, windows, moving[0]):
                    windows.append(_Window([scope], dim))
                else:
                    break
            passed.append(scope)
        if len(windows) == 1 and _never_overlaps(realization, windows[0]):
            return []
        return [_Window(w.scopes, slidable[-1] if w.dim is None else w.dim) for w in windows]

    def _can_nest(
        self, realization: Realization, scope: Scope, inner: list[Scope], windows: list[_Window], d: int
    ) -> bool:
        assert scope.loop is not None
        return (
            all(window.dim != d for window in windows)
            and self._repeats(scope, inner, scope.loop.variable)
            and self._regions.region(realization.producer, scope)[d] == realization.needed[d]
        )

    def _repeats(self, top: Scope, scopes: list[Scope], variable: Variable) -> bool:
        """Whether the loops inside `top` do the same for each value of the variable."""
        for scope in scopes:
            loop = scope.loop
            if scope.depth > top.depth and (
                loop is None
                or scope.owner is not top.owner
                or (scope.owner.body and scope.owner.body.domain_conditions if scope.owner else False)
                or scope.conditions
                or loop.conditions
                or variable in self._follows(loop.lo, loop.hi)
            ):
                return False
        return True

    def _track(self, realization: Realization, window: _Window, scope: Scope) -> None:
        producer, d, outside = realization.producer, window.dim, window.scopes[-1].parent
        assert d is not None and outside is not None
        lo, hi = realization.needed[d]
        loops = [s.loop.variable for s in window.scopes if s.loop]
        trend = next((t for v in loops if (t := _trend(self._regions.however_slid(hi), v))), 1)
        # A window that moves backward is the mirror image of one that moves forward.
        near, far = (lo, hi) if trend > 0 else (index.scaled(hi, -1), index.scaled(lo, -1))
        name = f"{producer.name}_{producer.function.args[d].name}"
        reach = min(near.lo, far.lo, 0), max(far.hi + 1, near.hi, 0)
        first, after = (Variable(f"{name}_{role}", INDEX, reach) for role in ("held", "next"))
        start = Variable(f"{name}_from", INDEX, (near.lo, max(far.hi + 1, near.hi)))
        outside.declarations += [Let(first, index.ZERO, mutable=True), Let(after, index.ZERO, mutable=True)]
        continues = build.all_of((build.le(first, near), build.lt(near, after)))
        scope.declarations.append(Let(start, build.select(continues, after, near)))
        scope.actions += [Assign(first, near), Assign(after, index.maximum(start, index.shifted(far, 1)))]
        realization.region[d] = (start, hi) if trend > 0 else (lo, index.scaled(start, -1))
        realization.conditions.append(build.le(start, far))
        # A window may slide by any amount, and a shorter or shifted one can need more of a producer.
        slid = Variable(f"{name}_slid", INDEX, (0, start.hi - near.lo), producer.name)
        self._regions.window_starts[start] = index.add(self._regions.however_slid(near), slid)
        self._regions.window_limits[start] = index.minimum(start, index.maximum(near, far))
        self._inputs[start] = self._follows(lo, hi) | frozenset(loops)

    def _fold(self, realization: Realization, slid: int | None) -> None:
        producer, regions = realization.producer, self._regions
        schedule = producer.function.schedule
        touched = regions.stage_boxes(producer, realization.needed)[1]
        for d, dim in enumerate(schedule.dims):
            most = regions.most_elements(*touched[d]) if dim.fold or d == slid else None
            if dim.fold is not None:
                if producer.function.extern or any(user.body is None for user in realization.users):
                    continue  # C code expects a plain buffer.
                ring = realization.folds[d] = regions.positive(dim.fold, "A fold", dim.location)
                if most is None or most > ring.lo:
                    extent = index.extent(*touched[d])
                    realization.scope.actions += check(
                        build.le(extent, ring),
                        ErrorCode.fold_factor_too_small,
                        *("fold_storage keeps ", ring, f" values of {producer.name} along "),
                        *(f"{producer.function.args[d].name}, but ", extent, " are needed at once."),
                        fix="fold by a larger extent.",
                        at=dim.location,
                    )
            elif d == slid and most is not None and most <= _MOST_FOLDED and dim.storage_extent is None:
                bodies = [*producer.bodies(), *(user.body for user in realization.users if user.body)]
                # Vectors need their lanes side by side.
                if d != schedule.storage_order[0] or not any(body.lane_variables for body in bodies):
                    ring_size = 1 << max(most - 1, 0).bit_length()
                    whole = regions.most_elements(*regions.touched(producer, realization.store)[d])
                    if whole is None or ring_size < whole:
                        realization.folds[d] = index.number(ring_size)


_CONCURRENT = (LoopKind.PARALLEL, LoopKind.VECTORIZED)


def _never_overlaps(realization: Realization, window: _Window) -> bool:
    loop = window.scopes[0].loop
    if window.dim is None or loop is None:
        return False
    lo, hi = realization.needed[window.dim]
    parts, extent = index.separate(lo, loop.variable), index.extent(lo, hi)
    return parts is not None and extent.is_const and extent.value <= abs(parts[0]) and len(window.scopes) == 1


def _trend(node: Node, variable: Variable) -> int:
    """1 if the expression seems to rise with the variable, -1 if it seems to fall, and else 0."""
    if variable not in node.free:
        return 0
    scales = node.value[1] if node.op == op.LINEAR else [1] * len(node.args)
    for arg, scale in zip(node.args, scales, strict=True):
        if trend := _trend(arg, variable):
            return trend if scale > 0 else -trend
    return 1
