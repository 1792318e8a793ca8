"""The controls for `vdelta` and `vrdelta`, which route bytes through butterfly networks.

At each stage, a byte whose control has that stage's bit is replaced by the one that far away. `vrdelta` goes
from the nearest stage to the furthest, and `vdelta` back.
"""

from collections.abc import Sequence

Places = Sequence[int | None]  # for each byte of the result, the one that it comes from


def _stages(width: int) -> list[int]:
    return [1 << bit for bit in range(width.bit_length() - 1)]


def one_network(places: Places, is_reversed: bool) -> list[int] | None:
    """Each byte has just one path, so this works unless two of them cross. Bytes may be repeated."""
    controls, holds = [0] * len(places), dict[tuple[int, int], int]()
    last_first = _stages(len(places))[:: -1 if is_reversed else 1]
    for at, source in enumerate(places):
        for stage in last_first if source is not None else ():
            assert source is not None
            if holds.setdefault((stage, at), source) != source:
                return None
            controls[at] |= (at ^ source) & stage
            at ^= (at ^ source) & stage
    return controls


def two_networks(places: Places) -> tuple[list[int], list[int]] | None:
    """For `vrdelta` and then `vdelta`, which together are a Benes network: any permutation passes."""
    used = [place for place in places if place is not None]
    if len(set(used)) < len(used):
        return None
    spare = iter(sorted(set(range(len(places))) - set(used)))
    sources = [next(spare) if place is None else place for place in places]
    first, second = [0] * len(places), [0] * len(places)
    for stage in _stages(len(places)):
        # Two bytes that share a switch, on the way in or out, must go through different halves.
        targets, sides = {source: at for at, source in enumerate(sources)}, dict[int, int]()
        for at in range(len(places)):
            while at not in sides:
                sides[at], sides[at ^ stage] = 0, stage
                at = targets[sources[at ^ stage] ^ stage]
        inner = list(sources)
        for at, source in enumerate(sources):
            entered, left = source & ~stage | sides[at], at & ~stage | sides[at]
            first[entered] |= entered ^ source
            second[at] |= left ^ at
            inner[left] = entered
        sources = inner
    return first, second
