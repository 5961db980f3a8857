"""Importing this registers every part in MMDetection's registries."""

from .backbones.gelan import GELAN
from .backbones.soar import SOARBackbone
from .backbones.super_mamba import SuperMamba
from .backbones.vim import VimEncoder, VimPyramid
from .classifier import CropClassifier
from .detectors.pgi import PGIDetector, ReversibleBranch, TopDownBranch
from .detectors.single_stage import SmallObjectDetector
from .heads.assigner import SmallObjectAssigner
from .heads.oriented import OrientedHead
from .heads.slim import SlimHeadModule
from .heads.yolov8 import SmallObjectHead, SmallObjectHeadModule
from .heads.yolov9 import YOLOv9HeadModule
from .necks.fem_bifpn import FEMBiFPN
from .necks.gelan_pan import GELANPAN
from .necks.top_down import TopDownNeck
from .preprocessor import StackedBatchPreprocessor

__all__ = [
    "GELAN",
    "GELANPAN",
    "CropClassifier",
    "FEMBiFPN",
    "OrientedHead",
    "PGIDetector",
    "ReversibleBranch",
    "SOARBackbone",
    "SlimHeadModule",
    "SmallObjectAssigner",
    "SmallObjectDetector",
    "SmallObjectHead",
    "SmallObjectHeadModule",
    "StackedBatchPreprocessor",
    "SuperMamba",
    "TopDownBranch",
    "TopDownNeck",
    "VimEncoder",
    "VimPyramid",
    "YOLOv9HeadModule",
]
