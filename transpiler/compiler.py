"""The passes, in order."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from . import errors
from .emit.module import Module
from .ir import node, op
from .ir.node import Variable
from .ir.stmt import Return, rewrite
from .ir.types import INDEX
from .lower import entry
from .lower.arguments import Arguments
from .lower.branches import branch_on_updates
from .lower.floats import halves_as_bits
from .lower.generate import Generator
from .lower.inline import Inliner
from .lower.loop_nest_text import loop_nest_text
from .lower.memory import MOST_THREADS, SCRATCH, MemoryPlan
from .lower.naming import name_values
from .lower.nest import Nest
from .lower.partition import partition_scalar_loops
from .lower.points import flattener
from .lower.pressure import order_accumulators
from .lower.registers import accumulate_in_lanes, carry_in_registers, keep_in_registers
from .lower.threads import Outliner, merge_parallel_loops
from .lower.tracing import Tracer
from .lower.unroll import unroll
from .program.fingerprint import Fingerprint
from .program.parameter import Parameter
from .program.pipeline import Program
from .simd.rows import Vectorizer
from .simd.streams import Streams
from .simd.targets import instruction_set
from .target import Target, TargetFeature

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


def _inline(program: Program, inputs: Sequence[Parameter], target: Target) -> tuple[Arguments, Inliner]:
    arguments = Arguments(inputs, Fingerprint([program]).parameters, program.outputs)
    return arguments, Inliner(program.outputs, arguments, target)


def loop_nest(program: Program, target: Target) -> str:
    def work() -> str:
        _, inliner = _inline(program, Fingerprint([program]).parameters, target)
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
    arguments, inliner = _inline(program, inputs, target)
    producers = list(inliner.producers.values())
    lane_dimensions = entry.lane_dimensions(producers)
    entry.fix_strides(arguments, lane_dimensions, strides)

    tracer = Tracer(target)
    prints = any(e.op == op.PRINT for p in producers for stage in p.bodies() for e in stage.effects)
    traces = any(map(tracer.traces_any, producers)) or any(map(tracer.traces_any, arguments.buffers.values()))
    nest = Nest(inliner, observed=prints or traces)
    required = entry.required_regions(nest, arguments)
    isa = instruction_set(target)
    generator = Generator(nest, tracer, isa is not None)
    body = tracer.around_pipeline(program.outputs[0].name, required, generator.body())
    requirements = entry.check_requirements(program, inliner)
    queries = not target.has_feature(TargetFeature.NoBoundsQuery)
    checks = rewrite(
        entry.entry_statements(nest, arguments, required, queries) + requirements,
        flattener(generator.root_layouts),
    )
    as_bits = halves_as_bits()
    checks, body = rewrite(checks, as_bits), rewrite(body, as_bits)

    body = accumulate_in_lanes(keep_in_registers(unroll(merge_parallel_loops(body))))
    streams = Streams([buffer.layout for buffer in arguments.described])
    vectorizer = Vectorizer(isa, streams) if isa else None
    body = order_accumulators(keep_in_registers(vectorizer.body(body))) if vectorizer else body
    body = branch_on_updates(carry_in_registers(partition_scalar_loops(body)))

    threads, scratch = Variable("threads", INDEX, (1, MOST_THREADS)), Variable("scratch", SCRATCH)
    memory = MemoryPlan(threads, entry.typical_values(arguments, checks))
    body, scratch_bytes = memory.place(body, scratch)
    outliner = Outliner(threads, [entry.CALL_STATE] if strides else [])
    body = outliner.body(body)
    subroutines = [*(vectorizer.functions.subroutines if vectorizer else ()), *outliner.tasks]
    for subroutine in subroutines:
        subroutine.body = name_values(subroutine.body)
    setup = entry.reserve(threads, scratch, memory.definitions, scratch_bytes)
    body = name_values([*checks, *setup, streams.definition(), *body, Return(entry.SUCCESS)])
    return Module(
        name, target, isa, arguments, body, subroutines, scratch_bytes, lane_dimensions, strides is not None
    )
