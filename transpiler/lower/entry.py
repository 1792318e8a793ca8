"""What a pipeline does before its loops: reading, querying and checking its arguments."""

from collections.abc import Callable
from dataclasses import replace

from ..analysis.intervals import Interval
from ..analysis.prove import Prover
from ..ir import build, index, op
from ..ir.cfunction import WORLD, CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Body,
    Check,
    Comment,
    ErrorCode,
    Evaluate,
    Failure,
    If,
    Let,
    Return,
    check,
    rewrite,
    when,
)
from ..ir.traverse import Rewriter, find
from ..ir.types import BOOL, I32, INDEX, POINTER, opaque
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from ..target import TargetFeature
from .arguments import Arguments
from .buffers import BufferArgument, is_empty
from .effects import printable
from .graph import Producer, Source, StageBody
from .inline import Inliner
from .memory import MOST_BYTES, SCRATCH, estimate
from .nest import Nest
from .platform import Platform
from .scopes import Instance, Region

SUCCESS = build.const(I32, 0)
# The parameters that follow a pipeline's own.
MEMORY = Variable("memory", POINTER)
MEMORY_SIZE = Variable("memory_size", opaque("size_t"))
SIZE_WANTED = Variable("size_wanted", opaque("size_t *"))
CALL_STATE = Variable("call", opaque("tp_call *"))  # in the JIT alone
_THREADS = CFunction("tp_threads", INDEX, ())
_ALIGNED = CFunction("tp_aligned", SCRATCH, (POINTER, I32))
ASKS_FOR_SIZE = build.intrinsic("{}", BOOL, SIZE_WANTED)
_LARGEST_PROVED = 60
# What no_asserts leaves: the failures that no care with the arguments can rule out.
_ALWAYS_CHECKED = (
    ErrorCode.out_of_memory,
    ErrorCode.buffer_allocation_too_large,
    ErrorCode.debug_to_file_failed,
)
# The stride that a buffer is known to have in a dimension, if any.
KnownStrides = Callable[[BufferParameter, int], int | None]


def lane_dimensions(producers: list[Producer]) -> set[tuple[BufferParameter, int]]:
    """The dimensions of the arguments along which SIMD lanes lie, so that a constant stride there pays."""
    found: set[tuple[BufferParameter, int]] = set()
    inherited: dict[Source, set[int]] = {}
    for producer in producers[::-1]:
        for body in producer.bodies():
            lanes = body.lane_variables | {
                body.pure[d] for d in inherited.get(producer, ()) if d in body.pure
            }
            sites = [(source, call.args) for source, calls in body.reads.items() for call in calls]
            sites += [(producer, write.site) for write in body.writes]
            for source, site in sites:
                dims = {d for d, x in enumerate(site) if not lanes.isdisjoint(x.free)}
                for buffer in [source] if isinstance(source, BufferArgument) else source.buffers:
                    found.update((buffer.parameter, d) for d in dims)
                if (
                    isinstance(source, Producer)
                    and source.function.schedule.compute.level.is_inline
                    and not source.buffers
                ):
                    inherited.setdefault(source, set()).update(dims)
    return found


def fix_strides(
    arguments: Arguments, wanted: set[tuple[BufferParameter, int]], known: KnownStrides | None
) -> None:
    """Without `known`, dimension 0 is expected to be dense unless the program says otherwise."""
    for buffer in arguments.described:
        for d, dim in enumerate(buffer.parameter.dims):
            if buffer.has_stride_constraint(d):
                continue
            if known is None:
                stride = 1 if d == 0 and dim.stride not in dim.constraints else None
            else:
                stride = known(buffer.parameter, d) if d == 0 or (buffer.parameter, d) in wanted else None
            if stride is not None:
                buffer.constrain(d, "stride", index.number(stride), None)


def required_regions(nest: Nest, arguments: Arguments) -> dict[Source, Region]:
    """What is read of each input, and what is touched of each Func."""
    regions, found = nest.regions, dict[Source, Region]()
    for buffer in arguments.buffers.values():
        if users := regions.users[buffer]:
            required = regions.required(buffer, nest.root, users)
            found[buffer] = regions.named(f"{buffer.name}_read", required, buffer.parameter.location)
    for producer in nest.producers:
        found[producer] = regions.touched(producer, nest.root)
    return found


def _check_reads(
    buffer: BufferArgument, region: Region, users: list[Instance], condition: Node | None = None
) -> Body:
    names = list(dict.fromkeys(user.realization.producer.name for user in users))
    readers = ", ".join(names[:3]) + " and others" * (len(names) > 3)
    at = users[0].body.definition.location if users[0].body else None
    return buffer.check_covers(region, f"Func {readers}", at, condition)


