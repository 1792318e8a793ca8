"""The way in to the C front end, which is imported only when it is called."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..target import Target, get_host_target
lazy from ..lifting.kernel import Kernel, lift


def from_c(
    source: Any,
    function: str | None = None,
    *,
    target: Target | str | None = None,
    includes: Sequence[Any] = (),
    defines: Sequence[str] | Mapping[str, Any] = (),
    reassociate: bool = False,
    approximate: bool = False,
) -> Kernel:
    """Lifts the loops of a C function, by default the last that has any, from source text or a Path.

    The result has `funcs`, `inputs` and `pipelines`, and calling it calls the function on NumPy arrays.
    """
    chosen = get_host_target() if target is None else Target(target)
    return lift(source, function, chosen, includes, defines, reassociate=reassociate, approximate=approximate)
