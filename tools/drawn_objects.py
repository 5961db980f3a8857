"""Draw cluttered colour scenes with objects of invented classes, for training base weights.

Real shippable data is grey and has few kinds of object. These scenes add colour, texture, free rotation, speckle and
sizes from a few pixels to most of a crop. Each class is a random arrangement of parts, so telling the classes from each
other and from the clutter takes general features of shape.

    python tools/drawn_objects.py data/drawn --scenes 4000
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from super_mamba.labels.coco_file import write_split
from super_mamba.labels.scenes import Box, Scene

SIDE = 384
CLASS_COUNT = 24
SPOT = "spot"  # a faint blob with no shape
SUBPIXEL_BITS = 4


class Part(NamedTuple):
    points: np.ndarray  # [corners, 2], within about -1 to 1
    colour: np.ndarray
    is_outline: bool


def random_colour(random):
    """Mostly dull, as ground and buildings are."""
    return (random.uniform(20, 235) + random.normal(0, random.choice([6, 20, 50]), 3)).clip(0, 255)


def random_outline(random):
    """A rectangle, an ellipse, a star or a rough polygon."""
    kind = random.integers(4)
    count = [4, 24, 2 * random.integers(3, 6), random.integers(3, 8)][kind]
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    radii = [1.3, 1.0, np.resize([1.2, random.uniform(0.3, 0.6)], count), random.uniform(0.6, 1.2, count)][kind]
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def random_class(random):
    """A body with smaller parts on it, most of them in mirrored pairs."""
    stretch = np.array([1, random.choice([1, random.uniform(0.2, 0.8)], p=[0.3, 0.7])])
    parts = [Part(random_outline(random) * stretch, random_colour(random), False)]
    for _ in range(random.integers(1, 5)):
        points = random_outline(random) * random.uniform(0.08, 0.6, 2) + random.uniform(-0.6, 0.6, 2) * stretch
        part = Part(points, random_colour(random), random.random() < 0.3)
        parts += [part, part._replace(points=points * (1, -1))][: 1 + (random.random() < 0.7)]
    return parts


def noise(random, cells, strength):
    coarse = random.normal(0, strength, (cells, cells, 1)) + random.normal(0, strength / 4, (cells, cells, 3))
    return cv2.resize(coarse.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def paint(image, points, colour, thickness=0):
    fixed = [(points * 2**SUBPIXEL_BITS).round().astype(np.int32) - 2 ** (SUBPIXEL_BITS - 1)]
    colour = np.clip(colour, 0, 255).tolist()
    if thickness:
        cv2.polylines(image, fixed, True, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    else:
        cv2.fillPoly(image, fixed, colour, cv2.LINE_AA, SUBPIXEL_BITS)


def turn(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def background(random):
    """Ground with fields, roofs and roads of all sizes, many of them in line with each other."""
    ground = random_colour(random)
    image = np.full((SIDE, SIDE, 3), ground).astype(np.uint8)
    heading = random.uniform(0, np.pi)
    contrast = random.uniform(0.1, 1)
    for size in np.sort(np.exp(random.uniform(1, 5, random.choice([3, 40, 150, 400]))) ** random.uniform(0.8, 1))[::-1]:
        angle = heading if random.random() < 0.6 else random.uniform(0, np.pi)
        sides = size * (np.array([20, 0.08]) if random.random() < 0.1 else random.uniform(0.3, 1, 2))
        points = random_outline(random) * sides @ turn(angle) + random.uniform(0, SIDE, 2)
        paint(image, points, ground + contrast * (random_colour(random) - ground), int(random.random() < 0.1))
    return image


def add_objects(image, classes, random):
    """Draw objects that do not overlap, some of them in rows, and give their boxes."""
    boxes = []
    taken = np.zeros((SIDE, SIDE), bool)
    shadow = random.normal(0, 0.08, 2)
    for _ in range(random.integers(2, 9)):
        label = random.integers(len(classes))
        radius = np.exp(random.uniform(np.log(6), np.log(75)))
        angle = random.uniform(0, 2 * np.pi)
        centre = random.uniform(0, SIDE, 2)
        for _ in range(random.choice([1, 1, 2, 5])):
            matrix = np.diag(radius * random.uniform(0.85, 1.15, 2)) @ turn(angle + random.normal(0, 0.1))
            shapes = [(part.points + random.normal(0, 0.02, 2)) @ matrix + centre for part in classes[label]]
            low = np.concatenate(shapes).min(0)
            high = np.concatenate(shapes).max(0)
            centre = centre + np.array([0, 2.6 * radius]) @ turn(angle)
            place = taken[int(low[1]) : int(high[1]), int(low[0]) : int(high[0])]
            if low.min() < 0 or high.max() > SIDE or place.mean() > 0.2:
                continue
            place[:] = True
            paint(image, shapes[0] + shadow * radius, 0.5 * image[int(low[1]), int(low[0])])
            tint = random.normal(0, 20) + random.normal(0, 10, 3)
            for part, points in zip(classes[label], shapes, strict=True):
                colour = random_colour(random) if random.random() < 0.15 else part.colour + tint
                paint(image, points, colour, part.is_outline * max(int(radius / 25), 1))
            boxes.append(Box((*low.tolist(), *high.tolist()), f"shape {label + 1}"))
    return boxes


def sky_with_spots(random):
    """Clouds, and blobs as an enlarged image shows targets of a few pixels."""
    image = np.full((SIDE, SIDE, 3), random.uniform(40, 170), np.float32)
    clouds = sum(noise(random, cells, 30 / cells**0.6) for cells in (3, 6, 12, 24, 48))
    image += np.maximum(clouds, random.uniform(-20, 15)) * random.uniform(0.5, 4)
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5
    boxes = []
    for _ in range(random.integers(2, 8)):
        centre = random.uniform(20, SIDE - 20, 2)
        radii = np.exp(random.uniform(1, 2.5)) * random.uniform(0.7, 1.3, 2)
        distance = ((x - centre[0]) / radii[0]) ** 2 + ((y - centre[1]) / radii[1]) ** 2
        image += (random.uniform(25, 120) * np.exp(-1.5 * distance ** random.uniform(1, 2)))[..., None]
        boxes.append(Box((*(centre - radii).tolist(), *(centre + radii).tolist()), SPOT))
    return np.repeat(image.mean(2, keepdims=True), 3, 2), boxes


def draw_scene(classes, random):
    if random.random() < 0.08:
        image, boxes = sky_with_spots(random)
    else:
        image = background(random)
        boxes = add_objects(image, classes, random)
        image = image + sum(noise(random, cells, random.uniform(0, 9)) for cells in (4, 16, 64, 160))
    if random.random() < 0.15:  # radar's speckle
        looks = random.uniform(3, 20)
        image = image.mean(2, keepdims=True) * random.gamma(looks, 1 / looks, (SIDE, SIDE, 1)) * np.ones(3)
    image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), random.uniform(0.3, 1.1))
    return (image + random.normal(0, random.uniform(0, 4), (SIDE, SIDE, 1))).clip(0, 255).astype(np.uint8), boxes


def write_drawn_objects(folder, scenes_by_split, seed=0):
    random = np.random.default_rng(seed)
    classes = [random_class(random) for _ in range(CLASS_COUNT)]
    names = [*(f"shape {label + 1}" for label in range(CLASS_COUNT)), SPOT]
    (folder / "images").mkdir(parents=True)
    for split, count in scenes_by_split.items():
        scenes = []
        for number in range(count):
            image, boxes = draw_scene(classes, random)
            path = folder / "images" / f"{split}_{number:05d}.jpg"
            cv2.imwrite(str(path), image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(55, 96))])
            scenes.append(Scene(path, SIDE, SIDE, boxes))
        write_split(folder / f"{split}.json", scenes, names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenes", type=int, default=4000, help="for training; val has 100")
    args = parser.parse_args()
    write_drawn_objects(args.out, dict(train=args.scenes, val=100))
