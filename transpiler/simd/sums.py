"""Flattens a sum of products, and rebuilds it with the fewest and narrowest operations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from ..ir import build, index, op
from ..ir.node import Node, make
from ..ir.ranges import uncast, wraps
from ..ir.types import I32, U8, DType, Number, narrowest_integer
from .isa import PAIR_SUM, WEIGHTED_SUM
from .products import quad_kind
lazy from .narrow import Narrower


@dataclass(eq=False)
class _Product:
    """`scale * value * factor`, where the factor may be missing."""

    value: Node
    scale: int
    factor: Node | None = None

    def weight_range(self) -> tuple[Number, Number]:
        ends = [self.scale * end for end in ((self.factor.lo, self.factor.hi) if self.factor else (1,))]
        return min(ends), max(ends)

    def range(self) -> tuple[Number, Number]:
        ends = [end * weight for end in (self.value.lo, self.value.hi) for weight in self.weight_range()]
        return min(ends), max(ends)


def _total_range(products: list[_Product]) -> tuple[Number, Number]:
    ranges = [product.range() for product in products]
    return sum(lo for lo, _ in ranges), sum(hi for _, hi in ranges)


def _fits(bits: int, bounds: tuple[Number, Number]) -> bool:
    found = narrowest_integer(*bounds)
    return found is not None and found.bits <= bits


class Sum:
    def __init__(self, narrower: Narrower, root: Node, result: DType) -> None:
        self._narrower, self._root, self._result = narrower, root, result
        self._scales: dict[tuple[Node, Node | None], int] = {}
        self._uniform = build.const(result, 0)
        pending = [(root, 1)]
        while pending:
            pending += self._collect(*pending.pop())[::-1]

    def _collect(self, node: Node, scale: int) -> list[tuple[Node, int]]:
        """Files the node as a term, or gives its parts."""
        narrower, result = self._narrower, self._result
        if not narrower.varies(node):
            self._uniform = build.add(
                self._uniform, build.mul(build.cast(result, node), build.const(result, scale))
            )
            return []
        is_own = node is self._root or narrower.uses[node] <= 1
        node, factor = uncast(node), None
        is_own &= node is self._root or narrower.uses[node] <= 1
        # A narrow sum is better scaled once than term by term in wide lanes.
        keeps_whole = abs(scale) != 1 and result.bits >= 32 and _fits(result.bits // 2, (node.lo, node.hi))
        if is_own and not keeps_whole and node.args and (node.type.bits >= result.bits or not wraps(node)):
            a, b = node.args[0], node.args[-1]
            if node.op in (op.ADD, op.SUB):
                return [(a, scale), (b, scale if node.op == op.ADD else -scale)]
            if node.op in (op.MUL, op.SHL) and b.is_const:
                return [(a, scale * (b.value if node.op == op.MUL else 1 << b.value))]
            if node.op == op.MUL:
                node, factor = map(uncast, (a, b) if narrower.varies(a) else (b, a))
        self._scales[node, factor] = self._scales.get((node, factor), 0) + scale
        return []

    def build(self) -> Node:
        signed = self._result.as_signed
        products = [
            _Product(value, signed.wrap(scale), factor) for (value, factor), scale in self._scales.items()
        ]
        products = [product for product in products if product.scale]
        quads = self._take_quads(products) if self._narrower.pairs and self._result.bits == 32 else []
        total = self._add_up(products, self._result, self._uniform)
        for name, operands in quads:
            total = build.cast(self._result, make(name, I32, (build.cast(I32, total), *operands)))
        return total

    def _take_quads(self, products: list[_Product]) -> list[tuple[str, list[Node]]]:
        """Removes the products of bytes that lie in fours, each lane's next to the last's."""
        narrower, quads = self._narrower, []
        candidates = [p for p in products if p.value.op == op.LOAD and p.value.type.bits == 8]
        candidates.sort(key=self._address_order())
        while len(four := candidates[:4]) == 4:
            pattern = narrower.patterns(four[0].value.args[1])
            values, ends = four[0].value.type, [end for p in four for end in p.weight_range()]
            kind = quad_kind(narrower.isa, values, min(ends), max(ends))
            is_quad = pattern is not None and pattern[1][1] - pattern[1][0] == 4
            is_quad &= all(are_neighbours(a.value, b.value) for a, b in pairwise(four))
            if not is_quad or kind is None:
                del candidates[0]
                continue
            sides = [p.value for p in four], [self._weight(p, kind[1]) for p in four]
            quads.append((kind[0], [node for side in sides[:: 1 if values is U8 else -1] for node in side]))
            del candidates[:4]
            products[:] = [p for p in products if p not in four]
        return quads

    def _add_up(self, products: list[_Product], result: DType, start: Node) -> Node:
        isa, pairs = self._narrower.isa, self._narrower.pairs
        products, runs = self._sum_narrow_runs(products, result) if result.bits >= 32 else (products, [])
        parts, less = [build.cast(result, run) for run in runs], list[Node]()
        if pairs and isa.sums_products and result.bits > 8 and isa.has_lanes(result):
            products, terms = self._take_widening(products, result.bits // 2)
            # Negating a factor would widen it, so such products are summed apart.
            negated = {_Product(p.value, -p.scale, p.factor): p for p in products if p.factor and p.scale < 0}
            wide, subtracted = self._take_widening([*negated], result.bits // 2)
            if subtracted:
                products = [p for p in products if p not in {negated[n] for n in negated if n not in wide}]
                less.append(make(WEIGHTED_SUM, result, (build.const(result, 0), *subtracted)))
            terms += [node for run in runs for node in (run, build.const(run.type, 1))]
            if len(terms) > 2 or (terms and not (terms[1].equals(1) and start.equals(0) and not products)):
                total = make(WEIGHTED_SUM, result, (self._add_plainly(products, [], start), *terms))
                return reduce(build.sub, less, total)
            parts = [build.cast(result, value) for value in terms[:1]]
        elif pairs and (types := isa.pair_types(result.bits)):
            products = self._sum_pairs(products, result, types, parts)
        return reduce(build.sub, less, self._add_plainly(products, parts, start))

    def _take_widening(self, products: list[_Product], bits: int) -> tuple[list[_Product], list[Node]]:
        """The products with a factor that is wider than this, and each value and weight of the others."""
        narrower, rest, terms = self._narrower, list[_Product](), list[Node]()
        for product in sorted(products, key=self._address_order()):
            value, (least, most) = product.value, product.weight_range()
            values, weights = narrowest_integer(value.lo, value.hi), narrowest_integer(least, most)
            # A constant's sign can become a subtraction.
            is_light = _fits(bits, (-most, -least) if least == most < 0 else (least, most))
            if values and weights and values.bits <= bits and is_light:
                weight = self._weight(product, weights.with_bits(max(bits, weights.bits)))
                terms += narrower.to(value, values.with_bits(bits)), build.assume(weight, least, most)
            else:
                rest.append(product)
        return rest, terms

    def _add_plainly(self, products: list[_Product], parts: list[Node], start: Node) -> Node:
        result = start.type
        groups: dict[int, list[_Product]] = {}
        for product in products:
            groups.setdefault(abs(product.scale), []).append(product)
        subtracted: list[Node] = []
        for scale, group in groups.items():
            plus, minus = (
                [self._unscaled(p, result) for p in group if (p.scale > 0) == sign] for sign in (True, False)
            )
            inner = reduce(build.sub, minus, _tree(plus)) if plus else _tree(minus)
            (parts if plus else subtracted).append(_times(inner, scale))
        if not parts and not subtracted:
            return start
        if not parts:
            return reduce(build.sub, subtracted, start)
        return build.add(reduce(build.sub, subtracted, _tree(parts)), start)

    def _unscaled(self, product: _Product, result: DType) -> Node:
        to = self._narrower.to
        if product.factor is None:
            return to(product.value, result)
        exact = narrowest_integer(*_Product(product.value, 1, product.factor).range())
        lanes = result if exact is None or exact.bits >= result.bits else exact
        return build.cast(result, build.mul(to(product.value, lanes), to(product.factor, lanes)))

    def _sum_narrow_runs(self, products: list[_Product], result: DType) -> tuple[list[_Product], list[Node]]:
        """Terms whose sum fits lanes half as wide are added there. Gives the others, and those sums."""
        rest, totals = list[_Product](), list[Node]()
        runs: list[list[_Product]] = [[]]
        for product in products:
            if not _fits(result.bits // 2, product.range()):
                rest.append(product)
            elif _fits(result.bits // 2, _total_range([*runs[-1], product])):
                runs[-1].append(product)
            else:
                runs.append([product])
        for run in runs:
            lanes = narrowest_integer(*_total_range(run)) if len(run) > 2 else None
            if lanes is None:
                rest += run
            else:
                total = build.assume(self._add_up(run, lanes, build.const(lanes, 0)), *_total_range(run))
                totals.append(build.cast(lanes.with_bits(result.bits // 2), total))
        return rest, totals

    def _sum_pairs(
        self, products: list[_Product], result: DType, types: tuple[DType, DType], parts: list[Node]
    ) -> list[_Product]:
        values, weights = types
        rest: list[_Product] = []
        usable: list[_Product] = []
        for product in products:
            if product.factor and not product.value.fits(values):
                product = _Product(product.factor, product.scale, product.value)
            fits = (
                product.value.fits(values)
                and weights.holds(*product.weight_range())
                and self._narrower.varies(product.value)
            )
            (usable if fits else rest).append(product)
        usable.sort(key=self._address_order())

        def joinable(a: _Product, b: _Product) -> bool:
            # The 16-bit instruction saturates where the 32-bit one wraps.
            return result.bits >= 32 or result.as_signed.holds(*_total_range([a, b]))

        lonely: list[_Product] = []
        pairs: list[tuple[_Product, _Product | None]] = []
        while usable:
            first = usable.pop(0)
            if usable and are_neighbours(first.value, usable[0].value) and joinable(first, usable[0]):
                pairs.append((first, usable.pop(0)))
            elif abs(first.scale) == 1 and first.factor is None:
                rest.append(first)
            elif lonely and joinable(lonely[-1], first):
                pairs.append((lonely.pop(), first))
            else:
                lonely.append(first)
        for product in lonely:
            if result.bits >= 32 or result.as_signed.holds(*product.range()):
                pairs.append((product, None))
            else:
                rest.append(product)
        for a, b in pairs:
            second = (self._narrower.to(b.value, values), self._weight(b, weights)) if b else None
            value = self._narrower.to(a.value, values)
            operands = (value, self._weight(a, weights), *(second or (value, build.const(weights, 0))))
            parts.append(build.cast(result, make(PAIR_SUM, result.as_signed, operands)))
        return rest

    def _weight(self, product: _Product, dtype: DType) -> Node:
        scale = build.const(dtype, product.scale)
        return build.mul(self._narrower.to(product.factor, dtype), scale) if product.factor else scale

    @staticmethod
    def _address_order() -> Callable[[_Product], tuple[int, int]]:
        rows: dict[object, int] = {}

        def key(product: _Product) -> tuple[int, int]:
            value = product.value
            base, offset = index.split_offset(value.args[1]) if value.op == op.LOAD else (value, 0)
            return rows.setdefault((value.args[:1], base), len(rows)), offset

        return key


def are_neighbours(a: Node, b: Node) -> bool:
    return a.op == b.op == op.LOAD and a.args[0] is b.args[0] and index.sub(b.args[1], a.args[1]) is index.ONE


def _tree(parts: list[Node]) -> Node:
    """Adds in pairs, so that no long chain holds the processor up."""
    while len(parts) > 1:
        parts = [reduce(build.add, parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0]


def _times(value: Node, scale: int) -> Node:
    if scale.bit_count() != 1:
        return build.mul(value, build.const(value.type, scale))
    if scale == 2:
        return build.add(value, value)
    return build.binary(op.SHL, value, build.const(value.type, scale.bit_length() - 1))
