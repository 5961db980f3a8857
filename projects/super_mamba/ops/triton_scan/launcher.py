"""Launching Triton kernels with less work on the CPU, which on small maps takes longer than the kernels do."""

from typing import Any

from torch import Tensor

from . import kernels

_MOST_REMEMBERED = 4096
_compiled: dict[tuple, Any] = {}


def fingerprint(*tensors: Tensor | None) -> tuple:
    """All that Triton specialises a kernel on, for these tensors and for any that are allocated to match them."""
    return tuple(x if x is None else (x.shape, x.stride(), x.dtype, x.device, x.data_ptr() % 16) for x in tensors)


def launch(name: str, key: tuple, programs: int, *arguments: Any) -> None:
    """Run a kernel. Launches with one `key` must have arguments that Triton would compile the same kernel for."""
    if kernel := _compiled.get((name, key)):
        kernel[programs, 1, 1](*arguments)
        return
    if len(_compiled) >= _MOST_REMEMBERED:
        _compiled.clear()
    _compiled[name, key] = getattr(kernels, name)[(programs,)](*arguments, num_warps=1, num_stages=1)
