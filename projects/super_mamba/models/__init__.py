"""Importing this registers every part in MMDetection's registries."""

from .backbones.super_mamba import SuperMamba
from .heads.assigner import SmallObjectAssigner
from .heads.yolov8 import SmallObjectHead, SmallObjectHeadModule
from .necks.fem_bifpn import FEMBiFPN
from .preprocessor import StackedBatchPreprocessor

__all__ = [
    "FEMBiFPN",
    "SmallObjectAssigner",
    "SmallObjectHead",
    "SmallObjectHeadModule",
    "StackedBatchPreprocessor",
    "SuperMamba",
]
