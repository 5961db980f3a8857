"""The search that all formats share: which image a label file is for, and which images a list names."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..files import absolute
from ..identity import ImageIndex, folded, name_parts
from ..media.opening import IMAGE_SUFFIXES
from .folder_names import is_image_folder, is_label_folder, split_name, split_of_folders
from .scenes import Scene
from .source import SourceFolder
from .text import read_label_file

Stem = Callable[[Path], str]  # from a label file to its image's stem
Naming = Callable[[Path], Sequence[str]]  # from a file to the folders that tell it from its namesakes


def label_names(scenes: Sequence[Scene], suffix: str) -> list[str]:
    """Name each scene's label file after its `file_name`."""
    names = [str(PurePosixPath(scene.file_name).with_suffix(suffix)) for scene in scenes]
    owners: dict[str, Scene] = {}
    for name, scene in zip(names, scenes, strict=True):
        if (first := owners.setdefault(folded(name), scene)) is not scene:
            raise InputError(f"{first.file_name} and {scene.file_name} would share the label file {name}. Rename one.")
    return names


def _folders_above(files: Iterable[Path]) -> set[Path]:
    return {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}


class _LabelPairing:
    """Pairs label files with images, first by their paths as they are, and then by looser forms of them."""

    def __init__(self, source: SourceFolder, label_files: Sequence[Path], images: Sequence[Path], stem: Stem) -> None:
        self.source = source
        self._stem = stem
        self.pairs: dict[Path, Path] = {}
        self._label_files = label_files
        self._images = images
        self._with_labels = _folders_above(label_files)
        self._with_images = _folders_above(images)

    def _folders(self, file: Path) -> list[str]:
        return [name for name in self.source.own_parts(file)[:-1] if not is_label_folder(name)]

    def _loose_folders(self, file: Path, with_other_kind: set[Path]) -> list[str]:
        """Give a file's split in one spelling, and then its folders without the one that only says what it is.

        Where that has no usual name, it is the first with no file of the other kind, such as `photos` beside `xmls`.
        """
        names = list(self.source.own_parts(file)[:-1])
        split = split_of_folders(names)
        if not any(is_image_folder(name) or is_label_folder(name) for name in names):
            for index, folder in enumerate(reversed(file.parents[: len(names)])):
                if folder not in with_other_kind and not split_name(folder.name):
                    del names[index]
                    break
        others = [name for name in names if not split_name(name) and not is_label_folder(name)]
        return [split.split, *others] if split else others

    def _without_subfolders(self, image: Path) -> list[str]:
        """Give an image's split, and its folders above `images`. DOTA's download has `images/part1/` and so on."""
        names = self.source.own_parts(image)[:-1]
        split = split_of_folders(names)
        above = [name for name in takewhile(lambda x: not is_image_folder(x), names) if not split_name(name)]
        return [split.split, *above] if split else above

    def _pair(self, label_naming: Naming, image_naming: Naming, whole_names: bool = False) -> None:
        """Try the folders in which nothing is paired yet. In the others, a file that is left has no partner."""
        image_folders = {image.parent for image in self.pairs}
        label_folders = {label_file.parent for label_file in self.pairs.values()}
        images = [image for image in self._images if image.parent not in image_folders]
        by_name = defaultdict(list)
        for label_file in self._label_files:
            if images and label_file.parent not in label_folders:
                by_name["/".join([*label_naming(label_file), self._stem(label_file)])].append(label_file)
        if not by_name:
            return
        names = [Path(*image_naming(image), image.name) for image in images]
        index = ImageIndex(names, names, IMAGE_SUFFIXES, shown=images)
        for name, found in index.match(by_name, self.source.path).items():
            if whole_names and len(name_parts(name)) > len(names[found].parts):
                continue
            for label_file in by_name[name]:
                first = self.pairs.setdefault(images[found], label_file)
                if first != label_file and read_label_file(first) != read_label_file(label_file):
                    raise InputError(f"Both {first} and {label_file} could hold the labels of {images[found]}.")

    def run(self) -> dict[Path, Path]:
        self._pair(self._folders, self._folders)
        label_naming = partial(self._loose_folders, with_other_kind=self._with_images)
        self._pair(label_naming, partial(self._loose_folders, with_other_kind=self._with_labels))
        self._pair(label_naming, self._without_subfolders, whole_names=True)
        return {image: self.pairs[image] for image in self._images if image in self.pairs}


def pair_labels(
    source: SourceFolder, label_files: Sequence[Path], images: Sequence[Path], stem: Stem | None = None
) -> dict[Path, Path]:
    """Give each image's label file, where it has one. They have one stem, and no folders that contradict each other."""
    stem = stem or (lambda file: Path(source.original_name(file.name)).stem)
    pairs = _LabelPairing(source, label_files, images, stem).run()
    source.use(pairs.values())
    return pairs


class ImageSearch:
    """Finds the images that lists and COCO files name. A name may lack any of `suffixes`, or have another."""

    def __init__(self, source: SourceFolder, images: Collection[Path], suffixes: frozenset[str] = frozenset()) -> None:
        self._source = source
        self._images = set(images)
        self._suffixes = suffixes
        self._has_namesakes = len({folded(image.stem) for image in self._images}) < len(self._images)
        self._indexes: dict[tuple[Path | None, str | None], ImageIndex] = {}
        self._under: dict[Path | None, list[Path]] = defaultdict(list, {None: list(images)})
        parents = {folder: (folder, *folder.parents) for folder in {image.parent for image in images}}
        for image in images:
            for folder in parents[image.parent]:
                self._under[folder].append(image)

    def images_under(self, folder: Path) -> list[Path]:
        return self._under.get(folder, [])

    def _index(self, folder: Path | None, split: str | None) -> ImageIndex:
        """Index the images under `folder`, without those in the folder of another split."""
        if (folder, split) not in self._indexes:
            images = []
            names = []
            for image in self._under[folder]:
                parts = image.parts[len(folder.parts) :] if folder else self._source.own_parts(image)
                own_split = split_of_folders(parts[:-1])
                if not split or not own_split or own_split.split == split:
                    images.append(image)
                    names.append(Path(*(x for x in parts[:-1] if not (split and split_name(x))), image.name))
            self._indexes[folder, split] = ImageIndex(images, names, self._suffixes)
        return self._indexes[folder, split]

    def _at_its_path(self, name: str, folder: Path) -> Path | None:
        paths = (absolute(start / name.replace("\\", "/")) for start in (folder, self._source.root))
        return next((path for path in paths if path in self._images), None)

    def find(self, names: Collection[str], listed_in: Path, split: str | None) -> dict[str, Path]:
        """Give the image of each name that has one.

        A name is first taken as a path. The search then starts in the nearest folder around the file that has any of
        its images. It goes no further, unless no two images have one name.
        """
        at_their_paths = {name: path for name in names if (path := self._at_its_path(name, listed_in.parent))}
        found: dict[str, Path] = {}
        folders = [x for x in listed_in.parents if x in self._under and x.is_relative_to(self._source.root)]
        for place in [(folder, only) for folder in (*folders, None) for only in dict.fromkeys([split, None])]:
            if len(found | at_their_paths) == len(names) or (found and self._has_namesakes):
                break
            index = self._index(*place)
            candidates = {name: x for name, x in index.candidates(names).items() if name not in at_their_paths}
            found |= {name: index.paths[x] for name, x in index.require_one_each(candidates, listed_in).items()}
            if at_their_paths and self._has_namesakes:
                break
        return found | at_their_paths
