"""A seed to a whole valid Case."""

import numpy as np

from .accesses import LEFT, WIDTH
from .algorithms import random_algorithm
from .case import Invalid, Shape, pruned
from .dice import Dice
from .evaluate import expected_run
from .gpu_schedules import random_gpu_schedule
from .schedules import random_schedule

TARGETS = {"host": 3, "x86-64-linux-avx2-fma": 3, "x86-64-linux-sse41": 3, "x86-64-linux": 1}
# Their portable C, which counts in int32, runs on any machine.
TARGETS |= {"riscv-32-linux": 1, "arm-32-noos-no_neon": 1}
_LAYOUTS = {
    None: 12,
    "padded": 3,
    "interleaved": 1.5,
    "fortran": 1,
    "flipped": 1,
    "flipped_rows": 1,
    "stepped": 1,
}
# Each case runs at a wide, a middling and a tiny width.
_WIDTHS = ((63, 150), (7, 62), (1, 6))


def generate(seed, on_gpu=False):
    """The case for a seed, and the expected run for each of its shapes."""
    dice = Dice(seed)
    while True:
        case = pruned(random_algorithm(dice))
        # A schedule may specialise on these even if the algorithm does not use them.
        case = case._replace(params=tuple(dict.fromkeys((LEFT, WIDTH, *case.params))))
        runs = _valid_runs(dice, case)
        if runs and (_varies(runs[-1][1]) or dice.chance(0.1)):
            break
    case = case._replace(shapes=tuple(shape for shape, _ in runs))
    case = case._replace(
        schedule=(random_gpu_schedule if on_gpu else random_schedule)(dice, case),
        target=dice.weighted(TARGETS),
        compiler=dice.choice(("gcc", "clang")),
    )
    buffers = [spec.name for spec in case.inputs] + list(case.outputs)
    layouts = {name: dice.weighted(_LAYOUTS) for name in buffers}
    for _, run in runs:
        for buffer in run["inputs"] + run["outputs"]:
            buffer["layout"] = layouts[buffer["name"]]
    case = case._replace(layouts=tuple(pair for pair in layouts.items() if pair[1]))
    return pruned(case), [run for _, run in runs]


def _varies(run):
    """An output that is nearly all one value would hide most mistakes."""
    for output in run["outputs"]:
        _, counts = np.unique(output["values"], return_counts=True)
        if counts.max() < 0.85 * counts.sum():
            return True
    return False


def _valid_runs(dice, case):
    channels = (0, dice.choice((1, 2, 3, 3, 3, 4))) if dice.chance(0.8) else None
    runs = []
    for widths in reversed(_WIDTHS):
        for _ in range(2):
            shape = _random_shape(dice, widths, channels)
            try:
                runs.append((shape, expected_run(case, shape)))
                break
            except Invalid:
                continue
        if not runs:
            break
    return runs if len(runs) > 1 else []


def _random_shape(dice, widths, channels):
    width = dice.randint(*widths)
    if width > 16 and dice.chance(0.3):
        width = width // 16 * 16 + dice.randint(-1, 1)
    at_origin = dice.chance(0.4)
    output = {
        "x": (0 if at_origin else dice.randint(-20, 20), width),
        "y": (0 if at_origin else dice.randint(-6, 6), dice.randint(1, 6 if width > 40 else 13)),
        "c": channels or (dice.randint(-1, 1), dice.randint(1, 4)),
    }
    image = dict(output)
    if dice.chance(0.5):
        for dim, (low, extent) in output.items():
            near = max(1, extent + dice.randint(-5, 5))
            image[dim] = low + dice.randint(-4, 4), dice.choice((near, near, near, 1, 2, 2 * extent))
    return Shape(output, image, dice.getrandbits(32))
