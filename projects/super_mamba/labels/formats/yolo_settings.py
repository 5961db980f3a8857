"""A YOLO dataset's settings: its classes, its key points, and where its splits are."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError
from ...files import absolute
from ...identity import class_name, folded, is_absolute, name_parts
from ..folder_names import split_name
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..text import lines_of, read_text

_NAME_LISTS = "classes.txt", "labels.txt", "names.txt", "class_names.txt"
_NOTHING = "", "null", "Null", "~", "None"


@dataclass
class YoloSettings:
    file: Path
    names: dict[str, str]  # by the number that rows give
    places: dict[str, list[Path]] = field(default_factory=dict)  # each split's folders and lists
    key_point_values: int | None = None  # how many numbers follow a box
    notes: list[str] = field(default_factory=list)


def _loaded(file: Path) -> Any:
    try:
        return yaml.load(read_text(file), yaml.BaseLoader)  # all text, so that a class "no" is not False
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as YAML: {' '.join(str(error).split())}") from error


def _find_yaml(source: SourceFolder) -> Path | None:
    """Of the YAML files nearest to the top, give the one that names classes."""
    if source.file:
        return source.file
    files = source.with_suffix(".yaml", ".yml")
    for depth in sorted({len(file.parts) for file in files}):
        level = [file for file in files if len(file.parts) == depth]
        found = [file for file in level if file.stem.lower() == "data"]
        found = found or [file for file in level if isinstance(content := _loaded(file), dict) and "names" in content]
        if len(found) > 1:
            raise InputError(f"Both {found[0]} and {found[1]} describe a dataset. Give one of them as the source.")
        if found:
            return found[0]
    return None


def _from_name_lists(source: SourceFolder) -> YoloSettings:
    """Read the classes from classes.txt or Darknet's obj.names. LabelImg leaves a copy in each folder of labels."""
    files = [x for x in source.files if x.name.lower() in _NAME_LISTS or x.suffix.lower() in (".names", ".labels")]
    if not files:
        raise InputError(f"{source.path} has no data.yaml, nor a classes.txt, to name the classes.")
    lists = {file: [class_name(line) for _, line in lines_of(file)] for file in files}
    longest = max(files, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        if list(map(folded, names)) != list(map(folded, lists[longest][: len(names)])):
            raise InputError(f"{longest} and {file} list different classes. Keep one of them.")
    source.use(files)
    return YoloSettings(longest, {str(number): name for number, name in enumerate(lists[longest])})


def _in_any_case(folder: Path, entry: str | Path) -> Path | None:
    """Find a path as Windows and macOS would, on which the settings may have been written."""
    path = folder
    for part in Path(entry).parts:
        if not (path / part).exists():
            matches = [x for x in path.iterdir() if folded(x.name) == folded(part)] if path.is_dir() else []
            if len(matches) != 1:
                return None
            part = matches[0].name
        path /= part
    return absolute(path)


def _first_found(entries: Iterable[str | Path], folders: list[Path]) -> Path | None:
    return next(filter(None, (_in_any_case(folder, entry) for entry in entries for folder in folders)), None)


def _as_written(entry: str, folders: list[Path]) -> Path | None:
    """Find a path, also without Roboflow's needless "../"."""
    return _first_found([entry.replace("\\", "/")] + ["/".join(name_parts(entry))] * entry.startswith(".."), folders)


def _from_elsewhere(entry: str, folders: list[Path]) -> Path | None:
    """Find the longest end of a path from another machine. It must keep the path's split, or be all that tells it."""
    parts = name_parts(entry)
    splits = [index for index, part in enumerate(parts) if split_name(part)]
    last_start = splits[-1] if splits else len(parts) - 1 if is_absolute(entry) else 0
    return _first_found((Path(*parts[start:]) for start in range(1, last_start + 1)), folders)


def _add_places(settings: YoloSettings, entries: dict[str, list[str]], folders: list[Path], has_images: bool) -> None:
    found = {entry: _as_written(entry, folders) for listed in entries.values() for entry in listed}
    has_moved = not any(found.values())
    for key, listed in entries.items():
        split = getattr(split_name(key), "split", "")
        for entry in listed:
            place = found[entry] or (_from_elsewhere(entry, folders) if has_moved or is_absolute(entry) else None)
            if place:
                settings.places.setdefault(split, []).append(place)
            elif split == "test":  # Roboflow names one even where there is none
                settings.notes.append(f"The test split is left out: {entry} does not exist.")
            elif has_images:  # otherwise the folders of the labels tell the splits
                raise InputError(f"{settings.file} names {entry}, which does not exist. {IMAGES_ELSEWHERE}")


def _add_darknet_places(source: SourceFolder, settings: YoloSettings) -> None:
    """Read the lists that Darknet's obj.data names, as in `valid = data/test.txt`. They lie beside it."""
    for file in source.with_suffix(".data"):
        for _, line in lines_of(file):
            key, _, entry = map(str.strip, line.partition("="))
            if name := split_name(key):
                place = _first_found([name_parts(entry)[-1]], [file.parent, source.root])
                if place is None:
                    raise InputError(f"{file} names {entry}, which does not exist.")
                settings.places.setdefault(name.split, []).append(place)
                source.use([file])


def _texts(file: Path, key: str, value: Any) -> list[str]:
    values = [value] if isinstance(value, str) else list(value.values() if isinstance(value, dict) else value)
    if not all(isinstance(x, str) for x in values):  # nested aliases could spell out gigabytes
        raise InputError(f"{file} has lists inside `{key}`.")
    return values


def read_settings(source: SourceFolder) -> YoloSettings:
    file = _find_yaml(source)
    if file is None:
        settings = _from_name_lists(source)
        _add_darknet_places(source, settings)
        return settings
    content = _loaded(file)
    content = {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    listed = content.get("names")
    if not isinstance(listed, list | dict):
        raise InputError(f"{file} has no `names`, the list of classes.")
    try:
        names = map(class_name, _texts(file, "names", listed))
        keys = listed if isinstance(listed, dict) else range(len(listed))
        settings = YoloSettings(file, {str(int(key)): name for key, name in zip(keys, names, strict=True)})
        if shape := content.get("kpt_shape"):
            points, values = map(int, _texts(file, "kpt_shape", shape))
            settings.key_point_values = points * values
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{file}: {error}.") from error

    keys_of_splits = [key for key in content if (name := split_name(key)) and name.is_plain]
    entries = {key: [x for x in _texts(file, key, content[key]) if x not in _NOTHING] for key in keys_of_splits}
    root = "".join(_texts(file, "path", content.get("path", "")))
    roots = [_as_written(root, [file.parent]) or _from_elsewhere(f"/{root}", [file.parent])] if root else []
    _add_places(settings, entries, [*filter(None, roots), file.parent], not source.borrowed)
    source.use([file, *(x for x in source.files if x.name.lower() == "classes.txt")])
    return settings
