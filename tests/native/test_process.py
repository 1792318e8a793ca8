"""Threads, forks and memory."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transpiler as hl
from tests.support import COMPILERS

TEAM = '''
team = hl.ExternFunction("""
#include <omp.h>
int team(int x) { return omp_get_num_threads(); }""", pure=False)
x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
f[x, y] = team(x)
f.parallel(y)
def team_size(width=1000):
    return np.asarray(f.realize([width, 64])).max()
'''


@pytest.mark.parametrize(
    ("halide", "openmp", "expected"),
    [("3", "", 3), ("", "5", 5), ("", "4,2", 4), ("1", "5", 1), ("0", "", len(os.sched_getaffinity(0)))],
)
def test_thread_variables(run_python, halide, openmp, expected):
    assert run_python(TEAM + "print(team_size())", HL_NUM_THREADS=halide, OMP_NUM_THREADS=openmp) == str(
        expected
    )


def test_a_thread_variable_that_is_no_number(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "many")
    with pytest.raises(hl.HalideError, match="HL_NUM_THREADS is 'many'"):
        hl.evaluate(hl.Expr(1) + 1)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_child_forked_after_a_parallel_run(run_python, compiler):
    fork = """
import os, signal
assert team_size() == 2
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(int(team_size() + 10 * hl.evaluate(hl.Expr(1) + 1)))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), team_size())
"""
    assert run_python(TEAM + fork, HL_NUM_THREADS=2, CC=compiler) == "21 2"


@pytest.mark.parametrize("compiler", COMPILERS)
def test_parallel_pipelines_can_be_unloaded(run_python, compiler):
    program = """
        import gc
        for k in (1, 2, 3, 2, 3):
            x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
            f[x, y] = x * k + y
            print(f.parallel(y).realize([1000, 100])[999, 99])
            del f
            gc.collect()
    """
    assert run_python(program, HL_NUM_THREADS=3, CC=compiler).split() == ["1098", *["2097", "3096"] * 2]


def test_the_gil_is_released():
    """The pipeline says that it has started, and then waits for Python to answer."""
    wait = hl.ExternFunction(
        """
        #include <time.h>
        int wait_for(uint64_t address) {
            volatile int *flag = (volatile int *)address;
            const time_t start = time(0);
            for (*flag = 1; *flag == 1 && time(0) - start < 20;) continue;
            return *flag;
        }""",
        pure=False,
    )
    address, f = hl.Param(hl.UInt(64), "address"), hl.Func("f")
    f[()] = wait(address)
    flag, result = np.zeros(1, np.int32), np.zeros((), np.int32)
    thread = threading.Thread(target=f.compile_to_callable([address]), args=(flag.ctypes.data, result))
    thread.start()
    while thread.is_alive() and not flag[0]:
        thread.join(0.001)
    flag[0] = 2
    thread.join()
    assert result == 2


def two_stages():
    x, y, doubled, f = hl.Var("x"), hl.Var("y"), hl.Func("doubled"), hl.Func("f")
    image = hl.ImageParam(hl.Int(32), 2, "image")
    doubled[x, y] = image[x, y] * 2
    f[x, y] = doubled[x, y] + doubled[x + 1, y]
    doubled.compute_root().parallel(y)
    return f, image


def test_calls_from_many_threads_keep_their_own_memory_and_errors():
    f, image = two_stages()
    call = f.compile_to_callable([image])

    def work(seed):
        width = 100 + 37 * seed
        values = np.random.default_rng(seed).integers(1000, size=(50, width + 1), dtype=np.int32)
        values = np.asfortranarray(values) if seed % 2 else values
        for _ in range(30):
            result = np.zeros((50, width), np.int32)
            call(values, result)
            np.testing.assert_array_equal(result, 2 * (values[:, :-1] + values[:, 1:]))
            with pytest.raises(hl.HalideError, match=rf"over \[0, {width}\]"):
                call(values[:, 1:], result)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_threads_define_and_compile_side_by_side():
    def work(k):
        x, f = hl.Var("x"), hl.Func("f")
        f[x] = x * (k % 3) - 7
        return f.realize([5])[4]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [-7, -3, 1] * 2


def test_a_failed_allocation_is_an_error_and_no_more(run_python):
    program = """
        import resource
        x, y, g, f = hl.Var("x"), hl.Var("y"), hl.Func("g"), hl.Func("f")
        reach = hl.Param(hl.Int(32), "reach", 1)
        g[x, y] = x + y
        f[x] = g[x, 0] + g[x + reach, reach]
        g.compute_root()
        f.compile_jit()
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        for value, size in ((100_000, 2), (2_000_000_000, 2), (3, 2)):
            reach.set(value)
            try:
                print(f.realize([size])[1])
            except hl.HalideError as error:
                print(error.message)
    """
    refused, too_large, result = run_python(program).splitlines()
    assert "bytes of working memory, and could not have them" in refused
    assert "more working memory than can be addressed" in too_large
    assert result == "8"


def test_an_output_too_large_to_allocate():
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + y
    with pytest.raises(hl.HalideError, match="Cannot allocate"):
        f.realize([2**30, 2**30])


def test_a_pipeline_keeps_no_array_alive():
    f, image = two_stages()
    values, result = np.ones((4, 5), np.int32), np.zeros((4, 4), np.int32)
    references = weakref.ref(values), weakref.ref(result)
    image.set(hl.Buffer(values))
    f.realize(hl.Buffer(result))
    image.reset()
    del values, result
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_redefinitions_do_not_pile_up(run_python):
    """As in a notebook, where a cell is edited and run over and over."""
    program = """
        import gc, sys
        from transpiler.ir import node
        node._SWEEP_FLOOR = node._sweep_at = 500

        def cell(k):
            x, f = hl.Var("x"), hl.Func("f")
            table = hl.Buffer(np.full(1000, k, np.int32))
            f[x] = sum(table[x + i] * (i + k) for i in range(10))
            assert f.realize([2])[1] == k * (45 + 10 * k)

        def after(cells):
            for k in cells:
                cell(k)
            node._sweep_at = 0
            node.sweep()
            gc.collect()
            with open("/proc/self/maps") as maps:
                libraries = {line.split()[-1] for line in maps if "pipeline.so" in line}
            return sys.getallocatedblocks(), len(libraries)

        print(*after(range(2, 12)), *after(range(12, 42)))
    """
    blocks_before, _, blocks_after, libraries = map(int, run_python(program).split())
    assert libraries <= 2
    assert blocks_after - blocks_before < 1000
