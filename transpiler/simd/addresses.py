"""Sorts the loads whose lanes lie at no fixed distances by how they can best be gathered."""

from functools import cached_property

from ..analysis.intervals import Intervals
from ..ir import build, index, op
from ..ir.node import Node, Variable, make
from ..ir.stmt import For, base_pointer
from ..ir.term import Term, where
from ..ir.traverse import Rewriter, find, postorder
from ..ir.types import BOOL, I32, INDEX, U32
from .neighbours import Neighbour, find_neighbours, word_for
from .positions import Positions
lazy from .narrow import Narrower

# Operands: a pointer, a scalar offset, and each lane's position in a short table there. Value is its length.
TABLE_LOAD = "table_load"
# Operands: a plain load that depends on the variable in value, and what that variable is in each lane.
PLANE_LOAD = "plane_load"
# Operands: a pointer, a scalar offset, and int32 lanes to add to it. Value is the element's type.
GATHER = "gather"
# The same, for the word that starts at each of those elements. Value is its type.
WORD_GATHER = "word_gather"

_MOST_PLANES = 17
_REACH = 1 << 30


def _as_element(lanes: Node, load: Node) -> Node:
    """From 32-bit lanes, in which a narrower element has zeros above it."""
    is_known = load.lo >= 0 and not lanes.type.is_float
    return build.cast(load.type, build.assume(lanes, load.lo, load.hi) if is_known else lanes)


