"""What every reader fills in: the splits, and an account of each box that was changed or left out."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from ..console import tracked
from ..errors import InputError
from ..folders import Skipped, walk
from ..identity import ClassIndex, distinct_classes, folded
from ..media.opening import has_image_suffix, read_header
from ..media.sources import find_partners
from .hold_out import DEFAULT, HoldOut
from .scenes import Box, Scene, require_few_enough_boxes
from .source import IMAGES_ELSEWHERE, SourceFolder
from .splits import Splits

NAMES_IN_A_NOTE = 5


def empty_scene(image: Path) -> Scene:
    return Scene(image, *read_header(image)[:2])


def require_size(scene: Scene, width: float, height: float, label_file: Path) -> None:
    """Refuse a label file made for another size, which would put every box in the wrong place. 0 is unknown."""
    if width and height and (width, height) != (scene.width, scene.height):
        raise InputError(
            f"{label_file} labels a {width:g}x{height:g} image, but {scene.path} is {scene.width}x{scene.height}."
        )


def scene_in_modality(modality: str, colour: Path | None, infrared: Path | None) -> Scene:
    """Make a scene with no boxes yet, from the image or the pair that `modality` takes."""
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


@dataclass
class Conversion:
    source: SourceFolder
    classes: list[str] = field(default_factory=list)
    splits: dict[str, list[Scene]] = field(default_factory=dict)
    info: dict = field(default_factory=dict)
    clipped: int = 0
    dropped: list[str] = field(default_factory=list)  # where each box was, and why it was dropped
    notes: list[str] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)  # the files that no source used, once all are read
    places: dict[int, str] = field(default_factory=dict)  # where each box was, by its id
    recipe: HoldOut = DEFAULT  # how to make the splits that the source lacks

    @contextmanager
    def dropping_bad_row(self, where: str) -> Iterator[None]:
        """Report a `ValueError` as a dropped box, and go on."""
        try:
            yield
        except InputError:
            raise
        except ValueError as error:
            self.dropped.append(f"{where}: {error}")

    def add_box(self, scene: Scene, box: Box, where: str) -> None:
        corners = scene.inside(box)
        if corners is None:
            self.dropped.append(f"{where}: the box has no area inside the {scene.width}x{scene.height} image")
            return
        self.clipped += corners != box.corners
        box.corners = corners
        scene.boxes.append(box)
        self.places[id(box)] = where
        require_few_enough_boxes([scene], self.source.path)

    def read_splits(self, splits: Splits, read_scene: Callable[[Path], Scene]) -> None:
        """Fill the splits. `read_scene` is called once for each image."""
        read_once = cache(read_scene)
        for split, images in splits.items():
            self.splits[split] = list(map(read_once, tracked(list(dict.fromkeys(images)), f"Reading {split}")))

    def scenes(self) -> list[Scene]:
        return [scene for scenes in self.splits.values() for scene in scenes]

    def boxes(self) -> list[Box]:
        return [box for scene in self.scenes() for box in scene.boxes]

    def note_some(self, things: list, what: str) -> None:
        if things:
            self.notes.append(
                f"{what}: {len(things)}, such as {', '.join(map(str, sorted(things)[:NAMES_IN_A_NOTE]))}."
            )

    def settle_classes(self, known: list[str] | None = None, closed: bool = False) -> None:
        """Set the classes. `known` ones come first; with `closed` there may be no others. Letter case makes none."""
        boxes = [(scene, box) for scene in self.scenes() for box in scene.boxes if box.name is not None]
        counts = Counter(str(box.name) for _, box in boxes)
        known = distinct_classes(known or [])
        spellings = ClassIndex(distinct_classes([*known, *(name for name, _ in counts.most_common())]))
        renamed = {name: spellings.classes[spellings[name]] for name in counts}
        self.classes = known + sorted(set(renamed.values()) - set(known), key=folded)
        for scene, box in boxes:
            box.name = renamed[str(box.name)]
            if closed and box.name not in known:
                raise InputError(
                    f"The labels of {scene.path} have the class {box.name!r}, not one of {', '.join(known)}."
                )
        self.notes += [
            f"Boxes named {old!r}, counted as {new!r}: {counts[old]}." for old, new in renamed.items() if old != new
        ]

    def pair_with(self, folder: Path) -> None:
        """Give each colour image the infrared image of the same name in `folder`."""
        folder = folder.resolve()
        files = walk(folder, self.source.skipped)
        scenes = self.scenes()
        partners = find_partners([scene.path for scene in scenes], list(filter(has_image_suffix, files)), folder)
        for scene, partner in zip(scenes, partners, strict=True):
            scene.partner = scene_in_modality("rgb+ir", scene.path, partner).partner
        self.source.use(partners)
        self.source.skip(files, "not the partner of a labelled image")

    def drop_repeated_boxes(self) -> None:
        for scene in self.scenes():
            if len({box.corners for box in scene.boxes}) == len(scene.boxes):
                continue
            distinct: dict[tuple, Box] = {}
            for box in scene.boxes:
                first = distinct.setdefault((box.corners, box.name, box.ignored, box.track_id, str(box.polygons)), box)
                if first is not box:
                    self.dropped.append(f"{self.places[id(box)]}: it repeats an earlier box")
            scene.boxes = list(distinct.values())

    def _name_bad_polygons(self) -> None:
        outlines = [(box, polygon) for box in self.boxes() for polygon in box.polygons or ()]
        if not outlines:
            return
        points = np.array([value for _, polygon in outlines for value in polygon], float).reshape(-1, 2)
        owners = np.repeat(range(len(outlines)), [len(polygon) // 2 for _, polygon in outlines])
        is_valid = shapely.is_valid(shapely.polygons(shapely.linearrings(points, indices=owners)))
        places = list({self.places[id(outlines[index][0])] for index in np.flatnonzero(~is_valid)})
        self.note_some(places, "Polygons that cross themselves or have no area, whose upright bounds are kept")

    def keep_splits_apart(self) -> None:
        """Take out of train the images that another split has too, also under another name through a link."""
        files = {name: {scene.path.resolve(): scene for scene in reversed(x)} for name, x in self.splits.items()}
        train = files.get("train", {})
        for name in sorted(files.keys() - {"train"}):
            if train and files[name].keys() >= train.keys():
                del files[name]
                self.notes.append(f"The source's {name} split is left out: it holds every training image.")
            else:
                shared = [train.pop(path).path for path in files[name].keys() & train.keys()]
                self.note_some(shared, f"Images in both train and {name}, taken out of train")
        self.note_some(list(files.get("val", {}).keys() & files.get("test", {}).keys()), "Images in both val and test")
        self.source.skip((scene.path for scene in self.scenes()), "the same file as another image")
        self.splits = {name: list(scenes.values())[::-1] for name, scenes in files.items()}

    def finish(self, recipe: HoldOut = DEFAULT) -> "Conversion":
        """Check the whole, and keep held-out images out of train. Missing splits are made later, by `recipe`."""
        path = self.source.path
        self.splits = {name: scenes for name, scenes in self.splits.items() if scenes}
        if not self.splits and not self.dropped:
            advice = [] if self.source.images() else [IMAGES_ELSEWHERE]
            raise InputError(
                " ".join([f"{path} has no labelled images.", *self.source.unused().summary()[-3:], *advice])
            )
        boxes = self.boxes()
        if self.dropped and not boxes:
            raise InputError(f"{path} has no usable boxes. {self.dropped[0]}.")
        if boxes and all(max(box.corners) <= 1.001 for box in boxes):
            raise InputError(f"{self.places[id(boxes[0])]}: the boxes are shares of the image's size, not pixels.")
        self.keep_splits_apart()
        self.drop_repeated_boxes()
        self._name_bad_polygons()
        self.recipe = recipe
        self.source.use(file for scene in self.scenes() for file in (scene.path, scene.partner) if file)
        return self
