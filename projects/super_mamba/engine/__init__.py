"""Training and testing on MMEngine. Importing this registers everything that the shipped configs name."""

from .. import models
from ..datasets import dataset, sampler, transforms
from ..evaluation import box_metric
from . import hooks, loop, optimization

__all__ = ["box_metric", "dataset", "hooks", "loop", "models", "optimization", "sampler", "transforms"]
