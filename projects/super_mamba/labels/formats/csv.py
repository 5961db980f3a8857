"""CSV: a row for each box or point, in an image or in a frame of a video."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ...identity import class_name
from ...media.opening import IMAGE_SUFFIXES
from ...media.videos import VIDEO_SUFFIXES
from ...outputs import OutputFolder
from ..conversion import Conversion, empty_scene
from ..folder_names import is_label_folder, split_name, split_of_folders
from ..hold_out import DEFAULT, hold_out
from ..scenes import Box, Scene
from ..search import ImageSearch
from ..source import SourceFolder
from ..splits import Splits, find_splits
from ..table import LabelTable, NoLabelColumns
from ..text import numbers
from ..video_frames import save_frames
from .masks import DEFAULT_CLASS

POINT_SIZE = 12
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
    named = None if source.file else split_name(table.path.stem) or split_of_folders(source.own_parts(table.path)[:-1])
    names = dict.fromkeys(cells["file"] for _, cells in table if cells["file"])
    files = search.find(names.keys(), table.path, named and named.split)
    for where, cells in table:
        with conversion.dropping_bad_row(where):
            if not cells["file"]:
                raise ValueError("the row names no file")
            if (file := files.get(cells["file"])) is None:
                raise InputError(f"{where}: {cells['file']!r} is no image or video in {source.root}.")
            is_video = file.suffix.lower() in VIDEO_SUFFIXES
            if is_video and "frame" not in cells:
                raise InputError(f"{where}: {file.name} is a video, so the table needs a column `frame`.")
            frame = _frame_number(cells["frame"]) if is_video else None
            corners = table.corners(cells, size)
            row = [(where, Box(corners, class_name(cells.get("class", DEFAULT_CLASS))))] if corners else []
            labels.frames[file].setdefault(frame, []).extend(row)
            if split := split_name(cells.get("split", "")) or named:
                labels.splits[file, frame].add(split.split)


def _stated_splits(labels: _Labels) -> Splits:
    splits: dict[str, dict[Path, None]] = defaultdict(dict)
    for (file, _), names in labels.splits.items():
        for name in names:
            splits[name][file] = None
    return {name: list(files) for name, files in splits.items()}


def _hold_out_videos(source: SourceFolder, splits: Splits, labels: _Labels) -> str:
    """Make a val split of whole videos, since neighbouring frames on both sides would flatter the scores."""
    files = splits["train"]
    if len(files) == 1:
        frames = sorted(labels.frames[files[0]], key=lambda frame: frame or 0)
        for place, frame in enumerate(frames):
            labels.splits[files[0], frame] = {"train" if place < max(len(frames) * 4 // 5, 1) else "val"}
        splits["val"] = files
        return "The source has no val split. The last fifth of its video's frames is held out for it."
    scenes = [Scene(x, 0, 0, [box for rows in labels.frames[x].values() for _, box in rows[:1]]) for x in files]
    splits |= {name: [scene.path for scene in part] for name, part in hold_out(source, scenes, DEFAULT).items()}
    return f"The source has no val split. Files held out for it, each whole: {len(splits['val'])}."


def _scenes(
    conversion: Conversion, file: Path, frames: dict[int | None, Rows], first_frame: int, every: int, out: OutputFolder
) -> dict[int | None, Scene]:
    """Make the scenes of an image or a video, with their boxes."""
    scenes: dict[int | None, Scene] = {}
    if None in frames:
        scenes[None] = empty_scene(file)
    else:
        chosen = sorted(frame or 0 for frame in frames)[::every]
        folder = out.path.joinpath("frames", *conversion.source.own_parts(file))
        saved = save_frames(file, {frame - first_frame for frame in chosen}, folder, out)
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
    if source.file:
        source.root = source.root.parent if is_label_folder(source.root.name) else source.root
        source.add_folder(source.root)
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
    if frame_numbers and "train" in splits and "val" not in splits:
        conversion.notes.append(_hold_out_videos(source, splits, labels))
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
