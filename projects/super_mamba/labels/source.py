"""The files of a dataset that is to be converted, and the account of which were used."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..folders import Skipped, walk
from ..identity import folded, name_parts
from ..media.opening import has_image_suffix
from ..media.side_files import side_file_paths
from ..media.videos import VIDEO_SUFFIXES
from .folder_names import MASK_FOLDER, MAY_HOLD_MASKS, SplitName, is_label_folder, split_name, split_of_folders

IMAGES_ELSEWHERE = "If the images are elsewhere, name their folder with --images."
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")  # what Label Studio puts before a file's name


class SourceFolder:
    """All the files under a dataset's folder. A reader marks each that it uses or skips; any other is reported too.

    Args:
        path: The folder, or one label file that names its images.
        out: The folder that the conversion is written to. Earlier results there are not sources.
        infrared: A folder of partners, whose files are not the dataset's own images.
        image_folders: Where to look for the images and videos that the dataset's folder lacks.
    """

    def __init__(
        self, path: Path, out: Path | None = None, infrared: Path | None = None, image_folders: Sequence[Path] = ()
    ) -> None:
        self.path = path
        self.out = out
        self.root = path.resolve() if path.is_dir() else path.parent.resolve()
        self.file = None if path.is_dir() else self.root / path.name
        self.files: dict[Path, None] = {self.file: None} if self.file else {}  # a set, in order
        self.skipped = Skipped()
        self.used: set[Path] = set()
        self._infrared = infrared.resolve() if infrared else None
        self._searched: set[Path] = set()
        self.borrowed: dict[Path, Path] = {}  # each file from `image_folders`, with its folder
        if not self.file:
            self.add_folder(self.root)
        if image_folders:
            self._borrow([folder.resolve() for folder in image_folders])

    def _borrow(self, folders: Sequence[Path]) -> None:
        photos = (
            x for x in self.images() if not any(map(MAY_HOLD_MASKS.fullmatch, map(folded, self.own_parts(x)[:-1])))
        )
        own_stems = {folded(photo.stem) for photo in photos}
        for folder in folders:
            for file in walk(folder, self.skipped, self.out):
                is_media = has_image_suffix(file) or file.suffix.lower() in VIDEO_SUFFIXES
                if is_media and file not in self.files and folded(file.stem) not in own_stems:
                    self.borrowed[file] = folder
        self.files |= dict.fromkeys(self.borrowed)

    def take_in_surroundings(self) -> None:
        """Look for a single label file's images in its dataset's folder, unless other folders were named for them."""
        if self.file and not self.borrowed:
            self.root = self.root.parent if is_label_folder(self.root.name) else self.root
            self.add_folder(self.root)

    @cached_property
    def _image_stems(self) -> set[str]:
        return {folded(file.stem) for file in self.files if has_image_suffix(file)}

    def original_name(self, name: str) -> str:
        """Undo Label Studio's renaming of an uploaded image, if only the original is here."""
        file = Path(name)
        if (prefix := _UPLOAD_PREFIX.match(file.name)) and folded(file.stem) not in self._image_stems:
            return file.name[prefix.end() :]
        return name

    def split_of(self, label_file: Path) -> SplitName | None:
        """Give the split that a file's name, or else its folder's, says. A file that is given by itself has none."""
        return None if self.file else split_name(label_file.stem) or split_of_folders(self.own_parts(label_file)[:-1])

    def add_folder(self, folder: Path) -> None:
        """Take in the files of a folder that the labels point to, if they are not already here."""
        if self._searched.isdisjoint([folder, *folder.parents]):
            self._searched.add(folder)
            files = walk(folder, self.skipped, self.out)
            if partners := self._infrared:
                files = [file for file in files if not file.parent.resolve().is_relative_to(partners)]
            self.files |= dict.fromkeys(files)

    def own_parts(self, path: Path) -> tuple[str, ...]:
        """Give the way to a file from the dataset's folder, or from the nearest folder that holds both."""
        parts = path.parts
        root = self.borrowed.get(path, self.root).parts
        if parts[: len(root)] == root:
            return parts[len(root) :]
        shared = next((index for index, pair in enumerate(zip(parts, root, strict=False)) if len(set(pair)) > 1), 0)
        return name_parts(Path(*parts[shared:]))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """List the files with these suffixes, in any letter case, that are neither used nor skipped yet."""
        files = (file for file in self.files if file.suffix.lower() in suffixes)
        return [file for file in files if file not in self.used and file not in self.skipped]

    def images(self) -> list[Path]:
        """List the images, without those in a folder of masks."""
        images = [file for file in self.files if has_image_suffix(file)]
        masks = {x for x in images if any(MASK_FOLDER.fullmatch(part.lower()) for part in self.own_parts(x)[:-1])}
        if len(masks) == len(images):  # then the folder is named for what the photos show
            return images
        self.skip(masks, "a mask")
        return [image for image in images if image not in masks]

    def files_in(self, *folder_names: str) -> list[Path]:
        """List the files under any folder of these names, which are given in lower case."""
        return [file for file in self.files if any(part.lower() in folder_names for part in self.own_parts(file)[:-1])]

    def use(self, files: Iterable[Path]) -> None:
        self.used.update(files)

    def skip(self, files: Iterable[Path], reason: str) -> None:
        """Give the reason why files are not used, unless they already have one."""
        for file in files:
            self.skipped.setdefault(file, reason)

    def unused(self) -> Skipped:
        """Give the reason for each file that is not used."""
        self.skip(filter(has_image_suffix, self.files), "an image with no labels")
        self.skip(self.files, "not part of this format")
        unused = Skipped({file: reason for file, reason in self.skipped.items() if file not in self.used})
        stems = {(file.parent, file.name.partition(".")[0]) for file in unused}
        for image in filter(has_image_suffix, self.used):
            if (image.parent, image.name.partition(".")[0]) in stems:
                for side_path in side_file_paths(image):
                    unused.pop(side_path, None)
        return unused


def unused_files(sources: Sequence[SourceFolder]) -> Skipped:
    """Give the reason for each file that none of several sources uses."""
    used = set().union(*(source.used for source in sources))
    return Skipped({file: why for source in sources for file, why in source.unused().items() if file not in used})


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    """Index files by their stems in lower case, for a dataset in which no two may share one."""
    found: dict[str, Path] = {}
    for file in files:
        if (first := found.setdefault(folded(file.stem), file)) != file:
            raise InputError(f"{first} and {file} have one name, so their labels are ambiguous.")
    return found
