"""Vector code touches nothing outside a buffer: here the next byte is on a page that cannot be read."""

import ctypes
import mmap

import numpy as np
import pytest

import transpiler as hl
from samples.registry import SAMPLES
from tests.support import AVX2, SSE41, host_runs

TARGETS = [target for target in (SSE41, AVX2) if host_runs(target)] + ["host"]
SIZES = [(1, 1), (2, 3), (15, 2), (16, 4), (17, 3), (31, 2), (32, 2), (33, 5), (64, 3), (65, 2), (131, 9)]
STENCILS = "blur convolution dilation sharpen16 gray blend lookup resize_up resize_down transpose"


def guarded(array, at_end):
    """A copy that ends at a guard page, or starts after one."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check_samples(target):
    for sample in map(SAMPLES.get, STENCILS.split()):
        call = sample.compile(hl, hl.Target(target))
        for size in SIZES:
            inputs, wanted = sample.inputs(*size), sample.new_output(*size)
            call(*inputs, wanted)
            for at_end in (False, True):
                values = [*inputs, sample.new_output(*size)]
                values = [guarded(v, at_end) if isinstance(v, np.ndarray) else v for v in values]
                call(*values)
                np.testing.assert_array_equal(values[-1], wanted, f"{sample.name} at {size}")


def check_strides(target):
    """The step is in the pipeline's index, and then in the strides of both arrays."""
    x = hl.Var("x")
    for dtype, element in ((np.uint8, hl.UInt(8)), (np.float32, hl.Float(32))):
        for step in (2, 3, 4, -1, -2):
            image, picked, copied = hl.ImageParam(element, 1), hl.Func(), hl.Func()
            picked[x] = image[x * step + (image.width() - 1) * int(step < 0)]
            copied[x] = image[x]
            pick, copy = (
                f.vectorize(x, 32).compile_to_callable([image], hl.Target(target)) for f in (picked, copied)
            )
            for width, _ in SIZES:
                for at_end in (False, True):
                    source = guarded(np.arange((width - 1) * abs(step) + 1).astype(dtype), at_end)
                    dense, spread = guarded(np.zeros(width, dtype), at_end), guarded(source * 0, at_end)
                    pick(source, dense)
                    copy(source[::step], spread[::step])
                    np.testing.assert_array_equal(dense, source[::step])
                    np.testing.assert_array_equal(spread, np.where(np.arange(source.size) % step, 0, source))


@pytest.mark.parametrize("check", ["check_samples", "check_strides"])
@pytest.mark.parametrize("target", TARGETS)
def test_nothing_outside_is_touched(run_python, target, check):
    run_python(f"from {__name__} import {check}\n{check}({target!r})", PYTHONFAULTHANDLER=1)


@pytest.mark.parametrize(("at_end", "offset"), [(False, -1), (True, 5)])
def test_the_guards_work(run_python, at_end, offset):
    program = f"""
        import ctypes, resource
        from {__name__} import guarded
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        array = guarded(np.zeros(5, np.uint8), {at_end})
        ctypes.string_at(array.ctypes.data + {offset}, 1)
    """
    run_python(program, status=-11)
