"""Ultralytics, offline and with the threads that we use."""

import os

import torch

os.environ.update(
    YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", OMP_NUM_THREADS=str(torch.get_num_threads())
)

from ultralytics import YOLO
from ultralytics.data import utils as data_utils
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import torch_utils

torch_utils.NUM_THREADS = torch.get_num_threads()  # it would leave one core idle
data_utils.check_font = lambda *_: None


def ultralytics_model(name, classes):
    """Untrained, from its description alone."""
    model = YOLO(f"{name}.yaml")
    settings = model.model.args
    model.model = DetectionModel(f"{name}.yaml", nc=classes, verbose=False)
    model.model.args = settings
    model.model.task = "detect"
    return model
