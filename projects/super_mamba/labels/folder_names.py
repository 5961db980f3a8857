"""What the name of a folder or a file says about its content: a split, images, labels or masks."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..identity import IMAGE_FOLDER

LABEL_FOLDER = re.compile(r"labels?|annotations?|annos?|anns?|labeltxt.*|masks?")
MASK_FOLDER = re.compile(r"masks?|segmentation(class|object)")
MAY_HOLD_MASKS = re.compile(r"(.*[ _-])?(masks?|labels?|gts?|ground[ _-]?truths?|segmentation(class)?)([ _-].*)?")
_SPELLINGS = {
    "train": "train|training|trn|训练",
    "val": "val|valid|validation|validate|validating|eval|evaluation|验证",
    "test": "test|testing|holdout|heldout|测试",
    "trainval": "trainval|trainvalid|trainvalno",
}
_SPLIT_WORDS = {split: re.compile(f"({words})(set|data|images|list|集)?") for split, words in _SPELLINGS.items()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[\u4e00-\u9fff]+")


class SplitName(NamedTuple):
    split: str  # "train", "val", "test" or "trainval"
    is_plain: bool  # it has no other word, as "Validation" or "val2017"


@lru_cache(4096)
def split_name(name: str) -> SplitName | None:
    """Read a split from a name such as "valid", "obj_Train_data" or "VisDrone2019-DET-test-dev"."""
    words = [word.lower() for word in _WORD.findall(name)]
    if words == ["dev"]:
        return SplitName("val", True)
    splits = {split for split, pattern in _SPLIT_WORDS.items() if any(map(pattern.fullmatch, words))}
    if splits == {"train", "val"}:
        return SplitName("trainval", len(words) == 2)
    return SplitName(splits.pop(), len(words) == 1) if len(splits) == 1 else None


def split_of_folders(folders: Iterable[str]) -> SplitName | None:
    """Give the split of the innermost folder that names one. A plain name counts before any other."""
    names = [name for folder in folders if (name := split_name(folder))]
    return max(reversed(names), key=lambda name: name.is_plain, default=None)


def is_image_folder(name: str) -> bool:
    return bool(IMAGE_FOLDER.fullmatch(name.lower()))


def is_label_folder(name: str) -> bool:
    return bool(LABEL_FOLDER.fullmatch(name.lower()))
