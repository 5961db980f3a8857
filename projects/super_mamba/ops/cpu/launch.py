"""Calling parallel Numba kernels on arrays or tensors, with PyTorch's number of threads where that is loaded."""

import inspect
import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from ...jit import cached_njit
from ...threads import default_thread_count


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


def thread_count() -> int:
    torch = sys.modules.get("torch")
    return min(torch.get_num_threads() if torch else default_thread_count(), numba.config.NUMBA_NUM_THREADS)


@cache
def _start_threads() -> None:
    """Numba may share PyTorch's OpenMP pool, and resets its size on starting."""
    torch = sys.modules.get("torch")
    count = torch and torch.get_num_threads()
    numba.get_num_threads()
    if torch:
        torch.set_num_threads(count)


def as_array(tensor: Any) -> np.ndarray:
    """The same memory, with bfloat16 as uint16."""
    torch = sys.modules["torch"]
    return (tensor.detach().view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()).numpy()


@cache
def sources_stamp(folder: Path) -> str:
    """Numba names its cache after the function, and would not notice a change in the files that it calls into."""
    files = sorted(
        {*Path(__file__).parent.glob("*.py"), Path(__file__).parents[1] / "polynomials.py", *folder.rglob("*.py")}
    )
    return f"_{zlib.crc32(b''.join(file.read_bytes() for file in files)):x}"


def kernel(signature: str | None = None) -> Callable[[Callable], Callable]:
    """Compile a function when it is first called, for `signature` or else for its arguments, and cache it on disk."""

    def decorate(function: Callable) -> Callable:
        function.__qualname__ += sources_stamp(Path(inspect.getfile(function)).parent)
        compiled = cache(lambda: cached_njit(signature, parallel=True, nogil=True, error_model="numpy")(function))

        def launch(*args: Any) -> None:
            _start_threads()
            numba.set_num_threads(thread_count())
            compiled()(*(as_array(x) if hasattr(x, "detach") else x for x in args))

        return launch

    return decorate
