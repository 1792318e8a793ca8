"""Loads, stores, shuffles and look-ups on HVX.

A load of less than a vector reads the aligned blocks that hold its bytes, as an unaligned one does.
"""

from collections.abc import Sequence

from ...ir import build, index, op
from ...ir.node import Node, make
from ...ir.stmt import Stmt, VectorAccess, VectorStore
from ...ir.traverse import Rewriter
from ...ir.types import I32, U8, DType, dtype
from ..isa import Permute, Pick, Window
from ..shuffles import (
    Byte,
    by_unzipping,
    by_zipping,
    is_run,
    loaded_bytes,
    sources_of,
    stored_bytes,
    unchanged,
)
from .networks import Places, one_network, two_networks
from .registers import broadcast, call, constant, halves, size_letter, to_predicate, vector
from .table import shift

_MOST_READS = 8
_LONGEST_PIECE = 256  # a position is a byte


def read(pointer: Node, offset: Node, size: int, bits: int) -> Node:
    template = "tp_load({})" if size * 8 == bits else f"tp_load_part({{}}, {size})"
    return make(op.VECTOR_LOAD, vector(bits), (pointer, offset), VectorAccess(template, size))


def _zip(a: Node, b: Node, size: int, half: int) -> Node:
    return halves(call("W_vshuff_VVR", b, a, -size))[half]


def _unzip(a: Node, b: Node, size: int, odd: int) -> Node:
    if size == 4:
        return halves(call("W_vdeal_VVR", b, a, -size))[odd]
    s, wide = (size_letter(dtype("int", bits)) for bits in (size * 8, size * 16))
    return call(f"V{s}_vpack{'o' if odd else 'e'}_V{wide}V{wide}", b, a)


def _routed(source: Node, places: Places) -> Node | None:
    bits, width = source.type.bits, len(places)
    turns = {(place - at) % width for at, place in enumerate(places) if place is not None}
    if len(turns) == 1:
        return call("V_vror_VR", source, *turns) if turns != {0} else source
    for name, is_reversed in (("V_vdelta_VV", False), ("V_vrdelta_VV", True)):
        if controls := one_network(places, is_reversed):
            return call(name, source, constant(U8, controls, bits, "route"))
    if (both := two_networks(places)) is None:
        return None
    first, second = (constant(U8, controls, bits, "route") for controls in both)
    return call("V_vdelta_VV", call("V_vrdelta_VV", source, first), second)


def _merged(parts: dict[Node, list[int]], width: int) -> Node:
    """Each register gives the bytes at its own places."""
    result, *others = parts
    for part in others:
        mask = constant(U8, [255 * (i in set(parts[part])) for i in range(width)], width * 8, "places")
        result = call("V_vmux_QVV", to_predicate(mask), part, result)
    return result


def _by_pattern(wanted: list[Byte]) -> Node | None:
    return (
        unchanged(wanted)
        or by_zipping(wanted, _zip, (4, 2, 1), 2)
        or by_unzipping(wanted, _unzip, (1, 2, 4), 3)
    )


def _by_routing(wanted: list[Byte]) -> Node | None:
    width, bytes_ = len(wanted), [byte if isinstance(byte, tuple) else None for byte in wanted]
    places = {source: [b[1] for b in bytes_ if b and b[0] is source] for source in sources_of(wanted)}
    if sum(len(set(each)) for each in places.values()) == len(set().union(*places.values())):
        return _routed(_merged(places, width), [byte and byte[1] for byte in bytes_])
    parts: dict[Node, list[int]] = {}
    for source in places:
        own = [byte[1] if byte and byte[0] is source else None for byte in bytes_]
        if (routed := _routed(source, own)) is None:
            return None
        parts.setdefault(routed, []).extend(i for i, place in enumerate(own) if place is not None)
    return _merged(parts, width)


def _by_looking_up(wanted: list[Byte]) -> Node | None:
    """Any bytes of one or two registers, however often each is repeated."""
    width, sources = len(wanted), sources_of(wanted)
    if len(sources) * width > _LONGEST_PIECE:
        return None
    places = [sources.index(b[0]) * width + b[1] if isinstance(b, tuple) else 0 for b in wanted]
    return look_up(U8, sources, max(places) + 1, constant(U8, places, width * 8, "places"))


