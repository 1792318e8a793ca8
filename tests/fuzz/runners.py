"""Runs a Case in a worker process, so that a crash or a hang is one more kind of failure."""

import contextlib
import importlib
import linecache
import multiprocessing
import os
import platform
import re
import signal
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from samples.worker import WorkerError
from tests.oracle import Oracle

from . import harness, render, sanitize
from .schedules import root_schedule, with_automatic_schedule

RUNNERS = {
    "jit": "transpiler's realize",
    "sanitize": "transpiler's emitted C under ASan and UBSan",
    "auto": "transpiler's realize, with auto_schedule in place of all or some of the schedule",
    "gpu": "transpiler's realize, with a GPU schedule, on host-opencl or else the target given",
    "halide": "Halide without the schedule, which checks the evaluator",
    "halide-scheduled": "Halide with it, which checks that schedules are legal (expect bounds errors)",
}
TIMEOUT = 120  # seconds for one case


class Job(NamedTuple):
    module: str
    source: str
    runs: list
    target: str
    compiler: str | None  # None for the JIT


class Failure(NamedTuple):
    kind: str
    detail: str

    @property
    def headline(self):
        return self.detail.partition("\n")[0][:240]

    @property
    def signature(self):
        """What must stay the same for a smaller case to count as the same failure."""
        if self.kind in ("mismatch", "crash", "timeout"):
            return self.kind
        return self.kind, re.sub(r"\S*[\d'‘\"_]\S*|\b[xyc]\b", "", self.headline).split()[:8]


def _runnable(target):
    """The target if this machine can run its code, else the host."""
    cpuinfo = Path("/proc/cpuinfo")
    if platform.machine() != "x86_64" or not cpuinfo.exists():
        return "host"
    return target if "avx2" not in target or "avx2" in cpuinfo.read_text() else "host"


def job_for(runner, case, runs, target=None):
    """With a `target` for another processor, the runner jit emulates it."""
    on_halide = runner.startswith("halide")
    if runner == "halide":
        case = case._replace(schedule=root_schedule(case))
    target = target or ("host-opencl" if runner == "gpu" else None)
    is_host = on_halide or (runner != "sanitize" and "-32-" in case.target)
    target = (target or ("host" if is_host else _runnable(case.target))) + "-strict_float" * case.strict
    case = with_automatic_schedule(case, target) if runner == "auto" else case
    source = render.build_function(case, declare_strides=runner not in ("jit", "auto", "gpu"))
    compiler = case.compiler if runner == "sanitize" else None
    return Job("halide" if on_halide else "transpiler", source, runs, target, compiler)


def run_job(job, workspace):
    """None if it passes."""
    namespace = {}
    linecache.cache["<case>"] = len(job.source), None, job.source.splitlines(keepends=True), "<case>"
    try:
        hl = importlib.import_module(job.module)
        exec(compile(job.source, "<case>", "exec"), namespace)
        if job.compiler:
            sanitize.check_sanitized(hl, namespace["build"], job.runs, job.target, job.compiler, workspace)
        else:
            harness.check_jit(hl, namespace["build"], job.runs, job.target)
    except harness.Mismatch as error:
        return Failure("mismatch", str(error))
    except sanitize.BuildError as error:
        return Failure("c-build", str(error))
    except sanitize.RunError as error:
        return Failure("c-run", str(error))
    except Exception as error:
        name, trace = type(error).__name__, traceback.format_exc()
        message = " ".join(str(error).split())
        if name == "HalideError" and re.search("too many threads|too much shared memory", message):
            return None  # A random schedule cannot know how large its producers' tiles come to be.
        if name == "HalideError":
            return Failure("refused", f"{message}\n{trace}")
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Failure("exception", f"{name} in {frame.name}: {message}\n{trace}")
    return None


def _run_on_halide(halide, job):
    return run_job(job, None)


def _serve(connection, workspace, log):
    os.setsid()  # so that the compilers it starts can be stopped with it
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    os.environ["XDG_CACHE_HOME"] = workspace  # thousands of one-off builds do not belong in the user's cache
    for name, value in (("HL_NUM_THREADS", "3"), ("OMP_NUM_THREADS", "3"), ("OMP_WAIT_POLICY", "passive")):
        os.environ.setdefault(name, value)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(run_job(connection.recv(), workspace))


class Worker:
    """Workers may share a `workspace` folder, and so their precompiled headers."""

    JOBS_PER_PROCESS = 200  # the libraries that a JIT loads pile up

    def __init__(self, workspace):
        self.workspace = str(workspace)
        handle, log = tempfile.mkstemp(".log", dir=workspace)
        os.close(handle)
        self.log = Path(log)
        self.process = self.connection = None
        self.jobs = 0
        self.oracle = Oracle(TIMEOUT)

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.workspace, self.log), daemon=True)
        self.process.start()
        theirs.close()
        self.jobs = 0

    def close(self):
        self.oracle.close()
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None

    def run(self, job):
        """The job's Failure, or None."""
        if job.module == "halide":
            try:
                return self.oracle(_run_on_halide, job)
            except WorkerError as error:
                return Failure("crash", str(error))
        if self.jobs >= self.JOBS_PER_PROCESS:
            self.close()
        if not self.process:
            self.start()
        self.jobs += 1
        self.log.write_text("")
        try:
            self.connection.send(job)
            if self.connection.poll(TIMEOUT):
                failure = self.connection.recv()
                if failure and failure.detail.startswith("stray write"):
                    self.close()  # its heap cannot be trusted
                return failure
            failure = Failure("timeout", f"no answer in {TIMEOUT} s")
        except (EOFError, ConnectionError):
            self.process.join()
            output = self.log.read_text(errors="replace")[-2000:].strip()
            failure = Failure("crash", f"exit status {self.process.exitcode}: {output}")
        self.close()
        return failure
