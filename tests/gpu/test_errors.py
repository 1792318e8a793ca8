"""Each is clear, and leaves the GPU usable."""

import numpy as np
import pytest

import transpiler as hl

from .pipelines import blur, c, doubling, numbers, v, x, xi, xo, y, yi, yo

RUN = """
    from tests.gpu.pipelines import *
    target = hl.Target("host-{}")
    try:
        doubling(target)(numbers(), numbers())
    except hl.HalideError as error:
        print(hl.host_supports_target_device(target), error.message)
"""


def still_works(target):
    doubling(target)(numbers(), result := numbers())
    return np.array_equal(result, numbers() * 2)


def test_no_driver_or_device(run_python, mock_environment, tmp_path):
    assert "False Cannot use the GPU: there is no OpenCL device" in run_python(
        RUN.format("opencl"), OCL_ICD_VENDORS=tmp_path
    )
    assert "there is no CUDA device" in run_python(
        RUN.format("cuda"), MOCK_CUDA_NO_DEVICE=1, **mock_environment
    )
    assert "numbered from 0 to 0" in run_python(RUN.format("cuda"), HL_GPU_DEVICE=4, **mock_environment)
    (tmp_path / "libcuda.so.1").touch()
    assert "False Cannot use the GPU: there is no CUDA driver" in run_python(
        RUN.format("cuda"), LD_LIBRARY_PATH=tmp_path
    )


