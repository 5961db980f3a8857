"""Finding the images of a split that a model has learned from."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..console import tracked
from ..files import fingerprint
from ..labels.scenes import Split

NAMES_TO_SHOW = 10


@lru_cache(2**20)
def _remembered_fingerprint(path: Path, size: int, changed: int) -> str:
    return fingerprint(path)


def fingerprints(paths: Iterable[Path]) -> dict[Path, str]:
    """Hash each image's file, so that it is known under any name."""
    marks = {}
    for path in tracked([path for path in dict.fromkeys(paths) if path.is_file()], "Fingerprinting images"):
        status = path.stat()
        marks[path] = _remembered_fingerprint(path.absolute(), status.st_size, status.st_ctime_ns)
    return marks


def split_fingerprints(split: Split) -> dict[Path, str]:
    return fingerprints(scene.path for scene in split.scenes)


def dataset_fingerprints(dataset: Any) -> dict[Path, str]:
    """Take any of MMEngine's datasets or wrappers."""
    records = map(dataset.get_data_info, range(len(dataset))) if hasattr(dataset, "get_data_info") else ()
    return fingerprints(Path(record["img_path"]) for record in records if "img_path" in record)


def leak_warnings(images: Mapping[Path, str], learned: Collection[str], which: str) -> list[str]:
    """Give a warning if any image has one of the `learned` fingerprints. `which` says what is wrong with them."""
    known = set(learned)
    leaked = [path.name for path, mark in images.items() if mark in known]
    if not leaked:
        return []
    names = ", ".join(leaked[:NAMES_TO_SHOW]) + ", ..." * (len(leaked) > NAMES_TO_SHOW)
    return [f"Warning: {len(leaked)} images {which}. This leak flatters the scores: {names}"]