def load(window: Window, offsets: Sequence[int], bits: int) -> Node | None:
    element, count = window.element, bits // window.element.bits

    def piece(start: int, length: int) -> Node:
        return read(window.pointer, index.shifted(window.base, start), length * element.bytes, bits)

    if len(set(offsets)) == 1:
        return broadcast(build.load(window.pointer, index.shifted(window.base, offsets[0]), element), bits)
    if is_run(offsets):
        return piece(offsets[0], len(offsets))
    # Whole pixels are read, so that their channels share the reads.
    step = max(offsets[1] - offsets[0], 1)
    first = min(offsets) - ((min(offsets) - window.least) % step if is_run(offsets, step) else 0)
    # Reads that end with the window are whole, which costs less.
    latest = window.most + 1 - -(-(max(offsets) + 1 - first) // count) * count
    first = latest if window.least <= latest < first else first
    starts = sorted({x - (x - first) % count for x in offsets})
    if len(starts) > _MOST_READS:
        return None
    reads = {start: piece(start, min(count, window.most + 1 - start)) for start in starts}
    wanted = loaded_bytes(offsets, reads, count, element.bytes)
    wanted += [None] * (bits // 8 - len(wanted))
    return _by_pattern(wanted) or _by_routing(wanted) or _by_looking_up(wanted)


def load_widened(window: Window, offsets: Sequence[int], result: DType, bits: int) -> Node | None:
    """Every other element is a half of a wider lane already."""
    element = window.element
    if result.bits != 2 * element.bits or len(offsets) < 2 or not is_run(offsets, 2):
        return None
    skipped = offsets[0] - window.least
    is_odd = skipped % 2 == 1 or (skipped > 0 and offsets[-1] == window.most)
    both = load(window, range(offsets[0] - is_odd, min(offsets[-1] + 1 - is_odd, window.most) + 1), bits)
    places = build.const(I32, element.bits)
    if both and not is_odd and not element.signed:
        return call("V_vand_VV", both, broadcast(build.const(result, element.hi), bits))
    high = both if is_odd or not both else shift(op.SHL, result, both, places)
    return high and shift(op.SHR, element.wider, high, places)


def _routed_once(wanted: list[Byte], width: int) -> list[Byte]:
    """A register whose bytes all go to different places in theirs, as a channel's do, is routed once."""
    moved: dict[Node, Node] = {}
    for source in sources_of(wanted):
        own = [(at % width, b[1]) for at, b in enumerate(wanted) if isinstance(b, tuple) and b[0] is source]
        places = dict(own)
        routed = _routed(source, [places.get(at) for at in range(width)]) if len(places) == len(own) else None
        if routed is None:
            return wanted
        moved[source] = routed
    return [(moved[b[0]], at % width) if isinstance(b, tuple) else b for at, b in enumerate(wanted)]


def store(window: Window, sources: Sequence[Node], picks: Sequence[Pick]) -> list[Stmt] | None:
    size, width = window.element.bytes, sources[0].type.bits // 8
    # A register that is stored twice, as a repeated channel is, has to count as two.
    stand_ins = [build.intrinsic(f"{i}", sources[0].type) for i in range(len(sources))]
    wanted, starts = stored_bytes(stand_ins, picks, size), range(0, len(picks) * size, width)

    def pieces(every: list[Byte]) -> list[list[Byte]]:
        return [[*every[at : at + width], *[None] * (at + width - len(every))] for at in starts]

    values = [_by_pattern(piece) for piece in pieces(wanted)]
    if None in values:
        values = [_by_routing(piece) for piece in pieces(_routed_once(wanted, width))]
    real, result = Rewriter(replacements=dict(zip(stand_ins, sources, strict=True))), list[Stmt]()
    for at, value in zip(starts, values, strict=True):
        if value is None:
            return None
        length = min(width, len(wanted) - at)
        template = "tp_store({}, {})" if length == width else f"tp_store_part({{}}, {{}}, {length})"
        place = index.shifted(window.base, window.least + at // size)
        result.append(VectorStore(window.pointer, place, real(value), VectorAccess(template, length)))
    return result


def look_up(element: DType, table: Sequence[Node], length: int, at: Node) -> Node:
    """Each byte of `at` picks an entry. Halfwords come as a pair: the even bytes', and the odd bytes'."""
    s, count = size_letter(element), at.type.bits // element.bits
    step = 32 // element.bytes  # the entries that one instruction looks among
    names = (
        ("Vb_vlut32_VbVbR", "Vb_vlut32or_VbVbVbR") if s == "b" else ("Wh_vlut16_VbVhR", "Wh_vlut16or_WhVbVhR")
    )
    shuffled = [call(f"V{s}_vshuff_V{s}", register).called("table") for register in table]
    result: list[Node] = []
    for part in range(min(-(-length // step), len(table) * count // step)):
        result = [call(names[bool(result)], *result, at, shuffled[part * step // count], part)]
    return result[0]


def permute(element: DType, bits: int, length: int) -> Permute:
    def emit(table: Sequence[Node], at: Node) -> Node:
        found = look_up(element, table, length, at)
        return found if element.bits == 8 else halves(found)[0]

    return Permute(min(length, _LONGEST_PIECE), True, emit, table_bits=bits)
