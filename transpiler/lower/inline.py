"""Builds the graph of producers, substituting each inline Func into its consumers."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace

from ..analysis.coordinates import ToIndex
from ..errors import HalideError, Location
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import Body, ErrorCode, Let, LoopKind, check
from ..ir.traverse import Rewriter, find, postorder
from ..ir.types import I32, INDEX
from ..program.function import BUNDLE, Definition, Function, calls_to
from ..program.parameter import BufferParameter
from ..program.wrappers import callee
from ..target import Target, TargetArch, TargetFeature, TargetOS
from .arguments import Arguments, missing_argument
from .assume import simplifier_under
from .buffers import BufferArgument
from .effects import effect_lifter, effect_statements
from .floats import relax
from .graph import Producer, Source, StageBody, Write
from .platform import Platform
from .value_ranges import infer_value_ranges

MAX_FUNCS = 10_000
MAX_INLINED_OPERATIONS = 200_000


def realization_order(outputs: Sequence[Function]) -> list[Function]:
    """Every Func that the outputs depend on, each after those that it reads."""
    order: dict[Function, None] = {}
    open_: list[Function] = []
    stack: list[tuple[Function, bool]] = [(f, False) for f in outputs[::-1]]
    while stack:
        function, finished = stack.pop()
        if finished:
            order[open_.pop()] = None
        elif function not in order:
            if function in open_:
                cycle = " -> ".join(f.name for f in (*open_[open_.index(function) :], function))
                raise HalideError(f"These Funcs depend on one another: {cycle}.", at=function.location)
            if not function.defined:
                raise HalideError(f"Func {function.name} has no definition.", "define it before compiling.")
            if len(order) + len(open_) >= MAX_FUNCS:
                raise HalideError(f"The pipeline has more than {MAX_FUNCS} Funcs.", "split it into several.")
            open_.append(function)
            sources = [callee(source, function) for source in function.sources()]
            stack += [(function, True), *((s, False) for s in sources[::-1] if isinstance(s, Function))]
    return list(order)


def _refuse_loop_directives(function: Function) -> None:
    fix = f"give it loops of its own with {function.name}.compute_root() or compute_at(...)."
    for branch in function.stages[0].branches():
        if placed := branch.schedule.offloaded:
            raise HalideError(
                f"Func {function.name} is computed inline, so it has no loop to offload.",
                fix,
                placed.location,
            )
        if branch.schedule.single_thread:
            raise HalideError(
                f"Func {function.name} is computed inline, so it has no stage to run on a GPU.",
                fix,
                branch.schedule.device_at,
            )
        for loop in branch.schedule.loops:
            if loop.kind is not LoopKind.SERIAL:
                raise HalideError(
                    f"Func {function.name} is computed inline, so it has no loop to be {loop.kind_name}.",
                    fix,
                    loop.location,
                )
    if placed := function.schedule.store or function.schedule.hoist:
        raise HalideError(
            f"Func {function.name} is computed inline, so it has no storage.", fix, placed.location
        )
    if function.schedule.memoized:
        raise HalideError(
            f"Func {function.name} is computed inline, so it cannot be memoized.",
            fix,
            function.schedule.memoized_at,
        )
    if function.stages[0].schedule.transforms:
        warnings.warn(f"Func {function.name} is computed inline, so it has no loops to split.", stacklevel=1)


def _refuse_system_directives(function: Function) -> None:
    schedule = function.schedule
    for directive, need, at in (
        ("memoize", "a heap", schedule.memoized_at),
        ("debug_to_file", "files", schedule.debug_file_at),
    ):
        if at:
            raise HalideError(
                f"{directive} on {function.name} needs {need}, which a noos target lacks.",
                "drop the directive.",
                at,
            )


def _warn_of_idle_wrappers(function: Function, pipeline: list[Function]) -> None:
    for consumer, stand_in in function.wrappers.items():
        if (
            consumer is not None
            and function not in consumer.sources()
            and consumer in pipeline
            and stand_in not in pipeline
        ):
            # The call may have been written and then simplified away, so this is no error.
            warnings.warn(
                f"{stand_in.location}: {stand_in.name} replaces {function.name} in {consumer.name}, "
                "whose value does not depend on it.",
                stacklevel=1,
            )


def _answer(query: Node, target: Target) -> Node:
    question, subject = query.value
    if question == "lanes":
        return build.const(I32, target.natural_vector_size(SimpleNamespace(bytes=lambda: subject)))
    if question == "feature":
        return build.const(query.type, target.has_feature(subject))
    return build.const(
        query.type, target.bits if question == "bits" else getattr(target, question) == subject
    )


class Inliner:
    """`is_stored` names further Funcs to keep apart, whatever their schedules say."""

    def __init__(
        self,
        outputs: Sequence[Function],
        arguments: Arguments,
        target: Target,
        is_stored: Callable[[Function], bool] = lambda function: False,
    ) -> None:
        self.arguments, self.target = arguments, target
        self.early_reads: Body = []  # of inputs that bounds depend on
        self.producers: dict[Function, Producer] = {}
        self._strict = target.has_feature(TargetFeature.StrictFloat)
        self._fused = has_fma(target)
        self._to_index = ToIndex()
        self._prepared: dict[Function, list[Node]] = {}
        self._inlined: dict[tuple[Function, tuple[Node, ...], int], Node] = {}
        self._early: dict[Node, Node] = {}
        self._coordinates: set[Variable] = set()
        self._lift_early = effect_lifter(
            lambda e: self.early_reads.extend(effect_statements(e, "the pipeline's bounds", None))
        )
        self._operations = 0
        self.functions = realization_order(outputs)
        for function in self.functions:
            _warn_of_idle_wrappers(function, self.functions)
            if arguments.platform.is_bare:
                _refuse_system_directives(function)
            if (
                function in outputs
                or len(function.stages) != 1
                or not function.schedule.compute.level.is_inline
                or is_stored(function)
            ):
                self._produce(function)
            else:
                _refuse_loop_directives(function)
            for argument in function.extern.arguments if function.extern else ():
                if isinstance(argument, Function) and callee(argument, function) not in self.producers:
                    raise HalideError(
                        f"Func {argument.name} is inline, but the extern stage {function.name} reads it.",
                        f"call {argument.name}.compute_root() or compute_at(...).",
                        function.location,
                    )

    def _produce(self, function: Function) -> None:
        producer = self.producers[function] = Producer(
            function, buffers=self.arguments.outputs.get(function, [])
        )
        producer.stages = [
            self._stage(function, i, definition) for i, definition in enumerate(function.stages)
        ]
        for argument in function.extern.arguments if function.extern else ():
            if isinstance(argument, Node):
                producer.extern_arguments.append(self.invariant(argument))
            elif (
                isinstance(source := callee(argument, function), BufferParameter) or source in self.producers
            ):
                producer.extern_arguments.append(self._source(source))
        infer_value_ranges(producer)

    def _source(self, source: Function | BufferParameter) -> Source:
        if isinstance(source, Function):
            return self.producers[source]
        if source not in self.arguments.buffers:
            raise missing_argument(source)
        return self.arguments.buffers[source]

    def _prepare(self, roots: Sequence[Node]) -> list[Node]:
        def resolve(node: Node) -> Node:
            if node.op == op.TARGET_QUERY:
                is_context = node.value[0] == "user_context"
                return self.arguments.user_context if is_context else _answer(node, self.target)
            return node.args[0] if node.op in (op.LIKELY, op.STRICT) else node

        finish = Rewriter(resolve)
        relaxed = roots if self._strict else relax(roots, self._fused)
        return [self.arguments.substitute(finish(root)) for root in relaxed]

    def _expander(self, consumer: Function | None, site: dict[Variable, Node]) -> Rewriter:
        def expand(node: Node) -> Node:
            self._operations += 1
            if node.op != op.CALL or isinstance(node.value[0], Source):
                return self._to_index.comparison(node)
            source, element = node.value
            source = callee(source, consumer) if consumer else source
            args = tuple([self._coordinate(arg) for arg in node.args])
            if isinstance(source, Function) and source not in self.producers:
                return self._inline(source, args, element)
            return make(op.CALL, node.type, args, (self._source(source), element))

        return Rewriter(expand, {variable: build.cast(I32, value) for variable, value in site.items()})

    def _inline(self, function: Function, args: tuple[Node, ...], element: int) -> Node:
        key = (function, args, element)
        if key not in self._inlined:
            if self._operations > MAX_INLINED_OPERATIONS:
                raise HalideError(
                    f"Inlining {function.name} makes more than {MAX_INLINED_OPERATIONS:,} operations.",
                    "call compute_root() on some of the Funcs that are used many times.",
                    function.location,
                )
            if function not in self._prepared:
                self._prepared[function] = self._prepare(function.stages[0].values)
            expand = self._expander(function, dict(zip(function.args, args, strict=True)))
            self._inlined[key] = expand(self._prepared[function][element]).called(function.name)
        return self._inlined[key]

    def inlined_sites(self) -> dict[Function, set[tuple[Node, ...]]]:
        """Where each inline Func is evaluated, in terms of the coordinates of the stages that have it."""
        sites: dict[Function, set[tuple[Node, ...]]] = {}
        for function, args, _ in self._inlined:
            sites.setdefault(function, set()).add(args)
        return sites

    def _coordinate(self, node: Node) -> Node:
        return self._read_early(self._to_index(node), self._coordinates.isdisjoint)

    def _read_early(self, node: Node, is_fixed: Callable[[frozenset[Variable]], bool]) -> Node:
        """Moves reads of an input at a fixed place to the start, so that bounds can be in terms of them."""

        def hoist(call: Node) -> Node:
            if call.op != op.CALL or not isinstance(call.value[0], BufferArgument) or not is_fixed(call.free):
                return call
            if find(call.args, op.CALL):
                return call
            if call not in self._early:
                buffer = call.value[0]
                self._early[call] = variable = Variable(f"{buffer.name}_value", call.type)
                if buffer.embedded is None:
                    self.early_reads += check(
                        build.logical_not(buffer.lacks("host")),
                        ErrorCode.generic_error,
                        f"The bounds depend on the values in {buffer.name}, so it must have memory.",
                    )
                self.early_reads += buffer.check_covers(
                    [(arg, arg) for arg in call.args], "The pipeline", None
                )
                self.early_reads.append(Let(variable, call))
            return self._early[call]

        if all(arg.op in (op.VAR, op.CONST) for arg in node.args) and node.op != op.CALL:
            return node
        return Rewriter(lambda n: n if build.is_half(n.type) else hoist(n))(node)

    def invariant(self, node: Node) -> Node:
        """An expression of the pipeline's arguments, such as a schedule holds."""
        expanded = self._expander(None, {})(self._prepare([node])[0])
        return self._lift_early(self._read_early(expanded, lambda free: True))

    def invariant_index(self, node: Node) -> Node:
        return self._to_index(self.invariant(node))

    def _stage(
        self, function: Function, stage: int, definition: Definition, path: Node = build.TRUE
    ) -> StageBody:
        """`path` is the condition under which this specialization, or one of its own, runs."""
        branches = []
        for specialization in definition.specializations:
            condition = self.invariant(specialization.condition)
            branches.append(
                (
                    condition,
                    self._stage(function, stage, specialization.definition, build.all_of((path, condition))),
                )
            )
            path = build.all_of((path, build.logical_not(condition)))
        schedule, domain = definition.schedule, definition.domain
        if self._strict and schedule.reassociated and any(value.type.is_float for value in definition.values):
            _refuse_reassociation(function, stage, definition, schedule.reassociated_at)
        variables = {v: index.coordinate(v.name, function.name) for v in definition.pure_variables.values()}
        reductions = {}
        for variable, (least, extent) in zip(domain.variables, domain.ranges, strict=True) if domain else ():
            lo = self.invariant_index(least)
            hi = index.last(lo, self.invariant_index(extent))
            variables[variable] = index.coordinate(variable.name, function.name, lo, hi)
            reductions[variables[variable]] = lo, hi
        self._coordinates.update(variables.values())

        expand = self._expander(function, dict(variables.items()))
        effects: list[Node] = []
        lift, simplify = effect_lifter(effects.append), simplifier_under(path)
        rank, writes = len(definition.args), []
        for alternative in _alternatives(definition.expressions()):
            *nodes, predicate = (lift(simplify(expand(node))) for node in self._prepare(alternative))
            site = tuple(self._coordinate(arg) for arg in nodes[:rank])
            for element, value in enumerate(nodes[rank:]):
                if (write := _defined_part(site, element, value)) is not None:
                    writes.append(write)
        if predicate is build.FALSE:
            # It has swallowed the conditions that kept the reads in range, so those must go too.
            writes, effects = [], []
        conditions = build.conjuncts(predicate)
        on_data = [c for c in conditions if find([c], op.CALL, op.EXTERN)]
        body = StageBody(
            definition,
            stage,
            variables,
            {d: variables[v] for d, v in definition.pure_variables.items()},
            reductions,
            [c for c in conditions if c not in on_data],
            build.all_of(on_data),
            writes,
            effects,
            branches,
            path,
        )
        _refuse_huge_coordinates(function, body)
        return body


