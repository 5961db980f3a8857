"""CVAT's own XML, as its exports "CVAT for images" and "CVAT for video" have it, of a job, a task or a project."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...console import tracked
from ...errors import InputError
from ...identity import class_name
from ...media.opening import IMAGE_SUFFIXES
from ...media.videos import VIDEO_SUFFIXES
from ...outputs import OutputFolder
from ..conversion import Conversion, empty_scene, require_size
from ..folder_names import split_name
from ..scenes import POINT_SIZE, Box, Scene, bounds, box_around, polygon_box, rotated_outline
from ..search import ImageSearch
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..splits import find_splits
from ..text import MAX_JSON_BYTES, numbers, read_xml
from ..video_frames import save_frames

MOST_FRAMES = 10_000_000
_FRAME_NAME = re.compile(r"(?:.*/)?frame_(\d{1,9})(\.\w+)?")


@dataclass
class _Task:
    """One video or set of images. A project numbers its tasks' frames in a row, so each has an `offset`."""

    name: str
    video: str
    subset: str
    frames: range
    offset: int = 0
    entries: dict[str, "_Entry"] = field(default_factory=dict)  # by the image's name


@dataclass
class _Entry:
    size: list[float]  # the width and height, or zeros
    shapes: list[tuple[Any, str | None, int | None]] = field(default_factory=list)  # with their label and track


def _whole_number(text: str | None, file: Path, element: Any) -> int:
    if not (text or "0").strip().isdecimal() or len(text or "") > 12:
        raise InputError(f"{file}, line {element.sourceline}: {text!r} is not a whole number.")
    return int(text or 0)


def _tasks(root: Any, file: Path) -> dict[str | None, _Task]:
    """Read the tasks by their ids. A job's or a task's export has one, whose id is None."""
    in_project = root.findall("meta/project/tasks/task")
    tasks: dict[str | None, _Task] = {}
    ends: dict[str, int] = defaultdict(int)
    for element in in_project or root.xpath("meta/task | meta/job")[:1]:
        steps = re.findall(r"\d+", element.findtext("frame_filter") or "")
        texts = element.findtext("start_frame"), element.findtext("size"), *(steps[:1] or ["1"])
        start, size, step = (_whole_number(text, file, element) for text in texts)
        if size > MOST_FRAMES:
            raise InputError(f"{file} has a task of {size:,} frames; the limit is {MOST_FRAMES:,}.")
        subset = element.findtext("subset") or ""
        frames = range(start, start + size * (step or 1), step or 1)
        task = _Task(element.findtext("name") or "", element.findtext("source") or "", subset, frames, ends[subset])
        tasks[element.findtext("id") if in_project else None] = task
        ends[subset] += frames.stop
    return tasks or {None: _Task("", "", "", range(0))}


def _fill(tasks: dict[str | None, _Task], root: Any, file: Path) -> None:
    """Give each task an entry for each of its images or frames."""

    def task_of(element: Any) -> _Task:
        if (task := tasks.get(None) or tasks.get(element.get("task_id"))) is None:
            raise InputError(f"{file}, line {element.sourceline}: the task {element.get('task_id')!r} is not listed.")
        return task

    for image in root.iterfind("image"):
        size = [float(_whole_number(image.get(side), file, image)) for side in ("width", "height")]
        entry = task_of(image).entries.setdefault(image.get("name", ""), _Entry(size))
        entry.shapes += [(shape, shape.get("label"), None) for shape in image]
    for task in tasks.values():
        if not task.entries:  # an export for video lists only the tracks
            task.entries = {f"frame_{frame + task.offset:06d}": _Entry([0, 0]) for frame in task.frames}
    for track in root.iterfind("track"):
        number = _whole_number(track.get("id"), file, track)
        for shape in track:
            if shape.get("outside") != "1" and shape.tag != "attribute":
                name = f"frame_{_whole_number(shape.get('frame'), file, shape):06d}"
                entry = task_of(track).entries.setdefault(name, _Entry([0, 0]))
                entry.shapes.append((shape, track.get("label"), number))


def _boxes(shape: Any, name: str, point_size: float) -> list[Box]:
    def values(keys: str) -> list[float]:
        return numbers(shape.get(key) for key in keys.split())

    if shape.tag in ("polygon", "points"):
        points = numbers(re.split(r"[,;]", shape.get("points", "")))
        if len(points) % 2 or (shape.tag == "polygon" and len(points) < 6):
            raise ValueError(f"the {shape.tag} has {len(points)} coordinates")
        if shape.tag == "polygon":
            return [polygon_box(points, name)]
        return [
            Box(box_around(x, y, point_size, point_size), name) for x, y in zip(points[::2], points[1::2], strict=True)
        ]
    if shape.tag == "box":
        corners = bounds(values("xtl ytl xbr ybr"))
    elif shape.tag == "ellipse":
        x, y, x_radius, y_radius = values("cx cy rx ry")
        corners = box_around(x, y, 2 * x_radius, 2 * y_radius)
    elif shape.tag == "mask":
        left, top, width, height = values("left top width height")
        corners = left, top, left + width, top + height
    else:
        raise ValueError(f"a <{shape.tag}> outlines no object")
    (degrees,) = numbers([shape.get("rotation") or 0])
    return [polygon_box(rotated_outline(corners, degrees), name) if degrees else Box(corners, name)]


