"""Validation and testing on whole original images, which take the path that they take in prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmdet.registry import LOOPS
from mmdet.structures import DetDataSample
from mmengine.dist import broadcast
from mmengine.runner import ValLoop
from mmengine.structures import InstanceData

from ..inference.network import TorchNetwork
from ..media.preprocessing import View
from ..slicing.detection import detect
from ..slicing.settings import Slicing
from ..threads import ahead


def data_sample(rows: np.ndarray, view: View, **facts: Any) -> DetDataSample:
    """Rows of corners, score and label as MMDetection holds them."""
    table = torch.from_numpy(rows).float()
    found = InstanceData(bboxes=table[:, :4].contiguous(), scores=table[:, 4].contiguous(), labels=table[:, 5].long())
    return DetDataSample(metainfo=dict(facts, ori_shape=(view.height, view.width)), pred_instances=found)


def _score(loop: ValLoop, stage: str, precision: str) -> dict:
    runner, dataset = loop.runner, loop.dataloader.dataset
    runner.call_hook(f"before_{stage}")
    runner.call_hook(f"before_{stage}_epoch")  # EMAHook swaps the averaged weights in
    for statistics in runner.bare_model.buffers():  # each process has its own, and the first one's are saved
        broadcast(statistics)
    network, slicing = TorchNetwork(runner.bare_model, precision=precision), Slicing.of(runner.cfg.get("slicing"))

    def images() -> Iterator[tuple[dict, View]]:
        for record in map(dataset.get_data_info, loop.dataloader.sampler):
            yield record, runner.profile.preprocessing.open(record["img_path"], record["partner"])

    for index, (record, view) in enumerate(ahead(images())):
        runner.call_hook(f"before_{stage}_iter", batch_idx=index, data_batch=record)
        samples = [
            data_sample(detect(network, view, slicing), view, img_id=record["img_id"], img_path=record["img_path"])
        ]
        loop.evaluator.process(samples, record)
        runner.call_hook(f"after_{stage}_iter", batch_idx=index, data_batch=record, outputs=samples)
    metrics = loop.evaluator.evaluate(len(dataset))
    runner.call_hook(f"after_{stage}_epoch", metrics=metrics)
    runner.call_hook(f"after_{stage}")
    return metrics


@LOOPS.register_module()
class SlicedValLoop(ValLoop):
    """Slices as the config's `slicing` says. The loader gives only the images' order, and no pipeline runs."""

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any, precision: str = "auto") -> None:
        super().__init__(runner, dataloader, evaluator)
        self.precision = precision

    def run(self) -> dict:
        return _score(self, "val", self.precision)


@LOOPS.register_module()
class SlicedTestLoop(SlicedValLoop):
    def run(self) -> dict:
        return _score(self, "test", self.precision)
