"""The rules by which a name in a file stands for a class, or for an image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError

Parts = tuple[str, ...]

# Folders that say what kind of file they hold, and nothing about which image it is.
IMAGE_FOLDER = re.compile(r"(jpe?g|png)?[ _-]?(images?|imgs?)|data")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]+")
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z][A-Za-z0-9]*:[/\\]")  # on any system, or as a URL
MOST_NAMESAKES_FROM_ELSEWHERE = 100  # a name whose folders fit none of more images than this is none of theirs


def folded(text: str) -> str:
    """Give the form in which names are compared: without letter case, and with accents stored in one way."""
    return unicodedata.normalize("NFC", text.casefold())


def class_name(text: Any) -> str:
    """Clean a class's name of control characters, of spaces around it, and of accents as macOS stores them."""
    name = _CONTROL_CHARACTERS.sub(" ", "" if text is None else str(text)).strip()
    if not name:
        raise ValueError("a class has no name")
    return unicodedata.normalize("NFC", name)


def distinct_classes(names: Iterable[str]) -> list[str]:
    """Keep the first spelling of each class."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(folded(name), name)
    return list(spellings.values())


class ClassIndex:
    """Finds a class by its name: in that spelling if there is one, and else in any letter case."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.classes = list(classes)
        self._labels: dict[str, list[int]] = defaultdict(list)
        for label, name in enumerate(self.classes):
            self._labels[folded(class_name(name))].append(label)
        self._found: dict[str, int | None] = {name: label for label, name in enumerate(self.classes)}

    def find(self, name: str) -> int | None:
        """Give the class's label, or None if there is no such class."""
        if name not in self._found:
            labels = self._labels.get(folded(class_name(name)), [])
            if len(labels) > 1:
                raise InputError(f"The class {name!r} could be {' or '.join(repr(self.classes[x]) for x in labels)}.")
            self._found[name] = labels[0] if labels else None
        return self._found[name]

    def __getitem__(self, name: Any) -> int:
        label = self.find(name)
        if label is None:
            raise InputError(f"The class {name!r} is not one of {', '.join(self.classes)}.")
        return label


def is_absolute(name: str) -> bool:
    return bool(_ABSOLUTE.match(name))


def name_parts(name: str | Path) -> Parts:
    """Split a path from any system into its folders and its file name. What stands before a ".." is left out."""
    parts = [part for part in str(name).replace("\\", "/").split("/") if part not in ("", ".")]
    start = len(parts) - parts[::-1].index("..") if ".." in parts else 0
    return tuple(parts[start:]) or ("",)


@lru_cache(4096)
def _folder_key(folders: Parts) -> Parts:
    return tuple(name for name in map(folded, folders) if not IMAGE_FOLDER.fullmatch(name))


class _Match(NamedTuple):
    images: list[int]
    depth: int  # how many parts of the name agree with their paths


