"""The shortest time of a call: noise only ever adds."""

import math
import time
from collections.abc import Callable

# Long enough to hide the clock's cost, short enough to fit between interruptions.
_BATCH_SECONDS = 0.0005


def best_time(call: Callable[[], object], budget: float) -> float:
    """Seconds per call in the best of the batches that fit in `budget` seconds, and at least one."""
    best, calls = math.inf, 1
    deadline = time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        end = time.perf_counter()
        best = min(best, (end - start) / calls)
        if end >= deadline:
            return best
        if end - start < _BATCH_SECONDS:
            calls *= 2
