"""Compiling with Numba, with a cache on disk wherever one can be written."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba


@cache
def _advise_once() -> None:
    advice = "No folder can be written to keep compiled kernels in, so each run compiles them. Set NUMBA_CACHE_DIR."
    logging.getLogger("super_mamba").warning(advice)


def cached_njit(signature: str | None = None, **options: Any) -> Callable[[Callable], Any]:
    """`numba.njit` with `cache=True`, which by itself fails on a read-only install with no writable home."""

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError as error:
            if "no locator available" not in str(error):
                raise
        _advise_once()
        return numba.njit(signature, **options)(function)

    return decorate
