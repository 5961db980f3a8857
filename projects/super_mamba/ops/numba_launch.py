"""Calling parallel Numba kernels on PyTorch's tensors, with PyTorch's number of threads."""

import inspect
import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event
from numba.core.codegen import get_host_cpu_features
from torch import Tensor

from ..jit import cached_njit

# Numba may share PyTorch's OpenMP pool, and resets its size on starting.
_threads = torch.get_num_threads()
numba.get_num_threads()
torch.set_num_threads(_threads)


class _CompileClock(event.TimingListener):
    def on_start(self, started: event.Event) -> None:
        if not self.done:
            logging.getLogger("super_mamba").info("Compiling CPU kernels. This takes up to a minute, once.")
            self._duration = 0.0
        super().on_start(started)


_compile_clock = _CompileClock()
event.register("numba:compile", _compile_clock)


def seconds_spent_compiling() -> float:
    return _compile_clock.duration if _compile_clock.done else 0.0


def targets_bfloat16() -> bool:
    """Whether Numba compiles for AVX-512 BF16. It may be told to compile for an older CPU than this one."""
    features = numba.config.CPU_FEATURES
    return "+avx512bf16" in (get_host_cpu_features() if features is None else features).split(",")


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def as_array(tensor: Tensor) -> np.ndarray:
    """The same memory, with bfloat16 as uint16."""
    return (tensor.detach().view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()).numpy()


@cache
def _sources_stamp(folder: Path) -> str:
    """Numba names its cache after the function, and would not notice a change in the files that it calls into."""
    files = sorted({*Path(__file__).parent.rglob("*.py"), *folder.glob("*.py")})
    return f"_{zlib.crc32(b''.join(file.read_bytes() for file in files)):x}"


def kernel(signature: str | None = None) -> Callable[[Callable], Callable]:
    """Compile a function when it is first called, for `signature` or else for its arguments, and cache it on disk."""

    def decorate(function: Callable) -> Callable:
        function.__qualname__ += _sources_stamp(Path(inspect.getfile(function)).parent)
        compiled = cache(lambda: cached_njit(signature, parallel=True, nogil=True, error_model="numpy")(function))

        def launch(*args: Any) -> None:
            numba.set_num_threads(thread_count())
            compiled()(*(as_array(x) if isinstance(x, Tensor) else x for x in args))

        return launch

    return decorate
