"""mAP on a split of 8-bit frames, shown as other cameras and settings would, and with the faults of 16-bit ones."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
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


def in_palette(palette):
    return lambda frame: cv2.applyColorMap(frame, palette)[..., ::-1]


def in_unknown_palette(name):
    return lambda frame: colormaps[name](frame, bytes=True)[..., :3]


def as_jpeg(make):
    def compressed(frame):
        _, content = cv2.imencode(".jpg", make(frame)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
        return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)

    return compressed


FORMS = {
    "As they are": lambda frame: frame,
    "Black-hot": lambda frame: 255 - frame,
    "A quarter of the contrast": lambda frame: frame // 4 + 90,
    "The palette inferno": in_palette(cv2.COLORMAP_INFERNO),
    "The palette jet": in_palette(cv2.COLORMAP_JET),
    "The palette jet, as JPEG": as_jpeg(in_palette(cv2.COLORMAP_JET)),
    "An unknown palette like ironbow": in_unknown_palette("gnuplot2"),
    "An unknown rainbow palette": in_unknown_palette("nipy_spectral"),
    "Enlarged 2 times": lambda frame: cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
    "Enlarged 3 times": lambda frame: cv2.resize(frame, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
    "16-bit": counts,
    "A zero border of 64 px": lambda frame: np.pad(counts(frame), (0, 64)),
    "Every 80th column dead": lambda frame: counts(frame) * (np.arange(frame.shape[1]) % 80 != 40),
    "1% of the pixels dead": lambda frame: counts(frame) * (RANDOM.random(frame.shape) > 0.01),
    "Cold sky over half of the frame": lambda frame: with_rows(frame, [3000] * len(frame), 30),
    "Sky that cools from the horizon": lambda frame: with_rows(frame, np.linspace(6900, 2000, 200), 10),
    "A fire of 16 rows": lambda frame: with_rows(frame, [14_000] * 16, 800),
    "A fire with a wide glow": with_glow,
}

ZOOMS = {"Enlarged 2 times": 2, "Enlarged 3 times": 3}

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
        metrics = score(split, detector.classes, detections.scaled(1 / ZOOMS.get(name, 1))).metrics
        table.append([name, *(f"{100 * metrics[key]:.1f}" for key in ("mAP50", "mAP"))])
    print_table(["", "mAP50", "mAP50-95"], table)
