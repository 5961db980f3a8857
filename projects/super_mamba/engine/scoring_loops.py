"""Validation and testing on whole original images, which take the path that they take in prediction."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmdet.registry import LOOPS
from mmdet.structures import DetDataSample
from mmengine.dist import broadcast
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import InstanceData

from ..datasets.transforms import only_loading
from ..errors import InputError
from ..inference.boxes import Selection
from ..inference.mirroring import with_mirror_images
from ..inference.network import TorchNetwork, selects_boxes_itself
from ..media.preprocessing import Preprocessing, View
from ..slicing.detection import detect
from ..slicing.settings import Slicing
from ..threads import ahead
from .runner import bare_model


def data_sample(rows: np.ndarray, view: View, **facts: Any) -> DetDataSample:
    """Give rows of corners, score and label as MMDetection holds them."""
    table = torch.from_numpy(rows).float()
    found = InstanceData(bboxes=table[:, :4].contiguous(), scores=table[:, 4].contiguous(), labels=table[:, 5].long())
    return DetDataSample(metainfo=dict(facts, ori_shape=(view.height, view.width)), pred_instances=found)


def _add_labels(sample: DetDataSample, instances: list[dict]) -> None:
    """MMDetection's metrics and visualiser look for the true boxes in one form or the other."""
    rows = torch.tensor([(*x["bbox"], x["bbox_label"], x.get("ignore_flag", 0)) for x in instances]).reshape(-1, 6)
    labelled = InstanceData(bboxes=rows[:, :4].float(), labels=rows[:, 4].long())
    sample.gt_instances = labelled[rows[:, 5] == 0]
    sample.ignored_instances = labelled[rows[:, 5] != 0]
    sample.set_metainfo(dict(instances=instances))


class _SlicedScoring:
    """Slices as the config's `slicing` says. The pipeline's `LoadImage` gives the bands, the stretch and the scale.

    A pipeline that does more than load is run as MMEngine's own loop runs it, on whole images.
    """

    stage: str
    runner: Any
    dataloader: Any
    evaluator: Any
    preprocessing: Preprocessing | None

    def _set_up(self, precision: str, mirror: bool = False) -> None:
        self.precision = precision
        self.mirror = mirror
        self.slicing = Slicing.of(self.runner.cfg.get("slicing"))
        self.preprocessing = only_loading(self.dataloader.dataset)
        model = bare_model(self.runner)
        if self.preprocessing is None and (self.slicing != Slicing() or precision != "auto" or mirror):
            raise InputError(f"slicing, precision and --tta need a {self.stage} pipeline that only has LoadImage.")
        if self.preprocessing and not selects_boxes_itself(model):
            Selection.of(model.bbox_head.test_cfg)  # it refuses what it cannot honour, before any training

    def _images(self, preprocessing: Preprocessing) -> Iterator[tuple[dict, View]]:
        for record in map(self.dataloader.dataset.get_data_info, self.dataloader.sampler):
            yield record, preprocessing.open(record["img_path"], record.get("partner"))

    def _score(self, preprocessing: Preprocessing) -> dict:
        runner = self.runner
        runner.call_hook(f"before_{self.stage}")
        runner.call_hook(f"before_{self.stage}_epoch")  # EMAHook swaps the averaged weights in
        for statistics in bare_model(runner).buffers():  # each process has its own, and the first one's are saved
            broadcast(statistics)
        network: Any = TorchNetwork(bare_model(runner), precision=self.precision)
        network = with_mirror_images(network) if self.mirror else network
        for index, (record, view) in enumerate(ahead(self._images(preprocessing))):
            runner.call_hook(f"before_{self.stage}_iter", batch_idx=index, data_batch=record)
            rows = detect(network, view, self.slicing)
            sample = data_sample(rows, view, img_id=record["img_id"], img_path=record["img_path"])
            _add_labels(sample, record.get("instances", []))
            self.evaluator.process([sample], record)
            runner.call_hook(f"after_{self.stage}_iter", batch_idx=index, data_batch=record, outputs=[sample])
        metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
        runner.call_hook(f"after_{self.stage}_epoch", metrics=metrics)
        runner.call_hook(f"after_{self.stage}")
        return metrics


@LOOPS.register_module()
class SlicedValLoop(_SlicedScoring, ValLoop):
    stage = "val"

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any, precision: str = "auto") -> None:
        super().__init__(runner, dataloader, evaluator)
        self._set_up(precision)

    def run(self) -> dict:
        return self._score(self.preprocessing) if self.preprocessing else super().run()


@LOOPS.register_module()
class SlicedTestLoop(_SlicedScoring, TestLoop):
    """With `mirror`, the network also sees each image's mirror image."""

    stage = "test"

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, precision: str = "auto", mirror: bool = False
    ) -> None:
        super().__init__(runner, dataloader, evaluator)
        self._set_up(precision, mirror)

    def run(self) -> dict:
        return self._score(self.preprocessing) if self.preprocessing else super().run()
