"""The passes, in order."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from . import errors
from .analysis.alignment import Alignments
from .emit.module import Module
from .ir import index, node, op
from .ir.node import Variable
from .ir.stmt import Body, Return, rewrite
from .ir.types import INDEX
from .lower import entry, logging
from .lower.arguments import Arguments
from .lower.branches import branch_on_updates
from .lower.captions import with_resumptions
from .lower.floats import halves_as_bits
from .lower.generate import Generator
from .lower.inline import Inliner
from .lower.loop_nest_text import loop_nest_text
from .lower.memory import MOST_THREADS, SCRATCH, MemoryPlan
from .lower.naming import name_values
from .lower.nest import Nest
from .lower.partition import partition_scalar_loops
from .lower.platform import USER_CONTEXT, Platform
from .lower.points import flattener
from .lower.pressure import order_accumulators
from .lower.profile import Profiler
from .lower.registers import accumulate_in_lanes, carry_in_registers, keep_in_registers
from .lower.threads import Outliner, merge_parallel_loops, without_threads
from .lower.tidy import tidy
from .lower.tracing import Tracer
from .lower.unroll import unroll
from .program.fingerprint import Fingerprint
from .program.parameter import Parameter
from .program.pipeline import Program
from .simd.rows import Vectorizer
from .simd.streams import Streams
from .simd.targets import instruction_set
from .target import Target

_T = TypeVar("_T")
_STACK_BYTES = 512 << 20
_RECURSION_LIMIT = 400_000
_compiling = threading.Lock()


def with_deep_stack(work: Callable[[], _T]) -> _T:
    """Runs the passes, which recurse as deep as expressions nest, on a thread with room for that."""
    outcome: list[_T] = []
    failures: list[BaseException] = []
    caller = errors.user_location()

    def run() -> None:
        errors.acting_for.location = caller
        with _compiling:
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(_RECURSION_LIMIT)
            # Nearly all that the passes make lives to their end, so collecting meanwhile only costs time.
            collects = gc.isenabled()
            gc.disable()
            try:
                node.sweep()
                outcome.append(work())
            except BaseException as error:
                failures.append(error)
            finally:
                sys.setrecursionlimit(limit)
                if collects:
                    gc.enable()

    thread = threading.Thread(target=run, daemon=True)
    usual = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    if failures:
        raise failures[0]
    return outcome[0]


def _inline(program: Program, inputs: Sequence[Parameter], platform: Platform) -> Inliner:
    arguments = Arguments(inputs, Fingerprint([program]).parameters, program.outputs, platform)
    return Inliner(program.outputs, arguments, platform.target)


def _alignments(arguments: Arguments, checks: Body, platform: Platform) -> Alignments:
    declared = {buffer.layout.pointer: buffer.parameter.host_alignment for buffer in arguments.described}
    return Alignments(lambda pointer: declared.get(pointer, platform.alignment), checks)


def loop_nest(program: Program, target: Target) -> str:
    def work() -> str:
        inliner = _inline(program, Fingerprint([program]).parameters, Platform(target))
        return loop_nest_text(Nest(inliner, observed=True))

    return with_deep_stack(work)


def lower(
    program: Program,
    inputs: Sequence[Parameter],
    name: str,
    target: Target,
    strides: entry.KnownStrides | None = None,
) -> Module:
    """`strides` is given for the JIT, whose code is specialised to the layout of its buffers."""
    platform = Platform(target, is_jit=strides is not None)
    inliner = _inline(program, inputs, platform)
    arguments, producers = inliner.arguments, list(inliner.producers.values())
    lane_dimensions = entry.lane_dimensions(producers)
    entry.fix_strides(arguments, lane_dimensions, strides)
    title = program.outputs[0].name if platform.is_jit else name

    tracer = Tracer(target)
    prints = any(e.op == op.PRINT for p in producers for stage in p.bodies() for e in stage.effects)
    traces = any(map(tracer.traces_any, producers)) or any(map(tracer.traces_any, arguments.buffers.values()))
    nest = Nest(inliner, observed=prints or traces)
    required = entry.required_regions(nest, arguments)
    isa = instruction_set(target)
    profiler = Profiler(nest.realizations, arguments.user_context) if platform.profiles else None
    generator = Generator(nest, tracer, isa is not None, profiler)
    body = tracer.around_pipeline(program.outputs[0].name, required, generator.body())
    requirements = entry.check_requirements(program, inliner)
    log = logging.log_arguments(title, arguments) if platform.logs else []
    checks = entry.entry_statements(nest, arguments, required, log) + requirements
    checks = rewrite(checks, flattener(generator.root_layouts))
    as_bits = halves_as_bits()
    checks, body = (entry.with_wanted_checks(rewrite(part, as_bits), platform) for part in (checks, body))

    body = without_threads(body) if platform.is_bare else merge_parallel_loops(body)
    body = profiler.timed(body) if profiler else body
    body = accumulate_in_lanes(keep_in_registers(unroll(body)))
    streams = Streams([buffer.layout for buffer in arguments.described])
    vectorizer = Vectorizer(isa, streams) if isa else None
    body = order_accumulators(keep_in_registers(vectorizer.body(body))) if vectorizer else body
    body = isa.finish(body, _alignments(arguments, checks, platform)) if isa else body
    body = branch_on_updates(carry_in_registers(partition_scalar_loops(body)))

    threads = index.ONE if platform.is_bare else Variable("threads", INDEX, (1, MOST_THREADS))
    scratch = Variable("scratch", SCRATCH)
    memory = MemoryPlan(threads, entry.typical_values(arguments, checks), platform)
    body, scratch_bytes = memory.place(body, scratch)
    body = body if platform.is_jit else with_resumptions(body)
    body += profiler.report(title, memory.sizes, scratch_bytes) if profiler else []
    if platform.logs:
        body = [*logging.log_allocations(memory.sizes, scratch_bytes), *body, *logging.log_exit(title)]
    outliner = Outliner(
        threads,
        [entry.CALL_STATE] * platform.is_jit + [USER_CONTEXT] * platform.has_user_context,
        bool(isa and isa.needs_restrict),
    )
    body = outliner.body(body)
    subroutines = [*(vectorizer.functions.subroutines if vectorizer else ()), *outliner.tasks]
    for subroutine in subroutines:
        subroutine.body = name_values(tidy(subroutine.body))
    setup = entry.reserve(threads, scratch, memory.definitions, scratch_bytes, platform)
    setup = entry.with_wanted_checks(setup, platform)
    checks = entry.without_size_question(checks) if scratch_bytes is index.ZERO else checks
    body = name_values(tidy([*checks, *setup, streams.definition(), *body, Return(entry.SUCCESS)]))
    reads = {buffer: required[buffer] for buffer in arguments.described if buffer in required}
    definitions = [*nest.regions.definitions, *memory.definitions]
    return Module(
        name,
        isa,
        arguments,
        body,
        subroutines,
        scratch_bytes,
        reads,
        lambda node: entry.spelled_out(definitions)(node),
        lane_dimensions,
        vectorizer.reports if vectorizer else [],
    )
