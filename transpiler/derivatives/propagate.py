"""Carries adjoints through a pipeline, from each Func's last update to its sources."""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Iterable

from ..errors import HalideError
from ..ir import op
from ..ir.node import Node, Variable
from ..ir.traverse import Rewriter, postorder
from ..ir.types import DType
from ..lang.variables import implicit_variables
from ..program.function import Function, calls_to
from ..program.parameter import BufferParameter, ScalarParameter
from .accumulate import accumulate, cleared, values_at, zeros
from .gathers import Contribution
from .reach import Region, Site, is_unbounded, merged
from .replay import Replay, Seeds
from .rules import Gradient, pull_back
from .steps import History, Step, redirect, step_of

Source = Function | BufferParameter | ScalarParameter


def _source(read: Node) -> Source:
    source: Source = read.source if isinstance(read, Variable) else read.value[0]
    return source


def _sources_in(roots: Iterable[Node]) -> list[Source]:
    reads = [
        node
        for node in postorder(roots)
        if node.op == op.CALL or (isinstance(node, Variable) and isinstance(node.source, ScalarParameter))
    ]
    return list(dict.fromkeys(map(_source, reads)))


def _sources_of(function: Function) -> list[Source]:
    if not function.defined:
        raise HalideError(f"Func {function.name} has no definition.", "define it before differentiating.")
    roots = [node for stage in function.stages for node in stage.expressions()]
    roots += [a for a in (function.extern.arguments if function.extern else ()) if isinstance(a, Node)]
    return [s for s in dict.fromkeys((*function.sources(), *_sources_in(roots))) if s is not function]


def _graph(output: Function) -> dict[Source, list[Source]]:
    graph: dict[Source, list[Source]] = {}
    pending: list[Source] = [output]
    while pending:
        if (source := pending.pop()) not in graph:
            graph[source] = _sources_of(source) if isinstance(source, Function) else []
            pending += graph[source]
    return graph


def element_types(source: Source) -> tuple[DType, ...]:
    return (source.dtypes or ()) if isinstance(source, Function) else (source.dtype,)


def last_stage(source: Source) -> int:
    return max(len(source.stages) - 1, 0) if isinstance(source, Function) else 0


def _variables(source: Source) -> tuple[Variable, ...]:
    if isinstance(source, Function):
        return source.args
    return tuple(implicit_variables(source.rank)) if isinstance(source, BufferParameter) else ()


def _name(source: Source, stage: int) -> str:
    return f"d_{source.name}_update{stage - 1}" if stage else f"d_{source.name}"


def _obstacle(node: Node, step: Step, stage: int) -> HalideError:
    what = f"the C function {node.value.name}" if node.op == op.EXTERN else node.op
    return HalideError(
        f"{step.function.stage_name(stage)} uses {what}, which has no derivative.",
        "write it with the arithmetic and math functions.",
        step.function.stages[stage].location,
    )


def _only_adds(step: Step, seeds: Seeds, gradient: Gradient) -> bool:
    """Whether each point adds, to the value that it finds, something that does not depend on the Func."""
    function, site = step.function, step.writes[0].site
    kept = {function.call(site, element): seed for element, seed in seeds[0].items()}
    if len(step.writes) > 1 or any(gradient.reads.get(call) is not seed for call, seed in kept.items()):
        return False
    others = [node for read in gradient.reads.items() if read[0] not in kept for node in read]
    return not calls_to(function, [*site, *others])