def spelled_out(definitions: Body) -> Rewriter:
    """Replaces the names of coordinates by what they stand for."""
    result = Rewriter()
    for stmt in definitions:
        is_coordinate = isinstance(stmt, Let) and stmt.variable.type is INDEX
        if isinstance(stmt, Let) and is_coordinate and not find([stmt.value], op.INTRINSIC, op.CALL):
            result.done[stmt.variable] = result(stmt.value)
    return result


def _briefly(region: Region, spell: Rewriter) -> Region:
    """A short bound is written out, so that it needs no name if nothing else uses it."""
    return [
        (spell(lo), spell(hi)) if spell(lo).size + spell(hi).size <= 16 else (lo, hi) for lo, hi in region
    ]


def _has_elements(region: Region) -> list[Node]:
    return [index.sub(hi, lo) for lo, hi in region]


def is_clamped(buffer: BufferArgument, d: int, read: Interval) -> bool:
    """Whether what is read lies inside the buffer, as with a boundary condition, if that has any elements."""
    (least, most), prover = buffer.region[d], Prover(_has_elements(buffer.region))
    is_short = read[0].size + read[1].size < _LARGEST_PROVED
    return is_short and prover.at_most(least, read[0]) and prover.at_most(read[1], most)


def _covering(buffer: BufferArgument, region: Region, whole: Region, outputs: list[Producer]) -> Node:
    """That the buffer covers the region, which is `whole` under shorter names. An output has elements."""
    prover = Prover(_has_elements(outputs[0].buffers[0].region) if len(outputs) == 1 else ())
    tests, escapes = [], []
    for d, ((least, most), (lo, hi)) in enumerate(zip(buffer.region, region, strict=True)):
        if whole[d][0].size + whole[d][1].size >= _LARGEST_PROVED or not prover.at_most(*whole[d]):
            escapes.append(build.lt(hi, lo))
        elif is_clamped(buffer, d, whole[d]):
            tests.append(build.le(least, most))
            continue
        tests += [build.le(least, lo), build.le(hi, most)]
    return build.any_of((build.all_of(tests), *escapes))


def _check_output(nest: Nest, producer: Producer, touched: Region) -> Body:
    buffer, users = producer.buffers[0], nest.regions.users[producer]
    body: Body = []
    if touched != buffer.region:
        body += buffer.check_covers(
            touched, f"An update of {producer.name}", producer.function.stages[-1].location
        )
    if users:
        body += _check_reads(buffer, nest.regions.required(producer, nest.root, users), users)
    return body


def entry_statements(nest: Nest, arguments: Arguments, required: dict[Source, Region], log: Body) -> Body:
    regions, described = nest.regions, arguments.described
    outputs = [producer for producer in nest.producers if producer.buffers]
    spell = spelled_out(regions.definitions)
    checks = [stmt for producer in outputs for stmt in _check_output(nest, producer, required[producer])]
    for buffer in arguments.buffers.values():
        if (region := required.get(buffer)) is not None:
            whole = [(spell(lo), spell(hi)) for lo, hi in region]
            checks += _check_reads(
                buffer, region, regions.users[buffer], _covering(buffer, region, whole, outputs)
            )
    for position, buffer in enumerate(described):
        for other in described[:position] if buffer.is_output else ():
            checks += (
                buffer.check_apart_from(other)
                if other.is_output or other in required or regions.inliner.early_reads
                else []
            )

    if arguments.platform.may_meet_gpu_buffers:
        checks += [stmt for buffer in described for stmt in buffer.use_on_host()]

    query: Body = []
    if not arguments.platform.target.has_feature(TargetFeature.NoBoundsQuery):
        wanted = {buffer: required.get(p, []) for p in outputs for buffer in p.buffers}
        answers = [
            s
            for buffer in described
            for s in buffer.answer_query(wanted.get(buffer) or _briefly(required.get(buffer, []), spell))
        ]
        memories = ("host", "device") if arguments.platform.gpu else ("host",)
        is_query = build.any_of(build.all_of(map(buffer.lacks, memories)) for buffer in described)
        if not arguments.platform.is_jit:
            is_query = build.binary(op.AND, is_query, build.logical_not(ASKS_FOR_SIZE))
        query = [
            Comment("A buffer without memory asks for the region that it must cover."),
            *when(is_query, [*answers, Return(SUCCESS)]),
        ]
    constraints = [stmt for buffer in described for stmt in buffer.check_constraints()]
    early = regions.inliner.early_reads
    nothing: Node = build.all_of(
        is_empty([(lo, hi) for lo, hi, _ in buffer.actual]) for buffer in described if buffer.is_output
    )
    return [
        *(stmt for buffer in described for stmt in buffer.validate()),
        Comment("The buffers, and the region that is needed of each Func and input."),
        *(stmt for buffer in described for stmt in buffer.unpack()),
        *log,
        *arguments.check_scalars(),
        *(constraints + early if early else []),
        *regions.definitions,
        *query,
        Comment("Checks."),
        *when(nothing, [Return(SUCCESS)]),
        *([] if early else constraints),
        *regions.checks,
        *checks,
    ]


