"""Validation and testing on whole original images, which take the path that they take in prediction."""

from typing import Any

from mmdet.registry import LOOPS
from mmdet.structures import DetDataSample
from mmengine.dist import broadcast
from mmengine.runner import TestLoop, ValLoop

from ..datasets.dataset import instances_of
from ..datasets.transforms import only_loading
from ..errors import InputError
from ..inference.mirroring import with_mirror_images
from ..inference.predictor import Predictor, Result
from ..inference.steering import Steering
from ..inference.torch_network import TorchNetwork, model_reverses_colours, selects_boxes_itself
from ..media.frames import read_image
from ..media.preprocessing import Preprocessing
from ..slicing.settings import Slicing
from ..structures.mmdetection import to_data_sample, to_instance_data
from ..structures.selection import Selection
from .runner import bare_model


def _scored_sample(result: Result, record: dict) -> DetDataSample:
    """Put a result beside its image's labels. MMDetection's metrics and visualiser look for those in two forms."""
    view = result.frame.view
    facts = dict(img_id=record["img_id"], img_path=record["img_path"], instances=record.get("instances", []))
    sample = to_data_sample(result.detections, view.height, view.width, **facts)
    truth = instances_of(record)
    sample.gt_instances = to_instance_data(truth[~truth.ignored])
    sample.ignored_instances = to_instance_data(truth[truth.ignored])
    return sample


class _SlicedScoring:
    """Slices as the config's `slicing` says. The pipeline's `LoadImage` gives the bands, the stretch and the scale.

    A pipeline that does more than load is run as MMEngine's own loop runs it, on whole images.
    """

    stage: str
    runner: Any
    dataloader: Any
    evaluator: Any
    preprocessing: Preprocessing | None

    def _set_up(self, precision: str, mirror: bool = False, steering: dict | None = None) -> None:
        self.steering = Steering(**steering or {})
        self.precision = precision
        self.mirror = mirror
        self.slicing = Slicing.of(self.runner.cfg.get("slicing"))
        self.preprocessing = only_loading(self.dataloader.dataset)
        model = bare_model(self.runner)
        if self.preprocessing is None and (self.slicing != Slicing() or precision != "auto" or mirror or steering):
            raise InputError(
                f"slicing, steering, precision and --tta need a {self.stage} pipeline that only has LoadImage."
            )
        if self.preprocessing:  # the network is called without the model's own reversal of the colours
            preprocessing = self.preprocessing.colours_reversed_if(model_reverses_colours(model))
            self.preprocessing = self.steering.preprocessing(preprocessing)
        if self.preprocessing and not selects_boxes_itself(model):
            Selection.of(model.bbox_head.test_cfg)  # it refuses what it cannot honour, before any training

    def _score(self, preprocessing: Preprocessing) -> dict:
        runner = self.runner
        runner.call_hook(f"before_{self.stage}")
        runner.call_hook(f"before_{self.stage}_epoch")  # EMAHook swaps the averaged weights in
        for statistics in bare_model(runner).buffers():  # each process has its own, and the first one's are saved
            broadcast(statistics)
        network: Any = TorchNetwork(bare_model(runner), precision=self.precision)
        network = with_mirror_images(network) if self.mirror else network
        dataset = self.dataloader.dataset
        images = list(self.dataloader.sampler)
        records = map(dataset.get_data_info, images)
        sources = [read_image(record["img_path"], record.get("partner"), preprocessing) for record in records]
        network = self.steering.network(network, dataset.metainfo.get("classes", ()), preprocessing)
        results = Predictor(network, self.slicing, agnostic=self.steering.agnostic).run(sources)
        for index, record in enumerate(map(dataset.get_data_info, images)):
            runner.call_hook(f"before_{self.stage}_iter", batch_idx=index, data_batch=record)
            sample = _scored_sample(next(results), record)
            self.evaluator.process([sample], record)
            runner.call_hook(f"after_{self.stage}_iter", batch_idx=index, data_batch=record, outputs=[sample])
        metrics = self.evaluator.evaluate(len(dataset))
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
    """With `mirror`, the network also sees each image's mirror image. `steering` has settings of `Steering`."""

    stage = "test"

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        evaluator: Any,
        precision: str = "auto",
        mirror: bool = False,
        steering: dict | None = None,
    ) -> None:
        super().__init__(runner, dataloader, evaluator)
        self._set_up(precision, mirror, steering)

    def run(self) -> dict:
        return self._score(self.preprocessing) if self.preprocessing else super().run()
