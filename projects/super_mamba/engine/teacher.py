"""Learning from unlabelled images: the run's averaged weights label some of them, round after round."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmengine.dist import broadcast
from mmengine.hooks import EMAHook, Hook

from ..console import console
from ..datasets.dataset import LabelledImages, instances_of
from ..datasets.leaks import fingerprints
from ..datasets.sampler import RareClassSampler
from ..datasets.transforms import LoadImage
from ..datasets.unlabelled import find_unlabelled
from ..distributed import gather, rank_and_count
from ..errors import InputError
from ..folders import Skipped
from ..inference.predictor import Predictor
from ..inference.torch_network import TorchNetwork, model_reverses_colours
from ..labels.coco_file import listed_scenes
from ..labels.scenes import Scene
from ..media.frames import read_image
from ..models import SmallObjectHead
from ..slicing.settings import Slicing
from ..structures import Instances
from ..structures.overlap import nms
from .loop import BudgetTrainLoop
from .runner import bare_model

PIXELS_A_ROUND = 100_000_000  # about 300 frames of 640x512, which stay in memory until the next round
TRAINED_PIXELS_EACH = 3  # for each labelled pixel, so that the teacher takes about a tenth of the time
ROUND_SHARE = 0.35
FEWEST_STEPS_A_ROUND = 60
SAME_OBJECT_IOU = 0.5


def _image_paths(dataset: Any) -> list[Path]:
    return [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]


def _densities(dataset: LabelledImages) -> np.ndarray:
    """Give each class's labelled objects for each pixel."""
    records = list(map(dataset.get_data_info, range(len(dataset))))
    objects = Instances.concatenate(map(instances_of, records))
    counts = np.bincount(objects.labels[~objects.ignored], minlength=len(dataset.metainfo["classes"]))
    return counts / sum(record["width"] * record["height"] for record in records)


def _held_out_images(runner: Any) -> list[Path]:
    train_file = Path(runner.train_dataloader.dataset.ann_file)
    files = [file for name in ("val.json", "test.json") if (file := train_file.with_name(name)).is_file()]
    images = [scene.path for file in files for scene in listed_scenes(file)]
    return list(dict.fromkeys(images + (_image_paths(runner.val_dataloader.dataset) if runner.val_loop else [])))