class Addresses:
    """`conditions` collects what must hold of the buffers for the result to be right."""

    def __init__(self, narrower: Narrower, loop: For, inner: set[Variable]) -> None:
        self.conditions: list[Node] = []
        self._narrower, self._inner, self._body = narrower, inner, loop.body
        self._exact = Positions(narrower.is_simple, self._ensure_fit)
        self._over_loop = Intervals({loop.variable: (loop.lo, loop.hi)})
        self._shifts_by_lanes = narrower.isa.operation(op.SHR, U32, narrower.isa.most_bits) is not None
        self._planes: dict[Node, Variable] = {}

    def load(self, node: Node) -> Node:
        pointer, offset = node.args
        if not self._is_gathered(node):
            return node
        found = self._from_table(node) or self._from_planes(node) or self._from_word(node)
        if (
            found is None
            and not self._is_plain_look_up(node)
            and (parts := self._parts(pointer, offset)) is not None
        ):
            if node.type.bits > 32:
                return make(op.LOAD, node.type, (pointer, self._joined(*parts)), node.value)
            lanes = node.type if node.type.bits == 32 else U32
            found = _as_element(make(GATHER, lanes, (pointer, *parts), node.type), node)
        # Narrowing may show that the lanes are all alike, and only a vector can be gathered.
        if found is None or not self._narrower.varies(found):
            return node
        return found if node.type.is_float else build.assume(found, node.lo, node.hi)

    def offset(self, pointer: Node, offset: Node) -> Node:
        """For a store, with as much as possible computed in vectors."""
        parts = None if self._narrower.is_simple(offset) else self._parts(pointer, offset)
        return offset if parts is None else self._joined(*parts)

    def _is_gathered(self, load: Node) -> bool:
        return not self._narrower.is_simple(load.args[1]) and self._narrower.isa.has_lanes(load.type)

    def _ensure_fit(self, node: Node) -> bool:
        """A coordinate such as `x * step` is tested once, over the whole row, for being an int32."""
        moving = (n for n in postorder([node], self._narrower.varies) if self._narrower.varies(n))
        if (
            not self._inner.isdisjoint(node.free)
            or find([node], op.LOAD, op.EXTERN)
            or any(n.type is not INDEX for n in moving)
        ):
            return False
        lo, hi = self._over_loop(node)
        tests = [build.le(index.number(int(I32.lo)), lo), build.le(hi, index.number(int(I32.hi)))]
        if build.FALSE in tests:
            return False
        self.conditions += tests
        return True

    @staticmethod
    def _joined(scalar: Node, lanes: Node) -> Node:
        return index.add(scalar, make(op.CAST, INDEX, (lanes,)))

    def _is_plain_look_up(self, node: Node) -> bool:
        """Whether the positions are already in memory, where a loop over the lanes would have to put them."""
        atoms = index.decompose(self._moving(node.args[1]))[1]
        return self._narrower.isa.gather_nearby(node.type, self._narrower.isa.most_bits) is None and all(
            atom.op == op.CAST
            and atom.args[0].op == op.LOAD
            and self._narrower.is_simple(atom.args[0].args[1])
            for atom in atoms
        )

    def _moving(self, offset: Node) -> Node:
        return index.compose(
            0, {a: k for a, k in index.decompose(offset)[1].items() if self._narrower.varies(a)}
        )

    def _parts(self, pointer: Node, offset: Node) -> tuple[Node, Node] | None:
        """The offset as a scalar plus int32 lanes, if that is exact."""
        moving, layout = self._moving(offset), base_pointer(pointer).source
        constant, terms = index.decompose(offset)
        # With a stride that is not a constant, plain C does as well.
        is_regular = all(
            n.op in (op.VAR, op.LINEAR, op.MUL) for n in postorder([moving], self._narrower.varies)
        )
        if is_regular or layout is None or abs(constant) >= _REACH:
            return None
        # Without the other rows' terms and the constant, it is about a distance within the buffer.
        within = {a: k for a, k in terms.items() if a.op != op.MUL or self._narrower.varies(a)}
        part = moving if moving.fits(I32) else index.compose(0, within)
        if (lanes := self._exact(self._with_int32_limits(part))) is None:
            return None
        if part is not moving or not moving.fits(I32):
            least, most = layout.offsets()
            self.conditions.append(build.lt(index.sub(most, least), index.number(_REACH)))
        return index.sub(offset, part), self._narrower(lanes)

    def _with_int32_limits(self, node: Node) -> Node:
        """Scalar limits, such as an image's width, are tested once for being int32, which bounds a clamp."""

        def limit(part: Node) -> Node:
            if part.type is not INDEX or part.op not in (op.MIN, op.MAX) or part.fits(I32):
                return part
            fixed = [a for a in part.args if self._inner.isdisjoint(a.free) and not self._narrower.varies(a)]
            if find(fixed, op.LOAD):
                return part
            self.conditions += [build.eq(a, index.saturate(a)) for a in fixed]
            args = [build.assume(a, I32.lo, I32.hi) if a in fixed else a for a in part.args]
            return make(part.op, INDEX, tuple(args))

        return Rewriter(limit, touching=frozenset(self._narrower.patterns.varying))(node)

    def _from_table(self, node: Node) -> Node | None:
        pointer, offset = node.args
        narrower, moving, layout = self._narrower, self._moving(offset), base_pointer(pointer).source
        length = moving.hi - moving.lo + 1
        if layout is None or length > narrower.isa.longest_table(node.type) or length * node.type.bytes < 4:
            return None
        start = index.shifted(index.sub(offset, moving), int(moving.lo))
        position = self._exact(index.shifted(moving, -int(moving.lo)))
        if position is None or not self._inner.isdisjoint(start.free) or find([start], op.LOAD):
            return None
        # Bounds inference may have known more than the range does, and so have checked less of the table.
        least, most = layout.offsets()
        self.conditions += [build.le(least, start), build.le(index.shifted(start, int(length) - 1), most)]
        return make(TABLE_LOAD, node.type, (pointer, start, narrower.narrowest(position)), int(length))

    def _from_planes(self, node: Node) -> Node | None:
        """Where data picks among a few planes, each that some lane wants is loaded whole."""
        narrower, keys, pending = self._narrower, set(), [node.args[1]]
        while pending:
            part = pending.pop()
            if narrower.is_simple(part):
                continue
            if part.op in (op.LINEAR, op.MUL):
                pending += part.args
            else:
                keys.add(part)
        if len(keys) != 1:
            return None
        [key] = keys
        few = _MOST_PLANES if narrower.isa.most_bits // node.type.bits >= 8 else 4
        # Each slot of a register takes part in the search for the first and the last plane.
        fills = narrower.patterns.lanes * 32 >= narrower.isa.least_bits
        if (
            not fills
            or key.hi - key.lo >= few
            or not find([key], op.LOAD)
            or (lanes := self._exact(key)) is None
        ):
            return None
        plane = self._planes.setdefault(key, Variable("plane", INDEX, (key.lo, key.hi)))
        offset = Rewriter(replacements={key: plane})(node.args[1])
        pattern = narrower.patterns(offset)
        if pattern is None or max(pattern[1]) - min(pattern[1]) > 2 * len(pattern[1]):
            return None
        load = make(op.LOAD, node.type, (node.args[0], offset), node.value)
        return make(PLANE_LOAD, node.type, (load, narrower(lanes)), plane)

    @cached_property
    def _neighbours(self) -> dict[Node, Neighbour]:
        return find_neighbours(self._body, self._suits_words, self._narrower.varies, self._shifts_by_lanes)

    def _suits_words(self, load: Node) -> bool:
        """Along one row the lanes are likely to lie in a short span, which is better still."""
        narrower, isa, layout = self._narrower, self._narrower.isa, base_pointer(load.args[0]).source
        if not (isa.gathers_words and self._is_gathered(load) and layout):
            return False
        # Put together lane by lane, 64-bit words cost as much as they save.
        pairs = isa.gathers_pairs and layout.read_only and narrower.patterns.lanes * 64 >= isa.most_bits
        if load.type.bits > (32 if pairs else 16) or load.type is BOOL:
            return False
        atoms = [atom for atom in index.decompose(load.args[1])[1] if not narrower.is_simple(atom)]
        is_along_row = len(atoms) <= 1 and all(atom.op != op.MUL for atom in atoms)
        return not layout.is_sparse and not (is_along_row and isa.gather_nearby(load.type, isa.most_bits))

    def _from_word(self, node: Node) -> Node | None:
        """A word that would run past the buffer's end is read from further back."""
        if (neighbour := self._neighbours.get(node)) is None:
            return None
        pointer, word_type, narrower = node.args[0], word_for(node.type), self._narrower
        least, most = base_pointer(pointer).source.offsets()
        span, spare = index.sub(most, least), word_type.bits // node.type.bits - 1
        tests = [build.le(index.number(spare), span), build.lt(span, index.number(_REACH))]
        first, slide = (
            self._exact(self._with_int32_limits(x))
            for x in (index.sub(neighbour.first, least), neighbour.slide)
        )
        if first is None or slide is None or build.FALSE in tests:
            return None
        self.conditions += tests
        wanted = Term(narrower(first))
        start = wanted if neighbour.is_full else wanted.min(Term(index.shifted(span, -spare)).to(I32))
        word = Term(make(WORD_GATHER, word_type, (pointer, least, start.node), word_type))
        skipped = Term(narrower(slide)) + (0 if neighbour.is_full else wanted - start)
        if word_type.bits == 64:
            low, high = word.to(U32), (word >> 32).to(U32)
            return (high if neighbour.place else where(skipped.eq(0), low, high)).bits_as(node.type).node
        bits = node.type.bits
        if self._shifts_by_lanes:
            word >>= (skipped << bits.bit_length() - 1).to(U32)
        else:
            for step in (2, 1) if spare > 1 else (1,):
                word = where((skipped & step).eq(0), word, word >> step * bits)
        return _as_element(((word >> neighbour.place * bits) & (1 << bits) - 1).node, node)
