"""One producer and one consumer under five schedules: `python -m samples.schedule_tour`.

The result never changes. What does is how often the producer is evaluated, how much of it is alive
at once, and what can run side by side.
"""

import contextlib
import inspect
import io
from collections.abc import Callable
from typing import NamedTuple

from samples.common import Built, Func, Language, Target

WIDTH, HEIGHT = 256, 64


class Stages(NamedTuple):
    producer: Func
    consumer: Func


Schedule = Callable[[Language, Target, Stages], None]


def define(hl: Language) -> Stages:
    x, y = hl.Var("x"), hl.Var("y")
    wave, mean = hl.Func("wave"), hl.Func("mean")
    wave[x, y] = hl.sin(x * y)
    mean[x, y] = sum(wave[x + i, y + j] for j in (0, 1) for i in (0, 1)) / 4
    return Stages(wave, mean)


def inline(hl: Language, target: Target, stages: Stages) -> None:
    """The default. Nothing is stored, and each sine is evaluated four times."""


def compute_root(hl: Language, target: Target, stages: Stages) -> None:
    """Each sine is evaluated once, but all of them are stored before any is used."""
    stages.producer.compute_root()


def compute_at(hl: Language, target: Target, stages: Stages) -> None:
    """Two rows are made for each row of output: little memory, and most sines evaluated twice."""
    _, y = stages.consumer.args()
    stages.producer.compute_at(stages.consumer, y)


def store_root(hl: Language, target: Target, stages: Stages) -> None:
    """Rows outlive their iteration, so the window slides: no repeats, but the rows must run in order."""
    _, y = stages.consumer.args()
    stages.producer.store_root().compute_at(stages.consumer, y)


def tiled(hl: Language, target: Target, stages: Stages) -> None:
    """The window slides inside each tile. Repeating the tiles' rims buys vectors and threads."""
    wave, mean = stages
    x, y = mean.args()
    tile_x, tile_y = hl.Var("tile_x"), hl.Var("tile_y")
    lanes = target.natural_vector_size(hl.Float(32))
    mean.tile(x, y, tile_x, tile_y, x, y, 128, 32).parallel(tile_y).vectorize(x, lanes)
    wave.store_at(mean, tile_x).compute_at(mean, y).vectorize(x, lanes)


SCHEDULES: list[Schedule] = [inline, compute_root, compute_at, store_root, tiled]


def build(hl: Language, target: Target) -> Built:
    """The pipeline under its fastest schedule."""
    stages = define(hl)
    tiled(hl, target, stages)
    return stages.consumer, []


def count_stores(stages: Stages) -> int:
    """Runs the pipeline, and counts the producer's values in the trace. A vector store lists several."""
    stages.producer.trace_stores()
    with contextlib.redirect_stdout(io.StringIO()) as trace:
        stages.consumer.realize([WIDTH, HEIGHT])
    prefix = f"Store {stages.producer.name()}."
    stores = (line for line in trace.getvalue().splitlines() if line.startswith(prefix))
    return sum(line.rpartition(" = ")[2].count(",") + 1 for line in stores)


def main() -> None:
    # Imported late, so that the benchmark's Halide process can load this module without it.
    import transpiler as hl

    print(f"mean[x, y] averages a 2x2 block of wave[x, y] = sin(x * y), over {WIDTH}x{HEIGHT} pixels.")
    for schedule in SCHEDULES:
        stages = define(hl)
        schedule(hl, hl.get_host_target(), stages)
        print(f"\n== {schedule.__name__} ==\n{inspect.getdoc(schedule)}\n")
        stages.consumer.print_loop_nest()
        print(f"\nValues of wave stored: {count_stores(stages)}")


if __name__ == "__main__":
    main()
