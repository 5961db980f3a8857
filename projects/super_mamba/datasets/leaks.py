"""Finding the images of a split that a model has learned from."""

from collections.abc import Collection
from pathlib import Path

from ..console import tracked
from ..files import fingerprint
from ..labels.scenes import Split

NAMES_TO_SHOW = 10


def image_fingerprints(split: Split) -> dict[Path, str]:
    """Hash each image's file, so that it is known under any name."""
    paths = [scene.path for scene in split.scenes if scene.path.is_file()]
    return {path: fingerprint(path) for path in tracked(paths, "Fingerprinting images")}


def leak_warnings(split: Split, learned: Collection[str], learner: str) -> list[str]:
    """Give a warning if any image of `split` has one of the `learned` fingerprints. `learner` says where they are."""
    known = set(learned)
    leaked = [path.name for path, mark in image_fingerprints(split).items() if mark in known] if known else []
    if not leaked:
        return []
    names = ", ".join(leaked[:NAMES_TO_SHOW]) + ", ..." * (len(leaked) > NAMES_TO_SHOW)
    return [f"Warning: {len(leaked)} images of {split.path} {learner}. This leak flatters its scores: {names}"]
