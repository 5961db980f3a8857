"""Instances to and from MMDetection's own records, which hold tensors. Only this file here needs PyTorch."""

from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from .instances import Instances


def from_instance_data(predicted: Any) -> Instances:
    """Convert a sample's `pred_instances`."""
    boxes, labels, scores = (predicted[key].detach().cpu().double().numpy() for key in ("bboxes", "labels", "scores"))
    return Instances.of(boxes, labels, scores=scores)


def to_instance_data(objects: Instances) -> InstanceData:
    data = InstanceData(bboxes=torch.from_numpy(objects.boxes).float(), labels=torch.from_numpy(objects.labels))
    if objects.scores is not None:
        data.scores = torch.from_numpy(objects.scores).float()
    return data


def to_data_sample(detections: Instances, height: int, width: int, **facts: Any) -> DetDataSample:
    """Make the sample of an image of this size. `facts` go into its `metainfo`."""
    return DetDataSample(metainfo=dict(facts, ori_shape=(height, width)), pred_instances=to_instance_data(detections))
