"""Telling which image files are the numbered frames of one recording."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ..files import absolute
from .opening import has_image_suffix
from .videos import VIDEO_SUFFIXES

_NUMBER = re.compile(r"\d+")
_LAST_NUMBER = re.compile(r"(?<!\d)\d+(?=\D*$)")


def _grouped(files: Sequence[Path], counter: re.Pattern) -> list[list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[tuple(counter.split(file.stem.casefold())), file.suffix.lower()].append(file)
    return list(groups.values())


def find_sequences(files: Sequence[Path]) -> list[list[Path]]:
    """Group a folder's images that differ only in their last number, and put each group in the order of its numbers.

    Where that joins none, as when names also hold a time, all numbers may differ. Any other file stands alone.
    """
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent if has_image_suffix(file) else file].append(file)
    sequences = []
    for own in by_folder.values():
        groups = _grouped(own, _LAST_NUMBER)
        sequences += _grouped(own, _NUMBER) if 2 * len(groups) > len(own) else groups
    return [sorted(group, key=lambda file: list(map(int, _NUMBER.findall(file.stem)))) for group in sequences]


def _usual_name(file: Path, name: PurePosixPath) -> str:
    if not has_image_suffix(file):
        return str(name.with_suffix("") if name.suffix.lower() in VIDEO_SUFFIXES else name)
    depth = int(file.parent.name == "img1")  # MOTChallenge's folder for a sequence's frames
    return str(name.parents[depth]) if len(name.parts) > depth + 1 else absolute(file).parents[depth].name or "frames"


def name_sequences(firsts: Sequence[tuple[Path, str]]) -> list[str]:
    """Name each sequence for its video or its folder, or where two would have one name, for its first file.

    `firsts` has each one's first file, and that file's name in the outputs.
    """
    usual = [_usual_name(file, PurePosixPath(name)) for file, name in firsts]
    counts = Counter(map(str.casefold, usual))
    return [name if counts[name.casefold()] == 1 else first for name, (_, first) in zip(usual, firsts, strict=True)]
