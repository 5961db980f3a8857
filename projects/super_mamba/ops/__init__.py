"""The selective scan: one interface over a reference and a kernel for each kind of device."""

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
