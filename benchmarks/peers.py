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


def their_files(name, folder, height=512, width=640):
    """Give a peer's checkpoint, its ONNX file and its OpenVINO folder, as its own `export` writes them."""
    paths = folder / f"{name}.pt", folder / f"{name}.onnx", folder / f"{name}_openvino_model"
    if not paths[0].exists():
        ultralytics_model(name, classes=4).save(paths[0])
        YOLO(paths[0]).export(format="onnx", imgsz=(height, width), simplify=False)
        YOLO(paths[0]).export(format="openvino", imgsz=(height, width))
    return paths
