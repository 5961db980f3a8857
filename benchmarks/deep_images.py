"""mAP on a split of 8-bit frames, made 16-bit and then given the faults that thermal frames have."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from super_mamba import Detector
from super_mamba.console import print_table
from super_mamba.evaluation.scoring import score
from super_mamba.labels.coco_file import read_split
from super_mamba.structures import Instances
from super_mamba.structures.mmdetection import from_instance_data

RANDOM = np.random.default_rng(0)


def counts(frame):
    return frame.astype(np.uint16) * 4 + 7000


def with_rows(frame, levels, noise):
    """Rows of these levels go below the frame, so that its labels stay as they are."""
    rows = RANDOM.normal(np.reshape(levels, (-1, 1)), noise, (len(levels), frame.shape[1]))
    return np.vstack([counts(frame), rows.astype(np.uint16)])


def with_glow(frame):
    y, x = np.ogrid[: frame.shape[0] + 128, : frame.shape[1]]
    glow = 20_000 * np.exp(-((x - 320) ** 2 + (y - y.max()) ** 2) / (2 * 40**2))
    return (np.pad(counts(frame), [(0, 128), (0, 0)], constant_values=counts(frame).mean()) + glow).astype(np.uint16)


FORMS = {
    "8-bit": lambda frame: frame,
    "16-bit": counts,
    "A zero border of 64 px": lambda frame: np.pad(counts(frame), (0, 64)),
    "Every 80th column dead": lambda frame: counts(frame) * (np.arange(frame.shape[1]) % 80 != 40),
    "1% of the pixels dead": lambda frame: counts(frame) * (RANDOM.random(frame.shape) > 0.01),
    "Cold sky over half of the frame": lambda frame: with_rows(frame, [3000] * len(frame), 30),
    "Sky that cools from the horizon": lambda frame: with_rows(frame, np.linspace(6900, 2000, 200), 10),
    "A fire of 16 rows": lambda frame: with_rows(frame, [14_000] * 16, 800),
    "A fire with a wide glow": with_glow,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="such as data/hit-uav/val.json")
    parser.add_argument("--model", default="super-mamba_n_hit-uav")
    args = parser.parse_args()
    split = read_split(args.labels)
    detector = Detector(args.model, score_thr=0.001)
    frames = [np.array(Image.open(scene.path).convert("L")) for scene in split.scenes]
    table = []
    for name, make in FORMS.items():
        found = (from_instance_data(detector(make(frame))[0].pred_instances) for frame in frames)
        detections = Instances.concatenate(own.in_image(index) for index, own in enumerate(found))
        metrics = score(split, detector.classes, detections).metrics
        table.append([name, *(f"{100 * metrics[key]:.1f}" for key in ("mAP50", "mAP"))])
    print_table(["", "mAP50", "mAP50-95"], table)
