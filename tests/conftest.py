import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import super_mamba  # noqa: F401  (before any test imports MMDetection)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
settings.load_profile("quick")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def device(request):
    """Parametrise with "backend:device". The test then runs on that backend, and gets the device."""
    from super_mamba.ops import use_scan_backend  # imports Triton, which reads TRITON_INTERPRET just once

    backend, device = request.param.split(":")
    if backend in ("triton", "mamba_ssm"):
        pytest.importorskip(backend)
    if request.param == "triton:cpu" and torch.cuda.is_available():
        pytest.skip("the kernels run on the GPU here, not in the interpreter")
    with use_scan_backend(backend):
        yield device
