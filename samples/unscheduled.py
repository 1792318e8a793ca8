"""Any sample without its schedule, as an autoscheduler gets it."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from samples.common import Built, Language, Target
from samples.sample import Sample

# All that the samples use, but for `bound`, which says what the output is.
_DIRECTIVES = [
    "split",
    "tile",
    "reorder",
    "parallel",
    "vectorize",
    "unroll",
    "compute_root",
    "compute_at",
    "store_at",
    "store_root",
    "reorder_storage",
    "align_storage",
    "prefetch",
    "in_",
    "update",
]


@contextlib.contextmanager
def _ignoring_directives(hl: Language) -> Iterator[None]:
    with mock.patch.multiple(hl.Func, **dict.fromkeys(_DIRECTIVES, lambda *args, **named: mock.MagicMock())):
        yield


def _spans(array: Any) -> list[tuple[int, int]]:
    return [(0, extent) for extent in array.shape[::-1]]


def build(sample: Sample, hl: Language, target: Target, width: int, height: int) -> Built:
    """With estimates for this size."""
    with _ignoring_directives(hl):
        output, arguments = sample.build(hl, target)
    output.set_estimates(_spans(sample.new_output(width, height)))
    for argument, value in zip(arguments, sample.inputs(width, height), strict=True):
        if isinstance(value, np.ndarray):
            argument.set_estimates(_spans(value))
        else:
            argument.set_estimate(value)
    return output, arguments