def has_fma(target: Target) -> bool:
    """Without an OS, or on a DSP, there is no fmaf for the C compiler to fall back on."""
    is_aarch64 = (target.arch, target.bits) == (TargetArch.ARM, 64)
    is_there = is_aarch64 or TargetFeature.FMA in target.implied_features()
    return is_there and target.os is not TargetOS.NoOS and not Platform(target).has_dsp


def _refuse_reassociation(
    function: Function, stage: int, definition: Definition, at: Location | None
) -> None:
    arithmetic = [node for node in find(definition.values, op.ADD, op.SUB, op.MUL) if node.type.is_float]
    if calls_to(function, arithmetic):
        raise HalideError(
            f"strict_float forbids reordering the float arithmetic of {function.stage_name(stage)}.",
            "drop the directive or the strict_float feature.",
            at,
        )


def _alternatives(roots: list[Node]) -> list[list[Node]]:
    bundles = find(roots, BUNDLE)
    if not bundles:
        return [roots]

    def choose(position: int, node: Node) -> Node:
        return node.args[position] if node.op == BUNDLE else node

    pickers = [Rewriter(partial(choose, i)) for i in range(len(bundles[0].args))]
    return [[pick(root) for root in roots] for pick in pickers]


def _defined_part(site: tuple[Node, ...], element: int, value: Node) -> Write | None:
    """The write, limited to where nothing in it is undef."""
    nodes = postorder([*site, value])
    if not any(node.op == op.UNDEF for node in nodes):
        return Write(site, element, value)
    defined: dict[Node, Node] = {}
    filled: dict[Node, Node] = {}
    for node in nodes:
        args = tuple(filled[arg] for arg in node.args)
        parts = [defined[arg] for arg in node.args]
        filled[node] = build.const(node.type, 0) if node.op == op.UNDEF else build.rebuild(node, args)
        if node.op == op.SELECT:
            parts[1:] = [build.select(args[0], parts[1], parts[2])]
        defined[node] = build.FALSE if node.op == op.UNDEF else build.all_of(parts)
    condition = build.all_of(defined[node] for node in (*site, value))
    return (
        None
        if condition is build.FALSE
        else Write(tuple(filled[x] for x in site), element, filled[value], condition)
    )


def _refuse_huge_coordinates(function: Function, body: StageBody) -> None:
    if any(n.type is INDEX and max(-n.lo, n.hi) >= 1 << 63 for n in postorder(body.expressions())):
        raise HalideError(
            f"The coordinates that {function.name} computes can overflow 64 bits.",
            "clamp the factors of large products.",
            body.definition.location,
        )
