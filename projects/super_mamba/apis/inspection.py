"""Pictures of what a model is trained on, and of what it attends to."""

import math
from itertools import chain, repeat
from pathlib import Path

import torch
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmengine import Config, DefaultScope
from PIL import Image

from ..checkpoints.format import read_detector
from ..checkpoints.stored_model import build_stored_model
from ..datasets.profile import DataProfile
from ..datasets.sampler import RareClassSampler
from ..datasets.transforms import sample_objects
from ..engine.fitting import config_profile, fit_crops, fit_loader
from ..errors import InputError
from ..inference.black_hot import as_white_hot
from ..inference.torch_network import TorchNetwork
from ..media.preprocessing import for_display, scaled_size
from ..media.rasters import require_at_most
from ..outputs import OutputFolder
from ..slicing.detection import MAX_TILE_PIXELS
from ..visualization.boxes import GREY, Mark, class_mark, draw_marks
from ..visualization.plots import plot_heat_maps
from ..visualization.saving import save_picture
from .runs import config_split

MARGIN = 4


def draw_training_samples(config: Config, count: int, path: Path) -> None:
    """Draw `count` augmented samples of the config's size, in a grid. A pair's infrared band is beside its colour."""
    split = config_split(config, "train")
    profile = config_profile(config, split)
    loader = config.train_dataloader
    fit_loader(config, "train", profile, split)
    fit_crops(config, split, profile.preprocessing)
    with DefaultScope.overwrite_default_scope("mmdet"):
        dataset = DATASETS.build(loader.dataset)
        sampler = DATA_SAMPLERS.build(
            loader.sampler, default_args=dict(dataset=dataset, seed=config.randomness.seed or 0)
        )
    if isinstance(sampler, RareClassSampler):
        sampler.stream_from(0, 1, 0)
    tiles = []
    for _, draw in zip(range(count), chain.from_iterable(repeat(sampler)), strict=False):
        crop = dataset[draw]
        if "inputs" in crop:
            raise InputError("`plot samples` needs a pipeline that does not end in PackDetInputs.")
        objects = sample_objects(crop)
        marks = [
            Mark(box, "ignored", GREY) if ignored else class_mark(box, label, profile.classes)
            for box, label, ignored in zip(objects.shapes, objects.labels, objects.ignored, strict=True)
        ]
        views = [crop["img"], crop["img"][..., 3:]] if crop.get("partner") else [crop["img"]]
        tiles += [draw_marks(for_display(view), marks) for view in views]
    columns = 2 * math.ceil(len(tiles) ** 0.5 / 2)
    width, height = (side + MARGIN for side in tiles[0].size)
    grid = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "white")
    for index, tile in enumerate(tiles):
        grid.paste(tile, (index % columns * width, index // columns * height))
    save_picture(grid, path, OutputFolder(path.parent))


def draw_heat_maps(source: str, image: Path, path: Path) -> None:
    """Draw, for each of the neck's outputs, how far each point's features lie from the map's mean."""
    if not image.is_file():
        raise InputError(f"{image} is not an image file.")
    if path.resolve() == image.resolve():
        raise InputError(f"The heat maps would overwrite {image}.")
    checkpoint = read_detector(source)
    model = build_stored_model(checkpoint, source)
    preprocessing = DataProfile.of(checkpoint).preprocessing
    view = preprocessing.open(image)
    size = scaled_size(view.width, view.height, preprocessing.scale_for(view.width, view.height))
    require_at_most(MAX_TILE_PIXELS, *size, f"At the model's scale, {image}")
    frame = preprocessing.resized(view.whole())
    if preprocessing.thermal:
        frame = as_white_hot(TorchNetwork(model), frame)
    pixels = torch.from_numpy(frame).permute(2, 0, 1)
    if preprocessing.bgr != model.data_preprocessor._channel_conversion:
        pixels = pixels.flip(0)
    with torch.no_grad():
        inputs = model.data_preprocessor(dict(inputs=[pixels]))["inputs"]
        heats = [(x[0] - x[0].mean((1, 2), keepdim=True)).norm(dim=0).numpy() for x in model.extract_feat(inputs)]
    names = [f"P{int(math.log2(model.bbox_head.featmap_strides[0])) + level}" for level in range(len(heats))]
    picture = view.picture()
    extent = picture.shape[1] * inputs.shape[3] / size[0], picture.shape[0] * inputs.shape[2] / size[1]
    plot_heat_maps(picture, dict(zip(names, heats, strict=True)), extent, path)