class Adjoints:
    """The adjoints of all that a Func depends on, given its own over a region.

    What cannot be differentiated is refused only when an adjoint that depends on it is asked for.
    """

    def __init__(self, output: Function, seed: Contribution, region: Region) -> None:
        self.graph = _graph(output)
        self._built: dict[tuple[Source, int], Function] = {}
        self._contributions: defaultdict[Source, list[Contribution]] = defaultdict(list, {output: [seed]})
        self._regions: defaultdict[Source, list[Region]] = defaultdict(list, {output: [region]})
        self._refusals: dict[Source, HalideError] = {}
        self._bypassed: dict[Source, HalideError] = {}
        try:
            order = list(graphlib.TopologicalSorter(self.graph).static_order())
        except graphlib.CycleError as cycle:
            names = " -> ".join(function.name for function in cycle.args[1])
            raise HalideError(f"These Funcs depend on one another: {names}.") from None
        for source in order[::-1]:
            if isinstance(source, Function) and source in self._regions and source not in self._refusals:
                try:
                    self._through(source)
                except HalideError as refusal:
                    self._refusals[source] = refusal
            if source in self._refusals:
                self._refuse(self.graph[source], self._refusals[source])

    def of(self, source: Source, stage: int) -> Function:
        cause = self._bypassed.get(source)
        if cause or ((source, stage) not in self._built and (cause := self._refusals.get(source))):
            raise HalideError(
                f"The derivative with respect to {source.name} cannot be computed. {cause.message}",
                cause.fix,
                cause.location,
            )
        if (source, stage) not in self._built:
            start = zeros(element_types(source))
            self._built[source, stage] = accumulate(
                _name(source, stage), _variables(source), start, self._contributions[source]
            )
        return self._built[source, stage]

    def _refuse(self, sources: Iterable[Source], cause: HalideError) -> None:
        for source in sources:
            self._refusals.setdefault(source, cause)

    def _through(self, function: Function) -> None:
        start, contributions = zeros(element_types(function)), self._contributions[function]
        region, history = merged(self._regions[function]), History(function)
        if is_unbounded(region):
            raise _unbounded(function)
        for stage in range(last_stage(function), -1, -1):
            adjoint = accumulate(_name(function, stage), function.args, start, contributions)
            self._built[function, stage] = adjoint
            if function.extern:
                raise HalideError(
                    f"Func {function.name} is an extern stage, which has no derivative.",
                    "differentiate the parts before and after it, and join them with a stage of your own.",
                    function.location,
                )
            step = step_of(function, stage, region)
            for bypassed in step.bypassed:
                self._bypassed.setdefault(bypassed, _unbounded(bypassed))
            start, contributions = self._through_stage(step, stage, adjoint, history)
            if function in self._refusals:
                return
            region = merged([region, *(step.reach(call.args) for call in step.own_reads())])

    def _through_stage(
        self, step: Step, stage: int, adjoint: Function, history: History
    ) -> tuple[tuple[Node, ...], list[Contribution]]:
        """Sends the adjoint on to the stage's sources, and gives the terms of the previous stage's."""
        function, site = step.function, step.writes[0].site
        seeds: Seeds = [
            {i: Variable("seed", value.type) for i, value in enumerate(write.values) if value.type.is_float}
            for write in step.writes
        ]
        gradient = pull_back(
            [
                (w.values[i], seed)
                for w, row in zip(step.writes, seeds, strict=True)
                for i, seed in row.items()
            ]
        )
        for node in gradient.obstacles:
            self._refuse(_sources_in(node.args), _obstacle(node, step, stage))

        direct = Rewriter(replacements={seed: adjoint.call(site, i) for i, seed in seeds[0].items()})
        if not stage or _only_adds(step, seeds, gradient):
            self._send(step, gradient, direct)
            return values_at(adjoint, function.args), []
        if step.has_independent_points():
            earlier = redirect(function, history.before(stage))
            own = self._send(step, gradient, lambda node: earlier(direct(node)))
            written = Contribution(tuple(map(earlier, site)), {}, step.loops, step.predicate)
            is_total = len(step.pure) == len(site) and step.predicate.equals(1)
            return zeros(element_types(function)) if is_total else cleared(adjoint, written), own
        replay = Replay(step, seeds, gradient, history.before(stage), adjoint)
        self._send(step, gradient, replay.recall)
        return replay.adjoint_before(), []

    def _send(self, step: Step, gradient: Gradient, resolve: Callable[[Node], Node]) -> list[Contribution]:
        """Files a contribution for each site that is read. Gives those to the step's own Func."""
        by_site: defaultdict[tuple[Source, Site], dict[int, Node]] = defaultdict(dict)
        for read, value in gradient.reads.items():
            by_site[_source(read), read.args][read.value[1] if read.op == op.CALL else 0] = resolve(value)
        own: list[Contribution] = []
        for (source, site), values in by_site.items():
            contribution = Contribution(tuple(map(resolve, site)), values, step.loops, step.predicate)
            (own if source is step.function else self._contributions[source]).append(contribution)
            if isinstance(source, Function) and source is not step.function:
                self._regions[source].append(step.reach(site))
        return own


def _unbounded(function: Function) -> HalideError:
    return HalideError(
        f"Func {function.name} is read at a coordinate that has no bounds.",
        "wrap the coordinate in hl.clamp(coordinate, least, most).",
        function.location,
    )
