"""Small-object detection in aerial and infrared images. Importing this package loads no heavy library."""

from importlib import import_module
from typing import Any

from . import compat

__version__ = "0.5.0"
_MODULES = dict(Detector=".apis.detector", Tracker=".tracking.tracker", train=".apis.training", test=".apis.testing")

compat.install()


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
