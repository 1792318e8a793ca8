"""Times auto_schedule beside the hand schedules, and beside Halide's Adams2019 and Mullapudi2016."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean

from samples.benchmark.config import HALIDE, OURS, Config, all_threads
from samples.benchmark.contenders import Compiler
from samples.benchmark.throughput import ROUNDS, timed
from samples.late import LATE, PIPELINES
from samples.registry import SAMPLES, SIZES
from samples.sample import Array
from samples.worker import Worker, WorkerError

PEERS = ("Adams2019", "Mullapudi2016")
GROUPS = {
    "tuned": [name for name, sample in SAMPLES.items() if not sample.held_out],
    "held out": [name for name, sample in SAMPLES.items() if sample.held_out],
    "late": [*LATE],
    "all": [*PIPELINES],
}


def _prepared(case: tuple[str, int, int], worker: Worker) -> Array | WorkerError:
    try:
        return worker.call("prepare", *case)
    except WorkerError as error:
        return error


def _measure(name: str, size: str, workers: list[Worker]) -> dict[str, float]:
    """The seconds of each contender whose result agrees with the first one's."""
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(partial(_prepared, (name, *SIZES[size])), workers))
    running = []
    for worker, result in zip(workers, results, strict=True):
        failure = next((r for r in (result, results[0]) if isinstance(r, WorkerError)), None)
        if failure := failure or PIPELINES[name].mismatch(result, results[0]):
            print(f"    {name}, {worker.name}: {' '.join(str(failure).split())[:120]}")
        else:
            running.append(worker)
    rounds = [{worker.name: timed(worker) for worker in running} for _ in range(ROUNDS // 2)]
    return {worker.name: min(times[worker.name] for times in rounds) for worker in running}


def _ratios(seconds: dict[str, float]) -> dict[str, float]:
    seconds = seconds | (
        {"Halide": min(peers)} if (peers := [seconds[p] for p in PEERS if p in seconds]) else {}
    )
    pairs = (("Halide", "auto"), ("hand", "auto"), ("hand", "tuned"), ("auto", "tuned"))
    return {f"{a}/{b}": seconds[a] / seconds[b] for a, b in pairs if a in seconds and b in seconds}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark.automatic", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(PIPELINES)}")
    parser.add_argument("--size", choices=SIZES, default="hd")
    parser.add_argument(
        "--tune", type=float, default=0, metavar="SECONDS", help="also autotune for this long"
    )
    parser.add_argument(
        "--no-halide", action="store_true", help="leave out its autoschedulers, which are slow"
    )
    options = parser.parse_args(argv)
    if unknown := set(options.names) - set(PIPELINES):
        parser.error(f"no pipeline is named {', '.join(sorted(unknown))}")
    kinds = {"auto": (OURS, "auto"), "hand": (OURS,)} | (
        {"tuned": (OURS, "auto", options.tune)} if options.tune else {}
    )
    kinds |= {} if options.no_halide else {peer: (HALIDE, peer) for peer in PEERS}
    environment = Config("host", all_threads()).environment()
    workers = [
        Worker(name, partial(Compiler, module, "host", *rest), environment, 120 + options.tune, module)
        for name, (module, *rest) in kinds.items()
    ]
    print(f"{'microseconds':<18}" + "".join(f"{name:>14}" for name in (*kinds, "scheduling")))
    ratios, failed = {}, False
    for name in options.names or PIPELINES:
        seconds = _measure(name, options.size, [w for w in workers if w.name != "hand" or name not in LATE])
        ratios[name], failed = _ratios(seconds), failed or "auto" not in seconds
        cells = "".join(
            f"{seconds[kind] * 1e6:>14.1f}" if kind in seconds else f"{'-':>14}" for kind in kinds
        )
        spent = f"{workers[0].call('scheduling_seconds'):>12.2f} s" * ("auto" in seconds)
        print(f"{name:<18}{cells}{spent}", *(f"  {k} {r:.2f}x" for k, r in ratios[name].items()), flush=True)
    for kind in dict.fromkeys(kind for own in ratios.values() for kind in own):
        for label, names in GROUPS.items():
            if own := {name: ratios[name][kind] for name in names if kind in ratios.get(name, ())}:
                worst, mean = min(own, key=own.__getitem__), geometric_mean(own.values())
                print(f"{kind}, {label}: geometric mean {mean:.2f}x over {len(own)}", end=", ")
                print(f"worst {own[worst]:.2f}x ({worst})")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
