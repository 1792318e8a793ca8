import os
import re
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

from .test_automatic import chain, chained, float_sum, plain_c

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
x, y = hl.vars("x y")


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
        "assert 'split(y, strip, y, 16)' not in text; print('took', 9 - ('(x, 8)' in text), 'us')"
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


def tune(f, seconds=0, **options):
    return f.autotune(seconds, threads=2, progress=False, **options)


def write_schedule(f, path, target="host"):
    kinds = hl.OutputFileType
    outputs = {kinds.c_header: path.with_suffix(".h"), kinds.schedule: path}
    f.compile_to(outputs, f.infer_arguments(), "f", hl.Target(target))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"trials": 0', '"trials": 7', "has been tuned"),
        (".parallel(strip)", "", "has been edited"),
        (".parallel(strip)", ".parallel(strip).serial(y)", "has been edited"),
        ("    x, y =", "    # mine\n    x, y =", "has been edited"),
        ("FORMAT = 1", "MINE = 3\nFORMAT = 1", "has been edited"),
        ('TARGET = "', 'TARGET = "other-', "is for other-"),
        ("def ", "", "is not a schedule"),
    ],
)
def test_the_schedule_output_loses_nothing(tmp_path, old, new, words):
    path, f = tmp_path / "f.schedule.py", chain(2)[0][-1]
    write_schedule(f, path)
    for threads in (1, 4):
        f.auto_schedule("host", threads)
        write_schedule(f, path)
    path.with_suffix(".h").unlink()
    path.write_text(text := path.read_text().replace(old, new))
    for each in (f, chain(2)[0][-1]):
        with pytest.raises(hl.HalideError, match=words):
            write_schedule(each, path)
        assert path.read_text() == text and [*tmp_path.iterdir()] == [path]


def test_generate_keeps_the_schedule_beside_the_generator(tmp_path):
    (tmp_path / "gen.py").write_text(GENERATOR)
    build, path = ("generate", "gen.py", "-e", "h,schedule"), tmp_path / "mean.schedule.py"
    finished(cli(tmp_path, *build, "target=host", "autoscheduler=auto"))
    assert "would replace it" in finished(cli(tmp_path, *build, "target=arm-64-linux"), 1)
    path.write_bytes(data := path.read_bytes().replace(b"\n", b"\r\n") + b"# mine\r\n")
    finished(cli(tmp_path, *build, "target=host"))
    assert "has been edited" in finished(cli(tmp_path, *build, "target=host", "autoscheduler=auto"), 1)
    assert path.read_bytes() == data


@pytest.mark.parametrize("build", [lambda: chain(2)[0][-1], float_sum])
def test_tuning_and_loading_replace_an_automatic_schedule(tmp_path, build):
    path, f = tmp_path / "f.schedule.py", build()
    source = f.auto_schedule(threads=2, reassociate=True)
    once = plain_c(f)
    for _ in range(2):
        assert tune(f, reassociate=True, file=path).source.strip() == source.strip()
        assert plain_c(f) == once
    for each in (f, *[build()] * 2):
        each.load_schedule(path)
        assert plain_c(each) == once
    path.write_text(path.read_text() + "    1 / 0\n")
    with pytest.raises(hl.HalideError, match="ZeroDivisionError"):
        f.load_schedule(path)
    assert plain_c(f) == once


@pytest.mark.parametrize(
    ("read", "sizes"),
    [
        (lambda image: image[2 * x, 2 * y] + image[2 * x + 1, 2 * y + 1], [32, 24]),
        (lambda image: image[x - 1, y - 1] + image[x + 1, y + 1], [62, 46]),
    ],
)
def test_the_output_is_fitted_to_a_bound_input(read, sizes):
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    image.set(np.zeros((48, 64), np.uint8))
    f = hl.lambda_func(x, y, read(image))
    tune(f)
    tune(f, sizes=sizes)
    with pytest.raises(hl.HalideError, match=re.escape(f"Fix: pass sizes={sizes}")):
        tune(f, sizes=[64, 48])


def test_a_first_run_that_fails_says_why():
    image = hl.Buffer(np.zeros(8, np.uint8), "image")
    with pytest.raises(hl.HalideError, match=r"(?s)bound to image.*sizes="):
        tune(hl.lambda_func(x, image[x] + image[x + 20]))
    with pytest.raises(hl.HalideError, match="bound") as caught:
        tune(hl.lambda_func(x, hl.lambda_func(x, x).compute_root().bound(x, 0, 4)[x]), sizes=[9])
    assert "<frozen" not in str(caught.value)


@pytest.mark.parametrize(
    "directive",
    [lambda funcs: funcs[2].split(y, hl.Var("a"), hl.Var("b"), 4), lambda funcs: funcs[1].compute_root()],
)
def test_resuming_keeps_clear_of_new_directives(tmp_path, directive):
    path, (funcs, _) = tmp_path / "f.schedule.py", chain(2)
    funcs[-1].auto_schedule(threads=2)
    write_schedule(funcs[-1], path)
    text, (funcs, _) = path.read_text(), chain(2)
    directive(funcs)
    with pytest.raises(hl.HalideError, match="Fix: delete the file"):
        tune(funcs[-1], file=path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"command": "./no-such-board"}, "give the path of the program"),
        ({"command": "false"}, "have the command build"),
        ({"command": "true"}, "have the command build"),
        ({"arguments": []}, "add image to arguments="),
        ({"arguments": 5}, "write it as in"),
    ],
)
def test_a_mistake_in_the_setup_gets_its_own_fix(options, fix):
    with pytest.raises(hl.HalideError, match=f"Fix: {fix}"):
        tune(chain(1)[0][-1], sizes=[16, 16], **options)