@HOOKS.register_module()
class TeacherHook(Hook):
    """Has the average that `EMAHook` keeps, a mean teacher, label the images of a folder for the training dataset.

    Args:
        folder: The unlabelled images. Those of any split are left out.
        start: The share of the budget that is spent on the labelled images alone.
        share: From then on, the share of the crops that come from the folder.
        sure: The least score of a box that is taught as an object.
        unsure: The least score of one that is an ignored region, and so is not taught as background.
        quota: Of each class, only the best boxes are taught, up to this share of as many as the labelled images have
            for their area. Without that, the teacher's false alarms multiply from round to round.
    """

    priority = "BELOW_NORMAL"  # after the average has taken in the step

    def __init__(
        self,
        folder: str,
        start: float = 0.4,
        share: float = 0.5,
        sure: float = 0.45,
        unsure: float = 0.2,
        quota: float = 0.5,
    ) -> None:
        if not (0 <= start < 1 and 0 < share < 1 and 0 < unsure <= sure < 1 and quota > 0):
            raise ValueError(
                "start, share, unsure and sure are between 0 and 1, with sure the greater; quota is above 0"
            )
        self.folder = Path(folder)
        self.start = start
        self.share = share
        self.sure = sure
        self.unsure = unsure
        self.quota = quota
        self._next_round = 0  # the step at which it is due
        self._labels: dict[str, Instances] = {}  # this round's, by the image's path within the folder
        self._learned: set[str] = set()  # the fingerprints of all the images so far

    def _check(self, runner: Any) -> None:
        loader = runner.train_dataloader
        needs = {
            "train_cfg.type=BudgetTrainLoop": isinstance(runner.train_loop, BudgetTrainLoop),
            "an EMAHook": any(isinstance(hook, EMAHook) for hook in runner.hooks),
            "a head that honours ignored regions, such as SmallObjectHead": isinstance(
                getattr(bare_model(runner), "bbox_head", None), SmallObjectHead
            ),
            "a RareClassSampler, and no persistent_workers": isinstance(loader.sampler, RareClassSampler)
            and not loader.persistent_workers,
            "one LabelledImages, whose pipeline loads and then has CropAroundObject": isinstance(
                loader.dataset, LabelledImages
            )
            and loader.dataset.steps_before_crop,
        }
        for need, is_met in needs.items():
            if not is_met:
                raise InputError(f"Learning from unlabelled images needs {need}.")
        if loader.dataset.get_data_info(0)["partner"]:
            raise InputError("Learning from unlabelled images takes single images, and not colour and infrared pairs.")

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if runner._resume and (state := checkpoint.get("teacher")):
            self._next_round = state["next_round"]
            self._labels = {
                name: Instances.of(shapes.numpy(), labels.numpy(), ignored=ignored.numpy())
                for name, (shapes, labels, ignored) in state["labels"].items()
            }

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        labels = {
            name: [torch.from_numpy(x) for x in (y.shapes, y.labels, y.ignored)] for name, y in self._labels.items()
        }
        checkpoint["teacher"] = dict(next_round=self._next_round, labels=labels)
        checkpoint["training_images"] = sorted(self._learned.union(checkpoint.get("training_images", ())))

    def before_train(self, runner: Any) -> None:
        self._check(runner)
        dataset = runner.train_dataloader.dataset
        loading: LoadImage = dataset.steps_before_crop[0]
        preprocessing = loading.preprocessing.colours_reversed_if(model_reverses_colours(bare_model(runner)))
        self._preprocessing = replace(preprocessing, gsd_range=None)
        self._densities = _densities(dataset)
        skipped = Skipped()
        scenes = find_unlabelled(
            self.folder, _image_paths(dataset), _held_out_images(runner), self._preprocessing, skipped
        )
        self._scenes = {scene.path.relative_to(self.folder).as_posix(): scene for scene in scenes}
        for line in skipped.summary():
            console.print(line)
        console.print(
            f"After {self.start:.0%} of the budget, the run also learns from {len(scenes)} unlabelled images."
        )
        self._labels = {name: labels for name, labels in self._labels.items() if name in self._scenes}
        self._hand_over(runner)

    def _pixels(self, scene: Scene) -> float:
        return scene.width * scene.height * self._preprocessing.scale_for(scene.width, scene.height) ** 2

    def _choose(self, runner: Any, most_pixels: float) -> list[str]:
        """Choose a round's images, by the run's seed and step alone."""
        names = list(self._scenes)
        chosen = []
        pixels = 0.0
        for index in np.random.default_rng([runner.train_dataloader.sampler.seed, runner.iter]).permutation(len(names)):
            chosen.append(names[index])
            if (pixels := pixels + self._pixels(self._scenes[names[index]])) >= most_pixels:
                break
        return chosen

    def _as_labels(self, detections: Instances) -> Instances:
        """An object is taught as its best class, if the teacher is sure of that. All its other boxes are ignored."""
        is_best = np.zeros(len(detections), bool)
        is_best[nms(detections.without_classes(), SAME_OBJECT_IOU, len(detections))] = True
        return replace(detections, ignored=~is_best | (detections.scores < self.sure))

    def _within_quota(self, labels: dict[str, Instances]) -> dict[str, Instances]:
        """Ignore each class's boxes beyond its quota."""
        if not labels:
            return labels
        objects = Instances.concatenate(labels.values())
        area = sum(self._scenes[name].width * self._scenes[name].height for name in labels)
        least_scores = np.zeros(len(self._densities))
        for label, density in enumerate(self._densities):
            scores = np.sort(objects.scores[~objects.ignored & (objects.labels == label)])
            if len(scores) > (count := max(round(self.quota * density * area), 1)):
                least_scores[label] = scores[-count]
        return {name: replace(x, ignored=x.ignored | (x.scores < least_scores[x.labels])) for name, x in labels.items()}

    def _label(self, runner: Any, names: list[str]) -> dict[str, Instances]:
        """Label the images, each process a share of them. One that cannot be read is named and passed over."""
        teacher = next(hook for hook in runner.hooks if isinstance(hook, EMAHook)).ema_model.module
        for statistics in teacher.buffers():  # each process has its own, and the first one's are saved
            broadcast(statistics)
        predictor = Predictor(TorchNetwork(teacher, self.unsure), Slicing.of(runner.cfg.get("slicing")), self.unsure)
        rank, count = rank_and_count()
        own = names[rank::count]
        sources = (read_image(self._scenes[name].path, None, self._preprocessing) for name in own)
        results = predictor.run(sources, lambda error: console.print(f"Passed over: {error}"))
        shares = gather({own[result.source]: self._as_labels(result.detections) for result in results})
        return self._within_quota(dict(sorted(item for share in shares for item in share.items())))

    def _hand_over(self, runner: Any) -> None:
        labelled = [(self._scenes[name], labels) for name, labels in self._labels.items()]
        runner.train_dataloader.dataset.set_pseudo_labels(labelled, self.share)
        runner.train_loop.restart_loader()
        self._learned.update(fingerprints(scene.path for scene, _ in labelled).values())

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if runner.iter < self._next_round or not self.start <= runner.train_loop.progress < 0.97:
            return
        pixels_a_step = runner.world_size * sum(image[0].numel() for image in data_batch["inputs"])
        # Early on, the teacher improves quickly, so a round lasts only a share of the steps so far.
        steps = max(ROUND_SHARE * runner.iter, FEWEST_STEPS_A_ROUND)
        names = self._choose(runner, min(PIXELS_A_ROUND, steps * pixels_a_step / TRAINED_PIXELS_EACH))
        self._labels = self._label(runner, names)
        self._hand_over(runner)
        pixels = sum(self._pixels(self._scenes[name]) for name in names)
        self._next_round = runner.iter + max(round(TRAINED_PIXELS_EACH * pixels / pixels_a_step), FEWEST_STEPS_A_ROUND)
        objects = Instances.concatenate(self._labels.values()) if self._labels else Instances.of(ignored=())
        counts = f"{(~objects.ignored).sum()} objects and {objects.ignored.sum()} unsure boxes"
        runner.logger.info(f"The teacher found {counts} in {len(self._labels)} images.")
