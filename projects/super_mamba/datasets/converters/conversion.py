"""What every reader fills in: the splits, and an account of each box that was changed or left out."""

import random
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..labels import Box, Scene, clipped, write_split

VAL_SHARE = 0.2


@dataclass
class Conversion:
    classes: list[str] = field(default_factory=list)
    splits: dict[str, list[Scene]] = field(default_factory=dict)
    clipped: int = 0
    dropped: list[str] = field(default_factory=list)  # where each box was, and why it was dropped
    notes: list[str] = field(default_factory=list)

    def add_box(self, scene: Scene, box: Box, where: str) -> None:
        corners = clipped(box.corners, scene.width, scene.height)
        if corners is None:
            self.dropped.append(f"{where}: {box.corners} has no area inside the {scene.width}x{scene.height} image")
            return
        self.clipped += corners != box.corners
        scene.boxes.append(replace(box, corners=corners))

    def boxes(self) -> list[Box]:
        return [box for scenes in self.splits.values() for scene in scenes for box in scene.boxes]

    def hold_out_val(self) -> None:
        """Move a seeded share of the training images to a new val split."""
        scenes = self.splits["train"]
        chosen = set(random.Random(0).sample(range(len(scenes)), max(round(len(scenes) * VAL_SHARE), 1)))
        self.splits["train"] = [scene for index, scene in enumerate(scenes) if index not in chosen]
        self.splits["val"] = [scene for index, scene in enumerate(scenes) if index in chosen]
        self.notes.append(f"There is no val list, so {len(chosen)} images, chosen with a fixed seed, were held out.")

    def write(self, folder: Path) -> None:
        for split, scenes in self.splits.items():
            write_split(folder / f"{split}.json", scenes, self.classes)
