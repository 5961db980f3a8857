"""Training and testing on MMEngine. Importing this registers everything that the shipped configs name."""

from .. import models
from ..datasets import collate, dataset, sampler, transforms
from ..evaluation import metrics
from . import hooks, loop, muon, optimization

__all__ = ["collate", "dataset", "hooks", "loop", "metrics", "models", "muon", "optimization", "sampler", "transforms"]
