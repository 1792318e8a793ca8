"""Every sample and some random pipelines: they match the CPU, and NVIDIA's compiler takes their CUDA."""

import contextlib

import pytest

import transpiler as hl
from samples import unscheduled
from samples.on_gpu import GPU_SAMPLES
from samples.registry import SAMPLES
from tests.fuzz.generate import generate
from tests.fuzz.runners import Worker, job_for
from tests.oracle import with_halide

from .conftest import CUDA, OPENCL
from .pipelines import blur, blurred_by_numpy, kernels_of, numbers, with_nvcc


def scheduled(sample, target):
    output, arguments = unscheduled.build(sample, hl, target, 1920, 1080)
    output.auto_schedule(target)
    return output, arguments


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_on_opencl_matches_the_cpu_and_its_cuda_compiles(name, tmp_path):
    sample, size = SAMPLES[name], (301, 43)
    output, arguments = scheduled(sample, OPENCL)
    output.compile_to_callable(arguments, OPENCL)(*sample.inputs(*size), result := sample.new_output(*size))
    assert sample.mismatch(result, sample.run(hl, *size)) is None
    assert with_nvcc(kernels_of(output, CUDA), tmp_path)


@pytest.mark.parametrize(
    "name", ["blur", "blend", "harris", "equalize", "matmul", "argmax", "bilateral_grid"]
)
def test_a_sample_on_cuda_matches_the_cpu(name, cuda):
    sample, size = SAMPLES[name], (301, 43)
    output, arguments = scheduled(sample, cuda)
    output.compile_to_callable(arguments, cuda)(*sample.inputs(*size), result := sample.new_output(*size))
    assert sample.mismatch(result, sample.run(hl, *size)) is None


def on_opencl(module, name, size):
    return GPU_SAMPLES[name].run(module, *size, module.Target("host-opencl"))


@pytest.mark.parametrize("name", GPU_SAMPLES)
def test_a_hand_schedule_matches_halide(name, target, tmp_path):
    sample, size = GPU_SAMPLES[name], (301, 43)
    expected = with_halide(on_opencl, name, size)
    assert sample.mismatch(sample.run(hl, *size, target), expected) is None
    assert target is OPENCL or with_nvcc(kernels_of(sample.build(hl, target)[0]), tmp_path)


def test_what_only_the_host_can_do_stays_there(capsys):
    image, rows, blurred = blur()
    rows.compute_root().trace_realizations()
    image.set(numbers())
    assert "rows." not in blurred.auto_schedule(OPENCL).partition("\n\n")[2]
    assert (blurred.realize([21, 13], OPENCL) == blurred_by_numpy(numbers())).all()
    assert "Produce rows" in capsys.readouterr().out


def test_the_tuner_measures_kernels():
    image, _, blurred = blur()
    image.set(array := numbers(300, 400))
    blurred.autotune(4, OPENCL, progress=False)
    result = blurred.realize([400, 300], OPENCL)
    assert result.device_dirty() and (result == blurred_by_numpy(array)).all()


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """They start when first used, and so with that test's environment."""
    with contextlib.ExitStack() as stack:
        folder = tmp_path_factory.mktemp("fuzz")
        yield {name: stack.enter_context(contextlib.closing(Worker(folder))) for name in ("opencl", "cuda")}


# Those after the first run have barriers in branches, shared arrays in loops, or a far too large bound.
@pytest.mark.parametrize(
    ("runner", "seed"),
    [
        *(("gpu", i) for i in range(14)),
        ("auto", 75),
        ("auto", 109),
        ("gpu", 2128),
        ("gpu", 2411),
        ("gpu", 3082),
        ("gpu", 5657),
    ],
)
def test_a_random_pipeline(runner, seed, target, workers, tmp_path):
    name = "cuda" if target is CUDA else "opencl"
    job = job_for(runner, *generate(seed, on_gpu=runner == "gpu"), f"host-{name}")
    if failure := workers[name].run(job):
        command = f"python -m tests.fuzz --runner {runner} --target host-{name} --seed {seed} --count 1"
        pytest.fail(f"{failure.kind}: {failure.detail}\n\n{job.source}\nShrink it: {command}", pytrace=False)
    if target is CUDA and "gpu_" in job.source:
        exec(job.source, names := {})
        assert with_nvcc(kernels_of(names["build"](hl)[0]), tmp_path)
