"""Which backend runs a scan: the one in SUPER_MAMBA_SCAN, or the fastest for the device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

from ..errors import InputError

VARIABLE = "SUPER_MAMBA_SCAN"
_MODULES = {
    "reference": "reference",
    "torch": "torch_scan",
    "numba": "numba_scan",
    "triton": "triton_scan",
    "mamba_ssm": "mamba_ssm_scan",
    "onnx": "onnx_scan",
}
_DEVICES = {"numba": "cpu", "triton": "cuda", "mamba_ssm": "cuda"}
_OLDEST_TRITON = (3, 6)
_FIRST_PROCESS = os.getpid()
_overrides: list[str] = []  # those of `use_scan_backend`, innermost last

# OpenMP's threads do not survive a fork. In the child, PyTorch would wait for them, and Numba would end the process.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def is_forked() -> bool:
    """Whether this is a forked worker, in which the parallel CPU kernels cannot run."""
    return os.getpid() != _FIRST_PROCESS


@cache
def backend_module(name: str) -> ModuleType:
    return import_module(f".{_MODULES[name]}", __package__)


def _triton_obstacle(interpreted: bool = False) -> str | None:
    if find_spec("triton") is None:
        return "Triton is not installed"
    triton = import_module("triton")
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        return f"Triton {triton.__version__} is older than {'.'.join(map(str, _OLDEST_TRITON))}"
    if interpreted:
        return None
    try:  # Triton builds a small launcher when it starts, and needs a C compiler for that
        target = triton.runtime.driver.active.get_current_target()
    except Exception as error:
        return f"Triton does not start ({error})"
    return None if target.backend == "cuda" and target.arch >= 80 else "the kernels need an NVIDIA Ampere GPU or newer"


@cache
def _resolve(name: str, device_type: str) -> str:
    if name == "auto":
        if device_type == "cpu":
            return "numba"
        return "triton" if device_type == "cuda" and not _triton_obstacle() else "torch"
    if name not in _MODULES:
        raise InputError(f"{VARIABLE}={name} is not a scan backend. Choose from: auto, {', '.join(_MODULES)}.")
    interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if _DEVICES.get(name, device_type) != device_type and not interpreted:
        raise InputError(f"{VARIABLE}={name} runs on {_DEVICES[name]} only, and this scan is on {device_type}.")
    if name == "triton" and (obstacle := _triton_obstacle(interpreted)):
        raise InputError(f"{VARIABLE}=triton cannot run: {obstacle}.")
    try:
        backend_module(name)
    except ImportError as error:
        raise InputError(f"{VARIABLE}={name} cannot run: {error}.") from error
    return name


@torch.compiler.assume_constant_result
def scan_backend(device_type: str) -> str:
    """Give the backend that scans on "cpu", "cuda", "mps"... One that is asked for and cannot run is an error."""
    name = (_overrides[-1] if _overrides else os.environ.get(VARIABLE, "")).strip().lower() or "auto"
    backend = _resolve(name, device_type)
    if backend == "numba" and is_forked():
        if name != "auto":
            raise InputError(f'{VARIABLE}=numba cannot run in a forked process. Start it with the method "spawn".')
        return "torch"
    return backend


def has_cpu_kernels(x: torch.Tensor) -> bool:
    """Whether layers may hand `x` to Numba. Compilers and exporters get standard operators, which they can see into."""
    usable = x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and not torch.compiler.is_compiling()
    return usable and scan_backend("cpu") == "numba"


@contextmanager
def use_scan_backend(name: str) -> Iterator[None]:
    """Run a block of code as if SUPER_MAMBA_SCAN were `name`."""
    _overrides.append(name)
    try:
        yield
    finally:
        _overrides.pop()
