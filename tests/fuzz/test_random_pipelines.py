"""A quick, fixed slice of what `python -m tests.fuzz` runs."""

import contextlib
import itertools

import pytest

from tests.support import AARCH64, EMULATED, HVX

from . import render
from .case import walk
from .generate import generate
from .runners import Failure, Worker, job_for
from .schedules import root_schedule
from .shrink import shrink

# Cases that clang 19 got wrong, or crashed on, until the C or its flags steered round that.
CLANG_FAULTS = [(AARCH64, 312796599)] + [
    (HVX, seed)
    for seed in (
        977898613,
        464487639,
        464487831,
        594619310,
        594619794,
        594620041,
        695487834,
        740242298,
        740242352,
        836572765,
    )
]
SEEDS = {
    "jit": range(60),
    "sanitize": [*range(100, 120), 468629462],
    "halide": range(200, 225),
    "auto": range(400, 450),
}


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with contextlib.closing(Worker(tmp_path_factory.mktemp("fuzz"))) as worker:
        yield worker


@pytest.mark.parametrize(("runner", "seed"), [(r, seed) for r, seeds in SEEDS.items() for seed in seeds])
def test_random_pipeline(worker, runner, seed):
    job = job_for(runner, *generate(seed))
    if failure := worker.run(job):
        command = f"python -m tests.fuzz --runner {runner} --seed {seed} --count 1"
        pytest.fail(f"{failure.kind}: {failure.detail}\n\n{job.source}\nShrink it: {command}", pytrace=False)


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        *zip(itertools.cycle(EMULATED), range(300, 345)),
        *CLANG_FAULTS,
        (AARCH64, 323198554),
        (AARCH64, 791860000),
        (HVX, 948342562),
        (HVX, 948342375),
    ],
)
def test_random_pipeline_under_emulation(worker, target, seed):
    job = job_for("jit", *generate(seed), target)
    if failure := worker.run(job):
        command = f"python -m tests.fuzz --runner jit --target {target} --seed {seed} --count 1"
        pytest.fail(f"{failure.kind}: {failure.detail}\n\n{job.source}\nShrink it: {command}", pytrace=False)


def test_the_sign_of_a_zero_survives_gcc(worker):
    case, runs = generate(1016, on_gpu=True)
    assert worker.run(job_for("jit", case._replace(schedule=root_schedule(case)), runs, "host")) is None


def test_a_wrong_value_is_noticed(worker):
    job = job_for("jit", *generate(0))
    values = job.runs[-1]["outputs"][0]["values"]
    values.flat[-1] = not values.flat[-1]
    assert worker.run(job).kind == "mismatch"


def test_shrinking_keeps_only_what_fails():
    def check(case, runs):
        nodes = [node for func in case.funcs for d in func.definitions for node in walk(d.nodes)]
        return Failure("mismatch", "") if any(node.op == "mul" for node in nodes) else None

    case = next(case for case, runs in map(generate, range(50)) if len(case.funcs) > 2 and check(case, runs))
    small, _ = shrink(case, check(case, None), check)
    assert (len(small.funcs), len(small.shapes), small.schedule) == (1, 1, ())
    assert len(render.build_function(small, declare_strides=False)) < 600
