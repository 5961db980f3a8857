"""Finding and reading a dataset's files, whatever their letter case and line ends."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from ...errors import InputError
from ..images import SUFFIXES, is_image, read_header
from ..labels import Scene, read_label_file


def child(folder: Path | None, *names: str) -> Path | None:
    """The first of `names` in `folder`. They are given in lower case, and match in any."""
    entries = {entry.name.lower(): entry for entry in folder.iterdir()} if folder and folder.is_dir() else {}
    return next((entries[name] for name in names if name in entries), None)


def required_child(folder: Path, *names: str) -> Path:
    if found := child(folder, *map(str.lower, names)):
        return found
    raise InputError(f"{folder} has no {' or '.join(names)}.")


def _by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(paths):
        if found.setdefault(path.stem.casefold(), path) != path:
            raise InputError(f"{found[path.stem.casefold()]} and {path} have one name, so their labels are ambiguous.")
    return found


def images_in(folder: Path | None, nested: bool = False) -> dict[str, Path]:
    """By stem, in lower case."""
    return _by_stem(filter(is_image, folder.glob("**/*" if nested else "*"))) if folder else {}


def files_in(folder: Path | None, suffix: str) -> dict[str, Path]:
    """By stem, in lower case."""
    paths = folder.iterdir() if folder else ()
    return _by_stem(path for path in paths if path.suffix.lower() == suffix and not path.name.startswith("."))


def read_text(path: Path) -> str:
    try:
        return read_label_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after where it is. CR CR LF, which some DOTA files have, is one line end."""
    for number, line in enumerate(read_text(path).replace("\r\r\n", "\n").splitlines(), 1):
        if line := line.strip():
            yield f"{path}, line {number}", line


def listed_stems(path: Path) -> dict[str, str]:
    """Where each stem is listed. A line may also be a file's name or path."""
    entries = {PureWindowsPath(line.casefold()): where for where, line in lines_of(path)}  # takes either slash
    return {
        entry.stem if entry.suffix in SUFFIXES | {".xml"} else entry.name: where for entry, where in entries.items()
    }


def numbers(words: Iterable[str]) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(word))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise ValueError(f"{word!r} is not a number")
    return values


def empty_scene(image: Path) -> Scene:
    return Scene(image, *read_header(image)[:2])


def require_size(scene: Scene, width: float, height: float, label_file: Path) -> None:
    """A label file made for another size would put every box in the wrong place. A size of 0 is unknown."""
    if width and height and (width, height) != (scene.width, scene.height):
        raise InputError(
            f"{label_file} labels a {width:g}x{height:g} image, but {scene.path} is {scene.width}x{scene.height}."
        )


def scene_in_modality(modality: str, colour: Path | None, infrared: Path | None) -> Scene:
    """A scene with no boxes yet, from the image or the pair that `modality` takes."""
    wanted = {"ir": [infrared], "rgb": [colour], "rgb+ir": [colour, infrared]}[modality]
    files = [file for file in wanted if file]
    if len(files) < len(wanted):
        raise InputError(f"{colour or infrared} has no {'infrared' if colour else 'colour'} partner.")
    scene, *others = map(empty_scene, files)
    for other in others:
        if (other.width, other.height) != (scene.width, scene.height):
            raise InputError(
                f"{other.path} is {other.width}x{other.height}, and its partner "
                f"{scene.path} is {scene.width}x{scene.height}."
            )
        scene.partner = other.path
    return scene
