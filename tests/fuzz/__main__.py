"""Try random pipelines for as long as asked. Case i of a run has seed S + i; rerun it with --count 1."""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import render
from .generate import generate
from .runners import RUNNERS, Worker, job_for
from .shrink import runs_of, shrink


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    runners = "; ".join(f"{name}: {what}" for name, what in RUNNERS.items())
    parser.add_argument("--runner", choices=RUNNERS, default="sanitize", help=runners)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--count", type=int, default=100, help="cases to try (default 100)")
    length.add_argument("--minutes", type=float, help="time to go on for")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="default: a fresh one")
    parser.add_argument("--target", help="for every case; the runner jit emulates another processor's")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run at once")
    parser.add_argument("--no-shrink", action="store_true", help="write failures as they were found")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at the first failure")
    parser.add_argument("--out", type=Path, default=Path("out/fuzz"), help="folder for repros (out/fuzz)")
    return parser.parse_args()


class Campaign:
    def __init__(self, options):
        self.options = options
        self.started = time.monotonic()
        seeds = itertools.count(options.seed)
        self.seeds = seeds if options.minutes else itertools.islice(seeds, options.count)
        self.lock = threading.Lock()
        self.stopped = False
        self.passed = self.failed = 0

    def next_seed(self):
        minutes = self.options.minutes
        with self.lock:
            late = minutes and time.monotonic() - self.started > 60 * minutes
            return None if self.stopped or late else next(self.seeds, None)

    def job(self, case, runs):
        return job_for(self.options.runner, case, runs, self.options.target)

    def work(self, workspace):
        with contextlib.closing(Worker(workspace)) as worker:
            for seed in iter(self.next_seed, None):
                self.try_seed(seed, lambda case, runs: worker.run(self.job(case, runs)))

    def try_seed(self, seed, check):
        options = self.options
        case, runs = generate(seed, on_gpu=options.runner == "gpu")
        failure = check(case, runs)
        with self.lock:
            self.passed += not failure
            self.failed += bool(failure)
            if (self.passed + self.failed) % 500 == 0:
                print(self.summary(), flush=True)
            if not failure:
                return
            self.stopped |= not options.keep_going
            print(f"seed {seed}: {failure.kind}: {failure.headline}", flush=True)
        if not options.no_shrink and failure.kind != "timeout":
            case, failure = shrink(case, failure, check)
            runs = runs_of(case)
        job = self.job(case, runs)
        heading = f"{options.runner}, seed {seed}, target {job.target}\n{failure.kind}: {failure.detail}"
        options.out.mkdir(parents=True, exist_ok=True)
        path = options.out / f"{options.runner}_{seed}.py"
        path.write_text(render.repro(job, heading))
        if not options.keep_going:
            shapes = "".join(f"output {shape.output}\n" for shape in case.shapes)
            print(f"\n{heading}\n\n{job.source}\n{shapes}Written to {path}", flush=True)

    def summary(self):
        return f"{self.passed} passed, {self.failed} failed in {time.monotonic() - self.started:.0f} s"


def main():
    options = parse_arguments()
    print(f"{options.runner}, from seed {options.seed}; repros go to {options.out}", flush=True)
    campaign = Campaign(options)
    with tempfile.TemporaryDirectory(prefix="fuzz-") as workspace, ThreadPoolExecutor(options.jobs) as pool:
        try:
            list(pool.map(campaign.work, [workspace] * options.jobs))
        finally:
            campaign.stopped = True
    print(campaign.summary())
    return 1 if campaign.failed else 0


if __name__ == "__main__":
    sys.exit(main())
