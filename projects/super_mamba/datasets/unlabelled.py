"""The images of a folder that a run may learn from without labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..console import tracked
from ..errors import InputError
from ..folders import Skipped, walk
from ..labels.scenes import Scene
from ..media.opening import has_image_suffix, read_header
from ..media.preprocessing import Preprocessing
from ..media.rasters import MAX_PIXELS, require_at_most
from ..media.similarity import near_duplicates, signatures, similarities
from .leaks import fingerprints

HELD_OUT = "in val or test, or a near-duplicate of one"


def _readable(files: Sequence[Path], skipped: Skipped) -> list[Scene]:
    scenes = []
    for file in tracked(files, "Checking unlabelled images"):
        try:
            width, height, _ = read_header(file)
            require_at_most(MAX_PIXELS, width, height, file)
            scenes.append(Scene(file, width, height))
        except InputError as error:
            skipped[file] = str(error).removeprefix(f"{file} ").rstrip(".")
    return scenes


def _near_held_out(files: Sequence[Path], train: Sequence[Path], held_out: Sequence[Path]) -> set[Path]:
    """Give the files whose nearest labelled duplicate is held out. From a fixed camera, all are near some."""
    vectors = signatures([*files, *train, *held_out])
    pairs = np.sort(near_duplicates(vectors, np.arange(len(vectors)) < len(files)))
    nearest = dict(pairs[np.argsort(similarities(vectors, pairs), kind="stable")].tolist())
    return {files[index] for index, labelled in nearest.items() if labelled >= len(files) + len(train)}


def find_unlabelled(
    folder: Path, train: Sequence[Path], held_out: Sequence[Path], preprocessing: Preprocessing, skipped: Skipped
) -> list[Scene]:
    """List a folder's images, without those of any split under whatever name. `skipped` says what is left out."""
    files = walk(folder, skipped)
    skipped.update({file: "not an image" for file in files if not has_image_suffix(file)})
    reasons = dict.fromkeys(fingerprints(train).values(), "labelled, in train")
    reasons |= dict.fromkeys(fingerprints(held_out).values(), HELD_OUT)
    cut_scenes = {path.stem.rsplit("__", 3)[0] for path in held_out if "___" in path.stem}  # as patches are named
    for file, mark in fingerprints(filter(has_image_suffix, files)).items():
        if reason := HELD_OUT if file.stem in cut_scenes else reasons.get(mark):
            skipped[file] = reason
        reasons.setdefault(mark, "a copy of another image")
    files = [file for file in files if file not in skipped]
    skipped.update(dict.fromkeys(_near_held_out(files, train, held_out) if files and held_out else (), HELD_OUT))
    scenes = _readable([file for file in files if file not in skipped], skipped)
    if not scenes:
        raise InputError(" ".join([f"{folder} has no unlabelled images.", *skipped.summary()[-3:]]))
    preprocessing.open(scenes[0].path)  # which refuses other bands than the model's
    return scenes
