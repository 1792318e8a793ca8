"""Differentiates an update whose points depend on one another, such as a scan, a product or a maximum.

The update is run again while a tape records what each point reads of the Func. Then its points are visited
backwards, each taking the adjoint from the site that it wrote and adding to the sites that it read.

Either pass is one update of a Func `(position, row, pure Vars...)`, so that the state and the tape change in
step. Row 0 is the state, with the sites in a line. The other rows are the tape, with the points in a line.
"""

from collections.abc import Sequence

from ..analysis.coordinates import ToIndex
from ..errors import HalideError
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.term import Term
from ..ir.traverse import Rewriter, substitution
from ..ir.types import I32
from ..program.define import add_definition
from ..program.function import BUNDLE, Function
from .accumulate import compute_root, values_at, zeros
from .gathers import clamped, domain_over, inside
from .reach import Region, Site, is_unbounded, merged
from .rules import Gradient
from .steps import Step, Write

Seeds = list[dict[int, Variable]]  # for each write, what stands for the adjoint of each float element


def _position(point: Sequence[Node], region: Region) -> Node:
    """The number of a point of the region, counting its first dimension fastest."""
    position, count = Term(build.const(I32, 0)), Term(build.const(I32, 1))
    for coordinate, (lo, hi) in zip(point[::-1], region[::-1], strict=True):
        extent = Term(build.cast(I32, index.extent(lo, hi))).max(1)
        offset = Term(build.sub(coordinate, build.cast(I32, lo)))
        position, count = position * extent + offset, count * extent
    return position.min(count - 1).max(0).node


def _same(a: Site, b: Site) -> Node:
    exact = ToIndex()
    gaps = [index.sub(exact(x), exact(y)) for x, y in zip(a, b, strict=True)]
    if any(gap.lo > 0 or gap.hi < 0 for gap in gaps):
        return build.FALSE
    return build.all_of(build.eq(x, y) for x, y, gap in zip(a, b, gaps, strict=True) if gap is not index.ZERO)


def _choose(condition: Node, a: Node, b: Node) -> Node:
    return (a if condition.value else b) if condition.is_const else build.select(condition, a, b)


def _bundle(options: Sequence[Node]) -> Node:
    return options[0] if len(set(options)) == 1 else make(BUNDLE, options[0].type, tuple(options))


