"""What the compiler makes of each stage."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .. import compiler
from ..analysis.intervals import Intervals, hull
from ..autoschedule.estimates import Estimates
from ..deep_stack import with_deep_stack
from ..ir.node import Node
from ..ir.stmt import GpuLevel, LoopKind
from ..lower.graph import Producer
from ..lower.nest import Nest
from ..lower.scopes import Instance, Realization, Scope
from ..program.fingerprint import Fingerprint
from ..program.function import Function
from ..program.pipeline import Program
from ..target import Target, get_host_target
from .counting import Counts
from .markup import Html, Number, box_text, element, html_table, sizes_text, view


@dataclass
class StageReport:
    """`region` has the first and last coordinate of each dimension. `computed` counts repeats too.

    `recomputed` is the share of those that are repeats. `lanes` is 0 where no loop is vectorised.
    """

    name: str
    region: list[tuple[int, int]]
    place: str
    storage: str
    bytes: int
    computed: int
    recomputed: float
    within: str = ""  # the stage whose innermost loop computes it, if there is one
    gpu: str = ""  # its loops over blocks and threads, if it runs on a GPU
    lanes: int = 0
    isa: str = ""
    instructions: Counter[str] = field(default_factory=Counter)
    scalar: list[str] = field(default_factory=list)

    @property
    def vectors(self) -> str:
        return self.gpu or (
            f"{self.lanes} lanes of {self.isa}" if self.lanes else "scalar" * bool(self.scalar)
        )

    def details(self) -> list[str]:
        listed = ", ".join(
            f"{count}\N{MULTIPLICATION SIGN}{name}" for name, count in self.instructions.most_common()
        )
        return [*[listed] * bool(listed), *(f"Scalar: {reason}." for reason in self.scalar)]


def _loop_name(scope: Scope) -> str:
    loop = next((s.loop for s in scope.outward() if s.loop), None)
    return (
        f"{scope.owner.realization.producer.name}.{loop.source.variable!r}"
        if scope.owner and loop
        else "call"
    )


def _host(realization: Realization) -> str:
    owner = realization.scope.owner
    if owner is None or owner.body is None or realization.scope is not owner.innermost:
        return ""
    return _host(owner.realization) or owner.realization.producer.function.stage_name(owner.body.stage)


def _gpu(instances: list[Instance]) -> str:
    if not instances or not instances[0].innermost.is_on_gpu:
        return ""
    loops = [loop.source for loop in instances[0].plan.loops[::-1]]
    kinds = (("blocks", "gpu_block"), ("threads", "gpu_thread"), ("vectors", "vectorized"))
    named = ((word, [loop.variable.name for loop in loops if loop.kind_name == kind]) for word, kind in kinds)
    return "On the GPU" + "".join(f", {word} over {' and '.join(names)}" for word, names in named if names)


def _share_repeated(computed: float, needed: int) -> float:
    return max(1 - needed / computed, 0) if round(computed) else 0


class _Surveyor:
    def __init__(self, nest: Nest, counts: Counts) -> None:
        self._nest, self._counts = nest, counts
        self._realizations: defaultdict[Producer, list[Realization]] = defaultdict(list)
        for realization in nest.realizations:
            self._realizations[realization.producer].append(realization)

    def _numbers(self, region: Sequence[tuple[Node, Node]]) -> list[tuple[int, int]]:
        return [(int(self._counts.value(lo)), int(self._counts.value(hi))) for lo, hi in region]

    def _storage(self, realization: Realization) -> tuple[str, int]:
        producer, layouts = realization.producer, realization.layouts
        if producer.buffers:
            return "the output", 0
        size = sum(self._counts.elements.get(layout.pointer, 0) * layout.element.bytes for layout in layouts)
        text = f"{size:,} bytes of {', '.join(str(layout.stored) for layout in layouts)}"
        for d, ring in realization.folds.items():
            text += f", a ring of {self._counts.value(ring)} along {producer.function.args[d].name}"
        is_private = any(
            s.loop and s.loop.source.kind is LoopKind.PARALLEL for s in realization.store.outward()
        )
        levels = {scope.gpu_level for scope in realization.store.outward()}
        is_shared = GpuLevel.BLOCK in levels and GpuLevel.THREAD not in levels
        return text + (", for each block" if is_shared else ", for each thread" * is_private), size

    def stored(self, producer: Producer) -> Iterator[StageReport]:
        regions, counts, own = self._nest.regions, self._counts, self._realizations[producer]
        whole = regions.region(producer, regions.root)
        boxes = regions.stage_boxes(producer, whole)[0]
        first = next((r for r in own if r in counts.first), own[0])
        place = "whole"
        if first.scope is not regions.root:
            place = f"{sizes_text(counts.first.get(first, ()))} for each {_loop_name(first.scope)}"
            place += ", less what it holds" * (first.store is not first.scope)
        for number in range(len(producer.stages) or 1):
            instances = [i for r in own for i in r.instances if i.body and i.body.stage == number]
            body = max(instances, key=counts.points.__getitem__).body if instances else None
            needed = math.prod(counts.extents([*boxes[body].values()] if body else whole))
            computed = sum(counts.points[i] for i in instances) if body else needed
            storage, size = self._storage(first) if number == 0 else ("in place", 0)
            name, share = producer.function.stage_name(number), _share_repeated(computed, needed)
            yield StageReport(
                name,
                self._numbers(whole),
                place,
                storage,
                size,
                round(computed),
                share,
                _host(first),
                _gpu(instances),
            )

    def inlined(self) -> dict[Function, StageReport]:
        """An inline Func is evaluated once for each distinct site in each point of a stage that has it."""
        regions, counts = self._nest.regions, self._counts
        runs: defaultdict[Node, list[Instance]] = defaultdict(list)
        for instance in (instance for instance, count in counts.points.items() if count):
            for variable in instance.body.variables.values() if instance.body else ():
                runs[variable].append(instance)
        reports = {}
        for function, sites in regions.inliner.inlined_sites().items():
            computed, reached, hosts = 0.0, [], dict[str, None]()
            for site in sites:
                instances = next((runs[v] for x in site for v in x.free if v in runs), [])
                if instances and (body := instances[0].body):
                    host = instances[0].realization.producer
                    box = regions.stage_boxes(host, regions.region(host, regions.root))[0][body]
                    reached.append([*map(Intervals(box), site)])
                    computed += sum(counts.points[instance] for instance in instances)
                    hosts[host.name] = None
            region = self._numbers([hull([*ends]) for ends in zip(*reached, strict=True)])
            share = _share_repeated(computed, math.prod(hi - lo + 1 for lo, hi in region))
            place = f"inline in {', '.join(hosts)}" if hosts else "inline"
            reports[function] = StageReport(function.name, region, place, "none", 0, round(computed), share)
        return reports


class Explanation:
    """`stages` has a report on each, producers first, and `loops` on each that was to be vectorised."""

    def __init__(self, program: Program, target: Target, sizes: Sequence[int] | None) -> None:
        self._target, self.stages = target, list[StageReport]()
        with_deep_stack(lambda: self._survey(program, sizes))

    def _survey(self, program: Program, sizes: Sequence[int] | None) -> None:
        module = compiler.lower(program, Fingerprint([program]).parameters, "pipeline", self._target)
        vectors = [(r.isa.name, loop) for r in (module, *module.kernels) if r.isa for loop in r.vector_loops]
        self.loops = [loop for _, loop in vectors]
        nest = compiler.nest_of(program, self._target)
        inliner = nest.regions.inliner
        estimates = Estimates(inliner.arguments, sizes)
        self.sizes = [extent for _, extent in estimates.spans[program.outputs[0].outputs[0]]]
        surveyor = _Surveyor(nest, Counts(nest, estimates))
        inlined, live = surveyor.inlined(), {producer.function: producer for producer in nest.producers}
        for function in inliner.functions:
            self.stages += [inlined[function]] if function in inlined else []
            for report in surveyor.stored(live[function]) if function in live else ():
                own = [
                    (isa, loop)
                    for isa, loop in vectors
                    if report.name in (loop.stage, *loop.stage.split(", with "))
                ]
                shared = [(isa, loop) for isa, loop in vectors if loop.stage == report.within and loop.lanes]
                if shared and not own:
                    report.isa, report.lanes = shared[0][0], shared[0][1].lanes
                elif own:
                    report.isa, widest = max(own, key=lambda pair: pair[1].lanes)
                    report.lanes, report.instructions = widest.lanes, widest.instructions
                    report.scalar = [*dict.fromkeys(reason for _, loop in own for reason in loop.scalar)]
                if not report.lanes and not report.scalar and not report.gpu:
                    report.scalar = [
                        f"all of it, since {self._why_scalar(function, bool(module.isa), bool(own))}"
                    ]
                self.stages.append(report)

    @staticmethod
    def _why_scalar(function: Function, has_vectors: bool, was_tried: bool) -> str:
        if function.extern:
            return "it is a C function"
        if not has_vectors:
            return "the target has no vector instructions"
        return "vectors would not pay" if was_tried else "it has no vectorised loop of its own"

    def _title(self) -> str:
        return (
            f"For {sizes_text(self.sizes)} on {'host' if self._target == get_host_target() else self._target}"
        )

    def __repr__(self) -> str:
        lines = [f"{self._title()}:"]
        for stage in self.stages:
            lines += [
                f"{stage.name}: {box_text(stage.region)}, {stage.place}",
                f"    Storage: {stage.storage}.",
                f"    Recomputed: {stage.recomputed:.0%} of {stage.computed:,} values.",
                *[f"    {stage.vectors}."] * bool(stage.lanes or stage.gpu),
                *(f"    {line}" for line in stage.details()),
            ]
        return "\n".join(lines)

    def _repr_html_(self) -> Html:
        def noted(text: str, *notes: str) -> Html:
            return element("div", text, *(element("div", element("small", note)) for note in notes))

        rows = [
            (
                s.name,
                noted(box_text(s.region), s.place),
                s.storage,
                Number(f"{s.recomputed:.0%}"),
                noted(s.vectors, *s.details()),
            )
            for s in self.stages
        ]
        heads = ("Stage", "Computed", "Storage", "Recomputed", "Vectors")
        return view(html_table(heads, rows), element("small", self._title()))
