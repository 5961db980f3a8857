"""COCO JSON: one file, or one or more for each split, anywhere in the dataset's folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ...files import absolute
from ..coco_file import parse_split, split_json
from ..conversion import Conversion, empty_scene, require_size
from ..folder_names import split_name
from ..scenes import Scene, Split
from ..search import ImageSearch
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..splits import find_splits
from ..text import read_json

_OTHER_TASKS = "captions_", "person_keypoints_", "stuff_", "panoptic_"
Listing = tuple[Path, list[Scene]]  # a label file, and its entries for one image


def add_coco_boxes(conversion: Conversion, scene: Scene, listed: Scene, label_file: Path) -> Scene:
    """`scene` is the image as found on disk, and `listed` as the file has it."""
    require_size(scene, listed.width, listed.height, label_file)
    for number, box in enumerate(listed.boxes, 1):
        conversion.add_box(scene, box, f"{label_file}, box {number} of {scene.path.name}")
    return scene


def _split_of(source: SourceFolder, file: Path) -> str | None:
    return getattr(source.split_of(file), "split", None)


def _read_files(conversion: Conversion) -> list[Split]:
    """Read the JSON files that hold COCO labels. One that is damaged is an error, if it could be one of them."""
    source = conversion.source
    files = [source.file] if source.file else source.with_suffix(".json")
    if other_tasks := [file for file in files if file.name.startswith(_OTHER_TASKS) and len(files) > 1]:
        source.skip(other_tasks, "the labels of another task")
    files = [file for file in files if file not in other_tasks]
    splits = []
    for file in files:
        content = read_json(file)
        is_expected = len(files) == 1 or ((name := split_name(file.stem)) is not None and name.is_plain)
        if is_expected or (isinstance(content, dict) and "images" in content and "categories" in content):
            splits.append(parse_split(content, file, conversion.dropped.append))
        else:
            source.skip([file], "not a COCO label file")
    if not splits:
        raise InputError(f"{source.path} has no COCO label file, such as train.json.")
    return splits


def _find_images(source: SourceFolder, search: ImageSearch, labels: Split) -> dict[Path, list[Scene]]:
    """Give each image on disk its entries in a label file. A file may list an image under several ids."""
    found = {x.file_name: absolute(x.path) for x in labels.scenes if x.path.is_file()}
    names = dict.fromkeys(scene.file_name for scene in labels.scenes)
    if len(found) < len(names):
        split = _split_of(source, labels.path) or getattr(split_name(labels.path.stem), "split", None)
        originals = {name: source.original_name(name) for name in names}
        images = search.find(dict.fromkeys(originals.values()).keys(), labels.path, split)
        found = {name: images[original] for name, original in originals.items() if original in images} | found
    if missing := [name for name in names if name not in found]:
        others = f", nor are {len(missing) - 1} more of its images" * (len(missing) > 1)
        raise InputError(f"{labels.path} lists {missing[0]}, which is not in {source.root}{others}. {IMAGES_ELSEWHERE}")
    entries = defaultdict(list)
    for scene in labels.scenes:
        entries[found[scene.file_name]].append(scene)
    return entries


def _scene(conversion: Conversion, image: Path, listing: Listing) -> Scene:
    scene = empty_scene(image)
    label_file, entries = listing
    for entry in entries:
        add_coco_boxes(conversion, scene, entry, label_file)
        scene.partner = scene.partner or entry.partner
        scene.sequence = entry.sequence
        scene.frame = entry.frame
        scene.gsd = entry.gsd
    return scene


def read_coco(source: SourceFolder) -> Conversion:
    conversion = Conversion(source)
    files = _read_files(conversion)
    if not all(scene.path.is_file() for scene in files[0].scenes):
        source.take_in_surroundings()
    search = ImageSearch(source, source.images())

    listings: dict[str | None, dict[Path, Listing]] = defaultdict(dict)
    has_train = any(_split_of(source, labels.path) == "train" for labels in files)
    for labels in list(files):
        split = _split_of(source, labels.path)
        if split is None and has_train:
            source.skip([labels.path], "its name says no split, and another file is train")
            files.remove(labels)
            continue
        for image, entries in _find_images(source, search, labels).items():
            first, _ = listings[split].setdefault(image, (labels.path, entries))
            if first != labels.path:
                raise InputError(f"Both {first} and {labels.path} label {image.name}. Keep one in {source.path}.")
        source.use([labels.path])
        conversion.info |= {key: labels.info[key] for key in ("modality", "dota_version") if key in labels.info}

    any_listing = {image: listing for by_image in listings.values() for image, listing in by_image.items()}
    stated = {split: list(by_image) for split, by_image in listings.items() if split}
    for split, images in find_splits(source, dict.fromkeys(any_listing), stated).items():
        own = listings[split]
        scenes = (_scene(conversion, x, own.get(x) or any_listing[x]) for x in tracked(images, f"Reading {split}"))
        conversion.splits[split] = list(scenes)

    # Roboflow lists the name of the whole set as a category, above the classes.
    named = {box.name for box in conversion.boxes()}
    groups = {name for labels in files for name in labels.groups} - named
    conversion.note_some(list(groups), "Categories left out, having no boxes and standing above others")
    files.sort(key=lambda labels: _split_of(source, labels.path) != "train")
    conversion.settle_classes([name for labels in files for name in labels.category_ids if name not in groups])
    return conversion.finish()


def write_coco(scenes: Sequence[Scene], classes: Sequence[str]) -> dict[str, bytes]:
    return {"annotations/instances_default.json": split_json(None, scenes, classes)}