class Replay:
    """`before` gives the Func's values ahead of the update, and `after` is the adjoint of those behind it."""

    def __init__(
        self, step: Step, seeds: Seeds, gradient: Gradient, before: Function, after: Function
    ) -> None:
        self._step, self._after = step, after
        self._pure = tuple(step.pure.values())
        self._moving = [d for d in range(len(step.function.args)) if d not in step.pure]
        self._read = list(dict.fromkeys(call.args for call in step.own_reads()))
        self._sites = list(dict.fromkeys([*(write.site for write in step.writes), *self._read]))
        self._touched = self._region_of(self._sites)
        self._turn = _position(step.reductions, [step.loops[r] for r in step.reductions])

        tape = self._record(before)
        self._taped = {
            call: tape.call(self._tape_site(self._read.index(call.args)), call.value[1])
            for call in step.own_reads()
        }
        self._sweep = self._reverse(seeds, gradient)
        recorded: dict[Node, Node] = {
            seed: self._sweep.call(self._tape_site(row), element)
            for row, elements in enumerate(seeds)
            for element, seed in elements.items()
        }
        # Rewrites an expression of the seeds and the Func's own values as they are at a point of the loops.
        self.recall = Rewriter(replacements=self._taped | recorded)

    def _region_of(self, sites: Sequence[Site]) -> Region:
        region = merged(self._step.reach(tuple(site[d] for d in self._moving)) for site in sites)
        if is_unbounded(region):
            raise HalideError(
                f"An update of {self._step.function.name} cannot be differentiated: "
                "it touches the Func at a coordinate that has no bounds.",
                "wrap the coordinate in hl.clamp(coordinate, least, most).",
                self._step.function.location,
            )
        return region

    def _state_site(self, site: Site) -> Site:
        return _position([site[d] for d in self._moving], self._touched), build.const(I32, 0), *self._pure

    def _tape_site(self, row: int) -> Site:
        return self._turn, build.const(I32, row + 1), *self._pure

    def _loaded(self, name: str, source: Function, region: Region | None) -> Function:
        """A Func of state and tape, whose state over the region starts as the source."""
        function, args = Function(name), source.args
        lines = Variable("position", I32), Variable("row", I32)
        add_definition(function, (*lines, *self._pure), zeros(source.dtypes or ()))
        if region is not None:
            domain, moved = domain_over({args[d]: ends for d, ends in zip(self._moving, region, strict=True)})
            site = tuple(moved.get(arg, arg) for arg in args)
            add_definition(function, self._state_site(site), values_at(source, site), domain)
        return compute_root(function)

    def _run(self, function: Function, writes: list[Write], backwards: bool) -> None:
        loops = {r: self._step.loops[r] for r in self._step.reductions}
        domain, turns = domain_over(loops)
        if backwards:
            turns = {r: build.sub(build.cast(I32, index.add(*loops[r])), turn) for r, turn in turns.items()}
        bind = substitution(turns)
        site = tuple(bind(_bundle(options)) for options in zip(*(w.site for w in writes), strict=True))
        values = tuple(bind(_bundle(options)) for options in zip(*(w.values for w in writes), strict=True))
        add_definition(function, site, values, domain, bind(self._step.predicate))

    def _record(self, before: Function) -> Function:
        original = self._step.function
        tape = self._loaded(
            f"{before.name}_tape", before, self._region_of(self._read) if self._read else None
        )

        def from_state(node: Node) -> Node:
            is_own = node.op == op.CALL and node.value[0] is original
            return tape.call(self._state_site(node.args), node.value[1]) if is_own else node

        writes = [Write(self._tape_site(i), values_at(original, site)) for i, site in enumerate(self._read)]
        writes += [Write(self._state_site(write.site), write.values) for write in self._step.writes]
        now = Rewriter(from_state)
        self._run(tape, [Write(tuple(map(now, w.site)), tuple(map(now, w.values))) for w in writes], False)
        return tape

    def _reverse(self, seeds: Seeds, gradient: Gradient) -> Function:
        step = self._step
        sweep = self._loaded(f"{self._after.name}_sweep", self._after, self._touched)
        nothing = zeros(sweep.dtypes or ())
        then = Rewriter(replacements=self._taped)
        written = [tuple(map(then, write.site)) for write in step.writes]

        def unless_among(others: Sequence[Site], site: Site) -> list[Node]:
            among = build.any_of(_same(site, other) for other in others)
            state = values_at(sweep, self._state_site(site))
            return [_choose(among, zero, value) for zero, value in zip(nothing, state, strict=True)]

        # Of two writes to one site, only the later one counts.
        taken = [unless_among(written[row + 1 :], site) for row, site in enumerate(written)]
        known: dict[Node, Node] = {
            seed: taken[row][element]
            for row, elements in enumerate(seeds)
            for element, seed in elements.items()
        }
        share = Rewriter(replacements=self._taped | known)
        writes = [Write(self._tape_site(row), tuple(values)) for row, values in enumerate(taken)]
        # Sites may coincide when the update runs, so each gets the total for its place.
        for site in (tuple(map(then, site)) for site in self._sites):
            totals = unless_among(written, site)
            for call in filter(gradient.reads.__contains__, step.own_reads()):
                element, here = call.value[1], _same(site, tuple(map(then, call.args)))
                if here is not build.FALSE:
                    term = _choose(here, share(gradient.reads[call]), nothing[element])
                    totals[element] = term if totals[element].equals(0) else build.add(totals[element], term)
            writes.append(Write(self._state_site(site), tuple(totals)))
        self._run(sweep, writes, backwards=True)
        return sweep

    def adjoint_before(self) -> tuple[Node, ...]:
        """The adjoint of the values ahead of the update, at the Func's own Vars."""
        args, loops = self._after.args, self._step.loops
        covered = build.all_of(
            [inside(v, loops[v]) for v in self._pure]
            + [inside(args[d], ends) for d, ends in zip(self._moving, self._touched, strict=True)]
        )
        site = (*self._state_site(args)[:2], *(clamped(v, loops[v]) for v in self._pure))
        pairs = zip(values_at(self._sweep, site), values_at(self._after, args), strict=True)
        return tuple(build.select(covered, swept, untouched, usually=True) for swept, untouched in pairs)
