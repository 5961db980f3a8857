"""Instances to and from MMDetection's own records, which hold tensors."""

from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from .instances import Instances
from .rectangles import to_rectangles


def from_instance_data(predicted: Any) -> Instances:
    """Convert a sample's `pred_instances`."""
    keys = "polygons" if "polygons" in predicted else "bboxes", "labels", "scores"
    boxes, labels, scores = (predicted[key].detach().cpu().double().numpy() for key in keys)
    return Instances.of(boxes, labels, scores=scores)


def to_instance_data(objects: Instances) -> InstanceData:
    data = InstanceData(bboxes=torch.from_numpy(objects.boxes).float(), labels=torch.from_numpy(objects.labels))
    if objects.scores is not None:
        data.scores = torch.from_numpy(objects.scores).float()
    if objects.is_oriented:
        data.polygons = torch.from_numpy(objects.quads).float()
        data.rboxes = torch.from_numpy(to_rectangles(objects.quads)).float()
    return data


def to_data_sample(detections: Instances, height: int, width: int, **facts: Any) -> DetDataSample:
    """Make the sample of an image of this size. `facts` go into its `metainfo`."""
    return DetDataSample(metainfo=dict(facts, ori_shape=(height, width)), pred_instances=to_instance_data(detections))
