import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import transpiler as hl
from tests.conftest import CHECKOUT
from tests.support import AARCH64

from .test_automatic import chain, chained

GENERATOR = """
import transpiler as hl

@hl.generator()
class mean:
    image = hl.InputBuffer(hl.UInt(8), 2)
    out = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        x, y, rows = hl.Var("x"), hl.Var("y"), hl.Func("ROWS")
        rows[x, y] = sum(hl.u16(self.image[x + i, y]) for i in range(5))
        self.out[x, y] = hl.u8(sum(rows[x, y + i] for i in range(5)) / 25)
        self.out.set_estimates([(0, 200), (0, 64)])
        if not self.using_autoscheduler():
            self.out.unroll(x, 7)
"""
x = hl.Var("x")


def cli(folder, *words):
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    line = [sys.executable, "-m", "transpiler", *words]
    return subprocess.Popen(
        line, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def finished(process, status=0):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == status, printed
    return printed


def test_tuning_keeps_the_result_and_resumes(tmp_path, rng):
    path, trials = tmp_path / "my é.schedule.py", 0
    for _ in range(2):
        funcs, image = chain(3)
        result = funcs[-1].autotune(4, AARCH64, 1, sizes=[64, 16], file=path, progress=False)
        trials += result.trials
        assert result.speedup >= 1 and result.rejected == 0 and f'"trials": {trials}' in path.read_text()
    image.set(pixels := rng.random((20, 50), np.float32))
    np.testing.assert_allclose(np.asarray(funcs[-1].realize([50, 20])), chained(pixels, 3), 1e-5)
    path.write_text(path.read_text() + "    pipeline.get_func(1).trace_stores()\n")
    with pytest.raises(hl.HalideError, match="has been edited"):
        chain(3)[0][-1].autotune(1, AARCH64, 1, sizes=[64, 16], file=path, progress=False)


def test_a_command_measures_it_and_may_fail(tmp_path):
    script = tmp_path / "on board.py"
    script.write_text(
        "import sys; text = open(sys.argv[1] + '/f.c').read()\n"
        "assert 'split(y, strip, y, 16)' not in text; print('took', len(text), 'us')"
    )
    result = chain(1)[0][-1].autotune(
        30, "arm-32-linux", 2, sizes=[16, 64], command=[sys.executable, script], name="f", progress=False
    )
    assert result.rejected > 0 and result.speedup > 1


@pytest.mark.parametrize(
    ("body", "words"), [("return *(volatile int *)0;", "crashed"), ("static int n; return n++;", None)]
)
def test_a_candidate_cannot_take_the_caller_down(body, words):
    f = hl.Func("f")
    f[x] = hl.ExternFunction(f"int odd(int x) {{ {body} }}")(x)
    if words:
        with pytest.raises(hl.HalideError, match=words):
            f.autotune(5, sizes=[100], progress=False)
    else:
        assert f.autotune(2, threads=1, sizes=[100], progress=False).speedup == 1


def test_the_command_line_tunes_is_interrupted_and_builds(tmp_path):
    (tmp_path / "gen.py").write_text(GENERATOR)
    build = ("generate", "gen.py", "-e", "c_source", "-o", "out", "--depfile", "d", "target=host")
    finished(cli(tmp_path, *build))
    assert "unroll(x, 7)" in (tmp_path / "out/mean.c").read_text()
    tuner, schedule = (
        cli(tmp_path, "tune", "gen.py", "target=host", "--seconds", "100"),
        tmp_path / "mean.schedule.py",
    )
    while not schedule.exists() and tuner.poll() is None:
        time.sleep(0.05)
    tuner.send_signal(signal.SIGINT)
    assert "as fast as at the start" in finished(tuner, 130)
    schedule.write_bytes(b"\xef\xbb\xbf" + schedule.read_bytes().replace(b"\n", b"\r\n"))
    finished(cli(tmp_path, *build))
    text = (tmp_path / "out/mean.c").read_text()
    assert (
        "vectorize" in text and "unroll(x, 7)" not in text and schedule.name in (tmp_path / "d").read_text()
    )
    assert "is not used for" in finished(cli(tmp_path, *build[:-1], "target=arm-64-linux"))
    (tmp_path / "gen.py").write_text(GENERATOR.replace("ROWS", "renamed"))
    assert "no longer fits this pipeline: the pipeline has no ROWS" in finished(cli(tmp_path, *build), 1)


def test_the_schedule_output_gives_the_same_c(tmp_path):
    (tmp_path / "gen.py").write_text(GENERATOR)
    start = ("generate", "gen.py", "target=arm-64-linux", "-e")
    automatic = ("-p", "autoschedule_adams2019", "autoscheduler=Adams2019", "autoscheduler.parallelism=8")
    finished(cli(tmp_path, *start, "c_source,schedule", "-o", "a", *automatic))
    finished(cli(tmp_path, *start, "c_source", "-o", "b", "--schedule", "a/mean.schedule.py"))
    assert (tmp_path / "a/mean.c").read_text() == (tmp_path / "b/mean.c").read_text()


def test_a_file_of_format_1_still_loads(rng):
    funcs, image = chain(2)
    funcs[-1].load_schedule(Path(__file__).with_name("format1.schedule.py"))
    image.set(pixels := rng.random((20, 50), np.float32))
    np.testing.assert_allclose(np.asarray(funcs[-1].realize([50, 20])), chained(pixels, 2), 1e-5)
    assert funcs[-1].explain().loops


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("FORMAT = 1", "FORMAT = 2", "has format 2"),
        ("FUNCS", "F", "is not a schedule"),
        ("def ", "", "Cannot read"),
        (".parallel(strip)", ".parallel(hl.Var('z'))", "no longer fits"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(tmp_path, old, new, words):
    path, last = tmp_path / "f.schedule.py", chain(2)[0][-1]
    path.write_text(Path(__file__).with_name("format1.schedule.py").read_text().replace(old, new))
    with pytest.raises(hl.HalideError, match=words):
        last.load_schedule(path)
    assert not last.function.stages[0].schedule.transforms
