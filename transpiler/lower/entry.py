"""What a pipeline does before its loops: reading, querying and checking its arguments."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Check, Comment, ErrorCode, Failure, If, Let, Return, Store, check, when
from ..ir.types import BOOL, I32, INDEX, POINTER, opaque
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from .arguments import Arguments
from .buffers import BufferArgument, is_empty
from .effects import printable
from .graph import Producer, Source
from .inline import Inliner
from .memory import ALIGNMENT, MOST_BYTES, SCRATCH, estimate
from .nest import Nest
from .scopes import Instance, Region

SUCCESS = build.const(I32, 0)
# The parameters that follow a pipeline's own.
MEMORY = Variable("memory", POINTER)
MEMORY_SIZE = Variable("memory_size", opaque("size_t"))
SIZE_WANTED = Variable("size_wanted", opaque("size_t *"))
CALL_STATE = Variable("call", opaque("tp_call *"))  # in the JIT alone
_THREADS = CFunction("tp_threads", INDEX, ())
_ALIGNED = CFunction("tp_aligned", SCRATCH, (POINTER,))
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


def _check_reads(buffer: BufferArgument, region: Region, users: list[Instance]) -> Body:
    names = list(dict.fromkeys(user.realization.producer.name for user in users))
    readers = ", ".join(names[:3]) + " and others" * (len(names) > 3)
    return buffer.check_covers(
        region, f"Func {readers}", users[0].body.definition.location if users[0].body else None
    )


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


def entry_statements(
    nest: Nest, arguments: Arguments, required: dict[Source, Region], answers_queries: bool
) -> Body:
    regions, described = nest.regions, arguments.described
    outputs = [producer for producer in nest.producers if producer.buffers]
    checks = [stmt for producer in outputs for stmt in _check_output(nest, producer, required[producer])]
    for buffer in arguments.buffers.values():
        checks += _check_reads(buffer, required[buffer], regions.users[buffer]) if buffer in required else []
    for position, buffer in enumerate(described):
        for other in described[:position] if buffer.is_output else ():
            checks += (
                buffer.check_apart_from(other)
                if other.is_output or other in required or regions.inliner.early_reads
                else []
            )

    query: Body = []
    if answers_queries:
        wanted = {buffer: required.get(p, []) for p in outputs for buffer in p.buffers}
        answers = [
            s
            for buffer in described
            for s in buffer.answer_query(wanted.get(buffer) or required.get(buffer, []))
        ]
        is_query = build.any_of(buffer.has_no_host() for buffer in described)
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
        *(stmt for buffer in described for stmt in buffer.unpack()),
        *arguments.check_scalars(),
        *(constraints + early if early else []),
        *regions.definitions,
        *query,
        *when(nothing, [Return(SUCCESS)]),
        *([] if early else constraints),
        *regions.checks,
        *checks,
    ]


def check_requirements(program: Program, inliner: Inliner) -> Body:
    body: Body = []
    for requirement in program.requirements:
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


def reserve(threads: Variable, scratch: Variable, definitions: Body, size: Node) -> Body:
    """Answers a question about the working memory, or else finds the aligned start of it."""
    body: Body = [Let(threads, _THREADS())]
    if size is index.ZERO:
        return [*body, Let(scratch, build.intrinsic("NULL", scratch.type))]
    needed = Variable("scratch_needed", INDEX)
    return [
        Comment("Working memory."),
        *body,
        *definitions,
        Let(needed, index.shifted(size, ALIGNMENT)),
        *check(
            build.binary(
                op.AND,
                build.lt(needed, index.number(MOST_BYTES)),
                build.intrinsic("(uint64_t){} <= SIZE_MAX / 2", BOOL, needed),
            ),
            ErrorCode.buffer_allocation_too_large,
            "The pipeline needs more working memory than can be addressed.",
            fix="compute large Funcs inside their consumers' loops, or clamp where they are read.",
        ),
        If(
            build.intrinsic("{}", BOOL, SIZE_WANTED),
            [
                Store(SIZE_WANTED, index.ZERO, build.intrinsic("(size_t){}", MEMORY_SIZE.type, needed)),
                Return(SUCCESS),
            ],
        ),
        *check(
            build.intrinsic("{} && (size_t){} <= {}", BOOL, MEMORY, needed, MEMORY_SIZE),
            ErrorCode.out_of_memory,
            *("The pipeline needs ", needed, " bytes of working memory, and could not have them."),
            fix="compute the large Funcs inside their consumers' loops, or realize a smaller region.",
        ),
        Let(scratch, _ALIGNED(MEMORY)),
    ]
