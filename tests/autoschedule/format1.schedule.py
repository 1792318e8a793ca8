"""A schedule, written by transpiler. It may be edited."""

import transpiler as hl

FORMAT = 1
TARGET = "x86-64-linux-avx2-fma"
# Each Func that it is for, with its dimensions and updates.
FUNCS = [
    ("repeat_edge", 2, 0),
    ("stage0", 2, 0),
    ("stage1", 2, 0),
]
# Where the tuner goes on from.
TUNING = {"trials": 0, "checksum": 1403841287, "choices": {}}


def apply_schedule(pipeline):
    stage1 = pipeline.get_func("stage1")
    stage0 = pipeline.get_func("stage0")
    x, y = stage1.args()
    strip = hl.Var("strip")

    stage1.split(y, strip, y, 32).parallel(strip).vectorize(x, 8)
    stage0.store_at(stage1, strip).compute_at(stage1, y).vectorize(x, 8)
