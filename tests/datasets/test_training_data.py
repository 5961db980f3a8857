"""From a COCO file to training crops."""

import copy
import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader

from super_mamba.datasets.collate import stack_crops
from super_mamba.datasets.dataset import Draw, LabelledImages
from super_mamba.datasets.jitter import ColourJitter
from super_mamba.datasets.profile import profile_split
from super_mamba.datasets.sampler import RareClassSampler
from super_mamba.datasets.transforms import CropAroundObject, LoadImage
from super_mamba.errors import InputError
from super_mamba.labels.coco_file import read_split, shared_split, write_split
from super_mamba.labels.scenes import Box, Scene
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.media.stretch import MID_GREY


def write_coco(folder, boxes, **changes):
    """Each box is an image's number, a category's id and a bbox. There are none of COCO's optional keys."""
    Image.new("RGB", (600, 400)).save(folder / "image.png")
    coco = dict(
        images=[dict(id=f"i{n}", file_name="image.png", width=600, height=400) for n in range(20)],
        categories=[dict(id=9, name="rare"), dict(id=4, name="common")],
        annotations=[dict(image_id=f"i{n}", category_id=category, bbox=bbox) for n, category, bbox in boxes],
    )
    (folder / "train.json").write_text(json.dumps(coco | changes), "utf-8-sig")
    return folder / "train.json"


@given(
    st.integers(40, 300),
    st.integers(40, 300),
    st.sampled_from([1, 3, 5, 6]),
    st.sampled_from([1, 0.5]),
    st.integers(0, 9999),
)
def test_a_crops_box_lies_on_its_object(height, width, bands, scale, seed):
    np.random.seed(seed)
    left, top = np.random.randint(2, [width - 26, height - 16])
    image = np.full((height, width, bands), MID_GREY, np.uint8)
    image[top : top + 14, left : left + 24] += 100
    sample = dict(
        img=image,
        gt_bboxes=np.float32([[left, top, left + 24, top + 14]]),
        gt_bboxes_labels=np.array([0]),
        gt_ignore_flags=np.array([False]),
        class_weights=np.ones(1),
    )
    crop = CropAroundObject(size=96, object_share=1)(LoadImage(bands=bands, scale=scale)(sample))
    (box,), heat = crop["gt_bboxes"], (crop["img"][..., -1] - float(MID_GREY)) / 100
    centre = [(heat.sum(axis) * (np.arange(96) + 0.5)).sum() / heat.sum() for axis in (0, 1)]
    assert crop["img"].shape == (96, 96, bands)
    assert centre == pytest.approx((box[:2] + box[2:]) / 2, abs=0.2)
    assert heat.sum() == pytest.approx((box[2:] - box[:2]).prod(), rel=0.06)


def numbered_mosaic(seed):
    """A mosaic of images with a warm object in their first band, and their number in the second."""
    np.random.seed(seed)
    images = np.full((4, 300, 300, 2), MID_GREY, np.uint8)
    images[:, 90:104, 100:124, 0] += 100
    images[..., 1] = np.arange(4)[:, None, None]
    boxes = dict(gt_bboxes=np.float32([[100, 90, 124, 104]]), gt_bboxes_labels=np.array([0]))
    samples = (dict(boxes, img=image, gt_ignore_flags=np.array([False])) for image in images)
    return CropAroundObject(128, object_share=1, mosaic_share=1)(dict(next(samples), load_another=samples.__next__))


@given(st.integers(0, 9999))
def test_each_of_a_mosaics_four_crops_has_its_box_on_its_object(seed):
    mosaic = numbered_mosaic(seed)
    assert len(mosaic["gt_bboxes"]) == 4
    for number, box in enumerate(mosaic["gt_bboxes"]):
        heat = (mosaic["img"][..., 0] - float(MID_GREY)) * (mosaic["img"][..., 1] == number)
        centre = [(heat.sum(axis) * (np.arange(128) + 0.5)).sum() / heat.sum() for axis in (0, 1)]
        assert centre == pytest.approx((box[:2] + box[2:]) / 2, abs=0.2)


def test_a_mosaics_seams_fall_anywhere_in_a_cell_of_the_coarsest_level():
    first_crops = [numbered_mosaic(seed)["img"][..., 1] == 0 for seed in range(250)]
    assert {crop[0].sum() % 32 for crop in first_crops} == set(range(32))
    assert {crop[:, 0].sum() % 32 for crop in first_crops} == set(range(32))


