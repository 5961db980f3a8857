"""Ultralytics, offline and with the threads that we use."""

import os

import onnx
import torch
import yaml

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
    """Give a peer's checkpoint, its ONNX file and its OpenVINO folder."""
    import openvino

    paths = folder / f"{name}.pt", folder / f"{name}.onnx", folder / f"{name}_openvino_model"
    if not paths[0].exists():
        ultralytics_model(name, classes=4).save(paths[0])
        YOLO(paths[0]).export(format="onnx", imgsz=(height, width), simplify=False)
        # Its own export to OpenVINO needs TorchScript, which PyTorch no longer has.
        openvino.save_model(openvino.convert_model(paths[1]), paths[2] / f"{name}.xml", compress_to_fp16=False)
        metadata = {entry.key: entry.value for entry in onnx.load(paths[1]).metadata_props}
        (paths[2] / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return paths
