"""Training and testing on MMEngine. Importing this registers everything that the shipped configs name."""

from .. import models
from ..datasets import collate, dataset, sampler, transforms
from ..evaluation import box_metric
from . import hooks, loop, muon, optimization

__all__ = ["box_metric", "collate", "dataset", "hooks", "loop", "models", "muon", "optimization", "sampler", "transforms"]
