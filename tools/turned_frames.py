"""Add turned copies of HIT-UAV's training frames that hold its rarer vehicles, for a long run.

    python tools/turned_frames.py data/hit-uav data/hit-uav-obb data/hit-uav-turned

An upright box grows when it is turned, so turning crops in training would teach loose boxes. HIT-UAV's upright labels
are the bounds of its oriented ones, so turning those gives each copy the labels that it would have been given.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import shapely

from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.outlines import label_quads
from super_mamba.labels.scenes import Box, Scene
from super_mamba.media.stretch import MID_GREY

OTHER_VEHICLE_COPIES = 4
STEEP_DEGREES = 70  # a bicycle's frame is copied once if the camera looks down at least this steeply
LEAST_VISIBLE = 0.35  # of a box's area; with less in the copy, it is an ignored region


def subjects(scene: Scene, random: np.random.Generator) -> list[Box]:
    """Choose an object for each copy of the frame to be turned about."""
    other_vehicles = [box for box in scene.boxes if box.name == "OtherVehicle" and not box.ignored]
    if other_vehicles:
        return list(random.choice(other_vehicles, OTHER_VEHICLE_COPIES))
    bicycles = [box for box in scene.boxes if box.name == "Bicycle" and not box.ignored]
    camera_degrees = int(scene.path.name.split("_")[2])
    return [random.choice(bicycles)] if bicycles and camera_degrees >= STEEP_DEGREES else []


def turned_copy(scene: Scene, subject: Box, degrees: float, path: Path) -> Scene:
    """Write the frame to `path`, turned and with `subject` at its centre, and give its upright labels."""
    size = scene.width, scene.height
    centre = np.reshape(subject.corners, (2, 2)).mean(0)
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    shift = np.divide(size, 2) - turn @ centre
    # Boxes count from pixel edges, and OpenCV from pixel centres.
    matrix = np.column_stack([turn, shift + (turn.sum(1) - 1) / 2])
    frame = cv2.imread(str(scene.path), cv2.IMREAD_GRAYSCALE)
    cv2.imwrite(str(path), cv2.warpAffine(frame, matrix, size, flags=cv2.INTER_CUBIC, borderValue=MID_GREY))

    boxes = []
    for box, quad in zip(scene.boxes, label_quads(scene.boxes), strict=True):
        seen = shapely.clip_by_rect(shapely.Polygon(quad), 0, 0, *size)
        turned = shapely.transform(seen, lambda points: points @ turn.T + shift)
        shown = shapely.clip_by_rect(turned, 0, 0, *size)
        if shown.area >= 4:
            # Most people's oriented boxes were left upright, so they do not tell a turned person's bounds.
            is_ignored = box.ignored or box.name == "Person" or shown.area < LEAST_VISIBLE * seen.area
            # The upright labels are rounded down.
            boxes.append(Box(tuple(np.floor(shown.bounds).tolist()), box.name, is_ignored))
    return Scene(path, *size, boxes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upright", type=Path, help="what `convert hit-uav` wrote")
    parser.add_argument("oriented", type=Path, help="what `convert hit-uav --oriented` wrote")
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    (args.out / "images").mkdir(parents=True)
    random = np.random.default_rng(0)
    copies = [
        turned_copy(scene, subject, random.uniform(0, 360), args.out / f"images/{scene.path.stem}_{number}.png")
        for scene in read_split(args.oriented / "train.json").scenes
        for number, subject in enumerate(subjects(scene, random))
    ]
    for name, added in ("train", copies), ("val", []):
        split = read_split(args.upright / f"{name}.json")
        write_split(args.out / f"{name}.json", split.scenes + added, list(split.category_ids))
    print(f"Wrote {args.out}, with {len(copies)} turned copies.")
