import os
import signal
from pathlib import Path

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

# A shell's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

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


@pytest.fixture(autouse=True, scope="session")
def mmdet_scope():
    from mmengine import DefaultScope

    DefaultScope.get_instance("tests", scope_name="mmdet")


@pytest.fixture(autouse=True, scope="session")
def own_plan_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SUPER_MAMBA_TEST_DATA", "absent"))
    if not folder.is_dir():
        pytest.skip("set SUPER_MAMBA_TEST_DATA to a folder with hit-uav/ in it")
    return folder.resolve()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    from super_mamba.datasets.synthetic import write_dataset

    folder = tmp_path_factory.mktemp("scenes")
    write_dataset(folder, {"train": 64, "val": 6})
    return folder


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The work folder of a short run that has learned to find the synthetic objects."""
    from commands import quick_train

    folder = tmp_path_factory.mktemp("trained")
    assert quick_train(scenes, folder, "--epochs", 25) == 0
    return folder
