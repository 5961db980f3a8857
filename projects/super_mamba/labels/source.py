"""The files of a dataset that is to be converted, and the account of which were used."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..folders import Skipped, walk
from ..identity import folded, name_parts
from ..media.opening import has_image_suffix
from ..media.side_files import side_file_paths
from .folder_names import MASK_FOLDER


class SourceFolder:
    """All the files under a dataset's folder. A reader marks each that it uses or skips; any other is reported too.

    Args:
        path: The folder, or one label file that names its images.
        out: The folder that the conversion is written to. Earlier results there are not sources.
        infrared: A folder of partners, whose files are not the dataset's own images.
    """

    def __init__(self, path: Path, out: Path | None = None, infrared: Path | None = None) -> None:
        self.path = path
        self.out = out
        self.root = path.resolve() if path.is_dir() else path.parent.resolve()
        self.file = None if path.is_dir() else self.root / path.name
        self.files: dict[Path, None] = {self.file: None} if self.file else {}  # a set, in order
        self.skipped = Skipped()
        self.used: set[Path] = set()
        self._infrared = infrared.resolve() if infrared else None
        self._searched: set[Path] = set()
        if not self.file:
            self.add_folder(self.root)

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
        root = self.root.parts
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


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    """Index files by their stems in lower case, for a dataset in which no two may share one."""
    found: dict[str, Path] = {}
    for file in files:
        if (first := found.setdefault(folded(file.stem), file)) != file:
            raise InputError(f"{first} and {file} have one name, so their labels are ambiguous.")
    return found
