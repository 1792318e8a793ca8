"""Schedules a pipeline from the cost model."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .. import compiler
from ..deep_stack import with_deep_stack
from ..emit.module import Module
from ..errors import HalideError
from ..ir import index
from ..lang.pipeline import Pipeline
from ..lower.memory import estimate
from ..program.pipeline import Program
from ..target import Target, TargetFeature
from .files import ScheduleFile, outline
from .gpu_planner import GpuPlanner
from .gpu_script import GpuScript
from .machine import Machine
from .plan import Choice, Choices, Offer
from .planner import Planner
from .running import run_script, scheduled_copy
from .script import Script
from .survey import Survey

# Each further attempt to meet a budget has narrower tiles, or a higher price on memory.
_ATTEMPTS = ((0, 1), (0, 30), (512, 30), (128, 30), (32, 30), (32, 1e4), (0, 1e9), (16, 1e9))


@dataclass(frozen=True)
class Options:
    target: Target
    threads: int
    scratch_budget: int | None = None
    sizes: Sequence[int] | None = None
    reassociate: bool = False


@dataclass
class Proposal:
    source: str
    offered: dict[str, Offer]


def adopt(program: Program, schedule: ScheduleFile) -> None:
    run_script(schedule.source, program)
    program.outputs[0].schedule_file = schedule.text()


def auto_schedule(program: Program, options: Options) -> str:
    source = Scheduler(program, options).propose({}).source
    adopt(program, ScheduleFile(str(options.target), outline(program), source))
    return source


class Scheduler:
    def __init__(self, program: Program, options: Options) -> None:
        self._program, self.options = program, options
        has_budget = options.scratch_budget is not None
        self.survey = with_deep_stack(lambda: Survey(program, options.target, options.sizes, has_budget))

    def _attempts(self, overrides: Mapping[str, Choice]) -> Iterator[Proposal]:
        options = self.options
        reassociate = options.reassociate and not options.target.has_feature(TargetFeature.StrictFloat)
        if options.target.has_gpu_feature():
            yield self._for_gpu(overrides, reassociate)
            return
        for tile, thrift in _ATTEMPTS:
            machine = dataclasses.replace(Machine.of(options.target, options.threads), thrift=thrift)
            choices = Choices(overrides)

            def work(machine: Machine = machine, choices: Choices = choices, tile: int = tile) -> str:
                return Script(
                    self.survey, Planner(self.survey, machine, choices, reassociate, tile).funcs
                ).text

            yield Proposal(with_deep_stack(work), choices.offered)

    def _for_gpu(self, overrides: Mapping[str, Choice], reassociate: bool) -> Proposal:
        """Shared memory is used only if lowering, too, finds each block to have one size."""

        def work(shares: bool) -> Proposal:
            choices = Choices(overrides)
            planner = GpuPlanner(self.survey, choices, reassociate, shares)
            source = GpuScript(self.survey, planner).text
            if planner.shapes.shares and not all(k.is_modest for k in self._lowered(source).gpu_kernels):
                return work(shares=False)
            return Proposal(source, choices.offered)

        return with_deep_stack(lambda: work(shares=True))

    def _lowered(self, source: str) -> Module:
        program = scheduled_copy(self._program, source)
        return compiler.lower(program, Pipeline.of(program)._inputs(), "pipeline", self.options.target)

    def _scratch(self, source: str) -> float:
        """The bytes for the estimated sizes, or if they were only assumed for any size."""
        options = self.options

        def work() -> float:
            module = self._lowered(source)
            size = module.spelled_out(module.scratch_bytes)
            known = (
                dict(self.survey.estimates.values_for(module.arguments))
                if not self.survey.estimates.is_assumed
                else {}
            )
            known |= {
                v: index.number(options.threads) for v in size.free if v.name == "threads" and not v.owner
            }
            most = estimate(size, known, pessimistic=True)
            return most + module.platform.alignment * module.uses_scratch

        return with_deep_stack(work)

    def keeps_budget(self, source: str) -> bool:
        return self.options.scratch_budget is None or self._scratch(source) <= self.options.scratch_budget

    def propose(self, overrides: Mapping[str, Choice]) -> Proposal:
        budget, tried = self.options.scratch_budget, dict[str, float]()
        for proposal in self._attempts(overrides):
            if budget is None:
                return proposal
            if proposal.source not in tried:
                tried[proposal.source] = self._scratch(proposal.source)
            if tried[proposal.source] <= budget:
                return proposal
        least = min(tried.values())
        if self.survey.estimates.is_assumed and least >= 1 << 28:
            raise HalideError(
                f"No schedule was found that keeps to {budget:,} bytes of scratch memory at every size.",
                "give sizes or estimates, for which the budget is then kept.",
            )
        raise HalideError(
            f"No schedule was found within {budget:,} bytes of scratch memory: the least needs {least:,}.",
            "raise the budget, or use fewer threads.",
        )
