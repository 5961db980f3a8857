"""Plant errors in a val split's labels, and count how many of `audit`'s first entries are planted ones.

    python benchmarks/audit.py super-mamba_n_hit-uav data/hit-uav --out work_dirs/audit

A label is removed, given another class, shifted by a third to a half of its size or resized, or added where there is
nothing. The sheets in --out show the entries, so that those which were not planted can be judged by eye.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np

from super_mamba.apis.audit import audit
from super_mamba.evaluation.label_errors import KINDS, LEAST_SCORE
from super_mamba.inference.loading import load_model
from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.scenes import Box, box_around, clipped
from workloads import print_header, print_row


def iou(first, second):
    low = np.maximum(first[:2], second[:2])
    shared = (np.minimum(first[2:], second[2:]) - low).clip(min=0).prod()
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)) - shared)


def plant(split, count, chance):
    """Change the labels. Give each error's kind and image, and the boxes by which it may be reported."""
    objects = [(scene, box) for scene in split.scenes for box in scene.boxes if not box.ignored]
    planted = []
    for index, (scene, box) in enumerate(chance.sample(objects, count)):
        kind = KINDS[index % len(KINDS)]
        left, top, right, bottom = before = box.corners
        size = np.array([right - left, bottom - top])
        if kind == "missing":
            scene.boxes.remove(box)
        elif kind == "wrong_class":
            box.name = chance.choice([name for name in split.category_ids if name != box.name])
        elif kind == "misplaced":
            step = np.array([chance.choice([-1, 1]) * chance.uniform(0.33, 0.5), chance.uniform(-0.2, 0.2)])
            shift, factor = chance.choice([(step, 1), (step[::-1], 1), (0, 1.6), (0, 0.6)])
            moved = box_around(*(np.array([left, top]) + size * (0.5 + shift)).tolist(), *(size * factor).tolist())
            box.corners = clipped(moved, scene.width, scene.height)
        else:
            while any(iou(before, other.corners) for other in scene.boxes):
                x, y = (
                    chance.uniform(side / 2, end - side / 2)
                    for side, end in zip(size.tolist(), (scene.width, scene.height), strict=True)
                )
                before = box_around(x, y, *size.tolist())
            scene.boxes.append(box := Box(before, box.name))
        planted.append((kind, scene.path.name, [before, box.corners]))
    return planted


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--errors", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/audit"))
    args = parser.parse_args()
    split = read_split(args.data / "val.json")
    planted = plant(split, args.errors, random.Random(args.seed))
    write_split(args.out / "data/val.json", split.scenes, list(split.category_ids), split.info)
    model = load_model(args.model, score_thr=LEAST_SCORE)
    entries = audit(model.predictor(LEAST_SCORE), model.profile, args.model, args.out / "data", args.out).entries
    found = Counter()
    named = Counter()
    others = []
    for rank, entry in enumerate(entries[: args.errors], 1):
        left, top, width, height = entry["bbox"]
        corners = left, top, left + width, top + height
        own = (error for error in planted if error[1] == Path(entry["file_name"]).name)
        if error := next((x for x in own if any(iou(corners, box) > 0.5 for box in x[2])), None):
            planted.remove(error)
            found[error[0]] += 1
            named[error[0]] += entry["kind"] == error[0]
        else:
            others.append(f"{rank} ({entry['kind']})")
    print_header(f"Of the first {args.errors} entries", "Kind", "Planted and found", "Given the right kind")
    for kind in KINDS:
        print_row(kind, found[kind], named[kind])
    print(f"\nPlanted: {found.total() / args.errors:.0%}. The others are the entries {', '.join(others)}.")


if __name__ == "__main__":
    main()
