"""Symbolic bounds of an expression over a box of coordinates.

A smaller box never gives a larger interval: which rule applies depends on the expression alone. Storage that
is sized for a whole loop therefore holds what any one iteration touches.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping

from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.ranges import range_from_bounds, wraps
from ..ir.types import BOOL, I32, I64, INDEX, DType
from .prove import slacks, solve, split_slack

Interval = tuple[Node, Node]
Box = Mapping[Variable, Interval]

_SAFE = 1 << 61
_RING = (op.ADD, op.SUB, op.MUL, op.SHL, op.CAST)


def hull(intervals: list[Interval]) -> Interval:
    return index.minimum(*(lo for lo, _ in intervals)), index.maximum(*(hi for _, hi in intervals))


def _constants(node: Node) -> Interval:
    return index.number(int(node.lo)), index.number(int(node.hi))


def _is_safe(*nodes: Node) -> bool:
    return all(node.lo >= -_SAFE and node.hi <= _SAFE for node in nodes)


def _is_plain(node: Node) -> bool:
    """Division by a constant loses nothing in its bounds."""
    return node.op in (op.DIV, op.SHR) and node.args[1].is_const


def _divided(a: Node, divisor: Node) -> Node:
    """Division by a positive constant, taken inside minima and maxima so that repeated ones merge."""
    for kind in (op.MIN, op.MAX):
        if len(options := index.alternatives(a, kind)) > 1:
            return index.extremum(kind, [_divided(option, divisor) for option in options])
    return index.div(a, divisor)


class Intervals:
    """Only points that meet `condition` count.

    `may_read` says whether a call at a single point may be evaluated where the bounds will be.
    """

    def __init__(
        self, box: Box, condition: Node = build.TRUE, may_read: Callable[[Node], bool] = lambda call: False
    ) -> None:
        self.box, self.condition = box, condition
        self._margins = [part for whole in slacks(condition) for part in split_slack(whole)]
        self.may_read = may_read
        self._points: dict[Node, Node | None] = {}
        self._integers: dict[Node, Interval] = {}
        self._floats: dict[Node, Interval | None] = {}

    def point(self, node: Node) -> Node | None:
        """The expression's one value over the box, if it has only one."""
        if node in self._points:
            return self._points[node]
        result: Node | None = None
        if isinstance(node, Variable):
            lo, hi = self.box.get(node, (node, node))
            result = lo if lo is hi and (node.type.kind != "opaque") else None
        elif node.op != op.CALL or self.may_read(node):
            args = []
            for arg in node.args:
                if (value := self.point(arg)) is None:
                    break
                args.append(value)
            else:
                result = build.rebuild(node, tuple(args))
        self._points[node] = result
        return result

    def __call__(self, node: Node) -> Interval:
        """Bounds of an integer expression, as coordinates."""
        result = self._integers.get(node)
        if result is None:
            value = self.point(node) if node.type is INDEX or _is_safe(node) else None
            if value is not None:
                result = (build.cast(INDEX, value),) * 2
            elif node.type is BOOL or not (_is_safe(node) or node.op in (*_RING, op.MIN, op.MAX, op.LINEAR)):
                result = _constants(node)
            elif node.type is not INDEX and node.op in _RING and not node.args[0].type.is_float:
                result = self._wrapped(node)
            else:
                result = self._integer(node)
                # A clamp may have been dropped on the strength of the constant range, so that must count.
                if node.op in (op.MUL, op.DIV, op.MOD, op.SHR, op.ABS, op.CALL) and not _is_plain(node):
                    least, most = _constants(node)
                    result = (
                        index.maximum(result[0], least) if node.lo >= I64.lo else result[0],
                        index.minimum(result[1], most) if node.hi <= I64.hi else result[1],
                    )
            self._integers[node] = result
        return result

    def _integer(self, node: Node) -> Interval:
        name, args = node.op, node.args
        if isinstance(node, Variable):
            return self.box.get(node) or _constants(node)
        if name == op.LINEAR:
            return self._limited(node)
        if name in (op.MIN, op.MAX):
            parts = [self(arg) for arg in args]
            return index.extremum(name, [lo for lo, _ in parts]), index.extremum(
                name, [hi for _, hi in parts]
            )
        if name == op.SELECT:
            either = self(args[1]), self(args[2])
            if (condition := self.point(args[0])) is None or node.value is not None:
                return hull(list(either))
            return build.select(condition, either[0][0], either[1][0]), build.select(
                condition, either[0][1], either[1][1]
            )
        if name == op.CAST:
            return self._truncated(node) if args[0].type.is_float else self(args[0])
        if name == op.MUL:
            return self._product(self(args[0]), self(args[1]))
        if name in (op.DIV, op.SHR) and not wraps(node):
            return self._quotient(node)
        if name == op.MOD and _is_safe(args[1]):
            lo, hi = self(args[1])
            return index.ZERO, index.maximum(
                index.shifted(hi, -1), index.combine(((lo, -1),), -1), index.ZERO
            )
        if name == op.ABS:
            lo, hi = self(args[0])
            return index.maximum(lo, index.scaled(hi, -1), index.ZERO), index.maximum(
                hi, index.scaled(lo, -1)
            )
        if name == op.AND:
            return self._masked(node)
        if name == op.PROMISE:
            (lo, hi), (least, _), (_, most) = (self(arg) for arg in args)
            return index.clamp(lo, least, most), index.clamp(hi, least, most)
        bounds: Interval | None = node.value[0].value_bounds(node.value[1]) if name == op.CALL else None
        return bounds or _constants(node)

    def _masked(self, node: Node) -> Interval:
        value, mask = node.args
        least, most = _constants(node)
        if mask.is_const and mask.value < 0 and (-mask.value).bit_count() == 1:
            step = index.number(-mask.value)
            lo, hi = (index.mul(_divided(end, step), step) for end in self(value))
            return lo, hi
        if node.lo >= 0 or not _is_safe(mask) or (known := self.point(mask)) is None:
            return least, most
        # A mask such as size - 1 is positive, though its type does not say so.
        limit = build.cast(INDEX, known)
        positive = build.le(index.ZERO, limit)
        return build.select(positive, index.ZERO, least), build.select(positive, limit, most)

    def _sum(self, node: Node) -> Interval:
        offset, terms = index.decompose(node)
        ends = [(self(atom), scale) for atom, scale in terms.items()]
        return (
            index.combine([(both[scale < 0], scale) for both, scale in ends], offset),
            index.combine([(both[scale > 0], scale) for both, scale in ends], offset),
        )

    def _limited(self, node: Node) -> Interval:
        """A condition on several variables together, which no box can express, may still bound their sum."""
        lo, hi = self._integers[node] = self._sum(node)  # It stands in if a condition mentions the node.
        for margin, times in self._margins_in(node):
            rest = self._sum(index.combine(((node, 1), (margin, -times))))
            lo, hi = (index.maximum(lo, rest[0]), hi) if times > 0 else (lo, index.minimum(hi, rest[1]))
        for least, most in self._as_quotients(node) if self._margins else ():
            lo, hi = index.maximum(lo, least), index.minimum(hi, most)
        return lo, hi

    def _margins_in(self, node: Node) -> Iterator[tuple[Node, int]]:
        """Those that share several terms with a sum, and how many times it holds each."""
        scales = index.decompose(node)[1]
        for margin in self._margins:
            terms = index.decompose(margin)[1]
            shared = [atom for atom in terms if atom in scales and not atom.free.isdisjoint(self.box)]
            if len(shared) > 1 and scales[shared[0]] % terms[shared[0]] == 0:
                yield margin, scales[shared[0]] // terms[shared[0]]

    def _as_quotients(self, node: Node) -> Iterator[Interval]:
        """`(4 * a + b) / 2` is held as `2 * a + b / 2`, where a condition on `4 * a + b` would be missed."""
        for atom, scale in index.decompose(node)[1].items():
            for taken in self._taken_from(atom) if atom.op == op.DIV and atom.args[1].is_const else ():
                whole = index.add(atom.args[0], index.mul(taken, atom.args[1]))
                if _is_safe(whole):
                    lo, hi = [_divided(end, atom.args[1]) for end in self(whole)][:: 1 if scale > 0 else -1]
                    rest = self._sum(index.combine(((node, 1), (atom, -scale), (taken, -scale))))
                    yield (
                        index.add(index.scaled(lo, scale), rest[0]),
                        index.add(index.scaled(hi, scale), rest[1]),
                    )

    def _taken_from(self, quotient: Node) -> Iterator[Node]:
        """The terms that may have left a quotient whose numerator was a multiple of a margin."""
        kept, divisor = index.decompose(quotient.args[0])[1], quotient.args[1].value
        for margin in self._margins:
            terms = {a: k for a, k in index.decompose(margin)[1].items() if not a.free.isdisjoint(self.box)}
            shared = next((atom for atom in terms if atom in kept), None)
            if shared is None or kept[shared] % terms[shared] or any(a.op == op.DIV for a in terms):
                continue
            missing = {a: k * kept[shared] // terms[shared] for a, k in terms.items() if a not in kept}
            if missing and not any(k % divisor for k in missing.values()):
                yield index.combine((a, k // divisor) for a, k in missing.items())

    def _product(self, a: Interval, b: Interval) -> Interval:
        if a[0] is a[1] and b[0] is not b[1]:
            a, b = b, a
        if b[0] is b[1]:
            low, high = index.mul(a[0], b[0]), index.mul(a[1], b[0])
            rising = build.le(index.ZERO, b[0])
            return build.select(rising, low, high), build.select(rising, high, low)
        corners = [index.mul(x, y) for x in a for y in b]
        return index.minimum(*corners), index.maximum(*corners)

    def _quotient(self, node: Node) -> Interval:
        a, b = node.args
        if not _is_safe(a, b) or (node.op == op.SHR and not b.is_const):
            return _constants(node)
        lo, hi = self(a)
        if b.is_const and b.value >= 0:
            divisor = index.number(1 << b.value if node.op == op.SHR else b.value)
            return _divided(lo, divisor), _divided(hi, divisor)
        if (known := self.point(b)) is not None:
            divisor = build.cast(INDEX, known)
            low, high, rising = index.div(lo, divisor), index.div(hi, divisor), build.le(index.ZERO, divisor)
            return build.select(rising, low, high), build.select(rising, high, low)
        if b.lo >= 0:
            return index.minimum(lo, index.ZERO), index.maximum(hi, index.ZERO)
        most = index.maximum(hi, index.scaled(lo, -1))
        return index.scaled(most, -1), most

    def _wrapped(self, node: Node) -> Interval:
        """Exact bounds if they turn out to fit the type, and otherwise all that the type allows."""
        least, most = range_from_bounds(node.op, node.type, *node.args)
        fits_always = node.type.holds(least, most)
        is_scaling = node.op != op.SHL or node.args[1].is_const
        if max(-least, most) > 2 * _SAFE or not is_scaling or (node.type.bits == 64 and not fits_always):
            return _constants(node)
        lo, hi = self._unwrapped(node)
        if fits_always:
            return lo, hi
        limits = index.number(int(node.type.lo)), index.number(int(node.type.hi))
        fits = build.all_of((build.le(limits[0], lo), build.le(hi, limits[1])))
        first, last = _constants(node)
        return index.maximum(build.select(fits, lo, first), first), index.minimum(
            build.select(fits, hi, last), last
        )

    def _unwrapped(self, node: Node) -> Interval:
        a, b = self(node.args[0]), self(node.args[-1])
        if node.op == op.ADD:
            return index.add(a[0], b[0]), index.add(a[1], b[1])
        if node.op == op.SUB:
            return index.sub(a[0], b[1]), index.sub(a[1], b[0])
        if node.op == op.SHL:
            b = (index.number(1 << node.args[1].value),) * 2
        return a if node.op == op.CAST else self._product(a, b)

    def _truncated(self, node: Node) -> Interval:
        bounds = self.of_float(node.args[0])
        least, most = _constants(node)
        if bounds is None:
            return least, most
        # Out of range a cast may give anything, so the bounds must then admit anything.
        dtype = node.type if node.type.bits < 32 else I32
        source = node.args[0].type
        above = build.lt(build.const(source, dtype.lo - 1), bounds[0]) if node.type.signed else None
        fits = build.all_of(
            (
                above or build.lt(build.const(source, -1), bounds[0]),
                build.lt(bounds[1], build.const(source, dtype.hi + 1)),
            )
        )
        lo, hi = (build.cast(INDEX, build.cast(dtype, end)) for end in bounds)
        if not _is_safe(node):
            least, most = index.number(-_SAFE * 4), index.number(_SAFE * 4 - 1)
        return build.select(fits, lo, least), build.select(fits, hi, most)

    def of_float(self, node: Node) -> Interval | None:
        """Bounds of a float expression. If it can be NaN, one of them is NaN or infinite."""
        if node not in self._floats:
            value = self.point(node)
            result = (value, value) if value is not None else self._float(node)
            if result is None and math.isfinite(node.lo) and math.isfinite(node.hi):
                result = build.const(node.type, node.lo), build.const(node.type, node.hi)
            self._floats[node] = result
        return self._floats[node]

    def _float(self, node: Node) -> Interval | None:
        name, dtype = node.op, node.type
        if name == op.CAST and not node.args[0].type.is_float:
            lo, hi = self(node.args[0])
            return (build.cast(dtype, lo), build.cast(dtype, hi)) if _is_safe(node.args[0]) else None
        if name not in _FLOAT_OPERATIONS:
            return None
        parts = [self.of_float(arg) for arg in node.args[name == op.SELECT :]]
        if name in (op.MIN, op.MAX) and parts[0] is None and parts[1] is not None:
            parts[0] = build.const(dtype, -math.inf), build.const(dtype, math.inf)
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        if name in (op.MIN, op.MAX):
            return _float_extremum(node, *known)
        (lo, hi), *others = known
        if name == op.SELECT:
            return _float_hull(dtype, [lo, hi, *others[0]])
        if name == op.ABS:
            lo, hi = _numbers_or_all(node.args[0], lo, hi)
            return build.const(dtype, 0), build.binary(op.MAX, build.negate(lo), hi)
        if name == op.NEG:
            return build.negate(hi), build.negate(lo)
        if name == op.SUB:
            others[0] = others[0][::-1]
        if name not in (op.MUL, op.DIV, op.FMA):
            return build.rebuild(node, (lo, *(o[0] for o in others))), build.rebuild(
                node, (hi, *(o[1] for o in others))
            )
        factor = node.args[1]
        avoids_zero = 0 < factor.lo <= factor.hi < math.inf or -math.inf < factor.lo <= factor.hi < 0
        if name == op.DIV and others[0][0] is not others[0][1] and not avoids_zero:
            return None
        added = others[1] if name == op.FMA else ()
        if factor.is_const:
            low, high = (lo, hi) if factor.value >= 0 else (hi, lo)
            return build.rebuild(node, (low, factor, *added[:1])), build.rebuild(
                node, (high, factor, *added[1:])
            )
        corners = itertools.product((lo, hi), *others)
        return _float_hull(dtype, [build.rebuild(node, corner) for corner in corners])


_FLOAT_OPERATIONS = op.ROUNDINGS | {
    *(op.ADD, op.SUB, op.MUL, op.DIV, op.FMA, op.NEG, op.ABS, op.SQRT, op.MIN, op.MAX, op.SELECT, op.CAST)
}


def _numbers_or_all(node: Node, lo: Node, hi: Node) -> Interval:
    """The whole line unless both ends are finite, which shows that the node cannot be NaN."""
    if node.op in (op.MIN, op.MAX) or (math.isfinite(node.lo) and math.isfinite(node.hi)):
        return lo, hi
    least, most = build.const(lo.type, -math.inf), build.const(lo.type, math.inf)
    finite = build.all_of(build.lt(build.absolute(end), most) for end in (lo, hi))
    return build.select(finite, lo, least), build.select(finite, hi, most)


def _float_extremum(node: Node, a: Interval, b: Interval) -> Interval:
    """A NaN as first operand gives the second, and as second operand is passed on."""
    a, b = _numbers_or_all(node.args[0], *a), _numbers_or_all(node.args[1], *b)
    lo, hi = (build.binary(node.op, *ends) for ends in zip(a, b, strict=True))
    least, most = build.const(lo.type, -math.inf), build.const(lo.type, math.inf)
    is_number = build.binary(op.OR, build.lt(least, b[0]), build.lt(b[1], most))
    return build.select(is_number, lo, least), build.select(is_number, hi, most)


def _float_hull(dtype: DType, values: list[Node]) -> Interval:
    values = list(dict.fromkeys(values))
    lo = hi = values[0]
    for value in values[1:]:
        lo, hi = build.binary(op.MIN, lo, value), build.binary(op.MAX, hi, value)
    # min and max may drop a NaN, which the lower bound has to keep.
    numbers = [build.eq(v, v) for v in values if not (math.isfinite(v.lo) and math.isfinite(v.hi))]
    return build.select(build.all_of(numbers), lo, build.const(dtype, -math.inf)), hi


def narrowed(box: Box, condition: Node) -> dict[Variable, Interval]:
    """A box that still holds every point where the condition does."""
    result = dict(box)
    for margin in (part for whole in slacks(condition) for part in split_slack(whole)):
        for variable in box:
            limits = solve(margin, variable) if variable in margin.free else None
            if limits is None:
                continue
            over, (lo, hi) = Intervals(result), result[variable]
            result[variable] = (
                lo if limits[0] is None else index.maximum(lo, over(limits[0])[0]),
                hi if limits[1] is None else index.minimum(hi, over(limits[1])[1]),
            )
    return result