class _Reader:
    def __init__(self, source: SourceFolder, point_size: float, every: int) -> None:
        self.conversion = Conversion(source)
        self._source = source
        self._point_size = point_size
        self._every = every
        self._images = ImageSearch(source, source.images(), IMAGE_SUFFIXES)
        self._videos = source.with_suffix(*VIDEO_SUFFIXES)
        self._video_search = ImageSearch(source, self._videos, VIDEO_SUFFIXES)
        self.has_frames = False

    def _frames_of_video(self, task: _Task, numbers: dict[str, int], file: Path, is_only: bool) -> dict[str, Scene]:
        names = list(dict.fromkeys(filter(None, [task.video, task.name])))
        found = [video for name in names for video in self._video_search.find([name], file, None).values()]
        if not found and is_only and not task.video and len(self._videos) == 1:  # a job's export names no video
            found = self._videos
        if not found:
            raise InputError(
                f"{file} labels frames such as {next(iter(numbers))}, and neither they nor their video "
                f"{task.video or task.name} are in {self._source.root}. {IMAGES_ELSEWHERE} "
                'Export a task of photos as "CVAT for images".'
            )
        self._source.use(found[:1])
        out = OutputFolder(self._source.out or self._source.root)
        saved = dict(save_frames(found[0], set(numbers.values()), self._source, out))
        return {name: saved[number] for name, number in numbers.items() if number in saved}

    def scenes(self, task: _Task, file: Path, is_only: bool) -> Iterator[Scene]:
        """Yield a task's scenes, from the export's images or else from its video."""
        matches = {name: _FRAME_NAME.fullmatch(name) for name in task.entries}
        frames = {name: int(match[1]) - task.offset for name, match in matches.items() if match and not match[2]}
        is_video = bool(frames) and len(frames) == len(matches)
        self.has_frames |= is_video
        names = sorted(frames, key=frames.__getitem__)[:: self._every] if is_video else list(matches)
        files = self._images.find(names, file, getattr(split_name(task.subset), "split", None))
        if is_video and len(files) < len(names):
            scenes = self._frames_of_video(task, {name: frames[name] for name in names}, file, is_only)
        elif missing := [name for name in names if name not in files]:
            raise InputError(f"{file} lists {missing[0]}, which is not in {self._source.root}. {IMAGES_ELSEWHERE}")
        else:
            scenes = {name: empty_scene(files[name]) for name in tracked(names, "Reading")}
            sequence = task.video or task.name or "/".join(self._source.own_parts(file))
            scenes = {
                name: replace(x, sequence=sequence, frame=frames[name]) if is_video else x for name, x in scenes.items()
            }
        for name in names:
            self._add_shapes(scenes.get(name), name, task.entries[name], file)
        yield from scenes.values()

    def _add_shapes(self, scene: Scene | None, name: str, entry: _Entry, file: Path) -> None:
        if scene:
            require_size(scene, entry.size[0], entry.size[1], file)
        for shape, label, track_id in entry.shapes:
            where = f"{file}, line {shape.sourceline}"
            with self.conversion.dropping_bad_row(where):
                if scene is None:
                    raise ValueError(f"the video has no {name}")
                for box in _boxes(shape, class_name(label), self._point_size):
                    box.track_id = track_id
                    self.conversion.add_box(scene, box, where)


def _exports(source: SourceFolder, files: list[Path]) -> Iterator[tuple[Path, Any]]:
    for file in files:
        root = read_xml(file, MAX_JSON_BYTES)
        if root.tag == "annotations":
            source.use([file])
            yield file, root
        elif len(files) == 1:
            raise InputError(f"{file} is not CVAT's XML: it starts with <{root.tag}>, not <annotations>.")


def read_cvat(source: SourceFolder, point_size: float | None = None, every: int | None = None) -> Conversion:
    """`point_size` is the side of the box around a point. `every` keeps one in that many of a video's frames."""
    files = [source.file] if source.file else source.with_suffix(".xml")
    source.take_in_surroundings()
    reader = _Reader(source, point_size or POINT_SIZE, every or 1)
    classes = []
    scenes: dict[Path, Scene] = {}
    label_files: dict[Path, Path | None] = {}
    stated = defaultdict(list)
    for file, root in _exports(source, files):
        classes += [class_name(x.text) for x in root.xpath("meta/*/labels/label[not(type='tag')]/name") if x.text]
        tasks = _tasks(root, file)
        _fill(tasks, root, file)
        for task in tasks.values():
            split = split_name(task.subset) or source.split_of(file)
            for scene in reader.scenes(task, file, len(tasks) == 1):
                if scenes.setdefault(scene.path, scene) is not scene:
                    raise InputError(f"{scene.path} is labelled twice, in {label_files[scene.path]} and in {file}.")
                label_files[scene.path] = file
                if split:
                    stated[split.split].append(scene.path)
    if not scenes:
        raise InputError(f"{source.path} has no export from CVAT with images in it, such as annotations.xml.")
    if every and not reader.has_frames:
        raise InputError(f"--every is for videos, and {source.path} labels none.")
    if "train" in stated:  # a project's tasks that are in no subset
        placed = {image for images in stated.values() for image in images}
        stated["train"] += [image for image in scenes if image not in placed]
    conversion = reader.conversion
    conversion.read_splits(find_splits(source, label_files, stated), scenes.__getitem__)
    conversion.settle_classes(classes)
    return conversion.finish()
