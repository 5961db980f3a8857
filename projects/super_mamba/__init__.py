"""Small-object detection in aerial and infrared images. Importing this package loads no heavy library."""

from typing import Any

from . import compat

__version__ = "0.4.0"

compat.install()


def __getattr__(name: str) -> Any:
    if name == "Detector":
        from .apis.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