def test_a_forked_process_is_told(run_python):
    program = """
        import os
        from tests.gpu.pipelines import *
        double = doubling(hl.Target("host-opencl"))
        if not os.fork():
            try:
                double(numbers(), numbers())
            except hl.HalideError as error:
                print(error.message, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "if it was forked" in run_python(program)


def test_the_cpu_path_loads_none_of_it(run_python):
    program = """
        import sys
        hl.evaluate(hl.Expr(3)), np.asarray(hl.Buffer(hl.Int(8), [2]))
        maps = open("/proc/self/maps").read()
        print("transpiler.native.gpu" in sys.modules, "OpenCL" in maps or "libcuda" in maps)
    """
    assert run_python(program, HL_JIT_TARGET="host-cuda") == "False False"


def test_too_many_threads(target):
    f = hl.Func("wide")
    f[x, y] = x
    f.gpu(y, x)
    with pytest.raises(
        hl.HalideError, match=r"Cannot run wide on the GPU: too many threads: a block of 9000 x"
    ):
        f.realize([9000, 2], target)
    assert f.realize([90, 2], target)[89, 1] == 89
    f.reset_schedule()
    f.gpu_tile(x, y, xi, yi, 128, 128)
    with pytest.raises(hl.HalideError, match="too many threads: a block of 128 x 128"):
        f.realize([200, 200], target)


def test_too_much_shared_memory(target):
    image, rows, blurred = blur()
    blurred.gpu_blocks(y)
    rows.compute_at(blurred, y).gpu_threads(y)
    image.set(numbers())
    with pytest.raises(hl.HalideError, match=r"too much shared memory: a block needs 36000000 bytes.*Heap"):
        blurred.realize([3_000_000, 1], target)
    assert blurred.realize([21, 13], target)[0, 0] and still_works(target)


def test_a_failed_allocation_loses_nothing(target):
    huge, f, far = hl.Func("huge"), hl.Func(), hl.Param(hl.Int(32), "far", 1_000_000)
    huge[x, y] = x + y
    f[x, y] = huge[x * far, y * far]
    for each in (huge.compute_root(), f):
        each.gpu_tile(x, y, xi, yi, 8, 4)
    result = hl.Buffer(hl.Int(32), [3, 3])
    result.fill(5)
    with pytest.raises(
        hl.HalideError, match=r"Cannot allocate GPU memory for huge: it spans \d{13} elements"
    ):
        f.realize(result, target)
    target = target.with_feature(hl.TargetFeature.LargeBuffers)
    with pytest.raises(
        hl.HalideError, match=r"Cannot put huge on the GPU: the GPU could not allocate \d{14} bytes"
    ):
        f.realize(result, target)
    doubling(target)(result, twice := np.empty((3, 3), np.int32))
    assert result.all_equal(5) and (twice == 10).all()
    far.set(2)
    assert f.realize([3, 3], target)[2, 2] == 8


def test_a_requirement_in_a_kernel_is_reported(target):
    image, f = hl.ImageParam(hl.Float(32), 1), hl.Func("rooted")
    f[x] = hl.sqrt(hl.require(image[x] >= 0, image[x], "at", x, "is", image[x]))
    call, array = f.gpu_tile(x, xi, 8).compile_to_callable([image], target), np.ones(20, np.float32)
    array[11] = -2.5
    with pytest.raises(hl.HalideError, match=r"A requirement failed in rooted: at 11 is -2\.5"):
        call(array, np.empty_like(array))
    call(array * array, array)
    assert array[11] == 2.5


def test_a_bound_in_a_kernel_is_checked(target):
    image, rows, blurred = blur()
    blurred.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)
    rows.compute_at(blurred, xo).bound_storage(y, 5).gpu_threads(x, y)
    image.set(numbers())
    with pytest.raises(hl.HalideError, match="allows rows 5 values along y, but 6 are needed"):
        blurred.realize([21, 13], target)


def tiled(f):
    return f.gpu_tile(x, y, xo, yo, xi, yi, 8, 4)


MISTAKES = {
    "block loop inside a thread loop": lambda rows, f: f.gpu(x, y),
    "block loop inside a kernel of blurred": lambda rows, f: rows.compute_at(tiled(f), xo).gpu_blocks(x),
    "inside a thread loop of blurred": lambda rows, f: rows.compute_at(tiled(f), xi).gpu_threads(y),
    "parallel, inside a GPU's loops": lambda rows, f: rows.compute_at(tiled(f), xo).parallel(y),
    "fourth gpu_block loop": lambda rows, f: tiled(f).gpu_blocks(xi, yi),
    "inside a vectorized loop": lambda rows, f: tiled(f).vectorize(yi),
    "runs on a single thread": lambda rows, f: tiled(f).gpu_single_thread(),
    "no loop to be gpu_thread": lambda rows, f: tiled(rows),
    "no stage to run on a GPU": lambda rows, f: rows.gpu_single_thread(),
    "so it has no shared memory": lambda rows, f: (
        tiled(f),
        rows.compute_root().store_in(hl.MemoryType.GPUShared),
    ),
    "prints or traces": lambda rows, f: tiled(f).trace_stores(),
    "it prefetches": lambda rows, f: (tiled(f).prefetch(rows, xo, xo), rows.compute_root()),
    "scheduled on CUDA, but the target": lambda rows, f: f.gpu_blocks(x, hl.DeviceAPI.CUDA),
    r"cannot run on DeviceAPI\.Metal": lambda rows, f: f.gpu_blocks(x, device_api=hl.DeviceAPI.Metal),
    "gpu_tile got the wrong arguments": lambda rows, f: f.gpu_tile(x, y, c, v, 8),
    "not a plain copy": lambda rows, f: rows.copy_to_device(),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_schedule_that_cannot_work_is_refused(words):
    image, rows, blurred = blur()
    with pytest.raises(hl.HalideError, match=words) as raised:
        MISTAKES[words](rows, blurred)
        blurred.compile_to_module([image], "f", hl.Target("host-opencl"))
    assert raised.value.location.file.startswith(__file__.rpartition("/")[0])


def test_races_are_refused():
    f, r = hl.Func("pair"), hl.RDom([(0, 99)])
    f[()] = 0, 0
    f[()] = f[()][0] + r, f[()][1] + 1
    with pytest.raises(hl.HalideError, match="would race"):
        f.update().gpu_threads(r.x)
    f.update().atomic().gpu_threads(r.x)
    with pytest.raises(hl.HalideError, match="several values at once"):
        f.realize(target=hl.Target("host-opencl"))


def test_a_gpu_schedule_and_a_gpu_target_go_together():
    f = hl.Func("plain")
    f[x] = x
    with pytest.warns(UserWarning, match="no stage is scheduled on it"):
        assert f.realize([3], hl.Target("host-cuda"))[2] == 2
    f.gpu_tile(x, xi, 4)
    with pytest.raises(hl.HalideError, match="plain is scheduled on a GPU, but the target"):
        f.realize([3], hl.get_host_target())
    for target, words in (("host-metal", "not supported"), ("arm-32-noos-opencl", "no system")):
        with pytest.raises(hl.HalideError, match=words):
            f.realize([3], hl.Target(target))
