"""Names for what the user left unnamed."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from ..errors import HalideError

_counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


def name_or_new(name: str | None, prefix: str) -> str:
    if name is not None and not isinstance(name, str):
        raise HalideError(f"A name must be a str, not {name!r:.80}.", "check the arguments' order.")
    return name or f"{prefix}{next(_counters[prefix])}"
