"""OpenCL runs on whatever device there is, PoCL in CI. CUDA runs on a GPU if there is one, or on the mock."""

import ctypes
import os

import pytest

import transpiler as hl

from . import mock_cuda

OPENCL, CUDA = hl.Target("host-opencl"), hl.Target("host-cuda")


@pytest.fixture(scope="session")
def mock_environment(tmp_path_factory):
    return mock_cuda.install(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="session")
def mock_driver(mock_environment):
    """The mock, loaded into this process, or None on a machine with the real thing."""
    if hl.host_supports_target_device(CUDA):
        return None
    return ctypes.CDLL(os.path.join(mock_environment["LD_LIBRARY_PATH"], "libcuda.so.1"))


@pytest.fixture
def cuda(mock_driver, mock_environment, monkeypatch):
    for name, value in mock_environment.items() if mock_driver else ():
        monkeypatch.setenv(name, value)
    return CUDA


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    return OPENCL if request.param == "opencl" else request.getfixturevalue("cuda")
