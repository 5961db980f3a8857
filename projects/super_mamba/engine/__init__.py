"""Training and testing on MMEngine. Importing this registers everything that the shipped configs name."""

from .. import models
from ..datasets import collate, dataset, objects, sampler, transforms
from ..evaluation import classification, metrics
from . import hooks, loop, mmdet_loading, muon, optimization, scoring_loops

__all__ = [
    "classification",
    "collate",
    "dataset",
    "hooks",
    "loop",
    "metrics",
    "mmdet_loading",
    "models",
    "muon",
    "objects",
    "optimization",
    "sampler",
    "scoring_loops",
    "transforms",
]
