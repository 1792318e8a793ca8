"""What runs inside the GPU benchmark's workers."""

import importlib
from collections.abc import Callable
from functools import partial

import numpy as np

from samples.benchmark.stopwatch import best_time
from samples.on_gpu import GPU_SAMPLES
from samples.sample import Array

ROUND_SECONDS = 0.05
# These are queued this many times before each wait, so that the device is timed and not the waiting.
QUEUED = {"kernels": 10, "copy": 10}


class Contender:
    _phases: dict[str, Callable[[], object]]
    _wait: Callable[[], object]

    def _finish(self, phase: str) -> None:
        for _ in range(QUEUED.get(phase, 1)):
            self._phases[phase]()
        self._wait()

    def time(self) -> dict[str, float]:
        return {
            phase: best_time(partial(self._finish, phase), ROUND_SECONDS) / QUEUED.get(phase, 1)
            for phase in self._phases
        }


class Compiler(Contender):
    def __init__(self, module: str, api: str) -> None:
        self._hl = importlib.import_module(module)
        self._target = self._hl.Target(f"host-{api}")

    def prepare(self, name: str, width: int, height: int) -> Array:
        hl, target, sample = self._hl, self._target, GPU_SAMPLES[name]
        output, [image] = sample.build(hl, target)
        source = hl.Buffer(sample.inputs(width, height)[0])
        result = hl.Buffer(output.type(), sample.output_shape(width, height)[::-1])
        image.set(source)
        output.compile_jit(target)

        def upload() -> None:
            source.set_host_dirty()
            source.copy_to_device(target)

        def download() -> None:
            result.set_device_dirty()
            result.copy_to_host()

        self._phases = {"upload": upload, "kernels": partial(output.realize, result), "download": download}
        self._wait = result.device_sync
        for phase in self._phases.values():
            phase()
        return np.array(result)


class PyTorch(Contender):
    """It has no OpenCL, so beside that it runs on the CPU. `copy` moves the bytes that a pipeline must."""

    def __init__(self, api: str) -> None:
        self._torch = importlib.import_module("torch")
        self._device = "cuda" if api == "cuda" else "cpu"
        self._operations = importlib.import_module("samples.benchmark.eager").OPERATIONS
        self._wait = getattr(self._torch, self._device).synchronize

    def prepare(self, name: str, width: int, height: int) -> Array:
        torch, operation = self._torch, self._operations[name]
        image = torch.from_numpy(GPU_SAMPLES[name].inputs(width, height)[0])
        result = operation(source := image.to(self._device, copy=True))
        returned = result.to("cpu", copy=True)
        ends = torch.ones(2, (source.nbytes + result.nbytes) // 2, dtype=torch.uint8, device=self._device)
        work = {
            "upload": (source.copy_, image),
            "kernels": (operation, source),
            "download": (returned.copy_, result),
            "copy": (ends[0].copy_, ends[1]),
        }
        self._phases = {phase: partial(*call) for phase, call in work.items()}
        return np.asarray(returned)
