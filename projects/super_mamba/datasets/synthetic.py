"""Drawn thermal scenes with exact labels, to try the project with no download."""

from pathlib import Path

import cv2
import numpy as np

from ..labels.coco_file import write_split
from ..labels.scenes import Box, Scene

CLASSES = ["person", "car"]
WIDTH = 384
HEIGHT = 320
CELL = 64  # each object has a cell of its own, so none hides another


def _terrain(random: np.random.Generator) -> np.ndarray:
    """Ground of uneven warmth, with a road and a few roofs that are as warm as the objects."""
    ground = np.full((HEIGHT, WIDTH), random.uniform(60, 100), np.float32)
    for cells, strength in ((4, 12), (16, 6), (64, 3)):
        noise = random.normal(0, strength, (cells, cells)).astype(np.float32)
        ground += cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    built = np.zeros_like(ground)
    cv2.line(built, (0, int(random.integers(HEIGHT))), (WIDTH, int(random.integers(HEIGHT))), 18, 26)
    for _ in range(random.integers(4)):
        corner = random.integers(0, (WIDTH, HEIGHT))
        cv2.rectangle(
            built, corner.tolist(), (corner + random.integers(50, 110, 2)).tolist(), random.uniform(20, 55), -1
        )
    return ground + built


def _heat(name: str, random: np.random.Generator) -> np.ndarray:
    """An object that touches all four sides of its array."""
    if name == "person":
        width = int(random.integers(7, 11))
        height = int(random.integers(14, 22))
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        body = x**2 + ((y - 0.25) / 0.75) ** 2 <= 1.1
        head = (x / 0.55) ** 2 + ((y + 0.72) / 0.28) ** 2 <= 1.3
        return np.maximum(0.85 * body, head) * random.uniform(60, 110)
    width = int(random.integers(12, 18))
    length = int(random.integers(24, 38))
    car = np.full((width, length), 0.7)
    car[2:-2, length // 3 : 2 * length // 3] = 0.3  # cool glass
    car[:, : length // 4] = 1  # the engine
    return np.rot90(car, int(random.integers(4))) * random.uniform(60, 110)


def draw_scene(random: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
    image = _terrain(random)
    boxes = []
    columns = WIDTH // CELL
    for cell in random.choice(columns * (HEIGHT // CELL), random.integers(4, 13), replace=False).tolist():
        name = CLASSES[random.integers(len(CLASSES))]
        heat = _heat(name, random)
        height, width = heat.shape
        left = cell % columns * CELL + int(random.integers(CELL - width))
        top = cell // columns * CELL + int(random.integers(CELL - height))
        image[top : top + height, left : left + width] += heat
        boxes.append(Box((left, top, left + width, top + height), name))
    image = cv2.GaussianBlur(image, (0, 0), 0.7) + random.normal(0, 3, image.shape)
    return image.clip(0, 255).astype(np.uint8), boxes


def write_dataset(folder: Path, scenes_by_split: dict[str, int], seed: int = 0) -> None:
    """Make `folder` ready for `--data`."""
    random = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for split, count in scenes_by_split.items():
        scenes = []
        for number in range(count):
            image, boxes = draw_scene(random)
            path = folder / "images" / f"{split}_{number:04d}.png"
            path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
            scenes.append(Scene(path, WIDTH, HEIGHT, boxes))
        write_split(folder / f"{split}.json", scenes, CLASSES)
