"""What every reader fills in: the splits, and an account of each box that was changed or left out."""

import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ..labels import Box, Scene, require_few_enough_boxes, write_split
from .sources import images_in, scene_in_modality

VAL_SHARE = 0.2
PAPER_SHARES = {"test": 0.2, "val": 0.1}  # Super Mamba's 7:2:1
FRAMES_TOGETHER = 100


@dataclass
class Conversion:
    classes: list[str] = field(default_factory=list)
    splits: dict[str, list[Scene]] = field(default_factory=dict)
    info: dict = field(default_factory=dict)
    clipped: int = 0
    dropped: list[str] = field(default_factory=list)  # where each box was, and why it was dropped
    notes: list[str] = field(default_factory=list)

    def add_box(self, scene: Scene, box: Box, where: str) -> None:
        corners = scene.inside(box)
        if corners is None:
            self.dropped.append(f"{where}: the box has no area inside the {scene.width}x{scene.height} image")
            return
        self.clipped += corners != box.corners
        box.corners = corners
        scene.boxes.append(box)

    def scenes(self) -> list[Scene]:
        return [scene for scenes in self.splits.values() for scene in scenes]

    def boxes(self) -> list[Box]:
        return [box for scene in self.scenes() for box in scene.boxes]

    def note_some(self, things: list, what: str) -> None:
        if things:
            self.notes.append(f"{what}: {len(things)}, such as {min(things)}.")

    def hold_out(self, shares: dict[str, float], neighbours_together: bool = False) -> None:
        """Move seeded shares of the training images to new splits. For video frames, move whole runs of them."""
        scenes = self.splits["train"]
        run = max(min(FRAMES_TOGETHER, len(scenes) // 10), 1) if neighbours_together else 1
        runs = list(range(0, len(scenes), run))
        random.Random(0).shuffle(runs)
        for split in sorted(shares, reverse=True):  # val first, so that the smallest dataset still has one
            count = min(max(round(len(scenes) / run * shares[split]), 1), len(runs) - 1)
            chosen, runs = runs[:count], runs[count:]
            if chosen:
                self.splits[split] = [scene for start in sorted(chosen) for scene in scenes[start : start + run]]
                self.notes.append(f"Held out for {split}, with a fixed seed: {len(self.splits[split])} images.")
        self.splits["train"] = [scene for start in sorted(runs) for scene in scenes[start : start + run]]

    def settle_classes(self, known: list[str] | None = None, closed: bool = False) -> None:
        """`known` classes come first, and with `closed` there may be no others. Letter case makes no new class."""
        boxes = [(scene, box) for scene in self.scenes() for box in scene.boxes if box.name is not None]
        counts = Counter(str(box.name) for _, box in boxes)
        known = known or []
        spellings = {name.casefold(): name for name in reversed(known + [name for name, _ in counts.most_common()])}
        renamed = {name: spellings[name.casefold()] for name in counts if name not in known}
        self.classes = known + sorted(set(renamed.values()) - set(known), key=str.casefold)
        for scene, box in boxes:
            box.name = renamed.get(str(box.name), box.name)
            if closed and box.name not in known:
                raise InputError(
                    f"The labels of {scene.path} have the class {box.name!r}, not one of {', '.join(known)}."
                )
        self.notes += [
            f"Boxes named {old!r}, counted as {new!r}: {counts[old]}." for old, new in renamed.items() if old != new
        ]

    def pair_with(self, infrared_folder: Path) -> None:
        """Give each colour image the infrared image of the same name."""
        partners = images_in(infrared_folder, nested=True)
        for scene in self.scenes():
            scene.partner = scene_in_modality("rgb+ir", scene.path, partners.get(scene.path.stem.casefold())).partner

    def finish(self, source: Path) -> "Conversion":
        """Keep held-out images out of train, and make a val split where there is none."""
        self.splits = {name: scenes for name, scenes in self.splits.items() if scenes}
        if not self.splits:
            raise InputError(f"{source} has no labelled images in the layout of this format.")
        require_few_enough_boxes(self.scenes(), source)
        if self.dropped and not self.boxes():
            raise InputError(f"{source} has no usable boxes. {self.dropped[0]}.")
        train = {scene.path.resolve(): scene for scene in self.splits.get("train", [])}
        for name in sorted(self.splits.keys() - {"train"}):
            paths = {scene.path.resolve() for scene in self.splits[name]}
            if train and paths >= train.keys():
                del self.splits[name]
                self.notes.append(f"The source's {name} split is left out: it holds every training image.")
            else:
                shared = [train.pop(path).path for path in paths & train.keys()]
                self.note_some(shared, f"Images in both train and {name}, taken out of train")
        if train:
            self.splits["train"] = list(train.values())
            if "val" not in self.splits:
                self.hold_out({"val": VAL_SHARE})
        self.splits = {
            name: self.splits[name] for name in sorted(self.splits, key=lambda x: (x != "train", x != "val", x))
        }
        return self

    def write(self, folder: Path) -> None:
        for split, scenes in self.splits.items():
            write_split(folder / f"{split}.json", scenes, self.classes, self.info)
