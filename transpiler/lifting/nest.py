"""Lifted loops: a pipeline, and the way from C's pointers and numbers to its arguments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from ..analysis.intervals import Interval, hull
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Comment, Evaluate, Store, expressions_in, when
from ..ir.traverse import Rewriter
from ..ir.types import I32, POINTER, U64, DType, opaque, pointer_to, stored_as
from ..lower.embedding import DECLINED, Binding, Embedding
from ..program.fingerprint import Fingerprint
from ..program.function import Function
from ..program.parameter import BufferParameter
from ..program.pipeline import Program
from .bounds import Bounds
from .funcs import Builder
from .model import (
    Findings,
    Loop,
    Memory,
    NeedsCases,
    Read,
    Reduction,
    Symbol,
    Unliftable,
    has_data,
    is_invariant,
)
from .pieces import reach_of
from .plan import Plan, calls_in
from .polynomial import Polynomial
from .types import Address, Name, Value

_ANYTHING = opaque("const void *")
_CHANNEL_COUNT = re.compile(r"(?i).*(chan|comp|bpp|bands|bytes_?per).*|(.*[>._])?(n?ch|cn|nc|c|inc[xy]?)")
# What the sizes in a nest are taken to be, by how many it has.
_SIZES = {1: (1 << 20,), 2: (1920, 1080), 3: (512, 512, 512)}
_DEEP_SIZE, _WINDOW, _OTHER = 64, 4, 2
_FEWEST_POINTS = 64


@dataclass
class Argument:
    """`text` is C for it where the loops stand, if all of `needs` are not null."""

    text: str
    variable: Variable
    needs: tuple[str, ...] = ()


class Nest:
    """`results` are the values of the variables that are used later, and `assumed` those of this case."""

    def __init__(
        self,
        found: Findings,
        results: Mapping[Name, Value],
        assumed: Mapping[Node, Node],
        pointer_bytes: int,
        is_strict: bool,
    ) -> None:
        numbers = {name: value for name, value in results.items() if isinstance(value, Node)}
        self._pointers: dict[str, Argument] = {}
        self._spans: dict[
            str, tuple[Node, Node, bool]
        ] = {}  # the first byte, the one past the last, and whether any is written
        self.found, self.assumed = found, assumed
        self.reaches: dict[Memory, Interval] = {}
        self.inexact: set[Memory] = set()  # those of which less may be touched than that
        self._layouts: list[str] = []
        self._prepare([*numbers.values()])
        self._bounds = bounds = Bounds(found)
        for subject, value in assumed.items():
            bounds.require(build.eq(subject, value), "")
        plan = Plan(found, bounds, [*numbers.values()])
        self.is_fused = any(memory.is_temporary for memory in plan.pieces)
        self._builder, self.embedding = Builder(plan, bounds, is_strict), Embedding()
        outputs = [
            *self._bind_pieces(plan),
            *self._bind_histograms(plan),
            *self._bind_results(results, pointer_bytes),
        ]
        if not outputs:
            raise Unliftable("nothing that it computes is used")
        self.program = Program(outputs)
        self.parameters = [
            p for p in Fingerprint([self.program]).parameters if isinstance(p, BufferParameter)
        ]
        self._bind_inputs(plan)
        self._finish(pointer_bytes)

    def _prepare(self, results: list[Node]) -> None:
        """Guesses the sizes, and asks for cases where a stride looks like a number of channels."""
        found = self.found
        calls = calls_in(
            [
                *results,
                *(n for store in found.stores for n in (store.value, store.guard, store.offset.node())),
            ]
        )
        offsets = [
            *(s.offset for s in found.stores),
            *(Polynomial.of(c.args[0]) for c in calls if isinstance(c.value[0], Read)),
        ]
        scales = [offset.split()[0] for offset in offsets]
        self.strides = {v.source for own in scales for scale in own.values() for v in scale.node().free}
        for symbol in sorted(self.strides, key=lambda symbol: symbol.text):
            if _CHANNEL_COUNT.fullmatch(symbol.text) and any(
                Polynomial.of(symbol.variable) in own.values() for own in scales
            ):
                raise NeedsCases(symbol.variable, (1, 3, 4))
        reductions = [c.value[0] for c in calls if isinstance(c.value[0], Reduction)]
        self.nests = [*(store.loops for store in found.stores), *((*r.outside, *r.loops) for r in reductions)]
        self.reduces_floats = any(node.type.is_float for r in reductions for node in r.states) or any(
            s.value.type.is_float for s in found.stores
        )

        def is_window(loop: Loop, nest: tuple[Loop, ...]) -> bool:
            """Whether it moves along with a loop further out."""
            outer = {other.counter for other in nest[: nest.index(loop)]}
            coordinates = [f for own in scales for factors in own for f in factors if not has_data(f)]
            return any(loop.counter in f.free and f.free & outer for f in coordinates) or any(
                (loop.counter,) in own
                and own[loop.counter,].divided(own[loop.counter,].content)[0]
                == own[other,].divided(own[other,].content)[0]
                and abs(own[other,].content) <= 4
                for own in scales
                for other in outer
                if (other,) in own
            )

        self.sizes: dict[Symbol, int] = {}
        for windows in (True, False):
            for nest in sorted(self.nests, key=len, reverse=True):
                long = [loop for loop in nest[::-1] if not is_window(loop, nest) and _symbols_of(loop)]
                count = max(
                    len({s for loop in long for s in _symbols_of(loop) if self.sizes.get(s) != _WINDOW}),
                    len(long),
                )
                sizes = iter(_SIZES.get(count, ()))
                for loop in (loop for loop in nest[::-1] if (loop not in long) == windows):
                    for symbol in _symbols_of(loop):
                        if symbol not in self.sizes:
                            self.sizes[symbol] = (
                                _WINDOW if windows else int(min(next(sizes, _DEEP_SIZE), symbol.dtype.hi))
                            )
        for symbol, size in self.sizes.items():
            symbol.estimate = build.const(symbol.dtype, size)
        if max((self.points(nest, self.sizes) for nest in self.nests), default=0) < _FEWEST_POINTS:
            raise Unliftable("it is too short to gain")

    @staticmethod
    def value(node: Node, values: Mapping[Symbol, int]) -> int:
        known = {v: build.const(v.type, values.get(v.source, _OTHER)) for v in node.free}
        return int(Rewriter(lambda n: n.args[0] if n.op == op.ASSUME else n, known)(node).hi)

    def points(self, nest: tuple[Loop, ...], values: Mapping[Symbol, int]) -> int:
        total = 1
        for loop in nest:
            total *= max(self.value(loop.hi, values) - self.value(loop.lo, values) + 1, 1)
        return total

    def _pointer(self, text: str, name: str, dtype: DType, needs: tuple[str, ...]) -> Variable:
        return self._pointers.setdefault(text, Argument(text, Variable(name, dtype), needs)).variable

    def _array(self, memory: Memory, reach: Interval, is_written: bool) -> Variable:
        assert memory.element is not None
        pointer = self._pointer(
            memory.text,
            f"{memory.name}_start",
            pointer_to(stored_as(memory.element), not is_written),
            memory.needs,
        )
        lo, hi = self.reaches[memory] = hull([reach, self.reaches.get(memory, reach)])
        for end in reach:
            self._bounds.limited(end)
        self._note(
            memory.text,
            pointer,
            index.scaled(lo, memory.element.bytes),
            index.scaled(index.shifted(hi, 1), memory.element.bytes),
            is_written,
        )
        return pointer

    def _note(self, text: str, pointer: Variable, first: Node, end: Node, is_written: bool) -> None:
        address, name = build.intrinsic("(uintptr_t){}", U64, pointer), pointer.name.removesuffix("_start")
        ends = [
            build.add(address, build.cast(U64, self._bounds.simplified(n))).called(f"{name}_{w}")
            for n, w in ((first, "begin"), (end, "end"))
        ]
        self._spans[text] = ends[0], ends[1], is_written

    def _bind(
        self, function: Function, element: int, pointer: Node, dims: list[tuple[Node, Node, Node]]
    ) -> None:
        self.embedding.buffers[function.outputs[element]] = Binding(pointer, dims)
        for own, (lo, hi, _) in zip(function.schedule.dims, dims, strict=True):
            first, last = (self.value(end, self.sizes) for end in (lo, hi))
            own.estimate = build.const(I32, first), build.const(I32, max(last - first + 1, 1))

    def _bind_pieces(self, plan: Plan) -> list[Function]:
        bounds, outputs = self._bounds, []
        for group in (group for group in plan.groups if not group[0].memory.is_temporary):
            outputs.append(function := self._builder.function_of(group))
            self._builder.constrain(function, group)
            for element, piece in enumerate(group):
                reach = reach_of(bounds, piece)
                dims = [(index.ZERO, index.number(piece.channels - 1), index.ONE)] * (piece.channels > 1)
                dims += [
                    (lo, hi, bounds.exact(axis.stride))
                    for (lo, hi), axis in zip(piece.box, piece.axes, strict=True)
                ]
                self._describe(
                    function.outputs[element].name,
                    piece.memory,
                    bounds.exact(piece.start),
                    [dim[2] for dim in dims],
                )
                self._layouts[-1] += "".join(
                    f", {v.name} from {self._bounds.int32(lo)!r} to {self._bounds.int32(hi)!r}"
                    for v, (lo, hi, _) in zip(function.args, dims, strict=True)
                )
                self._bind(
                    function, element, build.address(self._array(piece.memory, reach, True), reach[0]), dims
                )
        return outputs

    def _bind_histograms(self, plan: Plan) -> list[Function]:
        outputs = []
        for memory, histogram in plan.histograms.items():
            outputs.append(function := self._builder.histogram(histogram))
            pointer = self._array(memory, (histogram.first, histogram.last), True)
            self.inexact.add(memory)
            self._bind(
                function,
                0,
                build.address(pointer, histogram.first),
                [(histogram.first, histogram.last, index.ONE)],
            )
            [dim] = function.outputs[0].dims
            dim.constraints[dim.stride] = build.const(I32, 1)
        return outputs

    def _bind_results(self, results: Mapping[Name, Value], pointer_bytes: int) -> list[Function]:
        computed = {}
        for name, value in results.items():
            dtype = pointer_to(stored_as(value.type)) if isinstance(value, Node) else POINTER
            pointer = self._pointer(f"&{name.text}", f"{name.text}_result", dtype, name.needs)
            size = value.type.bytes if isinstance(value, Node) else pointer_bytes
            if name.is_exposed:
                self._note(f"&{name.text}", pointer, index.ZERO, index.number(size), True)
            if isinstance(value, Node) and is_invariant(value):
                self.embedding.last.append(
                    Store(pointer, index.ZERO, build.cast(stored_as(value.type), value))
                )
            elif isinstance(value, Node):
                computed[name] = pointer, value
            elif (
                isinstance(value, Address)
                and isinstance(value.base, Memory)
                and value.base.text
                and is_invariant(value.offset)
            ):
                base = self._pointers.get(value.base.text)
                start = base.variable if base else self._later(value.base)
                text = "*(const char **){} = (const char *){} + {}"
                self.embedding.last.append(
                    Evaluate(build.intrinsic(text, POINTER, pointer, start, value.offset))
                )
            else:
                raise Unliftable(
                    getattr(value, "reason", f"where {name.text} points afterwards depends on the data")
                )
        if not computed:
            return []
        function = self._builder.results("results", [value for _, value in computed.values()])
        for element, (pointer, _) in enumerate(computed.values()):
            self._bind(function, element, pointer, [])
        return [function]

    def _later(self, memory: Memory) -> Variable:
        dtype = pointer_to(stored_as(memory.element), True) if memory.element else _ANYTHING
        return self._pointer(memory.text, f"{memory.name}_start", dtype, memory.needs)

    def _bind_inputs(self, plan: Plan) -> None:
        for memory, image in plan.inputs.items():
            if not memory.values and image.parameter in self.parameters:
                dims = [
                    (index.ZERO, index.maximum(hi, index.ZERO), step)
                    for (_, hi), step in zip(image.box, image.strides, strict=True)
                ]
                pointer = self._array(memory, image.reach, False)
                self.inexact |= (
                    {memory}
                    if image.is_sparse or any(has_data(x) for site in image.sites.values() for x in site)
                    else set()
                )
                self._describe(memory.name, memory, index.ZERO, image.strides)
                self.embedding.buffers[image.parameter] = Binding(pointer, dims, image.reach, image.is_sparse)

    def _finish(self, pointer_bytes: int) -> None:
        """Adds the check that nothing written overlaps anything else, and lists the arguments."""
        embedding, self.preconditions = self.embedding, [*self._bounds.checks]
        bound = [
            n
            for b in embedding.buffers.values()
            for n in (b.pointer, *(b.reach or ()), *(n for dim in b.dims for n in dim))
        ]
        nodes = [
            *expressions_in([*self.preconditions, *embedding.last]),
            *bound,
            *(n for span in self._spans.values() for n in span[:2]),
        ]
        used = [*Fingerprint([self.program]).parameters, *(v.source for node in nodes for v in node.free)]
        self.symbols = sorted(
            {s: None for s in used if isinstance(s, Symbol)}, key=lambda symbol: symbol.text
        )
        exposed = [(s.text, s.dtype.bytes, s.needs) for s in self.symbols if s.is_exposed]
        exposed += [(m.text, pointer_bytes, m.needs) for m in self.reaches if m.is_pointer_exposed]
        for text, size, needs in exposed if any(span[2] for span in self._spans.values()) else ():
            if f"&{text}" not in self._spans:
                self._note(
                    f"&{text}",
                    self._pointer(f"&{text}", f"{text}_at", _ANYTHING, needs),
                    index.ZERO,
                    index.number(size),
                    False,
                )
        embedding.checks = [
            Comment("What the loops were taken to do."),
            *self.preconditions,
            Comment("No array that is written overlaps another."),
        ]
        for a, b in combinations(self._spans.values(), 2):
            if a[2] or b[2]:
                embedding.checks += when(build.all_of((build.lt(a[0], b[1]), build.lt(b[0], a[1]))), DECLINED)
        embedding.checks.append(Comment("The buffers."))
        embedding.pointers = [argument.variable for argument in self._pointers.values()]
        self.arguments = [
            *self._pointers.values(),
            *(Argument(s.text, s.variable, s.needs) for s in self.symbols),
        ]

    def _describe(self, name: str, memory: Memory, start: Node, strides: list[Node]) -> None:
        steps, first = (
            ", ".join(repr(self._bounds.int32(stride)) for stride in strides),
            self._bounds.int32(start),
        )
        self._layouts.append(
            f"{name} is {memory.name}{'' if start is index.ZERO else f' + {first!r}'} with strides [{steps}]"
        )

    def layouts(self) -> list[str]:
        """How each buffer lies in its C array."""
        return self._layouts

    def used_symbols(self) -> list[Symbol]:
        """Those that the Funcs use."""
        used = Fingerprint([self.program]).parameters
        return [symbol for symbol in self.symbols if symbol in used]

    def is_taken(self, values: Mapping[Symbol, int]) -> bool:
        """Whether the compiled loops run for these values, on arrays that do not overlap."""
        return not any(self.value(test, values) for stmt in self.preconditions for test in stmt.expressions())


def _symbols_of(loop: Loop) -> list[Symbol]:
    """Those that make it longer."""
    extent = Polynomial.of(loop.hi) - Polynomial.of(loop.lo)
    factors = [factor for factors, scale in extent.terms.items() if scale > 0 for factor in factors]
    found = [
        v.source
        for f in factors
        for v in sorted(
            (f.args[0] if f.op in (op.DIV, "div_round_to_zero") else f).free, key=lambda v: v.name
        )
    ]
    return [symbol for symbol in dict.fromkeys(found) if symbol.dtype.is_integer]
