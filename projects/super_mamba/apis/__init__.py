"""What the commands do, for use from Python."""

from .detector import Detector

__all__ = ["Detector"]