def overwritten(producers: list[Producer]) -> set[BufferArgument]:
    """The outputs whose old values do not matter, as they would where a definition is `undef`."""

    def fills(body: StageBody, element: int) -> bool:
        return body.stage == 0 and any(
            w.element == element and w.condition is build.TRUE for w in body.writes
        )

    return {
        buffer
        for producer in producers
        for element, buffer in enumerate(producer.buffers)
        if producer.stages and all(fills(body, element) for body in producer.stages[0].variants())
    }


def check_requirements(program: Program, inliner: Inliner) -> Body:
    body: Body = []
    for requirement in (*program.requirements, *(r for f in inliner.functions for r in f.requirements)):
        pieces = (f"A requirement of the pipeline failed: {requirement.pieces[0]}", *requirement.pieces[1:])
        failure = Failure(ErrorCode.requirement_failed, pieces, location=requirement.location)
        shown = tuple(printable(inliner.invariant(node)) for node in requirement.shown)
        body.append(Check(inliner.invariant(requirement.condition), failure, shown))
    return body


def typical_values(arguments: Arguments, body: Body) -> dict[Variable, Node]:
    """What the variables that the body defines would be for a photograph."""
    typical: dict[Variable, Node] = {}
    for buffer in arguments.described:
        for d, (lo, hi, _) in enumerate(buffer.actual):
            typical |= {lo: index.ZERO, hi: index.number(1023 if d < 2 else 3)}
    for stmt in body:
        if isinstance(stmt, Let) and stmt.variable.type is INDEX and stmt.variable not in typical:
            typical[stmt.variable] = index.number(estimate(stmt.value, typical))
    return typical


def team(threads: Node) -> Body:
    return [Let(threads, _THREADS())] if isinstance(threads, Variable) else []


def reserve(threads: Node, scratch: Variable, definitions: Body, size: Node, platform: Platform) -> Body:
    """Answers a question about the working memory, or else finds the aligned start of it."""
    body = team(threads)
    if size is index.ZERO:
        return [*body, Let(scratch, build.intrinsic("NULL", scratch.type))]
    total = index.shifted(size, platform.alignment)
    needed = Variable("scratch_needed", INDEX, (total.lo, total.hi))
    return [
        Comment("Working memory."),
        *body,
        *definitions,
        Let(needed, total),
        *check(
            build.le(needed, index.number(int(I32.hi) if platform.limits_sizes else MOST_BYTES - 1)),
            ErrorCode.buffer_allocation_too_large,
            "The pipeline needs more working memory than can be addressed.",
            fix="compute large Funcs inside their consumers' loops, or clamp where they are read.",
        ),
        If(
            ASKS_FOR_SIZE,
            [Evaluate(build.intrinsic("*{} = (size_t){}", POINTER, SIZE_WANTED, needed)), Return(SUCCESS)],
        ),
        *check(
            build.logical_not(build.intrinsic("!{} || {} < (uint64_t){}", BOOL, MEMORY, MEMORY_SIZE, needed)),
            ErrorCode.out_of_memory,
            *("The pipeline needs ", needed, " bytes of working memory, and could not have them."),
            fix="compute the large Funcs inside their consumers' loops, or realize a smaller region.",
        ),
        Let(scratch, _ALIGNED(MEMORY, build.const(I32, platform.alignment))),
    ]


def without_size_question(body: Body) -> Body:
    """For a pipeline that needs no working memory, and so has no parameters for it."""
    return rewrite(body, Rewriter(replacements={ASKS_FOR_SIZE: build.FALSE}, touching=ASKS_FOR_SIZE.free))


def with_wanted_checks(body: Body, platform: Platform) -> Body:
    """Drops the checks that no_asserts waives, and the values that no message will show."""
    calls = {s.variable for s in body if isinstance(s, Let) and WORLD in s.value.free}
    result: Body = []
    for stmt in body:
        if not isinstance(stmt, Check):
            result.append(stmt.changed(body=lambda inner: with_wanted_checks(inner, platform)))
        elif (
            platform.checks_arguments
            or stmt.failure.code in _ALWAYS_CHECKED
            or calls.intersection(stmt.status)
        ):
            result.append(stmt if platform.words_errors else replace(stmt, shown=()))
    return result