@pytest.mark.parametrize(("megabytes", "counts"), [(1, {3, 4}), (0, {1})])
def test_a_mosaic_mixes_images_where_they_stay_in_memory(tmp_path, megabytes, counts):
    scenes = [Scene(tmp_path / f"{level}.png", 64, 64, [Box((30, 30, 34, 34), "a")]) for level in range(50)]
    for level, scene in enumerate(scenes):
        Image.new("L", (64, 64), level).save(scene.path)
    write_split(tmp_path / "train.json", scenes, ["a"])
    crop = CropAroundObject(32, mosaic_share=1)
    pipeline = [LoadImage(megabytes, bands=1), dict(type="LoadAnnotations", box_type=None), crop]
    dataset = LabelledImages(ann_file=str(tmp_path / "train.json"), pipeline=pipeline)
    assert {len(np.unique(dataset[Draw(0, seed)]["img"][8::16, 8::16])) for seed in range(9)} <= counts


def test_a_sliver_is_ignored_and_not_background():
    sample = dict(
        img=np.zeros((64, 64, 1), np.uint8),
        scale_factor=(1, 1),
        gt_bboxes=np.float32([[60, 0, 80, 10], [50, 0, 70, 10], [70, 0, 80, 10]]),
        gt_bboxes_labels=np.arange(3),
        gt_ignore_flags=np.zeros(3, bool),
        class_weights=np.ones(3),
    )
    crop = CropAroundObject(size=64, zoom=(1, 1), flip=0)(sample)
    assert crop["gt_bboxes"].tolist() == [[60, 0, 64, 10], [50, 0, 64, 10]]
    assert crop["gt_ignore_flags"].tolist() == [True, False]


def test_sampler_favours_rare_classes_and_starts_anywhere(tmp_path):
    path = write_coco(tmp_path, [(0, 9, [1, 1, 5, 5])] + [(n, 4, [1, 1, 5, 5]) for n in range(1, 17)])
    dataset = LabelledImages(ann_file=str(path), metainfo=dict(classes=["common", "rare"]))
    assert dataset.get_data_info(0)["instances"][0]["bbox_label"] == 1  # by name, not by the file's order or ids
    sampler = RareClassSampler(dataset, seed=3)
    assert len(list(sampler)) == 20
    sampler.stream_from(0, 1, 0)
    stream = list(islice(sampler, 4000))
    draws = Counter(stream)
    assert len(draws) == 20  # empty images too
    assert draws[0] / draws[1] == pytest.approx(2, rel=0.15)
    sampler.stream_from(47, 1, 0)
    assert [(x, x.seed) for x in islice(sampler, 50)] == [(x, x.seed) for x in stream[47:97]]


def test_large_objects_shrink_to_fit_a_crop(tmp_path):
    profile = profile_split(read_split(write_coco(tmp_path, [(0, 4, [0, 0, 256, 100])])))
    assert (profile.classes, profile.category_ids, profile.preprocessing) == (
        ["rare", "common"],
        [9, 4],
        Preprocessing(3, 0.5),
    )


@pytest.mark.parametrize(
    ("box", "changes", "message"),
    [
        ((0, 7, [1, 1, 5, 5]), {}, "category_id 7 is not listed"),
        ((0, 4, [1, 1, 5]), {}, "not four numbers"),
        ((0, 4, [1, 1, 5, 5]), dict(annotations=[]), "no labelled objects"),
        ((0, 4, [1, 1, 5, 5]), dict(categories=[dict(id=4)]), "'name' is missing"),
        ((0, 4, [1, 1, 5, 5]), dict(images=[dict(id="i0")] * 2), "image id 'i0' is used 2 times"),
        ((0, 4, [1, 1, 5, 5]), dict(images=[dict(id="i0", file_name="gone.png", width=9, height=9)]), "gone.png"),
        ((0, 4, [1, 1, 5, 5]), dict(images=[dict(id="i0", file_name="image.png", width=9, height=9)]), "says 9x9"),
    ],
)
def test_bad_label_files_are_named(tmp_path, box, changes, message):
    with pytest.raises(InputError, match=f"train.json.*{message}"):
        profile_split(read_split(write_coco(tmp_path, [box], **changes)))


def test_colour_jitter_touches_colour_only():
    np.random.seed(0)
    image = np.random.randint(256, size=(8, 8, 4), dtype=np.uint8)
    changed = (ColourJitter()(dict(img=image, partner="infrared.png"))["img"] != image).any((0, 1))
    assert changed.tolist() == [True, True, True, False]
    assert ColourJitter()(dict(img=image))["img"] is image  # four bands of unknown kind


