"""From what a user names to the frames in it: files, folders, patterns, arrays, videos and their infrared partners."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .images import is_image
from .opening import open_raster
from .preprocessing import Preprocessing, View
from .rasters import ArrayRaster
from .videos import VIDEO_SUFFIXES, Video, is_video

Source = str | Path | np.ndarray
Sources = Source | Sequence[Source]


class Input(NamedTuple):
    content: Path | np.ndarray
    infrared: Path | np.ndarray | None = None

    @property
    def is_video(self) -> bool:
        return isinstance(self.content, Path) and self.content.suffix.lower() in VIDEO_SUFFIXES


class Frame(NamedTuple):
    view: View
    video: Video | None = None
    number: int = 0  # in its video


def _files(source: str | Path, skipped: Sequence[Path]) -> list[Path]:
    """The file itself, or the images and videos in a folder and its subfolders or that fit a pattern, by name."""
    path = Path(source)
    if path.is_file():
        return [path]
    # Only the part of a path that does not exist is a pattern, so a folder's name may hold any character.
    root = next((folder for folder in (path, *path.parents) if folder.is_dir()), Path())
    pattern = "**/*" if root == path else path.relative_to(root).as_posix()
    if "://" in str(source):
        raise InputError(f"{source} is not a local file. Download it first.")
    if not re.search(r"[*?[]", pattern):
        raise InputError(f"{source} does not exist.")
    try:
        matches = sorted(root.glob(pattern + "/*" * pattern.endswith("**")))
    except ValueError as error:
        raise InputError(f"{source} is not a usable pattern: {error}.") from error
    outside = [folder.resolve() for folder in skipped if not root.resolve().is_relative_to(folder.resolve())]
    files = [
        file
        for file in matches
        if (is_image(file) or is_video(file)) and not any(map(file.resolve().is_relative_to, outside))
    ]
    if not files:
        raise InputError(f"{source} {'has' if root == path else 'matches'} no images or videos.")
    return files


def _contents(sources: Sources, skipped: Sequence[Path]) -> list[Path | np.ndarray]:
    if isinstance(sources, np.ndarray):
        return [sources]
    if isinstance(sources, str | Path):
        return [*_files(sources, skipped)]
    if not isinstance(sources, Sequence):
        raise InputError(f"A source is a path, a NumPy array or a list of those, not {type(sources).__name__}.")
    return [content for source in sources for content in _contents(source, skipped)]


def _namesakes(contents: list[Path | np.ndarray], folder: Path, skipped: Sequence[Path]) -> list[Path]:
    """Each file's partner has its stem. Among several, it is the one whose subfolders in `folder` are the file's."""
    by_stem, partners = defaultdict(list), []
    owners: dict[Path, Path] = {}
    for partner in _files(folder, skipped):
        by_stem[partner.stem.casefold()].append(partner)
    for file in contents:
        if isinstance(file, np.ndarray):
            raise InputError(f"An array has no name to find its partner by in {folder}.")
        found, own = by_stem[file.stem.casefold()], file.absolute().parent.parts
        if len(found) > 1:
            places = (folder.joinpath(*own[start:]) for start in range(1, len(own) + 1))
            found = next(filter(None, ([each for each in found if each.parent == place] for place in places)), [])
        if len(found) != 1 or not owners.setdefault(found[0], file).samefile(file):
            raise InputError(f"{file} has no infrared partner of its own, with its name, in {folder}.")
        partners += found
    return partners


def find_inputs(sources: Sources, infrared: Sources | None = None, skipped: Sequence[Path] = ()) -> list[Input]:
    """A folder of `infrared` partners pairs by name, and anything else in order. Searches pass `skipped` folders by."""
    if infrared is None:
        return [Input(content) for content in _contents(sources, skipped)]
    partners: Sequence[Path | np.ndarray]
    if isinstance(infrared, str | Path) and Path(infrared).is_dir():
        contents = _contents(sources, [*skipped, Path(infrared)])
        partners = _namesakes(contents, Path(infrared), skipped)
    else:
        contents, partners = _contents(sources, skipped), _contents(infrared, skipped)
    if len(contents) != len(partners):
        raise InputError(f"There are {len(contents)} colour sources, and {len(partners)} infrared partners.")
    for content, partner in zip(contents, partners, strict=True):
        if isinstance(content, Path) and isinstance(partner, Path) and content.samefile(partner):
            raise InputError(f"{content} would be its own infrared partner.")
    return list(map(Input, contents, partners))


def frames(source: Input, preprocessing: Preprocessing) -> Iterator[Frame]:
    """An image's one frame, or each of a video's."""
    parts = [part for part in source if part is not None]
    if len({Input(part).is_video for part in parts}) > 1:
        names = (part if isinstance(part, Path) else "an array" for part in parts)
        raise InputError("Of {} and its partner {}, only one is a video.".format(*names))
    if not source.is_video:
        yield Frame(View(preprocessing, *(open_raster(x) if isinstance(x, Path) else ArrayRaster(x) for x in parts)))
        return
    videos = [Video(part) for part in parts if isinstance(part, Path)]
    for number, images in enumerate(zip_longest(*videos)):
        if any(image is None for image in images):
            raise InputError(f"{source.infrared} is not as long as its partner {source.content}.")
        rasters = (ArrayRaster(image, video.path) for image, video in zip(images, videos, strict=True))
        yield Frame(View(preprocessing, *rasters), videos[0], number)
