"""Finding the zips and unzips that gather a register's bytes from other registers."""

from collections.abc import Callable, Sequence

from ..ir.node import Node
from .isa import Pick, Window

# For each byte of a result: its register and its place there, ZEROED, or None if any value serves.
Byte = tuple[Node, int] | str | None
ZEROED = "zeroed"
# Takes two registers, the size of a unit in bytes, and which of its two results is wanted.
Shuffle = Callable[[Node, Node, int, int], Node]


def sources_of(wanted: Sequence[Byte]) -> list[Node]:
    return list(dict.fromkeys(byte[0] for byte in wanted if isinstance(byte, tuple)))


def unchanged(wanted: Sequence[Byte]) -> Node | None:
    """The register that already has them all in place."""
    sources = sources_of(wanted)
    is_whole = len(sources) == 1 and all(byte in (None, (sources[0], i)) for i, byte in enumerate(wanted))
    return sources[0] if is_whole else None


def by_zipping(wanted: list[Byte], zip_: Shuffle, sizes: Sequence[int], depth: int = 3) -> Node | None:
    """A zip takes units in turn from the low, or the high, halves of two registers."""
    if (found := unchanged(wanted)) is not None:
        return found
    sources = sources_of(wanted)
    for size in sizes if depth else ():
        sides = [[byte for i, byte in enumerate(wanted) if i // size % 2 == side] for side in (0, 1)]
        left, right = map(sources_of, sides)
        if not left or not right or (len(sources) > 1 and not set(left).isdisjoint(right)):
            continue
        for half in (0, 1):
            blank: list[Byte] = [None] * (len(wanted) // 2)
            padded = [blank + side if half else side + blank for side in sides]
            a = by_zipping(padded[0], zip_, sizes, (depth - 1) * (len(sources) > 1))
            b = a and by_zipping(padded[1], zip_, sizes, (depth - 1) * (len(sources) > 1))
            if a is not None and b is not None:
                return zip_(a, b, size, half)
    return None


def by_unzipping(wanted: list[Byte], unzip: Shuffle, sizes: Sequence[int], depth: int = 2) -> Node | None:
    """An unzip takes the even, or the odd, units of one register and then those of another."""
    if (found := unchanged(wanted)) is not None:
        return found
    for size in sizes if depth else ():
        for odd in (0, 1):
            blank: list[Byte] = [None] * size
            spread = [
                byte
                for i in range(0, len(wanted), size)
                for byte in (blank + wanted[i : i + size] if odd else wanted[i : i + size] + blank)
            ]
            halves = spread[: len(wanted)], spread[len(wanted) :]
            a = by_unzipping(halves[0], unzip, sizes, depth - 1)
            b = by_unzipping(halves[1], unzip, sizes, depth - 1) if a and sources_of(halves[1]) else a
            if a is not None and b is not None:
                return unzip(a, b, size, odd)
    return None


def stored_bytes(sources: Sequence[Node], picks: Sequence[Pick], size: int) -> list[Byte]:
    return [(sources[register], slot * size + i) for register, slot in picks for i in range(size)]


def is_run(offsets: Sequence[int], step: int = 1) -> bool:
    return list(offsets) == list(range(offsets[0], offsets[0] + step * len(offsets), step))


def cover(window: Window, offsets: Sequence[int], count: int) -> list[int]:
    """The starts of the fewest reads of `count` elements that hold the offsets.

    On a tie they lie on a grid that starts with the window, so that the channels of a pixel share them.
    """
    latest = window.most - count + 1
    on_grid = sorted({min(x - (x - window.least) % count, latest) for x in offsets})
    fitted: list[int] = []
    for x in sorted(offsets):
        if not fitted or x >= fitted[-1] + count:
            fitted.append(min(x, latest))
    return fitted if len(fitted) < len(on_grid) else on_grid


def loaded_bytes(offsets: Sequence[int], reads: dict[int, Node], count: int, size: int) -> list[Byte]:
    """`reads` holds a register of `count` elements for each start."""
    starts = [next(start for start in reads if start <= x < start + count) for x in offsets]
    return [
        (reads[at], (x - at) * size + i) for x, at in zip(offsets, starts, strict=True) for i in range(size)
    ]
