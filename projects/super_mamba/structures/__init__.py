"""Objects in images, and their geometry."""

from .instances import Instances

__all__ = ["Instances"]
