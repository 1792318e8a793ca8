"""The passes, in order."""

import warnings
from collections.abc import Sequence

from . import errors
from .analysis.alignment import Alignments
from .deep_stack import with_deep_stack
from .emit.module import Kernel, Module, Routine
from .gpu.dialects import DIALECTS
from .gpu.kernels import GpuKernel, Kernels
from .gpu.transfers import Transfers
from .ir import index, op
from .ir.node import Node, Variable
from .ir.stmt import Body, Return, rewrite
from .ir.types import INDEX
from .lower import entry, logging
from .lower.arguments import Arguments
from .lower.branches import branch_on_updates
from .lower.captions import with_resumptions
from .lower.columns import step_down_columns
from .lower.embedding import Embedding, own_memory
from .lower.floats import halves_as_bits
from .lower.generate import Generator
from .lower.inline import Inliner
from .lower.loop_nest_text import loop_nest_text
from .lower.memory import MOST_THREADS, SCRATCH, MemoryPlan
from .lower.naming import name_values
from .lower.nest import Nest
from .lower.offload import Extracted, Extractor, with_private_storage
from .lower.partition import partition_scalar_loops
from .lower.pipelining import with_loop_hints
from .lower.platform import USER_CONTEXT, Platform
from .lower.points import flattener
from .lower.pressure import order_accumulators
from .lower.profile import Profiler
from .lower.registers import accumulate_in_lanes, carry_in_registers, keep_in_registers
from .lower.runs import runs_as_lanes
from .lower.threads import Outliner, merge_parallel_loops, without_threads
from .lower.tidy import tidy
from .lower.tracing import Tracer
from .lower.unroll import unroll
from .program.devices import gpu_stages, idle_gpu_warning, settled_target
from .program.fingerprint import Fingerprint
from .program.parameter import BufferParameter, Parameter
from .program.pipeline import Program
from .simd.rows import Vectorizer
from .simd.streams import Streams
from .simd.targets import instruction_set
from .target import Target, TargetArch


def _inline(program: Program, inputs: Sequence[Parameter], platform: Platform) -> Inliner:
    arguments = Arguments(inputs, Fingerprint([program]).parameters, program.outputs, platform)
    return Inliner(program.outputs, arguments, platform.target)


class _Backend:
    """The passes that depend on the processor. `facts` are statements that have run before the body."""

    def __init__(
        self, platform: Platform, alignments: dict[Variable, int], facts: Body, streams: Streams
    ) -> None:
        self.platform, self.isa = platform, instruction_set(platform.target)
        self._alignments = Alignments(lambda pointer: alignments.get(pointer, platform.alignment), facts)
        self._vectorizer = Vectorizer(self.isa, streams, self._alignments) if self.isa else None
        self._threads = index.ONE if platform.is_bare else Variable("threads", INDEX, (1, MOST_THREADS))
        self._scratch, self._streams = Variable("scratch", SCRATCH), streams
        self.scratch_bytes = index.ZERO

    def with_team(self, body: Body) -> Body:
        return without_threads(body) if self.platform.is_bare else merge_parallel_loops(body)

    def loops(self, body: Body, typical: dict[Variable, Node]) -> Body:
        body = runs_as_lanes(body) if self._vectorizer else body
        body = accumulate_in_lanes(keep_in_registers(unroll(body)))
        if vectorizer := self._vectorizer:
            body = order_accumulators(keep_in_registers(vectorizer.body(body)))
            body = vectorizer.isa.finish(body, self._alignments)
        body = branch_on_updates(carry_in_registers(partition_scalar_loops(body)))
        arch = self.platform.target.arch
        body = with_loop_hints(body) if arch is TargetArch.Hexagon else body
        body = step_down_columns(body) if arch is TargetArch.X86 else body
        self.memory = MemoryPlan(self._threads, typical, self.platform)
        body, self.scratch_bytes = self.memory.place(body, self._scratch)
        return body if self.platform.is_jit else with_resumptions(body)

    def routine(self, name: str, parameters: list[Variable], checks: Body, body: Body) -> Routine:
        platform, vectorizer = self.platform, self._vectorizer
        extra = [entry.CALL_STATE] * platform.is_jit + [USER_CONTEXT] * platform.has_user_context
        outliner = Outliner(self._threads, extra, bool(self.isa and self.isa.needs_restrict))
        body = outliner.body(body)
        subroutines = [*(vectorizer.functions.subroutines if vectorizer else ()), *outliner.tasks]
        for subroutine in subroutines:
            subroutine.body = name_values(tidy(subroutine.body))
        setup = entry.reserve(
            self._threads, self._scratch, self.memory.definitions, self.scratch_bytes, platform
        )
        if platform.is_embedded and self.scratch_bytes is not index.ZERO:
            taken, given_back = own_memory(self._scratch, self.scratch_bytes, platform)
            setup = [*entry.team(self._threads), *self.memory.definitions, *taken]
            body, self.scratch_bytes = body + given_back, index.ZERO
        setup = entry.with_wanted_checks(setup, platform)
        checks = entry.without_size_question(checks) if self.scratch_bytes is index.ZERO else checks
        body = name_values(tidy([*checks, *setup, self._streams.definition(), *body, Return(entry.SUCCESS)]))
        reports = vectorizer.reports if vectorizer else []
        return Routine(name, platform, self.isa, parameters, body, subroutines, self.scratch_bytes, reports)


def _kernel(
    part: Extracted,
    host: Platform,
    declared: dict[Variable, int],
    checks: Body,
    typical: dict[Variable, Node],
) -> Kernel:
    """FastRPC may copy the host's arrays to anywhere, so only an alignment that the user declared is used."""
    alignments = {array: declared.get(array, 1) for array in part.arrays}
    backend = _Backend(Platform(host.dsp, is_kernel=True), alignments, checks, Streams([]))
    body = backend.loops(backend.with_team(part.body), typical)
    routine = backend.routine(part.name, [*part.arrays, *part.scalars], [], body)
    return Kernel(**vars(routine), extracted=part, alignments=alignments)


