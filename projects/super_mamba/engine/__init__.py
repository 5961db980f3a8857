"""Training and testing on MMEngine. Importing this registers everything that the shipped configs name."""

from .. import models
from ..checkpoints import mmdet_loading
from ..datasets import collate, dataset, jitter, objects, sampler, transforms
from ..evaluation import classification, metrics
from . import checkpoint_hook, hooks, loop, muon, optimization, schedulers, scoring_loops, teacher

__all__ = [
    "checkpoint_hook",
    "classification",
    "collate",
    "dataset",
    "hooks",
    "jitter",
    "loop",
    "metrics",
    "mmdet_loading",
    "models",
    "muon",
    "objects",
    "optimization",
    "sampler",
    "schedulers",
    "scoring_loops",
    "teacher",
    "transforms",
]