@given(st.integers(0, 9999), st.sampled_from([dict(patch=((60, 400), (60, 200))), dict(whole_share=1)]))
def test_a_patch_of_any_shape_or_a_whole_image_keeps_its_box_on_its_object(seed, settings):
    np.random.seed(seed)
    left, top = np.random.randint(10, [540, 300])
    image = np.full((360, 600, 1), MID_GREY, np.uint8)
    image[top : top + 36, left : left + 48] += 100
    sample = dict(
        img=image,
        scale_factor=(1, 1),
        gt_bboxes=np.float32([[left, top, left + 48, top + 36], [0, 0, 4, 4]]),
        gt_bboxes_labels=np.arange(2),
        gt_ignore_flags=np.zeros(2, bool),
        class_weights=np.array([1, 0]),
    )
    crop = CropAroundObject(size=96, object_share=1, **settings)(sample)
    box, heat = crop["gt_bboxes"][0], (crop["img"][..., 0] - float(MID_GREY)) / 100
    centre = [(heat.sum(axis) * (np.arange(96) + 0.5)).sum() / heat.sum() for axis in (0, 1)]
    assert centre == pytest.approx((box[:2] + box[2:]) / 2, abs=0.3)
    assert (box[2] - box[0]) / (box[3] - box[1]) == pytest.approx(48 / 36, rel=1e-4)
    assert heat.sum() == pytest.approx((box[2:] - box[:2]).prod(), rel=0.1)
    if "whole_share" in settings:
        assert box[2] - box[0] == pytest.approx(48 * 96 / 600, rel=1e-4)
        assert crop["gt_ignore_flags"].tolist() == [False, True]  # shrunk to under a pixel


@pytest.fixture
def large_scenes(tmp_path, monkeypatch):
    """Scene n is 8 x 8 frames, and has an object in 8 * (n + 1) of them. No scene fits the cache."""
    monkeypatch.setattr("super_mamba.datasets.dataset.FRAME_SIDE", 32)
    scenes = []
    for number in range(8):
        Image.effect_noise((256, 256), 50).save(path := tmp_path / f"{number}.bmp")
        corners = [(32 * (n % 8) + 9, 32 * (n // 8) + 9) for n in range(8 * (number + 1))]
        scenes.append(Scene(path, 256, 256, [Box((x, y, x + 9, y + 9), "a") for x, y in corners]))
    write_split(tmp_path / "train.json", scenes, ["a"])
    pipeline = [LoadImage(bands=1), dict(type="LoadAnnotations", box_type=None), CropAroundObject(size=16)]
    return LabelledImages(ann_file=str(tmp_path / "train.json"), metainfo=dict(classes=["a"]), pipeline=pipeline)


def test_large_scenes_are_drawn_by_what_they_hold_and_mixed(large_scenes):
    sampler = RareClassSampler(large_scenes, seed=0)
    sampler.stream_from(0, 1, 0)
    images = list(map(int, islice(sampler, 200_000)))
    assert len(sampler) == 8 * 36
    assert np.bincount(images) / len(images) == pytest.approx(np.arange(1, 9) / 36, rel=0.15)
    assert np.mean([len(set(batch)) for batch in np.reshape(images, (-1, 16))]) > 3


@pytest.mark.parametrize("workers", [0, 2])
def test_a_large_scene_is_decoded_once_for_many_patches_and_a_run_resumes(large_scenes, tmp_path, monkeypatch, workers):
    def noted_read(self, path, partner):
        with (tmp_path / "decoded").open("a") as file:
            file.write(".")
        return read(self, path, partner)

    def crops(first_batch, batches):
        sampler = RareClassSampler(large_scenes, seed=0)
        sampler.stream_from(first_batch, 8, workers)
        context = "fork" if workers else None
        options = dict(num_workers=workers, collate_fn=stack_crops, multiprocessing_context=context)
        loader = DataLoader(copy.deepcopy(large_scenes), 8, sampler=sampler, **options)
        return sampler, torch.cat([batch["inputs"] for batch in islice(loader, batches)])

    read = Preprocessing.read
    monkeypatch.setattr(Preprocessing, "read", noted_read)
    sampler, unbroken = crops(0, 80)
    assert len((tmp_path / "decoded").read_text()) <= 16  # four rounds of four visits, at most
    assert crops(37, 20)[1].equal(unbroken[37 * 8 : 57 * 8])
    for crop, draw in zip(unbroken[-20:], list(islice(sampler, 640))[-20:], strict=True):
        assert np.array_equal(crop[0], large_scenes[Draw(draw, draw.seed)]["img"][..., 0])


def test_greyscale_makes_colour_one_band(tmp_path):
    split = read_split(write_coco(tmp_path, [(0, 4, [0, 0, 9, 9])]))
    assert profile_split(split, 300, greyscale=True).preprocessing == Preprocessing(1, 1, 300, trained_side=600)


def test_a_label_file_is_parsed_again_only_if_it_changed(tmp_path):
    split = shared_split(path := write_coco(tmp_path, [(0, 4, [0, 0, 9, 9])]))
    assert shared_split(path) is split
    assert shared_split(write_coco(tmp_path, [])).scenes[0].boxes == []
