"""Times kernels and transfers apart, beside Halide with the same schedule and beside eager PyTorch."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

from samples.benchmark.config import HALIDE, OURS, Config, all_threads
from samples.benchmark.gpu_contenders import Compiler, PyTorch
from samples.on_gpu import GPU_SAMPLES
from samples.registry import SIZES
from samples.worker import Worker, WorkerError

TORCH = "pytorch"
ROUNDS = 4
PHASES = ("kernels", "upload", "download")


def _measure(name: str, size: str, workers: list[Worker]) -> dict[str, dict[str, float]]:
    """The seconds of each phase, for each contender that runs and agrees with the first."""
    running, results = [], []
    for worker in workers:
        try:
            results.append(worker.call("prepare", name, *SIZES[size]))
            failure: object = GPU_SAMPLES[name].mismatch(results[-1], results[0])
        except WorkerError as error:
            failure = error
        if failure:
            print(f"    {name}, {worker.name}: {' '.join(str(failure).split())[:160]}")
            if worker.name == OURS:
                return {}
        else:
            running.append(worker)
    rounds = [{worker.name: worker.call("time") for worker in running} for _ in range(ROUNDS)]
    return {
        who: {phase: min(r[who][phase] for r in rounds) for phase in own} for who, own in rounds[0].items()
    }


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(GPU_SAMPLES)}")
    parser.add_argument("--api", choices=("cuda", "opencl"), default="cuda")
    parser.add_argument("--size", choices=SIZES, default="large")
    options = parser.parse_args(argv)
    if unknown := set(options.names) - set(GPU_SAMPLES):
        parser.error(f"no pipeline is named {', '.join(sorted(unknown))}")
    makers: dict[str, Callable[[], object]] = {m: partial(Compiler, m, options.api) for m in (OURS, HALIDE)}
    makers[TORCH] = partial(PyTorch, options.api)
    environment = Config("host", all_threads()).environment()
    workers = [Worker(name, maker, environment) for name, maker in makers.items()]
    print(f"{'microseconds':<14}" + "".join(f"{phase:>{12 * len(makers)}}" for phase in PHASES))
    print(" " * 14 + "".join(f"{name:>12}" for name in makers) * len(PHASES) + f"{'of a copy':>12}")
    ratios: dict[str, list[float]] = {HALIDE: [], TORCH: []}
    failed = False
    for name in options.names or GPU_SAMPLES:
        seconds = _measure(name, options.size, workers)
        if not seconds:
            failed = True
            continue
        ours = seconds[OURS]["kernels"]
        cells = [f"{seconds[who][p] * 1e6:.0f}" if who in seconds else "-" for p in PHASES for who in makers]
        cells.append(f"{seconds[TORCH]['copy'] / ours:.0%}" if TORCH in seconds else "-")
        print(f"{name:<14}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
        for peer in ratios.keys() & seconds.keys():
            ratios[peer].append(seconds[peer]["kernels"] / ours)
    for peer, own in ratios.items():
        if own:
            print(f"kernels, beside {peer}: geometric mean {geometric_mean(own):.2f}x, worst {min(own):.2f}x")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
