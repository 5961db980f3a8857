"""What the datasets of colour and infrared pairs share. Their files are numbered, and pair up by stem."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ...identity import folded
from ...media.opening import has_image_suffix
from ..conversion import Conversion, scene_in_modality
from ..scenes import Scene
from ..source import SourceFolder, by_stem
from ..splits import Splits, find_splits


def images_in(source: SourceFolder, *folder_names: str) -> dict[str, Path]:
    return by_stem(filter(has_image_suffix, source.files_in(*folder_names)))


def read_pairs(
    conversion: Conversion,
    colour: Mapping[str, Path],
    infrared: Mapping[str, Path],
    labels: Mapping[str, Path],
    add_boxes: Callable[[Scene, str], object],
    stated: Mapping[str, list[str]] | None = None,
) -> None:
    """Fill the splits with the pairs that have labels. All is by stem: images, label files, and `stated` splits."""
    source = conversion.source
    modality = conversion.info["modality"]
    files = {**colour, **infrared}
    stems = sorted(files.keys() & labels.keys())
    source.use(labels[stem] for stem in stems)
    source.skip(labels.values(), "a label file with no image of its own")
    for stem in sorted(labels.keys() - files.keys()):
        if labels[stem] in source.used:  # a file with the labels of many images
            conversion.dropped.append(f"{labels[stem]}, the boxes of {stem}: there is no such image")
    for split, listed in (stated or {}).items():
        conversion.note_some(list(set(listed) - set(stems)), f"Listed for {split}, but with no image or no labels")

    # Lists name a pair by its stem, which VEDAI's images have only a part of.
    pairs = {stem: files[stem] if folded(files[stem].stem) == stem else files[stem].with_stem(stem) for stem in stems}
    splits: Splits = {split: [pairs[x] for x in listed if x in pairs] for split, listed in (stated or {}).items()}
    splits = find_splits(source, dict.fromkeys(pairs.values()), splits) if pairs else {}
    for stem in stems:
        if reason := source.skipped.pop(pairs[stem], None):
            source.skip((images[stem] for images in (colour, infrared) if stem in images), reason)
    unwanted = {"ir": colour, "rgb": infrared, "rgb+ir": {}}[modality]
    source.skip(unwanted.values(), f"not used with --modality {modality}")

    def read_scene(pair: Path) -> Scene:
        stem = folded(pair.stem)
        scene = scene_in_modality(modality, colour.get(stem), infrared.get(stem))
        add_boxes(scene, stem)
        return scene

    conversion.read_splits(splits, read_scene)
