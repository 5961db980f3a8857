"""Pictures of what a model is trained on, and of what it attends to."""

import math
from pathlib import Path

import torch
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmengine import Config, DefaultScope
from PIL import Image

from ..datasets.preprocessing import for_display
from ..datasets.profile import profile_split
from ..engine.config import fit_loader
from ..errors import InputError
from ..visualization.boxes import GREY, Mark, class_mark, draw_marks, save_picture
from ..visualization.plots import plot_heat_maps
from .detector import Detector
from .runs import config_split

MARGIN = 4


def draw_training_samples(config: Config, count: int, path: Path) -> None:
    """A run's first `count` augmented samples, in a grid. A pair's infrared band is beside its colour."""
    split = config_split(config, "train")
    profile, loader = profile_split(split, config.get("longest_side")), config.train_dataloader
    fit_loader(loader, profile, split.path)
    with DefaultScope.overwrite_default_scope("mmdet"):
        dataset = DATASETS.build(loader.dataset)
        sampler = DATA_SAMPLERS.build(
            loader.sampler, default_args=dict(dataset=dataset, seed=config.randomness.seed or 0)
        )
    tiles = []
    for _, draw in zip(range(count), sampler, strict=False):
        crop = dataset[draw]
        rows = zip(crop["gt_bboxes"], crop["gt_bboxes_labels"], crop["gt_ignore_flags"], strict=True)
        marks = [
            Mark(box, "ignored", GREY) if ignored else class_mark(box, label, profile.classes)
            for box, label, ignored in rows
        ]
        views = [crop["img"], crop["img"][..., 3:]] if crop["partner"] else [crop["img"]]
        tiles += [draw_marks(for_display(view), marks) for view in views]
    columns, (width, height) = 2 * math.ceil(len(tiles) ** 0.5 / 2), (side + MARGIN for side in tiles[0].size)
    grid = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "white")
    for index, tile in enumerate(tiles):
        grid.paste(tile, (index % columns * width, index // columns * height))
    save_picture(grid, path)


def draw_heat_maps(detector: Detector, image: Path, path: Path) -> None:
    """For each of the neck's outputs, how far each point's features lie from the map's mean."""
    if not image.is_file():
        raise InputError(f"{image} is not an image file.")
    if path.resolve() == image.resolve():
        raise InputError(f"The heat maps would overwrite {image}.")
    outputs: list[torch.Tensor] = []
    with detector.model.neck.register_forward_hook(lambda _module, _inputs, maps: outputs.extend(maps)):
        (sample,) = detector(image)
    heats = [(x[0] - x[0].mean((1, 2), keepdim=True)).norm(dim=0).cpu().numpy() for x in outputs]
    names = [f"P{int(math.log2(stride))}" for stride in detector.model.bbox_head.featmap_strides]
    (height, width), (x_scale, y_scale) = sample.batch_input_shape, sample.scale_factor
    picture = detector.preprocessing.picture(image)
    plot_heat_maps(picture, dict(zip(names, heats, strict=True)), (width / x_scale, height / y_scale), path)
