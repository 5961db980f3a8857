"""From what a user names to its inputs: files, folders, patterns, arrays, streams, and their infrared partners."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..files import absolute, relative_names
from ..folders import Skipped, walk
from ..identity import ImageIndex
from .live import PATIENCE, LiveSource, is_live
from .opening import IMAGE_SUFFIXES, has_image_suffix
from .sequences import find_sequences
from .side_files import side_file_paths
from .videos import VIDEO_SUFFIXES, is_video

Source = str | Path | int | np.ndarray
Sources = Source | Sequence[Source]
Content = Path | np.ndarray | LiveSource

_WITH_GDAL_TRANSLATE = "a format that is not read; `gdal_translate` makes a GeoTIFF of it"
UNREAD_FORMATS = dict.fromkeys(
    [".vrt", ".img", ".ntf", ".nitf", ".ecw", ".sid", ".hdr", ".nc", ".h5"], _WITH_GDAL_TRANSLATE
)
UNREAD_FORMATS |= dict.fromkeys(
    [".dng", ".heic", ".heif", ".avif", ".jxl"], "a format that is not read; save it as TIFF"
)


class Input(NamedTuple):
    content: Content
    infrared: Content | None = None
    number: int | None = None  # an image's place among the numbered frames of its folder


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a pattern, in any letter case. "**" stands for any folders, or at the end for any file."""
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_fits(parts[start:], pattern[1:]) for start in range(len(parts)))
    return fnmatchcase(parts[0].lower(), pattern[0].lower()) and _fits(parts[1:], pattern[1:])


class InputSearch:
    """Finds inputs, and lists in `skipped` the files that it passes over. It does not search the folder `out`.

    `patience` is the seconds for which a live source is tried again after a break.
    """

    def __init__(self, out: Path | None = None, patience: float = PATIENCE) -> None:
        self.out = out
        self.patience = patience
        self.skipped = Skipped()

    def _listed(self, source: str | Path, root: Path, skipped: Skipped) -> list[Path]:
        """List all the files in a folder, or those that fit a pattern."""
        pattern = Path(source).relative_to(root).parts
        if not pattern:
            return walk(root, skipped, self.out)
        if not re.search(r"[*?[]", "".join(pattern)):
            raise InputError(f"{source} does not exist.")
        passed_over = Skipped()
        files = walk(root, passed_over, self.out, None if "**" in pattern else len(pattern) - 1)
        skipped.update({x: why for x, why in passed_over.items() if _fits(x.relative_to(root).parts, pattern)})
        return [file for file in files if _fits(file.relative_to(root).parts, pattern)]

    def _files(self, source: str | Path) -> list[Path]:
        """Give the file itself, or the images and videos in a folder and its subfolders or that fit a pattern."""
        path = Path(source)
        if path.is_file():
            return [path]
        if "://" in str(source):
            scheme = str(source).partition("://")[0]
            raise InputError(f"{scheme}:// sources are not read. Give a local file, or an RTSP, RTMP or HTTP stream.")
        # Only the part of a path that does not exist is a pattern, so a folder's name may hold any character.
        root = next((folder for folder in (path, *path.parents) if folder.is_dir()), Path())
        skipped = Skipped()
        listed = self._listed(source, root, skipped)
        out = self.out.resolve() if self.out and not root.resolve().is_relative_to(self.out.resolve()) else None
        files = []
        for file in listed:
            if out and file.parent.resolve().is_relative_to(out):
                skipped[file] = "in the output folder"
            elif has_image_suffix(file) or (file.suffix.lower() not in UNREAD_FORMATS and is_video(file)):
                files.append(file)
            else:
                skipped[file] = UNREAD_FORMATS.get(file.suffix.lower(), "not an image or a video")
        stems = {(path.parent, path.name.partition(".")[0]) for path in skipped}
        for file in files:
            if (file.parent, file.name.partition(".")[0]) in stems:
                for side_path in side_file_paths(file):
                    skipped.pop(side_path, None)
        if not files:
            found = f"{source} {'has' if root == path else 'matches'} no images or videos."
            raise InputError(" ".join([found, *skipped.summary()[:3]]))
        self.skipped.update(skipped)
        return files

    def _contents(self, sources: Sources) -> list[Content]:
        if isinstance(sources, np.ndarray):
            return [sources]
        if isinstance(sources, str | Path | int) and is_live(sources):
            return [LiveSource(sources, self.patience)]
        if isinstance(sources, str | Path):
            return [*self._files(sources)]
        if not isinstance(sources, Sequence):
            raise InputError(f"A source is a path, a NumPy array or a list of those, not {type(sources).__name__}.")
        return [content for source in sources for content in self._contents(source)]

    def _paired_by_name(self, sources: Sources, folder: Path) -> list[Input]:
        partners = self._files(folder)
        taken = {partner.resolve() for partner in partners}
        files = []
        for content in self._contents(sources):
            if not isinstance(content, Path):
                raise InputError(f"An array or a stream has no name to find its partner by in {folder}.")
            if content.resolve() not in taken:  # the partners' folder may lie inside the sources'
                files.append(content)
        if not files:
            raise InputError(f"Each image in {folder} would be its own infrared partner.")
        found = find_partners(files, partners, folder)
        self.skipped.update(dict.fromkeys(set(partners) - set(found), "an infrared image with no colour partner"))
        return list(map(Input, files, found))

    def find(self, sources: Sources, infrared: Sources | None = None) -> list[Input]:
        """A folder of `infrared` partners pairs by name, and anything else in order."""
        if isinstance(infrared, str | Path) and Path(infrared).is_dir():
            return self._paired_by_name(sources, Path(infrared))
        contents = self._contents(sources)
        partners = [] if infrared is None else self._contents(infrared)
        live = [content for content in contents + partners if isinstance(content, LiveSource)]
        if live and len(contents + partners) > 1:
            raise InputError(f"{live[0].name} is live, so it must be the only source, and has no infrared partner.")
        if infrared is None:
            return list(map(Input, contents))
        if len(contents) != len(partners):
            raise InputError(f"There are {len(contents)} colour sources, and {len(partners)} infrared partners.")
        for content, partner in zip(contents, partners, strict=True):
            if isinstance(content, Path) and isinstance(partner, Path) and content.samefile(partner):
                raise InputError(f"{content} would be its own infrared partner.")
        return list(map(Input, contents, partners))