class ImageIndex:
    """Finds images by the names that a file gives them, in time that is linear in the number of both.

    A name stands for an image whose path ends in it. Letter case, the kind of slash and folders such as `images/`
    count only where they tell two images apart. A name may start with folders that the image's path lacks, if it is
    absolute or if no name fits whole, but never with other folders than those of the image's own name.

    Args:
        paths: Each image's absolute path.
        own_names: Each image's path from its dataset's folder, or as its label file has it.
        suffixes: With these, a name may lack its suffix, or have another of them than the image has.
        shown: The paths for messages, where `paths` are simplified ones.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        own_names: Sequence[str | Path],
        suffixes: frozenset[str] = frozenset(),
        shown: Sequence[Path] | None = None,
    ) -> None:
        self.paths = paths
        self._shown = shown or paths
        self._suffixes = suffixes
        self._own_names = own_names
        self._keys = [self._key(path.parts) for path in paths]
        self._by_ending: dict[Parts, dict[str, list[int]]] = {}

    def _key(self, parts: Parts) -> Parts:
        file_name = folded(parts[-1])
        stem, dot, suffix = file_name.rpartition(".")
        return *_folder_key(parts[:-1]), stem if dot + suffix in self._suffixes else file_name

    @cached_property
    def _own_depths(self) -> list[int]:
        return [len(self._key(name_parts(name))) for name in self._own_names]

    def _longest_agreement(self, key: Parts) -> _Match:
        """Follow a name from its end, through a tree of the paths' endings that is built as it is needed."""
        images: Sequence[int] = range(len(self._keys))
        for depth in range(len(key)):
            ending = key[len(key) - depth :]
            if ending not in self._by_ending:
                branches = self._by_ending[ending] = defaultdict(list)
                for image in images:
                    if len(self._keys[image]) > depth:
                        branches[self._keys[image][-depth - 1]].append(image)
            if key[-depth - 1] not in self._by_ending[ending]:
                return _Match(images if isinstance(images, list) else [], depth)
            images = self._by_ending[ending][key[-depth - 1]]
        return _Match(list(images), len(key))

    def _fits_from_elsewhere(self, name: str, image: int, depth: int) -> bool:
        """Whether a name can be the image's, though its first folders are not in the image's path."""
        if self._own_depths[image] <= depth:
            return True
        same_folder = tuple(map(folded, name_parts(name)[-2:-1])) == (folded(self.paths[image].parent.name),)
        return is_absolute(name) and (depth > 1 or same_folder)

    def _narrowed(self, name: str, match: _Match) -> list[int]:
        """Of several images, keep those that the name fits most exactly."""
        parts = name_parts(name)
        lower_parts = tuple(map(folded, parts))
        tests = [
            lambda image: self._own_depths[image] <= match.depth,
            lambda image: tuple(map(folded, self.paths[image].parts[-len(parts) :])) == lower_parts,
            lambda image: folded(self.paths[image].name) == lower_parts[-1],
            lambda image: self.paths[image].parts[-len(parts) :] == parts,
            lambda image: parts[-1] in (self.paths[image].name, self.paths[image].stem),
            lambda image: name_parts(self._own_names[image]) == parts,
        ]
        images = match.images
        for test in tests:
            if len(images) > 1:
                images = list(filter(test, images)) or images
        return images

    def candidates(self, names: Iterable[str]) -> dict[str, list[int]]:
        """Give the indices of the images that each name can stand for. The names are those of one file."""
        keys = {name: self._key(name_parts(name)) for name in names}
        matches = {name: self._longest_agreement(key) for name, key in keys.items()}
        whole = {name for name, match in matches.items() if match.depth == len(keys[name])}
        kinds_that_fit = {is_absolute(name) for name in whole}
        for name in matches.keys() - whole:
            images, depth = matches[name]
            is_barred = True in kinds_that_fit if is_absolute(name) else bool(whole)
            if is_barred or len(images) > MOST_NAMESAKES_FROM_ELSEWHERE:
                images = []
            matches[name] = _Match([x for x in images if self._fits_from_elsewhere(name, x, depth)], depth)

        # A file that spells out night/a.jpg does not mean night/b.jpg by b.jpg.
        spelled_folders = {
            self._keys[images[0]][:-end]
            for name, (images, depth) in matches.items()
            if len(images) == 1 and not (name in whole and is_absolute(name))
            for end in range(1, depth)
        }
        found = {}
        for name, (images, depth) in matches.items():
            images = [image for image in images if self._keys[image][:-depth] not in spelled_folders]
            found[name] = self._narrowed(name, _Match(images, depth))
        return found

    def require_one_each(self, candidates: dict[str, list[int]], source: Path | str) -> dict[str, int]:
        """Give the image of each name that has one. A name with several, or an image with two names, is an error."""
        found: dict[str, int] = {}
        first_names: dict[int, str] = {}
        for name, images in candidates.items():
            if len(images) > 1:
                examples = " or ".join(str(self._shown[image]) for image in images[:2])
                raise InputError(f"{source}: {name!r} could be any of {len(images)} images, such as {examples}.")
            for image in images:
                first = first_names.setdefault(image, name)
                if first != name and not self._are_spellings(first, name):
                    raise InputError(f"{source}: both {first!r} and {name!r} could be {self._shown[image]}.")
                found[name] = image
        return found

    def _are_spellings(self, first: str, second: str) -> bool:
        shorter, longer = sorted((self._key(name_parts(name)) for name in (first, second)), key=len)
        return longer[-len(shorter) :] == shorter

    def match(self, names: Iterable[str], source: Path | str) -> dict[str, int]:
        """Give the index of the image of each of a file's names. Names of other images are left out."""
        return self.require_one_each(self.candidates(names), source)