def nest_of(program: Program, target: Target, observed: bool = False) -> Nest:
    return Nest(_inline(program, Fingerprint([program]).parameters, Platform(target)), observed)


def loop_nest(program: Program, target: Target) -> str:
    return with_deep_stack(lambda: loop_nest_text(nest_of(program, target, observed=True)))


def followed_dimensions(
    program: Program, inputs: Sequence[Parameter], target: Target
) -> list[list[tuple[BufferParameter, int]]]:
    """For each dimension of the first output, those of the inputs whose region depends on it alone."""
    inliner = _inline(program, inputs, Platform(target))
    nest, arguments = Nest(inliner, observed=False), inliner.arguments
    required = entry.required_regions(nest, arguments)
    spell, dims = entry.spelled_out(nest.regions.definitions), arguments.outputs[program.outputs[0]][0].actual
    found: list[list[tuple[BufferParameter, int]]] = [[] for _ in dims]
    for buffer in arguments.described:
        for d, (_, hi) in enumerate(required.get(buffer, ())):
            moving = [own for own, dim in zip(found, dims, strict=True) if not spell(hi).free.isdisjoint(dim)]
            if len(moving) == 1:
                moving[0].append((buffer.parameter, d))
    return found


def lower(
    program: Program,
    inputs: Sequence[Parameter],
    name: str,
    target: Target,
    strides: entry.KnownStrides | None = None,
    embedding: Embedding | None = None,
) -> Module:
    """`strides` is given for the JIT, whose code is specialised to the layout of its buffers."""
    functions = Fingerprint([program]).functions
    target = settled_target(functions, target)
    if target.has_gpu_feature() and not any(gpu_stages(functions)):
        warnings.warn(f"{errors.user_location()}: {idle_gpu_warning(target)}", stacklevel=1)
    platform = Platform(target, is_jit=strides is not None, is_embedded=embedding is not None)
    if target.arch is TargetArch.Hexagon and target.bits != 32:
        raise errors.HalideError(f"The target {target} does not exist.", "Hexagon has 32 bits.")
    inliner = _inline(program, inputs, platform)
    arguments, producers = inliner.arguments, list(inliner.producers.values())
    lane_dimensions = entry.lane_dimensions(producers)
    if embedding:
        embedding.bind(arguments)
    else:
        entry.fix_strides(arguments, lane_dimensions, strides)
    title = program.outputs[0].name if platform.is_jit else name

    tracer = Tracer(target)
    prints = any(e.op == op.PRINT for p in producers for stage in p.bodies() for e in stage.effects)
    traces = any(map(tracer.traces_any, producers)) or any(map(tracer.traces_any, arguments.buffers.values()))
    nest = Nest(inliner, observed=prints or traces)
    required = entry.required_regions(nest, arguments)
    profiler = Profiler(nest.realizations, arguments.user_context) if platform.profiles else None
    generator = Generator(nest, tracer, platform.has_dsp or instruction_set(target) is not None, profiler)
    body = tracer.around_pipeline(program.outputs[0].name, required, generator.body())
    requirements = entry.check_requirements(program, inliner)
    log = logging.log_arguments(title, arguments) if platform.logs else []
    parameters = arguments.parameters
    if embedding:
        parameters = [*embedding.pointers, *(scalar.variable for scalar in arguments.scalars)]
        checks, body = (
            embedding.statements(nest, arguments),
            body + rewrite(embedding.last, arguments.substitute),
        )
    else:
        checks = entry.entry_statements(nest, arguments, required, log) + requirements
    checks = rewrite(checks, flattener(generator.root_layouts))
    as_bits = halves_as_bits()
    checks, body = (entry.with_wanted_checks(rewrite(part, as_bits), platform) for part in (checks, body))

    declared = {buffer.layout.pointer: buffer.parameter.host_alignment for buffer in arguments.described}
    typical, extractor = entry.typical_values(arguments, checks), Extractor(name)
    body = extractor.body(with_private_storage(body)) if platform.has_dsp else body
    kernels = [_kernel(part, platform, declared, checks, typical) for part in extractor.found]
    gpu_kernels: list[GpuKernel] = []
    if platform.gpu:
        on_gpu = Kernels(DIALECTS[platform.gpu], platform, {*declared}, typical)
        body, gpu_kernels = on_gpu.body(body), on_gpu.found
        transfers = Transfers(body, arguments.buffers.values(), platform)
        checks, body = transfers.in_checks(checks), transfers.whole(body, entry.overwritten(nest.producers))

    backend = _Backend(platform, declared, checks, Streams([buffer.layout for buffer in arguments.described]))
    body = backend.with_team(body)
    body = backend.loops(profiler.timed(body) if profiler else body, typical)
    sizes, scratch_bytes = backend.memory.sizes, backend.scratch_bytes
    body += profiler.report(title, sizes, scratch_bytes) if profiler else []
    if platform.logs:
        body = [*logging.log_allocations(sizes, scratch_bytes), *body, *logging.log_exit(title)]
    definitions = [*nest.regions.definitions, *backend.memory.definitions]
    return Module(
        **vars(backend.routine(name, parameters, checks, body)),
        arguments=arguments,
        reads={buffer: required[buffer] for buffer in arguments.described if buffer in required},
        spelled_out=lambda node: entry.spelled_out(definitions)(node),
        lane_dimensions=lane_dimensions,
        kernels=kernels,
        gpu_kernels=gpu_kernels,
    )