def live_source(inputs: Sequence[Input]) -> LiveSource | None:
    return next((source.content for source in inputs if isinstance(source.content, LiveSource)), None)


def in_sequences(inputs: Sequence[Input], every: int) -> list[list[Input]]:
    """Group distinct files into sequences. Of a folder's numbered frames, keep the first and then one in `every`."""
    by_file = {source.content: source for source in inputs if isinstance(source.content, Path)}
    sequences = [[source] for source in inputs if not isinstance(source.content, Path)]
    for files in find_sequences(list(by_file)):
        numbered = [by_file[file]._replace(number=number) for number, file in enumerate(files)]
        sequences.append(numbered[::every] if len(files) > 1 else [by_file[files[0]]])
    return sequences


def find_partners(files: Sequence[Path], partners: Sequence[Path], folder: Path) -> list[Path]:
    """Give each colour file the one of the `partners` in `folder` that has its name, whatever the suffix."""
    distinct = list(dict.fromkeys(map(absolute, files)))
    index = ImageIndex(distinct, relative_names(distinct), IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    by_name = {partner.relative_to(folder).as_posix(): partner for partner in partners}
    found: dict[Path, Path] = {}
    for name, image in index.match(by_name, folder).items():
        if found.setdefault(distinct[image], by_name[name]) != by_name[name]:
            raise InputError(f"Both {found[distinct[image]]} and {by_name[name]} could be {distinct[image]}'s partner.")
    for file in files:
        if absolute(file) not in found:
            raise InputError(f"{file} has no infrared partner of its own, with its name, in {folder}.")
    return [found[absolute(file)] for file in files]
