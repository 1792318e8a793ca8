"""A GPU API's runtime in this process. It is built from runtime_c/gpu, and all pipelines share it."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import shutil
import threading
import weakref
from pathlib import Path
from typing import Any

from ..emit import runtime
from ..errors import HalideError
from ..program.devices import gpu_api
from ..target import DeviceAPI, Target, get_host_target
from . import process
from .jit import from_cache, package_key
from .process import ffi
from .toolchain import LIBRARY, find_compiler
lazy from .cross import Tool

# The words of a halide_buffer_t, and the bits of its flags.
DEVICE, INTERFACE, HOST, FLAGS = range(4)
HOST_DIRTY, DEVICE_DIRTY = 1, 2
_IMAGE = "kernels.cubin"
_SIGNATURES = {
    **dict.fromkeys(("copy_to_host", "device_free", "device_sync_global"), "int(*)(void *, void *)"),
    **dict.fromkeys(("copy_to_device", "device_malloc"), "int(*)(void *, void *, void *)"),
    "device_release": "void(*)(void *, void *)",
    "device_wrap_native": "int(*)(void *, void *, uint64_t, void *)",
}

# Held while a buffer's two copies and its flags may disagree.
lock = threading.RLock()
_attached: dict[
    int, list[bytes | None]
] = {}  # an image for each user of a library, of which the first serves
_failure = threading.local()
_on_error = ffi.callback(
    "void(*)(char *)", lambda text: setattr(_failure, "text", ffi.string(text).decode(errors="replace"))
)
# A thread that held it does not exist in the child.
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


def _source(name: str) -> str:
    files = tuple(f"gpu/{file}.c" for file in ("core", "interface", "loading", name, "python"))
    exported = (
        "tp_open",
        f"halide_{name}_device_interface",
        *("tp_cuda_describe", "tp_cuda_build") * (name == "cuda"),
    )
    pieces = runtime.closure(exported, files)
    includes = sorted({line for piece in pieces for line in piece.includes})
    return "\n".join((*includes, runtime.abi(), *(piece.text for piece in pieces)))


class Device:
    """Making one opens the device, or else says why that cannot be done."""

    def __init__(self, api: DeviceAPI) -> None:
        self.api, name, compiler = api, api.name.lower(), find_compiler()
        if get_host_target().bits != 64:
            raise HalideError(
                "A GPU can be used only from a 64-bit Python.", "compile ahead of time instead."
            )
        self._library = from_cache(
            package_key("gpu", name, compiler.identity),
            lambda work: compiler.build_library(_source(name), (), False, work),
            lambda entry: process.keep_loaded(entry / LIBRARY),
        )
        self.interface = self._function("void *(*)(void)", f"halide_{name}_device_interface")()
        self._methods = {name: self._function(text, f"halide_{name}") for name, text in _SIGNATURES.items()}
        self._check(self._function("int(*)(void *, void(*)(char *))", "tp_open")(self.interface, _on_error))

    def _function(self, signature: str, name: str) -> Any:
        return self._library.load_function(ffi.typeof(signature), name)

    @staticmethod
    def _check(status: int) -> None:
        if status:
            raise HalideError(_failure.text)

    def call(self, method: str, *args: Any) -> None:
        """Of a function of runtime_c/gpu/interface.c."""
        self._check(self._methods[method](ffi.NULL, *args))

    def wait(self) -> None:
        """Until the device is idle, which with CUDA includes other libraries' streams."""
        self.call("device_sync_global", self.interface)

    def attach(self, library: process.Library, source: str) -> None:
        """Equal pipelines share one loaded library, which keeps its kernels until the last has gone."""
        attach, image = (
            library.function("void(*)(void *, char *)", runtime.JIT_ATTACH_GPU),
            self._image_of(source),
        )
        key = int(ffi.cast("uintptr_t", attach))

        def detach(handle: object) -> None:
            with lock:
                _attached[key].pop()
                if not _attached[key]:
                    del _attached[key]
                    attach(ffi.NULL, ffi.NULL)

        with lock:
            images = _attached.setdefault(key, [])
            images.append(image)
            attach(self.interface, images[0] or ffi.NULL)
        weakref.finalize(library, detach, library.handle).atexit = False

    def _image_of(self, source: str) -> bytes | None:
        """The kernels compiled, unless the driver does that itself."""
        return None


class Cuda(Device):
    """`number` is the device's, as other libraries count."""

    def __init__(self) -> None:
        super().__init__(DeviceAPI.CUDA)
        self.number, self._architecture, _, self._version = self._facts()

    def _facts(self) -> list[int]:
        facts = ffi.new("int[4]")
        self._function("void(*)(int *)", "tp_cuda_describe")(facts)
        return [*facts]

    def _has_nvrtc(self) -> bool:
        """NVIDIA's wheels, which PyTorch and CuPy bring, put it where the loader does not look."""
        spec = None if self._facts()[2] else importlib.util.find_spec("nvidia")
        for folder in (spec and spec.submodule_search_locations) or ():
            for pattern in ("*/lib/libnvrtc-builtins.so.*", "*/lib/libnvrtc.so.*"):
                for path in sorted(Path(folder).glob(pattern)):
                    with contextlib.suppress(OSError):
                        ctypes.CDLL(str(path))
        return bool(self._facts()[2])

    def _build(self, source: str, work: Path) -> None:
        if self._has_nvrtc():
            images: list[bytes] = []
            take = ffi.callback(
                "void(*)(char *, size_t)", lambda at, size: images.append(ffi.unpack(at, size))
            )
            build = self._function("int(*)(char *, void(*)(char *, size_t))", "tp_cuda_build")
            self._check(build(source.encode(), take))
            (work / _IMAGE).write_bytes(images[0])
        elif nvcc := shutil.which("nvcc"):
            (work / "kernels.cu").write_text(source, encoding="utf-8")
            options = (f"-arch=sm_{self._architecture}", "--fmad=false", "-w", "-cubin")
            Tool((nvcc,)).run(*options, "kernels.cu", "-o", _IMAGE, folder=work)
        else:
            raise HalideError(
                "CUDA kernels need NVRTC or nvcc, and neither was found.",
                "install the CUDA toolkit, or pip install nvidia-cuda-nvrtc.",
            )

    def _image_of(self, source: str) -> bytes:
        return from_cache(
            package_key(_IMAGE, self._architecture, self._version, source),
            lambda work: self._build(source, work),
            lambda entry: (entry / _IMAGE).read_bytes(),
        )


@functools.cache
def _opened(api: DeviceAPI) -> Device:
    return Cuda() if api is DeviceAPI.CUDA else Device(api)


def device(api: DeviceAPI) -> Device:
    with lock:
        return _opened(api)


def device_of(target: Target) -> Device:
    if (api := gpu_api(target)) is None:
        raise HalideError(f"The target {target} has no GPU.", "add the feature cuda or opencl to it.")
    return device(api)
