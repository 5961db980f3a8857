"""The selective scan: one interface over a reference and a kernel for each kind of device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .backends import scan_backend, use_scan_backend
    from .causal_conv import bidirectional_conv
    from .interface import bidirectional_scan, cross_scan, selective_scan

__all__ = [
    "bidirectional_conv",
    "bidirectional_scan",
    "cross_scan",
    "scan_backend",
    "selective_scan",
    "use_scan_backend",
]


def __getattr__(name: str) -> Any:
    """Import PyTorch only for these, so that prediction can run the kernels in `cpu/` without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(module, __name__) for module in (".backends", ".causal_conv", ".interface"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
