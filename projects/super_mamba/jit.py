"""Compiling with Numba, with a cache on disk wherever one can be written."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba


@cache
def _advise_once() -> None:
    advice = "No folder can be written to keep compiled kernels in, so each run compiles them. Set NUMBA_CACHE_DIR."
    logging.getLogger("super_mamba").warning(advice)


def _cached(compiler: Callable[..., Callable], function: Callable) -> Any:
    """`cache=True` by itself fails on a read-only install with no writable home."""
    try:
        return compiler(cache=True)(function)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
    _advise_once()
    return compiler()(function)


def cached_njit(signature: str | None = None, **options: Any) -> Callable[[Callable], Any]:
    return partial(_cached, partial(numba.njit, signature, **options))


def cached_cfunc(signature: Any, function: Callable) -> Any:
    return _cached(partial(numba.cfunc, signature, error_model="numpy"), function)
