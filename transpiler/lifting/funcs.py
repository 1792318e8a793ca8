"""Defines the Funcs of a plan."""

from dataclasses import dataclass

from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.traverse import Rewriter, postorder, substitution
from ..ir.types import I32, DType
from ..program.define import add_definition
from ..program.function import BUNDLE, Function, ReductionDomain, calls_to, read_buffer
from .arithmetic import for_either_sign
from .bounds import Bounds, either, normalized
from .inputs import SHORT_STRIDE
from .model import Loop, Read, Reduction, Unliftable
from .pieces import Piece, Stage
from .plan import Histogram, Plan, calls_in
from .polynomial import Polynomial


def _number(value: int) -> Node:
    return build.const(I32, value)


def _undefined(dtype: DType) -> Node:
    return make(op.UNDEF, dtype, ())


def _bundle(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else make(BUNDLE, parts[0].type, tuple(parts))


def _domain(loops: list[Loop] | tuple[Loop, ...]) -> tuple[ReductionDomain | None, dict[Variable, Node]]:
    domain = ReductionDomain("r")
    names = iter((*"xyzw", *map(str, range(4, len(loops)))))
    variables: dict[Variable, Node] = {
        loop.counter: domain.add(
            f"r${next(names)}", loop.lo, (Polynomial.of(loop.hi) - Polynomial.of(loop.lo) + 1).node()
        )
        for loop in loops[::-1]
    }
    return domain if loops else None, variables


def _bound(function: Function, box: list[tuple[Node, Node]]) -> None:
    for own, (lo, hi) in zip(function.schedule.dims, box, strict=True):
        if lo.is_const and hi.is_const:
            own.min, own.extent = _number(lo.value), _number(hi.value - lo.value + 1)


@dataclass
class _Definition:
    """`values` and `guards` have a list for each element of the Tuple, with an entry for each channel."""

    values: list[list[Node]]
    guards: list[list[Node]]
    domain: ReductionDomain | None = None


class Builder:
    """With `is_strict`, floats are marked to be computed as they are written."""

    def __init__(self, plan: Plan, bounds: Bounds, is_strict: bool) -> None:
        self._plan, self._bounds, self._is_strict = plan, bounds, is_strict
        self._resolve, self._variables = Rewriter(), dict[str, Variable]()
        self._functions: dict[object, Function] = {}
        self._open: set[object] = set()
        self._group_of = {piece: group for group in plan.groups for piece in group}
        self._elements: dict[Reduction, set[int]] = {}
        for source, element in (call.value for call in plan.calls if isinstance(call.value[0], Reduction)):
            self._elements.setdefault(source, set()).add(element)

    def _vars(self, names: list[str]) -> tuple[Variable, ...]:
        unique = [name + "_" * names[:i].count(name) for i, name in enumerate(names)]
        return tuple(self._variables.setdefault(name, Variable(name, I32)) for name in unique)

    def _add(
        self,
        function: Function,
        args: tuple[Node, ...],
        values: list[Node],
        domain: ReductionDomain | None = None,
    ) -> None:
        args, values = tuple(map(normalized_call, args)), [for_either_sign(normalized(v)) for v in values]
        if state := next((v for node in (*args, *values) for v in node.free if v.owner), None):
            raise Unliftable(f"{state.name} carries a value from one iteration to the next")
        for i, value in enumerate(values):
            if self._is_strict and any(
                n.type.is_float and n.op in (op.MUL, op.DIV) for n in postorder([value])
            ):
                values[i] = make(op.STRICT, value.type, (value,))
        add_definition(function, args, tuple(values), domain)

    def resolved(self, node: Node) -> Node:
        """With calls of Funcs and inputs in place of reads and reductions. It still has the counters."""
        for call in find_calls(node):
            if call not in self._resolve.done:
                self._resolve.done[call] = self._call(call)
        return self._resolve(node)

    def _call(self, call: Node) -> Node:
        source, element = call.value
        if isinstance(source, Reduction):
            elements = source.needed_for(self._elements[source])
            used = {
                v
                for e in elements
                for node in (source.starts[e], source.updates[e])
                if node
                for v in node.free
            }
            outside = [
                (loop, at)
                for loop, at in zip(source.outside, call.args, strict=False)
                if loop.counter in used
            ][::-1]
            function = self._functions.get(source) or self._reduction(
                source, elements, [loop for loop, _ in outside]
            )
            return function.call(tuple(at for _, at in outside), elements.index(element))
        if call in self._plan.written:
            piece, place = self._plan.written[call]
            group = self._group_of[piece]
            return self.function_of(group).call(
                tuple(map(self.resolved, place[piece.channels == 1 :])), group.index(piece)
            )
        image = self._plan.inputs[source.memory]
        return read_buffer(image.parameter, tuple(map(self.resolved, image.sites[call])))

    def _reduction(self, reduction: Reduction, elements: list[int], outside: list[Loop]) -> Function:
        function, args = Function(reduction.name), self._vars([loop.counter.name for loop in outside])
        (domain, values), starts = _domain(reduction.loops), []
        values |= {loop.counter: arg for loop, arg in zip(outside, args, strict=True)}
        for element in elements:
            # What starts without a value is set before it is used, or else C gives it no meaning.
            starts.append(
                self.resolved(reduction.starts[element] or build.const(reduction.states[element].type, 0))
            )
        updates = [self.resolved(reduction.updates[element]) for element in elements]
        if any(calls_to(self._functions[group], [*starts, *updates]) for group in self._open):
            raise Unliftable(
                f"{reduction.name} is carried along with an array that it is stored to", reduction.loops[0].at
            )
        self._add(function, args, [*map(substitution(values), starts)])
        values |= {reduction.states[element]: function.call(args, i) for i, element in enumerate(elements)}
        self._add(function, args, [*map(substitution(values), updates)], domain)
        self._functions[reduction] = function
        return function

    def function_of(self, group: list[Piece]) -> Function:
        piece = group[0]
        if piece in self._functions:
            return self._functions[piece]
        function = self._functions[piece] = Function(
            "_".join(dict.fromkeys(each.memory.name for each in group))
        )
        loops = (*piece.stages[0].site.loops, *piece.private)
        args = self._vars([*["c"] * (piece.channels > 1), *(loop.counter.name for loop in loops)])
        function.declare(tuple(each.stages[0].first.value.type for each in group), len(args))
        self._open.add(piece)
        definitions: list[_Definition] = []
        for stages in zip(*(each.stages for each in group), strict=True):
            for definition in self._definitions(function, group, stages, args):
                if definitions and definition.domain is None is definitions[-1].domain:
                    definition = self._merged(function, args, piece.channels, definitions.pop(), definition)
                definitions.append(definition)
        self._open.remove(piece)
        self._define(function, args, piece, definitions)
        return function

    @staticmethod
    def _own(function: Function, args: tuple[Variable, ...], channels: int) -> list[list[Node]]:
        places = [(_number(c), *args[1:]) for c in range(channels)] if channels > 1 else [args]
        return [
            [function.call(place, element) for place in places] for element in range(len(function.outputs))
        ]

    def _definitions(
        self, function: Function, group: list[Piece], stages: tuple[Stage, ...], args: tuple[Variable, ...]
    ) -> list[_Definition]:
        piece, stage = group[0], stages[0]
        domain, values = _domain(piece.reductions(stage))
        for loop, arg in zip((*stage.site.loops, *piece.private), args[piece.channels > 1 :], strict=True):
            values[loop.counter] = stage.site.coordinate(loop, arg)

        def final(node: Node, more: dict[Variable, Node] | None = None) -> Node:
            return normalized(substitution(values | (more or {}))(self.resolved(node)))

        guards = [
            [
                final(build.all_of(c for c in build.conjuncts(s.guard) if c not in self._plan.absorbed[p]))
                for s in own.stores
            ]
            for p, own in zip(group, stages, strict=True)
        ]
        carried = [
            c
            for c in find_calls(stage.first.value)
            if isinstance(c.value[0], Reduction) and self._reads(c, piece)
        ]
        if len(carried) != 1 or len(group) * piece.channels > 1 or domain:
            return [
                _Definition([[final(store.value) for store in own.stores] for own in stages], guards, domain)
            ]
        # In s = c[i]; s += ...; c[i] = s, the variable can be the element itself.
        (reduction, element), [[own]] = carried[0].value, self._own(function, args, 1)
        rest = Rewriter(replacements={carried[0]: (state := reduction.states[element])})(stage.first.value)
        is_alone = reduction.needed_for({element}) == [element] and state.type is own.type
        if (
            not is_alone
            or self._reads(rest, piece)
            or self._reads(reduction.updates[element], piece)
            or reduction.outside != stage.first.loops
        ):
            raise Unliftable(
                f"{reduction.name} is carried along with an array that it is stored to", stage.first.at
            )
        domain, inner = _domain(reduction.loops)
        return [
            _Definition([[final(reduction.starts[element])]], guards),
            _Definition([[final(reduction.updates[element], inner | {state: own})]], guards, domain),
            *[_Definition([[final(rest, {state: own})]], guards)] * (rest is not state),
        ]

    def _reads(self, node: Node, piece: Piece) -> bool:
        return any(
            self._plan.written[call][0] is piece for call in calls_in([node]) if call in self._plan.written
        )

    def _merged(
        self, function: Function, args: tuple[Variable, ...], channels: int, a: _Definition, b: _Definition
    ) -> _Definition:
        [own], [old], [was_set] = self._own(function, args, channels), a.values, a.guards
        after = Rewriter(
            replacements={n: build.select(g, v, n) for n, v, g in zip(own, old, was_set, strict=True)}
        )
        values, guards = ([*map(after, nodes)] for [nodes] in (b.values, b.guards))
        return _Definition(
            [[build.select(*parts) for parts in zip(guards, values, old, strict=True)]],
            [[either(pair) for pair in zip(was_set, guards, strict=True)]],
        )

    def _define(
        self, function: Function, args: tuple[Variable, ...], piece: Piece, definitions: list[_Definition]
    ) -> None:
        first, channels = definitions[0], piece.channels
        guards = [guard for own in first.guards for guard in own]
        is_whole = all(guard is build.TRUE for guard in guards) or piece in self._plan.unblended
        if (
            is_whole
            and not first.domain
            and not calls_to(function, [*guards, *(v for own in first.values for v in own)])
        ):
            values = []
            for own, conditions in zip(definitions.pop(0).values, first.guards, strict=True):
                options = [
                    build.select(g, v, _undefined(v.type)) for g, v in zip(conditions, own, strict=True)
                ]
                value = options.pop()
                for c, option in [*enumerate(options)][::-1]:
                    value = build.select(build.eq(args[0], _number(c)), option, value)
                values.append(value)
            self._add(function, args, values)
        elif piece.memory.is_temporary:
            raise Unliftable(f"not all of {piece.memory.name} is written", piece.stages[0].first.at)
        else:
            self._add(function, args, [_undefined(output.dtype) for output in function.outputs])
        place = (_bundle([*map(_number, range(channels))]), *args[1:]) if channels > 1 else args
        for definition in definitions:
            parts = zip(
                definition.guards, definition.values, self._own(function, args, channels), strict=True
            )
            self._add(
                function,
                place,
                [_bundle([*map(build.select, *part, strict=True)]) for part in parts],
                definition.domain,
            )

    def constrain(self, function: Function, group: list[Piece]) -> None:
        """Tells the compiler the strides and the bounds that are small constants."""
        for output, piece in zip(function.outputs, group, strict=True):
            strides = [*[Polynomial.of(1)] * (piece.channels > 1), *(axis.stride for axis in piece.axes)]
            for dim, stride in zip(output.dims, strides, strict=True):
                dim.constraints[dim.stride] = (
                    stride.node() if stride.is_const and stride.constant <= SHORT_STRIDE else None
                )
        _bound(function, [*[(_number(0), _number(piece.channels - 1))] * (piece.channels > 1), *piece.box])

    def histogram(self, histogram: Histogram) -> Function:
        """The counts are made apart. Only the bins that get any are touched, one by one."""
        name, args, zero = (
            histogram.memory.name,
            self._vars(["bin"]),
            build.const(histogram.terms[0][1].value.type, 0),
        )
        counts, function = Function(f"{name}_added"), Function(name)
        terms = [
            (self.resolved(position), self.resolved(store.value), store.loops)
            for position, store in histogram.terms
        ]
        self._add(counts, args, [zero])
        for position, term, loops in terms:
            domain, values = _domain(loops)
            at, term = (normalized(substitution(values)(node)) for node in (position, term))
            self._add(counts, (at,), [build.add(counts.call((normalized_call(at),)), term)], domain)
        self._add(function, args, [_undefined(zero.type)])
        total = build.add(function.call(args), counts.call(args))
        self._add(
            function, args, [build.select(build.eq(counts.call(args), zero), _undefined(zero.type), total)]
        )
        function.stages[1].schedule.directives.append("serial(bin)")
        _bound(function, [(histogram.first, histogram.last)])
        return function

    def results(self, name: str, values: list[Node]) -> Function:
        function = Function(name)
        self._add(function, (), [*map(self.resolved, values)])
        return function


def normalized_call(coordinate: Node) -> Node:
    return Polynomial.of(normalized(coordinate)).node()


def find_calls(node: Node) -> list[Node]:
    """The outermost reads and reductions."""
    found: list[Node] = []

    def enters(part: Node) -> bool:
        found.extend([part] * (part.op == op.CALL and isinstance(part.value[0], (Read, Reduction))))
        return part.op != op.CALL

    postorder([node], enters)
    return found
