"""CSV: a row for each box or point, in an image or in a frame of a video."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ...media.opening import IMAGE_SUFFIXES
from ...media.videos import VIDEO_SUFFIXES
from ...outputs import OutputFolder
from ..conversion import Conversion, empty_scene
from ..folder_names import split_name
from ..scenes import POINT_SIZE, Box, Scene
from ..search import ImageSearch
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..splits import Splits, find_splits
from ..table import QUAD, LabelTable, NoLabelColumns, as_text, csv_bytes
from ..text import decimal, numbers
from ..video_frames import save_frames
from .masks import DEFAULT_CLASS

Rows = list[tuple[str, Box]]  # each box, after where it was read


@dataclass
class _Labels:
    """What the tables say of each file. An image has the one frame None."""

    frames: dict[Path, dict[int | None, Rows]] = field(default_factory=lambda: defaultdict(dict))
    splits: dict[tuple[Path, int | None], set[str]] = field(default_factory=lambda: defaultdict(set))


def _tables(source: SourceFolder, columns: str | None) -> list[LabelTable]:
    """Read the tables that hold labels. One that does not is an error, if it is the only one or is named as a split."""
    files = [source.file] if source.file else source.with_suffix(".csv", ".tsv")
    if not files:
        raise InputError(f"{source.path} has no CSV file.")
    tables = []
    errors = []
    for file in files:
        try:
            tables.append(LabelTable(file, columns))
        except NoLabelColumns as error:
            if (name := split_name(file.stem)) and name.is_plain and name.split != "test":
                raise
            errors.append(error)
            source.skip([file], "a table with no columns of labels")
    if not tables:
        raise errors[0]
    source.use(table.path for table in tables)
    return tables


def _frame_number(text: str) -> int:
    (number,) = numbers([text])
    if number < 0 or number % 1:
        raise ValueError(f"{text!r} is not a frame's number")
    return int(number)


def _read_table(conversion: Conversion, table: LabelTable, search: ImageSearch, labels: _Labels, size: float) -> None:
    source = conversion.source
    named = source.split_of(table.path)
    names = dict.fromkeys(cells["file"] for _, cells in table if cells["file"])
    files = search.find(names.keys(), table.path, named and named.split)
    for where, cells in table:
        with conversion.dropping_bad_row(where):
            if not cells["file"]:
                raise ValueError("the row names no file")
            if (file := files.get(cells["file"])) is None:
                raise InputError(
                    f"{where}: {cells['file']!r} is no image or video in {source.root}. {IMAGES_ELSEWHERE}"
                )
            is_video = file.suffix.lower() in VIDEO_SUFFIXES
            if is_video and "frame" not in cells:
                raise InputError(f"{where}: {file.name} is a video, so the table needs a column `frame`.")
            frame = _frame_number(cells["frame"]) if is_video else None
            box = table.box(cells, DEFAULT_CLASS, size)
            labels.frames[file].setdefault(frame, []).extend([(where, box)] if box else [])
            if split := split_name(cells.get("split", "")) or named:
                labels.splits[file, frame].add(split.split)


def _stated_splits(labels: _Labels) -> Splits:
    splits: dict[str, dict[Path, None]] = defaultdict(dict)
    for (file, _), names in labels.splits.items():
        for name in names:
            splits[name][file] = None
    return {name: list(files) for name, files in splits.items()}


def _scenes(
    conversion: Conversion, file: Path, frames: dict[int | None, Rows], first_frame: int, every: int, out: OutputFolder
) -> dict[int | None, Scene]:
    """Make the scenes of an image or a video, with their boxes."""
    scenes: dict[int | None, Scene] = {}
    if None in frames:
        scenes[None] = empty_scene(file)
    else:
        chosen = sorted(frame or 0 for frame in frames)[::every]
        saved = save_frames(file, {frame - first_frame for frame in chosen}, conversion.source, out)
        scenes |= {number + first_frame: scene for number, scene in saved}
        for frame in sorted(set(chosen) - scenes.keys()):
            conversion.dropped += [f"{where}: {file.name} has no frame {frame}" for where, _ in frames[frame]]
    for key, scene in scenes.items():
        for where, box in frames[key]:
            conversion.add_box(scene, box, where)
    conversion.source.use([file])
    return scenes


def read_csv(
    source: SourceFolder,
    columns: str | None = None,
    point_size: float | None = None,
    first_frame: int | None = None,
    every: int | None = None,
) -> Conversion:
    """Read tables of labels.

    Args:
        columns: The columns' names, with commas, for tables whose own are unusual or absent.
        point_size: The side of the box that is drawn around a point.
        first_frame: The number of a video's first frame. By default it is 0 if a row has that, and else 1.
        every: Keep one in this many of each video's labelled frames.
    """
    conversion = Conversion(source)
    tables = _tables(source, columns)
    source.take_in_surroundings()
    videos = source.with_suffix(*VIDEO_SUFFIXES)
    search = ImageSearch(source, [*source.images(), *videos], IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    labels = _Labels()
    for table in tables:
        _read_table(conversion, table, search, labels, point_size or POINT_SIZE)

    frame_numbers = [frame for frames in labels.frames.values() for frame in frames if frame is not None]
    if any(table.has_points for table in tables):
        conversion.notes.append(f"Each point is a box of {point_size or POINT_SIZE:g} px. --point-size changes that.")
    elif point_size:
        raise InputError(f"--point-size is for points, and {tables[0].path} has boxes.")
    if not frame_numbers and (first_frame is not None or every):
        raise InputError(f"--first-frame and --every are for videos, and {tables[0].path} names none.")
    if frame_numbers and first_frame is None:
        first_frame = min(*frame_numbers, 1)
        conversion.notes.append(f"Frames are taken to count from {first_frame}. --first-frame changes that.")

    splits = _stated_splits(labels)
    if not (frame_numbers and {"train", "val"} <= splits.keys()):  # which may share out the frames of one video
        splits = find_splits(source, dict.fromkeys(labels.frames), splits)
    out = OutputFolder(source.out or source.root)
    files = list(dict.fromkeys(file for files in splits.values() for file in files))
    by_file = {
        file: _scenes(conversion, file, labels.frames[file], first_frame or 0, every or 1, out)
        for file in tracked(files, "Reading")
    }
    split_counts = Counter(file for own_files in splits.values() for file in own_files)
    for split, own_files in splits.items():
        conversion.splits[split] = [
            scene
            for file in own_files
            for frame, scene in by_file[file].items()
            if frame is None or split_counts[file] == 1 or split in labels.splits[file, frame]
        ]
    source.skip(videos, "a video with no labels")
    conversion.settle_classes()
    return conversion.finish()


def write_csv(scenes: Sequence[Scene], classes: Sequence[str]) -> dict[str, bytes]:
    """An image with no objects has a row with no coordinates. Oriented boxes add their corners."""
    corners = QUAD if any(box.polygons for scene in scenes for box in scene.boxes) else ()
    header = ["image", "frame", "class", "xmin", "ymin", "xmax", "ymax", "score", *corners]
    rows: list[list] = [header]
    for scene in scenes:
        place = [as_text(scene.sequence or scene.file_name), scene.frame]
        for box in scene.boxes:
            quad = map(decimal, box.polygons[0] if box.polygons else ())
            rows.append([*place, as_text(str(box.name)), *map(decimal, box.corners), box.score, *quad])
        if not scene.boxes:
            rows.append(place + [None] * (len(header) - len(place)))
    return {"labels.csv": csv_bytes(rows)}
